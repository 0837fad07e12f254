package whatif

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/pkg/demand"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/workload"
)

// withWebhooks gives a template what webhooks gave the workload's newest pod: sidecars, and a VerticalPodAutoscaler's sizes.
func (s *Snapshot) withWebhooks(w *Workload, template *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	stored := lists.Filter(w.Pods, func(pod *corev1.Pod) bool { return manifest.Stored(pod) })
	if len(stored) == 0 {
		return template
	}
	pod, source := newest(stored), w.Object
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		if owner := s.Objects.Get(manifest.OwnerKey(pod.Namespace, ref)); owner != nil && manifest.Stored(owner) {
			source = owner
		}
	}
	// Only the template that the pod was made from tells a sidecar from a container that an edit has taken out.
	from := pod.Spec
	if original, ok := demand.WorkloadOf(source); ok && !s.Objects.Written(source) {
		from = original.Template.Spec
	}
	merge := func(containers, original, running []corev1.Container) []corev1.Container {
		for _, c := range running {
			named := func(other corev1.Container) bool { return other.Name == c.Name }
			if i := slices.IndexFunc(containers, named); i >= 0 && workload.SizedByVPA(pod) {
				containers[i].Resources = c.Resources
			} else if i < 0 && !slices.ContainsFunc(original, named) {
				containers = append(containers, corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, RestartPolicy: c.RestartPolicy})
			}
		}
		return containers
	}
	template = template.DeepCopy()
	template.Spec.Containers = merge(template.Spec.Containers, from.Containers, pod.Spec.Containers)
	template.Spec.InitContainers = merge(template.Spec.InitContainers, from.InitContainers, pod.Spec.InitContainers)
	return template
}

func newest(pods []*corev1.Pod) *corev1.Pod {
	return slices.MaxFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
}
