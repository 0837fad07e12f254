package scaledown

import (
	"math"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/planner/trial"
)

// To a scheduler, a PreferNoSchedule taint weighs more than anything that a pod prefers. A zone whose only room is
// on tainted nodes would get none of the pods that ask to be spread, for as long as another zone has an open gap.

// preference divides the nodes into the domains that the pods of a class tell apart.
type preference struct {
	class  *cluster.Class
	domain func(*trial.Node) string
	// enough is how many domains must be open to them.
	enough int
}

// taintable returns those of some nodes whose taints would override no pod's preference. It gives up the last ones first.
func (s *shrinker) taintable(names []string) []string {
	if len(names) == 0 {
		return nil
	}
	preferences, tainted := s.preferences(), slices.Clone(names)
	// A node that is opened for one class may draw the pods of another.
	for before := -1; before != len(tainted) && len(tainted) > 0; {
		before = len(tainted)
		for _, p := range preferences {
			tainted = s.keepOpen(p, tainted)
		}
	}
	return tainted
}

// keepOpen takes a node off the list for each domain that has room only on those. Where no domain is open, all are equal.
func (s *shrinker) keepOpen(p preference, tainted []string) []string {
	placer, open := s.Sim.Placer(p.class), sets.New[string]()
	opens := func(n *trial.Node) bool {
		return n.IsReady() && !n.Removed && n.HasRealRoom(p.class) && !open.Has(p.domain(n)) && placer.Suits(n.Node)
	}
	for _, n := range s.Registered() {
		if opens(n) && !slices.Contains(tainted, n.Name) && !slices.Contains(s.result.Unneeded, n.Name) {
			if open.Insert(p.domain(n)); len(open) == p.enough {
				break
			}
		}
	}
	for i := len(tainted) - 1; i >= 0 && len(open) > 0 && len(open) < p.enough; i-- {
		if n := s.Node(tainted[i]); opens(n) {
			open.Insert(p.domain(n))
			tainted = slices.Delete(tainted, i, i+1)
		}
	}
	return tainted
}

// preferences returns those of the pods that run and of the spare chunks, since the next pods will be like them.
func (s *shrinker) preferences() (all []preference) {
	seen := sets.New[*cluster.Shape]()
	add := func(class *cluster.Class) {
		if (class.Spec.Affinity != nil || len(class.Spec.TopologySpreadConstraints) > 0) && !seen.Has(class.Shape) {
			seen.Insert(class.Shape)
			all = append(all, s.preferencesOf(&trial.Batch{Class: class})...)
		}
	}
	for _, n := range s.Registered() {
		for _, pod := range n.Bound() {
			if pod.Movable {
				add(pod.Class.Unbound())
			}
		}
		for _, p := range n.Placements {
			if p.Virtual() {
				add(p.Batch.Class)
			}
		}
	}
	return all
}

func (s *shrinker) preferencesOf(b *trial.Batch) (all []preference) {
	for _, spread := range s.Spreads(b) {
		p := preference{b.Class, func(n *trial.Node) string { return n.Object().Labels[spread.Key] }, math.MaxInt}
		// Removals promise such a workload two hosts as well.
		if !spread.Wide() {
			p.enough = 2
		}
		if !spread.Hard {
			all = append(all, p)
		}
	}
	// No scheduler can score terms that do not parse.
	if terms, err := nodeaffinity.NewPreferredSchedulingTerms(s.PreferredNodes(b)); err == nil && len(s.PreferredNodes(b)) > 0 {
		all = append(all, preference{b.Class, func(n *trial.Node) string { return strconv.FormatInt(terms.Score(n.Object()), 10) }, math.MaxInt})
	}
	return all
}
