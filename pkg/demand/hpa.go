package demand

import (
	"cmp"
	"math"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	hpadefaults "k8s.io/kubernetes/pkg/apis/autoscaling/v2"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// growthWindow is how far back a workload's growth counts as recent.
const growthWindow = 2 * time.Minute

// TargetOf returns the workload that an HPA scales.
func TargetOf(hpa *autoscalingv2.HorizontalPodAutoscaler) v1beta1.ScalableRef {
	ref := hpa.Spec.ScaleTargetRef
	return v1beta1.ScalableRef{APIGroup: schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group, Kind: ref.Kind, Name: ref.Name}
}

// followHPA returns how many pods the HPA may add before a node could boot, and the most that it
// could ever add, which also caps what the stabilization window holds.
func (p *policy) followHPA(boot time.Duration) (chunks, most int32) {
	history := p.Status.HPAHistory
	p.Status.HPAHistory = nil
	follow := p.Spec.FollowHPA
	if follow == nil {
		return 0, math.MaxInt32
	}
	hpa := p.ns.hpas[follow.Name]
	if hpa == nil {
		p.ok(problemf(reasonHPANotFound, "followHPA: HorizontalPodAutoscaler %s does not exist in namespace %s", follow.Name, p.Namespace))
		return 0, math.MaxInt32
	}
	floor := ptr.Deref(hpa.Spec.MinReplicas, 1)
	current := cmp.Or(hpa.Status.DesiredReplicas, hpa.Status.CurrentReplicas)
	target := TargetOf(hpa)
	if workload, ok := p.ns.workload(target); ok {
		current = workload.Replicas
	} else if len(hpa.Status.Conditions) == 0 {
		current = max(current, floor)
	}
	// The size of a workload that was followed before is no growth of this one.
	present := v1alpha1.Sample{Source: target.Kind + "/" + target.Name, Replicas: current}
	history = slices.DeleteFunc(history, func(s v1alpha1.Sample) bool { return s.Source != present.Source })
	p.Status.HPAHistory = p.ns.record(history, present, growthWindow, lowest)
	if current == 0 && floor > 0 {
		// The HPA controller leaves a workload alone that somebody has scaled to zero.
		return 0, 0
	}

	growth := int64(current - p.Status.HPAHistory[0].Replicas)
	projected := ceilDiv(growth*int64(boot/time.Second), int64(growthWindow/time.Second))
	step := max(scaleUpLimit(hpa.Spec.Behavior, int64(current)), int64(floor)) - int64(current)
	most = max(min(hpa.Spec.MaxReplicas-current, ptr.Deref(follow.Max, v1alpha1.MaxSpareChunks), v1alpha1.MaxSpareChunks), 0)
	return int32(min(max(step, projected), int64(most))), most
}

// scaleUpLimit is the most replicas that the HPA controller goes to in one step, if it has not
// scaled within any policy's period.
func scaleUpLimit(behavior *autoscalingv2.HorizontalPodAutoscalerBehavior, current int64) int64 {
	if behavior == nil {
		// To at least 4 pods, whereas the default behavior adds at least 4.
		return max(2*current, 4)
	}
	rules := hpadefaults.GenerateHPAScaleUpRules(behavior.ScaleUp)
	if *rules.SelectPolicy == autoscalingv2.DisabledPolicySelect || len(rules.Policies) == 0 {
		return current
	}
	var limits []int64
	for _, policy := range rules.Policies {
		if policy.Type == autoscalingv2.PodsScalingPolicy {
			limits = append(limits, current+int64(policy.Value))
		} else {
			// In floating point, so that it rounds as the HPA controller does: 10% of 100 is 11 pods.
			limits = append(limits, int64(math.Ceil(float64(current)*(1+float64(policy.Value)/100))))
		}
	}
	if *rules.SelectPolicy == autoscalingv2.MinChangePolicySelect {
		return slices.Min(limits)
	}
	return slices.Max(limits)
}
