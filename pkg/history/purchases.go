package history

import (
	"cmp"
	"slices"
	"time"

	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/plan"
)

// maxServed bounds the workloads that one purchase names. The largest are kept.
const maxServed = 200

func (e *entry) openPurchases() {
	if len(e.Grown) == 0 {
		return
	}
	for _, up := range e.Grown {
		g := e.groups[up.Group]
		d := Decision{Time: e.now, Action: Bought, Group: g.ID, Served: e.served(g.ID)}
		d.Cause, d.Replaces = e.whyBought(g, d.Served)
		o := e.open(d)
		o.comesAfter(g.Machines)
		e.resize(o, up.To-up.From, g.Price)
		e.made = append(e.made, o)
	}
	e.bill()
}

// comesAfter notes the machines that are not of this purchase.
func (o *Open) comesAfter(earlier []nodegroup.Machine) {
	for _, m := range earlier {
		if m.Created.After(o.Newest) {
			o.Newest, o.Others = m.Created.UTC(), nil
		}
		if m.Created.Equal(o.Newest) {
			o.Others = append(o.Others, m.Name)
		}
	}
}

// recoverPurchase keeps a purchase that a crash has lost open, until it has named the group's newest machines.
func (e *entry) recoverPurchase(o *Open, g *nodegroup.Group) {
	o.Decision.Ended = time.Time{}
	// One that is still open knows which machines are taken, where creation times may not tell.
	for _, earlier := range e.state.Open {
		if earlier != o && earlier.Decision.Action == Bought && earlier.Decision.Group == g.ID {
			o.Newest, o.Others = earlier.Newest, slices.Clone(earlier.Others)
			return
		}
	}
	staying := slices.DeleteFunc(slices.Clone(g.Machines), func(m nodegroup.Machine) bool { return going(&m) })
	slices.SortStableFunc(staying, func(a, b nodegroup.Machine) int { return a.Created.Compare(b.Created) })
	o.comesAfter(staying[:min(len(staying), g.Replicas-o.Decision.Replicas)])
}

func (e *entry) served(group nodegroup.ID) (served []Demand) {
	index := map[Demand]int{}
	for i := range e.Plan.Demand {
		d := &e.Plan.Demand[i]
		if d.Triggered[group] == 0 {
			continue
		}
		key := Demand{Kind: d.Kind, Namespace: d.Namespace, Name: d.Name}
		if d.Set == nil && len(d.Pods) > 0 {
			kind, name := e.workloadOf(d.Pods[0])
			key.Kind, key.Name = cmp.Or(kind, d.Kind), cmp.Or(name, d.Name)
		}
		if _, known := index[key]; !known {
			index[key], served = len(served), append(served, key)
		}
		served[index[key]].Pods += d.Triggered[group]
	}
	slices.SortStableFunc(served, func(a, b Demand) int { return b.Pods - a.Pods })
	return slices.Clone(served[:min(len(served), maxServed)])
}

// whyBought gives the first of a pass's reasons to grow a group, in the order in which the planner tries them.
func (e *entry) whyBought(g *nodegroup.Group, served []Demand) (cause string, replaces []string) {
	var renewed []string
	for _, r := range e.Plan.Renewals {
		if r.Reason == "" || r.Reason == plan.KeptWaitingForReplacement || r.Cause == plan.CauseInterrupted {
			renewed = append(renewed, r.Node)
		}
	}
	swapped := slices.Clone(e.Plan.Memory.Swap.Queued)
	for _, r := range e.Plan.Removals {
		if r.Cause == plan.CauseReplaced {
			swapped = append(swapped, r.Node)
		}
	}
	for _, l := range e.Input.Leaving {
		if l.Replace {
			swapped = append(swapped, l.Node)
		}
	}
	switch {
	case len(served) > 0:
		return CauseDemand, nil
	case g.Replicas < g.Min && e.Input.Settings.ScaleUp.EnforceMinSize:
		return CauseMinimum, nil
	case len(renewed) > 0 || len(swapped) == 0:
		return CauseRenewal, renewed
	}
	return CauseCheaper, swapped
}

// followPurchases gives each group's new machines to its oldest purchase, and ends those that wait for none.
func (e *entry) followPurchases() {
	for _, o := range e.state.Open {
		d, g := &o.Decision, e.groups[o.Decision.Group]
		if d.Action != Bought || !d.Ended.IsZero() || g == nil && !e.Complete {
			continue
		}
		if g == nil || !e.claimMachines(o, g) {
			d.Ended = e.now
		}
	}
}

// claimMachines reports whether the purchase has machines that are still to join.
func (e *entry) claimMachines(o *Open, g *nodegroup.Group) (waiting bool) {
	d := &o.Decision
	for i := 0; i < len(g.Machines) && len(d.Machines) < d.Replicas; i++ {
		m := &g.Machines[i]
		if m.Created.Before(o.Newest) || slices.Contains(o.Others, m.Name) {
			continue
		}
		d.Machines = append(d.Machines, Machine{Name: m.Name})
		for _, other := range e.state.Open {
			if other.Decision.Action == Bought && other.Decision.Group == g.ID {
				other.Others = append(other.Others, m.Name)
			}
		}
		e.touch(o)
	}
	for i := range d.Machines {
		m := machineOf(g, d.Machines[i].Name)
		if m != nil && m.Node != "" && d.Machines[i].Node == "" {
			d.Machines[i].Node = m.Node
			e.touch(o)
		}
		waiting = waiting || m != nil && m.State == nodegroup.Booting
	}
	return waiting || len(d.Machines) < d.Replicas && record.Count(g).Machines < g.Replicas
}

// machineOf returns nil if the group or the machine is gone.
func machineOf(g *nodegroup.Group, name string) *nodegroup.Machine {
	if g != nil {
		if i, found := record.Locate(g.Machines, name); found {
			return &g.Machines[i]
		}
	}
	return nil
}
