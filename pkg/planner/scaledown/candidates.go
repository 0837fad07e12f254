package scaledown

import (
	"fmt"
	"slices"
	"time"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/evacuate"
	"headroom.dev/headroom/pkg/planner/trial"
)

// candidate is a node that may go if what it holds fits elsewhere.
type candidate struct {
	*trial.Node
	cause *cause
	// kept is its entry in the result, until it is removed.
	kept        *plan.Kept
	utilization float64
	// since is when the node became unneeded, and wait how long it must stay so.
	since time.Time
	wait  time.Duration
	// grew is when its group last grew. What a swap of this very node orders does not count.
	grew time.Time
	// alone is true if its pods have room only while it holds up their spread, so that no other drain may run beside it.
	alone bool
	// due is true if it is unneeded and nothing holds its removal back.
	due bool
	// roomless is true if its timer runs although no room is set aside for its pods.
	roomless bool
	// emptied is true if Jobs keep it, and the round has found room for its other pods.
	emptied bool
	// pods are those to evict. They are listed on first use.
	pods []*cluster.Pod
	// harm is that of evicting them. It is set for the nodes of a search for swaps.
	harm float64
}

func (c *candidate) toEmpty() evacuate.Node {
	return evacuate.Node{Node: c.Node, Pods: c.pods, Cause: c.cause.name}
}

func (c *candidate) keep(reason, message string) { c.kept.Reason, c.kept.Message = reason, message }

// candidates gives every other node its reason for staying, and returns those that may be drained, and those that may only be steered.
func (s *shrinker) candidates() (found, busy []*candidate) {
	s.result.Kept = make([]plan.Kept, len(s.Registered()))
	for i, n := range s.Registered() {
		if n.Removed || n.Drain != nil {
			continue
		}
		kept := &s.result.Kept[i]
		if kept.Node = n.Name; n.Group != nil {
			kept.Group = n.Group.ID
		}
		if kept.Reason, kept.Message = s.ineligible(n); kept.Reason != "" {
			continue
		}
		if c := s.appraise(n, kept); c != nil && c.cause == &steered {
			busy = append(busy, c)
		} else if c != nil {
			found = append(found, c)
		}
	}
	return found, busy
}

func (s *shrinker) ineligible(n *trial.Node) (reason, message string) {
	switch {
	case n.Machine != nil && n.Machine.State == nodegroup.Interrupted:
		return plan.KeptBeingDeleted, interrupted
	case n.State == trial.Leaving:
		return plan.KeptBeingDeleted, "it is being deleted"
	case n.Group == nil:
		return plan.KeptNotAutoscaled, "it is in no autoscaled group"
	case n.State == trial.Starting:
		return plan.KeptStarting, "it has not finished starting"
	case !s.Settings.ScaleDown.Enabled && !s.givenBack.Has(n):
		return plan.KeptDisabled, "scale-down is turned off"
	case n.Protected():
		return plan.KeptAnnotation, "it has the annotation " + nodestate.ScaleDownDisabledAnnotation + " or " + nodestate.DoNotDisruptAnnotation
	case s.NoScaleDown != nil:
		return s.NoScaleDown.Reason, s.NoScaleDown.Message
	case n.Group.NoScaleDown != nil:
		return n.Group.NoScaleDown.Reason, n.Group.NoScaleDown.Message
	case n.DedicatedTo != nil:
		return evacuate.HeldBy(n.DedicatedTo)
	case n.Machine.Mark != nodegroup.MarkedByOther && s.MarkedBesides(n) != nil:
		return "OtherMachineMarked", "machine " + s.MarkedBesides(n).Name + " has the delete annotation, and would be deleted in its place"
	}
	for _, p := range n.Placements {
		if h := p.Batch.Holder; p.Live() && h != nil && h.Booking() {
			return evacuate.HeldBy(h)
		}
	}
	return s.needed(n)
}

const interrupted = "its cloud is taking it away, and Headroom does not drain it"

// isDestination reads the same whichever pass of a round finds it. Two wordings would have every group's status rewritten in turn.
const isDestination = "pods that are pending or have to move are planned onto it"

// needed says what keeps a node as the removals chosen so far leave things.
func (s *shrinker) needed(n *trial.Node) (reason, message string) {
	if n.Awaited {
		return plan.KeptDestination, "the pods of a node that is being replaced are planned onto it"
	}
	if slices.ContainsFunc(n.Placements, func(p *trial.Placement) bool { return p.Live() && p.Batch.Holder == nil }) {
		return plan.KeptDestination, isDestination
	}
	return s.keptAnyway(n)
}

// keptAnyway says why a node would stay even if it were empty.
func (s *shrinker) keptAnyway(n *trial.Node) (reason, message string) {
	if n.Group.AtMinimum() {
		return plan.KeptGroupMinimum, fmt.Sprintf("its group would fall below its minimum of %d", n.Group.Min)
	}
	if l := s.BelowMinimum(n); l != nil {
		return plan.KeptClusterMinimum, "the cluster would fall below its minimum of " + l.Resource
	}
	if s.PaidFor(n) {
		return plan.KeptPaidFor, "a commitment pays for it, so removing it would save nothing"
	}
	return "", ""
}

func (s *shrinker) evictions(n *trial.Node) []*cluster.Pod {
	pods := make([]*cluster.Pod, 0, n.MovableCount())
	for _, pod := range n.Bound() {
		if s.Model.MustMove(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}
