package planner_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

func TestAPauseStopsEverythingAndUndoesDrains(t *testing.T) {
	w := world.New(t)
	w.TimersElapsed, w.Settings.Budgets = true, []config.Budget{{Nodes: 1}}
	w.Group("a", node4, 3, 10)
	w.Pods(1, pod("web", "1").On("a-0"))
	w.Pods(1, pod("web", "1").On("a-1"))
	w.Pods(1, pod("web", "2500m").On("a-2"))
	w.Shrink(w.Plan())
	wantEqual(t, "drains", len(w.Leaving), 1)

	w.Settings.Paused = true
	w.Group("empty", node4, 1, 10)
	w.Group("large", node4.Allocatable("64", "64Gi"), 0, 10)
	w.Pods(1, pod("huge", "32"))
	p := w.Plan()
	wantNothingBought(t, p)
	wantRemovals(t, p)
	wantKept(t, p, "empty-0", plan.ReasonPaused)
	wantText(t, p.Demand[0].Message, "paused")
	wantEqual(t, "why the drain stops", p.Drains[0].Stuck, plan.MessagePaused)
	w.Shrink(p)
	wantEqual(t, "drains", len(w.Leaving), 0)

	w.Settings.Paused = false
	wantScaleUps(t, w.Plan(), "large 0->1")
}

func TestTheCostLimitCapsTheBill(t *testing.T) {
	for name, c := range map[string]struct {
		most, committed float64
		want            string
	}{
		"exactly at the cap":            {0.576, 0, "a 1->3"},
		"just under it":                 {0.575, 0, "a 1->2"},
		"already over it":               {0.1, 0, ""},
		"paid for, and over the cap":    {0.1, 4, "a 1->4"},
		"paid for, and then list price": {0.8, 4, "a 1->6"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Settings.Limits.MaxCostPerHour = &c.most
			g := w.Group("a", node4, 1, 20)
			if g.Price = 0.192; c.committed > 0 {
				w.Commitments = []*nodegroup.Commitment{{Size: c.committed, Price: 0.4}}
				g.Covers = []nodegroup.Cover{{Commitment: w.Commitments[0], Units: 1}}
			}
			w.Pods(10, pod("web", "3"))
			p := w.Step()
			wantScaleUps(t, p, c.want)
			wantEqual(t, "the reason", p.Demand[0].Reason, v1alpha1.ReasonLimitReached)
			wantText(t, p.Demand[0].Message, "maxCostPerHour")
			wantScaleUps(t, w.Step(), "")
		})
	}
}

func TestAnEmptyNodeMakesWayUnderTheCostLimit(t *testing.T) {
	w := world.New(t)
	w.Settings.Limits.MaxCostPerHour = new(3.0)
	w.Group("small", node4, 1, 5).Price = 1
	w.Group("large", node4.Allocatable("64", "64Gi"), 0, 5).Price = 2.5
	w.Pods(1, pod("huge", "32"))
	p := w.Step()
	wantScaleUps(t, p, "")
	wantEqual(t, "the cause", p.Removals[0].Cause, plan.CauseLimit)
	w.Remove("small-0")
	wantScaleUps(t, w.Step(), "large 0->1")
}

func TestADeadlineEndsTheWaitForJobsAndDoNotDisrupt(t *testing.T) {
	annotate := func(key string) func(*world.World) {
		return func(w *world.World) {
			w.EditNode("a-0", func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, key, "true") })
		}
	}
	protected := pod("web", "1").Annotation(nodestate.DoNotDisruptAnnotation, "true").On("a-0")
	for name, c := range map[string]struct {
		pin           func(*world.World)
		before, after string
	}{
		"a Job":               {func(w *world.World) { w.Pods(1, pod("etl", "1").OwnedBy("Job", "etl").On("a-0")) }, plan.KeptRunningJob, ""},
		"a pod's annotation":  {func(w *world.World) { w.Pods(1, protected) }, plan.KeptDoNotDisrupt, ""},
		"a node's annotation": {annotate(nodestate.DoNotDisruptAnnotation), plan.KeptAnnotation, ""},
		"scale-down-disabled": {annotate(nodestate.ScaleDownDisabledAnnotation), plan.KeptAnnotation, plan.KeptAnnotation},
		"a PodDisruptionBudget": {func(w *world.World) {
			w.Pods(1, protected)
			w.PDBs = append(w.PDBs, noDisruptionOf("web"))
		}, plan.KeptDoNotDisrupt, plan.KeptPDB},
	} {
		t.Run(name, func(t *testing.T) {
			w := renewing(t, 1)
			w.Settings.Renewal.Deadline = time.Hour
			w.Group("a", node4, 2, 10)
			c.pin(w)
			request(w, "a-0")
			due := w.Now
			wantEqual(t, "the reason at first", w.Plan().Renewals[0].Reason, c.before)
			w.Now = due.Add(time.Hour - time.Second)
			p := w.Plan()
			wantEqual(t, "the reason just before", p.Renewals[0].Reason, c.before)
			wantEqual(t, "the next pass", p.Wake, due.Add(time.Hour))

			w.Restart()
			w.Now, w.DueSince = due.Add(time.Hour), map[string]time.Time{"a-0": p.Renewals[0].Since}
			wantEqual(t, "the reason at the deadline", w.Plan().Renewals[0].Reason, c.after)
		})
	}
}

func noDisruptionOf(app string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod(app, "1").Obj().Namespace, Name: app},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: builders.App(app), MaxUnavailable: new(intstr.FromInt32(0))},
	}
}

func TestABudgetHoldsBackOnlyItsCauses(t *testing.T) {
	for cause, want := range map[plan.Cause]plan.Cause{plan.CauseRequested: plan.CauseUnderutilized, plan.CauseUnderutilized: plan.CauseRequested} {
		w := world.New(t)
		w.TimersElapsed, w.Settings.Budgets = true, []config.Budget{{Nodes: 5}, {Causes: []string{string(cause)}}}
		w.Group("a", node4, 3, 10)
		w.Pods(1, pod("web", "2100m").On("a-0"))
		w.Pods(3, pod("web", "700m").On("a-1"))
		w.Pods(1, pod("web", "100m").On("a-2"))
		request(w, "a-1")
		p := w.Plan()
		if len(p.Removals) != 1 || p.Removals[0].Cause != want {
			t.Errorf("with no drain allowed for %s, got %+v and kept %+v", cause, p.Removals, p.Kept)
		}
	}
}

func TestABudgetForOneCauseHoldsNoOtherBack(t *testing.T) {
	w := world.New(t)
	w.Settings.Consolidation.Delete = true
	w.Settings.Budgets = []config.Budget{{Nodes: 1}, {Nodes: 0, Causes: []string{string(plan.CauseConsolidated)}}}
	w.Group("a", node4, 2, 5)
	w.Pods(1, pod("api", "2500m").On("a-0"))
	w.Pods(3, pod("web", "200m").On("a-1"))
	wantEqual(t, "history", run(w, time.Hour, func(*plan.Plan) {}), history{removed: 1, evictions: 3})
}
