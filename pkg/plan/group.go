package plan

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodegroup"
)

// group is a node group during a pass.
type group struct {
	*nodegroup.Group
	// normal is nil without a template, and best is nil once the template is proven.
	normal, best *prototype
	// members are the registered nodes, and coming the stand-ins in order of slot.
	members, coming []*site
	// added is the number of nodes that this pass orders.
	added int
	// uses is what one new node takes of each of the pass's limits.
	uses []int64
	// removable is how many more nodes may go before the group is at its minimum.
	removable int
	// similar is filled on first use.
	similar []*group
}

// prototype is a template, ready to be copied into the model.
type prototype struct {
	obj     *corev1.Node
	daemons []*cluster.Class
	// outside is a fresh node that is not in the cluster. It is valid for one pass.
	outside *cluster.Node
}

func (s *pass) newGroup(from *nodegroup.Group) *group {
	g := &group{Group: from}
	if t := from.Template; t != nil {
		g.normal = s.prototypeOf(t, t.Node)
		if t.Trial != nil {
			g.best = s.prototypeOf(t, t.Trial)
		}
	}
	for i := range from.Machines {
		machine := &from.Machines[i]
		st := s.siteOf(machine.Node)
		if st == nil {
			continue
		}
		st.group, st.machine = g, machine
		g.members = append(g.members, st)
		switch {
		case st.state == leaving || st.doomed():
			st.state = leaving
		case machine.State == nodegroup.Booting:
			st.state = starting
		case machine.State != nodegroup.Running:
			st.state = unready
		}
	}
	return g
}

func (s *pass) prototypeOf(t *nodegroup.Template, obj *corev1.Node) *prototype {
	p := s.prototypes.get(obj, func() *prototype {
		p := &prototype{obj: obj}
		for _, pod := range t.Pods {
			p.daemons = append(p.daemons, cluster.NewClass(pod, false))
		}
		return p
	})
	p.outside = s.model.Outside(named(obj, "template:"), s.residentDaemons(p))
	return p
}

func (s *pass) residentDaemons(p *prototype) []*cluster.Class {
	if !slices.ContainsFunc(p.daemons, s.model.Expendable) {
		return p.daemons
	}
	return slices.DeleteFunc(slices.Clone(p.daemons), s.model.Expendable)
}

// named copies a template. The names given to it have a colon, which no real node's has.
func named(template *corev1.Node, name string) *corev1.Node {
	obj := *template
	obj.Name, obj.Labels = name, make(map[string]string, len(template.Labels)+1)
	maps.Copy(obj.Labels, template.Labels)
	obj.Labels[corev1.LabelHostname] = name
	return &obj
}

// addUpcoming adds a stand-in for each replica that has no usable node yet and may still get one.
func (s *pass) addUpcoming(g *group) {
	if g.normal == nil {
		return
	}
	var booting []*nodegroup.Machine
	expected := g.Replicas
	for i := range g.Machines {
		machine := &g.Machines[i]
		st := s.siteOf(machine.Node)
		switch {
		case machine.State == nodegroup.Deleting:
		case machine.State == nodegroup.Booting && (st == nil || st.state == starting):
			booting = append(booting, machine)
		default:
			expected--
		}
	}
	slices.SortStableFunc(booting, func(a, b *nodegroup.Machine) int { return a.Created.Compare(b.Created) })
	for slot := range min(expected, maxUpcoming) {
		st := s.addStandIn(g, g.normal, upcoming, slot)
		if slot < len(booting) {
			st.machine = booting[slot]
			s.takeOver(st, s.siteOf(st.machine.Node))
		}
	}
}

// takeOver moves to a stand-in the pods that have landed on its node before it finished starting.
func (s *pass) takeOver(standIn, registered *site) {
	if registered == nil {
		return
	}
	s.model.Hide(registered.node)
	for _, pod := range registered.node.Bound() {
		if pod.Movable && !s.model.Expendable(pod.Class) {
			s.force(&claim{class: pod.Class, want: 1, role: resident}, standIn)
		}
	}
}

func (s *pass) addStandIn(g *group, p *prototype, state siteState, slot int) *site {
	name := fmt.Sprintf("template:%d", len(s.sites))
	st := s.addSite(site{state: state, group: g, slot: slot, trial: p == g.best}, named(p.obj, name), s.residentDaemons(p))
	s.addStorage(g.Template, name)
	s.pools.upcoming.Add(st.node)
	if slot < len(g.coming) {
		replaced := g.coming[slot]
		g.coming[slot] = st
		s.model.OnUndo(func() { g.coming[slot] = replaced })
	} else {
		g.coming = append(g.coming, st)
		s.model.OnUndo(func() { g.coming = g.coming[:slot] })
	}
	return st
}

// addStorage gives a stand-in its own copies of the template's CSINode and devices.
func (s *pass) addStorage(t *nodegroup.Template, name string) {
	if t.CSINode != nil {
		csiNode := *t.CSINode
		csiNode.Name = name
		s.model.Put(&csiNode)
	}
	for i, original := range t.Slices {
		slice := *original
		slice.Name = fmt.Sprintf("%s:%d", name, i)
		slice.Spec.NodeName, slice.Spec.Pool.Name = &name, name+":"+original.Spec.Pool.Name
		s.model.Put(&slice)
	}
}

// order adds one node to the plan. The caller has checked that the group can grow.
func (s *pass) order(g *group, p *prototype) *site {
	g.added++
	s.charge(g.uses, 1)
	s.model.OnUndo(func() { g.added-- })
	return s.addStandIn(g, p, planned, len(g.coming))
}

// block returns what stops the group from growing, its size and the limits aside.
func (s *pass) block(g *group) *nodegroup.Block {
	switch {
	case s.NoScaleUp != nil:
		return s.NoScaleUp
	case g.NoScaleUp == nil && g.normal == nil:
		return &nodegroup.Block{Message: "the size of its nodes is unknown"}
	}
	return g.NoScaleUp
}

func (g *group) size() int { return g.Replicas + g.added }

// growth returns how many more nodes the group may be given.
func (s *pass) growth(g *group) int {
	if s.block(g) != nil {
		return 0
	}
	room := int64(g.Max - g.size())
	for i, l := range s.limits {
		if g.uses[i] > 0 {
			room = min(room, l.room()/g.uses[i])
		}
	}
	return int(max(room, 0))
}

func (s *pass) growable() []*group {
	var groups []*group
	for _, g := range s.groups {
		if s.growth(g) > 0 {
			groups = append(groups, g)
		}
	}
	return groups
}

func (s *pass) growToMinimum() {
	if !s.Settings.ScaleUp.EnforceMinSize {
		return
	}
	for _, g := range s.groups {
		for g.size() < g.Min && s.growth(g) > 0 {
			s.order(g, g.normal)
		}
	}
}

// countRemovable leaves out the replicas that are lost or already on their way out.
func (g *group) countRemovable() {
	g.removable = g.Replicas - g.Min
	for _, machine := range g.Machines {
		if machine.State == nodegroup.Failed || machine.State == nodegroup.Interrupted {
			g.removable--
		}
	}
	for _, st := range g.members {
		if state := st.machine.State; st.state == leaving && state != nodegroup.Failed && state != nodegroup.Interrupted && state != nodegroup.Deleting {
			g.removable--
		}
	}
}

// atMinimum does not count on machines that have not joined: they may fail, or be cancelled.
func (g *group) atMinimum() bool { return g.removable <= len(g.coming)-g.added }

// surplus is how many of the machines that Headroom ordered are wanted by nothing.
func (s *pass) surplus(g *group) int {
	if s.NoScaleDown != nil || g.NoScaleDown != nil || g.added > 0 {
		return 0
	}
	unused := 0
	for _, st := range g.coming {
		if st.empty() {
			unused++
		}
	}
	return min(unused, g.Ordered, g.removable)
}
