package planner

import (
	"slices"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/scaledown"
	"headroom.dev/headroom/pkg/planner/trial"
)

// remember keeps, beside the batches' placements, what a swap has yet to use. That outlasts the moment in
// which an evicted pod has no successor yet.
func (s *reporter) remember(batches []*trial.Batch, down scaledown.Result) plan.Memory {
	placed := map[*cluster.Class][]*trial.Batch{}
	for _, b := range batches {
		if b.Placed > 0 {
			placed[b.Class] = append(placed[b.Class], b)
		}
	}
	m := plan.Memory{Placements: make(map[*cluster.Class][]v1alpha1.Placement, len(placed)), NextScaleDown: down.Next, Swap: down.Swap, Round: down.Round}
	m.Turnover, m.Moves, m.SwapSearch = s.Turnover, down.Moved, down.SwapSearch
	m.Unneeded, m.Steered, m.Resting = down.Unneeded, down.Steered, down.Resting
	for class, batches := range placed {
		m.Placements[class] = trial.Stored(batches...)
	}
	if len(down.Swap.Queued)+len(down.Swap.Steered) > 0 {
		for class, hints := range s.Promised {
			m.Placements[class] = withPromised(m.Placements[class], hints)
		}
	}
	m.Slots = s.RegisteredSlots()
	m.Bound = map[plan.ClassOnNode]int{}
	for class, placements := range m.Placements {
		for _, p := range placements {
			name := p.Node
			if slots := m.Slots[nodegroup.ID(p.Group)]; int(p.Slot) < len(slots) {
				name = slots[p.Slot]
			}
			if n := s.Node(name); n != nil {
				m.Bound[plan.ClassOnNode{Class: class, Node: name}] = n.Count(class)
			}
		}
	}
	return m
}

// withPromised gives each node the larger of the two counts.
func withPromised(placements []v1alpha1.Placement, hints trial.Hints) []v1alpha1.Placement {
	promised := map[*trial.Node]int{}
	for _, h := range hints {
		promised[h.Node] += h.Count
		stored := trial.Hint{Node: h.Node, Count: promised[h.Node]}.Stored(0)
		i := slices.IndexFunc(placements, func(p v1alpha1.Placement) bool {
			return p.Node == stored.Node && p.Group == stored.Group && p.Slot == stored.Slot
		})
		if i >= 0 {
			placements[i].Count = max(placements[i].Count, stored.Count)
		} else if stored.Count > 0 {
			placements = append(placements, stored)
		}
	}
	return placements
}
