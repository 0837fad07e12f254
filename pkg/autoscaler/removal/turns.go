package removal

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// starting is how long a replica that is not Ready is taken to be on its way. It outlasts
// drainPatience, so a drain gives up on a replacement before it would evict the next replica. An
// older one is broken for reasons of its own, and must not pin its siblings' nodes for ever.
const starting = time.Hour

var errTurn = errors.New("it has no PodDisruptionBudget, and another replica is not Ready yet")

// turns lets the replicas of a workload that has no PDB leave one at a time, over all nodes. It
// judges by the workload's pods, so a restart loses nothing.
type turns struct {
	pods     cache.Indexer
	replicas func(*corev1.Pod) (int, bool)

	mu sync.Mutex
	// evicted has each workload's latest eviction until the cache shows it.
	evicted map[types.UID]*corev1.Pod
}

// take calls evict if it is the pod's turn.
func (t *turns) take(pod *corev1.Pod, pdbs []*policyv1.PodDisruptionBudget, now time.Time, evict func() error) error {
	wanted, replicated := t.replicas(pod)
	if !replicated || !podutil.IsPodReady(pod) || covered(pod, pdbs) {
		return evict()
	}
	owner := metav1.GetControllerOfNoCopy(pod).UID
	if !t.claim(owner, pod, wanted, now) {
		return errTurn
	}
	err := evict()
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.evicted, owner)
	}
	return err
}

func (t *turns) claim(owner types.UID, pod *corev1.Pod, wanted int, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.evicted, func(_ types.UID, evicted *corev1.Pod) bool { return !t.looksAlive(evicted) })
	if t.evicted[owner] != nil || !t.whole(owner, pod.Namespace, wanted, now) {
		return false
	}
	if t.evicted == nil {
		t.evicted = map[types.UID]*corev1.Pod{}
	}
	t.evicted[owner] = pod
	return true
}

func (t *turns) looksAlive(pod *corev1.Pod) bool {
	obj, _, _ := t.pods.Get(pod) // An informer's store has no errors to return.
	cached, ok := obj.(*corev1.Pod)
	return ok && cached.UID == pod.UID && cached.DeletionTimestamp == nil
}

// whole reports whether a workload has all of its replicas, with none still starting.
func (t *turns) whole(owner types.UID, namespace string, wanted int, now time.Time) bool {
	objs, err := t.pods.ByIndex(cache.NamespaceIndex, namespace)
	if err != nil {
		return false
	}
	for _, obj := range objs {
		pod, ok := obj.(*corev1.Pod)
		if !ok || pod.DeletionTimestamp != nil {
			continue
		}
		if ref := metav1.GetControllerOfNoCopy(pod); ref == nil || ref.UID != owner {
			continue
		}
		if !podutil.IsPodReady(pod) && now.Sub(pod.CreationTimestamp.Time) < starting {
			return false
		}
		wanted--
	}
	return wanted <= 0
}

func covered(pod *corev1.Pod, pdbs []*policyv1.PodDisruptionBudget) bool {
	return slices.ContainsFunc(pdbs, func(pdb *policyv1.PodDisruptionBudget) bool {
		if pdb.Namespace != pod.Namespace {
			return false
		}
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		return err == nil && selector.Matches(labels.Set(pod.Labels))
	})
}
