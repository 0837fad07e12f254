package scaledown

import (
	"math"
	"slices"
	"time"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/evacuate"
	"headroom.dev/headroom/pkg/planner/trial"
)

const (
	// maxReplaced bounds the nodes in one swap, and maxClimb the steps of the search for them.
	maxReplaced = 32
	maxClimb    = 4
	// maxUnsteered bounds a swap whose pods land wherever their scheduler likes.
	maxUnsteered = 6
	// maxQuoted bounds the pods of the swaps that one search simulates, but for single nodes, and
	// maxSingles bounds those.
	maxQuoted  = 2000
	maxQuotes  = 8
	maxSingles = 32
	// changingQuotes replaces both while demand keeps changing, when the next search is never far off.
	changingQuotes = 3
	// patience is how many times consolidation.after a node waits for a better swap or a steady load.
	patience = 3
	// quoteWork is what packing a class of pods counts for, where fitting it counts for one.
	quoteWork = 50
	// changingSavingPerPod is what a swap must save for each pod that it evicts while demand keeps changing, as a
	// share of what an average pod costs.
	changingSavingPerPod = 0.8
	// evictionWeight makes evictions count for more when swaps are compared than when one is judged alone.
	evictionWeight = 1.5
)

// swap is some nodes, the new ones that would replace them, and where all that they hold would go.
type swap struct {
	old     []*candidate
	orders  []*trial.Group
	price   float64
	steered bool
	targets []target
}

// target is pods on a node that exists, or else on one of a swap's orders.
type target struct {
	class        *cluster.Class
	node         *trial.Node
	order, count int
}

// replaceable reports whether a swap may take the node, as the removals chosen so far leave things.
func (s *shrinker) replaceable(c *candidate) bool {
	reason, _ := s.needed(c.Node)
	return reason == "" && c.IsReady() && c.Open() && !c.Removed && !c.Empty()
}

// replace swaps some of the nodes for cheaper ones, again and again while the budget lasts. With orDelete,
// it does nothing if deleting nodes one by one would gain as much. It reports whether it found a swap.
func (s *shrinker) replace(candidates []*candidate, orDelete bool) (found bool) {
	s.result.SwapSearch = plan.SwapSearch{At: s.Now}
	// Only as many timers run as there are drains to follow them.
	for taken := 0; taken < s.budget(plan.CauseReplaced) && len(s.result.Swap.Queued)+len(s.result.Swap.Steered) == 0; {
		e := s.newEstimator(s.withRunningTimers(lists.Filter(candidates, s.replaceable)))
		toBeat := math.Inf(-1)
		if orDelete {
			if deleted := s.deletable(candidates); len(deleted) > 0 {
				toBeat = e.gain(deleted, 0)
			}
		}
		swaps := e.search(toBeat, maxReplaced)
		i := slices.IndexFunc(swaps, s.begin)
		if i < 0 && len(swaps) > 0 {
			// They would work only all at once, as when pods that must stay together would change zones.
			swaps = e.search(toBeat, 1)
			i = slices.IndexFunc(swaps, s.begin)
		}
		if i < 0 {
			break
		}
		for _, c := range swaps[i].old {
			s.result.SwapSearch.Nodes = append(s.result.SwapSearch.Nodes, c.Name)
		}
		found, orDelete, taken = true, false, taken+len(swaps[i].old)
		if swaps[i].steered || s.interrupted() {
			break
		}
	}
	return found
}

// swapSearchDue reports whether this pass is to search. That takes long, and while pods keep changing each
// pass would have to start over, so it is then done once in each consolidation.after.
func (s *shrinker) swapSearchDue() bool {
	return !s.Changing() || !s.Before(s.Memory.SwapSearch.At.Add(s.Settings.Consolidation.After))
}

// repeatSwaps keeps the timers of the nodes that the last search would swap.
func (s *shrinker) repeatSwaps(stuck []*candidate) {
	for _, c := range stuck {
		if slices.Contains(s.Memory.SwapSearch.Nodes, c.Name) {
			s.repeat(c)
		}
	}
}

// withRunningTimers keeps a search from waiting for ever while the best swap keeps taking in new nodes.
func (s *shrinker) withRunningTimers(candidates []*candidate) []*candidate {
	if s.Settings.Consolidation.After > 0 && !s.TimersElapsed && slices.ContainsFunc(candidates, s.waited(patience)) {
		return lists.Filter(candidates, s.waited(1))
	}
	return candidates
}

// waited returns whether a node has been unneeded for so many times consolidation.after.
func (s *shrinker) waited(times int) func(*candidate) bool {
	return func(c *candidate) bool {
		return !c.since.Add(time.Duration(times) * s.Settings.Consolidation.After).After(s.Now)
	}
}

// deletable returns the nodes that could be deleted one by one, and leaves the trial as it was.
func (s *shrinker) deletable(candidates []*candidate) []*candidate {
	defer s.RestoreBounds()()
	defer s.Model.Undo(s.Model.Mark())
	return lists.Filter(candidates, func(c *candidate) bool {
		_, refusal := s.delete(c)
		return refusal == nil
	})
}

// quote returns nil unless swapping the nodes would pay. It leaves the trial as it was.
func (s *shrinker) quote(together []*candidate, steered bool) *swap {
	defer s.RestoreBounds()()
	defer s.Model.Undo(s.Model.Mark())
	sw, before := &swap{old: together, steered: steered}, 0.0
	var old []evacuate.Node
	for _, c := range together {
		if reason, _ := s.needed(c.Node); reason != "" {
			return nil
		}
		s.CountAsGoing(c.Node)
		old, before = append(old, c.toEmpty()), before+c.Price()
	}
	result, refusal := s.Evacuate(evacuate.Options{Buy: true, Steered: steered}, old...)
	if s.Work += quoteWork * len(result.Moves); refusal != nil {
		return nil
	}
	fresh := s.ToCome.Nodes()
	var ordered []*trial.Node
	for _, node := range fresh {
		n := s.Nodes[node.Index]
		// Pods are not evicted on the chance that a node will turn out large enough.
		if n.Unproven || n.Empty() {
			return nil
		}
		sw.orders, ordered = append(sw.orders, n.Group), append(ordered, n)
	}
	sw.price = s.PriceOf(ordered)
	for _, p := range result.Placements {
		sw.targets = append(sw.targets, target{p.Batch.Class, p.Node, slices.Index(fresh, p.Node.Node), p.Count})
	}
	if !s.Pays(before, sw.price) {
		return nil
	}
	return sw
}

// begin orders a swap's nodes and queues the old ones if its time has come, and otherwise keeps others
// off its nodes. It reports false if they cannot be drained one after another.
func (s *shrinker) begin(sw *swap) bool {
	// No other removal may count on the new nodes.
	defer func() { s.ToCome = s.Sim.NewPool(nil) }()
	mark := s.Model.Mark()
	fresh, hints := s.order(sw)
	hintsFor := func(class *cluster.Class) *trial.Hints { return hints[class] }
	if len(s.feasible(sw.old, hintsFor)) < len(sw.old) {
		s.Model.Undo(mark)
		return false
	}
	for _, c := range sw.old {
		if len(sw.orders) > 0 {
			c.cause, c.wait = &replaced, s.Settings.Consolidation.After
		}
		s.result.UnneededSince[c.Name] = c.since
	}
	reason, message := s.swapNotYet(sw)
	if reason != "" {
		s.keepEmptyFor(sw, false)
	} else if s.roomIsComing(sw) || s.keepEmptyFor(sw, true) {
		reason, message = plan.KeptNotExamined, "its pods may fit a node that is empty or on its way"
	}
	if reason != "" {
		s.Model.Undo(mark)
		for _, c := range sw.old {
			c.keep(reason, message)
			s.Model.SetClosed(c.Node.Node, true)
		}
		for _, t := range sw.targets {
			s.reserve(t.node)
		}
		for _, n := range fresh {
			s.reserve(n)
		}
		return true
	}
	for class, h := range hints {
		s.Promised[class] = append(s.Promised[class], *h...)
	}
	for _, c := range sw.old {
		if sw.steered && len(c.pods) > 0 {
			s.result.Swap.Steered = append(s.result.Swap.Steered, c.Name)
		}
	}
	s.advance(sw.old, hintsFor)
	return true
}

// order returns the swap's nodes to come, and where its pods are to go.
func (s *shrinker) order(sw *swap) (fresh []*trial.Node, hints map[*cluster.Class]*trial.Hints) {
	for _, g := range sw.orders {
		fresh = append(fresh, s.nodeToCome(g, fresh))
	}
	hints = map[*cluster.Class]*trial.Hints{}
	for _, t := range sw.targets {
		if t.order >= 0 {
			t.node = fresh[t.order]
		}
		if hints[t.class] == nil {
			hints[t.class] = &trial.Hints{}
		}
		*hints[t.class] = append(*hints[t.class], trial.Hint{Node: t.node, Count: t.count})
	}
	return fresh, hints
}

// swapNotYet asks for all the nodes' timers and PDBs, but for only one drain of the budget: the rest can follow.
func (s *shrinker) swapNotYet(sw *swap) (reason, message string) {
	for _, c := range sw.old {
		if reason, message := s.notYet(c); reason != "" {
			return reason, message
		}
	}
	// The best fleet for a load that is still falling would be swapped again at once.
	if !slices.ContainsFunc(sw.old, s.waited(patience)) && s.Before(s.Fell().Add(s.Settings.Consolidation.After)) {
		return plan.KeptNotUnneededLong, "it is replaced once the number of pods has stopped falling"
	}
	if sw.steered && s.draining > 0 {
		return plan.KeptBudget, "it is replaced once the drains under way have ended"
	}
	return "", ""
}
