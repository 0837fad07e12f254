package allocate

import (
	"slices"

	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/drainability"
	"headroom.dev/headroom/pkg/planner/scaleup"
	"headroom.dev/headroom/pkg/planner/trial"
)

// reclamation is how to get nodes for some batches from under a limit.
type reclamation struct {
	// remove are nodes that hold nothing, or only spare room. Removals under way may be enough.
	remove []*trial.Node
	// uses is what the new nodes will take of each limit.
	uses []int64
}

// reclaimable returns nil if no removal would help. If whole is true, a partial gain does not count.
// The nodes from firstNew on are those that the batches cannot keep until the removals are done.
func reclaimable(s scaleup.Buyer, batches []*trial.Batch, whole bool, firstNew int) *reclamation {
	if !heldByLimit(s.Trial, batches) || countReclaimable(s.Trial) == 0 {
		return nil
	}
	defer s.Model.Undo(s.Model.Mark())
	start := trial.TotalPlaced(batches)
	for _, n := range s.Registered() {
		if n.State == trial.Leaving || n.Removed {
			s.Charge(s.UsesOf(n), -1)
		}
	}
	s.Buy(batches)

	var chosen []*trial.Node
	needed := 0
	for _, n := range s.Registered() {
		if !trial.AnyShort(batches) {
			break
		}
		if !mayMakeWay(s.Trial, n) || !FreesLimit(s.Trial, n, batches) {
			continue
		}
		before := trial.TotalPlaced(batches)
		chosen = append(chosen, n)
		s.CountAsGoing(n)
		s.Charge(s.UsesOf(n), -1)
		if s.Buy(batches); trial.TotalPlaced(batches) > before {
			needed = len(chosen)
		}
	}
	if trial.TotalPlaced(batches) == start || whole && trial.AnyShort(batches) {
		return nil
	}
	r := &reclamation{remove: chosen[:needed], uses: make([]int64, len(s.Limits))}
	for _, n := range lists.Filter(s.Nodes[firstNew:], func(n *trial.Node) bool { return n.State == trial.Planned }) {
		for i, amount := range n.Group.Uses {
			r.uses[i] += amount
		}
	}
	return r
}

func countReclaimable(t *trial.Trial) (count int) {
	if !t.Settings.ScaleDown.Enabled || t.NoScaleDown != nil {
		return 0
	}
	for _, n := range t.Registered() {
		if n.State == trial.Leaving || n.Removed || mayMakeWay(t, n) {
			count++
		}
	}
	return count
}

// blockedGroups returns the groups that would grow for the batch but for a limit.
func blockedGroups(s *trial.Trial, b *trial.Batch) []*trial.Group {
	if !b.Short() {
		return nil
	}
	return lists.Filter(s.Groups, func(g *trial.Group) bool {
		return s.Block(g) == nil && g.Size() < g.Max && s.Exceeded(g) != nil && s.Room(b, g.Expected) > 0
	})
}

func heldByLimit(s *trial.Trial, batches []*trial.Batch) bool {
	return slices.ContainsFunc(batches, func(b *trial.Batch) bool { return len(blockedGroups(s, b)) > 0 })
}

// FreesLimit reports whether the node counts against a limit that keeps some of the batches short.
func FreesLimit(s *trial.Trial, n *trial.Node, batches []*trial.Batch) bool {
	return slices.ContainsFunc(batches, func(b *trial.Batch) bool {
		return slices.ContainsFunc(blockedGroups(s, b), func(g *trial.Group) bool { return s.Exceeded(g).Of(n) > 0 })
	})
}

// mayMakeWay relies on spare room not having been placed yet. Of the cooldowns it waits only for the
// one after a failure, without which a removal that cannot finish would begin again at once.
func mayMakeWay(s *trial.Trial, n *trial.Node) bool {
	return n.IsReady() && !n.Removed && n.Group != nil && n.Group.NoScaleDown == nil && n.Empty() && n.DedicatedTo == nil &&
		!n.Protected() && !n.Group.AtMinimum() && s.BelowMinimum(n) == nil && s.MarkedBesides(n) == nil &&
		!s.Before(s.LastFailure.Add(s.Settings.ScaleDown.DelayAfterFailure)) &&
		drainability.New(&s.Input).Node(s.Model, n.Node, plan.CauseLimit).Reason == ""
}

// free removes nodes to make way under a limit. The new nodes are bought once these are gone, and
// until then their share of the limits is kept from demand of lower precedence.
func (s *allocator) free(r *reclamation) {
	if r == nil {
		return
	}
	s.awaitsRemovals = true
	for _, n := range r.remove {
		s.CountAsGoing(n)
		s.Vacate(n)
		n.Removed, s.reclaimed = true, append(s.reclaimed, n)
	}
	s.Charge(r.uses, 1)
}
