// Package allocate finds room for all demand in its order of precedence, and orders nodes for what has none.
package allocate

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/scaleup"
	"headroom.dev/headroom/pkg/planner/trial"
)

// Result is the demand with its placements, phases and shortfalls.
type Result struct {
	Sets []Set
	PendingPods
	// Reclaimed nodes go to make way under a limit. GivenBack ones were bought for bookings that failed.
	Reclaimed []*trial.Node
	GivenBack sets.Set[*trial.Node]
	// Refusals are for the next pass.
	Refusals plan.Refusals
}

type allocator struct {
	scaleup.Buyer
	// held are the sets whose room others must respect, in order of precedence.
	sets, held         []*Set
	pending, displaced []*trial.Batch
	// served are the buffers that have had their turn.
	served    sets.Set[*Set]
	reclaimed []*trial.Node
	// awaitsRemovals is true if some demand counts on nodes going, to get its own from under a limit.
	awaitsRemovals bool
	// gangTurns is for the PodGroups that are served among the held sets.
	gangTurns *turns
}

// Run takes the sets oldest first.
func Run(buyer scaleup.Buyer, read []Set, pods PendingPods) Result {
	all := slices.Clone(read)
	s := &allocator{Buyer: buyer, pending: pods.Pending, displaced: pods.Displaced, served: sets.Set[*Set]{}}
	for i := range all {
		s.sets = append(s.sets, &all[i])
	}
	s.held = held(s.sets)

	s.namePurchases()
	s.growToMinimum()
	s.restoreHeld()
	s.confineMembers(slices.Concat(s.pending, s.displaced))
	s.queueUrgentGangs()
	s.serveHeldAndPending()
	s.resumeSwaps()
	refusals := s.grantRequests()
	s.keepSpare()
	s.explainShortfalls()
	for _, set := range s.sets {
		if set.noteVictims(); set.Booking() && set.Active() {
			set.Next.Domains = s.domainsOf(set)
		}
	}
	return Result{all, PendingPods{Pending: s.pending, Displaced: s.displaced}, s.reclaimed, s.givenBack(), refusals}
}

func held(all []*Set) []*Set {
	found := lists.Filter(all, func(set *Set) bool {
		return set.Active() && set.Enforced() && set.Next.Phase != v1alpha1.PhaseWaiting
	})
	rank := func(set *Set) int {
		return slices.Index([]v1alpha1.Phase{v1alpha1.PhaseProvisioned, "", v1alpha1.PhaseGranted}, set.Next.Phase)
	}
	slices.SortStableFunc(found, func(a, b *Set) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(rank(a), rank(b)))
	})
	return found
}

func (s *allocator) growToMinimum() {
	for _, g := range s.Groups {
		for s.Settings.ScaleUp.EnforceMinSize && g.Size() < g.Min && s.Growth(g) > 0 {
			s.Order(g, g.Expected)
		}
	}
}

// explainShortfalls runs before scale-down changes what the filters would say.
func (s *allocator) explainShortfalls() {
	type key struct {
		shape  string
		mayBuy bool
	}
	known := map[key]*plan.Shortfall{}
	explain := func(b *trial.Batch) *plan.Shortfall {
		if b.Shortfall != nil {
			return b.Shortfall
		}
		if s.Model.Expendable(b.Class) {
			return s.Expendable()
		}
		if b.Holder != nil || b.From != nil || !s.Placer(b).Simple() {
			return s.Explain(b)
		}
		k := key{b.Class.Key, b.MayBuy}
		if known[k] == nil {
			known[k] = s.Explain(b)
		}
		return known[k]
	}
	for _, b := range lists.Filter(slices.Concat(s.pending, s.displaced), (*trial.Batch).Short) {
		b.Shortfall = explain(b)
	}
	for _, set := range s.sets {
		if b := cmp.Or(trial.FirstShort(set.Batches), set.borrowed.firstShort()); b != nil && set.Shortfall == nil {
			set.Shortfall = explain(b)
		}
	}
}
