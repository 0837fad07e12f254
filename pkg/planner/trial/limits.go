package trial

import (
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/simulator/mismatch"
)

const resourceNodes corev1.ResourceName = "nodes"

// clusterWide is what Cluster Autoscaler's messages call resourceLimits.
const clusterWide = "cluster-wide"

// Limit is one bound on a sum over nodes.
type Limit struct {
	config.Range
	Resource string
	// Reached says, for people, that the maximum is reached.
	Reached string
	// amount is what a node counts for. registered is false for a machine that has not joined. It is nil for the cost.
	amount func(node *facts, registered bool) int64
	// used counts every node that exists or is ordered, and staying those that exist and are not to go.
	used, staying int64
}

// Room is what is left below the maximum.
func (l *Limit) Room() int64 { return max(l.Max-l.used, 0) }

// The first limits are always there, in this order.
const (
	nodesLimit = iota
	cpuLimit
	memoryLimit
)

func (t *Trial) readLimits() {
	t.Limits = append(clusterLimits(t.Settings.Limits), &Limit{
		Range: config.Range{Max: maxUpcoming}, Resource: string(resourceNodes),
		Reached: fmt.Sprintf("%d machines are on their way already", maxUpcoming),
		amount: func(_ *facts, registered bool) int64 {
			if registered {
				return 0
			}
			return 1
		},
	})
	for _, quota := range t.Quotas {
		t.Limits = append(t.Limits, quotaLimits(quota)...)
	}

	for _, n := range t.Registered() {
		// A node that is still starting is counted through its upcoming node.
		if n.State == Starting && n.Hidden() {
			continue
		}
		for _, l := range t.Limits {
			amount := l.Of(n)
			if l.used += amount; n.State != Leaving {
				l.staying += amount
			}
		}
	}
	for _, g := range t.Groups {
		g.Uses = make([]int64, len(t.Limits))
		if g.Expected == nil {
			continue
		}
		template := factsOf(g.Expected.Object)
		for i, l := range t.Limits {
			g.Uses[i] = l.amount(&template, false)
			l.used += g.Uses[i] * int64(len(g.Coming))
		}
	}
	t.Usage = plan.Usage{Nodes: t.Limits[nodesLimit].used, MilliCPU: t.Limits[cpuLimit].used, MemoryBytes: t.Limits[memoryLimit].used}
}

// Of is what a registered node counts for.
func (l *Limit) Of(n *Node) int64 {
	switch {
	case n.facts.unlimited, l.amount == nil && n.Group == nil:
		return 0
	case l.amount == nil:
		return millionths(n.Price())
	}
	return l.amount(n.facts, true)
}

func clusterLimits(c config.Limits) []*Limit {
	counted := func(node *facts, registered bool) size {
		if registered && !c.ByCapacity {
			return node.allocatable
		}
		return node.capacity
	}
	limits := []*Limit{
		nodesLimit: {
			Range: config.Range{Max: c.MaxNodes}, Resource: string(resourceNodes), Reached: fmt.Sprintf("max total nodes in cluster reached (%d)", c.MaxNodes),
			amount: func(*facts, bool) int64 { return 1 },
		},
		cpuLimit: quotaLimit(clusterWide, corev1.ResourceCPU, c.MilliCPU, func(node *facts, registered bool) int64 {
			cpu := counted(node, registered).cpu
			if c.ByCapacity {
				return (cpu + 999) / 1000 * 1000
			}
			return cpu
		}),
		memoryLimit: quotaLimit(clusterWide, corev1.ResourceMemory, c.MemoryBytes, func(node *facts, registered bool) int64 {
			return counted(node, registered).memory
		}),
	}
	if c.MaxNodes == 0 {
		limits[nodesLimit].Max = math.MaxInt64
	}
	for _, kind := range slices.Sorted(maps.Keys(c.GPUs)) {
		limits = append(limits, quotaLimit(clusterWide, corev1.ResourceName(kind), c.GPUs[kind], func(node *facts, _ bool) int64 {
			if node.object.Labels[nodegroup.AcceleratorLabel] != kind {
				return 0
			}
			// Capacity, because a GPU that fails its health check is still paid for.
			return cluster.Amount(node.object.Status.Capacity, nodegroup.GPUIn(node.object.Status.Capacity))
		}))
	}
	return limits
}

func quotaLimits(quota plan.Quota) []*Limit {
	var limits []*Limit
	for _, name := range slices.Sorted(maps.Keys(quota.Limits)) {
		bounds := config.Range{Max: cluster.Amount(quota.Limits, name)}
		limits = append(limits, quotaLimit(quota.Name, name, bounds, func(node *facts, _ bool) int64 {
			switch {
			case quota.Selector != nil && !quota.Selector.Matches(labels.Set(node.object.Labels)):
				return 0
			case name == resourceNodes:
				return 1
			}
			return cluster.Amount(node.object.Status.Capacity, name)
		}))
	}
	return limits
}

func quotaLimit(owner string, resource corev1.ResourceName, bounds config.Range, amount func(*facts, bool) int64) *Limit {
	return &Limit{
		Range: bounds, Resource: string(resource), amount: amount,
		Reached: fmt.Sprintf("exceeded quota: %q, resources: %s (the limit is %s)", owner, resource, mismatch.Quantity(resource, bounds.Max)),
	}
}

// Charge adds times a node's uses to the limits.
func (t *Trial) Charge(uses []int64, times int64) {
	apply := func(times int64) {
		for i, l := range t.Limits {
			l.used += times * uses[i]
		}
	}
	apply(times)
	t.Model.OnUndo(func() { apply(-times) })
}

func (t *Trial) UsesOf(n *Node) []int64 {
	uses := make([]int64, len(t.Limits))
	for i, l := range t.Limits {
		uses[i] = l.Of(n)
	}
	return uses
}

// Exceeded returns the first limit that one more node of the group would break, or nil.
func (t *Trial) Exceeded(g *Group) *Limit {
	for i, l := range t.Limits {
		if g.Uses[i] > l.Room() {
			return l
		}
	}
	if t.affordable(g, 1) == 0 {
		return t.costLimit
	}
	return nil
}

// LimitsAllow reports whether so many more nodes of the group would break no limit.
func (t *Trial) LimitsAllow(g *Group, nodes int) bool { return t.withinLimits(g, nodes) == nodes }

// withinLimits returns how many of so many more nodes of the group would break no limit.
func (t *Trial) withinLimits(g *Group, nodes int) int {
	room := int64(nodes)
	for i, l := range t.Limits {
		if g.Uses[i] > 0 {
			room = min(room, l.Room()/g.Uses[i])
		}
	}
	return t.affordable(g, int(max(room, 0)))
}

// BelowMinimum returns the first limit whose minimum the node's removal would break, or nil.
func (t *Trial) BelowMinimum(n *Node) *Limit {
	for _, l := range t.Limits {
		if l.Min == 0 {
			continue
		}
		if amount := l.Of(n); amount > 0 && l.staying-amount < l.Min {
			return l
		}
	}
	return nil
}

// CountAsGoing takes a node out of the count against minimums, and off the bill. It counts towards maximums until it is gone.
func (t *Trial) CountAsGoing(n *Node) {
	uses := t.UsesOf(n)
	apply := func(sign int) {
		n.Group.Removable -= sign
		for i, l := range t.Limits {
			l.staying -= int64(sign) * uses[i]
		}
	}
	apply(1)
	t.Model.OnUndo(func() { apply(-1) })
	t.unbill(n)
}
