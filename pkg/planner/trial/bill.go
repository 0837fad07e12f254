package trial

import (
	"slices"

	"headroom.dev/headroom/pkg/nodegroup"
)

// With commitments, what a node costs depends on the other nodes. So the trial keeps a bill, which counts the
// nodes that it orders and leaves out those that are going. A price is what the bill changes by.

func (t *Trial) readBill() {
	t.Bill = nodegroup.NewBill(t.Input.Groups, t.Now)
	for _, g := range t.Groups {
		g.bill = t.Bill
		if !t.Bill.Covers(g.Group) {
			continue
		}
		for _, n := range g.Members {
			if n.State == Leaving && n.Machine.Billable() {
				t.Bill.Add(g.Group, -1)
				g.unbilled = append(g.unbilled, n)
			}
		}
		for _, cover := range g.Covers {
			t.WakeAt(cover.Until)
		}
	}
}

// billOrder counts a node that is ordered.
func (t *Trial) billOrder(g *Group) {
	if t.Bill.Covers(g.Group) {
		t.Bill.Add(g.Group, 1)
		t.Model.OnUndo(func() { t.Bill.Add(g.Group, -1) })
	}
}

// unbill stops counting a node that is to go.
func (t *Trial) unbill(n *Node) {
	g := n.Group
	if !t.Bill.Covers(g.Group) || !n.billed() {
		return
	}
	t.Bill.Add(g.Group, -1)
	g.unbilled = append(g.unbilled, n)
	t.Model.OnUndo(func() {
		t.Bill.Add(g.Group, 1)
		g.unbilled = g.unbilled[:len(g.unbilled)-1]
	})
}

func (n *Node) billed() bool {
	return (n.Machine == nil || n.Machine.Billable()) && !slices.Contains(n.Group.unbilled, n)
}

// PriceOfMore is what more of the group's nodes would add to the bill per hour.
func (g *Group) PriceOfMore(nodes int) float64 { return g.bill.Change(g.Group, nodes) }

// marginalPrice is what the bill is lower by without the node.
func (n *Node) marginalPrice() float64 {
	if !n.billed() {
		return n.Group.PriceOfMore(1)
	}
	return -n.Group.PriceOfMore(-1)
}

// PriceOf is what some nodes to come add to the bill together.
func (t *Trial) PriceOf(nodes []*Node) (price float64) {
	defer t.Model.Undo(t.Model.Mark())
	for _, n := range nodes {
		price += n.Price()
		t.unbill(n)
	}
	return price
}

// PaidFor reports whether a sound node is to stay because commitments leave next to nothing to save by its
// going. An empty one stays only for the pods of nodes that do cost something, and keeps no other group at a limit for that.
func (t *Trial) PaidFor(n *Node) bool {
	free := func(g *Group, price float64) bool {
		return t.Bill.Covers(g.Group) && price < g.Price*t.Settings.Consolidation.MinSavingsPercent/100+PriceTolerance
	}
	if !t.Bill.Covers(n.Group.Group) || !n.IsReady() || n.Due != "" || !free(n.Group, n.Price()) {
		return false
	}
	return n.MovableCount() > 0 ||
		slices.ContainsFunc(t.Groups, func(g *Group) bool { return g.Removable > 0 && !free(g, -g.PriceOfMore(-1)) }) &&
			!slices.ContainsFunc(t.Groups, func(g *Group) bool { l := t.Exceeded(g); return g != n.Group && l != nil && l.Of(n) > 0 })
}

// Unused is the most that nodes of some groups could save on their prices, by taking what is left of commitments.
func (t *Trial) Unused(groups []*Group) (sum float64) {
	worth := map[*nodegroup.Commitment]float64{}
	for _, g := range groups {
		for _, cover := range g.Covers {
			saved := t.Bill.Left(cover.Commitment) / cover.Units * g.Price
			if cover.InForce(t.Now) && saved > worth[cover.Commitment] {
				sum, worth[cover.Commitment] = sum+saved-worth[cover.Commitment], saved
			}
		}
	}
	return sum
}
