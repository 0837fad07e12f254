package autoscaler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/owners"
	"headroom.dev/headroom/pkg/autoscaler/policy"
	"headroom.dev/headroom/pkg/autoscaler/quota"
	"headroom.dev/headroom/pkg/autoscaler/store"
	"headroom.dev/headroom/pkg/autoscaler/watch"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodegroup"
)

// world is the cluster as the loop knows it. Only the planning goroutine changes it.
type world struct {
	// namespace is Machine API's, and managedNamespace Cluster API's or "" for all.
	namespace, managedNamespace string
	reader                      client.Reader
	queue                       *watch.Queue
	workload, management        *watch.Cluster

	model   *cluster.Model
	builder *nodegroup.Builder
	policy  *policy.Policy
	records *store.Groups
	sets    *store.Sets
	quotas  *quota.Quotas
	owners  *owners.Cache

	// finished are the bound pods that have gone since the last pass.
	finished []*corev1.Pod
	// demandSince is when the first demand since the last pass was seen.
	demandSince time.Time
	// enough and everything are the watches' state from before the last changes were taken.
	enough, everything bool
}

// isDemand accepts the changes that come in bursts which deserve one order: pods being created and
// found unschedulable, and sets being declared.
func isDemand(old, current client.Object) bool {
	switch current := current.(type) {
	case *corev1.Pod:
		before, _ := old.(*corev1.Pod)
		return current.Spec.NodeName == "" && (before == nil || !unschedulable(before) && unschedulable(current))
	case *v1alpha1.VirtualPodSet:
		return old == nil || old.GetGeneration() != current.Generation
	}
	return false
}

func unschedulable(pod *corev1.Pod) bool {
	_, condition := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
	return condition != nil && condition.Reason == corev1.PodReasonUnschedulable
}

// observe applies the queued changes, and reports whether a plan could depend on any.
func (w *world) observe(ctx context.Context) (changed bool) {
	// A watch that is synced now has already queued its objects. The reverse order would not hold.
	enough, everything := w.watchesSynced()
	changes, demandSince := w.queue.Take()
	w.demandSince = earliest(w.demandSince, demandSince)
	for _, change := range changes {
		changed = w.apply(change.Object, change.Deleted) || changed
	}
	if changed {
		for _, kind := range w.builder.TemplateKinds() {
			w.management.Watch(ctx, watch.Kind{GroupKind: kind, Namespace: w.managedNamespace})
		}
	}
	stillEnough, stillEverything := w.watchesSynced()
	changed = changed || w.everything != (everything && stillEverything)
	w.enough, w.everything = enough && stillEnough, everything && stillEverything
	return changed
}

func (w *world) watchesSynced() (enough, everything bool) {
	enough, everything = w.workload.Synced()
	enoughThere, everythingThere := w.management.Synced()
	return enough && enoughThere, everything && everythingThere
}

func (w *world) apply(object client.Object, deleted bool) (changed bool) {
	switch object := object.(type) {
	case *v1alpha1.VirtualPodSet:
		return w.sets.Observe(object, deleted)
	case *v1alpha1.NodeGroup:
		return w.records.Observe(object, deleted)
	case *policyv1.PodDisruptionBudget:
		return true
	case *unstructured.Unstructured:
		if object.GroupVersionKind() == v1alpha1.GroupVersion.WithKind("VirtualPodSet") {
			w.sets.Reject(object, deleted)
			return false
		}
	case *corev1.Pod:
		if deleted && object.Spec.NodeName != "" {
			w.finished = append(w.finished, object)
		}
	}
	if w.policy.Observe(object, deleted) || w.quotas.Observe(object, deleted) {
		return true
	}
	if deleted {
		changed = w.model.Delete(object)
		return w.builder.Delete(object) || changed
	}
	changed = w.model.Set(object)
	return w.builder.Set(object) || changed
}

// recoverFinished finds the consumers that ran to their end while no loop was watching.
func (w *world) recoverFinished(ctx context.Context) {
	namespaces := sets.New[string]()
	for _, set := range w.sets.List() {
		if phase := set.Status.Phase; phase != "" && !phase.Ended() {
			namespaces.Insert(set.Namespace)
		}
	}
	for namespace := range namespaces {
		for _, phase := range []corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed} {
			var pods corev1.PodList
			if err := w.reader.List(ctx, &pods, client.InNamespace(namespace), client.MatchingFields{"status.phase": string(phase)}); err != nil {
				// Their room is then held until the booking runs out, which costs money and breaks nothing.
				klog.FromContext(ctx).Error(err, "Cannot list finished pods", "namespace", namespace)
			}
			for i := range pods.Items {
				if pods.Items[i].Spec.NodeName != "" {
					w.finished = append(w.finished, &pods.Items[i])
				}
			}
		}
	}
}

func (w *world) podsOn(name string) []*corev1.Pod {
	if node := w.model.Node(name); node != nil {
		return node.Pods()
	}
	return nil
}
