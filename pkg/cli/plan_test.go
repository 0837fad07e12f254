package cli

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

var offline = []string{"--offline", "-f", "-", "--at", "2026-03-02T07:57:00Z"}

func planOf(t *testing.T, input string) planResult {
	t.Helper()
	return runJSON[planResult](t, input, append([]string{"plan"}, offline...)...)
}

// summary has a line for each scale-up and removal, and for each row of demand as wanted=ready+upcoming+unplaced.
func (r planResult) summary() (lines []string) {
	for _, up := range r.ScaleUps {
		lines = append(lines, fmt.Sprintf("%s %d->%d", path.Base(string(up.Group)), up.From, up.To))
	}
	for _, down := range r.Removals {
		lines = append(lines, fmt.Sprintf("remove %s evicting %d", down.Node, down.Evictions))
	}
	for _, d := range r.Demand {
		lines = append(lines, fmt.Sprintf("%s %s %d=%d+%d+%d %s", d.Kind, d.Name, d.Wanted, d.Ready, d.Upcoming, d.Unplaced, d.Reason))
	}
	return lines
}

const (
	ofTemplate = "podTemplateRef: {name: t}, "
	ofWeb      = "scalableRef: {apiGroup: apps, kind: Deployment, name: web}, "
)

func TestPlanSizesBuffers(t *testing.T) {
	pod := containers("cpu: 500m, memory: 1Gi")
	template := podTemplate(pod)
	quota := func(hard, used string) string {
		return object("v1", "ResourceQuota", "q", fmt.Sprintf("spec: {hard: {%[1]s}}, status: {hard: {%[1]s}, used: {%s}}", hard, used))
	}
	for name, c := range map[string]struct {
		input string
		want  []int
	}{
		"replicas":                   {template + buffer("b", ofTemplate+"replicas: 3"), []int{3}},
		"tightest limit":             {template + buffer("b", ofTemplate+"limits: {cpu: 4, memory: 6Gi}"), []int{6}},
		"limit caps replicas":        {template + buffer("b", ofTemplate+"replicas: 10, limits: {cpu: 2200m}"), []int{4}},
		"limit below one chunk":      {template + buffer("b", ofTemplate+"replicas: 5, limits: {cpu: 400m}"), []int{0}},
		"limit on another resource":  {template + buffer("b", ofTemplate+"replicas: 5, limits: {nvidia.com/gpu: 2}"), []int{5}},
		"requests default to limits": {podTemplate("containers: [{name: c, resources: {limits: {cpu: 2}}}]") + buffer("b", ofTemplate+"limits: {cpu: 7}"), []int{3}},
		"percentage rounds up":       {deployment("web", 10, pod) + buffer("b", ofWeb+"percentage: 25"), []int{3}},
		"small percentage":           {deployment("web", 3, pod) + buffer("b", ofWeb+"percentage: 10"), []int{1}},
		"larger of the two":          {deployment("web", 40, pod) + buffer("b", ofWeb+"percentage: 10, replicas: 2"), []int{4}},
		"empty workload":             {deployment("web", 0, pod) + buffer("b", ofWeb+"percentage: 50, limits: {cpu: 4}"), []int{0}},
		"spec, not the pods there":   {deployment("web", 20, pod) + replicas("web", pod, "", "") + buffer("b", ofWeb+"percentage: 50"), []int{10}},
		"limits cap a percentage":    {deployment("web", 50, pod) + buffer("b", ofWeb+"percentage: 20, replicas: 3, limits: {cpu: 3}"), []int{6}},
		"pod count quota":            {template + quota("pods: 12", "pods: 9") + buffer("b", ofTemplate+"replicas: 20"), []int{3}},
		"older buffer has quota first": {template + quota("requests.cpu: 4", "requests.cpu: 1") +
			buffer("a, creationTimestamp: 2026-02-01T00:00:00Z", ofTemplate+"replicas: 5") +
			buffer("b, creationTimestamp: 2026-01-01T00:00:00Z", ofTemplate+"replicas: 4"), []int{2, 4}},
		"LimitRange": {podTemplate("containers: [{name: c}]") + buffer("b", ofTemplate+"limits: {cpu: 9}") +
			object("v1", "LimitRange", "l", "spec: {limits: [{type: Container, default: {cpu: 2}}]}"), []int{4}},
		"custom workload": {workload("argoproj.io/v1alpha1", "Rollout", "web", "replicas: 8", pod) + replicas("web", pod, "") +
			buffer("b", "scalableRef: {apiGroup: argoproj.io, kind: Rollout, name: web}, percentage: 50"), []int{4}},
		"inside a schedule":  {template + buffer("b", ofTemplate+"replicas: 1") + policy(`schedules: [{cron: "0 7 * * 1-5", duration: 10h, replicas: 8}]`), []int{8}},
		"outside a schedule": {template + buffer("b", ofTemplate+"replicas: 1") + policy(`schedules: [{cron: "0 7 * * 0,6", duration: 10h, replicas: 8}]`), []int{1}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []int
			for _, d := range planOf(t, group{name: "a", max: 50, cpu: "8"}.String()+c.input).Demand {
				if d.Kind == "CapacityBuffer" {
					got = append(got, d.Upcoming)
				}
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestPlan(t *testing.T) {
	// small is nodes of 4 CPU that may not be removed.
	small := func(nodes, maximum int) string {
		return group{name: "a", nodes: nodes, min: nodes, max: maximum, cpu: "4"}.String()
	}
	zone := func(name string, nodes int) string {
		return group{name: name, nodes: nodes, min: nodes, max: 10, cpu: "4", zone: name}.String()
	}
	spread := "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]"
	two := group{name: "a", nodes: 2, min: 1, max: 2, cpu: "4"}.String() + replicas("big", cpu("3"), "a-0")
	eight := group{name: "a", nodes: 7, min: 7, max: 20, cpu: "8"}.String() + podTemplate(cpu("8")) +
		object("autoscaling.x-k8s.io/v1alpha1", "CapacityQuota", "q", "spec: {limits: {resources: {cpu: 64, nodes: 10}}}")
	stateful := func(spec string) string {
		return workload("apps/v1", "StatefulSet", "db", "replicas: 1, volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]", spec)
	}
	for name, c := range map[string]struct {
		input string
		want  []string
	}{
		"nothing to do": {small(1, 3), nil},
		"buffer":        {small(1, 5) + podTemplate(cpu("2")) + buffer("b", ofTemplate+"replicas: 5"), []string{"a 1->3", "CapacityBuffer b 5=2+3+0 WaitingForNodes"}},
		"chunk too large": {small(1, 5) + podTemplate(containers("memory: 100Gi")) + buffer("b", ofTemplate+"replicas: 2"),
			[]string{"CapacityBuffer b 2=0+0+2 NeverFits"}},
		"booting machines are not ready": {group{name: "a", nodes: 3, booting: 2, max: 5, cpu: "4"}.String() + podTemplate(cpu("2")) + buffer("b", ofTemplate+"replicas: 10"),
			[]string{"CapacityBuffer b 10=6+4+0 WaitingForNodes"}},
		"real pods come before a buffer": {small(5, 5) + podTemplate(cpu("2")) + buffer("b", ofTemplate+"replicas: 10") + deployment("web", 4, cpu("2")),
			[]string{"CapacityBuffer b 10=6+0+4 GroupAtMaximum", "Deployment web 4=4+0+0 FitsReadyNodes"}},
		"three zones in one pass": {zone("a", 1) + zone("b", 1) + zone("c", 1) + replicas("old", cpu("4"), "a-0", "b-0", "c-0") + deployment("web", 12, cpu("4")+", "+spread),
			[]string{"a 1->5", "b 1->5", "c 1->5", "Deployment web 12=0+12+0 WaitingForNodes"}},
		"a bad buffer hurts only itself": {small(1, 5) + podTemplate(cpu("2")) + buffer("b", ofTemplate+"replicas: 1") +
			buffer("huge", ofTemplate+"replicas: 2147483647") + buffer("lost", "podTemplateRef: {name: x}, replicas: 2"), []string{
			"CapacityBuffer b 1=1+0+0 FitsReadyNodes", "CapacityBuffer huge 2147483647=0+0+2147483647 TooManyPods", "CapacityBuffer lost 2=0+0+2 PodTemplateNotFound"}},
		"a huge Deployment stays a number": {small(1, 3) + deployment("web", 2147483647, cpu("2")) + deployment("tiny", 1, containers("memory: 1Gi")),
			[]string{"a 1->3", "Deployment tiny 1=1+0+0 FitsReadyNodes", "Deployment web 2147483647=2+4+2147483641 GroupAtMaximum"}},

		"check-capacity adds no node": {small(2, 9) + podTemplate(cpu("3")) + request("check-capacity", 3, ""), []string{"ProvisioningRequest r 3=2+0+1 NoRoom"}},
		"atomic request":              {small(1, 5) + podTemplate(cpu("2")) + request("best-effort-atomic-scale-up", 10, ""), []string{"a 1->5", "ProvisioningRequest r 10=2+8+0 WaitingForNodes"}},
		"atomic request, one node short": {small(1, 4) + podTemplate(cpu("2")) + request("best-effort-atomic-scale-up", 10, ""),
			[]string{"ProvisioningRequest r 10=2+0+8 GroupAtMaximum"}},
		"request of another class": {small(1, 4) + podTemplate(cpu("2")) + request("other", 10, ""), []string{"ProvisioningRequest r 0=0+0+0 NotServed"}},
		"quota trims a buffer":     {eight + buffer("b", ofTemplate+"replicas: 10"), []string{"a 7->8", "CapacityBuffer b 10=7+1+2 LimitReached"}},
		"quota refuses a request":  {eight + request("best-effort-atomic-scale-up", 10, ""), []string{"ProvisioningRequest r 10=7+0+3 LimitReached"}},
		"gang members are not bought twice": {small(1, 9) + object("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", "spec: {minMember: 4}") +
			object("batch/v1", "Job", "j", "spec: {parallelism: 4, template: {metadata: {labels: {scheduling.x-k8s.io/pod-group: g}}, spec: {"+cpu("4")+"}}}"),
			[]string{"a 1->4", "PodGroup g 4=1+3+0 WaitingForNodes"}},

		"pods count for a Deployment without its ReplicaSet": {small(1, 5) + deployment("web", 4, cpu("2")) + replicas("web", cpu("2"), "a-0", "a-0", ""),
			[]string{"a 1->2", "Deployment web 2=0+2+0 WaitingForNodes"}},
		"a Job runs what is left of it": {small(1, 5) + object("batch/v1", "Job", "j", "spec: {parallelism: 9, completions: 5, template: {spec: {"+cpu("1")+"}}}, status: {succeeded: 2}") +
			object("batch/v1", "Job", "held", "spec: {suspend: true, template: {spec: {"+cpu("1")+"}}}"), []string{"Job j 3=3+0+0 FitsReadyNodes"}},
		"DaemonSets take room on old and new nodes": {small(1, 5) + workload("apps/v1", "DaemonSet", "agent", "", cpu("1")) + deployment("web", 3, cpu("2")),
			[]string{"a 1->3", "Deployment web 3=1+2+0 WaitingForNodes"}},
		"a node with only capacity": {small(0, 5) + object("v1", "Node", "fixed", "status: {capacity: {cpu: 2, memory: 1Gi}}") + object("v1", "Pod", "p", "spec: {"+cpu("2")+"}"),
			[]string{"Pod p 1=1+0+0 FitsReadyNodes"}},
		"expendable pods": {small(0, 5) + object("scheduling.k8s.io/v1", "PriorityClass", "low", "value: -20") + deployment("web", 1, cpu("1")+", priorityClassName: low"),
			[]string{"Deployment web 1=0+0+1 BelowPriorityThreshold"}},
		"a missing PriorityClass": {small(0, 5) + deployment("web", 2, cpu("1")+", priorityClassName: low"), []string{"Deployment web 2=0+0+2 Invalid"}},
		"delays are over":         {small(0, 5) + headroomConfig("scaleUp: {newPodScaleUpDelay: 1h}") + deployment("web", 1, cpu("1")), []string{"a 0->1", "Deployment web 1=0+1+0 WaitingForNodes"}},
		"ClusterAutoscaler limits": {small(1, 9) + object("autoscaling.openshift.io/v1", "ClusterAutoscaler", "default", "spec: {resourceLimits: {maxNodesTotal: 2}}") + deployment("web", 3, cpu("4")),
			[]string{"a 1->2", "Deployment web 3=1+1+1 LimitReached"}},
		"storage that is not in the files": {small(1, 1) + stateful(cpu("1")), []string{"StatefulSet db 1=1+0+0 FitsReadyNodes"}},
		"a volume pins its zone": {zone("a", 0) + zone("b", 0) + zone("c", 0) + stateful(cpu("1")) + object("v1", "PersistentVolumeClaim", "data-db-0", "spec: {volumeName: v}") +
			object("v1", "PersistentVolume", "v", "spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]}]}}}"),
			[]string{"b 0->1", "StatefulSet db 1=0+1+0 WaitingForNodes"}},
		"an empty group is smaller than it claims": {group{name: "s", max: 3, cpu: "4", memory: "16Gi"}.String() + group{name: "l", max: 3, cpu: "8", memory: "32Gi"}.String() +
			deployment("web", 1, containers("memory: 15Gi")), []string{"l 0->1", "Deployment web 1=0+1+0 WaitingForNodes"}},
		"proportional headroom": {group{name: "a", nodes: 10, max: 20, cpu: "8"}.String() + replicas("web", cpu("8"), "a-0", "a-1", "a-2", "a-3", "a-4", "a-5", "a-6", "a-7", "a-8", "a-9") +
			podTemplate(cpu("2")) + buffer("b", ofTemplate+"replicas: 0") + policy("proportional: {percent: 20}"), []string{"a 10->12", "CapacityBuffer b 8=0+8+0 WaitingForNodes"}},

		"an empty node goes":                  {two, []string{"remove a-1 evicting 0"}},
		"an absent controller is not missing": {two + replicas("web", cpu("1"), "a-1"), []string{"remove a-1 evicting 1"}},
		"a budget with room": {two + replicas("web", cpu("500m"), "a-0", "a-1") + object("policy/v1", "PodDisruptionBudget", "web", "spec: {minAvailable: 50%, selector: {matchLabels: {app: web}}}"),
			[]string{"remove a-1 evicting 1"}},
		"a replacement": {group{name: "dear", nodes: 1, max: 1, cpu: "16", price: "1"}.String() + group{name: "cheap", max: 1, cpu: "4", price: "0.2"}.String() +
			replicas("web", cpu("1"), "dear-0") + headroomConfig("consolidation: {policy: Replace}"), []string{"cheap 0->1", "remove dear-0 evicting 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			result := planOf(t, c.input)
			if diff := cmp.Diff(c.want, result.summary()); diff != "" {
				t.Errorf("%s\n%+v", diff, result)
			}
			for _, d := range result.Demand {
				if d.Message == "" {
					t.Errorf("%s %s has no message", d.Kind, d.Name)
				}
			}
		})
	}
}

func TestPlanSaysWhyNodesStay(t *testing.T) {
	base := group{name: "a", nodes: 2, min: 1, max: 2, cpu: "4"}.String() + replicas("big", cpu("3"), "a-0")
	web := replicas("web", cpu("500m"), "a-0", "a-1")
	budget := func(rest string) string {
		return object("policy/v1", "PodDisruptionBudget", "web", "spec: {selector: {matchLabels: {app: web}}, "+rest)
	}
	// Editing what kubectl get saved leaves its status as it was.
	saved := func(spec string) string {
		return strings.Replace(budget(spec+"}, status: {expectedPods: 2, currentHealthy: 2, disruptionsAllowed: 1}"), "name: web", `name: web, resourceVersion: "7"`, 1)
	}
	for _, c := range []struct{ input, want string }{
		{web + budget("minAvailable: 2}"), "NotEnoughPdb"},
		{web + budget("maxUnavailable: 0}"), "NotEnoughPdb"},
		{web + budget("minAvailable: 1}, status: {expectedPods: 2, currentHealthy: 1, disruptionsAllowed: 0}"), "NotEnoughPdb"},
		{web + saved("minAvailable: 1") + saved("minAvailable: 2"), "NotEnoughPdb"},
		{object("v1", "Pod", "bare", "spec: {nodeName: a-1, "+cpu("1")+"}"), "NotReplicated"},
		{replicas("web", cpu("2"), "a-1"), "NoPlaceToMovePods"},
		{podTemplate(cpu("2")) + buffer("b", ofTemplate+"replicas: 1"), "HoldsSpareRoom"},
		{object("v1", "Node", "z, annotations: {machineconfiguration.openshift.io/state: Working}", "status: {capacity: {cpu: 1}}"), "NodeUpdateInProgress"},
		{headroomConfig("scaleDown: {enabled: false}"), "ScaleDownDisabled"},
	} {
		if kept := planOf(t, base+c.input).Kept; len(kept) < 2 || kept[1].Node != "a-1" || kept[1].Reason != c.want || kept[1].Message == "" {
			t.Errorf("%s\ngot %+v, want a-1 kept as %s", c.input, kept, c.want)
		}
	}
}

func TestPlanOutput(t *testing.T) {
	empty := mustRun(t, "# nothing yet", "plan", "--offline", "-f", "-", "-o", "json")
	wantText(t, empty, `"scaleUps": []`, `"removals": []`, `"kept": []`, `"demand": []`)

	input := group{name: "a", nodes: 1, max: 2, cpu: "4", price: "0.2"}.String() + deployment("web", 5, cpu("2")) +
		object("v1", "Pod", `"evil\e[2J"`, "spec: {nodeSelector: {a: \"\\e]0;x\\a\"}}")
	stdout, stderr, _ := run(t, input, append([]string{"plan"}, offline...)...)
	wantText(t, stdout, "MachineSet/default/a 1 2 +0.200", "Deployment default/web 5 2 2 1 GroupAtMaximum", `evil\x1b[2J`, "1 node to add, 0 to remove, 2 pods unplaced.")
	if strings.ContainsAny(stdout+stderr, "\x1b\a") {
		t.Errorf("an escape sequence came through:\n%q\n%q", stdout, stderr)
	}
}

func TestPlanWarnsOfWhatItAssumes(t *testing.T) {
	for input, want := range map[string]string{
		deployment("web", 1, cpu("1")):    "there is no node group",
		replicas("web", cpu("1"), "typo"): "standard input:1: Pod default/web-0 is on node typo, which is not in the files",
		group{name: "a", booting: 1, max: 2, cpu: "4"}.String() + object("v1", "Node", "other", "status: {capacity: {cpu: 4}}"): "its replicas count as booting",
		group{name: "a", max: 2, cpu: "four"}.String():                                                                "standard input:1: MachineSet",
		object("v1", "Pod", "p", "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}], "+cpu("1")+"}"): "taken to fit any node",
	} {
		_, stderr, status := run(t, input, append([]string{"plan"}, offline...)...)
		if wantText(t, stderr, want); status != 0 {
			t.Errorf("%s\ngot status %d", input, status)
		}
	}
}

func TestPlanSaysThatNoRolloutIsPlanned(t *testing.T) {
	dump := group{name: "a", nodes: 1, max: 9, cpu: "4"}.String() + replicas("web", cpu("1"), "a-0") +
		strings.Replace(deployment("web", 1, cpu("1")), "name: web", `name: web, resourceVersion: "7"`, 1)
	for manifest, want := range map[string]bool{
		deployment("web", 1, cpu("3")):                                                        true,
		deployment("web", 1, cpu("1")+", nodeSelector: {pool: new}"):                          true,
		deployment("web", 5, cpu("1000m")):                                                    false,
		deployment("web", 1, strings.Replace(cpu("1"), "name: c", "name: c, image: next", 1)): false,
	} {
		_, stderr, _ := run(t, manifest, "plan", "--offline", "-f", writeFile(t, "dump.yaml", dump), "-f", "-")
		if strings.Contains(stderr, "no rollout is planned") != want {
			t.Errorf("%s\nwant a warning: %t, got %q", manifest, want, stderr)
		}
	}
}

func TestPlanRefusesBadInput(t *testing.T) {
	for input, want := range map[string]string{
		buffer("b", ofTemplate+"percentage: 20"):    "in.yaml:1: CapacityBuffer default/b",
		buffer("b", ofTemplate+ofWeb+"replicas: 1"): "in.yaml:1: CapacityBuffer default/b",
		object("autoscaling.openshift.io/v1", "ClusterAutoscaler", "default", "spec: {maxNodeProvisionTime: soon}"): "in.yaml:1: ClusterAutoscaler",
	} {
		stdout, stderr, status := run(t, "", "plan", "--offline", "-f", writeFile(t, "in.yaml", input))
		if status == 0 || stdout != "" {
			t.Errorf("%s\ngot status %d and output %q", input, status, stdout)
		}
		wantText(t, stderr, want)
	}
}

func TestPlanWarnsOfWhatCannotBeMeant(t *testing.T) {
	for spec, want := range map[string]string{
		containers("memory: 500m"):            "memory: 500m, where m means thousandths of a byte: did you mean 500Mi?",
		containers("memory: 512"):             "which is 512 bytes",
		containers("cpu: 500Mi"):              "did you mean millicores",
		containers("cpu: 250"):                "which is 250 cores",
		"schedulerName: headrom, " + cpu("1"): "no scheduler named headrom",
		containers("cpu: 128, memory: 1.1Gi"): "",
		containers("cpu: 500m, memory: 500M"): "",
	} {
		_, stderr, _ := run(t, group{name: "a", max: 1, cpu: "4"}.String()+deployment("web", 1, spec), append([]string{"plan"}, offline...)...)
		if wantText(t, stderr, want); want == "" && stderr != "" {
			t.Errorf("%s: %s", spec, stderr)
		}
	}
}

func TestPlanEndsAStabilizationWindow(t *testing.T) {
	input := group{name: "a", max: 9, cpu: "4"}.String() + podTemplate(cpu("1")) + buffer("b", ofTemplate+"replicas: 1") +
		object("headroom.dev/v1alpha1", "BufferPolicy", "p", "spec: {bufferRef: {name: b}}, status: {peaks: [{source: buffer, replicas: 8}]}")
	if got := planOf(t, input).Demand[0].Wanted; got != 1 {
		t.Errorf("%d chunks are wanted", got)
	}
}

// BenchmarkPlanWithManyBudgets reads and plans a cluster with two pods under each PDB. The PDBs have no status.
// kubectl writes YAML in block style. Flow style, with one object to a line, takes longer to parse.
func BenchmarkPlanWithManyBudgets(b *testing.B) {
	for _, budgets := range []int{400, 4000} {
		nodes := budgets / 20
		var flow, block strings.Builder
		flow.WriteString(group{name: "a", nodes: nodes, max: nodes, cpu: "16"}.String())
		for i := range budgets {
			app := fmt.Sprint("app", i)
			flow.WriteString(replicas(app, cpu("100m"), fmt.Sprint("a-", i%nodes), fmt.Sprint("a-", (i+1)%nodes)))
			flow.WriteString(object("policy/v1", "PodDisruptionBudget", app, "spec: {minAvailable: 2, selector: {matchLabels: {app: "+app+"}}}"))
		}
		for document := range strings.SplitSeq(strings.TrimPrefix(flow.String(), "---\n"), "---\n") {
			// JSON is read as YAML here, so this takes any document.
			restyled, err := yaml.JSONToYAML([]byte(document))
			if err != nil {
				b.Fatal(err)
			}
			fmt.Fprintf(&block, "---\n%s", restyled)
		}
		for style, input := range map[string]string{"flow": flow.String(), "block": block.String()} {
			b.Run(fmt.Sprint("pdbs=", budgets, "/", style), func(b *testing.B) {
				for b.Loop() {
					wantText(b, mustRun(b, input, append([]string{"plan"}, offline...)...), "PodDisruptionBudget")
				}
			})
		}
	}
}
