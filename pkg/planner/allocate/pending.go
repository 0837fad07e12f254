package allocate

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/planner/trial"
)

const (
	podDelayAnnotation = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
	// gangGrace is how long a PodGroup's member waits for its booking to appear, so that part of a
	// gang is not bought as ordinary pods.
	gangGrace = 5 * time.Second
	// schedulerBacklog is how long a scheduler may take to report on the pods of a burst.
	schedulerBacklog = time.Minute
	// burst is how far apart the pods of one burst may seem, their creation times being in whole seconds.
	burst = time.Second
)

// PendingPods are the real pods that need room.
type PendingPods struct{ Pending, Displaced []*trial.Batch }

// ReadPending leaves out the waiting consumers, whose sets stand for them.
func ReadPending(t *trial.Trial, waitingConsumers sets.Set[*cluster.Pod]) PendingPods {
	var found PendingPods
	var pods []*cluster.Pod
	isRefused := refusals(t)
	for _, class := range t.PendingClasses {
		refused := isRefused(class)
		for _, pod := range class.Pending() {
			if !pod.Movable {
				placeDaemon(t, pod)
			} else if waitingConsumers.Has(pod) {
				continue
			} else if b := placeNominee(t, pod); b != nil {
				found.Pending = append(found.Pending, b)
			} else if refused {
				pods = append(pods, pod)
			}
		}
	}
	found.Pending = append(found.Pending, PendingBatches(t, pods)...)

	for _, n := range t.Registered() {
		// The deletion taint alone evicts nothing: it is what a drain that was called off leaves for a moment.
		if n.State == trial.Leaving && (n.Drain != nil || n.Dying()) {
			for _, b := range MovingBatches(t, n, lists.Filter(t.Workload(n), willBeRecreated)) {
				b.MayBuy, found.Displaced = n.Dying() || n.Drain.Renewal, append(found.Displaced, b)
			}
		}
	}
	return found
}

// refusals returns whether a class's pending pods are demand. One refusal speaks for its class and, while it is
// recent, for the namespace's other new pods. So a burst is bought at once, and not as fast as its scheduler reports on it.
func refusals(t *trial.Trial) func(*cluster.Class) bool {
	type queue struct{ namespace, scheduler string }
	refused, busy := sets.Set[*cluster.Class]{}, sets.Set[queue]{}
	recent := func(class *cluster.Class) bool {
		pods := class.Pending()
		return t.Now.Sub(pods[len(pods)-1].CreationTimestamp.Time) < schedulerBacklog
	}
	for _, class := range t.PendingClasses {
		if slices.ContainsFunc(class.Pending(), func(pod *cluster.Pod) bool { return pod.Unschedulable && pod.Movable }) {
			if refused.Insert(class); recent(class) {
				busy.Insert(queue{class.Namespace, class.Spec.SchedulerName})
			}
		}
	}
	return func(class *cluster.Class) bool {
		return refused.Has(class) || busy.Has(queue{class.Namespace, class.Spec.SchedulerName}) && recent(class)
	}
}

// willBeRecreated reports whether a controller will make the pod again and has not yet. Only a
// StatefulSet waits for the old pod to be gone.
func willBeRecreated(pod *cluster.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod.Pod)
	return owner != nil && (pod.DeletionTimestamp == nil || owner.Kind == "StatefulSet")
}

// placeNominee gives a pod the Ready node that its scheduler keeps for it, as when preempting, or returns nil.
func placeNominee(t *trial.Trial, pod *cluster.Pod) *trial.Batch {
	if pod.Status.NominatedNodeName == "" || t.Model.Expendable(pod.Class) {
		return nil
	}
	n := t.Node(pod.Status.NominatedNodeName)
	// A node that was cordoned or tainted since will never take the pod, whatever is preempted.
	if n == nil || !n.IsReady() || !t.Sim.Placer(pod.Class).Suits(n.Node) {
		return nil
	}
	b := &trial.Batch{Class: pod.Class, Want: 1, Pods: []*cluster.Pod{pod}}
	// Its room in the last plan is used up, and must not draw another pod of its class.
	t.FollowHints(b, t.HintsFor(pod.Class), func(hinted *trial.Node) bool { return hinted == n })
	preempts := ptr.Deref(pod.Spec.PreemptionPolicy, "") != corev1.PreemptNever
	makesWay := func(other *cluster.Pod) bool {
		return other.Class.Terminating || preempts && other.Class.Priority < pod.Class.Priority
	}
	switch {
	case !b.Short():
	case slices.ContainsFunc(n.Bound(), makesWay):
		t.Force(b, n)
	case t.Fill(b, n, 1) == 0:
		return nil // Only an attempt to preempt clears a nomination, and that may come in minutes or never.
	}
	return b
}

// placeDaemon counts a DaemonSet's pod on its node before it is bound, so that a new node does not
// look roomier than it will be.
func placeDaemon(t *trial.Trial, pod *cluster.Pod) {
	name, err := daemonutil.GetTargetNodeName(pod.Pod)
	if n := t.Node(name); err == nil && n != nil && n.IsReady() && !t.Model.Expendable(pod.Class) {
		if t.Sim.Placer(pod.Class).Fill(n.Node, 1, nil) > 0 {
			n.AwaitsDaemons = true
		}
	}
}

// PendingBatches makes a batch of each run of pods that share a class and may or may not earn a node yet.
func PendingBatches(t *trial.Trial, pods []*cluster.Pod) []*trial.Batch {
	due := dueTest(t, pods)
	var batches []*trial.Batch
	for start, i := 0, 0; i < len(pods); i++ {
		pod := pods[i]
		mayBuy := due(i)
		if end := len(batches) - 1; end < 0 || batches[end].Class != pod.Class || batches[end].MayBuy != mayBuy {
			start = i
			batches = append(batches, &trial.Batch{Class: pod.Class, MayBuy: mayBuy, Hints: t.HintsFor(pod.Class)})
		}
		b := batches[len(batches)-1]
		b.Pods, b.Want = pods[start:i+1], i+1-start
	}
	return batches
}

// dueTest returns whether each pod is old enough to earn a node. While some are about to be, those
// that only just are wait for them, which holds no pod back for more than two bursts.
func dueTest(t *trial.Trial, pods []*cluster.Pod) func(int) bool {
	if t.TimersElapsed {
		return func(int) bool { return true }
	}
	ends := make([]time.Time, len(pods))
	var cutoff time.Time
	for i, pod := range pods {
		if delay := delayOf(t, pod); delay > 0 {
			ends[i] = pod.CreationTimestamp.Add(delay)
			if t.Before(ends[i]) && !ends[i].After(t.Now.Add(burst)) {
				cutoff = t.Now.Add(-2 * burst)
			}
		}
	}
	if cutoff.IsZero() {
		cutoff = t.Now
	}
	return func(i int) bool { return !ends[i].After(cutoff) }
}

func delayOf(t *trial.Trial, pod *cluster.Pod) time.Duration {
	delay := t.Settings.ScaleUp.NewPodDelay
	if value, ok := pod.Annotations[podDelayAnnotation]; ok {
		if own, err := time.ParseDuration(value); err == nil {
			delay = max(delay, own)
		}
	}
	if hold.GangOf(pod.Pod) != "" {
		delay = max(delay, gangGrace)
	}
	return delay
}

// MovingBatches makes a batch for each class among the pods of one node, largest first.
func MovingBatches(t *trial.Trial, from *trial.Node, pods []*cluster.Pod) []*trial.Batch {
	var batches []*trial.Batch
	for _, pod := range pods {
		class := successor(t, pod)
		i := slices.IndexFunc(batches, func(b *trial.Batch) bool { return b.Class == class })
		if i < 0 {
			i = len(batches)
			batches = append(batches, &trial.Batch{Class: class, From: from, Hints: t.HintsFor(class)})
		}
		batches[i].Pods = append(batches[i].Pods, pod)
		batches[i].Want++
	}
	slices.SortStableFunc(batches, trial.LargestFirst)
	return batches
}
