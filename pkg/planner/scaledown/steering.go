package scaledown

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/drainability"
	"headroom.dev/headroom/pkg/planner/evacuate"
	"headroom.dev/headroom/pkg/planner/trial"
	"headroom.dev/headroom/pkg/simulator"
)

// A working day replaces most pods anyway. Steering chooses early which nodes should go, and has that turnover
// empty them: it evicts nothing, so it may take nodes that are too busy to drain, or whose pods may not be
// evicted. The choice is made anew in every round, so a node is given back as soon as its room is needed.

const (
	// maxSteered bounds the nodes that are emptied at once, and with that the writes to nodes and pods.
	maxSteered = 64
	// A round tries only so many nodes in vain, the most promising first. One group's must leave the others a turn.
	maxFailures, maxFailuresPerGroup = 24, 8
)

// steer lists the nodes that the cluster can do without. It starts from the trial as the round has left it.
func (s *shrinker) steer(candidates []*candidate) {
	if !s.Settings.ScaleDown.Steering {
		return
	}
	if s.suspended() {
		s.keepSteering(candidates)
		return
	}
	// Spare room stays where it is until the node can really go.
	defer s.Model.Undo(s.Model.Mark())
	var others []*candidate
	for _, c := range candidates {
		_, timed := s.result.UnneededSince[c.Name]
		unneeded := timed && !c.roomless || c.emptied || s.staysSteered(c)
		if unneeded && c.IsReady() && !c.Removed && len(s.result.Unneeded) < maxSteered {
			s.result.Unneeded = append(s.result.Unneeded, c.Name)
		} else if !unneeded && c.IsReady() && c.Open() && !s.round.earlier.Closed.Has(c.Name) {
			others = append(others, c)
		}
	}
	// A node that cannot be drained may well stay, so other pods had best go there while any other node can be emptied.
	failures, ofGroup := 0, map[*trial.Group]int{}
	for _, last := range []bool{false, true} {
		others = lists.Filter(others, func(c *candidate) bool {
			switch {
			case failures == maxFailures || ofGroup[c.Group] == maxFailuresPerGroup || len(s.result.Unneeded) == maxSteered || !s.mayEmpty(c):
			case !last && (s.isPinned(c) || s.namedByAPod(c)):
				return true
			case s.tryEmptying(c):
				s.CountAsGoing(c.Node)
				s.result.Unneeded = append(s.result.Unneeded, c.Name)
			default:
				failures, ofGroup[c.Group] = failures+1, ofGroup[c.Group]+1
			}
			return false
		})
	}
}

// staysSteered reports whether a node keeps its marks on the strength of the room that this pass cannot see.
func (s *shrinker) staysSteered(c *candidate) bool {
	if len(s.round.earlier.Closed) == 0 || !slices.Contains(s.Memory.Unneeded, c.Name) {
		return false
	}
	if reason, _ := s.keptAnyway(c.Node); reason != "" || c.Awaited || c.Removed || !s.takeLeftover(c) {
		return false
	}
	s.Model.SetClosed(c.Node.Node, true)
	s.CountAsGoing(c.Node)
	return true
}

// steerPastJobs gives a node that only running Jobs keep its turn among those that can be drained. Pods would else be
// moved onto it, and moved again once the Jobs have ended and left it half empty. It still counts towards minimums,
// so that another node can go meanwhile.
func (s *shrinker) steerPastJobs(c *candidate) {
	if s.Settings.ScaleDown.Steering && s.Changing() && c.IsReady() && !c.HoldsRoom() && s.mayEmpty(c) && !s.isPinned(c) {
		c.emptied = s.tryEmptying(c)
	}
}

// steerDue keeps new pods off the nodes that are next to be renewed. They would be evicted at once, and a Job among
// them would hold the renewal up, with its replacement bought.
func (s *shrinker) steerDue() {
	if !s.Steers() || !s.Changing() {
		return
	}
	count, ofGroup := 0, map[*trial.Group]int{}
	for _, reason := range []string{plan.KeptWaitingForReplacement, plan.KeptRunningJob} {
		for _, c := range s.renewals {
			if c.kept.Reason != reason || !c.IsReady() || c.Removed || s.budget(c.Due) == 0 {
				continue
			}
			// One long Job must not take the only turn, and new Jobs need nodes to go to instead.
			if count >= s.budget(c.Due) && (reason != plan.KeptRunningJob || 2*ofGroup[c.Group] >= len(c.Group.Members)) {
				continue
			}
			ofGroup[c.Group]++
			if count++; len(s.result.Unneeded) < maxSteered && !slices.Contains(s.result.Unneeded, c.Name) {
				s.result.Unneeded = append(s.result.Unneeded, c.Name)
			}
		}
	}
}

// isPinned reports whether anything but a Job keeps the node from being drained.
func (s *shrinker) isPinned(c *candidate) bool {
	reason, _ := s.pinned(slices.DeleteFunc(s.evictions(c.Node), ends), c.cause.name)
	return reason != "" || s.rules.Node(s.Model, c.Node.Node, c.cause.name).Reason != ""
}

// namedByAPod reports whether a pod selects its host by name, and so most likely has no other.
func (s *shrinker) namedByAPod(c *candidate) bool {
	return slices.ContainsFunc(c.Bound(), func(pod *cluster.Pod) bool { return s.Model.MustMove(pod) && simulator.SelectsByName(pod.Class.Spec) })
}

// mayEmpty is a quick test that most nodes of a full cluster fail.
func (s *shrinker) mayEmpty(c *candidate) bool {
	stays := func(pod *cluster.Pod) bool {
		return s.Model.MustMove(pod) && (metav1.GetControllerOfNoCopy(pod) == nil || !ends(pod) && s.repelledEverywhere(pod))
	}
	reason, _ := s.needed(c.Node)
	return reason == "" && !s.obviouslyStuck(c) && s.roughlyFits(c) && !slices.ContainsFunc(c.Bound(), stays)
}

// ends reports whether the pod will go by itself, and need no room elsewhere.
func ends(pod *cluster.Pod) bool { return drainability.JobName(pod.Pod) != "" }

// tryEmptying finds room for all but the node's Jobs, or changes nothing.
func (s *shrinker) tryEmptying(c *candidate) bool {
	staying := evacuate.Node{Node: c.Node, Pods: slices.DeleteFunc(s.evictions(c.Node), ends)}
	mark := s.Model.Mark()
	if _, refusal := s.Evacuate(evacuate.Options{Steered: true}, staying); refusal != nil {
		s.Model.Undo(mark)
		return false
	}
	return true
}

// recallSteering takes the marks that the last leader left for the last round's choice. They would else all come off
// in a first pass that is interrupted.
func (s *shrinker) recallSteering() {
	for _, n := range s.Registered() {
		avoided := nodestate.HasTaint(n.Object(), v1alpha1.AvoidTaint)
		if avoided || n.HasSpareRoomTaint() {
			s.Memory.Steered = append(s.Memory.Steered, plan.Steered{Node: n.Name})
		}
		if !avoided {
			continue
		}
		s.Memory.Steered = append(s.Memory.Steered, plan.Steered{Node: n.Name, Second: true})
		if _, timed := s.UnneededSince[n.Name]; (timed || !n.HoldsRoom()) && len(s.Memory.Unneeded) < maxSteered {
			s.Memory.Unneeded = append(s.Memory.Unneeded, n.Name)
		}
	}
}

// keepSteering repeats the last round's choice, in a pass that does not finish one.
func (s *shrinker) keepSteering(candidates []*candidate) {
	if len(s.Memory.Unneeded) == 0 || !s.Settings.ScaleDown.Steering {
		return
	}
	eligible := sets.New[string]()
	for _, c := range candidates {
		if c.IsReady() && !c.Removed {
			eligible.Insert(c.Name)
		}
	}
	s.result.Unneeded = lists.Filter(s.Memory.Unneeded, eligible.Has)
}
