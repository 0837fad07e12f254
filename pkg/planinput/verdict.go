package planinput

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/demand"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/plan"
)

// Reasons of a RoomLimit, beside those of a set's Ready.
const (
	// ReasonMaxCost: maxCostPercent keeps the room down.
	ReasonMaxCost       = "MaxCostReached"
	reasonNotActing     = "NotActing"
	reasonTooManyPools  = "TooManyPools"
	reasonRoomNotUsable = "RoomNotUsable"
)

func (w *WaitTarget) emptyRow() plan.Demand {
	return plan.Demand{Kind: v1alpha1.SourceHeadroomConfig, Name: v1alpha1.ConfigName, Set: w.newSet("wait-target"), Reason: v1alpha1.ReasonFits}
}

// addToRow keeps the answer of the first set that is worst off.
func (w *WaitTarget) addToRow(d plan.Demand) {
	r := &w.row
	if r.Unplaced == 0 && (d.Unplaced > 0 || r.Upcoming == 0) {
		r.Set, r.Reason, r.Message, r.Verdicts = d.Set, d.Reason, d.Message, d.Verdicts
	}
	r.Wanted, r.Ready, r.Upcoming, r.Unplaced = r.Wanted+d.Wanted, r.Ready+d.Ready, r.Upcoming+d.Upcoming, r.Unplaced+d.Unplaced
	r.Cost += d.Cost
	for group, chunks := range d.Triggered {
		r.AddTriggered(group, chunks)
	}
}

// noteLimits records what keeps each pool's room down. The status names that of the busiest.
func (w *WaitTarget) noteLimits() {
	var named *v1alpha1.RoomLimit
	busiest := -1.0
	for _, p := range w.history.Pools {
		limit := w.limitOf(p)
		if p.limit = demand.NextLimit(p.limit, limit, w.now); limit != nil && p.Namespaces.Total() > busiest {
			named, busiest = limit, p.Namespaces.Total()
		}
	}
	next := demand.NextLimit(w.record.Limit, cmp.Or(named, w.refusal), w.now)
	w.changed, w.record.Limit = w.changed || next != w.record.Limit, next
}

func (w *WaitTarget) limitOf(p *pool) *v1alpha1.RoomLimit {
	if !w.acting {
		return &v1alpha1.RoomLimit{Reason: reasonNotActing, Message: "Headroom only reports, so it keeps no room"}
	}
	for _, set := range w.sets {
		if limit := demand.LimitOn(set.VirtualPodSet); set.pool == p && limit != nil {
			limit.Message = record.Clip(limit.Message)
			return limit
		}
	}
	if !p.capped {
		return nil
	}
	message := fmt.Sprintf("maxCostPercent (%v) does not pay for all the room that %s need", w.settings.MaxCostPercent, &p.rules)
	if p.starved {
		message = fmt.Sprintf("maxCostPercent (%v) does not pay for one more machine for %s", w.settings.MaxCostPercent, &p.rules)
	}
	return &v1alpha1.RoomLimit{Reason: ReasonMaxCost, Message: record.Clip(message)}
}

// StatusDue reports whether there is a status to store. There is one at most once a minute, and once an hour
// while nothing changes: the history makes up the quiet minutes later. New settings are answered at once.
func (w *WaitTarget) StatusDue() bool {
	since := w.now.Sub(w.reported).Abs()
	return w.settings != nil && (w.changed && since >= time.Minute || since >= demand.Checkpoint)
}

// Status returns that of the last plan, and the condition TargetMet. It is nil while no target is in force.
func (w *WaitTarget) Status() (*v1alpha1.WaitTargetStatus, metav1.Condition) {
	if w.settings == nil {
		return nil, metav1.Condition{}
	}
	w.changed, w.reported = false, w.now.Truncate(time.Minute)
	measure := demand.Measure{WaitTargetStatus: &w.record}
	measure.Trim(w.now, w.settings.Zone)
	verdict := measure.Verdict(w.settings.Percent, w.Learning())
	status := w.record.DeepCopy()
	status.Chunks, status.CostPerHour, status.History = int32(w.row.Wanted), plan.FormatCost(w.row.Cost), w.History()
	status.Why = "for the rise that may come within one boot, where the waits that they save are worth their price"
	if w.Learning() {
		status.Why = "a tenth of the pods' requests, or their largest rise so far, while there is little history"
	}
	for _, set := range w.sets {
		status.Room = append(status.Room, v1alpha1.PooledRoom{
			For: record.Clip(set.pool.String()), Requests: set.pool.requests(set.chunks.Shape), Chunks: set.Status.Wanted, Ready: set.Status.Ready,
		})
	}
	return status, verdict
}
