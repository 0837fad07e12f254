package nodegroup_test

import (
	"fmt"
	"maps"
	"regexp"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
)

func TestReserve(t *testing.T) {
	for name, c := range map[string]struct {
		annotations                    pairs
		provider                       string
		allocatable, unproven, unknown string
	}{
		"an unknown disk": {nil, "{}", "cpu=3500m memory=14848Mi pods=110", "cpu=4 memory=16Gi pods=110 ephemeral-storage=1Pi", "[ephemeral-storage]"},
		"at most a quarter": {
			pairs{mapi + "vCPU": "1", mapi + "memoryMb": "2048", capacity + "ephemeral-disk": "120Gi"}, "{}",
			"cpu=750m memory=1536Mi pods=110 ephemeral-storage=102Gi", "cpu=1 memory=2Gi pods=110 ephemeral-storage=120Gi", "[]",
		},
		"vSphere tells its size": {
			pairs{mapi + "vCPU": "", mapi + "memoryMb": ""}, `{"numCPUs": 8, "memoryMiB": 32768, "diskGiB": 100}`,
			"cpu=7500m memory=29801Mi pods=110 ephemeral-storage=85Gi", "cpu=8 memory=32Gi pods=110 ephemeral-storage=1Pi", "[]",
		},
		"so does Nutanix": {
			pairs{mapi + "vCPU": "", mapi + "memoryMb": ""}, `{"vcpuSockets": 2, "vcpusPerSocket": 2, "memorySize": "16Gi", "systemDiskSize": "100Gi"}`,
			"cpu=3500m memory=14848Mi pods=110 ephemeral-storage=85Gi", "cpu=4 memory=16Gi pods=110 ephemeral-storage=1Pi", "[]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			set := machineSet("a", c.annotations)
			provide(set, c.provider)
			r := newRig(t, set)
			template := r.group().Template
			r.wantResources(template.Node.Status.Allocatable, c.allocatable)
			r.wantResources(template.Unproven, c.unproven)
			r.wantResources(template.Trial.Status.Allocatable, c.unproven)
			equal(t, "the unknown resources", fmt.Sprint(template.Unknown), c.unknown)
		})
	}
}

func TestAnEmptyGroupKnowsWhereItIs(t *testing.T) {
	for provider, want := range (pairs{
		`{"instanceType": "m6i.xlarge", "placement": {"region": "us-east-1", "availabilityZone": "us-east-1b"}, "blockDevices": [{"ebs": {"volumeSize": 100}}]}`: "m6i.xlarge us-east-1 us-east-1b 100Gi",
		`{"vmSize": "Standard_D4s_v3", "location": "EastUS", "zone": "3", "osDisk": {"diskSizeGB": 128}}`:                                                        "Standard_D4s_v3 eastus eastus-3 128Gi",
		`{"vmSize": "Standard_D4s_v3", "location": "eastus", "zone": 3}`:                                                                                         "Standard_D4s_v3 eastus eastus-3 0",
		`{"machineType": "n2-standard-4", "region": "us-central1", "zone": "us-central1-a", "disks": [{"boot": true, "sizeGb": 64}, {"sizeGb": 9}]}`:             "n2-standard-4 us-central1 us-central1-a 64Gi",
	}) {
		set := machineSet("a", nil)
		provide(set, provider)
		r := newRig(t, set)
		r.apply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: data},
  spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.example.com/zone, operator: In, values: [b]}]}]}}}}
---
{apiVersion: v1, kind: Node, metadata: {name: master, labels: {kubernetes.io/arch: arm64}}}`)
		node := r.group().Template.Node
		l := node.Labels
		equal(t, "the place", fmt.Sprint(l[corev1.LabelInstanceTypeStable], " ", l[corev1.LabelTopologyRegion], " ", l[corev1.LabelTopologyZone], " ", node.Status.Capacity.StorageEphemeral()), want)
		equal(t, "the storage driver's zone", l["topology.example.com/zone"], l[corev1.LabelTopologyZone])
		equal(t, "the architecture", l[corev1.LabelArchStable], "arm64")
	}
}

func TestRealNodesOverruleGuesses(t *testing.T) {
	set := machineSet("a", nil)
	provide(set, `{"vmSize": "D4", "location": "east", "zone": "1"}`)
	r := newRig(t, set)
	r.apply(`{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: master}, spec: {drivers: [{name: disk, topologyKeys: [disk.example.com/zone]}]}}`)
	place := func() string {
		l := r.group().Template.Node.Labels
		return fmt.Sprint([]string{l[corev1.LabelTopologyRegion], l[corev1.LabelTopologyZone], l["disk.example.com/zone"]})
	}
	_, n := r.boot(set, "1", func(n *corev1.Node) { n.Labels[corev1.LabelTopologyZone] = "one" })
	r.wantStates(booting)
	equal(t, "the place until the storage driver has registered", place(), "[east east-1 east-1]")
	n.Labels["disk.example.com/zone"] = "one"
	r.set(n)
	equal(t, "the place", place(), "[ one one]")
}

func TestALearnedShapeOutlastsNodesAndRestarts(t *testing.T) {
	set := machineSet("a", pairs{capacity + "ephemeral-disk": "120Gi"})
	r := newRig(t, set)
	m, n := r.boot(set, "1", nil)
	r.remove(m, n)
	r.build()
	r.restart()
	g := r.group()
	r.wantResources(g.Template.Node.Status.Allocatable, nodeSize)
	r.wantResources(g.Template.Node.Status.Capacity, "cpu=4 memory=16Gi pods=250 ephemeral-storage=120Gi")
	if g.Template.Unproven != nil || g.Template.Trial != nil || g.Learned != r.in.Learned[g.ID] {
		t.Errorf("the shape is unproven, or is to be stored again")
	}
}

func TestALearnedShapeGoesWithItsTemplate(t *testing.T) {
	set := machineSet("a", nil)
	r := newRig(t, set)
	m, n := r.boot(set, "1", nil)

	provide(set, `{"vmSize": "D4", "image": "newer", "tags": {"a": "b"}}`)
	set.Spec.Template.Spec.Labels = pairs{"added": "later"}
	r.set(set)
	r.wantResources(r.group().Template.Node.Status.Allocatable, nodeSize)
	equal(t, "the label added to the MachineSet", r.group().Template.Node.Labels["added"], "later")

	r.wait(time.Minute)
	provide(set, `{"vmSize": "D8"}`)
	set.Annotations[mapi+"vCPU"] = "8"
	r.set(set)
	r.wantResources(r.group().Template.Node.Status.Allocatable, "cpu=7500m memory=14848Mi pods=110")

	newer, node := r.boot(set, "2", func(n *corev1.Node) { n.Status.Allocatable = resources("cpu=7 memory=30Gi pods=250") })
	r.wantResources(r.group().Template.Node.Status.Allocatable, "cpu=7 memory=30Gi pods=250")

	r.remove(m, n, newer, node)
	set.Annotations[v1alpha1.ShapeRevisionAnnotation] = "2"
	r.set(set)
	r.wantResources(r.group().Template.Node.Status.Allocatable, "cpu=7500m memory=14848Mi pods=110")
}

func TestALearnedShapeOutlastsTheOperatorsCopies(t *testing.T) {
	set := machineSet("a", nil)
	r := newRig(t, set)
	m, n := r.boot(set, "1", nil)
	r.remove(m, n)
	maps.Copy(set.Annotations, pairs{capacity + "cpu": "4", capacity + "memory": "17179869184", nodegroup.AutoscalerAnnotation: "a/b"})
	r.set(set)
	r.wantResources(r.group().Template.Node.Status.Allocatable, nodeSize)
}

func TestANodeThatIsBeingDrainedTeachesNothing(t *testing.T) {
	const kvm = "devices.kubevirt.io/kvm"
	set := machineSet("a", nil)
	r := newRig(t, set)
	m, n := r.boot(set, "1", func(n *corev1.Node) { n.Status.Allocatable[kvm] = resource.MustParse("1k") })
	taint(n, "ToBeDeletedByClusterAutoscaler")
	n.Status.Allocatable[kvm] = resource.Quantity{} // Its device plugin was evicted.
	r.set(n)
	r.build()
	r.remove(m, n)
	r.wantResources(r.group().Template.Node.Status.Allocatable, nodeSize+" "+kvm+"=1k")
}

func TestALabelThatNamesItsNodeIsNotTheGroups(t *testing.T) {
	const key = "topology.topolvm.io/node"
	set := machineSet("a", nil)
	r := newRig(t, set)
	r.boot(set, "1", func(n *corev1.Node) { n.Labels[key] = n.Name })
	template := r.group().Template
	equal(t, "the label", template.Node.Labels[key], "")
	equal(t, "the trial", template.Trial, nil)
}

func TestOnlyTheTaintsOfANodesStatePass(t *testing.T) {
	set := machineSet("a", pairs{capacity + "taints": "node.kubernetes.io/role=infra:NoSchedule"})
	r := newRig(t, set)
	equal(t, "the taints at zero", taintsOf(r.group().Template.Node), "node.kubernetes.io/role=infra:NoSchedule")
	r.boot(set, "1", func(n *corev1.Node) {
		for _, key := range []string{"node.kubernetes.io/spot", corev1.TaintNodeUnschedulable, corev1.TaintNodePIDPressure} {
			taint(n, key)
		}
	})
	equal(t, "the taints", taintsOf(r.group().Template.Node), "node.kubernetes.io/role=infra:NoSchedule node.kubernetes.io/spot:NoSchedule")
}

func TestSpotNodesAreLabelled(t *testing.T) {
	const label = mapi + "interruptible-instance"
	for provider, spot := range map[string]bool{
		`{"instanceType": "m6i.xlarge", "spotMarketOptions": {}}`:       true,
		`{"instanceType": "m6i.xlarge", "marketType": "Spot"}`:          true,
		`{"vmSize": "D4", "spotVMOptions": {"maxPrice": "0.1"}}`:        true,
		`{"machineType": "n2-standard-4", "preemptible": true}`:         true,
		`{"machineType": "n2-standard-4", "provisioningModel": "Spot"}`: true,
		`{"instanceType": "m6i.xlarge", "spotMarketOptions": null}`:     false,
	} {
		set := machineSet("a", nil)
		provide(set, provider)
		r := newRig(t, set)
		labelled := func() bool { _, ok := r.group().Template.Node.Labels[label]; return ok }
		equal(t, "the label at zero of "+provider, labelled(), spot)
		if !spot {
			continue
		}
		// The platform's controller adds it to the Machine's spec, not to the MachineSet's.
		m, n := r.machine(set, "1")
		m.Spec.Labels, n.Labels[label] = pairs{label: ""}, ""
		r.set(m, n)
		equal(t, "the label with a node of "+provider, labelled(), true)

		provide(set, regexp.MustCompile(`, .*`).ReplaceAllString(provider, "}"))
		r.set(set)
		equal(t, "the label once the set is no longer "+provider, labelled(), false)
	}
}

func TestAWindowsGroupTakesOnlyWindowsPods(t *testing.T) {
	set := machineSet("a", nil)
	set.Spec.Template.Labels = pairs{mapi + "os-id": "Windows"}
	r := newRig(t, set)
	describe := func() string {
		node := r.group().Template.Node
		return node.Labels[corev1.LabelOSStable] + " " + taintsOf(node)
	}
	equal(t, "the template at zero", describe(), "windows os=Windows:NoSchedule")
	m, n := r.machine(set, "1")
	n.Labels[corev1.LabelOSStable], n.Spec.Taints = "windows", []corev1.Taint{{Key: "os", Value: "Windows", Effect: "NoSchedule"}}
	r.set(m, n)
	equal(t, "the template with a node that was not seen to boot", describe(), "windows os=Windows:NoSchedule")
}

func TestNodesOverruleAnAnnotatedArchitecture(t *testing.T) {
	// A platform's controller writes amd64 for an instance type that it does not know.
	set := machineSet("a", pairs{capacity + "labels": "kubernetes.io/arch=amd64", mapi + "vCPU": ""})
	r := newRig(t, set)
	m, n := r.machine(set, "1")
	n.Labels[corev1.LabelArchStable] = "arm64"
	r.wait(time.Hour)
	r.set(m, n)
	equal(t, "the architecture", r.group().Template.Node.Labels[corev1.LabelArchStable], "arm64")

	provide(set, `{"vmSize": "D8"}`)
	r.set(set)
	equal(t, "the architecture of another instance type", r.group().Template.Node.Labels[corev1.LabelArchStable], "amd64")
}

func TestTheNewestNodeCorrectsTheShape(t *testing.T) {
	set := machineSet("a", nil)
	r := newRig(t, set)
	for i := range 5 {
		r.boot(set, fmt.Sprint("old", i), nil)
	}
	r.boot(set, "new", func(n *corev1.Node) { n.Status.Allocatable[corev1.ResourceMemory] = resource.MustParse("12Gi") })
	r.wantResources(r.group().Template.Node.Status.Allocatable, "cpu=3500m memory=12Gi pods=250 ephemeral-storage=108Gi")
}

func TestOlderNodesDoNotBringBackRoomThatTwoNewOnesLacked(t *testing.T) {
	set := machineSet("a", nil)
	r := newRig(t, set)
	r.boot(set, "old", nil)
	// Each node is bought for a pod that needs all of the template, and removed as empty.
	for i, c := range []struct{ has, want string }{{"8Gi", "14Gi"}, {"12Gi", "12Gi"}, {"14Gi", "14Gi"}, {"12Gi", "14Gi"}, {"12Gi", "12Gi"}} {
		r.remove(r.boot(set, fmt.Sprint(i), func(n *corev1.Node) { n.Status.Allocatable[corev1.ResourceMemory] = resource.MustParse(c.has) }))
		r.wantResources(r.group().Template.Node.Status.Allocatable, "cpu=3500m pods=250 ephemeral-storage=108Gi memory="+c.want)
	}
	r.wait(time.Minute)
	set.Annotations[v1alpha1.ShapeRevisionAnnotation] = "2"
	r.set(set)
	r.boot(set, "revised", nil)
	r.wantResources(r.group().Template.Node.Status.Allocatable, nodeSize)
}

func TestAResourceIsForgottenOnlyOnceTwoNodesHaveLackedIt(t *testing.T) {
	const device = "devices.example.com/kvm"
	set := machineSet("a", nil)
	r := newRig(t, set)
	r.remove(r.boot(set, "sound", func(n *corev1.Node) { n.Status.Allocatable[device] = resource.MustParse("1") }))
	for i, want := range []string{nodeSize + " " + device + "=1", nodeSize} {
		m, n := r.boot(set, fmt.Sprint("broken", i), nil)
		r.in.Now = r.result.Wake
		r.wantStates(running)
		r.remove(m, n)
		r.wantResources(r.group().Template.Node.Status.Allocatable, want)
	}
}

func TestAnAgentsTaintMeansThatANodeIsStarting(t *testing.T) {
	set := machineSet("a", nil)
	r := newRig(t, set)
	r.boot(set, "1", func(n *corev1.Node) { taint(n, "node.cilium.io/agent-not-ready") })
	r.wantStates(booting)
	equal(t, "the taints", taintsOf(r.group().Template.Node), "")
}

func TestOneOffsDoNotLeakIn(t *testing.T) {
	set := machineSet("a", nil)
	r := newRig(t, set)
	pooled := func(n *corev1.Node) { maps.Copy(n.Labels, pairs{"pool": "a", "node-role.kubernetes.io/worker": ""}) }
	labelsOf := func(n *corev1.Node) (found []string) {
		for _, key := range []string{"debug", "pool", "node-role.kubernetes.io/worker", v1alpha1.BookingLabel} {
			if _, ok := n.Labels[key]; ok {
				found = append(found, key)
			}
		}
		return found
	}
	_, first := r.boot(set, "1", pooled)
	first.Labels["debug"], first.Labels[v1alpha1.BookingLabel], first.Spec.Unschedulable = "true", "job", true
	taint(first, "maintenance")
	r.set(first)
	template := r.group().Template
	equal(t, "one node's labels", fmt.Sprint(labelsOf(template.Node)), "[node-role.kubernetes.io/worker]")
	equal(t, "the trial's labels", fmt.Sprint(labelsOf(template.Trial)), "[debug pool node-role.kubernetes.io/worker]")
	equal(t, "the taints and cordon", fmt.Sprint(taintsOf(template.Node), template.Node.Spec.Unschedulable), "false")

	m, second := r.boot(set, "2", pooled)
	taint(second, "maintenance")
	r.set(second)
	equal(t, "a taint put on every running node", taintsOf(r.group().Template.Node), "")

	// With the odd node alone again, its label must not earn trial after trial.
	r.remove(m, second)
	r.build()
	r.restart()
	template = r.group().Template
	equal(t, "the labels that two nodes shared", fmt.Sprint(labelsOf(template.Node)), "[pool node-role.kubernetes.io/worker]")
	equal(t, "the trial", template.Trial, nil)
}

func TestOlderNodesDoNotBringBackALabelThatANewOneLacked(t *testing.T) {
	for name, annotations := range map[string]pairs{"learned": nil, "promised": {capacity + "labels": "disk=ssd"}} {
		t.Run(name, func(t *testing.T) {
			set := machineSet("a", annotations)
			r := newRig(t, set)
			label := func() string { return r.group().Template.Node.Labels["disk"] }
			for i := range 2 {
				_, n := r.boot(set, fmt.Sprint(i), nil)
				r.wait(time.Hour)
				r.build()
				n.Labels["disk"] = "ssd"
				r.set(n)
			}
			equal(t, "the label once every node was given it", label(), "ssd")

			m, n := r.boot(set, "bought", nil)
			r.wait(10 * time.Minute)
			equal(t, "the label that a new node lacks", label(), "")
			r.remove(m, n)
			equal(t, "the label once that node is removed", label(), "")
			r.restart()
			equal(t, "the label after a restart", label(), "")

			r.boot(set, "labelled", func(n *corev1.Node) { n.Labels["disk"] = "ssd" })
			equal(t, "the label once a new node has it", label(), "ssd")
		})
	}
}

func TestATaintThatNodesComeWithIsLearned(t *testing.T) {
	set := machineSet("a", nil)
	r := newRig(t, set)
	_, n := r.boot(set, "1", func(n *corev1.Node) {
		taint(n, "dedicated")
		taint(n, corev1.TaintNodeMemoryPressure)
	})
	r.restart()
	equal(t, "the taints", taintsOf(r.group().Template.Node), "dedicated:NoSchedule")
	n.Spec.Taints = nil
	r.set(n)
	equal(t, "the taints once the node lost them", taintsOf(r.group().Template.Node), "")
}

func TestAPromisedLabelThatNeverComesIsWithdrawn(t *testing.T) {
	set := machineSet("a", nil)
	r := newRig(t, set)
	r.boot(set, "1", nil)
	r.wait(time.Hour)
	set.Annotations[capacity+"labels"] = "disk=ssd"
	r.set(set)
	equal(t, "the label, with only a node from before the promise", r.group().Template.Node.Labels["disk"], "ssd")

	m, n := r.boot(set, "2", nil)
	r.wantStates(running, booting)
	r.in.Now = r.result.Wake
	r.wantStates(running, running)
	r.remove(m, n)
	r.build()
	r.restart()
	equal(t, "the label", r.group().Template.Node.Labels["disk"], "")
	r.wantProblem("did not get the promised disk (annotation " + capacity + "labels)")

	r.boot(set, "3", func(n *corev1.Node) { n.Labels["disk"] = "ssd" })
	equal(t, "the label once a node has it", r.group().Template.Node.Labels["disk"], "ssd")
	r.wantProblem("")
}

func gpusOf(g *nodegroup.Group) int64 {
	amount := g.Template.Node.Status.Allocatable[gpu]
	return amount.Value()
}

func TestAGPUNodeIsBootingUntilItsDeviceShows(t *testing.T) {
	set := machineSet("a", pairs{mapi + "GPU": "1"})
	r := newRig(t, set)
	_, n := r.boot(set, "1", nil)
	r.wait(9 * time.Minute)
	r.restart()
	r.wantStates(booting)
	equal(t, "the template's GPUs", gpusOf(r.group()), 1)
	n.Status.Allocatable[gpu] = resource.MustParse("4") // It is time-sliced.
	r.set(n)
	r.wantStates(running)
	equal(t, "the learned GPUs", gpusOf(r.group()), 4)

	// One bad node does not undo what the group has shown.
	r.boot(set, "2", nil)
	r.wait(15 * time.Minute)
	r.wantStates(running, unready)
	g := r.group()
	equal(t, "the GPUs, the block and the count", fmt.Sprint(gpusOf(g), " ", reasonOf(g.NoScaleUp), " ", g.Counts.ResourceUnready), "4 NodesNotStarting 1")
}

func TestAPromisedGPUThatNeverShowsIsWithdrawn(t *testing.T) {
	set := machineSet("a", pairs{mapi + "GPU": "1"})
	set.Spec.Template.Spec.Labels = pairs{nodegroup.AcceleratorLabel: "t4"}
	r := newRig(t, set)
	m, n := r.boot(set, "1", nil)
	r.wait(15 * time.Minute)
	r.wantStates(running)
	r.remove(m, n)
	r.build()
	r.restart()
	equal(t, "the template's GPUs", gpusOf(r.group()), 0)
	r.wantProblem("did not get the promised nvidia.com/gpu (annotation " + mapi + "GPU)")
}

func TestAPromisedStorageDriverThatNeverShowsIsWithdrawn(t *testing.T) {
	set := machineSet("a", pairs{capacity + "csi-driver": "ebs=25"})
	r := newRig(t, set)
	m, n := r.boot(set, "1", nil)
	r.wantStates(booting)
	r.in.Now = r.result.Wake
	r.wantStates(running)
	r.remove(m, n)
	r.build()
	r.restart()
	equal(t, "the template's drivers", r.group().Template.CSINode, nil)
	r.wantProblem("did not get the promised ebs (annotation " + capacity + "csi-driver)")
}

func TestASizeThatIsMuchTooLargeIsNamed(t *testing.T) {
	set := machineSet("a", pairs{capacity + "cpu": "64"})
	r := newRig(t, set)
	r.wantProblem("")
	m, n := r.boot(set, "1", nil)
	r.remove(m, n)
	r.build()
	r.restart()
	r.wantResources(r.group().Template.Node.Status.Allocatable, nodeSize)
	r.wantProblem("nodes have 4 cpu, not the promised 64 (annotation " + capacity + "cpu)")
}

// The API server refuses a NodeGroup that lists a name twice.
func TestALabelAndAGPUOfOneNameAreWithdrawnOnce(t *testing.T) {
	set := machineSet("a", pairs{mapi + "GPU": "1", capacity + "labels": gpu + "=true"})
	r := newRig(t, set)
	r.boot(set, "1", nil)
	r.wait(15 * time.Minute)
	equal(t, "what was not delivered", fmt.Sprint(r.group().Learned.Undelivered), "[nvidia.com/gpu]")
}

func TestDevicesAndAttachLimits(t *testing.T) {
	set := machineSet("a", pairs{mapi + "GPU": "2", capacity + "dra-driver": "accel.example.com", capacity + "csi-driver": "ebs=25, nfs=0"})
	r := newRig(t, set)
	describe := func() string {
		template := r.group().Template
		slice, drivers := template.Slices[0].Spec, template.CSINode.Spec.Drivers
		equal(t, "the slice's node", *slice.NodeName, template.Node.Name)
		return fmt.Sprint(len(template.Slices), len(slice.Devices), " ", slice.Devices[0].Name, " ", *drivers[0].Allocatable.Count, drivers[1].Allocatable, gpusOf(r.group()))
	}
	equal(t, "the annotated devices", describe(), "1 2 gpu-0 25 nil 0")

	m, n := r.boot(set, "1", nil)
	r.wantStates(booting)
	r.apply(`{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: a-1}, spec: {drivers: [{name: ebs, nodeID: i-1, allocatable: {count: 23}}, {name: nfs}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: old}, spec: {nodeName: a-1, driver: accel.example.com, pool: {name: a-1, generation: 1}, devices: [{name: x}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: new}, spec: {nodeName: a-1, driver: accel.example.com, pool: {name: a-1, generation: 2}, devices: [{name: real}]}}`)
	r.wantStates(running)

	// The next node is waited for until its drivers have registered too.
	r.boot(set, "2", nil)
	r.apply(`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: s2}, spec: {nodeName: a-2, driver: accel.example.com, pool: {name: a-2}}}`)
	r.wantStates(running, booting)
	r.remove(m, n)
	r.build()
	r.restart()
	equal(t, "the learned devices", describe(), "1 1 real 23 nil 0")
}

func ownedPod(name, ownerKind, requests string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: name + "-abcde", OwnerReferences: []metav1.OwnerReference{{Kind: ownerKind, Name: name, Controller: new(true)}}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: resources(requests)}}}},
	}
}

func daemonSet(name, spec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: system, name: %s},
  spec: {template: {spec: {containers: [{name: c, resources: {limits: {cpu: 100m}}}], %s}}}}`, name, spec)
}

func TestDaemonSetsAndStaticPods(t *testing.T) {
	set := machineSet("a", pairs{capacity + "taints": "infra:NoSchedule"})
	r := newRig(t, set)
	r.apply(daemonSet("everywhere", "tolerations: [{operator: Exists}]"))
	r.apply(daemonSet("repelled", ""))
	r.apply(daemonSet("windows", "tolerations: [{operator: Exists}], nodeSelector: {kubernetes.io/os: windows}"))
	describe := func() (text string) {
		for _, pod := range r.group().Template.Pods {
			text += fmt.Sprint(pod.Name, "=", pod.Spec.Containers[0].Resources.Requests.Cpu(), " ")
		}
		return text
	}
	equal(t, "the pods at zero", describe(), "everywhere.system=100m ")

	static := ownedPod("proxy", "Node", "cpu=20m")
	static.Annotations = pairs{corev1.MirrorPodAnnotationKey: "x"}
	r.pods["a-1"] = []*corev1.Pod{ownedPod("everywhere", "DaemonSet", "cpu=250m"), ownedPod("web", "ReplicaSet", "cpu=1"), static}
	m, n := r.boot(set, "1", nil)
	equal(t, "the pods as admitted", describe(), "everywhere.system=250m static-pods=20m ")
	r.remove(m, n)
	equal(t, "the pods at zero again", describe(), "everywhere.system=250m static-pods=20m ")
	r.apply(daemonSet("everywhere", "tolerations: [{operator: Exists}], hostNetwork: true"))
	equal(t, "the pods once their DaemonSet has changed", describe(), "everywhere.system=100m static-pods=20m ")
}

func TestAPodThatCallsItselfADaemonMustBeOnEveryNode(t *testing.T) {
	set := machineSet("a", nil)
	r := newRig(t, set)
	agent := ownedPod("agent", "ReplicaSet", "cpu=3")
	agent.Annotations = pairs{"cluster-autoscaler.kubernetes.io/daemonset-pod": "true"}
	r.pods["a-2"] = []*corev1.Pod{agent}
	r.boot(set, "1", nil)
	r.boot(set, "2", nil)
	equal(t, "the daemons with it on the newest node", len(r.group().Template.Pods), 0)
	other := ownedPod("other-agent", "ReplicaSet", "cpu=3")
	other.Annotations = agent.Annotations
	r.pods["a-1"] = []*corev1.Pod{other}
	equal(t, "the daemons with its like on the other", len(r.group().Template.Pods), 1)
}

func TestTheTemplateIsTheSameUntilItDiffers(t *testing.T) {
	set := machineSet("a", nil)
	r := newRig(t, set)
	r.pods["a-1"] = []*corev1.Pod{ownedPod("logs", "DaemonSet", "cpu=1")}
	r.pods["a-2"] = r.pods["a-1"]
	_, n := r.boot(set, "1", nil)
	before := r.group()

	n.Status.Conditions[0].LastHeartbeatTime = metav1.NewTime(r.in.Now)
	equal(t, "whether a heartbeat is a change", r.set(n), false)
	set.Spec.Replicas = new(int32(2))
	r.set(set)
	r.boot(set, "2", nil)
	r.apply(daemonSet("elsewhere", "nodeSelector: {a: b}"))
	if after := r.group(); after.Template != before.Template || after.Learned != before.Learned {
		t.Error("the template or the learned shape was replaced by an equal one")
	}
	r.apply(daemonSet("here", ""))
	if after := r.group(); len(after.Template.Pods) != 2 || len(before.Template.Pods) != 1 {
		t.Error("a new DaemonSet must give a new template, and leave the old one as it was")
	}
}
