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
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

// threeBusyNodes are above the utilization threshold, and two of them would hold all of the pods.
func threeBusyNodes(t *testing.T, last builders.PodBuilder) *world.World {
	w := world.New(t)
	w.Group("a", node4, 3, 5)
	for i, p := range []builders.PodBuilder{pod("web", "500m"), pod("web", "500m"), last} {
		w.Pods(5, p.Named(fmt.Sprint("on", i)).On(fmt.Sprint("a-", i)))
	}
	return w
}

func wantSteered(t *testing.T, p *plan.Plan, nodes string, costs int) {
	t.Helper()
	wantEqual(t, "avoided nodes", strings.Join(p.Avoided, " "), nodes)
	wantEqual(t, "writes on pods", len(p.DeletionCosts), costs)
}

func TestSteeringEmptiesABusyNodeWithoutEvicting(t *testing.T) {
	w := threeBusyNodes(t, pod("web", "500m"))
	p := w.Plan()
	wantSteered(t, p, "a-2", 5)
	for _, write := range p.DeletionCosts {
		wantEqual(t, "node of "+write.Pod.Name, write.Pod.Spec.NodeName, "a-2")
	}
	wantEqual(t, "history", run(w, 24*time.Hour, func(*plan.Plan) {}), history{})
	wantSteered(t, w.Plan(), "a-2", 0)
}

func TestSteeringGivesWayWhenDemandReturns(t *testing.T) {
	w := threeBusyNodes(t, pod("web", "500m"))
	w.Shrink(w.Plan())
	w.Pods(8, pod("more", "500m"))
	wantEqual(t, "pods that wait", w.Schedule(), 0)
	p := w.Plan()
	wantSteered(t, p, "", 5)
	wantScaleUps(t, p, "")
	wantEqual(t, "a cost is left", slices.ContainsFunc(p.DeletionCosts, func(c plan.DeletionCost) bool { return c.Cost != "" }), false)
}

func TestWhatSteeringLeavesAlone(t *testing.T) {
	t.Run("disabled", func(t *testing.T) {
		w := threeBusyNodes(t, pod("web", "500m"))
		w.Settings.ScaleDown.Steering = false
		wantSteered(t, w.Plan(), "", 0)
	})
	t.Run("a ReplicaSet whose order someone else sets", func(t *testing.T) {
		w := threeBusyNodes(t, pod("web", "500m"))
		w.Pods(1, pod("web", "1m").Annotation(corev1.PodDeletionCost, "-1").On("a-0"))
		wantSteered(t, w.Plan(), "a-2", 0)
	})
	t.Run("a node with a pod that nothing would make again", func(t *testing.T) {
		wantSteered(t, threeBusyNodes(t, pod("bare", "500m").OwnedBy("", "")).Plan(), "a-1", 5)
	})
}

func TestSteeringEmptiesANodeThatAJobPins(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 2, 5)
	w.Pods(1, pod("job", "2").OwnedBy("Job", "job").On("a-0"))
	w.Pods(2, pod("web", "500m").On("a-0"))
	w.Pods(5, pod("api", "500m").On("a-1"))
	p := w.Plan()
	wantSteered(t, p, "a-0", 2)
	wantRemovals(t, p)
}

func TestANodeThatAJobKeepsLeavesAnotherTheRoomAboveTheMinimum(t *testing.T) {
	w := world.New(t)
	whileChanging(w)
	g := w.Group("a", node4, 3, 5)
	g.Min = 2
	w.Pods(1, pod("job", "200m").OwnedBy("Job", "job").On("a-0"))
	w.Pods(1, pod("web", "500m").On("a-1"))
	w.Pods(5, pod("api", "500m").On("a-2"))
	churn(w, 3*time.Hour, func(*plan.Plan) {})
	wantEqual(t, "nodes", g.Replicas, 2)
}

func TestSteeringLeavesOpenTheOnlyRoomInAZoneOfASoftSpread(t *testing.T) {
	w, web := world.New(t), pod("web", "200m").Spread(zone, 1, soft)
	w.Group("a", builders.Node("16", "64Gi").Zone("a"), 1, 5)
	w.Group("b", node4.Zone("b"), 2, 5)
	w.Pods(2, web.Named("in-a").On("a-0"))
	w.Pods(1, pod("large", "9").On("a-0"))
	w.Pods(2, web.Named("in-b").On("b-0"))
	w.Pods(1, pod("fill", "3600m").On("b-0"))
	w.Pods(1, pod("api", "2100m").On("b-1"))
	p := w.Plan()
	wantSteered(t, p, "", 1)
	w.Shrink(p)
	w.Pods(12, web.Named("new"))
	w.Schedule()
	wantEqual(t, "new pods in zone b", w.Model.Node("b-1").MovableCount()-1, 6)
}

func TestPodsThatNameTheirHostsDoNotUseUpTheTurns(t *testing.T) {
	w := threeBusyNodes(t, pod("web", "500m"))
	for _, group := range []string{"x", "y", "z"} {
		w.Group(group, node4.Taint("db"), 8, 8)
		for i := range 8 {
			name := fmt.Sprint(group, "-", i)
			w.Pods(1, pod("db", "1500m").Named(name).OwnedBy("StatefulSet", "db").Selecting(hostname, name).Tolerating("db").On(name))
		}
	}
	wantSteered(t, w.Plan(), "a-2", 5)
}

func TestDeletionCostsKeepASpreadOverZones(t *testing.T) {
	w := world.New(t)
	web := pod("web", "100m").Spread(corev1.LabelTopologyZone, 1)
	w.Group("a", node4.Zone("a"), 2, 5)
	w.Group("b", node4.Zone("b"), 1, 5).Min = 1
	w.Pods(3, web.Named("in-a").On("a-0"))
	w.Pods(1, pod("large", "3").On("a-1"))
	w.Pods(3, web.Named("in-b").On("b-0"))
	// A scale-in by two may not leave zone a two behind.
	wantSteered(t, w.Plan(), "a-0", 1)
}

func TestDeletionCostsKeepASpreadOverHosts(t *testing.T) {
	for onBusy, costs := range map[int]int{1: 1, 2: 0} {
		w, web := world.New(t), preferringApart(pod("web", "100m"), hostname)
		w.Group("a", node4, 3, 5)
		w.Pods(onBusy, web.Named("first").On("a-0"))
		w.Pods(1, pod("large", "3").On("a-0"))
		w.Pods(1, pod("other", "3").On("a-1"))
		w.Pods(1, web.Named("second").On("a-2"))
		wantSteered(t, w.Plan(), "a-2", costs)
	}
}

func TestAnEmptyNodeDoesNotTakeTheLowestCost(t *testing.T) {
	w := threeBusyNodes(t, pod("web", "500m"))
	w.Group("b", node4, 1, 1)
	p := w.Plan()
	wantSteered(t, p, "a-2 b-0", 5)
	wantEqual(t, "cost", p.DeletionCosts[0].Cost, "-3")
}

func TestNodesThatCannotBeEmptiedLeaveOthersTheirTurn(t *testing.T) {
	w := threeBusyNodes(t, pod("web", "500m"))
	w.Group("brokers", node4.Label("for", "kafka").Taint("kafka"), 30, 30)
	for i := range 30 {
		w.Pods(1, pod("kafka", "100m").Named(fmt.Sprint("kafka", i)).Selecting("for", "kafka").Tolerating("kafka").Joining("gone", hostname).On(fmt.Sprint("brokers-", i)))
	}
	wantSteered(t, w.Plan(), "a-2", 5)
}

// churn has the load change every minute for so long, on a node that is in no group.
func churn(w *world.World, duration time.Duration, check func(*plan.Plan)) (h history) {
	w.Add(builders.Node("1", "64Gi").Taint("churn").Named("churn"))
	for end := w.Now.Add(duration); w.Now.Before(end); w.Now = w.Now.Add(time.Minute) {
		w.Pods(1, pod("churn", fmt.Sprint(100+w.Now.Minute()%2, "m")).On("churn"))
		for again := true; again; w.Schedule() {
			p := w.Step()
			check(p)
			h.add(p)
			again = w.Shrink(p)
			w.JoinAll()
		}
	}
	return h
}

func TestOnlyAClearlyEmptierNodeTakesThePlaceOfTheOneThatIsSteered(t *testing.T) {
	for shrunk, want := range map[string]string{"1400m": "a-0", "800m": "a-1"} {
		w := world.New(t)
		churn(w, 20*time.Minute, func(*plan.Plan) {})
		w.Group("a", node4, 2, 5)
		w.Pods(1, pod("web", "1500m").On("a-0"))
		w.Add(pod("api", "1800m").On("a-1").Obj())
		churn(w, time.Minute, func(p *plan.Plan) { wantEqual(t, "avoided at first", strings.Join(p.Avoided, " "), "a-0") })
		w.Add(pod("api", shrunk).On("a-1").Obj())
		churn(w, time.Minute, func(p *plan.Plan) { wantEqual(t, "avoided beside "+shrunk, strings.Join(p.Avoided, " "), want) })
	}
}

func TestPodsAreNotMovedOntoANodeThatOnlyAJobKeeps(t *testing.T) {
	w := world.New(t)
	w.Settings.Consolidation.Delete = true
	churn(w, 20*time.Minute, func(*plan.Plan) {})
	w.Group("a", node4, 2, 5)
	w.Pods(1, pod("job", "500m").OwnedBy("Job", "job").On("a-0"))
	w.Pods(2, pod("web", "1").On("a-1"))
	churn(w, 10*time.Minute, func(p *plan.Plan) { wantEqual(t, "avoided nodes", strings.Join(p.Avoided, " "), "a-0") })
}

func TestEvictionsWaitInProportionToTheirHarm(t *testing.T) {
	waited := func(p builders.PodBuilder) (after time.Duration) {
		w := world.New(t)
		w.Settings.Consolidation.Delete, w.Settings.Groups.UnneededTime = true, 10*time.Minute
		w.Group("a", node4, 2, 5)
		w.Pods(10, pod("web", "300m").On("a-0"))
		churn(w, 20*time.Minute, func(*plan.Plan) {})
		w.Group("b", node4, 1, 5)
		w.Pods(2, p)
		began := w.Now
		churn(w, 6*time.Hour, func(p *plan.Plan) {
			if len(p.Removals) > 0 && p.Removals[0].Node == "b-0" {
				after = w.Now.Sub(began)
			}
		})
		return after
	}
	plain := pod("api", "100m").On("b-0")
	readyAfter := func(d time.Duration) builders.PodBuilder {
		bound := builders.Epoch.Add(2 * time.Hour)
		return plain.With(func(p *corev1.Pod) {
			p.Status.Conditions = []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(bound)},
				{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(bound.Add(d))},
			}
		})
	}
	short := waited(plain)
	if long := waited(readyAfter(2 * time.Minute)); short < 10*time.Minute || long < 3*short {
		t.Errorf("plain pods were evicted after %s, and pods that take two minutes to start after %s", short, long)
	}
	wantEqual(t, "the wait of pods that failed a probe a day after they started", waited(readyAfter(24*time.Hour)), short)
}

func TestEvictionsDoNotWaitWhileALimitHoldsDemandBack(t *testing.T) {
	for name, demand := range map[string]func(*world.World){
		"a pod":     func(w *world.World) { w.Pods(1, pod("big", "6")) },
		"a request": func(w *world.World) { w.Set("big", v1alpha1.ModeAtomic, 1, pod("big", "6")) },
	} {
		w := world.New(t)
		whileChanging(w)
		w.Group("a", node4, 2, 5)
		large := w.Group("large", node8, 0, 5)
		w.Settings.Limits.MaxNodes = 3
		w.Pods(10, pod("web", "100m").On("a-0"))
		w.Pods(10, pod("api", "250m").On("a-1"))
		demand(w)
		churn(w, 15*time.Minute, func(*plan.Plan) {})
		wantEqual(t, "machines for "+name, large.Replicas, 1)
	}
}

func TestATimerOutlastsAReplicaThatIsStarting(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 2, 5)
	w.Pods(1, pod("web", "1").On("a-0"))
	w.Pods(1, pod("fixed", "2").OwnedBy("", "").On("a-1"))
	w.PDBs = []*policyv1.PodDisruptionBudget{pdb("web", 1)}
	due := w.Plan().Wake
	w.Now = w.Now.Add(5 * time.Minute)
	w.PDBs[0].Status = policyv1.PodDisruptionBudgetStatus{ExpectedPods: 4, DesiredHealthy: 3}
	wantKept(t, w.Plan(), "a-0", plan.KeptPDB)
	w.Now = due
	wantRemovals(t, w.Plan())
	w.PDBs[0].Status.DisruptionsAllowed = 1
	wantRemovals(t, w.Plan(), "a-0")
}

func TestARestartDrainsNoNodeThatSteeringSpares(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 1, 5)
	w.Pods(10, pod("web", "250m").On("a-0"))
	whileChanging(w)
	w.Group("b", node4, 1, 5)
	w.Pods(4, pod("api", "100m").On("b-0"))
	wantKept(t, whileChanging(w), "b-0", plan.KeptNotUnneededLong)
	w.Restart()
	churn(w, 5*time.Minute, func(p *plan.Plan) { wantRemovals(t, p) })
}

func TestNoPodIsMovedForCostMoreThanTwiceADay(t *testing.T) {
	w := replacing(t)
	w.Group("first", node4, 1, 1).Price = 100
	w.Pods(2, pod("zookeeper", "1").On("first-0"))
	var evictions []int
	began := w.Now
	for i, price := range []float64{50, 25, 10} {
		w.Group(fmt.Sprint("cheaper", i), node4, 0, 1).Price = price
		evictions = append(evictions, run(w, time.Hour, func(*plan.Plan) {}).evictions)
		w.Now = began.Add(time.Duration(i+1) * time.Hour)
		w.Restart()
	}
	wantEqual(t, "evictions", fmt.Sprint(evictions), "[2 2 0]")
	wantKept(t, w.Plan(), "cheaper1-0", plan.KeptMovedTwice)
	wantEqual(t, "evictions a day later", run(w, 26*time.Hour, func(*plan.Plan) {}).evictions, 2)
}

func TestAMoveCountsAcrossARestartWhileThePodShutsDown(t *testing.T) {
	w, member := world.New(t), pod("zookeeper", "1").OwnedBy("StatefulSet", "zookeeper")
	w.Group("a", node4, 2, 5).Min = 2
	old := w.Pods(1, member.On("a-0"))[0].DeepCopy()
	old.DeletionTimestamp = &metav1.Time{Time: w.Now.Add(time.Minute)}
	w.Add(old)
	w.Leaving = []plan.Leaving{plan.CauseUnderutilized.Leaving("a-0", true)}
	w.Plan()
	w.Now = w.Now.Add(time.Minute)
	w.Model.Delete(old)
	successor := w.Pods(1, member.Named("again").Created(w.Now).On("a-1"))[0]
	wantEqual(t, "last move", w.Plan().Memory.Moves.Moved[successor.UID].Last, w.Now)
}

func TestASwapWaitsForRoomThatIsOnItsWay(t *testing.T) {
	w := replacing(t)
	w.Group("dear", node4, 1, 1).Price = 9
	w.Group("cheap", node4, 0, 5)
	w.Group("large", node8, 0, 5).Price = 2
	w.Pods(2, pod("web", "1").On("dear-0"))
	w.Step()
	w.Pods(1, pod("large", "5"))
	wantScaleUps(t, w.Step(), "large 0->1")
	w.Now = w.Now.Add(time.Hour)
	wantScaleUps(t, w.Step(), "")
	w.JoinAll()
	w.Schedule()
	wantEqual(t, "history", run(w, time.Hour, func(*plan.Plan) {}), history{removed: 1, evictions: 2})
}

func TestASwapWorksWhereMoreNodesHaveRoomThanCanBeTainted(t *testing.T) {
	w := replacing(t)
	w.Group("fixed", node4, 100, 100).Min = 100
	w.Group("small", node4, 12, 12).Price = 0.25
	w.Group("large", builders.Node("48", "192Gi"), 0, 5).Price = 2
	for i := range 100 {
		w.Pods(1, pod(fmt.Sprint("fixed", i), "3900m").On(fmt.Sprint("fixed-", i)))
	}
	for i := range 12 {
		w.Pods(2, pod(fmt.Sprint("app", i), "1800m").On(fmt.Sprint("small-", i)))
		w.Pods(1, pod(fmt.Sprint("tiny", i), "50m").On(fmt.Sprint("small-", i)))
	}
	wantEqual(t, "history", run(w, time.Hour, func(*plan.Plan) {}), history{bought: 1, removed: 12, evictions: 36})
}

func TestPodsThatArriveDuringADrainAreNotTakenForMoved(t *testing.T) {
	w, _ := shrinking(t, 1)
	w.Pods(2, pod("web", "100m").On("a-0"))
	w.Shrink(w.Plan())
	w.Shrink(w.Plan())
	w.Pods(5, pod("web", "100m").Named("new").Created(w.Now))
	w.Schedule()
	wantEqual(t, "pods with a record", len(w.Plan().Memory.Moves.Moved), 2)
}
