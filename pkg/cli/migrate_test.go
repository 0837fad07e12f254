package cli

import (
	"fmt"
	"strings"
	"testing"
)

func placeholder(container string) string {
	return object("scheduling.k8s.io/v1", "PriorityClass", "low", "value: -1") +
		deployment("spare", 3, "priorityClassName: low, nodeSelector: {pool: web}, containers: [{name: c, resources: {requests: {cpu: 2}}, "+container+"}]")
}

func TestMigrateFindsIdlePodsOnly(t *testing.T) {
	for container, want := range map[string]bool{
		"image: registry.k8s.io/pause:3.10":                                            true,
		"image: rancher/mirrored-pause":                                                true,
		"image: busybox, command: [sleep, infinity]":                                   true,
		`image: ubi, command: [/bin/sh, -c], args: ["while true; do sleep 30; done"]`:  true,
		`image: ubi, command: [bash, -c, "trap 'exit 0' TERM; sleep infinity & wait"]`: true,
		"image: ubi, command: [tail, -f, /dev/null]":                                   true,
		"image: example.com/menopause-tracker":                                         false,
		"image: nginx":                                                                 false,
		`image: ubi, command: [sh, -c, "while true; do ./train; sleep 30; done"]`:      false,
	} {
		if got := mustRun(t, placeholder(container), "migrate", "-f", "-"); strings.Contains(got, "kind: CapacityBuffer") != want {
			t.Errorf("%s: want a buffer: %t, got\n%s", container, want, got)
		}
	}
	if got := mustRun(t, strings.Replace(placeholder("image: pause"), "value: -1", "value: 0", 1), "migrate", "-f", "-"); got != "" {
		t.Errorf("pods of priority 0 were converted:\n%s", got)
	}
}

func TestMigrateConvertsSizingRules(t *testing.T) {
	scaler := func(parameters string) string {
		return deployment("scaler", 1, fmt.Sprintf("containers: [{name: c, args: [--v, '2', --configmap, none, --target=deployment/spare, --nodelabels=pool=web, '--default-params=%s']}]", parameters))
	}
	node := object("v1", "Node", "one, labels: {pool: web}", "status: {capacity: {cpu: 8}}")
	for _, c := range []struct {
		input string
		wants []string
	}{
		{"", []string{"replicas: 3", "delete Deployment default/spare", "pool: web"}},
		{scaler(`{"linear":{"coresPerReplica":16,"min":2,"max":9}}`), []string{"max: 9 min: 2 nodeSelector: pool: web percent: 13", "Not exact: The autoscaler kept about 13%", "delete Deployment default/scaler"}},
		{scaler(`{"linear":{"nodesPerReplica":5}}`) + node, []string{"percent: 5", "mean of 8 cores"}},
		{scaler(`{"linear":{"nodesPerReplica":5}}`), []string{"replicas: 3", "is not converted"}},
		{scaler(`{"ladder":{"coresToReplicas":[[200,10],[1,1],[64,3]]}}`), []string{"max: 10 min: 1", "percent: 10", "ladder's steps"}},
		{scaler(`{"linear":`), []string{"replicas: 3", "is not converted"}},
		{object("autoscaling/v2", "HorizontalPodAutoscaler", "h", "spec: {maxReplicas: 9, scaleTargetRef: {kind: Deployment, name: spare}}"), []string{"kind: BufferPolicy", "scaleTargetRef"}},
		{object("batch/v1", "CronJob", `"night\nkind: x"`, `spec: {jobTemplate: {spec: {template: {spec: {containers: [{args: [scale, deploy/spare, --replicas=0]}]}}}}}`), []string{`CronJob default/night\nkind: x`}},
	} {
		got := mustRun(t, placeholder("image: pause")+c.input, "migrate", "-f", "-")
		wantText(t, got, c.wants...)
		// What it prints must be valid, and must resolve to a buffer.
		if _, stderr, status := run(t, got+group{name: "a", max: 1, cpu: "4"}.String(), "plan", "--offline", "-f", "-"); status != 0 || stderr != "" {
			t.Errorf("plan on\n%s\ngave status %d: %s", got, status, stderr)
		}
	}
}

func TestMigratedExampleKeepsItsRoom(t *testing.T) {
	for _, format := range []string{"yaml", "json"} {
		migrated := mustRun(t, "", "migrate", "-o", format, "-f", "../../manifests/examples/migrate")
		got := planOf(t, migrated+group{name: "a", nodes: 1, max: 1, cpu: "40"}.String()+replicas("web", cpu("30"), "a-0")).summary()
		if want := "CapacityBuffer placeholder 3=3+0+0 FitsReadyNodes"; len(got) != 1 || got[0] != want {
			t.Errorf("%s: got %q, want %q", format, got, want)
		}
	}
}
