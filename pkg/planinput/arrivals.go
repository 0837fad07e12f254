package planinput

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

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
	// refusal is why the last plan gave some new pod no machine.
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
	// limited is refused a machine, and neverFits could use none.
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
			fate := fateOf(d, at)
			if a := w.pending[pod.UID]; a != nil && fate != hasRoom {
				if a.fate = fate; fate == limited && w.refusal == nil {
					w.refusal = &v1alpha1.RoomLimit{Reason: d.Reason, Message: record.Clip(d.Message)}
				}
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
	if m.pool == nil {
		return
	}
	w.note(m, a.class.Namespace, 1)
	settings, waits := w.forecastSettings(m.pool), 0
	held := a.fate == limited || demand.Limits(m.pool.limit, w.now, settings.Boot)
	if counts.Pods++; waited {
		if counts.Waited, waits = counts.Waited+1, 1; held {
			counts.Limited++
		}
	}
	// More room elsewhere must not be bought for pods that can be given none. A cap that leaves them some is allowed for.
	helpless := a.fate == limited || held && (m.pool.starved || m.pool.limit.Reason != ReasonMaxCost)
	if w.acting && !helpless && !m.pool.Learning() {
		w.history.Feedback.Count(1, waits, settings)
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
