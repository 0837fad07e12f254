package planner_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

func consumer(request, cpu string) builders.PodBuilder {
	return pod("job", cpu).Annotation("autoscaling.x-k8s.io/consume-provisioning-request", request)
}

func wantPhase(t *testing.T, w *world.World, name string, want v1alpha1.Phase) {
	t.Helper()
	wantEqual(t, "phase of "+name, w.Status(name).Phase, want)
}

// failBooting fails and removes a group's booting machines, and backs it off, as the loop would.
func failBooting(g *nodegroup.Group) {
	g.Machines = slices.DeleteFunc(g.Machines, func(m nodegroup.Machine) bool { return m.State == nodegroup.Booting })
	g.Replicas, g.Ordered, g.NoScaleUp = len(g.Machines), 0, &nodegroup.Block{Message: "out of stock"}
}

func TestAnAtomicRequestSpansGroupsAndIsProvisionedOnlyOnReadyNodes(t *testing.T) {
	w := world.New(t)
	cpu := w.Group("cpu", node4, 0, 5)
	gpus := w.Group("gpu", node8.Providing(gpu, "1").Taint(gpu), 0, 5)
	set := w.Set("gang", v1alpha1.ModeAtomic, 1, pod("driver", "2"))
	set.Spec.PodSets = append(set.Spec.PodSets, v1alpha1.PodSet{Count: 2, Template: pod("worker", "1").Requesting(gpu, "1").Tolerating(gpu).Template()})
	wantScaleUps(t, w.Step(), "cpu 0->1, gpu 0->2")

	w.Join(cpu, 1)
	w.Join(gpus, 1)
	w.Now = w.Now.Add(time.Hour)
	wantDemand(t, w.Step(), "gang", "2+1+0 WaitingForNodes")
	wantPhase(t, w, "gang", v1alpha1.PhaseGranted)

	w.JoinAll()
	p := w.Step()
	wantPhase(t, w, "gang", v1alpha1.PhaseProvisioned)
	wantEqual(t, "the booking's end", p.Wake, w.Now.Add(10*time.Minute))

	w.Now = p.Wake
	wantEqual(t, "holds", len(w.Step().Holds), 0)
	wantPhase(t, w, "gang", v1alpha1.PhaseExpired)
}

func TestAnAtomicRequestBuysAllOrNothing(t *testing.T) {
	for most, want := range map[int]string{5: "a 1->5", 4: ""} {
		w := world.New(t)
		w.Group("a", node4, 1, most)
		w.Set("gang", v1alpha1.ModeAtomic, 10, pod("job", "2"))
		w.Pods(10, consumer("gang", "2"))
		wantScaleUps(t, w.Plan(), want)
	}
}

func TestACheckNeverBuysAndWakesWhenRoomIsFreed(t *testing.T) {
	w := world.New(t)
	w.Group("a", node8, 2, 5)
	w.Pods(1, pod("old", "4").On("a-0"))
	old := w.Pods(1, pod("old", "4").On("a-1"))
	w.Set("check", v1alpha1.ModeCheck, 3, pod("job", "3"))
	w.Set("once", v1alpha1.ModeCheck, 3, pod("job", "3")).Spec.NoRetry = true
	w.Set("small", v1alpha1.ModeCheck, 1, pod("job", "1"))
	p := w.Step()
	wantScaleUps(t, p, "")
	wantDemand(t, p, "check", "2+0+1 NoRoom")
	wantPhase(t, w, "once", v1alpha1.PhaseFailed)
	wantPhase(t, w, "small", v1alpha1.PhaseProvisioned)

	w.Model.Delete(old[0])
	w.Step()
	wantPhase(t, w, "check", v1alpha1.PhaseProvisioned)
}

func TestWhoMayTakeBookedRoom(t *testing.T) {
	for name, c := range map[string]struct {
		booked, rival int32
		rivals, gang  string
	}{
		"equal priority":  {0, 0, "0+4+0 WaitingForNodes", "4+0+0 FitsReadyNodes"},
		"higher priority": {0, 1, "4+0+0 FitsReadyNodes", "0+4+0 WaitingForNodes"},
		"above the cap":   {2000, 1001, "4+0+0 FitsReadyNodes", "0+4+0 WaitingForNodes"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Settings.MaxHoldPriority = 1000
			w.Group("a", node8, 2, 10)
			w.Set("gang", v1alpha1.ModeAtomic, 4, pod("job", "4").Priority(c.booked))
			w.Step()
			w.Pods(4, pod("rival", "4").Priority(c.rival))
			p := w.Step()
			wantScaleUps(t, p, "a 2->4")
			wantDemand(t, p, "rival", c.rivals)
			wantDemand(t, p, "gang", c.gang)
		})
	}
}

func TestLostRoomIsRefilledAndReported(t *testing.T) {
	w := world.New(t)
	w.Group("a", node8, 1, 5)
	w.Set("gang", v1alpha1.ModeAtomic, 2, pod("job", "4")).Spec.Deadline = &metav1.Time{Time: w.Now.Add(time.Second)}
	w.Step()
	w.Now = w.Now.Add(time.Minute)
	w.Pods(1, pod("rival", "4").On("a-0"))
	w.Pods(2, consumer("gang", "4"))
	p := w.Step()
	wantScaleUps(t, p, "a 1->2")
	wantText(t, wantDemand(t, p, "gang", "1+1+0 WaitingForNodes").Message, "booked room was lost")
	wantPhase(t, w, "gang", v1alpha1.PhaseProvisioned)
}

func TestAHoldsAntiAffinityRejectsNoRealPod(t *testing.T) {
	w := world.New(t)
	w.Group("a", node8.Zone("a"), 1, 5)
	w.Set("gang", v1alpha1.ModeAtomic, 1, pod("job", "1").Avoiding("web", zone))
	w.Step()
	w.Pods(1, pod("web", "1").Avoiding("job", zone))
	wantDemand(t, w.Step(), "web", "1+0+0 FitsReadyNodes")
}

func TestEachConsumerIsCountedOnce(t *testing.T) {
	w := world.New(t)
	w.Group("a", node8, 1, 5)
	w.Set("gang", v1alpha1.ModeAtomic, 4, pod("job", "2"))
	w.Step()
	pods := w.Pods(3, consumer("gang", "2"))
	unannotated := w.Pods(1, pod("job", "2").Named("merged"))[0]
	wantScaleUps(t, w.Step(), "")

	first := w.Bind(pods[0], "a-0")
	wantDemand(t, w.Step(), "gang", "3+0+0 FitsReadyNodes")

	// One finishes after it was counted, and one before any pass saw it bound.
	w.Finished = []*corev1.Pod{first, w.Bind(pods[1], "a-0")}
	w.Model.Delete(pods[0])
	w.Model.Delete(pods[1])
	w.Restart()
	wantDemand(t, w.Step(), "gang", "2+0+0 FitsReadyNodes")

	w.Bind(pods[2], "a-0")
	w.Bind(unannotated, "a-0")
	w.Step()
	wantPhase(t, w, "gang", v1alpha1.PhaseConsumed)

	w.Pods(1, consumer("gang", "8").Named("retry"))
	wantScaleUps(t, w.Step(), "a 1->2")
}

func TestAConsumerLargerThanItsBookingStillGetsANode(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 1, 5)
	w.Pods(1, pod("old", "2").On("a-0"))
	w.Set("gang", v1alpha1.ModeAtomic, 1, pod("job", "2"))
	w.Step()
	w.Pods(1, consumer("gang", "3"))
	wantScaleUps(t, w.Step(), "a 1->2")
	wantScaleUps(t, w.Step(), "")
}

func TestFailedMachinesAreReplannedOnAnotherGroup(t *testing.T) {
	w := world.New(t)
	a := w.Group("a", node4, 0, 8)
	w.Group("b", node4, 0, 8).Price = 2
	w.Set("gang", v1alpha1.ModeAtomic, 8, pod("job", "4"))
	wantScaleUps(t, w.Step(), "a 0->8")
	w.Join(a, 6)
	failBooting(a)
	p := w.Step()
	wantScaleUps(t, p, "b 0->2")
	wantDemand(t, p, "gang", "6+2+0 WaitingForNodes")
}

func TestAtTheDeadlineWhatWasBoughtIsGivenBack(t *testing.T) {
	w := world.New(t)
	a := w.Group("a", node4, 1, 9)
	deadline := w.Now.Add(time.Minute)
	w.Set("gang", v1alpha1.ModeAtomic, 9, pod("job", "4")).Spec.Deadline = &metav1.Time{Time: deadline}
	w.Step()
	w.Join(a, 6)
	failBooting(a)
	p := w.Step()
	wantText(t, wantDemand(t, p, "gang", "7+0+2 GroupUnavailable").Message, "out of stock")
	wantEqual(t, "holds", len(p.Holds), 0)
	wantRemovals(t, p)
	wantEqual(t, "wake", p.Wake, deadline)

	w.Now = deadline
	p = w.Step()
	wantPhase(t, w, "gang", v1alpha1.PhaseFailed)
	wantText(t, p.Demand[0].Message, "the deadline passed", "out of stock")
	wantRemovals(t, p, "a-1", "a-2", "a-3", "a-4", "a-5", "a-6")
	for _, removal := range p.Removals {
		w.Remove(removal.Node)
	}
	w.Step()
	wantEqual(t, "purchases", len(w.Status("gang").Purchases), 0)
}

func TestWhenTwoCannotBothCompleteTheYoungerReleases(t *testing.T) {
	w := world.New(t)
	a := w.Group("a", node4, 0, 8)
	w.Set("older", v1alpha1.ModeAtomic, 4, pod("job", "4"))
	w.Set("younger", v1alpha1.ModeAtomic, 4, pod("job", "4"))
	wantScaleUps(t, w.Step(), "a 0->8")
	w.Join(a, 5)
	failBooting(a)
	p := w.Step()
	wantPhase(t, w, "older", v1alpha1.PhaseProvisioned)
	wantPhase(t, w, "younger", v1alpha1.PhaseWaiting)
	wantEqual(t, "holds", len(p.Holds), 4)
}

func TestAnExclusiveBookingWaitsForItsFence(t *testing.T) {
	w := world.New(t)
	w.Group("a", node8, 2, 5)
	w.Pods(1, pod("old", "100m").On("a-0"))
	w.Set("gang", v1alpha1.ModeAtomic, 3, pod("job", "3").Tolerating(v1alpha1.BookedTaint)).Spec.Exclusive = true
	w.Set("spare", v1alpha1.ModeSpare, 8, pod("chunk", "1"))
	wantScaleUps(t, w.Step(), "a 2->4")
	w.JoinAll()
	p := w.Step()
	label := w.Status("gang").NodeLabel
	wantEqual(t, "nodes to fence", fmt.Sprint(p.Exclusive), fmt.Sprintf("map[a-1:%s a-2:%[1]s]", label))
	wantDemand(t, p, "gang", "0+3+0 WaitingForNodes")

	w.Pods(1, pod("intruder", "100m").On("a-1"))
	w.Sets = w.Sets[:1]
	p = w.Step()
	wantEqual(t, "nodes to fence", fmt.Sprint(p.Exclusive), fmt.Sprintf("map[a-2:%s a-3:%[1]s]", label))

	for node := range p.Exclusive {
		w.EditNode(node, func(n *corev1.Node) { n.Labels[v1alpha1.BookingLabel] = label })
	}
	w.Step()
	wantPhase(t, w, "gang", v1alpha1.PhaseProvisioned)
}

func TestBookedNodesStayThoughTheirTimersRunOut(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 4, 5)
	w.Step()
	w.Now = w.Now.Add(9 * time.Minute)
	w.Set("gang", v1alpha1.ModeAtomic, 4, pod("job", "4"))
	w.Step()
	w.Now = w.Now.Add(5 * time.Minute)
	w.Restart()
	p := w.Step()
	wantRemovals(t, p)
	wantKept(t, p, "a-0", plan.KeptBooked)
}

func TestAFailureGivesBackNoNodeThatCameLater(t *testing.T) {
	w := world.New(t)
	w.Settings.ScaleDown.Enabled = false
	a := w.Group("a", node4, 0, 9)
	w.Set("gang", v1alpha1.ModeAtomic, 3, pod("job", "4")).Spec.NoRetry = true
	w.Step()
	w.Join(a, 2)
	failBooting(a)
	a.Min = 1
	wantRemovals(t, w.Step(), "a-1")
	w.Remove("a-1")
	w.Step()

	// Someone else adds two nodes, which lets the one that the minimum kept go.
	w.Now, a.NoScaleUp, a.Min, w.Settings.ScaleUp.EnforceMinSize = w.Now.Add(time.Hour), nil, 3, true
	w.Step()
	w.JoinAll()
	a.Min = 0
	wantRemovals(t, w.Step(), "a-0")
	w.Leaving = []plan.Leaving{{Node: "a-0"}}
	wantRemovals(t, w.Step())
	w.Remove("a-0")
	wantRemovals(t, w.Step())
}

func TestPodsThatMustBeTogetherAreNotTiedToTheFirstGap(t *testing.T) {
	for name, c := range map[string]struct {
		mode        v1alpha1.Mode
		key         string
		size        int
		count       int32
		ups, demand string
	}{
		"a zone with room":     {v1alpha1.ModeCheck, zone, 2, 8, "", "8+0+0 FitsReadyNodes"},
		"a zone that can grow": {v1alpha1.ModeAtomic, zone, 0, 8, "b 0->2", "0+8+0 WaitingForNodes"},
		"a node with room":     {v1alpha1.ModeCheck, hostname, 1, 4, "", "4+0+0 FitsReadyNodes"},
		"a new node":           {v1alpha1.ModeAtomic, hostname, 0, 4, "b 0->1", "0+4+0 WaitingForNodes"},
		"nowhere":              {v1alpha1.ModeAtomic, zone, 0, 9, "", "2+0+7 GroupAtMaximum"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Group("a", node4.Zone("a"), 1, 1)
			w.Group("b", node4.Zone("b"), c.size, 2)
			w.Pods(1, pod("old", "2").On("a-0"))
			w.Set("gang", c.mode, c.count, pod("job", "1").Joining("job", c.key))
			wantScaleUps(t, w.Step(), c.ups)
			p := w.Step()
			wantScaleUps(t, p, "")
			wantDemand(t, p, "gang", c.demand)
		})
	}
}

// The workers' spread counts the leader, so they fit as they were bought only if they are put back first.
func TestABookingWithSpreadIsPutBackAsItWasBought(t *testing.T) {
	for _, exclusive := range []bool{false, true} {
		w := world.New(t)
		w.Add(node4.Taint("control-plane").Named("static"))
		w.Group("a", node4, 0, 2)
		set := w.Set("gang", v1alpha1.ModeAtomic, 1, pod("job", "2"))
		set.Spec.PodSets = append(set.Spec.PodSets, v1alpha1.PodSet{Count: 2, Template: pod("job", "1").Spread(hostname, 1).Template()})
		set.Spec.Exclusive = exclusive
		wantScaleUps(t, w.Step(), "a 0->2")
		wantDemand(t, w.Step(), "gang", "0+3+0 WaitingForNodes")
	}
}

func TestABookingLeavesAloneTheMachineThatPendingPodsWaitedFor(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 0, 1)
	b := w.Group("b", node4.Zone("b"), 0, 5)
	b.Price = 2
	w.Pods(1, pod("web", "4").Selecting(zone, "b"))
	w.Set("gang", v1alpha1.ModeAtomic, 1, pod("job", "4"))
	wantScaleUps(t, w.Step(), "a 0->1, b 0->1")
	w.Join(b, 1)
	for range 2 {
		p := w.Step()
		wantScaleUps(t, p, "")
		wantEqual(t, "surplus", len(p.Surplus), 0)
	}
}

func TestABookingKeepsItsMachinesUntilGapsHoldAllOfIt(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 2, 5)
	first, second := w.Pods(2, pod("web", "2").Named("first").On("a-0")), w.Pods(2, pod("web", "2").Named("second").On("a-1"))
	w.Set("job", v1alpha1.ModeAtomic, 3, pod("job", "2"))
	wantScaleUps(t, w.Step(), "a 2->4")
	w.Model.Delete(first[0])
	wantNothingBought(t, w.Step())
	w.Model.Delete(first[1])
	w.Model.Delete(second[0])
	wantDemand(t, w.Step(), "job", "3+0+0 FitsReadyNodes")
}
