package removal

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/pkg/lists"
)

// replicaStartTimeout is how long a replica that is not Ready is taken to be on its way. It outlasts
// drainTimeout, so a drain gives up on a replacement before it would evict the next replica. An
// older one is broken for reasons of its own, and must not pin its siblings' nodes for ever.
const replicaStartTimeout = time.Hour

var (
	errReplicaNotReady = errors.New("it has no PodDisruptionBudget, and another replica is not Ready yet")
	errLastReady       = errors.New("no other replica is Ready")
)

// pace is what an eviction has to wait for among the other pods of the same workload.
type pace struct {
	// oneByOne waits until all replicas are available, and keepOne until another is Ready.
	oneByOne, keepOne bool
}

// evictionPacer spaces out the evictions of each workload, over all nodes. It judges by the workload's pods,
// so a restart loses nothing.
type evictionPacer struct {
	pods     cache.Indexer
	replicas func(*corev1.Pod) (workload types.UID, wanted int)

	mu sync.Mutex
	// evicted has each evicted pod until the cache shows that.
	evicted map[types.UID]*corev1.Pod
}

// evict calls do unless the pod has to wait for another. If the pod may go only because other replicas are
// Ready, do is given those.
func (p *evictionPacer) evict(pod *corev1.Pod, how pace, now time.Time, do func(serving []*corev1.Pod) error) error {
	workload, wanted := p.replicas(pod)
	if workload == "" || !podutil.IsPodReady(pod) || how == (pace{}) {
		return do(nil)
	}
	serving, err := p.reserve(pod, how, wanted, now)
	if err != nil {
		return err
	}
	if err = do(serving); err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.evicted, pod.UID)
	}
	return err
}

func (p *evictionPacer) reserve(pod *corev1.Pod, how pace, wanted int, now time.Time) (serving []*corev1.Pod, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.evicted, func(_ types.UID, evicted *corev1.Pod) bool { return !p.stillCached(evicted) })
	staying := p.staying(pod)
	starting := func(other *corev1.Pod) bool {
		return !podutil.IsPodReady(other) && now.Sub(other.CreationTimestamp.Time) < replicaStartTimeout
	}
	serving = lists.Filter(staying, func(other *corev1.Pod) bool { return other.UID != pod.UID && podutil.IsPodReady(other) })
	switch {
	case how.oneByOne && (len(staying) < wanted || slices.ContainsFunc(staying, starting)):
		return nil, errReplicaNotReady
	case how.keepOne && wanted > 1 && len(serving) == 0:
		return nil, errLastReady
	}
	if p.evicted == nil {
		p.evicted = map[types.UID]*corev1.Pod{}
	}
	p.evicted[pod.UID] = pod
	return serving, nil
}

func (p *evictionPacer) stillCached(pod *corev1.Pod) bool {
	obj, _, _ := p.pods.Get(pod) // An informer's store has no errors to return.
	cached, ok := obj.(*corev1.Pod)
	return ok && cached.UID == pod.UID && cached.DeletionTimestamp == nil
}

// staying returns the pods of the same workload that are not on their way out, this one included.
func (p *evictionPacer) staying(pod *corev1.Pod) []*corev1.Pod {
	workload, _ := p.replicas(pod)
	byController := map[types.UID]types.UID{}
	return lists.Filter(podsIn(p.pods, pod.Namespace), func(other *corev1.Pod) bool {
		ref := metav1.GetControllerOfNoCopy(other)
		if ref == nil {
			return false
		}
		own, known := byController[ref.UID]
		if !known {
			own, _ = p.replicas(other)
			byController[ref.UID] = own
		}
		return own == workload && other.DeletionTimestamp == nil && p.evicted[other.UID] == nil
	})
}

// confirmServing returns an error unless one of the replicas is still Ready. The cache may lag, and an outage cannot
// be taken back, so the API server has the last word.
func (r *Remover) confirmServing(ctx context.Context, replicas []*corev1.Pod) error {
	for _, cached := range replicas {
		pod := &corev1.Pod{}
		if err := r.Client.Get(ctx, client.ObjectKeyFromObject(cached), pod); client.IgnoreNotFound(err) != nil {
			return err
		}
		if pod.UID == cached.UID && pod.DeletionTimestamp == nil && podutil.IsPodReady(pod) {
			return nil
		}
	}
	return errLastReady
}
