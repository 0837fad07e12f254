package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/simulate"
)

// Another scheduler knows nothing of held room and prefers empty nodes, which is just where that room
// is. If evicted pods broke a chunk, a node would be bought for it and the one that took the pods
// drained next, for ever. So while a drain lasts the emptiest such nodes are shielded with a
// PreferNoSchedule taint, and a drain starts only if the room survives where its pods would then land.

const (
	// maxShielded bounds the node writes that a drain causes.
	maxShielded = 64
	// contenders is how many of the emptiest nodes are scored to predict where a pod would land.
	contenders = 8
	// maxScored bounds the pods predicted in one pass. The nodes that it leaves out get their turn
	// as those before them go.
	maxScored = 1000
)

var shield = corev1.Taint{Key: v1alpha1.ShieldTaint, Effect: corev1.TaintEffectPreferNoSchedule}

// landing is the Ready nodes as another scheduler sees them during a drain.
type landing struct {
	// open, shielded and all are each ordered emptiest first.
	open, shielded, all []*site
	// pool has the open nodes in the order of the pass's own.
	pool   *simulate.Pool
	scored int
}

// newLanding returns nil if there is no held room to break.
func (s *pass) newLanding() *landing {
	if !slices.ContainsFunc(s.sets, func(d *set) bool { return totalPlaced(d.claims) > 0 }) {
		return nil
	}
	l := &landing{all: s.emptiestFirst(func(*site) bool { return true })}
	isShielded := make([]bool, len(s.sites))
	for _, st := range l.all {
		if len(l.shielded) < maxShielded && st.holdsVirtual() {
			l.shielded, isShielded[st.node.Index] = append(l.shielded, st), true
		} else {
			l.open = append(l.open, st)
		}
	}
	l.pool = s.sim.NewPool(filter(s.pools.ready.Nodes(), func(node *cluster.Node) bool { return !isShielded[node.Index] }))
	return l
}

func (s *pass) emptiestFirst(keep func(*site) bool) []*site {
	sites := filter(s.real(), func(st *site) bool { return st.state == ready && keep(st) })
	loads := make([]float64, len(s.real()))
	for _, st := range sites {
		loads[st.node.Index] = load(st.node)
	}
	slices.SortFunc(sites, func(a, b *site) int {
		return cmp.Or(cmp.Compare(loads[a.node.Index], loads[b.node.Index]), cmp.Compare(a.node.Index, b.node.Index))
	})
	return sites
}

// reportShields lists the nodes to shield while pods are being evicted, and reports whether they all
// are. Nodes that are next to go are shielded too, which spares a pod a second eviction.
func (s *pass) reportShields() bool {
	draining := slices.ContainsFunc(s.Leaving, func(l Leaving) bool { return l.Drain }) ||
		slices.ContainsFunc(s.plan.Removals, func(r Removal) bool { return len(r.Evictions) > 0 })
	if !draining {
		return true
	}
	unneeded := func(st *site) bool {
		_, ok := s.plan.UnneededSince[st.node.Name]
		return ok && !st.removed && !st.holdsVirtual()
	}
	sites := slices.Concat(s.emptiestFirst((*site).holdsVirtual), s.emptiestFirst(unneeded))
	inPlace := true
	for _, st := range sites[:min(len(sites), maxShielded)] {
		s.plan.Shielded = append(s.plan.Shielded, st.node.Name)
		inPlace = inPlace && slices.ContainsFunc(st.node.Object().Spec.Taints, func(t corev1.Taint) bool { return t.Key == shield.Key })
	}
	slices.Sort(s.plan.Shielded)
	return inPlace
}

// foreign reports whether the claim's pods belong to a scheduler that does not know of held room.
func (c *claim) foreign() bool { return c.class.Spec.SchedulerName != v1alpha1.SchedulerName }

// land places evicted pods where their scheduler would, lifting the held room in their way.
func (s *shrinker) land(c *claim, broken *losses) *shortfall {
	l := s.landing
	if l == nil || !c.foreign() {
		return nil
	}
	if corehelpers.TolerationsTolerateTaint(klog.Background(), c.class.Spec.Tolerations, &shield, false) {
		return s.landAmong(l.all, c, broken)
	}
	if refusal := s.landAmong(l.open, c, broken); refusal != nil {
		return refusal
	}
	s.fit(c, l.pool)
	if s.fit(c, s.pools.upcoming); !c.short() {
		return nil
	}
	return s.landAmong(l.shielded, c, broken)
}

// landAmong leaves the claim alone if none of the likely nodes holds room: any order of filling them is then harmless.
func (s *shrinker) landAmong(emptiest []*site, c *claim, broken *losses) *shortfall {
	sites := s.contenders(emptiest, c)
	if !slices.ContainsFunc(sites, (*site).holdsVirtual) {
		return nil
	}
	if s.landing.scored += c.missing(); s.landing.scored > maxScored {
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
	for placer := s.sim.Placer(c.class); c.short(); {
		if best := placer.Best(nodes); best == nil || s.fill(c, s.sites[best.Index], 1) == 0 {
			break
		}
	}
	return nil
}

// contenders returns the first of the nodes that would admit the claim's pods if held room were free.
func (s *shrinker) contenders(emptiest []*site, c *claim) []*site {
	placer, requests := s.sim.Placer(c.class), &c.class.Requests
	var sites []*site
	for _, st := range emptiest {
		has, used, daemons := st.node.Info().Allocatable, st.node.Workload(), st.node.Daemons()
		if st.node.Hidden() || requests.MilliCPU > has.MilliCPU-used.MilliCPU-daemons.MilliCPU ||
			requests.Memory > has.Memory-used.Memory-daemons.Memory || !placer.Suits(st.node) {
			continue
		}
		if sites = append(sites, st); len(sites) == contenders {
			break
		}
	}
	return sites
}

func (st *site) holdsVirtual() bool {
	return slices.ContainsFunc(st.spots, func(sp *spot) bool { return sp.live() && sp.claim.set != nil })
}
