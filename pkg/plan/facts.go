package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/pkg/cluster"
)

// facts is what every pass asks of a Node object. Reading it anew from the maps of 5,000 objects
// would mostly wait for memory.
type facts struct {
	object                *corev1.Node
	state                 siteState
	capacity, allocatable size
	// protected is true if the node's own annotations forbid its removal.
	protected bool
	// doomed is true if the node goes whatever Headroom does.
	doomed bool
	// virtual is true for a virtual kubelet, which counts towards no limit.
	virtual bool
}

// size is in millicores and bytes.
type size struct{ cpu, memory int64 }

func sizeOf(list corev1.ResourceList) size {
	return size{cluster.Amount(list, corev1.ResourceCPU), cluster.Amount(list, corev1.ResourceMemory)}
}

func factsOf(node *corev1.Node) facts {
	f := facts{
		object: node, state: unready, capacity: sizeOf(node.Status.Capacity), allocatable: sizeOf(node.Status.Allocatable),
		protected: node.Annotations[scaleDownDisabledAnnotation] == "true" || node.Annotations[doNotDisruptAnnotation] == "true",
		virtual:   node.Labels["type"] == "virtual-kubelet",
		doomed:    node.DeletionTimestamp != nil || hasCondition(node, terminating),
	}
	switch {
	case f.doomed || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == deletionTaint }):
		f.state = leaving
	case hasCondition(node, corev1.NodeReady):
		f.state = ready
	}
	return f
}

// readFacts reads the objects that are not where they were in the last pass. A changed node is a new object.
func (p *Planner) readFacts(nodes []*cluster.Node) {
	if len(p.facts) != len(nodes) {
		p.facts = make([]facts, len(nodes))
	}
	for i, node := range nodes {
		if object := node.Object(); p.facts[i].object != object {
			p.facts[i] = factsOf(object)
		}
	}
}

func hasCondition(node *corev1.Node, kind corev1.NodeConditionType) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue })
}
