package plan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/hold"
)

const defaultBookingSeconds = 600

// set is a VirtualPodSet during a pass.
type set struct {
	*v1alpha1.VirtualPodSet
	// next is the status that the pass is building.
	next v1alpha1.VirtualPodSetStatus
	// priority is the highest among the pod sets, capped.
	priority int32

	claims []*claim
	// berths is indexed by pod set.
	berths []*berths
	// nodes are those that the set has to itself. filler is the claim that fills a buffer's spare nodes.
	nodes  []*site
	filler *claim
	// served is true once a buffer has had its turn.
	served bool

	consumers hold.Consumers
	// pending are the waiting consumers that the set stands for.
	pending []*cluster.Pod

	// shortfall is set when the whole set is refused, and overrides its claims' own.
	shortfall *shortfall
	// unheld is how many pods of a refused booking would fit Ready nodes.
	unheld int
}

func (d *set) booking() bool { return d.Spec.Mode != v1alpha1.ModeSpare }

// enforced reports whether the room is for the set's consumers alone.
func (d *set) enforced() bool { return d.booking() || d.Spec.ReservedFor != nil }

// counts reports whether consumers use the room up.
func (d *set) counts() bool { return d.booking() || d.Spec.ReservedFor != nil && d.Spec.OneShot }

// active reports whether the set takes part in this pass.
func (d *set) active() bool { return !d.next.Phase.Ended() && len(d.claims) > 0 }

func (d *set) left(podSet int) int {
	left := int(d.Spec.PodSets[podSet].Count)
	if podSet < len(d.next.Consumers) {
		left -= len(d.next.Consumers[podSet].Pods)
	}
	return max(left, 0)
}

func (d *set) end(phase v1alpha1.Phase, reason, message string) {
	d.next.Phase, d.shortfall = phase, &shortfall{reason: reason, message: message}
}

func (s *pass) readSets() {
	s.withheld = map[*cluster.Pod]bool{}
	for _, obj := range s.Sets {
		s.sets = append(s.sets, &set{VirtualPodSet: obj, next: obj.Status, berths: make([]*berths, len(obj.Spec.PodSets))})
	}
	slices.SortFunc(s.sets, func(a, b *set) int {
		return cmp.Or(a.Spec.Source.CreatedAt.Compare(b.Spec.Source.CreatedAt.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, d := range s.sets {
		s.readSet(d)
		if d.active() && d.enforced() && d.next.Phase != v1alpha1.PhaseWaiting {
			s.held = append(s.held, d)
		}
	}
	rank := func(d *set) int {
		return slices.Index([]v1alpha1.Phase{v1alpha1.PhaseProvisioned, "", v1alpha1.PhaseGranted}, d.next.Phase)
	}
	slices.SortStableFunc(s.held, func(a, b *set) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(rank(a), rank(b)))
	})
}

func (s *pass) readSet(d *set) {
	if !d.counts() {
		// A policy can stop being one-shot.
		d.next.Phase, d.next.Consumers = "", nil
	}
	if d.next.Phase.Ended() {
		return
	}
	if d.booking() && d.next.Phase == "" {
		d.next.Phase = v1alpha1.PhaseWaiting
	}
	if problem := validate(d); problem != "" {
		d.shortfall = &shortfall{reason: v1alpha1.ReasonInvalid, message: problem}
		if d.next.Phase == v1alpha1.PhaseWaiting {
			d.next.Phase = v1alpha1.PhaseFailed
		}
		return
	}
	d.priority = math.MinInt32
	for i := range d.Spec.PodSets {
		d.priority = max(d.priority, min(s.classOf(d, i, nil).Priority, s.Settings.MaxHoldPriority))
	}
	if d.priority < s.Settings.ExpendableBelow {
		d.shortfall = s.expendable()
		s.failIfOverdue(d)
		return
	}
	if d.enforced() {
		s.readConsumers(d)
	}
	if s.checkEnd(d); d.next.Phase.Ended() {
		return
	}
	if d.booking() {
		for i := range d.Spec.PodSets {
			d.claims = append(d.claims, &claim{class: s.classOf(d, i, nil), role: virtual, want: d.left(i), set: d, podSet: i})
		}
		slices.SortStableFunc(d.claims, largestFirst)
	} else {
		s.size(d)
	}
	s.withhold(d)
}

func validate(d *set) string {
	total := 0
	for i := range d.Spec.PodSets {
		total += int(d.Spec.PodSets[i].Count)
	}
	most := v1alpha1.MaxSpareChunks
	if d.counts() {
		most = v1alpha1.MaxBookedPods
	}
	switch {
	case len(d.Spec.PodSets) == 0:
		return "there is no pod set"
	case total > most:
		return fmt.Sprintf("%d pods are more than the limit of %d", total, most)
	}
	if _, err := metav1.LabelSelectorAsSelector(d.Spec.ReservedFor); err != nil {
		return "reservedFor: " + err.Error()
	}
	return ""
}

// checkEnd ends a set that is used up or out of time.
func (s *pass) checkEnd(d *set) {
	if !d.counts() {
		return
	}
	left, consumed := 0, d.consumed()
	for i := range d.Spec.PodSets {
		left += d.left(i)
	}
	// A reservation's count may be zero for a while, or come from a sizing rule.
	usedUp := left == 0 && consumed > 0 && (d.booking() || d.Spec.PodSets[0].Count > 0 && d.next.Sized <= int32Of(consumed))
	switch {
	case usedUp:
		if d.booking() && d.next.ProvisionedAt == nil {
			d.next.ProvisionedAt = s.stamp()
		}
		d.end(v1alpha1.PhaseConsumed, v1alpha1.ReasonBookingEnded, fmt.Sprintf("all %d pods were bound", consumed))
	case d.next.Phase == v1alpha1.PhaseProvisioned && s.reached(d.expiry()):
		d.end(v1alpha1.PhaseExpired, v1alpha1.ReasonBookingEnded, fmt.Sprintf("the booking ran out with room for %d pods unused", left))
	case !d.booking() && s.overdue(d):
		d.end(v1alpha1.PhaseExpired, v1alpha1.ReasonDeadlineExceeded, fmt.Sprintf("the deadline passed with %d chunks unused", left))
	}
}

func (d *set) expiry() time.Time {
	seconds := ptr.Deref(d.Spec.BookingSeconds, defaultBookingSeconds)
	return ptr.Deref(d.next.ProvisionedAt, metav1.Time{}).Add(time.Duration(seconds) * time.Second)
}

func (s *pass) overdue(d *set) bool { return d.Spec.Deadline != nil && s.reached(d.Spec.Deadline.Time) }

// reached is for the times that users were promised, which Input.TimersElapsed does not bring forward.
func (s *pass) reached(t time.Time) bool {
	s.wakeAt(t)
	return !s.Now.Before(t)
}

// stamp is now as the API stores it, so that a status read back equals the one written.
func (s *pass) stamp() *metav1.Time { return &metav1.Time{Time: s.Now.Truncate(time.Second)} }

type classKey struct {
	template *corev1.PodTemplateSpec
	selector string
	held     bool
}

// classOf returns the class of a pod set's virtual pods, confined to nodes with some further labels.
func (s *pass) classOf(d *set, podSet int, nodeSelector map[string]string) *cluster.Class {
	template := &d.Spec.PodSets[podSet].Template
	return s.classes.get(classKey{template, labels.Set(nodeSelector).String(), d.enforced()}, func() *cluster.Class {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Labels: template.Labels}, Spec: template.Spec}
		if len(nodeSelector) > 0 {
			confine(pod, nodeSelector)
		}
		class := cluster.NewClass(pod, true)
		class.Held = d.enforced()
		return class
	})
}

func confine(pod *corev1.Pod, nodeSelector map[string]string) {
	merged := maps.Clone(nodeSelector)
	maps.Copy(merged, pod.Spec.NodeSelector)
	if labels.Conflicts(nodeSelector, pod.Spec.NodeSelector) {
		// No node can match both, and none has this label.
		merged["headroom.dev/conflicting-selectors"] = "true"
	}
	pod.Spec.NodeSelector = merged
}

// int32Of converts a count for the API, whose limits keep it far below overflow.
func int32Of(n int) int32 { return int32(min(n, math.MaxInt32)) } //nolint:gosec // Clamped.
