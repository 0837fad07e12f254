package removal

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	eventrecord "k8s.io/client-go/tools/record"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/watch"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/workload"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

func loadBalancersKeepADrainingNode(r *rig) {
	machines := r.machines()
	name := machines[0].Node
	r.podsOn("web", name, 1)
	r.editView = func(view *View) { view.Drains[name] = plan.Drain{Node: name} }
	r.begin(plan.CauseUnderutilized, machines[0])
	r.runUntil(v1alpha1.StepDraining)
	r.Must(r.turn())
	if node := r.node(name); !nodestate.HasTaint(node, nodestate.DrainingTaint) || nodestate.HasTaint(node, nodestate.DeletionTaint) {
		r.T.Errorf("while its pod serves, the node has the taints %v", node.Spec.Taints)
	}
	r.editView = nil
	r.runUntil(v1alpha1.StepMarked)
	if node := r.node(name); !nodestate.HasTaint(node, nodestate.DeletionTaint) {
		r.T.Errorf("once it is drained, the node has the taints %v", node.Spec.Taints)
	}
}

// A pod may land on a node that was planned as empty, until every scheduler has seen the taint.
func loadBalancersKeepANodeUntilItIsSeenEmpty(r *rig) {
	machine := r.machines()[0]
	r.begin(plan.CauseEmpty, machine)
	r.runUntil(v1alpha1.StepDraining)
	if node := r.node(machine.Node); nodestate.HasTaint(node, nodestate.DeletionTaint) {
		r.T.Errorf("before its pods are read, the node has the taints %v", node.Spec.Taints)
	}
	r.runUntil(v1alpha1.StepMarked)
	if node := r.node(machine.Node); !nodestate.HasTaint(node, nodestate.DeletionTaint) {
		r.T.Errorf("once it is found empty, the node has the taints %v", node.Spec.Taints)
	}
}

// staleReplicaIsNoCover has a cache that goes on showing a replica which is gone.
func staleReplicaIsNoCover(r *rig) {
	machine := r.machines()[0]
	template := sandbox.Pod("100m", "64Mi")
	template.Spec.NodeName = machine.Node
	r.Deployment("web", 1, template)
	pod := &r.WaitRunning("web", 1)[0]
	lost := pod.DeepCopy()
	lost.Name, lost.UID = "lost", "lost"
	r.pacer.pods = cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	r.pacer.replicas = func(*corev1.Pod) (types.UID, int) { return "web", 2 }
	r.Must(errors.Join(r.pacer.pods.Add(pod), r.pacer.pods.Add(lost)))

	r.expectNoEviction(machine, errLastReady)
}

// staleJobHasNoRetry has a cache that has yet to show the Job's last retry used.
func staleJobHasNoRetry(r *rig) {
	machine := r.machines()[0]
	template := sandbox.Pod("100m", "64Mi")
	template.Spec.NodeName = machine.Node
	job := r.Job("etl", 1, template)
	r.WaitRunning("etl", 1)
	cached := job.DeepCopy()
	r.Update(job, func() { job.Spec.BackoffLimit = new(int32(0)) })
	r.Workloads.Owner = func(string, *metav1.OwnerReference) metav1.Object { return cached }

	r.expectNoEviction(machine, errNoRetryLeft)
}

// interruptedJobKeepsItsLastChance has three pods and two retries.
func interruptedJobKeepsItsLastChance(r *rig) {
	machine := r.machines()[0]
	template := sandbox.Pod("100m", "64Mi")
	template.Spec.NodeName = machine.Node
	job := r.Job("etl", 3, template)
	r.WaitRunning("etl", 3)
	r.Update(job, func() { job.Spec.BackoffLimit = new(int32(2)) })
	r.Workloads.Owner = func(string, *metav1.OwnerReference) metav1.Object { return job }
	var evictions atomic.Int32
	r.beforeWrite = func(request *http.Request) error {
		if strings.HasSuffix(request.URL.Path, "/eviction") {
			evictions.Add(1)
		}
		return nil
	}

	r.begin(plan.CauseInterrupted, machine)
	r.runUntil(v1alpha1.StepDraining)
	for range 3 {
		r.Must(r.turn())
	}
	r.Must(sandboxtest.Equal(evictions.Load(), 2))
}

// unseenPodStays has a cache that does not show a pod which landed just before the taint.
func unseenPodStays(r *rig) {
	machine := r.machines()[0]
	r.podsOn("late", machine.Node, 1)
	r.editView = func(view *View) { clear(view.Seen) }
	r.expectNoEviction(machine, errUnseen)
}

func (r *rig) expectNoEviction(machine nodegroup.LiveMachine, why error) {
	r.begin(plan.CauseUnderutilized, machine)
	r.runUntil(v1alpha1.StepDraining)
	r.Must(r.turn())
	if last := r.removals()[0].LastEviction; last != nil {
		r.T.Fatalf("a pod was evicted at %v", last)
	}
	r.clock.jump(drainTimeout)
	r.runToEnd()
	r.expectRollback(why.Error())
}

// changedSettingsStopEvictions goes on showing a View from before the change, as a slow pass would.
func changedSettingsStopEvictions(r *rig) {
	machines := r.machines()
	r.podsOn("web", machines[0].Node, 2)
	settings := &v1alpha1.HeadroomConfig{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	r.Must(r.Env.Client.Create(r.Ctx, settings))
	seen := Source{v1alpha1.GroupVersion.WithKind("HeadroomConfig"), settings.Name, settings.UID, settings.Generation}
	r.editView = func(view *View) { view.Sources = []Source{seen} }
	r.begin(plan.CauseUnderutilized, machines[0])
	r.runUntil(v1alpha1.StepDraining)

	r.Update(settings, func() { settings.Spec.ScaleDown = &v1alpha1.ScaleDownConfig{Enabled: new(false)} })
	r.begin(plan.CauseEmpty, machines[1])
	for range 3 {
		r.Must(r.turn())
	}
	if pods := r.AppPods("web"); len(pods) != 2 || pods[0].DeletionTimestamp != nil || pods[1].DeletionTimestamp != nil {
		r.T.Error("a pod was evicted")
	}
	if nodestate.Closed(r.node(machines[1].Node)) {
		r.T.Error("another node was closed")
	}

	seen.Generation = settings.Generation
	r.runToEnd()
	r.expectGone(machines...)
}

// surging drains the node of a single replica until its surge has begun. This cluster has no scheduler, so the
// template names the node, and a quota keeps the successor from being created.
func (r *rig) surging() (*appsv1.Deployment, *corev1.Pod) {
	machine := r.machines()[0]
	template := sandbox.Pod("100m", "64Mi")
	template.Spec.NodeName = machine.Node
	deployment := r.Deployment("single", 1, template)
	pod := &r.WaitRunning("single", 1)[0]
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "one"}, Spec: corev1.ResourceQuotaSpec{Hard: builders.Resources("pods", "1")}}
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "single"}, Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(1)), Selector: builders.App("single"),
	}}
	r.Create(quota)
	r.Create(budget)
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: quota.Spec.Hard}
	r.Eventually("the quota to be full", func() error {
		quota.ResourceVersion = ""
		return r.Env.Client.Status().Update(r.Ctx, quota)
	})

	factory := informers.NewSharedInformerFactoryWithOptions(r.Kube, 0, informers.WithNamespace(pod.Namespace))
	r.Workloads, r.Events = workload.Objects{Owner: watch.NewOwners(factory).Owner}, &eventrecord.FakeRecorder{}
	r.Remover.Pods = factory.Core().V1().Pods().Informer().GetIndexer()
	factory.Start(r.Ctx.Done())
	factory.WaitForCacheSync(r.Ctx.Done())

	r.begin(plan.CauseUnderutilized, machine)
	r.Eventually("the surge to begin", func() error {
		err := r.turn()
		r.Get(pod)
		return errors.Join(err, sandboxtest.Equal(Surging(pod), true))
	})
	return deployment, pod
}

func scaledToZeroInMidSurge(r *rig) {
	machines := r.machines()
	deployment, _ := r.surging()
	r.Update(deployment, func() { deployment.Spec.Replicas = new(int32(0)) })
	r.runToEnd()
	r.expectGone(machines[0])
	r.WaitRunning("single", 0)
}

func successorIsRefused(r *rig) {
	machines := r.machines()
	_, pod := r.surging()
	r.Eventually("the refusal", func() error {
		return sandboxtest.Equal(errors.Is(r.whyNoSuccessor(r.Ctx, pod), errSuccessorRefused), true)
	})
	r.clock.jump(refusalTimeout)
	r.runToEnd()
	r.expect(2, machines)
	r.expectRollback("exceeded quota")
	if r.Get(pod); Surging(pod) || pod.DeletionTimestamp != nil {
		r.T.Errorf("the pod is not back in its ReplicaSet: %+v", pod.ObjectMeta)
	}
	if failed := nodestate.LastFailedDrain(r.node(machines[0].Node)); !strings.Contains(failed.Why, "exceeded quota") || !failed.Until.After(r.clock.Now()) {
		r.T.Errorf("nothing keeps the drain from being repeated: %+v", failed)
	}
}

func protectedExpendablePodLands(r *rig) {
	machines := r.machines()
	r.editView = func(view *View) {
		view.Settings.ExpendableBelow = 1
		view.Blocker = func(*corev1.Pod, plan.Cause) string { return "it asks to stay" }
	}
	r.begin(plan.CauseEmpty, machines[0])
	r.runUntil(v1alpha1.StepDraining)
	r.podsOn("late", machines[0].Node, 1)
	r.runToEnd()
	r.expect(2, machines)
	r.expectRollback("it asks to stay")
}
