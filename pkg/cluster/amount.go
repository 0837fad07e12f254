package cluster

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// hugeAmount is more than any node has, and small enough that a thousand can be added up.
const hugeAmount = 1 << 53

// Amount is in millicores for CPU and in whole units otherwise. It saturates: a Quantity's own
// conversions wrap round, and 1e30 comes out as nothing.
func Amount(list corev1.ResourceList, name corev1.ResourceName) int64 {
	quantity := list[name]
	return amountOf(name, &quantity)
}

func amountOf(name corev1.ResourceName, quantity *resource.Quantity) int64 {
	switch size := quantity.AsApproximateFloat64(); {
	case size >= hugeAmount, name == corev1.ResourceCPU && size*1000 >= hugeAmount:
		return hugeAmount
	case name == corev1.ResourceCPU:
		return quantity.MilliValue()
	default:
		return quantity.Value()
	}
}

// saturated returns requests that the filters, which convert them unchecked, read as too large
// where they are.
func saturated(requests corev1.ResourceList) corev1.ResourceList {
	out := requests
	for name := range requests {
		if Amount(requests, name) < hugeAmount {
			continue
		}
		out = maps.Clone(out)
		out[name] = *resource.NewQuantity(hugeAmount, resource.BinarySI)
		if name == corev1.ResourceCPU {
			out[name] = *resource.NewMilliQuantity(hugeAmount, resource.DecimalSI)
		}
	}
	return out
}
