package hold

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	podgroup "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

const (
	consumeAnnotation           = "autoscaling.x-k8s.io/consume-provisioning-request"
	deprecatedConsumeAnnotation = "cluster-autoscaler.kubernetes.io/consume-provisioning-request"
)

// RequestOf returns the name of the ProvisioningRequest that the pod consumes, or "".
func RequestOf(pod *corev1.Pod) string {
	if name, ok := pod.Annotations[consumeAnnotation]; ok {
		return name
	}
	return pod.Annotations[deprecatedConsumeAnnotation]
}

// GangOf returns the name of the pod's PodGroup, which is Kubernetes' own or that of scheduler-plugins, or "".
func GangOf(pod *corev1.Pod) string {
	if group := pod.Spec.SchedulingGroup; group != nil && group.PodGroupName != nil {
		return *group.PodGroupName
	}
	return pod.Labels[podgroup.PodGroupLabel]
}

// Digest is how status.consumers names a pod. 48 bits keep the largest booking's list near 200 kB,
// with a chance of a collision below one in a million.
func Digest(pod *corev1.Pod) string {
	sum := sha256.Sum256([]byte(pod.UID))
	return base64.RawURLEncoding.EncodeToString(sum[:6])
}

// Consumers tells which pods a VirtualPodSet holds room for.
type Consumers struct {
	set      *v1alpha1.VirtualPodSet
	selector labels.Selector
	requests []corev1.ResourceList
}

// ConsumersOf returns the consumers of a set. Plain spare room has none, and neither has a
// reservation whose selector cannot be parsed.
func ConsumersOf(set *v1alpha1.VirtualPodSet) Consumers {
	c := Consumers{set: set, selector: labels.Nothing()}
	if selector, err := metav1.LabelSelectorAsSelector(set.Spec.ReservedFor); err == nil {
		c.selector = selector
	}
	if len(set.Spec.PodSets) > 1 {
		for i := range set.Spec.PodSets {
			c.requests = append(c.requests, requestsOf(&corev1.Pod{Spec: set.Spec.PodSets[i].Template.Spec}))
		}
	}
	return c
}

// Match reports whether the pod is a consumer. topOwner may be nil.
func (c Consumers) Match(pod *corev1.Pod, topOwner func(*corev1.Pod) types.UID) bool {
	if pod.Namespace != c.set.Namespace {
		return false
	}
	switch source := c.set.Spec.Source; source.Kind {
	case v1alpha1.SourcePodGroup:
		return GangOf(pod) == source.Name
	case v1alpha1.SourceProvisioningRequest:
		if name := RequestOf(pod); name != "" {
			return name == source.Name
		}
		// Kueue annotates only the first of the pod sets that it merges.
		owners := c.set.Status.ConsumerOwners
		return len(owners) > 0 && topOwner != nil && slices.Contains(owners, topOwner(pod))
	default:
		return c.selector.Matches(labels.Set(pod.Labels))
	}
}

// Counted reports whether the set's status has already recorded the pod as bound.
func (c Consumers) Counted(pod *corev1.Pod) bool {
	if len(c.set.Status.Consumers) == 0 {
		return false
	}
	digest := Digest(pod)
	return slices.ContainsFunc(c.set.Status.Consumers, func(bound v1alpha1.Consumers) bool {
		_, found := slices.BinarySearch(bound.Pods, digest)
		return found
	})
}

// PodSets returns the pod sets that resemble a consumer most. There are several when they tie, and
// the consumer then draws on the first that has room left. Pods carry nothing that names their set.
func (c Consumers) PodSets(pod *corev1.Pod) []int {
	if len(c.requests) == 0 {
		return []int{0}
	}
	requests := requestsOf(pod)
	var best []int
	bestScore := -1
	for i := range c.requests {
		switch score := resemblance(pod, requests, &c.set.Spec.PodSets[i].Template, c.requests[i]); {
		case score > bestScore:
			best, bestScore = []int{i}, score
		case score == bestScore:
			best = append(best, i)
		}
	}
	return best
}

// resemblance ranks equal requests above covered ones, and those above selectors and labels.
func resemblance(pod *corev1.Pod, requests corev1.ResourceList, template *corev1.PodTemplateSpec, booked corev1.ResourceList) int {
	score := 0
	for _, trait := range []bool{
		covers(booked, requests),
		covers(requests, booked),
		labels.SelectorFromValidatedSet(template.Spec.NodeSelector).Matches(labels.Set(pod.Spec.NodeSelector)),
		labels.SelectorFromValidatedSet(template.Labels).Matches(labels.Set(pod.Labels)),
	} {
		score *= 2
		if trait {
			score++
		}
	}
	return score
}

func covers(room, need corev1.ResourceList) bool {
	for name, quantity := range need {
		if quantity.Cmp(room[name]) > 0 {
			return false
		}
	}
	return true
}

func requestsOf(pod *corev1.Pod) corev1.ResourceList {
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}
