package trial

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
)

// maxUpcoming bounds the machines that may be on their way at once, and with that a pass's work.
const maxUpcoming = 5000

// Group is a node group during a pass.
type Group struct {
	*nodegroup.Group
	// Expected is nil without a template. Largest is what a node might prove to be, and nil once one has joined.
	Expected, Largest *TemplateNode
	// Members are the registered nodes, and Coming those to come in order of slot.
	Members, Coming []*Node
	// Added is the number of nodes that this pass orders.
	Added int
	// Uses is what one new node takes of each of the trial's limits.
	Uses []int64
	// Removable is how many more nodes may go before the group is at its minimum.
	Removable int
	// marked are the machines on which someone else has put the delete annotation.
	marked []*nodegroup.Machine
	// bill is the trial's, and unbilled the nodes that it has stopped counting.
	bill     *nodegroup.Bill
	unbilled []*Node
}

// TemplateNode is a group's template, ready to be copied into the model.
type TemplateNode struct {
	Object  *corev1.Node
	daemons []*cluster.Class
	// Fresh is such a node outside the cluster. It is valid for one pass.
	Fresh *cluster.Node
}

// ByID orders groups.
func ByID(a, b *Group) int { return cmp.Compare(a.ID, b.ID) }

// ByPrice orders groups, cheapest first.
func ByPrice(a, b *Group) int { return cmp.Compare(a.PriceOfMore(1), b.PriceOfMore(1)) }

// Size is the group's replicas with what this pass orders.
func (g *Group) Size() int { return g.Replicas + g.Added }

// AtMinimum does not count on machines that have not joined: they may fail, or be cancelled.
func (g *Group) AtMinimum() bool { return g.Removable <= len(g.Coming)-g.Added }

func (t *Trial) newGroup(from *nodegroup.Group) *Group {
	g := &Group{Group: from, Members: make([]*Node, 0, len(from.Machines))}
	if template := from.Template; template != nil {
		g.Expected = t.templateNode(template, template.Node)
		if template.Trial != nil {
			g.Largest = t.templateNode(template, template.Trial)
		}
	}
	for i := range from.Machines {
		machine := &from.Machines[i]
		if machine.Mark == nodegroup.MarkedByOther && machine.State != nodegroup.Deleting {
			g.marked = append(g.marked, machine)
		}
		n := t.Node(machine.Node)
		if n == nil {
			continue
		}
		n.Group, n.Machine = g, machine
		g.Members = append(g.Members, n)
		switch {
		case n.State == Leaving || n.Dying():
			n.State = Leaving
		case machine.State == nodegroup.Booting:
			n.State = Starting
		case machine.State != nodegroup.Running:
			n.State = Unready
		}
	}
	return g
}

// MarkedBesides returns a machine that the group's controller could delete in place of a node's own, or nil.
func (t *Trial) MarkedBesides(n *Node) *nodegroup.Machine {
	for _, machine := range n.Group.marked {
		if other := t.Node(machine.Node); other == nil || other != n && !other.Removed && other.Drain == nil {
			return machine
		}
	}
	return nil
}

func (t *Trial) templateNode(template *nodegroup.Template, obj *corev1.Node) *TemplateNode {
	tn := t.cache.templates.get(obj, func() *TemplateNode {
		tn := &TemplateNode{Object: obj}
		for _, pod := range template.Pods {
			tn.daemons = append(tn.daemons, cluster.NewClass(pod, false))
		}
		return tn
	})
	tn.Fresh = t.Model.Outside(named(obj, "template:"), tn.daemons)
	return tn
}

// named copies a template. The names given to it have a colon, which no real node's has.
func named(template *corev1.Node, name string) *corev1.Node {
	obj := *template
	obj.Name, obj.Labels = name, make(map[string]string, len(template.Labels)+1)
	maps.Copy(obj.Labels, template.Labels)
	obj.Labels[corev1.LabelHostname] = name
	return &obj
}

// addUpcoming adds a node for each replica that has no usable one yet and may still get one.
func (t *Trial) addUpcoming(g *Group) {
	if g.Expected == nil {
		return
	}
	var booting []*nodegroup.Machine
	expected, stuck := g.Replicas, 0
	for i := range g.Machines {
		machine := &g.Machines[i]
		n := t.Node(machine.Node)
		switch {
		case machine.Stuck:
			stuck++
		case machine.State == nodegroup.Deleting:
		case machine.State == nodegroup.Booting && (n == nil || n.State == Starting):
			booting = append(booting, machine)
		default:
			expected--
		}
	}
	// A stuck machine holds up only a replica that has no Machine yet.
	expected = min(expected, max(expected-stuck, len(booting)))
	slices.SortStableFunc(booting, func(a, b *nodegroup.Machine) int { return a.Created.Compare(b.Created) })
	for slot := range min(expected, maxUpcoming) {
		n := t.Everywhere.AddToCome(g, g.Expected, Upcoming, slot)
		if slot >= len(booting) {
			continue
		}
		n.Machine = booting[slot]
		// Pods may have been bound to the machine's node before it finished starting.
		if registered := t.Node(n.Machine.Node); registered != nil {
			n.Started = registered
			t.Model.Hide(registered.Node)
			for _, pod := range t.Workload(registered) {
				t.Force(&Batch{Class: pod.Class, Want: 1}, n)
			}
		}
	}
}

// AddToCome puts a copy of a template in one of a group's slots. It orders nothing.
func (s Scope) AddToCome(g *Group, tn *TemplateNode, state State, slot int) *Node {
	name := fmt.Sprintf("template:%d", len(s.Nodes))
	obj := named(tn.Object, name)
	s.addLocalStorage(g, obj)
	n := s.addNode(Node{State: state, Group: g, Slot: slot, Unproven: tn == g.Largest}, obj, tn.daemons)
	s.addStorage(g.Template, name)
	s.allocateForDaemons(n, tn)
	s.ToCome.Add(n.Node)
	if slot < len(g.Coming) {
		replaced := g.Coming[slot]
		g.Coming[slot] = n
		s.Model.OnUndo(func() { g.Coming[slot] = replaced })
	} else {
		g.Coming = append(g.Coming, n)
		s.Model.OnUndo(func() { g.Coming = g.Coming[:slot] })
	}
	return n
}

// Order adds one node to the plan. The caller has checked that the group can grow.
func (s Scope) Order(g *Group, tn *TemplateNode) *Node {
	g.Added++
	s.Charge(g.Uses, 1)
	s.chargeCovered(g)
	s.billOrder(g)
	s.Model.OnUndo(func() { g.Added-- })
	return s.AddToCome(g, tn, Planned, len(g.Coming))
}

// Block returns what stops the group from growing, its size and the limits aside.
func (t *Trial) Block(g *Group) *nodegroup.Block {
	switch {
	case t.NoScaleUp != nil:
		return t.NoScaleUp
	case g.NoScaleUp == nil && g.Expected == nil:
		return &nodegroup.Block{Message: "the size of its nodes is unknown"}
	}
	return g.NoScaleUp
}

// Growth returns how many more nodes the group may be given.
func (t *Trial) Growth(g *Group) int {
	if t.Block(g) != nil || t.OnlyGrow != nil && !slices.Contains(t.OnlyGrow, g) {
		return 0
	}
	return t.withinLimits(g, g.Max-g.Size())
}

// Growable returns the groups that may be given another node.
func (t *Trial) Growable() []*Group {
	return lists.Filter(t.Groups, func(g *Group) bool { return t.Growth(g) > 0 })
}

// countRemovable leaves out the replicas that are lost or already on their way out.
func (g *Group) countRemovable() {
	g.Removable = g.Replicas - g.Min
	for _, machine := range g.Machines {
		if machine.State == nodegroup.Failed || machine.State == nodegroup.Interrupted {
			g.Removable--
		}
	}
	for _, n := range g.Members {
		if state := n.Machine.State; n.State == Leaving && state != nodegroup.Failed && state != nodegroup.Interrupted && state != nodegroup.Deleting {
			g.Removable--
		}
	}
}
