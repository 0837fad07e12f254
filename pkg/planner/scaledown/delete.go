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

// deleteEach returns the nodes that stay only for lack of room elsewhere.
func (s *shrinker) deleteEach(candidates []*candidate) []*candidate {
	return lists.Filter(candidates, s.examine)
}

// tryDelete reports whether the node is unneeded, and removes it if its time has come.
func (s *shrinker) tryDelete(c *candidate) bool {
	moves, refusal := s.delete(c)
	if refusal != nil {
		switch c.keep(refusal.Reason, refusal.Message); refusal.Reason {
		case plan.KeptRunningJob:
			s.steerPastJobs(c)
		case plan.KeptPDB, plan.KeptSingleReplica:
			s.keepTimer(c)
		}
		return false
	}
	s.result.UnneededSince[c.Name], s.round.moves = c.since, append(s.round.moves, moves...)
	c.keep(s.notYet(c))
	if c.due = c.kept.Reason == ""; c.due && c.MovableCount() > 0 {
		s.start(moves, c)
	}
	return true
}

// keepTimer lets a node's timer run while a new replica turns Ready. Each scale-out would else start it again. The
// room is left to other nodes meanwhile, since that replica may never be Ready.
func (s *shrinker) keepTimer(c *candidate) {
	if _, timed := s.UnneededSince[c.Name]; !timed || !s.recovering(c) {
		return
	}
	defer s.Model.Undo(s.Model.Mark())
	if s.tryEmptying(c) {
		s.result.UnneededSince[c.Name], c.roomless = c.since, true
	}
}

var nowhereToGo = &plan.Shortfall{Reason: plan.KeptNoPlace, Message: "no other node has room for its pods"}

// delete empties a node onto those that stay, or changes nothing.
func (s *shrinker) delete(c *candidate) ([]*trial.Batch, *plan.Shortfall) {
	reason, message := s.needed(c.Node)
	// With consolidation every node is a candidate, and in a full cluster this answers for most.
	if reason == "" && (s.obviouslyStuck(c) || s.Changing() && !s.roughlyFits(c)) && c.cause.name == plan.CauseConsolidated {
		return nil, nowhereToGo
	}
	if reason == "" {
		reason, message = s.blocked(c)
	}
	if reason != "" {
		return nil, &plan.Shortfall{Reason: reason, Message: message}
	}
	if i := slices.IndexFunc(c.pods, s.repelledEverywhere); i >= 0 {
		return nil, evacuate.NoRoomFor(c.pods[i])
	}
	mark := s.Model.Mark()
	result, refusal := s.Evacuate(evacuate.Options{}, c.toEmpty())
	if c.alone = false; refusal != nil {
		s.Model.Undo(mark)
		if c.alone = refusal.Reason == plan.KeptNoPlace && s.SurgesForSpread(c.pods); c.alone {
			result, refusal = s.Evacuate(evacuate.Options{AfterRemoval: true}, c.toEmpty())
		}
	}
	if refusal != nil {
		s.Model.Undo(mark)
		c.alone = false
		return nil, refusal
	}
	s.CountAsGoing(c.Node)
	return result.Moves, nil
}

// obviouslyStuck reports whether a pod that will not end by itself fits no node. It also moves the pool's cursors, which an evacuation that is undone would not.
func (s *shrinker) obviouslyStuck(c *candidate) bool {
	nodes := s.Ready.Nodes()
	for _, pod := range c.Bound() {
		if s.Model.MustMove(pod) && s.Sim.Placer(pod.Class.Unbound()).Seek(s.Ready) == len(nodes) && !ends(pod) {
			return true
		}
	}
	return false
}

// maxEstimated bounds the nodes that roughlyFits reads for each candidate. A larger cluster nearly always has the room.
const maxEstimated = 256

// roughlyFits tries first fit on CPU and memory alone. It spares most of the simulations that would fail, and now
// and then one that would not, so it is for choices that are soon made again.
func (s *shrinker) roughlyFits(c *candidate) bool {
	if len(s.Ready.Nodes()) > maxEstimated {
		return true
	}
	free, pods := make([]plan.Size, 0, maxEstimated), make([]plan.Size, 0, 64)
	for _, node := range s.Ready.Nodes() {
		if node != c.Node.Node && node.Open() {
			free = append(free, trial.FreeOn(node))
		}
	}
	for _, pod := range c.Bound() {
		if s.Model.MustMove(pod) && !ends(pod) {
			pods = append(pods, plan.SizeOf(&pod.Class.Requests))
		}
	}
	slices.SortFunc(pods, func(a, b plan.Size) int { return cmp.Compare(b.Value(), a.Value()) })
	for _, pod := range pods {
		i := slices.IndexFunc(free, func(f plan.Size) bool { return f.Holds(pod) })
		if i < 0 {
			return false
		}
		free[i] = free[i].Plus(pod, -1)
	}
	return true
}

// repelledEverywhere answers at once for a workload that has a pod on every node that suits it. Each
// of those nodes would else be vacated in vain.
func (s *shrinker) repelledEverywhere(pod *cluster.Pod) bool {
	class := pod.Class.Unbound()
	if !class.Repels() {
		return false
	}
	repelled, known := s.repelled[class]
	if !known {
		placer := s.Sim.Placer(class)
		repelled = !slices.ContainsFunc(s.Ready.Nodes(), func(node *cluster.Node) bool {
			return node.Open() && !placer.Repelled(node) && placer.Suits(node)
		})
		s.repelled[class] = repelled
		s.Model.OnUndo(func() { delete(s.repelled, class) })
	}
	return repelled
}
