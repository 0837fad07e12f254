package fleet

import (
	"cmp"
	"slices"

	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
)

const (
	// mostFailures is how many offerings of one base may have failed before Headroom stops trying more:
	// spot ones while on demand would do, and any if it was the API server that refused.
	mostFailures = 10
	// mostOffered bounds the groups that do not exist in one pass's input, and with that its work.
	mostOffered = 192
)

// situation is all that a choice depends on, besides the offerings.
type situation struct {
	wanted, running []pods
	// occupants is empty unless nodes may be swapped for cheaper ones.
	occupants []occupant
	// states has an entry for each offering that has a group, or cannot be bought.
	states map[*offering]offeringState
	// unused are the commitments that have room.
	unused []*commitment
	// nodesLeft is how many more nodes the limits allow, or zero if none counts nodes.
	nodesLeft int64
	// changing is true if the planner buys for the trend, and rise is then the share by which it expects the running pods to grow.
	changing bool
	rise     float64
}

// offeringState is how things are with one offering.
type offeringState struct {
	exists, blocked bool
	// failed is true after the cloud had no such machine, and refused after the API server would not create the group.
	failed, refused bool
	// joined is how many of its machines have joined.
	joined int
}

// choice is what a fleet shows to the planner.
type choice struct {
	situation
	valid bool
	// picks have no group yet. The most useful come first.
	picks []*offering
	// urgent is how many of the first picks are for pods with no node.
	urgent int
	// spotMax is the most machines of each spot offering that is picked or has a group.
	spotMax map[*offering]int
}

// lane is the pods that can use the same offerings.
type lane struct {
	*selection
	wanted, running demand
	// together is true if some of the wanted pods must all be in one domain.
	together bool
}

type laneKey struct {
	*selection
	// Averaging pods with GPUs and pods without would describe neither.
	gpus bool
}

func (fl *fleet) lanes(s *situation) (lanes []*lane) {
	byKey := map[laneKey]*lane{}
	each := func(of shape, add func(*lane)) {
		for _, selection := range fl.selectionsFor(of.rules) {
			key := laneKey{selection, of.size.gpus > 0}
			if byKey[key] == nil {
				byKey[key] = &lane{selection: selection}
				lanes = append(lanes, byKey[key])
			}
			add(byKey[key])
		}
	}
	for _, p := range s.wanted {
		each(p.shape, func(l *lane) {
			// A pod that no type holds may be pending for good, and would distort every sum.
			if slices.ContainsFunc(l.lists, func(list []*offering) bool { return find(list, p.fits) != nil }) {
				l.wanted.pods, l.together = append(l.wanted.pods, p.load()), l.together || p.together
			}
		})
	}
	for _, p := range s.running {
		each(p.shape, func(l *lane) { l.running.pods = append(l.running.pods, p.load()) })
	}
	for _, o := range s.occupants {
		each(o.shape, func(l *lane) { l.running.nodes = append(l.running.nodes, o.size) })
	}
	for _, l := range lanes {
		if s.nodesLeft > 0 && len(l.wanted.pods) > 0 {
			l.wanted.nodes = []amounts{sumOf(l.wanted.pods).share(float64(s.nodesLeft))}
		}
		if s.changing && len(l.wanted.pods) > 0 && len(l.running.pods) > 0 {
			l.wanted.nodes = append(l.wanted.nodes, l.nodesForTrend(s.rise)...)
		}
	}
	return lanes
}

// nodesForTrend are the sizes that the planner may look for. It may settle for a part of what it wants, and lean towards either resource.
func (l *lane) nodesForTrend(rise float64) (nodes []amounts) {
	need, running := sumOf(l.wanted.pods), sumOf(l.running.pods)
	want := plan.ToBuy(plan.Size{CPU: need.milliCPU, Memory: need.memory}, plan.Size{CPU: running.milliCPU, Memory: running.memory}, rise)
	for _, parts := range []float64{1, 2, 4, 16} {
		node := podTotal{milliCPU: want.CPU, memory: want.Memory}.share(parts)
		lean, rich := node, node
		lean.memory, rich.milliCPU = lean.memory*2/3, rich.milliCPU*2/3
		nodes = append(nodes, node, lean, rich)
	}
	return nodes
}

func (p pods) load() podLoad {
	return podLoad{size: p.size, count: p.count, alone: p.alone}
}

// choose picks offerings for each lane in each base, first for the pods that need a node and then for those that have one.
func (fl *fleet) choose(s situation) choice {
	c := choice{situation: s, valid: true, spotMax: map[*offering]int{}}
	var forWanted, forRunning [][]*offering
	for _, l := range fl.lanes(&s) {
		usable, spotLists := s.usable(l.lists)
		for _, list := range usable {
			pick := func(d demand, _ float64) []*offering { return append(s.pickCommitted(list, d), s.pick(list, d)...) }
			var pools *spotPools
			if list[0].spot() {
				pools = newSpotPools(&s, list, l, fl.spotShare)
				pick = pools.pick
			}
			// With nothing to fall back on, each base must be able to take its part whatever that does to the spread.
			// A gang cannot be shared among bases.
			var part float64
			if spotLists == len(usable) && l.together {
				part = 1
			} else if spotLists == len(usable) {
				part = 1 / float64(spotLists)
			}
			if len(l.wanted.pods) > 0 {
				forWanted = append(forWanted, pick(l.wanted, part))
			}
			if len(s.occupants) > 0 && len(l.running.pods) > 0 {
				forRunning = append(forRunning, pick(l.running, 0))
			}
			if pools != nil {
				pools.addTo(c.spotMax)
			}
		}
	}
	c.add(fl.holders(&s, forWanted))
	c.add(inTurn(forWanted))
	c.urgent = len(c.picks)
	c.add(inTurn(forRunning))
	c.add(fl.lastResorts(&c))
	return c
}

// usable leaves out the offerings that cannot be bought now, and counts the lists that are of spot.
func (s *situation) usable(all [][]*offering) (usable [][]*offering, spotLists int) {
	onDemand := slices.ContainsFunc(all, func(list []*offering) bool { return !list[0].spot() })
	for _, list := range all {
		failures := 0
		for o, st := range s.states {
			if o.base == list[0].base && (st.refused || st.failed && onDemand && o.spot() && list[0].spot()) {
				failures++
			}
		}
		if c := list[0].reservation; c != nil && !slices.Contains(s.unused, c) {
			continue
		}
		if len(s.states) > 0 {
			list = lists.Filter(list, func(o *offering) bool {
				st := s.states[o]
				return !st.blocked && (st.exists || failures < mostFailures)
			})
		}
		if len(list) == 0 {
			continue
		}
		if usable = append(usable, list); list[0].spot() {
			spotLists++
		}
	}
	return usable, spotLists
}

func (s *situation) pick(list []*offering, d demand) (picked []*offering) {
	types := make([]pricedSize, len(list))
	for i, o := range list {
		types[i] = pricedSize{free: o.free, price: o.price, owned: s.states[o].exists}
	}
	for _, i := range shortlist(types, d) {
		picked = append(picked, list[i])
	}
	return picked
}

// pickCommitted picks among the types of each commitment that has room. They may cost nothing, whatever their price.
func (s *situation) pickCommitted(list []*offering, d demand) (picked []*offering) {
	for _, c := range s.unused {
		if covered := lists.Filter(list, func(o *offering) bool { return o.coveredBy(c) }); len(covered) > 0 && len(covered) < len(list) {
			picked = append(picked, s.pick(covered, d)...)
		}
	}
	return picked
}

// inTurn merges lists so that each has its first before any has its second.
func inTurn(all [][]*offering) (merged []*offering) {
	for rank := 0; len(all) > 0; rank++ {
		all = lists.Filter(all, func(list []*offering) bool { return rank < len(list) })
		for _, list := range all {
			merged = append(merged, list[rank])
		}
	}
	return merged
}

func (c *choice) add(offerings []*offering) {
	for _, o := range offerings {
		if len(c.picks) < mostOffered && !c.states[o].exists && !slices.Contains(c.picks, o) {
			c.picks = append(c.picks, o)
		}
	}
}

func (s shape) fits(o *offering) bool {
	return o.free.holds(s.size) && s.rules.allow(o) && nodegroup.Tolerates(s.rules.tolerations, o.base.taints)
}

// holders returns a pick for each wanted pod that none of the fleet's groups can hold. They come
// first, so that the cap on groups leaves a pod out only once savings have given way.
func (fl *fleet) holders(s *situation, picks [][]*offering) (holders []*offering) {
	var have []*offering
	for o, st := range s.states {
		if st.exists && !st.blocked {
			have = append(have, o)
		}
	}
	candidates := inTurn(picks)
	for _, p := range s.wanted {
		if slices.ContainsFunc(have, p.fits) {
			continue
		}
		if o := find(candidates, p.fits); o != nil {
			have, holders = append(have, o), append(holders, o)
		}
	}
	return holders
}

// lastResorts returns an offering for each wanted pod that still has none: the cheapest that might
// hold it, to be tried or to say why it cannot be bought, or else the largest, to say what the pod lacks.
func (fl *fleet) lastResorts(c *choice) (resorts []*offering) {
	have := slices.Clone(c.picks)
	for o, st := range c.states {
		if st.exists {
			have = append(have, o)
		}
	}
	for _, p := range c.wanted {
		if slices.ContainsFunc(have, p.fits) {
			continue
		}
		list := fl.anyList()
		if selections := fl.selectionsFor(p.rules); len(selections) > 0 {
			list = selections[0].lists[0]
		}
		size := p.size
		size.pods = 0
		o := cmp.Or(find(list, p.fits), find(list, func(o *offering) bool { return o.nominal().holds(size) }))
		if o == nil && len(list) > 0 {
			o = list[len(list)-1]
		}
		if o != nil && !slices.Contains(resorts, o) {
			resorts = append(resorts, o)
		}
	}
	return resorts
}

func (fl *fleet) anyList() []*offering {
	for _, b := range fl.bases {
		for _, list := range b.byPrice {
			if len(list) > 0 {
				return list[:1]
			}
		}
	}
	return nil
}
