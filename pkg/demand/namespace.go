package demand

import (
	"cmp"
	"maps"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	podgroup "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	v1 "headroom.dev/headroom/apis/autoscaling/v1"
	autoscalingv1alpha1 "headroom.dev/headroom/apis/autoscaling/v1alpha1"
	"headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// namespace is the unit of resolution: references never leave one, and its demand shares its quotas.
type namespace struct {
	name      string
	in        *Input
	out       *Result
	admission *Admission
	// hierarchies are the levels of each of Kueue's Topologies.
	hierarchies [][]string

	// object is nil if the input lacks it.
	object     *corev1.Namespace
	mayReserve bool
	buffers    []*v1beta1.CapacityBuffer
	policies   []*v1alpha1.BufferPolicy
	requests   []*v1.ProvisioningRequest
	gangs      []*gang
	pods       []*corev1.Pod
	quotas     []*corev1.ResourceQuota
	templates  map[string]*corev1.PodTemplate
	hpas       map[string]*autoscalingv2.HorizontalPodAutoscaler
	workloads  map[v1beta1.ScalableRef]runtime.Object
	sets       map[sourceKey]*v1alpha1.VirtualPodSet
	// foreign are the sets that no object of ours controls.
	foreign []*v1alpha1.VirtualPodSet

	ledger       ledger
	requestQuota requestQuota
	// admitted has the answer for each template seen in this call, by its fingerprint.
	admitted map[string]admitted
}

type sourceKey struct{ kind, name string }

func index(in *Input, out *Result) []*namespace {
	admission, hierarchies := NewAdmission(in.Objects), hierarchiesIn(in.Objects)
	byName := map[string]*namespace{}
	for _, obj := range in.Objects {
		object, ok := obj.(metav1.Object)
		if !ok {
			continue
		}
		name := object.GetNamespace()
		if _, ok := obj.(*corev1.Namespace); ok {
			name = object.GetName()
		}
		if byName[name] == nil {
			byName[name] = &namespace{
				name: name, in: in, out: out, admission: admission, hierarchies: hierarchies,
				templates: map[string]*corev1.PodTemplate{},
				hpas:      map[string]*autoscalingv2.HorizontalPodAutoscaler{},
				workloads: map[v1beta1.ScalableRef]runtime.Object{},
				sets:      map[sourceKey]*v1alpha1.VirtualPodSet{},
				admitted:  map[string]admitted{},
			}
		}
		byName[name].add(obj)
	}
	all := slices.SortedFunc(maps.Values(byName), func(a, b *namespace) int { return cmp.Compare(a.name, b.name) })
	for _, ns := range all {
		ns.buffers = oldestFirst(ns.buffers, in.Now)
		ns.policies = oldestFirst(ns.policies, in.Now)
		ns.requests = oldestFirst(ns.requests, in.Now)
		ns.gangs = oldestFirst(ns.gangs, in.Now)
		if ns.hasDemand() {
			ns.ledger = newLedger(ns.quotas, ns.pods, in.Now)
		}
	}
	return all
}

func (ns *namespace) hasDemand() bool { return len(ns.buffers)+len(ns.requests)+len(ns.gangs) > 0 }

func (ns *namespace) add(obj runtime.Object) {
	switch o := obj.(type) {
	case *corev1.Namespace:
		ns.object, ns.mayReserve = o, o.Labels[v1alpha1.ReservationsLabel] == v1alpha1.ReservationsAllowed
	case *v1beta1.CapacityBuffer:
		ns.buffers = append(ns.buffers, o)
	case *autoscalingv1alpha1.CapacityBuffer:
		ns.buffers = append(ns.buffers, (*v1beta1.CapacityBuffer)(o))
	case *v1.ProvisioningRequest:
		ns.requests = append(ns.requests, o)
	case *v1beta1.ProvisioningRequest:
		ns.requests = append(ns.requests, (*v1.ProvisioningRequest)(o))
	case *v1alpha1.BufferPolicy:
		ns.policies = append(ns.policies, o)
	case *podgroup.PodGroup:
		ns.gangs = append(ns.gangs, &gang{Object: o, size: int(o.Spec.MinMember)})
	case *schedulingv1beta1.PodGroup:
		ns.gangs = append(ns.gangs, nativeGang(o))
	case *corev1.Pod:
		ns.pods = append(ns.pods, o)
	case *corev1.ResourceQuota:
		ns.quotas = append(ns.quotas, o)
	case *corev1.PodTemplate:
		ns.templates[o.Name] = o
	case *autoscalingv2.HorizontalPodAutoscaler:
		ns.hpas[o.Name] = o
	case *v1alpha1.VirtualPodSet:
		ns.addSet(o)
	default:
		if ref, ok := refOf(obj); ok {
			ns.workloads[ref] = obj
		}
	}
}

// oldestFirst also drops the objects that are being deleted: their demand has ended.
func oldestFirst[T metav1.Object](objects []T, now time.Time) []T {
	objects = slices.DeleteFunc(objects, func(o T) bool { return o.GetDeletionTimestamp() != nil })
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(createdAt(a, now).Compare(createdAt(b, now)), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}

// createdAt takes an object that exists only in a file to be new.
func createdAt(o metav1.Object, now time.Time) time.Time {
	if created := o.GetCreationTimestamp(); !created.IsZero() {
		return created.Time
	}
	return now
}

// activePods returns the matching pods that have neither finished nor been deleted.
func (ns *namespace) activePods(selector labels.Selector, whole bool) ([]*corev1.Pod, error) {
	pods := ns.pods
	if ns.in.Live != nil {
		var err error
		if pods, err = ns.in.Live.Pods(ns.name, selector, whole); err != nil {
			return nil, err
		}
	}
	var active []*corev1.Pod
	for _, pod := range pods {
		finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if !finished && pod.DeletionTimestamp == nil && (ns.in.Live != nil || selector.Matches(labels.Set(pod.Labels))) {
			active = append(active, pod)
		}
	}
	return active, nil
}

func (ns *namespace) skip(kind, name string, problem *Problem) {
	ns.out.Skipped = append(ns.out.Skipped, Skipped{Kind: kind, Namespace: ns.name, Name: name, Reason: problem.Reason, Message: problem.Message})
}

// wakeAt notes a time at which the answer may change.
func (ns *namespace) wakeAt(t time.Time) {
	if t.After(ns.in.Now) && (ns.out.Next.IsZero() || t.Before(ns.out.Next)) {
		ns.out.Next = t
	}
}

func (ns *namespace) checkMayReserve(feature string) *Problem {
	if ns.mayReserve {
		return nil
	}
	return problemf(reasonNotAllowed, "%s needs the label %s=%s on namespace %s",
		feature, v1alpha1.ReservationsLabel, v1alpha1.ReservationsAllowed, ns.name)
}
