package replay

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/offline/whatif"
)

// Policy is buffers, and any other objects, to try on the cluster.
type Policy struct {
	Name string
	// Add lays the policy's objects over the cluster's.
	Add func(*manifest.Objects) error

	// made are the objects of a policy that the replay made up.
	made []client.Object
	// placeholders are pause pods that were taken out of the cluster's objects.
	placeholders []traced
	// fromFiles is set if Add may bring workloads.
	fromFiles, swept bool
	// skipped is how much of the start of the trace is not played.
	skipped time.Duration
}

func adding(list ...client.Object) func(*manifest.Objects) error {
	return func(objects *manifest.Objects) error {
		for _, obj := range list {
			objects.Add(obj)
		}
		return nil
	}
}

func (r *runner) policies(placeholders []traced) []Policy {
	all := []Policy{{Name: "no buffer", Add: adding()}}
	if len(placeholders) > 0 {
		all = append(all, Policy{Name: "pause pods", Add: adding(), placeholders: placeholders})
	}
	if len(r.given) > 0 {
		all = append(all, Policy{Name: "as given", Add: adding(r.given...)})
	}
	for _, policy := range r.opts.Policies {
		policy.fromFiles = true
		all = append(all, policy)
	}
	for _, size := range r.opts.Sweep {
		policy := sweepPolicy(r.workloads, size)
		policy.swept = true
		all = append(all, policy)
	}
	return all
}

func sweepPolicy(workloads []traced, size intstr.IntOrString) Policy {
	var buffers []client.Object
	for _, w := range workloads {
		buffers = append(buffers, sweepBuffer(manifest.KeyOf(w.object), size))
	}
	return Policy{Name: "buffer " + size.String(), Add: adding(buffers...), made: buffers}
}

func sweepBuffer(workload manifest.Key, size intstr.IntOrString) *v1beta1.CapacityBuffer {
	buffer := &v1beta1.CapacityBuffer{
		ObjectMeta: metav1.ObjectMeta{Namespace: workload.Namespace, Name: strings.ToLower(workload.Kind) + "-" + workload.Name},
		Spec:       v1beta1.CapacityBufferSpec{ScalableRef: &v1beta1.ScalableRef{APIGroup: workload.Group, Kind: workload.Kind, Name: workload.Name}},
	}
	if percent, _ := intstr.GetScaledValueFromIntOrPercent(&size, 100, false); size.Type == intstr.String {
		buffer.Spec.Percentage = new(int32(percent))
	} else {
		buffer.Spec.Replicas = &size.IntVal
	}
	return buffer
}

// takeDemand removes all declared demand and all that Headroom stored of it, and returns the
// buffers, their policies and a HeadroomConfig with a waitTarget.
func takeDemand(s *whatif.Snapshot) (given []client.Object) {
	for _, obj := range manifest.All[client.Object](s.Objects) {
		switch key := manifest.KeyOf(obj); key.Kind {
		case v1alpha1.SourceCapacityBuffer, "BufferPolicy":
			given = append(given, obj)
			s.Objects.Remove(key)
		case v1alpha1.SourceProvisioningRequest, v1alpha1.SourcePodGroup, "VirtualPodSet":
			s.Objects.Remove(key)
		}
	}
	if config := configOf(s.Objects); config.Spec.WaitTarget != nil {
		plain := config.DeepCopy()
		plain.Spec.WaitTarget, given = nil, append(given, config)
		s.Objects.Add(plain)
	}
	return given
}

func isBuffer(obj client.Object) bool {
	_, is := obj.(*v1beta1.CapacityBuffer)
	return is
}

// addNamedBuffers lets a policy file hold only a BufferPolicy, for a buffer of the cluster files.
func addNamedBuffers(objects *manifest.Objects, given []client.Object) {
	for _, policy := range manifest.All[*v1alpha1.BufferPolicy](objects) {
		for _, obj := range given {
			if isBuffer(obj) && obj.GetNamespace() == policy.Namespace &&
				obj.GetName() == policy.Spec.BufferRef.Name && objects.Get(manifest.KeyOf(obj)) == nil {
				objects.Add(obj)
			}
		}
	}
}
