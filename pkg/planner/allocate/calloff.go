package allocate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/planner/trial"
)

// callOffRemovals gives pods and spare room the nodes that are being removed as unneeded, before any is bought for them.
func (s *allocator) callOffRemovals(batches []*trial.Batch) {
	short := func(b *trial.Batch) bool { return (b.From == nil || b.From.Dying()) && b.Short() }
	if batches = lists.Filter(batches, short); len(batches) == 0 {
		return
	}
	nodes := lists.Filter(s.Registered(), func(n *trial.Node) bool { return revocable(n) && (batches[0].Holder == nil || !s.podsAwait(n)) })
	// Nodes that are coming back already go first, and then those whose drain would cost most.
	slices.SortStableFunc(nodes, func(a, b *trial.Node) int {
		if (a.Drain == nil) != (b.Drain == nil) {
			if a.Drain == nil {
				return -1
			}
			return 1
		}
		return b.MovableCount() - a.MovableCount()
	})
	for _, n := range nodes {
		mark := s.Model.Mark()
		var left trial.Hints
		reopened := n.Reopened
		if reopened == nil {
			reopened, left = s.reopen(n)
		}
		placed := trial.TotalPlaced(batches)
		for _, b := range batches {
			s.Fill(b, reopened, b.Missing())
			for _, room := range left {
				s.Fill(b, room.Node, b.Missing())
			}
		}
		if trial.TotalPlaced(batches) == placed {
			s.Model.Undo(mark)
			continue
		}
		before := n.Reopened
		s.Model.OnUndo(func() { n.Reopened = before })
		if n.Reopened = reopened; !slices.ContainsFunc(batches, short) {
			break
		}
	}
	// A spread may now let more of its pods onto other nodes.
	s.FitAll(lists.Filter(batches, short)...)
}

// podsAwait reports whether pending pods can have a new machine only once the node has gone.
func (s *allocator) podsAwait(n *trial.Node) bool {
	g, short := n.Group, lists.Filter(s.pending, func(b *trial.Batch) bool { return b.Short() && !s.Model.Expendable(b.Class) })
	fits := func(b *trial.Batch) bool { return s.Room(b, g.Expected) > 0 }
	return g.Size() == g.Max && s.Block(g) == nil && slices.ContainsFunc(short, fits) || FreesLimit(s.Trial, n, short)
}

// revocable includes a node that is only waiting for its taint to be taken off again.
func revocable(n *trial.Node) bool {
	if n.State != trial.Leaving || n.Machine == nil || n.Machine.State != nodegroup.Running || n.Dying() {
		return false
	}
	if n.Drain != nil {
		return n.Drain.Revocable
	}
	return nodestate.Marked(n.Object(), nodestate.MarkDeletion)
}

// reopen adds the node as it will be once its removal is rolled back, with the pods that are still on it.
// It also returns the room elsewhere that those leave.
func (s *allocator) reopen(n *trial.Node) (reopened *trial.Node, left trial.Hints) {
	for _, b := range s.displaced {
		if b.From == n {
			want := b.Want
			left = append(left, *s.Unplace(b.Placements...)...)
			b.Want = 0
			s.Model.OnUndo(func() { b.Want = want })
		}
	}
	obj := *n.Object()
	uncordon := nodestate.Marked(&obj, nodestate.MarkCordon)
	obj.Spec.Unschedulable = obj.Spec.Unschedulable && !uncordon
	obj.Spec.Taints = lists.Filter(obj.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key != nodestate.DrainingTaint && t.Key != nodestate.DeletionTaint && (t.Key != corev1.TaintNodeUnschedulable || !uncordon)
	})
	var classes []*cluster.Class
	for _, pod := range n.Bound() {
		if !s.Model.Expendable(pod.Class) {
			classes = append(classes, pod.Class)
		}
	}
	return s.Substitute(&obj, classes), left
}
