package plan

import (
	"cmp"
	"slices"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/simulate"
)

type role int

const (
	// virtual is room for a set.
	virtual role = iota
	// waiting is room for pending pods.
	waiting
	// moving is room for pods whose node is going, or could go.
	moving
	// resident is pods that are on the node already.
	resident
)

// claim is a need for room for some pods of one class.
type claim struct {
	class *cluster.Class
	role  role
	want  int
	// mayBuy is false if the claim has to make do with the nodes that there are.
	mayBuy bool
	// berths is where the last plan put such pods. Claims may share it.
	berths *berths

	// set and podSet are for a virtual claim, pods for any other, and from for a moving one.
	set    *set
	podSet int
	pods   []*cluster.Pod
	from   *site

	spots  []*spot
	placed int
	// shortfall says why the claim is not met.
	shortfall *shortfall
}

// spot is the part of a claim that is placed on one node.
type spot struct {
	claim *claim
	site  *site
	// class is the claim's, or an instance of it.
	class *cluster.Class
	count int
}

func (sp *spot) live() bool { return sp.count > 0 }

func (c *claim) missing() int { return c.want - c.placed }

func (c *claim) short() bool { return c.placed < c.want }

func anyShort(claims []*claim) bool { return slices.ContainsFunc(claims, (*claim).short) }

func totalPlaced(claims []*claim) int {
	total := 0
	for _, c := range claims {
		total += c.placed
	}
	return total
}

func filter[T any](list []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range list {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// largestFirst is the order in which first fit packs best. Scarce resources count before common ones.
func largestFirst(a, b *claim) int {
	const bytesPerMilliCPU = 4 << 20
	x, y := &a.class.Requests, &b.class.Requests
	return cmp.Or(
		cmp.Compare(len(y.ScalarResources), len(x.ScalarResources)),
		cmp.Compare(y.MilliCPU+y.Memory/bytesPerMilliCPU, x.MilliCPU+x.Memory/bytesPerMilliCPU))
}

// noting returns the function through which a placer tells the claim where its pods went.
func (s *pass) noting(c *claim) func(simulate.Placement) {
	return func(p simulate.Placement) {
		st := s.sites[p.Node.Index]
		sp := &spot{claim: c, site: st, class: p.Class, count: p.Count}
		c.spots, st.spots = append(c.spots, sp), append(st.spots, sp)
		c.placed += p.Count
		s.model.OnUndo(func() {
			c.spots, st.spots = c.spots[:len(c.spots)-1], st.spots[:len(st.spots)-1]
			c.placed -= p.Count
		})
	}
}

// fill puts up to limit more pods of the claim on one node.
func (s *pass) fill(c *claim, st *site, limit int) int {
	return s.sim.Placer(c.class).Fill(st.node, min(limit, c.missing()), s.noting(c))
}

// force puts the claim on a node without asking the filters.
func (s *pass) force(c *claim, st *site) {
	s.model.Place(st.node, c.class, c.want)
	s.noting(c)(simulate.Placement{Node: st.node, Class: c.class, Count: c.want})
}

func (s *pass) fit(c *claim, pool *simulate.Pool) int {
	if !c.short() {
		return 0
	}
	return s.sim.Placer(c.class).Fit(pool, c.missing(), s.noting(c))
}

// lift takes a spot's pods off their node.
func (s *pass) lift(sp *spot) {
	if !sp.live() {
		return
	}
	count := sp.count
	// Nothing looks at a hidden node, and leaving it be spares the pools their cursors.
	if !sp.site.node.Hidden() {
		s.sim.Lift(simulate.Placement{Node: sp.site.node, Class: sp.class, Count: count})
	}
	sp.count, sp.claim.placed = 0, sp.claim.placed-count
	s.model.OnUndo(func() { sp.count, sp.claim.placed = count, sp.claim.placed+count })
}

// liftAll lifts the spots, and returns where they were.
func (s *pass) liftAll(spots []*spot) *berths {
	var were berths
	for _, sp := range spots {
		if sp.live() {
			were = append(were, berth{sp.site, sp.count})
			s.lift(sp)
		}
	}
	return &were
}

// settle places claims on the nodes that there are: where they were before, else on Ready nodes,
// else on those to come.
func (s *pass) settle(claims []*claim) {
	for _, c := range claims {
		s.follow(c, c.berths, nil)
	}
	for _, c := range claims {
		s.promote(c)
	}
	s.fitAll(claims)
}

// fitAll goes round again while that helps, since one claim's affinity may wait for another's pods,
// and pods on new nodes may let a spread constraint accept more on old ones.
func (s *pass) fitAll(claims []*claim) {
	for len(claims) > 0 {
		done := 0
		for _, c := range claims {
			done += s.fit(c, s.pools.ready) + s.fit(c, s.pools.upcoming)
		}
		if done == 0 {
			return
		}
		claims = filter(claims, func(c *claim) bool { return c.short() && s.sim.Placer(c.class).Linked() })
	}
}

// promote moves a claim from nodes to come onto Ready nodes, as far as they now have room.
func (s *pass) promote(c *claim) {
	toCome := filter(c.spots, func(sp *spot) bool { return sp.live() && sp.site.toCome() })
	if len(toCome) == 0 || s.sim.Placer(c.class).Seek(s.pools.ready) == len(s.pools.ready.Nodes()) {
		return
	}
	mark, before, old := s.model.Mark(), c.placed, len(c.spots)
	were := s.liftAll(toCome)
	gained := s.fit(c, s.pools.ready)
	// A booking is served before pods that may be about to bind there. It would give up its own
	// machine for theirs, and one of the two would be bought again.
	intrudes := c.set != nil && c.set.booking() && slices.ContainsFunc(c.spots[old:], func(sp *spot) bool { return sp.site.expectsPods })
	s.follow(c, were, nil)
	if s.fitAll([]*claim{c}); gained == 0 || intrudes || c.placed < before {
		s.model.Undo(mark)
	}
}
