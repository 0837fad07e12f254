package cluster

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Kind is the nodes whose labels, taints, cordon and declared features are equal, the value of the
// hostname label aside. Filters that read only those give one verdict for the whole kind, unless
// the pod picks nodes by name.
type Kind struct {
	// Slot is a small index that a later kind may reuse. Serial is never reused, and never zero.
	Slot   int
	Serial uint32
	// Example is one node of the kind.
	Example *corev1.Node
	// Visible is how many of its nodes are in the cluster now.
	Visible int
}

type kinds struct {
	byKey  map[string]*Kind
	serial uint32
	free   []int
}

func (ks *kinds) of(node *corev1.Node) *Kind {
	key := kindKey(node)
	if kind := ks.byKey[string(key)]; kind != nil {
		return kind
	}
	ks.serial++
	kind := &Kind{Slot: len(ks.byKey), Serial: ks.serial, Example: node}
	if end := len(ks.free) - 1; end >= 0 {
		kind.Slot, ks.free = ks.free[end], ks.free[:end]
	}
	ks.byKey[string(key)] = kind
	return kind
}

// sweep frees the kinds that have no node. It waits until there are many, so that the kinds of
// template nodes, and the verdicts cached for them, outlive a pass. It must not run during a trial.
func (ks *kinds) sweep(nodes int) {
	const slack = 1024
	if len(ks.byKey) <= 2*nodes+slack {
		return
	}
	for key, kind := range ks.byKey {
		if kind.Visible == 0 {
			ks.free = append(ks.free, kind.Slot)
			delete(ks.byKey, key)
		}
	}
}

func kindKey(node *corev1.Node) []byte {
	key := make([]byte, 0, 1024)
	for _, name := range slices.Sorted(maps.Keys(node.Labels)) {
		key = appendString(append(key, 'l'), name)
		if name != corev1.LabelHostname {
			key = appendString(key, node.Labels[name])
		}
	}
	for _, taint := range node.Spec.Taints {
		key = appendString(appendString(appendString(append(key, 't'), taint.Key), taint.Value), string(taint.Effect))
	}
	for _, feature := range node.Status.DeclaredFeatures {
		key = appendString(append(key, 'f'), feature)
	}
	if node.Spec.Unschedulable {
		key = append(key, 'u')
	}
	return key
}
