package cluster

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// RoomWithoutPreempting bounds the real pods of a class that fit beside a node's expendable pods,
// where they cannot have those preempted: by their own policy, or because the scheduler preempts
// nothing on a node with held room. Elsewhere there is no bound.
func (m *Model) RoomWithoutPreempting(n *Node, class *Class) int {
	if n.expendable == 0 || class.Virtual {
		return math.MaxInt
	}
	policy := class.Spec.PreemptionPolicy
	if (policy == nil || *policy != corev1.PreemptNever) && !slices.ContainsFunc(n.tenants, func(t Tenant) bool { return t.Class.Held }) {
		return math.MaxInt
	}
	var taken framework.Resource
	for _, p := range n.pods {
		if m.Expendable(p.Class) {
			addResource(&taken, &p.Class.Requests, 1)
		}
	}
	return n.roomBeside(class.Shape, &taken, n.expendable)
}
