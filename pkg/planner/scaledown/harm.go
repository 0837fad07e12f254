package scaledown

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	nodeutil "k8s.io/component-helpers/node/util"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/allocate"
	"headroom.dev/headroom/pkg/planner/trial"
)

const (
	// A pod that has to attach a volume again, or that was moved already, counts for so many others.
	volumeHarm, movedHarm = 4, 3
	// usualStart is how long a pod may take to turn Ready and still count for one. mostStartHarm bounds a slower one.
	usualStart    = 30 * time.Second
	mostStartHarm = 4
	longestStart  = 30 * time.Minute
	// An eviction is priced at running an average pod for so many times the node's own wait: by default for 100
	// minutes, and for 50 where the operator has asked for consolidation.
	evictionPrice, consolidationEvictionPrice = 10, 5
)

// harm is what evicting the pods costs their owners, where a plain pod counts for one.
func (s *shrinker) harm(pods []*cluster.Pod) (sum float64) {
	for _, pod := range pods {
		harm := min(max(float64(s.startTime(pod))/float64(usualStart), 1), mostStartHarm)
		if pod.Class.Claims {
			harm *= volumeHarm
		}
		if _, moved := s.Memory.Moves.Moved[pod.UID]; moved {
			harm *= movedHarm
		}
		sum += harm
	}
	return sum
}

// startTime is how long the pod took to turn Ready on a Ready node, or zero if that is not known.
func (s *shrinker) startTime(pod *cluster.Pod) time.Duration {
	_, bound := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
	_, ready := podutil.GetPodCondition(&pod.Status, corev1.PodReady)
	if bound == nil || ready == nil || ready.Status != corev1.ConditionTrue || bound.LastTransitionTime.IsZero() {
		return 0
	}
	took := ready.LastTransitionTime.Sub(bound.LastTransitionTime.Time)
	if took > longestStart {
		return 0 // It has been unready since.
	}
	if _, joined := nodeutil.GetNodeCondition(&s.Node(pod.Spec.NodeName).Object().Status, corev1.NodeReady); joined != nil {
		took = min(took, ready.LastTransitionTime.Sub(joined.LastTransitionTime.Time))
	}
	return took
}

// averagePodCost is the bill per hour for each pod.
func (s *shrinker) averagePodCost() float64 {
	if s.podCost == 0 {
		pods := 0
		for _, n := range s.Registered() {
			if n.Group != nil {
				s.podCost, pods = s.podCost+n.Group.Price, pods+n.MovableCount()
			}
		}
		s.podCost /= float64(max(pods, 1))
	}
	return s.podCost
}

// awaitsTurnover reports whether a node's pods are still given time to leave by themselves, or demand to
// return. They are evicted once the wait has cost as much as the evictions do, which is never more than twice
// the cost of the best choice with hindsight.
func (s *shrinker) awaitsTurnover(c *candidate) bool {
	unneeded := c.cause.name == plan.CauseUnderutilized || c.cause.name == plan.CauseConsolidated
	if !unneeded || len(c.pods) == 0 || !s.Changing() || !s.Settings.ScaleDown.Steering || !c.IsReady() {
		return false
	}
	waits := float64(evictionPrice)
	if s.Settings.Consolidation.Delete {
		waits = consolidationEvictionPrice
	}
	waits *= s.harm(c.pods) * s.averagePodCost() / max(c.Price(), trial.PriceTolerance)
	due := c.since.Add(time.Duration(min(waits*float64(c.wait), float64(movesRemembered))))
	// Money is not all that waiting costs while the node keeps demand from getting its machine.
	return s.Before(plan.Earliest(due, s.Turnover.Until)) && !allocate.FreesLimit(s.Trial, c.Node, s.unserved)
}
