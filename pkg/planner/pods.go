package planner

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/trial"
)

// outcome is what the rows of one batch's pods share.
type outcome struct {
	ready, upcoming int
	waiting         string
}

type ownerKey struct{ namespace, kind, name string }

// reportPods makes a row for each owner of pending pods.
func (s *reporter) reportPods(pending []*trial.Batch) {
	total := 0
	outcomes := make([]outcome, len(pending))
	for i, b := range pending {
		outcomes[i] = outcome{ready: b.OnReady(), upcoming: b.Placed - b.OnReady()}
		if outcomes[i].upcoming > 0 {
			outcomes[i].waiting = waitingFor(lists.Filter(trial.NodesOf(b.Placements), (*trial.Node).ToCome))
		}
		total += b.Want
	}
	rows := podRows{rows: s.plan.Demand, byOwner: map[ownerKey]int{}, bare: make([]*corev1.Pod, 0, total)}
	for i, b := range pending {
		for _, pod := range b.Pods[:outcomes[i].ready] {
			row := rows.add(pod.Pod)
			row.Ready++
			row.Reason, row.Message = v1alpha1.ReasonFits, "room on Ready nodes"
		}
	}
	for i, b := range pending {
		o := &outcomes[i]
		// The machines that this plan orders are for the newest pods.
		var groups []nodegroup.ID
		ordered := triggered(b.Placements)
		for _, id := range slices.Sorted(maps.Keys(ordered)) {
			groups = append(groups, slices.Repeat([]nodegroup.ID{id}, ordered[id])...)
		}
		for at, pod := range b.Pods[o.ready : o.ready+o.upcoming] {
			row := rows.add(pod.Pod)
			row.Upcoming++
			row.Reason, row.Message = v1alpha1.ReasonWaitingForNodes, o.waiting
			if at -= o.upcoming - len(groups); at >= 0 {
				row.AddTriggered(groups[at], 1)
			}
		}
	}
	for _, b := range pending {
		for _, pod := range b.Pods[b.Placed:] {
			row := rows.add(pod.Pod)
			row.Unplaced++
			row.Reason, row.Message, row.Verdicts = b.Shortfall.Reason, b.Shortfall.Message, b.Shortfall.Verdicts
		}
	}
	s.plan.Demand = rows.rows
}

type podRows struct {
	rows    []plan.Demand
	byOwner map[ownerKey]int
	// bare backs the Pods of all the one-pod rows.
	bare []*corev1.Pod
}

func (r *podRows) add(pod *corev1.Pod) *plan.Demand {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		if len(r.bare) == 0 {
			r.rows = slices.Grow(r.rows, cap(r.bare))
		}
		r.bare = append(r.bare, pod)
		end := len(r.bare)
		r.rows = append(r.rows, plan.Demand{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, Wanted: 1, Pods: r.bare[end-1 : end : end]})
		return &r.rows[len(r.rows)-1]
	}
	key := ownerKey{pod.Namespace, owner.Kind, owner.Name}
	i, known := r.byOwner[key]
	if !known {
		i = len(r.rows)
		r.byOwner[key], r.rows = i, append(r.rows, plan.Demand{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name})
	}
	row := &r.rows[i]
	row.Wanted, row.Pods = row.Wanted+1, append(row.Pods, pod)
	return row
}
