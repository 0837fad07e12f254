package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"headroom.dev/headroom/pkg/plan/pack"
)

// packing is claims and groups in the packer's terms.
type packing struct {
	problem pack.Problem
	claims  []*claim
	// items and groups are indexed as the problem's items and bins are.
	items  []*item
	groups []*group
}

// item is claims that are interchangeable on a fresh node.
type item struct {
	claims []*claim
	// next is the first claim that is not met.
	next int
}

func (it *item) skipMet() bool {
	start := it.next
	for it.next < len(it.claims) && !it.claims[it.next].short() {
		it.next++
	}
	return it.next > start
}

// The first dimensions of a size. Extended resources follow.
const (
	cpuDimension = iota
	memoryDimension
)

// newPacking is the problem of buying for the claims.
func (s *pass) newPacking(claims []*claim) *packing {
	p := s.packingOnto(s.preferredFirst(s.growable()), claims)
	for i, g := range p.groups {
		p.problem.Bins[i].Max, p.problem.Bins[i].Uses = s.growth(g), g.uses
	}
	for _, l := range s.limits {
		p.problem.Limits = append(p.problem.Limits, l.room())
	}
	return p
}

// packingOnto leaves it to the caller to say how many nodes each group has to offer.
func (s *pass) packingOnto(groups []*group, claims []*claim) *packing {
	p := &packing{claims: claims, groups: groups}
	if len(p.groups) == 0 {
		return p
	}
	names := sets.Set[corev1.ResourceName]{}
	for _, c := range claims {
		names.Insert(slices.Collect(maps.Keys(c.class.Requests.ScalarResources))...)
	}
	scalars := sets.List(names)

	byShape := map[string]int{}
	for _, c := range claims {
		simple := s.sim.Placer(c.class).Simple()
		if i, known := byShape[c.class.Key]; simple && known {
			if i >= 0 {
				p.items[i].claims = append(p.items[i].claims, c)
				p.problem.Items[i].Count += c.missing()
			}
		} else if i := s.addItem(p, c, scalars); simple {
			byShape[c.class.Key] = i
		}
	}
	for _, g := range p.groups {
		p.problem.Bins = append(p.problem.Bins, pack.Bin{Capacity: freeVector(g.normal.outside.Info(), scalars), Price: g.Price})
	}
	return p
}

// addItem returns the new item's index, or -1 if no group can hold it.
func (s *pass) addItem(p *packing, c *claim, scalars []corev1.ResourceName) int {
	perBin := make([]int, len(p.groups))
	for i, g := range p.groups {
		perBin[i] = s.capacity(c, g, g.normal)
	}
	if slices.Max(perBin) == 0 {
		return -1
	}
	r := &c.class.Requests
	size := []int64{max(r.MilliCPU, 0), max(r.Memory, 0), max(r.EphemeralStorage, 0), 1}
	for _, name := range scalars {
		size = append(size, max(r.ScalarResources[name], 0))
	}
	p.items = append(p.items, &item{claims: []*claim{c}})
	p.problem.Items = append(p.problem.Items, pack.Item{Size: size, Count: c.missing(), PerBin: perBin})
	return len(p.items) - 1
}

func freeVector(info *framework.NodeInfo, scalars []corev1.ResourceName) []int64 {
	has, used := info.Allocatable, info.Requested
	free := []int64{
		has.MilliCPU - used.MilliCPU, has.Memory - used.Memory, has.EphemeralStorage - used.EphemeralStorage,
		int64(has.AllowedPodNumber - len(info.Pods)),
	}
	for _, name := range scalars {
		// An item's PerBin rules out a node without the resource, unless a DRA driver provides it.
		const plenty = 1 << 40
		if amount := has.ScalarResources[name]; amount > 0 {
			free = append(free, amount-used.ScalarResources[name])
		} else {
			free = append(free, plenty)
		}
	}
	for i := range free {
		free[i] = max(free[i], 0)
	}
	return free
}

// solveWith packs into one group alone.
func (p *packing) solveWith(bin int) []pack.Pattern {
	problem := pack.Problem{Items: slices.Clone(p.problem.Items), Bins: p.problem.Bins[bin : bin+1], Limits: p.problem.Limits}
	for i := range problem.Items {
		problem.Items[i].PerBin = problem.Items[i].PerBin[bin : bin+1]
	}
	patterns := pack.Solve(problem)
	for i := range patterns {
		patterns[i].Bin = bin
	}
	return patterns
}

func (p *packing) optionOf(bin int, patterns []pack.Pattern) option {
	o := option{group: p.groups[bin]}
	for _, pattern := range patterns {
		o.nodes += pattern.Repeat
		for _, load := range pattern.Loads {
			size, pods := p.problem.Items[load.Item].Size, load.Count*pattern.Repeat
			o.pods += pods
			o.milliCPU += float64(size[cpuDimension]) * float64(pods)
			o.memory += float64(size[memoryDimension]) * float64(pods)
		}
	}
	return o
}
