package plan

import (
	"fmt"
	"math"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/config"
)

// budgets is how much disruption is allowed, of nodes and of each workload's pods.
type budgets struct {
	// nodes is how many non-empty nodes may drain at once, and draining how many do.
	nodes, draining int

	byNamespace map[string][]*podBudget
	byClass     map[*cluster.Class][]*podBudget
}

type podBudget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
	// left is the evictions allowed after those of the drains under way or planned.
	left int
}

func (s *pass) readBudgets() *budgets {
	b := &budgets{nodes: s.nodeBudget(), byNamespace: map[string][]*podBudget{}, byClass: map[*cluster.Class][]*podBudget{}}
	for _, pdb := range s.PDBs {
		// The eviction API passes over a selector that it cannot parse, too.
		if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil {
			b.byNamespace[pdb.Namespace] = append(b.byNamespace[pdb.Namespace], &podBudget{pdb, selector, int(pdb.Status.DisruptionsAllowed)})
		}
	}
	for _, l := range s.Leaving {
		if l.Drain {
			b.draining++
		}
	}
	for _, c := range s.displaced {
		b.spend(filter(c.pods, func(pod *cluster.Pod) bool { return pod.DeletionTimestamp == nil }))
	}
	return b
}

// nodeBudget returns the smallest budget in force, and asks for a pass when a window opens or closes.
func (s *pass) nodeBudget() int {
	members := 0
	for _, g := range s.groups {
		members += len(g.members)
	}
	size := func(b config.Budget) int {
		if b.Percent {
			return (b.Nodes*members + 99) / 100
		}
		return b.Nodes
	}
	smallest := math.MaxInt
	for _, b := range s.Settings.Budgets {
		if b.Next != nil {
			start := b.Next(s.Now.Add(-b.Duration))
			if start.IsZero() || start.After(s.Now) {
				s.wakeAt(start)
				continue
			}
			s.wakeAt(start.Add(b.Duration))
		}
		smallest = min(smallest, size(b))
	}
	if smallest == math.MaxInt {
		return size(config.DefaultBudget())
	}
	return smallest
}

func (b *budgets) of(class *cluster.Class) []*podBudget {
	all := b.byNamespace[class.Namespace]
	if len(all) == 0 {
		return nil
	}
	matching, known := b.byClass[class]
	if !known {
		matching = filter(all, func(pdb *podBudget) bool { return pdb.selector.Matches(labels.Set(class.Labels)) })
		b.byClass[class] = matching
	}
	return matching
}

// forbids says why the PDBs let one of the pods not be evicted at all, or returns "". A budget that
// a drain under way has used up will recover, and is left to spent.
func (b *budgets) forbids(pods []*cluster.Pod) string {
	for _, pod := range pods {
		switch matching := b.of(pod.Class); {
		case len(matching) > 1:
			return fmt.Sprintf("pod %s/%s has more than one PodDisruptionBudget, so the eviction API refuses it", pod.Namespace, pod.Name)
		case len(matching) == 1 && matching[0].Status.DisruptionsAllowed < 1 && b.draining == 0:
			return matching[0].refusal(pod)
		}
	}
	return ""
}

// spent says which PDB has no eviction left for one of the pods, or returns "". One is enough to
// start: the eviction API paces the rest.
func (b *budgets) spent(pods []*cluster.Pod) string {
	for _, pod := range pods {
		for _, pdb := range b.of(pod.Class) {
			if pdb.left < 1 {
				return pdb.refusal(pod)
			}
		}
	}
	return ""
}

func (pdb *podBudget) refusal(pod *cluster.Pod) string {
	return fmt.Sprintf("PodDisruptionBudget %s/%s allows no eviction of pod %s now", pdb.Namespace, pdb.Name, pod.Name)
}

func (b *budgets) spend(pods []*cluster.Pod) {
	for _, pod := range pods {
		for _, pdb := range b.of(pod.Class) {
			pdb.left--
		}
	}
}
