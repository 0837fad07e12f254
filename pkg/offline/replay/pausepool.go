package replay

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
)

const pauseName = "overprovisioning"

// size is in millicores and MiB.
type size struct{ cpu, memory int64 }

func sizeOf(pod *corev1.Pod) size {
	requests := cluster.NewClass(pod, false).Requests
	return size{requests.MilliCPU, (requests.Memory + 1<<20 - 1) >> 20}
}

// pausePool is one size of pause pod to try.
type pausePool struct {
	size
	// like is the pod whose nodes they go to.
	like *corev1.Pod
	most int
}

// created is about how many pods the trace makes of the workload.
func (t traced) created() (pods int64) {
	var before int32
	for _, sample := range t.samples {
		if sample.Runs > 0 {
			before = 0
		}
		pods, before = pods+int64(max(0, sample.Replicas-before)), sample.Replicas
	}
	return pods
}

// pausePools are of the sizes that people choose: that of the usual pod, of the largest, and of a whole node.
func (r *runner) pausePools(groups []*nodegroup.Group) (pools []pausePool) {
	sizes := []size{r.sizeCovering(0.5), r.sizeCovering(0.99)}
	if groups = lists.Filter(groups, func(g *nodegroup.Group) bool { return g.Template != nil }); len(groups) > 0 && len(r.workloads) > 1 {
		template := slices.MinFunc(groups, func(a, b *nodegroup.Group) int { return cmp.Compare(a.Price, b.Price) }).Template
		has := template.Node.Status.Allocatable
		whole := size{has.Cpu().MilliValue(), has.Memory().Value() >> 20}
		for _, daemon := range template.Pods {
			whole = size{whole.cpu - sizeOf(daemon).cpu, whole.memory - sizeOf(daemon).memory}
		}
		if whole.cpu >= sizes[1].cpu && whole.memory >= sizes[1].memory {
			sizes = append(sizes, whole)
		}
	}
	like := slices.MaxFunc(r.workloads, func(a, b traced) int { return cmp.Compare(a.created(), b.created()) }).replica
	var peaks size
	for _, w := range r.workloads {
		each := sizeOf(w.replica)
		peaks = size{peaks.cpu + int64(w.peak())*each.cpu, peaks.memory + int64(w.peak())*each.memory}
	}
	for _, s := range slices.Compact(sizes) {
		if s != (size{}) {
			most := max(peaks.cpu/max(s.cpu, 1), peaks.memory/max(s.memory, 1), 1)
			pools = append(pools, pausePool{s, like, int(min(most, MaxReplicas))})
		}
	}
	return pools
}

// sizeCovering is, in each resource, the request of the largest among the pods that make up a share of all new requests.
func (r *runner) sizeCovering(share float64) size {
	covering := func(of func(size) int64) (amount int64) {
		request := func(t traced) int64 { return of(sizeOf(t.replica)) }
		left := 0.0
		for _, w := range r.workloads {
			left += share * float64(w.created()*request(w))
		}
		for _, w := range slices.SortedFunc(slices.Values(r.workloads), func(a, b traced) int { return cmp.Compare(request(a), request(b)) }) {
			if amount, left = request(w), left-float64(w.created()*request(w)); left <= 0 {
				break
			}
		}
		return amount
	}
	return size{covering(func(s size) int64 { return s.cpu }), covering(func(s size) int64 { return s.memory })}
}

func (p pausePool) policy(replicas int) Policy {
	requests := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(p.cpu, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(p.memory<<20, resource.BinarySI),
	}
	labels := map[string]string{"app": pauseName}
	pod := corev1.PodSpec{
		PriorityClassName: pauseName, TerminationGracePeriodSeconds: new(int64(0)), NodeSelector: p.like.Spec.NodeSelector, Tolerations: p.like.Spec.Tolerations,
		Containers: []corev1.Container{{Name: "pause", Image: "registry.k8s.io/pause:3.10", Resources: corev1.ResourceRequirements{Requests: requests}}},
	}
	if a := p.like.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		pod.Affinity = &corev1.Affinity{NodeAffinity: a.NodeAffinity}
	}
	objects := []client.Object{
		// A workload's namespace may have a quota or a LimitRange that leaves them no room.
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pauseName}},
		&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: pauseName}, Value: -1},
		&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: pauseName, Name: pauseName}, Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(replicas)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
		}},
	}
	name := fmt.Sprintf("pause pods %d x %s/%s", replicas, requests.Cpu(), requests.Memory())
	return Policy{Name: name, Add: adding(objects...), made: objects, fromFiles: true}
}
