package cluster

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/test/builders"
)

func TestWhatSplitsAClass(t *testing.T) {
	base := builders.Pod("web", "1", "1Gi")
	token := func(name string) corev1.VolumeSource {
		return corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}
	}
	for name, c := range map[string]struct {
		pod  builders.PodBuilder
		same bool
	}{
		"no owner":           {base.OwnedBy("", ""), true},
		"image":              {base.With(func(p *corev1.Pod) { p.Spec.Containers[0].Image = "other" }), true},
		"secret volume":      {base.Volume(token("a")), true},
		"request respelled":  {base.Requesting("cpu", "1000m"), true},
		"bound":              {base.On("n"), true},
		"request":            {base.Requesting("cpu", "1001m"), false},
		"label":              {base.Label("tier", "a"), false},
		"namespace":          {base.With(func(p *corev1.Pod) { p.Namespace = "other" }), false},
		"priority":           {base.Priority(1), false},
		"toleration":         {base.Tolerating("a"), false},
		"host port":          {base.HostPort(80), false},
		"scheduler":          {base.Scheduler("other"), false},
		"overhead":           {base.With(func(p *corev1.Pod) { p.Spec.Overhead = builders.Resources("cpu", "1") }), false},
		"container now init": {base.With(func(p *corev1.Pod) { p.Spec.InitContainers, p.Spec.Containers = p.Spec.Containers, nil }), false},
		"volume claim": {base.Volume(corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "a"},
		}), false},
	} {
		m := New()
		if same := m.classes.acquire(base.Obj()) == m.classes.acquire(c.pod.Obj()); same != c.same {
			t.Errorf("%s: same class = %t, want %t", name, same, c.same)
		}
	}
}

func TestOnlyRelevantUpdatesCountAsChanges(t *testing.T) {
	m := New()
	node, pod := builders.Node("4", "16Gi"), builders.Pod("web", "1", "1Gi").On("n")
	for _, step := range []struct {
		what    string
		changed func() bool
		want    bool
	}{
		{"new node", func() bool { return m.Set(node.Named("n")) }, true},
		{"heartbeat", func() bool {
			return m.Set(node.With(func(n *corev1.Node) { n.Status.Conditions[0].LastHeartbeatTime = metav1.Now() }).Named("n"))
		}, false},
		{"taint", func() bool { return m.Set(node.Taint("a").Named("n")) }, true},
		{"new pod", func() bool { return m.Set(pod.Obj()) }, true},
		{"pod address", func() bool { return m.Set(pod.With(func(p *corev1.Pod) { p.Status.PodIP = "10.0.0.1" }).Obj()) }, false},
		{"pod annotation", func() bool { return m.Set(pod.Annotation("a", "b").Obj()) }, true},
		{"delete of a namesake", func() bool { return m.Delete(pod.With(func(p *corev1.Pod) { p.UID = "older" }).Obj()) }, false},
		{"pod finished", func() bool {
			return m.Set(pod.With(func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }).Obj())
		}, true},
		{"unrelated kind", func() bool { return m.Set(&corev1.ConfigMap{}) }, false},
	} {
		if got := step.changed(); got != step.want {
			t.Errorf("%s: changed = %t, want %t", step.what, got, step.want)
		}
	}
}

func TestAPodBeingShrunkKeepsItsRoomUntilTheKubeletAgrees(t *testing.T) {
	m := New()
	m.Set(builders.Node("4", "16Gi").Named("n"))
	allocated := func(cpu string) *corev1.Pod {
		return builders.Pod("web", "1", "1Gi").On("n").With(func(p *corev1.Pod) {
			requests := builders.Resources("cpu", cpu, "memory", "1Gi")
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", AllocatedResources: requests, Resources: &corev1.ResourceRequirements{Requests: requests}}}
		}).Obj()
	}
	for _, step := range []struct {
		cpu  string
		want int64
	}{{"3", 3000}, {"1", 1000}} {
		if changed := m.Set(allocated(step.cpu)); !changed || m.Node("n").Workload().MilliCPU != step.want {
			t.Errorf("with %s allocated: changed = %t, workload = %dm", step.cpu, changed, m.Node("n").Workload().MilliCPU)
		}
	}
}

func TestExpendablePodsTakeNoRoom(t *testing.T) {
	m := New()
	m.Set(builders.Node("4", "16Gi").Named("n"))
	m.Set(builders.Pod("filler", "3", "1Gi").Priority(-11).On("n").Obj())
	shape := NewClass(builders.Pod("web", "1", "1Gi").Obj(), false).Shape
	for _, step := range []struct {
		cutoff int32
		room   int
	}{{-10, 4}, {-11, 1}, {0, 4}} {
		if m.SetExpendableBelow(step.cutoff); m.Node("n").Room(shape) != step.room {
			t.Errorf("cutoff %d: room = %d, want %d", step.cutoff, m.Node("n").Room(shape), step.room)
		}
	}
}

func TestKindsDoNotPileUpWithoutATrial(t *testing.T) {
	m := New()
	for i := range 3000 {
		node := builders.Node("4", "16Gi").Label("serial", fmt.Sprint(i)).Named("node")
		m.Set(node)
		m.Delete(node)
	}
	if kinds := len(m.kinds.byKey); kinds > 1024 {
		t.Errorf("%d kinds are left", kinds)
	}
}

func TestThePodsStartCallsForAPassOnlyIfItsProtectionCountsFromThen(t *testing.T) {
	plain := builders.Pod("web", "1", "1Gi").On("node")
	for want, pod := range map[bool]builders.PodBuilder{false: plain, true: plain.Annotation(nodestate.DoNotDisruptAnnotation, "4h")} {
		m := New()
		m.Set(pod.With(func(p *corev1.Pod) { p.Status.StartTime = nil }).Obj())
		if got := m.Set(pod.With(func(p *corev1.Pod) { p.Status.StartTime = new(metav1.Now()) }).Obj()); got != want {
			t.Errorf("with the annotations %v, a change is reported: %v", pod.Obj().Annotations, got)
		}
	}
}

func TestNothingIsLeftOfDeletedObjects(t *testing.T) {
	m, r := New(), builders.Seeded(1)
	var nodes []*corev1.Node
	var pods []*corev1.Pod
	for i := range 200 {
		name, pod := fmt.Sprint("node", i%20), r.Pod().Named(fmt.Sprint("pod", i))
		if i%3 > 0 {
			pod = pod.On(name)
		}
		nodes, pods = append(nodes, r.Node().Named(name)), append(pods, pod.Obj())
		m.Set(pods[i])
		m.Set(nodes[i])
	}
	for i := range pods {
		m.Delete(nodes[i])
		m.Delete(pods[i])
	}
	for what, size := range map[string]int{
		"nodes": len(m.nodes), "pods": len(m.pods), "pending": len(m.pending), "shapes": len(m.classes.shapes),
		"classes": len(m.classes.byKey), "labels": len(m.residency.byLabel), "repelling": len(m.residency.repelling),
	} {
		if size > 0 {
			t.Errorf("%d %s are left", size, what)
		}
	}
}
