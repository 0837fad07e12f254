package scaleup

import (
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/trial"
	"headroom.dev/headroom/pkg/simulator"
)

// The cheapest node for the few pods of one minute is a small one, shaped like them. It pays for its reserve and
// its DaemonSets as a large one does, and the next rise needs another. So while demand keeps moving, a purchase
// comes from the groups that serve it and the next rise most cheaply. But a burst passes, and a node that is
// most of its cluster then has nowhere to send its pods. So no node is to be much of the load.

const (
	// trendRounds bounds the pools of nodes for which one purchase is enlarged.
	trendRounds = 3
	// leaning is how strongly a new node makes up for the resource that the others have run out of.
	leaning = 3
	// likeShape is the share of a type's memory per CPU that the other sizes of its family have at least.
	likeShape = 0.8
	// A node is sized for at most so much of the load that runs, or of the pods that wait if that is more.
	mostOfLoad, mostOfNeed = 1.0 / 4, 1.0 / 16
)

// neverTooLarge is the room that a node may have in any cluster. Smaller ones lose too much to their reserve and DaemonSets.
var neverTooLarge = plan.Size{CPU: 8000, Memory: 32 << 30}

// followsTrend is false where the operator has said how groups are chosen.
func (s Buyer) followsTrend() bool {
	return s.Changing() && len(s.policy.Expanders) == 0 && !s.policy.BalanceSimilar
}

// buyForTrend orders nodes for as many of the batches as larger ones suit. They are the short ones among all.
func (s Buyer) buyForTrend(batches, all []*trial.Batch) {
	// CPU and memory do not say what a node with devices is worth. Pods that keep apart would each get the whole rise.
	left := lists.Filter(batches, func(b *trial.Batch) bool {
		return !s.keepsApart(b) && len(s.PreferredNodes(b))+len(b.Class.Requests.ScalarResources)+len(b.Class.Spec.ResourceClaims) == 0
	})
	for round := 0; round < trendRounds && len(left) > 0; round++ {
		first, growable := s.Placer(left[0]), s.Growable()
		// Pods that may go elsewhere must not be drawn onto the first one's nodes, which may be dearer.
		alike := lists.Filter(left, func(b *trial.Batch) bool {
			placer := s.Placer(b)
			return !slices.ContainsFunc(growable, func(g *trial.Group) bool { return placer.Suits(g.Expected.Fresh) != first.Suits(g.Expected.Fresh) })
		})
		// A set that is spread has a batch in each domain, and stands for the pods of all of them.
		whole := lists.Filter(all, func(b *trial.Batch) bool { return b == left[0] || b.Holder != nil && b.Holder == left[0].Holder })
		// Pods that spread get a node in each zone, and each of those is sized for the rise.
		mark := s.Model.Mark()
		if zones := float64(s.buyForRise(alike, whole, s.Turnover.Rise)); zones*s.Turnover.Rise > trial.MaxRise {
			s.Model.Undo(mark)
			s.buyForRise(alike, whole, trial.MaxRise/zones)
		}
		s.FitAll(lists.Filter(left, (*trial.Batch).Short)...)
		left = lists.Filter(left[1:], (*trial.Batch).Short)
	}
}

// buyForRise returns the number of zones in which it has ordered nodes.
func (s Buyer) buyForRise(batches, rising []*trial.Batch, rise float64) int {
	one, several := s.forTrend(batches, rising, rise)
	// Pods that need other nodes get those first, since the rest may fit beside them.
	if large := lists.Filter(batches, func(b *trial.Batch) bool { return !s.anyHolds(several, b) }); len(large) > 0 && len(large) < len(batches) {
		s.buyForRise(large, rising, 0)
		s.FitAll(batches...)
		batches = lists.Filter(batches, (*trial.Batch).Short)
		one, several = s.forTrend(batches, rising, rise)
	}
	// Disks, pod slots or volumes may leave one node too little after all, and each further one would be sized for the rise again.
	mark := s.Model.Mark()
	if nodes, zones := s.buyFrom(one, batches); len(one) > 0 && nodes == zones {
		return zones
	}
	s.Model.Undo(mark)
	_, zones := s.buyFrom(several, batches)
	return zones
}

func (s Buyer) anyHolds(groups []*trial.Group, b *trial.Batch) bool {
	return slices.ContainsFunc(groups, func(g *trial.Group) bool { return s.Room(b, g.Expected) > 0 })
}

func (s Buyer) buyFrom(groups []*trial.Group, batches []*trial.Batch) (nodes, zones int) {
	before, names := len(s.Nodes), sets.New[string]()
	if s.OnlyGrow = groups; len(groups) > 0 {
		s.Buy(batches)
	}
	s.OnlyGrow = nil
	for _, n := range s.Nodes[before:] {
		names.Insert(zoneOf(n.Group))
	}
	return len(s.Nodes) - before, names.Len()
}

// keepsApart reports whether the pods may need a node of their own however much room the others have.
func (s Buyer) keepsApart(b *trial.Batch) bool {
	return b.Class.Repels() || len(b.Class.Ports) > 0 || slices.ContainsFunc(s.Spreads(b), func(spread trial.Spread) bool { return spread.Hard && !spread.Wide() })
}

// forTrend returns the best group of each zone for the batches and a rise of pods like rising, unless one such node is
// too little for the batches. For that case, several are all groups that are no poorer in memory and not too large.
func (s Buyer) forTrend(batches, rising []*trial.Batch, rise float64) (one, several []*trial.Group) {
	load, lacking := s.loadFor(rising)
	if load.CPU == 0 || len(batches) == 0 {
		return nil, nil
	}
	var need plan.Size
	for _, b := range batches {
		need = need.Plus(plan.SizeOf(&b.Class.Requests), float64(s.Placer(b).Share(b.Missing())))
	}
	want := plan.ToBuy(need, load, rise).Plus(lacking, rise)
	largest := max(mostOfLoad*load.Value(), mostOfNeed*need.Value(), neverTooLarge.Value())
	want = plan.Size{}.Plus(want, min(1, largest/want.Value()))
	suited := lists.Filter(s.Growable(), func(g *trial.Group) bool {
		// One large pod does not decide for the others.
		return slices.ContainsFunc(batches, func(b *trial.Batch) bool { return s.Room(b, g.Expected) > 0 })
	})
	one = bestOfEachZone(suited, want, func(g *trial.Group) float64 { return option{group: g, nodes: 1}.price() })
	// The last of what a limit allows is for real demand.
	if slices.ContainsFunc(one, func(g *trial.Group) bool { return !s.LimitsAllow(g, 2) }) {
		return nil, nil
	}
	if slices.ContainsFunc(one, func(g *trial.Group) bool { return !trial.FreeOn(g.Expected.Fresh).Holds(need) }) {
		one = nil
	}
	// What a commitment has left may pay for just one of the nodes.
	best := bestOfEachZone(suited, want, func(g *trial.Group) float64 { return g.Price })
	scarce, leastMemory := false, math.Inf(1)
	for _, g := range best {
		leastMemory, largest = min(leastMemory, likeShape*memoryPerCPU(g)), max(largest, trial.FreeOn(g.Expected.Fresh).Value())
		// Packing leaves less than half of the nodes unused.
		scarce = scarce || !(plan.Size{}).Plus(trial.FreeOn(g.Expected.Fresh), float64(s.Growth(g))/2).Holds(need)
	}
	return one, lists.Filter(suited, func(g *trial.Group) bool {
		alike := memoryPerCPU(g) >= leastMemory && trial.FreeOn(g.Expected.Fresh).Value() <= largest
		// Once the best groups had run out, the packer would have to take any that is rich in memory, however dear.
		return slices.Contains(best, g) || !scarce && alike || len(g.Covers) > 0
	})
}

// bestOfEachZone returns the groups whose nodes cost least for some room. A larger node is paid for whole.
func bestOfEachZone(groups []*trial.Group, want plan.Size, priceOf func(*trial.Group) float64) (best []*trial.Group) {
	prices := map[string]float64{}
	for _, g := range groups {
		free := trial.FreeOn(g.Expected.Fresh)
		price := priceOf(g) / min(1, free.CPU/max(want.CPU, 1), free.Memory/max(want.Memory, 1))
		if i := slices.IndexFunc(best, func(other *trial.Group) bool { return zoneOf(other) == zoneOf(g) }); i < 0 {
			best, prices[zoneOf(g)] = append(best, g), price
		} else if price < prices[zoneOf(g)] {
			best[i], prices[zoneOf(g)] = g, price
		}
	}
	return best
}

func memoryPerCPU(g *trial.Group) float64 {
	free := trial.FreeOn(g.Expected.Fresh)
	return free.Memory / max(free.CPU, 1)
}

// loadFor returns the load of the nodes that suit any of the batches, and a shift of it towards the resource that they are short of.
func (s Buyer) loadFor(batches []*trial.Batch) (load, shift plan.Size) {
	placers := make([]*simulator.Placer, len(batches))
	for i, b := range batches {
		placers[i] = s.Placer(b)
	}
	var used, has plan.Size
	for _, n := range s.Registered() {
		if !n.IsReady() || !slices.ContainsFunc(placers, func(p *simulator.Placer) bool { return p.Suits(n.Node) }) {
			continue
		}
		if load = load.Plus(plan.SizeOf(n.Workload()), 1); !slices.Contains(s.Memory.Unneeded, n.Name) {
			used, has = used.Plus(plan.SizeOf(n.Info().Requested), 1), has.Plus(plan.SizeOf(n.Info().Allocatable), 1)
		}
	}
	if has.CPU*has.Memory*load.CPU == 0 {
		return plan.Size{}, plan.Size{}
	}
	leaned := plan.Size{CPU: load.CPU, Memory: load.Memory * math.Exp(leaning*(used.Memory/has.Memory-used.CPU/has.CPU))}
	return load, plan.Size{}.Plus(leaned, load.Value()/leaned.Value()).Plus(load, -1)
}
