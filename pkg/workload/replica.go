package workload

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// DeploymentKind is the kind of the owner that a pod gains when its surge begins.
const DeploymentKind = "Deployment"

// SafeToEvictAnnotation is how a pod's owner allows or forbids its eviction, whatever the pod is.
const SafeToEvictAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// SafeToEvict reports whether the pod's owner has accepted whatever its eviction costs.
func SafeToEvict(pod *corev1.Pod) bool { return pod.Annotations[SafeToEvictAnnotation] == "true" }

// Objects finds what a pod refers to. Each function returns nil for an object that it does not have.
type Objects struct {
	Owner func(namespace string, ref *metav1.OwnerReference) metav1.Object
	Claim func(namespace, name string) *corev1.PersistentVolumeClaim
	// FullQuota names the quotas that would refuse one more pod like this one. It may be nil.
	FullQuota func(*corev1.Pod) string
}

// Replica is what is known of a pod as a replica.
type Replica struct {
	// Single is true if its workload wants no other, and Several if it does. Neither is if that is not known.
	Single, Several bool
	// HoldsSpread is true if evicting it would leave its node an emptier domain of a hard spread over
	// hosts, which could keep its successor off every other node.
	HoldsSpread bool
	// Unsafe says why a replica that is single or holds a spread may not have its successor beside it. If it
	// is empty for such a replica, Deployment is set.
	Unsafe     string
	Deployment *appsv1.Deployment
	// OverQuota is true if all that is Unsafe is a full quota.
	OverQuota bool
	// Job is set for a Job's pod.
	Job *batchv1.Job
}

// CanSurge reports whether the pod's successor should and may start before the pod goes.
func (r Replica) CanSurge() bool { return (r.Single || r.HoldsSpread) && r.Unsafe == "" }

// SurgeBegun reports whether a pod has left its ReplicaSet so that its successor can start.
func SurgeBegun(pod *corev1.Pod) bool {
	return pod.Labels[v1alpha1.SurgeLabel] != "" && pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == ""
}

// Describe allows a successor to start first only where a rollout would start one first anyway.
func (o Objects) Describe(pod *corev1.Pod) Replica {
	sized := func(replicas *int32, unsafe string) Replica {
		wanted := ptr.Deref(replicas, 1)
		return Replica{Single: wanted == 1, Several: wanted > 1, Unsafe: unsafe}
	}
	const notDeployment = "it does not belong to a Deployment"
	switch owner := o.controller(pod).(type) {
	case *batchv1.Job:
		return Replica{Job: owner}
	case *appsv1.StatefulSet:
		return sized(owner.Spec.Replicas, "a StatefulSet never runs two copies of a pod")
	case *corev1.ReplicationController:
		return sized(owner.Spec.Replicas, notDeployment)
	case *appsv1.ReplicaSet:
		deployment, ok := o.controller(owner).(*appsv1.Deployment)
		if !ok {
			return sized(owner.Spec.Replicas, notDeployment)
		}
		replica := sized(deployment.Spec.Replicas, "")
		replica.HoldsSpread = replica.Several && holdsSpread(pod)
		if replica.CanSurge() {
			replica.Unsafe, replica.Deployment = o.unsafe(pod, deployment), deployment
		}
		if replica.CanSurge() && o.FullQuota != nil {
			if full := o.FullQuota(pod); full != "" {
				replica.Unsafe, replica.OverQuota = "there is no room for another pod in "+full, true
			}
		}
		return replica
	}
	return Replica{}
}

// holdsSpread is false for a pod that also spreads over zones: while it stays, its successor would be sent to another.
func holdsSpread(pod *corev1.Pod) (holds bool) {
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if c.TopologyKey != corev1.LabelHostname {
			return false
		}
		if c.WhenUnsatisfiable != corev1.DoNotSchedule || slices.Contains(c.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey) {
			continue // A surge takes that label off the pod, which then no longer counts.
		}
		selector, err := Selector(c.LabelSelector)
		holds = holds || err == nil && selector.Matches(labels.Set(pod.Labels))
	}
	return holds
}

// Replicas returns the workload that keeps replicas of the pod, and how many it wants. That is the Deployment where
// there is one, since a rollout spreads them over several ReplicaSets. The UID is empty if nothing keeps replicas.
func (o Objects) Replicas(pod *corev1.Pod) (workload types.UID, wanted int) {
	var replicas *int32
	owner := o.controller(pod)
	switch kind := owner.(type) {
	case *appsv1.StatefulSet:
		replicas = kind.Spec.Replicas
	case *corev1.ReplicationController:
		replicas = kind.Spec.Replicas
	case *appsv1.ReplicaSet:
		replicas = kind.Spec.Replicas
		if deployment, ok := o.controller(kind).(*appsv1.Deployment); ok {
			owner, replicas = deployment, deployment.Spec.Replicas
		}
	default:
		return "", 0
	}
	return owner.GetUID(), int(ptr.Deref(replicas, 1))
}

// DeploymentOf returns the Deployment that a pod belongs to, before or during its surge, or nil.
func (o Objects) DeploymentOf(pod *corev1.Pod) *appsv1.Deployment {
	var owner metav1.Object
	if i := slices.IndexFunc(pod.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == DeploymentKind }); i >= 0 {
		owner = o.Owner(pod.Namespace, &pod.OwnerReferences[i])
	} else if set, ok := o.controller(pod).(*appsv1.ReplicaSet); ok {
		owner = o.controller(set)
	}
	deployment, _ := owner.(*appsv1.Deployment)
	return deployment
}

func (o Objects) unsafe(pod *corev1.Pod, deployment *appsv1.Deployment) string {
	strategy := deployment.Spec.Strategy
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return "its Deployment has the strategy Recreate"
	}
	if rolling := strategy.RollingUpdate; rolling != nil && rolling.MaxSurge != nil {
		if extra, err := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, 1, true); err != nil || extra < 1 {
			return "its Deployment has a maxSurge of 0"
		}
	}
	for i := range pod.Spec.Volumes {
		if v := &pod.Spec.Volumes[i]; !o.shareable(pod.Namespace, v) {
			return fmt.Sprintf("volume %q may have only one writer", v.Name)
		}
	}
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			return fmt.Sprintf("its successor would share ResourceClaim %s", *claim.ResourceClaimName)
		}
	}
	if key := repelsItself(pod); key != "" {
		return "its anti-affinity allows one replica in each " + key
	}
	return ""
}

// shareable reports whether two pods on different nodes can have the volume at once.
func (o Objects) shareable(namespace string, v *corev1.Volume) bool {
	if v.PersistentVolumeClaim == nil {
		// Any other source is a disk that is named in the pod itself.
		return v.EmptyDir != nil || v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil ||
			v.Ephemeral != nil || v.CSI != nil || v.Image != nil || v.HostPath != nil || v.NFS != nil
	}
	claim := o.Claim(namespace, v.PersistentVolumeClaim.ClaimName)
	if claim == nil {
		return false
	}
	modes := claim.Spec.AccessModes
	return slices.Contains(modes, corev1.ReadWriteMany) ||
		slices.Contains(modes, corev1.ReadOnlyMany) && (len(modes) == 1 || v.PersistentVolumeClaim.ReadOnly)
}

// repelsItself returns the key of a domain wider than a node that the pod would keep its successor out of.
// The room for the successor is planned as if the pod were gone.
func repelsItself(pod *corev1.Pod) string {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return ""
	}
	for _, term := range pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		selector, err := Selector(term.LabelSelector)
		if err == nil && term.TopologyKey != corev1.LabelHostname && selector.Matches(labels.Set(pod.Labels)) {
			return term.TopologyKey
		}
	}
	return ""
}
