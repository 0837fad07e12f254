package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
)

// DeletionCost is a change to a pod's controller.kubernetes.io/pod-deletion-cost.
type DeletionCost struct {
	Pod *corev1.Pod
	// Cost is empty to take Headroom's off again.
	Cost string
}

// Steered is one step by which pods are steered away from a node. A node that has the second has the first too.
type Steered struct {
	Node   string
	Second bool
}

// SteeringTaints has, by key, the nodes that are to have each of the PreferNoSchedule taints.
func (p *Plan) SteeringTaints() map[string]sets.Set[string] {
	return map[string]sets.Set[string]{v1alpha1.AvoidTaint: sets.New(p.Avoided...), v1alpha1.SpareRoomTaint: sets.New(p.Spared...)}
}

// Turnover is how the pods of a cluster have changed lately.
type Turnover struct {
	// Samples are oldest first, and each differs from the one before.
	Samples []Load
	// Differs is since when the load has not been the last sample's, if a drain may be the cause.
	Differs time.Time
	// Until is when the cluster counts as still again, unless more changes. It is zero if it does already.
	Until time.Time
	// Rise is the next rise in requests to be ready for, as a share of the present ones.
	Rise float64
}

// ToBuy is the room to buy when some is needed beside a load that may rise by a share. A node outlasts the pods that it was
// bought for, and then serves the rest. So it gets memory in their proportion, which costs little, up to twice what is needed now.
func ToBuy(need, load Size, rise float64) Size {
	all := load.Plus(need, 1)
	need.Memory = max(need.Memory, min(2*need.Memory, need.CPU*all.Memory/max(all.CPU, 1)))
	return need.Plus(load, rise)
}

// Size is CPU and memory, in millicores and bytes, for estimates.
type Size struct{ CPU, Memory float64 }

// SizeOf leaves out all other resources.
func SizeOf(r *framework.Resource) Size { return Size{float64(r.MilliCPU), float64(r.Memory)} }

// Plus adds a multiple of another size.
func (s Size) Plus(other Size, times float64) Size {
	return Size{s.CPU + times*other.CPU, s.Memory + times*other.Memory}
}

// Holds reports whether it has at least as much of both as another.
func (s Size) Holds(other Size) bool { return s.CPU >= other.CPU && s.Memory >= other.Memory }

// Value is its estimated price per hour, which makes CPU and memory comparable.
func (s Size) Value() float64 { return nodegroup.EstimatePrice(s.CPU/1000, s.Memory/(1<<30), 0) }

// Load is what the pods of a cluster request at some time, pending ones included.
type Load struct {
	At time.Time
	Size
}

// Moves is what is remembered of the pods that were moved to save money.
type Moves struct {
	// Moved has the successors of the last day's evicted pods.
	Moved map[types.UID]Moved
	// Evicting are the pods whose successors have yet to be found.
	Evicting []Evicting
}

// Moved is when a replica was last moved, and the time before that. Either may be zero.
type Moved struct {
	Last    time.Time `json:"last"`
	Earlier time.Time `json:"earlier,omitzero"`
}

// Evicting is a pod, and when its node was first seen draining.
type Evicting struct {
	Pod   *corev1.Pod
	Since time.Time
}

// SwapSearch is when swaps were last searched for, or zero if the next pass is to, and the nodes that they would take.
type SwapSearch struct {
	At    time.Time
	Nodes []string
	// Empty are nodes that were to go, and that are kept for pods which would else need a new one.
	Empty []string
}
