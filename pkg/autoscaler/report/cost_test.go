package report

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
)

func TestSpending(t *testing.T) {
	start := time.Date(2030, 1, 7, 0, 0, 0, 0, time.UTC)
	s := &spending{accounts: map[accountKey]*account{}}
	pass := func(after time.Duration, active metav1.ConditionStatus, replicas int, demand ...plan.Demand) {
		s.observe(&Pass{
			Input: plan.Input{Now: start.Add(after), Groups: []*nodegroup.Group{{ID: "a", Price: 0.5, Replicas: replicas}, {ID: "empty", Price: 9}}},
			Plan:  &plan.Plan{Demand: demand}, Active: metav1.Condition{Status: active},
			Built: &nodegroup.Result{Commitments: []nodegroup.CommitmentUse{{Catalog: "paid", Name: "c", UnusedPerHour: float64(4 - replicas)}}},
		})
	}
	want := func(name, series string) {
		t.Helper()
		if series != "" {
			series = map[string]string{
				"headroom_group_cost_total": "# HELP headroom_group_cost_total Money spent on a group's machines, in the unit of its price.\n",
				"headroom_room_cost_total":  "# HELP headroom_room_cost_total The part of that money which went to the room of a buffer or booking.\n",

				"headroom_commitment_unused_cost_total": "# HELP headroom_commitment_unused_cost_total Money spent on the part of a commitment that no node took.\n",
			}[name] + "# TYPE " + name + " counter\n" + name + series + "\n"
		}
		if err := testutil.CollectAndCompare(s, strings.NewReader(series), name); err != nil {
			t.Error(err)
		}
	}
	const room = `{kind="CapacityBuffer",name="b",namespace="shop"} `
	buffer := plan.Demand{Kind: "CapacityBuffer", Namespace: "shop", Name: "b", Set: &v1alpha1.VirtualPodSet{}, Cost: 0.5, Ready: 1, Upcoming: 1, Triggered: map[nodegroup.ID]int{"a": 1}}

	pass(0, metav1.ConditionTrue, 2, buffer, plan.Demand{Kind: "Pod", Name: "p"})
	pass(time.Hour, metav1.ConditionFalse, 4, buffer)
	want("headroom_commitment_unused_cost_total", `{catalog="paid",name="c"} 2`)
	s.advance(start.Add(2 * time.Hour))
	want("headroom_group_cost_total", `{group="a"} 3`)
	want("headroom_room_cost_total", room+"0.75")

	pass(2*time.Hour, metav1.ConditionTrue, 4)
	s.advance(start.Add(2*time.Hour + forgetAfter))
	want("headroom_room_cost_total", room+"0.75")
	s.advance(start.Add(3 * time.Hour))
	want("headroom_room_cost_total", "")
	want("headroom_group_cost_total", `{group="a"} 5`)
}
