package explain

import (
	"slices"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cli/status"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planinput"
)

// waitTarget explains the cluster's, from its stored history and the cluster as it is.
func (x *explainer) waitTarget(config *v1alpha1.HeadroomConfig) {
	recorded, met := x.outcome.WaitTarget.Status()
	if recorded == nil {
		x.Reason, x.Message = "NotInForce", "it has no valid spec.waitTarget, so no room is kept for the cluster's new pods"
		x.add("Set spec.waitTarget.percent to the share of new pods that should find a Ready node, such as 99.")
		return
	}
	target := status.NewWaitTarget(config.Spec.WaitTarget, recorded, &met)
	x.Reason, x.Message, x.WaitTarget = met.Reason, met.Message, target
	if recorded.Chunks > 0 {
		x.note("The chunks are %s. They cost %.3f an hour.", recorded.Why, target.CostPerHour)
	} else if target.Limit == nil {
		x.note("No room is kept: no rise that is worth it is expected within one boot, or buffers cover it.")
	}
	if target.Limit != nil {
		x.note("Pods may wait for this reason: %s.", target.Limit.Message)
	}
	if met.Reason == planinput.ReasonMaxCost || target.Limit != nil && target.Limit.Reason == planinput.ReasonMaxCost {
		x.add("Raise spec.waitTarget.maxCostPercent, or leave the pods that may wait out with namespaceSelector.")
	}
	demand := x.outcome.Plan.Demand
	row := &demand[slices.IndexFunc(demand, func(d plan.Demand) bool { return d.Set != nil && d.Kind == v1alpha1.SourceHeadroomConfig })]
	if x.addGrowth(row); row.Unplaced > 0 {
		x.addVerdicts(row)
	}
}
