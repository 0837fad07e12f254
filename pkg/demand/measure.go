package demand

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/demand/forecast"
)

const (
	// briefWait is too short to be for a machine: a pod is also refused while its claim is bound, or its predecessor stops.
	briefWait = 15 * time.Second
	// Checkpoint is how often a history is stored while nothing changes, so that a longer silence can be known for a gap.
	Checkpoint = forecast.MaxSilence - 10*time.Minute
	// measuredDays before today are in the measured share.
	measuredDays = 7
)

// Reasons of the condition TargetMet, beside those of a RoomLimit.
const (
	reasonMet        = "Met"
	reasonLearning   = "Learning"
	reasonNoNewPods  = "NoNewPods"
	reasonNotInForce = "NotInForce"
	reasonUnforeseen = "RisesNotForeseen"
)

// BriefWait is the shortest wait that counts.
func BriefWait(boot time.Duration) time.Duration { return min(briefWait, boot/2) }

// Measure keeps the record of how a wait target has done, whether a workload's or the cluster's.
type Measure struct{ *v1alpha1.WaitTargetStatus }

// Add counts the pods that were created up to some time.
func (m Measure) Add(counts v1alpha1.DayOfPods, until time.Time, zone *time.Location) {
	date := until.In(zone).Format(time.DateOnly)
	if len(m.Days) == 0 || m.Days[len(m.Days)-1].Date < date {
		m.Days = append(m.Days, v1alpha1.DayOfPods{Date: date})
	}
	addDay(&m.Days[len(m.Days)-1], counts)
	m.CountedUntil = metav1.NewTime(until.Truncate(time.Second))
}

func addDay(sum *v1alpha1.DayOfPods, day v1alpha1.DayOfPods) {
	sum.Pods, sum.Waited, sum.Limited = sum.Pods+day.Pods, sum.Waited+day.Waited, sum.Limited+day.Limited
}

// Trim drops the days that are too old to count.
func (m Measure) Trim(now time.Time, zone *time.Location) {
	first := now.In(zone).AddDate(0, 0, -measuredDays).Format(time.DateOnly)
	m.Days = slices.DeleteFunc(m.Days, func(day v1alpha1.DayOfPods) bool { return day.Date < first })
	m.Days = m.Days[max(0, len(m.Days)-measuredDays-1):] // A clock that was set back leaves more.
}

// Limits reports whether a limit is to blame for a wait. Room comes a boot time after one has lifted.
func Limits(limit *v1alpha1.RoomLimit, at time.Time, boot time.Duration) bool {
	return limit != nil && (limit.Until == nil || at.Sub(limit.Until.Time) <= boot+time.Minute)
}

// LimitOn returns why some of a set's chunks have no room, or nil. Room that a rollout has borrowed is not limited:
// more of it would spare pods a wait.
func LimitOn(set *v1alpha1.VirtualPodSet) *v1alpha1.RoomLimit {
	ready := meta.FindStatusCondition(set.Status.Conditions, v1alpha1.ConditionReady)
	if set.Status.Unplaced == 0 || ready == nil || ready.Reason == v1alpha1.ReasonDelayed {
		return nil
	}
	return &v1alpha1.RoomLimit{Reason: ready.Reason, Message: ready.Message}
}

// NextLimit returns the limit to keep on record, given the one that applies now, if any.
func NextLimit(before, present *v1alpha1.RoomLimit, now time.Time) *v1alpha1.RoomLimit {
	switch {
	case present != nil && (before == nil || before.Until != nil || before.Reason != present.Reason):
		return present
	case present == nil && before != nil && before.Until == nil:
		return &v1alpha1.RoomLimit{Reason: before.Reason, Message: before.Message, Until: new(metav1.NewTime(now.Truncate(time.Second)))}
	}
	return before
}

// Verdict sets the measured share, and returns the condition TargetMet.
func (m Measure) Verdict(percent float64, learning bool) metav1.Condition {
	var week v1alpha1.DayOfPods
	for _, day := range m.Days {
		addDay(&week, day)
	}
	m.MeasuredPercent = ""
	measured := "no pod was created in the last week"
	if week.Pods > 0 {
		// Rounded down, so that a miss never shows the target's own figure.
		m.MeasuredPercent = strconv.FormatFloat(float64(100_000*(week.Pods-week.Waited)/week.Pods)/1000, 'f', -1, 64)
		measured = fmt.Sprintf("%s%% of the last week's %d new pods did not wait, against a target of %v%%", m.MeasuredPercent, week.Pods, percent)
	}
	const name = v1alpha1.ConditionTargetMet
	excess := float64(week.Waited) - (100-percent)*float64(week.Pods)/100 - 1e-9
	switch {
	case excess > 0 && m.Limit != nil && (float64(week.Limited) >= excess || 2*week.Limited >= week.Waited):
		return condition(name, false, m.Limit.Reason, fmt.Sprintf("%s; %d waited under a limit: %s", measured, week.Limited, m.Limit.Message))
	case learning:
		return metav1.Condition{Type: name, Status: metav1.ConditionUnknown, Reason: reasonLearning, Message: "there is too little history to go by yet; " + measured}
	case week.Pods == 0:
		return metav1.Condition{Type: name, Status: metav1.ConditionUnknown, Reason: reasonNoNewPods, Message: measured}
	case excess > 0:
		return condition(name, false, reasonUnforeseen, measured+"; the margin is raised until that is made up for")
	}
	return condition(name, true, reasonMet, measured)
}
