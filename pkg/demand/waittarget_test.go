package demand

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/demand/forecast"
)

const target99 = `waitTarget: {percent: "99", max: 50}`

func withTarget(t *testing.T, policySpec string) *world {
	w := newWorld(t)
	w.deployment(40)
	w.buffer(web + "replicas: 0")
	w.policy(policySpec)
	return w
}

// create adds pods now, of which some wait for two minutes, and resolves once they can be counted.
func (w *world) create(pods, waiting int) {
	arrivals := make([]Arrival, pods)
	for i := range arrivals {
		// Any pod may be refused for a moment.
		arrivals[i] = Arrival{Created: w.in.Now.Add(time.Second), Refused: true, Bound: w.in.Now.Add(3 * time.Second)}
		if i < waiting {
			arrivals[i].Bound = w.in.Now.Add(2 * time.Minute)
		}
	}
	w.in.Arrivals = func(string, labels.Selector) []Arrival { return arrivals }
	w.after(2 * time.Minute).resolve().after(time.Minute).resolve()
}

func (w *world) targetStatus() *v1alpha1.WaitTargetStatus { return w.Policies[0].Status.WaitTarget }

func (w *world) wantTargetMet(status metav1.ConditionStatus, reason, says string) {
	w.t.Helper()
	c := meta.FindStatusCondition(w.resolve().Policies[0].Status.Conditions, v1alpha1.ConditionTargetMet)
	if c == nil || c.Status != status || c.Reason != reason || !strings.Contains(c.Message, says) {
		w.t.Errorf("got %+v, want %s for reason %s, saying %q", c, status, reason, says)
	}
}

// seed is three days of a workload that goes between 40 and 46 pods every hour, and ended a month ago.
func (w *world) seed() string {
	settings := forecast.Settings{Percent: 99, Max: 50, Boot: AssumedBootTime, Zone: time.UTC}
	start := w.in.Now.AddDate(0, 0, -30)
	model := forecast.New(start, 40, settings)
	for hour := range 72 {
		model.Advance(start.Add(time.Duration(hour)*time.Hour), 40+6*int32(hour%2), settings)
	}
	return `waitTarget: {percent: "99", max: 50, seed: "` + base64.StdEncoding.EncodeToString(model.Encode()) + `"}`
}

func TestWaitTargetMeasuresTheShareThatWaited(t *testing.T) {
	w := withTarget(t, target99)
	w.wantCount(10)
	want(t, "source", w.source(), "waitTarget")
	want(t, "shareable", w.set().Spec.Shareable, 10)
	w.wantTargetMet(metav1.ConditionUnknown, "Learning", "too little history")

	w.policy(w.seed())
	w.wantTargetMet(metav1.ConditionUnknown, "NoNewPods", "")
	w.create(200, 2)
	w.wantTargetMet(metav1.ConditionTrue, "Met", "99% of the last week's 200 new pods")
	w.create(100, 2)
	w.wantTargetMet(metav1.ConditionFalse, "RisesNotForeseen", "98.666% of the last week's 300 new pods")
	want(t, "measured", w.targetStatus().MeasuredPercent, "98.666")
	w.after(8*24*time.Hour).wantTargetMet(metav1.ConditionUnknown, "NoNewPods", "")

	w.policy("")
	want(t, "status without a waitTarget", w.resolve().targetStatus(), nil)
}

func TestTargetMetNamesTheLimitBehindAMiss(t *testing.T) {
	for reason, c := range map[string]struct {
		limit func(*world)
		says  string
	}{
		"MaxReached":          {func(w *world) { w.policy(`waitTarget: {percent: "99", max: 3}`) }, "waitTarget.max allows 3"},
		"BufferLimitsReached": {func(w *world) { w.buffer(web + "replicas: 0, limits: {cpu: 1}") }, "limits allow 2"},
		"QuotaExceeded": {func(w *world) {
			w.put("ResourceQuota", "tenant", `spec: {hard: {pods: "4"}}`)
		}, "tenant"},
		"GroupAtMaximum": {func(w *world) {
			w.resolve().set().Status = v1alpha1.VirtualPodSetStatus{Unplaced: 4, Conditions: []metav1.Condition{
				{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonGroupAtMaximum, Message: "workers is at its maximum"},
			}}
		}, "workers is at its maximum"},
	} {
		t.Run(reason, func(t *testing.T) {
			w := withTarget(t, target99)
			c.limit(w)
			w.resolve().create(20, 5)
			w.wantTargetMet(metav1.ConditionFalse, reason, c.says)
		})
	}
}

func TestHistoryIsStoredAtMostOnceAMinuteAndHourlyAtRest(t *testing.T) {
	w := withTarget(t, target99).resolve()
	writes := func(steps int, each time.Duration, change func(step int)) (n int) {
		for step := range steps {
			before := Fingerprint(w.targetStatus())
			change(step)
			if Fingerprint(w.after(each).resolve().targetStatus()) != before {
				n++
			}
		}
		return n
	}
	want(t, "writes in three hours at rest", writes(180, time.Minute, func(int) {}), 3)
	want(t, "writes in ten busy minutes", writes(60, 10*time.Second, func(step int) { w.deployment(41 + step) }), 10)
}

func TestHistoryOutlastsAProblemButNotItsWorkload(t *testing.T) {
	w := withTarget(t, target99).resolve()
	w.create(10, 0)
	delete(w.objects, "Deployment/web")
	w.wantTargetMet(metav1.ConditionUnknown, "NotInForce", "")
	w.deployment(40)
	want(t, "days after the workload is back", len(w.resolve().targetStatus().Days), 1)

	w.put("Deployment", "api", "spec: {selector: {matchLabels: {app: api}}, template: {spec: {"+containers+"}}}")
	w.buffer("scalableRef: {kind: Deployment, name: api}")
	want(t, "days of another workload", len(w.resolve().targetStatus().Days), 0)
}

func TestWaitTargetReportsWhatItCannotUse(t *testing.T) {
	withPolicy(t, target99).wantSkipped("Invalid", "scalableRef")
	for field, says := range map[string]string{"timeZone: Mars/Olympus": "Mars/Olympus", "seed: AAAA": "the seed is not used"} {
		w := withTarget(t, `waitTarget: {percent: "99", max: 50, `+field+"}")
		w.wantSkipped("Invalid", says)
		w.wantCount(10)
	}
}

func TestRoomThatARolloutHasBorrowedIsNotLimited(t *testing.T) {
	for reason, limited := range map[string]bool{v1alpha1.ReasonDelayed: false, v1alpha1.ReasonGroupAtMaximum: true} {
		set := &v1alpha1.VirtualPodSet{Status: v1alpha1.VirtualPodSetStatus{
			Unplaced: 1, Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: reason}},
		}}
		if got := LimitOn(set); (got != nil) != limited {
			t.Errorf("%s: got the limit %v", reason, got)
		}
	}
}
