package fleet

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/fleet/catalog"
	"headroom.dev/headroom/pkg/fleet/derive"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
)

// commitment is one of any catalog's. It may cover the nodes of any group.
type commitment struct {
	*catalog.Commitment
	selector *selector
}

func (c *commitment) isReservation() bool { return c.Spec.CapacityReservationID != "" }

// rankCommitments puts the narrowest first, as the clouds apply them: a wider one can still cover something else.
func (f *Fleets) rankCommitments() {
	f.commitments = nil
	for _, listed := range f.catalogs {
		for _, c := range listed.Commitments {
			f.commitments = append(f.commitments, &commitment{c, newSelector(nil, catalog.NodeSelector(c.Spec.Requirements...))})
		}
	}
	width := func(c *commitment) int {
		return slices.Index([]bool{c.isReservation(), c.Spec.Nodes != nil, c.Spec.CPU != nil, true}, true)
	}
	slices.SortStableFunc(f.commitments, func(a, b *commitment) int {
		return cmp.Or(cmp.Compare(width(a), width(b)), cmp.Compare(len(b.Spec.Requirements), len(a.Spec.Requirements)))
	})
	for i, c := range f.commitments {
		c.Rank = i
	}
}

// Commitments returns those of all catalogs, as of the last Build.
func (f *Fleets) Commitments() (all []*nodegroup.Commitment) {
	for _, c := range f.commitments {
		all = append(all, &c.Commitment.Commitment)
	}
	return all
}

// coversOf returns the commitments that a node may count towards. bought is nil for a declared group's, which is on demand.
func (f *Fleets) coversOf(node labeled, capacity corev1.ResourceList, price float64, bought *v1alpha1.Offering) (covers []nodegroup.Cover) {
	if bought != nil && bought.CapacityType == v1alpha1.CapacitySpot {
		return nil
	}
	for _, c := range f.commitments {
		if bought != nil && c.isReservation() && bought.Reservation != c.Name {
			continue
		}
		if units := c.Units(capacity, price); units > 0 && c.selector.matches(node) {
			covers = append(covers, nodegroup.Cover{Commitment: &c.Commitment.Commitment, Units: units})
		}
	}
	return covers
}

func (o *offering) coveredBy(c *commitment) bool {
	return slices.ContainsFunc(o.covers, func(cover nodegroup.Cover) bool { return cover.Rank == c.Rank })
}

// labelLayers are looked through in order.
type labelLayers []map[string]string

func (layers labelLayers) label(key string) (value string, has bool) {
	for _, layer := range layers {
		if value, has = layer[key]; has {
			break
		}
	}
	return value, has
}

// cover tells the groups which commitments they count towards, and what that saves.
func (f *Fleets) cover(groups []*nodegroup.Group, now time.Time) []nodegroup.CommitmentUse {
	if len(f.commitments) == 0 {
		return nil
	}
	onDemand := map[string]string{v1alpha1.CapacityTypeLabel: derive.CapacityTypeValue(v1alpha1.CapacityOnDemand)}
	for _, g := range groups {
		pool := f.pools[g.ID]
		if g.Template == nil || f.capacityTypeOf(pool) == v1alpha1.CapacitySpot {
			continue
		}
		// A declared group's nodes lack the labels that a fleet would give them.
		node := labelLayers{g.Template.Node.Labels, pool.Guesses, onDemand}
		if t := cmp.Or(f.listed(pool.Guesses), f.listed(g.Template.Node.Labels)); t != nil {
			node = append(node, t.Labels)
		}
		var bought *v1alpha1.Offering
		if origin, made := derive.OriginOf(g.Object); made {
			bought = &v1alpha1.Offering{CapacityType: v1alpha1.CapacityOnDemand, Reservation: origin.Reservation}
		}
		g.Covers = f.coversOf(node, nominalOf(g), g.Price, bought)
	}
	return f.uses(discount(groups, now), now)
}

func discount(groups []*nodegroup.Group, now time.Time) *nodegroup.Bill {
	bill := nodegroup.NewBill(groups, now)
	for _, g := range groups {
		g.Discount = bill.Discount(g)
	}
	return bill
}

// CostPerHour is the whole bill for the groups' replicas as they are now. Unused is the part that goes to
// commitments which no node takes. It brings each group's Discount up to date.
func (f *Fleets) CostPerHour(groups []*nodegroup.Group, now time.Time) (total, unused float64) {
	bill := discount(groups, now)
	for _, g := range groups {
		total += g.CostPerHour()
	}
	for _, use := range f.uses(bill, now) {
		unused += use.UnusedPerHour
	}
	return total + unused, unused
}

func (f *Fleets) uses(bill *nodegroup.Bill, now time.Time) (uses []nodegroup.CommitmentUse) {
	for _, listed := range f.catalogs {
		for _, c := range listed.Commitments {
			if unused := bill.Left(&c.Commitment) / c.Size; c.InForce(now) {
				uses = append(uses, nodegroup.CommitmentUse{Catalog: listed.Object.Name, Name: c.Name, Used: 1 - unused, UnusedPerHour: unused * c.Price})
			}
		}
	}
	return uses
}

func commitmentStatuses(listed *catalog.Catalog, uses []nodegroup.CommitmentUse) (statuses []v1alpha1.CommitmentStatus) {
	for _, use := range uses {
		if use.Catalog == listed.Object.Name {
			statuses = append(statuses, v1alpha1.CommitmentStatus{
				Name: use.Name, UsedPercent: int32(math.Round(100 * use.Used)), UnusedPerHour: nodegroup.FormatPrice(use.UnusedPerHour),
			})
		}
	}
	return statuses
}

// offerCommitments returns those that have room, and keeps the fleets from launching more into a capacity
// reservation than it holds.
func (f *Fleets) offerCommitments(in *plan.Input) (unused []*commitment) {
	bill := nodegroup.NewBill(in.Groups, in.Now)
	for _, c := range f.commitments {
		left := 0.0
		if c.InForce(in.Now) {
			left = bill.Left(&c.Commitment.Commitment)
		}
		if left > 1e-9 {
			unused = append(unused, c)
		}
		if !c.isReservation() {
			continue
		}
		nodes := int64(left)
		for _, g := range in.Groups {
			if origin, _ := derive.OriginOf(g.Object); origin.Reservation == c.Name {
				nodes += int64(g.Replicas)
			}
		}
		in.Quotas = append(in.Quotas, plan.Quota{
			Name: "capacity reservation " + c.Name, Selector: labels.SelectorFromValidatedSet(labels.Set{v1alpha1.CapacityReservationLabel: c.Name}),
			Limits: corev1.ResourceList{resourceNodes: *resource.NewQuantity(nodes, resource.DecimalSI)},
		})
	}
	return unused
}
