package allocate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apitypes "k8s.io/apimachinery/pkg/types"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/lists"
)

// maxConsumerOwners is the CRD's limit on status.consumerOwners.
const maxConsumerOwners = 32

// namespace indexes one namespace's pods, so that many bookings there cost one scan.
type namespace struct {
	byRequest, byGang map[string][]*cluster.Pod
	// byOwner has the pods that name no request, under their top-level owner. It is filled on first use.
	byOwner map[apitypes.UID][]*cluster.Pod
}

func (s *reader) namespace(name string) *namespace {
	if ns := s.namespaces[name]; ns != nil {
		return ns
	}
	ns := &namespace{byRequest: map[string][]*cluster.Pod{}, byGang: map[string][]*cluster.Pod{}}
	for pod := range s.Model.PodsIn(name) {
		if request := hold.RequestOf(pod.Pod); request != "" {
			ns.byRequest[request] = append(ns.byRequest[request], pod)
		}
		if gang := hold.GangOf(pod.Pod); gang != "" {
			ns.byGang[gang] = append(ns.byGang[gang], pod)
		}
	}
	s.namespaces[name] = ns
	return ns
}

func (s *reader) ownedBy(name string, owner apitypes.UID) []*cluster.Pod {
	ns := s.namespace(name)
	if ns.byOwner == nil {
		ns.byOwner = map[apitypes.UID][]*cluster.Pod{}
		for pod := range s.Model.PodsIn(name) {
			if hold.RequestOf(pod.Pod) == "" {
				top := s.TopOwner(pod.Pod)
				ns.byOwner[top] = append(ns.byOwner[top], pod)
			}
		}
	}
	return ns.byOwner[owner]
}

// readConsumers records the consumers that were bound since the last pass, and lists those that wait.
func (s *reader) readConsumers(set *Set) {
	if set.Spec.Source.Kind == v1alpha1.SourceProvisioningRequest {
		s.learnOwners(set)
	}
	current := *set.VirtualPodSet
	current.Status = set.Next
	set.Consumers = hold.ConsumersOf(&current)

	pods := s.possibleConsumers(set)
	slices.SortFunc(pods, func(a, b *cluster.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	var bound []*corev1.Pod
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			bound = append(bound, pod.Pod)
		} else if pod.DeletionTimestamp == nil {
			set.Waiting = append(set.Waiting, pod)
		}
	}
	if set.Booking() {
		set.bound = lists.Filter(bound, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil })
	}
	if set.Counts() {
		// After a restart these include a PodGroup's earlier runs.
		finished := lists.Filter(s.Finished, func(pod *corev1.Pod) bool {
			return set.Consumers.Match(pod, s.TopOwner) && (!set.Gang() || !set.boundBefore(pod))
		})
		s.count(set, append(bound, finished...))
	}
}

func (s *reader) learnOwners(set *Set) {
	name, owners := set.Spec.Source.Name, slices.Clone(set.Next.ConsumerOwners)
	for _, pod := range s.namespace(set.Namespace).byRequest[name] {
		owners = append(owners, s.TopOwner(pod.Pod))
	}
	for _, pod := range s.Finished {
		if pod.Namespace == set.Namespace && hold.RequestOf(pod) == name {
			owners = append(owners, s.TopOwner(pod))
		}
	}
	slices.Sort(owners)
	owners = lists.Filter(slices.Compact(owners), func(uid apitypes.UID) bool { return uid != "" })
	set.Next.ConsumerOwners = owners[:min(len(owners), maxConsumerOwners)]
}

func (s *reader) possibleConsumers(set *Set) []*cluster.Pod {
	var pods []*cluster.Pod
	switch source := set.Spec.Source; {
	case source.Kind == v1alpha1.SourcePodGroup:
		pods = append(pods, s.namespace(set.Namespace).byGang[source.Name]...)
	case source.Kind == v1alpha1.SourceProvisioningRequest:
		pods = append(pods, s.namespace(set.Namespace).byRequest[source.Name]...)
		for _, owner := range set.Next.ConsumerOwners {
			pods = append(pods, s.ownedBy(set.Namespace, owner)...)
		}
	case set.Counts():
		pods = lists.Filter(slices.Collect(s.Model.PodsIn(set.Namespace)), func(pod *cluster.Pod) bool { return set.Consumers.Match(pod.Pod, nil) })
	default:
		// A reservation that refills does not care who is bound.
		for _, class := range s.PendingClasses {
			if waiting := class.Pending(); set.Consumers.Match(waiting[0].Pod, nil) {
				pods = append(pods, waiting...)
			}
		}
	}
	return pods
}

// count adds bound consumers to the status, each once. One for which no pod set has room left is an
// extra pod, and takes nothing from the others.
func (s *reader) count(set *Set, bound []*corev1.Pod) {
	var added map[string]bool
	for _, pod := range bound {
		if pod.Spec.NodeName == "" || set.Consumers.Counted(pod) || set.predatedBy(pod) {
			continue
		}
		digest, options := hold.Digest(pod), set.Consumers.PodSets(pod)
		i := slices.IndexFunc(options, func(podSet int) bool { return set.hasRoomToCount(podSet) })
		if i < 0 || added[digest] {
			continue
		}
		if added == nil {
			added = map[string]bool{}
			set.ownConsumers()
		}
		added[digest] = true
		set.Next.Consumers[options[i]].Pods = append(set.Next.Consumers[options[i]].Pods, digest)
	}
	if added != nil {
		for _, consumers := range set.Next.Consumers {
			slices.Sort(consumers.Pods)
		}
	}
}

func (set *Set) hasRoomToCount(podSet int) bool {
	if set.Booking() {
		return set.Left(podSet) > 0
	}
	return len(set.Next.Consumers) == 0 || len(set.Next.Consumers[0].Pods) < v1alpha1.MaxBookedPods
}

// ownConsumers copies status.Consumers, which until now is shared with the input.
func (set *Set) ownConsumers() {
	own := make([]v1alpha1.Consumers, len(set.Spec.PodSets))
	for i := range min(len(own), len(set.Next.Consumers)) {
		own[i].Pods = slices.Clone(set.Next.Consumers[i].Pods)
	}
	set.Next.Consumers = own
}

// predatedBy reports whether a pod that only resembles the set's consumers was bound before the set existed.
// That goes for a PodGroup's terminating member too: it is of the last run, which may just have been preempted.
func (set *Set) predatedBy(pod *corev1.Pod) bool {
	if set.Gang() && pod.DeletionTimestamp == nil || !set.Gang() && set.Booking() && hold.RequestOf(pod) != "" {
		return false
	}
	return set.boundBefore(pod)
}

// boundBefore reports whether the pod had its node before the set existed.
func (set *Set) boundBefore(pod *corev1.Pod) bool {
	boundAt := pod.CreationTimestamp
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionTrue && !c.LastTransitionTime.IsZero() {
			boundAt = c.LastTransitionTime
		}
	}
	start := set.CreationTimestamp
	if start.IsZero() {
		start = set.Spec.Source.CreatedAt
	}
	return boundAt.Before(&start)
}

// withhold keeps the waiting consumers that the set stands for out of the ordinary pending pods, so
// that room for them is not bought twice. A check that has booked nothing stands for none.
func (s *reader) withhold(set *Set) {
	room := 0
	if set.Spec.Mode != v1alpha1.ModeCheck || set.Next.Phase != v1alpha1.PhaseWaiting {
		for _, b := range set.Batches {
			room += b.Want
		}
	}
	set.Waiting = lists.Filter(set.Waiting, func(pod *cluster.Pod) bool { return !s.waiting.Has(pod) })
	set.Waiting = set.Waiting[:min(len(set.Waiting), room)]
	s.waiting.Insert(set.Waiting...)
}
