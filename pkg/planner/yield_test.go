package planner_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/world"
)

// yieldEvery interrupts each pass at its nth chance.
func yieldEvery(w *world.World, n int) {
	asked := 0
	w.Yield = func(bool) bool {
		asked++
		return asked%n == 0
	}
}

// hundredNodes are each a quarter full.
func hundredNodes(t *testing.T) *world.World {
	w := world.New(t)
	w.Group("a", node4, 100, 200)
	for i := range 100 {
		w.Pods(2, pod(fmt.Sprint("app", i), "500m").On(fmt.Sprint("a-", i)))
	}
	return w
}

// finishRound plans until no further pass is asked for at once.
func finishRound(t *testing.T, w *world.World) (p *plan.Plan, passes int) {
	t.Helper()
	for p = w.Step(); p.Wake.Equal(w.Now.Add(1)); p = w.Step() {
		if passes++; passes > len(p.Kept)+len(p.Removals) {
			t.Fatal("the round does not end")
		}
		wantRemovals(t, p)
	}
	return p, passes + 1
}

func TestAPlanThatAddsNodesNeedNotWaitForScaleDown(t *testing.T) {
	w := hundredNodes(t)
	w.Group("big", node8, 0, 5)
	w.Yield = func(growing bool) bool { return growing }
	w.Pods(1, pod("urgent", "8"))
	p := w.Step()
	wantScaleUps(t, p, "big 0->1")
	wantEqual(t, "timers beside the scale-up", len(p.UnneededSince), 1)
	wantKept(t, p, "a-0", plan.KeptNotExamined)
	wantEqual(t, "wake", p.Wake, w.Now.Add(1))
	wantEqual(t, "timers after the next pass", len(w.Step().UnneededSince) > 70, true)
}

func TestInterruptedPassesCountOnNoRoomTwiceAndKeepTheirTimers(t *testing.T) {
	wantEqual(t, "timers of one pass", len(hundredNodes(t).Plan().UnneededSince), 75)
	for _, steps := range []int{1, 7, 40} {
		w := hundredNodes(t)
		yieldEvery(w, steps)
		p, passes := finishRound(t, w)
		// Each pass may leave the rest of one node's room unused.
		if found := len(p.UnneededSince); passes == 1 || found > 75 || found < max(50, 75-passes) {
			t.Errorf("%d steps a pass: %d nodes are unneeded after %d passes", steps, found, passes)
		}
		began := w.Now
		w.Now = w.Now.Add(time.Minute)
		next, _ := finishRound(t, w)
		kept := 0
		for _, since := range next.UnneededSince {
			if since.Equal(began) {
				kept++
			}
		}
		if kept < len(p.UnneededSince)-2 {
			t.Errorf("%d steps a pass: %d of %d timers outlast the next round", steps, kept, len(p.UnneededSince))
		}
	}
}

func TestAnInterruptedRoundStopsNoTimerAndWakesForThem(t *testing.T) {
	w := hundredNodes(t)
	whole := w.Plan()
	w.Now = w.Now.Add(time.Minute)
	yieldEvery(w, 7)
	p, _ := finishRound(t, w)
	wantEqual(t, "timers", len(p.UnneededSince), len(whole.UnneededSince))
	wantEqual(t, "wake", p.Wake, whole.Wake)
}

func TestAnInterruptionDoesNotRewordAReason(t *testing.T) {
	messages := map[string]string{}
	for _, kept := range hundredNodes(t).Plan().Kept {
		messages[kept.Reason] = kept.Message
	}
	w := hundredNodes(t)
	yieldEvery(w, 7)
	p, _ := finishRound(t, w)
	for _, kept := range p.Kept {
		wantEqual(t, "message for "+kept.Reason, kept.Message, messages[kept.Reason])
	}
}

func TestScaleDownDoesNotStarveIfEveryPassIsInterrupted(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 50, 50)
	// The nodes that have to stay come first, since they have fewer pods.
	w.Pods(2, pod("movable", "100m").On("a-49"))
	for i := range 49 {
		w.Pods(1, pod(fmt.Sprint("bare", i), "100m").OwnedBy("", "").On(fmt.Sprint("a-", i)))
	}
	yieldEvery(w, 1)
	wantRemovals(t, firstRemoval(t, w), "a-49")
}

func TestSwapsDoNotStarveIfEveryPassIsInterrupted(t *testing.T) {
	w := world.New(t)
	w.Settings.Consolidation.Delete, w.Settings.Consolidation.Replace = true, true
	w.Group("dear", node8, 40, 40).Price = 4
	w.Group("cheap", node8, 0, 40)
	for i := range 40 {
		w.Pods(1, pod(fmt.Sprint("app", i), "7").On(fmt.Sprint("dear-", i)))
	}
	yieldEvery(w, 1)
	if p := firstRemoval(t, w); !slices.ContainsFunc(p.Removals, func(r plan.Removal) bool { return r.Cause == plan.CauseReplaced }) {
		t.Errorf("removals = %v, want a replacement", p.Removals)
	}
}

func TestSteeringDoesNotStarveIfEveryPassIsInterrupted(t *testing.T) {
	for _, replace := range []bool{false, true} {
		t.Run(fmt.Sprint("replace ", replace), func(t *testing.T) {
			w := world.New(t)
			w.Settings.Consolidation.Delete, w.Settings.Consolidation.Replace = replace, replace
			// Swaps of pods that no taint steers are searched for one after another, until the search is cut short.
			w.Group("dear", node8, 40, 40).Price = 4
			w.Group("cheap", node8, 0, 40)
			for i := range 40 {
				w.Pods(1, pod(fmt.Sprint("app", i), "7500m").Tolerating(v1alpha1.AvoidTaint).On(fmt.Sprint("dear-", i)))
			}
			w.Group("a", node4, 2, 2).Price = 0.01
			w.Pods(1, pod("job", "3").OwnedBy("Job", "job").On("a-0"))
			w.Pods(1, pod("api", "3").On("a-1"))
			yieldEvery(w, 1)
			p, _ := finishRound(t, w)
			wantEqual(t, "the Job's node is steered", slices.Contains(p.Avoided, "a-0"), true)
		})
	}
}

// firstRemoval plans every five seconds, for at most an hour.
func firstRemoval(t *testing.T, w *world.World) *plan.Plan {
	t.Helper()
	for end := w.Now.Add(time.Hour); w.Now.Before(end); w.Now = w.Now.Add(5 * time.Second) {
		if p := w.Step(); len(p.Removals) > 0 {
			return p
		}
	}
	t.Fatal("no node was removed")
	return nil
}

func TestAnInterruptedPassKeepsTheDeletionCostsThatStillHold(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*world.World)
		takenOff int
	}{
		"nothing has changed": {func(*world.World) {}, 0},
		"someone else orders a ReplicaSet": {func(w *world.World) {
			w.Pods(1, pod("app99", "1m").Annotation(corev1.PodDeletionCost, "7").On("a-0"))
		}, 2},
		"a node may no longer go": {func(w *world.World) {
			w.EditNode("a-99", func(n *corev1.Node) {
				metav1.SetMetaDataAnnotation(&n.ObjectMeta, nodestate.ScaleDownDisabledAnnotation, "true")
			})
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := hundredNodes(t)
			first := w.Plan()
			wantEqual(t, "costs at first", len(first.DeletionCosts), 128)
			w.Shrink(first)
			c.change(w)
			yieldEvery(w, 1)
			p := w.Plan()
			wantEqual(t, "interrupted", p.Memory.Round.Examined != nil, true)
			wantEqual(t, "writes", len(p.DeletionCosts), c.takenOff)
			for _, write := range p.DeletionCosts {
				wantEqual(t, "write on "+write.Pod.Name, write.Pod.Spec.NodeName+" "+write.Cost, "a-99 ")
			}
		})
	}
}

// endOfRound plans until a pass has finished a round, and writes its marks.
func endOfRound(w *world.World) *plan.Plan {
	for {
		if p := w.Plan(); p.Memory.Round.Examined == nil {
			w.Shrink(p)
			return p
		}
	}
}

func TestInterruptedRoundsGiveBackNodesThatAreNeededAgain(t *testing.T) {
	for _, c := range []struct {
		consolidate           bool
		more, steps, unneeded int
	}{{false, 2, 7, 50}, {true, 5, 7, 12}, {true, 5, 40, 12}} {
		w := hundredNodes(t)
		w.Settings.Consolidation.Delete = c.consolidate
		w.Shrink(w.Plan())
		for i := range 100 {
			w.Pods(c.more, pod(fmt.Sprint("more", i), "500m").On(fmt.Sprint("a-", i)))
		}
		yieldEvery(w, c.steps)
		w.Now = w.Now.Add(time.Minute)
		p := endOfRound(w)
		wantEqual(t, fmt.Sprintf("timers and taints with %+v", c), [2]int{len(p.UnneededSince), len(p.Avoided)}, [2]int{c.unneeded, c.unneeded})
	}
}

func TestAnInterruptedRoundKeepsTheTaintOfABusyNode(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 3, 5)
	w.Group("big", node8, 1, 1).Min = 1
	w.Pods(1, pod("one", "100m").On("a-0"))
	w.Pods(1, pod("two", "100m").On("a-1"))
	w.Pods(5, pod("busy", "500m").On("a-2"))
	w.Pods(1, pod("fixed", "5200m").On("big-0"))
	wantSteered(t, endOfRound(w), "a-0 a-1 a-2", 7)
	yieldEvery(w, 1)
	wantSteered(t, endOfRound(w), "a-0 a-1 a-2", 0)
}

func TestAnInterruptedPassAfterARestartKeepsTheMarks(t *testing.T) {
	w := hundredNodes(t)
	first := endOfRound(w)
	w.Restart()
	yieldEvery(w, 7)
	p := w.Plan()
	wantEqual(t, "tainted nodes", fmt.Sprint(p.Avoided), fmt.Sprint(first.Avoided))
	wantEqual(t, "a cost comes off", slices.ContainsFunc(p.DeletionCosts, func(c plan.DeletionCost) bool { return c.Cost == "" }), false)
}
