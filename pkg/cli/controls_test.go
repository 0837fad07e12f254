package cli

import (
	"math"
	"strings"
	"testing"

	"headroom.dev/headroom/pkg/cli/status"
	"headroom.dev/headroom/pkg/offline/manifest"
)

func TestAQuotaKeyThatLimitsNothingIsNamed(t *testing.T) {
	input := group{name: "a", max: 9, cpu: "4"}.String() + deployment("web", 5, cpu("3")) + object("autoscaling.x-k8s.io/v1beta1", "CapacityQuota", "q",
		"spec: {limits: {resources: {cost: 1, requests.nvidia.com/gpu: 1, nodes: 2, hugepages-2Mi: 1Gi, example.com/fpga: 1}}}")
	_, warnings, _ := run(t, input, append([]string{"plan"}, offline...)...)
	wantText(t, warnings, `has ["cost" "requests.nvidia.com/gpu"], which no node has`, "maxCostPerHour")
	wantText(t, strings.Join(planOf(t, input).summary(), ";"), "a 0->2")
}

func TestStatusPointsAtSettingsThatAreInTheWay(t *testing.T) {
	const ours = "headroom.dev/v1alpha1"
	no := func(kind, reason string) string {
		return `status: {conditions: [{type: ` + kind + `, status: "False", reason: ` + reason + `, message: see above}]}`
	}
	for input, want := range map[string]string{
		object(ours, "BufferPolicy", "p", "spec: {bufferRef: {name: b}}, "+no("Accepted", "Invalid")):                                                                   "BufferPolicy shop/p is not accepted: see above",
		object(ours, "HeadroomConfig", "default", no("Valid", "InvalidConfiguration")):                                                                                  "HeadroomConfig default is not valid",
		object("autoscaling.x-k8s.io/v1beta1", "CapacityQuota", "q", "spec: {limits: {resources: {cost: 1}}}, "+no("cluster-autoscaler.kubernetes.io/valid", "Failed")): "CapacityQuota q is not valid",
		object(ours, "NodeGroup", "a", "spec: {group: MachineSet/shop/a}, "+no("CanScaleDown", "ScaleDownDisabled")):                                                    "Scale-down is off",
	} {
		objects := manifest.NewObjects()
		reader := manifest.Reader{Into: objects, Stdin: strings.NewReader(input), Namespace: "shop", Warn: func(string) {}}
		if err := reader.Read("-"); err != nil {
			t.Fatal(err)
		}
		wantText(t, strings.Join(status.Of(objects, "").Attention, " "), want)
	}
}

func TestTheCapOnCostCountsACommitmentThatNoGroupCanUse(t *testing.T) {
	cluster := group{name: "a", nodes: 1, max: 9, cpu: "4", price: "1"}.String() + deployment("web", 5, cpu("3")) + headroomConfig(`resourceLimits: {maxCostPerHour: "4"}`) +
		object("headroom.dev/v1alpha1", "InstanceCatalog", "paid", `spec: {types: [], commitments: [{name: ri, nodes: 1, pricePerHour: "2",
  requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [other]}]}]}`)
	wantText(t, strings.Join(planOf(t, cluster).summary(), ";"), "a 1->2")
}

func TestTheControlsWorkInEveryCommand(t *testing.T) {
	cluster := group{name: "a", nodes: 1, max: 9, cpu: "4", price: "1"}.String() + deployment("web", 5, cpu("3"))
	for spec, c := range map[string]struct {
		nodes int
		says  string
	}{
		"paused: true":                          {1, "Set paused to false"},
		`resourceLimits: {maxCostPerHour: "3"}`: {3, "resourceLimits.maxCostPerHour (3)"},
	} {
		input := cluster + headroomConfig(spec)
		wantText(t, mustRun(t, input, append(strings.Fields("explain deployment web"), offline...)...), c.says)
		if grows := strings.Contains(strings.Join(planOf(t, input).summary(), ";"), "a 1->3"); grows != (c.nodes == 3) {
			t.Errorf("with %s, the plan is %v", spec, planOf(t, input).summary())
		}
		result := replayOf(t, input, "time,web\n2030-01-01T00:00:00Z,1\n2030-01-01T01:00:00Z,5\n2030-01-01T02:00:00Z,5\n", "--sweep=")[0]
		if want := float64(1 + c.nodes); math.Abs(result.Cost-want) > 0.01 {
			t.Errorf("with %s, two hours cost %v and not %v", spec, result.Cost, want)
		}
	}
	for spec, want := range map[string]string{
		`resourceLimits: {maxCostPerHour: "$5"}`: "maxCostPerHour",
		"renewal: {deadline: 0s}":                "must be longer than 0s",
		"disruptionBudgets: [{causes: [Empty]}]": "Empty",
	} {
		_, stderr, code := run(t, cluster+headroomConfig(spec), append([]string{"plan"}, offline...)...)
		if wantText(t, stderr, want); code == 0 {
			t.Errorf("%s is accepted", spec)
		}
	}
}

func TestDeletingTheConfigurationDoesNotEndAPause(t *testing.T) {
	input := group{name: "a", max: 9, cpu: "4"}.String() + deployment("web", 1, cpu("3")) +
		object("autoscaling.openshift.io/v1", "ClusterAutoscaler", "default", "spec: {}") +
		object("v1", "ConfigMap", "headroom-last-limits", `data: {limits.json: '{"present": ["ClusterAutoscaler"], "paused": true}'}`)
	wantText(t, mustRun(t, input, append([]string{"plan"}, offline...)...), "Headroom is paused")
}
