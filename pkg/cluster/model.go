// Package cluster is the planner's model of nodes and pods. Events keep it current, and trials
// change it and take the changes back. A Model is not safe for concurrent use.
package cluster

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// Model holds the cluster. It shares the API objects that it is given, and modifies none.
type Model struct {
	// Stores holds the objects that volume and device filters look up.
	Stores *Stores

	// nodes has an entry with no object for a name that only pods mention.
	nodes map[string]*Node
	// all is the real nodes by name and then the trial nodes. It is nil after a node came or went.
	all  []*Node
	real int

	pods             map[string]map[string]*Pod
	pending          sets.Set[*Class]
	withDeletionCost sets.Set[*Pod]
	expendableBelow  int32
	revision         uint64
	podChanged       func(before, after *Pod)

	classes   classes
	kinds     kinds
	residency residency
	trial     trial
}

// New returns an empty model.
func New() *Model {
	return &Model{
		Stores:           newStores(),
		nodes:            map[string]*Node{},
		pods:             map[string]map[string]*Pod{},
		pending:          sets.Set[*Class]{},
		withDeletionCost: sets.Set[*Pod]{},
		expendableBelow:  math.MinInt32,
		classes:          classes{shapes: map[string]*Shape{}, byKey: map[classKey]*Class{}},
		kinds:            kinds{byKey: map[string]*Kind{}},
		residency: residency{
			byLabel:    map[label]sets.Set[*Class]{},
			repelling:  map[label]sets.Set[*Class]{},
			claimUsers: map[string]int{},
		},
	}
}

// Set adds or updates an object, and reports whether a plan could change because of it. It passes
// over kinds that no filter reads.
func (m *Model) Set(obj runtime.Object) bool {
	switch obj := obj.(type) {
	case *corev1.Pod:
		return m.revise(m.setPod(obj))
	case *corev1.Node:
		return m.revise(m.setNode(obj))
	}
	return m.revise(m.Stores.set(obj))
}

// Delete removes an object, and reports whether a plan could change because of it.
func (m *Model) Delete(obj runtime.Object) bool {
	switch obj := obj.(type) {
	case *corev1.Pod:
		return m.revise(m.deletePod(obj))
	case *corev1.Node:
		return m.revise(m.deleteNode(obj.Name))
	}
	return m.revise(m.Stores.delete(obj))
}

func (m *Model) revise(changed bool) bool {
	if changed {
		m.revision++
	}
	return changed
}

// Revision rises with each change that could change a plan.
func (m *Model) Revision() uint64 { return m.revision }

// Nodes returns the real nodes in order of name.
func (m *Model) Nodes() []*Node { return m.All()[:m.real] }

// All returns Nodes and then the nodes that trials have added, hidden ones included.
func (m *Model) All() []*Node {
	if m.all == nil {
		m.all = make([]*Node, 0, len(m.nodes))
		for _, n := range m.nodes {
			if n.Object() != nil {
				m.all = append(m.all, n)
			}
		}
		slices.SortFunc(m.all, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
		for i, n := range m.all {
			n.Index = i
		}
		m.real = len(m.all)
	}
	return m.all
}

// Node returns a real node, or nil.
func (m *Model) Node(name string) *Node {
	if n := m.nodes[name]; n != nil && n.Object() != nil {
		return n
	}
	return nil
}

// Kinds yields the kinds of node, some of which may have no visible node.
func (m *Model) Kinds() iter.Seq[*Kind] { return maps.Values(m.kinds.byKey) }

// Pod returns a real pod, or nil.
func (m *Model) Pod(namespace, name string) *Pod { return m.pods[namespace][name] }

// WatchPods has a function told of each change to a pod that a plan could depend on, or none if it is nil.
// before is nil for a pod that comes, and after for one that goes.
func (m *Model) WatchPods(changed func(before, after *Pod)) { m.podChanged = changed }

// PodsIn yields a namespace's pods in no particular order.
func (m *Model) PodsIn(namespace string) iter.Seq[*Pod] { return maps.Values(m.pods[namespace]) }

// WithDeletionCost yields, in no particular order, the pods that have a deletion cost or Headroom's record of one.
func (m *Model) WithDeletionCost() iter.Seq[*Pod] { return maps.Keys(m.withDeletionCost) }

// Namespaces returns, in order, those that have pods.
func (m *Model) Namespaces() []string { return slices.Sorted(maps.Keys(m.pods)) }

// Classes yields those of all pods, in no particular order.
func (m *Model) Classes() iter.Seq[*Class] { return maps.Values(m.classes.byKey) }

// PendingClasses returns, in a stable order, the classes that have pods waiting for a scheduler.
func (m *Model) PendingClasses() []*Class {
	return slices.SortedFunc(maps.Keys(m.pending), (*Class).Compare)
}

// Expendable reports whether pods of the class take no room, because any other pod may preempt them.
func (m *Model) Expendable(class *Class) bool { return class.Priority < m.expendableBelow }

// SetExpendableBelow sets the priority under which pods are expendable.
func (m *Model) SetExpendableBelow(priority int32) {
	if priority == m.expendableBelow {
		return
	}
	// Few pods change sides, and a new leader's first pass waits for this.
	low, high := min(priority, m.expendableBelow), max(priority, m.expendableBelow)
	seatChanging := func(count int) {
		for _, n := range m.nodes {
			for _, p := range n.pods {
				if p.Class.Priority >= low && p.Class.Priority < high {
					m.seatPod(n, p, count)
				}
			}
		}
	}
	seatChanging(-1)
	m.expendableBelow = priority
	m.revision++
	seatChanging(1)
}

func (m *Model) setPod(obj *corev1.Pod) bool {
	if obj.Status.Phase == corev1.PodSucceeded || obj.Status.Phase == corev1.PodFailed {
		return m.deletePod(obj)
	}
	m.ExpectSelectorsOf(&obj.Spec)
	p := newPod(obj, m.classes.acquire(obj))
	inNamespace := m.pods[obj.Namespace]
	if inNamespace == nil {
		inNamespace = map[string]*Pod{}
		m.pods[obj.Namespace] = inNamespace
	}
	old := inNamespace[obj.Name]
	if old != nil {
		if old.plansAlike(p) {
			old.Pod = obj
			m.classes.release(p.Class)
			return false
		}
		m.unlink(old)
	}
	inNamespace[obj.Name] = p
	m.link(p)
	if m.podChanged != nil {
		m.podChanged(old, p)
	}
	return true
}

func (m *Model) deletePod(obj *corev1.Pod) bool {
	old := m.pods[obj.Namespace][obj.Name]
	if old == nil || old.UID != obj.UID {
		return false
	}
	m.unlink(old)
	if delete(m.pods[obj.Namespace], obj.Name); len(m.pods[obj.Namespace]) == 0 {
		delete(m.pods, obj.Namespace)
	}
	if m.podChanged != nil {
		m.podChanged(old, nil)
	}
	return true
}

func (m *Model) link(p *Pod) {
	if p.Annotations[corev1.PodDeletionCost]+p.Annotations[v1alpha1.DeletionCostAnnotation] != "" {
		m.withDeletionCost.Insert(p)
	}
	switch {
	case p.Spec.NodeName != "":
		n := m.entry(p.Spec.NodeName)
		n.pods, n.unsorted = append(n.pods, p), true
		m.seatPod(n, p, 1)
	case p.waiting():
		if p.Class.enqueue(p); len(p.Class.pending) == 1 {
			m.pending.Insert(p.Class)
		}
	}
}

func (m *Model) unlink(p *Pod) {
	m.withDeletionCost.Delete(p)
	switch {
	case p.Spec.NodeName != "":
		n := m.nodes[p.Spec.NodeName]
		n.pods = slices.DeleteFunc(n.pods, func(other *Pod) bool { return other == p })
		m.seatPod(n, p, -1)
		m.dropIfUnused(n)
	case p.position >= 0:
		if p.Class.dequeue(p); len(p.Class.pending) == 0 {
			m.pending.Delete(p.Class)
		}
	}
	m.classes.release(p.Class)
}

func (m *Model) seatPod(n *Node, p *Pod, count int) {
	if m.Expendable(p.Class) {
		n.expendable += count
		m.seatLabels(n, p.Class, count)
		return
	}
	info, usage := p.record()
	n.seat(p.Class, info, usage, count)
	if p.Movable {
		addResource(&n.workload, usage.Resource, int64(count))
		n.movable += count
	} else {
		addResource(&n.daemons, usage.Resource, int64(count))
	}
	if !n.hidden {
		m.residency.move(n, p.Class, count)
	}
}

// entry returns the record for a node name. It stays hidden until the Node itself is seen.
func (m *Model) entry(name string) *Node {
	n := m.nodes[name]
	if n == nil {
		n = newNode(name)
		n.hidden = true
		m.nodes[name] = n
	}
	return n
}

func (m *Model) dropIfUnused(n *Node) {
	if n.Object() == nil && len(n.pods) == 0 {
		delete(m.nodes, n.Name)
	}
}

func (m *Model) setNode(obj *corev1.Node) bool {
	obj = asPlanned(obj)
	n := m.entry(obj.Name)
	old, kind := n.Object(), m.kinds.of(obj)
	changed := old == nil || kind != n.Kind || !nodesPlanAlike(old, obj)
	if old == nil {
		m.all, n.Kind = nil, kind
		m.setVisible(n, true)
	} else {
		n.Kind.Visible--
		n.Kind = kind
		kind.Visible++
	}
	n.info.SetNode(obj)
	n.refresh()
	return changed
}

func (m *Model) deleteNode(name string) bool {
	n := m.Node(name)
	if n == nil {
		return false
	}
	m.setVisible(n, false)
	n.info.RemoveNode()
	m.all = nil
	m.dropIfUnused(n)
	m.kinds.sweep(len(m.nodes)) // A standby begins no trial.
	return true
}

// nodesPlanAlike compares what a Kind does not cover. Heartbeats and image lists make no difference.
func nodesPlanAlike(a, b *corev1.Node) bool {
	return a.Labels[corev1.LabelHostname] == b.Labels[corev1.LabelHostname] &&
		a.UID == b.UID && a.Spec.ProviderID == b.Spec.ProviderID && a.DeletionTimestamp.Equal(b.DeletionTimestamp) &&
		maps.Equal(a.Annotations, b.Annotations) &&
		equality.Semantic.DeepEqual(a.Status.Allocatable, b.Status.Allocatable) &&
		equality.Semantic.DeepEqual(a.Status.Capacity, b.Status.Capacity) &&
		slices.EqualFunc(a.Status.Conditions, b.Status.Conditions, func(x, y corev1.NodeCondition) bool {
			return x.Type == y.Type && x.Status == y.Status
		})
}
