package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

func TestSteering(t *testing.T) {
	t.Parallel()
	env := sandboxtest.Start(t, sandbox.Options{Parts: sandbox.Full, BootTime: 200 * time.Millisecond})
	env.Configure(`{scaleDown: {unneededTime: 1s, delayAfterAdd: 0s, utilizationThreshold: "0.2"}}`)
	runSites(t, env, map[string]func(site){"scale-in": steerByScaleIn, "return": steerUntilDemandReturns})
	t.Run("handover", func(t *testing.T) { steerAfterAHandover(siteIn(t, env, "handover")) })
	t.Run("disabled", func(t *testing.T) {
		s := siteIn(t, env, "disabled")
		_, pods := s.steered()
		s.Update(&pods[0], func() { metav1.SetMetaDataAnnotation(&pods[0].ObjectMeta, corev1.PodDeletionCost, "7") })
		s.Configure(`{scaleDown: {steering: Disabled, utilizationThreshold: "0.2"}}`)
		s.waitUnmarked()
		s.Eventually("the owner's cost alone to be left", func() error {
			var left []string
			for _, pod := range s.AppPods("web") {
				if len(pod.Annotations) > 0 {
					left = append(left, fmt.Sprint(pod.Annotations))
				}
			}
			return sandboxtest.Equal(fmt.Sprint(left), "[map["+corev1.PodDeletionCost+":7]]")
		})
	})
}

// steered runs twelve pods on three nodes that take seven each. It returns the node that is to go, and its pods.
func (s site) steered() (node string, pods []corev1.Pod) {
	set := s.group(sandbox.Group{Replicas: 3, Min: 3, Max: 3})
	s.Deployment("web", 12, s.pod("500m"))
	s.WaitRunning("web", 12)
	s.setMinimum(set, 0)
	s.Eventually("one node to be avoided, and its pods to be the first to go", func() error {
		avoided := lists.Filter(s.WaitNodes(set.Name, 3), func(n corev1.Node) bool { return nodestate.HasTaint(&n, v1alpha1.AvoidTaint) })
		if len(avoided) != 1 {
			return fmt.Errorf("%d nodes are avoided", len(avoided))
		}
		node, pods = avoided[0].Name, nil
		for _, pod := range s.AppPods("web") {
			if costed := pod.Annotations[corev1.PodDeletionCost] != ""; costed != (pod.Spec.NodeName == node) {
				return fmt.Errorf("pod %s on %s has the annotations %v", pod.Name, pod.Spec.NodeName, pod.Annotations)
			} else if costed {
				pods = append(pods, pod)
			}
		}
		return nil
	})
	return node, pods
}

func steerByScaleIn(s site) {
	node, pods := s.steered()
	before := s.AppPods("web")
	s.Scale("web", int32(12-len(pods)))
	s.waitGone(corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}})
	for _, pod := range s.WaitRunning("web", 12-len(pods)) {
		if !slices.ContainsFunc(before, func(old corev1.Pod) bool { return old.UID == pod.UID }) {
			s.T.Errorf("pod %s is new, so one was evicted", pod.Name)
		}
	}
}

// The ConfigMap is stored, so later releases must read it as it is written here.
func steerAfterAHandover(s site) {
	set := s.group(sandbox.Group{Replicas: 2, Min: 2, Max: 2})
	s.WaitNodes(set.Name, 2)
	s.Deployment("web", 2, s.pod("100m"))
	pods := s.WaitRunning("web", 2)
	s.StopDaemon(sandbox.Scheduler)
	twice := fmt.Sprintf(`{"last":%[1]q,"earlier":%[1]q}`, time.Now().UTC().Format(time.RFC3339))
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.MachineNamespace, Name: "headroom-handover"}}
	s.Must(client.IgnoreNotFound(s.Client.Delete(s.Ctx, stored)))
	stored.Data = map[string]string{"handover.json": fmt.Sprintf(
		`{"changing":true,"moved":{%q:%[3]s,%[2]q:%[3]s,"expired":{"last":"2020-01-01T00:00:00Z"}}}`, pods[0].UID, pods[1].UID, twice)}
	s.Create(stored)
	s.StartDaemon(sandbox.Scheduler)
	s.setMinimum(set, 1)
	s.waitKept(set, plan.KeptMovedTwice, 2)
	explained, err := kubectlPlugin{Env: s.Env, cache: s.T.TempDir()}.run("explain node "+pods[0].Spec.NodeName, "")
	s.Must(err)
	s.expectText(explained, "has been moved twice")
	s.Eventually("the moves of the last day alone to be stored", func() error {
		s.Get(stored)
		text := stored.Data["handover.json"]
		return sandboxtest.Equal(strings.Count(text, twice) == 2 && !strings.Contains(text, "expired"), true)
	})
}

func steerUntilDemandReturns(s site) {
	s.steered()
	s.Scale("web", 20)
	s.WaitRunning("web", 20)
	s.waitUnmarked()
	s.Eventually("the costs to be taken off", func() error {
		return sandboxtest.Equal(len(lists.Filter(s.AppPods("web"), func(pod corev1.Pod) bool { return len(pod.Annotations) > 0 })), 0)
	})
}
