package demand

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/demand/forecast"
)

// ArrivalsKept is how far back Input.Arrivals must reach.
const ArrivalsKept = 5 * time.Minute

// Reasons of a RoomLimit, beside those of a set's Ready and ReasonQuotaExceeded.
const (
	reasonMaxReached   = "MaxReached"
	reasonBufferLimits = "BufferLimitsReached"
)

// Arrival is how a new pod fared.
type Arrival struct {
	Created time.Time
	// Refused is set if the scheduler may have found no node for it. Bound is zero until it found one.
	Refused bool
	Bound   time.Time
}

func (a Arrival) waited(boot time.Duration) bool {
	return a.Refused && (a.Bound.IsZero() || a.Bound.Sub(a.Created) >= BriefWait(boot))
}

// waitTarget returns the chunks that the policy's waitTarget asks for. Its status moves on at most once
// a minute, and only if that says something new: the model makes up the quiet minutes later.
func (p *policy) waitTarget(ref *v1beta1.ScalableRef, workload *shape, replicas int32, last *v1alpha1.VirtualPodSet) int32 {
	settings, ok := p.forecastSettings(workload, last)
	if !ok {
		return 0
	}
	// A rollout's extra pods need room too.
	now, size := p.ns.in.Now, max(replicas, int32(workload.pods))
	p.ns.wakeAt(now.Truncate(time.Minute).Add(time.Minute))
	model, fresh := p.loadModel(ref.Kind+"/"+ref.Name, size, settings)
	status, stored, storedSize := p.Status.WaitTarget, model.Time(), model.Size()
	due := now.Sub(stored) >= time.Minute || stored.Sub(now) > forecast.MaxSilence
	counted := due && p.countArrivals(model, workload, settings)
	model.Advance(now, size, settings)
	p.answer, p.percent = new(model.Answer(settings)), settings.Percent
	if fresh || counted || model.Size() != storedSize || p.answer.Chunks != status.Chunks || now.Sub(stored).Abs() >= Checkpoint {
		status.Chunks, status.Why, status.History = p.answer.Chunks, p.answer.Why, model.Encode()
		Measure{status}.Trim(now, settings.Zone)
	}
	return status.Chunks
}

func (p *policy) forecastSettings(workload *shape, last *v1alpha1.VirtualPodSet) (settings forecast.Settings, ok bool) {
	spec := p.Spec.WaitTarget
	if spec == nil {
		return settings, false
	}
	if workload.selector == nil {
		return settings, p.ok(problemf(reasonInvalid, "waitTarget needs a buffer whose scalableRef names a workload with a selector"))
	}
	percent, err := config.ParsePercent(spec.Percent)
	if err != nil {
		return settings, p.ok(problemf(reasonInvalid, "waitTarget: percent: %v", err))
	}
	zone, err := config.LoadZone(spec.TimeZone)
	if err != nil {
		// The days are then off by some hours at worst, which is no reason to give up the room.
		zone = time.UTC
		p.ok(problemf(reasonInvalid, "waitTarget: %v", err))
	}
	return forecast.Settings{Percent: percent, Max: spec.Max, Boot: cmp.Or(p.bootTime(last), AssumedBootTime), Zone: zone}, true
}

// loadModel returns the stored model, or else starts the status afresh, from the seed if there is one.
func (p *policy) loadModel(workload string, size int32, settings forecast.Settings) (model *forecast.Model, fresh bool) {
	var seed string
	if data := p.Spec.WaitTarget.Seed; len(data) > 0 {
		var err error
		if model, err = forecast.Decode(data); err != nil {
			p.ok(problemf(reasonInvalid, "waitTarget: the seed is not used: %v", err))
		} else {
			seed = Fingerprint(data)
		}
	}
	if status := p.Status.WaitTarget; status != nil && status.Workload == workload && (seed == "" || seed == status.Seed) {
		if stored, err := forecast.Decode(status.History); err == nil {
			return stored, false
		}
	}
	p.Status.WaitTarget = &v1alpha1.WaitTargetStatus{Workload: workload, Seed: seed, CountedUntil: metav1.NewTime(p.ns.in.Now.Truncate(time.Second))}
	if model == nil {
		model = forecast.New(p.ns.in.Now, size, settings)
	}
	return model, true
}

// countArrivals adds the new pods whose fate is known to the status and the model, and reports whether there were any.
func (p *policy) countArrivals(model *forecast.Model, workload *shape, settings forecast.Settings) bool {
	if p.ns.in.Arrivals == nil {
		return false
	}
	status, until := p.Status.WaitTarget, p.ns.in.Now.Add(-briefWait).Truncate(time.Second)
	var counts v1alpha1.DayOfPods
	for _, arrival := range p.ns.in.Arrivals(p.ns.name, workload.selector) {
		if !arrival.Created.After(status.CountedUntil.Time) || arrival.Created.After(until) {
			continue
		}
		if counts.Pods++; arrival.waited(settings.Boot) {
			counts.Waited++
		}
	}
	if counts.Pods == 0 {
		return false
	}
	limit := status.Limit
	if Limits(limit, until, settings.Boot) {
		counts.Limited = counts.Waited
	}
	// The model allows for max. More chunks would not have helped against any other limit.
	if counts.Limited == 0 || limit.Reason == reasonMaxReached {
		model.Count(int(counts.Pods), int(counts.Waited), settings)
	}
	Measure{status}.Add(counts, until, settings.Zone)
	return true
}

// judgeTarget sets the condition TargetMet. The history outlasts a problem, but not the waitTarget itself.
func (p *policy) judgeTarget(buffer *Buffer) {
	if p.Spec.WaitTarget == nil {
		p.Status.WaitTarget = nil
		meta.RemoveStatusCondition(&p.Status.Conditions, v1alpha1.ConditionTargetMet)
		return
	}
	verdict := metav1.Condition{Status: metav1.ConditionUnknown, Reason: reasonNotInForce, Message: "see the condition Accepted"}
	if p.answer != nil && buffer.Problem == nil {
		p.noteLimit(buffer)
		verdict = Measure{p.Status.WaitTarget}.Verdict(p.percent, p.answer.Learning)
	}
	verdict.Type = v1alpha1.ConditionTargetMet
	SetCondition(&p.Status.Conditions, verdict, p.Generation, p.ns.in.Now)
}

func (p *policy) noteLimit(buffer *Buffer) {
	status := p.Status.WaitTarget
	limit := LimitOn(buffer.Set)
	switch {
	case buffer.Target() < status.Chunks && buffer.Limited != "":
		limit = &v1alpha1.RoomLimit{Reason: ReasonQuotaExceeded, Message: buffer.Limited}
	case buffer.Target() < status.Chunks:
		limit = &v1alpha1.RoomLimit{Reason: reasonBufferLimits, Message: fmt.Sprintf("the buffer's limits allow %d chunks", buffer.Target())}
	case limit == nil && p.answer.Capped:
		limit = &v1alpha1.RoomLimit{Reason: reasonMaxReached, Message: fmt.Sprintf("waitTarget.max allows %d chunks", p.Spec.WaitTarget.Max)}
	}
	status.Limit = NextLimit(status.Limit, limit, p.ns.in.Now)
}
