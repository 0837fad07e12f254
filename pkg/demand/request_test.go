package demand

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "headroom.dev/headroom/apis/autoscaling/v1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/hold"
)

func (w *world) request(class, template, parameters string) *v1.ProvisioningRequest {
	return w.put("ProvisioningRequest", "job", fmt.Sprintf(
		"spec: {provisioningClassName: %s, podSets: [{podTemplateRef: {name: %s}, count: 4}], parameters: {%s}}", class, template, parameters,
	)).(*v1.ProvisioningRequest)
}

func (w *world) answer(phase v1alpha1.Phase, reason string) {
	status := &w.set().Status
	status.Phase, status.Conditions = phase, []metav1.Condition{condition(v1alpha1.ConditionReady, reason == v1alpha1.ReasonFits, reason, "")}
}

func (w *world) wantConditions(conditions string) {
	w.t.Helper()
	var got []string
	for _, c := range w.resolve().Requests[0].Object.Status.Conditions {
		got = append(got, fmt.Sprintf("%s=%s/%s", c.Type, c.Status, c.Reason))
	}
	slices.Sort(got)
	want(w.t, "conditions", strings.Join(got, " "), conditions)
}

func TestRequestConditions(t *testing.T) {
	type answer struct {
		phase  v1alpha1.Phase
		reason string
	}
	const found = "Provisioned=True/CapacityIsFound"
	fits := answer{v1alpha1.PhaseProvisioned, v1alpha1.ReasonFits}
	lost := answer{v1alpha1.PhaseProvisioned, v1alpha1.ReasonWaitingForNodes}
	granted := answer{v1alpha1.PhaseGranted, v1alpha1.ReasonWaitingForNodes}
	for name, c := range map[string]struct {
		answers []answer
		want    string
	}{
		"no room":                        {[]answer{{v1alpha1.PhaseWaiting, v1alpha1.ReasonNoRoom}}, "Provisioned=False/CapacityIsNotFound"},
		"no room and no retry":           {[]answer{{v1alpha1.PhaseFailed, v1alpha1.ReasonNoRoom}}, "Failed=True/CapacityIsNotFound"},
		"past a limit of the planner":    {[]answer{{v1alpha1.PhaseFailed, v1alpha1.ReasonInvalid}}, "Failed=True/Invalid"},
		"machines are booting":           {[]answer{granted}, "Provisioned=False/WaitingForNodes"},
		"the deadline passes":            {[]answer{granted, {v1alpha1.PhaseFailed, v1alpha1.ReasonDeadlineExceeded}}, "Failed=True/Expired Provisioned=False/CapacityIsNotFound"},
		"room is lost before it is told": {[]answer{lost}, "Provisioned=False/WaitingForNodes"},
		"room is lost after it is told":  {[]answer{fits, lost}, found},
		"the time runs out":              {[]answer{fits, {v1alpha1.PhaseExpired, v1alpha1.ReasonBookingEnded}}, "BookingExpired=True/CapacityReservationTimeExpired " + found},
		"consumed between two passes":    {[]answer{granted, {v1alpha1.PhaseConsumed, v1alpha1.ReasonBookingEnded}}, "BookingExpired=True/CapacityBookingConsumed " + found},
		"never Failed once provisioned":  {[]answer{fits, {v1alpha1.PhaseFailed, v1alpha1.ReasonInvalid}}, "BookingExpired=True/CapacityReservationTimeExpired " + found},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.request(v1.ClassAtomicScaleUp, "chunk", "")
			for _, a := range c.answers {
				w.resolve().answer(a.phase, a.reason)
			}
			w.wantConditions("Accepted=True/Accepted " + c.want)
		})
	}
}

func TestFailedWaitsForTheGiveBack(t *testing.T) {
	for _, finish := range []func(*world){
		func(w *world) { w.set().Status.Purchases = nil },
		func(w *world) { w.after(giveBackTime) },
	} {
		w := newWorld(t)
		w.request(v1.ClassAtomicScaleUp, "chunk", `ValidUntilSeconds: "60"`)
		w.resolve().after(time.Minute).answer(v1alpha1.PhaseFailed, v1alpha1.ReasonDeadlineExceeded)
		w.set().Status.Purchases = []v1alpha1.Purchase{{Group: "a", Count: 6}}
		w.wantConditions("Accepted=True/Accepted Provisioned=False/CapacityIsNotFound")
		finish(w)
		w.wantConditions("Accepted=True/Accepted Failed=True/Expired Provisioned=False/CapacityIsNotFound")
	}
}

func TestWhoseRequest(t *testing.T) {
	for _, c := range []struct {
		instance, class, parameters string
		served                      bool
	}{
		{"", v1.ClassCheckCapacity, "", true},
		{"", v1.ClassCheckCapacity, "processorInstance: blue", false},
		{"", v1.ClassAtomicScaleUp, "processorInstance: blue", true},
		{"", "blue" + v1.ClassCheckCapacity, "", false},
		{"blue", v1.ClassCheckCapacity, "processorInstance: blue", true},
		{"blue", "blue" + v1.ClassCheckCapacity, "", true},
		{"blue", v1.ClassCheckCapacity, "", false},
		{"blue", v1.ClassAtomicScaleUp, "", false},
	} {
		w := newWorld(t)
		w.in.ProcessorInstance = c.instance
		w.request(c.class, "chunk", c.parameters)
		want(t, fmt.Sprint(c), len(w.resolve().Sets) == 1, c.served)
	}
}

func TestRequestFailsAfterItsGrace(t *testing.T) {
	w := newWorld(t)
	w.request(v1.ClassCheckCapacity, "absent", "")
	w.wantConditions("Provisioned=False/PodTemplateNotFound")
	want(t, "wake", w.Next.Sub(w.in.Now), requestGrace)
	const failed = "Failed=True/FailedToCreatePods Provisioned=False/CapacityIsNotFound"
	w.after(requestGrace).wantConditions(failed)
	w.put("PodTemplate", "absent", "template: {spec: {"+containers+"}}")
	w.wantConditions(failed)
	want(t, "sets", len(w.Sets), 0)
}

func TestRequestOverQuota(t *testing.T) {
	w := newWorld(t)
	w.put("ResourceQuota", "tenant", "spec: {hard: {pods: 3}}")
	w.request(v1.ClassAtomicScaleUp, "chunk", `noRetry: "true"`)
	w.wantConditions("Accepted=True/Accepted Failed=True/CapacityIsNotFound")

	w.request(v1.ClassAtomicScaleUp, "chunk", `ValidUntilSeconds: "600"`)
	w.wantConditions("Accepted=True/Accepted Provisioned=False/CapacityIsNotFound")
	want(t, "wake", w.Next.Sub(w.in.Now), 10*time.Minute)
	w.after(10 * time.Minute).wantConditions("Accepted=True/Accepted Failed=True/Expired Provisioned=False/CapacityIsNotFound")
}

func TestTheSamePodsLetOnlyOneRequestIntoTheQuota(t *testing.T) {
	w := newWorld(t)
	w.put("ResourceQuota", "tenant", "spec: {hard: {pods: 4}}")
	consume := func(request string) {
		for i := range 4 {
			w.put("Pod", fmt.Sprint("p", i), fmt.Sprintf("metadata: {annotations: {%s: %s}}\nspec: {%s}", v1.LegacyConsumeAnnotation, request, containers))
		}
	}
	w.request(v1.ClassAtomicScaleUp, "chunk", "")
	consume("later")
	want(t, "sets beside another request's pods", len(w.resolve().Sets), 0)
	consume("job")
	want(t, "sets beside its own pods", len(w.resolve().Sets), 1)

	w.put("ProvisioningRequest", "later", fmt.Sprintf("spec: {provisioningClassName: %s, podSets: [{podTemplateRef: {name: chunk}, count: 4}]}", v1.ClassAtomicScaleUp))
	consume("later")
	want(t, "sets once those pods name a second request", len(w.resolve().Sets), 1)
}

func TestALargeConsumerPaysForOnePodOfItsRequest(t *testing.T) {
	w := newWorld(t)
	w.put("ResourceQuota", "tenant", "spec: {hard: {requests.cpu: 100}}")
	w.put("Pod", "large", fmt.Sprintf("metadata: {annotations: {%s: job}}\nspec: {containers: [{name: c, resources: {requests: {cpu: 100}}}]}", v1.LegacyConsumeAnnotation))
	w.request(v1.ClassAtomicScaleUp, "chunk", "")
	want(t, "sets", len(w.resolve().Sets), 0)
}

func TestABookingHoldsOnlyTheQuotaOfPodsToCome(t *testing.T) {
	w := newWorld(t)
	w.put("ResourceQuota", "tenant", "spec: {hard: {pods: 10}}")
	w.request(v1.ClassAtomicScaleUp, "chunk", "")
	w.buffer(chunk + "replicas: 10")
	want(t, "buffer beside the booking", w.resolve().Buffers[0].Target(), 6)
	w.Sets[0].Status.Consumers = []v1alpha1.Consumers{{Pods: []string{"a", "b", "c"}}}
	w.put("ResourceQuota", "tenant", "spec: {hard: {pods: 10}}\nstatus: {used: {pods: 3}}")
	want(t, "buffer once three are bound", w.resolve().Buffers[0].Target(), 6)
	w.Sets[0].Status.Phase = v1alpha1.PhaseExpired
	want(t, "buffer after the booking", w.resolve().Buffers[0].Target(), 7)
	want(t, "sets an hour later", len(w.after(endedSetRetention).resolve().Sets), 1)
}

func TestAnotherAutoscalersPromiseIsKept(t *testing.T) {
	provisioned := func(ago time.Duration) *world {
		w := newWorld(t)
		w.request(v1.ClassAtomicScaleUp, "chunk", "").Status.Conditions = []metav1.Condition{{
			Type: v1.Provisioned, Status: metav1.ConditionTrue, Reason: v1.ReasonCapacityIsProvisioned, LastTransitionTime: metav1.NewTime(w.in.Now),
		}}
		return w.after(ago).resolve()
	}
	w := provisioned(4 * time.Minute)
	want(t, "seconds left", *w.set().Spec.BookingSeconds, 360)
	w.answer(v1alpha1.PhaseWaiting, v1alpha1.ReasonNoRoom)
	w.wantConditions("Accepted=True/Accepted Provisioned=True/CapacityIsProvisioned")
	provisioned(time.Hour).wantConditions("BookingExpired=True/CapacityReservationTimeExpired Provisioned=True/CapacityIsProvisioned")
}

func TestExclusiveEndsWithTheNamespaceLabel(t *testing.T) {
	w := newWorld(t)
	w.allowReservations()
	w.put("PodTemplate", "tolerant", "template: {spec: {tolerations: [{operator: Exists}], "+containers+"}}")
	w.request(v1.ClassAtomicScaleUp, "tolerant", `exclusive: "true"`)
	w.wantCount(4)
	delete(w.objects, "Namespace/team")
	w.wantSkipped(reasonNotAllowed, "exclusive")
	want(t, "sets", len(w.Sets), 0)
}

func TestGang(t *testing.T) {
	w := newWorld(t)
	w.put("PodGroup", "train", "spec: {minMember: 3}")
	run := func(name string, count int) (pods []*corev1.Pod) {
		for i := range count {
			pods = append(pods, w.pod(fmt.Sprint(name, i), fmt.Sprintf("scheduling.x-k8s.io/pod-group: train, rank: r%d", i), containers))
		}
		return pods
	}
	pods := run("first", 3)
	pods[2].Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}}
	w.wantSkipped(ReasonGangIncomplete, "2 of 3")
	pods = run("first", 4)
	w.wantCount(3)
	first := w.set()
	want(t, "labels", len(first.Spec.PodSets[0].Template.Labels), 1)

	// The planner has seen the bindings before we have.
	digests := []string{hold.Digest(pods[0]), hold.Digest(pods[1]), hold.Digest(pods[2])}
	slices.Sort(digests)
	first.Status.Phase, first.Status.Consumers = v1alpha1.PhaseConsumed, []v1alpha1.Consumers{{Pods: digests}}
	want(t, "set while the gang runs", w.resolve().set().UID, first.UID)

	for _, pod := range pods {
		pod.Status.Phase = corev1.PodSucceeded
	}
	run("second", 3)
	want(t, "phase for a second run", w.resolve().set().Status.Phase, "")
}

// partlyBound is a gang of four, of which the planner has seen one bound.
func partlyBound(t *testing.T, phase v1alpha1.Phase) *world {
	w := newWorld(t)
	w.put("PodGroup", "train", "spec: {minMember: 4}")
	const member = "scheduling.x-k8s.io/pod-group: train"
	first := w.pod("p0", member, "nodeName: n1, "+containers)
	for _, name := range []string{"p1", "p2", "p3"} {
		w.pod(name, member, containers)
	}
	set := w.resolve().set()
	set.Status = v1alpha1.VirtualPodSetStatus{Phase: phase, Consumed: 1, Consumers: []v1alpha1.Consumers{{Pods: []string{hold.Digest(first)}}}}
	want(t, "set while nothing changes", w.resolve().set().UID, set.UID)
	return w
}

func TestAWaitingGangFollowsItsMembers(t *testing.T) {
	w := partlyBound(t, v1alpha1.PhaseWaiting)
	w.put("PodGroup", "train", "spec: {minMember: 2}")
	w.wantCount(2)
	w.put("PodGroup", "train", "spec: {minMember: 1}")
	w.wantCount(1)

	w = partlyBound(t, v1alpha1.PhaseWaiting)
	delete(w.objects, "Pod/p3")
	w.wantSkipped(ReasonGangIncomplete, "3 of 4")
	want(t, "sets once a member has gone", len(w.Sets), 0)
}

func TestRoomForMembersThatHaveGoneTakesQuota(t *testing.T) {
	w := partlyBound(t, v1alpha1.PhaseProvisioned)
	w.put("ResourceQuota", "tenant", "spec: {hard: {pods: 5}}")
	w.buffer(chunk + "replicas: 9")
	want(t, "buffer beside four members", w.resolve().Buffers[0].Target(), 1)
	delete(w.objects, "Pod/p2")
	delete(w.objects, "Pod/p3")
	want(t, "buffer beside two members and room for two", w.resolve().Buffers[0].Target(), 1)

	delete(w.objects, "CapacityBuffer/spare")
	w.pod("other1", "", containers)
	w.wantCount(4)
	w.pod("other2", "", containers)
	want(t, "sets once other pods have that quota", len(w.resolve().Sets), 0)
}

func TestGangWithAClaimForEachMember(t *testing.T) {
	for members, podSets := range map[int]int{4: 4, 40: 1} {
		w := newWorld(t)
		w.put("PodGroup", "train", fmt.Sprintf("spec: {minMember: %d}", members))
		for i := range members {
			w.pod(fmt.Sprint("p", i), "scheduling.x-k8s.io/pod-group: train", fmt.Sprintf("%s, volumes: [{name: v, persistentVolumeClaim: {claimName: c%d}}]", containers, i))
		}
		want(t, "pod sets", len(w.resolve().set().Spec.PodSets), podSets)
	}
}

func TestARequestCannotDodgeAQuotaByLeavingAnAmountOut(t *testing.T) {
	w := newWorld(t)
	w.put("ResourceQuota", "tenant", "spec: {hard: {limits.cpu: 1}}")
	w.request(v1.ClassAtomicScaleUp, "chunk", "")
	w.wantSkipped(ReasonQuotaExceeded, "must specify limits.cpu")
	want(t, "sets", len(w.Sets), 0)
}
