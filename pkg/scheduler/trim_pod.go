package scheduler

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/pkg/lists"
)

func (t *trimmer) pod(pod *corev1.Pod) {
	// The API server always sets this field. So the pod has been here, as each of a streamed list has, and its parts are shared.
	if pod.Spec.DNSPolicy == "" {
		return
	}
	t.podMetadata(&pod.ObjectMeta)
	t.podSpec(&pod.Spec)
	t.podStatus(&pod.Status)
}

func (t *trimmer) podMetadata(meta *metav1.ObjectMeta) {
	maps.DeleteFunc(meta.Annotations, func(key, _ string) bool { return !isRead(key) })
	// Each of these may differ among pods that have the others in common.
	meta.Labels = t.metadata.share(&metav1.ObjectMeta{Labels: meta.Labels}).Labels
	meta.Annotations = t.metadata.share(&metav1.ObjectMeta{Annotations: meta.Annotations}).Annotations
	origin := t.metadata.share(&metav1.ObjectMeta{Namespace: meta.Namespace, GenerateName: meta.GenerateName, OwnerReferences: meta.OwnerReferences})
	meta.Namespace, meta.GenerateName, meta.OwnerReferences = origin.Namespace, origin.GenerateName, origin.OwnerReferences
}

// readDomains have the annotations of pods that Headroom reads. Network plugins add a kilobyte of others to each pod.
var readDomains = []string{"kubernetes.io", "x-k8s.io", "headroom.dev", "karpenter.sh"}

func isRead(annotation string) bool {
	prefix, _, qualified := strings.Cut(annotation, "/")
	return !qualified || annotation != corev1.LastAppliedConfigAnnotation && slices.ContainsFunc(readDomains, func(domain string) bool {
		subdomain, ok := strings.CutSuffix(prefix, domain)
		return ok && (subdomain == "" || strings.HasSuffix(subdomain, "."))
	})
}

func (t *trimmer) podSpec(spec *corev1.PodSpec) {
	spec.DNSPolicy, spec.DNSConfig, spec.HostAliases, spec.Hostname = "", nil, nil, ""
	spec.ImagePullSecrets, spec.SecurityContext = nil, nil
	eachContainer(spec, func(c *corev1.Container) {
		c.Command, c.Args, c.Env, c.EnvFrom = nil, nil, nil, nil
		c.LivenessProbe, c.ReadinessProbe, c.StartupProbe, c.Lifecycle = nil, nil, nil, nil
		c.SecurityContext, c.TerminationMessagePath, c.TerminationMessagePolicy = nil, "", ""
		// A mount's options need a feature that nodes have to declare.
		c.VolumeMounts = lists.Filter(c.VolumeMounts, func(m corev1.VolumeMount) bool { return len(m.BindMountOptions) > 0 })
	})

	// The pods of a StatefulSet each name their claims, and those of a DaemonSet their node.
	common := *spec
	common.NodeName, common.Volumes, common.Affinity = "", nil, nil
	common = *t.specs.shareNew(new(common), func() {
		eachContainer(spec, func(c *corev1.Container) { c.Resources = *t.shareResources(c.Resources) })
	})
	common.NodeName = spec.NodeName
	common.Volumes = t.specs.share(&corev1.PodSpec{Volumes: lists.Filter(spec.Volumes, takesStorage)}).Volumes
	if spec.Affinity != nil {
		common.Affinity = t.affinities.share(spec.Affinity)
	}
	*spec = common
}

func eachContainer(spec *corev1.PodSpec, do func(*corev1.Container)) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			do(&containers[i])
		}
	}
}

// takesStorage is false for a volume that only shows API objects, such as the token that every pod has under a name of its own.
func takesStorage(v corev1.Volume) bool {
	return v.Projected == nil && v.ConfigMap == nil && v.Secret == nil && v.DownwardAPI == nil
}

var unreadConditions = []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady}

func (t *trimmer) podStatus(status *corev1.PodStatus) {
	status.HostIP, status.HostIPs, status.PodIP, status.PodIPs = "", nil, "", nil
	status.Conditions = slices.Clone(slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return slices.Contains(unreadConditions, c.Type) }))

	// A container's status matters for the resources that an in-place resize has given it.
	sizes := &corev1.PodStatus{
		InitContainerStatuses: status.InitContainerStatuses, ContainerStatuses: status.ContainerStatuses,
		AllocatedResources: status.AllocatedResources, Resources: status.Resources,
	}
	eachStatus(sizes, func(s *corev1.ContainerStatus) {
		s.Image, s.ImageID, s.ContainerID, s.VolumeMounts, s.User = "", "", "", nil, nil
		s.State, s.LastTerminationState, s.RestartCount = corev1.ContainerState{}, corev1.ContainerState{}, 0
	})
	sizes = t.statuses.shareNew(sizes, func() {
		eachStatus(sizes, func(s *corev1.ContainerStatus) {
			if s.AllocatedResources = t.shareList(s.AllocatedResources); s.Resources != nil {
				s.Resources = t.shareResources(*s.Resources)
			}
		})
	})
	status.InitContainerStatuses, status.ContainerStatuses = sizes.InitContainerStatuses, sizes.ContainerStatuses
	status.AllocatedResources, status.Resources = sizes.AllocatedResources, sizes.Resources
}

func eachStatus(status *corev1.PodStatus, do func(*corev1.ContainerStatus)) {
	for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range statuses {
			do(&statuses[i])
		}
	}
}
