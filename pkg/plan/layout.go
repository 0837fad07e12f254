package plan

import (
	"cmp"
	"slices"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodegroup"
)

// A purchase is packed far more tightly than first fit could pack the same nodes. So each pass first
// puts pods back where the last one had them: otherwise it would find the nodes too few and buy
// more. These are only hints. The filters confirm every one.

// layout is where a plan put each class of real pods. Sets keep theirs in their status.
type layout map[*cluster.Class][]v1alpha1.Placement

// berth is a placement of the last plan, resolved to a node of this one.
type berth struct {
	site  *site
	count int
}

type berths []berth

// recall resolves the last plan's placements.
func (s *pass) recall() {
	var previous layout
	if s.Previous != nil {
		previous = s.Previous.layout
	}
	r := resolver{pass: s, named: map[string]bool{}, slots: map[nodegroup.ID]int{}}
	for _, placements := range previous {
		r.note(placements)
	}
	for _, set := range s.sets {
		r.note(set.Status.Placements)
	}
	r.matchSlots()

	s.remembered = make(map[*cluster.Class]*berths, len(previous))
	for class, placements := range previous {
		s.remembered[class] = r.resolve(placements, 0)
		for _, b := range *s.remembered[class] {
			b.site.expectsPods = true
		}
	}
	for _, set := range s.sets {
		for _, c := range set.claims {
			if set.berths[c.podSet] == nil {
				set.berths[c.podSet] = r.resolve(set.Status.Placements, c.podSet)
			}
			c.berths = set.berths[c.podSet]
		}
	}
}

type resolver struct {
	*pass
	// named are the nodes that some placement names, and slots how many slots each group had in use.
	named  map[string]bool
	slots  map[nodegroup.ID]int
	bySlot map[nodegroup.ID][]*site
}

func (r *resolver) note(placements []v1alpha1.Placement) {
	for _, p := range placements {
		if p.Node != "" {
			r.named[p.Node] = true
		} else {
			id := nodegroup.ID(p.Group)
			r.slots[id] = max(r.slots[id], min(int(p.Slot)+1, maxUpcoming))
		}
	}
}

// matchSlots gives a group's first slots to the nodes that have joined since, and the rest to its
// stand-ins. A slot whose machine failed gets none.
func (r *resolver) matchSlots() {
	r.bySlot = map[nodegroup.ID][]*site{}
	for _, g := range r.groups {
		gone := r.slots[g.ID] - len(g.coming)
		if gone <= 0 {
			r.bySlot[g.ID] = g.coming
			continue
		}
		joined := filter(g.members, func(st *site) bool { return st.state == ready && !r.named[st.node.Name] })
		slices.SortStableFunc(joined, func(a, b *site) int {
			return cmp.Or(cmp.Compare(min(a.node.MovableCount(), 1), min(b.node.MovableCount(), 1)), b.machine.Created.Compare(a.machine.Created))
		})
		sites := make([]*site, gone, gone+len(g.coming))
		copy(sites, joined)
		r.bySlot[g.ID] = append(sites, g.coming...)
	}
}

func (r *resolver) resolve(placements []v1alpha1.Placement, podSet int) *berths {
	var resolved berths
	for _, p := range placements {
		if int(p.PodSet) != podSet {
			continue
		}
		st := r.siteOf(p.Node)
		if slots := r.bySlot[nodegroup.ID(p.Group)]; p.Slot >= 0 && int(p.Slot) < len(slots) {
			st = slots[p.Slot]
		}
		if st != nil && (st.state == ready || st.toCome()) {
			st.recalled, resolved = true, append(resolved, berth{st, int(p.Count)})
		}
	}
	return &resolved
}

// follow places a claim in those of the berths that accept allows, and uses them up. accept may be nil.
func (s *pass) follow(c *claim, from *berths, accept func(*site) bool) {
	if from == nil || !c.short() {
		return
	}
	// Skew lets a spread class onto a node a few pods at a time.
	rounds := s.sim.Placer(c.class).Linked()
	open := make([]*berth, 0, len(*from))
	for i := range *from {
		if b := &(*from)[i]; b.count > 0 && b.site.node.Open() && (accept == nil || accept(b.site)) {
			open = append(open, b)
		}
	}
	for progress := true; progress && c.short(); {
		progress = false
		for _, b := range open {
			if count := s.fill(c, b.site, b.count); count > 0 {
				b.count -= count
				s.model.OnUndo(func() { b.count += count })
				progress = rounds
			}
			if !c.short() {
				return
			}
		}
		open = slices.DeleteFunc(open, func(b *berth) bool { return b.count == 0 })
	}
}

// placementsOf sums the claims' spots per node and pod set.
func placementsOf(claims []*claim) []v1alpha1.Placement {
	var all []v1alpha1.Placement
	for _, c := range claims {
		for _, sp := range c.spots {
			if !sp.live() {
				continue
			}
			p := v1alpha1.Placement{PodSet: int32Of(c.podSet), Count: int32Of(sp.count)}
			if sp.site.toCome() {
				p.Group, p.Slot = string(sp.site.group.ID), int32Of(sp.site.slot)
			} else {
				p.Node = sp.site.node.Name
			}
			all = append(all, p)
		}
	}
	byPlace := func(a, b v1alpha1.Placement) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Slot, b.Slot), cmp.Compare(a.Node, b.Node), cmp.Compare(a.PodSet, b.PodSet))
	}
	slices.SortFunc(all, byPlace)
	merged := all[:0]
	for _, p := range all {
		if end := len(merged) - 1; end >= 0 && byPlace(merged[end], p) == 0 {
			merged[end].Count += p.Count
		} else {
			merged = append(merged, p)
		}
	}
	return merged
}

func (s *pass) layout() layout {
	byClass := map[*cluster.Class][]*claim{}
	for _, c := range slices.Concat(s.pending, s.displaced) {
		if c.placed > 0 {
			byClass[c.class] = append(byClass[c.class], c)
		}
	}
	l := make(layout, len(byClass))
	for class, claims := range byClass {
		l[class] = placementsOf(claims)
	}
	return l
}
