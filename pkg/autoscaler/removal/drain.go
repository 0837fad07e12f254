package removal

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	nodeutil "k8s.io/kubernetes/pkg/util/node"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/marks"
	"headroom.dev/headroom/pkg/autoscaler/record"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/plan"
)

const (
	// drainPatience is how long a drain may go without an eviction. It allows for a replica that is
	// slow to become Ready.
	drainPatience = 10 * time.Minute
	// overdue is how long past its grace period a pod is still waited for.
	overdue = 30 * time.Second

	evictDaemonAnnotation = "cluster-autoscaler.kubernetes.io/enable-ds-eviction"
)

// keepAnnotations keep a node from being scaled down.
var keepAnnotations = []string{"cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"}

// content is a fresh read of a node and its pods.
type content struct {
	// node is nil if it is gone.
	node *corev1.Node
	// staying have to be evicted, and terminating waited for.
	staying, terminating, daemons []*corev1.Pod
}

func (t *turn) readNode(ctx context.Context, name string) (*content, error) {
	c := &content{node: &corev1.Node{}}
	if err := t.Client.Get(ctx, client.ObjectKey{Name: name}, c.node); apierrors.IsNotFound(err) {
		return &content{}, nil
	} else if err != nil {
		return nil, err
	}
	pods, err := marks.Pods(ctx, t.Client, name)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
		switch {
		case mirror || corehelpers.PodPriority(pod) < t.Settings.ExpendableBelow:
		case pod.DeletionTimestamp != nil:
			// Without a kubelet, nothing ever confirms that a pod has ended.
			if cluster.Movable(pod) && nodeutil.IsNodeReady(c.node) && t.Clock.Since(pod.DeletionTimestamp.Time) < overdue {
				c.terminating = append(c.terminating, pod)
			}
		case cluster.Movable(pod):
			c.staying = append(c.staying, pod)
		default:
			c.daemons = append(c.daemons, pod)
		}
	}
	return c, nil
}

// objection is an administrator's word, since the removal began, that the node should stay.
func (c *content) objection(r v1alpha1.Removal) string {
	switch {
	case c.node == nil:
		return ""
	case !marks.Closed(c.node):
		return "someone took the deletion taint off the node"
	}
	for _, key := range keepAnnotations {
		if c.node.Annotations[key] == "true" && record.Planned(r) {
			return "the node has the annotation " + key
		}
	}
	return ""
}

func arrival(pod *corev1.Pod) string {
	return fmt.Sprintf("pod %s/%s arrived on the node", pod.Namespace, pod.Name)
}

func (t *turn) drain(ctx context.Context, r v1alpha1.Removal) error {
	if t.age(r) < marks.Settle || !t.Acting() {
		return nil
	}
	c, err := t.readNode(ctx, r.Node)
	if err != nil {
		return err
	}
	if why := t.blocked(r, c); why != "" {
		t.cancel(r, why)
		return nil
	}
	if len(c.staying)+len(c.terminating) == 0 {
		t.evictDaemons(ctx, r, c.daemons)
		t.enter(r, v1alpha1.StepMarking)
		return nil
	}
	if len(c.staying) == 0 {
		return nil
	}
	if pod := returned(r, c.staying); pod != nil {
		t.fail(r, arrival(pod)+" despite its taint")
		return nil
	}
	waiting := t.evictSome(ctx, r, c.staying)
	if waiting == "" {
		t.edit(r.Machine, func(stored *v1alpha1.Removal) { stored.LastEviction = new(metav1.NewTime(t.Clock.Now())) })
	} else if len(c.terminating) == 0 && t.stalled(r) {
		t.fail(r, "the drain made no progress: "+waiting)
	}
	return nil
}

// returned finds a pod that was made during the drain and still came to this node, as one that
// tolerates every taint will. Evicting it would only bring the next.
func returned(r v1alpha1.Removal, pods []*corev1.Pod) *corev1.Pod {
	for _, pod := range pods {
		// Creation times are rounded down.
		if r.LastEviction != nil && pod.CreationTimestamp.After(r.Since.Add(marks.Settle-time.Second)) {
			return pod
		}
	}
	return nil
}

func (t *turn) blocked(r v1alpha1.Removal, c *content) string {
	if c.node == nil && r.Drain {
		return "the Node object is gone, and its pods may still be running"
	}
	if why := c.objection(r); why != "" {
		return why
	}
	for _, pod := range c.staying {
		if !r.Drain {
			return arrival(pod)
		}
		if why := t.Blocker(pod); why != "" {
			return why
		}
	}
	return ""
}

func (t *turn) stalled(r v1alpha1.Removal) bool {
	if r.LastEviction != nil {
		return t.Clock.Since(r.LastEviction.Time) > drainPatience
	}
	if plan.Cause(r.Cause) == plan.CauseReplaced {
		return t.age(r) > max(drainPatience, t.group.Options.MaxProvisionTime)
	}
	return t.age(r) > drainPatience
}

// evictSome evicts the pods that may go now. If there are none, it returns what it is waiting for.
func (t *turn) evictSome(ctx context.Context, r v1alpha1.Removal, pods []*corev1.Pod) (waiting string) {
	switch {
	case t.NoScaleDown != nil:
		return t.NoScaleDown.Message
	case t.obstacle != nil:
		return t.obstacle.Error()
	case !t.Drains[r.Node].RoomReady:
		return "the room for its pods is not ready"
	}
	progress := false
	for _, pod := range pods {
		err := t.turns.take(pod, t.PDBs, t.Clock.Now(), func() error { return t.evict(ctx, pod) })
		if err != nil {
			waiting = fmt.Sprintf("pod %s/%s: %v", pod.Namespace, pod.Name, err)
		}
		progress = progress || err == nil
	}
	if progress {
		return ""
	}
	return waiting
}

// evictDaemons gives DaemonSet pods a chance to shut down cleanly. The node goes whether or not they do.
func (t *turn) evictDaemons(ctx context.Context, r v1alpha1.Removal, pods []*corev1.Pod) {
	for _, pod := range pods {
		if wish := pod.Annotations[evictDaemonAnnotation]; wish == "true" || r.Drain && wish != "false" {
			_ = t.evict(ctx, pod)
		}
	}
}

// gracePeriod takes a cap of zero for none, as Cluster Autoscaler does. A grace period of zero would
// delete the pod by force.
func gracePeriod(pod *corev1.Pod, most time.Duration) int64 {
	grace := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	if most == 0 {
		return grace
	}
	return min(grace, int64(most.Seconds()))
}

func (t *turn) evict(ctx context.Context, pod *corev1.Pod) error {
	err := t.Client.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{
		GracePeriodSeconds: new(gracePeriod(pod, t.Settings.Drain.MaxPodGrace)),
		// A StatefulSet gives the pod's successor the same name.
		Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	}})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if !apierrors.IsTooManyRequests(err) { // That is a PDB saying "not yet".
		t.Reporter.Evicted(pod, err)
	}
	return err
}
