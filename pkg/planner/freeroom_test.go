package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

// whileChanging returns the last plan of a time in which the load has kept changing.
func whileChanging(w *world.World) (last *plan.Plan) {
	churn(w, 20*time.Minute, func(p *plan.Plan) { last = p })
	return last
}

func nodesOfMarked(w *world.World) string {
	var nodes []string
	for pod := range w.Model.WithDeletionCost() {
		nodes = append(nodes, pod.Spec.NodeName)
	}
	slices.Sort(nodes)
	return strings.Join(nodes, " ")
}

func TestAScaleInWidensTheLargestGap(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 4, 5).Min = 4
	for node, pods := range []int{3, 3, 2, 3} {
		w.Pods(pods, builders.Pod("web", "1", "4Gi").On(fmt.Sprint("a-", node)))
	}
	w.Shrink(w.Plan())
	wantEqual(t, "nodes of marked pods while demand stands still", nodesOfMarked(w), "")
	whileChanging(w)
	wantEqual(t, "nodes of marked pods", nodesOfMarked(w), "a-2 a-2")
}

func TestMarksThatAreYetToBeWrittenStayWanted(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 4, 5).Min = 4
	whileChanging(w)
	for node, pods := range []int{3, 3, 2, 3} {
		w.Pods(pods, builders.Pod("web", "1", "4Gi").On(fmt.Sprint("a-", node)))
	}
	for range 2 {
		wantEqual(t, "writes on pods", len(w.Plan().DeletionCosts), 2)
		w.Now = w.Now.Add(time.Second)
	}
}

func TestTheTaintOfSpareRoomDoesNotFollowEachPod(t *testing.T) {
	w := besideSpareRoom(t, pod("web", "500m"))
	whileChanging(w)
	avoided := func() string { return strings.Join(w.Plan().Avoided, " ") }
	w.Sets[0].Spec.PodSets[0].Count = 0
	wantEqual(t, "avoided nodes without the room", avoided(), "")
	w.Now, w.Sets[0].Spec.PodSets[0].Count = w.Now.Add(time.Second), 1
	wantEqual(t, "avoided nodes a second later", avoided(), "")
	w.Now = w.Now.Add(time.Minute)
	wantEqual(t, "avoided nodes a minute later", avoided(), "a-1")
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
		"plain pods":                     {running: web, apart: true, avoided: "b-0"},
		"a hard spread":                  {running: web.Spread(zone, 9), apart: true, avoided: "b-0"},
		"a zone that has other room":     {running: web.Spread(zone, 1, soft), avoided: "b-0"},
		"the only room of a zone":        {running: web.Spread(zone, 1, soft), apart: true},
		"the only second host":           {running: preferringApart(web, hostname)},
		"the only room that pods prefer": {running: preferringNodes(web, zone, "b"), apart: true},
		"room for Headroom's scheduler": {running: web, edit: func(set *v1alpha1.VirtualPodSet) {
			set.Spec.PodSets[0].Template.Spec.SchedulerName = v1alpha1.SchedulerName
		}},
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

func TestPodsTakeALittleSpareRoomBeforeMuch(t *testing.T) {
	w, small := world.New(t), pod("small", "1")
	w.Group("a", node4, 2, 5)
	w.Pods(3, small.On("a-0"))
	w.Set("small", v1alpha1.ModeSpare, 1, small)
	w.Set("large", v1alpha1.ModeSpare, 1, pod("large", "4"))
	p := whileChanging(w)
	wantEqual(t, "nodes with each taint", fmt.Sprint(p.Spared, p.Avoided), "[a-0 a-1] [a-1]")
	w.Pods(1, small.Named("new"))
	w.Schedule()
	wantEqual(t, "pods in the large room", w.Model.Node("a-1").MovableCount(), 0)
}

func TestEvictionsWaitForTheSecondTaintToGoWhichThenStaysOff(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 2, 2).Min = 2
	w.Pods(2, pod("web", "1").On("a-0"))
	w.Set("small", v1alpha1.ModeSpare, 1, pod("small", "1"))
	w.Set("large", v1alpha1.ModeSpare, 1, pod("large", "4"))
	whileChanging(w)
	w.Group("b", node4, 1, 1).Min = 1
	w.Pods(1, pod("api", "100m").On("b-0"))
	w.Leaving = []plan.Leaving{{Node: "b-0", Drain: true}}
	w.Avoid([]string{"a-0", "a-1"})
	p := w.Plan()
	wantEqual(t, "nodes with each taint", fmt.Sprint(p.Spared, p.Avoided), "[] [a-0 a-1]")
	wantEqual(t, "the drain may evict", p.Drains[0].RoomReady, false)
	w.Leaving = nil
	wantEqual(t, "nodes with the second taint at once", len(w.Plan().Spared), 0)
	w.Now = w.Now.Add(time.Minute)
	wantEqual(t, "nodes with it a minute later", len(w.Plan().Spared), 2)
}

// besideSpareRoom has a full node with two pods of an app, and a node with two more and a chunk.
func besideSpareRoom(t *testing.T, app builders.PodBuilder) *world.World {
	w := world.New(t)
	w.Group("a", node4, 2, 5)
	w.Pods(2, app.On("a-0"))
	w.Pods(1, pod("large", "3").On("a-0"))
	w.Pods(2, app.Named("second").On("a-1"))
	w.Set("spare", v1alpha1.ModeSpare, 1, pod("large", "3"))
	return w
}

func TestWhenSpareRoomIsNotSteered(t *testing.T) {
	web := pod("web", "500m")
	want := func(t *testing.T, w *world.World, avoided, costs string) {
		t.Helper()
		wantEqual(t, "avoided nodes", strings.Join(whileChanging(w).Avoided, " "), avoided)
		wantEqual(t, "nodes of marked pods", nodesOfMarked(w), costs)
	}
	t.Run("by default it is", func(t *testing.T) { want(t, besideSpareRoom(t, web), "a-1", "a-1 a-1") })
	t.Run("a scale-in by two would leave a spread on one host", func(t *testing.T) { want(t, besideSpareRoom(t, web.Spread(hostname, 2)), "a-1", "a-1") })
	t.Run("paused", func(t *testing.T) {
		w := besideSpareRoom(t, web)
		whileChanging(w)
		w.Settings.Paused = true
		want(t, w, "", "")
	})
	t.Run("pods would take booked room instead", func(t *testing.T) {
		w := besideSpareRoom(t, web)
		w.Set("job", v1alpha1.ModeAtomic, 1, pod("job", "4")).Spec.BookingSeconds = new(int32(3600))
		want(t, w, "", "")
	})
}

func TestPodsWithDevicesKeepTheirZonesOpen(t *testing.T) {
	w, train := world.New(t), pod("train", "500m").Requesting(gpu, "1").Spread(zone, 1, soft)
	w.Group("a", node4.Zone("a").Providing(gpu, "2"), 1, 1).Min = 1
	w.Group("b", node4.Zone("b").Providing(gpu, "2"), 1, 1).Min = 1
	w.Group("cpu", node4.Zone("b"), 1, 1).Min = 1
	w.Pods(1, train.On("a-0"))
	w.Set("spare", v1alpha1.ModeSpare, 1, pod("large", "4").Requesting(gpu, "2"))
	wantEqual(t, "avoided nodes", strings.Join(whileChanging(w).Avoided, " "), "")
}

func TestSmallChunksMakeWayBeforeANodeIsBoughtForALargeOne(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 2, 5)
	full := w.Pods(4, pod("web", "1").On("a-0"))
	w.Set("small", v1alpha1.ModeSpare, 1, pod("small", "1"))
	w.Step()
	w.Model.Delete(full[0])
	w.Set("large", v1alpha1.ModeSpare, 1, pod("large", "4"))
	wantScaleUps(t, w.Step(), "")
}
