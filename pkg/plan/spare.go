package plan

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
)

// Values of status.sizedBy.
const (
	sizedByProportional = "proportional"
	sizedBySpareNodes   = "spareNodes"
)

// size makes a buffer's claims. What spareNodes comes to is only known once the nodes are chosen.
func (s *pass) size(d *set) {
	d.next.Sized, d.next.SizedBy = 0, ""
	if rule := d.Spec.Proportional; rule != nil {
		d.next.Sized, d.next.SizedBy = s.proportion(rule, s.classOf(d, 0, nil)), sizedByProportional
	}
	if rule := d.Spec.SpareNodes; rule != nil && rule.Count > 0 {
		d.filler = &claim{class: s.classOf(d, 0, rule.NodeSelector), role: virtual, set: d, mayBuy: true, want: d.capped(v1alpha1.MaxSpareChunks)}
		d.claims = append(d.claims, d.filler)
	}
	domains := s.domains(d)
	if len(domains) == 0 {
		d.claims = append(d.claims, &claim{class: s.classOf(d, 0, nil), role: virtual, set: d, mayBuy: true})
	}
	for _, domain := range domains {
		d.claims = append(d.claims, &claim{class: s.classOf(d, 0, map[string]string{d.Spec.SpreadOver: domain}), role: virtual, set: d, mayBuy: true})
	}
	d.divide(d.target())
}

// capped applies maxCount to what a sizing rule asks for, and takes off what was consumed.
func (d *set) capped(count int32) int {
	return max(int(min(count, ptr.Deref(d.Spec.MaxCount, math.MaxInt32), v1alpha1.MaxSpareChunks))-d.consumed(), 0)
}

func (d *set) consumed() int {
	total := 0
	for _, bound := range d.next.Consumers {
		total += len(bound.Pods)
	}
	return total
}

func (d *set) target() int { return max(d.left(0), d.capped(d.next.Sized)) }

// chunks are the claims that may share nodes.
func (d *set) chunks() []*claim {
	if d.filler != nil {
		return d.claims[1:]
	}
	return d.claims
}

func (d *set) divide(count int) {
	chunks := d.chunks()
	for i, c := range chunks {
		c.want = count / len(chunks)
		if i < count%len(chunks) {
			c.want++
		}
	}
}

// proportion counts real pods only, so spare room never feeds on itself.
func (s *pass) proportion(rule *v1alpha1.Proportional, chunk *cluster.Class) int32 {
	selector := labels.SelectorFromValidatedSet(rule.NodeSelector)
	var milliCPU, memory int64
	for _, node := range s.model.Nodes() {
		if node.MovableCount() > 0 && selector.Matches(labels.Set(node.Object().Labels)) {
			milliCPU += node.Workload().MilliCPU
			memory += node.Workload().Memory
		}
	}
	chunks := func(used, each int64) int64 {
		if each <= 0 {
			return 0
		}
		// Splitting off the hundreds keeps petabytes of memory from overflowing.
		share := used/100*int64(rule.Percent) + (used%100*int64(rule.Percent)+99)/100
		return min((share+each-1)/each, v1alpha1.MaxSpareChunks)
	}
	count := int32Of(int(max(chunks(milliCPU, chunk.Requests.MilliCPU), chunks(memory, chunk.Requests.Memory))))
	return min(max(count, ptr.Deref(rule.Min, 0)), ptr.Deref(rule.Max, math.MaxInt32))
}

// domains returns the values of spreadOver among the nodes and templates that could hold a chunk.
func (s *pass) domains(d *set) []string {
	key := d.Spec.SpreadOver
	if key == "" {
		return nil
	}
	class := s.classOf(d, 0, nil)
	placer, found := s.sim.Placer(class), sets.Set[string]{}
	for _, node := range s.pools.ready.Nodes() {
		has := node.Info().Allocatable
		if value, ok := node.Object().Labels[key]; ok && !found.Has(value) && placer.Suits(node) &&
			class.Requests.MilliCPU <= has.MilliCPU && class.Requests.Memory <= has.Memory {
			found.Insert(value)
		}
	}
	for _, g := range s.groups {
		if g.normal == nil || key == corev1.LabelHostname || placer.Room(g.normal.outside) == 0 {
			continue
		}
		if value, ok := g.normal.obj.Labels[key]; ok {
			found.Insert(value)
		}
	}
	return sets.List(found)
}

// keepSpare serves the buffers from what everything else has left.
func (s *pass) keepSpare() {
	spare := filter(s.sets, func(d *set) bool { return d.active() && !d.booking() && !d.served })
	slices.SortStableFunc(spare, func(a, b *set) int { return cmp.Compare(b.priority, a.priority) })
	s.serveSpare(spare)
}

// serveSpare takes sets in order of precedence.
func (s *pass) serveSpare(spare []*set) {
	var claims []*claim
	for _, d := range spare {
		d.served = true
		s.keepSpareNodes(d)
		claims = append(claims, d.chunks()...)
	}
	s.settle(slices.SortedStableFunc(slices.Values(claims), func(a, b *claim) int {
		return cmp.Or(cmp.Compare(b.set.priority, a.set.priority), largestFirst(a, b))
	}))
	s.buyInOrder(claims, func(a, b *claim) bool { return a.set == b.set })
}

// restoreSpareNodes takes again those of a buffer's whole nodes that are still empty.
func (s *pass) restoreSpareNodes(d *set, accept func(*site) bool) {
	if d.filler == nil {
		return
	}
	for _, b := range *d.filler.berths {
		if accept(b.site) {
			s.takeSpareNode(d, b.site)
		}
	}
	d.divide(max(d.target()-d.filler.placed, 0))
}

func (d *set) lacksNodes() int {
	if !d.filler.short() {
		return 0
	}
	return int(d.Spec.SpareNodes.Count) - len(d.nodes)
}

func (s *pass) takeSpareNode(d *set, st *site) bool {
	if d.lacksNodes() <= 0 || !st.node.Open() || !st.empty() || s.fill(d.filler, st, d.filler.missing()) == 0 {
		return false
	}
	s.own(d, st)
	return true
}

// keepSpareNodes finds or buys a buffer's whole nodes and fills them. The chunks on them count towards
// its target.
func (s *pass) keepSpareNodes(d *set) {
	c := d.filler
	if c == nil {
		return
	}
	s.restoreSpareNodes(d, func(st *site) bool { return st.state == ready })
	// Its own machines on their way come before nodes that others would have to buy again.
	for _, node := range s.pools.ready.Nodes() {
		if st := s.sites[node.Index]; !st.recalled {
			s.takeSpareNode(d, st)
		}
	}
	s.restoreSpareNodes(d, (*site).toCome)
	for _, node := range slices.Concat(s.pools.ready.Nodes(), s.pools.upcoming.Nodes()) {
		s.takeSpareNode(d, s.sites[node.Index])
	}
	for d.lacksNodes() > 0 {
		var options []option
		for _, g := range s.growable() {
			if s.room(c, g.normal) > 0 {
				options = append(options, optionOf(g, 1, 1, &c.class.Requests))
			}
		}
		if s.orderBest(options, func(st *site) bool { return s.takeSpareNode(d, st) }) == nil {
			break
		}
	}

	// Nodes that could not be had count as many chunks as the others hold on average.
	each := max(c.placed/max(len(d.nodes), 1), 1)
	sized := int32Of(c.placed + each*(int(d.Spec.SpareNodes.Count)-len(d.nodes)))
	if sized >= d.next.Sized {
		d.next.Sized, d.next.SizedBy = sized, sizedBySpareNodes
	}
	c.want = max(min(d.capped(sized), int(sized)), c.placed)
	d.divide(max(d.target()-c.want, 0))
	s.trim(d)
}

// trim lifts the chunks that a reservation restored before its whole nodes were counted, and no longer needs.
func (s *pass) trim(d *set) {
	for _, c := range d.chunks() {
		if c.placed > c.want {
			s.follow(c, s.liftAll(c.spots), nil)
		}
	}
}
