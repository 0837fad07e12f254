package cli

import (
	"regexp"
	"strings"
	"testing"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

func TestExplain(t *testing.T) {
	input := group{name: "a", nodes: 2, max: 2, cpu: "4"}.String() + group{name: "tiny", max: 5, cpu: "2"}.String() +
		replicas("big", cpu("4"), "a-0") + podTemplate(cpu("1")) + buffer("b", ofTemplate+"replicas: 5") + buffer("lost", "podTemplateRef: {name: x}, replicas: 1") +
		request("check-capacity", 50, "") +
		object("v1", "Pod", "bare", "spec: {nodeName: a-1, "+cpu("1")+"}") +
		object("v1", "Pod", "stuck", "spec: {"+cpu("4")+"}") +
		object("v1", "Pod", "refused", "spec: {priorityClassName: gone, "+cpu("1")+"}") +
		object("v1", "Pod", "till, namespace: shop", "spec: {nodeName: a-0, "+cpu("0")+"}") +
		deployment("api", 1, cpu("9")) +
		object("v1", "Pod", "gated", "spec: {schedulingGates: [{name: example.com/hold}], "+cpu("1")+"}")
	for subject, wants := range map[string][]string{
		"pod stuck":          {"Pod default/stuck: GroupAtMaximum", "MachineSet/default/a GroupAtMaximum", "MachineSet/default/tiny NeverFits", "a-1, a-0 it requests 4 cpu, and a-1 has 3 free", "Raise the group's maximum"},
		"po/bare":            {"on node a-1", "keeps its node from being removed", "Run the pod under a Deployment"},
		"pods default/gated": {"SchedulingGated", "example.com/hold"},
		"pod refused":        {"Pod default/refused: Invalid", "admission would refuse", "gone"},
		"node a-0":           {"Node a-0: NotUnderutilized", "2 of 0 to 2 machines", "utilizationThreshold"},
		"node a-1":           {"default/bare NotReplicated"},
		"buffer b":           {"Of 5 wanted, 3 are ready, 2 upcoming", "grows from 0 to 2"},
		"cb lost":            {"PodTemplateNotFound"},
		"request r":          {"ProvisioningRequest default/r: NoRoom", "best-effort-atomic-scale-up"},
	} {
		t.Run(subject, func(t *testing.T) {
			wantText(t, mustRun(t, input, append(strings.Fields("explain "+subject), offline...)...), wants...)
		})
	}
	for subject, want := range map[string]string{
		"pod absent":  "Pod default/absent was not found",
		"pod till":    "did you mean shop/till?",
		"pod api":     "did you mean default/api-planned-0?",
		"service web": "give one of pod, node, buffer, request",
		"pod":         "one name",
	} {
		_, stderr, status := run(t, input, append(strings.Fields("explain "+subject), offline...)...)
		if wantText(t, stderr, want); status == 0 {
			t.Errorf("explain %s succeeded", subject)
		}
	}
}

func TestExplainNodeKeepsToTheClustersOwnSettings(t *testing.T) {
	input := group{name: "a", nodes: 1, min: 1, max: 10, cpu: "4"}.String() + replicas("web", cpu("1"), "a-0")
	steered := strings.Replace(input, "status: {allocatable", "spec: {taints: [{key: "+v1alpha1.AvoidTaint+", effect: PreferNoSchedule}]}, status: {allocatable", 1)
	requested := strings.Replace(input, "name: a-0,", `name: a-0, annotations: {headroom.dev/renew: "true"},`, 1)
	for name, c := range map[string]struct{ input, want, wrong string }{
		"a node that is due": {requested, "has to join first", "mum of 1"},
		"a steered node":     {steered, "steers new pods away", "must be for"},
		"Replace is off":     {input, "policy to Replace", "offer cheaper"},
		"Replace is on":      {input + headroomConfig("consolidation: {policy: Replace}"), "offer cheaper", "policy to Replace"},
	} {
		got := mustRun(t, c.input, append(strings.Fields("explain node a-0"), offline...)...)
		if wantText(t, got, "has 1 of 1 to 10 machines", c.want); strings.Contains(got, c.wrong) {
			t.Errorf("%s: %q is in:\n%s", name, c.wrong, got)
		}
	}
}

func TestExplainSaysThatAPolicyIsRefused(t *testing.T) {
	input := group{name: "a", max: 2, cpu: "4"}.String() + podTemplate(cpu("1")) + buffer("b", ofTemplate+"replicas: 1") +
		policy(`schedules: [{cron: "0 88 * * *", duration: 1h, replicas: 8}]`)
	got := mustRun(t, input, append(strings.Fields("explain buffer b"), offline...)...)
	if wantText(t, got, `BufferPolicy p is not accepted: schedules[0]: cron "0 88 * * *"`); strings.Contains(got, "applies") {
		t.Errorf("the policy is said to apply:\n%s", got)
	}
	wantText(t, mustRun(t, input, append(strings.Fields("explain bufferpolicy p"), offline...)...), "BufferPolicy default/p: Invalid", "0 88", "What to change")
}

func TestExplainSaysWhyAWaitTargetAsksForWhatItDoes(t *testing.T) {
	input := group{name: "a", nodes: 1, max: 2, cpu: "4"}.String() + deployment("web", 1, cpu("1")) +
		buffer("b", "scalableRef: {apiGroup: apps, kind: Deployment, name: web}, replicas: 1") + policy(`waitTarget: {percent: "99", max: 9}`)
	for _, subject := range []string{"buffer b", "bufferpolicy p"} {
		got := mustRun(t, input, append(strings.Fields("explain "+subject), offline...)...)
		if wantText(t, got, "BufferPolicy p applies to buffer b", "wanted"); !regexp.MustCompile(`Its waitTarget asks for \d+: \w`).MatchString(got) {
			t.Errorf("the reason is missing from:\n%s", got)
		}
	}
}

func TestCompletionOffersTheKinds(t *testing.T) {
	if got := mustRun(t, "", "__complete", "explain", "b"); !strings.HasPrefix(got, "buffer\nbufferpolicy\n:") {
		t.Errorf("got %q", got)
	}
}
