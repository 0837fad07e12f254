package removal

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/record"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

// TestRemover runs the state machine against the real MachineSet controller.
func TestRemover(t *testing.T) {
	cluster := startCluster(t)
	for name, test := range map[string]struct {
		replicas int32
		run      func(*rig)
	}{
		"stop-after-each-write": {12, stopAfterEachWrite},
		"admin-adds-before":     {10, adminAddsBeforeTheDecrement},
		"admin-adds-after":      {3, adminAddsWhileDown},
		"pods-land-untainted":   {2, podsLandWhileTheTaintFails},
		"pod-lands-late":        {2, podLandsAfterTheDrain},
		"admin-cordon":          {2, adminCordonStays},
		"foreign-mark":          {3, foreignMark},
		"errored-sibling":       {3, erroredSibling},
		"minimum":               {2, minimumHolds},
		"evictions-wait":        {2, evictionsWait},
		"pdb":                   {2, exhaustedPDB},
		"delay-deletion":        {2, delayDeletion},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test.run(newRig(t, cluster, name, test.replicas))
		})
	}
}

// stopAfterEachWrite drains one node per round, and in round n loses the process after its nth write.
func stopAfterEachWrite(r *rig) {
	for allowed := 1; ; allowed++ {
		machines := r.machines()
		app := "app-" + machines[0].Name
		r.podsOn(app, machines[0].Node, 1)
		writes := 0
		r.beforeWrite = func(*http.Request) error {
			if writes++; writes > allowed {
				return errDown
			}
			return nil
		}
		r.begin(plan.CauseUnderutilized, machines[0])
		r.Eventually("the process to stop or finish", func() error {
			_ = r.turn()
			return sandboxtest.Equal(writes > allowed || len(r.removals()) == 0, true)
		})
		r.beforeWrite = nil
		r.restart()
		if m := r.live().Machine(machines[0].Name); m != nil && !m.Deleting {
			r.begin(plan.CauseUnderutilized, machines[0]) // A no-op unless the first step was never stored.
		}
		r.runToEnd()
		r.expectGone(machines[0])
		r.expect(len(machines)-1, machines[1:])
		if pods := r.AppPods(app); len(pods) > 0 {
			r.T.Errorf("stopped after write %d: the machine went with its pod on it", allowed)
		}
		if writes <= allowed {
			if allowed < 9 {
				r.T.Errorf("a whole removal took only %d writes, so some step is not stored", writes)
			}
			return
		}
	}
}

func adminAddsBeforeTheDecrement(r *rig) {
	machines := r.machines()
	add := sync.OnceFunc(func() { r.SetReplicas(r.set.Name, 12) })
	r.beforeWrite = func(request *http.Request) error {
		if strings.HasSuffix(request.URL.Path, "/scale") {
			add()
		}
		return nil
	}
	r.begin(plan.CauseEmpty, machines[:3]...)
	r.runToEnd()
	r.expectGone(machines[:3]...)
	r.expect(9, machines[3:])
}

// adminAddsWhileDown leaves the next process unable to tell whether the decrement was written.
func adminAddsWhileDown(r *rig) {
	machines := r.machines()
	r.beforeWrite = func(request *http.Request) error {
		if strings.HasSuffix(request.URL.Path, "/scale") {
			return errDown
		}
		return nil
	}
	r.begin(plan.CauseEmpty, machines[0])
	r.runUntil(v1alpha1.StepDecrementing)
	r.SetReplicas(r.set.Name, 4)
	r.beforeWrite = nil
	r.restart()
	r.clock.jump(confirmation)
	r.runToEnd()
	r.expect(4, machines)
}

func podsLandWhileTheTaintFails(r *rig) {
	machines := r.machines()
	r.beforeWrite = func(request *http.Request) error {
		if strings.Contains(request.URL.Path, "/nodes/") {
			return errDown
		}
		return nil
	}
	r.begin(plan.CauseEmpty, machines[0])
	for range 4 {
		if r.turn() == nil {
			r.T.Fatal("the taint did not fail")
		}
		r.clock.jump(10 * time.Second)
	}
	r.podsOn("late", machines[0].Node, 3)
	r.beforeWrite = nil
	r.runToEnd()
	r.expect(2, machines)
	r.WaitRunning("late", 3)
	r.expectRollback("arrived on the node")
}

func podLandsAfterTheDrain(r *rig) {
	machines := r.machines()
	r.begin(plan.CauseUnderutilized, machines[0])
	r.runUntil(v1alpha1.StepMarked)
	r.podsOn("late", machines[0].Node, 1)
	r.runToEnd()
	r.expect(2, machines)
	r.expectRollback("arrived on the node")
}

func adminCordonStays(r *rig) {
	machines := r.machines()
	cordoned := r.node(machines[0].Node)
	r.Update(cordoned, func() { cordoned.Spec.Unschedulable = true })
	r.begin(plan.CauseEmpty, machines...)
	r.runUntil(v1alpha1.StepDraining)
	if !r.node(machines[1].Node).Spec.Unschedulable {
		r.T.Error("the node was not cordoned")
	}
	r.editView = func(view *View) { view.Abandon = "dry run" }
	r.runToEnd()
	r.expect(2, machines)
	if !r.node(machines[0].Node).Spec.Unschedulable || r.node(machines[1].Node).Spec.Unschedulable {
		r.T.Error("the administrator's cordon must stay, and ours must go")
	}
}

func foreignMark(r *rig) {
	machines := r.machines()
	other := r.machine(machines[1].Name)
	r.Update(other, func() { metav1.SetMetaDataAnnotation(&other.ObjectMeta, "machine.openshift.io/delete-machine", "true") })
	r.begin(plan.CauseEmpty, machines[0])
	r.runUntil(v1alpha1.StepMarked)
	r.clock.jump(patience)
	r.runToEnd()
	r.expect(3, machines)
	r.expectRollback(machines[1].Name + " is marked for deletion")
	if r.live().Machine(machines[1].Name).Mark != nodegroup.MarkedByOther {
		r.T.Error("someone else's mark was removed")
	}
	if r.Records.Get(r.ref.ID()).Status.LastFailedRemoval == nil {
		r.T.Error("the cooldown after a failure did not start")
	}
}

// erroredSibling ties with a marked machine in the controller's order, so it must go in the same write.
func erroredSibling(r *rig) {
	machines := r.machines()
	r.Must(r.Cloud.Fail(r.Ctx, machines[1].Name))
	r.Eventually("the machine to fail", func() error { return sandboxtest.Equal(r.live().Machine(machines[1].Name).Errored, true) })
	r.begin(plan.CauseEmpty, machines[0])
	r.runUntil(v1alpha1.StepMarked)
	r.clock.jump(markSettle)
	if err := r.turn(); err == nil || !strings.Contains(err.Error(), "could be deleted instead") {
		r.T.Fatalf("with an errored sibling, got %v", err)
	}
	r.begin(record.CauseFailed, machines[1])
	r.runToEnd()
	r.expectGone(machines[:2]...)
	r.expect(1, machines[2:])
}

// minimumHolds keeps a healthy machine, and swaps a failed one for a new one.
func minimumHolds(r *rig) {
	machines := r.machines()
	r.minimum = 2
	r.Must(r.Cloud.Fail(r.Ctx, machines[1].Name))
	r.begin(plan.CauseEmpty, machines[0])
	r.begin(record.CauseFailed, machines[1])
	r.runToEnd()
	r.expectGone(machines[1])
	r.expect(2, machines[:1])
	r.expectRollback("minimum size of 2")
}

func evictionsWait(r *rig) {
	machines := r.machines()
	node := machines[0].Node
	r.podsOn("web", node, 2)
	r.begin(plan.CauseUnderutilized, machines[0])
	for name, edit := range map[string]func(*View){
		"room is not ready":  func(view *View) { view.Drains[node] = plan.Drain{Node: node} },
		"nodes are updating": func(view *View) { view.NoScaleDown = &nodegroup.Block{Message: "updating"} },
	} {
		r.editView = edit
		for range 3 {
			r.Must(r.turn())
		}
		if pods := r.AppPods("web"); len(pods) != 2 || pods[0].DeletionTimestamp != nil || pods[1].DeletionTimestamp != nil {
			r.T.Fatalf("a pod was evicted while %s", name)
		}
	}
	r.editView = func(view *View) { view.Drains[node] = plan.Drain{Node: node, Stuck: "no place for web"} }
	r.runToEnd()
	r.expect(2, machines)
	r.expectRollback("no place for web")
}

func exhaustedPDB(r *rig) {
	machines := r.machines()
	r.podsOn("db", machines[0].Node, 1)
	pdb := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}},
	}}
	r.Create(pdb)
	r.Eventually("the PDB to be counted", func() error {
		r.Get(pdb)
		return sandboxtest.Equal(pdb.Status.CurrentHealthy, 1)
	})
	r.begin(plan.CauseUnderutilized, machines[0])
	r.runUntil(v1alpha1.StepDraining)
	r.clock.jump(drainPatience)
	r.runToEnd()
	r.expect(2, machines)
	r.expectRollback("disruption budget")
	if pod := r.WaitRunning("db", 1)[0]; pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning {
		r.T.Error("the pod was evicted against its PDB")
	}
}

func delayDeletion(r *rig) {
	machines := r.machines()
	node := r.node(machines[0].Node)
	r.Update(node, func() { metav1.SetMetaDataAnnotation(&node.ObjectMeta, delayDeletionPrefix+"logs", "true") })
	r.begin(plan.CauseEmpty, machines[0])
	r.runUntil(v1alpha1.StepMarking)
	r.clock.jump(patience / 2)
	r.Must(r.turn())
	if step := r.removals()[0].Step; step != v1alpha1.StepMarking {
		r.T.Fatalf("went on to %s while the node asked for time", step)
	}
	r.clock.jump(patience / 2)
	r.runToEnd()
	r.expectGone(machines[0])
}

func (r *rig) expectRollback(why string) {
	r.T.Helper()
	if got := r.ends.rolledBack; len(got) != 1 || !strings.Contains(got[0], why) {
		r.T.Errorf("rolled back for %q, want once for %q", got, why)
	}
}
