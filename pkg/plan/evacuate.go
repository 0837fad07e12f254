package plan

import (
	"fmt"
	"slices"
)

// sensitiveClaims returns the held room that other pods' labels or affinity can invalidate.
func (s *pass) sensitiveClaims() []*claim {
	var claims []*claim
	for _, d := range s.sets {
		claims = append(claims, filter(d.claims, func(c *claim) bool { return c.placed > 0 && !s.sim.Placer(c.class).Simple() })...)
	}
	return claims
}

// evacuate vacates nodes and finds room for all that they hold, on new nodes too if buy is true. It
// returns the claims of their pods, or why they must stay. The caller undoes a failure.
func (s *shrinker) evacuate(candidates []*candidate, buy bool) ([]*claim, *shortfall) {
	var moves []*claim
	var broken losses
	for _, c := range candidates {
		s.vacate(c.site)
		moves = append(moves, s.movingClaims(c.site, c.pods)...)
		s.displace(c.site, &broken)
	}
	s.work += len(moves)
	if rival := s.minding(s.contested, moves); len(rival) > 0 {
		pod := rival[0].pods[rival[0].placed]
		return nil, &shortfall{reason: KeptNoPlace, message: fmt.Sprintf("pending pod %s/%s could take the place that its pods need", pod.Namespace, pod.Name)}
	}
	slices.SortStableFunc(moves, largestFirst)
	if buy {
		s.buyFor(moves)
	}
	for _, c := range moves {
		if refusal := s.land(c, &broken); refusal != nil {
			return nil, refusal
		}
	}
	if s.fitAll(moves); anyShort(moves) {
		c := moves[slices.IndexFunc(moves, (*claim).short)]
		pod := c.pods[c.placed]
		return nil, &shortfall{reason: KeptNoPlace, message: fmt.Sprintf("no other node has room for pod %s/%s", pod.Namespace, pod.Name)}
	}
	for _, c := range s.minding(s.sensitive, moves) {
		s.uproot(filter(c.spots, func(sp *spot) bool { return sp.site.state == ready && sp.site.owner == nil }), &broken)
	}
	if refusal := s.mend(broken); refusal != nil {
		return nil, refusal
	}
	if !s.rehearse(moves) {
		return nil, &shortfall{reason: KeptNoPlace, message: "its pods fit elsewhere only if packed more tightly than their scheduler packs"}
	}
	return moves, nil
}

// minding returns the claims whose affinity or spread the moves bear on.
func (s *pass) minding(claims, moves []*claim) []*claim {
	return filter(claims, func(c *claim) bool {
		return slices.ContainsFunc(moves, func(m *claim) bool { return s.sim.Placer(c.class).Minds(m.class) })
	})
}

// buyFor orders nodes for what does not fit those that stay. If spare room is at stake the pods are
// lifted again, to land where their scheduler would put them.
func (s *shrinker) buyFor(moves []*claim) {
	s.fitAll(moves)
	s.buy(moves)
	if s.landing != nil && !anyShort(moves) {
		for _, c := range moves {
			if c.foreign() {
				s.liftAll(c.spots)
			}
		}
	}
}

// loss is virtual pods that a removal has lifted, and where they were.
type loss struct {
	claim *claim
	were  berths
	// placed is what the claim had before.
	placed int
}

type losses []*loss

func (s *shrinker) displace(st *site, broken *losses) {
	s.uproot(filter(st.spots, func(sp *spot) bool { return sp.claim.set != nil }), broken)
}

func (s *shrinker) uproot(spots []*spot, broken *losses) {
	for _, sp := range filter(spots, (*spot).live) {
		i := slices.IndexFunc(*broken, func(l *loss) bool { return l.claim == sp.claim })
		if i < 0 {
			i = len(*broken)
			*broken = append(*broken, &loss{claim: sp.claim, placed: sp.claim.placed})
		}
		(*broken)[i].were = append((*broken)[i].were, berth{sp.site, sp.count})
		s.lift(sp)
	}
}

// mend puts the lifted virtual pods back, on Ready nodes. Spare room may move, but a booking may not.
func (s *shrinker) mend(broken losses) *shortfall {
	slices.SortStableFunc(broken, func(a, b *loss) int { return largestFirst(a.claim, b.claim) })
	for _, l := range broken {
		s.follow(l.claim, &l.were, nil)
	}
	for _, l := range broken {
		c := l.claim
		if !c.set.booking() {
			s.sim.Placer(c.class).Fit(s.pools.ready, l.placed-c.placed, s.noting(c))
		}
		if c.placed < l.placed {
			return wouldBreak(c.set)
		}
	}
	return nil
}

func wouldBreak(d *set) *shortfall {
	reason, _ := heldBy(d)
	return &shortfall{
		reason:  reason,
		message: fmt.Sprintf("without it there would not be room for %s %s/%s", d.Spec.Source.Kind, d.Namespace, d.Spec.Source.Name),
	}
}
