package removal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/workload"
)

// surgeReview is how often all pods are searched for a surge to start or undo outside a removal.
const surgeReview = 15 * time.Second

var (
	errSuccessorNotReady = errors.New("its successor is not Ready yet")
	errSuccessorRefused  = errors.New("its successor cannot be created")
	errQuotaInUse        = errors.New("another pod's successor has the quota that its pods' successors need")
	errPredecessor       = errors.New("its predecessor has not gone yet")
)

// move takes a pod's next step off its node, or returns what that is waiting for.
func (s *groupSync) move(ctx context.Context, pod *corev1.Pod, cause plan.Cause) error {
	if workload.SurgeBegun(pod) {
		return s.endSurge(ctx, pod)
	}
	replica := s.describe(s.View, pod)
	if replica.CanSurge() {
		if err := s.checkSettings(ctx); err != nil {
			return err
		}
		if err := s.checkDestinations(ctx, pod); err != nil {
			return err
		}
		return s.startSurge(ctx, pod, replica)
	}
	err := s.evictInTurn(ctx, pod, cause)
	if err == nil && replica.Single {
		s.Events.Event(pod, corev1.EventTypeWarning, "SurgeSkipped", "evicted before its successor started, because "+replica.Unsafe)
	}
	return err
}

func (s *groupSync) evictInTurn(ctx context.Context, pod *corev1.Pod, cause plan.Cause) error {
	job, spared := s.Workloads.Describe(pod).Job, !workload.SafeToEvict(pod)
	how := pace{
		oneByOne: len(s.budgets().Matching(pod.Namespace, pod.Labels)) == 0,
		keepOne:  spared && !cause.Renews() && s.Settings.Drain.SingleReplicas != v1alpha1.SingleReplicasEvict,
	}
	return s.pacer.evict(pod, how, s.Clock.Now(), func(serving []*corev1.Pod) error {
		if len(serving) > 0 {
			if err := s.confirmServing(ctx, serving); err != nil {
				return err
			}
		}
		if err := s.checkDestinations(ctx, pod); err != nil {
			return err
		}
		// The pods of an unhealthy node are lost already. Those of an interrupted one may yet end in time.
		if job != nil && spared && cause != plan.CauseUnhealthy && !s.Overdue.Has(pod.Spec.NodeName) {
			return s.evictJobPod(ctx, job, pod)
		}
		return s.evict(ctx, pod)
	})
}

// takesTurn reports whether the pod lacks the quota for its surge only while another pod has its successor. The
// cache may not yet show that of its neighbours, which were just read.
func (s *groupSync) takesTurn(pod *corev1.Pod, neighbours []*corev1.Pod) bool {
	surging := func(other *corev1.Pod) bool { return other.Namespace == pod.Namespace && workload.SurgeBegun(other) }
	return !workload.SurgeBegun(pod) && s.describe(s.View, pod).OverQuota &&
		(slices.ContainsFunc(neighbours, surging) || slices.ContainsFunc(podsIn(s.Pods, pod.Namespace), surging))
}

func podsIn(pods cache.Indexer, namespace string) (found []*corev1.Pod) {
	objs, _ := pods.ByIndex(cache.NamespaceIndex, namespace) // It fails only for an index that does not exist.
	for _, obj := range objs {
		if pod, ok := obj.(*corev1.Pod); ok {
			found = append(found, pod)
		}
	}
	return found
}

// endSurge evicts a pod once its Deployment has all its replicas without it.
func (s *groupSync) endSurge(ctx context.Context, pod *corev1.Pod) error {
	deployment := s.Workloads.DeploymentOf(pod)
	if deployment == nil {
		return s.evict(ctx, pod)
	}
	wanted := int(ptr.Deref(deployment.Spec.Replicas, 1))
	if wanted == 0 {
		return s.deleteUnwanted(ctx, pod)
	}
	successors := slices.DeleteFunc(s.siblings(pod, deployment), workload.SurgeBegun)
	if len(successors) < wanted {
		return s.whyNoSuccessor(ctx, pod)
	}
	available := lists.Filter(successors, func(other *corev1.Pod) bool {
		return podutil.IsPodAvailable(other, deployment.Spec.MinReadySeconds, metav1.NewTime(s.Clock.Now()))
	})
	if len(available) < wanted {
		return errSuccessorNotReady
	}
	if err := s.confirmServing(ctx, available); err != nil {
		return err
	}
	return s.evict(ctx, pod)
}

// deleteUnwanted does what the pod's ReplicaSet would have done when its Deployment was scaled to zero. That asks
// no PodDisruptionBudget, and one that wants a pod available would never allow an eviction.
func (r *Remover) deleteUnwanted(ctx context.Context, pod *corev1.Pod) error {
	return client.IgnoreNotFound(r.Client.Delete(ctx, pod.DeepCopy(), client.Preconditions{UID: &pod.UID}))
}

func (r *Remover) whyNoSuccessor(ctx context.Context, pod *corev1.Pod) error {
	var set appsv1.ReplicaSet
	err := r.Client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: pod.Annotations[v1alpha1.SurgeAnnotation]}, &set)
	for _, c := range set.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue {
			return fmt.Errorf("%w: %s", errSuccessorRefused, c.Message)
		}
	}
	return cmp.Or(client.IgnoreNotFound(err), errSuccessorNotReady)
}

// unwanted reports whether the pod is in mid-surge, and its Deployment has been scaled to zero.
func (r *Remover) unwanted(pod *corev1.Pod) bool {
	if !Surging(pod) {
		return false
	}
	deployment := r.Workloads.DeploymentOf(pod)
	return deployment != nil && ptr.Deref(deployment.Spec.Replicas, 1) == 0
}

// describe returns the zero Replica for a pod that is not to be surged in any case.
func (r *Remover) describe(view *View, pod *corev1.Pod) workload.Replica {
	// A pod that is not Ready has nothing to lose.
	if view.Settings.Drain.SingleReplicas != v1alpha1.SingleReplicasSurge || !podutil.IsPodReady(pod) {
		return workload.Replica{}
	}
	return r.Workloads.Describe(pod)
}

func (r *Remover) startSurge(ctx context.Context, pod *corev1.Pod, replica workload.Replica) error {
	if replica.Single && slices.ContainsFunc(r.siblings(pod, replica.Deployment), workload.SurgeBegun) {
		return errPredecessor
	}
	err := StartSurge(ctx, r.Client, pod, replica.Deployment)
	if err == nil {
		r.Events.Event(pod, corev1.EventTypeNormal, "Surge", "starting a successor, which is to be Ready before this pod is evicted")
	}
	return err
}

// siblings returns the Deployment's other pods that are not terminating.
func (r *Remover) siblings(pod *corev1.Pod, deployment *appsv1.Deployment) []*corev1.Pod {
	return lists.Filter(podsIn(r.Pods, pod.Namespace), func(other *corev1.Pod) bool {
		owner := r.Workloads.DeploymentOf(other)
		return other.UID != pod.UID && other.DeletionTimestamp == nil && owner != nil && owner.UID == deployment.UID
	})
}

// undoSurges is for a node that stays after all.
func (r *Remover) undoSurges(ctx context.Context, name string) error {
	evicted, err := UndoSurges(ctx, r.Client, r.Backends, name)
	for _, pod := range evicted {
		r.Reporter.Evicted(pod, nil)
	}
	return err
}

// reviewSurges looks after the pods on nodes that no removal is draining.
func (r *Remover) reviewSurges(ctx context.Context) {
	view := r.view.Load()
	if view == nil {
		return
	}
	deleting, acting := view.deletingNodes(), r.Acting()
	for _, obj := range r.Pods.List() {
		pod, ok := obj.(*corev1.Pod)
		var err error
		switch {
		case !ok:
		case acting && r.unwanted(pod):
			err = r.deleteUnwanted(ctx, pod)
		case deleting.Has(pod.Spec.NodeName):
			err = r.surgeForMachineController(ctx, view, pod)
		case Surging(pod) && !r.Records.Leaving(pod.Spec.NodeName):
			// Its removal was lost, as with a deleted NodeGroup, or its rollback failed.
			err = r.undoSurges(ctx, pod.Spec.NodeName)
		}
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot start or undo a surge", "pod", klog.KObj(pod))
		}
	}
}

// surgeForMachineController helps the drain of a Machine that someone else has deleted. A single
// replica's PodDisruptionBudget would hold that up for ever.
func (r *Remover) surgeForMachineController(ctx context.Context, view *View, cached *corev1.Pod) error {
	if workload.SurgeBegun(cached) || cached.DeletionTimestamp != nil || !r.describe(view, cached).Single || view.Abandon != "" || !r.Acting() {
		return nil
	}
	pod := &corev1.Pod{}
	if err := r.Client.Get(ctx, client.ObjectKeyFromObject(cached), pod); err != nil {
		return client.IgnoreNotFound(err)
	}
	replica := r.describe(view, pod)
	if workload.SurgeBegun(pod) || !replica.CanSurge() || view.Blocker(pod, plan.CauseRequested) != "" {
		return nil
	}
	if err := r.startSurge(ctx, pod, replica); !errors.Is(err, errPredecessor) {
		return client.IgnoreNotFound(err)
	}
	return nil
}

// deletingNodes are those whose Machines are being deleted, so that the Machine controller evicts their pods.
func (v *View) deletingNodes() sets.Set[string] {
	nodes := sets.Set[string]{}
	for _, group := range v.Groups {
		for _, m := range group.Machines {
			if m.Node != "" && m.State == nodegroup.Deleting {
				nodes.Insert(m.Node)
			}
		}
	}
	return nodes
}
