package cli

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cli/status"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/offline/text"
)

const priceList = "name,cpu,memory_gib,price_per_hour,spot_price_per_hour\nsmall,4,16,0.2,0.05\nlarge,16,64,0.8,\n"

// fromGit is a MachineSet with no size or price of its own, and fleetOverIt a fleet on that base.
var (
	fromGit = object("machine.openshift.io/v1beta1", "MachineSet",
		`big, namespace: m, annotations: {machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "5"}`,
		"spec: {replicas: 0, template: {spec: {providerSpec: {value: {instanceType: large, placement: {availabilityZone: a}}}}}}")
	fleetOverIt = object("headroom.dev/v1alpha1", "NodeFleet", "general", "spec: {catalogRef: {name: default}, basedOn: [{kind: MachineSet, namespace: m, name: big}]}")
)

func TestPlanWithACatalogAndAFleet(t *testing.T) {
	cluster := "---\n" + mustRun(t, priceList, "catalog", "-f", "-") + fromGit + deployment("web", 1, cpu("2"))
	declared := runJSON[planResult](t, cluster, "plan", "--offline", "-f", "-")
	if want := (scaleUp{"MachineSet/m/big", 0, 1, 0.8, "large", "a", v1alpha1.CapacityOnDemand, false}); len(declared.ScaleUps) != 1 || declared.ScaleUps[0] != want {
		t.Errorf("with the catalog alone: got %+v, want %+v", declared.ScaleUps, want)
	}
	wantText(t, mustRun(t, cluster+fleetOverIt, "plan", "--offline", "-f", "-", "-o", "json"),
		`"costPerHour": 0.2, "instanceType": "small", "zone": "a", "capacityType": "OnDemand", "create": true`)
	wantText(t, mustRun(t, cluster+fleetOverIt, "plan", "--offline", "-f", "-"),
		"a new group: small, OnDemand, in a", "as configured without 1 0 0 0.800", "as configured with 1 0 0 0.200 0.600")
}

func TestReplayWithAFleetAsThePolicy(t *testing.T) {
	cluster := "---\n" + mustRun(t, priceList, "catalog", "-f", "-") + fromGit + deployment("web", 1, cpu("1"))
	results := replayOf(t, cluster, burst, "--boot-time", "6m", "--policy", writeFile(t, "fleet.yaml", fleetOverIt))
	// One large node throughout, against one small and a second from 08:00 until ten minutes after the burst.
	for i, want := range []float64{3 * 0.8, (3 + 70.0/60) * 0.2} {
		if got := results[i].Cost; got < want-0.001 || got > want+0.001 {
			t.Errorf("%s costs %.4f, want %.4f", results[i].Policy, got, want)
		}
	}
}

func TestReplayForgetsAFleetsStockOuts(t *testing.T) {
	cluster := "---\n" + mustRun(t, priceList, "catalog", "-f", "-") + fromGit + deployment("web", 1, cpu("1"))
	short := strings.TrimSuffix(fleetOverIt, "}\n") + `, status: {unavailable: [{instanceType: small, base: MachineSet/m/big, reason: ProvisioningFailed, capacityType: OnDemand, until: "2026-03-09T00:00:00Z"}]}}`
	if got, want := replayOf(t, cluster+short, burst, "--sweep=")[0], replayOf(t, cluster+fleetOverIt, burst, "--sweep=")[0]; got.Cost != want.Cost {
		t.Errorf("the replay costs %v, want %v", got.Cost, want.Cost)
	}
}

// reserved is three large nodes at half their price, until 09:30 on the day of the burst.
var reserved = object("headroom.dev/v1alpha1", "InstanceCatalog", "paid", `spec: {types: [], commitments: [{name: ri, nodes: 3, pricePerHour: "1.2",
  until: "2026-03-02T09:30:00Z", requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [large]}]}]}`)

func TestReportsShowTheTrueCostOfCommitments(t *testing.T) {
	cluster := "---\n" + mustRun(t, priceList, "catalog", "-f", "-") + fromGit + reserved + deployment("web", 1, cpu("1"))
	if ups := planOf(t, cluster+fleetOverIt).ScaleUps; len(ups) != 1 || ups[0].InstanceType != "large" || ups[0].CostPerHour != 0 {
		t.Errorf("the plan buys %+v, want one large node for nothing", ups)
	}
	// One node runs for three hours, the last half of an hour at its usual price.
	got := replayOf(t, cluster, burst, "--boot-time", "6m")[0]
	if want := 2.5*1.2 + 0.5*0.8; math.Abs(got.Cost-want) > 0.001 || got.UnusedCommitments != 2.5*0.8 {
		t.Errorf("the replay costs %v with %v unused, want %v and 2", got.Cost, got.UnusedCommitments, want)
	}

	declared := group{name: "a", nodes: 1, min: 1, max: 2, cpu: "8", price: "1"}.String() + replicas("web", cpu("4"), "a-0") +
		object("headroom.dev/v1alpha1", "InstanceCatalog", "paid", `spec: {types: [], commitments: [{name: ri, nodes: 4, pricePerHour: "2"}]}`)
	report := savingsOf(t, declared)
	if report.Cost.Total != 2 || report.Settled != 2 || report.Groups[0].Total != 0.5 || report.Groups[0].Requested >= 0.25 {
		t.Errorf("savings reports %+v", report)
	}
	wantText(t, strings.Join(report.Notes, " "), "1.500 an hour pays for commitments that no node uses")
}

func statusOf(t *testing.T, input string) string {
	objects := manifest.NewObjects()
	reader := manifest.Reader{Into: objects, Warn: func(message string) { t.Error(message) }, Stdin: strings.NewReader(input)}
	if err := reader.Read("-"); err != nil {
		t.Fatal(err)
	}
	page := text.NewPage(&strings.Builder{})
	status.Of(objects, "").Draw(page)
	return page.String()
}

func TestStatusShowsAFleetsSpendAndLimits(t *testing.T) {
	got := statusOf(t, strings.Replace(fleetOverIt, "spec: {",
		`status: {groups: 2, nodes: 3, spotNodes: 1, costPerHour: "1.05", used: {cpu: 24, memory: 65471856Ki},
  conditions: [{type: Ready, status: "False", reason: NotPermitted, message: set the chart value}]}, spec: {limits: {cpu: 100, nodes: 10}, `, 1))
	wantText(t, got, "general 2 3/10 1 24/100 62.4 0 1.050 NotPermitted", "set the chart value")
}

func TestStatusShowsAFleetAsOneThing(t *testing.T) {
	input := strings.Replace(fleetOverIt, "spec: {", `status: {groups: 45, nodes: 3, conditions: [{type: Ready, status: "True", reason: Ready}]}, spec: {`, 1)
	nodeGroup := func(name, status string) string {
		return object("headroom.dev/v1alpha1", "NodeGroup", name, "spec: {group: MachineSet/m/"+name+"}, status: {max: 9, "+status+"}")
	}
	for i := range 45 {
		machines := 1 - min(i/3, 1)
		input += nodeGroup(fmt.Sprint("made", i), fmt.Sprintf(`fleet: general, replicas: %d, drifted: %[1]d, drift: ami,
  conditions: [{type: CanScaleUp, status: "False", reason: %s, message: its base has changed}]`, machines, nodegroup.ReasonRetired))
	}
	input += nodeGroup("declared", `replicas: 2, ready: 2, pricePerHour: "1", costPerHour: "1.6"`) +
		object("headroom.dev/v1alpha1", "InstanceCatalog", "paid", `spec: {types: []}, status: {commitments: [{name: ri, usedPercent: 25, unusedPerHour: "1.8"}]}`)
	got := statusOf(t, input)
	wantText(t, got, "general 45 3 0 0 0 0 0.000 3 drifted", "3 machines made from another template", "1.600 steady", "ri paid 25% 1.800")
	if strings.Contains(got, "made0") || strings.Contains(got, "cannot grow") {
		t.Errorf("the fleet's groups are shown one by one:\n%s", got)
	}
}
