package plan

import (
	"cmp"
	"slices"

	"headroom.dev/headroom/pkg/cluster"
)

// The first of some pods that must be together decides where the rest may go, and first fit gives
// it the tightest gap. So a booking that does not fit from there is tried from other domains.

// maxAnchors bounds the nodes, and the groups, that a booking is tried from.
const maxAnchors = 8

// togetherKey returns the topology key by which a booking's pods attract each other, or "".
func togetherKey(claims []*claim) string {
	for _, c := range claims {
		if terms := c.class.Info().RequiredAffinityTerms; len(terms) > 0 {
			return terms[0].TopologyKey
		}
	}
	return ""
}

// placeTogether places all of the claims, of which none has room yet, or changes nothing.
func (s *pass) placeTogether(claims []*claim, key string) bool {
	mark, buying := s.model.Mark(), filter(claims, func(c *claim) bool { return c.mayBuy })
	from := func(st *site) bool {
		for _, c := range claims {
			s.fill(c, st, c.missing())
		}
		if totalPlaced(claims) > 0 {
			s.fitAll(claims)
			s.buy(buying)
		}
		if anyShort(claims) {
			s.model.Undo(mark)
			return false
		}
		return true
	}
	if slices.ContainsFunc(s.anchors(claims, key), from) {
		return true
	}
	groups := filter(s.growable(), func(g *group) bool {
		return slices.ContainsFunc(buying, func(c *claim) bool { return s.room(c, g.normal) > 0 })
	})
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Compare(a.Price, b.Price) })
	return slices.ContainsFunc(groups[:min(len(groups), maxAnchors)], func(g *group) bool { return from(s.order(g, g.normal)) })
}

// anchors returns one node of each of the domains with the most room.
func (s *pass) anchors(claims []*claim, key string) []*site {
	var sites []*site
	room := map[string]int{}
	domain := func(node *cluster.Node) string { return node.Object().Labels[key] }
	for _, node := range filter(slices.Concat(s.pools.ready.Nodes(), s.pools.upcoming.Nodes()), (*cluster.Node).Open) {
		for _, c := range claims {
			if pods := s.sim.Placer(c.class).Room(node); pods > 0 {
				if room[domain(node)] == 0 {
					sites = append(sites, s.sites[node.Index])
				}
				room[domain(node)] += pods
			}
		}
	}
	slices.SortStableFunc(sites, func(a, b *site) int { return cmp.Compare(room[domain(b.node)], room[domain(a.node)]) })
	return sites[:min(len(sites), maxAnchors)]
}
