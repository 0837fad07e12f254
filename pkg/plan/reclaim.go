package plan

import "slices"

// reclamation is how to get nodes for some claims from under a limit.
type reclamation struct {
	// remove are nodes that hold nothing, or only spare room. Removals under way may be enough.
	remove []*site
	// uses is what the new nodes will take of each limit.
	uses []int64
}

// reclaimable returns nil if no removal would help. If whole is true, a partial gain does not count.
// The sites from firstNew on are those that the claims cannot keep until the removals are done.
func (s *pass) reclaimable(claims []*claim, whole bool, firstNew int) *reclamation {
	if !s.Settings.ScaleDown.Enabled || s.NoScaleDown != nil || !slices.ContainsFunc(claims, s.heldByLimit) {
		return nil
	}
	defer s.model.Undo(s.model.Mark())
	start := totalPlaced(claims)
	for _, st := range s.real() {
		if st.state == leaving || st.removed {
			s.charge(s.usesOf(st), -1)
		}
	}
	s.buy(claims)

	var chosen []*site
	needed := 0
	for _, st := range s.real() {
		if !anyShort(claims) {
			break
		}
		if !s.expendableNode(st) || !s.freesLimit(st, claims) {
			continue
		}
		before := totalPlaced(claims)
		chosen = append(chosen, st)
		s.countAsGoing(st)
		s.charge(s.usesOf(st), -1)
		if s.buy(claims); totalPlaced(claims) > before {
			needed = len(chosen)
		}
	}
	if totalPlaced(claims) == start || whole && anyShort(claims) {
		return nil
	}
	r := &reclamation{remove: chosen[:needed], uses: make([]int64, len(s.limits))}
	for _, st := range filter(s.sites[firstNew:], func(st *site) bool { return st.state == planned }) {
		for i, amount := range st.group.uses {
			r.uses[i] += amount
		}
	}
	return r
}

// blockedGroups returns the groups that would grow for the claim but for a limit.
func (s *pass) blockedGroups(c *claim) []*group {
	if !c.short() {
		return nil
	}
	return filter(s.groups, func(g *group) bool {
		return s.block(g) == nil && g.size() < g.Max && s.exceeded(g) != nil && s.room(c, g.normal) > 0
	})
}

func (s *pass) heldByLimit(c *claim) bool { return len(s.blockedGroups(c)) > 0 }

func (s *pass) freesLimit(st *site, claims []*claim) bool {
	return slices.ContainsFunc(claims, func(c *claim) bool {
		return slices.ContainsFunc(s.blockedGroups(c), func(g *group) bool { return s.exceeded(g).of(st) > 0 })
	})
}

// expendableNode relies on spare room not having been placed yet.
func (s *pass) expendableNode(st *site) bool {
	return st.state == ready && !st.removed && st.group != nil && st.group.NoScaleDown == nil && st.empty() && st.owner == nil &&
		!st.facts.protected && !st.group.atMinimum() && s.belowMinimum(st) == nil
}

// free removes nodes to make way under a limit. The new nodes are bought once these are gone, and
// until then their share of the limits is kept from demand of lower precedence.
func (s *pass) free(r *reclamation) {
	if r == nil {
		return
	}
	for _, st := range r.remove {
		s.countAsGoing(st)
		s.vacate(st)
		s.remove(&candidate{site: st, cause: CauseLimit})
	}
	s.charge(r.uses, 1)
}
