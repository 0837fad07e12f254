package watch

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"headroom.dev/headroom/pkg/workload"
)

// Owners knows the built-in controllers of pods. It is safe for concurrent use.
type Owners struct {
	// Informers must have synced before the answers mean anything.
	Informers map[schema.GroupKind]cache.SharedIndexInformer
}

// NewOwners shares the scheduler's informers.
func NewOwners(factory informers.SharedInformerFactory) *Owners {
	return &Owners{Informers: SharedWorkloads(factory)}
}

// SharedWorkloads returns the informers that Owners takes from a factory.
func SharedWorkloads(factory informers.SharedInformerFactory) map[schema.GroupKind]cache.SharedIndexInformer {
	return map[schema.GroupKind]cache.SharedIndexInformer{
		{Group: appsv1.GroupName, Kind: "Deployment"}:  factory.Apps().V1().Deployments().Informer(),
		{Group: appsv1.GroupName, Kind: "ReplicaSet"}:  factory.Apps().V1().ReplicaSets().Informer(),
		{Group: appsv1.GroupName, Kind: "StatefulSet"}: factory.Apps().V1().StatefulSets().Informer(),
		{Group: appsv1.GroupName, Kind: "DaemonSet"}:   factory.Apps().V1().DaemonSets().Informer(),
		{Group: batchv1.GroupName, Kind: "Job"}:        factory.Batch().V1().Jobs().Informer(),
		{Kind: "ReplicationController"}:                factory.Core().V1().ReplicationControllers().Informer(),
	}
}

// OnSpecChange calls changed for each edit of a controller's spec, until the context ends. A new strategy can free a
// node though no pod has changed.
func (c *Owners) OnSpecChange(ctx context.Context, changed func()) error {
	handler := cache.ResourceEventHandlerFuncs{UpdateFunc: func(old, current any) {
		if old.(metav1.Object).GetGeneration() != current.(metav1.Object).GetGeneration() {
			changed()
		}
	}}
	for _, informer := range c.Informers {
		if err := Handle(ctx, informer, handler); err != nil {
			return err
		}
	}
	return nil
}

// find returns the object that a reference names, or nil, and whether its kind is cached at all.
func (c *Owners) find(namespace string, ref *metav1.OwnerReference) (owner metav1.Object, cached bool) {
	if ref == nil {
		return nil, false
	}
	informer := c.Informers[schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()]
	if informer == nil {
		return nil, false
	}
	// An informer's store has no errors to return.
	obj, _, _ := informer.GetStore().GetByKey(cache.NewObjectName(namespace, ref.Name).String())
	if owner, ok := obj.(metav1.Object); ok && owner.GetUID() == ref.UID {
		return owner, true
	}
	return nil, true
}

// Owner returns the object that a reference names, or nil.
func (c *Owners) Owner(namespace string, ref *metav1.OwnerReference) metav1.Object {
	owner, _ := c.find(namespace, ref)
	return owner
}

// Exists reports whether the pod's controller still exists. One of an unknown kind is taken to.
func (c *Owners) Exists(pod *corev1.Pod) bool {
	owner, cached := c.find(pod.Namespace, metav1.GetControllerOfNoCopy(pod))
	return owner != nil || !cached
}

// Top implements plan.Owners.
func (c *Owners) Top(pod *corev1.Pod) types.UID { return workload.Objects{Owner: c.Owner}.Top(pod) }
