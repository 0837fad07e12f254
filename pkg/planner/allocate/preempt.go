package allocate

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/trial"
)

// A PodGroup preempts in three steps, so that no pod is deleted for a group that then cannot start. It is granted
// the victims' room, and waits for any machines that it needs besides. Its nodes are then tainted and labeled, like
// an exclusive booking's. Only then are the victims deleted. Until a node has the label, each pass chooses them anew.

// maxOverstay is how long after its grace period a terminating pod is still expected to go.
const maxOverstay = 2 * time.Minute

func (s *allocator) stuck(pod *cluster.Pod) bool {
	return pod.DeletionTimestamp != nil && s.Reached(pod.DeletionTimestamp.Add(maxOverstay))
}

func (s *allocator) evict(pods []*cluster.Pod) {
	for _, pod := range pods {
		s.Sim.Evict(s.Node(pod.Spec.NodeName).Node, pod)
	}
}

// readmit follows the placing of a booking in its victims' room. Others then see both, and find none there.
func (s *allocator) readmit(pods []*cluster.Pod) {
	for _, pod := range pods {
		s.Model.Readmit(s.Node(pod.Spec.NodeName).Node, pod)
	}
}

// restoreOverVictims puts a booking back in the room of the pods that it has begun to preempt.
func (s *allocator) restoreOverVictims(set *Set) {
	var victims []*cluster.Pod
	if slices.ContainsFunc(set.Next.Placements, func(p v1alpha1.Placement) bool { return set.Closes(s.Node(p.Node)) }) {
		for _, stored := range set.Next.Victims {
			if n := s.Node(stored.Node); n != nil {
				victims = append(victims, lists.Filter(s.Workload(n), func(pod *cluster.Pod) bool {
					return slices.Contains(stored.Pods, hold.Digest(pod.Pod)) && !s.stuck(pod)
				})...)
			}
		}
	}
	mark := s.Model.Mark()
	s.evict(victims)
	s.restoreBooking(set, nil)
	s.readmit(victims)
	if len(victims) > 0 && trial.AnyShort(set.Batches) {
		s.Model.Undo(mark)
		return
	}
	s.setVictims(set, victims)
}

func (s *allocator) setVictims(set *Set, victims []*cluster.Pod) {
	if before := set.Victims; len(before)+len(victims) > 0 {
		set.Victims = victims
		s.Model.OnUndo(func() { set.Victims = before })
	}
}

// preemptsBelow returns the priority below which the set may preempt, and false if it may not at all.
func (s *allocator) preemptsBelow(set *Set) (int32, bool) {
	priority := set.Priority
	for _, b := range set.Batches {
		if b.OtherScheduler() || ptr.Deref(b.Class.Spec.PreemptionPolicy, "") == corev1.PreemptNever {
			return 0, false
		}
		priority = min(priority, b.Class.Priority)
	}
	// While nothing at all may be bought, the groups' limits say nothing of what could be.
	if !set.Gang() || s.NoScaleUp != nil {
		return 0, false
	}
	lower := func(t cluster.Tenant) bool {
		return !t.Class.Virtual && !t.Class.LabelsOnly && t.Class.Priority < priority
	}
	return priority, slices.ContainsFunc(s.Ready.Nodes(), func(node *cluster.Node) bool {
		return node.MovableCount() > 0 && slices.ContainsFunc(node.Tenants(), lower)
	})
}

// preempt places all of a PodGroup in the room of the least harmful victims, or changes nothing. later
// are the held sets of lower precedence.
func (s *allocator) preempt(set *Set, later []*Set) bool {
	priority, may := s.preemptsBelow(set)
	if !may || s.awaitsDrains(set) {
		return false
	}
	mark, shortfall, unheld := s.Model.Mark(), set.Shortfall, set.Unheld
	placed := trial.TotalPlaced(set.Batches) > 0
	// The room that it has left may be what ties it to a domain that has run out.
	if s.release(set); placed && s.placeWhole(set) {
		return true
	}
	for _, other := range lists.Filter(later, set.displaces) {
		s.release(other)
	}
	closed := s.closeBooked(set)
	if best := s.cheapestVictims(set, priority); best != nil {
		var victims []*cluster.Pod
		for _, v := range best.victims {
			victims = append(victims, v.pods...)
		}
		s.evict(victims)
		for i, b := range set.Batches {
			s.FollowHints(b, &best.room[i], nil)
		}
		if len(victims) <= v1alpha1.MaxBookedPods && s.placeWhole(set) {
			s.readmit(victims)
			for _, node := range closed {
				s.Sim.Reopen(node)
			}
			s.setVictims(set, victims)
			return true
		}
	}
	s.Model.Undo(mark)
	set.Shortfall, set.Unheld = shortfall, unheld
	return false
}

// awaitsDrains reports whether the set would fit with the nodes that are being removed as unneeded. It can have
// machines in their place once they have gone.
func (s *allocator) awaitsDrains(set *Set) bool {
	if !slices.ContainsFunc(s.Registered(), revocable) {
		return false
	}
	defer func(shortfall *plan.Shortfall) { set.Shortfall = shortfall }(set.Shortfall)
	defer s.Model.Undo(s.Model.Mark())
	s.place(set)
	s.callOffRemovals(set.Batches)
	return !trial.AnyShort(set.Batches)
}

// closeBooked keeps a search off the nodes of other bookings, whose pods the taint would shut out.
func (s *allocator) closeBooked(set *Set) (closed []*cluster.Node) {
	booked := func(p *trial.Placement) bool { return p.Virtual() && p.Batch.Holder.Booking() }
	for _, n := range s.Registered() {
		labeled := n.Object().Labels[v1alpha1.BookingLabel] != "" && !set.Closes(n)
		if n.Open() && (labeled || slices.ContainsFunc(n.Placements, booked)) {
			s.Model.SetClosed(n.Node, true)
			closed = append(closed, n.Node)
		}
	}
	return closed
}

func (s *allocator) cheapestVictims(set *Set, priority int32) (best *choice) {
	root := everywhere(s.Buyer, set.Batches)
	domains, u := []*domain{root}, byAffinity(s.Trial, set)
	// A PodGroup has one topology for all of its members.
	if units, _ := unitsOf(s.Trial, set); len(units) > 0 {
		u = units[0]
	}
	if u != nil {
		domains = u.candidates(root, u.pathTo(u.topology.Key))
	}
	onNode := s.victimsBelow(priority)
	for _, d := range domains {
		if c := s.cheapestIn(d, set.Batches, onNode); c != nil && (best == nil || byHarm(c.harm, best.harm) < 0) {
			best = c
		}
	}
	return best
}

// noteVictims stores the victims once nothing but they stands between the set and its room.
func (set *Set) noteVictims() {
	set.Next.Victims = nil
	if len(set.Victims) == 0 || slices.ContainsFunc(set.Nodes(), (*trial.Node).ToCome) {
		return
	}
	set.Label()
	slices.SortFunc(set.Victims, func(a, b *cluster.Pod) int {
		return cmp.Or(cmp.Compare(a.Spec.NodeName, b.Spec.NodeName), cmp.Compare(hold.Digest(a.Pod), hold.Digest(b.Pod)))
	})
	for _, pod := range set.Victims {
		if stored := set.Next.Victims; len(stored) == 0 || stored[len(stored)-1].Node != pod.Spec.NodeName {
			set.Next.Victims = append(set.Next.Victims, v1alpha1.Victims{Node: pod.Spec.NodeName})
		}
		last := &set.Next.Victims[len(set.Next.Victims)-1]
		last.Pods = append(last.Pods, hold.Digest(pod.Pod))
	}
}
