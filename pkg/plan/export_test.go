package plan

import (
	"context"
	"slices"

	"headroom.dev/headroom/pkg/cluster"
)

// Trace is what a pass did to the model.
type Trace struct {
	// Changes are all of them, and Serving how many came before scale-down.
	Changes []cluster.Change
	Serving int
	// Unplaced are the classes that could have had a node bought, and were left without room.
	Unplaced []*cluster.Class
	// Growable are fresh nodes of the groups that could still grow by then.
	Growable []*cluster.Node
}

// Trace makes a pass for its steps rather than its outcome.
func (p *Planner) Trace(ctx context.Context, in Input) Trace {
	s := p.begin(ctx, in)
	defer p.end()
	s.serve()
	t := Trace{Serving: len(s.model.Changes())}
	claims := s.pending
	for _, d := range s.sets {
		if !d.booking() {
			claims = append(claims, d.claims...)
		}
	}
	for _, c := range claims {
		if c.short() && c.mayBuy {
			t.Unplaced = append(t.Unplaced, c.class)
		}
	}
	for _, g := range s.growable() {
		t.Growable = append(t.Growable, g.normal.outside)
	}
	s.shrink()
	t.Changes = slices.Clone(s.model.Changes())
	return t
}
