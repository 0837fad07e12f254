package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/plan"
)

const (
	// podsPerOwner bounds the pods of one workload that get an event. The rest would say the same.
	podsPerOwner = 50
	// podsPerPass bounds the pending pods that are considered for one.
	podsPerPass = 2000
)

func (r *Reporter) clusterEvents(pass *Pass) {
	statusMap := r.statusMap.Load()
	if pass.Built.Unhealthy != nil {
		r.Standing.Tell(statusMap, warning, "ClusterUnhealthy", "Cluster is unhealthy")
	}
	limit := pass.Input.Settings.Limits.MaxNodes
	limited := func(demand plan.Demand) bool { return demand.Reason == v1alpha1.ReasonLimitReached }
	if limit > 0 && pass.Plan.Usage.Nodes >= limit && slices.ContainsFunc(pass.Plan.Demand, limited) {
		r.Standing.Tell(statusMap, warning, "MaxNodesTotalReached", fmt.Sprintf("Max total nodes in cluster reached: %d", limit))
	}
}

func (r *Reporter) whatIfEvents(pass *Pass) {
	for _, up := range pass.Plan.ScaleUps {
		r.Standing.Tell(r.local(up.Group, pass.Group(up.Group).Object), normal, "WouldScaleUp",
			fmt.Sprintf("Headroom would set the size to %d instead of %d", up.To, up.From))
	}
	for _, removal := range pass.Plan.Removals {
		r.Standing.Tell(r.local(removal.Group, pass.Group(removal.Group).Object), normal, "WouldScaleDown",
			fmt.Sprintf("Headroom would remove node %s (%s)", removal.Node, removal.Cause))
	}
}

func (r *Reporter) demandEvents(pass *Pass) {
	pods := 0
	for i := range pass.Plan.Demand {
		demand := &pass.Plan.Demand[i]
		if demand.Unplaced == 0 && len(demand.Triggered) == 0 || demand.Set == nil && pods >= podsPerPass {
			continue
		}
		pods += min(len(demand.Pods), podsPerOwner)
		if grown := triggered(pass, demand); grown != "" {
			for _, object := range subjects(demand, demand.Ready, demand.Upcoming) {
				r.Standing.Tell(object, normal, "TriggeredScaleUp", noun(demand)+" triggered scale-up: "+grown)
			}
		}
		if demand.Unplaced == 0 {
			continue
		}
		eventType := normal
		switch demand.Reason {
		case v1alpha1.ReasonGroupUnavailable:
			eventType = warning
		case v1alpha1.ReasonNeverFits, v1alpha1.ReasonGroupAtMaximum, v1alpha1.ReasonLimitReached:
		default:
			continue
		}
		message := noun(demand) + " didn't trigger scale-up: " + demand.Message
		for _, object := range subjects(demand, demand.Ready+demand.Upcoming, demand.Unplaced) {
			r.Standing.Tell(object, eventType, "NotTriggerScaleUp", message)
		}
	}
	r.lostRoom(pass)
}

func noun(demand *plan.Demand) string {
	if demand.Set == nil {
		return "pod"
	}
	return demand.Kind
}

// triggered lists the written scale-ups that were for some demand.
func triggered(pass *Pass, demand *plan.Demand) string {
	var groups []string
	for _, up := range pass.Grown {
		if demand.Triggered[up.Group] > 0 {
			groups = append(groups, fmt.Sprintf("{%s %d->%d (max: %d)}", up.Group, up.From, up.To, pass.Group(up.Group).Max))
		}
	}
	if len(groups) == 0 {
		return ""
	}
	return "[" + strings.Join(groups, " ") + "]"
}

// subjects returns the object that declared some demand, or else the last of a range of its pods.
// The first of them may be waiting for an earlier order.
func subjects(demand *plan.Demand, skip, count int) []client.Object {
	if demand.Set != nil {
		return []client.Object{source(demand.Set)}
	}
	end := min(skip+count, len(demand.Pods))
	var objects []client.Object
	for _, pod := range demand.Pods[min(max(skip, end-podsPerOwner), end):end] {
		objects = append(objects, pod)
	}
	return objects
}

func source(set *v1alpha1.VirtualPodSet) client.Object {
	owner := metav1.GetControllerOfNoCopy(set)
	if owner == nil {
		return set
	}
	return subject(owner.APIVersion, owner.Kind, metav1.ObjectMeta{Namespace: set.Namespace, Name: owner.Name, UID: owner.UID})
}

func (r *Reporter) lostRoom(pass *Pass) {
	before := map[types.UID]*v1alpha1.VirtualPodSet{}
	for _, set := range pass.Input.Sets {
		if set.Spec.Mode != v1alpha1.ModeSpare && set.Status.Phase == v1alpha1.PhaseProvisioned {
			before[set.UID] = set
		}
	}
	for _, set := range pass.Plan.Sets {
		old := before[set.UID]
		if old == nil || old == set || set.Status.Phase != v1alpha1.PhaseProvisioned {
			continue
		}
		count, nodes := lost(&old.Status, &set.Status)
		r.Metrics.roomLost.Add(float64(max(count, 0)))
		// The controller tells a request that is short of room. It cannot see room replaced at once.
		told := set.Spec.Source.Kind == v1alpha1.SourceProvisioningRequest && set.Status.Ready < set.Status.Wanted
		if count > 0 && !told {
			r.Events.Event(source(set), warning, "BookedRoomLost", record.Clip(fmt.Sprintf(
				"Room for %d booked pods was taken by other pods or went away, and is being replaced. It was on %s", count, strings.Join(nodes, ", "))))
		}
	}
}

// lost counts the room that left Ready nodes other than by being consumed.
func lost(before, after *v1alpha1.VirtualPodSetStatus) (count int, nodes []string) {
	drops := map[string]int{}
	for _, placement := range before.Placements {
		drops[placement.Node] += int(placement.Count)
	}
	for _, placement := range after.Placements {
		drops[placement.Node] -= int(placement.Count)
	}
	maps.DeleteFunc(drops, func(node string, drop int) bool { return node == "" || drop <= 0 })
	for _, drop := range drops {
		count += drop
	}
	return count - max(0, int(before.Wanted-after.Wanted)), slices.Sorted(maps.Keys(drops))
}
