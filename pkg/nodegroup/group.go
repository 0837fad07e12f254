// Package nodegroup describes groups of like machines, whichever API manages them.
package nodegroup

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
)

// ID is "<Kind>/<namespace>/<name>".
type ID string

// Ref names the object whose replicas size a group.
type Ref struct{ APIVersion, Kind, Namespace, Name string }

// ID returns the group's ID.
func (r Ref) ID() ID { return ID(r.Kind + "/" + r.Namespace + "/" + r.Name) }

// GroupVersionKind returns the object's type.
func (r Ref) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// Scale is a group's spec.replicas at one version of its object.
type Scale struct {
	Replicas        int
	Generation      int64
	ResourceVersion string
	// Writer is the field manager that last set the replicas, if that is known.
	Writer string
}

// Group is one group as the planner sees it: plain data, with no client behind it.
type Group struct {
	ID       ID
	Min, Max int
	// Replicas is spec.replicas.
	Replicas int
	// Machines is sorted by name. Replicas that have no Machine yet are not listed.
	Machines []Machine
	// Template is what a new node will look like. It is nil when that is unknown, and then
	// NoScaleUp says why.
	Template *Template
	// Price is one machine's cost per hour.
	Price float64
	// FleetsLowestPrice is that of the cheapest machine that the fleet which owns it could buy, or zero.
	FleetsLowestPrice float64
	// Covers are the commitments that its machines may count towards. Discount is how much less than Price
	// they cost for that, in all, at the commitments' rates.
	Covers   []Cover
	Discount float64
	Options  config.GroupOptions

	// NoScaleUp and NoScaleDown are set while the group may not move that way.
	NoScaleUp, NoScaleDown *Block
	// LastScaleUp starts the group's scale-down cooldown.
	LastScaleUp time.Time
	// Ordered is how many of the machines that have not joined were ordered by Headroom. Only those
	// are cancelled when demand goes: the others are an administrator's.
	Ordered int
	// BootTime is measured from order to Ready node. It is zero until one machine was seen to boot.
	BootTime time.Duration

	Ref Ref
	// Object is the MachineSet or MachineDeployment, for events. It is shared and read-only.
	Object client.Object
	Scale  Scale
	// Learned is to be stored in the group's NodeGroup. It is the same pointer until it changes.
	Learned *v1alpha1.LearnedShape
	// Templates are the versions of the machine template that were seen, and are to be stored too.
	Templates []v1alpha1.Revision
	// Frozen is true while the group's controller is paused. Nothing of the group may be written.
	Frozen bool
	Counts Counts
	// Unhealthy is true while too many of the group's nodes are unready for it to grow.
	Unhealthy bool
}

// Reasons of the Blocks that this package and its back ends set.
const (
	ReasonPaused           = "Paused"
	ReasonRollout          = "RolloutInProgress"
	ReasonUnknownShape     = "UnknownNodeShape"
	ReasonNotStarting      = "NodesNotStarting"
	ReasonGroupUnhealthy   = "GroupUnhealthy"
	ReasonClusterUnhealthy = "ClusterUnhealthy"
	// ReasonRetired is of a group that its fleet would no longer make. It never grows again as it is.
	ReasonRetired = "NoLongerOffered"
)

// Block is why a group cannot be resized.
type Block struct {
	// Reason is one CamelCase word. Message is for people, and includes the provider's error.
	Reason, Message string
	// Until is when the block lifts by itself, if it does.
	Until time.Time
}

// MachineState is what a machine is worth to the planner.
type MachineState string

const (
	// Booting has no node yet, or one that has not finished starting: not Ready, under a startup
	// taint, or short of its group's labels, taints or devices. A template stands in for it.
	Booting MachineState = "Booting"
	// Running has a Ready node.
	Running MachineState = "Running"
	// Unready has a node that is not Ready and is not expected to become so.
	Unready MachineState = "Unready"
	// Failed reported an error or ran out of time to join. It still counts as a replica.
	Failed MachineState = "Failed"
	// Interrupted is about to be taken away by its cloud. It still counts as a replica.
	Interrupted MachineState = "Interrupted"
	// Deleting is on its way out and no longer counts as a replica.
	Deleting MachineState = "Deleting"
)

// Machine is one member of a group.
type Machine struct {
	Name string
	// Node is empty until a node registers.
	Node    string
	State   MachineState
	Created time.Time
	// Error is the provider's message for a Failed machine, or for one that failed and is Deleting.
	Error string
	// TimedOut is true for a machine that is Failed only because it did not join in time.
	TimedOut bool
	// Stuck is true for a machine that has long been Deleting, and whose replica gets no other until it is gone.
	Stuck bool
	// Drift names a field in which the machine differs from its group's template, or is empty.
	Drift string
	// Joined is true if the machine has had a node, whether or not that still exists.
	Joined bool
	// Reclaimed is true once its cloud has given notice, even if a health check has since deleted it.
	Reclaimed bool
	UID       types.UID
	Mark      Mark
	// Price is the machine's cost per hour if it is of another size than its group now adds. Zero
	// means the group's.
	Price float64
}

// Mark says whether a machine carries its API's annotation for being deleted first.
type Mark int

// The values of a Mark.
const (
	Unmarked Mark = iota
	MarkedByUs
	MarkedByOther
)

// Template is a node that a group would add. It is never modified once built: the planner keeps
// verdicts for as long as it is handed the same Node pointer.
type Template struct {
	// Node has the labels, lasting taints, capacity, allocatable and declared features.
	// The planner gives each copy its own name and hostname label.
	Node *corev1.Node
	// Pods are the DaemonSet and static pods that would run there, with distinct names.
	Pods []*corev1.Pod
	// Unproven is set until real nodes of the group have settled what Node should be. It is the
	// allocatable that a node could have at best, and earns one trial node for a pod that fits
	// nothing else.
	Unproven corev1.ResourceList
	// Trial is set when Unproven is. It is Node at its best: with that allocatable, with the labels
	// that it may have, and without the taints that it may lack.
	Trial *corev1.Node
	// Unknown are the resources that Node lacks only because nothing tells their size.
	Unknown []corev1.ResourceName
	// CSINode carries the node's CSI drivers and attach limits, if any are known.
	CSINode *storagev1.CSINode
	// Slices are the node's own DRA devices.
	Slices []*resourcev1.ResourceSlice
}

// Retired reports whether the group's fleet would no longer make it.
func (g *Group) Retired() bool { return g.NoScaleUp != nil && g.NoScaleUp.Reason == ReasonRetired }
