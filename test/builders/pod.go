// Package builders makes API objects for tests, so that a case shows only what matters to it.
package builders

import (
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Namespace is where objects are unless they say otherwise.
const Namespace = "default"

// Epoch is when objects were created unless they say otherwise.
var Epoch = time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)

// Resources parses pairs of name and quantity.
func Resources(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i := 0; i < len(pairs); i += 2 {
		list[corev1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
	}
	return list
}

// PodBuilder is a pod under construction. Each method returns a changed copy.
type PodBuilder struct{ pod *corev1.Pod }

// Pod starts a pending pod that a scheduler has refused. It has the label app and a ReplicaSet of
// that name as its owner.
func Pod(app, cpu, memory string) PodBuilder {
	return PodBuilder{&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: Namespace, Name: app, UID: types.UID(app), Labels: map[string]string{"app": app}, CreationTimestamp: metav1.NewTime(Epoch),
		},
		Spec: corev1.PodSpec{
			SchedulerName: corev1.DefaultSchedulerName,
			Containers: []corev1.Container{{
				Name: "main", Image: "example.com/app", Resources: corev1.ResourceRequirements{Requests: Resources("cpu", cpu, "memory", memory)},
			}},
		},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
		}},
	}}.OwnedBy("ReplicaSet", app)
}

// With applies any edit.
func (b PodBuilder) With(edit func(*corev1.Pod)) PodBuilder {
	pod := b.pod.DeepCopy()
	edit(pod)
	return PodBuilder{pod}
}

// Named sets the name and the UID, and is the prefix of the names that Times gives.
func (b PodBuilder) Named(name string) PodBuilder {
	return b.With(func(p *corev1.Pod) { p.Name, p.UID = name, types.UID(name) })
}

// OwnedBy sets the controller. An empty kind makes a bare pod.
func (b PodBuilder) OwnedBy(kind, name string) PodBuilder {
	return b.With(func(p *corev1.Pod) {
		if p.OwnerReferences = nil; kind != "" {
			p.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name, UID: types.UID(kind + "/" + name), Controller: ptr.To(true)}}
		}
	})
}

// On binds the pod, and names it after the node.
func (b PodBuilder) On(node string) PodBuilder {
	return b.Named(b.pod.Name + "-" + node).With(func(p *corev1.Pod) { p.Spec.NodeName, p.Status.Conditions = node, nil })
}

// Created sets the creation time.
func (b PodBuilder) Created(t time.Time) PodBuilder {
	return b.With(func(p *corev1.Pod) { p.CreationTimestamp = metav1.NewTime(t) })
}

// Label adds a label.
func (b PodBuilder) Label(key, value string) PodBuilder {
	return b.With(func(p *corev1.Pod) { p.Labels[key] = value })
}

// Annotation adds an annotation.
func (b PodBuilder) Annotation(key, value string) PodBuilder {
	return b.With(func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) })
}

// Requesting adds a request.
func (b PodBuilder) Requesting(name, quantity string) PodBuilder {
	return b.With(func(p *corev1.Pod) { maps.Copy(p.Spec.Containers[0].Resources.Requests, Resources(name, quantity)) })
}

// Priority sets the priority.
func (b PodBuilder) Priority(priority int32) PodBuilder {
	return b.With(func(p *corev1.Pod) { p.Spec.Priority = &priority })
}

// Scheduler sets the scheduler's name.
func (b PodBuilder) Scheduler(name string) PodBuilder {
	return b.With(func(p *corev1.Pod) { p.Spec.SchedulerName = name })
}

// Selecting sets the node selector.
func (b PodBuilder) Selecting(key, value string) PodBuilder {
	return b.With(func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{key: value} })
}

// Tolerating tolerates a taint key.
func (b PodBuilder) Tolerating(key string) PodBuilder {
	return b.With(func(p *corev1.Pod) {
		p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	})
}

// HostPort asks for a port on the node.
func (b PodBuilder) HostPort(port int32) PodBuilder {
	return b.With(func(p *corev1.Pod) {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: port, HostPort: port, Protocol: corev1.ProtocolTCP}}
	})
}

// Volume adds a volume.
func (b PodBuilder) Volume(source corev1.VolumeSource) PodBuilder {
	return b.With(func(p *corev1.Pod) {
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("data", len(p.Spec.Volumes)), VolumeSource: source})
	})
}

// App selects the pods of an app.
func App(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

// Spread adds a hard constraint over the pod's own app, after applying the edits to it.
func (b PodBuilder) Spread(key string, maxSkew int32, edits ...func(*corev1.TopologySpreadConstraint)) PodBuilder {
	return b.With(func(p *corev1.Pod) {
		c := corev1.TopologySpreadConstraint{TopologyKey: key, MaxSkew: maxSkew, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: App(p.Labels["app"])}
		for _, edit := range edits {
			edit(&c)
		}
		p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints, c)
	})
}

// Avoiding requires that no pod of an app is in the same domain.
func (b PodBuilder) Avoiding(app, key string) PodBuilder {
	return b.affinity(func(a *corev1.Affinity) {
		a.PodAntiAffinity = &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: App(app), TopologyKey: key}},
		}
	})
}

// Joining requires that a pod of an app is in the same domain.
func (b PodBuilder) Joining(app, key string) PodBuilder {
	return b.affinity(func(a *corev1.Affinity) {
		a.PodAffinity = &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: App(app), TopologyKey: key}},
		}
	})
}

func (b PodBuilder) affinity(edit func(*corev1.Affinity)) PodBuilder {
	return b.With(func(p *corev1.Pod) {
		if p.Spec.Affinity == nil {
			p.Spec.Affinity = &corev1.Affinity{}
		}
		edit(p.Spec.Affinity)
	})
}

// Obj returns the pod.
func (b PodBuilder) Obj() *corev1.Pod { return b.pod.DeepCopy() }

// Times returns numbered copies.
func (b PodBuilder) Times(n int) []*corev1.Pod {
	pods := make([]*corev1.Pod, n)
	for i := range pods {
		pods[i] = b.pod.DeepCopy()
		pods[i].Name = fmt.Sprintf("%s-%d", b.pod.Name, i)
		pods[i].UID = types.UID(pods[i].Name)
	}
	return pods
}

// Template returns the pod as a template.
func (b PodBuilder) Template() corev1.PodTemplateSpec {
	pod := b.Obj()
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}
}
