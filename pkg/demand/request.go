package demand

import (
	"errors"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "headroom.dev/headroom/apis/autoscaling/v1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/hold"
)

const (
	defaultValidity = 7 * 24 * time.Hour
	bookingTime     = 10 * time.Minute
	// requestGrace is how long a new request waits for what it refers to, which may be created a
	// moment after it or reach the cache late.
	requestGrace = 30 * time.Second
	// endedSetRetention lets the planner give back a failed booking's machines, and people look.
	endedSetRetention = time.Hour
	// giveBackTime is the longest that Failed waits for a booking's machines to be on their way out.
	// Kueue deletes a failed request at once, and the record of its purchases goes with it.
	giveBackTime = 30 * time.Second
)

// Request is the outcome for one ProvisioningRequest of a class that Headroom serves.
type Request struct {
	Object *v1.ProvisioningRequest
	Set    *v1alpha1.VirtualPodSet
	// Problem is why there is no set. With Final, there never will be one.
	Problem *Problem
	Final   bool
	// Note says why a new set's shape may differ from that of a real pod.
	Note string

	// givingBack holds back the condition Failed.
	givingBack bool
}

// Ending returns the condition that ended a request, or nil.
func Ending(request *v1.ProvisioningRequest) *metav1.Condition {
	if failed := trueCondition(request, v1.Failed); failed != nil {
		return failed
	}
	return trueCondition(request, v1.BookingExpired)
}

func trueCondition(request *v1.ProvisioningRequest, name string) *metav1.Condition {
	if c := meta.FindStatusCondition(request.Status.Conditions, name); c != nil && c.Status == metav1.ConditionTrue {
		return c
	}
	return nil
}

func (ns *namespace) resolveRequests() {
	// Sets are made once and never change: neither a template that goes nor a quota that fills, as the
	// job's own pods make it do, takes back a promise. So they are charged before any new request.
	var waiting []*v1.ProvisioningRequest
	ns.requestQuota = requestQuota{before: ns.ledger.clone()}
	for _, request := range ns.requests {
		outcome := Request{Object: request, Set: ns.existingSet(v1alpha1.SourceProvisioningRequest, request)}
		switch ending := Ending(request); {
		case ns.modeOf(request) == "":
			ns.skip(v1alpha1.SourceProvisioningRequest, request.Name, problemf(ReasonNotServed,
				"class %s, with these parameters, is for another controller", request.Spec.ProvisioningClassName))
		case ending != nil:
			dropAt := ending.LastTransitionTime.Add(endedSetRetention)
			if outcome.Set != nil && outcome.Set.Status.Phase.Ended() && dropAt.After(ns.in.Now) {
				ns.wakeAt(dropAt)
			} else {
				outcome = Request{Object: request, Problem: &Problem{Reason: ending.Reason, Message: ending.Message}, Final: true}
			}
			ns.addRequest(outcome)
		case outcome.Set != nil && !ns.revoked(outcome.Set):
			outcome.givingBack = ns.givingBack(outcome.Set)
			ns.ledger.takeSet(outcome.Set)
			ns.requestQuota.sets = append(ns.requestQuota.sets, outcome.Set)
			ns.addRequest(outcome)
		default:
			waiting = append(waiting, request)
		}
	}
	for _, request := range waiting {
		if outcome, err := ns.book(request); err == nil {
			ns.addRequest(outcome)
		} else if !errors.Is(err, ErrPending) {
			ns.addRequest(ns.refuse(request, asProblem(err)))
		}
	}
}

func (ns *namespace) givingBack(set *v1alpha1.VirtualPodSet) bool {
	if set.Status.Phase != v1alpha1.PhaseFailed || len(set.Status.Purchases) == 0 || verdict(set).Reason != v1alpha1.ReasonDeadlineExceeded || set.Spec.Deadline == nil {
		return false
	}
	until := set.Spec.Deadline.Add(giveBackTime)
	ns.wakeAt(until)
	return until.After(ns.in.Now)
}

// revoked reports whether the namespace lost the right to an exclusive booking before it was provisioned.
func (ns *namespace) revoked(set *v1alpha1.VirtualPodSet) bool {
	return set.Spec.Exclusive && !ns.mayReserve && set.Status.ProvisionedAt == nil
}

func (ns *namespace) addRequest(outcome Request) {
	ns.out.Requests = append(ns.out.Requests, outcome)
	ns.emit(outcome.Set)
	if outcome.Problem != nil {
		ns.skip(v1alpha1.SourceProvisioningRequest, outcome.Object.Name, outcome.Problem)
	}
}

// modeOf returns "" for a request that is meant for somebody else.
func (ns *namespace) modeOf(request *v1.ProvisioningRequest) v1alpha1.Mode {
	ours, class := ns.in.ProcessorInstance, request.Spec.ProvisioningClassName
	named := string(request.Spec.Parameters[v1.ParameterProcessorInstance])
	switch {
	case class == v1.ClassAtomicScaleUp && ours == "":
		return v1alpha1.ModeAtomic
	case class == v1.ClassCheckCapacity && named == ours, class == ours+v1.ClassCheckCapacity && named == "":
		return v1alpha1.ModeCheck
	}
	return ""
}

func (ns *namespace) book(request *v1.ProvisioningRequest) (Request, error) {
	outcome := Request{Object: request}
	spec, err := ns.terms(request)
	if err != nil {
		return outcome, err
	}
	var errs []error
	for _, podSet := range request.Spec.PodSets {
		s, err := ns.templateShape(podSet.PodTemplateRef.Name, nil)
		if err == nil && spec.Exclusive && !hold.ToleratesBooking(&s.template.Spec) {
			err = problemf(reasonNoToleration, "an exclusive booking's pods must tolerate the taint %s:%s, and those of PodTemplate %s do not",
				v1alpha1.BookedTaint, corev1.TaintEffectNoSchedule, podSet.PodTemplateRef.Name)
		}
		if s.note != "" {
			outcome.Note = s.note
		}
		topology, invalid := topologyOf(s.template.ObjectMeta, ns.hierarchies)
		if invalid != nil {
			err = problemf(reasonInvalid, "PodTemplate %s: %v", podSet.PodTemplateRef.Name, invalid)
		}
		errs = append(errs, err)
		spec.PodSets = append(spec.PodSets, v1alpha1.PodSet{Template: s.template, Count: podSet.Count, Topology: topology})
	}
	if err := errors.Join(append(errs, checkGroups(spec.PodSets))...); err != nil {
		ns.wakeAt(spec.Deadline.Time)
		return outcome, err
	}
	set := ns.newSet(v1alpha1.SourceProvisioningRequest, request, spec)
	if err := ns.chargeRequest(set); err != nil {
		ns.wakeAt(spec.Deadline.Time)
		return outcome, err
	}
	outcome.Set = set
	return outcome, nil
}

// terms returns a request's spec without the pod sets.
func (ns *namespace) terms(request *v1.ProvisioningRequest) (v1alpha1.VirtualPodSetSpec, error) {
	spec := v1alpha1.VirtualPodSetSpec{Mode: ns.modeOf(request), NoRetry: noRetry(request)}
	if err := checkCounts(request.Spec.PodSets); err != nil {
		return spec, err
	}
	validity := defaultValidity
	if text, ok := request.Spec.Parameters[v1.ParameterValidUntilSeconds]; ok {
		seconds, err := strconv.ParseInt(string(text), 10, 32)
		if err != nil || seconds <= 0 {
			return spec, problemf(reasonInvalid, "parameter %s must be a whole number of seconds from 1 to 2147483647, not %q", v1.ParameterValidUntilSeconds, text)
		}
		validity = time.Duration(seconds) * time.Second
	}
	if text, ok := request.Spec.Parameters[v1.ParameterExclusive]; ok {
		var err error
		if spec.Exclusive, err = strconv.ParseBool(string(text)); err != nil {
			return spec, problemf(reasonInvalid, `parameter %s must be "true" or "false", not %q`, v1.ParameterExclusive, text)
		}
	}
	deadline := createdAt(request, ns.in.Now).Add(validity)
	if provisioned := trueCondition(request, v1.Provisioned); provisioned != nil {
		// Another autoscaler made the promise. What is left of its time is honoured.
		deadline = provisioned.LastTransitionTime.Add(bookingTime)
		spec.BookingSeconds, spec.NoRetry = new(max(int32(deadline.Sub(ns.in.Now)/time.Second), 1)), false
	}
	if !deadline.After(ns.in.Now) {
		return spec, problemf(v1.ReasonExpired, "the request's time ran out at %s", deadline.UTC().Format(time.RFC3339))
	}
	spec.Deadline = new(metav1.NewTime(deadline))
	if problem := ns.checkMayReserve("parameter " + v1.ParameterExclusive); spec.Exclusive && problem != nil {
		return spec, problem
	}
	return spec, nil
}

func noRetry(request *v1.ProvisioningRequest) bool {
	return request.Spec.Parameters[v1.ParameterNoRetry] == "true"
}

func checkCounts(podSets []v1.PodSet) error {
	if len(podSets) == 0 || len(podSets) > maxPodSets {
		return problemf(reasonInvalid, "a request has from 1 to %d pod sets, not %d", maxPodSets, len(podSets))
	}
	var total int64
	for i, podSet := range podSets {
		if podSet.Count < 1 {
			return problemf(reasonInvalid, "podSets[%d].count must be at least 1", i)
		}
		total += int64(podSet.Count)
	}
	if total > v1alpha1.MaxBookedPods {
		return problemf(reasonTooManyPods, "the request is for %d pods, and the limit is %d", total, v1alpha1.MaxBookedPods)
	}
	return nil
}

// refuse decides whether a problem can still pass.
func (ns *namespace) refuse(request *v1.ProvisioningRequest, problem *Problem) Request {
	outcome := Request{Object: request, Problem: problem}
	switch problem.Reason {
	case ReasonQuotaExceeded:
		outcome.Final = noRetry(request)
	case reasonAdmissionUnavailable:
	case reasonTemplateNotFound, reasonPodRefused, reasonNoToleration, reasonNotAllowed:
		graceEnd := createdAt(request, ns.in.Now).Add(requestGrace)
		outcome.Final = !graceEnd.After(ns.in.Now)
		ns.wakeAt(graceEnd)
	default:
		outcome.Final = true
	}
	return outcome
}
