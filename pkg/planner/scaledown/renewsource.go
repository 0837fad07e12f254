package scaledown

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/planner/trial"
)

// source is where a node's replacement should come from: its own group, or the groups that have
// taken that one's place in its fleet and zone.
type source struct {
	groups []*trial.Group
	// untested is true if the template has changed, and no machine made from it is running.
	untested bool
	// refusal says why no node is to be replaced from these groups for now.
	refusal string
}

func (r *renewer) sourceOf(n *trial.Node) *source {
	own := n.Group
	if known := r.sources[own]; known != nil {
		return known
	}
	s := &source{groups: []*trial.Group{own}}
	if own.Retired() {
		s.groups = lists.Filter(r.Groups, func(g *trial.Group) bool {
			return !g.Retired() && g.Expected != nil && sameLabels(g.Expected.Object, n.Object(), v1alpha1.FleetLabel, corev1.LabelTopologyZone)
		})
	}
	hasNew := func(states ...nodegroup.MachineState) bool {
		return slices.ContainsFunc(s.groups, func(g *trial.Group) bool {
			return slices.ContainsFunc(g.Machines, func(m nodegroup.Machine) bool { return m.Drift == "" && slices.Contains(states, m.State) })
		})
	}
	s.untested = !hasNew(nodegroup.Running) && slices.ContainsFunc(own.Machines, func(m nodegroup.Machine) bool { return m.Drift != "" })
	if s.untested && hasNew(nodegroup.Failed, nodegroup.Unready) {
		s.refusal = "a machine from the new template did not become Ready"
	}
	for _, g := range s.groups {
		// Once a fleet's template is known to work, one type that is out of stock stops nothing.
		if block := r.Block(g); block != nil && (g == own || s.untested) {
			s.refusal = string(g.ID) + " cannot add a machine: " + block.Message
		}
	}
	r.sources[own] = s
	return s
}

func sameLabels(a, b *corev1.Node, keys ...string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return a.Labels[key] != b.Labels[key] })
}

// like returns the cheapest group of a node's source that can add one to take its place as a whole, or nil.
func (r *renewer) like(c *renewal) *trial.Group {
	has := c.Info().Allocatable
	groups := lists.Filter(c.source.groups, func(g *trial.Group) bool {
		if r.Growth(g) == 0 {
			return false
		}
		fresh := g.Expected.Fresh.Info().Allocatable
		return g == c.Group || fresh.MilliCPU >= has.MilliCPU && fresh.Memory >= has.Memory
	})
	if len(groups) == 0 {
		return nil
	}
	return slices.MinFunc(groups, trial.ByPrice)
}

// nodes returns the source's nodes, and then those to come.
func (s *source) nodes() (nodes []*trial.Node) {
	for _, g := range s.groups {
		nodes = append(nodes, g.Members...)
	}
	for _, g := range s.groups {
		nodes = append(nodes, g.Coming...)
	}
	return nodes
}
