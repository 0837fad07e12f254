package evacuate

import (
	"cmp"
	"slices"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/planner/trial"
)

// An evacuation is planned largest pod first, into the tightest gaps. Another scheduler takes the
// pods in any order and prefers empty nodes. If that left one without room, a node would be bought
// for it and another drained in turn, for ever.

// maxOrderChecks bounds the evacuations that are confirmed in other orders in one pass. A cluster that can spare
// more nodes than that is not short of room.
const maxOrderChecks = 32

// fitsInAnyOrder reports whether everything still has room in the two orders that are most likely to
// strand a pod: the smallest first, and those that can go anywhere first. moves are largest first.
func (e *Evacuator) fitsInAnyOrder(moves []*trial.Batch) bool {
	moves = lists.Filter(moves, (*trial.Batch).OtherScheduler)
	if e.orderChecks >= maxOrderChecks || !slices.ContainsFunc(moves, func(b *trial.Batch) bool { return b.Class.Shape != moves[0].Class.Shape }) {
		return true
	}
	if e.unordered == nil {
		e.unordered = &predictedTargets{open: e.EmptiestFirst(func(*trial.Node) bool { return true }), pool: e.Ready}
	}
	// The drain will taint the nodes that held room has just moved to. Else two nodes could take turns to seem removable.
	if e.targets != nil && slices.ContainsFunc(e.unordered.open, (*trial.Node).HoldsRoom) && len(e.unordered.tainted) < MaxAvoided {
		defer func(before *predictedTargets) { e.unordered = before }(e.unordered)
		e.unordered = e.newTargets()
	}
	smallestFirst := slices.Clone(moves)
	slices.Reverse(smallestFirst)
	if !e.fitsInOrder(smallestFirst) {
		return false
	}
	free := lists.Filter(moves, func(b *trial.Batch) bool { return !confined(b) })
	if len(free) > 0 && len(free) < len(moves) && !e.fitsInOrder(slices.Concat(free, lists.Filter(smallestFirst, confined))) {
		return false
	}
	e.orderChecks++
	return true
}

// confined reports whether the batch's pods need more of a node than CPU and memory.
func confined(b *trial.Batch) bool {
	class := b.Class
	return len(class.Spec.NodeSelector)+len(class.Requests.ScalarResources)+len(class.Ports)+len(class.Spec.TopologySpreadConstraints) > 0 ||
		class.Spec.Affinity != nil || class.Claims
}

// fitsInOrder sends each pod to a new node, or else to the emptiest that takes it.
func (e *Evacuator) fitsInOrder(moves []*trial.Batch) bool {
	var fresh []*trial.Node
	for _, node := range e.ToCome.Nodes() {
		fresh = append(fresh, e.Nodes[node.Index])
	}
	defer e.Model.Undo(e.Model.Mark())
	for _, b := range moves {
		e.Unplace(b.Placements...)
	}
	var lost losses
	for _, b := range moves {
		e.spreadOut(b, fresh, &lost)
		e.spreadOut(b, e.likelyNodes(e.unordered.open, b), &lost)
		if e.Fit(b, e.unordered.pool, b.Missing()); b.Short() {
			e.spreadOut(b, e.likelyNodes(e.unordered.tainted, b), &lost)
		}
	}
	e.FitAll(moves...)
	return !trial.AnyShort(moves) && e.restore(lost) == nil
}

// spreadOut places a batch's pods one by one on whichever of the nodes each leaves emptiest, taking out
// the held room there.
func (e *Evacuator) spreadOut(b *trial.Batch, nodes []*trial.Node, lost *losses) {
	nodes = lists.Filter(nodes, func(n *trial.Node) bool { return n.Open() })
	for _, n := range nodes {
		e.displace(n, lost)
	}
	for b.Short() {
		slices.SortStableFunc(nodes, func(x, y *trial.Node) int { return cmp.Compare(loadWith(x.Node, b.Class), loadWith(y.Node, b.Class)) })
		if !slices.ContainsFunc(nodes, func(n *trial.Node) bool { return e.Fill(b, n, 1) > 0 }) {
			return
		}
	}
}

func loadWith(node *cluster.Node, class *cluster.Class) float64 {
	has, used := node.Info().Allocatable, node.Info().Requested
	return trial.Ratio(used.MilliCPU+class.Requests.MilliCPU, has.MilliCPU) + trial.Ratio(used.Memory+class.Requests.Memory, has.Memory)
}
