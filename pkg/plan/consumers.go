package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/hold"
)

// maxConsumerOwners is the CRD's limit on status.consumerOwners.
const maxConsumerOwners = 32

// namespace indexes one namespace's pods, so that many bookings there cost one scan.
type namespace struct {
	byRequest, byGang map[string][]*cluster.Pod
	// byOwner has the pods that name no request, under their top-level owner. It is filled on first use.
	byOwner map[types.UID][]*cluster.Pod
}

func (s *pass) namespace(name string) *namespace {
	if ns := s.namespaces[name]; ns != nil {
		return ns
	}
	ns := &namespace{byRequest: map[string][]*cluster.Pod{}, byGang: map[string][]*cluster.Pod{}}
	for pod := range s.model.PodsIn(name) {
		if request := hold.RequestOf(pod.Pod); request != "" {
			ns.byRequest[request] = append(ns.byRequest[request], pod)
		}
		if gang := hold.GangOf(pod.Pod); gang != "" {
			ns.byGang[gang] = append(ns.byGang[gang], pod)
		}
	}
	if s.namespaces == nil {
		s.namespaces = map[string]*namespace{}
	}
	s.namespaces[name] = ns
	return ns
}

func (s *pass) ownedBy(name string, owner types.UID) []*cluster.Pod {
	ns := s.namespace(name)
	if ns.byOwner == nil {
		ns.byOwner = map[types.UID][]*cluster.Pod{}
		for pod := range s.model.PodsIn(name) {
			if hold.RequestOf(pod.Pod) == "" {
				top := s.topOwner(pod.Pod)
				ns.byOwner[top] = append(ns.byOwner[top], pod)
			}
		}
	}
	return ns.byOwner[owner]
}

func (s *pass) topOwner(pod *corev1.Pod) types.UID {
	if s.Owners != nil {
		return s.Owners.Top(pod)
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

// readConsumers records the consumers that were bound since the last pass, and lists those that wait.
func (s *pass) readConsumers(d *set) {
	if d.Spec.Source.Kind == v1alpha1.SourceProvisioningRequest {
		s.learnOwners(d)
	}
	current := *d.VirtualPodSet
	current.Status = d.next
	d.consumers = hold.ConsumersOf(&current)

	pods := s.possibleConsumers(d)
	slices.SortFunc(pods, func(a, b *cluster.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	var bound []*corev1.Pod
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			bound = append(bound, pod.Pod)
		} else if pod.DeletionTimestamp == nil {
			d.pending = append(d.pending, pod)
		}
	}
	if d.counts() {
		s.count(d, append(bound, filter(s.Finished, func(pod *corev1.Pod) bool { return d.consumers.Match(pod, s.topOwner) })...))
	}
}

func (s *pass) learnOwners(d *set) {
	name, owners := d.Spec.Source.Name, slices.Clone(d.next.ConsumerOwners)
	for _, pod := range s.namespace(d.Namespace).byRequest[name] {
		owners = append(owners, s.topOwner(pod.Pod))
	}
	for _, pod := range s.Finished {
		if pod.Namespace == d.Namespace && hold.RequestOf(pod) == name {
			owners = append(owners, s.topOwner(pod))
		}
	}
	slices.Sort(owners)
	owners = filter(slices.Compact(owners), func(uid types.UID) bool { return uid != "" })
	d.next.ConsumerOwners = owners[:min(len(owners), maxConsumerOwners)]
}

func (s *pass) possibleConsumers(d *set) []*cluster.Pod {
	var pods []*cluster.Pod
	switch source := d.Spec.Source; {
	case source.Kind == v1alpha1.SourcePodGroup:
		pods = append(pods, s.namespace(d.Namespace).byGang[source.Name]...)
	case source.Kind == v1alpha1.SourceProvisioningRequest:
		pods = append(pods, s.namespace(d.Namespace).byRequest[source.Name]...)
		for _, owner := range d.next.ConsumerOwners {
			pods = append(pods, s.ownedBy(d.Namespace, owner)...)
		}
	case d.counts():
		pods = filter(slices.Collect(s.model.PodsIn(d.Namespace)), func(pod *cluster.Pod) bool { return d.consumers.Match(pod.Pod, nil) })
	default:
		// A reservation that refills does not care who is bound.
		for _, class := range s.pendingClasses {
			if waiting := class.Pending(); d.consumers.Match(waiting[0].Pod, nil) {
				pods = append(pods, waiting...)
			}
		}
	}
	return pods
}

// count adds bound consumers to the status, each once. One for which no pod set has room left is an
// extra pod, and takes nothing from the others.
func (s *pass) count(d *set, bound []*corev1.Pod) {
	var added map[string]bool
	for _, pod := range bound {
		if pod.Spec.NodeName == "" || d.consumers.Counted(pod) || d.predatedBy(pod) {
			continue
		}
		digest, options := hold.Digest(pod), d.consumers.PodSets(pod)
		i := slices.IndexFunc(options, func(podSet int) bool { return d.hasRoomToCount(podSet) })
		if i < 0 || added[digest] {
			continue
		}
		if added == nil {
			added = map[string]bool{}
			d.ownConsumers()
		}
		added[digest] = true
		d.next.Consumers[options[i]].Pods = append(d.next.Consumers[options[i]].Pods, digest)
	}
	if added != nil {
		for _, consumers := range d.next.Consumers {
			slices.Sort(consumers.Pods)
		}
	}
}

func (d *set) hasRoomToCount(podSet int) bool {
	if d.booking() {
		return d.left(podSet) > 0
	}
	return len(d.next.Consumers) == 0 || len(d.next.Consumers[0].Pods) < v1alpha1.MaxBookedPods
}

// ownConsumers copies status.consumers, which until now is shared with the input.
func (d *set) ownConsumers() {
	own := make([]v1alpha1.Consumers, len(d.Spec.PodSets))
	for i := range min(len(own), len(d.next.Consumers)) {
		own[i].Pods = slices.Clone(d.next.Consumers[i].Pods)
	}
	d.next.Consumers = own
}

// predatedBy reports whether a pod that only resembles the set's consumers was bound before the set existed.
func (d *set) predatedBy(pod *corev1.Pod) bool {
	if d.booking() && (d.Spec.Source.Kind == v1alpha1.SourcePodGroup || hold.RequestOf(pod) != "") {
		return false
	}
	boundAt := pod.CreationTimestamp
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionTrue && !c.LastTransitionTime.IsZero() {
			boundAt = c.LastTransitionTime
		}
	}
	start := d.CreationTimestamp
	if start.IsZero() {
		start = d.Spec.Source.CreatedAt
	}
	return boundAt.Before(&start)
}

// withhold keeps the waiting consumers that the set stands for out of the ordinary pending pods, so
// that room for them is not bought twice. A check that has booked nothing stands for none.
func (s *pass) withhold(d *set) {
	room := 0
	if d.Spec.Mode != v1alpha1.ModeCheck || d.next.Phase != v1alpha1.PhaseWaiting {
		for _, c := range d.claims {
			room += c.want
		}
	}
	d.pending = filter(d.pending, func(pod *cluster.Pod) bool { return !s.withheld[pod] })
	d.pending = d.pending[:min(len(d.pending), room)]
	for _, pod := range d.pending {
		s.withheld[pod] = true
	}
}

// uncovered returns claims for the waiting consumers that would not fit the room held for them:
// it was lost, or they differ from their template. They are ordinary pending pods.
func (s *pass) uncovered(d *set) []*claim {
	refused := filter(d.pending, func(pod *cluster.Pod) bool { return pod.Unschedulable })
	// An exclusive booking's pods select a label that a node to come does not have yet.
	if len(refused) == 0 || d.Spec.Exclusive {
		return nil
	}
	slices.SortStableFunc(refused, func(a, b *cluster.Pod) int { return a.Class.Compare(b.Class) })
	claims := s.claimsOf(refused)
	slices.SortStableFunc(claims, largestFirst)

	mark := s.model.Mark()
	s.reopen(d)
	room := s.liftAll(d.spots())
	var rest []*cluster.Pod
	for _, c := range claims {
		s.follow(c, room, nil)
		rest = append(rest, c.pods[c.placed:]...)
	}
	s.model.Undo(mark)
	return s.claimsOf(rest)
}

func (d *set) spots() []*spot {
	var spots []*spot
	for _, c := range d.claims {
		spots = append(spots, filter(c.spots, (*spot).live)...)
	}
	return spots
}
