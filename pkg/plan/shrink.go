package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/pkg/cluster"
)

// Simulating thousands of drains takes far longer than the rest of a pass, and is never urgent. After
// more than freeWork, scale-down rests in proportion, so that passes in between answer new demand at once.
const (
	freeWork    = 2000
	restPerWork = 250 * time.Microsecond
	maxRest     = 10 * time.Second
)

// shrinker is the scale-down part of a pass. Each node that it finds unneeded stays vacated in the
// trial, so that no two count on the same room.
type shrinker struct {
	*pass
	budgets *budgets
	// sensitive is the held room, and contested the unplaced pods, that depend on where other pods are.
	sensitive, contested []*claim
	// work counts the classes of pods that were moved.
	work    int
	landing *landing
	// stage is where rehearsals take place. Without a landing it is set on first use.
	stage     *landing
	rehearsed int
}

func (s *pass) shrink() {
	candidates := s.candidates()
	if len(candidates) == 0 || s.resting(candidates) {
		return
	}
	sh := &shrinker{pass: s, budgets: s.readBudgets()}
	sh.prepare(candidates)
	var stuck []*candidate
	for _, c := range candidates {
		if !sh.tryDelete(c) && (c.keptFor == KeptNoPlace || c.keptFor == KeptSpareRoom) {
			stuck = append(stuck, c)
		}
	}
	if s.Settings.Consolidation.Replace {
		sh.replace(stuck)
	}
	if sh.work > freeWork {
		s.plan.restUntil = s.Now.Add(min(time.Duration(sh.work)*restPerWork, maxRest))
	}
}

// resting repeats the last plan's findings on the candidates, and starts no removal, while the rest
// that it earned lasts.
func (s *pass) resting(candidates []*candidate) bool {
	if s.Previous == nil || !s.before(s.Previous.restUntil) {
		return false
	}
	s.plan.restUntil = s.Previous.restUntil
	for _, c := range candidates {
		name := c.node.Name
		if since, ok := s.UnneededSince[name]; ok {
			s.plan.UnneededSince[name] = since
		}
		c.keep(KeptNotExamined, "it is examined in a few seconds")
		if i, ok := slices.BinarySearchFunc(s.Previous.Kept, name, func(k Kept, name string) int { return cmp.Compare(k.Node, name) }); ok {
			c.keep(s.Previous.Kept[i].Reason, s.Previous.Kept[i].Message)
		}
	}
	return true
}

// prepare narrows the pools to Ready nodes, with those least likely to go first.
func (s *shrinker) prepare(candidates []*candidate) {
	isCandidate := make([]bool, len(s.sites))
	for _, c := range candidates {
		isCandidate[c.node.Index] = true
	}
	nodes := filter(s.pools.ready.Nodes(), func(node *cluster.Node) bool { return !isCandidate[node.Index] })
	for _, c := range slices.Backward(candidates) {
		if c.state == ready {
			nodes = append(nodes, c.node)
		}
	}
	s.pools = pools{ready: s.sim.NewPool(nodes), upcoming: s.sim.NewPool(nil)}
	s.contested = filter(s.pending, func(c *claim) bool { return c.short() && !s.sim.Placer(c.class).Simple() })
	s.sensitive, s.landing = s.sensitiveClaims(), s.newLanding()
	s.stage = s.landing
}

// tryDelete reports whether the node is unneeded, and removes it if its time has come.
func (s *shrinker) tryDelete(c *candidate) bool {
	if c.keep(s.needed(c.site)); c.keptFor != "" {
		return false
	}
	// With consolidation every node is a candidate, and in a full cluster this settles most.
	if c.cause == CauseConsolidated && s.obviouslyStuck(c) {
		c.keep(KeptNoPlace, "no other node has room for its pods")
		return false
	}
	if c.keep(s.blocked(c)); c.keptFor != "" {
		return false
	}
	mark := s.model.Mark()
	moves, refusal := s.evacuate([]*candidate{c}, false)
	if refusal != nil {
		s.model.Undo(mark)
		c.keep(refusal.reason, refusal.message)
		return false
	}
	s.countAsGoing(c.site)
	s.plan.UnneededSince[c.node.Name] = c.since
	if c.keep(s.notYet([]*candidate{c})); c.keptFor == "" {
		s.start(moves, c)
	}
	return true
}

func (s *shrinker) obviouslyStuck(c *candidate) bool {
	nodes := s.pools.ready.Nodes()
	for _, pod := range c.node.Bound() {
		if pod.Movable && !pod.Class.Terminating && !s.model.Expendable(pod.Class) && s.sim.Placer(pod.Class).Seek(s.pools.ready) == len(nodes) {
			return true
		}
	}
	return false
}

// blocked lists the candidate's pods, and says which of them may not be evicted.
func (s *shrinker) blocked(c *candidate) (reason, message string) {
	if c.pods == nil {
		c.pods = s.evictions(c.site)
	}
	for _, pod := range c.pods {
		if reason, message := blocker(pod.Pod, &s.Input); reason != "" {
			if reason == KeptKubeSystemPod {
				s.wakeAt(pod.CreationTimestamp.Add(systemPodGrace))
			}
			return reason, message
		}
	}
	if message := s.budgets.forbids(c.pods); message != "" {
		return KeptPDB, message
	}
	return "", ""
}

// notYet says why nodes that are to go together may not go now.
func (s *shrinker) notYet(together []*candidate) (reason, message string) {
	drains := 0
	for _, c := range together {
		if reason, message := s.waiting(c); reason != "" {
			return reason, message
		}
		if message := s.budgets.spent(c.pods); message != "" {
			return KeptPDB, message
		}
		drains += min(len(c.pods), 1)
	}
	if drains > 0 && s.budgets.draining+drains > s.budgets.nodes {
		return KeptBudget, fmt.Sprintf("the disruption budget allows %s at a time", plural(s.budgets.nodes, "drain"))
	}
	return "", ""
}

func (s *shrinker) waiting(c *candidate) (reason, message string) {
	if c.cause == CauseGivenBack {
		return "", ""
	}
	if due := c.since.Add(c.wait); s.before(due) {
		reason = KeptNotUnneededLong
		if c.cause == CauseUnready {
			reason = KeptNotUnreadyLong
		}
		return reason, "it may go at " + due.UTC().Format(time.RFC3339)
	}
	delays := s.Settings.ScaleDown
	switch {
	case s.before(c.grew.Add(delays.DelayAfterAdd)):
		return KeptCooldown, "its group grew less than delayAfterAdd ago"
	case s.before(s.LastDelete.Add(delays.DelayAfterDelete)):
		return KeptCooldown, "a node was removed less than delayAfterDelete ago"
	case s.before(s.LastFailure.Add(delays.DelayAfterFailure)):
		return KeptCooldown, "a removal failed less than delayAfterFailure ago"
	}
	return "", ""
}

// start begins the removals. From here on their pods hold the room that was found for them.
func (s *shrinker) start(moves []*claim, together ...*candidate) {
	for _, c := range together {
		s.budgets.draining += min(len(c.pods), 1)
		s.budgets.spend(c.pods)
		s.remove(c)
	}
	s.displaced = append(s.displaced, moves...)
}

func (s *pass) remove(c *candidate) {
	c.removed = true
	evictions := make([]*corev1.Pod, len(c.pods))
	for i, pod := range c.pods {
		evictions[i] = pod.Pod
	}
	s.plan.Removals = append(s.plan.Removals, Removal{
		Node: c.node.Name, Group: c.group.ID, Machine: c.machine.Name, Cause: c.cause, Evictions: evictions, Utilization: c.utilization,
	})
}
