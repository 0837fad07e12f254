package trial

import (
	"fmt"
	"math"
	"sort"

	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
)

// The cap on the bill is a limit like the others, in millionths. Only a group that commitments cover is
// different: what its next node adds depends on the nodes before it, so it has no fixed use.

func millionths(price float64) int64 { return int64(math.Round(price * 1e6)) }

func (t *Trial) readCostLimit() {
	most := t.Settings.Limits.MaxCostPerHour
	if most == nil {
		return
	}
	t.costLimit = &Limit{
		Range: config.Range{Max: millionths(*most)}, Resource: "cost", used: millionths(nodegroup.WholeBill(t.Input.Groups, t.Commitments, t.Now)),
		Reached: fmt.Sprintf("another node would take the cost above resourceLimits.maxCostPerHour (%s)", nodegroup.FormatPrice(*most)),
	}
	t.Limits = append(t.Limits, t.costLimit)
	for _, g := range t.Groups {
		if g.Uses = append(g.Uses, 0); !t.Bill.Covers(g.Group) {
			g.Uses[len(g.Uses)-1] = millionths(g.Price)
		}
		// Such a machine is no replica any more, and is paid for until it is gone.
		for _, n := range g.Members {
			if n.Machine.State == nodegroup.Deleting {
				t.costLimit.used += t.costLimit.Of(n)
			}
		}
	}
}

// affordable returns how many of so many more nodes the cap allows a group whose use of it is not fixed.
func (t *Trial) affordable(g *Group, nodes int) int {
	if t.costLimit == nil || !t.Bill.Covers(g.Group) {
		return nodes
	}
	return sort.Search(nodes, func(i int) bool { return millionths(g.PriceOfMore(i+1)) > t.costLimit.Room() })
}

// chargeCovered counts such a group's next node against the cap.
func (t *Trial) chargeCovered(g *Group) {
	if t.costLimit != nil && t.Bill.Covers(g.Group) {
		uses := make([]int64, len(t.Limits))
		uses[len(uses)-1] = millionths(g.PriceOfMore(1))
		t.Charge(uses, 1)
	}
}
