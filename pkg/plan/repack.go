package plan

import (
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/plan/pack"
)

// repack packs claims onto the machines that are on their way as tightly as their purchase did. It is
// for a pass with no earlier plan to follow, in which first fit would find them too few.
func (s *pass) repack(claims []*claim) {
	claims = filter(claims, func(c *claim) bool { return !s.sim.Placer(c.class).Linked() })
	// The packer is a heuristic. Offered just those machines it nearly always finds a way, and offered
	// all that the purchase was, it repeats that purchase unless the demand has changed.
	s.repackOffering(claims, func(*group) int { return 0 })
	s.repackOffering(claims, s.growth)
}

func (s *pass) repackOffering(claims []*claim, more func(*group) int) {
	if !anyShort(claims) || len(s.pools.upcoming.Nodes()) == 0 {
		return
	}
	mark, before := s.model.Mark(), totalPlaced(claims)
	for _, c := range claims {
		s.liftAll(filter(c.spots, func(sp *spot) bool { return sp.site.state == upcoming }))
	}
	idle := map[*group][]*site{}
	groups := filter(s.groups, func(g *group) bool {
		idle[g] = filter(g.coming, func(st *site) bool { return st.node.Open() && st.empty() })
		return len(idle[g])+more(g) > 0
	})
	// A purchase fills the gaps on nodes that are partly taken before it packs empty ones.
	gaps := s.sim.NewPool(filter(s.pools.upcoming.Nodes(), func(node *cluster.Node) bool { return !s.sites[node.Index].empty() }))
	for _, c := range claims {
		s.fit(c, gaps)
	}
	if p := s.packingOnto(groups, filter(claims, (*claim).short)); len(p.items) > 0 {
		for i, g := range groups {
			p.problem.Bins[i].Max = len(idle[g]) + more(g)
		}
		for _, pattern := range pack.Solve(p.problem) {
			g := groups[pattern.Bin]
			count := min(pattern.Repeat, len(idle[g]))
			for _, st := range idle[g][:count] {
				s.load(p, pattern, st)
			}
			idle[g] = idle[g][count:]
		}
	}
	if s.fitAll(claims); totalPlaced(claims) <= before {
		s.model.Undo(mark)
	}
}
