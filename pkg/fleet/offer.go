package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/fleet/catalog"
	"headroom.dev/headroom/pkg/fleet/derive"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
)

const (
	resourceNodes corev1.ResourceName = "nodes"
	// refinements bounds how often a choice is made again because a template showed that a type is smaller than was reckoned.
	refinements = 3
)

// Offer adds to a pass's input the groups that fleets could create for its demand, and their limits.
// It follows a Build, and the input is otherwise complete. No group or slice that the input had is
// modified. It returns when time alone would change the offer, or zero.
func (f *Fleets) Offer(in *plan.Input, model *cluster.Model) (next time.Time) {
	if len(f.fleets) == 0 {
		return time.Time{}
	}
	f.pods.forget(in.Now)
	s := situation{wanted: f.pods.wanted(in, model)}
	swaps := in.Settings.ScaleDown.Enabled && in.Settings.Consolidation.Replace
	if last := in.Previous; last != nil && in.Now.Before(last.Memory.Turnover.Until) && !in.TimersElapsed {
		// The planner then looks for swaps only now and then, and buys for the next rise too.
		swaps = swaps && !in.Now.Before(last.Memory.SwapSearch.At.Add(in.Settings.Consolidation.After))
		if len(s.wanted) > 0 {
			s.changing, s.rise = true, last.Memory.Turnover.Rise
		}
	}
	if swaps || s.changing || slices.ContainsFunc(f.fleets, (*fleet).buysSpot) {
		next = f.pods.countRunning(in, model)
		if s.running = f.pods.running; swaps {
			s.occupants = f.pods.occupants
		}
	}
	in.Groups, in.Quotas = slices.Clone(in.Groups), slices.Clip(in.Quotas)
	s.unused = f.offerCommitments(in)
	for _, fl := range f.fleets {
		next = plan.Earliest(next, fl.offer(in, model, s))
	}
	return next
}

func (fl *fleet) buysSpot() bool { return fl.capacityTypes[0] == v1alpha1.CapacitySpot }

func (fl *fleet) owns(g *nodegroup.Group) bool {
	origin, made := derive.OriginOf(g.Object)
	return made && origin.Fleet == fl.object.Name
}

func (fl *fleet) offer(in *plan.Input, model *cluster.Model, s situation) (next time.Time) {
	var owned []*nodegroup.Group
	for i, g := range in.Groups {
		if fl.owns(g) {
			in.Groups[i] = new(*g)
			owned = append(owned, in.Groups[i])
		}
	}
	next = fl.reviewFailures(owned, in)
	if quota := fl.quota(owned, model); len(quota.Limits) > 0 {
		in.Quotas = append(in.Quotas, quota)
	}
	s.states, s.nodesLeft = fl.states(owned), fl.nodesLeft(owned, in, model)

	var offered []*nodegroup.Group
	for range refinements {
		if !fl.choice.valid || !fl.choice.equal(&s) {
			fl.choice = fl.choose(s)
		}
		offered = offered[:0]
		for _, o := range fl.choice.picks {
			g := o.estimate()
			if offered = append(offered, g); o.refine(g.Template) {
				fl.choice.valid = false
			}
		}
		if fl.choice.valid {
			break
		}
	}
	var bootTime time.Duration
	for _, g := range owned {
		bootTime = max(bootTime, g.BootTime)
		fl.bound(g, fl.offeringOf(g))
	}
	fl.crowded = len(owned) >= fl.maxGroups && fl.choice.urgent > 0
	for i, g := range offered {
		o := fl.choice.picks[i]
		fl.bound(g, o)
		g.FleetsLowestPrice = fl.lowestPrice
		g.BootTime, g.NoScaleUp = bootTime, cmp.Or(fl.paused, fl.block(o.Offering))
		if len(owned)+i >= fl.maxGroups {
			g.NoScaleUp = &nodegroup.Block{Reason: ReasonGroupLimit, Message: fmt.Sprintf("NodeFleet %s may have no more than %d groups", fl.object.Name, fl.maxGroups)}
		}
	}
	in.Groups = append(in.Groups, offered...)
	return next
}

func (s *situation) equal(o *situation) bool {
	return s.nodesLeft == o.nodesLeft && s.changing == o.changing && s.rise == o.rise && slices.Equal(s.wanted, o.wanted) && slices.Equal(s.running, o.running) &&
		slices.Equal(s.occupants, o.occupants) && slices.Equal(s.unused, o.unused) && maps.Equal(s.states, o.states)
}

// offeringOf returns nil for a group that the fleet would no longer make.
func (fl *fleet) offeringOf(g *nodegroup.Group) *offering {
	origin, _ := derive.OriginOf(g.Object)
	if o := fl.offering(origin.Offering); o != nil && o.id() == g.ID {
		return o
	}
	return nil
}

// bound holds a spot group to its share. One that is past it is not made to shrink.
func (fl *fleet) bound(g *nodegroup.Group, o *offering) {
	if o != nil && o.spot() {
		bound, known := fl.choice.spotMax[o]
		if !known {
			bound = 1
		}
		g.Max = max(min(bound, g.Max), g.Replicas, g.Min)
	}
}

func (fl *fleet) states(owned []*nodegroup.Group) map[*offering]offeringState {
	states := make(map[*offering]offeringState, len(owned)+len(fl.unavailable))
	for key, u := range fl.unavailable {
		if o := fl.offering(key); o != nil {
			states[o] = offeringState{blocked: true, refused: u.Reason == ReasonRefused, failed: u.Reason != ReasonInterrupted}
		}
	}
	for _, g := range owned {
		o := fl.offeringOf(g)
		if o == nil {
			continue
		}
		if o.refine(g.Template) {
			fl.choice.valid = false
		}
		st := states[o]
		st.exists, st.blocked = true, g.NoScaleUp != nil
		for i := range g.Machines {
			if state := g.Machines[i].State; o.spot() && state != nodegroup.Booting && state != nodegroup.Deleting {
				st.joined++
			}
		}
		states[o] = st
	}
	return states
}

// reviewFailures moves each group's backoff to its offering, which outlasts it, and keeps off a spot
// pool that has lost a machine. It returns when the next offering comes back.
func (fl *fleet) reviewFailures(owned []*nodegroup.Group, in *plan.Input) (next time.Time) {
	maps.DeleteFunc(fl.unavailable, func(_ v1alpha1.Offering, u v1alpha1.UnavailableOffering) bool { return !u.Until.After(in.Now) })
	for _, g := range owned {
		origin, _ := derive.OriginOf(g.Object)
		if block := g.NoScaleUp; block != nil && block.Until.After(in.Now) {
			fl.keepOff(origin.Offering, block)
		}
		// The failure of its successor may be seen first.
		known := fl.unavailable[origin.Offering].Reason == ReasonInterrupted
		if i := slices.IndexFunc(g.Machines, lost); i >= 0 && !known && origin.CapacityType == v1alpha1.CapacitySpot {
			// Unlike a stock-out, an interruption costs evictions, so the first backoff is already the longest.
			fl.keepOff(origin.Offering, &nodegroup.Block{
				Reason: ReasonInterrupted, Message: "the cloud took back machine " + g.Machines[i].Name, Until: in.Now.Add(in.Settings.Backoff.Max),
			})
		}
		g.NoScaleUp = cmp.Or(g.NoScaleUp, fl.block(origin.Offering))
	}
	for _, u := range fl.unavailable {
		next = plan.Earliest(next, u.Until.Time)
	}
	if fl.paused != nil && !fl.paused.Until.After(in.Now) {
		fl.paused = nil
	} else if fl.paused != nil {
		next = plan.Earliest(next, fl.paused.Until)
	}
	return next
}

func lost(m nodegroup.Machine) bool {
	return m.Reclaimed || m.State == nodegroup.Interrupted || m.State == nodegroup.Failed && m.Joined
}

func (fl *fleet) keepOff(key v1alpha1.Offering, block *nodegroup.Block) {
	// The status stores whole seconds.
	until := block.Until.Add(time.Second - 1).Truncate(time.Second)
	if until.After(fl.unavailable[key].Until.Time) {
		fl.unavailable[key] = v1alpha1.UnavailableOffering{Offering: key, Until: metav1.NewTime(until), Reason: block.Reason, Message: block.Message}
	}
}

func (fl *fleet) block(key v1alpha1.Offering) *nodegroup.Block {
	if u, unavailable := fl.unavailable[key]; unavailable {
		return &nodegroup.Block{Reason: u.Reason, Message: u.Message, Until: u.Until.Time}
	}
	return nil
}

// quota states the fleet's limits for the planner. That counts a registered node by its label and
// capacity, so the limits are lowered by what it thereby misses of the nominal sizes.
func (fl *fleet) quota(owned []*nodegroup.Group, model *cluster.Model) plan.Quota {
	name, limits := fl.object.Name, &fl.object.Spec.Limits
	quota := plan.Quota{Name: "NodeFleet/" + name, Selector: labels.SelectorFromValidatedSet(labels.Set{v1alpha1.FleetLabel: name}), Limits: Limits(limits)}
	for resourceName := range quota.Limits {
		limit := cluster.Amount(quota.Limits, resourceName)
		for _, g := range owned {
			limit -= uncounted(g, resourceName, model)
		}
		if quota.Limits[resourceName] = *resource.NewQuantity(max(limit, 0), resource.DecimalSI); resourceName == corev1.ResourceCPU {
			quota.Limits[resourceName] = *resource.NewMilliQuantity(max(limit, 0), resource.DecimalSI)
		}
	}
	return quota
}

func uncounted(g *nodegroup.Group, name corev1.ResourceName, model *cluster.Model) (sum int64) {
	nominal := int64(1)
	if name != resourceNodes {
		nominal = cluster.Amount(nominalOf(g), name)
	}
	for i := range g.Machines {
		node := model.Node(g.Machines[i].Node)
		switch {
		case node == nil || g.Machines[i].State == nodegroup.Booting:
		case node.Object().Labels[v1alpha1.FleetLabel] == "":
			sum += nominal
		case name != resourceNodes:
			sum += nominal - cluster.Amount(node.Object().Status.Capacity, name)
		}
	}
	return sum
}

// nominalOf is the size of a fleet's group, whose template takes its capacity from the group's annotations.
func nominalOf(g *nodegroup.Group) corev1.ResourceList {
	if g.Template == nil {
		return nil
	}
	return g.Template.Node.Status.Capacity
}

// Limits returns those of a fleet's limits that are set, by resource.
func Limits(limits *v1alpha1.FleetLimits) corev1.ResourceList {
	set := corev1.ResourceList{}
	for name, limit := range map[corev1.ResourceName]*resource.Quantity{
		corev1.ResourceCPU: limits.CPU, corev1.ResourceMemory: limits.Memory, catalog.GPU: limits.GPUs, resourceNodes: limits.Nodes,
	} {
		if limit != nil {
			set[name] = *limit
		}
	}
	return set
}

func (fl *fleet) nodesLeft(owned []*nodegroup.Group, in *plan.Input, model *cluster.Model) (left int64) {
	if most := in.Settings.Limits.MaxNodes; most > 0 {
		left = max(most-int64(len(model.Nodes())), 1)
	}
	if limit := fl.object.Spec.Limits.Nodes; limit != nil {
		own := limit.Value()
		for _, g := range owned {
			own -= int64(g.Replicas)
		}
		left = max(min(cmp.Or(left, own), own), 1)
	}
	return left
}
