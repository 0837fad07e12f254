package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// tally is how much of some demand has room, and where.
type tally struct{ ready, upcoming, unplaced int }

func (t tally) wanted() int { return t.ready + t.upcoming + t.unplaced }

func (c *claim) tally() tally {
	t := tally{unplaced: c.missing()}
	for _, sp := range c.spots {
		// An exclusive booking's room is not its own until the node is fenced.
		if sp.site.toCome() || c.set != nil && c.set.Spec.Exclusive && !c.set.fenced(sp.site) {
			t.upcoming += sp.count
		} else {
			t.ready += sp.count
		}
	}
	return t
}

func (d *set) tally() tally {
	var sum tally
	for _, c := range d.claims {
		t := c.tally()
		sum = tally{sum.ready + t.ready, sum.upcoming + t.upcoming, sum.unplaced + t.unplaced}
	}
	return sum
}

// sites returns the nodes on which the set has room.
func (d *set) sites() []*site { return sitesOf(d.spots()) }

func sitesOf(spots []*spot) []*site {
	var sites []*site
	for _, sp := range spots {
		if sp.live() {
			sites = append(sites, sp.site)
		}
	}
	slices.SortFunc(sites, func(a, b *site) int { return cmp.Compare(a.node.Index, b.node.Index) })
	return slices.Compact(sites)
}

func groupsOf(sites []*site) []*group {
	var groups []*group
	for _, st := range sites {
		if !slices.Contains(groups, st.group) {
			groups = append(groups, st.group)
		}
	}
	slices.SortFunc(groups, func(a, b *group) int { return cmp.Compare(a.ID, b.ID) })
	return groups
}

// conclude completes a set's status, and returns the set itself if that changes nothing.
func (s *pass) conclude(d *set) *v1alpha1.VirtualPodSet {
	next := &d.next
	next.ObservedGeneration = d.Generation
	if !d.Status.Phase.Ended() || !d.counts() {
		t, toCome := d.reported(), filter(d.sites(), (*site).toCome)
		next.Wanted, next.Ready, next.Upcoming, next.Unplaced = int32Of(t.wanted()), int32Of(t.ready), int32Of(t.upcoming), int32Of(t.unplaced)
		next.Consumed = int32Of(d.consumed())
		next.Placements = placementsOf(d.claims)
		next.Placements = next.Placements[:min(len(next.Placements), v1alpha1.MaxPlacements)]
		next.ExpectedAt, next.BootSeconds = s.expectedAt(d, toCome), s.bootSeconds(d)
		next.CostPerHour = formatCost(d.cost())

		condition := d.condition(t, toCome)
		condition.Type, condition.ObservedGeneration, condition.LastTransitionTime = v1alpha1.ConditionReady, d.Generation, *s.stamp()
		next.Conditions = slices.Clone(next.Conditions)
		meta.SetStatusCondition(&next.Conditions, condition)
	}
	if sameStatus(next, &d.Status) {
		return d.VirtualPodSet
	}
	updated := *d.VirtualPodSet
	updated.Status = *next
	return &updated
}

// reported is the tally that the status gives.
func (d *set) reported() tally {
	switch phase := d.next.Phase; {
	case phase == v1alpha1.PhaseConsumed || phase == v1alpha1.PhaseExpired:
		return tally{}
	case len(d.claims) == 0:
		var t tally
		for i := range d.Spec.PodSets {
			t.unplaced += d.left(i)
		}
		return t
	case phase == v1alpha1.PhaseWaiting || phase == v1alpha1.PhaseFailed:
		return tally{ready: d.unheld, unplaced: d.tally().wanted() - d.unheld}
	}
	return d.tally()
}

func (d *set) condition(t tally, toCome []*site) metav1.Condition {
	noun := "chunks"
	if d.booking() {
		noun = "pods"
	}
	parts := []string{fmt.Sprintf("%d of %d %s fit Ready nodes", t.ready, t.wanted(), noun)}
	c := metav1.Condition{Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonWaitingForNodes}
	if d.next.Phase == v1alpha1.PhaseProvisioned && t.ready < t.wanted() {
		parts[0] = "booked room was lost: " + parts[0]
	}
	if t.upcoming > 0 {
		parts = append(parts, fmt.Sprintf("%d %s", t.upcoming, waitingFor(toCome)))
	}
	switch {
	case d.shortfall != nil && t.wanted() == 0:
		c.Reason, parts = d.shortfall.reason, []string{d.shortfall.message}
	case d.shortfall != nil:
		c.Reason = d.shortfall.reason
		if d.next.Phase == v1alpha1.PhaseWaiting {
			parts = append(parts, "nothing is booked or ordered until all can be placed")
		}
		parts = append(parts, d.shortfall.message)
	case t.ready == t.wanted():
		c.Status, c.Reason = metav1.ConditionTrue, v1alpha1.ReasonFits
	}
	c.Message = strings.Join(parts, "; ")
	return c
}

func waitingFor(toCome []*site) string {
	if len(toCome) == 0 {
		return "wait for their nodes to be tainted and checked"
	}
	var names []string
	groups := groupsOf(toCome)
	for _, g := range groups[:min(len(groups), namedGroups)] {
		names = append(names, string(g.ID))
	}
	if len(groups) > namedGroups {
		names = append(names, plural(len(groups)-namedGroups, "more group"))
	}
	return fmt.Sprintf("wait for %s of %s", plural(len(toCome), "machine"), strings.Join(names, ", "))
}

// expectedAt does not creep forward while an order is only planned, which it stays in a dry run.
func (s *pass) expectedAt(d *set, toCome []*site) *metav1.Time {
	var latest time.Time
	for _, st := range toCome {
		var at time.Time
		switch boot := st.group.BootTime; {
		case boot == 0:
			return nil
		case st.machine != nil:
			at = st.machine.Created.Add(boot)
		case d.Status.ExpectedAt != nil && slices.Equal(d.Status.Placements, d.next.Placements):
			at = d.Status.ExpectedAt.Time
		default:
			at = s.Now.Add(boot)
		}
		if at.After(latest) {
			latest = at
		}
	}
	if latest.IsZero() {
		return nil
	}
	return &metav1.Time{Time: latest.Truncate(time.Second)}
}

func (s *pass) bootSeconds(d *set) int32 {
	var longest time.Duration
	for _, g := range s.groups {
		if g.BootTime > longest && slices.ContainsFunc(d.claims, func(c *claim) bool { return s.room(c, g.normal) > 0 }) {
			longest = g.BootTime
		}
	}
	return int32Of(int((longest + time.Second - 1) / time.Second))
}

// cost charges each spot its node's price by the resource that it takes the largest share of.
func (d *set) cost() float64 {
	total := 0.0
	for _, st := range d.nodes {
		if st.group != nil {
			total += st.group.Price
		}
	}
	for _, sp := range d.spots() {
		if sp.site.group == nil || sp.site.owner == d {
			continue
		}
		has, each := sp.site.node.Info().Allocatable, &sp.class.Requests
		share := max(ratio(each.MilliCPU, has.MilliCPU), ratio(each.Memory, has.Memory))
		for name, amount := range each.ScalarResources {
			share = max(share, ratio(amount, has.ScalarResources[name]))
		}
		total += sp.site.group.Price * share * float64(sp.count)
	}
	return total
}

// formatCost keeps three significant digits, so that rounding noise causes no write.
func formatCost(cost float64) string {
	if cost == 0 {
		return ""
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(cost, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}
