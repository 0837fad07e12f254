package autoscaler

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/actuator/nodewriter"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

const deleteMark = "machine.openshift.io/delete-machine"

// markedMachine takes the only machine of a new group as far as the decrement, which is refused.
func (r *rig) markedMachine() (group, name string) {
	r.refuse.Store("/scale", http.StatusServiceUnavailable)
	group = r.group(sandbox.Group{Replicas: 1, Annotations: map[string]string{"machine.openshift.io/autoscaling-options-scaledownunneededtime": "0s"}})
	name = r.WaitNodes(group, 1)[0].Name
	r.waitRecord(group, "the machine to be marked", func(status *v1alpha1.NodeGroupStatus) bool {
		return len(status.Removals) == 1 && status.Removals[0].Step == v1alpha1.StepMarked
	})
	return group, name
}

// delayDeletion keeps a deleted Machine's node, as a slow drain or a slow cloud does.
func (r *rig) delayDeletion(name string) {
	machine := r.machine(name)
	r.Update(machine, func() {
		machine.Spec.LifecycleHooks.PreDrain = []machinev1.LifecycleHook{{Name: "slow", Owner: "test"}}
	})
	r.T.Cleanup(func() {
		_ = r.Client.Patch(context.WithoutCancel(r.Ctx), machine, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"lifecycleHooks":null}}`)))
	})
}

func (r *rig) node(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	r.Get(node)
	return node
}

func (r *rig) staysClosed(name string) {
	r.Eventually("the cordon", func() error { return sandboxtest.Equal(r.node(name).Spec.Unschedulable, true) })
	r.Consistently("the dying node stays closed", 3*time.Second, func() error {
		node := r.node(name)
		r.demandChanges() // Marks are looked at after each pass.
		return sandboxtest.Equal(nodewriter.Closed(node) && node.Spec.Unschedulable, true)
	})
}

// demandChanges causes a pass.
func (r *rig) demandChanges() { r.Delete(r.demand("none", v1alpha1.ModeSpare, 0)) }

func (r *rig) waitUnmarked(name string) {
	r.T.Helper()
	r.Eventually("all marks to go", func() error {
		node := r.node(name)
		return errors.Join(sandboxtest.Equal(nodewriter.HasMarks(node) || node.Spec.Unschedulable, false), sandboxtest.Equal(r.machine(name).Annotations[deleteMark], ""))
	})
}

func dyingNodeStaysClosedWhileMachinesLag(r *rig) {
	group, name := r.markedMachine()
	r.delayDeletion(name)
	resume := r.stall("machines")
	r.refuse.Clear()
	r.WaitReplicas(group, 0)
	r.staysClosed(name)
	r.waitRecord(group, "the removal to be kept", func(status *v1alpha1.NodeGroupStatus) bool {
		return len(status.Removals) == 1 && status.Removals[0].Step == v1alpha1.StepDecrementing
	})
	resume()
	r.waitRecord(group, "the removal to end", func(status *v1alpha1.NodeGroupStatus) bool { return len(status.Removals) == 0 })
}

func dyingNodeOfAFormerGroupStaysClosed(r *rig) {
	group, name := r.markedMachine()
	r.delayDeletion(name)
	r.stall("machines")
	r.Delete(r.machine(name))
	r.Delete(sandbox.Group{Name: group}.MachineSet())
	r.Eventually("the record to go", func() error {
		err := r.Client.Get(r.Ctx, client.ObjectKey{Name: group + "." + sandbox.MachineNamespace + ".machineset"}, &v1alpha1.NodeGroup{})
		return sandboxtest.Equal(apierrors.IsNotFound(err), true)
	})
	r.staysClosed(name)
	r.stop()
	r.Must(Cleanup(r.Ctx, r.Config, NewOptions()))
	r.Must(sandboxtest.Equal(nodewriter.Closed(r.node(name)), true))
}

func (r *rig) orphan(group, name string) {
	set, machine := sandbox.Group{Name: group}.MachineSet(), r.machine(name)
	r.T.Cleanup(func() { _ = r.Client.Delete(context.WithoutCancel(r.Ctx), machine) })
	// A garbage collector whose watch of Machines lags would let the owner go first, and then delete the Machine.
	const finalizer = "test.headroom.dev/orphan"
	r.Update(set, func() { set.Finalizers = append(set.Finalizers, finalizer) })
	r.Must(r.Client.Delete(r.Ctx, set, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	r.Update(machine, func() { machine.OwnerReferences = nil })
	r.Update(set, func() {
		set.Finalizers = slices.DeleteFunc(set.Finalizers, func(f string) bool { return f == finalizer })
	})
	r.Eventually("the MachineSet to go", func() error {
		return sandboxtest.Equal(apierrors.IsNotFound(r.Client.Get(r.Ctx, client.ObjectKeyFromObject(set), set)), true)
	})
}

func orphanedMachineLosesItsMarks(r *rig) {
	group, name := r.markedMachine()
	r.stall("machines")
	r.stall("machinesets")
	r.orphan(group, name)
	r.waitUnmarked(name)
}

func cleanupUnmarksAnOrphan(r *rig) {
	group, name := r.markedMachine()
	r.stop()
	r.orphan(group, name)
	r.Must(Cleanup(r.Ctx, r.Config, NewOptions()))
	r.waitUnmarked(name)
}

func strayMarkIsNoFailure(r *rig) {
	group := r.group(sandbox.Group{Replicas: 1, Min: 1})
	machine := r.machine(r.WaitNodes(group, 1)[0].Name)
	r.Update(machine, func() { metav1.SetMetaDataAnnotation(&machine.ObjectMeta, deleteMark, "headroom/earlier") })
	r.waitUnmarked(machine.Name)
	r.WaitEvent(sandbox.Group{Name: group}.MachineSet(), "ClusterAutoscalerCleanup")
	var events corev1.EventList
	r.List(&events, client.MatchingFields{"involvedObject.name": group})
	if i := slices.IndexFunc(events.Items, func(e corev1.Event) bool { return e.Type == corev1.EventTypeWarning }); i >= 0 {
		r.T.Errorf("nothing failed, and there is the warning %s: %s", events.Items[i].Reason, events.Items[i].Message)
	}
}

func (r *rig) deleteNodeGroupCRD() (restore func()) {
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "nodegroups.headroom.dev"}}
	r.Get(crd)
	saved := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: crd.Name}, Spec: *crd.Spec.DeepCopy()}
	r.Delete(crd)
	r.Eventually("the CRD to go", func() error {
		return sandboxtest.Equal(apierrors.IsNotFound(r.Client.Get(r.Ctx, client.ObjectKeyFromObject(crd), crd)), true)
	})
	return func() { r.Must(r.CreateCRDs(r.Ctx, saved)) }
}

func removalIsUndoneWithoutTheCRD(r *rig) {
	_, name := r.markedMachine()
	r.stall("machines")
	r.stall("nodes")
	defer r.deleteNodeGroupCRD()()
	r.waitUnmarked(name)
}

func removalIsUndoneWithoutTheCRDAfterARestart(r *rig) {
	_, name := r.markedMachine()
	r.stop()
	defer r.deleteNodeGroupCRD()()
	r.start()
	r.waitUnmarked(name)
}
