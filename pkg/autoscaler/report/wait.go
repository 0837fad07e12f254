package report

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	nodeutil "k8s.io/kubernetes/pkg/controller/util/node"

	"headroom.dev/headroom/pkg/autoscaler/watch"
	"headroom.dev/headroom/pkg/cluster"
)

func newPodWaits() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "headroom_pod_wait_seconds", Help: "Time from a pod being found unschedulable to its being on a Ready node, if that node became Ready meanwhile.",
		Buckets: []float64{5, 15, 30, 45, 60, 90, 120, 180, 240, 300, 450, 600, 900, 1800},
	})
}

// WatchBindings records how long pods waited for a machine, until the context ends. Only the leader counts, or a sum
// over the replicas would have each pod twice.
func (m *Metrics) WatchBindings(ctx context.Context, factory informers.SharedInformerFactory, leads func() bool) error {
	pods, nodes := factory.Core().V1().Pods(), factory.Core().V1().Nodes()
	observed := prometheus.ObserverFunc(func(seconds float64) {
		if leads() {
			m.podWaits.Observe(seconds)
		}
	})
	waits := &machineWaits{observed: observed, nodes: nodes.Lister(), early: map[string][]time.Time{}}
	return errors.Join(
		watch.Handle(ctx, pods.Informer(), cache.ResourceEventHandlerFuncs{UpdateFunc: waits.podChanged, DeleteFunc: waits.podDeleted}),
		watch.Handle(ctx, nodes.Informer(), cache.ResourceEventHandlerFuncs{
			AddFunc: waits.nodeChanged, UpdateFunc: func(_, node any) { waits.nodeChanged(node) }, DeleteFunc: waits.nodeChanged,
		}))
}

// machineWaits reads the API's own timestamps, so a wait that began before a restart is measured whole.
type machineWaits struct {
	observed prometheus.Observer
	nodes    corelisters.NodeLister

	mu sync.Mutex
	// early has, for each node that is not Ready yet, when the pods that are bound to it were refused.
	early map[string][]time.Time
}

func (w *machineWaits) podChanged(old, current any) {
	before, _ := old.(*corev1.Pod)
	after, _ := current.(*corev1.Pod)
	if before == nil || after == nil || before.Spec.NodeName != "" || after.Spec.NodeName == "" || !cluster.Movable(after) {
		return
	}
	_, refused := podutil.GetPodCondition(&before.Status, corev1.PodScheduled)
	_, bound := podutil.GetPodCondition(&after.Status, corev1.PodScheduled)
	if refused == nil || bound == nil || refused.Reason != corev1.PodReasonUnschedulable {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	node, err := w.nodes.Get(after.Spec.NodeName)
	if err != nil {
		node = &corev1.Node{} // The watch of nodes is behind that of pods.
	}
	if since, ready := readySince(node); !ready {
		w.early[after.Spec.NodeName] = append(w.early[after.Spec.NodeName], refused.LastTransitionTime.Time)
	} else if !since.Before(refused.LastTransitionTime.Time) {
		w.observed.Observe(max(bound.LastTransitionTime.Sub(refused.LastTransitionTime.Time), 0).Seconds())
	}
}

// podDeleted drops the waits for a node that was gone before its pods were seen to be bound. No event of its own will.
func (w *machineWaits) podDeleted(object any) {
	if last, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = last.Obj
	}
	if pod, ok := object.(*corev1.Pod); ok {
		w.endWaits(pod.Spec.NodeName)
	}
}

func (w *machineWaits) nodeChanged(object any) {
	name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object) // An informer's objects have names.
	w.endWaits(name)
}

// endWaits records the waits for a node if that is Ready, and drops them if it is gone.
func (w *machineWaits) endWaits(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	node, err := w.nodes.Get(name)
	if err != nil {
		delete(w.early, name)
	} else if since, ready := readySince(node); ready {
		for _, refused := range w.early[name] {
			w.observed.Observe(max(since.Sub(refused), 0).Seconds())
		}
		delete(w.early, name)
	}
}

func readySince(node *corev1.Node) (time.Time, bool) {
	_, ready := nodeutil.GetNodeCondition(&node.Status, corev1.NodeReady)
	if ready == nil {
		return time.Time{}, false
	}
	return ready.LastTransitionTime.Time, ready.Status == corev1.ConditionTrue
}
