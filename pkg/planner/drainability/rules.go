// Package drainability says which pods keep their node from being drained.
package drainability

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/workload"
)

const (
	safeLocalVolumesAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"

	// systemPodGrace is how long a kube-system pod with no PDB keeps its node.
	systemPodGrace = time.Hour
)

var replicatingKinds = []string{"ReplicaSet", "ReplicationController", "Job", "StatefulSet"}

// Rules judges pods for one pass, and counts the evictions that it plans against their PDBs and Jobs.
type Rules struct {
	in *plan.Input
	// index is built on first use.
	index   workload.PDBIndex
	byClass map[*cluster.Class][]*policyv1.PodDisruptionBudget
	spent   map[*policyv1.PodDisruptionBudget]int32
	lost    map[*batchv1.Job]int
	// ready counts the Ready pods of each workload, in the namespaces that were asked about.
	ready map[string]map[types.UID]int
	// gangs is built on first use.
	gangs *runningGangs
}

// New returns rules under which no eviction is counted yet.
func New(in *plan.Input) *Rules {
	return &Rules{
		in: in, byClass: map[*cluster.Class][]*policyv1.PodDisruptionBudget{}, spent: map[*policyv1.PodDisruptionBudget]int32{},
		lost: map[*batchv1.Job]int{}, ready: map[string]map[types.UID]int{},
	}
}

// Block is why a node stays. The zero value lets it go.
type Block struct {
	Reason, Message string
	// Until is when to ask again, if the block may end with no change to the model.
	Until time.Time
}

// Blocker returns why a pod keeps its node from being removed for this cause, PDBs aside. An empty cause stands
// for any that only saves money.
func (r *Rules) Blocker(pod *corev1.Pod, cause plan.Cause) Block {
	if podutil.IsPodTerminal(pod) || pod.DeletionTimestamp != nil || !cluster.Movable(pod) {
		return Block{}
	}
	block := r.brokenRule(pod, cause)
	if block.Reason != "" {
		block.Message = about(pod, block.Message)
	}
	return block
}

func about(pod *corev1.Pod, predicate string) string {
	return fmt.Sprintf("pod %s/%s %s", pod.Namespace, pod.Name, predicate)
}

// brokenRule follows Cluster Autoscaler's order, except that a pod's own refusal, work and data always count.
func (r *Rules) brokenRule(pod *corev1.Pod, cause plan.Cause) Block {
	if block := r.doNotDisrupt(pod); block.Reason != "" || workload.SurgeBegun(pod) {
		return block
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	replicated := owner != nil && slices.Contains(replicatingKinds, owner.Kind)
	// Any other pod may preempt an expendable one, so nothing depends on its being made again.
	expendable := corehelpers.PodPriority(pod) < r.in.Settings.ExpendableBelow
	switch safe := pod.Annotations[workload.SafeToEvictAnnotation]; {
	case !expendable && replicated && r.in.Owners != nil && !r.in.Owners.Exists(pod):
		return Block{Reason: plan.KeptControllerMissing, Message: fmt.Sprintf("belongs to %s %s, which no longer exists", owner.Kind, owner.Name)}
	case safe == "true":
		return Block{}
	case safe == "on-completion":
		return Block{Reason: plan.KeptOnCompletion, Message: "may be evicted only once it has finished"}
	case safe == "false":
		return Block{Reason: plan.KeptNotSafeToEvict, Message: "has the annotation " + workload.SafeToEvictAnnotation + "=false"}
	case !expendable && !replicated:
		return Block{Reason: plan.KeptNotReplicated, Message: "has no ReplicaSet, ReplicationController, Job or StatefulSet to make it again"}
	case !cause.Urgent() && r.namesItsNode(pod):
		return Block{Reason: plan.KeptNoPlace, Message: "can run on no other node, as its template sets nodeName"}
	}
	if volume := localVolume(pod); volume != "" && r.in.Settings.ScaleDown.SkipNodesWithLocalStorage {
		return Block{Reason: plan.KeptLocalStorage, Message: fmt.Sprintf("keeps data on the node in volume %q", volume)}
	}
	if block := r.runningJob(pod, cause); block.Reason != "" || expendable {
		return block
	}
	return cmp.Or(r.singleReplica(pod, cause), r.systemPod(pod))
}

// namesItsNode reports whether the pod's successor would be bound to the same node, past any taint or scheduler.
func (r *Rules) namesItsNode(pod *corev1.Pod) bool {
	if r.in.Owners == nil {
		return false
	}
	template := r.in.Owners.Template(pod)
	return template != nil && template.Spec.NodeName == pod.Spec.NodeName && pod.Spec.NodeName != ""
}

// doNotDisrupt takes "true", or a duration that counts from the pod's start. Any other value but "false" is
// a mistyped wish to stay.
func (r *Rules) doNotDisrupt(pod *corev1.Pod) Block {
	value := pod.Annotations[nodestate.DoNotDisruptAnnotation]
	if value == "" || value == "false" || r.in.Overdue.Has(pod.Spec.NodeName) {
		return Block{}
	}
	block := Block{Reason: plan.KeptDoNotDisrupt, Message: "has the annotation " + nodestate.DoNotDisruptAnnotation}
	switch span, err := time.ParseDuration(value); {
	case value == "true":
	case err != nil:
		block.Message += fmt.Sprintf(", whose value %q is neither true nor a duration such as 4h", value)
	case pod.Status.StartTime != nil:
		if block.Until = pod.Status.StartTime.Add(span); !r.in.Now.Before(block.Until) {
			return Block{}
		}
		block.Message += ", which holds until " + block.Until.UTC().Format(time.RFC3339)
	}
	return block
}

func (r *Rules) systemPod(pod *corev1.Pod) Block {
	until := pod.CreationTimestamp.Add(systemPodGrace)
	if pod.Namespace != metav1.NamespaceSystem || r.in.TimersElapsed || !r.in.Now.Before(until) || len(r.matching(pod)) > 0 {
		return Block{}
	}
	return Block{plan.KeptKubeSystemPod, "is a system pod with no PodDisruptionBudget, less than an hour old", until}
}

func localVolume(pod *corev1.Pod) string {
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		onNode := v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory
		if onNode && !safeToLose(pod, v.Name) {
			return v.Name
		}
	}
	return ""
}

func safeToLose(pod *corev1.Pod, volume string) bool {
	safe := strings.Split(pod.Annotations[safeLocalVolumesAnnotation], ",")
	return workload.SafeToEvict(pod) || slices.ContainsFunc(safe, func(name string) bool { return strings.TrimSpace(name) == volume })
}
