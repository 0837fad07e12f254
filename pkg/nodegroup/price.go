package nodegroup

import (
	corev1 "k8s.io/api/core/v1"
)

// The weights of a group with no price. They put 4 cores with 16 GiB at 0.192 an hour, which is
// near the large clouds' dollar prices, so that priced and unpriced groups can be compared.
const (
	pricePerCore = 0.032
	pricePerGiB  = 0.004
	pricePerGPU  = 1.0
)

func priceOf(pool *Pool, t *Template) float64 {
	if pool.annotated.price != nil {
		return *pool.annotated.price
	}
	// The nominal size comes first, so that like groups cost the same whether or not they have nodes.
	size := pool.Capacity
	if !pool.sized() && t != nil {
		size = t.Node.Status.Capacity
	}
	cpu, memory := size[corev1.ResourceCPU], size[corev1.ResourceMemory]
	gpus := pool.Capacity[pool.annotated.gpu]
	if gpus.IsZero() && t != nil {
		gpus = t.Node.Status.Capacity[GPUIn(t.Node.Status.Capacity)]
	}
	return pricePerCore*float64(cpu.MilliValue())/1000 + pricePerGiB*float64(memory.Value())/(1<<30) +
		pricePerGPU*float64(gpus.Value()+int64(pool.annotated.draDevices))
}
