package allocate

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/planner/trial"
)

// Gang reports whether the set is a PodGroup's.
func (set *Set) Gang() bool { return set.Spec.Source.Kind == v1alpha1.SourcePodGroup }

// Closes reports whether a node, which may be nil, is known to be tainted for the set.
func (set *Set) Closes(n *trial.Node) bool {
	return n != nil && set.Next.NodeLabel != "" && set.Labeled(n)
}

// displaces reports whether a booking may take the room of a held set of lower precedence. A reservation yields to a
// PodGroup as it would to the members. Another booking does while it has been promised to nobody, and has preempted no pod.
func (set *Set) displaces(other *Set) bool {
	if !other.Booking() {
		return set.Gang() && other.Priority < set.Priority
	}
	return other.Next.Phase == v1alpha1.PhaseGranted && (other.Spec.Exclusive || !slices.ContainsFunc(other.Nodes(), other.Closes))
}

// withholdMembers keeps from the ordinary pending pods the members of PodGroups that cannot start. Those beyond
// the number that is booked would otherwise get machines on which they could only wait for the rest.
func (s *reader) withholdMembers(all []Set) {
	phases := map[hold.Gang]v1alpha1.Phase{}
	for i := range all {
		if set := &all[i]; set.Gang() && set.Active() {
			phases[hold.SourceOf(set.VirtualPodSet)] = set.Next.Phase
		}
	}
	for _, class := range s.PendingClasses {
		pods := class.Pending()
		name := hold.GangOf(pods[0].Pod)
		if name == "" || s.Model.Expendable(class) {
			continue
		}
		// Any pod may have the label, while no scheduler that knows the field starts a member without its group.
		phase, booked := phases[hold.Gang{Kind: v1alpha1.SourcePodGroup, Namespace: class.Namespace, Name: name}]
		if (phase == v1alpha1.PhaseWaiting || !booked && class.Spec.SchedulingGroup != nil) && s.boundMember(class.Namespace, name) == nil {
			s.waiting.Insert(pods...)
		}
	}
}

func (s *reader) boundMember(namespace, gang string) *cluster.Pod {
	members := s.namespace(namespace).byGang[gang]
	if i := slices.IndexFunc(members, func(pod *cluster.Pod) bool { return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil }); i >= 0 {
		return members[i]
	}
	return nil
}

// noteGangDomain finds the domain that a PodGroup's further members have to join.
func (s *reader) noteGangDomain(set *Set) {
	if !set.Gang() || len(set.Spec.PodSets) == 0 || set.Spec.PodSets[0].Topology == nil {
		return
	}
	var node *corev1.Node
	if member := s.boundMember(set.Namespace, set.Spec.Source.Name); member != nil && s.Node(member.Spec.NodeName) != nil {
		node = s.Node(member.Spec.NodeName).Object()
	}
	set.joins = hold.DomainOf(set.VirtualPodSet, node)
}

// confineMembers keeps the members that a booking does not stand for, such as replacements, to their group's domain.
func (s *allocator) confineMembers(batches []*trial.Batch) {
	for _, set := range s.sets {
		if set.joins == nil {
			continue
		}
		for _, b := range batches {
			if len(b.Pods) == 0 || b.Class.Namespace != set.Namespace || hold.GangOf(b.Pods[0].Pod) != set.Spec.Source.Name {
				continue
			}
			class, in := b.Class, set.joins
			b.Class = s.VirtualClass(trial.ClassKey{Predecessor: class, NodeSelector: in.Key + "=" + in.Value}, func() *cluster.Class {
				return trial.Derive(class, func(spec *corev1.PodSpec) {
					trial.Require(spec, corev1.NodeSelectorRequirement{Key: in.Key, Operator: corev1.NodeSelectorOpIn, Values: []string{in.Value}})
				})
			})
			b.Hints = s.HintsFor(b.Class)
		}
	}
}

// queueUrgentGangs has the waiting PodGroups that outrank some other demand served in order of priority
// among the pods and bookings. After those, they would find taken what they then had to preempt.
func (s *allocator) queueUrgentGangs() {
	lowest := int32(math.MaxInt32)
	for _, b := range slices.Concat(s.pending, s.displaced) {
		if !s.Model.Expendable(b.Class) {
			lowest = min(lowest, b.Class.Priority)
		}
	}
	for _, set := range s.sets {
		if set.Active() && (set.Booking() || set.Enforced()) {
			lowest = min(lowest, set.Priority)
		}
	}
	urgent := lists.Filter(s.sets, func(set *Set) bool { return set.Gang() && set.unanswered() && set.Priority > lowest })
	s.gangTurns, s.held = newTurns(s.Trial, urgent), append(s.held, urgent...)
	slices.SortStableFunc(s.held, func(a, b *Set) int { return cmp.Compare(b.Priority, a.Priority) })
}

// unanswered reports whether the set is a booking that waits, and that this pass has yet to try.
func (set *Set) unanswered() bool {
	return set.Active() && set.Next.Phase == v1alpha1.PhaseWaiting && set.Shortfall == nil
}

// comesAfter reports whether pending pods are served first. At equal priority they yield to a booking
// that has room already, and not to one that waits.
func (set *Set) comesAfter(b *trial.Batch) bool {
	return b.Class.Priority > set.Priority || b.Class.Priority == set.Priority && set.Next.Phase == v1alpha1.PhaseWaiting
}
