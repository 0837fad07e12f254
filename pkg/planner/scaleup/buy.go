// Package scaleup chooses the nodes to order for batches of pods, and says why there are none.
package scaleup

import (
	"math/rand/v2"
	"slices"

	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/planner/binpack"
	"headroom.dev/headroom/pkg/planner/trial"
)

// Buyer orders nodes into a scope.
type Buyer struct {
	trial.Scope
	policy config.ScaleUp
	// gaps is true if the packer is also to decide what goes on the nodes of the scope.
	gaps   bool
	random *rand.Rand
	// similar has the groups that each is balanced with. It is filled on first use.
	similar map[*trial.Group][]*trial.Group
}

// NewBuyer returns a buyer for the whole cluster that follows the settings.
func NewBuyer(t *trial.Trial) Buyer {
	return Buyer{Scope: t.Everywhere, policy: t.Settings.ScaleUp, random: rand.New(rand.NewPCG(t.Seed, 0)), similar: map[*trial.Group][]*trial.Group{}}
}

// Within returns a buyer for other nodes.
func (s Buyer) Within(scope trial.Scope) Buyer {
	s.Scope = scope
	return s
}

// CheapestOnly returns a buyer that goes by price alone, without the expanders or balancing.
func (s Buyer) CheapestOnly() Buyer {
	s.policy.Expanders, s.policy.BalanceSimilar = nil, false
	return s
}

// PackingGaps returns a buyer for batches that have not been fitted to the nodes that there are. First fit
// would use up one resource of a large gap and strand the other.
func (s Buyer) PackingGaps() Buyer {
	s.gaps = true
	return s
}

// packRounds bounds how often the packer is asked again after the filters refused part of its answer.
const packRounds = 4

// BuyAhead is BuyInOrder for pending pods, and for the spare room that they use up. It keeps out of zones that are
// failing and buys for the trend, unless that uses up a limit which some of the batches need.
func (s Buyer) BuyAhead(batches []*trial.Batch, sameTier func(a, b *trial.Batch) bool) {
	short := lists.Filter(batches, (*trial.Batch).Short)
	if failing := s.failingZones(short); len(failing) > 0 || s.followsTrend() {
		mark, served := s.Model.Mark(), lists.Filter(short, s.mayGrowFor)
		if len(failing) > 0 {
			s.buyElsewhere(served, failing)
		}
		if s.followsTrend() {
			s.buyForTrend(lists.Filter(served, (*trial.Batch).Short), batches)
		}
		if s.BuyInOrder(short, sameTier); !slices.ContainsFunc(served, s.starved) {
			return
		}
		s.Model.Undo(mark)
	}
	s.BuyInOrder(short, sameTier)
}

func (s Buyer) mayGrowFor(b *trial.Batch) bool {
	return slices.ContainsFunc(s.Growable(), func(g *trial.Group) bool { return s.capacity(b, g, g.Expected) > 0 })
}

// BuyInOrder buys for batches that are in order of precedence. Packing them all together is cheapest,
// but if the groups cannot supply that, each tier is served before the next gets anything.
func (s Buyer) BuyInOrder(batches []*trial.Batch, sameTier func(a, b *trial.Batch) bool) {
	batches = lists.Filter(batches, (*trial.Batch).Short)
	if len(batches) == 0 {
		return
	}
	mark, before := s.Model.Mark(), trial.TotalPlaced(batches)
	s.Buy(batches)
	if trial.TotalPlaced(batches) == before || sameTier(batches[0], batches[len(batches)-1]) || !slices.ContainsFunc(batches, s.starved) {
		return
	}
	s.Model.Undo(mark)
	for len(batches) > 0 {
		size := 1
		for size < len(batches) && sameTier(batches[0], batches[size]) {
			size++
		}
		s.FitAll(batches[:size]...)
		s.Buy(batches[:size])
		batches = batches[size:]
	}
}

// starved reports whether a batch is short although some group's nodes would suit it.
func (s Buyer) starved(b *trial.Batch) bool {
	return b.Short() && slices.ContainsFunc(s.Groups, func(g *trial.Group) bool { return s.Room(b, g.Expected) > 0 })
}

// Buy orders nodes for what the batches still miss. They have been fitted to the nodes that there are.
func (s Buyer) Buy(batches []*trial.Batch) {
	batches = lists.Filter(batches, (*trial.Batch).Short)
	s.Relaxed = true
	if !s.buyByDomain(batches, true) {
		s.buyByDomain(batches, false)
	}
	s.FitAll(lists.Filter(batches, s.HasPreferences)...)
	s.buy(batches)
}

func (s Buyer) buy(batches []*trial.Batch) {
	for {
		batches = lists.Filter(batches, (*trial.Batch).Short)
		before := trial.TotalPlaced(batches)
		// Where a batch with inter-pod constraints may go changes with each pod, so the packer cannot plan for it.
		constrained := lists.Filter(batches, s.HasInterPodConstraints)
		for _, b := range constrained {
			s.growFor(b)
		}
		s.packFor(lists.Filter(batches, func(b *trial.Batch) bool { return !s.HasInterPodConstraints(b) }))
		if trial.TotalPlaced(batches) == before || !trial.AnyShort(constrained) {
			break
		}
	}
	for _, b := range batches {
		s.tryUnproven(b)
	}
}

// capacity is how many of the pods that the batch misses the filters accept on a fresh node.
func (s Buyer) capacity(b *trial.Batch, g *trial.Group, p *trial.TemplateNode) int {
	room := min(s.Room(b, p), b.Missing())
	if room == 0 {
		return 0
	}
	if placer := s.Placer(b); placer.Simple() {
		if !placer.Check(p.Fresh).IsSuccess() {
			return 0
		}
		return s.Room(b, p)
	}
	defer s.Model.Undo(s.Model.Mark())
	return s.Fill(b, s.AddToCome(g, p, trial.Planned, len(g.Coming)), room)
}

// growFor adds one node at a time, from the best group whose node the filters accept.
func (s Buyer) growFor(b *trial.Batch) {
	placer := s.Placer(b)
	for s.FitAll(b); b.Short(); s.FitAll(b) {
		if !s.OrderOne(b, placer.Share(b.Missing()), func(n *trial.Node) bool { return s.Fill(b, n, b.Missing()) > 0 }) {
			return
		}
	}
}

// OrderOne orders a node for up to that many pods of the batch, from the best group for which use succeeds.
func (s Buyer) OrderOne(b *trial.Batch, pods int, use func(*trial.Node) bool) bool {
	var options []option
	for _, g := range s.Growable() {
		if pods := min(s.Room(b, g.Expected), pods); pods > 0 {
			options = append(options, optionOf(g, 1, pods, &b.Class.Requests))
		}
	}
	for len(options) > 0 {
		i := s.choose(options)
		if s.orderFirst(s.smallestFirst(options[i].group), use) != nil {
			return true
		}
		options = slices.Delete(options, i, i+1)
	}
	return false
}

// orderFirst orders one node from the first of the groups for which use succeeds.
func (s Buyer) orderFirst(groups []*trial.Group, use func(*trial.Node) bool) *trial.Node {
	for _, g := range groups {
		if s.Growth(g) == 0 {
			continue
		}
		mark := s.Model.Mark()
		if n := s.Order(g, g.Expected); use(n) {
			return n
		}
		s.Model.Undo(mark)
	}
	return nil
}

// packFor orders the cheapest mix of nodes that the packer finds, or what the expanders choose.
func (s Buyer) packFor(batches []*trial.Batch) {
	for round := range packRounds {
		if s.gaps = s.gaps && round == 0; !s.gaps {
			s.FitAll(lists.Filter(batches, (*trial.Batch).Short)...)
		}
		if batches = lists.Filter(batches, (*trial.Batch).Short); len(batches) == 0 {
			return
		}
		p := s.newPacking(batches)
		if len(p.problem.Items) == 0 {
			return
		}
		if len(s.policy.Expanders) > 0 {
			s.expand(p)
			break
		}
		if s.realize(p, binpack.Solve(p.problem)) {
			s.FitAll(lists.Filter(batches, (*trial.Batch).Short)...)
			break
		}
	}
	for _, b := range lists.Filter(batches, (*trial.Batch).Short) {
		s.growFor(b)
	}
}

// expand fills one group after another, in the order that the expanders choose them.
func (s Buyer) expand(p *packing) {
	for len(p.problem.Items) > 0 {
		var options []option
		var answers [][]binpack.Pattern
		for bin := range p.groups {
			if patterns := p.solveWith(bin); len(patterns) > 0 {
				options, answers = append(options, p.optionOf(bin, patterns)), append(answers, patterns)
			}
		}
		before := trial.TotalPlaced(p.batches)
		if len(options) > 0 {
			s.realize(p, answers[s.choose(options)])
		}
		if trial.TotalPlaced(p.batches) == before {
			return
		}
		s.FitAll(lists.Filter(p.batches, (*trial.Batch).Short)...)
		p = s.newPacking(lists.Filter(p.batches, (*trial.Batch).Short))
	}
}

// realize orders the packer's nodes and fills them through the filters. It reports whether they
// accepted every pod.
func (s Buyer) realize(p *packing, patterns []binpack.Pattern) bool {
	whole, zones := true, s.newZoneBalance(p)
	for _, pattern := range patterns {
		want := 0
		for _, load := range pattern.Loads {
			want += load.Count
		}
		if pattern.Bin >= len(p.groups) {
			whole = s.load(p, pattern, p.nodes[pattern.Bin-len(p.groups)]) == want && whole
			continue
		}
		for range pattern.Repeat {
			groups := zones.choices(pattern)
			if n := s.orderFirst(groups, func(n *trial.Node) bool { return s.load(p, pattern, n) == want }); n != nil {
				zones.count(pattern, n.Group)
				continue
			}
			whole = false
			// The batches conflict in a way that the packer cannot see. One node shows the rest the way.
			s.orderFirst(groups, func(n *trial.Node) bool { return s.load(p, pattern, n) > 0 })
			break
		}
	}
	return whole
}

func (s Buyer) load(p *packing, pattern binpack.Pattern, n *trial.Node) int {
	total := 0
	for _, load := range pattern.Loads {
		item, left := p.items[load.Item], load.Count
		for i := item.next; i < len(item.batches) && left > 0; i++ {
			left -= s.Fill(item.batches[i], n, left)
		}
		if start := item.next; item.skipMet() {
			s.Model.OnUndo(func() { item.next = start })
		}
		total += load.Count - left
	}
	return total
}
