package evacuate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/trial"
	"headroom.dev/headroom/pkg/simulator"
)

// Another scheduler knows nothing of held room and prefers empty nodes, which is just where that room
// is. If evicted pods broke a chunk, a node would be bought for it and the one that took the pods
// drained next, for ever. So while a drain lasts the emptiest such nodes are tainted with a
// PreferNoSchedule taint, and a drain starts only if the room survives where its pods would then land.

const (
	// MaxAvoided bounds the node writes that a drain causes.
	MaxAvoided = 64
	// maxLikely is how many of the emptiest nodes are scored to predict where a pod would land.
	maxLikely = 8
	// maxScored bounds the pods predicted in one pass. The nodes that it leaves out get their turn
	// as those before them go.
	maxScored = 1000
)

var avoid = corev1.Taint{Key: v1alpha1.AvoidTaint, Effect: corev1.TaintEffectPreferNoSchedule}

// ToleratesAvoid reports whether the taint does nothing to steer a class.
func ToleratesAvoid(class *cluster.Class) bool {
	return corehelpers.TolerationsTolerateTaint(klog.Background(), class.Spec.Tolerations, &avoid, false)
}

// predictedTargets is the Ready nodes as another scheduler sees them during a drain.
type predictedTargets struct {
	// open, tainted and all are each ordered emptiest first.
	open, tainted, all []*trial.Node
	// pool has the open nodes in the order of the pass's own.
	pool *simulator.Pool
}

// newTargets returns nil if there is no held room to break.
func (e *Evacuator) newTargets() *predictedTargets {
	if !slices.ContainsFunc(e.virtual, func(b *trial.Batch) bool { return b.Placed > 0 }) {
		return nil
	}
	l := &predictedTargets{all: e.EmptiestFirst(func(*trial.Node) bool { return true })}
	isTainted := make([]bool, len(e.Nodes))
	for _, n := range l.all {
		if len(l.tainted) < MaxAvoided && n.HoldsRoom() {
			l.tainted, isTainted[n.Index] = append(l.tainted, n), true
		} else {
			l.open = append(l.open, n)
		}
	}
	l.pool = e.Sim.NewPool(lists.Filter(e.Ready.Nodes(), func(node *cluster.Node) bool { return !isTainted[node.Index] }))
	return l
}

// EmptiestFirst returns some of the Ready nodes that pods may be moved to.
func (e *Evacuator) EmptiestFirst(keep func(*trial.Node) bool) []*trial.Node {
	nodes := lists.Filter(e.Registered(), func(n *trial.Node) bool { return n.IsReady() && !e.avoided(n) && keep(n) })
	loads := make([]float64, len(e.Registered()))
	for _, n := range nodes {
		loads[n.Index] = n.Load()
	}
	slices.SortFunc(nodes, func(a, b *trial.Node) int {
		return cmp.Or(cmp.Compare(loads[a.Index], loads[b.Index]), cmp.Compare(a.Index, b.Index))
	})
	return nodes
}

// predict places evicted pods where their scheduler would, taking out the held room in their way.
func (e *Evacuator) predict(b *trial.Batch, lost *losses) *plan.Shortfall {
	l := e.targets
	if l == nil || !b.OtherScheduler() {
		return nil
	}
	if ToleratesAvoid(b.Class) {
		return e.predictAmong(l.all, b, lost)
	}
	if refusal := e.predictAmong(l.open, b, lost); refusal != nil {
		return refusal
	}
	e.Fit(b, l.pool, b.Missing())
	if e.Fit(b, e.ToCome, b.Missing()); !b.Short() {
		return nil
	}
	return e.predictAmong(l.tainted, b, lost)
}

// predictAmong leaves the batch alone if none of the likely nodes holds room: any order of filling them is then harmless.
func (e *Evacuator) predictAmong(emptiest []*trial.Node, b *trial.Batch, lost *losses) *plan.Shortfall {
	nodes := e.likelyNodes(emptiest, b)
	if !slices.ContainsFunc(nodes, (*trial.Node).HoldsRoom) {
		return nil
	}
	if e.scored += b.Missing(); e.scored > maxScored {
		return &plan.Shortfall{Reason: plan.KeptNotExamined, Message: "other nodes are examined first"}
	}
	var scored []*cluster.Node
	for _, n := range nodes {
		// Whatever is on a node that a set has to itself, the other scheduler sees it empty.
		if n.DedicatedTo != nil {
			return wouldBreak(n.DedicatedTo)
		}
		e.displace(n, lost)
		scored = append(scored, n.Node)
	}
	for placer := e.Placer(b); b.Short(); {
		if best := placer.Best(scored); best == nil || e.Fill(b, e.Nodes[best.Index], 1) == 0 {
			break
		}
	}
	return nil
}

// likelyNodes returns the first of the nodes that would admit the batch's pods if held room were free.
func (e *Evacuator) likelyNodes(emptiest []*trial.Node, b *trial.Batch) []*trial.Node {
	placer := e.Placer(b)
	var nodes []*trial.Node
	for _, n := range emptiest {
		if n.Hidden() || !n.HasRealRoom(b.Class) || !placer.Suits(n.Node) {
			continue
		}
		if nodes = append(nodes, n); len(nodes) == maxLikely {
			break
		}
	}
	return nodes
}
