package removal

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

func interruptedNodeIsDrainedBesideAFailedMachine(r *rig) {
	machines := r.machines()
	r.podsOn("web", machines[0].Node, 1)
	r.lose(machines[1])
	r.begin(plan.CauseInterrupted, machines[0])
	r.runUntil(v1alpha1.StepMarked)
	r.WaitRunning("web", 0)
	r.Must(sandboxtest.Equal(r.live().Replicas, 3))
}

// halfDrained has evicted one pod of a node, which a finalizer keeps terminating. Another has to wait.
func (r *rig) halfDrained() (node string, first *corev1.Pod) {
	machine := r.machines()[0]
	r.podsOn("db", machine.Node, 2)
	pods := r.AppPods("db")
	first = &pods[0]
	r.Update(first, func() { first.Finalizers = []string{"test.headroom.dev/slow"} })
	r.editView = func(view *View) { view.Postponed = sets.New(pods[1].UID) }
	r.begin(plan.CauseUnderutilized, machine)
	r.Eventually("an eviction", func() error {
		return errors.Join(r.turn(), sandboxtest.Equal(r.removals()[0].LastEviction != nil, true))
	})
	return machine.Node, first
}

func givingWayIsNoFailure(r *rig, abandon, stuck string) {
	node, first := r.halfDrained()
	r.Update(first, func() { first.Finalizers = nil })
	r.editView = func(view *View) { view.Abandon, view.Drains[node] = abandon, plan.Drain{Node: node, Stuck: stuck} }
	r.runToEnd()
	r.expectRollback(stuck)
	r.Must(sandboxtest.Equal(nodestate.LastFailedDrain(r.node(node)).Why, ""))
}

func slowShutdownIsProgress(r *rig) {
	_, first := r.halfDrained()
	r.Records.Update(r.ref.ID(), func(status *v1alpha1.NodeGroupStatus) {
		status.Removals[0].LastEviction.Time = r.clock.Now().Add(-drainTimeout)
	})
	r.Must(r.turn())
	r.Update(first, func() { first.Finalizers = nil })
	r.Eventually("the pod to go", func() error { return sandboxtest.Equal(len(r.AppPods("db")), 1) })
	r.clock.jump(time.Minute)
	r.Must(r.turn())
	r.Must(sandboxtest.Equal(r.removals()[0].Step, v1alpha1.StepDraining))
}
