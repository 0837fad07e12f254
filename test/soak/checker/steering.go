package checker

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

const (
	avoidTaint = "status-taint.cluster-autoscaler.kubernetes.io/headroom-shield"
	spareTaint = "status-taint.cluster-autoscaler.kubernetes.io/headroom-spare-room"
	// ownCostAnnotation goes with a deletion cost of Headroom's.
	ownCostAnnotation = "headroom.dev/pod-deletion-cost"
)

// checkCost expects the administrator to repeat a pod's deletion cost in AdminAnnotation.
func (c *Checker) checkCost(old, pod *corev1.Pod) {
	cost, admins := pod.Annotations[corev1.PodDeletionCost], pod.Annotations[AdminAnnotation]
	switch {
	case old == nil || cost == old.Annotations[corev1.PodDeletionCost]:
	case admins != "" && cost != admins:
		c.Violate(OthersCostsStay, "the cost of pod %s went from %q to %q", pod.Name, admins, cost)
	case admins == "" && cost != "":
		c.Costs++
	}
}

func steered(pod *corev1.Pod) bool {
	return pod.Annotations[ownCostAnnotation] != "" || pod.Annotations[corev1.PodDeletionCost] != pod.Annotations[AdminAnnotation]
}

func steeredAway(node *corev1.Node) bool {
	return hasTaint(node, avoidTaint) || hasTaint(node, spareTaint)
}

// NotSteering names every taint and deletion cost that steering has left.
func (c *Checker) NotSteering() error { return c.strayMarks(func(string) bool { return false }) }

// strayMarks passes over the tainted nodes that may be steered away from, and their pods.
func (c *Checker) strayMarks(dispensable func(node string) bool) error {
	var faults []error
	for name, node := range c.nodes {
		if steeredAway(node) && !dispensable(name) {
			faults = append(faults, fmt.Errorf("pods are steered away from node %s", name))
		}
	}
	for name, pod := range c.pods {
		if node := c.nodes[pod.Spec.NodeName]; steered(pod) && (node == nil || !steeredAway(node)) {
			faults = append(faults, fmt.Errorf("pod %s has the annotations %v", name, pod.Annotations))
		}
	}
	return errors.Join(faults...)
}
