package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/cloud"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

var renewalType = cloud.Exact("4", "16Gi")

func (s site) setProviderField(set *machinev1.MachineSet, field, value string) {
	s.Update(set, func() {
		raw, fields := &set.Spec.Template.Spec.ProviderSpec.Value.Raw, map[string]json.RawMessage{}
		s.Must(json.Unmarshal(*raw, &fields))
		fields[field] = fmt.Appendf(nil, "%q", value)
		var err error
		*raw, err = json.Marshal(fields)
		s.Must(err)
	})
}

// remaining names those of the nodes that still exist.
func (s site) remaining(nodes []corev1.Node) (names []string) {
	var now corev1.NodeList
	s.List(&now)
	for _, node := range now.Items {
		if slices.ContainsFunc(nodes, func(n corev1.Node) bool { return n.Name == node.Name }) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (s site) waitGone(nodes ...corev1.Node) {
	s.T.Helper()
	s.Eventually("the old nodes to go", func() error { return sandboxtest.Equal(fmt.Sprint(s.remaining(nodes)), "[]") })
}

func (s site) annotate(node *corev1.Node, key, value string) {
	s.Update(node, func() { metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value) })
}

func TestRenewal(t *testing.T) {
	t.Parallel()
	env := sandboxtest.Start(t, sandbox.Options{Parts: sandbox.Full, BootTime: 200 * time.Millisecond})
	env.Configure(`{renewal: {onDrift: true, unhealthyAfter: 1s}, scaleDown: {delayAfterAdd: 0s}, disruptionBudgets: [{nodes: 20}]}`)
	runSites(t, env, map[string]func(site){
		"bad-template": aTemplateThatDoesNotBoot,
		"called-off":   pendingPodsCallOffARemoval,
		"surge-undone": aSurgeIsUndoneWithItsDrain,
		"by-hand":      aMachineDeletedByHandIsNotHeldUp,
		"recreate":     aRecreateDeploymentIsEvicted,
		"to-zero":      aSurgeEndsWhenItsDeploymentIsScaledToZero,
		"refused":      aRefusedSurgeIsNotRepeated,
		"quota":        func(s site) { surgesTakeTurnsUnderAQuota(s, "1", 1) },
		"quota-apart":  func(s site) { surgesTakeTurnsUnderAQuota(s, "3", 2) },
		"job":          aRenewalWaitsForAJob,
		"unhealthy": func(s site) {
			aFailedNodeIsReplaced(s, func(name string) error { return s.Cloud.SetReady(s.Ctx, name, false) })
		},
		"interrupted": func(s site) {
			aFailedNodeIsReplaced(s, func(name string) error { return s.Cloud.Interrupt(s.Ctx, name) })
		},
	})
}

func aTemplateThatDoesNotBoot(s site) {
	group := s.group(sandbox.Group{Type: renewalType, Replicas: 3, Max: 10})
	s.Deployment("web", 3, s.pod("3"))
	s.WaitRunning("web", 3)
	s.Cloud.SetStock(group.Name, 3)
	s.setProviderField(group, "image", "broken")
	s.WaitResizes(group.Name, group.Name+" 3->4", group.Name+" 4->3")
	status := s.waitRecord(group, "the roll to stop", func(status *v1alpha1.NodeGroupStatus) bool {
		return meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionRenewing) && status.KeptByReason["CannotReplace"] == 3
	})
	s.expectText(meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionRenewing).Message, "out of stock")
	for _, write := range s.Writes() {
		if write.Resource == "pods/eviction" && write.Namespace == s.Namespace {
			s.T.Errorf("an old node was disturbed: %v", write)
		}
	}
	s.waitUnmarked()
}

func pendingPodsCallOffARemoval(s site) {
	group := s.group(sandbox.Group{Type: renewalType, Replicas: 1, Max: 5})
	node := &s.WaitNodes(group.Name, 1)[0]
	s.annotate(node, "delay-deletion.cluster-autoscaler.kubernetes.io/test", "true")
	s.Update(group, func() { group.Annotations["machine.openshift.io/autoscaling-options-scaledownunneededtime"] = "2s" })
	s.waitRecord(group, "the removal to wait", func(status *v1alpha1.NodeGroupStatus) bool {
		return len(status.Removals) == 1 && status.Removals[0].Step == v1alpha1.StepMarking
	})
	s.Deployment("web", 1, s.pod("3"))
	s.Must(sandboxtest.Equal(s.WaitRunning("web", 1)[0].Spec.NodeName, node.Name))
	s.Must(sandboxtest.Equal(len(s.Resizes(group.Name)), 0))
}

func aSurgeIsUndoneWithItsDrain(s site) {
	group := s.group(sandbox.Group{Type: renewalType, Replicas: 1, Max: 5})
	deployment := sandbox.Deployment(s.Namespace, "single", 1, s.pod("1"))
	deployment.Spec.MinReadySeconds = 500
	s.Create(deployment)
	pod, node := &s.WaitRunning("single", 1)[0], &s.WaitNodes(group.Name, 1)[0]
	s.annotate(node, v1alpha1.RenewAnnotation, "true")
	s.WaitRunning("single", 2)
	s.WaitEvent(pod, "Surge")

	s.annotate(node, v1alpha1.RenewAnnotation, "false")
	s.WaitRunning("single", 1)
	// The new node is left empty, and would rightly be steered away from.
	s.setMinimum(group, 2)
	s.waitUnmarked()
	var stray corev1.PodList
	s.List(&stray, client.InNamespace(s.Namespace), client.HasLabels{v1alpha1.SurgeLabel})
	s.Must(sandboxtest.Equal(len(stray.Items), 0))
}

func aMachineDeletedByHandIsNotHeldUp(s site) {
	group := s.group(sandbox.Group{Type: renewalType, Replicas: 1, Min: 1, Max: 5})
	s.Deployment("single", 1, s.pod("1"))
	s.guardOne("single")
	pod, node := &s.WaitRunning("single", 1)[0], s.WaitNodes(group.Name, 1)[0]
	s.Delete(&machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: group.Namespace, Name: node.Name}})
	s.WaitEvent(pod, "Surge")
	s.waitGone(node)
	s.WaitRunning("single", 1)
}

func aRecreateDeploymentIsEvicted(s site) {
	group := s.group(sandbox.Group{Type: renewalType, Replicas: 1, Min: 1, Max: 5})
	deployment := sandbox.Deployment(s.Namespace, "single", 1, s.pod("1"))
	deployment.Spec.Strategy.Type = "Recreate"
	s.Create(deployment)
	pod, node := &s.WaitRunning("single", 1)[0], &s.WaitNodes(group.Name, 1)[0]
	s.annotate(node, v1alpha1.RenewAnnotation, "true")
	s.expectText(s.WaitEvent(pod, "SurgeSkipped").Message, "Recreate")
	s.waitGone(*node)
	s.WaitResizes(group.Name, group.Name+" 1->2", group.Name+" 2->1")
}

func aFailedNodeIsReplaced(s site, fail func(node string) error) {
	group := s.group(sandbox.Group{Type: renewalType, Replicas: 1, Min: 1, Max: 5})
	s.Deployment("web", 2, s.pod("1"))
	s.WaitRunning("web", 2)
	node := s.WaitNodes(group.Name, 1)[0]
	// A node that fails before Headroom has seen it Ready passes for one that is still starting.
	s.waitRecord(group, "the node to be seen Ready", func(status *v1alpha1.NodeGroupStatus) bool { return status.Ready == 1 })
	s.Must(fail(node.Name))
	s.WaitResizes(group.Name, group.Name+" 1->2", group.Name+" 2->1")
	for _, pod := range s.WaitRunning("web", 2) {
		if pod.Spec.NodeName == node.Name {
			s.T.Errorf("pod %s is still on the failed node", pod.Name)
		}
	}
}
