package scaledown

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/drainability"
	"headroom.dev/headroom/pkg/planner/trial"
)

// blocked lists the candidate's pods, and says which of them may not be evicted, or what else keeps the node.
func (s *shrinker) blocked(c *candidate) (reason, message string) {
	if c.pods == nil {
		c.pods = s.evictions(c.Node)
	}
	if reason, message := s.pinned(c.pods, c.cause.name); reason != "" {
		return reason, message
	}
	block := cmp.Or(s.rules.Node(s.Model, c.Node.Node, c.cause.name), s.rules.FailedJob(c.pods, c.cause.name), s.movedTwice(c))
	// While other nodes drain, the replicas that are missing may be theirs. That is left to notYet.
	if block.Reason == "" && s.draining == 0 {
		block = s.rules.LastReady(s.Model, c.pods, c.cause.name)
	}
	return s.until(block)
}

// pinned judges each pod by itself.
func (s *shrinker) pinned(pods []*cluster.Pod, cause plan.Cause) (reason, message string) {
	for _, pod := range pods {
		if block := s.rules.Blocker(pod.Pod, cause); block.Reason != "" {
			return s.until(block)
		}
	}
	if message := s.rules.Forbidden(pods, s.draining > 0); message != "" {
		return plan.KeptPDB, message
	}
	return "", ""
}

// until asks for a pass when the block ends.
func (s *shrinker) until(block drainability.Block) (reason, message string) {
	s.WakeAt(block.Until)
	return block.Reason, block.Message
}

// exhausted says why the node's pods cannot be spared on top of those that other drains take.
func (s *shrinker) exhausted(c *candidate) (reason, message string) {
	if message := s.rules.Exhausted(c.pods); message != "" {
		return plan.KeptPDB, message
	}
	return s.until(cmp.Or(s.rules.FailedJob(c.pods, c.cause.name), s.rules.LastReady(s.Model, c.pods, c.cause.name)))
}

// recovering reports whether the node is held up by pods that have yet to turn Ready.
func (s *shrinker) recovering(c *candidate) bool {
	reason, _ := s.exhausted(c)
	return reason != "" && s.rules.Recovering(c.pods)
}

// notYet says why a node that is to go may not go now.
func (s *shrinker) notYet(c *candidate) (reason, message string) {
	if reason, message := s.waiting(c); reason != "" {
		return reason, message
	}
	if reason, message := s.exhausted(c); reason != "" {
		return reason, message
	}
	if s.steering(c) || c.alone && s.draining > 0 {
		return plan.KeptBudget, "it goes once the drains under way have ended"
	}
	if budget := s.budget(c.cause.name); len(c.pods) > 0 && s.draining >= budget {
		return plan.KeptBudget, fmt.Sprintf("the disruption budget allows %s at a time", trial.Plural(budget, "drain"))
	}
	return "", ""
}

func (s *shrinker) waiting(c *candidate) (reason, message string) {
	if c.cause.immediate {
		return "", ""
	}
	if due := c.since.Add(c.wait); s.Before(due) {
		reason = plan.KeptNotUnneededLong
		if c.cause.name == plan.CauseUnready {
			reason = plan.KeptNotUnreadyLong
		}
		return reason, "it may go at " + due.UTC().Format(time.RFC3339)
	}
	if s.awaitsTurnover(c) {
		return plan.KeptNotUnneededLong, "its pods are given time to leave by themselves, since that costs less than evicting them"
	}
	delays := s.Settings.ScaleDown
	switch {
	case s.Before(c.grew.Add(delays.DelayAfterAdd)):
		return plan.KeptCooldown, "its group grew less than delayAfterAdd ago"
	case s.Before(s.LastDelete.Add(delays.DelayAfterDelete)):
		return plan.KeptCooldown, "a node was removed less than delayAfterDelete ago"
	case s.Before(s.LastFailure.Add(delays.DelayAfterFailure)):
		return plan.KeptCooldown, "a removal failed less than delayAfterFailure ago"
	}
	return "", ""
}

// budget is how many nodes may be draining, for any cause, once one more has begun for this one.
func (s *shrinker) budget(cause plan.Cause) int {
	if _, known := s.budgets[cause]; !known {
		s.budgets[cause] = s.smallestBudget(cause)
	}
	return s.budgets[cause]
}

// smallestBudget also asks for a pass when a window opens or closes.
func (s *shrinker) smallestBudget(cause plan.Cause) int {
	members := 0
	for _, g := range s.Groups {
		members += len(g.Members)
	}
	size := func(budget config.Budget) int {
		if budget.Percent {
			return (budget.Nodes*members + 99) / 100
		}
		return budget.Nodes
	}
	smallest := math.MaxInt
	for _, budget := range s.Settings.Budgets {
		if len(budget.Causes) > 0 && !slices.Contains(budget.Causes, string(cause)) {
			continue
		}
		if budget.Next != nil {
			start := budget.Next(s.Now.Add(-budget.Duration))
			if start.IsZero() || start.After(s.Now) {
				s.WakeAt(start)
				continue
			}
			s.WakeAt(start.Add(budget.Duration))
		}
		smallest = min(smallest, size(budget))
	}
	if smallest == math.MaxInt {
		return size(config.DefaultBudget())
	}
	return smallest
}
