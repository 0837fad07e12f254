package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	nodeutil "k8s.io/kubernetes/pkg/util/node"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/actuator/nodewriter"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/workload"
)

const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// StartSurge takes a pod out of its ReplicaSet's selector. The Deployment becomes an owner, so that the pod
// goes with it even if Headroom never comes back.
func StartSurge(ctx context.Context, c client.Client, pod *corev1.Pod, deployment *appsv1.Deployment) error {
	if pod.Labels[hashLabel] == "" {
		return errors.New("it has no label " + hashLabel)
	}
	next := pod.DeepCopy()
	next.Labels[v1alpha1.SurgeLabel] = pod.Labels[hashLabel]
	delete(next.Labels, hashLabel)
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, v1alpha1.SurgeAnnotation, metav1.GetControllerOfNoCopy(pod).Name)
	next.OwnerReferences = append(next.OwnerReferences, metav1.OwnerReference{
		APIVersion: appsv1.SchemeGroupVersion.String(), Kind: workload.DeploymentKind, Name: deployment.Name, UID: deployment.UID,
	})
	return patch(ctx, c, pod, next)
}

// UndoSurges undoes those on a node, and returns the pods that it had to evict. It leaves a node that is lost or
// going: a ReplicaSet would keep the pod there, which still looks Ready, and delete its successor.
func UndoSurges(ctx context.Context, c client.Client, backends nodegroup.Backends, name string) (evicted []*corev1.Pod, err error) {
	var node corev1.Node
	if err := c.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil || !nodeutil.IsNodeReady(&node) {
		return nil, client.IgnoreNotFound(err)
	}
	if deleting, err := MachineDeleting(ctx, backends, &node); deleting || err != nil {
		return nil, err
	}
	pods, err := nodewriter.Pods(ctx, c, name)
	for _, pod := range lists.Filter(pods, Surging) {
		gone, undoErr := undoSurge(ctx, c, pod)
		if err = errors.Join(err, undoErr); gone {
			evicted = append(evicted, pod)
		}
	}
	return evicted, err
}

// undoSurge gives a pod back to its ReplicaSet, which then keeps the better of the two. If a rollout has
// deleted the ReplicaSet meanwhile, the pod is evicted.
func undoSurge(ctx context.Context, c client.Client, pod *corev1.Pod) (evicted bool, err error) {
	err = c.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: pod.Annotations[v1alpha1.SurgeAnnotation]}, &appsv1.ReplicaSet{})
	if apierrors.IsNotFound(err) {
		err = c.SubResource("eviction").Create(ctx, pod.DeepCopy(), &policyv1.Eviction{
			DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
		})
		evicted = err == nil
	} else if err == nil {
		next := pod.DeepCopy()
		next.Labels[hashLabel] = pod.Labels[v1alpha1.SurgeLabel]
		delete(next.Labels, v1alpha1.SurgeLabel)
		delete(next.Annotations, v1alpha1.SurgeAnnotation)
		next.OwnerReferences = slices.DeleteFunc(next.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == workload.DeploymentKind })
		err = patch(ctx, c, pod, next)
	}
	if client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("returning pod %s/%s to its ReplicaSet: %w", pod.Namespace, pod.Name, err)
	}
	return evicted, nil
}

// Surging reports whether Start was called for a pod that is not yet on its way out.
func Surging(pod *corev1.Pod) bool { return workload.SurgeBegun(pod) && pod.DeletionTimestamp == nil }

func patch(ctx context.Context, c client.Client, pod, next *corev1.Pod) error {
	return c.Patch(ctx, next, client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{}))
}
