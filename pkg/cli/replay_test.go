package cli

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/offline/replay"
)

var update = flag.Bool("update", false, "rewrite the example trace")

const examples = "../../manifests/examples/replay/"

// twoPerNode is a group whose nodes hold two pods of web, at 1 an hour.
var twoPerNode = group{name: "a", nodes: 1, max: 10, cpu: "4", price: "1"}.String() + deployment("web", 1, cpu("2"))

// burst holds 2 replicas, but 6 from 08:00 to 09:00, for three hours in all.
const burst = "time,web\n2026-03-02 07:00,2\n2026-03-02 08:00,6\n2026-03-02 09:00,2\n2026-03-02 10:00,2\n"

func replayOf(t testing.TB, cluster, trace string, args ...string) []*replay.Result {
	t.Helper()
	return runJSON[replay.Report](t, cluster, append([]string{"replay", "-f", "-", "--trace", writeFile(t, "t.csv", trace), "--report="}, args...)...).Results
}

func TestReplayAgreesWithArithmetic(t *testing.T) {
	mornings := writeFile(t, "mornings.yaml", buffer("b", ofWeb+"replicas: 0")+policy(`schedules: [{cron: "0 8 * * *", duration: 1m, replicas: 4}]`))
	got := replayOf(t, twoPerNode, burst, "--boot-time", "6m", "--sweep", "2", "--policy", mornings)
	want := []*replay.Result{
		// One node throughout, and two from 08:00 until ten minutes after the burst. The scale-in leaves
		// the two oldest pods, which share the first node.
		{Policy: "no buffer", Pods: 4, Machines: 2, Waited: 4, WaitMeanSeconds: 360, WaitP50Seconds: 360, WaitP99Seconds: 360, NodeHours: 3 + 2*70.0/60},
		// The two are ordered 398 s sooner: a boot time and the schedule's margin. At 08:00 the buffer orders two more, and cancels them at 08:01.
		{Policy: "mornings", Pods: 4, Machines: 4, NodeHours: 3 + 2*70.0/60 + 2*398.0/3600 + 2*1.0/60, RoomCost: 2*398.0/3600 + 2*1.0/60},
		// A spare node throughout takes half of the burst.
		{Policy: "buffer 2", Pods: 4, Machines: 2, Waited: 2, WaitMeanSeconds: 180, WaitP99Seconds: 360, NodeHours: 6 + 2*70.0/60, RoomCost: 3},
	}
	for _, r := range want {
		r.Cost = r.NodeHours
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(replay.Result{}), cmpopts.IgnoreFields(replay.Result{}, "IdleNodeHours"), cmpopts.EquateApprox(0, 0.001)); diff != "" {
		t.Error(diff)
	}
}

func TestReplayFollowsAnHPA(t *testing.T) {
	hpa := object("autoscaling/v1", "HorizontalPodAutoscaler", "scaler", "spec: {maxReplicas: 6, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}")
	got := replayOf(t, twoPerNode+hpa+buffer("b", ofWeb+"replicas: 0")+policy("followHPA: {name: scaler}"), "time,scaler\n0,2\n3600,4\n7200,6\n9000,6\n", "--sweep=")
	if len(got) != 2 || got[0].Waited != 4 || got[1].Policy != "as given" || got[1].Waited != 0 {
		t.Errorf("got %+v and %+v, want 4 pods to wait without the policy and none with it", got[0], got[len(got)-1])
	}
}

func TestReplayCountsEvictionsAndPodsThatNeverRan(t *testing.T) {
	// Scaling in takes the pods of the fullest node, and leaves one pod on each of the two.
	small := group{name: "a", nodes: 1, max: 2, cpu: "4"}.String() + deployment("web", 1, cpu("1"))
	got := replayOf(t, small, "time,web\n0,4\n600,5\n3600,2\n7200,20\n9000,20\n", "--sweep=")[0]
	if got.Evictions != 1 || got.NeverRan != 12 || got.WaitP99Seconds != 1800 {
		t.Errorf("got %+v, want 1 eviction, and 12 pods that waited the last 1800 s", got)
	}
	budget := object("policy/v1", "PodDisruptionBudget", "web", "spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}")
	if got := replayOf(t, small+budget, "time,web\n0,4\n600,5\n3600,2\n7200,2\n", "--sweep=")[0]; got.Evictions != 0 {
		t.Errorf("got %+v, want no eviction under the budget", got)
	}
}

func TestReplayPlaysJobsAndRollouts(t *testing.T) {
	job := object("batch/v1", "Job", "report", "spec: {template: {spec: {restartPolicy: Never, "+cpu("4")+"}}}")
	// The Job's node is there for its boot, its hour and the ten minutes that it then stays empty.
	got := replayOf(t, twoPerNode+job, "time,workload,replicas,duration\n0,web,2,\n600,report,1,1h\n10800,web,2,\n", "--sweep=", "--boot-time=5m")[0]
	if got.Pods != 1 || got.Waited != 1 || got.Evictions != 0 || got.NodeHours != 3+1.25 {
		t.Errorf("with a Job: got %+v, want one pod that waits and 4.25 node-hours", got)
	}
	// The surge is one pod, which needs a second node. The next pod takes the place of an old one.
	got = replayOf(t, twoPerNode, "time,workload,replicas,revision\n0,web,2,a\n600,web,2,b\n7200,web,2,\n", "--sweep=")[0]
	if got.Pods != 2 || got.Waited != 1 || got.Machines != 1 {
		t.Errorf("with a rollout: got %+v, want 2 new pods, of which one waits for a machine", got)
	}
	_, stderr, _ := run(t, twoPerNode, "replay", "-f", "-", "--report=", "--trace", writeFile(t, "t.csv", "time,workload,replicas,duration\n0,web,2,1h\n60,web,1,1h\n"))
	wantText(t, stderr, "web a duration, which only a Job can have")
}

func TestReplaySizesPodsAsWebhooksDid(t *testing.T) {
	const sidecar = ", initContainers: [{name: mesh, restartPolicy: Always, resources: {requests: {cpu: 1}}}]"
	for name, c := range map[string]struct {
		workload, pod, spec string
		nodes               int
	}{
		"a sidecar":                     {`, resourceVersion: "1"`, "", cpu("1") + sidecar, 2},
		"a container that an edit took": {"", "", cpu("1") + sidecar, 1},
		"a VerticalPodAutoscaler":       {"", ", annotations: {vpaUpdates: set}", cpu("4"), 4},
		"a resize in place":             {`, resourceVersion: "1"`, "", cpu("4"), 1},
	} {
		cluster := group{name: "a", nodes: 1, max: 10, cpu: "4"}.String() + strings.Replace(deployment("web", 1, cpu("1")), "name: web", "name: web"+c.workload, 1) +
			strings.Replace(replicas("web", c.spec, "a-0"), "name: web-0", `name: web-0, resourceVersion: "1"`+c.pod, 1)
		if got := replayOf(t, cluster, burst, "--sweep=")[0]; got.Machines != c.nodes {
			t.Errorf("%s: got %d new machines, want %d", name, got.Machines, c.nodes)
		}
	}
}

func TestReplayKeepsTheNodeOfAPodWithLocalData(t *testing.T) {
	cluster := group{name: "a", nodes: 1, max: 2, cpu: "4"}.String() + deployment("web", 1, cpu("1")+", volumes: [{name: data, hostPath: {path: /data}}]")
	if got := replayOf(t, cluster, "time,web\n0,4\n600,5\n3600,2\n7200,2\n", "--sweep=")[0]; got.Evictions != 0 {
		t.Errorf("got %+v, want no eviction", got)
	}
}

func TestReplayDoesNotPayForANodeThatWasBeingDrained(t *testing.T) {
	cluster := group{name: "a", nodes: 1, booting: 1, max: 10, cpu: "4", price: "1"}.String() + deployment("web", 1, cpu("2")) +
		object("v1", "Node", "a-1", "spec: {taints: [{key: "+nodestate.DrainingTaint+", effect: NoSchedule}]}, status: {allocatable: {cpu: 4, memory: 64Gi}}") +
		replicas("other", cpu("0")+", volumes: [{name: data, hostPath: {path: /data}}]", "a-1")
	if got := replayOf(t, cluster, "time,web\n0,2\n3600,2\n", "--sweep=")[0]; got.NodeHours != 1 {
		t.Errorf("got %+v, want one node for the hour", got)
	}
}

func TestReplayIsUnchangedByAPreferenceThatNoNodeMeets(t *testing.T) {
	cluster := func(extra string) string {
		return group{name: "a", nodes: 2, min: 2, max: 9, cpu: "4", memory: "32Gi"}.String() + group{name: "b", nodes: 1, max: 9, cpu: "8", memory: "16Gi"}.String() +
			strings.ReplaceAll(deployment("web", 1, containers("cpu: 500m, memory: 1Gi")+extra)+deployment("checkout", 1, containers("cpu: 1, memory: 5Gi")+extra),
				"metadata: {name:", "metadata: {namespace: shop, name:")
	}
	trace := syntheticWeek(time.Hour, 0.5)
	quick := replayOf(t, cluster(""), trace, "--sweep=5")
	thorough := replayOf(t, cluster(", affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: x, operator: Exists}]}}]}}"), trace, "--sweep=5")
	if diff := cmp.Diff(thorough, quick, cmpopts.IgnoreUnexported(replay.Result{})); diff != "" || quick[0].Evictions == 0 {
		t.Errorf("%d evictions; %s", quick[0].Evictions, diff)
	}
}

func TestReplayReportIsSelfContainedText(t *testing.T) {
	report := filepath.Join(t.TempDir(), "report.html")
	named := writeFile(t, "<img src=x>.yaml", buffer("b", ofWeb+"replicas: 1"))
	stdout, stderr, _ := run(t, twoPerNode, "replay", "-f", "-", "--trace", writeFile(t, "<script>.csv", burst), "--policy", named, "--report", report)
	wantText(t, stdout, "POLICY WAITED MEAN P50 P99 NODE-HOURS COST EXTRA EVICTIONS", "no buffer 4/4 5m0s 5m0s 5m0s 5.3 5.33 - 0", "buffer 50%")
	wantText(t, stderr, "100%")
	page, err := os.ReadFile(report)
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, string(page), "&lt;img src=x&gt;</text>", "&lt;img src=x&gt;</td>", "&lt;script&gt;.csv")
	if found := regexp.MustCompile(`<(script|img|link|iframe)|href=|url\(`).Find(page); found != nil {
		t.Errorf("the report has %q", found)
	}
}

func TestReplayWarnsOfWhatSkewsIt(t *testing.T) {
	for _, c := range []struct{ cluster, trace, want string }{
		{twoPerNode, burst, ""},
		{twoPerNode + deployment("api", 1, cpu("1")), "time,web,api\n0,2,\n15,2,8\n600,2,8\n", "Deployment default/api has no sample until 1970-01-01T00:00:15Z"},
		{twoPerNode + deployment("api", 1, cpu("9")), "time,api\n0,2\n600,2\n", "2 pods of Deployment default/api found no room at the start of the trace: no group's nodes can hold it"},
		{twoPerNode, "time,web\n0,23\n600,2\n", "3 pods of Deployment default/web found no room at the start"},
	} {
		_, stderr, _ := run(t, c.cluster, "replay", "-f", "-", "--trace", writeFile(t, "t.csv", c.trace), "--report=", "--sweep=1")
		if wantText(t, stderr, c.want); strings.Count(stderr, "Warning") != min(1, len(c.want)) {
			t.Errorf("%q: got %s", c.trace, stderr)
		}
	}
}

func TestReplayWarnsThatAPolicyChangesNoWorkload(t *testing.T) {
	larger := writeFile(t, "p.yaml", deployment("web", 1, cpu("4")))
	_, stderr, _ := run(t, twoPerNode, "replay", "-f", "-", "--trace", writeFile(t, "t.csv", burst), "--report=", "--sweep=", "--policy", larger)
	wantText(t, stderr, "p.yaml:1: Deployment default/web is ignored")
}

func TestReplayRefusesBadInput(t *testing.T) {
	trace := writeFile(t, "t.csv", burst)
	for want, args := range map[string][]string{
		`"api" is not in the files, which have: Deployment default/web`: {"--trace", writeFile(t, "t.csv", "time,api\n0,1\n60,2\n")},
		"bad.csv: line 2":              {"--trace", writeFile(t, "bad.csv", "time,web\nnoon,1\n")},
		"the groups are: a":            {"--boot-time", "b=1m"},
		"--boot-time":                  {"--boot-time", "5"},
		"--sweep":                      {"--sweep", "-1"},
		"would overwrite an input":     {"--report", trace},
		"only one input":               {"--trace", "-"},
		"default/b cannot be replayed": {"--policy", writeFile(t, "p.yaml", buffer("b", ofTemplate+"replicas: 1"))},
	} {
		_, stderr, status := run(t, twoPerNode, append([]string{"replay", "-f", "-", "--trace", trace, "--report="}, args...)...)
		if wantText(t, stderr, want); status == 0 {
			t.Errorf("%q succeeded", args)
		}
	}
}

// syntheticWeek is a daily wave with a step on weekday mornings, a sale each evening, and noise.
func syntheticWeek(step time.Duration, scale float64) string {
	var out strings.Builder
	out.WriteString("# Synthetic: made from a formula and seeded noise, not measured on any cluster.\ntime,shop/web,shop/checkout\n")
	random, noise := rand.New(rand.NewPCG(1, 2)), 0.0
	start := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	for since := time.Duration(0); since <= 7*24*time.Hour; since += step {
		hour := math.Mod(since.Hours(), 24)
		load := 100 - 45*math.Cos((hour-3)*math.Pi/12)
		if since < 5*24*time.Hour && hour >= 8 && hour < 17 {
			load += 35
		}
		if hour >= 19 {
			load += 60 * math.Exp(19-hour)
		}
		noise = 0.9*noise + 0.03*random.NormFloat64()
		load *= scale * (1 + noise)
		fmt.Fprintf(&out, "%s,%.0f,%.0f\n", start.Add(since).Format("2006-01-02 15:04"), load, load/5)
	}
	return out.String()
}

func TestExampleTrace(t *testing.T) {
	path := examples + "synthetic-week.csv"
	if *update {
		if err := os.WriteFile(path, []byte(syntheticWeek(5*time.Minute, 1)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	results := runJSON[replay.Report](t, "", "replay", "-f", examples+"cluster.yaml", "--trace", path, "--policy", examples+"policies", "--sweep=50%", "--report=").Results
	for _, r := range results[1:] {
		if none := results[0]; r.Pods != none.Pods || r.Waited >= none.Waited/2 || r.Cost <= none.Cost || r.Cost > 1.5*none.Cost || r.Evictions == 0 {
			t.Errorf("%+v should halve the pods that wait, cost up to half more and still drain nodes, against %+v", r, none)
		}
	}
}

// BenchmarkReplayWeek replays a week at one-minute steps on a mean of over 100 nodes.
func BenchmarkReplayWeek(b *testing.B) {
	trace := writeFile(b, "week.csv", syntheticWeek(time.Minute, 8.2))
	spread := strings.Replace(deployment("web", 1, containers("cpu: 500m, memory: 1Gi")+`, topologySpreadConstraints: [{maxSkew: 1,
  topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}]`), "name: web", "name: web, namespace: shop", 1)
	for _, c := range []struct {
		name string
		args []string
	}{
		{"NoBuffer", []string{"--sweep="}},
		{"NoBufferWithSpread", []string{"--sweep=", "-f", writeFile(b, "spread.yaml", spread)}},
		{"NoBufferAndPolicy", []string{"--sweep=", "--policy", examples + "policies"}},
		{"NoBufferAndPercentage", []string{"--sweep=10%"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				results := runJSON[replay.Report](b, "", append([]string{"replay", "-f", examples + "cluster.yaml", "--trace", trace, "--report="}, c.args...)...).Results
				last := results[len(results)-1]
				nodes := last.NodeHours / (7 * 24)
				if nodes < 100 || last.Waited == 0 || last.Waited > results[0].Waited {
					b.Fatalf("got a mean of %.0f nodes in %+v", nodes, last)
				}
				b.ReportMetric(nodes, "nodes")
				b.ReportMetric(float64(last.Pods), "pods")
			}
		})
	}
}

// BenchmarkReplayOneToANode replays 12 hours of a Deployment with hostname anti-affinity, which grows from 300 pods to 660 and shrinks again.
func BenchmarkReplayOneToANode(b *testing.B) {
	const minutes = 12 * 60
	apart := `, affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}`
	cluster := group{name: "a", nodes: 1, max: 1000, cpu: "4", price: "1"}.String() + deployment("web", 1, cpu("500m")+apart)
	var trace strings.Builder
	trace.WriteString("time,web\n")
	for minute := range minutes + 1 {
		fmt.Fprintf(&trace, "%d,%d\n", 60*minute, 300+min(minute, minutes-minute))
	}
	for b.Loop() {
		if r := replayOf(b, cluster, trace.String(), "--sweep=")[0]; r.Pods != 360 || r.NodeHours < 480*12 || r.NodeHours > 500*12 {
			b.Fatalf("got %+v, want 360 new pods on a mean of a little over 480 nodes", r)
		}
	}
}
