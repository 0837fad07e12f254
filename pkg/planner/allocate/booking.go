package allocate

import (
	"cmp"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/trial"
)

// restoreHeld puts bookings, and the filled part of reservations, back where they were before any
// pending pod is placed.
func (s *allocator) restoreHeld() {
	for _, set := range s.held {
		switch {
		case set.Spec.Exclusive:
			s.restoreTogether(set, func() { s.restoreExclusive(set) })
		case set.Booking():
			s.restoreTogether(set, func() { s.restoreOverVictims(set) })
		default:
			s.restoreSpareNodes(set, (*trial.Node).IsReady)
			for _, b := range set.Chunks() {
				s.FollowHints(b, b.Hints, (*trial.Node).IsReady)
			}
		}
	}
}

// restoreBooking begins with the batches that have inter-pod constraints, as a purchase does: their
// spread may count the others.
func (s *allocator) restoreBooking(set *Set, accept func(*trial.Node) bool) {
	for _, b := range set.Batches {
		if s.HasInterPodConstraints(b) {
			s.FollowHints(b, b.Hints, accept)
		}
	}
	for _, b := range set.Batches {
		s.FollowHints(b, b.Hints, accept)
	}
}

// refill refills what a held set has lost. later are the held sets of lower precedence.
func (s *allocator) refill(set *Set, later []*Set) {
	switch {
	case !set.Booking():
		// A one-shot reservation's refill and its waiting consumers are the same demand.
		if set.Counts() && len(set.Waiting) > 0 {
			s.serveSpare([]*Set{set})
		}
	case set.Next.Phase == v1alpha1.PhaseProvisioned:
		if s.place(set); set.Spec.Mode == v1alpha1.ModeAtomic && heldByLimit(s.Trial, set.Batches) {
			s.free(s.reclaimableFor(set))
		}
	case set.Next.Phase == v1alpha1.PhaseWaiting:
		s.answer(set, s.gangTurns, later)
	default:
		if len(set.Victims) > 0 || s.placeWhole(set) || s.placeInsteadOf(set, later) || s.preempt(set, later) {
			s.grant(set)
		} else {
			s.release(set)
			s.refuse(set)
		}
	}
}

// placeInsteadOf completes a booking with the room of the sets that it displaces.
// Each of those then has to find its room again, or waits.
func (s *allocator) placeInsteadOf(set *Set, later []*Set) bool {
	younger := lists.Filter(later, set.displaces)
	if len(younger) == 0 {
		return false
	}
	mark := s.Model.Mark()
	for _, other := range younger {
		s.release(other)
	}
	if s.placeWhole(set) {
		return true
	}
	s.Model.Undo(mark)
	return false
}

// grantRequests books the waiting requests, oldest first. One that cannot be met takes nothing.
func (s *allocator) grantRequests() plan.Refusals {
	// A booking that lost its grant in this pass has been tried and explained.
	waiting := lists.Filter(s.sets, (*Set).unanswered)
	turns := newTurns(s.Trial, waiting)
	for _, set := range waiting {
		s.answer(set, turns, nil)
	}
	maps.Copy(turns.next.ByRequest, s.gangTurns.next.ByRequest)
	if s.gangTurns.next.NextTurn.After(turns.next.NextTurn) {
		turns.next.NextTurn = s.gangTurns.next.NextTurn
	}
	return turns.next
}

// answer grants or refuses a waiting booking. later are the held sets that it outranks.
func (s *allocator) answer(set *Set, turns *turns, later []*Set) {
	if turns.skip(set) {
		return
	}
	work := s.Sim.Work()
	placed := s.placeWhole(set)
	var way *reclamation
	if !placed && set.Shortfall.Reason == v1alpha1.ReasonLimitReached && !set.Spec.NoRetry && !set.Overdue(s.Trial) &&
		countReclaimable(s.Trial) > 0 {
		way = s.reclaimableFor(set)
	}
	if placed || way == nil && (s.placeInsteadOf(set, later) || s.preempt(set, later)) {
		s.grant(set)
		turns.taken = true
		return
	}
	// A request that nodes make way for has to claim its share of the limit in every pass.
	if s.free(way); way == nil {
		turns.refused(set, s.Sim.Work()-work)
	} else {
		turns.taken = true
	}
	s.refuse(set)
}

func (s *allocator) reclaimableFor(set *Set) *reclamation {
	defer s.Model.Undo(s.Model.Mark())
	firstNew := len(s.Nodes)
	s.place(set)
	buyer, done := s.buyerFor(set)
	defer done()
	return reclaimable(buyer, set.Batches, set.Next.Phase != v1alpha1.PhaseProvisioned, firstNew)
}

// place finds as much of a booking's room as it can.
func (s *allocator) place(set *Set) {
	buyer, done := s.buyerFor(set)
	defer done()
	s.allowBuying(set)
	batches := s.placeUnits(buyer, set)
	firstFit := func() {
		buyer.Place(batches)
		buyer.Buy(lists.Filter(batches, func(b *trial.Batch) bool { return b.MayBuy }))
	}
	mark, fresh := s.Model.Mark(), trial.TotalPlaced(batches) == 0
	key, domains := togetherKey(batches), sets.Set[string]{}
	if key != "" && fresh {
		domains = startingDomains(buyer, batches, key)
	}
	if firstFit(); len(domains) > 0 && trial.AnyShort(batches) {
		if s.Model.Undo(mark); !placeTogether(buyer, batches, key, domains) {
			firstFit()
		}
	}
}

func (s *allocator) allowBuying(set *Set) {
	for _, b := range set.Batches {
		b.MayBuy = set.Spec.Mode == v1alpha1.ModeAtomic && (set.Next.Phase == v1alpha1.PhaseProvisioned || !set.Overdue(s.Trial))
	}
}

// placeWhole places all of a booking, or changes nothing but its shortfall.
func (s *allocator) placeWhole(set *Set) bool {
	for _, b := range set.Batches {
		s.Placer(b).Seek(s.Ready)
	}
	// A search for victims may follow a refusal, and counts on what can be bought.
	if s.allowBuying(set); s.lacksResources(set) {
		return false
	}
	mark := s.Model.Mark()
	set.Shortfall = nil
	s.place(set)
	t := set.Tally()
	switch places := len(trial.Stored(set.Batches...)); {
	case t.Unplaced > 0:
		if set.Shortfall == nil {
			set.Shortfall = s.Explain(trial.FirstShort(set.Batches))
		}
	case t.Upcoming > 0 && set.Overdue(s.Trial):
		set.Shortfall = &plan.Shortfall{Reason: v1alpha1.ReasonWaitingForNodes, Message: "their machines had not joined"}
	case places > v1alpha1.MaxPlacements:
		set.Shortfall = &plan.Shortfall{
			Reason:  v1alpha1.ReasonInvalid,
			Message: fmt.Sprintf("it would take %d placements, more than the limit of %d", places, v1alpha1.MaxPlacements),
		}
	default:
		return true
	}
	set.Unheld = t.Ready
	if s.Model.Undo(mark); t.Unplaced > 0 {
		set.Shortfall = cmp.Or(s.explainAffinity(set), set.Shortfall)
	}
	return false
}

func (s *allocator) grant(set *Set) {
	set.Next.Phase, set.unlabeled = v1alpha1.PhaseGranted, s.unlabeledNodes(set)
	if set.Tally().Upcoming == 0 {
		set.Next.Phase, set.Next.ProvisionedAt = v1alpha1.PhaseProvisioned, s.Timestamp()
		s.WakeAt(set.Expiry())
	}
	s.notePurchases(set)
}

// refuse leaves a booking that could not be placed waiting, or fails it.
func (s *allocator) refuse(set *Set) {
	set.Next.Phase = v1alpha1.PhaseWaiting
	if set.Spec.NoRetry || set.Shortfall.Reason == v1alpha1.ReasonInvalid {
		set.Next.Phase = v1alpha1.PhaseFailed
	}
	set.FailIfOverdue(s.Trial)
}

// release gives up all the room that a set holds.
func (s *allocator) release(set *Set) {
	s.Unplace(set.Placements()...)
	s.Reopen(set.Holder)
	s.setVictims(set, nil)
}
