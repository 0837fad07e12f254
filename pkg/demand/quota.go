package demand

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"
	evaluators "k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/utils/clock"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// unlimited is the count that nothing caps.
const unlimited = math.MaxInt64

// milli returns thousandths of an amount, and stops at the ends of int64 instead of overflowing.
func milli(amount resource.Quantity) int64 {
	switch approximate := amount.AsApproximateFloat64(); {
	case approximate <= 0 || math.IsNaN(approximate):
		return 0
	case approximate > 9e15:
		return math.MaxInt64
	}
	return amount.MilliValue()
}

// fixedClock lets the quota evaluator, which asks only for the time, run at any time.
type fixedClock struct {
	clock.Clock
	now time.Time
}

func (c fixedClock) Now() time.Time { return c.now }

// ledger is the room that a namespace's ResourceQuotas have left for virtual pods. Those never count
// in a quota's status, so real pods always win and declared demand gets the rest.
type ledger struct {
	evaluator quota.Evaluator
	accounts  []account
}

type account struct {
	// name has the quota's kind too.
	name  string
	quota *corev1.ResourceQuota
	// room is in thousandths, and never negative.
	room map[corev1.ResourceName]int64
}

func newLedger(quotas []*corev1.ResourceQuota, pods []*corev1.Pod, now time.Time) ledger {
	l := ledger{evaluator: evaluators.NewPodEvaluator(nil, fixedClock{now: now})}
	for _, q := range quotas {
		l.accounts = append(l.accounts, l.open("ResourceQuota "+q.Name, *q, pods))
	}
	slices.SortFunc(l.accounts, func(a, b account) int { return cmp.Compare(a.name, b.name) })
	return l
}

// open counts the pods only if the quota has no usage on record.
func (l ledger) open(name string, q corev1.ResourceQuota, pods []*corev1.Pod) account {
	// The spec is never older than the status, and a quota from a file has no status.
	if len(q.Spec.Hard) > 0 {
		q.Status.Hard = q.Spec.Hard
	}
	used := q.Status.Used
	if len(used) == 0 {
		for _, pod := range pods {
			used = quota.Add(used, l.usage(&q, pod))
		}
	}
	a := account{name: name, quota: &q, room: map[corev1.ResourceName]int64{}}
	for name, hard := range q.Status.Hard {
		a.room[name] = max(milli(hard)-milli(used[name]), 0)
	}
	return a
}

// usage is what the pod takes from the quota: nothing if it is out of its scope.
func (l ledger) usage(q *corev1.ResourceQuota, pod *corev1.Pod) corev1.ResourceList {
	if matches, err := l.evaluator.Matches(q, pod); err != nil || !matches {
		return nil
	}
	usage, _ := l.evaluator.Usage(pod) // It fails only for what is not a pod.
	return usage
}

// refusal says why the quota admits no such pod at all: the pod leaves out an amount that the quota
// counts, and would otherwise be free of charge.
func (l ledger) refusal(q *corev1.ResourceQuota, pod *corev1.Pod) error {
	if matches, _ := l.evaluator.Matches(q, pod); !matches {
		return nil
	}
	return l.evaluator.Constraints(l.evaluator.MatchingResources(quota.ResourceNames(q.Status.Hard)), pod)
}

// fit returns how many such pods the quotas admit, and names the limits that admit fewer than wanted.
func (l ledger) fit(template *corev1.PodTemplateSpec, wanted int64) (count int64, limits string) {
	count = unlimited
	var short []string
	pod := &corev1.Pod{Spec: template.Spec}
	for _, a := range l.accounts {
		if err := l.refusal(a.quota, pod); err != nil {
			count = 0
			if wanted > 0 {
				short = append(short, fmt.Sprintf("%s (a pod %v)", a.name, err))
			}
			continue
		}
		usage := l.usage(a.quota, pod)
		for _, name := range slices.Sorted(maps.Keys(a.room)) {
			each := milli(usage[name])
			if each == 0 {
				continue
			}
			count = min(count, a.room[name]/each)
			if a.room[name]/each < wanted {
				short = append(short, fmt.Sprintf("%s (%s)", a.name, name))
			}
		}
	}
	return count, strings.Join(short, ", ")
}

func (l ledger) take(template *corev1.PodTemplateSpec, count int64) {
	for _, a := range l.accounts {
		usage := l.usage(a.quota, &corev1.Pod{Spec: template.Spec})
		for name, room := range a.room {
			if each := milli(usage[name]); each > 0 && count > room/each {
				a.room[name] = 0
			} else {
				a.room[name] -= count * each
			}
		}
	}
}

// takeSet charges what an existing set still holds.
func (l ledger) takeSet(set *v1alpha1.VirtualPodSet) {
	for i := range set.Spec.PodSets {
		l.take(&set.Spec.PodSets[i].Template, unconsumed(set, i))
	}
}

// setAside charges an existing set until the function that it returns is called.
func (l ledger) setAside(set *v1alpha1.VirtualPodSet) (release func()) {
	taken := l.clone()
	l.takeSet(set)
	taken.combine(l, func(before, after int64) int64 { return before - after })
	return func() { l.combine(taken, func(room, taken int64) int64 { return room + taken }) }
}

// costsNoMore reports whether every quota admits a pod of the template in place of one of before.
func (l ledger) costsNoMore(template, before *corev1.PodTemplateSpec) bool {
	pod := &corev1.Pod{Spec: template.Spec}
	return !slices.ContainsFunc(l.accounts, func(a account) bool {
		usage, paid := l.usage(a.quota, pod), l.usage(a.quota, &corev1.Pod{Spec: before.Spec})
		for name := range a.room {
			if milli(usage[name]) > milli(paid[name]) {
				return true
			}
		}
		return l.refusal(a.quota, pod) != nil
	})
}

// takeWhole charges all of the pod sets, or none of them and says which limits are short.
func (l ledger) takeWhole(podSets []v1alpha1.PodSet) (limits string) {
	trial := l.clone()
	for i := range podSets {
		if _, limits := trial.fit(&podSets[i].Template, int64(podSets[i].Count)); limits != "" {
			return limits
		}
		trial.take(&podSets[i].Template, int64(podSets[i].Count))
	}
	l.combine(trial, func(_, left int64) int64 { return left })
	return ""
}

// takeBeyond is takeWhole for what an existing set holds beyond the needs of some real pods, which the
// quotas have counted already.
func (l ledger) takeBeyond(set *v1alpha1.VirtualPodSet, pods []*corev1.Pod) bool {
	trial := l.clone()
	for _, a := range trial.accounts {
		for _, pod := range pods {
			usage := l.usage(a.quota, pod)
			for name, room := range a.room {
				a.room[name] += min(milli(usage[name]), math.MaxInt64-room)
			}
		}
	}
	if trial.takeWhole(stillHeld(set)) != "" {
		return false
	}
	l.combine(trial, func(room, left int64) int64 { return min(room, left) })
	return true
}

// stillHeld returns a set's pod sets without the pods that have been consumed.
func stillHeld(set *v1alpha1.VirtualPodSet) []v1alpha1.PodSet {
	held := slices.Clone(set.Spec.PodSets)
	for i := range held {
		held[i].Count = int32(unconsumed(set, i))
	}
	return held
}

func (l ledger) clone() ledger {
	clone := ledger{evaluator: l.evaluator}
	for _, a := range l.accounts {
		clone.accounts = append(clone.accounts, account{name: a.name, quota: a.quota, room: maps.Clone(a.room)})
	}
	return clone
}

// combine works out each amount anew from itself and the same amount in a clone.
func (l ledger) combine(clone ledger, f func(own, other int64) int64) {
	for i, a := range l.accounts {
		for name, room := range a.room {
			a.room[name] = f(room, clone.accounts[i].room[name])
		}
	}
}
