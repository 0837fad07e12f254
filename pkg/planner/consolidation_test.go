package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/world"
)

// history is what carrying out plans has done.
type history struct{ bought, removed, evictions int }

func (h *history) add(p *plan.Plan) {
	for _, up := range p.ScaleUps {
		h.bought += up.To - up.From
	}
	for _, removal := range p.Removals {
		h.removed, h.evictions = h.removed+1, h.evictions+len(removal.Evictions)
	}
}

// run carries out plans, with the default scheduler placing the pods: a minute after a change, when
// the last plan asked, and at least hourly. check sees each plan before it is carried out.
func run(w *world.World, duration time.Duration, check func(*plan.Plan)) history {
	var h history
	for end := w.Now.Add(duration); w.Now.Before(end); {
		p, pending := w.Step(), len(w.Model.PendingClasses())
		check(p)
		h.add(p)
		joining := slices.ContainsFunc(w.Groups, func(g *nodegroup.Group) bool { return g.Ordered > 0 })
		w.JoinAll()
		again := w.Shrink(p)
		w.Schedule()
		switch {
		case again:
			w.Now = w.Now.Add(time.Second)
		case joining || pending != len(w.Model.PendingClasses()):
			w.Now = w.Now.Add(time.Minute)
		case !p.Wake.IsZero():
			w.Now = p.Wake
		default:
			w.Now = w.Now.Add(time.Hour)
		}
	}
	return h
}

// fortyNodes holds 112 pods of half a CPU, which is 14 nodes' worth.
func fortyNodes(t *testing.T) (*world.World, *nodegroup.Group) {
	w := world.New(t)
	w.Settings.Consolidation.Delete = true
	g := w.Group("a", node4, 40, 50)
	g.Price = 0.192
	for i := range 112 {
		w.Pods(1, pod(fmt.Sprint("app", i%7), "500m").Named(fmt.Sprint("pod", i)).On(fmt.Sprint("a-", i%40)))
	}
	w.PDBs = []*policyv1.PodDisruptionBudget{pdb("app0", 1)}
	return w, g
}

// withinBudgets fails on a plan that drains too many nodes, or starts two removals of pods of the
// guarded app. The nodes of one swap are one removal, whose evictions the API paces.
func withinBudgets(t *testing.T, w *world.World) func(*plan.Plan) {
	return func(p *plan.Plan) {
		drains, guarded := 0, 0
		for _, removal := range p.Removals {
			drains += min(len(removal.Evictions), 1)
			if removal.Cause != plan.CauseReplaced && slices.ContainsFunc(removal.Evictions, func(pod *corev1.Pod) bool { return pod.Labels["app"] == "app0" }) {
				guarded++
			}
		}
		if allowed := (len(w.Model.Nodes()) + 9) / 10; drains > allowed || guarded > 1 {
			t.Fatalf("%d drains at once, %d of them under the PDB; %d and 1 are allowed", drains, guarded, allowed)
		}
	}
}

func wantQuietDay(t *testing.T, w *world.World) {
	t.Helper()
	wantEqual(t, "a day of constant demand", run(w, 24*time.Hour, func(*plan.Plan) {}), history{})
}

func TestDeleteEndsAtTheFewestNodesAndStays(t *testing.T) {
	w, g := fortyNodes(t)
	h := run(w, 4*time.Hour, withinBudgets(t, w))
	wantEqual(t, "nodes", g.Replicas, 14)
	wantEqual(t, "bought", h.bought, 0)
	wantEqual(t, "pods without a node", w.Schedule(), 0)
	t.Logf("%d evictions of 112 pods", h.evictions)
	wantQuietDay(t, w)
}

func TestOnlyConsolidationRemovesNodesAboveTheThreshold(t *testing.T) {
	for on, want := range map[bool]int{false: 8, true: 5} {
		w := world.New(t)
		w.Settings.Consolidation.Delete = on
		g := w.Group("a", node4, 8, 10)
		for i := range 8 {
			w.Pods(5, pod("web", "500m").On(fmt.Sprint("a-", i)))
		}
		run(w, 4*time.Hour, withinBudgets(t, w))
		wantEqual(t, fmt.Sprint("nodes with consolidation ", on), g.Replicas, want)
	}
}

func TestReplaceEndsCheaperAndStays(t *testing.T) {
	w, _ := fortyNodes(t)
	w.Settings.Consolidation.Replace = true
	w.Group("cheap", node8, 0, 50).Price = 0.25
	run(w, 8*time.Hour, withinBudgets(t, w))
	if deleteOnly := 14 * 0.192; w.Cost() >= deleteOnly {
		t.Errorf("cost = %.3f, want less than %.3f", w.Cost(), deleteOnly)
	}
	t.Logf("cost %.3f an hour", w.Cost())
	wantEqual(t, "pods without a node", w.Schedule(), 0)
	wantQuietDay(t, w)
}

func TestConsolidationWithBuffersDoesNotCycle(t *testing.T) {
	for chunk, nodes := range map[string]int{"500m": 15, "2": 16, "4": 17} {
		for _, replace := range []bool{false, true} {
			t.Run(fmt.Sprint(chunk, " CPU, replace ", replace), func(t *testing.T) {
				w, _ := fortyNodes(t)
				w.Set("spare", v1alpha1.ModeSpare, 3, pod("chunk", chunk))
				if w.Settings.Consolidation.Replace = replace; replace {
					w.Group("cheap", node8, 0, 50).Price = 0.25
				}
				h := run(w, 8*time.Hour, withinBudgets(t, w))
				t.Logf("%+v, %d nodes, cost %.3f", h, len(w.Model.Nodes()), w.Cost())
				wantEqual(t, "ready chunks", w.Status("spare").Ready, 3)
				if fewest := 0.192 * float64(nodes); w.Cost() > fewest+1e-9 || replace && w.Cost() > fewest-0.1 {
					t.Errorf("cost = %.3f; the fewest nodes of the first group cost %.3f", w.Cost(), fewest)
				}
				wantQuietDay(t, w)
			})
		}
	}
}

func TestReplaceMovesBackToSpotOnceItHasStock(t *testing.T) {
	w := world.New(t)
	w.Settings.Consolidation = config.Consolidation{Delete: true, Replace: true, After: time.Minute, MinSavingsPercent: 10}
	w.Group("demand", node4, 1, 5)
	w.Group("marginal", node4, 0, 5).Price = 0.95
	spot := w.Group("spot", node4, 0, 5)
	spot.Price, spot.NoScaleUp = 0.3, &nodegroup.Block{}
	w.Pods(4, pod("web", "1").On("demand-0"))
	wantKept(t, w.Step(), "demand-0", plan.KeptNoPlace)

	spot.NoScaleUp = nil
	p := w.Step()
	wantScaleUps(t, p, "")
	w.Now = p.Wake
	p = w.Step()
	wantScaleUps(t, p, "spot 0->1")
	wantEqual(t, "cause", p.Removals[0].Cause, plan.CauseReplaced)

	w.Leaving = []plan.Leaving{{Node: "demand-0", Drain: true, Replace: true}}
	p = w.Step()
	wantEqual(t, "room before the replacement joins", p.Drains[0].RoomReady, false)
	wantEqual(t, "surplus", len(p.Surplus), 0)
	w.JoinAll()
	p = w.Step()
	wantEqual(t, "room after", p.Drains[0].RoomReady, true)
	wantKept(t, p, "spot-0", plan.KeptDestination)
}

// Each of three full nodes would pay to swap alone.
func TestReplaceBuysOneNodeForAllThatItHolds(t *testing.T) {
	for name, c := range map[string]struct {
		budget   int
		late     string
		overdue  time.Duration
		scaleUps string
		removals []string
	}{
		"two share a node, and the third gets its own":   {budget: 3, scaleUps: "large 0->1, small 0->1", removals: []string{"dear-0", "dear-1", "dear-2"}},
		"the budget bounds the drains, not the purchase": {budget: 1, scaleUps: "large 0->1, small 0->1", removals: []string{"dear-2"}},
		"a better swap is waited for":                    {budget: 3, late: "dear-0 dear-1"},
		"but not for ever":                               {budget: 3, late: "dear-0 dear-1", overdue: 2 * time.Minute, scaleUps: "small 0->1", removals: []string{"dear-2"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Settings.Consolidation = config.Consolidation{Delete: true, Replace: true, After: time.Minute, MinSavingsPercent: 10}
			w.Settings.Budgets = []config.Budget{{Nodes: c.budget}}
			w.Group("dear", node4, 3, 5)
			w.Group("large", node8, 0, 5).Price = 0.7
			w.Group("small", node4, 0, 5).Price = 0.5
			for i := range 3 {
				w.Pods(4, pod(fmt.Sprint("app", i), "1").On(fmt.Sprint("dear-", i)))
			}
			w.Now = w.Step().Wake.Add(c.overdue)
			for _, node := range strings.Fields(c.late) {
				delete(w.UnneededSince, node)
			}
			p := w.Step()
			wantScaleUps(t, p, c.scaleUps)
			wantRemovals(t, p, c.removals...)
		})
	}
}
