package planner_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner"
	"headroom.dev/headroom/pkg/workload"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

func replacing(t *testing.T) *world.World {
	w := world.New(t)
	w.Settings.Consolidation = config.Consolidation{Delete: true, Replace: true, After: time.Minute, MinSavingsPercent: 10}
	w.Settings.Budgets = []config.Budget{{Nodes: 1}}
	return w
}

// fourSmallNodes cost 1 together, and one large node for 0.6 holds their pods.
func fourSmallNodes(t *testing.T) *world.World {
	w := replacing(t)
	w.Group("small", node4, 4, 4).Price = 0.25
	w.Group("large", builders.Node("16", "64Gi"), 0, 5).Price = 0.6
	for i := range 4 {
		w.Pods(2, pod(fmt.Sprint("app", i), "1800m").On(fmt.Sprint("small-", i)))
	}
	return w
}

func TestNodesMergeOneDrainAtATime(t *testing.T) {
	w := fourSmallNodes(t)
	got := run(w, time.Hour, func(p *plan.Plan) {
		if drains := len(p.Drains) + len(p.Removals); drains > 1 {
			t.Fatalf("%d nodes drain at once", drains)
		}
	})
	wantEqual(t, "history", got, history{bought: 1, removed: 4, evictions: 8})
}

func TestAMergeSurvivesARestart(t *testing.T) {
	w := fourSmallNodes(t)
	w.Now = w.Step().Wake
	w.Shrink(w.Step())
	w.Restart()
	wantEqual(t, "history", run(w, 2*time.Hour, func(*plan.Plan) {}), history{removed: 3, evictions: 6})
	wantEqual(t, "cost", w.Cost(), 0.6)
}

func TestAQueuedNodeStaysIfItsPodsMayNoLongerMove(t *testing.T) {
	w := fourSmallNodes(t)
	w.Now = w.Step().Wake
	p := w.Step()
	w.Shrink(p)
	node := planner.Queued(p)[0]
	w.Pods(1, pod("bare", "100m").OwnedBy("", "").On(node))
	run(w, time.Hour, func(*plan.Plan) {})
	wantKept(t, w.Plan(), node, plan.KeptNotReplicated)
}

// swappingSpareRoom has just ordered a small node for the spare room that a dear one holds.
func swappingSpareRoom(t *testing.T) *world.World {
	w := replacing(t)
	w.Group("dear", builders.Node("64", "256Gi"), 1, 5).Price = 30
	w.Group("small", node4, 0, 5).Price = 0.2
	w.Set("spare", v1alpha1.ModeSpare, 2, pod("web", "1"))
	w.Now = w.Step().Wake
	wantScaleUps(t, w.Step(), "small 0->1")
	return w
}

func TestSpareRoomMovesToACheaperNodeAndStaysReady(t *testing.T) {
	w := swappingSpareRoom(t)
	booting := w.Step()
	wantScaleUps(t, booting, "")
	wantKept(t, booting, "dear-0", plan.KeptSpareRoom)
	wantEqual(t, "surplus", len(booting.Surplus), 0)
	wantDemand(t, booting, "spare", "2+0+0 FitsReadyNodes")

	got := run(w, time.Hour, func(p *plan.Plan) { wantDemand(t, p, "spare", "2+0+0 FitsReadyNodes") })
	wantEqual(t, "history", got, history{removed: 1})
	wantEqual(t, "cost", w.Cost(), 0.2)
}

func TestASwapThatWasForgottenUsesTheMachineThatItOrdered(t *testing.T) {
	w := swappingSpareRoom(t)
	w.Restart()
	again := w.Step()
	wantScaleUps(t, again, "")
	wantKept(t, again, "dear-0", plan.KeptSpareRoom)
	wantEqual(t, "surplus", len(again.Surplus), 0)
}

// The default scheduler would put the small pod on the new node, which is emptier, and leave the large one none.
func TestASwapEvictsForOneDestinationAtATime(t *testing.T) {
	w := replacing(t)
	w.Group("a", node8, 2, 2)
	w.Group("cheap", node4, 0, 5).Price = 0.5
	w.Pods(1, pod("large", "4").On("a-0"))
	w.Pods(1, pod("small", "1").On("a-0"))
	w.Pods(1, pod("fixed", "7").OwnedBy("", "").On("a-1"))
	wantEqual(t, "history", run(w, time.Hour, func(*plan.Plan) {}), history{bought: 1, removed: 1, evictions: 2})
	wantEqual(t, "classes left pending", len(w.Model.PendingClasses()), 0)
	wantEqual(t, "taints left", len(w.Plan().Avoided), 0)
}

// A forecast has no clock, so it would stop amid the swap if it waited for a successor that went elsewhere.
func TestASwapWaitsForSuccessorsUnlessTimersHaveElapsed(t *testing.T) {
	for elapsed, waits := range map[bool]bool{false: true, true: false} {
		w := fourSmallNodes(t)
		p := w.Step()
		for ; len(p.Memory.Swap.Released) == 0; p = w.Step() {
			w.JoinAll()
			w.Shrink(p)
			w.Now = w.Now.Add(time.Minute)
		}
		w.Model.Delete(w.Model.Node(p.Drains[0].Node).Bound()[0].Pod)
		w.TimersElapsed = elapsed
		wantEqual(t, fmt.Sprint("with elapsed ", elapsed, ", waiting"), !w.Plan().Memory.Swap.Waiting.IsZero(), waits)
	}
}

func TestAHardSpreadOverHostsDoesNotPinNodes(t *testing.T) {
	for name, c := range map[string]struct {
		pdbs   []*policyv1.PodDisruptionBudget
		unsafe string
		left   int
	}{
		"with no PDB":                      {left: 3},
		"with a PDB that allows one":       {pdbs: []*policyv1.PodDisruptionBudget{pdb("web", 1)}, left: 3},
		"but with no surge each one stays": {unsafe: "it has a disk", left: 6},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.PDBs, w.Settings.Budgets = c.pdbs, []config.Budget{{Nodes: 3}}
			w.Replica = func(*corev1.Pod) workload.Replica {
				return workload.Replica{Several: true, HoldsSpread: true, Unsafe: c.unsafe}
			}
			w.Group("a", node4, 6, 10).Min = 3
			for i := range 6 {
				w.Pods(2, pod("web", "100m").Spread(hostname, 1).On(fmt.Sprint("a-", i)))
			}
			got := run(w, 3*time.Hour, func(p *plan.Plan) {
				if len(p.Drains)+len(p.Removals) > 1 {
					t.Fatal("two nodes that hold up one spread are drained at once")
				}
			})
			wantEqual(t, "machines bought", got.bought, 0)
			wantEqual(t, "nodes left", len(w.Model.Nodes()), c.left)
		})
	}
}

func TestASwapWaitsWhileTheLoadIsFalling(t *testing.T) {
	w := fourSmallNodes(t)
	w.Add(node4.Taint("other").Named("other"))
	extra := w.Pods(3, pod("extra", "1300m").On("other"))
	w.Step()
	for _, pod := range extra[:2] {
		w.Now = w.Now.Add(time.Minute)
		w.Model.Delete(pod)
		wantScaleUps(t, w.Step(), "")
	}
	// But not for ever.
	w.Now = w.Now.Add(time.Minute)
	w.Model.Delete(extra[2])
	wantScaleUps(t, w.Step(), "large 0->1")
}

func TestASwapKeepsPodsInTheZonesThatTheyNeed(t *testing.T) {
	soft := func(c *corev1.TopologySpreadConstraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway }
	for name, c := range map[string]struct {
		pod   builders.PodBuilder
		nodes []string
		want  float64
	}{
		"affinity":    {pod("web", "4100m").Joining("web", zone), []string{"b-0", "b-1", "b-2"}, 3 * 0.5},
		"soft spread": {pod("web", "4100m").Spread(zone, 1, soft), []string{"c-0", "c-1", "b-0", "b-1", "a-0", "a-1"}, 6 * 0.5},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Settings.Consolidation.Delete, w.Settings.Consolidation.Replace = true, true
			for _, z := range []string{"a", "b", "c"} {
				w.Group(z, node8.Zone(z), len(lists.Filter(c.nodes, func(node string) bool { return node[:1] == z })), 5)
				w.Group("cheap-"+z, builders.Node("5", "20Gi").Zone(z), 0, 5).Price = 0.5
			}
			for _, node := range c.nodes {
				w.Add(c.pod.On(node).Obj())
			}
			h := run(w, 6*time.Hour, func(*plan.Plan) {})
			wantEqual(t, "cost", w.Cost(), c.want)
			wantEqual(t, "evictions", h.evictions, len(c.nodes))
		})
	}
}

func TestASwapUsesAnEmptyNodeBeforeItBuys(t *testing.T) {
	for _, after := range []time.Duration{time.Minute, 4 * time.Minute, 10 * time.Minute} {
		for name, play := range map[string]func(*world.World, time.Duration, func(*plan.Plan)) history{"still": run, "changing": churn} {
			t.Run(fmt.Sprint(name, ", after ", after), func(t *testing.T) {
				w := replacing(t)
				w.Settings.Consolidation.After = after
				play(w, 20*time.Minute, func(*plan.Plan) {})
				w.Group("dear", node8, 1, 1).Price = 9
				w.Group("cheap", node4, 1, 5).Price = 0.1
				w.Pods(2, pod("web", "1500m").On("dear-0"))
				w.Previous.Memory.SwapSearch.At = time.Time{}
				wantEqual(t, "history", play(w, 3*time.Hour, func(*plan.Plan) {}), history{removed: 1, evictions: 2})
				wantEqual(t, "cost", w.Cost(), 0.1)
			})
		}
	}
}

// twoForFour has begun to swap four nodes for two, and drains the first.
func twoForFour(t *testing.T) *world.World {
	w := replacing(t)
	w.Group("small", node4, 4, 4).Price = 0.25
	w.Group("large", node8, 0, 5).Price = 0.3
	for i := range 4 {
		w.Pods(2, pod("web", "2").Named(fmt.Sprint("on", i)).On(fmt.Sprint("small-", i)))
	}
	w.Now = w.Step().Wake
	p := w.Step()
	wantScaleUps(t, p, "large 0->2")
	w.Shrink(p)
	return w
}

func TestASwapKeepsAllItsMachinesAcrossARestart(t *testing.T) {
	w := twoForFour(t)
	w.Restart()
	wantNothingBought(t, w.Step())
	wantEqual(t, "history", run(w, time.Hour, func(*plan.Plan) {}), history{removed: 3, evictions: 6})
}

func TestARestartInMidDrainCancelsNoMachineOfASwap(t *testing.T) {
	w := replacing(t)
	w.Group("a", node4, 4, 30).Price = 1
	w.Group("b", node8, 0, 30).Price = 1.2
	w.Group("c", builders.Node("2", "8Gi"), 0, 30).Price = 0.35
	for i, cpu := range []string{"1396m", "1677m", "1016m", "1044m"} {
		w.Pods([]int{2, 1, 2, 2}[i], pod(fmt.Sprint("app", i), cpu).On(fmt.Sprint("a-", i)))
	}
	w.Now = w.Step().Wake
	p := w.Step()
	wantScaleUps(t, p, "b 0->1, c 0->1")
	w.Shrink(p)
	w.Restart()
	for range 2 {
		w.Now = w.Now.Add(10 * time.Second)
		wantEqual(t, "groups with machines to cancel", len(w.Step().Surplus), 0)
	}
	wantEqual(t, "machines bought afterwards", run(w, time.Hour, func(*plan.Plan) {}).bought, 0)
}

func TestASwapWaitsForTheLastDrainsPodsToTurnReady(t *testing.T) {
	for wait, queued := range map[time.Duration]int{14 * time.Minute: 3, 15 * time.Minute: 0} {
		w := twoForFour(t)
		w.JoinAll()
		for len(w.Leaving) > 0 {
			w.Shrink(w.Step())
			w.Schedule()
		}
		w.PDBs = []*policyv1.PodDisruptionBudget{pdb("web", 0)}
		w.PDBs[0].Status.ExpectedPods, w.PDBs[0].Status.DesiredHealthy = 8, 7
		wantRemovals(t, w.Step())
		w.Now = w.Now.Add(wait)
		p := w.Step()
		wantRemovals(t, p)
		wantEqual(t, fmt.Sprint("nodes queued after ", wait), len(planner.Queued(p)), queued)
	}
}
