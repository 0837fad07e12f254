package demand

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/apis/autoscaling/v1beta1"
)

// Workload is what the built-in workload kinds have in common. It shares memory with the object.
type Workload struct {
	// Template has a StatefulSet's claim templates as ephemeral volumes: like them, each gives every
	// new pod a new claim.
	Template corev1.PodTemplateSpec
	// Replicas is spec.replicas, or a Job's parallelism.
	Replicas int32
	Selector *metav1.LabelSelector
}

// WorkloadOf reads a Deployment, ReplicaSet, StatefulSet, Job or ReplicationController.
func WorkloadOf(obj runtime.Object) (Workload, bool) {
	switch o := obj.(type) {
	case *appsv1.Deployment:
		return Workload{o.Spec.Template, ptr.Deref(o.Spec.Replicas, 1), o.Spec.Selector}, true
	case *appsv1.ReplicaSet:
		return Workload{o.Spec.Template, ptr.Deref(o.Spec.Replicas, 1), o.Spec.Selector}, true
	case *appsv1.StatefulSet:
		return Workload{withClaims(o.Spec.Template, o.Spec.VolumeClaimTemplates), ptr.Deref(o.Spec.Replicas, 1), o.Spec.Selector}, true
	case *batchv1.Job:
		return Workload{o.Spec.Template, ptr.Deref(o.Spec.Parallelism, 1), o.Spec.Selector}, true
	case *corev1.ReplicationController:
		w := Workload{Template: ptr.Deref(o.Spec.Template, corev1.PodTemplateSpec{}), Replicas: ptr.Deref(o.Spec.Replicas, 1)}
		w.Selector = &metav1.LabelSelector{MatchLabels: o.Spec.Selector}
		if len(o.Spec.Selector) == 0 {
			w.Selector.MatchLabels = w.Template.Labels
		}
		return w, true
	}
	return Workload{}, false
}

func withClaims(template corev1.PodTemplateSpec, claims []corev1.PersistentVolumeClaim) corev1.PodTemplateSpec {
	volumes := slices.Clone(template.Spec.Volumes)
	for _, claim := range claims {
		volumes = slices.DeleteFunc(volumes, func(v corev1.Volume) bool { return v.Name == claim.Name })
		volumes = append(volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{
				ObjectMeta: metav1.ObjectMeta{Labels: claim.Labels, Annotations: claim.Annotations},
				Spec:       claim.Spec,
			}},
		}})
	}
	template.Spec.Volumes = volumes
	return template
}

// BuiltIn returns an empty object of the kind that a reference names, or nil if WorkloadOf does not
// read that kind. The group may be left out, and the core group may be called core.
func BuiltIn(ref v1beta1.ScalableRef) runtime.Object {
	var obj runtime.Object
	group := appsv1.GroupName
	switch ref.Kind {
	case "Deployment":
		obj = &appsv1.Deployment{}
	case "ReplicaSet":
		obj = &appsv1.ReplicaSet{}
	case "StatefulSet":
		obj = &appsv1.StatefulSet{}
	case "Job":
		obj, group = &batchv1.Job{}, batchv1.GroupName
	case "ReplicationController":
		obj, group = &corev1.ReplicationController{}, "core"
	}
	if ref.APIGroup != "" && ref.APIGroup != group {
		return nil
	}
	return obj
}

// refOf returns the reference, without a group, to a workload of a built-in kind.
func refOf(obj runtime.Object) (v1beta1.ScalableRef, bool) {
	switch o := obj.(type) {
	case *appsv1.Deployment:
		return v1beta1.ScalableRef{Kind: "Deployment", Name: o.Name}, true
	case *appsv1.ReplicaSet:
		return v1beta1.ScalableRef{Kind: "ReplicaSet", Name: o.Name}, true
	case *appsv1.StatefulSet:
		return v1beta1.ScalableRef{Kind: "StatefulSet", Name: o.Name}, true
	case *batchv1.Job:
		return v1beta1.ScalableRef{Kind: "Job", Name: o.Name}, true
	case *corev1.ReplicationController:
		return v1beta1.ScalableRef{Kind: "ReplicationController", Name: o.Name}, true
	}
	return v1beta1.ScalableRef{}, false
}

func (ns *namespace) workload(ref v1beta1.ScalableRef) (Workload, bool) {
	if BuiltIn(ref) == nil {
		return Workload{}, false
	}
	ref.APIGroup = ""
	return WorkloadOf(ns.workloads[ref])
}
