package status

import (
	"io"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/offline/text"
	"headroom.dev/headroom/pkg/served"
)

const stored = `
{apiVersion: headroom.dev/v1alpha1, kind: NodeGroup, metadata: {name: a}, spec: {group: MachineSet/m/a}, status: {max: 5,
  kept: [{node: a-1, reason: DrainFailed, message: a quota refused a successor}, {node: a-2, reason: RunningJob, message: m},
    {node: a-3, reason: MachineStuckDeleting, message: a hook holds it}],
  conditions: [{type: CanScaleUp, status: "False", reason: ProvisioningFailed, message: out of stock, lastTransitionTime: "2030-01-01T00:00:00Z"}]}}
---
{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: train}, spec: {provisioningClassName: c, podSets: [{count: 2, podTemplateRef: {name: t}}]}}
---
{apiVersion: headroom.dev/v1alpha1, kind: VirtualPodSet, metadata: {name: train},
  spec: {mode: Atomic, source: {kind: ProvisioningRequest, name: train}, podSets: [{count: 2, template: {}}]},
  status: {phase: Provisioned, wanted: 2, ready: 2, costPerHour: "1.5",
    conditions: [{type: Ready, status: "True", reason: FitsReadyNodes, message: m, lastTransitionTime: "2030-01-01T00:00:00Z"}]}}
`

func TestStatusLeadsWithWhatNeedsAttention(t *testing.T) {
	objects := manifest.NewObjects()
	reader := manifest.Reader{Into: objects, Stdin: strings.NewReader(stored), Namespace: "ml", Warn: func(w string) { t.Error(w) }}
	if err := reader.Read("-"); err != nil {
		t.Fatal(err)
	}
	now := time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)
	pod := func(name, replicaSet string, age time.Duration, answer string) corev1.Pod {
		p := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(now.Add(-age))}}
		if p.Spec.SchedulerName = "headrom"; replicaSet != "" {
			p.Labels = map[string]string{"pod-template-hash": replicaSet[strings.LastIndex(replicaSet, "-")+1:]}
			p.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: replicaSet, Controller: new(true)}}
		}
		if answer != "" {
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: answer}}
		}
		return p
	}
	event := func(pod, reason, message string, age time.Duration) corev1.Event {
		return corev1.Event{InvolvedObject: corev1.ObjectReference{UID: types.UID(pod)}, Reason: reason, Message: message, LastTimestamp: metav1.NewTime(now.Add(-age))}
	}
	gated := pod("queued", "", time.Hour, corev1.PodReasonSchedulingGated)
	gated.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/queue"}}
	s := Of(objects, "")
	s.AddPending(byOwner([]corev1.Pod{
		gated, pod("api-1", "api-5d8", 2*time.Minute, corev1.PodReasonUnschedulable), pod("new", "", time.Second, ""), pod("typo", "", 3*time.Minute, ""),
		pod("web-1", "web-old", 7*time.Minute, corev1.PodReasonUnschedulable), pod("web-2", "web-new", time.Minute, corev1.PodReasonUnschedulable),
	}, []corev1.Event{
		event("api-1", eventTriggered, "pod triggered scale-up", time.Second), event("api-1", eventNotTriggered, "in backoff", time.Minute),
		event("web-2", eventNotTriggered, "pod didn't trigger scale-up: it requests 64 cpu", time.Second),
	}, now), now)

	page := text.NewPage(io.Discard)
	s.Draw(page)
	got := strings.Join(strings.Fields(page.String()), " ")
	for _, want := range []string{
		"Needs attention - Deployment shop/web has 2 pods with no node (NotTriggerScaleUp). See: kubectl headroom explain pod web-2 -n shop " +
			"- Pod shop/typo has 1 pod with no node (NoScheduler). See: kubectl headroom explain pod typo -n shop " +
			"- 1 group cannot grow (ProvisioningFailed): a. - Node a-1 stays: a quota refused a successor. - Node a-3 stays: a hook holds it. Pending pods",
		"Deployment shop/web 2 7m NotTriggerScaleUp it requests 64 cpu", "no scheduler named headrom", "Pod shop/queued 1 1h SchedulingGated",
		"Deployment shop/api 1 2m WaitingForNodes", "Pod shop/new 1 <1m NotYetTried",
		"Provisioned 0 1.500 FitsReadyNodes", "ml 0.000 1.500 1.500", "Booked room: 1.500 an hour.",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, page)
		}
	}
}

func TestOnlyADaemonThatHasRunCountsAsStopped(t *testing.T) {
	renewed, key := time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC), served.SchedulerHeartbeat.Key()
	c := fake.NewClientBuilder().WithObjects(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(renewed))},
	}).Build()
	for silence, want := range map[time.Duration]string{
		served.HeartbeatPeriod: "",
		time.Minute:            "headroom-scheduler has not reported since 2030-01-07T12:00:00Z, so no node is added or removed and what follows is out of date.",
	} {
		if got := strings.Join(Stopped(t.Context(), c, renewed.Add(silence)), " "); got != want {
			t.Errorf("after %s, got %q", silence, got)
		}
	}
}

func TestStatusClaimsNothingOfOtherNamespaces(t *testing.T) {
	for namespace, want := range map[string]string{
		"":     "Nothing needs attention.",
		"shop": "Nothing needs attention, but only the pods of namespace shop were read. Use -A for all.",
	} {
		page := text.NewPage(io.Discard)
		Of(manifest.NewObjects(), namespace).Draw(page)
		if got, _, _ := strings.Cut(page.String(), "\n"); got != want {
			t.Errorf("the first line is %q, want %q", got, want)
		}
	}
}
