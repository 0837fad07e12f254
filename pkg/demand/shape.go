package demand

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// shape is a virtual pod.
type shape struct {
	template corev1.PodTemplateSpec
	// origin identifies the template and the admission rules that gave the shape.
	origin string
	// note says why the shape may differ from that of a real pod.
	note string
	// selector finds the pods of the workload that the shape is of, if any. pods is how many are active.
	selector labels.Selector
	pods     int
}

// admitted is what admission makes of one template.
type admitted struct {
	shape
	// confirmed is true if the shape comes from the API server.
	confirmed bool
	// outage is why the API server could not say whether it admits the pod.
	outage error
	err    error
}

// admit prefers a dry run. A denial gives no room. A full quota or a webhook's outage must not take away room
// that is needed most at such a time, so the last shape then stands.
func (ns *namespace) admit(template *corev1.PodTemplateSpec, last *v1alpha1.VirtualPodSet) (shape, error) {
	key := Fingerprint(template)
	answer, ok := ns.admitted[key]
	if !ok {
		answer = ns.runAdmission(template)
		ns.admitted[key] = answer
	}
	switch {
	case answer.err != nil || answer.confirmed:
	case last != nil && (answer.outage != nil || last.Annotations[shapeAnnotation] == answer.origin):
		answer.template, answer.origin = last.Spec.PodSets[0].Template, last.Annotations[shapeAnnotation]
	case answer.outage != nil:
		answer.err = problemf(reasonAdmissionUnavailable, "it is not known yet whether such a pod would be admitted: %v", answer.outage)
	}
	return answer.shape, answer.err
}

func (ns *namespace) runAdmission(template *corev1.PodTemplateSpec) admitted {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns.name, Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	// Only admission may set a priority or an overhead. A template that named its own priority would
	// otherwise outrank everybody whenever the dry run is refused.
	pod.Spec.Priority, pod.Spec.PreemptionPolicy, pod.Spec.Overhead = nil, nil, nil
	pod.Spec.NodeName, pod.Spec.SchedulingGates = "", nil

	var answer admitted
	if local, err := ns.admission.Admit(pod); err != nil {
		answer.origin = Fingerprint(pod)
		answer.err = problemf(reasonPodRefused, "a pod of this template would be refused: %v", err)
	} else {
		answer.origin = Fingerprint(local)
		answer.template = templateOf(local)
	}
	if ns.in.Live == nil {
		return answer
	}
	pod.Name = "headroom-dry-run-" + answer.origin
	switch created, err := ns.in.Live.DryRun(pod); {
	case err == nil:
		return admitted{shape: shape{template: templateOf(created), origin: answer.origin}, confirmed: true}
	case errors.Is(err, ErrPending):
		answer.err = err
	case overQuota(pod, err):
		answer.note = fmt.Sprintf("the pod's shape is the last known one, or else comes from local defaults, because a dry run was refused: %v", err)
	case denied(pod, err):
		answer.err = problemf(reasonPodRefused, "a pod of this template would be refused: %v", err)
	default:
		answer.outage, answer.note = err, fmt.Sprintf("the pod's shape is the last known one, because a dry run failed: %v", err)
	}
	return answer
}

// overQuota reports a refusal by a quota, which the API server asks last, once all policies have admitted the pod.
func overQuota(pod *corev1.Pod, err error) bool {
	return forbiddenAs(pod, err, "exceeded quota: ", "failed quota: ", "status unknown for quota: ")
}

// denied tells a verdict on the pod from a failure to reach one.
func denied(pod *corev1.Pod, err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || apierrors.IsUnauthorized(err) && !strings.HasPrefix(err.Error(), "admission webhook ") || apierrors.IsTooManyRequests(err) {
		return false
	}
	// The first is from RBAC and about Headroom, and the second from an API server that is starting.
	if strings.HasPrefix(err.Error(), "pods is forbidden: User ") || forbiddenAs(pod, err, "not yet ready to handle request") {
		return false
	}
	return status.Status().Code >= http.StatusBadRequest && status.Status().Code < http.StatusInternalServerError
}

// forbiddenAs reads only the start of a message, since a tenant's own words may come later. No code tells these causes apart.
func forbiddenAs(pod *corev1.Pod, err error, causes ...string) bool {
	cause, ok := strings.CutPrefix(err.Error(), fmt.Sprintf("pods %q is forbidden: ", pod.Name))
	return ok && slices.ContainsFunc(causes, func(prefix string) bool { return strings.HasPrefix(cause, prefix) })
}

func (ns *namespace) templateShape(name string, last *v1alpha1.VirtualPodSet) (shape, error) {
	template := ns.templates[name]
	if template == nil {
		return shape{}, problemf(reasonTemplateNotFound, "PodTemplate %s does not exist in namespace %s", name, ns.name)
	}
	return ns.admit(&template.Template, last)
}

// workloadShape returns the shape of a workload's next pod, and the workload's size.
func (ns *namespace) workloadShape(ref v1beta1.ScalableRef, last *v1alpha1.VirtualPodSet) (shape, int32, error) {
	if BuiltIn(ref) == nil {
		return ns.sampledShape(ref, last)
	}
	workload, ok := ns.workload(ref)
	if !ok {
		return shape{}, 0, problemf(reasonWorkload, "%s %s does not exist in namespace %s", ref.Kind, ref.Name, ns.name)
	}
	s, err := ns.admit(&workload.Template, last)
	selector, selectorErr := metav1.LabelSelectorAsSelector(workload.Selector)
	if workload.Selector == nil || selectorErr != nil || selector.Empty() {
		return s, workload.Replicas, err
	}
	// Asked for even while the dry run is pending, so that both are awaited together.
	pods, podsErr := ns.activePods(selector, false)
	// A chart's Jobs often have the labels of its Deployment.
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(pod)
		return owner != nil && owner.Kind != ref.Kind && (owner.Kind != "ReplicaSet" || ref.Kind != "Deployment")
	})
	if err == nil && podsErr == nil {
		sized := pods
		// A workload at zero has no pod to show what a VerticalPodAutoscaler will make of its next.
		if len(pods) == 0 && last != nil && last.Annotations[shapeAnnotation] == s.origin {
			sized = []*corev1.Pod{{Spec: last.Spec.PodSets[0].Template.Spec}}
		}
		s.template = withLiveResources(s.template, sized)
	}
	s.selector, s.pods = selector, len(pods)
	return s, workload.Replicas, errors.Join(err, podsErr)
}

// sampledShape serves kinds of which only the scale can be read, so the shape comes from their pods.
func (ns *namespace) sampledShape(ref v1beta1.ScalableRef, last *v1alpha1.VirtualPodSet) (shape, int32, error) {
	if ns.in.Scale == nil {
		return shape{}, 0, problemf(reasonWorkload, "the scale of %s %s can only be read from a cluster", ref.Kind, ref.Name)
	}
	scale, err := ns.in.Scale(ns.name, ref)
	if errors.Is(err, ErrPending) || errors.Is(err, ErrPassing) && last != nil && last.Annotations[shapeAnnotation] == Fingerprint(ref) {
		return shape{}, 0, ErrPending
	} else if err != nil {
		return shape{}, 0, problemf(reasonWorkload, "cannot read the scale of %s %s: %v", ref.Kind, ref.Name, err)
	}
	selector, err := labels.Parse(scale.Status.Selector)
	if err != nil || selector.Empty() {
		return shape{}, 0, problemf(reasonWorkload, "the scale of %s %s has no usable status.selector, so its pods cannot be found", ref.Kind, ref.Name)
	}
	pods, err := ns.activePods(selector, true)
	s := shape{origin: Fingerprint(ref), selector: selector, pods: len(pods)}
	switch {
	case err != nil:
		return shape{}, 0, err
	case len(pods) > 0:
		s.template = withLiveResources(nextPod(pods), pods)
	case last != nil && last.Annotations[shapeAnnotation] == s.origin:
		s.template = last.Spec.PodSets[0].Template
	default:
		return shape{}, 0, problemf(reasonWorkload, "%s %s has had no pod to take the shape from", ref.Kind, ref.Name)
	}
	return s, scale.Spec.Replicas, nil
}
