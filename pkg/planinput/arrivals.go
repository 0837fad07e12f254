package planinput

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	nodeutil "k8s.io/kubernetes/pkg/util/node"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/demand"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/plan"
)

const (
	// mostArrivals bounds memory while no pass can run. Further pods are not counted.
	mostArrivals = 100_000
	// successorTime is how long an evicted pod's controller may take to make the next.
	successorTime = 10 * time.Minute
)

// arrivals follows new pods until it is known whether they had to wait for a machine.
type arrivals struct {
	// open are in order of arrival. pending has those of them that have no node.
	open    []*arrival
	pending map[types.UID]*arrival
	// leaving are the nodes that Headroom is draining. displaced counts, by controller, the pods that have left those
	// or were disrupted in another way. Their successors are no rise in demand, so no margin would be kept for them.
	leaving   sets.Set[string]
	displaced map[types.UID]displaced
	// refusal is why no room could have spared some new pod of the last plan its wait.
	refusal *v1alpha1.RoomLimit
}

type arrival struct {
	uid   types.UID
	class *cluster.Class
	// since is the time of the first pass that knew of it.
	since time.Time
	fate  fate
}

// fate is what plans have said of a pending pod.
type fate int

const (
	hasRoom fate = iota
	needsMachine
	// limited waits whatever room is kept, and neverFits could use none.
	limited
	neverFits
)

type displaced struct {
	pods int
	at   time.Time
}

func newArrivals() arrivals {
	return arrivals{pending: map[types.UID]*arrival{}, displaced: map[types.UID]displaced{}}
}

// podChanged is given nil for a pod that was not there before, or is not there after.
func (w *WaitTarget) podChanged(before, after *cluster.Pod) {
	w.addBound(before, -1)
	w.addBound(after, 1)
	if before != nil && (after == nil || after.UID != before.UID || after.Class.Terminating && !before.Class.Terminating) {
		w.departed(before, after)
	}
	if after == nil || !served(after) || after.Class.Terminating || len(after.Spec.SchedulingGates) > 0 {
		return
	}
	if before == nil || before.UID != after.UID || len(before.Spec.SchedulingGates) > 0 {
		w.arrived(after)
	}
	if after.Spec.NodeName != "" {
		delete(w.pending, after.UID)
	}
}

func (w *WaitTarget) addBound(pod *cluster.Pod, count int) {
	if !takesRoom(pod) {
		return
	}
	if m := w.memberOf(pod.Class); m.pool != nil {
		m.pool.bound.Add(m.shape, count)
	}
}

// departed is given nil for a pod that has gone at once.
func (w *WaitTarget) departed(pod, after *cluster.Pod) {
	delete(w.pending, pod.UID)
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || pod.Class.Terminating || pod.Spec.NodeName == "" {
		return
	}
	node := w.model.Node(pod.Spec.NodeName)
	if node == nil || !nodeutil.IsNodeReady(node.Object()) || w.leaving.Has(node.Name) || disrupted(cmp.Or(after, pod)) {
		w.displaced[owner.UID] = displaced{w.displaced[owner.UID].pods + 1, w.now}
	}
}

func (w *WaitTarget) arrived(pod *cluster.Pod) {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && w.displaced[owner.UID].pods > 0 {
		w.displaced[owner.UID] = displaced{w.displaced[owner.UID].pods - 1, w.now}
	} else if len(w.open) < mostArrivals && w.counts(pod.Class) {
		a := &arrival{uid: pod.UID, class: pod.Class}
		w.open, w.pending[pod.UID] = append(w.open, a), a
	}
}

func (w *WaitTarget) forgetDisplaced() {
	maps.DeleteFunc(w.displaced, func(_ types.UID, d displaced) bool { return d.pods == 0 || w.now.Sub(d.at) > successorTime })
}

// followPlan notes what a plan says of the pending pods, and reports whether it placed pods that the load had left out.
func (w *WaitTarget) followPlan(in *plan.Input, p *plan.Plan) (more bool) {
	placed, short := map[*cluster.Class]int{}, sets.New[*cluster.Class]()
	w.refusal = nil
	for i := range p.Demand {
		d := &p.Demand[i]
		for at, pod := range d.Pods {
			if a := w.pending[pod.UID]; a != nil {
				w.follow(a, d, at)
			}
			switch known := w.model.Pod(pod.Namespace, pod.Name); {
			case known == nil || !served(known) || !w.counts(known.Class):
			case at < d.Ready+d.Upcoming:
				placed[known.Class]++
			default:
				short.Insert(known.Class)
			}
		}
	}
	for class, count := range placed {
		if more = more || count > w.placed[class]; !short.Has(class) {
			placed[class] = math.MaxInt
		}
	}
	w.placed, w.leaving = placed, sets.New[string]()
	for _, l := range in.Leaving {
		w.leaving.Insert(l.Node)
	}
	for _, r := range p.Removals {
		w.leaving.Insert(r.Node)
	}
	return more
}

// follow gives a pending pod the fate of one of a demand's.
func (w *WaitTarget) follow(a *arrival, d *plan.Demand, pod int) {
	var limit *v1alpha1.RoomLimit
	switch a.fate = fateOf(d, pod); {
	case a.fate == limited:
		limit = &v1alpha1.RoomLimit{Reason: d.Reason, Message: record.Clip(d.Message)}
	case a.fate != needsMachine:
	case w.memberOf(a.class).crowdedOut:
		limit = &v1alpha1.RoomLimit{Reason: reasonTooManyPools, Message: fmt.Sprintf(
			"pods in namespace %s get no room, since too many others already need separate room for their selectors, tolerations or devices", a.class.Namespace)}
	case w.cannotUseRoom(a.class):
		limit = &v1alpha1.RoomLimit{Reason: reasonRoomNotUsable, Message: fmt.Sprintf(
			"pods in namespace %s could not use the room, because of their pod affinity, spread over hosts, host ports or volumes", a.class.Namespace)}
	}
	if limit != nil {
		a.fate, w.refusal = limited, cmp.Or(w.refusal, limit)
	}
}

// cannotUseRoom reports whether a pod that needs a machine is kept out of a Ready chunk by what chunks take no account of.
func (w *WaitTarget) cannotUseRoom(class *cluster.Class) bool {
	joins := len(class.Info().RequiredAffinityTerms) > 0
	overHosts := slices.ContainsFunc(class.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule && c.TopologyKey == corev1.LabelHostname
	})
	m := w.memberOf(class)
	return (class.Repels() || joins || overHosts || len(class.Ports) > 0 || class.Claims) && slices.ContainsFunc(w.sets, func(s *roomSet) bool {
		return s.pool == m.pool && s.Status.Ready > 0 && s.chunks.Size >= m.shape.Size
	})
}

func fateOf(d *plan.Demand, pod int) fate {
	switch {
	case pod < d.Ready:
		return hasRoom
	case pod < d.Ready+d.Upcoming || d.Reason == v1alpha1.ReasonDelayed:
		return needsMachine
	case d.Reason == v1alpha1.ReasonNeverFits:
		return neverFits
	}
	return limited
}

// countArrivals takes the pods whose fate is known into the status and the history.
func (w *WaitTarget) countArrivals() {
	var counts v1alpha1.DayOfPods
	brief := demand.BriefWait(w.longestBoot())
	w.open = slices.DeleteFunc(w.open, func(a *arrival) bool {
		if a.since.IsZero() {
			a.since = w.now
		}
		long := w.now.Sub(a.since) >= brief
		if w.pending[a.uid] == a {
			if !long {
				return false
			}
			delete(w.pending, a.uid)
		}
		if a.fate != neverFits {
			w.count(a, long && a.fate != hasRoom, &counts)
		}
		return true
	})
	if counts.Pods > 0 {
		demand.Measure{WaitTargetStatus: &w.record}.Add(counts, w.now, w.settings.Zone)
		w.changed = true
	}
}

func (w *WaitTarget) count(a *arrival, waited bool, counts *v1alpha1.DayOfPods) {
	m := w.memberOf(a.class)
	if m.pool == nil && !m.crowdedOut {
		return
	}
	waits := 0
	held := a.fate == limited || m.crowdedOut || demand.Limits(m.pool.limit, w.now, w.forecastSettings(m.pool).Boot)
	if counts.Pods++; waited {
		if counts.Waited, waits = counts.Waited+1, 1; held {
			counts.Limited++
		}
	}
	if m.crowdedOut {
		return
	}
	w.note(m, a.class.Namespace, 1)
	// More room elsewhere must not be bought for pods that can be given none. A cap that leaves them some is allowed for.
	helpless := a.fate == limited || held && (m.pool.starved || m.pool.limit.Reason != ReasonMaxCost)
	if w.acting && !helpless && !m.pool.Learning() {
		w.history.Feedback.Count(1, waits, w.forecastSettings(m.pool))
	}
}

func (w *WaitTarget) longestBoot() time.Duration {
	var longest time.Duration
	for _, p := range w.history.Pools {
		longest = max(longest, p.Boot)
	}
	if longest == 0 {
		return demand.AssumedBootTime
	}
	return longest
}
