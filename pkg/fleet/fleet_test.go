package fleet_test

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/fleet"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/builders"
)

const maxSize = "machine.openshift.io/cluster-api-autoscaler-node-group-max-size"

func TestEachPodGetsTheCheapestTypeThatItAllows(t *testing.T) {
	gpu, arm, local := instanceType("g.4", 4, 16, 1), instanceType("a.4", 4, 16, 0.01), instanceType("z.128", 128, 256, 9)
	gpu.GPUs, gpu.GPUModel, arm.Architecture, local.Zones = 1, "t4", "arm64", []string{"b"}
	small := builders.Pod("web", "1", "1Gi")
	for name, c := range map[string]struct {
		spec string
		pod  builders.PodBuilder
		want string
	}{
		"small":                     {"", small, "1 c.2 ? OnDemand"},
		"heavy in memory":           {"", builders.Pod("db", "1", "100Gi"), "1 r.16 ? OnDemand"},
		"with a GPU":                {"", small.Requesting("nvidia.com/gpu", "1"), "1 g.4 ? OnDemand"},
		"by GPU model":              {"", small.Selecting(v1alpha1.InstanceGPUModelLabel, "t4"), "1 g.4 ? OnDemand"},
		"by type":                   {"", small.Selecting(corev1.LabelInstanceTypeStable, "m.8"), "1 m.8 ? OnDemand"},
		"by zone":                   {"", small.Selecting(corev1.LabelTopologyZone, "c"), "1 c.2 c OnDemand"},
		"by a type's label":         {"", small.Selecting("category", "r"), "1 r.2 ? OnDemand"},
		"sold in one zone":          {"", builders.Pod("big", "100", "1Gi"), "1 z.128 b OnDemand"},
		"of no base's architecture": {"", small.Selecting(corev1.LabelArchStable, "arm64"), ""},
		"requirements":              {"requirements: [{key: headroom.dev/instance-cpu, operator: Gt, values: ['4']}, {key: category, operator: NotIn, values: [c]}]", small, "1 m.8 ? OnDemand"},
		"spot":                      {"capacityTypes: [OnDemand, Spot]", small, "1 c.2 ? Spot"},
		"not on spot":               {"capacityTypes: [OnDemand, Spot]", small.Selecting(v1alpha1.CapacityTypeLabel, "on-demand"), "1 c.2 ? OnDemand"},
		"the fleet's labels":        {"labels: {team: x}", small.Selecting("team", "x"), "1 c.2 ? OnDemand"},
		"the fleet's taints":        {"taints: [{key: batch, effect: NoSchedule}]", small, ""},
		"tolerated":                 {"taints: [{key: batch, effect: NoSchedule}]", small.Tolerating("batch"), "1 c.2 ? OnDemand"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, append(families(), gpu, arm, local))
			r.fleet(c.spec)
			r.pods(1, c.pod)
			p := r.plan()
			// A question mark stands for any zone.
			if matches, _ := path.Match(c.want, r.purchases(p)); !matches {
				t.Errorf("bought %q, want %q", r.purchases(p), c.want)
			}
			if c.want == "" {
				r.expect("the reason", p.Demand[0].Reason, v1alpha1.ReasonNeverFits)
				r.expect("some offering to say why", len(p.Demand[0].Verdicts) > 0, true)
			}
		})
	}
}

func TestAGroupIsTheSameOnceItExists(t *testing.T) {
	r := newRig(t, families())
	r.fleet("")
	r.pods(20, builders.Pod("web", "1", "3Gi").Spread(corev1.LabelTopologyZone, 1))
	first := r.plan()
	cost := r.cost(first)
	r.order(first)
	for _, previous := range []*plan.Plan{first, nil} {
		r.Previous = previous
		p := r.plan()
		r.expect("further purchases", r.purchases(p), "")
		r.expect("unplaced pods", unplaced(p), 0)
	}
	status := r.status()
	r.expect("groups", status.Groups, len(first.ScaleUps))
	r.expect("the cost", status.CostPerHour, fmt.Sprintf("%.6g", cost))
}

func TestAGroupTellsOfTheCheapestMachineThatItsFleetMayBuy(t *testing.T) {
	r := newRig(t, []v1alpha1.InstanceType{instanceType("m.2", 2, 8, 0.1), instanceType("m.8", 8, 32, 0.4), instanceType("m.16", 16, 64, 0.8)})
	r.fleet(`requirements: [{key: headroom.dev/instance-cpu, operator: Gt, values: ["4"]}]`)
	r.pods(1, builders.Pod("web", "12", "1Gi"))
	first := r.plan()
	r.order(first)
	r.plan()
	r.expect("the lowest price", r.group(first.ScaleUps[0].Group).FleetsLowestPrice, 0.4)
}

func TestDeclaredDemandUsesFleets(t *testing.T) {
	for _, mode := range []v1alpha1.Mode{v1alpha1.ModeSpare, v1alpha1.ModeAtomic} {
		r := newRig(t, families())
		r.fleet("")
		r.Sets = []*v1alpha1.VirtualPodSet{{Spec: v1alpha1.VirtualPodSetSpec{
			Mode: mode, PodSets: []v1alpha1.PodSet{{Template: builders.Pod("db", "1", "100Gi").Template(), Count: 1}},
		}}}
		r.expect(string(mode), r.bought(r.plan()), "1 r.16")
	}
}

func TestConsolidationSwapsADeclaredNodeForAnOffering(t *testing.T) {
	r := newRig(t, families())
	r.TimersElapsed, r.Settings.Consolidation = true, config.Consolidation{Delete: true, Replace: true, MinSavingsPercent: 10}
	declared := machineSet("declared", "m.32", "a")
	declared.Annotations = map[string]string{maxSize: "5"}
	node := r.join(r.resize(declared, 1), builders.Node("32", "128Gi").Allocatable("31500m", "126Gi"))
	r.pods(3, builders.Pod("web", "1", "1Gi").On(node.Name))
	r.expect("removals with no fleet", len(r.plan().Removals), 0)

	r.fleet("")
	p := r.plan()
	r.expect("purchases", r.bought(p), "1 c.4")
	r.expect("removals", len(p.Removals), 1)
}

func TestACatalogSizesAndPricesDeclaredGroups(t *testing.T) {
	r := newRig(t, families())
	plain, annotated, spot := machineSet("plain", "r.8", "a"), machineSet("annotated", "r.8", "a"), machineSet("spot", "r.8", "a")
	plain.Annotations, spot.Annotations = map[string]string{maxSize: "5"}, map[string]string{maxSize: "5"}
	annotated.Annotations = map[string]string{maxSize: "5", v1alpha1.PriceAnnotation: "7", "machine.openshift.io/vCPU": "6", "machine.openshift.io/memoryMb": "1024"}
	spot.Spec.Template.Spec.ProviderSpec.Value.Raw = []byte(`{"instanceType":"r.8","spotMarketOptions":{}}`)
	r.set(plain, annotated, spot)
	r.plan()
	var got []string
	for _, g := range r.Groups {
		size := g.Template.Node.Status.Capacity
		got = append(got, fmt.Sprintf("%s %s %s %.4g %t", g.Ref.Name, size.Cpu(), size.Memory(), g.Price, r.fleets.Describe(g).Priced))
	}
	r.expect("groups", got, []string{"annotated 6 1Gi 7 true", "plain 8 64Gi 0.512 true", "spot 8 64Gi 0.2048 true"})

	r.delete(&v1alpha1.InstanceCatalog{ObjectMeta: metav1.ObjectMeta{Name: "cloud"}})
	r.plan()
	r.expect("a template with no catalog", r.Groups[1].Template != nil, false)
}

func TestOneNodeSizesTheOtherTypes(t *testing.T) {
	r := newRig(t, families())
	object := r.fleet("")
	daemon := builders.Pod("agent", "100m", "100Mi").OwnedBy("DaemonSet", "agent")
	r.set(&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: builders.Namespace, Name: "agent"}, Spec: appsv1.DaemonSetSpec{Template: daemon.Template()}})
	pod := r.pods(1, builders.Pod("web", "6500m", "1Gi").Selecting(corev1.LabelTopologyZone, "b"))[0].DeepCopy()
	r.expect("by the default reserve", r.bought(r.plan()), "1 c.8")

	// Admission has raised the daemon's request, and the kubelet keeps a whole core.
	node := r.join(r.resize(machineSet("base-a", "m.4", "a"), 1), builders.Node("4", "16Gi").Allocatable("3", "14Gi").Zone("a"))
	r.pods(1, daemon.Requesting("cpu", "600m").On(node.Name))
	r.Previous = nil
	r.expect("by what another zone's base showed", r.bought(r.plan()), "1 c.16")

	object.Status = *r.status()
	restarted := newRig(t, families())
	restarted.set(object)
	pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("7200m")
	restarted.set(pod)
	restarted.expect("by the stored status", restarted.bought(restarted.plan()), "1 c.16")
}

func TestLimitsAreByNominalSize(t *testing.T) {
	r := newRig(t, families())
	r.fleet("{limits: {memory: 31Gi}, requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m.4]}]}")
	pod := r.pods(2, builders.Pod("web", "3", "1Gi"))[0].DeepCopy()
	p := r.plan()
	r.expect("purchases", r.bought(p), "1 m.4")
	r.expectText(p.Demand[0].Message, "NodeFleet/general", "memory")

	// By its capacity the node would leave room for another.
	node := r.join(r.order(p)[0], builders.Node("4", "14Gi"))
	pod.Spec.NodeName = node.Name
	r.set(pod)
	r.expect("purchases once it has joined", r.bought(r.plan()), "")
	r.expect("memory used", r.status().Used.Memory(), "16Gi")
}

func TestALimitOnNodesGetsLargerOnes(t *testing.T) {
	r := newRig(t, append(families(), instanceType("x.128", 128, 512, 50)))
	r.fleet("limits: {nodes: 1}")
	r.pods(100, builders.Pod("web", "1", "1Gi"))
	r.expect("purchases", r.bought(r.plan()), "1 x.128")
}

func TestTheCapOnGroupsLeavesNoPodOutForASaving(t *testing.T) {
	r := newRig(t, families())
	r.fleet("maxGroups: 2")
	r.pods(50, builders.Pod("web", "1", "1Gi"))
	r.pods(1, builders.Pod("db", "1", "400Gi"))
	p := r.plan()
	r.expect("at most two groups", len(p.ScaleUps) <= 2, true)
	r.expect("unplaced pods", unplaced(p), 0)
	r.order(p)

	r.fleet("maxGroups: 1")
	r.pods(1, builders.Pod("odd", "1", "1Gi").Selecting(corev1.LabelInstanceTypeStable, "m.2"))
	p = r.plan()
	r.expect("purchases", r.bought(p), "")
	r.expectText(fmt.Sprint(p.Demand), "no more than 1 groups")
	r.expect("how long an empty group stays", r.fleets.Expiry(r.Groups[0], r.Now).Sub(r.Now), 10*time.Second)
}

func TestOffersAloneDoNotCrowdEmptyGroupsOut(t *testing.T) {
	r := newRig(t, families())
	r.fleet("maxGroups: 3")
	r.pods(1, builders.Pod("first", "1", "1Gi"))
	r.order(r.plan())
	r.pods(50, builders.Pod("web", "1", "1Gi"))
	r.pods(20, builders.Pod("db", "1", "30Gi"))
	r.plan()
	r.expect("an empty group stays", r.fleets.Expiry(r.Groups[0], r.Now).Sub(r.Now) > time.Minute, true)
}

func TestGroupsThatAreNoLongerOfferedKeepTheirMachines(t *testing.T) {
	for name, change := range map[string]func(*rig, *v1alpha1.NodeFleet){
		"the fleet is deleted": func(r *rig, object *v1alpha1.NodeFleet) { r.delete(object) },
		"the catalog is deleted": func(r *rig, _ *v1alpha1.NodeFleet) {
			r.delete(&v1alpha1.InstanceCatalog{ObjectMeta: metav1.ObjectMeta{Name: "cloud"}})
		},
		"the base is deleted": func(r *rig, _ *v1alpha1.NodeFleet) { r.delete(machineSet("base-a", "", "")) },
		"the base changes": func(r *rig, _ *v1alpha1.NodeFleet) {
			base := machineSet("base-a", "m.4", "a")
			base.Spec.Template.Spec.Labels = map[string]string{"image": "new"}
			r.set(base)
		},
		"the labels change": func(r *rig, _ *v1alpha1.NodeFleet) { r.fleet("labels: {team: x}") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, families())
			r.TimersElapsed, r.Settings.Consolidation = true, config.Consolidation{Delete: true, Replace: true, MinSavingsPercent: 10}
			object := r.fleet("")
			pod := r.pods(1, builders.Pod("web", "3", "1Gi").Selecting(corev1.LabelTopologyZone, "a"))[0].DeepCopy()
			pod.Spec.NodeName = r.join(r.order(r.plan())[0], builders.Node("4", "8Gi").Allocatable("3500m", "7Gi").Zone("a")).Name
			r.set(pod)

			change(r, object)
			p := r.plan()
			r.expect("removals", len(p.Removals), 0)
			r.expect("the block", r.Groups[0].NoScaleUp.Reason, nodegroup.ReasonRetired)
			r.expect("the price", fmt.Sprintf("%.4g", r.Groups[0].Price), 0.16)
			r.delete(pod)
			r.expect("removals once it is empty", len(r.plan().Removals), 1)
		})
	}
}

func TestTheStatusSaysWhatIsWrong(t *testing.T) {
	free, tiny, twin := instanceType("free", 2, 4, 0), instanceType("tiny", 2, 4, 0.001), instanceType("c.2", 64, 64, 0.001)
	tiny.Memory = resource.MustParse("16")
	for name, c := range map[string]struct {
		spec, ready string
		words       []string
	}{
		"bad entries":  {"", "True Ready", []string{"3 entries passed over", `(free): pricePerHour "0"`, "(tiny): memory 16", "(c.2): an earlier entry"}},
		"no catalog":   {"catalogRef: {name: other}", "False CatalogNotFound", []string{"InstanceCatalog other"}},
		"no base":      {"basedOn: [{kind: MachineSet, namespace: x, name: lost}]", "False BaseNotUsable", []string{"MachineSet/x/lost was not found"}},
		"one bad base": {"basedOn: [{kind: MachineSet, namespace: openshift-machine-api, name: base-a}, {kind: MachineSet, namespace: openshift-machine-api, name: vsphere}]", "True Ready", []string{"vsphere cannot be used"}},
		"nothing fits": {"requirements: [{key: category, operator: In, values: [x]}]", "False NoOfferings", []string{"meets the requirements"}},
		"requirement":  {"requirements: [{key: headroom.dev/instance-cpu, operator: Gt, values: [many]}]", "False InvalidSpec", []string{"spec.requirements[0]", "many"}},
		"label":        {"labels: {topology.kubernetes.io/zone: x}", "False InvalidSpec", []string{"spec.labels", "cannot be given"}},
		"taint":        {"taints: [{key: batch, effect: Never}]", "False InvalidSpec", []string{"spec.taints[0]"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, append(families(), free, tiny, twin))
			vsphere := machineSet("vsphere", "", "")
			vsphere.Spec.Template.Spec.ProviderSpec.Value.Raw = []byte(`{"kind":"VSphereMachineProviderSpec","numCPUs":4}`)
			r.set(vsphere)
			r.fleet(c.spec)
			r.pods(1, builders.Pod("web", "1", "1Gi"))
			bought, ready := r.bought(r.plan()), r.status().Conditions[0]
			r.expect("Ready", fmt.Sprint(ready.Status, " ", ready.Reason), c.ready)
			r.expect("a purchase", bought == "1 c.2", ready.Status == metav1.ConditionTrue)
			r.expectText(ready.Message, c.words...)
		})
	}
}

func TestSpotIsSpreadOverPools(t *testing.T) {
	for _, spec := range []string{"capacityTypes: [Spot]", "capacityTypes: [Spot, OnDemand]"} {
		r := newRig(t, families())
		r.fleet(spec)
		r.pods(200, builders.Pod("web", "1", "1Gi"))
		p := r.plan()
		r.expect("unplaced pods", unplaced(p), 0)
		for _, up := range p.ScaleUps {
			g := r.group(up.Group)
			r.expect("the capacity type", r.fleets.Describe(g).CapacityType, v1alpha1.CapacitySpot)
			if pods := up.To * int(g.Template.Node.Status.Allocatable.Cpu().MilliValue()/1000); pods > 50 {
				t.Errorf("%s: one pool holds %d of 200 pods: %s", spec, pods, r.purchases(p))
			}
		}
		r.order(p)
		r.expect("further purchases", r.purchases(r.plan()), "")
	}
}

func TestSpreadGivesWayBeforeAPodIsLeftOut(t *testing.T) {
	r := newRig(t, families())
	r.fleet("capacityTypes: [Spot]")
	r.pods(70, builders.Pod("web", "1", "1Gi").With(func(pod *corev1.Pod) {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelInstanceTypeStable: "c.8", corev1.LabelTopologyZone: "b"}
	}))
	r.expect("purchases", r.purchases(r.plan()), "10 c.8 b Spot")
}

// Every order of spot is out of stock.
func TestOnDemandComesLastAndSpotIsTriedAgain(t *testing.T) {
	r := newRig(t, []v1alpha1.InstanceType{instanceType("c.4", 4, 8, 0.16), instanceType("m.4", 4, 16, 0.19)})
	object := r.fleet("capacityTypes: [Spot, OnDemand]")
	pod := r.pods(1, builders.Pod("web", "3", "1Gi"))[0].DeepCopy()
	tried := map[string]bool{}
	p := r.plan()
	for ; r.fleets.Describe(r.group(p.ScaleUps[0].Group)).CapacityType == v1alpha1.CapacitySpot && !tried[r.purchases(p)]; p = r.plan() {
		tried[r.purchases(p)] = true
		r.backoffs[p.ScaleUps[0].Group] = &nodegroup.Block{Reason: "ProvisioningFailed", Message: "out of stock", Until: r.Now.Add(5 * time.Minute)}
		r.resize(r.order(p)[0], 0)
	}
	r.expect("tried", slices.Sorted(maps.Keys(tried)), []string{"1 c.4 a Spot", "1 c.4 b Spot", "1 c.4 c Spot", "1 m.4 a Spot", "1 m.4 b Spot", "1 m.4 c Spot"})
	r.expect("then", r.bought(p), "1 c.4")

	object.Status = *r.status()
	restarted := newRig(t, []v1alpha1.InstanceType{instanceType("c.4", 4, 8, 0.16), instanceType("m.4", 4, 16, 0.19)})
	restarted.set(object, pod.DeepCopy())
	restarted.expectText(restarted.purchases(restarted.plan()), "OnDemand")

	pod.Spec.NodeName = r.join(r.order(p)[0], builders.Node("4", "8Gi").Allocatable("3500m", "7Gi")).Name
	r.set(pod)
	r.TimersElapsed, r.Settings.Consolidation = true, config.Consolidation{Delete: true, Replace: true, MinSavingsPercent: 10}
	r.expect("purchases during the backoff", r.purchases(r.plan()), "")
	r.Now = r.Now.Add(6 * time.Minute)
	r.expectText(r.purchases(r.plan()), "1 c.4", "Spot")
}

func TestAnInterruptionMovesPodsToAnotherPool(t *testing.T) {
	r := newRig(t, families())
	r.fleet("capacityTypes: [Spot, OnDemand]")
	pod := r.pods(1, builders.Pod("web", "3", "1Gi").Selecting(corev1.LabelTopologyZone, "a"))[0].DeepCopy()
	p := r.plan()
	r.expect("purchases", r.purchases(p), "1 c.4 a Spot")
	node := r.join(r.order(p)[0], builders.Node("4", "8Gi").Allocatable("3500m", "7Gi").Zone("a")).DeepCopy()
	pod.Spec.NodeName = node.Name
	node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: "Terminating", Status: corev1.ConditionTrue})
	r.set(pod, node)
	r.expect("purchases after the notice", r.purchases(r.plan()), "1 m.4 a Spot")
	unavailable := r.status().Unavailable
	r.expect("unavailable", fmt.Sprint(len(unavailable), unavailable[0].InstanceType, unavailable[0].Reason), "1c.4"+fleet.ReasonInterrupted)
}

// Whatever the pods, a shortlist must place what the whole catalog could, at about the same price.
func TestAShortlistIsAsGoodAsEveryOffering(t *testing.T) {
	var listed, whole float64
	for seed := range uint64(12) {
		short, all := newRig(t, families()), newRig(t, families())
		short.fleet("")
		for _, it := range families() {
			for _, zone := range zones {
				declared := machineSet(it.Name+"-"+zone, it.Name, zone)
				declared.Annotations = map[string]string{maxSize: "1000"}
				all.set(declared)
			}
		}
		random := builders.Seeded(seed)
		for i := range 1 + random.IntN(12) {
			cpu := 100 + random.IntN(3000)
			pod := builders.Pod(fmt.Sprint("app", i), fmt.Sprint(cpu, "m"), fmt.Sprint(cpu*(1+random.IntN(12)), "Mi"))
			if random.OneIn(3) {
				pod = pod.Spread(corev1.LabelTopologyZone, 1)
			} else if random.OneIn(6) {
				pod = pod.Avoiding(fmt.Sprint("app", i), corev1.LabelHostname)
			}
			count := 1 + random.IntN(30)
			short.pods(count, pod)
			all.pods(count, pod)
		}
		p := short.plan()
		short.expect(fmt.Sprint("unplaced pods of seed ", seed), unplaced(p), 0)
		listed, whole = listed+short.cost(p), whole+all.cost(all.plan())
	}
	if t.Logf("shortlists cost %.3f times as much", listed/whole); listed > 1.03*whole {
		t.Errorf("shortlists cost %.3f, and every offering %.3f", listed, whole)
	}
}
