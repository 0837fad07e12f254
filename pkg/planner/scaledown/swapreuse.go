package scaledown

import (
	"slices"
	"time"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/trial"
)

// A swap orders no machine while one that is on its way, or an empty node that is waiting to go, would do.

// nodeToCome orders a node, unless one that nothing needs is on its way. That is so when a swap is found
// again after a restart, or after only some of its orders were written.
func (s *shrinker) nodeToCome(g *trial.Group, taken []*trial.Node) *trial.Node {
	for _, n := range g.Coming {
		if n.Empty() && n.Open() && !n.Awaited && !n.Unproven && !slices.Contains(taken, n) {
			s.ToCome.Add(n.Node)
			return n
		}
	}
	return s.Order(g, g.Expected)
}

// roomIsComing reports whether a machine that was bought for something else has the room left for one of a swap's orders.
func (s *shrinker) roomIsComing(sw *swap) bool {
	for order := range sw.orders {
		for _, node := range s.Everywhere.ToCome.Nodes() {
			if !s.Nodes[node.Index].Empty() && s.holds(node, sw.targetsOn(order)) {
				return true
			}
		}
	}
	return false
}

func (sw *swap) targetsOn(order int) []target {
	return lists.Filter(sw.targets, func(t target) bool { return t.order == order })
}

// keepEmptyFor reports whether a node that is waiting to go would do for one of a swap's orders. It asks only once
// the swap or that node is due. This pass has counted the node as gone, so the next one keeps it and searches again.
func (s *shrinker) keepEmptyFor(sw *swap, due bool) (found bool) {
	if last := s.Memory.SwapSearch; last.At.IsZero() && len(last.Empty) > 0 {
		return false // This is that next pass, which has found no use for it.
	}
	search := &s.result.SwapSearch
	for order, g := range sw.orders {
		i := slices.IndexFunc(s.empty, func(c *candidate) bool {
			_, unneeded := s.result.UnneededSince[c.Name]
			return unneeded && (due || c.due) && c.IsReady() && !slices.Contains(search.Empty, c.Name) &&
				!s.Pays(c.Price(), g.PriceOfMore(1)) && c.Group.Expected != nil && s.holds(c.Group.Expected.Fresh, sw.targetsOn(order))
		})
		if i >= 0 {
			found, search.At, search.Empty = true, time.Time{}, append(search.Empty, s.empty[i].Name)
			s.empty[i].keep(plan.KeptDestination, isDestination)
			s.WakeAt(s.Now.Add(1))
		}
	}
	return found
}

// examineKept gives the nodes that were kept for a swap their turn, after all others. They stay kept for as long as
// pods are planned onto them. A swap that waits between two searches is taken to need them still.
func (s *shrinker) examineKept(kept []*candidate, searched bool) {
	search := &s.result.SwapSearch
	for _, c := range kept {
		if !searched && len(search.Nodes) > 0 {
			c.keep(plan.KeptDestination, isDestination)
		} else {
			s.examine(c)
		}
		if s.round.interrupted || c.kept.Reason == plan.KeptDestination {
			search.Empty = append(search.Empty, c.Name)
		}
	}
}

// holds reports whether a node has the room for all the pods.
func (s *shrinker) holds(node *cluster.Node, targets []target) bool {
	free := trial.FreeOn(node)
	for _, t := range targets {
		if s.Sim.Placer(t.class).Room(node) < t.count {
			return false
		}
		free = free.Plus(plan.SizeOf(&t.class.Requests), -float64(t.count))
	}
	return free.Holds(plan.Size{})
}
