package scaledown

import (
	"cmp"
	"slices"

	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/planner/trial"
)

// A scheduler that prefers empty nodes puts the smallest pods into the largest gaps, until none is left for a large
// chunk and a node is bought beside much room that nothing fits. So the nodes that have much spare room are steered
// like unneeded ones: pods fill the other gaps first, as they would beside pause pods, and a scale-in widens these.

// spareShare is how much of a node that room must take.
const spareShare = 0.3

// holdingSpareRoom returns those nodes, the emptiest first.
func (s *shrinker) holdingSpareRoom() (names []string) {
	// The few pods that come to a cluster which stands still may as well go where they like, unless a waitTarget counts them.
	if !s.Settings.ScaleDown.Steering || !s.Settings.ScaleDown.Enabled || !s.Changing() && s.Settings.WaitTarget == nil {
		return nil
	}
	nodes := lists.Filter(s.Registered(), func(n *trial.Node) bool {
		return n.IsReady() && !n.Removed && n.Group != nil && spareShareOf(n) >= spareShare && !slices.Contains(s.result.Unneeded, n.Name)
	})
	slices.SortStableFunc(nodes, func(a, b *trial.Node) int { return cmp.Compare(a.Load(), b.Load()) })
	for _, n := range nodes[:min(len(nodes), maxSteered)] {
		names = append(names, n.Name)
	}
	return names
}

// spareShareOf is zero for a node whose room is meant for certain pods, which had best go there first.
func spareShareOf(n *trial.Node) float64 {
	var cpu, memory int64
	for _, p := range n.Placements {
		if !p.Virtual() {
			continue
		}
		if h := p.Batch.Holder; h.Booking() || p.Class.Held || h.Spec.PrePull {
			return 0
		}
		cpu, memory = cpu+int64(p.Count)*p.Class.Requests.MilliCPU, memory+int64(p.Count)*p.Class.Requests.Memory
	}
	has := n.Info().Allocatable
	return max(trial.Ratio(cpu, has.MilliCPU), trial.Ratio(memory, has.Memory))
}
