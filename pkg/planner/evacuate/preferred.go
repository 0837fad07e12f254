package evacuate

import (
	"fmt"
	"slices"

	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/trial"
)

// asPreferred returns whether the batch's pods like a node as much as the one that they leave. It returns nil
// if they like any node as much.
func (e *Evacuator) asPreferred(b *trial.Batch) func(*trial.Node) bool {
	score := e.PreferredScore(b)
	if score == nil {
		return nil
	}
	present := score(b.From)
	if present == 0 {
		return nil
	}
	return func(n *trial.Node) bool { return score(n) >= present }
}

// keepPreferred places the pods that are on nodes which they prefer on others like them, as far as those have room.
func (e *Evacuator) keepPreferred(moves []*trial.Batch) {
	for _, b := range moves {
		liked := e.asPreferred(b)
		// keepInDomains has the first say over pods that spread too.
		if liked == nil || len(e.softSpreads(b, true)) > 0 {
			continue
		}
		for _, node := range e.Ready.Nodes()[e.Placer(b).Seek(e.Ready):] {
			if !b.Short() {
				break
			}
			if n := e.Nodes[node.Index]; n.Open() && n.MayFit(b.Class.Shape) && liked(n) {
				e.Fill(b, n, b.Missing())
			}
		}
	}
}

// lostPreference refuses moves that take a pod to a node that it likes less.
func (e *Evacuator) lostPreference(moves []*trial.Batch) *plan.Shortfall {
	for _, b := range moves {
		liked := e.asPreferred(b)
		if liked != nil && slices.ContainsFunc(b.Placements, func(p *trial.Placement) bool { return p.Live() && !liked(p.Node) }) {
			return &plan.Shortfall{
				Reason:  plan.KeptSpread,
				Message: fmt.Sprintf("pod %s/%s prefers this node to those that have room for it", b.Class.Namespace, b.Pods[0].Name),
			}
		}
	}
	return nil
}
