// Package migrate turns overprovisioning by pause pods into buffers.
package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/workload"
)

// Migration replaces one Deployment of placeholder pods.
type Migration struct {
	From     *appsv1.Deployment
	Template *corev1.PodTemplate
	Buffer   *v1beta1.CapacityBuffer
	// Policy is nil where the size is fixed.
	Policy *v1alpha1.BufferPolicy
	// Notes say where the match is not exact.
	Notes []string
	// Obsolete are the objects to delete once the buffer is Ready.
	Obsolete []manifest.Key

	// settings is the ConfigMap of the Deployment's cluster-proportional-autoscaler, if it has one.
	settings string
}

// ConfigMaps finds a ConfigMap. It returns nil for one that does not exist.
type ConfigMaps func(namespace, name string) (*corev1.ConfigMap, error)

// Find returns a migration for each Deployment of idle pods with a negative priority.
func Find(objects *manifest.Objects, configMaps ConfigMaps) []*Migration {
	var found []*Migration
	for _, d := range manifest.All[*appsv1.Deployment](objects) {
		if !idle(&d.Spec.Template.Spec) {
			continue
		}
		priority, known := priorityOf(objects, &d.Spec.Template.Spec)
		if known && priority >= 0 {
			continue
		}
		m := fixedSize(d)
		if class := d.Spec.Template.Spec.PriorityClassName; !known {
			m.note("PriorityClass %s is not in the input. It is taken to be negative.", class)
		} else if cutoff := config.Default().ExpendableBelow; priority < cutoff {
			m.note("Priority %d is below the default podPriorityThreshold of %d, where pods earn no node. The buffer will add nodes.", priority, cutoff)
		}
		m.followProportional(objects, configMaps)
		m.followHPA(objects)
		m.noteCronJobs(objects, configMaps)
		found = append(found, m)
	}
	return found
}

func (m *Migration) note(format string, args ...any) {
	m.Notes = append(m.Notes, fmt.Sprintf(format, args...))
}

func idle(pod *corev1.PodSpec) bool {
	return len(pod.Containers) > 0 && !slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return !workload.Idle(&c) })
}

func priorityOf(objects *manifest.Objects, pod *corev1.PodSpec) (priority int32, known bool) {
	for _, class := range manifest.All[*schedulingv1.PriorityClass](objects) {
		if class.Name == pod.PriorityClassName || pod.PriorityClassName == "" && class.GlobalDefault {
			return class.Value, true
		}
	}
	unknown := pod.Priority == nil && pod.PriorityClassName != "" && !strings.HasPrefix(pod.PriorityClassName, "system-")
	return ptr.Deref(pod.Priority, 0), !unknown
}

func fixedSize(d *appsv1.Deployment) *Migration {
	meta := metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name}
	m := &Migration{
		From:     d,
		Obsolete: []manifest.Key{manifest.KeyOf(d)},
		Template: &corev1.PodTemplate{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PodTemplate"},
			ObjectMeta: meta,
			Template:   chunkOf(&d.Spec.Template),
		},
		Buffer: &v1beta1.CapacityBuffer{
			TypeMeta:   metav1.TypeMeta{APIVersion: v1beta1.GroupVersion.String(), Kind: v1alpha1.SourceCapacityBuffer},
			ObjectMeta: meta,
			Spec:       v1beta1.CapacityBufferSpec{PodTemplateRef: &v1beta1.LocalObjectRef{Name: d.Name}, Replicas: d.Spec.Replicas},
		},
	}
	if request := m.chunk(); request.Cpu().IsZero() && request.Memory().IsZero() {
		m.note("The pods request no CPU and no memory, so they keep no room unless a LimitRange gives them some.")
	}
	return m
}

// chunkOf keeps what decides a pod's size and place, and what admission checks. The priority goes:
// spare room yields to every real pod without one.
func chunkOf(pod *corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	from := &pod.Spec
	to := corev1.PodSpec{
		Resources: from.Resources, NodeSelector: from.NodeSelector, Affinity: from.Affinity, Tolerations: from.Tolerations,
		TopologySpreadConstraints: from.TopologySpreadConstraints, RuntimeClassName: from.RuntimeClassName,
		HostNetwork: from.HostNetwork, ResourceClaims: from.ResourceClaims, OS: from.OS,
		InitContainers: sized(from.InitContainers), Containers: sized(from.Containers),
	}
	if from.SchedulerName != corev1.DefaultSchedulerName {
		to.SchedulerName = from.SchedulerName
	}
	if from.SecurityContext.Size() > 0 {
		to.SecurityContext = from.SecurityContext
	}
	for _, v := range from.Volumes {
		if v.PersistentVolumeClaim != nil || v.Ephemeral != nil {
			to.Volumes = append(to.Volumes, v)
		}
	}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: to}
}

func sized(containers []corev1.Container) (kept []corev1.Container) {
	for _, c := range containers {
		kept = append(kept, corev1.Container{
			Name: c.Name, Image: c.Image, Resources: c.Resources, Ports: c.Ports,
			RestartPolicy: c.RestartPolicy, SecurityContext: c.SecurityContext,
		})
	}
	return kept
}

func (m *Migration) policy() *v1alpha1.BufferPolicySpec {
	if m.Policy == nil {
		m.Policy = &v1alpha1.BufferPolicy{
			TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "BufferPolicy"},
			ObjectMeta: m.Buffer.ObjectMeta,
			Spec:       v1alpha1.BufferPolicySpec{BufferRef: v1alpha1.BufferRef{Name: m.Buffer.Name}},
		}
	}
	return &m.Policy.Spec
}

func (m *Migration) followHPA(objects *manifest.Objects) {
	var by client.Object
	for _, hpa := range manifest.All[*autoscalingv2.HorizontalPodAutoscaler](objects) {
		if target := hpa.Spec.ScaleTargetRef; hpa.Namespace == m.From.Namespace && target.Kind == "Deployment" && target.Name == m.From.Name {
			by = hpa
		}
	}
	// Files have KEDA's ScaledObject, but not the HPA that it makes.
	for _, u := range manifest.All[*unstructured.Unstructured](objects) {
		target, _, _ := unstructured.NestedStringMap(u.Object, "spec", "scaleTargetRef")
		if u.GetKind() == "ScaledObject" && u.GetNamespace() == m.From.Namespace && cmp.Or(target["kind"], "Deployment") == "Deployment" && target["name"] == m.From.Name {
			by = u
		}
	}
	if by == nil {
		return
	}
	// An HPA leaves a target of no replicas alone.
	m.policy().Replicas = max(1, *m.From.Spec.Replicas)
	m.Buffer.Spec.Replicas = ptr.To[int32](0)
	m.note("%s %s sizes the Deployment. Set its scaleTargetRef, or that of the ScaledObject that owns it, to apiVersion %s, kind BufferPolicy, name %s. Only external and object metrics work there.",
		manifest.KeyOf(by).Kind, by.GetName(), v1alpha1.GroupVersion, m.From.Name)
}

// noteCronJobs finds those that scale the Deployment or rewrite its autoscaler's settings.
func (m *Migration) noteCronJobs(objects *manifest.Objects, configMaps ConfigMaps) {
	names := regexp.QuoteMeta(m.From.Name)
	if m.settings != "" {
		names += "|" + regexp.QuoteMeta(m.settings)
	}
	changes := regexp.MustCompile(`\b(scale|patch|replace|apply)\b`)
	mentions := regexp.MustCompile(`[\s/"'](` + names + `)([\s;"']|$)`)
	for _, job := range manifest.All[*batchv1.CronJob](objects) {
		pod := &job.Spec.JobTemplate.Spec.Template.Spec
		var script []string
		for _, c := range pod.Containers {
			script = append(script, workload.CommandLine(&c))
		}
		for _, v := range pod.Volumes {
			if v.ConfigMap == nil || job.Namespace != m.From.Namespace {
				continue
			}
			// A script that cannot be read costs only this hint.
			if cm, _ := configMaps(job.Namespace, v.ConfigMap.Name); cm != nil {
				script = slices.AppendSeq(script, maps.Values(cm.Data))
			}
		}
		if all := strings.Join(script, "\n"); changes.MatchString(all) && mentions.MatchString(all) {
			m.note("CronJob %s/%s (%s) seems to resize the Deployment, and is not converted. Use a BufferPolicy's schedules instead.", job.Namespace, job.Name, job.Spec.Schedule)
		}
	}
}
