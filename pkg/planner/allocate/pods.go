package allocate

import (
	"cmp"
	"slices"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/planner/trial"
)

// serveHeldAndPending makes bookings whole and serves real pods, in order of priority. At equal
// priority a booking comes first.
func (s *allocator) serveHeldAndPending() {
	served := func(b *trial.Batch) bool { return b.Short() && !s.Model.Expendable(b.Class) }
	queue := lists.Filter(slices.Concat(s.displaced, s.pending), served)
	slices.SortStableFunc(queue, byPrecedence)
	for i, set := range s.held {
		outranking := 0
		for outranking < len(queue) && set.comesAfter(queue[outranking]) {
			outranking++
		}
		s.servePods(queue[:outranking])
		queue = queue[outranking:]

		s.refill(set, s.held[i+1:])
		if set.Next.Phase == v1alpha1.PhaseGranted || set.Next.Phase == v1alpha1.PhaseWaiting {
			continue
		}
		if ordinary := s.uncovered(set); len(ordinary) > 0 {
			s.confineMembers(ordinary)
			s.pending = append(s.pending, ordinary...)
			queue = append(queue, lists.Filter(ordinary, served)...)
			slices.SortStableFunc(queue, byPrecedence)
		}
	}
	s.servePods(queue)
}

// takeHeldRoom lets a batch that is still short into room held at a lower priority, as the plugin would.
func (s *allocator) takeHeldRoom(b *trial.Batch) {
	for _, set := range slices.Backward(s.held) {
		if !b.Short() || set.Priority >= b.Class.Priority {
			return
		}
		for _, p := range set.Placements() {
			if !b.Short() || !p.Live() || !p.Node.IsReady() || !p.Node.Open() {
				continue
			}
			mark, count := s.Model.Mark(), p.Count
			s.Unplace(p)
			if s.Fill(b, p.Node, b.Missing()) == 0 {
				s.Model.Undo(mark)
				continue
			}
			s.Fill(p.Batch, p.Node, count)
		}
	}
}

// takeRoomToCome lets pods that can get no machine into the room that is on its way for pods of a lower priority,
// which a scheduler would give them. The batches are in order of precedence.
func (s *allocator) takeRoomToCome(batches []*trial.Batch) (taken bool) {
	for _, b := range batches {
		if b.Class.Priority == batches[len(batches)-1].Class.Priority {
			break
		}
		for _, node := range s.ToCome.Nodes() {
			if !b.Short() {
				break
			}
			n := s.Nodes[node.Index]
			if !n.Open() || s.Room(b, n.Group.Expected) == 0 {
				continue
			}
			lower := lists.Filter(n.Placements, func(p *trial.Placement) bool {
				return p.Live() && len(p.Batch.Pods) > 0 && p.Batch.Class.Priority < b.Class.Priority
			})
			if len(lower) == 0 {
				continue
			}
			mark := s.Model.Mark()
			if s.Unplace(lower...); s.Fill(b, n, b.Missing()) == 0 {
				s.Model.Undo(mark)
				continue
			}
			for _, p := range lower {
				s.Fill(p.Batch, n, p.Batch.Missing())
			}
			taken = true
		}
	}
	return taken
}

// byPrecedence orders real pods' batches. The pods of an optional drain come last among their
// priority: it is better to call that drain off than to buy a node for the others.
func byPrecedence(a, b *trial.Batch) int {
	last := func(b *trial.Batch) int {
		if b.Optional() {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(b.Class.Priority, a.Class.Priority), cmp.Compare(last(a), last(b)), trial.LargestFirst(a, b))
}

// servePods finds room for real pods' batches, which are in order of precedence.
func (s *allocator) servePods(batches []*trial.Batch) {
	if len(batches) == 0 {
		return
	}
	mark := s.Model.Mark()
	s.findRoom(batches)
	if split := splitCompanies(batches); len(split) > 0 {
		s.Model.Undo(mark)
		s.findRoomTogether(batches, split)
	}
	s.free(reclaimable(s.Buyer, lists.Filter(batches, func(b *trial.Batch) bool { return b.MayBuy && b.Short() }), false, len(s.Nodes)))
}

func (s *allocator) findRoom(batches []*trial.Batch) {
	if len(batches) == 0 {
		return
	}
	s.Place(batches)
	if s.Previous == nil {
		s.Repack(batches)
	}
	for _, b := range batches {
		if !b.Optional() {
			s.takeHeldRoom(b)
		}
	}
	s.awaitBursts(batches)
	buying := lists.Filter(batches, func(b *trial.Batch) bool { return b.MayBuy })
	s.callOffRemovals(buying)
	samePriority := func(a, b *trial.Batch) bool { return a.Class.Priority == b.Class.Priority }
	if s.BuyAhead(buying, samePriority); s.takeRoomToCome(buying) {
		s.FitAll(lists.Filter(buying, (*trial.Batch).Short)...)
		s.BuyInOrder(buying, samePriority)
	}
	s.FitAll(lists.Filter(batches, func(b *trial.Batch) bool { return b.Short() && !b.MayBuy })...)
}

// uncovered returns batches for the waiting consumers that would not fit the room held for them:
// it was lost, or they differ from their template. They are ordinary pending pods.
func (s *allocator) uncovered(set *Set) []*trial.Batch {
	refused := lists.Filter(set.Waiting, func(pod *cluster.Pod) bool { return pod.Unschedulable })
	// An exclusive booking's pods select a label that a node to come does not have yet.
	if len(refused) == 0 || set.Spec.Exclusive {
		return nil
	}
	slices.SortStableFunc(refused, func(a, b *cluster.Pod) int { return a.Class.Compare(b.Class) })
	batches := PendingBatches(s.Trial, refused)
	slices.SortStableFunc(batches, trial.LargestFirst)

	mark := s.Model.Mark()
	s.Reopen(set.Holder)
	room := s.Unplace(set.Placements()...)
	var rest []*cluster.Pod
	for _, b := range batches {
		s.FollowHints(b, room, nil)
		rest = append(rest, b.Pods[b.Placed:]...)
	}
	s.Model.Undo(mark)
	return PendingBatches(s.Trial, rest)
}

// resumeSwaps buys again for the swaps under way that have lost their room, as when a machine fails.
// If they would no longer pay it buys nothing, which leaves their drains stuck.
func (s *allocator) resumeSwaps() {
	moves := lists.Filter(s.displaced, func(b *trial.Batch) bool { return b.Optional() && b.From.Drain.Replace && b.From.Group != nil })
	if !trial.AnyShort(moves) {
		return
	}
	mark := s.Model.Mark()
	s.Buy(moves)
	old := map[*trial.Node]bool{}
	var fresh []*trial.Node
	var before float64
	for _, b := range moves {
		if !old[b.From] {
			old[b.From], before = true, before+b.From.Price()
		}
		for _, n := range trial.NodesOf(b.Placements) {
			if n.Group != nil && n.MovableCount() == 0 && !slices.Contains(fresh, n) {
				fresh = append(fresh, n)
			}
		}
	}
	if trial.AnyShort(moves) || !s.Pays(before, s.PriceOf(fresh)) {
		s.Model.Undo(mark)
	}
}
