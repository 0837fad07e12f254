package nodegroup_test

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
)

func TestCapacityAnnotations(t *testing.T) {
	for name, c := range map[string]struct {
		annotations       pairs
		capacity, problem string
	}{
		"legacy":       {pairs{mapi + "GPU": "2", mapi + "maxPods": "50"}, "cpu=4 memory=16Gi pods=50 nvidia.com/gpu=2", ""},
		"no GPU":       {pairs{mapi + "GPU": "0"}, "cpu=4 memory=16Gi pods=110", ""},
		"new keys win": {pairs{capacity + "cpu": " 7500m\n", capacity + "memory": "30G", capacity + "ephemeral-disk": "100Gi"}, "cpu=7500m memory=30G ephemeral-storage=100Gi pods=110", ""},
		"GPU type":     {pairs{capacity + "gpu-count": "1", capacity + "gpu-type": "amd.com/gpu"}, "cpu=4 memory=16Gi pods=110 amd.com/gpu=1", ""},
		"the operator's copies of an earlier size": {
			pairs{capacity + "cpu": "2", capacity + "memory": "8589934592", nodegroup.AutoscalerAnnotation: "a/b"}, "cpu=4 memory=16Gi pods=110", "is a copy of an earlier",
		},
		"its copy of a round number of MiB": {
			pairs{capacity + "memory": "8388608k", nodegroup.AutoscalerAnnotation: "a/b"}, "cpu=4 memory=16Gi pods=110", "is a copy of an earlier",
		},
		"an override beside a MachineAutoscaler": {pairs{capacity + "memory": "8Gi", nodegroup.AutoscalerAnnotation: "a/b"}, "cpu=4 memory=8Gi pods=110", ""},
		"an unknown key":                         {pairs{capacity + "gpus": "1"}, "cpu=4 memory=16Gi pods=110", "gpus is unknown"},
		"a word":                                 {pairs{capacity + "cpu": "four"}, "", `cpu: "four" is not a number of cores`},
		"memory without its unit":                {pairs{capacity + "memory": "16384"}, "", "a bare number is bytes"},
		"legacy memory with a unit":              {pairs{mapi + "memoryMb": "16Gi"}, "", "whole number of MiB"},
		"a vast exponent":                        {pairs{capacity + "memory": "1e-2147483647"}, "", "is not a size"},
		"too many GPUs":                          {pairs{capacity + "gpu-count": "2000000000"}, "", "from 0 to 4096"},
		"a GPU type that would replace the CPUs": {pairs{capacity + "gpu-count": "1", capacity + "gpu-type": "cpu"}, "", "is not a resource name"},
		"no size at all":                         {pairs{mapi + "vCPU": ""}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, machineSet("a", c.annotations))
			r.wantProblem(c.problem)
			g := r.group()
			if c.capacity != "" {
				r.wantResources(g.Template.Node.Status.Capacity, c.capacity)
			} else if g.Template != nil || reasonOf(g.NoScaleUp) != nodegroup.ReasonUnknownShape || !strings.Contains(g.NoScaleUp.Message, c.problem) {
				t.Errorf("the template is %v and the block %v, want none and the cause", g.Template, g.NoScaleUp)
			}
		})
	}
}

func TestCopiesFromBeforeAGroupHadGPUsAreStale(t *testing.T) {
	for gpuType, want := range map[string]int64{"": 1, gpu: 0} {
		set := machineSet("a", pairs{mapi + "GPU": "1", capacity + "gpu-count": "0", capacity + "memory": "17179869184", nodegroup.AutoscalerAnnotation: "a/b"})
		set.Annotations[capacity+"gpu-type"] = gpuType
		equal(t, "the GPUs beside the type "+gpuType, gpusOf(newRig(t, set).group()), want)
	}
}

func TestBadBoundsHurtOnlyTheirGroup(t *testing.T) {
	for _, bounds := range []pairs{{maxSize: "ten"}, {minSize: "-1"}, {minSize: "11"}, {maxSize: "99999999999"}, {minSize: "1", maxSize: ""}} {
		r := newRig(t, machineSet("bad", bounds), machineSet("good", pairs{minSize: "2", maxSize: " 2 "}), machineSet("manual", pairs{maxSize: "", capacity + "cpu": "x"}))
		r.wantProblem("MachineSet/openshift-machine-api/bad: annotation machine.openshift.io/cluster-api-autoscaler-node-group-m")
		g := r.group()
		equal(t, "the group", fmt.Sprint(g.ID, " ", g.Min, g.Max), "MachineSet/openshift-machine-api/good 2 2")
	}
}

func TestLabelsAndTaintsFromAnnotations(t *testing.T) {
	set := machineSet("a", pairs{
		capacity + "labels": "kubernetes.io/arch=arm64, team=b,\nrole=,junk",
		capacity + "taints": "gpu=yes:NoSchedule, spot:NoExecute,startup-taint.cluster-autoscaler.kubernetes.io/cni:NoSchedule",
	})
	set.Spec.Template.Spec.Labels = pairs{"team": "a", "disk": "ssd"}
	set.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "gpu", Value: "no", Effect: "NoSchedule"}, {Key: "infra", Effect: "NoSchedule"}}
	r := newRig(t, set)
	r.wantProblem(`"junk" is not a label`)
	node := r.group().Template.Node
	for key, want := range (pairs{"team": "b", "disk": "ssd", "role": "", corev1.LabelArchStable: "arm64", "beta.kubernetes.io/arch": "arm64", corev1.LabelOSStable: "linux"}) {
		if got, ok := node.Labels[key]; !ok || got != want {
			t.Errorf("label %s is %q, want %q", key, got, want)
		}
	}
	equal(t, "the taints", taintsOf(node), "gpu=yes:NoSchedule spot:NoExecute infra:NoSchedule")

	set.Annotations[capacity+"labels"], set.Annotations[capacity+"taints"] = "", "gpu=yes:NoSchedul"
	r.set(set)
	r.wantProblem("is not a taint")
}

func taintsOf(n *corev1.Node) string {
	var texts []string
	for _, taint := range n.Spec.Taints {
		texts = append(texts, taint.ToString())
	}
	return strings.Join(texts, " ")
}

func TestGroupOptions(t *testing.T) {
	const option = mapi + "autoscaling-options-"
	r := newRig(t, machineSet("a", pairs{
		option + "scaledownutilizationthreshold": "0", option + "scaledowngpuutilizationthreshold": "0.9",
		option + "scaledownunneededtime": "1H", option + "scaledownunreadytime": "0s", option + "maxnodeprovisiontime": "2m",
	}))
	r.wantProblem("")
	equal(t, "the options", r.group().Options, config.GroupOptions{GPUUtilizationThreshold: 0.9, UnneededTime: time.Hour, MaxProvisionTime: 2 * time.Minute})

	for name, block := range (pairs{"scaledownunneededtime": nodegroup.ReasonInvalidAnnotation, "maxnodeprovisiontime": "", "colour": ""}) {
		r.set(machineSet("a", pairs{option + name: "1 day"}))
		r.wantProblem(name)
		equal(t, "the options", r.group().Options, config.Default().Groups)
		equal(t, "the block after a bad "+name, reasonOf(r.group().NoScaleDown), block)
	}
}

func TestAGroupWithNoPriorityIsTold(t *testing.T) {
	r := newRig(t, machineSet("spot", nil), machineSet("regular", nil))
	r.in.Settings.ScaleUp.Priorities = []config.GroupPriority{{Patterns: []*regexp.Regexp{regexp.MustCompile("spot")}}}
	r.wantProblem("MachineSet/openshift-machine-api/regular: no pattern")
}

func TestPrice(t *testing.T) {
	const price = "headroom.dev/price-per-hour"
	for _, c := range []struct {
		annotations pairs
		want        float64
		problem     string
	}{
		{nil, 0.192, ""}, {pairs{mapi + "GPU": "2"}, 2.192, ""}, {pairs{price: "0.05"}, 0.05, ""}, {pairs{price: "0"}, 0, ""},
		{pairs{price: "$0.05"}, 0.192, "not a price"}, {pairs{price: "NaN"}, 0.192, "not a price"}, {pairs{price: "-1"}, 0.192, "not a price"},
	} {
		set := machineSet("a", c.annotations)
		r := newRig(t, set)
		r.wantProblem(c.problem)
		atZero := r.group().Price
		r.boot(set, "1", nil)
		if got := r.group().Price; math.Abs(got-c.want) > 1e-9 || got != atZero {
			t.Errorf("%v costs %v at zero and %v with a node, want %v", c.annotations, atZero, got, c.want)
		}
	}
}

func autoscaler(name, target string, minimum, maximum int, metadata string) string {
	return fmt.Sprintf(`{apiVersion: autoscaling.openshift.io/v1beta1, kind: MachineAutoscaler, metadata: {namespace: openshift-machine-api, name: %s, %s},
  spec: {minReplicas: %d, maxReplicas: %d, scaleTargetRef: {kind: MachineSet, name: %s}}}`, name, metadata, minimum, maximum, target)
}

func TestMachineAutoscalers(t *testing.T) {
	for name, c := range map[string]struct {
		annotations     pairs
		autoscalers     []string
		bounds, problem string
	}{
		"it wins over annotations":     {pairs{maxSize: "junk"}, []string{autoscaler("x", "a", 1, 3, "")}, "1-3", ""},
		"bad bounds leave annotations": {nil, []string{autoscaler("x", "a", 4, 3, "")}, "0-10", "MachineAutoscaler/openshift-machine-api/x: spec.minReplicas 4"},
		"a missing target":             {nil, []string{autoscaler("x", "b", 1, 3, "")}, "0-10", "there is no MachineSet"},
		"another kind of target":       {nil, []string{strings.Replace(autoscaler("x", "a", 1, 3, ""), "kind: MachineSet", "kind: Deployment", 1)}, "0-10", "can be a target"},
		"the older of two": {nil, []string{
			autoscaler("x", "a", 1, 3, "creationTimestamp: 2026-02-01T00:00:00Z"), autoscaler("z", "a", 2, 4, "creationTimestamp: 2026-01-01T00:00:00Z"),
		}, "2-4", "already has MachineAutoscaler z"},
		"the one that has the set": {
			pairs{nodegroup.AutoscalerAnnotation: "openshift-machine-api/z"}, []string{autoscaler("x", "a", 1, 3, ""), autoscaler("z", "a", 2, 4, "")}, "2-4", "already has",
		},
		"one being deleted takes its annotations with it": {
			pairs{nodegroup.AutoscalerAnnotation: "openshift-machine-api/x"}, []string{autoscaler("x", "a", 1, 3, "deletionTimestamp: 2026-01-01T00:00:00Z")}, "", "",
		},
		"GPUs without their label": {pairs{mapi + "GPU": "1"}, []string{autoscaler("x", "a", 0, 3, "")}, "0-3", "no label cluster-api/accelerator"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, machineSet("a", c.annotations))
			r.apply(strings.Join(c.autoscalers, "\n---\n"))
			r.wantProblem(c.problem)
			bounds := ""
			for _, g := range r.result.Groups {
				bounds += fmt.Sprintf("%d-%d", g.Min, g.Max)
			}
			equal(t, "the bounds", bounds, c.bounds)
		})
	}
}

func TestAuthoritativeAPI(t *testing.T) {
	const twin = `{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet, metadata: {namespace: openshift-cluster-api, name: a,
  annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "10"}}}`
	for _, c := range []struct {
		spec, status machinev1.MachineAuthority
		namespace    string
		frozen       bool
	}{
		{"", "", "openshift-machine-api", false},
		{"MachineAPI", "MachineAPI", "openshift-machine-api", false},
		{"ClusterAPI", "MachineAPI", "openshift-machine-api", true},
		{"ClusterAPI", "Migrating", "openshift-machine-api", true},
		{"MachineAPI", "ClusterAPI", "openshift-machine-api", true},
		{"ClusterAPI", "ClusterAPI", "openshift-cluster-api", false},
	} {
		set := machineSet("a", nil)
		set.Spec.AuthoritativeAPI, set.Status.AuthoritativeAPI = c.spec, c.status
		r := newRig(t, set)
		r.apply(twin)
		if g := r.group(); g.Ref.Namespace != c.namespace || g.Frozen != c.frozen || (reasonOf(g.NoScaleDown) == nodegroup.ReasonPaused) != c.frozen {
			t.Errorf("%+v gave %s, frozen %v", c, g.ID, g.Frozen)
		}
	}
}

func TestAMachineAutoscalerIsToldThatItsSetHasMigrated(t *testing.T) {
	set := machineSet("a", nil)
	set.Spec.AuthoritativeAPI, set.Status.AuthoritativeAPI = "ClusterAPI", "ClusterAPI"
	r := newRig(t, set)
	r.apply(autoscaler("x", "a", 1, 3, ""))
	r.wantProblem("MachineAutoscaler/openshift-machine-api/x: it has no effect")
}

func FuzzAnnotations(f *testing.F) {
	keys := []string{
		minSize, maxSize, mapi + "vCPU", mapi + "memoryMb", mapi + "GPU", mapi + "maxPods", "headroom.dev/price-per-hour",
		mapi + "autoscaling-options-scaledownutilizationthreshold", mapi + "autoscaling-options-maxnodeprovisiontime",
	}
	for _, name := range strings.Fields("cpu memory ephemeral-disk maxPods gpu-count gpu-type labels taints dra-driver csi-driver") {
		keys = append(keys, capacity+name)
	}
	for i := range keys {
		for _, value := range []string{"8", "-1", "1Pi", "9e99", "1e-999999999", "0.0001", "Inf", "a=b:NoSchedule,c=7,,=", "x-", "1h", "\xff"} {
			f.Add(uint8(i), value, `{"vmSize": "D4", "zone": 3}`)
		}
	}
	f.Add(uint8(0), "0", `{"numCPUs": 2147483647, "memoryMiB": 2147483647, "diskGiB": 9223372036854775807, "zone": {"a": 1}}`)
	f.Fuzz(func(t *testing.T, key uint8, value, providerSpec string) {
		set := machineSet("a", pairs{mapi + "GPU": "1", keys[int(key)%len(keys)]: value})
		provide(set, providerSpec)
		result := newRig(t, set, machineSet("b", nil)).build()
		if n := len(result.Groups); n == 0 || result.Groups[n-1].Ref.Name != "b" || result.Groups[n-1].Template == nil {
			t.Fatal("the other group was hurt")
		}
		for _, problem := range result.Problems {
			if problem.Object.GetName() != "a" || len(problem.Message) > 1024 {
				t.Errorf("bad problem %v", problem)
			}
		}
		g := result.Groups[0]
		if g.Min < 0 || g.Min > g.Max || !(g.Price >= 0 && g.Price <= 1e10) || g.Options.MaxProvisionTime <= 0 || (g.Template == nil) != (g.NoScaleUp != nil) {
			t.Fatalf("bad group %+v", g)
		}
		if g.Template != nil {
			for name, amount := range g.Template.Node.Status.Allocatable {
				if amount.Sign() <= 0 || amount.Cmp(g.Template.Unproven[name]) > 0 {
					t.Errorf("%s is %s of at most %v", name, &amount, g.Template.Unproven)
				}
			}
		}
	})
}
