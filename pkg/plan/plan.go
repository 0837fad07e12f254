// Package plan is what a planning pass takes and returns, and the reasons that it gives.
package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/simulator/mismatch"
)

// Plan is the outcome of one pass. Every list has a stable order.
type Plan struct {
	ScaleUps []ScaleUp
	// Surplus are machines that Headroom ordered, that have not joined, and that nothing needs.
	Surplus []Surplus
	// Removals are to begin now. They are ordered to be started after the scale-ups.
	Removals []Removal
	// Drains has an entry for each node of Input.Leaving that still exists.
	Drains []Drain
	// Avoided are the nodes that are to have v1alpha1.AvoidTaint, and Spared those for v1alpha1.SpareRoomTaint.
	Avoided, Spared []string
	// DeletionCosts are the changes to make to pods, so that ReplicaSets scale in from the nodes that should go.
	DeletionCosts []DeletionCost
	// Kept has an entry for every other node.
	Kept []Kept
	// UnneededSince lists the nodes that could go, and since when.
	UnneededSince map[string]time.Time
	// Renewals has an entry for each node that is due to be replaced.
	Renewals []Renewal

	// Sets are Input.Sets with their new status. A set whose status is unchanged is the same pointer.
	Sets []*v1alpha1.VirtualPodSet
	// Demand has a row for each set and each owner of pending pods.
	Demand []Demand
	Holds  []hold.Hold
	Moves  []hold.Move
	// Exclusive maps each node that an exclusive booking holds, or on which a PodGroup preempts, to the value of its booking label.
	Exclusive   map[string]string
	Preemptions []Preemption

	// Bindings put pending pods on the nodes that were bought for them, while those are registered but not yet
	// Ready. The filters accept each as the cluster stands, the not-ready taint aside.
	Bindings []Binding
	// Nominations are to be set as status.nominatedNodeName, on pods that only their own scheduler may bind.
	Nominations []Binding
	// Postponed are pods of draining nodes whose turn has not come.
	Postponed sets.Set[types.UID]

	// Usage is the cluster's size as the limits count it, before this plan.
	Usage Usage
	// Wake is when the same input would next give another plan. It is zero for never.
	Wake time.Time

	Memory Memory
}

// MessageNeeded is the Stuck of a drain that gives way to demand, which is no fault of its own.
const MessageNeeded = "new pods or spare room need the node"

// Memory is what a plan passes on to the next one, and to nobody else.
type Memory struct {
	// Placements are where each class of real pods was put. Sets keep theirs in their status.
	Placements map[*cluster.Class][]v1alpha1.Placement
	// NextScaleDown is when scale-down is next simulated.
	NextScaleDown time.Time
	// Bound is how many pods of a class were on a node of its placements. Any more have used those up.
	Bound map[ClassOnNode]int
	// Slots has, by slot, the name of each of a group's nodes to come that had registered, and "" for the others.
	Slots    map[nodegroup.ID][]string
	Swap     Swap
	Refusals Refusals
	Turnover Turnover
	Moves    Moves
	// Unneeded are the nodes that steering is emptying, the first to go first.
	Unneeded []string
	// Steered has the marks on those, and on the nodes with spare room.
	Steered []Steered
	// Costed are the pods that were chosen to go first, in the order of the choice.
	Costed []DeletionCost
	// Resting has the marks that steering has taken off, and until when they stay off.
	Resting map[Steered]time.Time
	// SwapSearch is the last search for swaps.
	SwapSearch SwapSearch
	Round      Round
}

// Round is how far scale-down has come through its candidates, in passes that were interrupted.
type Round struct {
	// Examined are the nodes that have had their turn, and whether each stays only for lack of room elsewhere.
	Examined map[string]bool
	// Closed are those found unneeded, and the nodes that their pods would go to.
	Closed sets.Set[string]
	// Leftover is the room that those destinations have left, less the load of the nodes that were given credit for it.
	Leftover Size
	Work     int
	// Wake is when the first of their timers ends.
	Wake time.Time
}

// ClassOnNode is a key of Memory.Bound.
type ClassOnNode struct {
	Class *cluster.Class
	Node  string
}

// Swap is a replacement of nodes that is under way. If it is forgotten, its new nodes are consolidated like any others.
type Swap struct {
	// Queued are the nodes whose removal has yet to begin, in order.
	Queued []string
	// Blocked is since when some of those have waited for other pods to turn Ready, or zero.
	Blocked time.Time
	// Steered are the nodes whose pods are evicted for one destination at a time.
	Steered []string
	// Destination is the present one, and Released the pods that may be evicted for it. Pods is how many it and
	// the draining nodes have when none is on its way between them, and Waiting since when some are.
	Destination string
	Released    sets.Set[types.UID]
	Pods        int
	Waiting     time.Time
}

// Binding assigns a pending pod to a node.
type Binding struct {
	Pod  *corev1.Pod
	Node string
}

// ScaleUp grows one group.
type ScaleUp struct {
	Group    nodegroup.ID
	From, To int
}

// Surplus is a number of one group's machines to cancel.
type Surplus struct {
	Group nodegroup.ID
	Count int
}

// Cause is why a node is removed.
type Cause string

// The causes of a removal.
const (
	CauseEmpty         Cause = "Empty"
	CauseUnderutilized Cause = "Underutilized"
	CauseUnready       Cause = "Unready"
	CauseConsolidated  Cause = "Consolidated"
	// CauseReplaced comes with scale-ups for cheaper nodes.
	CauseReplaced Cause = "Replaced"
	// CauseLimit frees a cluster limit for real pods.
	CauseLimit Cause = "LimitNeeded"
	// CauseGivenBack returns a machine that was bought for a booking that failed.
	CauseGivenBack Cause = "GivenBack"
)

// Removal is one node to remove.
type Removal struct {
	Node    string
	Group   nodegroup.ID
	Machine string
	Cause   Cause
	// Evictions are the pods that have to move.
	Evictions   []*corev1.Pod
	Utilization float64
}

// Drain says whether a removal under way may go on.
type Drain struct {
	Node string
	// RoomReady is true when every pod still on the node has a place on Ready nodes, and
	// the taints that steer it there are up.
	RoomReady bool
	// Stuck is set when the removal should be rolled back, and says why.
	Stuck string
}

// Kept is why a node stays.
type Kept struct {
	Node string
	// Group is empty for a node in no group.
	Group nodegroup.ID
	// Reason is one of the Kept constants, or the reason of a nodegroup.Block.
	Reason string
	// Message holds no figure that changes with time alone.
	Message string
}

// Reasons for keeping a node. Those that Cluster Autoscaler has too are spelled as it spells them.
const (
	KeptNotAutoscaled     = "NotAutoscaled"
	KeptDisabled          = "ScaleDownDisabled"
	KeptAnnotation        = "ScaleDownDisabledAnnotation"
	KeptStarting          = "NotStarted"
	KeptBeingDeleted      = "CurrentlyBeingDeleted"
	KeptGroupMinimum      = "NodeGroupMinSizeReached"
	KeptClusterMinimum    = "MinimalResourceLimitExceeded"
	KeptUtilized          = "NotUnderutilized"
	KeptNotUnneededLong   = "NotUnneededLongEnough"
	KeptNotUnreadyLong    = "NotUnreadyLongEnough"
	KeptCooldown          = "ScaleDownInCooldown"
	KeptNoPlace           = "NoPlaceToMovePods"
	KeptDestination       = "NeededForOtherPods"
	KeptSpareRoom         = "HoldsSpareRoom"
	KeptSpread            = "PreferredSpread"
	KeptBooked            = "Booked"
	KeptBudget            = "DisruptionBudget"
	KeptNotExamined       = "NotExamined"
	KeptControllerMissing = "ControllerNotFound"
	KeptOnCompletion      = "BlockedByOnCompletionPod"
	KeptNotReplicated     = "NotReplicated"
	KeptKubeSystemPod     = "UnmovableKubeSystemPod"
	KeptNotSafeToEvict    = "NotSafeToEvictAnnotation"
	KeptDoNotDisrupt      = "DoNotDisrupt"
	KeptLocalStorage      = "LocalStorageRequested"
	KeptPDB               = "NotEnoughPdb"
)

// Demand is the answer for one set, or for the pending pods of one owner.
type Demand struct {
	// Kind is the set's source, the pods' controller, or Pod for a bare pod.
	Kind, Namespace, Name string
	// Set is nil for pending pods.
	Set *v1alpha1.VirtualPodSet
	// Pods are the pending pods: first the Ready ones, then the Upcoming, then the Unplaced.
	Pods []*corev1.Pod

	Wanted, Ready, Upcoming, Unplaced int
	// Reason is one of v1alpha1's reasons.
	Reason, Message string
	// Triggered has the groups that this plan grows for the demand, and how many of its pods their new nodes hold.
	Triggered map[nodegroup.ID]int
	// Verdicts says, for unplaced demand, why each group does not help. Useful ones come first.
	Verdicts []Verdict
	// Domains says, for unplaced pods that must share one, why each cannot hold them.
	Domains []Domain
	// Cost is the price per hour of the share of nodes that a set's room takes.
	Cost float64
}

// AddTriggered counts some of the demand's pods on a group's new nodes.
func (d *Demand) AddTriggered(group nodegroup.ID, pods int) {
	if d.Triggered == nil {
		d.Triggered = map[nodegroup.ID]int{}
	}
	d.Triggered[group] += pods
}

// Verdict is why one group does not grow for some demand.
type Verdict struct {
	Group nodegroup.ID
	// Reason is v1alpha1's ReasonNeverFits, ReasonGroupAtMaximum, ReasonLimitReached or ReasonGroupUnavailable.
	Reason  string
	Message string
	// Limit is the resource whose limit was reached: "cpu", "memory", "nodes" and so on.
	Limit string
	// Causes are the kinds of fact for which the group's nodes do not take the pod.
	Causes []mismatch.Cause
}

// Usage is the size of the cluster, machines that have not joined included.
type Usage struct {
	Nodes, MilliCPU, MemoryBytes int64
}
