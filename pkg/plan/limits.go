package plan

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
)

const resourceNodes corev1.ResourceName = "nodes"

// clusterWide is what Cluster Autoscaler's messages call resourceLimits.
const clusterWide = "cluster-wide"

// limit is one bound on a sum over nodes.
type limit struct {
	config.Range
	resource string
	// reached says, for people, that the maximum is reached.
	reached string
	// amount is what a node counts for. registered is false for a machine that has not joined.
	amount func(node *facts, registered bool) int64
	// used counts every node that exists or is ordered, and staying those that exist and are not to go.
	used, staying int64
}

func (l *limit) room() int64 { return max(l.Max-l.used, 0) }

// The first limits are always there, in this order.
const (
	nodesLimit = iota
	cpuLimit
	memoryLimit
)

func (s *pass) readLimits() {
	s.limits = append(clusterLimits(s.Settings.Limits), &limit{
		Range: config.Range{Max: maxUpcoming}, resource: string(resourceNodes),
		reached: fmt.Sprintf("%d machines are on their way already", maxUpcoming),
		amount: func(_ *facts, registered bool) int64 {
			if registered {
				return 0
			}
			return 1
		},
	})
	for _, quota := range s.Quotas {
		s.limits = append(s.limits, quotaLimits(quota)...)
	}

	for _, st := range s.real() {
		// A node that is still starting is counted through its stand-in.
		if st.state == starting && st.node.Hidden() {
			continue
		}
		for _, l := range s.limits {
			amount := l.of(st)
			if l.used += amount; st.state != leaving {
				l.staying += amount
			}
		}
	}
	for _, g := range s.groups {
		g.uses = make([]int64, len(s.limits))
		if g.normal == nil {
			continue
		}
		template := factsOf(g.normal.obj)
		for i, l := range s.limits {
			g.uses[i] = l.amount(&template, false)
			l.used += g.uses[i] * int64(len(g.coming))
		}
	}
	s.plan.Usage = Usage{s.limits[nodesLimit].used, s.limits[cpuLimit].used, s.limits[memoryLimit].used}
}

func (l *limit) of(st *site) int64 {
	if st.facts.virtual {
		return 0
	}
	return l.amount(st.facts, true)
}

func clusterLimits(c config.Limits) []*limit {
	counted := func(node *facts, registered bool) size {
		if registered && !c.ByCapacity {
			return node.allocatable
		}
		return node.capacity
	}
	limits := []*limit{
		nodesLimit: {
			Range: config.Range{Max: c.MaxNodes}, resource: string(resourceNodes), reached: "max total nodes in cluster reached",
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

func quotaLimits(quota Quota) []*limit {
	var limits []*limit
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

func quotaLimit(owner string, resource corev1.ResourceName, bounds config.Range, amount func(*facts, bool) int64) *limit {
	return &limit{
		Range: bounds, resource: string(resource), amount: amount,
		reached: fmt.Sprintf("exceeded quota: %q, resources: %s", owner, resource),
	}
}

// charge adds times a node's uses to the limits.
func (s *pass) charge(uses []int64, times int64) {
	apply := func(times int64) {
		for i, l := range s.limits {
			l.used += times * uses[i]
		}
	}
	apply(times)
	s.model.OnUndo(func() { apply(-times) })
}

func (s *pass) usesOf(st *site) []int64 {
	uses := make([]int64, len(s.limits))
	for i, l := range s.limits {
		uses[i] = l.of(st)
	}
	return uses
}

// exceeded returns the first limit that one more node of the group would break, or nil.
func (s *pass) exceeded(g *group) *limit {
	for i, l := range s.limits {
		if g.uses[i] > l.room() {
			return l
		}
	}
	return nil
}

// belowMinimum returns the first limit whose minimum the node's removal would break, or nil.
func (s *pass) belowMinimum(st *site) *limit {
	for _, l := range s.limits {
		if l.Min == 0 {
			continue
		}
		if amount := l.of(st); amount > 0 && l.staying-amount < l.Min {
			return l
		}
	}
	return nil
}

// countAsGoing takes a node out of the reckoning of minimums. It counts towards maximums until it is gone.
func (s *pass) countAsGoing(st *site) {
	uses := s.usesOf(st)
	apply := func(sign int) {
		st.group.removable -= sign
		for i, l := range s.limits {
			l.staying -= int64(sign) * uses[i]
		}
	}
	apply(1)
	s.model.OnUndo(func() { apply(-1) })
}
