package e2e

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

func (s site) guardOne(app string) {
	s.Apply(fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %[1]s},
  spec: {minAvailable: 1, selector: {matchLabels: {app: %[1]s}}}}`, app))
}

func aSurgeEndsWhenItsDeploymentIsScaledToZero(s site) {
	group := s.group(sandbox.Group{Type: renewalType, Replicas: 1, Max: 5})
	deployment := sandbox.Deployment(s.Namespace, "single", 1, s.pod("1"))
	deployment.Spec.MinReadySeconds = 500
	s.Create(deployment)
	s.guardOne("single")
	s.WaitRunning("single", 1)
	node := &s.WaitNodes(group.Name, 1)[0]
	s.annotate(node, v1alpha1.RenewAnnotation, "true")
	s.WaitRunning("single", 2)
	s.Scale("single", 0)
	s.WaitRunning("single", 0)
	s.waitGone(*node)
}

// No cache shows that a LimitRange will refuse the successor, so only the surge itself finds out.
func aRefusedSurgeIsNotRepeated(s site) {
	group := s.group(sandbox.Group{Type: renewalType, Replicas: 1, Max: 5})
	s.Deployment("single", 1, s.pod("1"))
	pod, node := s.WaitRunning("single", 1)[0], &s.WaitNodes(group.Name, 1)[0]
	s.Apply(`{apiVersion: v1, kind: LimitRange, metadata: {name: large}, spec: {limits: [{type: Container, min: {cpu: 2}}]}}`)
	s.annotate(node, v1alpha1.RenewAnnotation, "true")
	s.waitKept(group, "DrainFailed", 1)
	kubectlPlugin{Env: s.Env, cache: s.T.TempDir()}.shows("status", "", "Node "+node.Name+" stays", "minimum cpu usage")
	s.Must(sandboxtest.Equal(s.WaitRunning("single", 1)[0].UID, pod.UID))
	s.WaitResizes(group.Name, group.Name+" 1->2")
}

// surgesTakeTurnsUnderAQuota has two single replicas, which share a node if they are small.
func surgesTakeTurnsUnderAQuota(s site, cpu string, nodes int) {
	group := s.group(sandbox.Group{Type: renewalType, Replicas: 1, Max: 5})
	for _, app := range []string{"first", "second"} {
		pod := s.pod(cpu)
		pod.Annotations = map[string]string{sandbox.StartupAnnotation: "2s"}
		s.Deployment(app, 1, pod)
		if nodes == 1 {
			s.guardOne(app)
		}
	}
	old := slices.Concat(s.WaitRunning("first", 1), s.WaitRunning("second", 1))
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "one-more"}, Spec: corev1.ResourceQuotaSpec{Hard: builders.Resources("pods", "3")}}
	s.Create(quota)
	s.Eventually("the quota to be counted", func() error {
		s.Get(quota)
		return sandboxtest.Equal(quota.Status.Used.Pods().Value(), 2)
	})
	due := s.WaitNodes(group.Name, nodes)
	for i := range due {
		s.annotate(&due[i], v1alpha1.RenewAnnotation, "true")
	}
	s.waitGone(due...)
	for _, pod := range old {
		s.WaitEvent(&pod, "Surge")
	}
}

func aRenewalWaitsForAJob(s site) {
	group := s.group(sandbox.Group{Type: renewalType, Replicas: 1, Max: 5})
	job := s.Job("etl", 3, s.pod("1"))
	s.WaitRunning("etl", 3)
	node := &s.WaitNodes(group.Name, 1)[0]
	s.annotate(node, v1alpha1.RenewAnnotation, "true")
	s.waitKept(group, "RunningJob", 1)
	s.Finish("etl")
	s.waitGone(*node)
	s.Eventually("the Job to succeed", func() error {
		s.Get(job)
		return sandboxtest.Equal([2]int32{job.Status.Succeeded, job.Status.Failed}, [2]int32{3, 0})
	})
}
