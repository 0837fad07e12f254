package plan

import (
	"cmp"
	"slices"

	"headroom.dev/headroom/pkg/cluster"
)

// An evacuation is planned largest pod first, into the tightest gaps. Another scheduler takes the
// pods in any order and prefers empty nodes. If that left one without room, a node would be bought
// for it and another drained in turn, for ever.

// maxRehearsed bounds the evacuations that pass a rehearsal in one pass. A cluster that can spare
// more nodes than that is not short of room.
const maxRehearsed = 32

// rehearse reports whether everything still has room in the two orders that are most likely to
// strand a pod: the smallest first, and those that can go anywhere first. moves are largest first.
func (s *shrinker) rehearse(moves []*claim) bool {
	moves = filter(moves, (*claim).foreign)
	if s.rehearsed >= maxRehearsed || !slices.ContainsFunc(moves, func(c *claim) bool { return c.class.Shape != moves[0].class.Shape }) {
		return true
	}
	if s.stage == nil {
		s.stage = &landing{open: s.emptiestFirst(func(*site) bool { return true }), pool: s.pools.ready}
	}
	smallestFirst := slices.Clone(moves)
	slices.Reverse(smallestFirst)
	if !s.fitsInOrder(smallestFirst) {
		return false
	}
	free := filter(moves, func(c *claim) bool { return !confined(c) })
	if len(free) > 0 && len(free) < len(moves) && !s.fitsInOrder(slices.Concat(free, filter(smallestFirst, confined))) {
		return false
	}
	s.rehearsed++
	return true
}

// confined reports whether the claim's pods need more of a node than CPU and memory.
func confined(c *claim) bool {
	class := c.class
	return len(class.Spec.NodeSelector)+len(class.Requests.ScalarResources)+len(class.Ports)+len(class.Spec.TopologySpreadConstraints) > 0 ||
		class.Spec.Affinity != nil || class.Claims
}

// fitsInOrder sends each pod to a new node, or else to the emptiest that takes it.
func (s *shrinker) fitsInOrder(moves []*claim) bool {
	var fresh []*site
	for _, node := range s.pools.upcoming.Nodes() {
		fresh = append(fresh, s.sites[node.Index])
	}
	defer s.model.Undo(s.model.Mark())
	for _, c := range moves {
		s.liftAll(c.spots)
	}
	var broken losses
	for _, c := range moves {
		s.scatter(c, fresh, &broken)
		s.scatter(c, s.contenders(s.stage.open, c), &broken)
		if s.fit(c, s.stage.pool); c.short() {
			s.scatter(c, s.contenders(s.stage.shielded, c), &broken)
		}
	}
	s.fitAll(moves)
	return !anyShort(moves) && s.mend(broken) == nil
}

// scatter places a claim's pods one by one on whichever of the nodes each leaves emptiest, lifting
// the held room there.
func (s *shrinker) scatter(c *claim, sites []*site, broken *losses) {
	sites = filter(sites, func(st *site) bool { return st.node.Open() })
	for _, st := range sites {
		s.displace(st, broken)
	}
	for c.short() {
		slices.SortStableFunc(sites, func(a, b *site) int { return cmp.Compare(loadWith(a.node, c.class), loadWith(b.node, c.class)) })
		if !slices.ContainsFunc(sites, func(st *site) bool { return s.fill(c, st, 1) > 0 }) {
			return
		}
	}
}

func loadWith(node *cluster.Node, class *cluster.Class) float64 {
	has, used := node.Info().Allocatable, node.Info().Requested
	return ratio(used.MilliCPU+class.Requests.MilliCPU, has.MilliCPU) + ratio(used.Memory+class.Requests.Memory, has.Memory)
}
