package builders

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeBuilder is a node under construction. Each method returns a changed copy.
type NodeBuilder struct{ node *corev1.Node }

// Node starts a Ready node with 110 pod slots, all of whose capacity is allocatable.
func Node(cpu, memory string) NodeBuilder {
	return NodeBuilder{&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}},
		Status: corev1.NodeStatus{
			Capacity:    Resources("cpu", cpu, "memory", memory, "pods", "110"),
			Allocatable: Resources("cpu", cpu, "memory", memory, "pods", "110"),
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}}
}

// With applies any edit.
func (b NodeBuilder) With(edit func(*corev1.Node)) NodeBuilder {
	node := b.node.DeepCopy()
	edit(node)
	return NodeBuilder{node}
}

// Label adds a label.
func (b NodeBuilder) Label(key, value string) NodeBuilder {
	return b.With(func(n *corev1.Node) { n.Labels[key] = value })
}

// Zone sets the zone label.
func (b NodeBuilder) Zone(zone string) NodeBuilder { return b.Label(corev1.LabelTopologyZone, zone) }

// Taint adds a NoSchedule taint.
func (b NodeBuilder) Taint(key string) NodeBuilder {
	return b.With(func(n *corev1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	})
}

// Providing sets a resource's capacity and allocatable.
func (b NodeBuilder) Providing(name, quantity string) NodeBuilder {
	return b.With(func(n *corev1.Node) {
		maps.Copy(n.Status.Capacity, Resources(name, quantity))
		maps.Copy(n.Status.Allocatable, Resources(name, quantity))
	})
}

// Allocatable sets less than the capacity aside for pods.
func (b NodeBuilder) Allocatable(cpu, memory string) NodeBuilder {
	return b.With(func(n *corev1.Node) { maps.Copy(n.Status.Allocatable, Resources("cpu", cpu, "memory", memory)) })
}

// Obj returns the node without a name, as a template has it.
func (b NodeBuilder) Obj() *corev1.Node { return b.node.DeepCopy() }

// Named returns the node with a name and a hostname label.
func (b NodeBuilder) Named(name string) *corev1.Node {
	node := b.Obj()
	node.Name, node.Labels[corev1.LabelHostname] = name, name
	return node
}
