package removal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	nodeutil "k8s.io/kubernetes/pkg/util/node"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/actuator/nodewriter"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
)

const (
	// drainTimeout is how long a drain may go without an eviction. It allows for a replica that is
	// slow to become Ready.
	drainTimeout = 10 * time.Minute
	// refusalTimeout takes its place while admission refuses a successor. A quota may only be waiting to
	// count a pod that has just gone.
	refusalTimeout = 30 * time.Second
	// progressPeriod is how often it is stored that a drain's pods are still shutting down.
	progressPeriod = time.Minute
	// terminationSlack is how long past its grace period a pod is still waited for.
	terminationSlack = 30 * time.Second

	evictDaemonAnnotation = "cluster-autoscaler.kubernetes.io/enable-ds-eviction"
)

// nodeContents is a fresh read of a node and its pods.
type nodeContents struct {
	// node is nil if it is gone.
	node *corev1.Node
	// overdue is true past renewal.deadline.
	overdue bool
	// evictable have to be evicted, and terminating waited for. expendable ones are left to the Machine controller.
	evictable, terminating, daemons, expendable []*corev1.Pod
}

func (s *groupSync) readNode(ctx context.Context, name string) (*nodeContents, error) {
	c := &nodeContents{node: &corev1.Node{}, overdue: s.Overdue.Has(name)}
	if err := s.Client.Get(ctx, client.ObjectKey{Name: name}, c.node); apierrors.IsNotFound(err) {
		return &nodeContents{}, nil
	} else if err != nil {
		return nil, err
	}
	pods, err := nodewriter.Pods(ctx, s.Client, name)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
		switch {
		case mirror:
		case corehelpers.PodPriority(pod) < s.Settings.ExpendableBelow:
			c.expendable = append(c.expendable, pod)
		case pod.DeletionTimestamp != nil:
			// Without a kubelet, nothing ever confirms that a pod has ended.
			if cluster.Movable(pod) && nodeutil.IsNodeReady(c.node) && s.Clock.Since(pod.DeletionTimestamp.Time) < terminationSlack {
				c.terminating = append(c.terminating, pod)
			}
		case cluster.Movable(pod):
			c.evictable = append(c.evictable, pod)
		default:
			c.daemons = append(c.daemons, pod)
		}
	}
	return c, nil
}

// reasonToKeep is an administrator's word, since the removal began, that the node should stay.
func (c *nodeContents) reasonToKeep(r v1alpha1.Removal) string {
	switch {
	case c.node == nil:
		return ""
	case !nodewriter.Closed(c.node):
		return "someone took Headroom's taint off the node"
	case c.overdue && !nodestate.ScaleDownDisabled(c.node):
	case nodestate.Protected(c.node) && record.Planned(r):
		return "the node has the annotation " + nodestate.ScaleDownDisabledAnnotation + " or " + nodestate.DoNotDisruptAnnotation
	}
	return ""
}

func podArrived(pod *corev1.Pod) string {
	return fmt.Sprintf("pod %s/%s arrived on the node", pod.Namespace, pod.Name)
}

func (s *groupSync) drain(ctx context.Context, r v1alpha1.Removal) error {
	if s.age(r) < nodewriter.Settle || !s.Acting() {
		return nil
	}
	c, err := s.readNode(ctx, r.Node)
	if err != nil {
		return err
	}
	if why := c.objection(r); why != "" {
		s.cancel(r, why)
		return nil
	}
	// A pod whose turn is to come keeps no node. One on a failed node has no time to wait for it.
	leaving := slices.Concat(c.evictable, c.terminating)
	movable := lists.Filter(c.evictable, func(pod *corev1.Pod) bool { return plan.Cause(r.Cause).Urgent() || !s.takesTurn(pod, leaving) })
	if why := s.pinned(r, slices.Concat(movable, c.expendable)); why != "" {
		return s.callOff(ctx, r, why)
	}
	if len(leaving) == 0 {
		return s.withdraw(ctx, r, c)
	}
	if pod := rescheduledHere(r, c.evictable); pod != nil {
		return s.giveUp(ctx, r, podArrived(pod)+" despite its taint")
	}
	waiting := errQuotaInUse
	if len(movable) > 0 {
		waiting = s.evictSome(ctx, r, movable)
	}
	// A pod's successor may not be able to start until the pod has gone, so shutting down counts as progress.
	if waiting == nil || len(c.terminating) > 0 && r.LastEviction != nil && s.Clock.Since(r.LastEviction.Time) > progressPeriod {
		s.edit(r.Machine, func(stored *v1alpha1.Removal) { stored.LastEviction = new(metav1.NewTime(s.Clock.Now())) })
	} else if len(c.terminating) == 0 && s.stalled(r, waiting) {
		return s.giveUp(ctx, r, "the drain made no progress: "+waiting.Error())
	}
	return nil
}

// callOff ends a drain that the cluster has changed under. The same could happen next time, after as many evictions.
func (s *groupSync) callOff(ctx context.Context, r v1alpha1.Removal, why string) (err error) {
	if r.LastEviction != nil {
		err = s.noteFailure(ctx, r, why)
	}
	s.cancel(r, why)
	return err
}

func (s *groupSync) giveUp(ctx context.Context, r v1alpha1.Removal, why string) error {
	err := s.noteFailure(ctx, r, why)
	s.fail(r, why)
	return err
}

// withdraw ends a drain. Only now does the node leave load balancers: with externalTrafficPolicy: Local, its
// pods got their traffic through it to the last. That goes for a node that was planned as empty too, since a pod may
// have landed before the taint.
func (s *groupSync) withdraw(ctx context.Context, r v1alpha1.Removal, c *nodeContents) error {
	_, _, err := nodewriter.Edit(ctx, s.Client, r.Node, func(node *corev1.Node) { nodewriter.Withdraw(node, s.Clock.Now()) })
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("tainting node %s: %w", r.Node, err)
	}
	s.evictDaemons(ctx, r, c.daemons)
	s.setStep(r, v1alpha1.StepMarking)
	return nil
}

// rescheduledHere finds a pod that was made during the drain and still came to this node, as one that
// tolerates every taint will. Evicting it would only bring the next.
func rescheduledHere(r v1alpha1.Removal, pods []*corev1.Pod) *corev1.Pod {
	for _, pod := range pods {
		// Creation times are rounded down.
		if r.LastEviction != nil && pod.CreationTimestamp.After(r.Since.Add(nodewriter.Settle-time.Second)) {
			return pod
		}
	}
	return nil
}

// objection says how the node has changed so that its removal no longer stands.
func (c *nodeContents) objection(r v1alpha1.Removal) string {
	if c.node == nil && r.Drain {
		return "the Node object is gone, and its pods may still be running"
	}
	if why := c.reasonToKeep(r); why != "" {
		return why
	}
	if !r.Drain && len(c.evictable) > 0 {
		return podArrived(c.evictable[0])
	}
	return ""
}

// pinned says why one of the pods keeps the node. None keeps a machine that is lost whatever happens.
func (s *groupSync) pinned(r v1alpha1.Removal, pods []*corev1.Pod) string {
	cause := plan.Cause(r.Cause)
	if cause == plan.CauseInterrupted || !record.Planned(r) {
		return ""
	}
	for _, pod := range pods {
		if why := s.Blocker(pod, cause); why != "" {
			return why
		}
	}
	return ""
}

func (s *groupSync) stalled(r v1alpha1.Removal, waiting error) bool {
	if r.LastEviction != nil && errors.Is(waiting, errSuccessorRefused) {
		return s.Clock.Since(r.LastEviction.Time) > refusalTimeout
	}
	if r.LastEviction != nil {
		return s.Clock.Since(r.LastEviction.Time) > drainTimeout
	}
	if cause := plan.Cause(r.Cause); cause == plan.CauseReplaced || cause.Renews() {
		return s.age(r) > max(drainTimeout, s.group.Options.MaxProvisionTime)
	}
	return s.age(r) > drainTimeout
}

// evictSome evicts the pods that may go now. If there are none, it returns what it is waiting for.
func (s *groupSync) evictSome(ctx context.Context, r v1alpha1.Removal, pods []*corev1.Pod) (waiting error) {
	switch {
	case s.NoScaleDown != nil:
		return errors.New(s.NoScaleDown.Message)
	case s.inVain(r) != nil:
		return s.inVain(r)
	case !s.Drains[r.Node].RoomReady:
		return errors.New("the room for its pods is not ready")
	}
	cause, progress := plan.Cause(r.Cause), false
	// A successor that is refused may be let in once another surge of its namespace has ended.
	refusals, starting := map[string]error{}, sets.Set[string]{}
	for _, pod := range pods {
		var err error
		if why := s.Blocker(pod, cause); why != "" { // Only an interrupted node is drained around such a pod.
			err = errors.New(why)
		} else if s.Postponed.Has(pod.UID) {
			err = fmt.Errorf("pod %s/%s waits until there is a node for its successor", pod.Namespace, pod.Name)
		} else if err = s.move(ctx, pod, cause); err != nil {
			err = fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
		progress, waiting = progress || err == nil, cmp.Or(waiting, err)
		if errors.Is(err, errSettingsChanged) {
			break
		}
		if errors.Is(err, errSuccessorRefused) {
			refusals[pod.Namespace] = err
		} else if errors.Is(err, errSuccessorNotReady) {
			starting.Insert(pod.Namespace)
		}
	}
	if progress {
		return nil
	}
	for _, pod := range pods {
		if err := refusals[pod.Namespace]; err != nil && !starting.Has(pod.Namespace) {
			return err
		}
	}
	if errors.Is(waiting, errSuccessorRefused) {
		return errSuccessorNotReady
	}
	return waiting
}

// evictDaemons gives DaemonSet pods a chance to shut down cleanly. The node goes whether or not they do.
func (s *groupSync) evictDaemons(ctx context.Context, r v1alpha1.Removal, pods []*corev1.Pod) {
	for _, pod := range pods {
		if wish := pod.Annotations[evictDaemonAnnotation]; wish == "true" || r.Drain && wish != "false" {
			_ = s.evict(ctx, pod)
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

func (s *groupSync) evict(ctx context.Context, pod *corev1.Pod) error {
	if err := s.checkSettings(ctx); err != nil {
		return err
	}
	err := s.Client.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{
		GracePeriodSeconds: new(gracePeriod(pod, s.Settings.Drain.MaxPodGrace)),
		// A StatefulSet gives the pod's successor the same name.
		Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	}})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if !apierrors.IsTooManyRequests(err) { // That is a PDB saying "not yet".
		s.Reporter.Evicted(pod, err)
	}
	return err
}
