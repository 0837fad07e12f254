package steer

import (
	"cmp"
	"slices"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/trial"
	"headroom.dev/headroom/pkg/workload"
)

// A ReplicaSet that scales in takes a pod from its most crowded node, and so leaves a gap on every node that is too
// small for a large pod, and never an empty node. Long before a node is unneeded, the choice of that pod can gather the
// free room: on the nodes that have most of it already, and where it lets other room be used, such as the CPU of a node
// that has no memory left.

const (
	// fragmentingPerClass is how many pods of a workload are chosen. incumbency favours those that were chosen before,
	// which saves writes.
	fragmentingPerClass, incumbency = 2, 1.5
	// emptinessWeight is what the share of a pod's node that is free counts for, where making usable as much room as the pod takes counts for one.
	emptinessWeight = 2
	// maxSearched bounds the nodes on which a pass looks for such pods.
	maxSearched = 200
)

func (s *scaleIn) gathersRoom() bool { return s.Steers() && s.Changing() }

// sampled reports whether this pass has taken a sample of the load.
func (s *scaleIn) sampled() bool {
	return s.Changing() && s.Turnover.Samples[len(s.Turnover.Samples)-1].At.Equal(s.Now)
}

// chooseFragmenting adds the pods that do most to keep the free room in pieces.
func (s *scaleIn) chooseFragmenting(markedNodes []string) {
	// The choice is made once for each sample of the load. The pods' own marks do not show it, as their writes take many passes.
	if !s.sampled() {
		for _, last := range s.Memory.Costed {
			if pod := s.current(last); last.Cost == costOfFragmenting && pod != nil && s.costs[pod] == "" {
				s.choose(pod, costOfFragmenting)
			}
		}
		return
	}
	load := s.Turnover.Samples[len(s.Turnover.Samples)-1]
	// usable is the share of the cluster's load that some room would hold.
	usable := func(free plan.Size) float64 { return min(free.CPU/max(load.CPU, 1), free.Memory/max(load.Memory, 1)) }
	type tally struct{ hosts, lastHost, chosen int }
	type gain struct {
		pod   *cluster.Pod
		class *tally
		gain  float64
		order int
	}
	var gains []gain
	tallies, whole := map[*cluster.Class]*tally{}, load.Value()
	for _, n := range s.Registered()[:min(len(s.Registered()), maxSearched)] {
		if !n.IsReady() || n.Group == nil || slices.Contains(markedNodes, n.Name) {
			continue
		}
		free := trial.FreeOn(n.Node)
		emptiness := free.Value() / max(plan.SizeOf(n.Info().Allocatable).Value(), trial.PriceTolerance)
		for _, pod := range n.Bound() {
			t, size := tallies[pod.Class.Unbound()], plan.SizeOf(&pod.Class.Requests)
			if t == nil {
				t = &tally{lastHost: -1}
				tallies[pod.Class.Unbound()] = t
			}
			if t.lastHost != n.Index {
				t.hosts, t.lastHost = t.hosts+1, n.Index
			}
			g := (usable(free.Plus(size, 1))-usable(free))*whole/size.Value() + emptinessWeight*emptiness
			if g*incumbency > 1 && workload.OwnDeletionCost(pod) != "" {
				g *= incumbency
			}
			if g > 1 {
				gains = append(gains, gain{pod, t, g, len(gains)})
			}
		}
	}
	// Taking from the most crowded node matters to a workload that is on few.
	gains = slices.DeleteFunc(gains, func(g gain) bool { return g.class.hosts < 2*fragmentingPerClass })
	slices.SortFunc(gains, func(a, b gain) int { return cmp.Or(cmp.Compare(b.gain, a.gain), a.order-b.order) })
	for _, g := range gains {
		if g.class.chosen < fragmentingPerClass && s.choose(g.pod, costOfFragmenting) {
			g.class.chosen++
		}
	}
}
