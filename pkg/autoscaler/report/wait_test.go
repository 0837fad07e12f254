package report

import (
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

func TestOnlyAWaitForAMachineCounts(t *testing.T) {
	pod := func(node, reason string, seconds int64) *corev1.Pod {
		scheduled := corev1.PodCondition{Type: corev1.PodScheduled, Reason: reason, LastTransitionTime: metav1.Unix(seconds, 0)}
		return &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}, Status: corev1.PodStatus{Conditions: []corev1.PodCondition{scheduled}}}
	}
	const bound, unseen = 190, 185
	for name, c := range map[string]struct {
		before *corev1.Pod
		ready  int64
		want   []float64
	}{
		"a new node":              {pod("", corev1.PodReasonUnschedulable, 100), 189, []float64{90}},
		"a node that is starting": {pod("", corev1.PodReasonUnschedulable, 100), 220, []float64{120}},
		"a node not cached yet":   {pod("", corev1.PodReasonUnschedulable, 100), unseen, []float64{85}},
		"room on an old node":     {pod("", corev1.PodReasonUnschedulable, 100), 99, nil},
		"bound at first sight":    {&corev1.Pod{}, 189, nil},
		"held by a gate":          {pod("", corev1.PodReasonSchedulingGated, 100), 189, nil},
	} {
		var got []float64
		nodes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
		waits := &machineWaits{
			observed: prometheus.ObserverFunc(func(v float64) { got = append(got, v) }), nodes: corelisters.NewNodeLister(nodes), early: map[string][]time.Time{},
		}
		show := func(ready bool) {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}
			if ready {
				node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Unix(c.ready, 0)}}
			}
			if err := nodes.Update(node); err != nil {
				t.Fatal(err)
			}
			waits.nodeChanged(node)
		}
		if c.ready != unseen {
			show(c.ready < bound)
		}
		waits.podChanged(c.before, pod("n", "", bound))
		show(true)
		show(true)
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
		waits.podChanged(c.before, pod("gone", "", bound))
		if waits.podDeleted(pod("gone", "", bound)); len(waits.early) > 0 {
			t.Errorf("%s: waits are kept for %v", name, waits.early)
		}
	}
}
