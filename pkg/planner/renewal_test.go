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
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/workload"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

// renewing has drift on, and so long a wait for unneeded nodes that only renewal removes any.
func renewing(t *testing.T, budget int) *world.World {
	w := world.New(t)
	w.Settings.Renewal.OnDrift, w.Settings.Renewal.OnFailure = true, true
	w.Settings.Budgets, w.Settings.Groups.UnneededTime = []config.Budget{{Nodes: budget}}, 10_000*time.Hour
	return w
}

// driftedGroup's nodes are full, and the first is the oldest.
func driftedGroup(w *world.World, name string, size, most int) *nodegroup.Group {
	g := w.Group(name, node4.Zone(name), size, most)
	for i := range g.Machines {
		m := &g.Machines[i]
		m.Drift, m.Created = "providerSpec.image", builders.Epoch.Add(time.Duration(i)*time.Second)
		w.Pods(4, pod("web", "1").On(m.Node))
	}
	return g
}

// tested makes a group's last machine one of the new template.
func tested(g *nodegroup.Group) { g.Machines[len(g.Machines)-1].Drift = "" }

func request(w *world.World, node string) {
	w.EditNode(node, func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, v1alpha1.RenewAnnotation, "true") })
}

func wantNothingBought(t *testing.T, p *plan.Plan) {
	t.Helper()
	wantScaleUps(t, p, "")
	wantEqual(t, "groups with machines to cancel", len(p.Surplus), 0)
}

func TestANodeIsLeftAloneUntilItsRoomIsReady(t *testing.T) {
	w := renewing(t, 2)
	g := driftedGroup(w, "a", 4, 10)
	tested(g)
	w.Group("cheaper", node4, 0, 10).Price = 0.1
	p := w.Step()
	wantScaleUps(t, p, "a 4->6")
	wantRemovals(t, p)

	w.Restart()
	p = w.Step()
	wantNothingBought(t, p)
	wantRemovals(t, p)
	wantEqual(t, "tainted nodes", len(p.Avoided), 0)
	wantKept(t, p, "a-1", plan.KeptWaitingForReplacement)
	wantKept(t, p, "a-2", plan.KeptBudget)
	wantText(t, p.Kept[2].Message, "providerSpec.image")

	w.Join(g, 1)
	p = w.Step()
	wantNothingBought(t, p)
	wantRemovals(t, p, "a-0")
	wantEqual(t, "cause", p.Removals[0].Cause, plan.CauseDrifted)
	wantEqual(t, "tainted", fmt.Sprint(p.Avoided), "[a-1 a-2]")
}

func TestARenewalUsesRoomThatIsOnItsWay(t *testing.T) {
	for running, want := range map[int]string{3: "", 4: "a 1->2"} {
		w := renewing(t, 1)
		w.Group("a", node4, 1, 5)
		w.Group("large", node8, 0, 5)
		w.Pods(running, pod("web", "1").On("a-0"))
		w.Pods(1, pod("large", "5"))
		wantScaleUps(t, w.Step(), "large 0->1")
		request(w, "a-0")
		p := w.Step()
		wantScaleUps(t, p, want)
		wantKept(t, p, "a-0", plan.KeptWaitingForReplacement)
		w.JoinAll()
		w.Schedule()
		p = w.Step()
		wantNothingBought(t, p)
		wantRemovals(t, p, "a-0")
	}
}

func TestDriftReplacesNothingUnlessAskedTo(t *testing.T) {
	w := world.New(t)
	driftedGroup(w, "a", 2, 10)
	wantQuietDay(t, w)
	request(w, "a-1")
	wantEqual(t, "history", run(w, time.Hour, func(*plan.Plan) {}), history{bought: 1, removed: 1, evictions: 4})
	wantEqual(t, "a-1 is gone", w.Model.Node("a-1") == nil, true)
}

func TestANewTemplateIsTriedOnOneMachine(t *testing.T) {
	w := renewing(t, 5)
	g := driftedGroup(w, "a", 6, 20)
	g.Template = &nodegroup.Template{Node: builders.Node("2", "8Gi").Zone("a").Obj()}
	w.Add(node8.Named("roomy"))
	wantScaleUps(t, w.Step(), "a 6->7")
	p := w.Step()
	wantNothingBought(t, p)
	wantRemovals(t, p)

	g.Machines[6].State = nodegroup.Unready
	for _, block := range []*nodegroup.Block{nil, {Message: "bad image"}} {
		g.NoScaleUp, g.Ordered = block, 0
		p = w.Step()
		wantScaleUps(t, p, "")
		wantRemovals(t, p)
		wantKept(t, p, "a-0", plan.KeptCannotReplace)
	}
}

func TestARollEndsWithEachPodMovedOnce(t *testing.T) {
	for _, scheduler := range []string{corev1.DefaultSchedulerName, v1alpha1.SchedulerName} {
		w := renewing(t, 3)
		pods := 0
		for _, name := range []string{"a", "b", "c"} {
			g := w.Group(name, node4.Zone(name), 10, 20)
			g.Min = 10
			for i := range g.Machines {
				g.Machines[i].Drift = "providerSpec.image"
				pods += len(w.Pods(2, pod("web", "1").Scheduler(scheduler).On(g.Machines[i].Node)))
				pods += len(w.Pods(2, pod("api", "700m").Scheduler(scheduler).On(g.Machines[i].Node)))
			}
		}
		h := run(w, 6*time.Hour, func(p *plan.Plan) {
			zones, machines := map[nodegroup.ID]bool{}, 0
			for _, removal := range p.Removals {
				zones[removal.Group] = true
			}
			for _, g := range w.Groups {
				machines += g.Replicas
			}
			if len(zones) > 1 || machines > 33 {
				t.Fatalf("%d machines, and removals in %v", machines, zones)
			}
		})
		wantEqual(t, "history under "+scheduler, h, history{bought: 30, removed: 30, evictions: pods})
		wantQuietDay(t, w)
	}
}

func TestSpareRoomStaysReadyThroughARoll(t *testing.T) {
	for _, whole := range []bool{false, true} {
		w := renewing(t, 2)
		g := driftedGroup(w, "a", 3, 10)
		set := w.Set("spare", v1alpha1.ModeSpare, 6, pod("web", "1"))
		if whole {
			set.Spec.SpareNodes = &v1alpha1.SpareNodes{Count: 1}
		}
		w.Settings.Renewal.OnDrift = false
		run(w, time.Hour, func(*plan.Plan) {})
		for i := range g.Machines {
			g.Machines[i].Drift = "providerSpec.image"
		}
		w.Settings.Renewal.OnDrift = true
		h := run(w, time.Hour, func(p *plan.Plan) { wantDemand(t, p, "spare", "6+0+0 "+v1alpha1.ReasonFits) })
		wantEqual(t, fmt.Sprint("history with a whole node ", whole), h, history{bought: 5, removed: 5, evictions: 12})
	}
}

func TestAGroupAtItsMaximum(t *testing.T) {
	w := renewing(t, 3)
	g := driftedGroup(w, "a", 2, 2)
	p := w.Step()
	wantKept(t, p, "a-0", plan.KeptCannotReplace)
	wantText(t, p.Renewals[0].Message, "maximum of 2")

	w.Group("other", node4, 0, 5)
	g.Min = 2
	wantScaleUps(t, w.Step(), "")
	g.Min = 0
	wantEqual(t, "history", run(w, time.Hour, func(*plan.Plan) {}), history{bought: 2, removed: 2, evictions: 8})
	wantEqual(t, "replicas", g.Replicas, 1)
}

func TestAnEmptyGroupAtItsMinimumIsRenewed(t *testing.T) {
	w := renewing(t, 1)
	g := w.Group("a", node4, 2, 5)
	g.Min, g.Machines[0].Drift = 2, "providerSpec.image"
	wantScaleUps(t, w.Step(), "a 2->3")
	wantNothingBought(t, w.Step())
	w.JoinAll()
	wantRemovals(t, w.Step(), "a-0")
}

func TestNodesBoughtTogetherExpireApartAndInTime(t *testing.T) {
	const age = 720 * time.Hour
	w := renewing(t, 100)
	w.Settings.Renewal.MaxNodeAge = age
	w.Group("a", node4, 20, 50).Min = 20
	var times []time.Duration
	run(w, age, func(p *plan.Plan) {
		for _, removal := range p.Removals {
			wantEqual(t, "cause", removal.Cause, plan.CauseExpired)
			times = append(times, w.Now.Sub(builders.Epoch).Truncate(time.Hour))
		}
	})
	if len(times) != 20 || times[0] < age*9/10 || times[19] > age || len(slices.Compact(slices.Clone(times))) < 10 {
		t.Fatalf("nodes were replaced at the ages %v", times)
	}
}

func TestWhatHoldsARenewalBack(t *testing.T) {
	for reason, edit := range map[string]func(*world.World){
		plan.KeptBudget:   func(w *world.World) { w.Settings.Budgets[0].Nodes = 0 },
		plan.KeptDisabled: func(w *world.World) { w.Settings.ScaleDown.Enabled = false },
		plan.KeptCooldown: func(w *world.World) { w.LastFailure = w.Now },
		plan.KeptPDB:      func(w *world.World) { w.PDBs = []*policyv1.PodDisruptionBudget{pdb("web", 0)} },
		plan.KeptAnnotation: func(w *world.World) {
			w.EditNode("a-0", func(n *corev1.Node) { n.Annotations = map[string]string{nodestate.DoNotDisruptAnnotation: "true"} })
		},
		plan.KeptDoNotDisrupt: func(w *world.World) {
			w.Pods(1, pod("job", "0").Annotation(nodestate.DoNotDisruptAnnotation, "true").On("a-0"))
		},
	} {
		w := renewing(t, 3)
		driftedGroup(w, "a", 1, 5)
		edit(w)
		p := w.Step()
		wantScaleUps(t, p, "")
		wantRemovals(t, p)
		wantKept(t, p, "a-0", reason)
		wantEqual(t, reason+" names a pod", p.Renewals[0].Pod != "", reason == plan.KeptPDB || reason == plan.KeptDoNotDisrupt)
	}
}

// The budget is used up by the pods of the last drain, which are still starting.
func TestAMachineIsNotCancelledWhileAPDBRecovers(t *testing.T) {
	w := renewing(t, 1)
	tested(driftedGroup(w, "a", 2, 5))
	tested(driftedGroup(w, "b", 2, 5))
	wantScaleUps(t, w.Step(), "a 2->3")
	w.PDBs = []*policyv1.PodDisruptionBudget{pdb("web", 0)}
	w.PDBs[0].Status.ExpectedPods, w.PDBs[0].Status.DesiredHealthy = 16, 15
	wantNothingBought(t, w.Step())
	w.JoinAll()
	wantRemovals(t, w.Step())
	w.PDBs[0].Status.DisruptionsAllowed = 1
	wantRemovals(t, w.Step(), "a-0")
}

func TestAMachineCountsAgainstTheBudgetUntilItIsGone(t *testing.T) {
	w := renewing(t, 1)
	g := driftedGroup(w, "a", 2, 5)
	tested(g)
	g.Machines = append(g.Machines, nodegroup.Machine{Name: "a-9", State: nodegroup.Deleting, Drift: "providerSpec.image"})
	wantScaleUps(t, w.Step(), "")
	g.Machines = g.Machines[:2]
	wantScaleUps(t, w.Step(), "a 2->3")
}

func TestANodeWhoseRenewalFailedGoesLast(t *testing.T) {
	w := renewing(t, 1)
	tested(driftedGroup(w, "a", 3, 5))
	w.Add(node4.Named("roomy"))
	w.FailedRenewals = map[string]time.Time{"a-0": w.Now.Add(-time.Hour)}
	wantRemovals(t, w.Step(), "a-1")
}

func TestFailedNodesGoOutsideTheBudgets(t *testing.T) {
	for _, on := range []bool{true, false} {
		w := renewing(t, 0)
		w.Settings.Renewal.OnInterruption = on
		w.Settings.Renewal.OnFailure, w.PDBs = on, []*policyv1.PodDisruptionBudget{pdb("web", 0)}
		g := w.Group("a", node4, 2, 5)
		g.Min, g.Machines[0].State, g.Machines[1].State = 2, nodegroup.Unready, nodegroup.Interrupted
		w.Pods(4, pod("web", "1").On("a-0"))
		w.Pods(4, pod("web", "1").On("a-1"))
		w.EditNode("a-0", func(n *corev1.Node) {
			n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(w.Now)}}
		})
		p := w.Step()
		wantScaleUps(t, p, "a 2->3")
		if !on {
			wantRemovals(t, p)
			continue
		}
		wantRemovals(t, p, "a-1")
		wantEqual(t, "wake", p.Wake, w.Now.Add(5*time.Minute))
		w.Leaving, w.Now = []plan.Leaving{plan.CauseInterrupted.Leaving("a-1", true)}, p.Wake
		wantScaleUps(t, w.Step(), "a 3->4")
		w.JoinAll()
		p = w.Step()
		wantRemovals(t, p, "a-0")
		wantEqual(t, "cause", p.Removals[0].Cause, plan.CauseUnhealthy)
	}
}

func TestADrainEndsWhenItsNodeIsNoLongerDue(t *testing.T) {
	w := renewing(t, 1)
	g := driftedGroup(w, "a", 1, 5)
	w.Add(node4.Named("roomy"))
	w.Leaving = []plan.Leaving{plan.CauseDrifted.Leaving("a-0", true)}
	wantEqual(t, "drain", w.Step().Drains[0], plan.Drain{Node: "a-0", RoomReady: true})
	tested(g)
	wantText(t, w.Step().Drains[0].Stuck, "no longer due")
}

func TestSingleReplicas(t *testing.T) {
	for _, test := range []struct {
		policy  v1alpha1.SingleReplicaPolicy
		unsafe  string
		guarded bool
		kept    string
	}{
		{v1alpha1.SingleReplicasEvict, "", false, ""},
		{v1alpha1.SingleReplicasEvict, "", true, "allows no eviction"},
		{v1alpha1.SingleReplicasKeep, "", false, "only replica"},
		{v1alpha1.SingleReplicasSurge, "", true, ""},
		{v1alpha1.SingleReplicasSurge, "it has a disk", false, "cannot start first because it has a disk"},
		{v1alpha1.SingleReplicasSurge, "it has a disk", true, "cannot start first because it has a disk"},
	} {
		w := world.New(t)
		w.TimersElapsed, w.Settings.Drain.SingleReplicas = true, test.policy
		w.Replica = func(*corev1.Pod) workload.Replica { return workload.Replica{Single: true, Unsafe: test.unsafe} }
		w.Group("a", node4, 1, 5)
		w.Add(node4.Named("roomy"))
		w.Pods(1, pod("web", "1").On("a-0"))
		if test.guarded {
			w.PDBs = []*policyv1.PodDisruptionBudget{pdb("web", 0)}
		}
		p := w.Plan()
		if (len(p.Removals) == 1) != (test.kept == "") || !strings.Contains(p.Kept[0].Message, test.kept) {
			t.Errorf("%+v: removals %v, kept %v", test, p.Removals, p.Kept)
		}
	}
}

func TestPendingPodsCallOffARemoval(t *testing.T) {
	closed := func(cause plan.Cause, cpu string) *world.World {
		w := world.New(t)
		w.Settings.Renewal.OnDrift = cause.Renews()
		w.Group("a", node4, 2, 5).Machines[0].Drift = "providerSpec.image"
		w.Pods(1, pod("web", "1").On("a-0"))
		w.Pods(1, pod("db", "3").On("a-1"))
		closeNode(w, "a-0")
		w.EditNode("a-0", func(n *corev1.Node) {
			n.Spec.Unschedulable, n.Annotations = true, map[string]string{nodestate.MarksAnnotation: "cordon,deletion"}
		})
		w.Leaving = []plan.Leaving{cause.Leaving("a-0", true)}
		w.Pods(1, pod("new", cpu))
		return w
	}
	w := closed(plan.CauseUnderutilized, "3")
	p := w.Step()
	wantScaleUps(t, p, "")
	wantText(t, p.Drains[0].Stuck, "new pods")
	// The taint outlives the record.
	w.Leaving = nil
	wantScaleUps(t, w.Step(), "")

	lowered := closed(plan.CauseUnderutilized, "3")
	lowered.Leaving[0].Revocable = false
	for name, w := range map[string]*world.World{"too late": lowered, "too large": closed(plan.CauseUnderutilized, "4"), "due": closed(plan.CauseDrifted, "3")} {
		p = w.Step()
		wantScaleUps(t, p, "a 2->3")
		wantEqual(t, name, p.Drains[0].Stuck, "")
	}
}

func TestRenewalGoesOnWhileDemandChanges(t *testing.T) {
	w := world.New(t)
	churn(w, 20*time.Minute, func(*plan.Plan) {})
	w.Group("a", node4, 1, 5)
	w.Pods(3, pod("web", "1").On("a-0"))
	request(w, "a-0")
	p := w.Step()
	wantScaleUps(t, p, "a 1->2")
	// A Job that landed there now would keep the node, with its replacement bought.
	wantEqual(t, "avoided nodes", strings.Join(p.Avoided, " "), "a-0")
	wantEqual(t, "history", churn(w, 15*time.Minute, func(*plan.Plan) {}), history{removed: 1, evictions: 3})
}

func TestALongJobDoesNotTakeTheOnlyTurnOfSteering(t *testing.T) {
	for due, steered := range map[int]string{2: "a-0 a-1", 4: "a-0 a-1"} {
		w := renewing(t, 1)
		w.Settings.Groups.UnneededTime = 10 * time.Minute
		whileChanging(w)
		w.Group("a", node4, 4, 10).Min = 4
		for i := range due {
			w.Pods(1, pod("train", "3").Named(fmt.Sprint("on", i)).OwnedBy("Job", "train").On(fmt.Sprint("a-", i)))
			request(w, fmt.Sprint("a-", i))
		}
		wantEqual(t, fmt.Sprint("steered of ", due, " nodes that are due"), strings.Join(w.Plan().Avoided, " "), steered)
	}
}

func TestNoPodIsMovedOntoANodeThatIsRenewedOnceItsJobEnds(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 2, 10)
	w.Pods(1, pod("train", "500m").OwnedBy("Job", "train").On("a-0"))
	w.Pods(5, pod("api", "500m").On("a-0"))
	w.Pods(2, pod("web", "400m").On("a-1"))
	request(w, "a-0")
	wantEqual(t, "history", run(w, 2*time.Hour, func(*plan.Plan) {}), history{})

	w.Group("fuller", node4, 1, 1).Min = 1
	w.Pods(1, pod("cache", "3100m").On("fuller-0"))
	wantEqual(t, "history beside another node", run(w, 2*time.Hour, func(*plan.Plan) {}), history{removed: 1, evictions: 2})
	wantEqual(t, "pods on the node that is due", w.Model.Node("a-0").MovableCount(), 6)
}
