package trial

import (
	"slices"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/simulator"
)

// Scope is a trial with the nodes that pods may be placed on. A node that it orders joins ToCome.
type Scope struct {
	*Trial
	Ready, ToCome *simulator.Pool
	// Relaxed is true once preferences have had their turn. Until then FitAll leaves it to a buyer to
	// choose among the nodes to come for pods that have some.
	Relaxed bool
}

// NewScope takes nodes in order of preference.
func (t *Trial) NewScope(ready, toCome []*cluster.Node) Scope {
	return Scope{Trial: t, Ready: t.Sim.NewPool(ready), ToCome: t.Sim.NewPool(toCome)}
}

// Place puts batches on the nodes that there are: where they were before, else on Ready nodes,
// else on those to come.
func (s Scope) Place(batches []*Batch) {
	for _, b := range batches {
		s.FollowHints(b, b.Hints, nil)
	}
	for _, b := range batches {
		// The gaps on Ready nodes may be promised to the pods of a swap's other nodes.
		if !b.Optional() || len(s.Memory.Swap.Queued) == 0 {
			s.moveToReady(b)
		}
	}
	s.FitAll(batches...)
}

// FitAll goes round again while that helps, since one batch's affinity may wait for another's pods,
// and pods on new nodes may let a spread constraint accept more on old ones.
func (s Scope) FitAll(batches ...*Batch) {
	for len(batches) > 0 {
		done := 0
		for _, b := range batches {
			done += s.Fit(b, s.Ready, b.Missing())
			if b.Short() && (s.Relaxed || !b.MayBuy || !s.HasPreferences(b)) {
				done += s.Fit(b, s.ToCome, b.Missing())
			}
		}
		if done == 0 {
			return
		}
		batches = lists.Filter(batches, func(b *Batch) bool { return b.Short() && s.HasInterPodConstraints(b) })
	}
}

// moveToReady moves a batch from nodes to come onto Ready nodes, as far as they now have room.
func (s Scope) moveToReady(b *Batch) {
	toCome := lists.Filter(b.Placements, func(p *Placement) bool { return p.Live() && p.Node.ToCome() })
	if len(toCome) == 0 || s.Placer(b).Seek(s.Ready) == len(s.Ready.Nodes()) {
		return
	}
	mark, before, old := s.Model.Mark(), b.Placed, len(b.Placements)
	were := s.Unplace(toCome...)
	gained := s.Fit(b, s.Ready, b.Missing())
	// A booking is served before pods that may be about to bind there. It would give up its own
	// machine for theirs, and one of the two would be bought again.
	booking := b.Holder != nil && b.Holder.Booking()
	intrudes := booking && slices.ContainsFunc(b.Placements[old:], func(p *Placement) bool { return p.Node.ExpectsPods })
	// While it has to wait for other machines anyway, it would lose one of its own for a gap that any pod may fill.
	early := booking && b.Holder.Status.Phase == v1alpha1.PhaseGranted && b.Placed < before
	s.FollowHints(b, were, nil)
	if s.FitAll(b); gained == 0 || intrudes || early || b.Placed < before {
		s.Model.Undo(mark)
	}
}
