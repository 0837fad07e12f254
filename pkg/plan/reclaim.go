package plan

import "slices"

// reclaimable returns the nodes whose removal would let a limit admit nodes for the claims: nodes
// that hold nothing, or only spare room. If whole is true, a partial gain does not count. It also
// reports whether there is such a gain, which removals under way may bring by themselves.
func (s *pass) reclaimable(claims []*claim, whole bool) ([]*site, bool) {
	if !s.Settings.ScaleDown.Enabled || s.NoScaleDown != nil || !slices.ContainsFunc(claims, s.heldByLimit) {
		return nil, false
	}
	defer s.model.Undo(s.model.Mark())
	start := totalPlaced(claims)
	for _, st := range s.real() {
		if st.state == leaving {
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
		return nil, false
	}
	return chosen[:needed], true
}

// blockedGroups returns the groups that would grow for the claim but for a limit.
func (s *pass) blockedGroups(c *claim) []*group {
	if !c.short() || s.reclaiming {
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
	return st.state == ready && st.group != nil && st.group.NoScaleDown == nil && st.empty() && st.owner == nil &&
		!protected(st.node.Object()) && !st.group.atMinimum() && s.belowMinimum(st) == nil
}

// free removes nodes to make way under a limit. The new nodes are bought once these are gone, and
// until then nothing of lower precedence may use what they free.
func (s *pass) free(sites []*site, gain bool) {
	for _, st := range sites {
		s.countAsGoing(st)
		s.vacate(st)
		s.remove(&candidate{site: st, cause: CauseLimit})
	}
	s.reclaiming = s.reclaiming || gain
}
