package cluster

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

type devicePool struct{ driver, name string }

// DeviceUse returns, for each node that has DRA devices of its own, the allocated share of its most used pool.
func (s *Stores) DeviceUse() map[string]float64 {
	// A lister has no errors to return.
	slices, _ := s.Resource().V1().ResourceSlices().Lister().List(labels.Everything())
	if len(slices) == 0 {
		return nil
	}
	allocated := map[devicePool]sets.Set[string]{}
	claims, _ := s.Resource().V1().ResourceClaims().Lister().List(labels.Everything())
	for _, claim := range claims {
		if claim.Status.Allocation == nil {
			continue
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			if pool := (devicePool{result.Driver, result.Pool}); !ptr.Deref(result.AdminAccess, false) {
				if allocated[pool] == nil {
					allocated[pool] = sets.Set[string]{}
				}
				allocated[pool].Insert(result.Device)
			}
		}
	}
	sizes, nodes := map[devicePool]int{}, map[devicePool]string{}
	for _, slice := range slices {
		if spec := &slice.Spec; spec.NodeName != nil && len(spec.Devices) > 0 {
			pool := devicePool{spec.Driver, spec.Pool.Name}
			sizes[pool], nodes[pool] = sizes[pool]+len(spec.Devices), *spec.NodeName
		}
	}
	use := make(map[string]float64, len(nodes))
	for pool, node := range nodes {
		use[node] = max(use[node], float64(len(allocated[pool]))/float64(sizes[pool]))
	}
	return use
}
