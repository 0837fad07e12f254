package removal

import (
	"errors"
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
	"headroom.dev/headroom/pkg/autoscaler/actuator/nodewriter"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

// TestRemover runs the state machine against the real MachineSet controller.
func TestRemover(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	for name, test := range map[string]struct {
		replicas int32
		run      func(*rig)
	}{
		"stop-after-each-write": {15, stopAfterEachWrite},
		"admin-adds-before":     {10, adminAddsBeforeTheDecrement},
		"replaced-before":       {2, machineIsReplacedBeforeTheDecrement},
		"admin-adds-after":      {3, adminAddsWhileDown},
		"pods-land-untainted":   {2, podsLandWhileTheTaintFails},
		"pod-lands-late":        {2, podLandsAfterTheDrain},
		"admin-cordon":          {2, adminCordonStays},
		"foreign-mark":          {3, foreignMark},
		"errored-sibling":       {3, erroredSibling},
		"mark-refused":          {2, refusedMarkDisturbsNothing},
		"minimum":               {2, minimumHolds},
		"in-memory":             {2, inMemoryAgrees},
		"evictions-wait":        {2, evictionsWait},
		"pdb":                   {2, exhaustedPDB},
		"delay-deletion":        {2, delayDeletion},
		"decrement-in-flight":   {3, decrementLandsAfterGivingUp},
		"doomed":                {3, doomedRemovalDisturbsNothing},
		"both-marks":            {2, ourMarkGoesBesideAnother},
		"failed-above-minimum":  {3, moreHaveFailedThanCanGo},
		"lost":                  {3, lostMachinesGo},
		"pod-returns":           {2, evictedPodComesBack},
		"load-balancer":         {2, loadBalancersKeepADrainingNode},
		"interrupted-sibling":   {3, interruptedNodeIsDrainedBesideAFailedMachine},
		"paused":                {2, func(r *rig) { givingWayIsNoFailure(r, plan.MessagePaused, plan.MessagePaused) }},
		"needed-again":          {2, func(r *rig) { givingWayIsNoFailure(r, "", plan.MessageNeeded) }},
		"slow-shutdown":         {2, slowShutdownIsProgress},
		"lost-room":             {2, lostRoomStopsEvictions},
		"load-balancer-empty":   {2, loadBalancersKeepANodeUntilItIsSeenEmpty},
		"stale-replica":         {2, staleReplicaIsNoCover},
		"stale-job":             {2, staleJobHasNoRetry},
		"interrupted-job":       {2, interruptedJobKeepsItsLastChance},
		"unseen-pod":            {2, unseenPodStays},
		"settings-change":       {2, changedSettingsStopEvictions},
		"scaled-to-zero":        {2, scaledToZeroInMidSurge},
		"successor-refused":     {2, successorIsRefused},
		"expendable":            {2, protectedExpendablePodLands},
		"node-changes":          {4, nodesChangeDuringTheDrain},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test.run(newRig(t, cluster, name, test.replicas))
		})
	}
}

// The controller's watch of MachineSets can come back before that of Machines. It would then see
// the decrement and not the mark, and delete any machine.
func TestNoDecrementJustAfterTheAPIServerRestarts(t *testing.T) {
	t.Parallel()
	r := newRig(t, startCluster(t), "restarted", 2)
	machines := r.machines()
	// Both the group's creation and the server's start are known to the second.
	r.Eventually("the group to be older than a restart", func() error {
		return sandboxtest.Equal(time.Since(r.set.CreationTimestamp.Time) > 2*time.Second, true)
	})
	restarted := time.Now()
	r.Must(r.RestartAPIServer(r.Ctx))
	// On a busy machine the start itself can outlast reconnectTimeout.
	r.clock.jump(-time.Since(restarted))
	r.begin(plan.CauseEmpty, machines[0])
	r.runUntil(v1alpha1.StepMarked)

	r.clock.jump(markSettle)
	r.Must(r.turn())
	r.Must(sandboxtest.Equal(r.live().Replicas, 2))
	if message := r.removals()[0].Message; !strings.Contains(message, "restarted") {
		t.Errorf("the removal waits with the message %q", message)
	}

	r.clock.jump(reconnectTimeout)
	r.Must(r.turn())
	r.Must(sandboxtest.Equal(r.live().Replicas, 1))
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

// machineIsReplacedBeforeTheDecrement has a write held up, as by throttling. It would now take an unmarked machine.
func machineIsReplacedBeforeTheDecrement(r *rig) {
	machines := r.machines()
	replace := sync.OnceFunc(func() {
		before := r.live().ResourceVersion
		r.Delete(r.machine(machines[0].Name))
		r.Eventually("a successor", func() error {
			return sandboxtest.Equal(len(r.machines()) == 2 && r.live().ResourceVersion != before, true)
		})
	})
	r.beforeWrite = func(request *http.Request) error {
		if strings.HasSuffix(request.URL.Path, "/scale") {
			replace()
		}
		return nil
	}
	r.begin(plan.CauseEmpty, machines[0])
	r.runToEnd()
	r.expectGone(machines[0])
	r.expect(2, machines[1:])
}

// adminAddsWhileDown leaves the next process unable to tell whether the decrement was written.
func adminAddsWhileDown(r *rig) {
	machines := r.machines()
	r.begin(plan.CauseEmpty, machines[0])
	r.loseDecrement()
	r.SetReplicas(r.set.Name, 4)
	r.beforeWrite = nil
	r.restart()
	r.clock.jump(confirmTimeout)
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

// adminCordonStays has one node cordoned before its removal begins, and the other in the middle of it.
func adminCordonStays(r *rig) {
	machines := r.machines()
	cordon := func(name string) {
		node := r.node(name)
		r.Update(node, func() { node.Spec.Unschedulable = true })
	}
	cordon(machines[0].Node)
	r.begin(plan.CauseEmpty, machines...)
	r.runUntil(v1alpha1.StepDraining)
	if !nodewriter.Closed(r.node(machines[1].Node)) {
		r.T.Error("the node was not closed")
	}
	cordon(machines[1].Node)
	r.editView = func(view *View) { view.Abandon = "dry run" }
	r.runToEnd()
	r.expect(2, machines)
	for _, m := range machines {
		if node := r.node(m.Node); !node.Spec.Unschedulable || nodestate.Closed(node) {
			r.T.Errorf("the administrator's cordon must stay, and our taints must go: %+v", node.Spec)
		}
	}
}

func foreignMark(r *rig) {
	machines := r.machines()
	r.begin(plan.CauseEmpty, machines[0])
	r.runUntil(v1alpha1.StepMarked)
	r.markAsAdmin(machines[1])
	r.clock.jump(stepTimeout)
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
	r.begin(plan.CauseEmpty, machines[0])
	r.runUntil(v1alpha1.StepMarked)
	r.lose(machines[1])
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
	r.clock.jump(drainTimeout)
	r.runToEnd()
	r.expect(2, machines)
	r.expectRollback("disruption budget")
	if pod := r.WaitRunning("db", 1)[0]; pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning {
		r.T.Error("the pod was evicted against its PDB")
	}
	if failed := nodestate.LastFailedDrain(r.node(machines[0].Node)); !strings.Contains(failed.Why, "disruption budget") {
		r.T.Errorf("nothing keeps the drain from being repeated: %+v", failed)
	}
}

func delayDeletion(r *rig) {
	machines := r.machines()
	r.annotate(machines[0].Node, delayDeletionPrefix+"logs")
	r.begin(plan.CauseEmpty, machines[0])
	r.runUntil(v1alpha1.StepMarking)
	r.clock.jump(stepTimeout / 2)
	r.Must(r.turn())
	if step := r.removals()[0].Step; step != v1alpha1.StepMarking {
		r.T.Fatalf("went on to %s while the node asked for time", step)
	}
	r.clock.jump(stepTimeout / 2)
	r.runToEnd()
	r.expectGone(machines[0])
}

// decrementLandsAfterGivingUp has a write go unanswered until patience runs out, and land only then.
func decrementLandsAfterGivingUp(r *rig) {
	machines := r.machines()
	r.begin(plan.CauseEmpty, machines[1])
	r.loseDecrement()
	r.clock.jump(stepTimeout)
	r.runUntil(v1alpha1.StepRollingBack)
	r.clock.jump(-r.clock.Since(r.removals()[0].Since.Time)) // The test's own requests must not use up confirmTimeout.
	r.Must(r.turn())
	if r.live().Machine(machines[1].Name).Mark != nodegroup.MarkedByUs {
		r.T.Fatal("the mark was taken off while the write could still land")
	}
	r.SetReplicas(r.set.Name, 2)
	r.runToEnd()
	r.expectGone(machines[1])
	r.expect(2, []nodegroup.LiveMachine{machines[0], machines[2]})
}

// doomedRemovalDisturbsNothing has one drain under way, and another to begin, when a third machine is marked.
func doomedRemovalDisturbsNothing(r *rig) {
	machines := r.machines()
	r.podsOn("web", machines[0].Node, 1)
	r.begin(plan.CauseUnderutilized, machines[0])
	r.runUntil(v1alpha1.StepDraining)
	r.markAsAdmin(machines[2])
	r.begin(plan.CauseEmpty, machines[1])
	_ = r.turn()
	if nodestate.Closed(r.node(machines[1].Node)) {
		r.T.Error("a node that cannot go was closed")
	}
	r.clock.jump(drainTimeout)
	r.runToEnd()
	r.expect(3, machines)
	if len(r.AppPods("web")) != 1 {
		r.T.Error("a pod was evicted from a node that cannot go")
	}
}

func ourMarkGoesBesideAnother(r *rig) {
	machines := r.machines()
	r.markAsAdmin(machines[0])
	r.begin(plan.CauseEmpty, machines[0])
	r.runUntil(v1alpha1.StepMarked)
	r.editView = func(view *View) { view.Abandon = "dry run" }
	r.runToEnd()
	machine := r.machine(machines[0].Name)
	r.Get(machine)
	if ours, theirs := machine.Annotations["machine.openshift.io/cluster-api-delete-machine"], machine.Annotations[adminMark]; ours != "" || theirs == "" {
		r.T.Errorf("annotations are %v, want the administrator's mark alone", machine.Annotations)
	}
}

// moreHaveFailedThanCanGo is out of stock, so a machine that is replaced fails again at once.
func moreHaveFailedThanCanGo(r *rig) {
	machines := r.machines()
	r.minimum = 2
	r.Cloud.SetStock(r.set.Name, 0)
	r.lose(machines...)
	r.begin(record.CauseFailed, machines...)
	r.runToEnd()
	r.expectGone(machines...)
	r.expect(2, nil)
}

// lostMachinesGo has failures as Cluster API reports them, with no error that the controller ranks by.
func lostMachinesGo(r *rig) {
	machines := r.machines()
	r.annotate(machines[1].Node, nodestate.ScaleDownDisabledAnnotation)
	r.editView = func(view *View) {
		for _, group := range view.Groups {
			if i, found := record.Locate(group.Machines, machines[0].Name); found {
				group.Machines[i] = nodegroup.Machine{Name: machines[0].Name, State: nodegroup.Failed, Joined: true}
			}
		}
		view.Drains[machines[1].Node] = plan.Drain{Stuck: "a terminating pod has nowhere to go"}
	}
	r.begin(record.CauseFailed, nodegroup.LiveMachine{Name: machines[0].Name}, machines[1])
	r.runToEnd()
	r.expectGone(machines[:2]...)
	r.expect(1, machines[2:])
}

func evictedPodComesBack(r *rig) {
	machines := r.machines()
	template := sandbox.Pod("100m", "64Mi")
	template.Spec.NodeName = machines[0].Node
	r.Deployment("pinned", 1, template)
	r.WaitRunning("pinned", 1)
	r.begin(plan.CauseUnderutilized, machines[0])
	r.Eventually("the drain to be given up", func() error {
		r.WaitRunning("pinned", 1)
		return errors.Join(r.turn(), sandboxtest.Equal(len(r.removals()), 0))
	})
	r.expect(2, machines)
	r.expectRollback("despite its taint")
}

func nodesChangeDuringTheDrain(r *rig) {
	machines := r.machines()
	r.begin(plan.CauseUnderutilized, machines...)
	r.runUntil(v1alpha1.StepDraining)
	r.annotate(machines[0].Node, "cluster-autoscaler.kubernetes.io/scale-down-disabled")
	r.annotate(machines[1].Node, "karpenter.sh/do-not-disrupt")
	r.Delete(r.node(machines[2].Node))
	r.editView = func(view *View) {
		for _, group := range view.Groups {
			group.Machines[3].Node = "registered-again"
		}
	}
	r.runToEnd()
	r.expect(4, machines[:2])
}

func TestGracePeriod(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(90))}}
	for most, want := range map[time.Duration]int64{time.Minute: 60, time.Hour: 90, 0: 90} {
		if got := gracePeriod(pod, most); got != want {
			t.Errorf("under a cap of %v: %d seconds, want %d", most, got, want)
		}
	}
}

const adminMark = "machine.openshift.io/delete-machine"

func (r *rig) markAsAdmin(m nodegroup.LiveMachine) {
	machine := r.machine(m.Name)
	r.Update(machine, func() { metav1.SetMetaDataAnnotation(&machine.ObjectMeta, adminMark, "true") })
}

func (r *rig) annotate(name, key string) {
	node := r.node(name)
	r.Update(node, func() { metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, "true") })
}

func (r *rig) lose(machines ...nodegroup.LiveMachine) {
	for _, m := range machines {
		r.Must(r.Cloud.Fail(r.Ctx, m.Name))
		r.Eventually("the machine to fail", func() error { return sandboxtest.Equal(r.live().Machine(m.Name).Errored, true) })
	}
}

// loseDecrement returns after a write of the replicas that got no answer. Later ones get none either.
func (r *rig) loseDecrement() {
	r.beforeWrite = func(request *http.Request) error {
		if strings.HasSuffix(request.URL.Path, "/scale") {
			return errDown
		}
		return nil
	}
	r.Eventually("a decrement to be tried", func() error { return sandboxtest.Equal(errors.Is(r.turn(), errDown), true) })
}

func (r *rig) expectRollback(why string) {
	r.T.Helper()
	if got := r.ends.rolledBack; len(got) != 1 || !strings.Contains(got[0], why) {
		r.T.Errorf("rolled back for %q, want once for %q", got, why)
	}
}
