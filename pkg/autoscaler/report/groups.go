package report

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/fleet/derive"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/plan"
)

// groups brings every NodeGroup up to date with a pass.
func (r *Reporter) groups(pass *Pass) {
	kept := map[nodegroup.ID][]plan.Kept{}
	for _, node := range pass.Plan.Kept {
		kept[node.Group] = append(kept[node.Group], node)
	}
	due := map[nodegroup.ID][]plan.Renewal{}
	for _, node := range pass.Plan.Renewals {
		due[node.Group] = append(due[node.Group], node)
	}
	replicas := plannedReplicas(pass)
	for _, group := range pass.Input.Groups {
		var generation int64
		if object := r.Records.Get(group.ID); object != nil {
			generation = object.Generation
		}
		r.Records.Update(group.ID, func(status *v1alpha1.NodeGroupStatus) {
			describe(status, group)
			status.Unneeded = unneeded(group, pass.Plan.UnneededSince)
			var listed []v1alpha1.KeptNode
			// The old list is kept if it is equal, as the store then need not compare it by reflection.
			if listed, status.KeptByReason = keptNodes(withStuck(kept[group.ID], group)); !slices.Equal(listed, status.Kept) {
				status.Kept = listed
			}
			status.Planned = planned(pass, group, replicas[group.ID])
			setConditions(status, generation, pass.Active,
				permission(v1alpha1.ConditionCanScaleUp, cmp.Or(pass.Input.NoScaleUp, group.NoScaleUp)),
				permission(v1alpha1.ConditionCanScaleDown, cmp.Or(scaleDownOff(pass), pass.Input.NoScaleDown, group.NoScaleDown)))
			describeRenewal(status, generation, group, due[group.ID])
		})
	}
	// A group that a bad annotation has put out of action keeps its record, which says so.
	for _, problem := range pass.Built.Problems {
		if object := r.Records.Get(problem.Group); object != nil && pass.Group(problem.Group) == nil {
			block := &nodegroup.Block{Reason: problem.Reason, Message: problem.Message}
			r.Records.Update(problem.Group, func(status *v1alpha1.NodeGroupStatus) {
				status.Unneeded, status.Kept, status.KeptByReason, status.Planned = nil, nil, nil, nil
				setConditions(status, object.Generation, pass.Active,
					permission(v1alpha1.ConditionCanScaleUp, block), permission(v1alpha1.ConditionCanScaleDown, block))
			})
		}
	}
}

func describe(status *v1alpha1.NodeGroupStatus, group *nodegroup.Group) {
	counts := record.Count(group)
	status.Min, status.Max, status.Replicas = int32(group.Min), int32(group.Max), int32(group.Replicas)
	status.Ready, status.Upcoming = int32(counts.Ready), int32(counts.Upcoming)
	status.Unready, status.Failed = int32(counts.Unready), int32(counts.Failed)
	status.PricePerHour = strconv.FormatFloat(group.Price, 'g', 6, 64)
	origin, _ := derive.OriginOf(group.Object)
	status.Fleet = origin.Fleet
	status.CostPerHour = nodegroup.FormatPrice(group.CostPerHour())
	status.Learned = group.Learned
}

func unneeded(group *nodegroup.Group, since map[string]time.Time) []v1alpha1.UnneededNode {
	var timers []v1alpha1.UnneededNode
	for _, machine := range group.Machines {
		if t, ok := since[machine.Node]; ok && len(timers) < v1alpha1.MaxUnneededNodes {
			timers = append(timers, v1alpha1.UnneededNode{Node: machine.Node, Since: metav1.NewTime(t)})
		}
	}
	return timers
}

// withStuck names the machines whose deletion is held up, which may have lost their node already.
func withStuck(kept []plan.Kept, group *nodegroup.Group) []plan.Kept {
	for i := range group.Machines {
		if m := &group.Machines[i]; m.Stuck {
			kept = append(lists.Filter(kept, func(k plan.Kept) bool { return k.Node != m.Node }), plan.Kept{
				Node: cmp.Or(m.Node, m.Name), Reason: nodegroup.ReasonStuckDeleting, Message: "a drain, a hook or a volume holds up the deletion of Machine " + m.Name,
			})
		}
	}
	return kept
}

func keptNodes(kept []plan.Kept) ([]v1alpha1.KeptNode, map[string]int32) {
	counts := map[string]int32{}
	for _, node := range kept {
		counts[node.Reason]++
	}
	if len(kept) > v1alpha1.MaxKeptNodes {
		slices.SortStableFunc(kept, func(a, b plan.Kept) int { return cmp.Compare(counts[a.Reason], counts[b.Reason]) })
		kept = kept[:v1alpha1.MaxKeptNodes]
	}
	listed := make([]v1alpha1.KeptNode, len(kept))
	for i, node := range kept {
		listed[i] = v1alpha1.KeptNode{Node: node.Node, Reason: node.Reason, Message: record.Clip(node.Message)}
	}
	return listed, counts
}

func planned(pass *Pass, group *nodegroup.Group, replicas int) *v1alpha1.Planned {
	if pass.Acting() {
		return nil
	}
	result := &v1alpha1.Planned{Replicas: int32(replicas)}
	for _, removal := range pass.Plan.Removals {
		if removal.Group == group.ID && len(result.Removals) < v1alpha1.MaxRemovals {
			result.Removals = append(result.Removals, removal.Node)
		}
	}
	return result
}

func scaleDownOff(pass *Pass) *nodegroup.Block {
	if pass.Input.Settings.ScaleDown.Enabled {
		return nil
	}
	return &nodegroup.Block{Reason: plan.KeptDisabled, Message: "scale-down is turned off"}
}

func permission(kind string, block *nodegroup.Block) metav1.Condition {
	if block == nil {
		return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: "Allowed"}
	}
	message := record.Clip(block.Message)
	if !block.Until.IsZero() {
		message += " (until " + block.Until.UTC().Format(time.RFC3339) + ")"
	}
	return metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: block.Reason, Message: message}
}

func setConditions(status *v1alpha1.NodeGroupStatus, generation int64, conditions ...metav1.Condition) {
	for _, condition := range conditions {
		condition.ObservedGeneration = generation
		meta.SetStatusCondition(&status.Conditions, condition)
	}
}
