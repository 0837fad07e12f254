package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// run runs the plugin with the input on standard input.
func run(t testing.TB, input string, args ...string) (stdout, stderr string, status int) {
	var out, errOut bytes.Buffer
	status = Run(t.Context(), append([]string{"kubectl-headroom"}, args...), genericiooptions.IOStreams{In: strings.NewReader(input), Out: &out, ErrOut: &errOut})
	return out.String(), errOut.String(), status
}

func mustRun(t testing.TB, input string, args ...string) string {
	t.Helper()
	stdout, stderr, status := run(t, input, args...)
	if status != 0 {
		t.Fatalf("exit status %d: %s", status, stderr)
	}
	return stdout
}

func runJSON[T any](t testing.TB, input string, args ...string) (result T) {
	t.Helper()
	if err := json.Unmarshal([]byte(mustRun(t, input, append(args, "-o", "json")...)), &result); err != nil {
		t.Fatal(err)
	}
	return result
}

func wantText(t testing.TB, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(got), " "), want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// The functions below write manifests as people sketch them. Each returns whole YAML documents, and
// takes further fields in flow style.

func object(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}\n", apiVersion, kind, metadata, rest)
}

// group is a MachineSet whose nodes are named <name>-<i> and have all of their size free.
type group struct {
	name            string
	nodes, min, max int
	// booting is how many more replicas there are than nodes.
	booting                  int
	cpu, memory, zone, price string
}

func (g group) String() string {
	if g.memory == "" {
		g.memory = "64Gi"
	}
	annotations := fmt.Sprintf(`machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "%d", machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "%d",
  capacity.cluster-autoscaler.kubernetes.io/cpu: "%s", capacity.cluster-autoscaler.kubernetes.io/memory: "%s"`, g.min, g.max, g.cpu, g.memory)
	if g.price != "" {
		annotations += fmt.Sprintf(`, headroom.dev/price-per-hour: "%s"`, g.price)
	}
	labels := ""
	if g.zone != "" {
		labels = "topology.kubernetes.io/zone: " + g.zone
	}
	out := object("machine.openshift.io/v1beta1", "MachineSet", g.name+", annotations: {"+annotations+"}",
		fmt.Sprintf("spec: {replicas: %d, template: {spec: {metadata: {labels: {%s}}}}}", g.nodes+g.booting, labels))
	for i := range g.nodes {
		out += object("v1", "Node", fmt.Sprintf("%s-%d, labels: {%s}", g.name, i, labels), fmt.Sprintf("status: {allocatable: {cpu: %s, memory: %s}}", g.cpu, g.memory))
	}
	return out
}

func containers(requests string) string {
	return "containers: [{name: c, resources: {requests: {" + requests + "}}}]"
}

func cpu(amount string) string { return containers("cpu: " + amount) }

func podTemplate(spec string) string {
	return object("v1", "PodTemplate", "t", "template: {spec: {"+spec+"}}")
}

func buffer(name, spec string) string {
	return object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", name, "spec: {"+spec+"}")
}

func policy(spec string) string {
	return object("headroom.dev/v1alpha1", "BufferPolicy", "p", "spec: {bufferRef: {name: b}, "+spec+"}")
}

func request(class string, count int, spec string) string {
	return object("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "r",
		fmt.Sprintf("spec: {provisioningClassName: %s.autoscaling.x-k8s.io, podSets: [{count: %d, podTemplateRef: {name: t}}], %s}", class, count, spec))
}

func headroomConfig(spec string) string {
	return object("headroom.dev/v1alpha1", "HeadroomConfig", "default", "spec: {"+spec+"}")
}

func workload(apiVersion, kind, name, spec, pod string) string {
	return object(apiVersion, kind, name, fmt.Sprintf("spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {%s}}, %s}", name, pod, spec))
}

func deployment(name string, replicas int, pod string) string {
	return workload("apps/v1", "Deployment", name, fmt.Sprint("replicas: ", replicas), pod)
}

// replicas are pods of a ReplicaSet that is not in the files, one on each node given.
func replicas(app, spec string, nodes ...string) (out string) {
	for i, node := range nodes {
		out += object("v1", "Pod",
			fmt.Sprintf("%[1]s-%[2]d, labels: {app: %[1]s}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: %[1]s-5d8, controller: true}]", app, i),
			fmt.Sprintf("spec: {nodeName: %q, %s}", node, spec))
	}
	return out
}
