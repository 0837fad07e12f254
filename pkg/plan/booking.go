package plan

import (
	"fmt"
	"slices"
	"time"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// restoreHeld puts bookings, and the filled part of reservations, back where they were before any
// pending pod is placed.
func (s *pass) restoreHeld() {
	isReady := func(st *site) bool { return st.state == ready }
	for _, d := range s.held {
		switch {
		case d.Spec.Exclusive:
			s.restoreExclusive(d)
		case d.booking():
			s.restoreBooking(d, nil)
		default:
			s.restoreSpareNodes(d, isReady)
			for _, c := range d.chunks() {
				s.follow(c, c.berths, isReady)
			}
		}
	}
}

// restoreBooking begins with the linked claims, as a purchase does: their spread may count the others.
func (s *pass) restoreBooking(d *set, accept func(*site) bool) {
	for _, c := range d.claims {
		if s.sim.Placer(c.class).Linked() {
			s.follow(c, c.berths, accept)
		}
	}
	for _, c := range d.claims {
		s.follow(c, c.berths, accept)
	}
}

// serveHeldAndPending makes bookings whole and serves real pods, in order of priority. At equal
// priority a booking comes first.
func (s *pass) serveHeldAndPending() {
	served := func(c *claim) bool { return c.short() && !s.model.Expendable(c.class) }
	queue := filter(slices.Concat(s.displaced, s.pending), served)
	slices.SortStableFunc(queue, byPrecedence)
	for i, d := range s.held {
		outranking := 0
		for outranking < len(queue) && queue[outranking].class.Priority > d.priority {
			outranking++
		}
		s.servePods(queue[:outranking])
		queue = queue[outranking:]

		s.uphold(d, s.held[i+1:])
		if d.next.Phase == v1alpha1.PhaseGranted || d.next.Phase == v1alpha1.PhaseWaiting {
			continue
		}
		if ordinary := s.uncovered(d); len(ordinary) > 0 {
			s.pending = append(s.pending, ordinary...)
			queue = append(queue, filter(ordinary, served)...)
			slices.SortStableFunc(queue, byPrecedence)
		}
	}
	s.servePods(queue)
}

// takeHeldRoom lets a claim that is still short into room held at a lower priority, as the plugin would.
func (s *pass) takeHeldRoom(c *claim) {
	for _, d := range slices.Backward(s.held) {
		if !c.short() || d.priority >= c.class.Priority {
			return
		}
		for _, sp := range d.spots() {
			if !c.short() || !sp.live() || sp.site.state != ready || !sp.site.node.Open() {
				continue
			}
			mark, count := s.model.Mark(), sp.count
			s.lift(sp)
			if s.fill(c, sp.site, c.missing()) == 0 {
				s.model.Undo(mark)
				continue
			}
			s.fill(sp.claim, sp.site, count)
		}
	}
}

// uphold refills what a held set has lost. later are the held sets of lower precedence.
func (s *pass) uphold(d *set, later []*set) {
	switch {
	case !d.booking():
		// A one-shot reservation's refill and its waiting consumers are the same demand.
		if d.counts() && len(d.pending) > 0 {
			s.serveSpare([]*set{d})
		}
	case d.next.Phase == v1alpha1.PhaseProvisioned:
		if s.place(d); d.Spec.Mode == v1alpha1.ModeAtomic && slices.ContainsFunc(d.claims, s.heldByLimit) {
			s.free(s.reclaimableFor(d))
		}
	default:
		if s.placeWhole(d) || s.placeInsteadOf(d, later) {
			s.grant(d)
		} else {
			s.release(d)
			s.refuse(d)
		}
	}
}

// placeInsteadOf completes a booking with the room of younger ones that are not provisioned either.
// Each of those then has to find its room again, or waits.
func (s *pass) placeInsteadOf(d *set, later []*set) bool {
	younger := filter(later, func(other *set) bool { return other.next.Phase == v1alpha1.PhaseGranted })
	if len(younger) == 0 {
		return false
	}
	mark := s.model.Mark()
	for _, other := range younger {
		s.release(other)
	}
	if s.placeWhole(d) {
		return true
	}
	s.model.Undo(mark)
	return false
}

// grantRequests books the waiting requests, oldest first. One that cannot be met takes nothing.
func (s *pass) grantRequests() {
	for _, d := range s.sets {
		// A booking that lost its grant in this pass has been tried and explained.
		if !d.active() || d.next.Phase != v1alpha1.PhaseWaiting || d.shortfall != nil {
			continue
		}
		if s.placeWhole(d) {
			s.grant(d)
			continue
		}
		if d.shortfall.reason == v1alpha1.ReasonLimitReached && !d.Spec.NoRetry && !s.overdue(d) {
			s.free(s.reclaimableFor(d))
		}
		s.refuse(d)
	}
}

func (s *pass) reclaimableFor(d *set) *reclamation {
	defer s.model.Undo(s.model.Mark())
	firstNew := len(s.sites)
	s.place(d)
	if d.Spec.Exclusive {
		defer s.confineToWholeNodes(d)()
	}
	return s.reclaimable(d.claims, d.next.Phase != v1alpha1.PhaseProvisioned, firstNew)
}

// place finds as much of a booking's room as it can.
func (s *pass) place(d *set) {
	if d.Spec.Exclusive {
		defer s.confineToWholeNodes(d)()
	}
	for _, c := range d.claims {
		c.mayBuy = d.Spec.Mode == v1alpha1.ModeAtomic && (d.next.Phase == v1alpha1.PhaseProvisioned || !s.overdue(d))
	}
	firstFit := func() {
		s.settle(d.claims)
		s.buy(filter(d.claims, func(c *claim) bool { return c.mayBuy }))
	}
	mark, fresh := s.model.Mark(), totalPlaced(d.claims) == 0
	firstFit()
	if key := togetherKey(d.claims); key != "" && fresh && anyShort(d.claims) {
		if s.model.Undo(mark); !s.placeTogether(d.claims, key) {
			firstFit()
		}
	}
}

// placeWhole places all of a booking, or changes nothing but its shortfall.
func (s *pass) placeWhole(d *set) bool {
	for _, c := range d.claims {
		s.sim.Placer(c.class).Seek(s.pools.ready)
	}
	mark := s.model.Mark()
	s.place(d)
	t := d.tally()
	d.shortfall = nil
	switch places := len(placementsOf(d.claims)); {
	case t.unplaced > 0:
		d.shortfall = s.explain(d.claims[slices.IndexFunc(d.claims, (*claim).short)])
	case t.upcoming > 0 && s.overdue(d):
		d.shortfall = &shortfall{reason: v1alpha1.ReasonWaitingForNodes, message: "their machines had not joined"}
	case places > v1alpha1.MaxPlacements:
		d.shortfall = &shortfall{
			reason:  v1alpha1.ReasonInvalid,
			message: fmt.Sprintf("it would take %d placements, more than the limit of %d", places, v1alpha1.MaxPlacements),
		}
	default:
		return true
	}
	d.unheld = t.ready
	s.model.Undo(mark)
	return false
}

func (s *pass) grant(d *set) {
	d.next.Phase = v1alpha1.PhaseGranted
	if d.tally().upcoming == 0 {
		d.next.Phase, d.next.ProvisionedAt = v1alpha1.PhaseProvisioned, s.stamp()
		s.wakeAt(d.expiry())
	}
	s.notePurchases(d)
}

// notePurchases remembers the machines that a booking has had ordered, so that a failure can give
// them back. Planning the same order again, as a dry run does, changes nothing.
func (s *pass) notePurchases(d *set) {
	sites := d.sites()
	for _, g := range groupsOf(filter(sites, func(st *site) bool { return st.state == planned })) {
		purchases := slices.Clone(d.next.Purchases)
		i := slices.IndexFunc(purchases, func(p v1alpha1.Purchase) bool { return p.Group == string(g.ID) })
		if i < 0 {
			i = len(purchases)
			purchases = append(purchases, v1alpha1.Purchase{Group: string(g.ID), Since: *s.stamp()})
		}
		bought := filter(sites, func(st *site) bool { return st.group == g && (st.toCome() || boughtUnder(purchases[i], st)) })
		purchases[i].Count = max(purchases[i].Count, int32Of(len(bought)))
		d.next.Purchases = purchases
	}
}

// boughtUnder allows for the API server's clock, which dates machines, being a little behind ours.
func boughtUnder(p v1alpha1.Purchase, st *site) bool {
	const skew = 2 * time.Second
	return !st.machine.Created.Before(p.Since.Add(-skew))
}

// refuse leaves a booking that could not be placed waiting, or fails it.
func (s *pass) refuse(d *set) {
	d.next.Phase = v1alpha1.PhaseWaiting
	if d.Spec.NoRetry || d.shortfall.reason == v1alpha1.ReasonInvalid {
		d.next.Phase = v1alpha1.PhaseFailed
	}
	s.failIfOverdue(d)
}

func (s *pass) failIfOverdue(d *set) {
	if d.next.Phase == v1alpha1.PhaseWaiting && s.overdue(d) {
		d.end(v1alpha1.PhaseFailed, v1alpha1.ReasonDeadlineExceeded, "the deadline passed: "+d.shortfall.message)
	}
}

// release gives up all the room that a set holds.
func (s *pass) release(d *set) {
	s.liftAll(d.spots())
	s.reopen(d)
}
