package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/nodegroup"
)

// report turns the state of the trial into a Plan.
func (s *pass) report() *Plan {
	p := s.plan
	for _, g := range s.groups {
		if g.added > 0 {
			p.ScaleUps = append(p.ScaleUps, ScaleUp{Group: g.ID, From: g.Replicas, To: g.size()})
		}
		if count := s.surplus(g); count > 0 {
			p.Surplus = append(p.Surplus, Surplus{Group: g.ID, Count: count})
		}
	}
	s.reportSets()
	s.reportPods()
	s.reportDrains()
	s.reportKept()
	p.layout = s.layout()
	return p
}

func (s *pass) reportSets() {
	p := s.plan
	concluded := make(map[*v1alpha1.VirtualPodSet]*v1alpha1.VirtualPodSet, len(s.sets))
	for _, d := range s.sets {
		obj := s.conclude(d)
		concluded[d.VirtualPodSet] = obj
		row := Demand{
			Kind: d.Spec.Source.Kind, Namespace: d.Namespace, Name: d.Spec.Source.Name, Set: obj,
			Wanted: int(obj.Status.Wanted), Ready: int(obj.Status.Ready), Upcoming: int(obj.Status.Upcoming), Unplaced: int(obj.Status.Unplaced),
			Triggered: triggered(d.spots()), Cost: d.cost(),
		}
		if ready := meta.FindStatusCondition(obj.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
			row.Reason, row.Message = ready.Reason, ready.Message
		}
		if d.shortfall != nil {
			row.Verdicts = d.shortfall.verdicts
		}
		p.Demand = append(p.Demand, row)
		s.reportHolds(d, obj)
	}
	for _, obj := range s.Sets {
		p.Sets = append(p.Sets, concluded[obj])
	}
}

func (s *pass) reportHolds(d *set, obj *v1alpha1.VirtualPodSet) {
	p := s.plan
	for _, placement := range obj.Status.Placements {
		if placement.Node != "" {
			p.Holds = append(p.Holds, hold.Hold{
				Set: obj, PodSet: int(placement.PodSet), Node: placement.Node, Count: int(placement.Count),
				Priority: d.priority, Enforced: d.enforced(),
			})
		}
	}
	for _, st := range d.nodes {
		// The taint would keep out the daemons that have not landed yet.
		if d.Spec.Exclusive && st.state == ready && (!st.awaitsDaemons || d.fenced(st)) {
			if p.Exclusive == nil {
				p.Exclusive = map[string]string{}
			}
			p.Exclusive[st.node.Name] = d.label()
		}
	}
}

func triggered(spots []*spot) []nodegroup.ID {
	var ids []nodegroup.ID
	for _, sp := range spots {
		if sp.live() && sp.site.state == planned && !slices.Contains(ids, sp.site.group.ID) {
			ids = append(ids, sp.site.group.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

// outcome is what the rows of one claim's pods share.
type outcome struct {
	tally
	waiting   string
	triggered []nodegroup.ID
}

type ownerKey struct{ namespace, kind, name string }

// reportPods makes a row for each owner of pending pods.
func (s *pass) reportPods() {
	total := 0
	outcomes := make([]outcome, len(s.pending))
	for i, c := range s.pending {
		outcomes[i] = outcome{tally: c.tally(), triggered: triggered(c.spots)}
		if outcomes[i].upcoming > 0 {
			outcomes[i].waiting = waitingFor(filter(sitesOf(c.spots), (*site).toCome))
		}
		total += c.want
	}
	rows := podRows{rows: s.plan.Demand, byOwner: map[ownerKey]int{}, bare: make([]*corev1.Pod, 0, total)}
	for i, c := range s.pending {
		for _, pod := range c.pods[:outcomes[i].ready] {
			row := rows.add(pod.Pod)
			row.Ready++
			row.Reason, row.Message = v1alpha1.ReasonFits, "room on Ready nodes"
		}
	}
	for i, c := range s.pending {
		o := &outcomes[i]
		for _, pod := range c.pods[o.ready : o.ready+o.upcoming] {
			row := rows.add(pod.Pod)
			row.Upcoming++
			row.Reason, row.Message, row.Triggered = v1alpha1.ReasonWaitingForNodes, o.waiting, union(row.Triggered, o.triggered)
		}
	}
	for _, c := range s.pending {
		for _, pod := range c.pods[c.placed:] {
			row := rows.add(pod.Pod)
			row.Unplaced++
			row.Reason, row.Message, row.Verdicts = c.shortfall.reason, c.shortfall.message, c.shortfall.verdicts
		}
	}
	s.plan.Demand = rows.rows
}

type podRows struct {
	rows    []Demand
	byOwner map[ownerKey]int
	// bare backs the Pods of all the one-pod rows.
	bare []*corev1.Pod
}

func (r *podRows) add(pod *corev1.Pod) *Demand {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		if len(r.bare) == 0 {
			r.rows = slices.Grow(r.rows, cap(r.bare))
		}
		r.bare = append(r.bare, pod)
		end := len(r.bare)
		r.rows = append(r.rows, Demand{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, Wanted: 1, Pods: r.bare[end-1 : end : end]})
		return &r.rows[len(r.rows)-1]
	}
	key := ownerKey{pod.Namespace, owner.Kind, owner.Name}
	i, known := r.byOwner[key]
	if !known {
		i = len(r.rows)
		r.byOwner[key], r.rows = i, append(r.rows, Demand{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name})
	}
	row := &r.rows[i]
	row.Wanted, row.Pods = row.Wanted+1, append(row.Pods, pod)
	return row
}

func union(a, b []nodegroup.ID) []nodegroup.ID {
	if len(a) == 0 || slices.Equal(a, b) {
		return b
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func (s *pass) reportDrains() {
	shielded := s.reportShields()
	drains := map[*site]*Drain{}
	for _, st := range s.real() {
		if st.drain != nil {
			drains[st] = &Drain{Node: st.node.Name, RoomReady: true}
		}
	}
	for _, c := range s.displaced {
		for _, placement := range placementsOf([]*claim{c}) {
			if placement.Node != "" {
				s.plan.Moves = append(s.plan.Moves, hold.Move{Pod: c.pods[0].Pod, Node: placement.Node, Count: int(placement.Count)})
			}
		}
		drain := drains[c.from]
		if drain == nil {
			continue
		}
		drain.RoomReady = drain.RoomReady && c.tally().ready == c.want && (shielded || !c.foreign())
		if c.short() {
			pod := c.pods[c.placed]
			drain.Stuck = fmt.Sprintf("pod %s/%s has nowhere to go: %s", pod.Namespace, pod.Name, c.shortfall.message)
		}
	}
	for _, drain := range drains {
		s.plan.Drains = append(s.plan.Drains, *drain)
	}
	slices.SortFunc(s.plan.Drains, func(a, b Drain) int { return cmp.Compare(a.Node, b.Node) })
}

func (s *pass) reportKept() {
	s.plan.Kept = make([]Kept, 0, len(s.real()))
	for _, st := range s.real() {
		if st.removed || st.drain != nil {
			continue
		}
		kept := Kept{Node: st.node.Name, Reason: st.keptFor, Message: st.keptMessage}
		if st.group != nil {
			kept.Group = st.group.ID
		}
		s.plan.Kept = append(s.plan.Kept, kept)
	}
}
