package plan

import (
	"slices"

	"headroom.dev/headroom/pkg/plan/pack"
)

// packRounds bounds how often the packer is asked again after the filters refused part of its answer.
const packRounds = 4

// buyInOrder buys for claims that are in order of precedence. Packing them all together is cheapest,
// but if the groups cannot supply that, each tier is served before the next gets anything.
func (s *pass) buyInOrder(claims []*claim, sameTier func(a, b *claim) bool) {
	claims = filter(claims, (*claim).short)
	if len(claims) == 0 {
		return
	}
	mark, before := s.model.Mark(), totalPlaced(claims)
	s.buy(claims)
	if totalPlaced(claims) == before || sameTier(claims[0], claims[len(claims)-1]) || !slices.ContainsFunc(claims, s.starved) {
		return
	}
	s.model.Undo(mark)
	for len(claims) > 0 {
		size := 1
		for size < len(claims) && sameTier(claims[0], claims[size]) {
			size++
		}
		s.fitAll(claims[:size])
		s.buy(claims[:size])
		claims = claims[size:]
	}
}

// starved reports whether a claim is short although some group's nodes would suit it.
func (s *pass) starved(c *claim) bool {
	return c.short() && slices.ContainsFunc(s.groups, func(g *group) bool { return s.room(c, g.normal) > 0 })
}

// buy orders nodes for what the claims still miss. They have been fitted to the nodes that there are.
func (s *pass) buy(claims []*claim) {
	for {
		claims = filter(claims, (*claim).short)
		before := totalPlaced(claims)
		// Where a linked claim may go changes with each pod, so the packer cannot plan for it.
		linked := filter(claims, func(c *claim) bool { return s.sim.Placer(c.class).Linked() })
		for _, c := range linked {
			s.growFor(c)
		}
		s.packFor(filter(claims, func(c *claim) bool { return !s.sim.Placer(c.class).Linked() }))
		if totalPlaced(claims) == before || !anyShort(linked) {
			break
		}
	}
	for _, c := range claims {
		s.tryUnproven(c)
	}
}

// room is the most pods of the claim that a fresh node could take, by its labels, taints and size.
func (s *pass) room(c *claim, p *prototype) int {
	if p == nil {
		return 0
	}
	return s.sim.Placer(c.class).Room(p.outside)
}

// capacity is how many of the pods that the claim misses the filters accept on a fresh node.
func (s *pass) capacity(c *claim, g *group, p *prototype) int {
	room := min(s.room(c, p), c.missing())
	if room == 0 {
		return 0
	}
	if placer := s.sim.Placer(c.class); placer.Simple() && len(c.class.Ports) == 0 {
		if !placer.Check(p.outside).IsSuccess() {
			return 0
		}
		return s.room(c, p)
	}
	defer s.model.Undo(s.model.Mark())
	return s.fill(c, s.addStandIn(g, p, planned, len(g.coming)), room)
}

// growFor adds one node at a time, from the best group whose node the filters accept.
func (s *pass) growFor(c *claim) {
	placer := s.sim.Placer(c.class)
	for s.fitAll([]*claim{c}); c.short(); s.fitAll([]*claim{c}) {
		var options []option
		for _, g := range s.growable() {
			if pods := min(s.room(c, g.normal), placer.Share(c.missing())); pods > 0 {
				options = append(options, optionOf(g, 1, pods, &c.class.Requests))
			}
		}
		if s.orderBest(options, func(st *site) bool { return s.fill(c, st, c.missing()) > 0 }) == nil {
			return
		}
	}
}

// orderBest orders one node from the best option for which use succeeds.
func (s *pass) orderBest(options []option, use func(*site) bool) *site {
	for len(options) > 0 {
		i := s.choose(options)
		if st := s.orderBalanced(options[i].group, use); st != nil {
			return st
		}
		options = slices.Delete(options, i, i+1)
	}
	return nil
}

// orderBalanced orders one node from the smallest group that is like g and for which use succeeds.
func (s *pass) orderBalanced(g *group, use func(*site) bool) *site {
	for _, g := range s.smallestFirst(g) {
		if s.growth(g) == 0 {
			continue
		}
		mark := s.model.Mark()
		if st := s.order(g, g.normal); use(st) {
			return st
		}
		s.model.Undo(mark)
	}
	return nil
}

// packFor orders the cheapest mix of nodes that the packer finds, or what the expanders choose.
func (s *pass) packFor(claims []*claim) {
	for range packRounds {
		s.fitAll(filter(claims, (*claim).short))
		if claims = filter(claims, (*claim).short); len(claims) == 0 {
			return
		}
		p := s.newPacking(claims)
		if len(p.problem.Items) == 0 {
			return
		}
		if len(s.Settings.ScaleUp.Expanders) > 0 {
			s.expand(p)
			break
		}
		if s.realize(p, pack.Solve(p.problem)) {
			s.fitAll(filter(claims, (*claim).short))
			break
		}
	}
	for _, c := range filter(claims, (*claim).short) {
		s.growFor(c)
	}
}

// expand fills one group after another, in the order that the expanders choose them.
func (s *pass) expand(p *packing) {
	for len(p.problem.Items) > 0 {
		var options []option
		var answers [][]pack.Pattern
		for bin := range p.groups {
			if patterns := p.solveWith(bin); len(patterns) > 0 {
				options, answers = append(options, p.optionOf(bin, patterns)), append(answers, patterns)
			}
		}
		before := totalPlaced(p.claims)
		if len(options) > 0 {
			s.realize(p, answers[s.choose(options)])
		}
		if totalPlaced(p.claims) == before {
			return
		}
		s.fitAll(filter(p.claims, (*claim).short))
		p = s.newPacking(filter(p.claims, (*claim).short))
	}
}

// realize orders the packer's nodes and fills them through the filters. It reports whether they
// accepted every pod.
func (s *pass) realize(p *packing, patterns []pack.Pattern) bool {
	whole := true
	for _, pattern := range patterns {
		want := 0
		for _, load := range pattern.Loads {
			want += load.Count
		}
		for range pattern.Repeat {
			g := p.groups[pattern.Bin]
			if s.orderBalanced(g, func(st *site) bool { return s.load(p, pattern, st) == want }) != nil {
				continue
			}
			whole = false
			// The claims conflict in a way that the packer cannot see. One node shows the rest the way.
			s.orderBalanced(g, func(st *site) bool { return s.load(p, pattern, st) > 0 })
			break
		}
	}
	return whole
}

func (s *pass) load(p *packing, pattern pack.Pattern, st *site) int {
	total := 0
	for _, load := range pattern.Loads {
		item, left := p.items[load.Item], load.Count
		for i := item.next; i < len(item.claims) && left > 0; i++ {
			left -= s.fill(item.claims[i], st, left)
		}
		if start := item.next; item.skipMet() {
			s.model.OnUndo(func() { item.next = start })
		}
		total += load.Count - left
	}
	return total
}
