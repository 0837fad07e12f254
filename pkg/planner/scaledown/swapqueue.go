package scaledown

import (
	"cmp"
	"slices"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/evacuate"
	"headroom.dev/headroom/pkg/planner/trial"
)

// A swap may have more nodes than the budget lets drain at once, or hold spare room that must not be
// missing while the new nodes boot. So all its new nodes are ordered first, and the old ones wait in a
// queue, where they go on serving. Each pass confirms that the room found for them is still there.

// resume carries on with the swap that the last plan left.
func (s *shrinker) resume(candidates []*candidate) {
	last := s.Memory.Swap
	var queue []*candidate
	for _, name := range last.Queued {
		i := slices.IndexFunc(candidates, func(c *candidate) bool { return c.Name == name })
		if i < 0 || !s.Settings.Consolidation.Replace || s.budget(plan.CauseReplaced) == 0 || !candidates[i].IsReady() {
			continue
		}
		if reason, _ := s.blocked(candidates[i]); reason == "" || s.awaitsRecovery(candidates[i]) {
			queue = append(queue, candidates[i])
		}
	}
	if len(queue) == 0 {
		return
	}
	s.ToCome = s.Sim.NewPool(lists.Filter(s.Everywhere.ToCome.Nodes(), func(node *cluster.Node) bool { return !s.Nodes[node.Index].Unproven }))
	defer func() { s.ToCome = s.Sim.NewPool(nil) }()
	queue = s.feasible(queue, s.HintsFor)
	for _, c := range queue {
		c.cause, s.result.UnneededSince[c.Name] = &queued, c.since
	}
	s.advance(queue, s.HintsFor)
}

// awaitsRecovery reports whether a queued node keeps its place while pods turn Ready, as the last drain's often have
// yet to. Its new machine is bought, so it does for as long as a machine may take.
func (s *shrinker) awaitsRecovery(c *candidate) bool {
	if !s.recovering(c) {
		return false
	}
	s.result.Swap.Blocked = cmp.Or(s.Memory.Swap.Blocked, s.Now)
	return s.Before(s.result.Swap.Blocked.Add(c.Group.Options.MaxProvisionTime))
}

// feasible returns the nodes that can be emptied in this order, and leaves the trial as it was.
func (s *shrinker) feasible(queue []*candidate, hints func(*cluster.Class) *trial.Hints) []*candidate {
	defer s.Model.Undo(s.Model.Mark())
	s.closeAll(queue)
	return lists.Filter(queue, func(c *candidate) bool {
		_, _, ok := s.follow(c, hints)
		return ok
	})
}

func (s *shrinker) closeAll(queue []*candidate) {
	for _, c := range queue {
		s.Model.SetClosed(c.Node.Node, true)
	}
}

// follow empties a node as its swap has planned, and returns the new placements, or changes nothing.
func (s *shrinker) follow(c *candidate, hints func(*cluster.Class) *trial.Hints) (moves []*trial.Batch, placements []*trial.Placement, ok bool) {
	if reason, _ := s.needed(c.Node); reason != "" {
		return nil, nil, false
	}
	mark := s.Model.Mark()
	result, refusal := s.Evacuate(evacuate.Options{Steered: true, Hints: hints}, c.toEmpty())
	if refusal != nil {
		s.Model.Undo(mark)
		return nil, nil, false
	}
	s.CountAsGoing(c.Node)
	return result.Moves, result.Placements, true
}

// advance begins the removals at the head of a feasible queue, as far as they may, and reserves the room for the rest.
func (s *shrinker) advance(queue []*candidate, hints func(*cluster.Class) *trial.Hints) {
	s.closeAll(queue)
	reason, message := "", ""
	for len(queue) > 0 {
		c, mark := queue[0], s.Model.Mark()
		if reason, message = s.notYet(c); reason != "" {
			break
		}
		moves, placements, ok := s.follow(c, hints)
		if ok && !s.TimersElapsed && slices.ContainsFunc(placements, func(p *trial.Placement) bool { return p.Virtual() && p.Node.ToCome() }) {
			s.Model.Undo(mark)
			reason, message = plan.KeptSpareRoom, "it is replaced once the new node for its spare room is Ready"
			break
		}
		if queue = queue[1:]; ok {
			s.start(moves, c)
		}
	}

	mark := s.Model.Mark()
	var used []*trial.Node
	for _, c := range queue {
		_, placements, _ := s.follow(c, hints)
		used = append(used, trial.NodesOf(placements)...)
		c.keep(reason, message)
		s.result.Swap.Queued = append(s.result.Swap.Queued, c.Name)
	}
	s.Model.Undo(mark)
	for _, n := range used {
		s.reserve(n)
	}
}

// reserve keeps a node, and keeps other removals from counting on its room.
func (s *shrinker) reserve(n *trial.Node) {
	if n.Index < len(s.Nodes) && s.Nodes[n.Index] == n {
		n.Awaited = true
		s.Model.SetClosed(n.Node, true)
	}
}

// steering reports whether a swap's taints leave evicted pods one node to prefer, which other drains would crowd.
func (s *shrinker) steering(c *candidate) bool {
	return len(s.result.Swap.Steered) > 0 && len(c.pods) > 0 && !slices.Contains(s.result.Swap.Steered, c.Name)
}

// forgetSteered drops the nodes that are neither draining nor about to.
func (s *shrinker) forgetSteered() {
	s.result.Swap.Steered = slices.DeleteFunc(s.result.Swap.Steered, func(name string) bool {
		n := s.Node(name)
		return n == nil || n.Drain == nil && !n.Removed && !slices.Contains(s.result.Swap.Queued, name)
	})
}
