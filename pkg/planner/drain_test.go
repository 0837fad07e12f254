package planner_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

func closeNode(w *world.World, name string) {
	w.EditNode(name, func(n *corev1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: "ToBeDeletedByClusterAutoscaler", Effect: corev1.TaintEffectNoSchedule})
	})
}

// The taint outlives the removal's place in Input.Leaving by a write and a watch event.
func TestADrainThatIsCalledOffBuysNothing(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 1, 5)
	w.Pods(1, pod("web", "2").On("a-0"))
	closeNode(w, "a-0")
	wantScaleUps(t, w.Step(), "")
}

func TestADrainIsCalledOffBeforeAMachineIsBought(t *testing.T) {
	for name, need := range map[string]func(*world.World){
		"a buffer":                            func(w *world.World) { w.Set("spare", v1alpha1.ModeSpare, 1, pod("chunk", "2")) },
		"a buffer whose room the drain fills": func(w *world.World) { w.Set("spare", v1alpha1.ModeSpare, 1, pod("chunk", "3")) },
		"the pod of an interrupted node": func(w *world.World) {
			w.Group("spot", node4, 1, 5).Machines[0].State = nodegroup.Interrupted
			w.Pods(1, pod("api", "2").On("spot-0"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Group("a", node4, 2, 5)
			w.Pods(1, pod("web", "2").On("a-0"))
			w.Pods(1, pod("db", "1").On("a-1"))
			closeNode(w, "a-0")
			w.Leaving = []plan.Leaving{{Node: "a-0", Drain: true, Revocable: true}}
			wantEqual(t, "why the drain is stuck", w.Plan().Drains[0].Stuck, "")
			need(w)
			p := w.Step()
			wantScaleUps(t, p, "")
			wantText(t, p.Drains[0].Stuck, "need the node")
		})
	}
}

func TestANodeInterruptedDuringItsDrainIsReplaced(t *testing.T) {
	w := world.New(t)
	g := w.Group("a", node4, 1, 5)
	w.Pods(1, pod("web", "2").On("a-0"))
	closeNode(w, "a-0")
	w.Leaving, g.Machines[0].State = []plan.Leaving{{Node: "a-0", Drain: true}}, nodegroup.Interrupted
	wantScaleUps(t, w.Step(), "a 1->2")
}

func TestADrainTakesNoBookedRoom(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 2, 5)
	w.Pods(1, pod("web", "2").Priority(1).On("a-0"))
	w.Set("gang", v1alpha1.ModeAtomic, 1, pod("job", "4"))
	w.Step()
	w.Leaving = []plan.Leaving{{Node: "a-0", Drain: true}}
	p := w.Step()
	wantScaleUps(t, p, "")
	wantText(t, p.Drains[0].Stuck, "nowhere to go")
}

func TestASwapWhoseMachineFailsGoesOnOnlyIfItStillPays(t *testing.T) {
	for price, want := range map[float64]string{0.5: "other 0->1", 0.95: "", 2: ""} {
		w := world.New(t)
		w.TimersElapsed, w.Settings.Consolidation = true, config.Consolidation{Delete: true, Replace: true, MinSavingsPercent: 10}
		w.Group("demand", node4, 1, 5)
		w.Group("other", node4, 0, 5).Price = price
		spot := w.Group("spot", node4, 0, 5)
		spot.Price = 0.3
		w.Pods(4, pod("web", "1").On("demand-0"))
		wantScaleUps(t, w.Step(), "spot 0->1")

		w.Leaving = []plan.Leaving{{Node: "demand-0", Drain: true, Replace: true}}
		failBooting(spot)
		p := w.Step()
		wantScaleUps(t, p, want)
		wantEqual(t, "called off", p.Drains[0].Stuck != "", want == "")
	}
}

// No node can go alone, as only group a holds a pod of 3 CPUs and neither has room for a second.
func TestASwapIsNotInTheCooldownOfItsOwnPurchase(t *testing.T) {
	w := world.New(t)
	w.Settings.Consolidation = config.Consolidation{Delete: true, Replace: true, After: time.Minute, MinSavingsPercent: 10}
	w.Settings.Budgets = []config.Budget{{Nodes: 2}}
	w.Group("a", builders.Node("6", "16Gi"), 2, 5)
	w.Group("small", builders.Node("2", "8Gi"), 0, 5).Price = 0.3
	for _, node := range []string{"a-0", "a-1"} {
		w.Pods(1, pod("big", "3").Scheduler(v1alpha1.SchedulerName).On(node))
		w.Pods(1, pod("little", "1").Scheduler(v1alpha1.SchedulerName).On(node))
	}
	w.Now = w.Step().Wake
	p := w.Step()
	wantRemovals(t, p, "a-0", "a-1")
	wantScaleUps(t, p, "a 2->3, small 0->1")
}

// The small pod fits a-1, but the default scheduler would put it on the new node, and leave the large one none.
// No taint steers a pod that tolerates it.
func TestASwapDoesNotCountOnAnotherSchedulerFillingGaps(t *testing.T) {
	for scheduler, want := range map[string]string{v1alpha1.SchedulerName: "cheap 0->1", corev1.DefaultSchedulerName: ""} {
		w := world.New(t)
		w.TimersElapsed, w.Settings.Consolidation = true, config.Consolidation{Delete: true, Replace: true, MinSavingsPercent: 10}
		w.Group("a", node8, 2, 2)
		w.Group("cheap", node4, 0, 5).Price = 0.5
		w.Pods(1, pod("large", "4").Scheduler(scheduler).On("a-0"))
		w.Pods(1, pod("small", "1").Scheduler(scheduler).Tolerating(v1alpha1.AvoidTaint).On("a-0"))
		w.Pods(1, pod("fixed", "7").On("a-1"))
		wantScaleUps(t, w.Plan(), want)
	}
}

func TestADrainDoesNotCountOnAnotherSchedulerFillingGaps(t *testing.T) {
	for scheduler, removals := range map[string]int{v1alpha1.SchedulerName: 1, corev1.DefaultSchedulerName: 0} {
		w := world.New(t)
		w.TimersElapsed = true
		w.Group("a", builders.Node("16", "32Gi"), 1, 2)
		w.Add(node4.Named("empty"), node4.Named("busy"))
		w.Pods(1, pod("large", "4").Scheduler(scheduler).On("a-0"))
		w.Pods(1, pod("small", "1").Scheduler(scheduler).On("a-0"))
		w.Pods(1, pod("fixed", "3").On("busy"))
		wantEqual(t, "removals under "+scheduler, len(w.Plan().Removals), removals)
	}
}

// The large pod fits either node, but the default scheduler would give it the only one that the small pod can use.
func TestADrainLeavesRoomForThePodThatHasNoChoice(t *testing.T) {
	for scheduler, removals := range map[string]int{v1alpha1.SchedulerName: 1, corev1.DefaultSchedulerName: 0} {
		w := world.New(t)
		w.TimersElapsed = true
		w.Group("a", builders.Node("16", "32Gi").Zone("a"), 1, 2)
		w.Add(builders.Node("8", "32Gi").Zone("b").Named("busy"), node4.Zone("a").Named("empty"))
		w.Pods(1, pod("large", "4").Scheduler(scheduler).On("a-0"))
		w.Pods(1, pod("small", "1").Selecting(zone, "a").Scheduler(scheduler).On("a-0"))
		w.Pods(1, pod("fixed", "4").On("busy"))
		wantEqual(t, "removals under "+scheduler, len(w.Plan().Removals), removals)
	}
}

func TestASelectorMayReadAPodsOrdinal(t *testing.T) {
	const ordinal = "apps.kubernetes.io/pod-index"
	w := world.New(t)
	w.TimersElapsed, w.Settings.Budgets = true, nil
	w.Group("a", node8, 3, 3)
	w.Add(pod("full", "5").On("a-2").Obj())
	for i := range 2 {
		w.Add(pod("db", "1").Named(fmt.Sprint("db-", i)).Label(ordinal, fmt.Sprint(i)).On(fmt.Sprint("a-", i)).Obj())
	}
	w.Planner.Plan(t.Context(), w.Input)

	budget := pdb("db", 0)
	budget.Spec.Selector.MatchLabels[ordinal] = "0"
	w.PDBs = append(w.PDBs, budget)
	p := w.Plan()
	wantRemovals(t, p, "a-1")
	wantKept(t, p, "a-0", plan.KeptPDB)

	beside := pod("cache", "1").Joining("db", hostname).With(func(p *corev1.Pod) {
		p.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector.MatchLabels[ordinal] = "1"
	})
	if reasons := w.Sim.Explain(t.Context(), beside.Obj()); reasons["a-1"] != "" || slices.Contains([]string{reasons["a-0"], reasons["a-2"]}, "") {
		t.Errorf("reasons = %v, want only a-1 to accept the pod", reasons)
	}
}
