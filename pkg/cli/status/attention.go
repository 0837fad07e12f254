package status

import (
	"fmt"
	"slices"
	"strings"

	autoscalingv1 "headroom.dev/headroom/apis/autoscaling/v1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/offline/text"
	"headroom.dev/headroom/pkg/plan"
)

// passing are the reasons of demand that is served, is about to be, or has had its turn.
var passing = []string{
	v1alpha1.ReasonFits, v1alpha1.ReasonWaitingForNodes, v1alpha1.ReasonDelayed, v1alpha1.ReasonBookingEnded,
	v1alpha1.ReasonPreempting, v1alpha1.ReasonRunning,
	autoscalingv1.ReasonCapacityIsFound, autoscalingv1.ReasonCapacityIsProvisioned, autoscalingv1.ReasonBookingTimeExpired, autoscalingv1.ReasonBookingConsumed,
}

func failedToGo(kept v1alpha1.KeptNode) bool {
	return kept.Reason == plan.KeptDrainFailed || kept.Reason == nodegroup.ReasonStuckDeleting
}

// attention lists the gravest first: what stops everything, then real pods, groups and held room.
func (s *Status) attention() []string {
	lines := append([]string{}, s.daemons...)
	if s.inactive != "" {
		lines = append(lines, s.inactive)
	}
	lines = append(lines, s.settings...)
	for _, p := range s.Pending {
		if p.stuck(s.now) {
			lines = append(lines, fmt.Sprintf("%s %s has %s with no node (%s). See: kubectl headroom explain pod %s -n %s",
				p.Kind, s.nameOf(p.Namespace, p.Name), text.Count(p.Pods, "pod"), p.Reason, p.Example, p.Namespace))
		}
	}
	for _, f := range s.Fleets {
		if !f.Ready {
			lines = append(lines, fmt.Sprintf("NodeFleet %s buys nothing (%s).", f.Name, f.Reason))
		}
	}
	byReason := map[string][]string{}
	for _, g := range s.Groups {
		// A fleet makes other groups in place of those that it has retired.
		if g.Reason != "" && g.Reason != plan.ReasonPaused && g.Replicas < g.Max && (g.Reason != nodegroup.ReasonRetired || !s.inFleet(g)) {
			byReason[g.Reason] = append(byReason[g.Reason], g.Group[strings.LastIndex(g.Group, "/")+1:])
		}
	}
	for _, g := range s.Groups {
		if names := byReason[g.Reason]; names != nil {
			lines = append(lines, fmt.Sprintf("%s cannot grow (%s): %s.", text.Count(len(names), "group"), g.Reason, text.Some(names, 3)))
			delete(byReason, g.Reason)
		}
	}
	for _, kept := range s.undrained {
		lines = append(lines, fmt.Sprintf("Node %s stays: %s.", kept.Node, kept.Message))
	}
	for _, d := range slices.Concat(s.Buffers, s.Requests) {
		if !slices.Contains(passing, d.Reason) {
			lines = append(lines, fmt.Sprintf("%s %s has %d of %d ready (%s).", d.Kind, s.nameOf(d.Namespace, d.Name), d.Ready, d.Wanted, d.Reason))
		} else if d.Limited {
			lines = append(lines, fmt.Sprintf("%s %s is cut short by a ResourceQuota.", d.Kind, s.nameOf(d.Namespace, d.Name)))
		}
	}
	return append(lines, s.WaitTarget.attention()...)
}
