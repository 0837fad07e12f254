package workload

import (
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// PDBIndex holds each budget under one of the labels that it requires, so that a lookup reads few others.
type PDBIndex map[key][]entry

// key has only a namespace for the budgets that have no matchLabels.
type key struct{ namespace, label, value string }

type entry struct {
	budget   *policyv1.PodDisruptionBudget
	selector labels.Selector
}

// NewPDBIndex passes over a selector that cannot be parsed, as the Eviction API does.
func NewPDBIndex(budgets []*policyv1.PodDisruptionBudget) PDBIndex {
	index := PDBIndex{}
	for _, budget := range budgets {
		selector, err := Selector(budget.Spec.Selector)
		if err != nil || budget.Spec.Selector == nil {
			continue
		}
		best := key{namespace: budget.Namespace}
		for label, value := range budget.Spec.Selector.MatchLabels {
			if k := (key{budget.Namespace, label, value}); best.label == "" || len(index[k]) < len(index[best]) {
				best = k
			}
		}
		index[best] = append(index[best], entry{budget, selector})
	}
	return index
}

// Matching returns, in no particular order, the budgets that cover a pod with these labels.
func (index PDBIndex) Matching(namespace string, podLabels map[string]string) []*policyv1.PodDisruptionBudget {
	var found []*policyv1.PodDisruptionBudget
	collect := func(k key) {
		for _, e := range index[k] {
			if e.selector.Matches(labels.Set(podLabels)) {
				found = append(found, e.budget)
			}
		}
	}
	collect(key{namespace: namespace})
	for label, value := range podLabels {
		collect(key{namespace, label, value})
	}
	return found
}
