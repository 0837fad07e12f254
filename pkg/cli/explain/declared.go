package explain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/demand"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
)

// declared explains a buffer, a request or a PodGroup.
func (x *explainer) declared(ctx context.Context, kind, namespace, name string) {
	x.Reason, x.Message = demand.ReasonGangIncomplete, "nothing is booked for it"
	for _, d := range x.outcome.Demand {
		if d.Kind == kind && d.Namespace == namespace && d.Name == name {
			if x.Reason, x.Message = d.Reason, d.Message; d.Limited {
				x.advise(demand.ReasonQuotaExceeded)
			}
		}
	}
	if kind == v1alpha1.SourceCapacityBuffer {
		x.notePolicies(x.outcome.Resolved.Policies, namespace, name)
	}
	i := slices.IndexFunc(x.outcome.Plan.Demand, func(d plan.Demand) bool {
		return d.Set != nil && d.Kind == kind && d.Namespace == namespace && d.Name == name
	})
	gang := hold.Gang{Kind: kind, Namespace: namespace, Name: name}
	if i < 0 {
		if !x.running(gang, nil) {
			x.advise(x.Reason)
		}
		return
	}
	d := &x.outcome.Plan.Demand[i]
	if d.Wanted == 0 && d.Set.Status.Phase.Ended() {
		x.running(gang, d.Set)
		return
	}
	x.note("Of %d wanted, %d are ready, %d upcoming and %d unplaced.", d.Wanted, d.Ready, d.Upcoming, d.Unplaced)
	x.addGrowth(d)
	x.addDomains(d)
	x.addVictims(d)
	x.addVerdicts(d)
	if len(d.Set.Spec.PodSets) != 1 {
		return
	}
	template := &d.Set.Spec.PodSets[0].Template
	if x.Kind != "Pod" {
		for _, mistake := range mistakenSizes(&template.Spec) {
			x.note("Its %s", mistake)
		}
	}
	if d.Reason == v1alpha1.ReasonNeverFits || d.Reason == v1alpha1.ReasonNoRoom {
		x.addRejections(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Labels: template.Labels}, Spec: template.Spec})
	}
}

func (x *explainer) addGrowth(d *plan.Demand) {
	for _, up := range x.outcome.Plan.ScaleUps {
		if d.Triggered[up.Group] > 0 {
			x.Groups = append(x.Groups, Finding{string(up.Group), "ScaleUp", fmt.Sprintf("grows from %d to %d", up.From, up.To)})
		}
	}
}

// addVerdicts advises on the groups that suit the pod or, if none does, on the nearest.
func (x *explainer) addVerdicts(d *plan.Demand) {
	if len(d.Verdicts) == 0 && d.Reason == v1alpha1.ReasonNeverFits {
		x.advise(plan.KeptNotAutoscaled)
	} else if len(d.Verdicts) == 0 || d.Verdicts[0].Reason != d.Reason {
		x.advise(d.Reason)
	}
	// A pod that needs a GPU has nothing to learn from the many types that have none, if any has one.
	verdicts := lists.Filter(d.Verdicts, func(v plan.Verdict) bool { return !v.LacksResource() })
	if len(verdicts) == 0 {
		verdicts = d.Verdicts
	}
	for i, v := range verdicts {
		x.Groups = append(x.Groups, Finding{string(v.Group), v.Reason, v.Message})
		switch g := x.outcome.Group(v.Group); {
		case v.Reason == v1alpha1.ReasonNeverFits && i == 0:
			x.adviseOn(v.Causes)
			if g != nil && x.outcome.Fleets.Describe(g).Fleet != "" {
				x.add(adviceToWiden)
			}
		case v.Reason == v1alpha1.ReasonNeverFits:
		case v.Reason == v1alpha1.ReasonGroupUnavailable && x.outcome.Input.NoScaleUp != nil:
			x.advise(x.outcome.Input.NoScaleUp.Reason, v.Reason)
		case v.Reason == v1alpha1.ReasonGroupUnavailable && g != nil && g.NoScaleUp != nil:
			x.advise(g.NoScaleUp.Reason, v.Reason)
		case len(v.Causes) > 0:
			x.add("Wait for the group's trial node, which shows whether such pods fit. The rest are bought for once it has joined.")
		default:
			x.advise(v.Reason)
		}
	}
}
