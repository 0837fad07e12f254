package demand

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "headroom.dev/headroom/apis/autoscaling/v1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

func withPolicy(t *testing.T, spec string) *world {
	w := newWorld(t)
	w.buffer(chunk + "replicas: 0")
	w.policy(spec)
	return w
}

func (w *world) source() string { return w.Policies[0].Status.Source }

func (w *world) bootsIn(seconds int32) { w.resolve().set().Status.BootSeconds = seconds }

func TestTargetRisesAtOnceAndFallsAfterTheWindow(t *testing.T) {
	w := withPolicy(t, "replicas: 10")
	w.wantCount(10)
	want(t, "source", w.source(), "replicas")
	want(t, "wakes while steady", w.Next.IsZero(), true)

	w.after(time.Hour).policy("replicas: 6")
	w.wantCount(10)
	want(t, "source", w.source(), "stabilizationWindow")
	want(t, "wake", w.Next.Sub(w.in.Now), 5*time.Minute)
	w.after(2 * time.Minute).policy("replicas: 0")
	w.wantCount(10)
	w.after(3*time.Minute - time.Second).wantCount(10)
	w.after(time.Second).wantCount(6)

	w.buffer(chunk + "replicas: 0, limits: {cpu: 2}")
	w.wantCount(4)
	w.after(2 * time.Minute).wantCount(0)
	want(t, "peaks at rest", len(w.Policies[0].Status.Peaks), 0)
}

func TestStabilizationNeverFallsEarlyAndStaysSmall(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	t.Run("random", func(t *testing.T) { stabilize(t, func() int32 { return random.Int32N(12) - 7 }) })
	t.Run("steady", func(t *testing.T) { stabilize(t, func() int32 { return -1 }) })
}

func stabilize(t *testing.T, step func() int32) {
	w := withPolicy(t, "")
	var values []int32
	value := int32(300)
	for range 400 {
		value = max(value+step(), 0)
		values = append(values, value)
		w.after(10 * time.Second).policy(fmt.Sprint("replicas: ", value))
		got := w.resolve().Buffers[0].Target()
		// Merged samples may hold a peak for up to a second window.
		least, most := slices.Max(values[max(len(values)-31, 0):]), slices.Max(values[max(len(values)-62, 0):])
		if peaks := len(w.Policies[0].Status.Peaks); got < least || got > most || peaks > maxSamples {
			t.Fatalf("step %d: got %d with %d peaks, want %d to %d", len(values), got, peaks, least, most)
		}
	}
}

func TestTheWindowNeverAddsRoom(t *testing.T) {
	const large = "template: {spec: {containers: [{name: c, resources: {requests: {cpu: 5, memory: 1Gi}}}]}}"
	w := withPolicy(t, "replicas: 100")
	w.wantCount(100)
	w.put("PodTemplate", "chunk", large)
	w.policy("replicas: 2")
	w.wantCount(10)
	w.after(time.Minute).wantCount(10)
	w.after(4 * time.Minute).wantCount(2)

	w = withPolicy(t, "")
	w.buffer(chunk + "replicas: 100")
	w.after(time.Second).put("CapacityBuffer", "other", "spec: {"+chunk+"replicas: 1}")
	w.resolve().put("BufferPolicy", "policy", "spec: {bufferRef: {name: other}}")
	want(t, "target of the policy's new buffer", w.resolve().Buffers[1].Target(), 1)
}

func TestThePlannersSizeIsHeldAndCapped(t *testing.T) {
	w := withPolicy(t, "proportional: {percent: 20}")
	w.put("ResourceQuota", "tenant", "spec: {hard: {pods: 30}}")
	w.wantCount(0)
	want(t, "cap", *w.set().Spec.MaxCount, 30)
	sized := func(n int32) {
		w.set().Status = v1alpha1.VirtualPodSetStatus{ObservedGeneration: w.set().Generation, Sized: n, SizedBy: "proportional"}
	}
	sized(8)
	w.wantCount(8)
	want(t, "source", w.source(), "proportional")
	sized(3)
	w.wantCount(8)
	w.after(5 * time.Minute).wantCount(3)
	sized(50)
	w.wantCount(30)
	want(t, "limited", w.Buffers[0].Limited, "30 of 50 chunks are allowed by ResourceQuota tenant (pods)")

	// A count of small chunks says nothing of large ones.
	w.put("PodTemplate", "chunk", "template: {spec: {containers: [{name: c, resources: {requests: {cpu: 5}}}]}}")
	w.wantCount(0)
	w.wantCount(0)
	sized(5)
	w.wantCount(5)
}

func TestThePlannerCannotRaiseSeveralBuffersPastTheQuota(t *testing.T) {
	w := withPolicy(t, "proportional: {percent: 20}")
	w.put("ResourceQuota", "tenant", "spec: {hard: {pods: 30}}")
	w.after(time.Second).put("CapacityBuffer", "younger", "spec: {"+chunk+"replicas: 10}")
	w.put("BufferPolicy", "younger", "spec: {bufferRef: {name: younger}, proportional: {percent: 20}}")
	caps := func() string { return fmt.Sprint(*w.resolve().Sets[0].Spec.MaxCount, *w.Sets[1].Spec.MaxCount) }
	want(t, "caps", caps(), "10 20")
	generation := w.Sets[0].Generation
	want(t, "generation at rest", w.resolve().Sets[0].Generation, generation)

	w.Sets[0].Status = v1alpha1.VirtualPodSetStatus{ObservedGeneration: generation, Sized: 25, SizedBy: "proportional"}
	want(t, "caps once the older needs more", caps(), "25 5")
}

func TestFollowHPAStep(t *testing.T) {
	const both = "policies: [{type: Pods, value: 2, periodSeconds: 60}, {type: Percent, value: 50, periodSeconds: 60}]"
	for name, c := range map[string]struct {
		current     int
		hpa, follow string
		want        int32
	}{
		"no behavior goes to four":        {1, "maxReplicas: 99", "", 3},
		"no behavior doubles":             {10, "maxReplicas: 99", "", 10},
		"default behavior adds four":      {1, "maxReplicas: 99, behavior: {scaleDown: {}}", "", 4},
		"largest policy":                  {9, "maxReplicas: 99, behavior: {scaleUp: {" + both + "}}", "", 5},
		"smallest policy":                 {9, "maxReplicas: 99, behavior: {scaleUp: {selectPolicy: Min, " + both + "}}", "", 2},
		"disabled":                        {9, "maxReplicas: 99, behavior: {scaleUp: {selectPolicy: Disabled}}", "", 0},
		"never past maxReplicas":          {8, "maxReplicas: 10", "", 2},
		"already past maxReplicas":        {12, "maxReplicas: 10", "", 0},
		"below minReplicas":               {1, "minReplicas: 20, maxReplicas: 99", "", 19},
		"capped":                          {10, "maxReplicas: 99", "max: 6", 6},
		"switched off by scaling to 0":    {0, "maxReplicas: 99", "", 0},
		"scaled to 0 by the HPA itself":   {0, "minReplicas: 0, maxReplicas: 99", "", 4},
		"a step past the limit on chunks": {2000000, "maxReplicas: 2147483647", "", v1alpha1.MaxSpareChunks},
	} {
		t.Run(name, func(t *testing.T) {
			w := withPolicy(t, "followHPA: {name: web, "+c.follow+"}")
			w.deployment(c.current)
			w.hpa(c.hpa)
			w.wantCount(c.want)
		})
	}
}

func (w *world) hpa(spec string) {
	w.put("HorizontalPodAutoscaler", "web", "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, "+spec+"}")
}

func TestFollowHPAProjectsGrowthOverABoot(t *testing.T) {
	w := withPolicy(t, "followHPA: {name: web}")
	w.hpa("maxReplicas: 100, behavior: {scaleUp: {policies: [{type: Pods, value: 4, periodSeconds: 60}]}}")
	w.deployment(10)
	w.bootsIn(360)
	w.wantCount(4)
	w.after(time.Minute).deployment(14)
	w.wantCount(12)
	w.after(time.Minute).deployment(18)
	w.wantCount(24) // 8 pods in 2 minutes, over 6.
	w.after(2 * time.Minute).wantCount(24)
	w.after(5 * time.Minute).wantCount(4)

	w.deployment(97)
	w.wantCount(3) // What the window holds is never past maxReplicas either.
}

func TestFollowingAnotherWorkloadIsNoGrowth(t *testing.T) {
	const slow = "maxReplicas: 999, behavior: {scaleUp: {policies: [{type: Pods, value: 4, periodSeconds: 60}]}}"
	w := withPolicy(t, "followHPA: {name: web}")
	w.hpa(slow)
	w.deployment(2)
	w.wantCount(4)
	w.put("Deployment", "api", "spec: {replicas: 100}")
	w.put("HorizontalPodAutoscaler", "api", "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}, "+slow+"}")
	w.policy("followHPA: {name: api}")
	w.wantCount(4)
}

func TestSchedules(t *testing.T) {
	type step struct {
		at   string
		want int32
		next string
	}
	// A boot of 6 minutes gives a lead of 6m38s.
	for name, c := range map[string]struct {
		schedules string
		steps     []step
	}{
		"weekdays": {`{cron: "0 8 * * 1-5", duration: 10h, replicas: 8}`, []step{
			{"2027-01-08T07:53:21Z", 0, "2027-01-08T07:53:22Z"},
			{"2027-01-08T07:53:22Z", 8, "2027-01-08T18:00:00Z"},
			{"2027-01-08T17:59:59Z", 8, "2027-01-08T18:00:00Z"},
			{"2027-01-08T18:00:00Z", 0, "2027-01-11T07:53:22Z"},
		}},
		"across midnight": {`{cron: "0 22 * * 5", duration: 4h, timeZone: Asia/Tokyo, replicas: 3}`, []step{
			{"2027-01-09T01:00:00+09:00", 3, "2027-01-09T02:00:00+09:00"},
			{"2027-01-09T02:00:00+09:00", 0, "2027-01-15T21:53:22+09:00"},
		}},
		"the same local hour after clocks go forward": {`{cron: "0 8 * * *", duration: 1h, timeZone: Europe/Berlin, replicas: 2}`, []step{
			{"2027-03-27T12:00:00+01:00", 0, "2027-03-28T07:53:22+02:00"},
		}},
		"the same local hour after clocks go back": {`{cron: "0 8 * * *", duration: 1h, timeZone: Europe/Berlin, replicas: 2}`, []step{
			{"2027-10-30T12:00:00+02:00", 0, "2027-10-31T07:53:22+01:00"},
		}},
		"a start in the skipped hour": {`{cron: "30 2 * * *", duration: 1h, timeZone: America/New_York, replicas: 2}`, []step{
			{"2027-03-13T12:00:00-05:00", 0, "2027-03-14T01:53:22-05:00"},
			{"2027-03-14T03:30:00-04:00", 2, "2027-03-14T04:00:00-04:00"},
			{"2027-03-14T04:00:00-04:00", 0, "2027-03-15T02:23:22-04:00"},
		}},
		"a start in the repeated hour": {`{cron: "30 1 * * *", duration: 1h, timeZone: America/New_York, replicas: 2}`, []step{
			{"2027-11-07T01:30:00-04:00", 2, "2027-11-07T02:30:00-05:00"},
		}},
		"the largest of two": {`{cron: "@daily", duration: 12h, replicas: 5}, {cron: "0 6 * * *", duration: 10h, replicas: 2}`, []step{
			{"2027-01-08T01:00:00Z", 5, "2027-01-08T12:00:00Z"},
			{"2027-01-08T12:00:00Z", 2, "2027-01-08T16:00:00Z"},
		}},
		"always open": {`{cron: "* * * * *", duration: 1h, replicas: 1}`, []step{{"2027-01-08T01:00:00Z", 1, ""}}},
	} {
		t.Run(name, func(t *testing.T) {
			w := withPolicy(t, "schedules: ["+c.schedules+"]")
			w.bootsIn(360)
			for _, s := range c.steps {
				w.at(s.at).wantCount(s.want)
				change := w.Policies[0].Status.NextChange
				if s.next == "" {
					want(t, "next change", change, nil)
					continue
				}
				next := w.at(s.next).in.Now.UTC()
				want(t, "next change after "+s.at, change.Time.UTC(), next)
				want(t, "wake after "+s.at, w.Next.UTC(), next)
			}
		})
	}
}

func TestALiveScheduleWaitsForTheBootTime(t *testing.T) {
	const soon = `schedules: [{cron: "3 12 * * *", duration: 1h, replicas: 4}]`
	withPolicy(t, soon).wantCount(4)

	w := withPolicy(t, soon)
	w.in.Live = dryRun(func(pod *corev1.Pod) (*corev1.Pod, error) { return pod, nil })
	w.wantCount(0)
	w.set().Status.ObservedGeneration = 1
	w.wantCount(4)
}

func TestABadPartLeavesTheRestInForce(t *testing.T) {
	for spec, c := range map[string]struct{ reason, says string }{
		`schedules: [{cron: "0 0 30 2 *", duration: 1h, replicas: 9}]`:                 {reasonInvalidSchedule, "never comes"},
		`schedules: [{cron: "TZ=UTC", duration: 1h, replicas: 9}]`:                     {reasonInvalidSchedule, "timeZone"},
		`schedules: [{cron: "@every 1h", duration: 1h, replicas: 9}]`:                  {reasonInvalidSchedule, "five fields"},
		`schedules: [{cron: "* * * * *", duration: 1h, timeZone: Local, replicas: 9}]`: {reasonInvalidSchedule, "IANA"},
		`schedules: [{cron: "* * * * *", duration: 0s, replicas: 9}]`:                  {reasonInvalidSchedule, "duration"},
		`followHPA: {name: absent}`:                                                    {reasonHPANotFound, "absent"},
		`spreadOver: "not a key"`:                                                      {reasonInvalid, "spreadOver"},
		`reservedFor: {matchExpressions: [{key: a, operator: Near}]}`:                  {reasonInvalid, "reservedFor"},
	} {
		w := withPolicy(t, "replicas: 2, "+spec)
		w.allowReservations()
		w.wantSkipped(c.reason, c.says)
		w.wantCount(2)
	}
}

func TestOneShot(t *testing.T) {
	const oneShot = `replicas: 6, reservedFor: {matchLabels: {app: web}}, refill: Never, deadline: "2027-02-01T00:00:00Z"`
	w := withPolicy(t, oneShot)
	w.allowReservations()
	w.put("ResourceQuota", "tenant", "spec: {hard: {pods: 6}}\nstatus: {used: {pods: 0}}")
	w.wantCount(6)
	first := w.set()
	want(t, "one-shot with a deadline", first.Spec.OneShot && first.Spec.Deadline != nil, true)

	// Four of its pods are bound and two more are on their way.
	first.Status.Consumers = []v1alpha1.Consumers{{Pods: []string{"a", "b", "c", "d"}}}
	w.put("ResourceQuota", "tenant", "spec: {hard: {pods: 6}}\nstatus: {used: {pods: 6}}")
	w.wantCount(6)
	want(t, "target", w.Buffers[0].Target(), 2)

	template := w.objects["PodTemplate/chunk"]
	delete(w.objects, "PodTemplate/chunk")
	want(t, "set while the template is missing", w.resolve().set().UID, first.UID)
	w.objects["PodTemplate/chunk"] = template

	w.set().Status.Phase = v1alpha1.PhaseConsumed
	want(t, "target once fulfilled", w.resolve().Buffers[0].Target(), 0)

	delete(w.objects, "BufferPolicy/policy")
	delete(w.objects, "ResourceQuota/tenant")
	w.policy(oneShot)
	want(t, "target of a new policy", w.resolve().Buffers[0].Target(), 6)
}

const once = "reservedFor: {matchLabels: {app: web}}, refill: Never"

func withOneShot(t *testing.T, chunks int32, quota string) *world {
	w := withPolicy(t, fmt.Sprintf("replicas: %d, %s", chunks, once))
	w.allowReservations()
	w.put("ResourceQuota", "tenant", "spec: {hard: {"+quota+"}}")
	w.wantCount(chunks)
	return w
}

func TestAOneShotKeepsItsQuotaAndNoMore(t *testing.T) {
	t.Run("its chunks grow", func(t *testing.T) {
		w := withOneShot(t, 8, "requests.cpu: 4")
		w.put("PodTemplate", "chunk", "template: {spec: {containers: [{name: c, resources: {requests: {cpu: 2}}}]}}")
		w.wantCount(2)
		w.put("PodTemplate", "chunk", "template: {spec: {containers: [{name: c, resources: {requests: {memory: 9Gi}}}]}}")
		w.wantCount(0)
	})
	t.Run("a request comes", func(t *testing.T) {
		w := withOneShot(t, 8, "pods: 10")
		w.request(v1.ClassAtomicScaleUp, "chunk", "")
		w.wantSkipped(ReasonQuotaExceeded, "tenant")
		w.wantCount(8)
	})
	t.Run("an older buffer grows", func(t *testing.T) {
		w := withOneShot(t, 8, "pods: 10")
		w.after(-time.Hour).put("CapacityBuffer", "older", "spec: {"+chunk+"replicas: 10}")
		w.after(time.Hour).resolve()
		want(t, "targets", fmt.Sprint(w.Buffers[0].Target(), w.Buffers[1].Target()), "2 8")
	})
}

func TestAOneShotLosesTheNamespaceLabel(t *testing.T) {
	w := withOneShot(t, 6, "")
	w.set().Status.Phase = v1alpha1.PhaseConsumed
	delete(w.objects, "Namespace/team")
	want(t, "target of one that was used up", w.resolve().Buffers[0].Target(), 0)

	w = withOneShot(t, 6, "")
	delete(w.objects, "PodTemplate/chunk")
	delete(w.objects, "Namespace/team")
	want(t, "sets of one whose template is missing", len(w.resolve().Sets), 0)
}
