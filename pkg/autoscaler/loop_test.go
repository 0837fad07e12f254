package autoscaler

import (
	"net/http"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/cloud"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

func TestLoop(t *testing.T) {
	t.Parallel()
	runRigs(t, sandbox.Options{}, map[string]func(*rig){
		"idle":         idleLoopDoesNotPlan,
		"stale":        staleCacheBuysNothingTwice,
		"stored-first": bookingIsStoredBeforeTheResize,
		"panic":        panicRestartsTheLoop,
		"refused":      refusedResizeMovesOn,
		"unavailable":  unavailableServerIsRetried,
		"no-machine":   orderWithoutMachinesExpires,
		"unreadable":   unreadableSetHurtsOnlyItself,
		"finished":     consumersFinishWhileDown,
		"record":       recordsFollowTheirGroups,
		"no-quotas":    unlistedQuotasStopOnlyGrowth,
		"no-stock":     unlistedKindStopsResizing("clusterautoscalers"),
		"no-records":   unlistedKindStopsResizing("nodegroups"),
		"dead-watch":   deadWatchIsReplaced,
		"standby":      standbyWritesNothingAndMissesNothing,
		"rival":        onlyARealRivalStopsHeadroom,
		"priority":     schedulerIsToldTheMaxHoldPriority,
		"admitted":     unseenDaemonsCountAsAdmitted,
		"strategy":     editedWorkloadStartsAPass,
	})
}

func idleLoopDoesNotPlan(r *rig) {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "idle"},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	r.Create(node)
	defer r.Delete(node)
	r.group(sandbox.Group{})
	r.awaitRest(func() { r.touchNode(node) })
}

// awaitRest returns the number of passes once it has stopped rising, whatever is done meanwhile.
func (r *rig) awaitRest(meanwhile func()) (passes int64) {
	var since time.Time
	r.Eventually("two seconds without a pass", func() error {
		meanwhile()
		if now := r.passes.Load(); now != passes {
			passes, since = now, time.Now()
		}
		return sandboxtest.Equal(time.Since(since) > 2*time.Second, true)
	})
	return passes
}

func unseenDaemonsCountAsAdmitted(r *rig) {
	// Only the default request and the overhead together leave too little of four CPUs.
	r.Apply(`{apiVersion: v1, kind: LimitRange, metadata: {name: defaults}, spec: {limits: [{type: Container, defaultRequest: {cpu: 600m}}]}}`)
	runtime := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: r.name}, Handler: "kata", Overhead: &nodev1.Overhead{PodFixed: builders.Resources("cpu", "600m")}}
	r.Create(runtime)
	defer r.Delete(runtime)
	r.Apply(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}},
  spec: {runtimeClassName: admitted, nodeSelector: {rig: admitted}, containers: [{name: agent, image: agent}]}}}}`)
	// A new loop has listed all of these before its first pass.
	r.stop()
	r.start()
	small := r.group(sandbox.Group{Name: "-small", Annotations: map[string]string{v1alpha1.PriceAnnotation: "1"}})
	large := r.group(sandbox.Group{Name: "-large", Type: cloud.D8s, Annotations: map[string]string{v1alpha1.PriceAnnotation: "2"}})
	r.demand("spare", v1alpha1.ModeSpare, 1)
	r.WaitResizes(large, large+" 0->1")
	r.WaitResizes(small)
}

func editedWorkloadStartsAPass(r *rig) {
	r.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: single}, spec: {strategy: {type: Recreate}, selector: {matchLabels: {app: single}},
  template: {metadata: {labels: {app: single}}, spec: {containers: [{name: app, image: app}]}}}}`)
	r.group(sandbox.Group{})
	passes := r.awaitRest(func() {})
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: "single"}}
	r.Update(deployment, func() { deployment.Spec.Strategy.Type = appsv1.RollingUpdateDeploymentStrategyType })
	r.Eventually("a pass", func() error { return sandboxtest.Equal(r.passes.Load() > passes, true) })
}

func staleCacheBuysNothingTwice(r *rig) {
	a := r.group(sandbox.Group{Name: "-a", Annotations: map[string]string{v1alpha1.PriceAnnotation: "1"}})
	b := r.group(sandbox.Group{Name: "-b", Annotations: map[string]string{v1alpha1.PriceAnnotation: "2"}})
	r.stall("machinesets")
	r.demand("first", v1alpha1.ModeSpare, 2)
	r.WaitResizes(a, a+" 0->2")
	r.demand("second", v1alpha1.ModeSpare, 1)
	r.WaitResizes(a, a+" 0->2", a+" 2->3")
	r.WaitResizes(b)
}

func bookingIsStoredBeforeTheResize(r *rig) {
	group := r.group(sandbox.Group{})
	r.refuse.Store("/virtualpodsets/", http.StatusServiceUnavailable)
	passes := r.passes.Load()
	set := r.demand("job", v1alpha1.ModeAtomic, 2)
	r.Eventually("several attempts", func() error { return sandboxtest.Equal(r.passes.Load() >= passes+3, true) })
	r.WaitResizes(group)
	r.refuse.Clear()
	r.WaitResizes(group, group+" 0->2")
	if r.Get(set); set.Status.Phase != v1alpha1.PhaseGranted || len(set.Status.Placements) != 2 {
		r.T.Errorf("machines were ordered for %+v", set.Status)
	}
}

func panicRestartsTheLoop(r *rig) {
	group := r.group(sandbox.Group{})
	r.panics.Store(2)
	r.demand("spare", v1alpha1.ModeSpare, 2)
	r.WaitResizes(group, group+" 0->2")
	if r.panics.Load() >= 0 {
		r.T.Error("the passes did not panic")
	}
}

func refusedResizeMovesOn(r *rig) {
	a := r.group(sandbox.Group{Name: "-a", Annotations: map[string]string{v1alpha1.PriceAnnotation: "1"}})
	b := r.group(sandbox.Group{Name: "-b", Annotations: map[string]string{v1alpha1.PriceAnnotation: "2"}})
	r.refuse.Store(a+"/scale", http.StatusForbidden)
	r.demand("spare", v1alpha1.ModeSpare, 1)
	r.WaitResizes(b, b+" 0->1")
	r.waitRecord(a, "a backoff", func(status *v1alpha1.NodeGroupStatus) bool {
		return status.Backoff != nil && status.Backoff.Reason == "ResizeFailed"
	})
}

func unavailableServerIsRetried(r *rig) {
	group := r.group(sandbox.Group{})
	r.refuse.Store("/scale", http.StatusServiceUnavailable)
	r.demand("spare", v1alpha1.ModeSpare, 1)
	r.WaitEvent(sandbox.Group{Name: group}.MachineSet(), "FailedToScaleUpGroup")
	r.refuse.Clear()
	r.WaitResizes(group, group+" 0->1")
}

func orderWithoutMachinesExpires(r *rig) {
	group := r.group(sandbox.Group{Annotations: map[string]string{"machine.openshift.io/autoscaling-options-maxnodeprovisiontime": "1s"}})
	set := r.demand("spare", v1alpha1.ModeSpare, 2)
	r.WaitResizes(group, group+" 0->2", group+" 2->0")
	r.Eventually("the set to be told", func() error {
		return sandboxtest.Equal(r.Condition(set, v1alpha1.ConditionReady).Reason, v1alpha1.ReasonGroupUnavailable)
	})
}

func unreadableSetHurtsOnlyItself(r *rig) {
	group := r.group(sandbox.Group{})
	r.Apply(`{apiVersion: headroom.dev/v1alpha1, kind: VirtualPodSet, metadata: {name: bad}, spec: {
  mode: Spare, source: {kind: CapacityBuffer, name: bad}, podSets: [{count: 1, template: {spec: {containers: none}}}]}}`)
	r.demand("good", v1alpha1.ModeSpare, 1)
	r.WaitResizes(group, group+" 0->1")
	bad := &unstructured.Unstructured{}
	bad.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("VirtualPodSet"))
	r.Eventually("the bad set to be answered", func() error {
		r.Must(r.Client.Get(r.Ctx, client.ObjectKey{Namespace: r.Namespace, Name: "bad"}, bad))
		text, err := bad.MarshalJSON()
		r.Must(err)
		return sandboxtest.Equal(strings.Contains(string(text), "the spec cannot be read"), true)
	})
	r.Delete(bad)
}

func recordsFollowTheirGroups(r *rig) {
	group := r.group(sandbox.Group{})
	r.demand("spare", v1alpha1.ModeSpare, 1)
	ordered := func(status *v1alpha1.NodeGroupStatus) bool { return status.LastScaleUp != nil }
	r.waitRecord(group, "the order", ordered)
	record := &v1alpha1.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: group + "." + sandbox.MachineNamespace + ".machineset"}}
	r.Delete(record)
	r.waitRecord(group, "the record to be restored", ordered)
	r.Delete(sandbox.Group{Name: group}.MachineSet())
	r.Eventually("the record to go with its group", func() error {
		err := r.Client.Get(r.Ctx, client.ObjectKeyFromObject(record), record)
		return sandboxtest.Equal(err != nil && client.IgnoreNotFound(err) == nil, true)
	})
}

func consumersFinishWhileDown(r *rig) {
	node := builders.Node("8", "32Gi").Label("rig", r.name).Named(r.name)
	r.Create(node)
	defer r.Delete(node)
	r.Update(node, func() { node.Spec.Taints = nil }) // Admission taints it, and no controller is there to undo that.
	set := r.demand("job", v1alpha1.ModeCheck, 2)
	r.WaitCondition(set, v1alpha1.ConditionReady, metav1.ConditionTrue)
	r.stop()

	template := sandbox.Pod("3", "1Gi")
	template.Annotations = map[string]string{"autoscaling.x-k8s.io/consume-provisioning-request": "job"}
	template.Spec.NodeName = node.Name
	pod := r.Pods("job", 1, template)[0]
	pod.Status.Phase = corev1.PodSucceeded
	r.Must(r.Client.Status().Update(r.Ctx, pod))
	r.start()
	r.Eventually("the booking to shrink", func() error {
		r.Get(set)
		return sandboxtest.Equal([2]int32{set.Status.Consumed, set.Status.Wanted}, [2]int32{1, 1})
	})
}

func schedulerIsToldTheMaxHoldPriority(r *rig) {
	r.Configure("maxHoldPriority: 1000")
	defer r.Configure("maxHoldPriority: 1000000000")
	r.Eventually("the cap to be published", func() error {
		snapshot := r.published.Load()
		return sandboxtest.Equal(snapshot != nil && ptr.Deref(snapshot.MaxPriority, 0) == 1000, true)
	})
}
