// Package hold is the room that the planner has set aside, as the scheduler plugin reads it.
package hold

import (
	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// Hold is the room of one VirtualPodSet on one Ready node.
type Hold struct {
	// Set carries the spec and the status that the planner gave it.
	Set *v1alpha1.VirtualPodSet
	// PodSet indexes Set.Spec.PodSets, whose template gives the resources and ports held.
	PodSet int
	Node   string
	Count  int
	// Priority is the template's, capped. Only a pod of strictly higher priority may take the room.
	Priority int32
	// Enforced is false for plain spare room, which any pod may take.
	Enforced bool
}

// Move is room kept on a node for pods that a drain is about to evict.
type Move struct {
	// Pod is one of the pods. The room is for pods of the same controller.
	Pod   *corev1.Pod
	Node  string
	Count int
}
