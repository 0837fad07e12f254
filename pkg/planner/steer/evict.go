package steer

import (
	"cmp"
	"slices"
	"time"

	apitypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/evacuate"
	"headroom.dev/headroom/pkg/planner/trial"
)

// An evicted pod's successor is scheduled at once, so it cannot be bound for. Instead a swap's pods are
// evicted for one destination at a time, while every other node that has room is tainted. A taint is
// only a preference, so nothing is stranded if Headroom stops.

// maxUnderWay is how long the destination stays for successors that have not arrived.
const maxUnderWay = 5 * time.Second

// steeredMoves returns the room for the pods of the steered drains that may evict.
func steeredMoves(p *plan.Plan, displaced []*trial.Batch) []planned {
	steered := p.Memory.Swap.Steered
	return plannedOf(lists.Filter(displaced, func(b *trial.Batch) bool {
		return slices.Contains(steered, b.From.Name) && slices.ContainsFunc(p.Drains, func(d plan.Drain) bool { return d.Node == b.From.Name && d.RoomReady })
	}), (*trial.Node).IsReady)
}

func steerEvictions(t *trial.Trial, p *plan.Plan, moves []planned) {
	last, swap := t.Memory.Swap, &p.Memory.Swap
	pods := sets.Set[apitypes.UID]{}
	for _, m := range moves {
		for _, pod := range m.batch.Pods {
			pods.Insert(pod.UID)
		}
	}
	if to := t.Node(last.Destination); to != nil && to.MovableCount()+len(pods) < last.Pods {
		last.Waiting = cmp.Or(last.Waiting, t.Now)
		if t.Before(last.Waiting.Add(maxUnderWay)) {
			// Until they arrive, the room that they will take looks free.
			last.Queued, last.Steered = swap.Queued, swap.Steered
			*swap, p.Avoided, p.Postponed = last, t.Previous.Avoided, pods.Difference(last.Released)
			return
		}
	}
	to, released := destination(t, moves, last.Destination)
	tainted := withRoom(t, moves, to, p.Holds)
	if to == nil {
		return // The pods go as they would in any drain.
	}
	for _, n := range t.Registered() {
		wanted := slices.Contains(tainted, n)
		if wanted != nodestate.HasTaint(n.Object(), v1alpha1.AvoidTaint) && (wanted || n == to) || n.HasSpareRoomTaint() {
			released = nil
		}
	}
	avoided := sets.New(p.Avoided...).Delete(to.Name)
	for _, n := range tainted {
		avoided.Insert(n.Name)
	}
	p.Avoided = sets.List(avoided)
	p.Postponed = pods.Difference(released)
	swap.Destination, swap.Pods, swap.Released = to.Name, to.MovableCount()+len(pods), released
}

// destination returns the first node for which some pods can be evicted now, the last one if it will do.
func destination(t *trial.Trial, moves []planned, last string) (*trial.Node, sets.Set[apitypes.UID]) {
	var nodes []*trial.Node
	for _, m := range moves {
		if m.node.Name == last && !slices.Contains(nodes, m.node) {
			nodes = slices.Insert(nodes, 0, m.node)
		} else if !slices.Contains(nodes, m.node) {
			nodes = append(nodes, m.node)
		}
	}
	for _, to := range nodes {
		released, constrained := sets.Set[apitypes.UID]{}, sets.Set[*cluster.Class]{}
		for _, m := range lists.Filter(moves, func(m planned) bool { return m.node == to }) {
			pods := lists.Filter(m.batch.Pods, func(pod *cluster.Pod) bool { return !released.Has(pod.UID) })
			pods = pods[:min(m.count, len(pods))]
			// What a spread allows changes with each pod that leaves.
			if t.HasInterPodConstraints(m.batch) {
				if len(pods) == 0 || constrained.Has(m.batch.Class) || !accepts(t, to, m.batch, pods[0]) {
					continue
				}
				pods = pods[:1]
				constrained.Insert(m.batch.Class)
			}
			for _, pod := range pods {
				released.Insert(pod.UID)
			}
		}
		if len(released) > 0 {
			return to, released
		}
	}
	return nil, nil
}

// accepts reports whether the filters would let the pod's successor onto a node, were the pod evicted now.
func accepts(t *trial.Trial, to *trial.Node, b *trial.Batch, pod *cluster.Pod) bool {
	defer t.Model.Undo(t.Model.Mark())
	t.Model.Evict(b.From.Node, pod)
	return t.Placer(b).Fill(to.Node, 1, nil) > 0
}

// withRoom returns the nodes besides the destination that have the resources for one of the pods. If those
// are many, it returns the ones that hold spare room and the ones that a scheduler likes best.
func withRoom(t *trial.Trial, moves []planned, to *trial.Node, holds []hold.Hold) []*trial.Node {
	if to == nil {
		return nil
	}
	nodes := lists.Filter(t.Registered(), func(n *trial.Node) bool {
		return n != to && n.IsReady() && slices.ContainsFunc(moves, func(m planned) bool { return t.Placer(m.batch).Room(n.Node) > 0 })
	})
	held := sets.New[string]()
	for _, hold := range holds {
		held.Insert(hold.Node)
	}
	appeal := func(n *trial.Node) float64 {
		if held.Has(n.Name) {
			return -n.Load()
		}
		return -1 - n.Load()
	}
	slices.SortStableFunc(nodes, func(a, b *trial.Node) int { return cmp.Compare(appeal(b), appeal(a)) })
	return nodes[:min(len(nodes), evacuate.MaxAvoided)]
}
