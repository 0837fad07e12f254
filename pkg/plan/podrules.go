package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"headroom.dev/headroom/pkg/cluster"
)

const (
	safeToEvictAnnotation       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeLocalVolumesAnnotation  = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	scaleDownDisabledAnnotation = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	doNotDisruptAnnotation      = "karpenter.sh/do-not-disrupt"

	// systemPodGrace is how long a kube-system pod with no PDB keeps its node.
	systemPodGrace = time.Hour
)

var replicatingKinds = []string{"ReplicaSet", "ReplicationController", "Job", "StatefulSet"}

// Blocker returns why a pod keeps its node from being drained, or "" if it does not. It leaves out
// what PDBs allow, which the eviction API enforces.
func Blocker(pod *corev1.Pod, in Input) (reason, message string) {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	expendable := pod.Spec.Priority != nil && *pod.Spec.Priority < in.Settings.ExpendableBelow
	if finished || expendable || pod.DeletionTimestamp != nil || !cluster.Movable(pod) {
		return "", ""
	}
	return blocker(pod, &in)
}

func blocker(pod *corev1.Pod, in *Input) (reason, message string) {
	if reason, why := brokenRule(pod, in); reason != "" {
		return reason, fmt.Sprintf("pod %s/%s %s", pod.Namespace, pod.Name, why)
	}
	return "", ""
}

// brokenRule follows Cluster Autoscaler's order, except that a pod's own refusal always counts.
func brokenRule(pod *corev1.Pod, in *Input) (reason, why string) {
	owner := metav1.GetControllerOfNoCopy(pod)
	replicated := owner != nil && slices.Contains(replicatingKinds, owner.Kind)
	switch safe := pod.Annotations[safeToEvictAnnotation]; {
	case pod.Annotations[doNotDisruptAnnotation] == "true":
		return KeptDoNotDisrupt, "has the annotation " + doNotDisruptAnnotation
	case replicated && in.Owners != nil && !in.Owners.Exists(pod):
		return KeptControllerMissing, fmt.Sprintf("belongs to %s %s, which no longer exists", owner.Kind, owner.Name)
	case safe == "true":
		return "", ""
	case safe == "on-completion":
		return KeptOnCompletion, "may be evicted only once it has finished"
	case safe == "false":
		return KeptNotSafeToEvict, "has the annotation " + safeToEvictAnnotation + "=false"
	case !replicated:
		return KeptNotReplicated, "has no ReplicaSet, ReplicationController, Job or StatefulSet to make it again"
	}
	if pod.Namespace == metav1.NamespaceSystem && !hasPDB(pod, in) {
		if in.TimersElapsed || !in.Now.Before(pod.CreationTimestamp.Add(systemPodGrace)) {
			return "", ""
		}
		return KeptKubeSystemPod, "is a system pod with no PodDisruptionBudget, less than an hour old"
	}
	if volume := localVolume(pod); volume != "" && in.Settings.ScaleDown.SkipNodesWithLocalStorage {
		return KeptLocalStorage, fmt.Sprintf("keeps data on the node in volume %q", volume)
	}
	return "", ""
}

func hasPDB(pod *corev1.Pod, in *Input) bool {
	for _, pdb := range in.PDBs {
		if pdb.Namespace != pod.Namespace {
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			return true
		}
	}
	return false
}

func localVolume(pod *corev1.Pod) string {
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		if v.HostPath == nil && (v.EmptyDir == nil || v.EmptyDir.Medium == corev1.StorageMediumMemory) {
			continue
		}
		safe := strings.Split(pod.Annotations[safeLocalVolumesAnnotation], ",")
		if !slices.ContainsFunc(safe, func(name string) bool { return strings.TrimSpace(name) == v.Name }) {
			return v.Name
		}
	}
	return ""
}
