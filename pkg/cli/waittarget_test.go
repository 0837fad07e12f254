package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"headroom.dev/headroom/pkg/offline/replay"
)

var twoServices = twoPerNode + deployment("api", 2, cpu("2"))

// turns has web and api each rise from 2 to 6 replicas for an hour, every six hours and never together.
func turns(fromDay, toDay int) string {
	trace := "time,web,api\n"
	for hour := 24 * fromDay; hour <= 24*toDay; hour++ {
		trace += fmt.Sprintf("%d,%d,%d\n", 1772409600+3600*hour, []int{2, 6, 2, 2, 2, 2}[hour%6], []int{2, 2, 2, 2, 6, 2}[hour%6])
	}
	return trace
}

func TestReplayTriesTheClustersWaitTargetBesidePausePods(t *testing.T) {
	seeded, cluster := filepath.Join(t.TempDir(), "seeded.yaml"), twoServices+headroomConfig("scaleDown: {unneededTime: 5m}")
	stdout, _, _ := run(t, cluster, "replay", "-f", "-", "--trace", writeFile(t, "t.csv", turns(0, 4)), "--report=", "--target=99", "--warm-up=3d", "--save-policy", seeded)
	wantText(t, stdout, "pause pods 3 x 2/0 0/32", "The cheapest way to meet the target of 99% is cluster waitTarget.", "unneededTime: 5m", "percent: 99")

	// The seed spares it the learning, and a target in the files is compared as given.
	_, printed, _ := strings.Cut(stdout, "---\n")
	given, err := os.ReadFile(seeded)
	if err != nil {
		t.Fatal(err)
	}
	got := replayOf(t, twoServices+"---\n"+string(given), turns(4, 5), "--sweep=", "--policy", writeFile(t, "new.yaml", printed))
	if got[0].Waited != 32 || got[1].Policy != "as given" || got[1].Waited != 0 || got[1].RoomCost == 0 || got[2].Waited == 0 {
		t.Errorf("got %+v with no target, %+v with the seed and %+v without", got[0], got[1], got[2])
	}
}

func TestReplayJudgesATargetByThePodsThatItCounts(t *testing.T) {
	batch := "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: api, namespace: batch}, spec: {selector: {matchLabels: {app: api}}, " +
		"template: {metadata: {labels: {app: api}}, spec: {containers: [{name: api, image: api, resources: {requests: {cpu: 2}}}]}}}}\n"
	target := headroomConfig("waitTarget: {percent: 99, namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [batch]}]}}")
	for _, result := range replayOf(t, twoPerNode+batch+target, turns(0, 1), "--sweep=", "--target=99") {
		if result.Pods != 16 {
			t.Errorf("%s counts %d pods, want the 16 of web", result.Policy, result.Pods)
		}
	}
}

func TestTheClustersWaitTargetNeverLooksAhead(t *testing.T) {
	learner := writeFile(t, "p.yaml", headroomConfig("waitTarget: {percent: 99, maxCostPercent: 500}"))
	figures := func(trace, warmUp string) *replay.Result {
		return replayOf(t, twoServices, trace, "--sweep=", "--policy", learner, "--warm-up", warmUp)[1]
	}
	past, end := turns(0, 3), 1772409600+3*86400
	future := fmt.Sprintf("%d,20,20\n%d,20,20\n", end+60, end+7200)
	alone, whole, rest := figures(past, "0s"), figures(past+future, "0s"), figures(past+future, "3d")
	if hours := whole.NodeHours - rest.NodeHours - alone.NodeHours; hours > 0.001 || hours < -0.001 || whole.Waited-rest.Waited != alone.Waited {
		t.Errorf("got %+v less %+v, want %+v", whole, rest, alone)
	}
}

func TestPlanAndExplainShowTheClustersWaitTarget(t *testing.T) {
	var nodes []string
	for i := range 10 {
		nodes = append(nodes, fmt.Sprint("a-", i))
	}
	full := group{name: "a", nodes: 10, max: 20, cpu: "4", price: "1"}.String() + replicas("web", cpu("3"), nodes...)
	offline := func(config string, args ...string) (string, string) {
		stdout, stderr, _ := run(t, full+headroomConfig(config), append(args, "--offline", "-f", "-")...)
		return stdout, stderr
	}
	stdout, _ := offline("waitTarget: {percent: 99}", "plan")
	wantText(t, stdout, "HeadroomConfig default 1 0 1 0 WaitingForNodes", "1 node to add")
	stdout, _ = offline("waitTarget: {percent: 99}", "explain", "waittarget")
	wantText(t, stdout, "Learning", "cpu=3", "pods that run anywhere", "grows from 10 to 11")
	stdout, _ = offline("waitTarget: {percent: 99, maxCostPercent: 5}", "explain", "waittarget")
	wantText(t, stdout, "does not pay for one more machine", "Raise spec.waitTarget.maxCostPercent")
	stdout, _ = offline("", "explain", "waittarget")
	wantText(t, stdout, "NotInForce", "Set spec.waitTarget.percent")
	for field, config := range map[string]string{
		"percent": `percent: "0.99"`, "seed": "percent: 99, seed: AAAA", "Mars": "percent: 99, timeZone: Mars",
		"namespaceSelector": "percent: 99, namespaceSelector: {matchExpressions: [{key: a, operator: Near}]}",
	} {
		_, stderr := offline("waitTarget: {"+config+"}", "plan")
		wantText(t, stderr, "waitTarget", field)
	}
}

func TestMigrateOffersTheClustersWaitTarget(t *testing.T) {
	wantText(t, mustRun(t, pausePods(2), "migrate", "-f", "-"), `# kubectl patch headroomconfig default --type merge -p '{"spec":{"waitTarget":{"percent":99}}}'`)
}
