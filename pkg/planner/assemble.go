package planner

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/allocate"
	"headroom.dev/headroom/pkg/planner/scaledown"
	"headroom.dev/headroom/pkg/planner/trial"
)

type reporter struct {
	*trial.Trial
	plan *plan.Plan
}

// assemble changes nothing in the trial.
func assemble(t *trial.Trial, allocation allocate.Result, down scaledown.Result) *plan.Plan {
	p := &plan.Plan{Usage: t.Usage, Removals: down.Removals, Kept: down.Kept, UnneededSince: down.UnneededSince, Avoided: down.Avoided, Spared: down.Spared, Wake: t.Wake}
	p.Renewals = down.Renewals
	s := &reporter{t, p}
	for _, g := range t.Groups {
		if g.Added > 0 {
			p.ScaleUps = append(p.ScaleUps, plan.ScaleUp{Group: g.ID, From: g.Replicas, To: g.Size()})
		}
		if count := s.surplus(g); count > 0 {
			p.Surplus = append(p.Surplus, plan.Surplus{Group: g.ID, Count: count})
		}
	}
	moves := slices.Concat(allocation.Displaced, down.Moves)
	s.reportSets(slices.Clone(allocation.Sets))
	s.reportPods(allocation.Pending)
	s.reportDrains(moves, down.TaintsInPlace)
	p.Memory = s.remember(slices.Concat(allocation.Pending, moves), down)
	p.Memory.Refusals = allocation.Refusals
	return p
}

// surplus is how many of the machines that Headroom ordered are wanted by nothing.
func (s *reporter) surplus(g *trial.Group) int {
	if s.NoScaleDown != nil || g.NoScaleDown != nil || g.Added > 0 {
		return 0
	}
	// After a restart nothing says which machines the rest of a swap is waiting for, and they would be bought again.
	if len(s.Memory.Swap.Queued)+len(s.Memory.Swap.Steered) == 0 && slices.ContainsFunc(s.Leaving, func(l plan.Leaving) bool { return l.Replace && l.Drain }) {
		return 0
	}
	unwanted := lists.Filter(g.Coming, func(n *trial.Node) bool { return n.Empty() && !n.Awaited })
	return min(len(unwanted), g.Ordered, g.Removable)
}

func (s *reporter) reportSets(all []allocate.Set) {
	p := s.plan
	concluded := make(map[*v1alpha1.VirtualPodSet]*v1alpha1.VirtualPodSet, len(all))
	for i := range all {
		set := &all[i]
		obj := s.conclude(set)
		concluded[set.VirtualPodSet] = obj
		row := plan.Demand{
			Kind: set.Spec.Source.Kind, Namespace: set.Namespace, Name: set.Spec.Source.Name, Set: obj,
			Wanted: int(obj.Status.Wanted), Ready: int(obj.Status.Ready), Upcoming: int(obj.Status.Upcoming), Unplaced: int(obj.Status.Unplaced),
			Triggered: triggered(set.Placements()), Cost: cost(set),
		}
		if ready := meta.FindStatusCondition(obj.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
			row.Reason, row.Message = ready.Reason, ready.Message
		}
		if set.Shortfall != nil {
			row.Verdicts, row.Domains = set.Shortfall.Verdicts, set.Shortfall.Domains
		}
		p.Demand = append(p.Demand, row)
		s.reportHolds(set, obj)
		s.reportPreemption(set, obj)
	}
	for _, obj := range s.Sets {
		p.Sets = append(p.Sets, concluded[obj])
	}
}

func (s *reporter) reportHolds(set *allocate.Set, obj *v1alpha1.VirtualPodSet) {
	p := s.plan
	for _, placement := range obj.Status.Placements {
		if placement.Node != "" {
			p.Holds = append(p.Holds, hold.Hold{
				Set: obj, PodSet: int(placement.PodSet), Node: placement.Node, Count: int(placement.Count),
				Priority: set.Priority, Enforced: set.Enforced(),
			})
		}
	}
	for _, n := range set.Dedicated {
		// The taint would keep out the daemons that have not landed yet.
		if set.Spec.Exclusive && n.IsReady() && (!n.AwaitsDaemons || set.Labeled(n)) {
			s.close(n, set)
		}
	}
}

func (s *reporter) close(n *trial.Node, set *allocate.Set) {
	if s.plan.Exclusive == nil {
		s.plan.Exclusive = map[string]string{}
	}
	s.plan.Exclusive[n.Name] = set.Label()
}

// reportPreemption keeps each of a PodGroup's nodes closed from before its victims go until its members are there.
func (s *reporter) reportPreemption(set *allocate.Set, obj *v1alpha1.VirtualPodSet) {
	if !set.Gang() {
		return
	}
	preemption := plan.Preemption{Set: obj, Due: len(obj.Status.Victims) > 0}
	for _, n := range set.Nodes() {
		if len(obj.Status.Victims) > 0 || set.Closes(n) {
			s.close(n, set)
		}
		preemption.Due = preemption.Due && set.Closes(n)
	}
	for _, pod := range set.Victims {
		if pod.DeletionTimestamp == nil {
			preemption.Victims = append(preemption.Victims, pod.Pod)
		}
	}
	if len(preemption.Victims) > 0 && !s.Settings.Paused {
		s.plan.Preemptions = append(s.plan.Preemptions, preemption)
	}
}

func triggered(placements []*trial.Placement) map[nodegroup.ID]int {
	pods := map[nodegroup.ID]int{}
	for _, p := range placements {
		if p.Live() && p.Node.State == trial.Planned {
			pods[p.Node.Group.ID] += p.Count
		}
	}
	return pods
}

func (s *reporter) reportDrains(moves []*trial.Batch, tainted bool) {
	drains := map[*trial.Node]*plan.Drain{}
	for _, n := range s.Registered() {
		if n.Drain != nil {
			drains[n] = &plan.Drain{Node: n.Name, RoomReady: true}
			switch {
			case s.Settings.Paused:
				drains[n] = &plan.Drain{Node: n.Name, Stuck: plan.MessagePaused}
			case n.Reopened != nil:
				drains[n] = &plan.Drain{Node: n.Name, Stuck: plan.MessageNeeded}
			case n.Drain.Renewal && n.Due == "":
				drains[n].Stuck = "the node is no longer due for renewal"
			}
		}
	}
	for _, b := range moves {
		for _, placement := range trial.Stored(b) {
			if placement.Node != "" {
				s.plan.Moves = append(s.plan.Moves, hold.Move{Pod: b.Pods[0].Pod, Node: placement.Node, Count: int(placement.Count)})
			}
		}
		drain := drains[b.From]
		if drain == nil || s.Settings.Paused {
			continue
		}
		drain.RoomReady = drain.RoomReady && b.OnReady() == b.Want && (tainted || !b.OtherScheduler())
		if b.Short() {
			pod := b.Pods[b.Placed]
			drain.Stuck = fmt.Sprintf("pod %s/%s has nowhere to go: %s", pod.Namespace, pod.Name, b.Shortfall.Message)
		}
	}
	for _, drain := range drains {
		s.plan.Drains = append(s.plan.Drains, *drain)
	}
	slices.SortFunc(s.plan.Drains, func(a, b plan.Drain) int { return cmp.Compare(a.Node, b.Node) })
}
