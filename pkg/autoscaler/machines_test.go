package autoscaler

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/actuator/nodewriter"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/planinput"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

// TestLoopWithMachines runs the loop against the real Machine API controllers.
func TestLoopWithMachines(t *testing.T) {
	t.Parallel()
	runRigs(t, sandbox.Options{Parts: sandbox.ControllerManager | sandbox.Machines, BootTime: 100 * time.Millisecond}, map[string]func(*rig){
		"own-decrement":   ownDecrementIsNoReversal,
		"health-check":    healthCheckDoesNotHideATimeout,
		"rolled-back":     rolledBackClearingWaits,
		"inherited":       onlyTheStockCordonIsLifted,
		"cleanup":         failedCleanupKeepsTheNodeClosed,
		"cleanup-limits":  cleanupKeepsTheLimitsOfADeletedObject,
		"stalled":         dyingNodeStaysClosedWhileMachinesLag,
		"after-decrement": orderAfterOurDecrementIsNotRepeated,
		"after-edit":      orderAfterAnothersDecrementIsNotRepeated,
		"unbounded":       dyingNodeOfAFormerGroupStaysClosed,
		"orphaned":        orphanedMachineLosesItsMarks,
		"orphan-cleanup":  cleanupUnmarksAnOrphan,
		"stale":           staleCacheRemovesNothing,
		"stray":           strayMarkIsNoFailure,
		"stray-surge":     straySurgeIsUndone,
		"cleanup-surge":   cleanupUndoesASurge,
		"no-crd":          removalIsUndoneWithoutTheCRD,
		"no-crd-restart":  removalIsUndoneWithoutTheCRDAfterARestart,
	})
}

func (r *rig) machine(name string) *machinev1.Machine {
	machine := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.MachineNamespace, Name: name}}
	r.Get(machine)
	return machine
}

func (r *rig) waitFailed(name string) {
	r.Eventually("the machine to fail", func() error {
		return sandboxtest.Equal(ptr.Deref(r.machine(name).Status.Phase, ""), machinev1.PhaseFailed)
	})
}

// ownDecrementIsNoReversal has one pass both remove a lost machine and order its successor.
func ownDecrementIsNoReversal(r *rig) {
	group := r.group(sandbox.Group{Replicas: 1})
	lost := r.WaitNodes(group, 1)[0].Name
	r.Eventually("the node to be linked", func() error { return sandboxtest.Equal(r.machine(lost).Status.NodeRef != nil, true) })
	r.stop()
	r.Must(r.Cloud.Fail(r.Ctx, lost))
	r.waitFailed(lost)
	r.demand("spare", v1alpha1.ModeSpare, 1)
	r.start()
	r.WaitResizes(group, group+" 1->2", group+" 2->1")
	r.waitRecord(group, "the order to be closed", func(status *v1alpha1.NodeGroupStatus) bool {
		if status.LastReversal != nil {
			r.T.Fatal("Headroom took itself for another writer")
		}
		return status.LastScaleUp != nil && status.LastScaleUp.Superseded
	})
}

// healthCheckDoesNotHideATimeout deletes each machine of the cheaper group before it can time out.
func healthCheckDoesNotHideATimeout(r *rig) {
	a := r.group(sandbox.Group{Name: "-a", Annotations: map[string]string{
		v1alpha1.PriceAnnotation: "1", "machine.openshift.io/autoscaling-options-maxnodeprovisiontime": "12s",
	}})
	b := r.group(sandbox.Group{Name: "-b", Annotations: map[string]string{v1alpha1.PriceAnnotation: "2"}})
	r.Cloud.Hold(a)
	r.demand("spare", v1alpha1.ModeSpare, 1)
	r.Eventually("the demand to move on", func() error {
		var machines machinev1.MachineList
		r.List(&machines)
		for _, m := range machines.Items {
			if strings.HasPrefix(m.Name, a) && time.Since(m.CreationTimestamp.Time) > 8*time.Second {
				r.Must(client.IgnoreNotFound(r.Client.Delete(r.Ctx, &m)))
			}
		}
		return sandboxtest.Equal(r.Replicas(b), 1)
	})
	r.WaitResizes(a, a+" 0->1", a+" 1->0")
}

// rolledBackClearingWaits has an administrator take the taint off a failed machine's node.
func rolledBackClearingWaits(r *rig) {
	group := r.group(sandbox.Group{Replicas: 1})
	node := &r.WaitNodes(group, 1)[0]
	r.Update(node, func() {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, "delay-deletion.cluster-autoscaler.kubernetes.io/test", "true")
	})
	machine := r.machine(node.Name)
	r.Must(r.Client.Status().Patch(r.Ctx, machine, client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Failed"}}`))))
	r.waitRecord(group, "the removal", func(status *v1alpha1.NodeGroupStatus) bool {
		return len(status.Removals) == 1 && status.Removals[0].Step == v1alpha1.StepMarking
	})
	r.Update(node, func() {
		node.Spec.Taints = nil
		delete(node.Annotations, "delay-deletion.cluster-autoscaler.kubernetes.io/test")
	})
	r.WaitEvent(sandbox.Group{Name: group}.MachineSet(), "DeleteUnregisteredFailed")
	r.Consistently("the node is left alone", 3*time.Second, func() error {
		r.Get(node)
		return sandboxtest.Equal(nodewriter.HasMarks(node), false)
	})
}

func onlyTheStockCordonIsLifted(r *rig) {
	nodes := r.WaitNodes(r.group(sandbox.Group{Replicas: 2}), 2)
	r.stop()
	r.Must(r.Client.Patch(r.Ctx, &nodes[1], client.RawPatch(types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`)), client.FieldOwner("kubectl")))
	for i := range nodes {
		patch := `{"spec":{"unschedulable":true,"taints":[{"key":"` + nodestate.DeletionTaint + `","effect":"NoSchedule"}]}}`
		r.Must(r.Client.Patch(r.Ctx, &nodes[i], client.RawPatch(types.MergePatchType, []byte(patch)), client.FieldOwner("cluster-autoscaler")))
	}
	r.start()
	for i, cordoned := range []bool{false, true} {
		r.Eventually("the taint to go", func() error {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodes[i].Name}}
			r.Get(node)
			tainted := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == nodestate.DeletionTaint })
			return errors.Join(sandboxtest.Equal(tainted, false), sandboxtest.Equal(node.Spec.Unschedulable, cordoned))
		})
	}
}

func cleanupKeepsTheLimitsOfADeletedObject(r *rig) {
	r.stop()
	for _, c := range []struct {
		retained string
		stays    bool
	}{
		{`{"present": ["HeadroomConfig"], "missing": "ClusterAutoscaler"}`, true},
		{`{"present": ["ClusterAutoscaler"], "dryRun": true}`, true},
		{`{"present": ["HeadroomConfig"], "dryRun": true}`, false},
	} {
		stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.MachineNamespace, Name: planinput.RetainedName}}
		r.Must(client.IgnoreNotFound(r.Client.Delete(r.Ctx, stored)))
		stored.Data = map[string]string{planinput.RetainedKey: c.retained}
		r.Must(r.Client.Create(r.Ctx, stored))
		r.Must(Cleanup(r.Ctx, r.Config, NewOptions()))
		if err := r.Client.Get(r.Ctx, client.ObjectKeyFromObject(stored), stored); (err == nil) != c.stays {
			r.T.Errorf("after a cleanup, reading %s gives the error %v", c.retained, err)
		}
	}
}

func failedCleanupKeepsTheNodeClosed(r *rig) {
	r.refuse.Store("/scale", http.StatusServiceUnavailable)
	r.Configure(`{scaleDown: {unneededTime: 0s}}`)
	defer r.Configure(`{scaleDown: {unneededTime: 10m}}`)
	group := r.group(sandbox.Group{Replicas: 1})
	name := r.WaitNodes(group, 1)[0].Name
	r.waitRecord(group, "the machine to be marked", func(status *v1alpha1.NodeGroupStatus) bool {
		return len(status.Removals) == 1 && status.Removals[0].Step == v1alpha1.StepMarked
	})
	r.stop()
	closed := func() bool {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		r.Get(node)
		return nodewriter.Closed(node)
	}

	r.refuse.Store("/machines/", http.StatusForbidden)
	if err := Cleanup(r.Ctx, r.faultyConfig(), NewOptions()); err == nil || !closed() {
		r.T.Fatalf("the machine keeps its mark, and got error %v and node closed: %v", err, closed())
	}
	r.Must(Cleanup(r.Ctx, r.Config, NewOptions()))
	if mark := r.machine(name).Annotations["machine.openshift.io/delete-machine"]; mark != "" || closed() {
		r.T.Errorf("the second run left mark %q, and node closed: %v", mark, closed())
	}
	r.waitActive(metav1.ConditionFalse, reasonNotRunning, "")
}
