package nodegroup

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Commitment is capacity that is paid for, whether or not it is used.
type Commitment struct {
	Name string
	// Size is in nodes, in cores or in money, and Price is for all of it and an hour.
	Size, Price float64
	// Until is zero if it does not end.
	Until time.Time
	// Rank orders commitments. A machine counts towards the lowest that has room.
	Rank int
}

// InForce reports whether the commitment has yet to end.
func (c *Commitment) InForce(now time.Time) bool { return c.Until.IsZero() || now.Before(c.Until) }

// CommitmentUse says how much of a catalog's commitment the groups' replicas take.
type CommitmentUse struct {
	Catalog, Name string
	// Used is from 0 to 1, and UnusedPerHour is what is paid for the rest.
	Used, UnusedPerHour float64
}

// Cover says how much of a commitment one machine takes.
type Cover struct {
	*Commitment
	Units float64
}

// Bill shares commitments out among machines, as a cloud does when it bills them: it does not matter which
// of a group's machines are covered, and one may be covered in part.
type Bill struct {
	// accounts has only the groups that a commitment in force may cover.
	accounts map[ID]*account
	claims   []claim
	left     map[*Commitment]*float64
	// covered is the price of the machines that are covered. It and all else that follows from the
	// numbers of machines are valid if settled is.
	covered float64
	settled bool
}

type account struct {
	group    *Group
	machines int
	// uncovered is in machines, and paid is the commitments' price for the rest.
	uncovered, paid float64
}

type claim struct {
	Cover
	*account
	left *float64
}

// NewBill counts the groups' replicas, but for machines that have failed or are of an earlier type.
func NewBill(groups []*Group, now time.Time) *Bill {
	b := &Bill{accounts: map[ID]*account{}, left: map[*Commitment]*float64{}}
	for _, g := range groups {
		for _, cover := range g.Covers {
			if !cover.InForce(now) {
				continue
			}
			if b.accounts[g.ID] == nil {
				b.accounts[g.ID] = &account{group: g, machines: g.billable()}
			}
			if b.left[cover.Commitment] == nil {
				b.left[cover.Commitment] = new(float64)
			}
			b.claims = append(b.claims, claim{cover, b.accounts[g.ID], b.left[cover.Commitment]})
		}
	}
	// A commitment goes first to the machines on which it saves most.
	slices.SortStableFunc(b.claims, func(x, y claim) int {
		return cmp.Or(cmp.Compare(x.Rank, y.Rank), cmp.Compare(y.group.Price/y.Units, x.group.Price/x.Units))
	})
	return b
}

func (g *Group) billable() int {
	machines := g.Replicas
	for i := range g.Machines {
		if m := &g.Machines[i]; m.State != Deleting && !m.Billable() {
			machines--
		}
	}
	return max(machines, 0)
}

// Billable reports whether a Bill counts the machine.
func (m *Machine) Billable() bool { return m.State != Deleting && m.State != Failed && m.Price == 0 }

func (b *Bill) settle() {
	if b.settled {
		return
	}
	b.settled, b.covered = true, 0
	for _, c := range b.claims {
		*c.left, c.uncovered, c.paid = c.Size, float64(max(c.machines, 0)), 0
	}
	for _, c := range b.claims {
		covered := min(c.uncovered, *c.left/c.Units)
		*c.left = max(*c.left-covered*c.Units, 0)
		c.uncovered, c.paid = c.uncovered-covered, c.paid+covered*c.Units/c.Size*c.Price
		b.covered += covered * c.group.Price
	}
}

// Covers reports whether a commitment in force may cover the group's machines.
func (b *Bill) Covers(g *Group) bool { return len(g.Covers) > 0 && b.accounts[g.ID] != nil }

// Add counts more machines of a group, or fewer.
func (b *Bill) Add(g *Group, machines int) {
	if b.Covers(g) {
		b.accounts[g.ID].machines += machines
		b.settled = false
	}
}

// Change returns what more machines of a group would add to the hourly bill. For fewer it is negative.
func (b *Bill) Change(g *Group, machines int) float64 {
	change := g.Price * float64(machines)
	if !b.Covers(g) {
		return change
	}
	b.settle()
	before := b.covered
	b.Add(g, machines)
	b.settle()
	b.Add(g, -machines)
	// What is left of a sum of prices less the same prices is rounding.
	change += before - b.covered
	if math.Abs(change) < 1e-9 {
		return 0
	}
	return change
}

// Left returns the units of a commitment in force that no machine takes.
func (b *Bill) Left(c *Commitment) float64 {
	if left := b.left[c]; left != nil {
		b.settle()
		return *left
	}
	return c.Size
}

// Discount returns how much less than their price a group's machines cost, at the commitments' rates.
func (b *Bill) Discount(g *Group) float64 {
	if !b.Covers(g) {
		return 0
	}
	b.settle()
	a := b.accounts[g.ID]
	return (float64(a.machines)-a.uncovered)*g.Price - a.paid
}

// WholeBill is the hourly cost of the groups' replicas, and of all that is unused of the commitments.
func WholeBill(groups []*Group, commitments []*Commitment, now time.Time) (total float64) {
	b := NewBill(groups, now)
	for _, g := range groups {
		total += g.CostPerHour() + g.Discount - b.Discount(g)
	}
	for _, c := range commitments {
		if c.InForce(now) {
			total += b.Left(c) / c.Size * c.Price
		}
	}
	return total
}
