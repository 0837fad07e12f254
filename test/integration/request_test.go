package integration

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podgroup "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	v1 "headroom.dev/headroom/apis/autoscaling/v1"
	"headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

type setStatus = v1alpha1.VirtualPodSetStatus

func requestSpec(class, template string, pods int, parameters string) string {
	return fmt.Sprintf("provisioningClassName: %s, podSets: [{podTemplateRef: {name: %s}, count: %d}], parameters: {%s}", class, template, pods, parameters)
}

func (e env) request(name, class, template string, pods int, parameters string) *v1.ProvisioningRequest {
	e.T.Helper()
	e.Apply("---\n" + manifest("autoscaling.x-k8s.io/v1", "ProvisioningRequest", name, requestSpec(class, template, pods, parameters)))
	return &v1.ProvisioningRequest{ObjectMeta: named(name)}
}

func TestRequestFromAcceptedToConsumed(t *testing.T) {
	e := use(t)
	request := e.request("job", v1.ClassAtomicScaleUp, "late", 4, `ValidUntilSeconds: "3600"`)
	e.contains(e.waitReason(request, v1.Provisioned, no, "PodTemplateNotFound"), "late")
	template := e.PodTemplate("late", sandbox.Pod("1", "1Gi"))
	if spec := e.waitSet("request-job", count(4)).Spec; spec.Mode != v1alpha1.ModeAtomic || spec.Deadline.Sub(request.CreationTimestamp.Time) != time.Hour {
		t.Errorf("got mode %s and deadline %s", spec.Mode, spec.Deadline)
	}
	e.waitReason(request, v1.Accepted, yes, v1.ReasonAccepted)

	eta := metav1.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	e.plan("request-job", v1alpha1.ReasonWaitingForNodes, "2 of 4 ready", setStatus{Phase: v1alpha1.PhaseGranted, ExpectedAt: &eta})
	e.contains(e.waitReason(request, v1.Provisioned, no, v1alpha1.ReasonWaitingForNodes), "2 of 4", "ETA 2030-01-02T03:04:05Z")

	bought := []v1alpha1.Purchase{{Group: "a", Count: 1, Since: eta}}
	e.plan("request-job", v1alpha1.ReasonFits, "4 of 4 ready", setStatus{Phase: v1alpha1.PhaseProvisioned, Purchases: bought})
	e.waitReason(request, v1.Provisioned, yes, v1.ReasonCapacityIsProvisioned)

	// Neither a template that goes nor room that is lost takes the promise back.
	e.Delete(template)
	e.plan("request-job", v1alpha1.ReasonWaitingForNodes, "3 of 4 ready", setStatus{Phase: v1alpha1.PhaseProvisioned})
	e.contains(e.WaitEvent(request, "BookedRoomLost").Message, "3 of 4")
	e.plan("request-job", v1alpha1.ReasonBookingEnded, "consumed", setStatus{Phase: v1alpha1.PhaseConsumed})
	e.waitReason(request, v1.BookingExpired, yes, v1.ReasonBookingConsumed)
	e.waitReason(request, v1.Provisioned, yes, v1.ReasonCapacityIsProvisioned)
	if c := e.Condition(request, v1.Failed); c.Status != "" {
		t.Errorf("got %+v", c)
	}
	e.Delete(request)
	e.waitNoSet("request-job")
}

func TestRequestsThatAreNotBooked(t *testing.T) {
	e := use(t)
	foreign := e.request("foreign", "queued.example.com", "chunk", 1, "")
	elsewhere := e.request("elsewhere", v1.ClassCheckCapacity, "chunk", 1, "processorInstance: other")
	e.contains(e.waitReason(e.request("huge", v1.ClassAtomicScaleUp, "chunk", 2147483647, ""), v1.Failed, yes, "TooManyPods"), "16384")
	e.contains(e.waitReason(e.request("typo", v1.ClassAtomicScaleUp, "chunk", 1, "ValidUntilSeconds: 10m"), v1.Failed, yes, "Invalid"), "10m")
	for _, request := range []*v1.ProvisioningRequest{foreign, elsewhere} {
		if e.Get(request); len(request.Status.Conditions) > 0 {
			t.Errorf("%s is not ours, and has conditions %+v", request.Name, request.Status.Conditions)
		}
		e.waitNoSet("request-" + request.Name)
	}
}

func TestRequestsShareTheQuotaAndComeBeforeBuffers(t *testing.T) {
	e := use(t)
	e.quota(amounts("pods", "10"), amounts("pods", "0"))
	buffer := e.buffer("spare", chunk+"replicas: 8")
	e.waitTarget(buffer, 8)
	first := e.request("first", v1.ClassAtomicScaleUp, "chunk", 7, "")
	e.waitTarget(buffer, 3)

	second := e.request("second", v1.ClassAtomicScaleUp, "chunk", 7, "")
	e.contains(e.waitReason(second, v1.Provisioned, no, v1.ReasonCapacityIsNotFound), "ResourceQuota tenant")
	e.waitNoSet("request-second")
	e.request("third", v1.ClassCheckCapacity, "chunk", 2, "")
	e.waitTarget(buffer, 1)
	e.Delete(first)
	e.waitSet("request-second")
}

func TestARequestThatComesWithItsPodsIsChargedOnce(t *testing.T) {
	e := use(t)
	consumer := sandbox.Pod("1", "1Gi")
	consumer.Annotations = map[string]string{v1.LegacyConsumeAnnotation: "job"}
	e.Pods("job", 3, consumer)
	e.quota(amounts("pods", "4"), amounts("pods", "3"))
	e.request("job", v1.ClassAtomicScaleUp, "chunk", 3, "")
	e.waitSet("request-job", count(3))
	e.contains(e.waitReason(e.request("other", v1.ClassAtomicScaleUp, "chunk", 3, ""), v1.Provisioned, no, v1.ReasonCapacityIsNotFound), "ResourceQuota tenant")
}

func TestExclusiveRequest(t *testing.T) {
	e := use(t)
	tolerant := sandbox.Pod("1", "1Gi")
	tolerant.Spec.Tolerations = []corev1.Toleration{{Key: v1alpha1.BookedTaint, Operator: corev1.TolerationOpExists}}
	e.PodTemplate("tolerant", tolerant)
	request := e.request("job", v1.ClassAtomicScaleUp, "tolerant", 2, `exclusive: "true"`)
	e.contains(e.waitReason(request, v1.Provisioned, no, "ReservationsNotAllowed"), v1alpha1.ReservationsLabel)
	e.waitNoSet("request-job")

	e.allowReservations()
	if !e.waitSet("request-job").Spec.Exclusive {
		t.Error("the set is not exclusive")
	}
	e.plan("request-job", v1alpha1.ReasonFits, "2 of 2 ready", setStatus{Phase: v1alpha1.PhaseProvisioned, NodeLabel: "abc"})
	e.waitReason(request, v1.Provisioned, yes, v1.ReasonCapacityIsFound)
	e.Must(sandboxtest.Equal(request.Status.ProvisioningClassDetails[v1.DetailBooking], "abc"))

	intolerant := e.request("intolerant", v1.ClassAtomicScaleUp, "chunk", 2, `exclusive: "true"`)
	e.contains(e.waitReason(intolerant, v1.Provisioned, no, "TolerationMissing"), v1alpha1.BookedTaint)
}

func TestOldRequestsOfOurClassesAreDeleted(t *testing.T) {
	e := use(t)
	consumer := sandbox.Pod("1", "1Gi")
	consumer.Annotations = map[string]string{v1.LegacyConsumeAnnotation: "running"}
	e.Pods("job", 1, consumer)
	ended := func(name, class string, age time.Duration) *v1.ProvisioningRequest {
		request := e.request(name, class, "chunk", 1, "")
		at := metav1.NewTime(time.Now().Add(-age))
		e.Eventually("the status to be written", func() error {
			e.Get(request)
			request.Status.Conditions = []metav1.Condition{
				{Type: v1.Provisioned, Status: yes, Reason: v1.ReasonCapacityIsFound, LastTransitionTime: at},
				{Type: v1.BookingExpired, Status: yes, Reason: v1.ReasonBookingTimeExpired, LastTransitionTime: at},
			}
			return e.Client.Status().Update(e.Ctx, request)
		})
		return request
	}
	const day = 24 * time.Hour
	kept := []*v1.ProvisioningRequest{
		ended("foreign", "queued.example.com", 8*day), ended("recent", v1.ClassCheckCapacity, 6*day), ended("running", v1.ClassCheckCapacity, 8*day),
	}
	e.waitGone(ended("old", v1.ClassCheckCapacity, 8*day))
	for _, request := range kept {
		e.Get(request)
	}
}

func TestPodGroupBecomesOneBooking(t *testing.T) {
	e := use(t)
	// The CRD admits this amount, which no Go client can read.
	e.Apply("---\n" + manifest(podgroup.SchemeGroupVersion.String(), "PodGroup", "train", `minMember: 3, minResources: {cpu: "1e1.5"}`))
	member := func(cpu string) corev1.PodTemplateSpec {
		template := sandbox.Pod(cpu, "1Gi")
		template.Labels = map[string]string{podgroup.PodGroupLabel: "train"}
		return template
	}
	pods := append(e.Pods("driver", 1, member("1")), e.Pods("worker", 2, member("4"))...)
	first := e.waitSet("podgroup-train")
	if sets := first.Spec.PodSets; first.Spec.Mode != v1alpha1.ModeAtomic || len(sets) != 2 || sets[0].Count+sets[1].Count != 3 {
		t.Fatalf("got %+v", first.Spec)
	}

	e.plan("podgroup-train", v1alpha1.ReasonBookingEnded, "expired", setStatus{Phase: v1alpha1.PhaseExpired})
	e.waitSet("podgroup-train", func(set *v1alpha1.VirtualPodSet) error { return sandboxtest.Equal(set.UID != first.UID, true) })
	e.Delete(pods[0])
	e.waitNoSet("podgroup-train")

	huge := &podgroup.PodGroup{ObjectMeta: named("huge"), Spec: podgroup.PodGroupSpec{MinMember: 20000}}
	e.Create(huge)
	e.WaitEvent(huge, "TooManyPods")
}

func TestOlderRequestVersionAndImmutability(t *testing.T) {
	e := use(t)
	apply := func(pods int) error {
		return e.Sandbox.Apply(e.Ctx, e.Namespace, []byte("---\n"+manifest(v1beta1.GroupVersion.String(), "ProvisioningRequest", "job",
			requestSpec(v1.ClassCheckCapacity, "chunk", pods, `noRetry: "true"`))))
	}
	e.Must(apply(3))
	if spec := e.waitSet("request-job", count(3)).Spec; spec.Mode != v1alpha1.ModeCheck || !spec.NoRetry {
		t.Errorf("got %+v", spec)
	}
	e.contains(fmt.Sprint(apply(4)), "immutable")
}
