package plan

import (
	"cmp"
	"fmt"
	"slices"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
)

const (
	// contenders is how many of the emptiest nodes are scored to predict where a pod would land.
	contenders = 8
	// maxScored bounds the pods predicted in one pass. The nodes that it leaves out get their turn
	// as those before them go.
	maxScored = 1000
)

func (s *shrinker) readSpareRoom() {
	spare := false
	for _, d := range s.sets {
		for _, c := range d.claims {
			if c.placed == 0 {
				continue
			}
			spare = true
			if !s.sim.Placer(c.class).Simple() {
				s.sensitive = append(s.sensitive, c)
			}
		}
	}
	if !spare {
		return
	}
	for _, node := range s.pools.ready.Nodes() {
		s.emptiest = append(s.emptiest, s.sites[node.Index])
	}
	loads := make([]float64, len(s.sites))
	for _, st := range s.emptiest {
		loads[st.node.Index] = load(st.node)
	}
	slices.SortStableFunc(s.emptiest, func(a, b *site) int { return cmp.Compare(loads[a.node.Index], loads[b.node.Index]) })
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
	slices.SortStableFunc(moves, largestFirst)
	if buy {
		s.buyFor(moves)
	}
	for _, c := range moves {
		if refusal := s.predict(c, &broken); refusal != nil {
			return nil, refusal
		}
	}
	if s.fitAll(moves); anyShort(moves) {
		c := moves[slices.IndexFunc(moves, (*claim).short)]
		pod := c.pods[c.placed]
		return nil, &shortfall{reason: KeptNoPlace, message: fmt.Sprintf("no other node has room for pod %s/%s", pod.Namespace, pod.Name)}
	}
	for _, c := range s.sensitive {
		if placer := s.sim.Placer(c.class); slices.ContainsFunc(moves, func(m *claim) bool { return placer.Minds(m.class) }) {
			s.uproot(filter(c.spots, func(sp *spot) bool { return sp.site.state == ready && sp.site.owner == nil }), &broken)
		}
	}
	return moves, s.mend(broken)
}

// buyFor orders nodes for what does not fit those that stay. If spare room is at stake the pods are
// lifted again, to land where their scheduler would put them.
func (s *shrinker) buyFor(moves []*claim) {
	s.fitAll(moves)
	s.buy(moves)
	if s.emptiest != nil && !anyShort(moves) {
		for _, c := range moves {
			if c.class.Spec.SchedulerName != v1alpha1.SchedulerName {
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

// predict places evicted pods where a scheduler that knows nothing of held room would. Such a
// scheduler prefers empty nodes, which is just where spare room is. If that broke a chunk, a node
// would be bought for it and the one that took the pods drained next, for ever.
func (s *shrinker) predict(c *claim, broken *losses) *shortfall {
	if s.emptiest == nil || c.class.Spec.SchedulerName == v1alpha1.SchedulerName {
		return nil
	}
	placer := s.sim.Placer(c.class)
	sites := s.contendersFor(c)
	if !slices.ContainsFunc(sites, (*site).holdsVirtual) {
		return nil
	}
	if s.scored += c.missing(); s.scored > maxScored {
		return &shortfall{reason: KeptNotExamined, message: "other nodes are examined first"}
	}
	var nodes []*cluster.Node
	for _, st := range sites {
		// Whatever is on a node that a set has to itself, the other scheduler sees it empty.
		if st.owner != nil {
			return wouldBreak(st.owner)
		}
		s.displace(st, broken)
		nodes = append(nodes, st.node)
	}
	for c.short() {
		best := placer.Best(nodes)
		if best == nil || s.fill(c, s.sites[best.Index], 1) == 0 {
			break
		}
	}
	return nil
}

// contendersFor returns the new nodes, and the emptiest others that admit the claim's pods.
func (s *shrinker) contendersFor(c *claim) []*site {
	placer := s.sim.Placer(c.class)
	var sites []*site
	for _, st := range s.emptiest {
		if len(sites) == contenders {
			break
		}
		has, used, daemons := st.node.Info().Allocatable, st.node.Workload(), st.node.Daemons()
		if !st.node.Hidden() && placer.Suits(st.node) &&
			c.class.Requests.MilliCPU <= has.MilliCPU-used.MilliCPU-daemons.MilliCPU &&
			c.class.Requests.Memory <= has.Memory-used.Memory-daemons.Memory {
			sites = append(sites, st)
		}
	}
	for _, node := range s.pools.upcoming.Nodes() {
		sites = append(sites, s.sites[node.Index])
	}
	return sites
}

func (st *site) holdsVirtual() bool {
	return slices.ContainsFunc(st.spots, func(sp *spot) bool { return sp.live() && sp.claim.set != nil })
}
