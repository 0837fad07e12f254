package plan

import (
	"cmp"
	"slices"
)

// tryUnproven gives a claim that no template can hold one node of a group whose real nodes might.
// Nothing more is bought for it until that node has joined and shown what the group provides.
func (s *pass) tryUnproven(c *claim) {
	if !c.short() || !slices.ContainsFunc(s.groups, func(g *group) bool { return s.room(c, g.best) > 0 }) {
		return
	}
	if slices.ContainsFunc(s.groups, func(g *group) bool { return s.capacity(c, g, g.normal) > 0 }) {
		return
	}
	if s.fitAll([]*claim{c}); !c.short() {
		return
	}
	hopeful := filter(s.groups, func(g *group) bool { return s.capacity(c, g, g.best) > 0 })
	slices.SortStableFunc(hopeful, func(a, b *group) int { return cmp.Compare(a.Price, b.Price) })

	if underWay := filter(hopeful, func(g *group) bool { return len(g.coming) > 0 }); len(underWay) > 0 {
		for _, g := range underWay {
			if s.widen(g, c) {
				return
			}
		}
		return
	}
	if i := slices.IndexFunc(hopeful, func(g *group) bool { return s.growth(g) > 0 }); i >= 0 {
		s.fill(c, s.order(hopeful[i], hopeful[i].best), c.missing())
	}
}

// widen takes an idle machine that is already on its way for the trial node, and reports whether
// the group now has one.
func (s *pass) widen(g *group, c *claim) bool {
	if slices.ContainsFunc(g.coming, func(st *site) bool { return st.trial }) {
		return true
	}
	i := slices.IndexFunc(g.coming, (*site).empty)
	if i < 0 {
		return false
	}
	old := g.coming[i]
	s.model.Hide(old.node)
	st := s.addStandIn(g, g.best, old.state, old.slot)
	st.machine = old.machine
	s.fill(c, st, c.missing())
	return true
}
