package cluster

import (
	"iter"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

type label struct{ key, value string }

// anyLabel files what has no label to be filed under.
var anyLabel = label{}

// residency indexes the classes that have pods on visible nodes, so that affinity and spread cost
// as much as the pods they select and not as much as the cluster.
type residency struct {
	byLabel map[label]sets.Set[*Class]
	// repelling files each class with required anti-affinity under labels that its victims carry.
	repelling map[label]sets.Set[*Class]
	// claimUsers counts the pods that mount each PersistentVolumeClaim.
	claimUsers map[string]int
}

func (r *residency) move(node *Node, class *Class, count int) {
	if len(class.residents) == 0 {
		if class.residents == nil {
			class.residents = map[*Node]int{}
		}
		r.file(class, insert)
	}
	if class.residents[node] += count; class.residents[node] == 0 {
		delete(class.residents, node)
	}
	if len(class.residents) == 0 {
		r.file(class, remove)
	}
	// A virtual pod must not use up a ReadWriteOncePod claim that a real one is waiting for.
	if class.Claims && !class.Virtual {
		for key := range framework.PodPVCKeys(class.Info().Pod) {
			if r.claimUsers[key] += count; r.claimUsers[key] == 0 {
				delete(r.claimUsers, key)
			}
		}
	}
}

func (r *residency) file(class *Class, edit func(map[label]sets.Set[*Class], label, *Class)) {
	edit(r.byLabel, anyLabel, class)
	for key, value := range class.Labels {
		edit(r.byLabel, label{key, value}, class)
	}
	if class.Repels() {
		for _, term := range class.Info().RequiredAntiAffinityTerms {
			for _, l := range narrowest(term.Selector, nil) {
				edit(r.repelling, l, class)
			}
		}
	}
}

func insert(index map[label]sets.Set[*Class], l label, class *Class) {
	if index[l] == nil {
		index[l] = sets.Set[*Class]{}
	}
	index[l].Insert(class)
}

func remove(index map[label]sets.Set[*Class], l label, class *Class) {
	if index[l].Delete(class).Len() == 0 {
		delete(index, l)
	}
}

// narrowest returns labels of which every pod that the selector matches has exactly one. Given an
// index, it picks the labels under which the fewest classes are filed.
func narrowest(selector labels.Selector, index map[label]sets.Set[*Class]) []label {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return nil
	}
	best, bestSize := []label{anyLabel}, -1
	for _, r := range requirements {
		if op := r.Operator(); op != selection.Equals && op != selection.DoubleEquals && op != selection.In {
			continue
		}
		var options []label
		size := 0
		for value := range r.Values() {
			options = append(options, label{r.Key(), value})
			size += len(index[label{r.Key(), value}])
		}
		if bestSize < 0 || size < bestSize {
			best, bestSize = options, size
		}
	}
	return best
}

// Selected yields, in no particular order, the resident classes of any namespace that match.
func (m *Model) Selected(selector labels.Selector) iter.Seq[*Class] {
	return func(yield func(*Class) bool) {
		for _, l := range narrowest(selector, m.residency.byLabel) {
			for class := range m.residency.byLabel[l] {
				if selector.Matches(labels.Set(class.Labels)) && !yield(class) {
					return
				}
			}
		}
	}
}

// Repelling yields every resident class whose required anti-affinity may match a pod with these
// labels. It may yield others, and may yield a class twice.
func (m *Model) Repelling(podLabels map[string]string) iter.Seq[*Class] {
	return func(yield func(*Class) bool) {
		if len(m.residency.repelling) == 0 {
			return
		}
		each := func(l label) bool {
			for class := range m.residency.repelling[l] {
				if !yield(class) {
					return false
				}
			}
			return true
		}
		for key, value := range podLabels {
			if !each(label{key, value}) {
				return
			}
		}
		each(anyLabel)
	}
}

// ClaimInUse reports whether a real pod on a visible node mounts the claim "namespace/name".
func (m *Model) ClaimInUse(key string) bool { return m.residency.claimUsers[key] > 0 }
