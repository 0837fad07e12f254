package scaledown

import (
	"fmt"
	"slices"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/evacuate"
	"headroom.dev/headroom/pkg/planner/trial"
)

// toCome returns the machines that some groups have on their way. Before them come those that other groups have
// ordered for other pods: what room they have left will be used once they are Ready, so it is not bought again.
func (r *renewer) toCome(groups []*trial.Group) (nodes []*cluster.Node) {
	if len(groups) == 0 {
		return nil
	}
	nodes = lists.Filter(r.partlyUsed, func(node *cluster.Node) bool { return !slices.Contains(groups, r.Nodes[node.Index].Group) })
	for _, g := range groups {
		for _, n := range g.Coming {
			nodes = append(nodes, n.Node)
		}
	}
	return nodes
}

// findRoom leaves the node vacated in the trial, and sets c.room if it can go now. The caller undoes a refusal.
func (r *renewer) findRoom(c *renewal) *plan.Shortfall {
	start, nodes := r.Model.Mark(), len(r.Nodes)
	standIn, refusal := r.standIn(c)
	if refusal != nil {
		return refusal
	}
	used, mark := r.lasting, r.Model.Mark()
	var needed []*trial.Node
	if c.DedicatedTo == nil {
		if used, needed, refusal = r.evacuateRenewal(c); refusal != nil {
			return refusal
		}
	}
	if i := slices.IndexFunc(needed, (*trial.Node).ToCome); c.source.untested && (standIn != nil || i >= 0) {
		// However many machines its pods need, one comes first.
		r.Model.Undo(mark)
		if standIn == nil {
			if standIn = needed[i]; standIn.Index >= len(r.Nodes) {
				standIn = r.Everywhere.Order(standIn.Group, standIn.Group.Expected)
			}
		}
		needed = nil
	}
	if !c.mayOrder && slices.ContainsFunc(r.Nodes[nodes:], func(n *trial.Node) bool { return n.State == trial.Planned }) {
		r.Model.Undo(start)
		return &plan.Shortfall{Reason: c.kept.Reason, Message: c.kept.Message}
	}
	if standIn != nil {
		r.claimed.Insert(standIn)
		needed = append(needed, standIn)
	}
	r.CountAsGoing(c.Node)
	switch coming := lists.Filter(needed, (*trial.Node).ToCome); {
	case c.held:
		// It may be held for long, so no node that has joined is kept for it.
		r.awaited.Insert(coming...)
	case len(coming) > 0:
		r.awaited.Insert(needed...).Insert(c.Node)
		c.keep(plan.KeptWaitingForReplacement, fmt.Sprintf("a machine of %s has to join first", coming[0].Group.ID))
	default:
		if c.room = used; standIn != nil {
			r.awaited.Insert(standIn)
		}
	}
	return nil
}

// standIn returns the node that takes this one's place as a whole, ordering it if need be. It returns
// nil if room for the pods is all that it takes.
func (r *renewer) standIn(c *renewal) (*trial.Node, *plan.Shortfall) {
	g := c.Group
	if c.Due.Urgent() && r.Block(g) == nil {
		return nil, nil // At the group's minimum its Machine is deleted, and so made again.
	}
	// A fleet's next type depends on the pods, so it tries its template only with a machine that they need.
	bound, try := g.AtMinimum() || r.BelowMinimum(c.Node) != nil, c.source.untested && !g.Retired()
	if !bound && !try && c.DedicatedTo == nil {
		return nil, nil
	}
	options := lists.Filter(c.source.nodes(), func(n *trial.Node) bool {
		return !r.claimed.Has(n) && ((bound || try) && n.ToCome() || !bound && !try && r.vacant(n))
	})
	switch like := r.like(c); {
	case len(options) > 0:
		return options[0], nil
	case like != nil:
		return r.Everywhere.Order(like, like.Expected), nil
	case bound || c.DedicatedTo != nil:
		return nil, &plan.Shortfall{Reason: plan.KeptCannotReplace, Message: r.whyFull(g) + ", and may not shrink first"}
	}
	return nil, nil // A full group can try its new template only once a node has gone.
}

// attempt is one place to look for room.
type attempt struct {
	room *evacuate.Destinations
	// groups may be bought from, and their machines on the way used.
	groups []*trial.Group
	// extra is given a machine although the pods seem to fit without, as another scheduler packs less tightly.
	extra *trial.Group
}

// evacuateRenewal tries the places for a node's pods from the best to the worst. It returns the nodes that they need.
func (r *renewer) evacuateRenewal(c *renewal) (used *evacuate.Destinations, needed []*trial.Node, refusal *plan.Shortfall) {
	own := c.source.groups
	attempts := []attempt{{room: r.lasting}, {room: r.lasting, groups: own}}
	if like := r.like(c); like != nil && !slices.ContainsFunc(c.source.nodes(), func(n *trial.Node) bool { return n.IsReady() && r.vacant(n) }) {
		attempts = append(attempts, attempt{room: r.lasting, groups: own, extra: like})
	}
	// Rather than shift nodes to other groups and zones, a group waits for the renewals that it has under way.
	if !r.busy.Has(c.Group) || c.Due.Urgent() {
		attempts = append(attempts, attempt{room: r.lasting, groups: r.Groups}, attempt{room: r.anywhere}, attempt{room: r.anywhere, groups: r.Groups})
	}
	for _, a := range attempts {
		mark := r.Model.Mark()
		if needed, refusal = r.try(c, a); refusal == nil {
			c.packed = len(a.groups) > 0
			return a.room, needed, nil
		}
		r.Model.Undo(mark)
	}
	if !slices.ContainsFunc(own, func(g *trial.Group) bool { return r.Growth(g) > 0 }) {
		refusal = &plan.Shortfall{Reason: plan.KeptCannotReplace, Message: r.whyFull(c.Group) + ", and " + refusal.Message}
	}
	return nil, nil, refusal
}

// vacant reports whether a node could take another's place as a whole.
func (r *renewer) vacant(n *trial.Node) bool {
	return n.Due == "" && (n.IsReady() || n.ToCome()) && n.Open() && n.Empty()
}

func (r *renewer) try(c *renewal, a attempt) ([]*trial.Node, *plan.Shortfall) {
	r.Use(a.room, r.toCome(a.groups))
	if a.extra != nil {
		r.Order(a.extra, a.extra.Expected)
	}
	r.OnlyGrow = a.groups
	result, refusal := r.Evacuate(evacuate.Options{Buy: len(a.groups) > 0}, c.toEmpty())
	if r.OnlyGrow = nil; refusal != nil {
		return nil, refusal
	}
	needed := trial.NodesOf(result.Placements)
	if toCome := r.ToCome.Nodes(); len(toCome) > 0 && !slices.ContainsFunc(needed, (*trial.Node).ToCome) {
		// The Ready nodes alone were not enough, so its pods may need this one once their scheduler has spread them.
		needed = append(needed, r.Nodes[toCome[len(toCome)-1].Index])
	}
	return needed, nil
}

func (r *renewer) whyFull(g *trial.Group) string {
	if block := r.Block(g); block != nil {
		return "its group cannot add a machine (" + block.Message + ")"
	}
	if limit := r.Exceeded(g); limit != nil && g.Size() < g.Max {
		return "its group cannot add a machine (" + limit.Reached + ")"
	}
	return fmt.Sprintf("its group is at its maximum of %d", g.Max)
}
