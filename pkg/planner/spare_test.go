package planner_test

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

func TestOnlyReadyNodesMakeABufferReady(t *testing.T) {
	w := world.New(t)
	g := w.Group("a", node4, 0, 10)
	g.BootTime = 3 * time.Minute
	w.Set("spare", v1alpha1.ModeSpare, 10, pod("web", "2"))
	wantScaleUps(t, w.Step(), "a 0->5")

	w.Join(g, 3)
	d := wantDemand(t, w.Step(), "spare", "6+4+0 WaitingForNodes")
	wantEqual(t, "message", d.Message, "6 of 10 chunks fit Ready nodes; 4 wait for 2 machines of a")
	wantEqual(t, "expected", w.Status("spare").ExpectedAt.Time, w.Now.Add(g.BootTime))
	wantEqual(t, "boot", w.Status("spare").BootSeconds, 180)

	w.JoinAll()
	wantEqual(t, "cost", wantDemand(t, w.Step(), "spare", "10+0+0 FitsReadyNodes").Set.Status.CostPerHour, "5")
	settled := w.Sets[0]
	w.Now = w.Now.Add(time.Hour)
	wantEqual(t, "the set after a quiet pass", w.Step().Sets[0], settled)
}

func TestAChunkThatNeverFitsIsToldApartFromAShortage(t *testing.T) {
	w := world.New(t)
	w.Group("a", builders.Node("16", "64Gi"), 0, 1)
	w.Set("huge", v1alpha1.ModeSpare, 2, builders.Pod("huge", "1", "100Gi"))
	w.Set("many", v1alpha1.ModeSpare, 2, builders.Pod("many", "1", "60Gi"))
	p := w.Plan()
	wantText(t, wantDemand(t, p, "huge", "0+0+2 NeverFits").Message, "Gi memory, and a new node of")
	wantDemand(t, p, "many", "0+1+1 GroupAtMaximum")
}

func TestRealPodsComeBeforeSpareRoomAndOlderBuffersBeforeYounger(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 1, 3)
	w.Set("older", v1alpha1.ModeSpare, 2, pod("older", "4"))
	w.Set("younger", v1alpha1.ModeSpare, 8, pod("younger", "1"))
	w.Pods(1, pod("web", "4"))
	p := w.Plan()
	wantDemand(t, p, "web", "1+0+0 FitsReadyNodes")
	wantDemand(t, p, "older", "0+2+0 WaitingForNodes")
	wantDemand(t, p, "younger", "0+0+8 GroupAtMaximum")
}

func TestAProportionalBufferDoesNotFeedOnItself(t *testing.T) {
	w := world.New(t)
	w.Group("a", node8, 10, 50)
	for i := range 10 {
		w.Pods(1, pod("web", "8").On(fmt.Sprint("a-", i)))
		w.Pods(1, builders.Pod("agent", "0", "20Gi").OwnedBy("DaemonSet", "agent").On(fmt.Sprint("a-", i)))
	}
	w.Set("spare", v1alpha1.ModeSpare, 0, builders.Pod("chunk", "2", "1Gi")).Spec.Proportional = &v1alpha1.Proportional{Percent: 20}
	wantScaleUps(t, w.Step(), "a 10->12")
	w.JoinAll()
	wantDemand(t, w.Step(), "spare", "8+0+0 FitsReadyNodes")

	w.Sets[0].Spec.MaxCount = ptr.To[int32](3)
	wantEqual(t, "sized", wantDemand(t, w.Step(), "spare", "3+0+0 FitsReadyNodes").Set.Status.Sized, 8)
}

func TestSpareNodesStayWhole(t *testing.T) {
	w := world.New(t)
	w.TimersElapsed = true
	w.Group("a", node4, 2, 10)
	w.Pods(1, pod("web", "100m").On("a-0"))
	w.Set("whole", v1alpha1.ModeSpare, 0, pod("chunk", "1500m")).Spec.SpareNodes = &v1alpha1.SpareNodes{Count: 2}
	w.Set("other", v1alpha1.ModeSpare, 4, pod("other", "1"))
	wantScaleUps(t, w.Step(), "a 2->4")

	w.JoinAll()
	// The controller holds the peak in the count.
	w.Sets[0].Spec.PodSets[0].Count = w.Status("whole").Sized
	p := w.Step()
	wantScaleUps(t, p, "")
	wantDemand(t, p, "whole", "4+0+0 FitsReadyNodes")
	wantKept(t, p, "a-1", plan.KeptSpareRoom)

	// The other buffer's node is as good as empty, so the two trade places.
	w.Pods(1, pod("late", "100m").On("a-1"))
	wantScaleUps(t, w.Step(), "")
	w.Pods(1, pod("late", "100m").On("a-2"))
	wantScaleUps(t, w.Step(), "a 4->5")
}

func TestSpreadOverIncludesZonesAtZero(t *testing.T) {
	w := world.New(t)
	w.Group("a", node8.Zone("a"), 1, 5)
	w.Group("b", node8.Zone("b"), 0, 5)
	w.Group("c", node8.Zone("c"), 0, 5)
	w.Group("tainted", node8.Zone("d").Taint("x"), 0, 5)
	w.Set("spare", v1alpha1.ModeSpare, 7, pod("chunk", "1")).Spec.SpreadOver = zone
	p := w.Plan()
	wantScaleUps(t, p, "b 0->1, c 0->1")
	wantDemand(t, p, "spare", "3+4+0 WaitingForNodes")
}

func TestAReservationKeepsOthersOutAndRefills(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 1, 5)
	w.Set("spare", v1alpha1.ModeSpare, 1, pod("chunk", "4")).Spec.ReservedFor = builders.App("vip")
	wantEqual(t, "enforced", w.Step().Holds[0].Enforced, true)

	vip := w.Pods(1, pod("vip", "4"))[0]
	wantScaleUps(t, w.Step(), "")
	w.Pods(1, pod("rival", "4"))
	wantDemand(t, w.Step(), "rival", "0+1+0 WaitingForNodes")

	w.Bind(vip, "a-0")
	wantScaleUps(t, w.Step(), "a 2->3")
}

func TestAOneShotReservationIsUsedUp(t *testing.T) {
	w := world.New(t)
	g := w.Group("a", node4, 1, 20)
	w.Pods(1, pod("job", "4").On("a-0")) // Bound before the reservation, so not one of its six.
	set := w.Set("once", v1alpha1.ModeSpare, 6, pod("chunk", "4"))
	set.Spec.ReservedFor, set.Spec.OneShot = builders.App("job"), true
	w.Step()
	pods := w.Pods(6, pod("job", "4"))
	wantScaleUps(t, w.Step(), "")

	w.JoinAll()
	for i, pod := range pods {
		w.Bind(pod, fmt.Sprint("a-", i+1))
		if p := w.Step(); i == 3 {
			wantDemand(t, p, "once", "2+0+0 FitsReadyNodes")
		}
	}
	wantEqual(t, "phase", w.Status("once").Phase, v1alpha1.PhaseConsumed)
	wantEqual(t, "replicas", g.Replicas, 7)
}

func TestAOneShotReservationEndsAtItsDeadline(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 1, 5)
	set := w.Set("once", v1alpha1.ModeSpare, 1, pod("chunk", "4"))
	set.Spec.ReservedFor, set.Spec.OneShot, set.Spec.Deadline = builders.App("job"), true, &metav1.Time{Time: w.Now.Add(time.Hour)}
	w.Now = w.Step().Wake
	p := w.Step()
	wantDemand(t, p, "once", "0+0+0 DeadlineExceeded")
	wantEqual(t, "holds", len(p.Holds), 0)
}

func TestABadSetHurtsOnlyItself(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 0, 5)
	w.Set("selector", v1alpha1.ModeSpare, 1, pod("a", "1")).Spec.ReservedFor = &metav1.LabelSelector{MatchLabels: map[string]string{"not a key": ""}}
	w.Set("affinity", v1alpha1.ModeSpare, 1, pod("a", "1").Avoiding("not a value", hostname))
	w.Set("count", v1alpha1.ModeAtomic, v1alpha1.MaxBookedPods+1, pod("a", "1"))
	w.Set("overflow", v1alpha1.ModeSpare, 1, builders.Pod("a", "1E", "7Ei"))
	w.Set("good", v1alpha1.ModeSpare, 1, pod("a", "1"))
	p := w.Plan()
	wantScaleUps(t, p, "a 0->1")
	wantDemand(t, p, "selector", "0+0+1 Invalid")
	wantText(t, wantDemand(t, p, "affinity", "0+0+1 NeverFits").Message, "not a value")
	wantText(t, wantDemand(t, p, "count", "0+0+16385 Invalid").Message, "limit of 16384")
	wantDemand(t, p, "overflow", "0+0+1 NeverFits")
	wantEqual(t, "phase", w.Status("count").Phase, v1alpha1.PhaseFailed)
}

func TestSpareNodesDoNotTakeAnotherBuffersMachine(t *testing.T) {
	w := world.New(t)
	special := w.Group("a", node4.Zone("special"), 0, 5)
	special.Price = 2
	w.Group("b", node4, 0, 5)
	w.Set("whole", v1alpha1.ModeSpare, 0, pod("chunk", "1")).Spec.SpareNodes = &v1alpha1.SpareNodes{Count: 1}
	w.Set("picky", v1alpha1.ModeSpare, 1, pod("picky", "4").Selecting(zone, "special"))
	wantScaleUps(t, w.Step(), "a 0->1, b 0->1")
	wantScaleUps(t, w.Step(), "")
	w.Join(special, 1)
	wantScaleUps(t, w.Step(), "")
}

func TestTwoNodesDoNotTakeTurnsToSeemRemovable(t *testing.T) {
	w := world.New(t)
	w.Settings.Consolidation.Delete = true
	w.Group("a", node4.Zone("a"), 2, 20).Min = 1
	w.Group("b", node4.Zone("b"), 2, 20).Min = 1
	apps := []builders.PodBuilder{pod("app0", "300m").Spread(zone, 1, soft), pod("app1", "1200m"), pod("app2", "700m").Spread(hostname, 1, soft), pod("app3", "1")}
	for node, running := range map[string][]int{"a-0": {0, 3}, "a-1": {3, 0}, "b-0": {3, 3}, "b-1": {2, 1, 0}} {
		for i, app := range running {
			w.Pods(1, apps[app].Named(fmt.Sprint(node, "-", i)).On(node))
		}
	}
	w.Set("buffer", v1alpha1.ModeSpare, 4, pod("web", "1"))
	first := w.Step()
	for range 4 {
		w.Now = w.Now.Add(time.Second)
		wantEqual(t, "timers", fmt.Sprint(w.Step().UnneededSince), fmt.Sprint(first.UnneededSince))
	}
}
