package trial

import (
	"cmp"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/simulator"
	"headroom.dev/headroom/pkg/workload"
)

// Spread is a topology spread constraint, or a preferred anti-affinity term read as one.
type Spread struct {
	Key      string
	Selector labels.Selector
	MaxSkew  int
	Hard     bool
}

// Wide reports whether the domains are larger than a node.
func (s Spread) Wide() bool { return s.Key != corev1.LabelHostname }

// Spreads returns those of the batch's pods, hard ones first, and soft ones unless preferences are ignored.
func (t *Trial) Spreads(b *Batch) []Spread {
	class := b.Class
	if len(class.Spec.TopologySpreadConstraints) == 0 && (class.Spec.Affinity == nil || class.Spec.Affinity.PodAntiAffinity == nil) {
		return nil
	}
	spreads, known := t.spreads[class]
	if !known {
		all := spreadsOf(class)
		if spreads = lists.Filter(all, func(s Spread) bool { return s.Hard }); !t.Settings.IgnorePreferences {
			spreads = append(spreads, lists.Filter(all, func(s Spread) bool { return !s.Hard })...)
		}
		t.spreads[class] = spreads
	}
	return spreads
}

func spreadsOf(class *cluster.Class) []Spread {
	var all []Spread
	add := func(s Spread, selector *metav1.LabelSelector, sameLabels []string) {
		if selector == nil {
			return
		}
		selector = selector.DeepCopy()
		for _, key := range sameLabels {
			if value, ok := class.Labels[key]; ok {
				selector = metav1.AddLabelToSelector(selector, key, value)
			}
		}
		var err error
		if s.Selector, err = workload.Selector(selector); err == nil && !s.Selector.Empty() {
			all = append(all, s)
		}
	}
	for _, c := range class.Spec.TopologySpreadConstraints {
		add(Spread{Key: c.TopologyKey, MaxSkew: int(c.MaxSkew), Hard: c.WhenUnsatisfiable == corev1.DoNotSchedule}, c.LabelSelector, c.MatchLabelKeys)
	}
	if a := class.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		for _, weighted := range a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			term := &weighted.PodAffinityTerm
			add(Spread{Key: term.TopologyKey, MaxSkew: 1}, term.LabelSelector, term.MatchLabelKeys)
		}
	}
	return all
}

// PreferredNodes returns the batch's preferred node affinity, unless preferences are ignored.
func (t *Trial) PreferredNodes(b *Batch) []corev1.PreferredSchedulingTerm {
	if a := b.Class.Spec.Affinity; a != nil && a.NodeAffinity != nil && !t.Settings.IgnorePreferences {
		return a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// PreferredScore returns how much the batch's pods like a node. It is nil if they prefer none, or if no scheduler
// could score their terms either.
func (t *Trial) PreferredScore(b *Batch) func(*Node) int64 {
	if len(t.PreferredNodes(b)) == 0 {
		return nil
	}
	terms, err := nodeaffinity.NewPreferredSchedulingTerms(t.PreferredNodes(b))
	if err != nil {
		return nil
	}
	return func(n *Node) int64 { return terms.Score(n.Object()) }
}

// HasPreferences reports whether the batch's pods would rather have some groups' nodes than others.
func (t *Trial) HasPreferences(b *Batch) bool {
	return len(t.PreferredNodes(b)) > 0 || slices.ContainsFunc(t.Spreads(b), func(s Spread) bool { return !s.Hard && s.Wide() })
}

// Counted yields the nodes that hold pods which count for a spread of the class, and how many. A node may come twice.
func (t *Trial) Counted(class *cluster.Class, s Spread) iter.Seq2[*cluster.Node, int] {
	return func(yield func(*cluster.Node, int) bool) {
		for other := range t.Model.Selected(s.Selector) {
			if other.Namespace != class.Namespace || other.Terminating || other.LabelsOnly || other.Virtual && !class.Virtual {
				continue
			}
			for node, count := range other.Residents() {
				if !yield(node, count) {
					return
				}
			}
		}
	}
}

// PodsPerDomain sums Counted by the value of the spread's key.
func (t *Trial) PodsPerDomain(class *cluster.Class, s Spread) map[string]int {
	pods := map[string]int{}
	for node, count := range t.Counted(class, s) {
		pods[node.Object().Labels[s.Key]] += count
	}
	return pods
}

type confinement struct {
	class      *cluster.Class
	key, value string
}

// InDomain returns a batch for some of b's pods that may go to one domain only. It has no spread over
// that key, so where that was hard the filters have yet to judge the pods themselves.
func (t *Trial) InDomain(b *Batch, key, value string, want int) *Batch {
	class := t.cache.confined.get(confinement{b.Class, key, value}, func() *cluster.Class {
		return Derive(b.Class, func(spec *corev1.PodSpec) {
			spec.TopologySpreadConstraints = lists.Filter(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey != key })
			Require(spec, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
		})
	})
	return &Batch{Class: class, Want: want}
}

// Derive returns a class like another, with a changed spec. edit must copy what it changes below the top level.
func Derive(class *cluster.Class, edit func(*corev1.PodSpec)) *cluster.Class {
	pod := *class.Info().Pod
	edit(&pod.Spec)
	derived := cluster.NewClass(&pod, class.Virtual)
	if derived.Held = class.Held; class.Named() {
		return derived.Instance(&pod)
	}
	return derived
}

// Require adds to a pod's required node affinity.
func Require(spec *corev1.PodSpec, requirements ...corev1.NodeSelectorRequirement) {
	spec.Affinity = cmp.Or(spec.Affinity.DeepCopy(), &corev1.Affinity{})
	spec.Affinity.NodeAffinity = cmp.Or(spec.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	required := &spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*required = cmp.Or(*required, &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)})
	for i := range (*required).NodeSelectorTerms {
		term := &(*required).NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions, requirements...)
	}
}

// Adopt makes the placements of a stricter part of a batch its own.
func (t *Trial) Adopt(b, part *Batch) {
	for _, p := range part.Placements {
		if count := p.Count; count > 0 {
			t.recorder(b)(simulator.Placement{Node: p.Node.Node, Class: p.Class, Count: count})
			p.Count = 0
			t.Model.OnUndo(func() { p.Count = count })
		}
	}
}
