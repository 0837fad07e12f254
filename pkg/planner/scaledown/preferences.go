package scaledown

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/planner/trial"
)

// To a scheduler, a PreferNoSchedule taint weighs more than anything that a pod prefers. A zone whose only room is
// on tainted nodes would get none of the pods that ask to be spread, for as long as another zone has an open gap.

// preference divides the nodes into the domains that the pods of a class tell apart.
type preference struct {
	class *cluster.Class
	// key is equal for those that divide them in the same way.
	key    string
	domain func(*trial.Node) string
	// enough is how many domains must be open to the pods.
	enough int
}

// taintable returns those of some nodes whose taints would override no pod's preference. It gives up the last ones first.
func (s *shrinker) taintable(names []string, preferences []preference) []string {
	if len(preferences) == 0 {
		return names
	}
	marked := sets.New(names...)
	plain := s.EmptiestFirst(func(n *trial.Node) bool { return !n.Removed && !marked.Has(n.Name) })
	domains, tainted := map[string]sets.Set[string]{}, slices.Clone(names)
	for _, p := range preferences {
		if domains[p.key] == nil {
			domains[p.key] = sets.New[string]()
			for _, name := range names {
				domains[p.key].Insert(p.domain(s.Node(name)))
			}
		}
	}
	// A node that is opened for one class may draw the pods of another.
	for before := -1; before != len(tainted); {
		before = len(tainted)
		for _, p := range preferences {
			open, met := s.openDomains(p, plain, domains[p.key])
			// Where every node with room is tainted, the taints decide nothing.
			for i := len(tainted) - 1; i >= 0 && !met && len(open) > 0 && len(open) < p.enough; i-- {
				if n := s.Node(tainted[i]); s.hasRoom(n, p.class) && !open.Has(p.domain(n)) {
					open.Insert(p.domain(n))
					plain, tainted = slices.Insert(plain, 0, n), slices.Delete(tainted, i, i+1)
				}
			}
		}
	}
	return tainted
}

// openDomains returns those in which the nodes have room for a pod. It stops once they are enough, or all that are wanted.
func (s *shrinker) openDomains(p preference, nodes []*trial.Node, wanted sets.Set[string]) (open sets.Set[string], met bool) {
	open = sets.New[string]()
	for _, n := range nodes {
		if s.hasRoom(n, p.class) && !open.Has(p.domain(n)) {
			if open.Insert(p.domain(n)); len(open) == p.enough || open.IsSuperset(wanted) {
				return open, true
			}
		}
	}
	return open, false
}

func (s *shrinker) hasRoom(n *trial.Node, class *cluster.Class) bool {
	for name, amount := range class.Requests.ScalarResources {
		if amount > n.Info().Allocatable.ScalarResources[name]-n.Workload().ScalarResources[name] {
			return false
		}
	}
	return n.HasRealRoom(class) && s.Sim.Placer(class).Suits(n.Node)
}

// preferences returns those of the cluster's pods and of the spare chunks, since the next pods will be like them.
func (s *shrinker) preferences() (all []preference) {
	byShape := map[*cluster.Shape]*cluster.Class{}
	add := func(class *cluster.Class) {
		mayPrefer := class.Spec.Affinity != nil || len(class.Spec.TopologySpreadConstraints) > 0
		if other := byShape[class.Shape]; mayPrefer && (other == nil || class.Compare(other) < 0) {
			byShape[class.Shape] = class
		}
	}
	for class := range s.Model.Classes() {
		add(class.Unbound())
	}
	for _, n := range s.Registered() {
		for _, p := range n.Placements {
			if p.Virtual() {
				add(p.Batch.Class)
			}
		}
	}
	for _, class := range slices.SortedFunc(maps.Values(byShape), (*cluster.Class).Compare) {
		all = append(all, s.preferencesOf(&trial.Batch{Class: class})...)
	}
	return all
}

func (s *shrinker) preferencesOf(b *trial.Batch) (all []preference) {
	for _, spread := range s.Spreads(b) {
		p := preference{b.Class, spread.Key, func(n *trial.Node) string { return n.Object().Labels[spread.Key] }, math.MaxInt}
		// Removals promise such a workload two hosts as well.
		if !spread.Wide() {
			p.enough = 2
		}
		if !spread.Hard {
			all = append(all, p)
		}
	}
	if score := s.PreferredScore(b); score != nil {
		all = append(all, preference{b.Class, b.Class.Key, func(n *trial.Node) string { return strconv.FormatInt(score(n), 10) }, math.MaxInt})
	}
	return all
}
