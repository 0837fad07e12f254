package scaledown

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/trial"
)

// A round examines each candidate once, and then searches for swaps. It takes one pass unless Input.Yield
// cuts that short. The next pass then skips the nodes that have had their turn, and keeps off the room that
// they count on. Every pass takes at least one step, so a round ends however often it is interrupted. A
// removal still starts only in a pass that has simulated it.

// round is the state of the round in this pass.
type round struct {
	// earlier is what the passes before this one have done.
	earlier plan.Round
	// yield is nil if the pass is to finish the round.
	yield func() bool
	// paused is true if the pass takes no step at all.
	interrupted, paused bool
	// examined is as in plan.Round, and is kept only while the pass may be interrupted. moves are the pods of the nodes found unneeded.
	examined map[string]bool
	moves    []*trial.Batch
}

// joinRound starts a round or carries on with the last plan's.
func (s *shrinker) joinRound() {
	s.round.earlier, s.round.examined = s.Memory.Round, map[string]bool{}
	if s.Yield != nil {
		growing := slices.ContainsFunc(s.Groups, func(g *trial.Group) bool { return g.Added > 0 })
		s.round.yield = func() bool { return s.Yield(growing) }
	}
	s.Work += s.round.earlier.Work
	if wake := s.round.earlier.Wake; !wake.IsZero() {
		s.WakeAt(s.Now.Add(max(wake.Sub(s.Now), 1)))
	}
	for name := range s.round.earlier.Closed {
		if n := s.Node(name); n != nil {
			s.Model.SetClosed(n.Node, true)
		}
	}
}

// interrupted reports whether the pass is to take no further step.
func (s *shrinker) interrupted() bool {
	s.round.interrupted = s.round.interrupted || s.round.yield != nil && s.round.yield()
	return s.round.interrupted
}

// leftForLater is interrupted, but lets a pass take its first step.
func (s *shrinker) leftForLater() bool { return len(s.round.examined) > 0 && s.interrupted() }

// examine gives a node its turn, and reports whether it stays only for lack of room elsewhere.
func (s *shrinker) examine(c *candidate) (stuck bool) {
	if stuck, done := s.round.earlier.Examined[c.Name]; done {
		if s.repeat(c); stuck {
			delete(s.result.UnneededSince, c.Name) // It is a swap's, which has to be found again.
		} else if _, unneeded := s.result.UnneededSince[c.Name]; unneeded {
			s.CountAsGoing(c.Node)
		}
		return stuck
	}
	if s.leftForLater() {
		s.repeat(c)
		return false
	}
	if s.round.earlier.Closed.Has(c.Name) {
		c.keep(plan.KeptDestination, isDestination)
	} else {
		stuck = !s.tryDelete(c) && lacksRoom(c.kept.Reason)
	}
	// A swap's timer is found again.
	_, timed := s.UnneededSince[c.Name]
	crowdedOut := stuck || c.kept.Reason == plan.KeptDestination
	if crowdedOut && timed && !slices.Contains(s.Memory.SwapSearch.Nodes, c.Name) && s.takeLeftover(c) {
		s.repeat(c)
		stuck = false
	}
	if s.round.yield != nil {
		s.round.examined[c.Name] = stuck
	}
	return stuck
}

// takeLeftover reports whether a node may lack room only because earlier passes have closed whole destinations. That
// is no reason to stop its timer or its steering, for as long as the room left on those would hold its load.
func (s *shrinker) takeLeftover(c *candidate) bool {
	earlier, load := &s.round.earlier, loadOn(c.Node.Node)
	if earlier.Closed.Has(c.Name) {
		load = load.Plus(trial.FreeOn(c.Node.Node), 1) // Its own room is part of what is left.
	}
	if len(earlier.Closed) == 0 || !earlier.Leftover.Holds(load) {
		return false
	}
	earlier.Leftover = earlier.Leftover.Plus(load, -1)
	return true
}

func lacksRoom(reason string) bool {
	return reason == plan.KeptNoPlace || reason == plan.KeptSpareRoom || reason == plan.KeptSpread
}

// suspendRound records how far the round has come. The stuck nodes keep their timers until its search for swaps.
func (s *shrinker) suspendRound(stuck []*candidate) {
	next := plan.Round{Examined: s.round.examined, Closed: s.round.earlier.Closed.Clone(), Leftover: s.round.earlier.Leftover, Work: s.Work, Wake: s.Wake}
	for name := range s.round.examined {
		if _, unneeded := s.result.UnneededSince[name]; unneeded {
			next.Closed.Insert(name)
		}
	}
	maps.Copy(next.Examined, s.round.earlier.Examined)
	for _, b := range s.round.moves {
		for _, n := range trial.NodesOf(b.Placements) {
			if !next.Closed.Has(n.Name) {
				next.Closed.Insert(n.Name)
				next.Leftover = next.Leftover.Plus(trial.FreeOn(n.Node), 1)
			}
		}
	}
	for _, c := range stuck {
		if _, timed := s.UnneededSince[c.Name]; timed && s.Settings.Consolidation.Replace && !c.Removed {
			s.repeat(c)
		}
	}
	s.result.Round = next
	s.WakeAt(s.Now.Add(1))
}

// suspended reports whether the round goes on in the next pass. One whose search for swaps was cut short has ended.
func (s *shrinker) suspended() bool { return s.result.Round.Examined != nil }

// Simulating thousands of drains takes far longer than the rest of a pass, and is never urgent. After
// more than freeWork, scale-down pauses in proportion, so that passes in between answer new demand at once.
const (
	freeWork     = 2000
	pausePerWork = 250 * time.Microsecond
	maxPause     = 10 * time.Second
)

// pause has the passes after a costly round leave scale-down out.
func (s *shrinker) pause() {
	if s.Work > freeWork && !s.suspended() {
		s.result.Next = s.Now.Add(min(time.Duration(s.Work)*pausePerWork, maxPause))
	}
}

// paused repeats the last plan's findings on the candidates, and starts no removal, until scale-down is due again.
func (s *shrinker) paused(candidates []*candidate) bool {
	if s.Previous == nil || len(s.Memory.Swap.Queued) > 0 || !s.Before(s.Memory.NextScaleDown) {
		return false
	}
	s.result.Next, s.round.paused = s.Memory.NextScaleDown, true
	for _, c := range candidates {
		s.repeat(c)
	}
	return true
}

// repeat gives a node the timer and the reason that it had in the last plan.
func (s *shrinker) repeat(c *candidate) {
	if since, ok := s.UnneededSince[c.Name]; ok {
		s.result.UnneededSince[c.Name] = since
	}
	c.keep(plan.KeptNotExamined, "it is examined in a few seconds")
	if s.Previous == nil {
		return
	}
	// It is in the same place unless nodes have come or gone.
	kept, i := s.Previous.Kept, c.Index
	found := i < len(kept) && kept[i].Node == c.Name
	if !found {
		i, found = slices.BinarySearchFunc(kept, c.Name, func(k plan.Kept, name string) int { return cmp.Compare(k.Node, name) })
	}
	if found {
		c.keep(kept[i].Reason, kept[i].Message)
	}
}
