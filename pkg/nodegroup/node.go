package nodegroup

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"headroom.dev/headroom/pkg/config"
)

// AcceleratorLabel names the type of a node's GPUs, for limits. A node that has it is not ready
// until its GPUs show.
const AcceleratorLabel = "cluster-api/accelerator"

const (
	nvidiaGPU corev1.ResourceName = "nvidia.com/gpu"

	toBeDeletedTaint = "ToBeDeletedByClusterAutoscaler"
	// terminating is the condition that OpenShift's handlers set on a spot node that has had notice.
	terminating corev1.NodeConditionType = "Terminating"
)

// gpuPrefixes also match the resources of shared and partitioned GPUs, such as nvidia.com/mig-1g.5gb.
var gpuPrefixes = []string{"nvidia.com/gpu", "nvidia.com/mig-", "amd.com/gpu", "habana.ai/gaudi", "gpu.intel.com/i915", "gpu.intel.com/xe", "microsoft.com/directx"}

func isGPU(name corev1.ResourceName) bool {
	return slices.ContainsFunc(gpuPrefixes, func(prefix string) bool { return strings.HasPrefix(string(name), prefix) })
}

func isGPUSlice(slice resourcev1.ResourceSliceSpec) bool {
	return strings.Contains(slice.Driver, "gpu")
}

// GPUIn returns the first GPU resource of which there is any, or "".
func GPUIn(resources corev1.ResourceList) corev1.ResourceName {
	var found corev1.ResourceName
	for name, amount := range resources {
		if isGPU(name) && amount.Sign() > 0 && (found == "" || name < found) {
			found = name
		}
	}
	return found
}

// node is a Node with the objects that go by its name.
type node struct {
	name string
	// object is nil while only the others are known.
	object *corev1.Node
	facts
	csi    *storagev1.CSINode
	slices map[string]*resourcev1.ResourceSlice
	// revision rises with each change that bears on a machine's state or a template.
	revision uint64
	// pass is the last Build that found the node in a group, as the node of member.
	pass   uint64
	member *member
}

// facts are what every pass needs of a Node, worked out once for each update.
type facts struct {
	ready bool
	// since is when the Ready condition last changed.
	since time.Time
	// lapsed is true if the node is not ready in a way that shows that it once was.
	lapsed bool
	// taintLags is true if all that keeps the node from being ready is the not-ready taint, and tolerated if
	// that has only the effect NoExecute, for which the API server gives every pod a toleration.
	taintLags, tolerated  bool
	interrupted, leaving  bool
	accelerator, showsGPU bool
	// sized is true if the node says how much CPU and memory it has.
	sized   bool
	tainted bool
	// updating is true while OpenShift gives the node a new MachineConfig.
	updating     bool
	instanceType unique.Handle[string]
}

func factsOf(n *corev1.Node) facts {
	// A kubelet registers as not Ready, so a much later change to that state came from Ready.
	const registration = time.Minute
	size := n.Status.Allocatable
	f := facts{showsGPU: GPUIn(size) != "", sized: size.Cpu().Sign() > 0 && size.Memory().Sign() > 0, tainted: len(n.Spec.Taints) > 0}
	_, f.accelerator = n.Labels[AcceleratorLabel]
	f.updating, f.instanceType = isUpdating(n), unique.Make(n.Labels[corev1.LabelInstanceTypeStable])
	impaired, notReady, closed := false, false, false
	for i := range n.Status.Conditions {
		c := &n.Status.Conditions[i]
		isTrue := c.Status == corev1.ConditionTrue
		switch c.Type {
		case corev1.NodeReady:
			f.ready, f.since = isTrue, c.LastTransitionTime.Time
			f.lapsed = c.Reason == "NodeStatusUnknown" || c.Status == corev1.ConditionFalse && f.since.Sub(n.CreationTimestamp.Time) > registration
		case corev1.NodeDiskPressure, corev1.NodeNetworkUnavailable:
			impaired = impaired || isTrue
		case terminating:
			f.interrupted = isTrue
		default:
		}
	}
	for _, taint := range n.Spec.Taints {
		switch taint.Key {
		case corev1.TaintNodeNotReady:
			notReady, closed = true, closed || taint.Effect != corev1.TaintEffectNoExecute
		case corev1.TaintNodeDiskPressure, corev1.TaintNodeNetworkUnavailable:
			impaired = true
		case toBeDeletedTaint:
			f.leaving = true
		}
	}
	f.ready, f.taintLags = f.ready && !impaired && !notReady, f.ready && !impaired && notReady
	f.tolerated = f.taintLags && !closed
	return f
}

// update reports whether the new version differs in more than heartbeats and the like.
func (n *node) update(object *corev1.Node) bool {
	old, oldFacts := n.object, n.facts
	n.object, n.facts = object, factsOf(object)
	return old == nil || oldFacts != n.facts || old.UID != object.UID || old.Spec.ProviderID != object.Spec.ProviderID ||
		!maps.Equal(old.Labels, object.Labels) ||
		!slices.EqualFunc(old.Spec.Taints, object.Spec.Taints, sameTaint) ||
		!sameResources(old.Status.Allocatable, object.Status.Allocatable) ||
		!sameResources(old.Status.Capacity, object.Status.Capacity) ||
		!slices.Equal(old.Status.DeclaredFeatures, object.Status.DeclaredFeatures)
}

func sameResources(a, b corev1.ResourceList) bool {
	return maps.EqualFunc(a, b, quantity.Equal)
}

func same[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

func (n *node) hasDriver(driver string) bool {
	for _, slice := range n.slices {
		if slice.Spec.Driver == driver {
			return true
		}
	}
	return false
}

func (n *node) hasGPUs() bool {
	if n.showsGPU {
		return true
	}
	for _, slice := range n.slices {
		if isGPUSlice(slice.Spec) {
			return true
		}
	}
	return false
}

func (n *node) has(name corev1.ResourceName) bool {
	amount := n.object.Status.Allocatable[name]
	return amount.Sign() > 0
}

// startupTaint returns the key of a taint that says that the node is still starting, or "".
func (n *node) startupTaint(s *config.Settings) string {
	if !n.tainted {
		return ""
	}
	for _, taint := range n.object.Spec.Taints {
		if isStartupTaint(taint.Key, s) {
			return taint.Key
		}
	}
	return ""
}

func isStartupTaint(key string, s *config.Settings) bool {
	return strings.HasPrefix(key, "startup-taint.cluster-autoscaler.kubernetes.io/") ||
		strings.HasPrefix(key, "ignore-taint.cluster-autoscaler.kubernetes.io/") ||
		key == "node.cloudprovider.kubernetes.io/uninitialized" || key == "node.cluster.x-k8s.io/uninitialized" ||
		// Network and storage agents, such as Cilium's and AWS's, name theirs alike.
		strings.HasSuffix(key, "/agent-not-ready") || slices.Contains(s.StartupTaints, key)
}

// passingTaints tell of one node's state, whatever its group.
var passingTaints = []string{
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeOutOfService,
	corev1.TaintNodeMemoryPressure, corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeNetworkUnavailable,
	toBeDeletedTaint, "DeletionCandidateOfClusterAutoscaler",
	"node.cloudprovider.kubernetes.io/shutdown", "cloud.google.com/impending-node-termination", "NodeWithImpairedVolumes",
	"node.cluster.x-k8s.io/outdated-revision", "UpdateInProgress",
}

// lasting reports whether a taint would stay on a new node once it had started.
func lasting(key string, s *config.Settings) bool {
	return !isStartupTaint(key, s) && !strings.HasPrefix(key, "status-taint.cluster-autoscaler.kubernetes.io/") &&
		!slices.Contains(passingTaints, key) && !slices.Contains(s.StatusTaints, key)
}

func sameTaint(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }

// hasTaint matches by key and effect, as the controllers that copy taints do.
func hasTaint(taints []corev1.Taint, want corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&want) })
}

// instanceOf returns the part of a provider ID that Machines and Nodes agree on. They may spell
// what comes before it differently, except on Azure's scale sets, whose last part is a mere index.
func instanceOf(providerID string) string {
	if strings.Contains(providerID, "/virtualMachineScaleSets/") {
		return strings.ToLower(providerID)
	}
	return providerID[strings.LastIndexByte(providerID, '/')+1:]
}
