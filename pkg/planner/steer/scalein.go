package steer

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	apitypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/scaledown"
	"headroom.dev/headroom/pkg/planner/trial"
	"headroom.dev/headroom/pkg/workload"
)

const (
	// maxCosted bounds the pods that have a deletion cost of Headroom's at once.
	maxCosted = 500
	// defaultZoneSkew is what kube-scheduler aims at for pods that ask for no spread.
	defaultZoneSkew = 5

	// The pods of the first node to go that has any leave before those of the other marked nodes.
	costOfFirst, costOfOthers, costOfFragmenting = "-3", "-2", "-1"
)

// scaleIn chooses the pods that their ReplicaSets are to delete first.
type scaleIn struct {
	*trial.Trial
	costs map[*cluster.Pod]string
	// chosen has the same, in order.
	chosen []plan.DeletionCost
	// ordered are the controllers of pods that have someone else's cost, whose order Headroom leaves alone.
	ordered sets.Set[apitypes.UID]
	spares  map[*cluster.Class][]spare
}

// spare is how many more pods a class may lose in each domain of a label.
type spare struct {
	key  string
	pods map[string]int
}

// deletionCosts returns the writes that give a cost to the pods that should go first and take it off all others, and those pods.
func deletionCosts(t *trial.Trial, down scaledown.Result) (writes, chosen []plan.DeletionCost) {
	s := &scaleIn{Trial: t, costs: map[*cluster.Pod]string{}, ordered: sets.New[apitypes.UID](), spares: map[*cluster.Class][]spare{}}
	for pod := range t.Model.WithDeletionCost() {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && pod.Annotations[corev1.PodDeletionCost] != workload.OwnDeletionCost(pod) {
			s.ordered.Insert(owner.UID)
		}
	}
	nodes := slices.Concat(down.Unneeded, down.Roomy)
	// Counting the spreads of hundreds of workloads would be a sixth of the work in a large cluster, where most passes finish no round.
	if down.Repeated && !s.sampled() && t.Previous != nil {
		s.repeat(nodes)
	} else {
		s.chooseAll(nodes, len(down.Unneeded))
	}
	for pod, cost := range s.costs {
		if workload.OwnDeletionCost(pod) != cost {
			writes = append(writes, plan.DeletionCost{Pod: pod.Pod, Cost: cost})
		}
	}
	for _, pod := range withOwnCost(t.Model) {
		// A pod that is about to be evicted is spared the write.
		if n := t.Node(pod.Spec.NodeName); s.costs[pod] == "" && !pod.Class.Terminating && (n == nil || n.Drain == nil && !n.Removed) {
			writes = append(writes, plan.DeletionCost{Pod: pod.Pod})
		}
	}
	slices.SortFunc(writes, func(a, b plan.DeletionCost) int {
		return cmp.Or(cmp.Compare(b.Cost, a.Cost), cmp.Compare(a.Pod.Namespace, b.Pod.Namespace), cmp.Compare(a.Pod.Name, b.Pod.Name))
	})
	return writes, s.chosen
}

// chooseAll takes the marked nodes, of which the first so many are unneeded.
func (s *scaleIn) chooseAll(nodes []string, unneeded int) {
	for i, name := range nodes {
		cost := costOfOthers
		if i < unneeded && len(s.costs) == 0 {
			cost = costOfFirst
		}
		for _, pod := range s.Node(name).Bound() {
			s.choose(pod, cost)
		}
	}
	if s.gathersRoom() {
		s.chooseFragmenting(nodes)
	}
}

// repeat keeps the last choice, but for pods whose node is no longer marked or whose order someone else has taken over.
func (s *scaleIn) repeat(nodes []string) {
	for _, last := range s.Memory.Costed {
		wanted := last.Cost == costOfFragmenting && s.gathersRoom() || slices.Contains(nodes, last.Pod.Spec.NodeName)
		if pod := s.current(last); wanted && pod != nil && s.mayChoose(pod) {
			s.add(pod, last.Cost)
		}
	}
}

// current returns a pod that was chosen as it is now, or nil if it or its node has gone.
func (s *scaleIn) current(last plan.DeletionCost) *cluster.Pod {
	if pod := s.Model.Pod(last.Pod.Namespace, last.Pod.Name); pod != nil && s.Node(pod.Spec.NodeName) != nil {
		return pod
	}
	return nil
}

// NoDeletionCosts returns the writes that take all of Headroom's costs off.
func NoDeletionCosts(model *cluster.Model) (writes []plan.DeletionCost) {
	for _, pod := range withOwnCost(model) {
		writes = append(writes, plan.DeletionCost{Pod: pod.Pod})
	}
	return writes
}

func withOwnCost(model *cluster.Model) []*cluster.Pod {
	return lists.Filter(slices.Collect(model.WithDeletionCost()), func(pod *cluster.Pod) bool { return pod.Annotations[v1alpha1.DeletionCostAnnotation] != "" })
}

// choose gives a pod a cost, if its ReplicaSet has others and losing it would leave their spread no worse.
func (s *scaleIn) choose(pod *cluster.Pod, cost string) bool {
	if !s.mayChoose(pod) {
		return false
	}
	spares, domains := s.sparesOf(pod.Class.Unbound()), s.Node(pod.Spec.NodeName).Object().Labels
	if slices.ContainsFunc(spares, func(spare spare) bool { return spare.pods[domains[spare.key]] <= 0 }) || s.Replica != nil && s.Replica(pod.Pod).Single {
		return false
	}
	for _, spare := range spares {
		spare.pods[domains[spare.key]]--
	}
	s.add(pod, cost)
	return true
}

func (s *scaleIn) mayChoose(pod *cluster.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return len(s.costs) < maxCosted && owner != nil && owner.Kind == "ReplicaSet" && !s.ordered.Has(owner.UID) && s.Model.MustMove(pod)
}

func (s *scaleIn) add(pod *cluster.Pod, cost string) {
	s.costs[pod], s.chosen = cost, append(s.chosen, plan.DeletionCost{Pod: pod.Pod, Cost: cost})
}

func (s *scaleIn) sparesOf(class *cluster.Class) []spare {
	spares, known := s.spares[class]
	if known {
		return spares
	}
	// A term that keeps the pods away from other pods says nothing of their own spread.
	spreads := lists.Filter(s.Spreads(&trial.Batch{Class: class}), func(spread trial.Spread) bool {
		return spread.Selector.Matches(labels.Set(class.Labels))
	})
	if !slices.ContainsFunc(spreads, trial.Spread.Wide) && len(class.Labels) > 0 {
		spreads = append(spreads, trial.Spread{Key: corev1.LabelTopologyZone, Selector: labels.SelectorFromValidatedSet(class.Labels), MaxSkew: defaultZoneSkew})
	}
	for _, spread := range spreads {
		spares = append(spares, spare{spread.Key, s.spareIn(class, spread)})
	}
	s.spares[class] = spares
	return spares
}

// spareIn says how many pods each domain may lose, in whatever order, without falling further behind the fullest
// than the skew allows, and without being emptied while another has several.
func (s *scaleIn) spareIn(class *cluster.Class, over trial.Spread) map[string]int {
	pods, most := s.PodsPerDomain(class, over), 0
	for _, count := range pods {
		most = max(most, count)
	}
	least := max(most-over.MaxSkew, 0)
	if most > 1 && len(pods) > 1 {
		least = max(least, 1)
	}
	for domain := range pods {
		pods[domain] -= least
	}
	return pods
}
