package report

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
)

func TestLostRoom(t *testing.T) {
	status := func(wanted int32, placements ...v1alpha1.Placement) *v1alpha1.VirtualPodSetStatus {
		return &v1alpha1.VirtualPodSetStatus{Wanted: wanted, Placements: placements}
	}
	on := func(node string, count int32) v1alpha1.Placement { return v1alpha1.Placement{Node: node, Count: count} }
	for name, test := range map[string]struct {
		before, after *v1alpha1.VirtualPodSetStatus
		want          int
	}{
		"consumed":                 {status(4, on("a", 2), on("b", 2)), status(2, on("b", 2)), 0},
		"taken, and being bought":  {status(4, on("a", 2), on("b", 2)), status(4, on("b", 2), on("", 2)), 2},
		"taken, and found at once": {status(2, on("a", 2)), status(2, on("a", 1), on("b", 1)), 1},
		"one consumed, one taken":  {status(2, on("a", 2)), status(1, on("", 1)), 1},
		"the replacement joined":   {status(2, on("", 2)), status(2, on("c", 2)), 0},
	} {
		if got, _ := lost(test.before, test.after); got != test.want {
			t.Errorf("%s: lost %d, want %d", name, got, test.want)
		}
	}
}

func TestKeptListIsBoundedAndShowsRareReasons(t *testing.T) {
	var kept []plan.Kept
	for i := range 1000 {
		kept = append(kept, plan.Kept{Node: fmt.Sprint("busy-", i), Reason: plan.KeptUtilized})
	}
	listed, counts := keptNodes(append(kept, plan.Kept{Node: "stuck", Reason: plan.KeptPDB}))
	if len(listed) != v1alpha1.MaxKeptNodes || counts[plan.KeptUtilized] != 1000 || counts[plan.KeptPDB] != 1 {
		t.Errorf("listed %d, counted %v", len(listed), counts)
	}
	if !slices.ContainsFunc(listed, func(node v1alpha1.KeptNode) bool { return node.Node == "stuck" }) {
		t.Error("the one node with a reason worth reading was left out")
	}
}

func TestAStuckMachineIsListedWithOrWithoutItsNode(t *testing.T) {
	group := &nodegroup.Group{Machines: []nodegroup.Machine{{Name: "a", Node: "node-a", Stuck: true}, {Name: "b", Stuck: true}, {Name: "c", Node: "node-c"}}}
	var got []string
	for _, k := range withStuck([]plan.Kept{{Node: "node-a", Reason: plan.KeptBeingDeleted}, {Node: "node-c", Reason: plan.KeptBeingDeleted}}, group) {
		got = append(got, k.Node+" "+k.Reason)
	}
	if want := []string{"node-c CurrentlyBeingDeleted", "node-a MachineStuckDeleting", "b MachineStuckDeleting"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAStuckLoopIsNotActive(t *testing.T) {
	for silence, want := range map[time.Duration]int{0: 1, stuckAfter: 0} {
		var l latest
		l.pass.Store(&Pass{Built: &nodegroup.Result{}, Plan: &plan.Plan{}})
		l.heartbeat.Store(new(time.Now().Add(-silence)))
		series := make(chan prometheus.Metric, 10)
		l.Collect(series)
		close(series)
		got := 0
		for metric := range series {
			if metric.Desc() == activeDesc {
				got++
			}
		}
		if got != want {
			t.Errorf("%v after the last heartbeat there are %d series of headroom_active, want %d", silence, got, want)
		}
	}
}

func TestOnlyPodsThatCanGetNoMachineCountAsUnplaced(t *testing.T) {
	p := &plan.Plan{Demand: []plan.Demand{
		{Upcoming: 1, Unplaced: 2, Reason: v1alpha1.ReasonGroupAtMaximum},
		{Unplaced: 4, Reason: v1alpha1.ReasonExpendable},
		{Unplaced: 8, Reason: v1alpha1.ReasonDelayed},
		{Unplaced: 16, Reason: v1alpha1.ReasonGroupAtMaximum, Set: &v1alpha1.VirtualPodSet{}},
	}}
	if got := unplacedPods(p); got != 2 {
		t.Errorf("%d pods are unplaced, want 2", got)
	}
}
