package demand

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	fwk "k8s.io/kube-scheduler/framework"
)

// tokenVolumePrefix starts the random name of the volume that admission adds to every pod.
const tokenVolumePrefix = "kube-api-access-"

// instanceLabels belong to one pod, its revision or its node, and say nothing of the next pod.
var instanceLabels = []string{
	appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey, "rollouts-pod-template-hash",
	appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, corev1.LabelTopologyZone, corev1.LabelTopologyRegion,
}

// templateOf returns a copy of the pod without what is particular to that one pod.
func templateOf(pod *corev1.Pod) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(pod.Labels), Annotations: maps.Clone(pod.Annotations)},
		Spec:       *pod.Spec.DeepCopy(),
	}
	spec := &template.Spec
	spec.NodeName, spec.Hostname, spec.SchedulingGates, spec.EphemeralContainers = "", "", nil, nil
	dropVolumes(spec, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, tokenVolumePrefix) })
	return template
}

func dropVolumes(spec *corev1.PodSpec, drop func(corev1.Volume) bool) {
	dropped := map[string]bool{}
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool {
		dropped[v.Name] = drop(v)
		return dropped[v.Name]
	})
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return dropped[m.Name] })
			c.VolumeDevices = slices.DeleteFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return dropped[d.Name] })
		}
	}
}

// commonTemplate is the sample, with only the labels and claims that all of the pods share.
// Annotations go: on a running pod they are mostly its network's and its runtime's.
func commonTemplate(sample *corev1.Pod, pods []*corev1.Pod) corev1.PodTemplateSpec {
	template := templateOf(sample)
	template.Annotations = nil
	maps.DeleteFunc(template.Labels, func(key, value string) bool {
		return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Labels[key] != value })
	})
	dropVolumes(&template.Spec, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return !slices.Contains(claimsOf(pod), v.PersistentVolumeClaim.ClaimName)
		})
	})
	return template
}

func claimsOf(pod *corev1.Pod) []string {
	var names []string
	for i := range pod.Spec.Volumes {
		if claim := pod.Spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			names = append(names, claim.ClaimName)
		}
	}
	return names
}

func byAge(a, b *corev1.Pod) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// nextPod guesses a workload's next pod from its newest.
func nextPod(pods []*corev1.Pod) corev1.PodTemplateSpec {
	newest := slices.MaxFunc(pods, byAge)
	template := commonTemplate(newest, pods)
	for _, key := range instanceLabels {
		delete(template.Labels, key)
	}
	// The API server has merged these labels into the pod's selectors, which chunks without them would not match.
	for _, key := range matchedLabelKeys(&newest.Spec) {
		if value, has := newest.Labels[key]; has {
			template.Labels[key] = value
		}
	}
	if len(pods) == 1 {
		// Nothing shows that the only pod's claims would be shared.
		dropVolumes(&template.Spec, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
	}
	return template
}

func matchedLabelKeys(spec *corev1.PodSpec) (keys []string) {
	for _, spread := range spec.TopologySpreadConstraints {
		keys = append(keys, spread.MatchLabelKeys...)
	}
	for _, term := range slices.Concat(fwk.GetPodAffinityTerms(spec.Affinity), fwk.GetPodAntiAffinityTerms(spec.Affinity)) {
		keys = slices.Concat(keys, term.MatchLabelKeys, term.MismatchLabelKeys)
	}
	return keys
}

var resizable = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// withLiveResources gives each container the most CPU and memory that it has in any of the pods, so
// that a chunk has room for a pod as a VPA or an in-place resize has made it.
func withLiveResources(template corev1.PodTemplateSpec, pods []*corev1.Pod) corev1.PodTemplateSpec {
	if len(pods) == 0 {
		return template
	}
	// Pod-level resources go under the empty name, which no container has.
	largest := map[string]corev1.ResourceRequirements{}
	for _, pod := range pods {
		if resourcehelper.IsPodResizeInfeasible(pod) {
			continue
		}
		eachResources(&pod.Spec, func(name string, r *corev1.ResourceRequirements) {
			most := largest[name]
			largest[name] = corev1.ResourceRequirements{Requests: raise(most.Requests, r.Requests), Limits: raise(most.Limits, r.Limits)}
		})
	}
	template = *template.DeepCopy()
	eachResources(&template.Spec, func(name string, r *corev1.ResourceRequirements) {
		r.Requests = overlay(r.Requests, largest[name].Requests)
		r.Limits = overlay(r.Limits, largest[name].Limits)
		// A limit may not stay below a request that has grown past it.
		r.Limits = quota.Max(r.Limits, quota.Mask(r.Requests, quota.ResourceNames(r.Limits)))
	})
	return template
}

func eachResources(spec *corev1.PodSpec, visit func(container string, r *corev1.ResourceRequirements)) {
	if spec.Resources != nil {
		visit("", spec.Resources)
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			visit(containers[i].Name, &containers[i].Resources)
		}
	}
}

func raise(most, amounts corev1.ResourceList) corev1.ResourceList {
	for _, name := range resizable {
		if amount, ok := amounts[name]; ok && amount.Cmp(most[name]) > 0 {
			most = overlay(most, corev1.ResourceList{name: amount})
		}
	}
	return most
}

func overlay(base, over corev1.ResourceList) corev1.ResourceList {
	if base == nil {
		return maps.Clone(over)
	}
	maps.Copy(base, over)
	return base
}
