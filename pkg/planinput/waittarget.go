package planinput

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/demand"
	"headroom.dev/headroom/pkg/demand/forecast"
	"headroom.dev/headroom/pkg/plan"
)

// WaitTarget keeps the room of the cluster's waitTarget. It learns from the pods that come and go in the model, and
// gives the planner sets that exist only in memory. It has no client and no clock, and does nothing without a target.
type WaitTarget struct {
	// Object has the history to begin with. It is read when a target comes into force, and may be nil.
	Object *v1alpha1.HeadroomConfig

	model *cluster.Model
	// settings is nil while no target is in force.
	settings *config.WaitTarget
	now      time.Time
	acting   bool

	history history
	// record is the part of the status that outlasts a pass, and seedError is why the seed is not used.
	record    v1alpha1.WaitTargetStatus
	seedError error
	podsByPool
	arrivals

	bill bill
	// sets have the status that the last plan gave them, and row is their sum.
	sets []*roomSet
	row  plan.Demand
	// changed is true if a status would say something that the last one did not.
	changed  bool
	reported time.Time
}

// NewWaitTarget returns one that has learned nothing.
func NewWaitTarget(model *cluster.Model) *WaitTarget { return &WaitTarget{model: model} }

// Add learns from the model as it is now, and adds the room to an input that has its groups and its declared demand.
// While Headroom is not acting, waits say nothing of its room.
func (w *WaitTarget) Add(in *plan.Input, acting bool) {
	settings := in.Settings.WaitTarget
	if settings == nil {
		if w.settings != nil {
			w.model.WatchPods(nil)
			*w = WaitTarget{Object: w.Object, model: w.model}
		}
		return
	}
	before, reconfigured := w.now, !settings.Equal(w.settings)
	w.now, w.acting = in.Now, acting
	if w.settings == nil {
		w.model.WatchPods(w.podChanged)
		w.arrivals = newArrivals()
		before = w.restore()
	}
	if w.settings = settings; reconfigured {
		w.plantSeed(settings)
		w.reported = time.Time{}
	}
	if !before.IsZero() && before.Unix()/3600 != w.now.Unix()/3600 {
		w.age()
	}
	if reconfigured || before.Unix()/60 != w.now.Unix()/60 {
		w.recount(in)
	}
	w.countArrivals()
	for pool, load := range w.loads() {
		pool.Observe(w.now, load, w.forecastSettings(pool))
	}
	w.size(in)
	in.Sets = slices.Clip(in.Sets)
	for _, set := range w.sets {
		in.Sets = append(in.Sets, set.VirtualPodSet)
	}
}

func (w *WaitTarget) forecastSettings(p *pool) forecast.Settings {
	return forecast.Settings{Percent: w.settings.Percent, Max: math.MaxInt32, Boot: cmp.Or(p.Boot, demand.AssumedBootTime), Zone: w.settings.Zone}
}

func (w *WaitTarget) age() {
	w.bill = bill{}
	w.history.Feedback.Age()
	w.history.Pools = slices.DeleteFunc(w.history.Pools, func(p *pool) bool {
		p.Age()
		p.Namespaces.Age()
		return p.Models() == 0
	})
}

// Conclude takes its own sets out of the plan for an input that it added to, and gives them one row of demand.
// It reports whether the plan has shown something that calls for another at once.
func (w *WaitTarget) Conclude(in *plan.Input, p *plan.Plan) (again bool) {
	if w.settings == nil {
		return false
	}
	declared := len(p.Sets) - len(w.sets)
	for i, set := range w.sets {
		w.changed = w.changed || set.Status.Ready != p.Sets[declared+i].Status.Ready
		set.VirtualPodSet = p.Sets[declared+i]
	}
	p.Sets = p.Sets[:declared]
	w.row = w.emptyRow()
	p.Demand = slices.DeleteFunc(p.Demand, func(d plan.Demand) bool {
		ours := d.Set != nil && d.Kind == v1alpha1.SourceHeadroomConfig
		if ours {
			w.addToRow(d)
		}
		return ours
	})
	w.row.Message = cmp.Or(w.row.Message, "no room is worth keeping at present")
	if w.row.Wanted > 0 && w.row.Unplaced == 0 {
		w.row.Message = fmt.Sprintf("%d of %d chunks fit Ready nodes", w.row.Ready, w.row.Wanted)
	}
	again = w.followPlan(in, p)
	w.noteLimits()
	p.Demand = append(p.Demand, w.row)
	return again
}

// NextForecast is when the room may change though nothing else has, or zero.
func NextForecast(in *plan.Input) time.Time {
	if in.Settings.WaitTarget == nil {
		return time.Time{}
	}
	return in.Now.Truncate(time.Minute).Add(time.Minute)
}

// Learning reports whether there is too little history to go by.
func (w *WaitTarget) Learning() bool {
	return !slices.ContainsFunc(w.history.Pools, func(p *pool) bool { return !p.Learning() })
}

// Capped reports whether maxCostPercent kept some room down in the last pass.
func (w *WaitTarget) Capped() bool {
	return slices.ContainsFunc(w.history.Pools, func(p *pool) bool { return p.capped })
}
