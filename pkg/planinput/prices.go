package planinput

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/demand/forecast"
	"headroom.dev/headroom/pkg/nodegroup"
)

// leastPrice keeps free machines from making any room worth it.
const leastPrice = 1e-6

// machine is a new node of one group.
type machine struct {
	Price float64 `json:"price"`
	// Free is what its DaemonSets leave, in the order of the pool's requests.
	Free [6]int64 `json:"free"`
	// Smallest is the price of the cheapest machine, where a fleet can buy one to fit the room.
	Smallest float64 `json:"smallest,omitempty"`

	group  nodegroup.ID
	labels map[string]string
	// open is how many of them the room can have. fixed is true if their number does not depend on the room.
	open  float64
	fixed bool
}

func (p *pool) readGroups(groups []*nodegroup.Group) {
	names, boot := slices.Concat(commonResources, p.Resources), p.Boot
	p.machines, p.Boot = nil, 0
	for _, g := range groups {
		if g.Template == nil || !p.admit(g.Template.Node) {
			continue
		}
		node := g.Template.Node
		lacks := func(name corev1.ResourceName) bool { return cluster.Amount(node.Status.Allocatable, name) == 0 }
		if slices.ContainsFunc(p.Resources, lacks) {
			continue
		}
		m := machine{Price: max(g.Price, leastPrice), group: g.ID, labels: node.Labels}
		if len(p.Resources) == 0 {
			m.Smallest = g.FleetsLowestPrice
		}
		for i, name := range names {
			m.Free[i] = cluster.Amount(node.Status.Allocatable, name)
		}
		for _, daemon := range g.Template.Pods {
			requests := resourcehelper.PodRequests(daemon, resourcehelper.PodResourcesOptions{})
			for i, name := range names {
				m.Free[i] -= cluster.Amount(requests, name)
			}
		}
		p.machines, p.Boot = append(p.machines, m), max(p.Boot, g.BootTime)
	}
	if p.Boot = cmp.Or(p.Boot, boot); len(p.machines) > 0 {
		p.Machine = new(slices.MinFunc(p.machines, func(a, b machine) int { return cmp.Compare(a.Price, b.Price) }))
	} else if p.Machine != nil {
		p.machines = []machine{*p.Machine}
	}
}

// holds is how many such chunks there is room for. A part of one counts, as other pods will use it.
func (m *machine) holds(chunk forecast.Shape) float64 {
	// No node takes more pods than this by default.
	count := 250.0
	for i, amount := range chunk.Requests {
		// A template may not know the size of its disk.
		if amount > 0 && (m.Free[i] > 0 || i >= len(commonResources)) {
			count = min(count, float64(m.Free[i])/float64(amount))
		}
	}
	return count
}

func (p *pool) fitsAMachine(chunk forecast.Shape) bool {
	return slices.ContainsFunc(p.machines, func(m machine) bool { return m.Smallest > 0 || m.holds(chunk) >= 1 })
}

// price is the hourly price of some chunks.
type price struct {
	// share is that of the part of a machine that one takes, and least that of the cheapest machine that holds one.
	share, least float64
}

func (p *pool) priceOf(chunk forecast.Shape) price {
	best := price{math.Inf(1), math.Inf(1)}
	for i := range p.machines {
		m := &p.machines[i]
		count := m.holds(chunk)
		switch {
		case m.Smallest > 0:
			best.least = min(best.least, max(m.Price/max(count, leastPrice), m.Smallest))
		case count >= 1:
			best.least = min(best.least, m.Price)
		default:
			continue
		}
		best.share = min(best.share, m.Price/max(count, leastPrice))
	}
	if math.IsInf(best.share, 1) {
		estimate := max(nodegroup.EstimatePrice(float64(chunk.Requests[0])/1000, float64(chunk.Requests[1])/(1<<30), p.gpus(chunk)), leastPrice)
		return price{estimate, estimate}
	}
	return best
}

// domains returns the values of a label among the pool's groups.
func (p *pool) domains(key string) []string {
	values := sets.New[string]()
	for i := range p.machines {
		values.Insert(p.machines[i].labels[key])
	}
	return sets.List(values.Delete(""))
}
