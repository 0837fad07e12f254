package allocate

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apitypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/trial"
)

const (
	// maxBurst is how long a pod waits for the others that its namespace's ReplicaSets are still creating.
	maxBurst = 10 * time.Second
	// burstGap is the silence after which they are not believed. Creation times are in whole seconds.
	burstGap = 3 * time.Second
	// severalArrivals is how many new ReplicaSets within that time suggest more.
	severalArrivals = 2
	// maxLoan is how long after its newest pod a rollout keeps the spare room that its surge has taken. One that is
	// stuck gets new pods whenever it is scaled out, so it keeps none for more than maxRollout in all.
	maxLoan, maxRollout = 10 * time.Minute, 30 * time.Minute

	desiredReplicasAnnotation = "deployment.kubernetes.io/desired-replicas"
)

var awaitingBurst = &plan.Shortfall{
	Reason:  v1alpha1.ReasonDelayed,
	Message: "waiting a few seconds for the pods that the namespace is still creating, to buy for all at once",
}

func (s *allocator) replicaSets(namespace string) []*appsv1.ReplicaSet {
	if s.Owners != nil && !s.TimersElapsed {
		return s.Owners.ReplicaSets(namespace)
	}
	return nil
}

// awaitBursts holds back the pods of namespaces in which more are being created, so that they are packed
// together. Buying for the missing pods instead would be quicker, but a quota may yet refuse them.
func (s *allocator) awaitBursts(batches []*trial.Batch) {
	oldest := map[string]time.Time{}
	waiting := lists.Filter(batches, func(b *trial.Batch) bool { return b.MayBuy && b.Short() && b.From == nil })
	for _, b := range waiting {
		oldest[b.Class.Namespace] = plan.Earliest(oldest[b.Class.Namespace], b.Pods[b.Placed].CreationTimestamp.Time)
	}
	maps.DeleteFunc(oldest, func(namespace string, created time.Time) bool {
		end := created.Add(maxBurst)
		if !s.Now.Before(end) {
			return true
		}
		newest, creating := s.creating(namespace)
		return !creating || !s.Before(plan.Earliest(end, newest.Add(burstGap)))
	})
	for _, b := range waiting {
		if _, held := oldest[b.Class.Namespace]; held {
			b.MayBuy, b.Shortfall = false, awaitingBurst
		}
	}
}

// creating reports whether the namespace has pods yet to create, and when its newest pod was. It has if a ReplicaSet
// lacks some, or if ReplicaSets themselves are arriving, as while a folder of manifests is applied.
func (s *allocator) creating(namespace string) (newest time.Time, creating bool) {
	missing, arrived := map[apitypes.UID]int32{}, 0
	for _, rs := range s.replicaSets(namespace) {
		if s.Now.Sub(rs.CreationTimestamp.Time) < burstGap {
			arrived++
		}
		failing := slices.ContainsFunc(rs.Status.Conditions, func(c appsv1.ReplicaSetCondition) bool { return c.Type == appsv1.ReplicaSetReplicaFailure })
		if wanted := ptr.Deref(rs.Spec.Replicas, 1); wanted > rs.Status.Replicas && !failing && rs.DeletionTimestamp == nil {
			missing[rs.UID] = wanted
		}
	}
	if len(missing) == 0 && arrived < severalArrivals {
		return newest, false
	}
	// A status is written only after the last pod, which a lone pod should not wait for.
	for pod := range s.Model.PodsIn(namespace) {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && pod.DeletionTimestamp == nil {
			if missing[owner.UID]--; missing[owner.UID] <= 0 {
				delete(missing, owner.UID)
			}
		}
		if pod.CreationTimestamp.After(newest) {
			newest = pod.CreationTimestamp.Time
		}
	}
	return newest, len(missing) > 0 || arrived >= severalArrivals
}

// lend lowers what short buffers ask for by the room that rollouts have taken and will give back. The
// function that it returns raises it again.
func (s *allocator) lend(batches []*trial.Batch) (restore func()) {
	// A reservation's room is not for other pods to borrow.
	short := lists.Filter(batches, func(b *trial.Batch) bool { return b.Short() && !b.Class.Held })
	lent := s.roomAfterRollouts(short)
	for b, count := range lent {
		b.Want -= count
	}
	return func() {
		for b, count := range lent {
			if !b.Short() {
				b.Shortfall = &plan.Shortfall{Reason: v1alpha1.ReasonDelayed, Message: "a rollout has borrowed the room, and gives it back as its old pods end"}
			}
			b.Want += count
		}
	}
}

// roomAfterRollouts returns how many more of each batch will fit once the surge has ended.
func (s *allocator) roomAfterRollouts(batches []*trial.Batch) map[*trial.Batch]int {
	if len(batches) == 0 {
		return nil
	}
	defer s.Model.Undo(s.Model.Mark())
	var nodes []*trial.Node
	for _, pod := range s.surge() {
		if n := s.Node(pod.Spec.NodeName); n.IsReady() && n.Open() && !s.Model.Expendable(pod.Class) {
			if s.Model.Evict(n.Node, pod); !slices.Contains(nodes, n) {
				nodes = append(nodes, n)
			}
		}
	}
	more := map[*trial.Batch]int{}
	for _, b := range batches {
		for i := 0; i < len(nodes) && b.Short(); i++ {
			if count := s.Fill(b, nodes[i], b.Missing()); count > 0 {
				more[b] += count
			}
		}
	}
	return more
}

// surge returns, for each Deployment in mid-rollout, as many of its bound pods as it has above its replicas.
func (s *allocator) surge() (surge []*cluster.Pod) {
	for _, namespace := range s.Model.Namespaces() {
		desired, owners := map[apitypes.UID]int{}, map[apitypes.UID]apitypes.UID{}
		for _, rs := range s.replicaSets(namespace) {
			replicas, err := strconv.Atoi(rs.Annotations[desiredReplicasAnnotation])
			if owner := metav1.GetControllerOfNoCopy(rs); owner != nil && err == nil {
				if owners[rs.UID] = owner.UID; ptr.Deref(rs.Spec.Replicas, 1) > 0 {
					desired[owner.UID] = max(desired[owner.UID], replicas)
				}
			}
		}
		if len(owners) <= len(desired) {
			continue // No Deployment has a second ReplicaSet.
		}
		pods := map[apitypes.UID][]*cluster.Pod{}
		for pod := range s.Model.PodsIn(namespace) {
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && desired[owners[owner.UID]] > 0 && s.Node(pod.Spec.NodeName) != nil {
				pods[owners[owner.UID]] = append(pods[owners[owner.UID]], pod)
			}
		}
		for _, deployment := range slices.Sorted(maps.Keys(pods)) {
			surge = append(surge, s.surgeOf(pods[deployment], desired[deployment])...)
		}
	}
	return surge
}

func (s *allocator) surgeOf(pods []*cluster.Pod, desired int) []*cluster.Pod {
	revision := func(pod *cluster.Pod) apitypes.UID { return metav1.GetControllerOfNoCopy(pod).UID }
	if len(pods) <= desired || !slices.ContainsFunc(pods, func(pod *cluster.Pod) bool { return revision(pod) != revision(pods[0]) }) {
		return nil
	}
	slices.SortFunc(pods, func(a, b *cluster.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	var began time.Time
	revisions := sets.New[apitypes.UID]()
	for _, pod := range pods {
		if !revisions.Has(revision(pod)) {
			began, revisions = pod.CreationTimestamp.Time, revisions.Insert(revision(pod))
		}
	}
	if !s.Before(plan.Earliest(pods[len(pods)-1].CreationTimestamp.Add(maxLoan), began.Add(maxRollout))) {
		return nil
	}
	return pods[:len(pods)-desired]
}
