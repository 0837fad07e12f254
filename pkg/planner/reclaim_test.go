package planner_test

import (
	"testing"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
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

func TestSpareRoomDoesNotCallOffADrainThatAPodWaitsFor(t *testing.T) {
	w := world.New(t)
	w.Settings.Limits.MaxNodes = 2
	w.Group("large", node8, 0, 5)
	w.Group("small", node4, 2, 5)
	w.Pods(1, pod("web", "1").On("small-0"))
	w.Pods(1, pod("db", "3").On("small-1"))
	w.Leaving = []plan.Leaving{{Node: "small-0", Drain: true, Revocable: true}}
	w.Set("spare", v1alpha1.ModeSpare, 1, pod("chunk", "2"))
	w.Pods(1, pod("big", "6"))
	wantEqual(t, "why the drain is stuck", w.Step().Drains[0].Stuck, "")
}

func TestSpareRoomDoesNotCallOffADrainThatFreesAPodsReplica(t *testing.T) {
	for cpu, want := range map[string]string{"3500m": "", "6": plan.MessageNeeded} {
		w := world.New(t)
		w.Group("small", node4, 2, 2)
		w.Pods(1, pod("web", "1").On("small-0"))
		w.Pods(1, pod("db", "3").On("small-1"))
		w.Leaving = []plan.Leaving{{Node: "small-0", Drain: true, Revocable: true}}
		w.Set("spare", v1alpha1.ModeSpare, 1, pod("chunk", "2"))
		w.Pods(1, pod("big", cpu))
		wantEqual(t, "why the drain is stuck beside a pod of "+cpu, w.Step().Drains[0].Stuck, want)
	}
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

// atTheLimit has a pod that needs a large node, and idle nodes in its way: two of group a and one of b.
func atTheLimit(t *testing.T) (*world.World, *nodegroup.Group) {
	w := world.New(t)
	w.Settings.Limits.MaxNodes = 3
	a := w.Group("a", node4, 2, 5)
	w.Group("b", node4, 1, 5)
	w.Group("large", node8, 0, 5)
	w.Pods(1, pod("big", "8"))
	return w, a
}

func TestNoNodeMakesWayBesideAnAdministratorsMark(t *testing.T) {
	w, a := atTheLimit(t)
	a.Machines[1].Mark = nodegroup.MarkedByOther
	wantRemovals(t, w.Plan(), "a-1")

	w.Pods(1, pod("bare", "1").OwnedBy("", "").On("a-1"))
	wantRemovals(t, w.Plan(), "b-0")

	w.Settings.Limits.MaxNodes, w.TimersElapsed = 0, true
	p := w.Plan()
	wantRemovals(t, p, "b-0")
	wantText(t, p.Kept[0].Reason+" "+p.Kept[0].Message, "OtherMachineMarked", "a-1")
}

func TestNoNodeMakesWayJustAfterAFailedRemoval(t *testing.T) {
	w, _ := atTheLimit(t)
	w.LastFailure = w.Now
	p := w.Plan()
	wantRemovals(t, p)
	wantEqual(t, "wake", p.Wake, w.Now.Add(w.Settings.ScaleDown.DelayAfterFailure))
	w.Now = p.Wake
	wantRemovals(t, w.Plan(), "a-0")
}
