package replay

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/planinput"
)

// The names of the results of the two kinds of waitTarget.
const (
	OwnWaitTarget     = "waitTarget"
	ClusterWaitTarget = "cluster waitTarget"
)

func (r *runner) percent() intstr.IntOrString { return intstr.Parse(fmt.Sprint(r.opts.Target)) }

func (r *runner) play(ctx context.Context, name string, progress func(float64), objects ...client.Object) (*scenario, error) {
	w, err := r.newScenario(ctx, Policy{Name: name, Add: adding(objects...), made: objects})
	if err != nil {
		return nil, err
	}
	return w, w.run(ctx, progress)
}

// ownWaitTarget gives the one workload a BufferPolicy.
func (r *runner) ownWaitTarget(ctx context.Context, progress func(float64)) (*Result, error) {
	buffer := sweepBuffer(manifest.KeyOf(r.workloads[0].object), intstr.FromInt32(0))
	policy := &v1alpha1.BufferPolicy{ObjectMeta: buffer.ObjectMeta, Spec: v1alpha1.BufferPolicySpec{
		BufferRef:  v1alpha1.BufferRef{Name: buffer.Name},
		WaitTarget: &v1alpha1.WaitTarget{Percent: r.percent(), Max: r.workloads[0].peak(), TimeZone: r.opts.TimeZone},
	}}
	w, err := r.play(ctx, OwnWaitTarget, progress, buffer, policy)
	if err != nil {
		return nil, err
	}
	seeded := policy.DeepCopy()
	if learned := w.policies[0].Status.WaitTarget; learned != nil {
		seeded.Spec.WaitTarget.Seed = learned.History
	}
	w.result.seeded = []client.Object{buffer, seeded}
	return w.result, nil
}

// configOf returns an empty one if there is none.
func configOf(objects *manifest.Objects) *v1alpha1.HeadroomConfig {
	return cmp.Or(manifest.Named[*v1alpha1.HeadroomConfig](objects, "", v1alpha1.ConfigName), &v1alpha1.HeadroomConfig{})
}

// givenTarget is empty if the files have none.
func (r *runner) givenTarget() v1alpha1.ClusterWaitTarget {
	for _, obj := range r.given {
		if given, ok := obj.(*v1alpha1.HeadroomConfig); ok {
			return *given.Spec.WaitTarget
		}
	}
	return v1alpha1.ClusterWaitTarget{}
}

// leaveOutOfTarget has every policy judged by the pods that the cluster's waitTarget counts.
func (r *runner) leaveOutOfTarget() {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(r.givenTarget().NamespaceSelector, &metav1.LabelSelector{}))
	if err != nil {
		return // Replaying the target names the mistake.
	}
	for i := range r.workloads {
		w := &r.workloads[i]
		namespace := manifest.Named[*corev1.Namespace](r.snapshot.Objects, "", w.replica.Namespace)
		if w.mayWait = corehelpers.PodPriority(w.replica) < 0 || !planinput.Selects(selector, namespace); w.mayWait {
			r.snapshot.Warn(fmt.Sprintf("the pods of %s are not counted, since a wait target leaves out their namespace or their negative priority", manifest.KeyOf(w.object)))
		}
	}
}

// clusterWaitTarget keeps the rest of the HeadroomConfig, since the result is applied in its place. Pause pods
// have no cap on their cost, so it lifts a default one that makes it miss the target.
func (r *runner) clusterWaitTarget(ctx context.Context, progress func(float64)) (*Result, error) {
	r.objects.Lock()
	spec := configOf(r.snapshot.Objects).Spec
	r.objects.Unlock()
	target := r.givenTarget()
	target.Percent, target.TimeZone, target.Seed = r.percent(), cmp.Or(r.opts.TimeZone, target.TimeZone), nil
	result, capped, err := r.playTarget(ctx, spec, target, progress)
	if err != nil || target.MaxCostPercent != nil || !capped || result.meets(r.opts.Target) {
		return result, err
	}
	target.MaxCostPercent = new(int32(config.MostCostPercent))
	raised, _, err := r.playTarget(ctx, spec, target, progress)
	if err != nil || raised.Waited >= result.Waited {
		return result, err
	}
	raised.uncapped = true
	return raised, nil
}

func (r *runner) playTarget(ctx context.Context, spec v1alpha1.HeadroomConfigSpec, target v1alpha1.ClusterWaitTarget, progress func(float64)) (_ *Result, capped bool, _ error) {
	spec.WaitTarget = &target
	object := &v1alpha1.HeadroomConfig{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ConfigName}, Spec: spec}
	w, err := r.play(ctx, ClusterWaitTarget, progress, object)
	if err != nil {
		return nil, false, err
	}
	status, _ := w.WaitTarget.Status()
	if status == nil {
		return nil, false, fmt.Errorf("%s: the waitTarget cannot be replayed", r.snapshot.Objects.Describe(object))
	}
	seeded := object.DeepCopy()
	seeded.Spec.WaitTarget.Seed, w.result.seeded = status.History, []client.Object{seeded}
	return w.result, w.capped, nil
}
