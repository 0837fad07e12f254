package scaledown

import (
	"slices"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/evacuate"
	"headroom.dev/headroom/pkg/planner/trial"
)

// chooseAvoided lists the nodes to taint, and reports whether those that a drain depends on are. While pods are
// being evicted those are the nodes that hold spare room, and those that are next to go, which spares a pod a second eviction.
func (s *shrinker) chooseAvoided() bool {
	draining := slices.ContainsFunc(s.Leaving, func(l plan.Leaving) bool { return l.Drain }) ||
		slices.ContainsFunc(s.result.Removals, func(r plan.Removal) bool { return len(r.Evictions) > 0 })
	inPlace := s.taintDue(draining)
	s.taintSteered(draining || len(s.result.Swap.Steered) > 0)
	defer func() { s.result.Avoided = slices.Compact(slices.Sorted(slices.Values(s.result.Avoided))) }()
	// The taints of a steered swap are chosen pod by pod, after this stage.
	if !draining || len(s.result.Swap.Steered) > 0 {
		return true
	}
	inPlace = inPlace && !slices.ContainsFunc(s.Registered(), (*trial.Node).HasSpareRoomTaint)
	unneeded := func(n *trial.Node) bool {
		_, ok := s.result.UnneededSince[n.Name]
		return ok && !n.Removed && !n.HoldsRoom()
	}
	nodes := slices.Concat(s.EmptiestFirst((*trial.Node).HoldsRoom), s.EmptiestFirst(unneeded))
	for _, n := range nodes[:min(len(nodes), evacuate.MaxAvoided)] {
		s.result.Avoided = append(s.result.Avoided, n.Name)
		inPlace = inPlace && nodestate.HasTaint(n.Object(), v1alpha1.AvoidTaint)
	}
	return inPlace
}

// taintDue keeps evicted pods off the nodes that are due, where they would only be evicted again. Between
// the drains of a roll those nodes keep their taint, and only a few get theirs in one pass.
func (s *shrinker) taintDue(draining bool) (inPlace bool) {
	missing := 0
	for _, c := range s.renewals {
		avoid := s.AvoidDue || draining && c.kept.Reason == plan.KeptRunningJob
		if !avoid || !c.IsReady() || c.Removed {
			continue
		}
		if !nodestate.HasTaint(c.Object(), v1alpha1.AvoidTaint) {
			if missing++; !draining || missing > evacuate.MaxAvoided {
				continue
			}
		}
		s.result.Avoided = append(s.result.Avoided, c.Name)
	}
	return missing == 0 || !draining
}
