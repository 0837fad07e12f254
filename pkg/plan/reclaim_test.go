package plan_test

import (
	"testing"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/world"
)

func TestWhatIsFreedForARequestIsNotSpentOnSpareRoom(t *testing.T) {
	w := world.New(t)
	w.Settings.Limits.MilliCPU.Max = 16_000
	w.Group("large", node8, 0, 5).Price = 3
	w.Group("small", node4, 4, 5)
	w.Set("spare", v1alpha1.ModeSpare, 4, pod("chunk", "4"))
	w.Step()
	w.Set("gang", v1alpha1.ModeAtomic, 2, pod("big", "8"))
	wantRemovals(t, w.Step(), "small-0", "small-1", "small-2", "small-3")

	for _, node := range []string{"small-0", "small-1", "small-2"} {
		w.Remove(node)
	}
	w.Leaving = []plan.Leaving{{Node: "small-3"}}
	wantScaleUps(t, w.Step(), "")

	w.Remove("small-3")
	wantScaleUps(t, w.Step(), "large 0->2")
}

func TestSpareNodesMakeWayForAnExclusiveRequest(t *testing.T) {
	w := world.New(t)
	w.Settings.Limits.MaxNodes = 2
	w.Group("large", node8, 1, 5)
	w.Group("small", node4, 1, 5)
	w.Pods(1, pod("web", "1").OwnedBy("", "").On("large-0"))
	w.Set("gang", v1alpha1.ModeAtomic, 1, pod("big", "6").Tolerating(v1alpha1.BookedTaint)).Spec.Exclusive = true
	wantRemovals(t, w.Step(), "small-0")
}

func TestSpareNodesMakeWayForABookingThatLostItsRoom(t *testing.T) {
	w := world.New(t)
	w.Settings.Limits.MaxNodes = 2
	w.Group("large", node8, 1, 5)
	w.Group("small", node4, 1, 5)
	w.Set("gang", v1alpha1.ModeAtomic, 1, pod("big", "8"))
	w.Step()
	w.Pods(1, pod("rival", "5").On("large-0"))
	wantRemovals(t, w.Step(), "small-0")
}
