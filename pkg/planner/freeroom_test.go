package planner_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/workload"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

// whileChanging returns the last plan of a time in which the load has kept changing.
func whileChanging(w *world.World) (last *plan.Plan) {
	churn(w, 20*time.Minute, func(p *plan.Plan) { last = p })
	return last
}

func TestAScaleInWidensTheLargestGap(t *testing.T) {
	marked := func(w *world.World) (nodes []string) {
		for pod := range w.Model.WithDeletionCost() {
			if workload.OwnDeletionCost(pod) != "" {
				nodes = append(nodes, pod.Spec.NodeName)
			}
		}
		return nodes
	}
	w := world.New(t)
	w.Group("a", node4, 4, 5).Min = 4
	for node, pods := range []int{3, 3, 2, 3} {
		w.Pods(pods, builders.Pod("web", "1", "4Gi").On(fmt.Sprint("a-", node)))
	}
	w.Shrink(w.Plan())
	wantEqual(t, "nodes of marked pods while demand stands still", len(marked(w)), 0)
	whileChanging(w)
	wantEqual(t, "nodes of marked pods", strings.Join(marked(w), " "), "a-2 a-2")
}

func TestPodsFillOtherGapsBeforeSpareRoom(t *testing.T) {
	web := pod("web", "500m")
	for name, c := range map[string]struct {
		running builders.PodBuilder
		edit    func(*v1alpha1.VirtualPodSet)
		// Node b-0 has the room, in the zone of a-0 unless apart.
		apart   bool
		avoided string
	}{
		"plain pods":                      {running: web, apart: true, avoided: "b-0"},
		"a hard spread":                   {running: web.Spread(zone, 9), apart: true, avoided: "b-0"},
		"a zone that has other room":      {running: web.Spread(zone, 1, soft), avoided: "b-0"},
		"the only room of a zone":         {running: web.Spread(zone, 1, soft), apart: true},
		"the only second host":            {running: preferringApart(web, hostname)},
		"the only room that pods prefer":  {running: preferringNodes(web, zone, "b"), apart: true},
		"room where the images are ready": {running: web, edit: func(set *v1alpha1.VirtualPodSet) { set.Spec.PrePull = true }},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Group("a", node4.Zone("a"), 1, 5)
			w.Group("b", node4.Zone(map[bool]string{false: "a", true: "b"}[c.apart]), 1, 5)
			w.Pods(5, c.running.On("a-0"))
			if set := w.Set("spare", v1alpha1.ModeSpare, 1, pod("large", "4")); c.edit != nil {
				c.edit(set)
			}
			wantSteered(t, w.Step(), "", 0)
			p := whileChanging(w)
			wantEqual(t, "avoided nodes", strings.Join(p.Avoided, " "), c.avoided)

			w.Pods(1, c.running.Named("new"))
			wantEqual(t, "pods that wait", w.Schedule(), 0)
			wantEqual(t, "the spare room is whole", w.Model.Node("b-0").MovableCount() == 0, c.avoided != "")

			w.Settings.ScaleDown.Steering = false
			wantEqual(t, "avoided nodes without steering", len(whileChanging(w).Avoided), 0)
		})
	}
}
