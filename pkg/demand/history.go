package demand

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// maxSamples bounds one history, which lives in a status.
const maxSamples = 6

func highest(a, b int32) bool { return a > b }
func lowest(a, b int32) bool  { return a < b }

// record adds the present value to a history whose first sample is the extreme of the last window.
// Only samples that beat every later one are kept, so a steady value changes nothing.
func (ns *namespace) record(history []v1alpha1.Sample, present v1alpha1.Sample, window time.Duration, beats func(a, b int32) bool) []v1alpha1.Sample {
	var kept []v1alpha1.Sample
	for _, sample := range history {
		if window <= 0 || !beats(sample.Replicas, present.Replicas) {
			break
		}
		if sample.Until == nil {
			// A status keeps whole seconds, and the window must not come out shorter.
			sample.Until = new(metav1.NewTime(ns.in.Now.Add(time.Second - 1).Truncate(time.Second)))
		}
		if sample.Until.Add(window).After(ns.in.Now) {
			kept = append(kept, sample)
		}
	}
	for len(kept) >= maxSamples {
		kept = mergeClosest(kept)
	}
	if len(kept) > 0 {
		ns.wakeAt(kept[0].Until.Add(window))
	}
	return append(kept, present)
}

// mergeClosest joins the two samples that together lasted the shortest time. The extreme one stands for both,
// which errs toward more spare room. The oldest is left alone, or a steady ramp would put its end off for ever.
func mergeClosest(samples []v1alpha1.Sample) []v1alpha1.Sample {
	gap := func(i int) time.Duration { return samples[i+1].Until.Sub(samples[i-1].Until.Time) }
	best := 1
	for i := 2; i < len(samples)-1; i++ {
		if gap(i) < gap(best) {
			best = i
		}
	}
	samples[best].Until = samples[best+1].Until
	return slices.Delete(samples, best+1, best+2)
}
