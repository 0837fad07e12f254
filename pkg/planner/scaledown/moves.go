package scaledown

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/drainability"
)

const (
	// movesRemembered is the time in which no pod is moved for cost more than twice.
	movesRemembered = 24 * time.Hour
	// successorWait is how long after its drain began a pod that has gone may still get a successor.
	successorWait = time.Hour
)

// movedTwice keeps the node of a pod that has had its share of moves.
func (s *shrinker) movedTwice(c *candidate) drainability.Block {
	if len(s.Memory.Moves.Moved) == 0 || !c.IsReady() {
		return drainability.Block{}
	}
	for _, pod := range c.pods {
		if until := s.Memory.Moves.Moved[pod.UID].Earlier.Add(movesRemembered); until.After(s.Now) {
			return drainability.Block{
				Reason: plan.KeptMovedTwice, Until: until,
				Message: fmt.Sprintf("pod %s/%s has been moved twice within a day", pod.Namespace, pod.Name),
			}
		}
	}
	return drainability.Block{}
}

// recordMoves follows the drains for cost. Nothing ties a successor to the pod that it follows, so each pod
// that has gone hands its record to the first pod that its controller has created since, and that has none.
func (s *shrinker) recordMoves() plan.Moves {
	moves := plan.Moves{Moved: map[types.UID]plan.Moved{}}
	for uid, moved := range s.Memory.Moves.Moved {
		if s.Now.Sub(moved.Last) < movesRemembered {
			moves.Moved[uid] = moved
		}
	}
	known, siblings := sets.New[types.UID](), s.siblingsOf(s.Memory.Moves.Evicting)
	for _, e := range s.Memory.Moves.Evicting {
		pods := siblings[metav1.GetControllerOfNoCopy(e.Pod).UID]
		// Where a successor keeps the UID, its age tells it apart.
		same := func(pod *cluster.Pod) bool {
			return pod.UID == e.Pod.UID && pod.CreationTimestamp.Equal(&e.Pod.CreationTimestamp)
		}
		if slices.ContainsFunc(pods, same) {
			if n := s.Node(e.Pod.Spec.NodeName); n != nil && n.Drain != nil {
				moves.Evicting = append(moves.Evicting, e)
				known.Insert(e.Pod.UID)
			}
			continue
		}
		i := slices.IndexFunc(pods, func(pod *cluster.Pod) bool {
			_, taken := moves.Moved[pod.UID]
			return (!taken || pod.UID == e.Pod.UID) && !pod.CreationTimestamp.Time.Before(e.Since.Truncate(time.Second))
		})
		if i >= 0 {
			earlier := moves.Moved[e.Pod.UID].Last
			delete(moves.Moved, e.Pod.UID)
			moves.Moved[pods[i].UID] = plan.Moved{Last: s.Now, Earlier: earlier}
		} else if s.Now.Sub(e.Since) < successorWait {
			moves.Evicting = append(moves.Evicting, e)
		}
	}
	for _, leaving := range s.Leaving {
		n := s.Node(leaving.Node)
		if n == nil || !leaving.Drain || leaving.Renewal {
			continue
		}
		for _, pod := range n.Bound() {
			owner := metav1.GetControllerOfNoCopy(pod)
			// The last leader may have evicted a pod whose successor comes only once it has shut down.
			recalled := s.Previous == nil && pod.Class.Terminating && owner != nil && owner.Kind == "StatefulSet"
			if owner != nil && !known.Has(pod.UID) && (s.Model.MustMove(pod) || recalled) {
				moves.Evicting = append(moves.Evicting, plan.Evicting{Pod: pod.Pod, Since: s.Now})
			}
		}
	}
	return moves
}

// siblingsOf returns, by controller and oldest first, the pods that the controllers of some pods have now.
func (s *shrinker) siblingsOf(evicting []plan.Evicting) map[types.UID][]*cluster.Pod {
	siblings, namespaces := map[types.UID][]*cluster.Pod{}, sets.New[string]()
	for _, e := range evicting {
		siblings[metav1.GetControllerOfNoCopy(e.Pod).UID] = nil
		namespaces.Insert(e.Pod.Namespace)
	}
	for namespace := range namespaces {
		for pod := range s.Model.PodsIn(namespace) {
			owner := metav1.GetControllerOfNoCopy(pod)
			if owner == nil || pod.Class.Terminating {
				continue
			}
			if pods, wanted := siblings[owner.UID]; wanted {
				siblings[owner.UID] = append(pods, pod)
			}
		}
	}
	for _, pods := range siblings {
		slices.SortFunc(pods, func(a, b *cluster.Pod) int {
			return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
		})
	}
	return siblings
}
