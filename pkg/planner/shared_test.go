package planner_test

import (
	"fmt"
	"testing"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

func TestWaitTargetsShareRoomAfterABackoff(t *testing.T) {
	w := world.New(t)
	g := w.Group("a", node4, 0, 100)
	for i := range 9 {
		w.Set(fmt.Sprint("web", i), v1alpha1.ModeSpare, 4, pod("web", "1")).Spec.Shareable = 4
	}
	g.NoScaleUp = &nodegroup.Block{Reason: "MachineFailed"}
	w.Step()
	g.NoScaleUp = nil
	wantScaleUps(t, w.Step(), "a 0->3")
}

func TestWaitTargetsShareRoom(t *testing.T) {
	w := world.New(t)
	g := w.Group("a", node4, 0, 100)
	for i := range 9 {
		w.Set(fmt.Sprint("web", i), v1alpha1.ModeSpare, 4, pod("web", "1")).Spec.Shareable = 4
	}
	// Nine rises of 4 that are independent come to 12.
	p := w.Step()
	wantScaleUps(t, p, "a 0->3")
	wantDemand(t, p, "web8", "0+4+0 WaitingForNodes")
	w.Join(g, 3)
	wantDemand(t, w.Step(), "web8", "4+0+0 FitsReadyNodes")
}

func TestOnlyRoomThatServesIsShared(t *testing.T) {
	for name, c := range map[string]struct {
		other builders.PodBuilder
		edit  func(*v1alpha1.VirtualPodSetSpec)
	}{
		"it fits no node":     {pod("other", "100"), func(*v1alpha1.VirtualPodSetSpec) {}},
		"it is reserved":      {pod("other", "4"), func(s *v1alpha1.VirtualPodSetSpec) { s.ReservedFor = builders.App("other") }},
		"it is a fixed count": {pod("other", "4"), func(s *v1alpha1.VirtualPodSetSpec) { s.Shareable = 0 }},
		"it is elsewhere":     {pod("other", "4").Selecting("disk", "ssd"), func(*v1alpha1.VirtualPodSetSpec) {}},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Group("a", node4.Label("disk", "ssd"), 0, 100)
			other := w.Set("other", v1alpha1.ModeSpare, 5, c.other)
			other.Spec.Shareable = 5
			c.edit(&other.Spec)
			w.Set("web", v1alpha1.ModeSpare, 4, pod("web", "1")).Spec.Shareable = 4
			w.Step()
			own := 0
			for _, placement := range w.Status("web").Placements {
				own += int(placement.Count)
			}
			wantEqual(t, "chunks with room of their own", own, 4)
		})
	}
}
