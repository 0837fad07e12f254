package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/drainability"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

// rank takes a node4 to itself.
func rank(gang string, priority int32) builders.PodBuilder {
	return pod(gang, "3").Priority(priority).Scheduler(v1alpha1.SchedulerName).With(func(p *corev1.Pod) {
		p.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &gang}
	})
}

func podGroup(w *world.World, name string, count int32, member builders.PodBuilder) *v1alpha1.VirtualPodSet {
	set := w.Set(name, v1alpha1.ModeAtomic, count, member)
	set.Spec.Source.Kind = v1alpha1.SourcePodGroup
	return set
}

// runOn puts one pod on each node.
func runOn(w *world.World, pod builders.PodBuilder, nodes ...string) (pods []*corev1.Pod) {
	for _, node := range nodes {
		pods = append(pods, w.Pods(1, pod.Named(pod.Obj().Labels["app"]+"-"+node).On(node))...)
	}
	return pods
}

// wantVictims compares with the victims' apps and numbers, such as "low=4 web=1".
func wantVictims(t *testing.T, p *plan.Plan, want string) {
	t.Helper()
	count := map[string]int{}
	for _, preemption := range p.Preemptions {
		for _, pod := range preemption.Victims {
			count[pod.Labels["app"]]++
		}
	}
	var got []string
	for app, pods := range count {
		got = append(got, fmt.Sprint(app, "=", pods))
	}
	slices.Sort(got)
	wantEqual(t, "victims", strings.Join(got, " "), want)
}

// closeNodes taints and labels the nodes that the plan asks to have closed.
func closeNodes(w *world.World, p *plan.Plan) {
	for name, booking := range p.Exclusive {
		w.EditNode(name, func(n *corev1.Node) {
			n.Labels[v1alpha1.BookingLabel] = booking
			n.Spec.Taints = []corev1.Taint{{Key: v1alpha1.BookedTaint, Effect: corev1.TaintEffectNoSchedule}}
		})
	}
}

func terminate(w *world.World, pods ...*corev1.Pod) {
	for _, pod := range pods {
		pod = pod.DeepCopy()
		pod.DeletionTimestamp = &metav1.Time{Time: w.Now.Add(30 * time.Second)}
		w.Model.Set(pod)
	}
}

func TestAPodGroupPreemptsAWholeGangOnceItsNodesAreClosed(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 4, 4)
	low := runOn(w, rank("low", 100), "a-0", "a-1", "a-2", "a-3")
	podGroup(w, "high", 3, rank("high", 10_000))
	p := w.Step()
	wantDemand(t, p, "high", "0+3+0 Preempting")
	wantVictims(t, p, "low=4")
	wantEqual(t, "due before the nodes are closed", p.Preemptions[0].Due, false)
	wantEqual(t, "nodes to close", len(p.Exclusive), 3)

	closeNodes(w, p)
	wantEqual(t, "due", w.Step().Preemptions[0].Due, true)

	// A successor finishes what was begun, although the one member that is left is in nobody's way.
	spared := slices.IndexFunc(low, func(pod *corev1.Pod) bool { return p.Exclusive[pod.Spec.NodeName] == "" })
	terminate(w, slices.Delete(slices.Clone(low), spared, spared+1)...)
	w.Restart()
	w.Set("other", v1alpha1.ModeCheck, 1, pod("other", "3"))
	p = w.Step()
	wantVictims(t, p, "low=1")
	wantPhase(t, w, "high", v1alpha1.PhaseGranted)
	wantPhase(t, w, "other", v1alpha1.PhaseWaiting)

	for _, pod := range low {
		w.Model.Delete(pod)
	}
	w.Pods(4, pod("successor", "3").Priority(100))
	p = w.Step()
	wantPhase(t, w, "high", v1alpha1.PhaseProvisioned)
	wantDemand(t, p, "successor", "1+0+3 GroupAtMaximum")
	wantEqual(t, "nodes that stay closed", len(p.Exclusive), 3)

	runOn(w, rank("high", 10_000), p.Holds[0].Node, p.Holds[1].Node, p.Holds[2].Node)
	p = w.Step()
	wantDemand(t, p, "high", "0+0+0 Running")
	wantEqual(t, "nodes closed once it runs", len(p.Exclusive), 0)
}

func TestWhenAPodGroupDoesNotPreempt(t *testing.T) {
	never := func(p *corev1.Pod) { p.Spec.PreemptionPolicy = new(corev1.PreemptNever) }
	for name, c := range map[string]struct {
		add      func(w *world.World)
		scaleUps string
	}{
		"machines can be bought": {scaleUps: "a 3->5", add: func(w *world.World) {
			w.Groups[0].Max = 5
			podGroup(w, "g", 2, rank("g", 1000))
		}},
		"it would not fit whole": {add: func(w *world.World) { podGroup(w, "g", 4, rank("g", 1000)) }},
		"its priority is equal":  {add: func(w *world.World) { podGroup(w, "g", 2, rank("g", 100)) }},
		"its policy is Never":    {add: func(w *world.World) { podGroup(w, "g", 2, rank("g", 1000).With(never)) }},
		"it is another scheduler's": {add: func(w *world.World) {
			podGroup(w, "g", 2, rank("g", 1000).Scheduler(corev1.DefaultSchedulerName))
		}},
		"it is a request": {add: func(w *world.World) { w.Set("g", v1alpha1.ModeAtomic, 2, rank("g", 1000)) }},
		"one member of the victim outranks it": {add: func(w *world.World) {
			w.Pods(1, rank("low", 5000).Named("leader").Requesting("cpu", "100m").On("a-0"))
			podGroup(w, "g", 2, rank("g", 1000))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Group("a", node4, 3, 3)
			runOn(w, rank("low", 100), "a-0", "a-1", "a-2")
			c.add(w)
			p := w.Step()
			wantVictims(t, p, "")
			wantScaleUps(t, p, c.scaleUps)
			wantEqual(t, "nodes to close", len(p.Exclusive), 0)
		})
	}
}

func TestAPodGroupTakesTheLeastHarmfulVictims(t *testing.T) {
	budget := func(w *world.World, app string, allowed int32) {
		w.PDBs = append(w.PDBs, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: builders.Namespace, Name: app},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: builders.App(app)},
			Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
		})
	}
	type running struct {
		app      string
		nodes    int
		priority int32
		gang     bool
	}
	for name, c := range map[string]struct {
		running []running
		budgets map[string]int32
		need    int32
		want    string
	}{
		"the lowest priority":                   {running: []running{{"x", 2, 20, true}, {"y", 4, 10, true}}, need: 2, want: "y=4"},
		"the smallest gang that does":           {running: []running{{"x", 2, 0, true}, {"y", 3, 0, true}, {"z", 6, 0, true}}, need: 3, want: "y=3"},
		"two small ones":                        {running: []running{{"x", 2, 0, true}, {"y", 2, 0, true}, {"z", 8, 0, true}}, need: 3, want: "x=2 y=2"},
		"one large one":                         {running: []running{{"x", 4, 0, true}, {"y", 4, 0, true}, {"z", 6, 0, true}}, need: 5, want: "z=6"},
		"no more single pods than needed":       {running: []running{{"x", 5, 0, false}}, need: 2, want: "x=2"},
		"none that a dearer one makes needless": {running: []running{{"x", 1, 0, false}, {"y", 3, 10, true}}, need: 3, want: "y=3"},
		"within PDBs before priority": {
			running: []running{{"x", 3, 0, false}, {"y", 3, 10, false}}, budgets: map[string]int32{"x": 1}, need: 3, want: "x=1 y=2",
		},
		"past a PDB if it must": {running: []running{{"x", 3, 0, false}}, budgets: map[string]int32{"x": 0}, need: 2, want: "x=2"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			for _, r := range c.running {
				w.Group(r.app, node4, r.nodes, r.nodes)
				member := pod(r.app, "3").Priority(r.priority)
				if r.gang {
					member = rank(r.app, r.priority)
				}
				for i := range r.nodes {
					runOn(w, member, fmt.Sprint(r.app, "-", i))
				}
			}
			for app, allowed := range c.budgets {
				budget(w, app, allowed)
			}
			podGroup(w, "g", c.need, rank("g", 1000))
			wantVictims(t, w.Step(), c.want)
			wantVictims(t, w.Step(), c.want)
		})
	}
}

func TestAPodGroupPreemptsWithinOneDomain(t *testing.T) {
	for _, byAffinity := range []bool{false, true} {
		w := world.New(t)
		pricedZones(w, [3]int{3, 3, 3}, 3)
		runOn(w, pod("cheap", "3"), "a-0", "a-1", "b-0")
		runOn(w, pod("middle", "3").Priority(10), "b-1", "b-2")
		runOn(w, pod("dear", "3").Priority(5000), "a-2", "c-0")
		if byAffinity {
			podGroup(w, "g", 3, rank("g", 1000).Joining("g", zone))
		} else {
			podGroup(w, "g", 3, rank("g", 1000)).Spec.PodSets[0].Topology = &v1alpha1.Topology{Key: zone}
		}
		wantVictims(t, w.Step(), "cheap=1 middle=2")
	}
}

func TestNoVictimGoesBeforeTheGroupsMachinesAreUp(t *testing.T) {
	w := world.New(t)
	g := w.Group("a", node4, 2, 4)
	runOn(w, rank("low", 0), "a-0", "a-1")
	podGroup(w, "high", 4, rank("high", 1000))
	wantScaleUps(t, w.Step(), "a 2->4")
	w.Join(g, 1)
	p := w.Step()
	wantScaleUps(t, p, "")
	wantText(t, wantDemand(t, p, "high", "0+4+0 WaitingForNodes").Message, "then preempt 2 pods")
	wantEqual(t, "nodes to close", len(p.Exclusive), 0)
	wantEqual(t, "due", p.Preemptions[0].Due, false)

	failBooting(g)
	wantVictims(t, w.Step(), "")
	wantPhase(t, w, "high", v1alpha1.PhaseWaiting)
}

func TestPodGroupsAreServedInOrderOfPriority(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 0, 3)
	podGroup(w, "low", 3, rank("low", 10))
	wantScaleUps(t, w.Step(), "a 0->3")
	podGroup(w, "high", 3, rank("high", 1000))
	w.Pods(2, pod("web", "3").Priority(500))
	wantScaleUps(t, w.Step(), "")
	wantPhase(t, w, "high", v1alpha1.PhaseGranted)
	wantPhase(t, w, "low", v1alpha1.PhaseWaiting)
}

func TestAFullPlacementGroupIsAtItsMaximum(t *testing.T) {
	w := world.New(t)
	w.Group("placed", node4.Label(block, "1"), 4, 4)
	w.Group("other", node4.Label(block, "2"), 0, 2)
	runOn(w, rank("first", 100), "placed-0", "placed-1", "placed-2", "placed-3")
	podGroup(w, "second", 4, rank("second", 100).Joining("second", block))
	d := wantDemand(t, w.Step(), "second", "0+0+4 GroupAtMaximum")
	for _, v := range d.Verdicts {
		wantEqual(t, "verdict on "+string(v.Group), v.Reason, v1alpha1.ReasonGroupAtMaximum)
	}
	wantEqual(t, "domains", len(d.Domains), 2)
}

func TestNoMemberOfAGroupThatCannotStartEarnsANode(t *testing.T) {
	member := rank("g", 0).Scheduler(corev1.DefaultSchedulerName)
	w := world.New(t)
	w.Group("a", node4, 0, 2)
	w.Pods(6, member)
	wantScaleUps(t, w.Step(), "")
	podGroup(w, "g", 4, member)
	wantScaleUps(t, w.Step(), "")
	w.Groups[0].Max = 6
	wantScaleUps(t, w.Step(), "a 0->4")
	wantScaleUps(t, w.Step(), "a 4->6")
}

func TestAReplacementJoinsItsGroupsDomain(t *testing.T) {
	w := world.New(t)
	pricedZones(w, [3]int{0, 1, 2}, 5)
	runOn(w, rank("g", 0), "c-0", "c-1")
	podGroup(w, "g", 2, rank("g", 0)).Spec.PodSets[0].Topology = &v1alpha1.Topology{Key: zone}
	w.Step()
	w.Pods(1, rank("g", 0))
	wantScaleUps(t, w.Step(), "c 2->3")
	wantScaleUps(t, w.Step(), "")
}

func TestAGangKeepsNoNodeThatIsDown(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 4, 4)
	runOn(w, rank("g", 0), "a-0", "a-1", "a-2")
	rules := drainability.New(&w.Input)
	wantEqual(t, "for cost", rules.Node(w.Model, w.Model.Node("a-0"), plan.CauseConsolidated).Reason, plan.KeptGang)
	wantEqual(t, "unready", rules.Node(w.Model, w.Model.Node("a-0"), plan.CauseUnready).Reason, "")
}

func TestTheLastRunsMembersDoNotConsumeTheNextBooking(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 2, 2)
	terminate(w, runOn(w, rank("g", 0), "a-0", "a-1")...)
	podGroup(w, "g", 2, rank("g", 0))
	wantDemand(t, w.Step(), "g", "0+0+2 GroupAtMaximum")
}

func TestNoRemovalForCostTouchesARunningGang(t *testing.T) {
	small := func(b builders.PodBuilder) builders.PodBuilder { return b.Requesting("cpu", "500m") }
	for name, c := range map[string]struct {
		member builders.PodBuilder
		booked int32
		kept   bool
	}{
		"a PodGroup":             {member: rank("g", 0), booked: 3, kept: true},
		"one without a set":      {member: rank("g", 0), kept: true},
		"a request's pods":       {member: consumer("r", "1").OwnedBy("StatefulSet", "workers"), kept: true},
		"a request's replicas":   {member: consumer("r", "1").OwnedBy("ReplicaSet", "web")},
		"a group that needs one": {member: rank("g", 0), booked: 1},
		"members that may go":    {member: rank("g", 0).Annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "true"), booked: 3},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.TimersElapsed = true
			w.Group("a", node4, 3, 3)
			runOn(w, small(c.member), "a-0", "a-1", "a-2")
			if c.booked > 0 {
				podGroup(w, "g", c.booked, small(c.member))
			}
			p := w.Plan()
			if wantEqual(t, "no removals", len(p.Removals) == 0, c.kept); c.kept {
				wantKept(t, p, "a-0", plan.KeptGang)
			}
		})
	}
}

func TestEarlierRunsThatHaveFinishedDoNotConsumeABooking(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 0, 5)
	podGroup(w, "g", 2, rank("g", 0))
	w.Finished = []*corev1.Pod{rank("g", 0).On("gone").Created(w.Now.Add(-time.Hour)).Obj()}
	wantScaleUps(t, w.Step(), "a 0->2")
}

func TestAPodGroupPreemptsNoPodForRoomThatADrainWillFree(t *testing.T) {
	for members, want := range map[int32]string{1: "", 2: "low=2"} {
		w := world.New(t)
		w.Group("a", node4, 3, 3)
		runOn(w, pod("low", "3"), "a-0", "a-1")
		runOn(w, pod("web", "100m").Priority(5000), "a-2")
		w.Leaving = []plan.Leaving{{Node: "a-2", Drain: true, Revocable: true}}
		podGroup(w, "high", members, rank("high", 1000))
		wantVictims(t, w.Step(), want)
	}
}

func TestAPodGroupMovesToAnotherDomainBeforeItPreempts(t *testing.T) {
	w := world.New(t)
	b := pricedZones(w, [3]int{0, 2, 0}, 10)[1]
	runOn(w, pod("low", "3"), "b-0", "b-1")
	podGroup(w, "g", 4, rank("g", 1000).Joining("g", zone))
	wantScaleUps(t, w.Step(), "b 2->6")
	w.Join(b, 2)
	w.Step()
	failBooting(b)
	p := w.Step()
	wantVictims(t, p, "")
	wantScaleUps(t, p, "a 0->4")
}

func TestAReservationYieldsToAPodGroupOfHigherPriority(t *testing.T) {
	for priority, want := range map[int32]v1alpha1.Phase{0: v1alpha1.PhaseWaiting, 1000: v1alpha1.PhaseProvisioned} {
		w := world.New(t)
		w.Group("a", node4, 2, 2)
		w.Set("reserved", v1alpha1.ModeSpare, 2, pod("chunk", "3")).Spec.ReservedFor = builders.App("chunk")
		w.Step()
		podGroup(w, "g", 2, rank("g", priority))
		w.Step()
		wantPhase(t, w, "g", want)
	}
}

func TestALargePodGroupBuysWhatItCanBeforeItPreempts(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4.Zone("a"), 1, 199)
	runOn(w, pod("low", "3"), "a-0")
	w.Add(node4.Zone("a").Named("fixed"))
	podGroup(w, "g", 200, rank("g", 1000).Spread(zone, 1))
	wantScaleUps(t, w.Step(), "a 1->199")
}
