package plan

import (
	"cmp"
	"slices"
)

const (
	// maxReplaceTrials bounds the swaps that one pass simulates, and maxReplaced the nodes in one swap.
	maxReplaceTrials = 64
	maxReplaced      = 6
	// priceTolerance keeps a rounding error from passing for a saving.
	priceTolerance = 1e-9
)

// replace swaps nodes whose pods fit nowhere else for cheaper ones.
func (s *shrinker) replace(stuck []*candidate) {
	// The expanders and balancing say where growth should go. A swap is about price alone.
	settings := s.Settings.ScaleUp
	s.Settings.ScaleUp.Expanders, s.Settings.ScaleUp.BalanceSimilar = nil, false
	defer func() { s.Settings.ScaleUp = settings }()

	queue := s.mostWastefulFirst(stuck)
	// Only as many timers run as there are drains to follow them.
	for trials, taken := 0, 0; len(queue) > 0 && trials < maxReplaceTrials && taken < s.budgets.nodes; {
		size, tried := s.sizeSwap(queue[:min(len(queue), maxReplaced, s.budgets.nodes-taken)])
		if trials += tried; size > 0 && s.trySwap(queue[:size]) {
			taken += size
		} else {
			size = 1
		}
		queue = filter(queue[size:], s.replaceable)
	}
}

// sizeSwap says how many of the first nodes to swap together, or 0, and how many sizes it tried. It takes
// the fewest that pay, and then more while each raises the share saved, as when one new node holds them all.
func (s *shrinker) sizeSwap(nodes []*candidate) (size, tried int) {
	var best float64
	for tried < len(nodes) {
		together := nodes[:tried+1]
		// A swap that pays does not wait for one more node's timer or budget.
		if size > 0 {
			if reason, _ := s.notYet(together); reason != "" {
				break
			}
		}
		tried++
		if share, pays := s.quote(together); pays && (size == 0 || share < best-priceTolerance) {
			size, best = tried, share
		} else if size > 0 {
			break
		}
	}
	return size, tried
}

// quote returns what a swap's new nodes would cost as a share of the old, and leaves the trial as it was.
func (s *shrinker) quote(together []*candidate) (share float64, pays bool) {
	mark, rehearsed := s.model.Mark(), s.rehearsed
	_, share, pays = s.swap(together)
	s.model.Undo(mark)
	s.rehearsed = rehearsed
	return share, pays
}

// replaceable leaves alone a node with spare room on it, which would be missing until the new one joined.
func (s *shrinker) replaceable(c *candidate) bool {
	reason, _ := s.needed(c.site)
	return reason == "" && c.state == ready && !c.holdsVirtual()
}

// mostWastefulFirst ranks nodes by the most that moving their pods could save, and leaves out those
// where that is too little.
func (s *shrinker) mostWastefulFirst(stuck []*candidate) []*candidate {
	growable := s.growable()
	saving := map[*candidate]float64{}
	queue := filter(stuck, func(c *candidate) bool {
		if !s.replaceable(c) {
			return false
		}
		if saving[c] = c.group.Price - s.leastCost(c, growable); !s.pays(c.group.Price, c.group.Price-saving[c]) {
			return false
		}
		if reason, message := s.blocked(c); reason != "" {
			c.keep(reason, message)
			return false
		}
		c.wait = s.Settings.Consolidation.After
		return true
	})
	slices.SortStableFunc(queue, func(a, b *candidate) int { return cmp.Or(a.since.Compare(b.since), cmp.Compare(saving[b], saving[a])) })
	return queue
}

// leastCost is what a node's pods would cost on perfectly filled nodes of the best group for them.
func (s *shrinker) leastCost(c *candidate, growable []*group) float64 {
	least, used := c.group.Price, c.node.Workload()
	for _, g := range growable {
		info := g.normal.outside.Info()
		cost := g.Price * max(
			ratio(used.MilliCPU, info.Allocatable.MilliCPU-info.Requested.MilliCPU),
			ratio(used.Memory, info.Allocatable.Memory-info.Requested.Memory))
		if cost >= least {
			continue
		}
		if c.pods == nil {
			c.pods = s.evictions(c.site)
		}
		if len(c.pods) > 0 && s.sim.Placer(c.pods[0].Class).Room(g.normal.outside) > 0 {
			least = cost
		}
	}
	return least
}

func (s *pass) pays(before, after float64) bool {
	return after < before-priceTolerance && after <= before*(1-s.Settings.Consolidation.MinSavingsPercent/100)+priceTolerance
}

// trySwap reports whether cheaper nodes could take the place of these, and starts the swap if its
// time has come. Until then nothing of it stays in the trial, since nothing may be ordered yet.
func (s *shrinker) trySwap(together []*candidate) bool {
	mark := s.model.Mark()
	moves, _, ok := s.swap(together)
	if !ok {
		s.model.Undo(mark)
		return false
	}
	for _, c := range together {
		c.cause = CauseReplaced
		s.plan.UnneededSince[c.node.Name] = c.since
	}
	reason, message := s.notYet(together)
	if reason == "" {
		s.start(moves, together...)
		return true
	}
	s.model.Undo(mark)
	for _, c := range together {
		c.keep(reason, message)
		s.model.SetClosed(c.node, true)
	}
	return true
}

func (s *shrinker) swap(together []*candidate) (moves []*claim, share float64, pays bool) {
	general := s.pools.upcoming
	s.pools.upcoming = s.sim.NewPool(nil)
	defer func() { s.pools.upcoming = general }()

	var before, after float64
	for _, c := range together {
		if reason, _ := s.needed(c.site); reason != "" {
			return nil, 0, false
		}
		s.countAsGoing(c.site)
		before += c.group.Price
	}
	moves, refusal := s.evacuate(together, true)
	if refusal != nil {
		return nil, 0, false
	}
	for _, node := range s.pools.upcoming.Nodes() {
		st := s.sites[node.Index]
		// Pods are not evicted on the chance that a node will turn out large enough.
		if st.trial || st.empty() {
			return nil, 0, false
		}
		after += st.group.Price
	}
	return moves, after / before, s.pays(before, after)
}

// resumeSwaps buys again for the swaps under way that have lost their room, as when a machine fails.
// If they would no longer pay it buys nothing, which leaves their drains stuck.
func (s *pass) resumeSwaps() {
	moves := filter(s.displaced, func(c *claim) bool { return c.optional() && c.from.drain.Replace && c.from.group != nil })
	if !anyShort(moves) {
		return
	}
	mark := s.model.Mark()
	s.buy(moves)
	old, fresh := map[*site]bool{}, map[*site]bool{}
	var before, after float64
	for _, c := range moves {
		if !old[c.from] {
			old[c.from], before = true, before+c.from.group.Price
		}
		for _, st := range sitesOf(c.spots) {
			if !fresh[st] && st.group != nil && st.node.MovableCount() == 0 {
				fresh[st], after = true, after+st.group.Price
			}
		}
	}
	if anyShort(moves) || !s.pays(before, after) {
		s.model.Undo(mark)
	}
}
