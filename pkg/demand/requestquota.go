package demand

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/hold"
)

// A request may be applied together with its Job. The quotas have then counted the pods that wait for it, and
// may have no room for the same pods again.

// requestQuota is what a namespace's requests have taken of its quotas.
type requestQuota struct {
	// before is what they have to share.
	before ledger
	sets   []*v1alpha1.VirtualPodSet
	// consumers are by the name of their request. They are read on first use, which takes a watch of all pods.
	consumers map[string][]*corev1.Pod
}

// chargeRequest takes the share of a new request's set, or says why it has none.
func (ns *namespace) chargeRequest(set *v1alpha1.VirtualPodSet) error {
	q := &ns.requestQuota
	if limits := ns.ledger.takeWhole(set.Spec.PodSets); limits != "" {
		if err := ns.readConsumers(); err != nil {
			return err
		}
		if !q.fitsBesideConsumers(set) {
			return problemf(ReasonQuotaExceeded, "the pods do not fit what real pods and earlier demand have left of %s", limits)
		}
		ns.ledger.takeSet(set)
	}
	q.sets = append(q.sets, set)
	return nil
}

func (ns *namespace) readConsumers() error {
	q := &ns.requestQuota
	if q.consumers != nil {
		return nil
	}
	pods, err := ns.activePods(labels.Everything(), true)
	if err != nil {
		return err
	}
	q.consumers = map[string][]*corev1.Pod{}
	for _, pod := range pods {
		if name := hold.RequestOf(pod); name != "" {
			q.consumers[name] = append(q.consumers[name], pod)
		}
	}
	return nil
}

// fitsBesideConsumers reckons the earlier requests anew too, or a tenant could book again and again with the same pods.
func (q *requestQuota) fitsBesideConsumers(set *v1alpha1.VirtualPodSet) bool {
	if len(q.consumers[set.Spec.Source.Name]) == 0 {
		return false
	}
	left := q.before.clone()
	return !slices.ContainsFunc(append(slices.Clip(q.sets), set), func(set *v1alpha1.VirtualPodSet) bool { return left.takeWhole(q.unpaid(set)) != "" })
}

// unpaid returns the pods that a set still holds room for, less those that a consumer has paid for. Each pays for one, however large it is.
func (q *requestQuota) unpaid(set *v1alpha1.VirtualPodSet) []v1alpha1.PodSet {
	podSets, consumers := stillHeld(set), hold.ConsumersOf(set)
	for _, pod := range q.consumers[set.Spec.Source.Name] {
		if consumers.Counted(pod) {
			continue
		}
		for _, i := range consumers.PodSets(pod) {
			if podSets[i].Count > 0 && q.before.costsNoMore(&podSets[i].Template, &corev1.PodTemplateSpec{Spec: pod.Spec}) {
				podSets[i].Count--
				break
			}
		}
	}
	return podSets
}
