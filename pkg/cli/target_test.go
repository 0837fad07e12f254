package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"headroom.dev/headroom/pkg/offline/replay"
)

// bursts rises from 2 to 8 replicas for an hour, every four hours.
func bursts(days int) string {
	trace := "time,web\n"
	for hour := range 24*days + 1 {
		trace += fmt.Sprintf("%d,%d\n", 1772409600+3600*hour, []int{2, 8, 2, 2}[hour%4])
	}
	return trace
}

func TestReplayLeavesTheWarmUpOut(t *testing.T) {
	got := replayOf(t, twoPerNode, burst, "--sweep=", "--warm-up=90m")[0]
	// From 08:30: three nodes until 09:10, of which two are idle from 09:00, and then one.
	if got.Pods != 0 || got.NodeHours != 2.8333 || got.IdleNodeHours != 0.3333 {
		t.Errorf("got %+v", got)
	}
}

func TestReplayFindsTheSmallestBuffersThatMeetATarget(t *testing.T) {
	var got []string
	for _, r := range replayOf(t, twoPerNode, bursts(1), "--target=60%") {
		got = append(got, fmt.Sprint(r.Policy, " ", *r.Met))
	}
	// Four of each six pods must find room, which takes two spare nodes. Three chunks earn those, as do 101% of two pods.
	// The cluster's target expects no rise again before it has seen five.
	if want := []string{"no buffer false", "buffer 3 true", "buffer 101% true", "waitTarget true", "pause pods 3 x 2/0 true", "cluster waitTarget false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReplayPrintsManifestsThatCanBeReplayed(t *testing.T) {
	seeded := filepath.Join(t.TempDir(), "seeded.yaml")
	stdout, _, _ := run(t, twoPerNode, "replay", "-f", "-", "--trace", writeFile(t, "t.csv", bursts(4)), "--report=", "--target=99", "--warm-up=3d", "--save-policy", seeded)
	wantText(t, stdout, "IDLE TARGET", "0.00% missed", "100.00% met", "The cheapest way to meet the target of 99% is waitTarget.")
	_, printed, _ := strings.Cut(stdout, "---\n")
	next := strings.Join(slices.Delete(strings.SplitAfter(bursts(5), "\n"), 1, 1+4*24), "")
	got := replayOf(t, twoPerNode, next, "--sweep=", "--policy", writeFile(t, "new.yaml", printed), "--policy", seeded)
	if got[1].Waited == 0 || got[1].Waited == got[0].Waited || got[2].Waited != 0 || got[2].Cost >= got[1].Cost {
		t.Errorf("got %+v without the seed and %+v with it, want only the first to have to learn", got[1], got[2])
	}
}

func TestReplayKeepsPausePodsOutOfAWorkloadsLimitRange(t *testing.T) {
	cluster := twoPerNode + deployment("api", 1, cpu("1")) + object("v1", "LimitRange", "small", "spec: {limits: [{type: Container, max: {cpu: 2}}]}")
	got := mustRun(t, cluster, "replay", "-f", "-", "--report=", "--target=99", "--trace", writeFile(t, "t.csv", "time,web,api\n0,2,0\n3600,6,0\n7200,6,0\n"))
	wantText(t, got, "pause pods 2 x 4/64Gi", "kind: Namespace")
}

func TestReplayWarnsOfWhatASavedPolicyWouldDo(t *testing.T) {
	_, stderr, _ := run(t, twoPerNode+deployment("api", 1, cpu("1"))+pausePods(1), "replay", "-f", "-", "--report=", "--target=99", "--save-policy", filepath.Join(t.TempDir(), "p.yaml"),
		"--trace", writeFile(t, "t.csv", strings.Replace(strings.ReplaceAll(bursts(3), "\n", ",0\n"), "web,0", "web,api", 1)))
	wantText(t, stderr, "p.yaml: it missed the target", "its maxCostPercent is 1000", "without the buffers and pause pods in your files")
}

func TestWaitTargetNeverLooksAhead(t *testing.T) {
	learner := writeFile(t, "p.yaml", buffer("b", ofWeb+"replicas: 0")+policy(`waitTarget: {percent: "99", max: 20}`))
	past, end := bursts(2), 1772409600+2*86400
	figures := func(trace, warmUp string) *replay.Result {
		return replayOf(t, twoPerNode, trace, "--sweep=", "--policy", learner, "--warm-up", warmUp)[1]
	}
	// What the first two days cost is the whole less the rest. It must not depend on the rest.
	alone := figures(past, "0s")
	for _, future := range []string{fmt.Sprintf("%d,20\n%d,20\n", end+60, end+7200), fmt.Sprintf("%d,1\n%d,15\n", end+1, end+600)} {
		whole, rest := figures(past+future, "0s"), figures(past+future, "2d")
		if hours := whole.NodeHours - rest.NodeHours - alone.NodeHours; hours > 0.001 || hours < -0.001 || whole.Waited-rest.Waited != alone.Waited {
			t.Errorf("before %q: got %+v less %+v, want %+v", future, whole, rest, alone)
		}
	}
}

func pausePods(replicas int) string {
	return object("scheduling.k8s.io/v1", "PriorityClass", "low", "value: -1") + object("apps/v1", "Deployment", "pause", fmt.Sprintf(
		`spec: {replicas: %d, selector: {matchLabels: {app: pause}}, template: {metadata: {labels: {app: pause}},
  spec: {priorityClassName: low, containers: [{name: c, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: "2"}}}]}}}`, replicas))
}

func TestReplayPlaysPausePods(t *testing.T) {
	scaler := object("apps/v1", "Deployment", "scaler", `spec: {selector: {matchLabels: {app: scaler}}, template: {metadata: {labels: {app: scaler}},
  spec: {containers: [{name: c, image: cpa, command: [/cpa, --target=Deployment/pause, '--default-params={"ladder":{"nodesToReplicas":[[1,1],[2,4]]}}']}]}}}`)
	got := replayOf(t, twoPerNode+pausePods(2), burst, "--sweep=2", "--policy", writeFile(t, "scaled.yaml", pausePods(1)+scaler))
	none, paused, scaled, buffered := got[0], got[1], got[2], got[3]
	if none.Waited != 4 || paused.Policy != "pause pods" || paused.Waited != 2 || scaled.Waited != 0 || paused.Evictions != 0 {
		t.Errorf("got %+v, %+v and %+v, want 4, 2 and 0 pods to wait", none, paused, scaled)
	}
	if paused.IdleNodeHours < 3 || paused.NodeHours < buffered.NodeHours {
		t.Errorf("got %+v, want a node to be idle throughout as in %+v", paused, buffered)
	}
}

func TestReplayRunsThePodsOfAPolicysOtherWorkloads(t *testing.T) {
	got := replayOf(t, twoPerNode, burst, "--sweep=", "--policy", writeFile(t, "p.yaml", deployment("api", 2, cpu("2"))))
	if extra := got[1].NodeHours - got[0].NodeHours; extra < 2.99 || got[1].Pods != 4 {
		t.Errorf("got %+v, want a node more than %+v", got[1], got[0])
	}
}

func TestReplayPassesOverRemarks(t *testing.T) {
	stdout, stderr, _ := run(t, twoPerNode, "replay", "-f", "-", "--report=", "--trace", writeFile(t, "t.csv", "time,web,Remarks\n0,2,\n600,4,sale\n900,4,\n"))
	wantText(t, stderr, `t.csv: column "Remarks" has no numbers`)
	wantText(t, stdout, "no buffer 2/2")
}

func TestReplayRefusesBadTargets(t *testing.T) {
	trace := writeFile(t, "t.csv", burst)
	for want, args := range map[string][]string{
		`"100%" is not a percentage`:  {"--target=100%"},
		`"0.99" is not a percentage`:  {"--target=0.99"},
		"--warm-up":                   {"--warm-up=7"},
		"leaves nothing of the trace": {"--warm-up=1d"},
		"needs --target":              {"--save-policy", filepath.Join(os.TempDir(), "p.yaml")},
		"would overwrite an input":    {"--target=99", "--save-policy", trace},
	} {
		_, stderr, status := run(t, twoPerNode, append([]string{"replay", "-f", "-", "--trace", trace, "--report="}, args...)...)
		if wantText(t, stderr, want); status == 0 {
			t.Errorf("%q succeeded", args)
		}
	}
}
