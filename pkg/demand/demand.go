// Package demand turns declared demand (buffers, their policies, requests and gangs) into
// VirtualPodSets. It is pure: the controller, plan and replay all run it, and none of them can
// disagree about a shape or a count.
package demand

import (
	"errors"
	"fmt"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// Input is everything that the answer depends on. Resolve modifies none of it.
type Input struct {
	Now time.Time
	// Objects are typed objects in any order, existing VirtualPodSets included. Unrelated kinds are
	// passed over.
	Objects []runtime.Object
	// Neighbours are the sets of namespaces that are left out of Objects, but share a ClusterResourceQuota with one that is not.
	Neighbours []Neighbour
	// Scale reads the scale of a workload that is not of a built-in kind. It may be nil.
	Scale func(namespace string, ref v1beta1.ScalableRef) (*autoscalingv1.Scale, error)
	// Arrivals returns the matching pods that were created in the last ArrivalsKept, deleted ones
	// included. It is asked only after Live.Pods has answered for the selector, and may be nil.
	Arrivals func(namespace string, selector labels.Selector) []Arrival
	// Live is nil when there is no API server to ask.
	Live Live
	// ProcessorInstance, if set, limits the requests served to check-capacity ones that name it.
	ProcessorInstance string
}

// Live is what only a running cluster can tell. Its methods must not block: like Input.Scale, they
// return ErrPending until they know.
type Live interface {
	// DryRun returns the pod as admission would leave it. The pod's name changes whenever the
	// answer may have.
	DryRun(pod *corev1.Pod) (*corev1.Pod, error)
	// Pods returns the matching pods, in place of those among Input.Objects. Unless whole is set,
	// only their resources are needed.
	Pods(namespace string, selector labels.Selector, whole bool) ([]*corev1.Pod, error)
}

// ErrPending leaves an object, and the set that it has, as they are for now.
var ErrPending = errors.New("not known yet")

// ErrPassing marks a failure to read a workload's scale that says nothing of the workload. Its buffer keeps its room.
var ErrPassing = errors.New("the API server gave no answer")

// Result is the demand of all namespaces, in a stable order.
type Result struct {
	// Sets are all the sets that should exist. One that continues an existing set has its identity
	// and status.
	Sets []*v1alpha1.VirtualPodSet
	// Skipped are the objects that yield no set, and the policies that are not wholly in force.
	Skipped []Skipped
	// Policies carry their next status, which the next call needs as history.
	Policies []*v1alpha1.BufferPolicy
	// Buffers and Requests are the outcomes for the objects that Headroom serves.
	Buffers  []Buffer
	Requests []Request
	// Next is when time alone changes the answer, or zero for never.
	Next time.Time
}

// Skipped says why an object yields no demand.
type Skipped struct {
	Kind, Namespace, Name string
	Reason, Message       string
}

// Problem is why an object cannot be served as written.
type Problem struct{ Reason, Message string }

func (p *Problem) Error() string { return p.Message }

// Reasons of a Problem.
const (
	// ReasonNotServed: the object is meant for another controller.
	ReasonNotServed = "NotServed"
	// ReasonGangIncomplete: a PodGroup has nothing to book yet, or any more.
	ReasonGangIncomplete = "NothingToBook"
	// ReasonQuotaExceeded: a ResourceQuota has no room for the demand.
	ReasonQuotaExceeded = "QuotaExceeded"

	reasonInvalid          = v1alpha1.ReasonInvalid
	reasonTemplateNotFound = "PodTemplateNotFound"
	reasonWorkload         = "WorkloadUnavailable"
	reasonPodRefused       = "PodRefused"
	reasonTooManyPods      = "TooManyPods"
	reasonNotAllowed       = "ReservationsNotAllowed"
	reasonNoToleration     = "TolerationMissing"
	reasonBufferNotFound   = "BufferNotFound"
	reasonHPANotFound      = "HPANotFound"
	reasonInvalidSchedule  = "InvalidSchedule"
	reasonConflict         = "Conflict"

	reasonAdmissionUnavailable = "AdmissionUnavailable"
)

func problemf(reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func asProblem(err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	return &Problem{Reason: reasonInvalid, Message: err.Error()}
}

// Resolve returns the sets that the objects ask for.
func Resolve(in Input) *Result {
	result := &Result{}
	namespaces := index(&in, result)
	shared := shareQuotas(&in, namespaces)
	// The order is that of the claims on a quota, which several namespaces may share.
	oneShots, bookings := map[*namespace]map[string]func(){}, map[*namespace]func(){}
	shared.chargePromises()
	for _, ns := range namespaces {
		oneShots[ns], bookings[ns] = ns.setAsideOneShots(), ns.setAsideBookings()
	}
	for _, ns := range namespaces {
		bookings[ns]()
		ns.resolveRequests()
		ns.resolveGangs()
	}
	for _, ns := range namespaces {
		shared.chargeSpareBefore(ns.name)
		ns.resolveBuffers(oneShots[ns])
		ns.keepForeignSets()
	}
	return result
}
