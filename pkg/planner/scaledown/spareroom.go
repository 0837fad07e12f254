package scaledown

import (
	"cmp"
	"slices"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/planner/trial"
)

// A scheduler that prefers empty nodes puts the smallest pods into the largest gaps, until none is left for a large
// chunk and a node is bought beside much room that nothing fits. So the nodes that have much spare room are steered
// like unneeded ones: pods fill the other gaps first, as they would beside pause pods, and a scale-in widens these.
// Among nodes with equal taints it still takes the emptiest, which has the only room for the largest chunk. So those
// with much spare room are steered further than those with a little.

// littleRoom and muchRoom are how much of a node the spare room must take.
const littleRoom, muchRoom = 0.15, 0.5

// holdingSpareRoom returns those nodes, the emptiest first.
func (s *shrinker) holdingSpareRoom() (names []string) {
	// The few pods that come to a cluster which stands still may as well go where they like, unless a waitTarget counts them.
	if !s.Steers() || !s.Changing() && s.Settings.WaitTarget == nil {
		return nil
	}
	// Pods that avoided spare room would take booked room in its place.
	if slices.ContainsFunc(s.Registered(), sharesHeldRoom) {
		return nil
	}
	nodes := lists.Filter(s.Registered(), func(n *trial.Node) bool {
		return n.IsReady() && !n.Removed && n.Group != nil && spareShareOf(n) >= littleRoom && !slices.Contains(s.result.Unneeded, n.Name)
	})
	slices.SortStableFunc(nodes, func(a, b *trial.Node) int { return cmp.Compare(a.Load(), b.Load()) })
	for _, n := range nodes[:min(len(nodes), maxSteered)] {
		names = append(names, n.Name)
	}
	return names
}

func (s *shrinker) holdsMuchSpareRoom(name string) bool {
	return spareShareOf(s.Node(name)) >= muchRoom
}

// sharesHeldRoom reports whether the node has booked or reserved room, and no taint keeps other pods off it.
func sharesHeldRoom(n *trial.Node) bool {
	return !nodestate.HasTaint(n.Object(), v1alpha1.BookedTaint) && slices.ContainsFunc(n.Placements, isHeld)
}

func isHeld(p *trial.Placement) bool {
	return p.Virtual() && (p.Batch.Holder.Booking() || p.Class.Held)
}

// spareShareOf is zero for a node that has pulled a buffer's images, to which its pods had best go first. It leaves
// out the room for pods of Headroom's scheduler, which keeps that whole by itself.
func spareShareOf(n *trial.Node) float64 {
	var cpu, memory int64
	for _, p := range n.Placements {
		switch {
		case !p.Virtual() || isHeld(p):
		case p.Batch.Holder.Spec.PrePull:
			return 0
		case p.Batch.OtherScheduler():
			cpu, memory = cpu+int64(p.Count)*p.Class.Requests.MilliCPU, memory+int64(p.Count)*p.Class.Requests.Memory
		}
	}
	has := n.Info().Allocatable
	return max(trial.Ratio(cpu, has.MilliCPU), trial.Ratio(memory, has.Memory))
}
