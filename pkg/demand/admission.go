package demand

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	podutil "k8s.io/kubernetes/pkg/api/pod"
	"k8s.io/kubernetes/pkg/apis/core"
	coreconvert "k8s.io/kubernetes/pkg/apis/core/v1"
	schedulinghelpers "k8s.io/kubernetes/pkg/apis/scheduling/v1"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"
)

// Admission does to a pod what the API server's defaults and built-in admission plugins would, as
// far as scheduling can tell.
type Admission struct {
	limitRanges     map[string][]*corev1.LimitRange
	priorities      map[string]*schedulingv1.PriorityClass
	defaultPriority *schedulingv1.PriorityClass
	runtimes        map[string]*nodev1.RuntimeClass
}

// NewAdmission reads the LimitRanges, PriorityClasses and RuntimeClasses among the objects.
func NewAdmission(objects []runtime.Object) *Admission {
	a := &Admission{
		limitRanges: map[string][]*corev1.LimitRange{},
		priorities:  map[string]*schedulingv1.PriorityClass{},
		runtimes:    map[string]*nodev1.RuntimeClass{},
	}
	for _, class := range schedulinghelpers.SystemPriorityClasses() {
		a.priorities[class.Name] = class
	}
	for _, obj := range objects {
		switch o := obj.(type) {
		case *corev1.LimitRange:
			o = o.DeepCopy()
			coreconvert.SetObjectDefaults_LimitRange(o)
			a.limitRanges[o.Namespace] = append(a.limitRanges[o.Namespace], o)
		case *schedulingv1.PriorityClass:
			a.priorities[o.Name] = o
			if o.GlobalDefault && (a.defaultPriority == nil || o.Value < a.defaultPriority.Value) {
				a.defaultPriority = o
			}
		case *nodev1.RuntimeClass:
			a.runtimes[o.Name] = o
		}
	}
	for _, ranges := range a.limitRanges {
		slices.SortFunc(ranges, func(a, b *corev1.LimitRange) int { return cmp.Compare(a.Name, b.Name) })
	}
	return a
}

// Admit returns an admitted copy of the pod, or why the API server would refuse it. A priority that
// the pod already has is kept.
func (a *Admission) Admit(pod *corev1.Pod) (*corev1.Pod, error) {
	pod = pod.DeepCopy()
	coreconvert.SetObjectDefaults_Pod(pod)
	for _, step := range []func(*corev1.Pod) error{a.applyLimitRanges, a.applyPriority, a.applyRuntimeClass} {
		if err := step(pod); err != nil {
			return nil, err
		}
	}
	return pod, nil
}

func (a *Admission) applyLimitRanges(pod *corev1.Pod) error {
	ranges := a.limitRanges[pod.Namespace]
	if len(ranges) == 0 && pod.Spec.Resources == nil {
		return nil
	}
	internal := &core.Pod{}
	if err := coreconvert.Convert_v1_PodSpec_To_core_PodSpec(&pod.Spec, &internal.Spec, nil); err != nil {
		return err
	}
	for _, limits := range ranges {
		if err := limitranger.PodMutateLimitFunc(limits, internal); err != nil {
			return fmt.Errorf("LimitRange %s: %w", limits.Name, err)
		}
	}
	podutil.DefaultPodLevelResources(internal)
	for _, limits := range ranges {
		if err := limitranger.PodValidateLimitFunc(limits, internal); err != nil {
			return fmt.Errorf("LimitRange %s: %w", limits.Name, err)
		}
	}
	return coreconvert.Convert_core_PodSpec_To_v1_PodSpec(&internal.Spec, &pod.Spec, nil)
}

func (a *Admission) applyPriority(pod *corev1.Pod) error {
	if pod.Spec.Priority != nil {
		return nil
	}
	class := a.defaultPriority
	if name := pod.Spec.PriorityClassName; name != "" {
		if class = a.priorities[name]; class == nil {
			return fmt.Errorf("PriorityClass %s does not exist", name)
		}
	}
	if class == nil {
		class = &schedulingv1.PriorityClass{}
	}
	pod.Spec.PriorityClassName = class.Name
	pod.Spec.Priority = new(class.Value)
	pod.Spec.PreemptionPolicy = cmp.Or(class.PreemptionPolicy, new(corev1.PreemptLowerPriority))
	return nil
}

func (a *Admission) applyRuntimeClass(pod *corev1.Pod) error {
	name := pod.Spec.RuntimeClassName
	if name == nil || *name == "" {
		return nil
	}
	class := a.runtimes[*name]
	if class == nil {
		return fmt.Errorf("RuntimeClass %s does not exist", *name)
	}
	if class.Overhead != nil {
		pod.Spec.Overhead = class.Overhead.PodFixed.DeepCopy()
	}
	if class.Scheduling == nil {
		return nil
	}
	if labels.Conflicts(pod.Spec.NodeSelector, class.Scheduling.NodeSelector) {
		return fmt.Errorf("the nodeSelector contradicts that of RuntimeClass %s", *name)
	}
	pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, class.Scheduling.NodeSelector)
	for _, toleration := range class.Scheduling.Tolerations {
		if !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration)
		}
	}
	return nil
}
