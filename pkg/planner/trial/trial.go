// Package trial is the one mutable state that the stages of a pass share: the cluster with the nodes
// and pods that they have tried on it. Changes are tied to the model's undo log.
package trial

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apitypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/simulator"
)

// Trial lasts for one pass.
type Trial struct {
	plan.Input
	Model *cluster.Model
	Sim   *simulator.Simulator

	// Groups are the input's, in order of ID.
	Groups []*Group
	// Nodes is indexed by cluster.Node.Index.
	Nodes  []*Node
	Limits []*Limit
	// costLimit is the last of them, or nil if the bill has no cap.
	costLimit *Limit
	Bill      *nodegroup.Bill
	// Everywhere has the Ready nodes, fullest first, and all those to come.
	Everywhere Scope
	// Usage, DeviceUse and PendingClasses are read before anything is tried.
	Usage          plan.Usage
	DeviceUse      map[string]float64
	PendingClasses []*cluster.Class
	Turnover       plan.Turnover
	// Wake is when the first timer that the stages have looked at ends.
	Wake time.Time
	// OnlyGrow, unless it is nil, has the only groups that may be given nodes.
	OnlyGrow []*Group

	// Memory is the last plan's. Promised is the part of its placements, and of this pass's, that a swap has yet to use.
	Memory   plan.Memory
	Promised map[*cluster.Class]Hints

	cache *Cache
	// localStorage is read on first use.
	localStorage map[*Group][]localStorage
	spreads      map[*cluster.Class][]Spread
	previous     previousPlan
}

// Begin sorts the nodes into states, and adds an upcoming node for each machine that has not joined.
func Begin(ctx context.Context, sim *simulator.Simulator, cache *Cache, in plan.Input) *Trial {
	in.ApplyPause()
	model := sim.Model()
	model.SetExpendableBelow(in.Settings.ExpendableBelow)
	expectSelectors(model, &in)
	sim.Begin(ctx)
	t := &Trial{Input: in, Model: model, Sim: sim, cache: cache, PendingClasses: model.PendingClasses(), DeviceUse: model.Stores.DeviceUse()}
	if t.Memory = in.Handover.Memory(in.Now); in.Previous != nil {
		t.Memory = in.Previous.Memory
	}
	t.spreads = map[*cluster.Class][]Spread{}
	t.followTurnover()
	// What is not worth its evictions in a changing cluster may be once that stands still.
	t.WakeAt(t.Turnover.Until)
	t.readNodes()
	for _, g := range in.Groups {
		t.Groups = append(t.Groups, t.newGroup(g))
	}
	slices.SortFunc(t.Groups, ByID)
	for i := range t.Leaving {
		if n := t.Node(t.Leaving[i].Node); n != nil {
			n.State, n.Drain = Leaving, &t.Leaving[i]
		}
	}
	t.readDue()
	t.Everywhere = t.NewScope(t.fullestFirst(), nil)
	for _, n := range t.Registered() {
		switch {
		case n.State == Leaving && n.Drain != nil:
			t.VacateHost(n)
		case n.State == Leaving:
			t.Vacate(n)
		}
	}
	for _, g := range t.Groups {
		t.addUpcoming(g)
		g.countRemovable()
	}
	t.readLimits()
	t.readBill()
	t.readCostLimit()
	t.readPreviousPlan()
	return t
}

// expectSelectors tells the model of the selectors that are not its own pods'.
func expectSelectors(model *cluster.Model, in *plan.Input) {
	for _, set := range in.Sets {
		for i := range set.Spec.PodSets {
			model.ExpectSelectorsOf(&set.Spec.PodSets[i].Template.Spec)
		}
		model.ExpectSelector(set.Spec.ReservedFor)
	}
	for _, budget := range in.PDBs {
		model.ExpectSelector(budget.Spec.Selector)
	}
	for _, g := range in.Groups {
		if g.Template != nil {
			for _, daemon := range g.Template.Pods {
				model.ExpectSelectorsOf(&daemon.Spec)
			}
		}
	}
}

// End leaves the model as Begin found it.
func (t *Trial) End() {
	t.Sim.End()
	t.cache.templates.sweep()
	t.cache.classes.sweep()
	t.cache.confined.sweep()
	t.cache.neverFits.sweep()
}

// fullestFirst orders the Ready nodes so that first fit leaves the emptiest alone, and above all
// those whose unneeded timer is running or that are due to be replaced.
func (t *Trial) fullestFirst() []*cluster.Node {
	type ranked struct {
		node *cluster.Node
		rank float64
	}
	order, avoided := make([]ranked, 0, len(t.Registered())), sets.New(t.Memory.Unneeded...)
	for _, n := range t.Registered() {
		if !n.IsReady() {
			continue
		}
		rank := n.Load()
		if n.Group == nil {
			rank++
		} else if n.Due != "" {
			rank -= 4
		} else if _, unneeded := t.UnneededSince[n.Name]; unneeded || avoided.Has(n.Name) {
			rank -= 2
		}
		order = append(order, ranked{n.Node, rank})
	}
	slices.SortFunc(order, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(a.node.Index, b.node.Index))
	})
	nodes := make([]*cluster.Node, len(order))
	for i, r := range order {
		nodes[i] = r.node
	}
	return nodes
}

// Steers reports whether nodes and pods may be marked before any node is unneeded.
func (t *Trial) Steers() bool {
	return t.Settings.ScaleDown.Steering && t.Settings.ScaleDown.Enabled && !t.Settings.Paused
}

// WakeAt asks for another pass at a future time.
func (t *Trial) WakeAt(at time.Time) {
	if at.After(t.Now) {
		t.Wake = plan.Earliest(t.Wake, at)
	}
}

// Reached reports whether a time that users were promised has come, and else asks for a pass then.
func (t *Trial) Reached(at time.Time) bool {
	t.WakeAt(at)
	return !t.Now.Before(at)
}

// Before reports whether a delay or cooldown is still running. Input.TimersElapsed ends them all.
func (t *Trial) Before(end time.Time) bool { return !t.TimersElapsed && !t.Reached(end) }

// Timestamp is now as the API stores it, so that a status read back equals the one written.
func (t *Trial) Timestamp() *metav1.Time { return &metav1.Time{Time: t.Now.Truncate(time.Second)} }

// TopOwner returns the UID at the top of the pod's chain of controllers, or "" for a bare pod.
func (t *Trial) TopOwner(pod *corev1.Pod) apitypes.UID {
	if t.Owners != nil {
		return t.Owners.Top(pod)
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

// PriceTolerance keeps a rounding error from passing for a saving.
const PriceTolerance = 1e-9

// Pays reports whether replacing nodes of one price with nodes of another saves enough.
func (t *Trial) Pays(before, after float64) bool {
	return after < before-PriceTolerance && after <= before*(1-t.Settings.Consolidation.MinSavingsPercent/100)+PriceTolerance
}
