// Package steer says how to make real pods land where a plan has put them. A scheduler that is left to
// itself takes the first node that appears, or the emptiest, and strands the pods that come last.
package steer

import (
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/allocate"
	"headroom.dev/headroom/pkg/planner/scaledown"
	"headroom.dev/headroom/pkg/planner/trial"
)

// planned is some of a batch's pods on one node. Unlike a trial.Placement, it outlasts an undo.
type planned struct {
	batch *trial.Batch
	node  *trial.Node
	count int
}

func plannedOf(batches []*trial.Batch, keep func(*trial.Node) bool) (all []planned) {
	for _, b := range batches {
		for _, p := range b.Placements {
			if p.Live() && keep(p.Node) {
				all = append(all, planned{b, p.Node, p.Count})
			}
		}
	}
	return all
}

// Complete adds the bindings, nominations, taints and order of evictions to a plan. The filters must judge those
// on the cluster as it is, so it takes back the whole trial and has to be the last stage.
func Complete(t *trial.Trial, p *plan.Plan, allocation allocate.Result, down scaledown.Result) *plan.Plan {
	arriving := plannedOf(allocation.Pending, func(n *trial.Node) bool { return n.Started != nil })
	toEvict := steeredMoves(p, allocation.Displaced)
	linked := linkedMoves(t, allocation.Displaced)
	t.Model.Undo(0)
	p.DeletionCosts, p.Memory.Costed = deletionCosts(t, down)
	p.Bindings, p.Nominations = land(t, arriving)
	steerEvictions(t, p, toEvict)
	awaitTurns(t, p, linked)
	p.Wake = t.Wake
	return p
}
