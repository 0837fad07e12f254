package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"headroom.dev/headroom/pkg/demand"
	"headroom.dev/headroom/pkg/hold"
)

const (
	unfinishedPods = "status.phase!=Succeeded,status.phase!=Failed"

	// Pods come in bursts, and one pass serves a burst. A gang waits for that pass; a buffer does not.
	gangDelay   = 50 * time.Millisecond
	resizeDelay = 500 * time.Millisecond
)

// podWatch holds the pods of one workload, or the gang members and requests' consumers of one namespace. The controller
// never sees any other pod.
type podWatch struct {
	store    cache.Store
	informer cache.Controller
	arrivals arrivalLog
}

// Pods implements demand.Live.
func (l *lookups) Pods(_ string, selector labels.Selector, whole bool) ([]*corev1.Pod, error) {
	w := l.pods.get(l.r.lifetime, podWatchKey(selector, whole), func(ctx context.Context) *podWatch { return l.watchPods(ctx, selector, whole) })
	if !w.informer.HasSynced() {
		return nil, demand.ErrPending
	}
	items := w.store.List()
	pods := make([]*corev1.Pod, len(items))
	for i, item := range items {
		pods[i] = item.(*corev1.Pod)
	}
	return pods, nil
}

func podWatchKey(selector labels.Selector, whole bool) string {
	return fmt.Sprint(whole, " ", selector)
}

// arrivals is demand.Input's.
func (l *lookups) arrivals(_ string, selector labels.Selector) []demand.Arrival {
	w := cmp.Or(l.pods.entries[podWatchKey(selector, false)], l.pods.entries[podWatchKey(selector, true)])
	return w.value.arrivals.list()
}

func (l *lookups) watchPods(ctx context.Context, selector labels.Selector, whole bool) *podWatch {
	delay := resizeDelay
	if whole {
		delay = gangDelay
	}
	changed := func(any) { l.r.queue.AddAfter(l.namespace, delay) }
	w := &podWatch{}
	w.store, w.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &corev1.Pod{},
		ListerWatcher: cache.NewFilteredListWatchFromClient(l.r.core.RESTClient(), "pods", l.namespace, func(opts *metav1.ListOptions) {
			opts.LabelSelector, opts.FieldSelector = selector.String(), unfinishedPods
		}),
		Transform: func(obj any) (any, error) {
			pod := obj.(*corev1.Pod)
			// Here, because a trimmed pod does not tell how it was scheduled.
			w.arrivals.note(pod, time.Now())
			// All pods are watched only to find the members of Kubernetes' own PodGroups, and requests' consumers.
			return trimPod(pod, whole && (!selector.Empty() || hold.GangOf(pod) != "" || hold.RequestOf(pod) != "")), nil
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(before, after any) {
			pod := *before.(*corev1.Pod)
			pod.ResourceVersion = after.(*corev1.Pod).ResourceVersion
			if !equality.Semantic.DeepEqual(&pod, after) {
				changed(after)
			}
		}},
	})
	go w.informer.RunWithContext(ctx)
	go func() {
		select {
		case <-w.informer.HasSyncedChecker().Done():
			l.r.queue.Add(l.namespace)
		case <-ctx.Done():
		}
	}()
	return w
}

// trimPod keeps what package demand reads.
func trimPod(pod *corev1.Pod, whole bool) *corev1.Pod {
	trimmed := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
		CreationTimestamp: pod.CreationTimestamp, DeletionTimestamp: pod.DeletionTimestamp,
	}}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		trimmed.OwnerReferences = []metav1.OwnerReference{{Kind: owner.Kind, Controller: owner.Controller}}
	}
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodResizePending }); i >= 0 {
		trimmed.Status.Conditions = []corev1.PodCondition{pod.Status.Conditions[i]}
	}
	if whole {
		trimmed.Labels, trimmed.Annotations, trimmed.Spec = pod.Labels, pod.Annotations, pod.Spec
		return trimmed
	}
	trimmed.Spec.Resources = pod.Spec.Resources
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		trimmed.Spec.Containers = append(trimmed.Spec.Containers, corev1.Container{Name: c.Name, Resources: c.Resources})
	}
	return trimmed
}
