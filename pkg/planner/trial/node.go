package trial

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
)

// State is where a node is in its life.
type State int

// The states of a node.
const (
	Ready State = iota
	Unready
	// Starting is a registered node that an Upcoming one represents until it has finished starting.
	Starting
	Leaving
	// Upcoming is a machine that was ordered before this pass, and Planned one that it orders.
	Upcoming
	Planned
	// Draining is the copy that Vacate leaves of a node.
	Draining
)

// Node is what the pass knows of one node.
type Node struct {
	*cluster.Node
	State State
	// Group and Machine are nil for a node in no group. A node to come may have no machine yet.
	Group   *Group
	Machine *nodegroup.Machine
	// Slot numbers the nodes to come of a group.
	Slot int
	// Started is the Starting node that an Upcoming one stands for, once its machine has registered.
	Started *Node
	// Unproven is true for a node to come that is assumed to be as large as its group's could be.
	Unproven bool

	Placements []*Placement
	// DedicatedTo has the whole node to itself.
	DedicatedTo *Holder
	// Hinted is true if the last plan had something on the node, and ExpectsPods if that was real pods.
	Hinted, ExpectsPods bool
	// AwaitsDaemons is true while a DaemonSet pod that fits has not been bound.
	AwaitsDaemons bool
	// Drain is set if Headroom began to remove the node before this pass, and Removed if this pass does.
	Drain   *plan.Leaving
	Removed bool
	// Reopened stands for the node if new demand calls its removal off.
	Reopened *Node
	// Due is why the node is to be replaced, or "". Awaited is true if a renewal that has yet to start counts on the node.
	Due     plan.Cause
	overdue bool
	Awaited bool

	facts *facts
}

// IsReady reports whether pods can run on the node now.
func (n *Node) IsReady() bool { return n.State == Ready }

// ToCome reports whether the node is Upcoming or Planned.
func (n *Node) ToCome() bool { return n.State == Upcoming || n.State == Planned }

// Protected reports whether the node's own annotations forbid its removal.
func (n *Node) Protected() bool {
	return n.facts.protected && (!n.overdue || nodestate.ScaleDownDisabled(n.Object()))
}

// Dying reports whether the node goes whatever Headroom does.
func (n *Node) Dying() bool {
	return n.facts.dying || n.Machine != nil && (n.Machine.State == nodegroup.Interrupted || n.Machine.State == nodegroup.Deleting)
}

// HasSpareRoomTaint is true for a node that pods can go to, and that has the taint which evictions wait to see gone.
func (n *Node) HasSpareRoomTaint() bool {
	return n.IsReady() && nodestate.HasTaint(n.Object(), v1alpha1.SpareRoomTaint)
}

// Empty reports whether nothing but daemons is on the node or planned for it.
func (n *Node) Empty() bool {
	return n.MovableCount() == 0 && !slices.ContainsFunc(n.Placements, (*Placement).Live)
}

// HoldsRoom reports whether a set has room on the node.
func (n *Node) HoldsRoom() bool { return slices.ContainsFunc(n.Placements, (*Placement).Virtual) }

// Load is the larger of the shares of CPU and memory that the node's movable pods take.
func (n *Node) Load() float64 {
	has, used := n.Info().Allocatable, n.Workload()
	return max(Ratio(used.MilliCPU, has.MilliCPU), Ratio(used.Memory, has.Memory))
}

// Ratio is zero for a whole of nothing.
func Ratio(part, whole int64) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

func (t *Trial) readNodes() {
	registered := t.Model.Nodes()
	facts, nodes := t.cache.factsFor(registered), make([]Node, len(registered))
	t.Nodes = make([]*Node, len(registered))
	for i, node := range registered {
		nodes[i] = Node{Node: node, facts: &facts[i], State: facts[i].state}
		t.Nodes[i] = &nodes[i]
	}
}

// Registered returns the nodes that exist, in order of name.
func (t *Trial) Registered() []*Node { return t.Nodes[:len(t.Model.Nodes())] }

// Node returns a registered node, or nil.
func (t *Trial) Node(name string) *Node {
	if node := t.Model.Node(name); node != nil {
		return t.Nodes[node.Index]
	}
	return nil
}

// Workload returns the node's pods that take room and would have to move.
func (t *Trial) Workload(n *Node) []*cluster.Pod {
	return lists.Filter(n.Bound(), func(pod *cluster.Pod) bool { return pod.Movable && !t.Model.Expendable(pod.Class) })
}

func (t *Trial) addNode(n Node, obj *corev1.Node, daemons []*cluster.Class) *Node {
	n.Node, n.facts = t.Model.AddNode(obj, daemons), new(factsOf(obj))
	t.Nodes = append(t.Nodes, &n)
	t.Model.OnUndo(func() { t.Nodes = t.Nodes[:n.Index] })
	return &n
}

// Substitute adds a Ready node that stands for a vacated one, with one pod of each class. It is in no scope.
func (t *Trial) Substitute(obj *corev1.Node, pods []*cluster.Class) *Node {
	for _, n := range t.Nodes[len(t.Registered()):] {
		if n.State == Draining && n.Name == obj.Name {
			t.Model.Hide(n.Node)
		}
	}
	return t.addNode(Node{State: Ready}, obj, pods)
}

// Vacate shows a node as the scheduler will see it during its drain: tainted, with only its daemons.
// It is still a topology domain then, and evicted pods must be able to start before it is gone.
func (t *Trial) Vacate(n *Node) { t.vacate(n, n.Object().Labels) }

// VacateHost is Vacate for a node that is no longer a hostname domain. Pods that spread over hosts
// may then have room that they can take only once the node is gone.
func (t *Trial) VacateHost(n *Node) {
	labels := maps.Clone(n.Object().Labels)
	delete(labels, corev1.LabelHostname)
	t.vacate(n, labels)
}

func (t *Trial) vacate(n *Node, labels map[string]string) {
	obj := *n.Object()
	obj.Labels = labels
	obj.Spec.Taints = append(slices.Clip(obj.Spec.Taints), corev1.Taint{Key: nodestate.DrainingTaint, Effect: corev1.TaintEffectNoSchedule})
	var daemons []*cluster.Class
	for _, pod := range n.Bound() {
		if !pod.Movable && !t.Model.Expendable(pod.Class) {
			daemons = append(daemons, pod.Class)
		}
	}
	t.Model.Hide(n.Node)
	t.addNode(Node{State: Draining}, &obj, daemons)
}

// Price is what the node adds to the bill per hour. It must be in a group.
func (n *Node) Price() float64 {
	if n.Machine != nil && n.Machine.Price > 0 {
		return n.Machine.Price
	}
	return n.marginalPrice()
}

// FreeOn is the CPU and memory that nothing has taken.
func FreeOn(node *cluster.Node) plan.Size {
	has, used := node.Info().Allocatable, node.Info().Requested
	return plan.Size{CPU: float64(max(has.MilliCPU-used.MilliCPU, 0)), Memory: float64(max(has.Memory-used.Memory, 0))}
}

// HasRealRoom reports whether the node has the CPU and memory for a pod, to a scheduler that knows of no held room.
func (n *Node) HasRealRoom(class *cluster.Class) bool {
	has, used, daemons := n.Info().Allocatable, n.Workload(), n.Daemons()
	return class.Requests.MilliCPU <= has.MilliCPU-used.MilliCPU-daemons.MilliCPU && class.Requests.Memory <= has.Memory-used.Memory-daemons.Memory
}
