package nodegroup

import (
	"math"

	corev1 "k8s.io/api/core/v1"
)

// The weights of a group with no price. They put 4 cores with 16 GiB at 0.192 an hour, which is
// near the large clouds' dollar prices, so that priced and unpriced groups can be compared.
const (
	pricePerCore = 0.032
	pricePerGiB  = 0.004
	pricePerGPU  = 1.0
)

// size is what a price is estimated from.
type size struct{ cores, gib, gpus float64 }

func sizeOf(resources corev1.ResourceList) size {
	gpus := resources[GPUIn(resources)]
	return size{float64(resources.Cpu().MilliValue()) / 1000, float64(resources.Memory().Value()) / (1 << 30), float64(gpus.Value())}
}

func (s size) estimate() float64 {
	return pricePerCore*s.cores + pricePerGiB*s.gib + pricePerGPU*s.gpus
}

// nominalSize prefers what the pool says, so that like groups cost the same whether or not they have nodes.
func nominalSize(pool *Pool, t *Template) size {
	s := sizeOf(pool.Capacity)
	if t != nil {
		shown := sizeOf(t.Node.Status.Capacity)
		if s.gpus = shown.gpus; !pool.sized() {
			s = shown
		}
	}
	if gpus := pool.Capacity[pool.annotated.gpu]; !gpus.IsZero() {
		s.gpus = float64(gpus.Value())
	}
	s.gpus += float64(pool.annotated.draDevices)
	return s
}

// price sets the price of a group, and of those of its machines that are of an earlier instance
// type. Nothing records what that type cost, so the group's price is scaled by their size.
func (s *survey) price(g *Group, members []*member) {
	nominal := nominalSize(s.pool, g.Template)
	if g.Price = nominal.estimate(); s.pool.annotated.price != nil {
		g.Price = *s.pool.annotated.price
	}
	for i, m := range members {
		n := s.nodeOf(m)
		if n == nil || !n.sized || nominal.estimate() == 0 || !s.ofAnotherType(m, n) {
			continue
		}
		own := sizeOf(n.object.Status.Capacity)
		own.gib = math.Ceil(own.gib)
		if own.gpus == 0 && n.hasGPUs() { // DRA devices are in no resource list.
			own.gpus = max(nominal.gpus, 1)
		}
		// A node shows a few percent less memory than was bought.
		if own.cores > 0 && (own.cores != nominal.cores || own.gpus != nominal.gpus || math.Abs(own.gib-nominal.gib) > nominal.gib/10) {
			g.Machines[i].Price = g.Price * own.estimate() / nominal.estimate()
		}
	}
}

func (s *survey) ofAnotherType(m *member, n *node) bool {
	have, want := n.instanceType.Value(), s.pool.Guesses[corev1.LabelInstanceTypeStable]
	if have != "" && want != "" {
		return have != want
	}
	return !s.isCurrent(m)
}
