package nodegroup_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/clusterapi"
	"headroom.dev/headroom/pkg/nodegroup/record"
)

// capiObject writes a MachineDeployment or MachineSet of cluster "prod" at either version.
func capiObject(version, kind, name, template string, replicas int, metadata string) string {
	group := "apiGroup: infra.example.com"
	if version == "v1beta1" {
		group = "apiVersion: infra.example.com/v1"
	}
	return fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/%s, kind: %s, metadata: {namespace: fleet, name: %s, %s}, spec: {clusterName: prod, replicas: %d, template: {
  metadata: {labels: {node-role.kubernetes.io/db: "", team: x}},
  spec: {failureDomain: zone-b, infrastructureRef: {%s, kind: CloudMachineTemplate, name: %s},
    taints: [{key: db, effect: NoSchedule, propagation: Always}, {key: once, effect: NoSchedule, propagation: OnInitialization}]}}}}`,
		version, kind, name, metadata, replicas, group, template)
}

const (
	bounded       = `labels: {tier: db}, annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "5", capacity.cluster-autoscaler.kubernetes.io/memory: 8Gi}`
	ownedByDB     = `ownerReferences: [{apiVersion: v, kind: MachineDeployment, name: db, uid: u}], ` + bounded
	infraTemplate = `{apiVersion: infra.example.com/v1, kind: CloudMachineTemplate, metadata: {namespace: fleet, name: one},
  spec: {template: {spec: {instanceType: big}}}, status: {capacity: {cpu: 8, memory: 32Gi, amd.com/gpu: "1"}, nodeInfo: {architecture: arm64}}}`
)

func TestClusterAPIDeployment(t *testing.T) {
	for _, version := range []string{"v1beta2", "v1beta1"} {
		t.Run(version, func(t *testing.T) {
			r := newRig(t)
			r.apply(capiObject(version, "MachineDeployment", "db", "one", 1, bounded))
			r.apply(capiObject(version, "MachineSet", "db-1", "one", 1, ownedByDB))
			equal(t, "the block before the template is known", reasonOf(r.group().NoScaleUp), nodegroup.ReasonUnknownShape)
			equal(t, "the kinds to watch", fmt.Sprint(r.builder.TemplateKinds()), "[CloudMachineTemplate.infra.example.com]")

			r.apply(infraTemplate)
			g := r.group()
			equal(t, "the group", g.Ref, nodegroup.Ref{APIVersion: "cluster.x-k8s.io/" + version, Kind: "MachineDeployment", Namespace: "fleet", Name: "db"})
			node := g.Template.Node
			r.wantResources(node.Status.Capacity, "cpu=8 memory=8Gi amd.com/gpu=1 pods=110")
			_, role := node.Labels["node-role.kubernetes.io/db"]
			equal(t, "the labels", fmt.Sprint(role, []string{node.Labels["team"], node.Labels[corev1.LabelTopologyZone], node.Labels[corev1.LabelArchStable], node.Labels[corev1.LabelInstanceTypeStable]}),
				"true [ zone-b arm64 big]")
			equal(t, "the taints", taintsOf(node), "db:NoSchedule")
			equal(t, "the block when settled", reasonOf(g.NoScaleDown), "")

			for _, step := range []struct{ manifest, block string }{
				{capiObject(version, "MachineDeployment", "db", "two", 1, bounded), nodegroup.ReasonRollout},
				{capiObject(version, "MachineSet", "db-2", "two", 1, ownedByDB), nodegroup.ReasonRollout},
				{capiObject(version, "MachineSet", "db-1", "one", 0, ownedByDB), ""},
				{capiObject(version, "MachineDeployment", "db", "two", 1, bounded[:len(bounded)-1]+`, cluster.x-k8s.io/paused: ""}`), nodegroup.ReasonPaused},
			} {
				r.apply(step.manifest)
				equal(t, "the block", reasonOf(r.group().NoScaleDown), step.block)
			}
		})
	}
}

func TestClusterAPIFailures(t *testing.T) {
	const failing = `{type: InfrastructureReady, status: "False", reason: InstanceProvisionFailed, message: no stock`
	for _, c := range []struct{ version, status, want string }{
		{"v1beta2", "conditions: [" + failing + "}]", "InstanceProvisionFailed: no stock"},
		{"v1beta2", "nodeRef: {name: node}, conditions: [" + failing + "}]", ""},
		{"v1beta2", `conditions: [{type: InfrastructureReady, status: "False", reason: InstanceProvisionStarted}]`, ""},
		{"v1beta2", `conditions: [{type: HealthCheckSucceeded, status: "False", reason: NodeStartupTimeout}]`, "NodeStartupTimeout"},
		{"v1beta2", "deprecated: {v1beta1: {failureMessage: gone}}", "gone"},
		{"v1beta1", "failureMessage: gone", "gone"},
		{"v1beta1", "conditions: [" + failing + ", severity: Error}]", "InstanceProvisionFailed: no stock"},
		{"v1beta1", "conditions: [" + failing + ", severity: Info}]", ""},
		{"v1beta1", "v1beta2: {conditions: [" + failing + "}]}", "InstanceProvisionFailed: no stock"},
	} {
		r := newRig(t)
		r.apply(capiObject(c.version, "MachineSet", "db", "one", 1, bounded))
		r.apply(fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/%s, kind: Machine, metadata: {namespace: fleet, name: m, creationTimestamp: "2026-03-01T12:00:00Z",
  labels: {cluster.x-k8s.io/set-name: db}}, status: {%s}}`, c.version, c.status))
		if m := r.group().Machines[0]; m.Error != c.want || (m.State == failed) != (c.want != "") {
			t.Errorf("%s %s gave %s %q, want %q", c.version, c.status, m.State, m.Error, c.want)
		}
	}
}

func TestANodeIsGivenTimeToLoseItsInitialTaints(t *testing.T) {
	r := newRig(t)
	r.apply(infraTemplate)
	r.apply(capiObject("v1beta2", "MachineSet", "db", "one", 1, bounded))
	join := func(name string) {
		r.apply(fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, metadata: {namespace: fleet, name: %[1]s, creationTimestamp: %[2]q,
  labels: {cluster.x-k8s.io/set-name: db}}, spec: {taints: [{key: once, effect: NoSchedule, propagation: OnInitialization}]}, status: {nodeRef: {name: %[1]s}}}`,
			name, r.in.Now.Format(time.RFC3339)))
		r.build()
		r.apply(`{apiVersion: v1, kind: Node, metadata: {name: ` + name + `}, spec: {taints: [{key: once, effect: NoSchedule}]},
  status: {allocatable: {cpu: 7, memory: 7Gi, amd.com/gpu: 1}, conditions: [{type: Ready, status: "True"}]}}`)
	}
	join("first")
	r.wantStates(booting)
	equal(t, "the taints", taintsOf(r.group().Template.Node), "db:NoSchedule")

	r.in.Now = r.result.Wake
	equal(t, "the taints if nothing removes it", taintsOf(r.group().Template.Node), "db:NoSchedule once:NoSchedule")
	join("second")
	r.wantStates(running, running)
}

func TestClusterAPIFilters(t *testing.T) {
	for text, want := range map[string]int{
		"clusterapi:namespace=fleet,clusterName=prod,tier=db": 1, "clusterapi:": 1, "namespace=other": 0, "clusterName=test": 0, "clusterName=prod,tier=web": 0,
	} {
		filter, err := clusterapi.ParseFilter(text)
		if err != nil {
			t.Fatal(err)
		}
		r := newRig(t)
		r.builder = nodegroup.NewBuilder(clusterapi.API{Filters: []clusterapi.Filter{{Namespace: "none"}, filter}})
		r.apply(capiObject("v1beta2", "MachineSet", "db", "one", 0, bounded))
		equal(t, "the groups for "+text, len(r.build().Groups), want)
	}
	if _, err := clusterapi.ParseFilter("prod"); err == nil {
		t.Error("a filter without = was accepted")
	}
}

func TestWithNoFilterTheNodesNameTheirCluster(t *testing.T) {
	for cluster, want := range map[string]int{"prod": 1, "test": 0} {
		r := newRig(t)
		r.apply(capiObject("v1beta2", "MachineSet", "db", "one", 0, bounded))
		r.apply(`{apiVersion: v1, kind: Node, metadata: {name: node, annotations: {cluster.x-k8s.io/cluster-namespace: fleet, cluster.x-k8s.io/cluster-name: ` + cluster + `}}}`)
		equal(t, "the groups of "+cluster, len(r.build().Groups), want)
	}
}

func TestOneClusterAPINodesTaintEarnsATrial(t *testing.T) {
	r := newRig(t)
	r.in.Offline = true
	r.apply(capiObject("v1beta2", "MachineDeployment", "db", "one", 1, bounded))
	r.apply(`{apiVersion: v1, kind: Node, metadata: {name: db-7f9c-x2k4p}, spec: {taints: [{key: odd, effect: NoSchedule}]}, status: {allocatable: {cpu: 2, memory: 4Gi}}}`)
	template := r.group().Template
	equal(t, "the taints", taintsOf(template.Node), "db:NoSchedule odd:NoSchedule")
	equal(t, "the trial's taints", taintsOf(template.Trial), "db:NoSchedule")
}

func TestAMachinePoolIsToldThatItIsNotAutoscaled(t *testing.T) {
	r := newRig(t)
	r.apply(capiObject("v1beta2", "MachinePool", "manual", "one", 1, ""))
	r.apply(capiObject("v1beta1", "MachinePool", "db", "one", 1, bounded))
	r.wantProblem("MachinePool/fleet/db: annotation cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size has no effect")
	equal(t, "the number of groups", len(r.result.Groups), 0)
}

func TestAClusterAPIMachineThatDoesNotGoTakesUpItsReplica(t *testing.T) {
	r := newRig(t)
	r.apply(capiObject("v1beta2", "MachineSet", "db", "one", 1, bounded))
	r.apply(fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, metadata: {namespace: fleet, name: m, deletionTimestamp: %q,
  labels: {cluster.x-k8s.io/set-name: db}}}`, r.in.Now.Format(time.RFC3339)))
	equal(t, "stuck at first", record.Count(r.group()).Stuck, 0)
	r.wantProblem("")
	r.in.Now = r.build().Wake
	equal(t, "stuck later", record.Count(r.group()).Stuck, 1)
	r.wantProblem("Machine m has been deleting for over 5m")
}

// capiMachine writes a Machine of a set that was created at the rig's first instant.
func capiMachine(set, status string) string {
	return fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, metadata: {namespace: fleet, name: m, creationTimestamp: "2026-03-01T12:00:00Z",
  labels: {cluster.x-k8s.io/set-name: %s}}, status: {%s}}`, set, status)
}

func TestARolloutWhoseMachinesDoNotJoinGetsNoMore(t *testing.T) {
	r := newRig(t)
	r.apply(infraTemplate)
	r.apply(strings.Replace(infraTemplate, "name: one", "name: old", 1))
	r.apply(capiObject("v1beta2", "MachineDeployment", "db", "one", 1, bounded))
	r.apply(capiObject("v1beta2", "MachineSet", "db-old", "old", 1, ownedByDB))
	r.apply(capiObject("v1beta2", "MachineSet", "db-new", "one", 1, ownedByDB))
	r.apply(capiMachine("db-new", ""))
	equal(t, "the block while it boots", reasonOf(r.group().NoScaleUp), "")
	r.in.Now = r.result.Wake
	equal(t, "the block once it has timed out", reasonOf(r.group().NoScaleUp), nodegroup.ReasonRollout)
	r.apply(capiObject("v1beta2", "MachineDeployment", "db", "old", 1, bounded))
	equal(t, "the block once the template is put back", reasonOf(r.group().NoScaleUp), "")
	r.apply(capiObject("v1beta2", "MachineDeployment", "db", "one", 1, bounded))
	r.apply(capiObject("v1beta2", "MachineSet", "db-old", "old", 0, ownedByDB))
	equal(t, "the block once it can be removed", reasonOf(r.group().NoScaleUp), "")
}

func TestAnErrorThatComesLateIsGivenItsTime(t *testing.T) {
	const condition = `conditions: [{type: InfrastructureReady, status: "False", lastTransitionTime: "2026-03-01T12:00:00Z", reason: %s}]`
	r := newRig(t)
	r.apply(capiObject("v1beta2", "MachineSet", "db", "one", 1, bounded))
	r.apply(capiMachine("db", fmt.Sprintf(condition, "InstanceProvisionStarted")))
	r.wantStates(booting)
	r.wait(3 * time.Minute)
	r.apply(capiMachine("db", fmt.Sprintf(condition, "InstanceProvisionFailed")))
	r.wantFailureAfter(2*time.Minute, "InstanceProvisionFailed")
}
