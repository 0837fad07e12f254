package allocate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/planner/trial"
	"headroom.dev/headroom/pkg/workload"
)

// successor returns the class of the pod that will take an evicted one's place. A pod that was resized down
// in place comes back as large as its template. One that a webhook made smaller will be made so again.
func successor(t *trial.Trial, pod *cluster.Pod) *cluster.Class {
	class := pod.Class.Unbound()
	// A resize raises the generation.
	if t.Owners == nil || pod.Generation == 1 || workload.SizedByVPA(pod.Pod) {
		return class
	}
	template := t.Owners.Template(pod.Pod)
	if template == nil {
		return class
	}
	return t.VirtualClass(trial.ClassKey{Template: template, Predecessor: class}, func() *cluster.Class {
		containers, grew := withRequestsOf(pod.Spec.Containers, template.Spec.Containers)
		sidecars, sidecarsGrew := withRequestsOf(pod.Spec.InitContainers, template.Spec.InitContainers)
		whole, wholeGrew := pod.Spec.Resources.DeepCopy(), false
		if whole != nil && template.Spec.Resources != nil {
			// At this level a request that is left out defaults to the containers' sum, and not to the limit.
			wholeGrew = raise(whole, &corev1.ResourceRequirements{Requests: template.Spec.Resources.Requests})
		}
		if !grew && !sidecarsGrew && !wholeGrew {
			return class
		}
		return trial.Derive(class, func(spec *corev1.PodSpec) {
			spec.Containers, spec.InitContainers, spec.Resources = containers, sidecars, whole
		})
	})
}

// withRequestsOf raises each container's requests to those of its namesake in a template.
func withRequestsOf(containers, template []corev1.Container) (_ []corev1.Container, grew bool) {
	containers = slices.Clone(containers)
	for i := range containers {
		j := slices.IndexFunc(template, func(c corev1.Container) bool { return c.Name == containers[i].Name })
		grew = j >= 0 && raise(&containers[i].Resources, &template[j].Resources) || grew
	}
	return containers, grew
}

// raise reports whether a template asks for more than some requests, and then replaces them.
func raise(own, template *corev1.ResourceRequirements) bool {
	// A request that is left out defaults to the limit.
	asked := corev1.ResourceList{}
	maps.Copy(asked, template.Limits)
	maps.Copy(asked, template.Requests)
	larger := quota.Max(own.Requests, asked)
	if quota.Equals(quota.RemoveZeros(larger), quota.RemoveZeros(own.Requests)) {
		return false
	}
	own.Requests = larger
	return true
}
