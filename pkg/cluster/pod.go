package cluster

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"headroom.dev/headroom/pkg/nodestate"
)

const daemonSetPodAnnotation = "cluster-autoscaler.kubernetes.io/daemonset-pod"

// Pod is a real pod, bound or not.
type Pod struct {
	*corev1.Pod
	Class *Class
	// Movable is false for a DaemonSet or mirror pod, which belongs to its node.
	Movable bool
	// Unschedulable is true once a scheduler has tried the pod and failed.
	Unschedulable bool

	// own replaces the class's record on a node when the pod's name or status matters there.
	own *framework.PodInfo
	// position is the pod's index among its class's pending pods, or -1.
	position int
	// created and name repeat the object's. Sorting 50,000 pods through it would mostly wait for memory.
	created int64
	name    string
}

// Movable reports whether a pod needs a new home when its node goes.
func Movable(pod *corev1.Pod) bool {
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror || pod.Annotations[daemonSetPodAnnotation] == "true" {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner == nil || owner.Kind != "DaemonSet"
}

func newPod(obj *corev1.Pod, class *Class) *Pod {
	p := &Pod{Pod: obj, Class: class, Movable: Movable(obj), position: -1, created: obj.CreationTimestamp.Unix(), name: obj.Name}
	if obj.Spec.NodeName == "" {
		p.Unschedulable = slices.ContainsFunc(obj.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable
		})
		return p
	}
	// During an in-place resize the status holds more than the spec asks for.
	if class.OwnClaims || len(obj.Status.ContainerStatuses) > 0 && !sizedAlike(obj, class.unresized) {
		info, _ := framework.NewPodInfo(obj)
		if class.OwnClaims || !sameResource(info.CalculateResource().Resource, &class.Requests) {
			p.own = info
		} else {
			class.unresized = obj
		}
	}
	return p
}

// sizedAlike reports whether two pods of one shape are sure to take the same room. It is quick where
// they share their parts, while summing a pod's resources allocates kilobytes.
func sizedAlike(a, b *corev1.Pod) bool {
	if b == nil {
		return false
	}
	x, y := &a.Status, &b.Status
	return resourcehelper.IsPodResizeInfeasible(a) == resourcehelper.IsPodResizeInfeasible(b) &&
		same(&x.ContainerStatuses, &y.ContainerStatuses) && same(&x.InitContainerStatuses, &y.InitContainerStatuses) &&
		same(x.Resources, y.Resources) && same(&x.AllocatedResources, &y.AllocatedResources) &&
		same(&x.NodeAllocatableResourceClaimStatuses, &y.NodeAllocatableResourceClaimStatuses) &&
		same(&a.Spec.Containers, &b.Spec.Containers) && same(&a.Spec.InitContainers, &b.Spec.InitContainers)
}

func same[T any](a, b *T) bool { return reflect.DeepEqual(a, b) }

func (p *Pod) record() (*framework.PodInfo, fwk.PodResource) {
	if p.own != nil {
		return p.own, p.own.CalculateResource()
	}
	return p.Class.Info(), p.Class.usage
}

// waiting reports whether a scheduler will try to place the pod.
func (p *Pod) waiting() bool {
	return p.Spec.NodeName == "" && p.DeletionTimestamp == nil && len(p.Spec.SchedulingGates) == 0
}

// plansAlike reports whether two versions of a pod lead to the same plans.
func (p *Pod) plansAlike(other *Pod) bool {
	if p.Class != other.Class || p.Class.Named() || p.UID != other.UID || p.Spec.NodeName != other.Spec.NodeName {
		return false
	}
	if p.own != nil || other.own != nil {
		_, usage := p.record()
		if _, otherUsage := other.record(); !sameResource(usage.Resource, otherUsage.Resource) {
			return false
		}
	}
	if p.Annotations[nodestate.DoNotDisruptAnnotation] != "" && !p.Status.StartTime.Equal(other.Status.StartTime) {
		return false
	}
	return p.Unschedulable == other.Unschedulable && p.waiting() == other.waiting() &&
		p.Status.NominatedNodeName == other.Status.NominatedNodeName &&
		controllerUID(p.Pod) == controllerUID(other.Pod) && maps.Equal(p.Annotations, other.Annotations)
}

func controllerUID(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

func sameResource(a, b fwk.Resource) bool {
	return a.GetMilliCPU() == b.GetMilliCPU() && a.GetMemory() == b.GetMemory() &&
		a.GetEphemeralStorage() == b.GetEphemeralStorage() && maps.Equal(a.GetScalarResources(), b.GetScalarResources())
}

// Pending returns the class's unbound pods, oldest first. The caller must not modify the slice.
func (c *Class) Pending() []*Pod {
	if c.unsorted {
		slices.SortFunc(c.pending, func(a, b *Pod) int {
			if a.created != b.created {
				return cmp.Compare(a.created, b.created)
			}
			return strings.Compare(a.name, b.name)
		})
		for i, p := range c.pending {
			p.position = i
		}
		c.unsorted = false
	}
	return c.pending
}

func (c *Class) enqueue(p *Pod) {
	p.position, c.pending, c.unsorted = len(c.pending), append(c.pending, p), true
}

func (c *Class) dequeue(p *Pod) {
	end := len(c.pending) - 1
	last := c.pending[end]
	c.pending[p.position], last.position = last, p.position
	c.pending[end] = nil
	c.pending, c.unsorted, p.position = c.pending[:end], true, -1
}
