package scaledown

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/trial"
)

// rank is what candidates are ordered by. It is copied out of them, since a sort that followed
// pointers into thousands of nodes would mostly wait for memory.
type rank struct {
	candidate          *candidate
	movable, pods      int
	since              time.Duration
	price, utilization float64
	// barred is 1 if no budget lets the node be drained now. It must not take the room of one that may.
	barred int
	// worth is what its pods get for its price. It is zero while demand stands still.
	worth float64
	// index is the node's. inZone is how many nodes its zone would have when its turn comes.
	index, inZone int
}

// chosenWorth is what the worth of a node counts for once it is chosen to go. Only a clearly emptier one takes its place.
const chosenWorth = 0.75

func byMerit(a, b *rank) int {
	switch {
	case min(a.movable, 1) != min(b.movable, 1):
		return cmp.Compare(a.movable, b.movable)
	case a.barred != b.barred:
		return cmp.Compare(a.barred, b.barred)
	case a.worth != b.worth:
		return cmp.Compare(a.worth, b.worth)
	case a.since != b.since:
		// A timer that is running is not thrown away for a node that has just become as good.
		return cmp.Compare(a.since, b.since)
	}
	return cmp.Or(cmp.Compare(a.movable, b.movable), cmp.Compare(a.pods, b.pods), cmp.Compare(b.price, a.price), cmp.Compare(a.utilization, b.utilization))
}

// sortCandidates puts the candidates in the order to try them. Of equally good ones, the zone with most
// nodes gives first, and then the last by name: placement fills from the first.
func (s *shrinker) sortCandidates(candidates []*candidate) {
	values, ranks := make([]rank, len(candidates)), make([]*rank, len(candidates))
	chosen := sets.New(s.Memory.Unneeded...)
	for i, c := range candidates {
		values[i] = rank{
			candidate: c, movable: c.MovableCount(), pods: len(c.Info().Pods), since: c.since.Sub(s.Now),
			price: c.Price(), utilization: c.utilization, index: c.Index,
		}
		if c.MovableCount() > 0 && c.cause != &steered && s.budget(c.cause.name) == 0 {
			values[i].barred = 1
		}
		// Where pods leave by themselves their number matters less than what the node is good for.
		if s.Changing() {
			values[i].worth = plan.SizeOf(c.Workload()).Value() / max(c.Price(), trial.PriceTolerance)
			if chosen.Has(c.Name) || c.since.Before(s.Now) {
				values[i].worth *= chosenWorth
			}
		}
		ranks[i] = &values[i]
	}
	slices.SortFunc(ranks, func(a, b *rank) int { return cmp.Or(byMerit(a, b), cmp.Compare(b.index, a.index)) })
	population := map[string]int{}
	for _, n := range s.Registered() {
		if n.Group != nil && n.State != trial.Leaving {
			population[n.Zone()]++
		}
	}
	for _, r := range ranks {
		zone := r.candidate.Zone()
		r.inZone = population[zone]
		population[zone]--
	}
	slices.SortFunc(ranks, func(a, b *rank) int {
		return cmp.Or(byMerit(a, b), cmp.Compare(b.inZone, a.inZone), cmp.Compare(b.index, a.index))
	})
	for i, r := range ranks {
		candidates[i] = r.candidate
	}
}
