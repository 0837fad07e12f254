package allocate

import (
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/planner/trial"
)

// Each workload's waitTarget asks for room for its own largest likely rise. Such rises rarely coincide, so
// together they need only the root of the sum of their squares. Going from the largest chunks down, each set
// keeps what that leaves open, and counts on the larger chunks of the others for the rest.

// mostLenders bounds the work for each set.
const mostLenders = 64

// lender is a set whose room others count on.
type lender struct {
	*trial.Batch
	// asks is its shareable chunks, and keeps how many of them it has room of its own for.
	asks, keeps int
}

// borrowing is the part of a set's chunks that is in other sets' room.
type borrowing struct {
	count int
	class *cluster.Class
	from  []lender
}

// shareRoom takes the borrowed chunks out of the sets' batches.
func (s *allocator) shareRoom(spare []*Set) {
	sharing := lists.Filter(spare, func(set *Set) bool {
		return set.Spec.Shareable > 0 && len(set.Batches) == 1 && !set.Enforced() && !set.Spec.PrePull && set.Spec.SpreadOver == ""
	})
	slices.SortStableFunc(sharing, func(a, b *Set) int { return trial.LargestFirst(a.Batches[0], b.Batches[0]) })
	var lenders []lender
	for _, set := range sharing {
		b := set.Batches[0]
		asks := max(min(int(set.Spec.Shareable), b.Want-int(set.Next.Sized)), 0)
		keeps := asks
		if s.Placer(b).Simple() && len(b.Class.Ports) == 0 {
			from := lists.Filter(lenders, func(l lender) bool { return fitsIn(b.Class, l.Class) > 0 && sameNodes(b.Class, l.Class) })
			squares, covered := float64(asks)*float64(asks), 0
			for _, l := range from {
				each := fitsIn(b.Class, l.Class)
				squares, covered = squares+float64(l.asks*each)*float64(l.asks*each), covered+l.keeps*each
			}
			keeps = min(max(int(math.Round(math.Sqrt(squares)))-covered, 0), asks)
			set.borrowed, b.Want = borrowing{asks - keeps, b.Class, from}, b.Want-(asks-keeps)
		}
		// Room that cannot be had serves nobody.
		ready := meta.FindStatusCondition(set.Status.Conditions, v1alpha1.ConditionReady)
		lentToRollout := ready != nil && ready.Reason == v1alpha1.ReasonDelayed
		obtainable := slices.ContainsFunc(s.Groups, func(g *trial.Group) bool {
			return s.Room(b, g.Expected) > 0 && (set.Status.Unplaced == 0 || lentToRollout || s.Growth(g) > 0)
		})
		if obtainable && len(lenders) < mostLenders {
			lenders = append(lenders, lender{b, asks, keeps})
		}
	}
}

// fitsIn is how many pods of one class the room for one of another holds.
func fitsIn(pod, room *cluster.Class) int {
	// A chunk takes a single one of its node's pod slots, and a node has only so many to spare.
	count := int64(16)
	limit := func(request, has int64) {
		if request > 0 {
			count = min(count, has/request)
		}
	}
	limit(pod.Requests.MilliCPU, room.Requests.MilliCPU)
	limit(pod.Requests.Memory, room.Requests.Memory)
	limit(pod.Requests.EphemeralStorage, room.Requests.EphemeralStorage)
	for name, request := range pod.Requests.ScalarResources {
		limit(request, room.Requests.ScalarResources[name])
	}
	return int(count)
}

func sameNodes(a, b *cluster.Class) bool {
	x, y := a.Spec, b.Spec
	return equality.Semantic.DeepEqual(x.NodeSelector, y.NodeSelector) && equality.Semantic.DeepEqual(x.Affinity, y.Affinity) &&
		equality.Semantic.DeepEqual(x.Tolerations, y.Tolerations)
}

// firstShort returns a batch whose missing room the chunks count on, or nil.
func (b borrowing) firstShort() *trial.Batch {
	if i := slices.IndexFunc(b.from, lender.Short); i >= 0 && b.tally().Unplaced > 0 {
		return b.from[i].Batch
	}
	return nil
}

// tally counts the chunks as the room that they are in stands.
func (b borrowing) tally() Tally {
	var ready, placed int
	for _, l := range b.from {
		each := fitsIn(b.class, l.Class)
		ready, placed = ready+each*min(l.OnReady(), l.keeps), placed+each*min(l.Placed, l.keeps)
	}
	ready, placed = min(ready, b.count), min(placed, b.count)
	return Tally{Ready: ready, Upcoming: placed - ready, Unplaced: b.count - placed}
}
