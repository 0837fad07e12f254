package planner_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

// afterAnHour returns a full cluster of 400 CPUs and 1,600 GiB, which has gained so many CPUs in each minute of the
// last hour, and has wobbled by a little besides. It may buy two families of three sizes, the larger ones a little cheaper.
func afterAnHour(t *testing.T, perMinute int) *world.World {
	w := world.New(t)
	w.Settings.ScaleDown.Enabled = false
	for _, cpu := range []int{4, 8, 32} {
		w.Group(fmt.Sprint("c", cpu), builders.Node(fmt.Sprint(cpu), fmt.Sprint(2*cpu, "Gi")), 0, 50).Price = 0.01 + 0.038*float64(cpu)
		w.Group(fmt.Sprint("m", cpu), builders.Node(fmt.Sprint(cpu), fmt.Sprint(4*cpu, "Gi")), 0, 50).Price = 0.01 + 0.043*float64(cpu)
	}
	w.Add(builders.Node("400", "1600Gi").Named("full"))
	for left := 60; left >= 0; left-- {
		cpu := 400 - left*perMinute - 10*(left%2)
		w.Now = w.Now.Add(time.Minute)
		w.Add(builders.Pod("load", fmt.Sprint(cpu), fmt.Sprint(4*cpu, "Gi")).On("full").Obj())
		w.Plan()
	}
	return w
}

func TestNodesAreLargeWhileDemandClimbsAndSmallOnceItHasStopped(t *testing.T) {
	for perMinute, want := range map[int]string{3: "m32 0->1", 0: "m8 0->1"} {
		w := afterAnHour(t, perMinute)
		w.Pods(1, builders.Pod("web", "1", "4Gi"))
		wantScaleUps(t, w.Step(), want)
	}
}

func TestABurstGetsNodesThatSuitTheClusterAfterIt(t *testing.T) {
	w := afterAnHour(t, 0)
	w.Pods(68, builders.Pod("job", "1", "2Gi").OwnedBy("Job", "job"))
	wantScaleUps(t, w.Step(), "m32 0->2, m4 0->1")
}

func TestABurstGetsNoNodeThatIsMostOfASmallCluster(t *testing.T) {
	for pods, want := range map[int]string{32: "m8 0->4", 640: "m32 0->20"} {
		w := afterAnHour(t, 0)
		w.Add(builders.Node("20", "80Gi").Named("full"), builders.Pod("load", "20", "80Gi").On("full").Obj())
		w.Pods(pods, builders.Pod("job", "1", "4Gi").OwnedBy("Job", "job"))
		wantScaleUps(t, w.Step(), want)
	}
}

func TestABurstOfLargePodsBesideSmallOnesGetsNoSuchNodeEither(t *testing.T) {
	w := afterAnHour(t, 0)
	w.Group("m16", builders.Node("16", "64Gi"), 0, 50).Price = 0.7
	w.Add(builders.Node("20", "80Gi").Named("full"), builders.Pod("load", "20", "80Gi").On("full").Obj())
	w.Pods(2, builders.Pod("job", "15", "60Gi").OwnedBy("Job", "job"))
	w.Pods(1, builders.Pod("web", "1", "4Gi"))
	wantScaleUps(t, w.Step(), "m16 0->2")
}

func TestPodsThatMayGoAnywhereAreNotDrawnOntoAnotherPodsDearNodes(t *testing.T) {
	w := afterAnHour(t, 0)
	w.Group("licensed", builders.Node("8", "32Gi").Label("licensed", "yes"), 0, 50).Price = 9
	w.EditNode("full", func(n *corev1.Node) { n.Labels["licensed"] = "yes" })
	w.Pods(1, builders.Pod("oracle", "8", "32Gi").Selecting("licensed", "yes"))
	w.Pods(1, builders.Pod("web", "1", "4Gi"))
	wantScaleUps(t, w.Step(), "licensed 0->1, m8 0->1")
}

func TestAPassIsDueWhenTheClusterComesToRest(t *testing.T) {
	w := afterAnHour(t, 0)
	p := w.Plan()
	wantEqual(t, "next pass", p.Wake.Sub(w.Now), 30*time.Minute)
	w.Now = p.Wake
	wantEqual(t, "a further pass is due", !w.Plan().Wake.IsZero(), false)
}

func TestRareChangesKeepTurnoverUpButDoNotBeginIt(t *testing.T) {
	w := afterAnHour(t, 0)
	changesRarely := func() (changing bool) {
		for step := range 6 {
			w.Now = w.Now.Add(20 * time.Minute)
			w.Add(builders.Pod("load", fmt.Sprint(300+step), "1200Gi").On("full").Obj())
			changing = w.Now.Before(w.Plan().Memory.Turnover.Until)
		}
		return changing
	}
	wantEqual(t, "changing in a lull", changesRarely(), true)
	w.Now = w.Now.Add(time.Hour)
	wantEqual(t, "changing after a rest", changesRarely(), false)
}

func TestOnlyLastingChangesCountAsTurnoverDuringADrain(t *testing.T) {
	for name, c := range map[string]struct {
		milliCPU func(minute int) int
		changing bool
	}{
		"a successor is missing now and then": {func(minute int) int { return 1000 - 100*(minute%2) }, false},
		"demand drifts":                       {func(minute int) int { return 1000 + minute }, true},
	} {
		w := world.New(t)
		w.Group("a", node4, 2, 5)
		w.Leaving = []plan.Leaving{{Node: "a-1", Drain: true}}
		for minute := range 40 {
			w.Now = w.Now.Add(time.Minute)
			w.Add(pod("load", fmt.Sprint(c.milliCPU(minute), "m")).On("a-0").Obj())
			w.Plan()
		}
		wantEqual(t, name+": changing", w.Now.Before(w.Plan().Memory.Turnover.Until), c.changing)
	}
}

func TestBuyingForTheTrendKeepsToPriorities(t *testing.T) {
	w := afterAnHour(t, 0)
	w.Group("gpu", node8.Taint("gpu").Providing(gpu, "1"), 0, 50).Price = 3
	w.Settings.Limits.MaxNodes = 1 + 3
	w.Pods(3, pod("train", "1").Tolerating("gpu").Requesting(gpu, "1").Priority(100))
	w.Pods(1, pod("web", "1"))
	wantScaleUps(t, w.Step(), "gpu 0->3")
}

func TestPodsThatNoGroupCanGrowForDoNotEndBuyingForTheTrend(t *testing.T) {
	w := afterAnHour(t, 3)
	w.Group("gpu", node8.Taint("gpu").Providing(gpu, "1"), 0, 0)
	w.Pods(3, pod("train", "1").Tolerating("gpu").Requesting(gpu, "1"))
	w.Pods(1, pod("lonely", "1").Joining("absent", hostname))
	w.Pods(1, builders.Pod("web", "1", "4Gi"))
	wantScaleUps(t, w.Step(), "m32 0->1")
}

func TestOneNodeThatIsPaidForDoesNotChooseTheFamilyOfABurst(t *testing.T) {
	w := afterAnHour(t, 0)
	rich := w.Group("r8", builders.Node("8", "64Gi"), 0, 50)
	rich.Price, rich.Covers = 0.5, []nodegroup.Cover{{Commitment: &nodegroup.Commitment{Size: 1, Price: 0.3}, Units: 1}}
	w.Pods(200, builders.Pod("job", "1", "2Gi").OwnedBy("Job", "job"))
	wantScaleUps(t, w.Step(), "m32 0->6, r8 0->1")
}

func TestABurstGetsNoDearNodesOnceTheBestHaveRunOut(t *testing.T) {
	w := afterAnHour(t, 0)
	for _, g := range w.Groups {
		if g.ID[0] == 'm' {
			g.Max = 1
		}
	}
	dear := w.Group("gpu", builders.Node("32", "256Gi").Providing(gpu, "4"), 0, 50)
	dear.Price = 12
	w.Pods(200, builders.Pod("job", "1", "2Gi").OwnedBy("Job", "job"))
	wantDemand(t, w.Step(), "job", "0+200+0 WaitingForNodes")
	wantEqual(t, "GPU nodes", dear.Replicas, 0)
}

func TestPodsThatKeepApartDoNotEachGetTheRise(t *testing.T) {
	for name, p := range map[string]builders.PodBuilder{
		"anti-affinity": pod("edge", "100m").Avoiding("edge", hostname),
		"host port":     pod("edge", "100m").HostPort(80),
	} {
		t.Run(name, func(t *testing.T) {
			w := afterAnHour(t, 3)
			w.Pods(10, p)
			wantScaleUps(t, w.Step(), "c4 0->10")
		})
	}
}

func TestSpareRoomIsRefilledForTheTrend(t *testing.T) {
	w := afterAnHour(t, 3)
	w.Set("spare", v1alpha1.ModeSpare, 1, builders.Pod("web", "1", "4Gi"))
	wantScaleUps(t, w.Step(), "m32 0->1")
}

func TestZonesShareTheRise(t *testing.T) {
	w := afterAnHour(t, 3)
	w.Groups = nil
	for _, name := range []string{"a", "b", "c"} {
		for _, cpu := range []int{16, 32} {
			w.Group(fmt.Sprint(name, cpu), builders.Node(fmt.Sprint(cpu), fmt.Sprint(4*cpu, "Gi")).Zone(name), 0, 50).Price = 0.01 + 0.043*float64(cpu)
		}
	}
	web := builders.Pod("web", "1", "4Gi").Spread(corev1.LabelTopologyZone, 1)
	w.Pods(1, web)
	wantScaleUps(t, w.Plan(), "a32 0->1")
	w.Pods(3, web)
	wantScaleUps(t, w.Plan(), "a16 0->1, b16 0->1, c16 0->1")
}

func TestOneLargePodDoesNotChooseTheNodesOfTheOthers(t *testing.T) {
	for small, want := range map[int]string{20: "x32 0->1", 216: "m32 0->6, x32 0->1"} {
		w := afterAnHour(t, 3)
		w.Group("x32", builders.Node("32", "976Gi"), 0, 50).Price = 6.67
		w.Pods(1, builders.Pod("db", "8", "200Gi"))
		w.Pods(small, builders.Pod("web", "1", "4Gi"))
		wantScaleUps(t, w.Step(), want)
	}
}

func TestTheLastNodeUnderALimitIsStillTheCheapest(t *testing.T) {
	w := afterAnHour(t, 3)
	w.Groups = nil
	w.Group("m16", builders.Node("16", "64Gi"), 0, 50).Price = 0.7
	w.Group("gpu", node8.Providing(gpu, "1"), 0, 50).Price = 3
	w.Settings.Limits.MilliCPU.Max = 424_000
	w.Pods(1, builders.Pod("web", "1", "4Gi"))
	wantScaleUps(t, w.Step(), "m16 0->1")
}

func TestPodsThatNeedManyNodesDoNotGetTheRiseOnEach(t *testing.T) {
	for name, pods := range map[string]struct {
		count int
		pod   builders.PodBuilder
	}{
		"disks":     {20, builders.Pod("ci", "1", "2Gi").Requesting("ephemeral-storage", "40Gi")},
		"pod slots": {1100, builders.Pod("tiny", "10m", "32Mi")},
	} {
		w := afterAnHour(t, 3)
		for _, g := range w.Groups {
			g.Template.Node.Status.Allocatable[corev1.ResourceEphemeralStorage] = resource.MustParse("100Gi")
		}
		w.Pods(pods.count, pods.pod)
		t.Run(name, func(t *testing.T) { wantScaleUps(t, w.Step(), "m4 0->10") })
	}
}

func TestRoomForTheRiseLeavesALimitToRealDemand(t *testing.T) {
	w := afterAnHour(t, 3)
	w.Group("gpu", node8.Taint("gpu").Providing(gpu, "1"), 0, 50).Price = 3
	w.Settings.Limits.MilliCPU.Max = 436_000
	w.Pods(1, builders.Pod("web", "1", "4Gi"))
	w.Set("train", v1alpha1.ModeAtomic, 2, pod("train", "1").Tolerating("gpu").Requesting(gpu, "1"))
	wantScaleUps(t, w.Step(), "c4 0->1, gpu 0->2")
}
