package allocate

import (
	"cmp"
	"slices"

	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/planner/trial"
)

// keepSpare serves the buffers from what everything else has left.
func (s *allocator) keepSpare() {
	spare := lists.Filter(s.sets, func(set *Set) bool { return set.Active() && !set.Booking() && !s.served.Has(set) })
	slices.SortStableFunc(spare, func(a, b *Set) int { return cmp.Compare(b.Priority, a.Priority) })
	s.shareRoom(spare)
	s.serveSpare(spare)
}

// serveSpare takes sets in order of precedence.
func (s *allocator) serveSpare(spare []*Set) {
	var batches []*trial.Batch
	for _, set := range spare {
		s.served.Insert(set)
		s.keepSpareNodes(set)
		batches = append(batches, set.Chunks()...)
	}
	inOrder := slices.SortedStableFunc(slices.Values(batches), func(a, b *trial.Batch) int {
		return cmp.Or(cmp.Compare(b.Holder.Priority, a.Holder.Priority), trial.LargestFirst(a, b))
	})
	s.Place(inOrder)
	s.placeAfresh(lists.Filter(inOrder, func(b *trial.Batch) bool { return !b.Class.Held && !b.Holder.Spec.PrePull }))
	if s.Previous == nil {
		s.Repack(lists.Filter(batches, func(b *trial.Batch) bool { return b.Holder.Pooled() })) // Their placements are not stored.
	}
	defer s.lend(batches)()
	if !s.awaitsRemovals {
		s.callOffRemovals(batches)
	}
	s.BuyAhead(batches, func(a, b *trial.Batch) bool { return a.Holder == b.Holder })
}

// mostMoved bounds the work of placeAfresh, which a buffer at a limit asks for in every pass.
const mostMoved = 500

// placeAfresh tries the Ready nodes again before one is bought. Chunks keep their places from pass to pass, so small
// ones may have come to lie in the only gap that would hold a large one.
func (s *allocator) placeAfresh(batches []*trial.Batch) {
	total := trial.TotalPlaced(batches)
	if !trial.AnyShort(batches) || total > mostMoved {
		return
	}
	mark, had := s.Model.Mark(), map[*trial.Batch]int{}
	for _, b := range batches {
		had[b] = b.Placed
		s.Unplace(lists.Filter(b.Placements, func(p *trial.Placement) bool { return p.Node.IsReady() })...)
	}
	s.FitAll(batches...)
	if trial.TotalPlaced(batches) == total || slices.ContainsFunc(batches, func(b *trial.Batch) bool { return b.Placed < had[b] }) {
		s.Model.Undo(mark)
	}
}

// restoreSpareNodes takes again those of a buffer's whole nodes that are still empty.
func (s *allocator) restoreSpareNodes(set *Set, accept func(*trial.Node) bool) {
	if set.Filler == nil {
		return
	}
	for _, hint := range *set.Filler.Hints {
		if accept(hint.Node) {
			s.takeSpareNode(set, hint.Node)
		}
	}
	set.Divide(max(set.Target()-set.Filler.Placed, 0))
}

func lacksNodes(set *Set) int {
	if !set.Filler.Short() {
		return 0
	}
	return int(set.Spec.SpareNodes.Count) - len(set.Dedicated)
}

func (s *allocator) takeSpareNode(set *Set, n *trial.Node) bool {
	if lacksNodes(set) <= 0 || !n.Open() || !n.Empty() || s.Fill(set.Filler, n, set.Filler.Missing()) == 0 {
		return false
	}
	s.Dedicate(set.Holder, n)
	return true
}

// keepSpareNodes finds or buys a buffer's whole nodes and fills them. The chunks on them count towards
// its target.
func (s *allocator) keepSpareNodes(set *Set) {
	b := set.Filler
	if b == nil {
		return
	}
	s.restoreSpareNodes(set, (*trial.Node).IsReady)
	// Its own machines on their way come before nodes that others would have to buy again.
	for _, node := range s.Ready.Nodes() {
		if n := s.Nodes[node.Index]; !n.Hinted {
			s.takeSpareNode(set, n)
		}
	}
	s.restoreSpareNodes(set, (*trial.Node).ToCome)
	for _, node := range slices.Concat(s.Ready.Nodes(), s.ToCome.Nodes()) {
		s.takeSpareNode(set, s.Nodes[node.Index])
	}
	for lacksNodes(set) > 0 {
		if !s.OrderOne(b, 1, func(n *trial.Node) bool { return s.takeSpareNode(set, n) }) {
			break
		}
	}

	// Nodes that could not be had count as many chunks as the others hold on average.
	each := max(b.Placed/max(len(set.Dedicated), 1), 1)
	sized := trial.Int32(b.Placed + each*(int(set.Spec.SpareNodes.Count)-len(set.Dedicated)))
	if sized >= set.Next.Sized {
		set.Next.Sized, set.Next.SizedBy = sized, SizedBySpareNodes
	}
	b.Want = max(min(set.Capped(sized), int(sized)), b.Placed)
	set.Divide(max(set.Target()-b.Want, 0))
	s.trim(set)
}

// trim removes the chunks that a reservation restored before its whole nodes were counted, and no longer needs.
func (s *allocator) trim(set *Set) {
	for _, b := range set.Chunks() {
		if b.Placed > b.Want {
			s.FollowHints(b, s.Unplace(b.Placements...), nil)
		}
	}
}
