// Package scaledown chooses the nodes to remove, and gives every other its reason for staying.
package scaledown

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/allocate"
	"headroom.dev/headroom/pkg/planner/drainability"
	"headroom.dev/headroom/pkg/planner/evacuate"
	"headroom.dev/headroom/pkg/planner/scaleup"
	"headroom.dev/headroom/pkg/planner/trial"
)

// Result is scale-down's part of a plan.
type Result struct {
	Removals      []plan.Removal
	Kept          []plan.Kept
	UnneededSince map[string]time.Time
	Renewals      []plan.Renewal
	// Moves are the pods of the removals, with the room that was found for them.
	Moves []*trial.Batch
	// TaintsInPlace is true if all the Avoided nodes have their taint already.
	Avoided, Spared []string
	TaintsInPlace   bool
	// Next is when scale-down is next simulated.
	Next time.Time
	// Swap has the nodes that are queued or steered.
	Swap       plan.Swap
	SwapSearch plan.SwapSearch
	// Unneeded are the nodes that steering is to empty, the first to go first.
	Unneeded []string
	// Roomy are the nodes that it keeps emptier than others, for the spare room on them.
	Roomy []string
	// Repeated is true if the pass has not finished a round, so that steering keeps to the last one's choice.
	Repeated bool
	// Steered and Resting are as in plan.Memory.
	Steered []plan.Steered
	Resting map[plan.Steered]time.Time
	Moved   plan.Moves
	// Round is zero unless this pass was interrupted.
	Round plan.Round
}

// shrinker keeps each node that it finds unneeded vacated in the trial, so that no two count on the same room.
type shrinker struct {
	*evacuate.Evacuator
	result    Result
	givenBack sets.Set[*trial.Node]
	// unserved are the pending pods and the bookings that have found no room.
	unserved []*trial.Batch
	// empty are the candidates that have no pod to move.
	empty []*candidate
	// podCost is what an average pod costs per hour. It is set on first use.
	podCost float64
	rules   *drainability.Rules
	// budgets has the answers of budget, and draining is how many non-empty nodes drain.
	budgets  map[plan.Cause]int
	draining int
	// repelled has the answers of repelledEverywhere.
	repelled map[*cluster.Class]bool
	// renewals are the nodes that are due.
	renewals []*renewal
	round    round
}

// Run starts from the trial as allocation left it.
func Run(buyer scaleup.Buyer, allocation allocate.Result) Result {
	// The expanders and balancing say where growth should go. A replacement is about price alone.
	s := &shrinker{Evacuator: &evacuate.Evacuator{Buyer: buyer.CheapestOnly()}, givenBack: allocation.GivenBack, unserved: unserved(allocation)}
	s.repelled, s.budgets = map[*cluster.Class]bool{}, map[plan.Cause]int{}
	if !s.Settings.Consolidation.Replace {
		s.Memory.SwapSearch = plan.SwapSearch{}
	}
	if s.Previous == nil {
		s.recallSteering()
	}
	s.result.SwapSearch = s.Memory.SwapSearch
	s.result.UnneededSince = map[string]time.Time{}
	for _, n := range allocation.Reclaimed {
		s.remove(n, plan.CauseLimit, nil, 0)
	}
	s.renew(allocation)
	s.result.Swap.Steered = slices.Clone(s.Memory.Swap.Steered)
	candidates, busy := s.candidates()
	if len(candidates)+len(busy) > 0 && !s.paused(candidates) {
		s.sortCandidates(candidates)
		s.sortCandidates(busy)
		s.prepare(slices.Concat(candidates, busy), allocation)
		s.resume(candidates)
		s.forgetSteered()
		s.shrink(lists.Filter(candidates, func(c *candidate) bool { return c.cause != &queued }))
		s.steer(slices.Concat(candidates, busy))
		s.pause()
	} else {
		s.keepSteering(slices.Concat(candidates, busy))
	}
	s.result.Moved, s.result.Repeated = s.recordMoves(), s.round.paused || s.suspended()
	s.forgetSteered()
	s.reportRenewals()
	s.steerDue()
	s.markSteered()
	s.result.TaintsInPlace = s.chooseAvoided()
	s.result.Kept = slices.DeleteFunc(s.result.Kept, func(k plan.Kept) bool { return k.Node == "" })
	return s.result
}

func unserved(allocation allocate.Result) []*trial.Batch {
	batches := slices.Clip(allocation.Pending)
	for i := range allocation.Sets {
		if set := &allocation.Sets[i]; set.Booking() && set.Active() {
			batches = append(batches, set.Batches...)
		}
	}
	return lists.Filter(batches, func(b *trial.Batch) bool { return b.Short() && b.MayBuy })
}

func (s *shrinker) shrink(candidates []*candidate) {
	s.joinRound()
	busy := slices.IndexFunc(candidates, func(c *candidate) bool { return c.MovableCount() > 0 })
	if busy < 0 {
		busy = len(candidates)
	}
	kept := func(c *candidate) bool { return slices.Contains(s.Memory.SwapSearch.Empty, c.Name) }
	s.empty, s.result.SwapSearch.Empty = slices.DeleteFunc(slices.Clone(candidates[:busy]), kept), nil
	stuck := s.deleteEach(s.empty)
	// A search that sees all nodes can aim at the fleet to end with, so that no pod is moved to a node that goes next.
	rest := candidates[busy:]
	search := s.Settings.Consolidation.Replace && s.swapSearchDue()
	whole := search && !s.Changing() && len(stuck)+len(rest) <= maxReplaced && !s.round.interrupted
	if whole {
		s.round.yield = nil // So few nodes take little time.
	}
	if whole && s.replace(slices.Concat(stuck, rest), true) {
		rest = lists.Filter(rest, func(c *candidate) bool {
			_, taken := s.result.UnneededSince[c.Name]
			return !taken
		})
	}
	stuck = append(stuck, s.deleteEach(rest)...)
	if search && !whole && !s.leftForLater() {
		s.replace(stuck, false)
	} else if !search {
		s.repeatSwaps(stuck)
	}
	s.examineKept(lists.Filter(candidates[:busy], kept), search)
	// Empty nodes go last, since a swap may have found a use for them.
	s.start(nil, lists.Filter(candidates[:busy], func(c *candidate) bool { return c.due && c.kept.Reason == "" })...)
	// A search for swaps that had a pass to itself is not tried again.
	if s.round.interrupted && len(s.round.examined) > 0 {
		s.suspendRound(stuck)
	}
}

// count reads the drains under way and the held room, once.
func (s *shrinker) count(allocation allocate.Result) {
	if s.rules != nil {
		return
	}
	s.rules = drainability.New(&s.Input)
	s.draining = len(lists.Filter(s.Leaving, func(l plan.Leaving) bool { return l.Drain }))
	for _, b := range allocation.Displaced {
		s.rules.Spend(b.Pods)
	}
	s.Prepare(allocation, s.rules)
}

// prepare narrows the scope to Ready nodes, with those least likely to go first.
func (s *shrinker) prepare(candidates []*candidate, allocation allocate.Result) {
	s.count(allocation)
	isCandidate := make([]bool, len(s.Nodes))
	for _, c := range candidates {
		isCandidate[c.Index] = true
	}
	nodes := slices.DeleteFunc(slices.Clone(s.Everywhere.Ready.Nodes()), func(node *cluster.Node) bool { return isCandidate[node.Index] })
	for _, c := range slices.Backward(candidates) {
		if c.IsReady() {
			nodes = append(nodes, c.Node.Node)
		}
	}
	// Pods that were moved onto a node which is renewed once its Jobs end would be moved again.
	renewedSoon := sets.New[*cluster.Node]()
	for _, c := range s.renewals {
		if c.kept.Reason == plan.KeptRunningJob {
			renewedSoon.Insert(c.Node.Node)
		}
	}
	s.NewDestinations(slices.DeleteFunc(nodes, renewedSoon.Has), s.AvoidDue)
}

// start begins the removals. From here on their pods hold the room that was found for them.
func (s *shrinker) start(moves []*trial.Batch, together ...*candidate) {
	for _, c := range together {
		s.draining += min(len(c.pods), 1)
		s.rules.Spend(c.pods)
		*c.kept = plan.Kept{}
		s.remove(c.Node, c.cause.name, c.pods, c.utilization)
	}
	s.result.Moves = append(s.result.Moves, moves...)
}

func (s *shrinker) remove(n *trial.Node, cause plan.Cause, pods []*cluster.Pod, utilization float64) {
	n.Removed = true
	evictions := make([]*corev1.Pod, len(pods))
	for i, pod := range pods {
		evictions[i] = pod.Pod
	}
	s.result.Removals = append(s.result.Removals, plan.Removal{
		Node: n.Name, Group: n.Group.ID, Machine: n.Machine.Name, Cause: cause, Evictions: evictions, Utilization: utilization,
	})
}
