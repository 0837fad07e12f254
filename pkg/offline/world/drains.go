package world

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/util/taints"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/drainability"
	"headroom.dev/headroom/pkg/workload"
)

var (
	closed = &corev1.Taint{Key: nodestate.DrainingTaint, Effect: corev1.TaintEffectNoSchedule}
	avoid  = &corev1.Taint{Key: v1alpha1.AvoidTaint, Effect: corev1.TaintEffectPreferNoSchedule}
	spare  = &corev1.Taint{Key: v1alpha1.SpareRoomTaint, Effect: corev1.TaintEffectPreferNoSchedule}
)

// Shrink cancels a plan's surplus, takes its drains as far as they can go and begins its removals. It
// reports whether that calls for another pass at once.
func (w *World) Shrink(p *plan.Plan) (again bool) {
	for _, surplus := range p.Surplus {
		w.cancel(surplus)
	}
	again = w.steer(p)
	for _, drain := range p.Drains {
		// A drain that is called off has not failed, so it starts no cooldown.
		if drain.Stuck != "" {
			w.endDrain(drain.Node)
			w.taint(w.Model.Node(drain.Node), closed, false)
			again = true
		}
	}
	again = w.drain(p) || again
	for _, r := range p.Removals {
		w.taint(w.Model.Node(r.Node), closed, true)
		w.Input.Leaving = append(w.Input.Leaving, r.Cause.Leaving(r.Node, len(r.Evictions) > 0))
	}
	return again || len(p.Removals) > 0
}

func (w *World) endDrain(node string) {
	w.Input.Leaving = slices.DeleteFunc(w.Input.Leaving, func(l plan.Leaving) bool { return l.Node == node })
	w.stale = true
}

// drain evicts the pods that may go now, and removes the nodes that have no more. It reports whether it did either.
func (w *World) drain(p *plan.Plan) (progress bool) {
	if p == nil {
		return false
	}
	for _, drain := range p.Drains {
		if !drain.RoomReady || drain.Stuck != "" || !slices.ContainsFunc(w.Input.Leaving, func(l plan.Leaving) bool { return l.Node == drain.Node }) {
			continue
		}
		left := 0
		for _, pod := range w.toMove(drain.Node) {
			if p.Postponed.Has(pod.UID) || !w.mayEvict(pod) {
				left++
				continue
			}
			w.evict(pod)
			progress = true
		}
		if left == 0 {
			w.endDrain(drain.Node)
			w.Remove(drain.Node)
			w.Input.LastDelete, progress = w.Input.Now, true
		}
	}
	return progress
}

func (w *World) toMove(name string) (pods []*corev1.Pod) {
	if node := w.Model.Node(name); node != nil {
		for _, pod := range node.Bound() {
			if w.Model.MustMove(pod) {
				pods = append(pods, pod.Pod)
			}
		}
	}
	return pods
}

// mayEvict is the Eviction API, and the daemon's own pace: one replica at a time where there is no budget.
// A pod that surges waits for neither, since its successor starts first.
func (w *World) mayEvict(pod *corev1.Pod) bool {
	if !podutil.IsPodReady(pod) || drainability.New(w.Input).Surges(pod) {
		return true
	}
	budgets := w.budgetsOf(pod)
	for _, budget := range budgets {
		if budget.Status.DisruptionsAllowed < 1 {
			return false
		}
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return len(budgets) > 0 || owner == nil || w.Input.Owners == nil || w.down[owner.UID] == 0
}

// steer writes a plan's taints and deletion costs, and reports whether a drain may have been waiting for them.
func (w *World) steer(p *plan.Plan) (awaited bool) {
	current := w.planned == w.Model.Revision()
	for _, node := range w.Model.Nodes() {
		awaited = w.taint(node, spare, slices.Contains(p.Spared, node.Name)) || awaited
	}
	awaited = (w.Avoid(p.Avoided) || awaited) && len(p.Drains)+len(p.Removals) > 0
	for _, write := range p.DeletionCosts {
		w.Edit(write.Pod, func(pod *corev1.Pod) { pod.Annotations = workload.WithDeletionCost(pod, write.Cost) })
	}
	if current && !awaited {
		w.planned = w.Model.Revision() // Another pass would only find them in place.
	}
	return awaited
}

// Avoid leaves the avoid taint on just the given nodes, and reports whether that took a change.
func (w *World) Avoid(names []string) (changed bool) {
	for _, node := range w.Model.Nodes() {
		changed = w.taint(node, avoid, slices.Contains(names, node.Name)) || changed
	}
	return changed
}

func (w *World) taint(node *cluster.Node, taint *corev1.Taint, wanted bool) (changed bool) {
	if node == nil || wanted == taints.TaintExists(node.Object().Spec.Taints, taint) {
		return false
	}
	obj := *node.Object()
	if obj.Spec.Taints, _ = taints.DeleteTaint(obj.Spec.Taints, taint); wanted {
		obj.Spec.Taints = append(obj.Spec.Taints, *taint)
	}
	return w.Model.Set(&obj)
}
