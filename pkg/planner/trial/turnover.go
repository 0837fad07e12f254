package trial

import (
	"cmp"
	"math"
	"slices"
	"time"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/plan"
)

// A cluster that stands still is best served by the cheapest nodes for the pods that it has. One whose pods
// come and go will use the room that is left over, and empties nodes by itself. The two are told apart by the
// changes of the last few times scaleDown.unneededTime, which is the operator's word on what counts as lasting.

const (
	// turnoverWindow is in multiples of unneededTime, and samplesPerWait is how many samples each has at most.
	turnoverWindow = 3
	samplesPerWait = 10
	// leastChanges is how many samples it takes to tell turnover from a single step, such as a deployment.
	leastChanges = 4
	// The rise to be ready for is the largest of the window, up to maxWobble of the load, and a share of what the
	// load has gained over the window before. So nodes are large while the day climbs, and small at its top, where
	// they are the first to go again.
	maxWobble, trendShare = 0.035, 0.5
	// MaxRise bounds what one purchase buys ahead, in all zones together.
	MaxRise = 0.1
)

// Changing reports whether pods keep coming and going.
func (t *Trial) Changing() bool { return !t.TimersElapsed && t.Now.Before(t.Turnover.Until) }

func (t *Trial) followTurnover() {
	wait := t.Settings.Groups.UnneededTime
	t.Turnover = t.Memory.Turnover
	samples := t.Turnover.Samples
	if t.TimersElapsed || len(samples) > 0 && t.Now.Sub(samples[len(samples)-1].At) < wait/samplesPerWait {
		return
	}
	load := t.load()
	if end := len(samples) - 1; end >= 0 && samples[end].Size == load.Size {
		t.Turnover.Differs = time.Time{}
		return
	}
	// A drain moves the load too, between a pod's eviction and its successor, but only for a moment.
	if len(samples) > 0 && !t.Changing() && slices.ContainsFunc(t.Leaving, func(l plan.Leaving) bool { return l.Drain }) {
		if t.Turnover.Differs = cmp.Or(t.Turnover.Differs, t.Now); t.Now.Sub(t.Turnover.Differs) < wait/2 {
			return
		}
	}
	window, changing := turnoverWindow*wait, t.Changing()
	t.Turnover = plan.Turnover{Samples: since(append(slices.Clip(samples), load), t.Now.Add(-2*window))}
	recent := since(t.Turnover.Samples, t.Now.Add(-window))
	// Once it has begun, any change keeps it up. Each lull would else bring on the drains that were being spared.
	if !changing && (len(recent) <= leastChanges || t.Now.Sub(recent[1].At) < wait) {
		return
	}
	lowest, rise := math.Inf(1), 0.0
	for _, s := range recent {
		lowest = min(lowest, s.Value())
		rise = max(rise, s.Value()-lowest)
	}
	present := max(load.Value(), PriceTolerance)
	trend := meanValue(recent, t.Now.Add(-window), t.Now) - meanValue(t.Turnover.Samples, t.Now.Add(-2*window), t.Now.Add(-window))
	t.Turnover.Until = t.Now.Add(window)
	t.Turnover.Rise = min(max(min(rise/present, maxWobble)+trendShare*trend/present, 0), MaxRise)
}

// since keeps the last sample before a time too, which says what the load was then.
func since(samples []plan.Load, from time.Time) []plan.Load {
	for len(samples) > 1 && !samples[1].At.After(from) {
		samples = samples[1:]
	}
	return samples
}

// meanValue takes the load to have been that of the first sample before there was one.
func meanValue(samples []plan.Load, from, to time.Time) (mean float64) {
	samples = since(samples, from)
	mean = samples[0].Value()
	for i := 1; i < len(samples) && samples[i].At.Before(to); i++ {
		mean += (samples[i].Value() - samples[i-1].Value()) * float64(to.Sub(samples[i].At)) / float64(to.Sub(from))
	}
	return mean
}

// load leaves out terminating pods, so that an eviction changes nothing.
func (t *Trial) load() plan.Load {
	load := plan.Load{At: t.Now}
	add := func(class *cluster.Class, count int) {
		if !class.Terminating && !t.Model.Expendable(class) {
			load.Size = load.Plus(plan.SizeOf(&class.Requests), float64(count))
		}
	}
	for _, node := range t.Model.Nodes() {
		for _, tenant := range node.Tenants() {
			add(tenant.Class, tenant.Count)
		}
		load.Size = load.Plus(plan.SizeOf(node.Daemons()), -1)
	}
	for _, class := range t.PendingClasses {
		if class.Pending()[0].Movable {
			add(class, len(class.Pending()))
		}
	}
	return load
}

// Fell is when the requests were last seen markedly below an earlier sample's, or zero.
func (t *Trial) Fell() (at time.Time) {
	const markedFall = 0.05
	highest := 0.0
	for _, s := range t.Turnover.Samples {
		value := s.Value()
		if value < (1-markedFall)*highest {
			at, highest = s.At, value
		}
		highest = max(highest, value)
	}
	return at
}
