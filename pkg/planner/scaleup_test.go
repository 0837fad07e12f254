package planner_test

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

func TestPendingPodsBuyTheirNodesOnce(t *testing.T) {
	w := world.New(t)
	g := w.Group("a", node4.Allocatable("3500m", "14Gi"), 0, 20)
	w.Pods(24, pod("web", "900m"))

	p := w.Step()
	wantScaleUps(t, p, "a 0->8")
	wantEqual(t, "triggered", fmt.Sprint(wantDemand(t, p, "web", "0+24+0 WaitingForNodes").Triggered), "map[a:24]")

	w.Restart()
	w.Join(g, 3)
	p = w.Step()
	wantScaleUps(t, p, "")
	wantEqual(t, "triggered", len(wantDemand(t, p, "web", "9+15+0 WaitingForNodes").Triggered), 0)
}

func TestDaemonSetsTakeTheirShareOfANewNode(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 0, 10).Template.Pods = []*corev1.Pod{pod("agent", "1100m").HostPort(9100).Obj()}
	w.Pods(4, pod("web", "1"))
	w.Pods(1, pod("exporter", "0").HostPort(9100))
	p := w.Plan()
	wantScaleUps(t, p, "a 0->2")
	wantText(t, wantDemand(t, p, "exporter", "0+0+1 NeverFits").Message, "host port 9100")
}

func TestARequestPastInt64NeverFits(t *testing.T) {
	tests := map[string]builders.PodBuilder{
		"cpu":             pod("huge", "1e30"),
		"millicores":      pod("huge", "1e16"),
		"memory":          builders.Pod("huge", "1", "1e30"),
		"unknown to node": pod("huge", "1").Requesting(gpu, "1e30"),
		"sum of containers": builders.Pod("huge", "1", "5Ei").With(func(p *corev1.Pod) {
			p.Spec.Containers = append(p.Spec.Containers, p.Spec.Containers[0])
		}),
		"overhead": pod("huge", "1").With(func(p *corev1.Pod) { p.Spec.Overhead = builders.Resources("cpu", "1e30") }),
		"whole pod": pod("huge", "1").With(func(p *corev1.Pod) {
			p.Spec.Resources = &corev1.ResourceRequirements{Requests: builders.Resources("cpu", "1e30")}
		}),
	}
	for name, huge := range tests {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Group("a", node4, 1, 5)
			w.Pods(1, pod("small", "0"))
			w.Pods(1, huge)
			w.Set("buffer", v1alpha1.ModeSpare, 2000, huge)
			p := w.Plan()
			wantScaleUps(t, p, "")
			wantDemand(t, p, "huge", "0+0+1 NeverFits")
			wantText(t, wantDemand(t, p, "buffer", "0+0+2000 NeverFits").Message, "it requests")
		})
	}
}

func TestTheCheapestMixSpansGroups(t *testing.T) {
	w := world.New(t)
	w.Group("large", builders.Node("16", "64Gi"), 0, 10).Price = 3
	w.Group("small", node4, 0, 10).Price = 1
	w.Pods(36, pod("web", "1"))
	wantScaleUps(t, w.Plan(), "large 0->2, small 0->1")
}

// First fit would need a third node for these, so the later passes must remember the packing.
func TestATightPackingIsNotBoughtAgain(t *testing.T) {
	w := world.New(t)
	g := w.Group("a", builders.Node("10", "64Gi"), 0, 10)
	w.Set("big", v1alpha1.ModeSpare, 2, pod("big", "4"))
	w.Set("small", v1alpha1.ModeSpare, 4, pod("small", "3"))
	wantScaleUps(t, w.Step(), "a 0->2")
	for range 2 {
		w.Restart()
		wantScaleUps(t, w.Step(), "")
		w.Join(g, 1)
	}
	p := w.Step()
	wantScaleUps(t, p, "")
	wantDemand(t, p, "small", "4+0+0 FitsReadyNodes")
}

func TestZoneSpreadGrowsEveryZoneInOnePass(t *testing.T) {
	w := world.New(t)
	for _, z := range []string{"a", "b", "c"} {
		w.Group(z, node4.Zone(z), 1, 10)
		w.Pods(1, pod("old", "4").On(z+"-0"))
	}
	w.Pods(12, pod("web", "4").Spread(zone, 1))
	wantScaleUps(t, w.Step(), "a 1->5, b 1->5, c 1->5")
	wantScaleUps(t, w.Step(), "")
}

func TestZonesWithNoNodeCountOnlyUnderMinDomains(t *testing.T) {
	for minDomains, want := range map[int32]string{1: "", 3: "b 0->1, c 0->1"} {
		w := world.New(t)
		w.Group("a", node8.Zone("a"), 1, 5)
		w.Group("b", node8.Zone("b"), 0, 5)
		w.Group("c", node8.Zone("c"), 0, 5)
		w.Pods(3, pod("web", "1").Spread(zone, 1, func(c *corev1.TopologySpreadConstraint) { c.MinDomains = ptr.To(minDomains) }))
		wantScaleUps(t, w.Plan(), want)
	}
}

func TestAffinity(t *testing.T) {
	for name, c := range map[string]struct {
		pods []builders.PodBuilder
		want string
	}{
		"one to a node buys small nodes": {[]builders.PodBuilder{pod("a", "1").Avoiding("a", hostname)}, "small 0->3"},
		"one to a zone":                  {[]builders.PodBuilder{pod("a", "1").Avoiding("a", zone)}, "large 0->1, small 0->1"},
		"two apps apart":                 {[]builders.PodBuilder{pod("a", "1").Avoiding("b", hostname), pod("b", "300m")}, "small 0->2"},
		"the larger waits for the other": {[]builders.PodBuilder{pod("a", "1").Joining("b", zone), pod("b", "100m")}, "small 0->1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Group("large", builders.Node("16", "64Gi").Zone("a"), 0, 10).Price = 3
			w.Group("small", node4.Zone("b"), 0, 10)
			for _, p := range c.pods {
				w.Pods(3, p)
			}
			wantScaleUps(t, w.Plan(), c.want)
		})
	}
}

func TestHigherPriorityGetsTheLastNodes(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 0, 2)
	w.Pods(8, pod("batch", "1"))
	w.Pods(1, pod("urgent", "4").Priority(100))
	w.Pods(1, pod("filler", "1").Priority(-11))
	p := w.Plan()
	wantDemand(t, p, "urgent", "0+1+0 WaitingForNodes")
	wantDemand(t, p, "batch", "0+4+4 GroupAtMaximum")
	wantDemand(t, p, "filler", "0+0+1 BelowPriorityThreshold")
}

func TestWhichPodsAreDemand(t *testing.T) {
	untried := func(p *corev1.Pod) { p.Status.Conditions = nil }
	for name, c := range map[string]struct {
		pods []builders.PodBuilder
		want string
	}{
		"not tried by any scheduler": {[]builders.PodBuilder{pod("a", "4").With(untried)}, ""},
		"a sibling was refused":      {[]builders.PodBuilder{pod("a", "4").With(untried), pod("a", "4").Named("other")}, "a 1->3"},
		"gated":                      {[]builders.PodBuilder{pod("a", "4").With(func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "x"}} })}, ""},
		"preempting":                 {[]builders.PodBuilder{pod("a", "4").Priority(1).With(func(p *corev1.Pod) { p.Status.NominatedNodeName = "a-0" })}, ""},
		"of a DaemonSet":             {[]builders.PodBuilder{pod("a", "4").OwnedBy("DaemonSet", "a")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Group("a", node4, 1, 5)
			w.Pods(1, pod("old", "4").On("a-0"))
			for _, p := range c.pods {
				w.Pods(1, p)
			}
			wantScaleUps(t, w.Plan(), c.want)
		})
	}
}

func TestTheDelayDoesNotSplitABurst(t *testing.T) {
	w := world.New(t)
	w.Settings.ScaleUp.NewPodDelay = 10 * time.Second
	w.Group("a", node4, 0, 10)
	start := w.Now
	w.Pods(1, pod("web", "4").Named("first").Created(start))
	w.Pods(1, pod("web", "4").Named("second").Created(start.Add(time.Second)))
	w.Pods(1, pod("patient", "4").Created(start).Annotation("cluster-autoscaler.kubernetes.io/pod-scale-up-delay", "1m"))

	for _, wake := range []time.Duration{10 * time.Second, 11 * time.Second} {
		p := w.Step()
		wantDemand(t, p, "web", "0+0+2 ScaleUpDelayed")
		wantEqual(t, "wake", p.Wake, start.Add(wake))
		w.Now = p.Wake
	}
	p := w.Step()
	wantScaleUps(t, p, "a 0->2")
	wantEqual(t, "wake", p.Wake, start.Add(time.Minute))
}

func TestASteadyStreamOfPodsIsNotDelayedForEver(t *testing.T) {
	w := world.New(t)
	w.Settings.ScaleUp.NewPodDelay = 10 * time.Second
	w.Group("a", node4, 0, 100)
	for i := range 20 {
		w.Pods(1, pod("web", "4").Named(fmt.Sprint("web", i)).Created(w.Now.Add(-time.Duration(i)*time.Second)))
	}
	wantScaleUps(t, w.Plan(), "a 0->8")
}

func TestClusterLimitsCountAllocatableUnlessToldOtherwise(t *testing.T) {
	for byCapacity, want := range map[bool]string{false: "workers 3->5", true: "workers 3->4"} {
		w := world.New(t)
		w.Settings.Limits = config.Limits{MaxNodes: 8, MilliCPU: config.Range{Max: 44_000}, MemoryBytes: config.Range{Max: 172 << 30}, ByCapacity: byCapacity}
		for i := range 3 {
			w.Add(node8.Allocatable("7500m", "31706428Ki").Taint("control-plane").Named(fmt.Sprint("master", i)))
		}
		w.Group("workers", builders.Node("4", "15872Mi").Allocatable("3500m", "15216988Ki"), 3, 10)
		w.Pods(20, pod("web", "3"))
		wantScaleUps(t, w.Plan(), want)
	}
}

func TestQuotasAndGPULimits(t *testing.T) {
	for name, c := range map[string]struct {
		limit         func(*world.World)
		want, message string
	}{
		"nodes in all": {func(w *world.World) { w.Settings.Limits.MaxNodes = 9 }, "a 7->9", "max total nodes in cluster reached"},
		"quota of CPU": {func(w *world.World) {
			w.Quotas = []plan.Quota{{Name: "CapacityQuota/q", Limits: builders.Resources("cpu", "64", "nodes", "10")}}
		}, "a 7->8", `"CapacityQuota/q", resources: cpu`},
		"quota of GPUs": {func(w *world.World) {
			w.Quotas = []plan.Quota{{Name: "CapacityQuota/q", Limits: builders.Resources(gpu, "18")}}
		}, "a 7->9", "resources: " + gpu},
		"quota on other nodes": {func(w *world.World) {
			w.Quotas = []plan.Quota{{Selector: labels.SelectorFromSet(labels.Set{"pool": "other"}), Limits: builders.Resources("nodes", "0")}}
		}, "a 7->10", ""},
		"huge quota":    {func(w *world.World) { w.Quotas = []plan.Quota{{Limits: builders.Resources("cpu", "1E")}} }, "a 7->10", ""},
		"GPUs by label": {func(w *world.World) { w.Settings.Limits.GPUs = map[string]config.Range{"t4": {Max: 16}} }, "a 7->8", "resources: t4"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Group("a", node8.Providing(gpu, "2").Label(nodegroup.AcceleratorLabel, "t4"), 7, 20)
			w.Pods(10, pod("web", "8"))
			c.limit(w)
			p := w.Step()
			wantScaleUps(t, p, c.want)
			wantText(t, p.Demand[0].Message, c.message)
			wantScaleUps(t, w.Step(), "")
		})
	}
}

func TestTheExplanationNamesTheGroupsThatCouldHelp(t *testing.T) {
	w := world.New(t)
	for i := range 13 {
		w.Group(fmt.Sprint("other", i), node4, 0, 5)
	}
	w.Group("full", node4.Label("pool", "x"), 0, 0)
	w.Group("quota", node4.Label("pool", "x"), 0, 5).NoScaleUp = &nodegroup.Block{Message: "QuotaExceeded for DSv3", Until: w.Now.Add(5 * time.Minute)}
	w.Pods(1, pod("web", "1").Selecting("pool", "x"))

	d := wantDemand(t, w.Plan(), "web", "0+0+1 GroupUnavailable")
	wantEqual(t, "message", d.Message,
		"quota: QuotaExceeded for DSv3, until 2030-01-07T13:05:00Z; full: max node group size reached (0); "+
			"13 other groups cannot hold it: it needs the label pool=x, and a new node of other0 has no such label")
	wantEqual(t, "verdicts", len(d.Verdicts), 15)
}

func TestExpanders(t *testing.T) {
	prefer := func(pattern string) []config.GroupPriority {
		return []config.GroupPriority{{Priority: 50, Patterns: []*regexp.Regexp{regexp.MustCompile(pattern)}}}
	}
	for name, c := range map[string]struct {
		settings config.ScaleUp
		want     string
	}{
		"none is cheapest":          {config.ScaleUp{}, "cheap 0->1"},
		"least waste":               {config.ScaleUp{Expanders: []config.Expander{config.LeastWaste}}, "snug 0->3"},
		"priority, then spill over": {config.ScaleUp{Expanders: []config.Expander{config.Priority, config.LeastWaste}, Priorities: prefer("spot")}, "snug 0->1, spot 0->1"},
		"priority matching nothing": {config.ScaleUp{Expanders: []config.Expander{config.Priority}, Priorities: prefer("none")}, "cheap 0->1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Settings.ScaleUp = c.settings
			w.Group("cheap", builders.Node("32", "128Gi"), 0, 5).Price = 0.5
			w.Group("snug", builders.Node("4", "4Gi"), 0, 5)
			w.Group("spot", node8, 0, 1)
			w.Pods(3, builders.Pod("web", "4", "4Gi"))
			wantScaleUps(t, w.Plan(), c.want)
		})
	}
}

func TestTheRandomExpanderFollowsItsSeed(t *testing.T) {
	w := world.New(t)
	w.Settings.ScaleUp.Expanders = []config.Expander{config.Random}
	w.Group("a", node4, 0, 5)
	w.Group("b", node4, 0, 5)
	w.Pods(2, pod("web", "4"))
	chosen := map[string]bool{}
	for w.Seed = range uint64(16) {
		chosen[fmt.Sprint(w.Plan().ScaleUps)] = true
	}
	wantEqual(t, "outcomes", fmt.Sprint(chosen), "map[[{a 0 2}]:true [{b 0 2}]:true]")
}

func TestBalancingEvensOutSimilarGroups(t *testing.T) {
	w := world.New(t)
	w.Settings.ScaleUp.BalanceSimilar = true
	w.Group("a", node4.Zone("a"), 2, 10)
	w.Group("b", builders.Node("4", "16300Mi").Zone("b"), 0, 10)
	w.Group("labelled", node4.Zone("c").Label("team", "x"), 0, 10).Price = 2
	w.Group("tainted", node4.Zone("d").Taint("x"), 0, 10)
	w.Pods(8, pod("web", "4"))
	wantScaleUps(t, w.Plan(), "a 2->4, b 0->4")
}

func TestMinimumSizeIsEnforcedOnRequest(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 0, 10).Min = 3
	wantScaleUps(t, w.Plan(), "")
	w.Settings.ScaleUp.EnforceMinSize = true
	wantScaleUps(t, w.Step(), "a 0->3")
	wantEqual(t, "surplus", len(w.Step().Surplus), 0)
}

func TestAnUnprovenTemplateEarnsOneTrialNode(t *testing.T) {
	w := world.New(t)
	small := w.Group("small", node4.Allocatable("3500m", "14848Mi"), 0, 10)
	small.Template.Trial = node4.Obj()
	large := w.Group("large", node8, 0, 10)
	w.Pods(5, builders.Pod("web", "1", "15Gi"))
	wantScaleUps(t, w.Plan(), "large 0->3")

	w.Groups = w.Groups[:1]
	wantScaleUps(t, w.Step(), "small 0->1")
	p := w.Step()
	wantScaleUps(t, p, "")
	wantEqual(t, "surplus", len(p.Surplus), 0)
	wantText(t, wantDemand(t, p, "web", "0+1+4 GroupUnavailable").Message, "no node has confirmed")

	w.JoinAll()
	small.Template.Trial, large.Max = nil, 0
	wantText(t, wantDemand(t, w.Step(), "web", "0+0+5 NeverFits").Message, "Gi memory, and a new node of")
}

func TestMachinesThatNothingNeedsAreSurplus(t *testing.T) {
	w := world.New(t)
	g := w.Group("a", node4, 0, 10)
	pods := w.Pods(3, pod("web", "4"))
	w.Step()
	g.Replicas++ // An administrator's, which is not ours to cancel.
	w.Model.Delete(pods[0])
	w.Model.Delete(pods[1])
	wantEqual(t, "surplus", fmt.Sprint(w.Step().Surplus), "[{a 3}]")
	w.Model.Delete(pods[2])
	wantEqual(t, "surplus", fmt.Sprint(w.Step().Surplus), "[{a 3}]")
}

func TestAnInterruptedNodeIsReplacedAtOnce(t *testing.T) {
	w := world.New(t)
	g := w.Group("a", node4, 2, 10)
	w.Pods(3, pod("web", "1").On("a-0"))
	w.Pods(3, pod("web", "1").On("a-1"))
	g.Machines[0].State = nodegroup.Interrupted
	wantScaleUps(t, w.Step(), "a 2->3")
	wantScaleUps(t, w.Step(), "")
}

func TestANodeThatIsStillStartingCountsOnce(t *testing.T) {
	w := world.New(t)
	g := w.Group("gpu", node8.Providing(gpu, "1"), 0, 8)
	w.Pods(1, pod("train", "4").Requesting(gpu, "1"))
	wantScaleUps(t, w.Step(), "gpu 0->1")

	g.Machines[0].Node = "gpu-0"
	w.Add(node8.Named("gpu-0"))
	p := w.Step()
	wantScaleUps(t, p, "")
	wantKept(t, p, "gpu-0", plan.KeptStarting)
	wantEqual(t, "nodes", p.Usage.Nodes, 1)

	w.Pods(1, pod("squatter", "6").On("gpu-0"))
	wantScaleUps(t, w.Step(), "gpu 1->2")
}

func TestOnePassOrdersABoundedNumberOfMachines(t *testing.T) {
	w := world.New(t)
	w.Group("a", builders.Node("1", "1Gi"), 0, 1_000_000)
	w.Set("huge", v1alpha1.ModeSpare, v1alpha1.MaxSpareChunks, pod("huge", "1"))
	p := w.Plan()
	wantScaleUps(t, p, "a 0->5000")
	wantDemand(t, p, "huge", "0+5000+995000 LimitReached")
}

func TestPodsThatWantOnePortArePackedApart(t *testing.T) {
	w := world.New(t)
	w.Group("large", node8, 0, 10).Price = 1.5
	w.Group("small", node4, 0, 10)
	for _, app := range []string{"a", "b", "c"} {
		w.Pods(1, pod(app, "2").HostPort(80).Requesting("memory", fmt.Sprint(app[0], "Mi")))
	}
	wantScaleUps(t, w.Plan(), "small 0->3")
}

func TestAPodDoesNotWaitForAReplicaThatAStuckMachineTakesUp(t *testing.T) {
	w := world.New(t)
	g := w.Group("a", node4, 0, 5)
	g.Replicas, g.Machines = 1, []nodegroup.Machine{{Name: "old", State: nodegroup.Deleting}}
	w.Pods(1, pod("web", "1"))
	wantScaleUps(t, w.Plan(), "")
	g.Machines[0].Stuck = true
	wantScaleUps(t, w.Plan(), "a 1->2")
	g.Machines = append(g.Machines, nodegroup.Machine{Name: "new", State: nodegroup.Booting, Created: w.Now})
	wantScaleUps(t, w.Plan(), "")
}

func TestAFleetLeavesAZoneInWhichItsMachinesFail(t *testing.T) {
	soft := pod("web", "4").Spread(zone, 1, func(c *corev1.TopologySpreadConstraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway })
	for name, c := range map[string]struct {
		failed []string
		pod    builders.PodBuilder
		want   string
	}{
		"two types are out of stock": {slices.Repeat([]string{record.ReasonMachineFailed}, 2), soft, "a 0->1, b 0->1"},
		"three are":                  {slices.Repeat([]string{record.ReasonMachineFailed}, 3), soft, "b 0->2"},
		"a machine did not join":     {[]string{record.ReasonTimedOut}, soft, "b 0->2"},
		"but the pods need the zone": {[]string{record.ReasonTimedOut}, pod("web", "4").Selecting(zone, "a"), "a 0->2"},
	} {
		t.Run(name, func(t *testing.T) {
			w, node := world.New(t), node4.Label(v1alpha1.FleetLabel, "main")
			w.Group("a", node.Zone("a"), 0, 5)
			w.Group("b", node.Zone("b"), 0, 5)
			for i, reason := range c.failed {
				w.Group(fmt.Sprint("failed", i), node.Zone("a"), 0, 5).NoScaleUp = &nodegroup.Block{Reason: reason}
			}
			w.Group("dear", node4.Zone("a"), 0, 5).Price = 9
			w.Pods(2, c.pod)
			wantScaleUps(t, w.Step(), c.want)
		})
	}
}

func TestALaterPodOfHigherPriorityGetsAMachineThatIsOnItsWay(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 0, 2)
	w.Pods(8, pod("batch", "1"))
	w.Step()
	w.Pods(1, pod("urgent", "3").Priority(100))
	for range 2 {
		p := w.Step()
		wantDemand(t, p, "urgent", "0+1+0 WaitingForNodes")
		wantDemand(t, p, "batch", "0+5+3 GroupAtMaximum")
	}
	w.Group("small", builders.Node("2", "8Gi"), 0, 5)
	w.Pods(1, pod("critical", "4").Priority(200))
	wantDemand(t, w.Step(), "batch", "0+8+0 WaitingForNodes")
}

func TestANomineeGetsANodeOnceItsOwnIsFullForGood(t *testing.T) {
	for name, c := range map[string]struct {
		other  builders.PodBuilder
		policy corev1.PreemptionPolicy
		want   string
	}{
		"it fits":                {pod("other", "2"), corev1.PreemptNever, ""},
		"it preempts":            {pod("other", "3").Priority(-1), corev1.PreemptLowerPriority, ""},
		"it never preempts":      {pod("other", "3").Priority(-1), corev1.PreemptNever, "a 1->2"},
		"it has none to preempt": {pod("other", "3"), corev1.PreemptLowerPriority, "a 1->2"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Group("a", node4, 1, 2)
			w.Pods(1, c.other.On("a-0"))
			w.Pods(1, pod("job", "2").With(func(p *corev1.Pod) { p.Spec.PreemptionPolicy, p.Status.NominatedNodeName = &c.policy, "a-0" }))
			wantScaleUps(t, w.Step(), c.want)
		})
	}
}

func TestAPurchaseIsForThePodsThatEarlierOnesLeftOver(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 0, 9)
	w.Pods(8, pod("web", "1"))
	w.Step()
	w.Pods(2, pod("web", "1").Named("more").Created(w.Now))
	wantEqual(t, "triggered", fmt.Sprint(wantDemand(t, w.Step(), "web", "0+10+0 WaitingForNodes").Triggered), "map[a:2]")
}
