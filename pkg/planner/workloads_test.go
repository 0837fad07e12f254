package planner_test

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

// replicaSets are the owners of the pods that builders.Pod makes.
type replicaSets []*appsv1.ReplicaSet

func (replicaSets) Exists(*corev1.Pod) bool       { return true }
func (replicaSets) Top(pod *corev1.Pod) types.UID { return metav1.GetControllerOf(pod).UID }

func (all replicaSets) Template(pod *corev1.Pod) *corev1.PodTemplateSpec {
	for _, rs := range all {
		if metav1.IsControlledBy(pod, rs) {
			return &rs.Spec.Template
		}
	}
	return nil
}

func (all replicaSets) ReplicaSets(namespace string) []*appsv1.ReplicaSet {
	if namespace != builders.Namespace {
		return nil
	}
	return all
}

func replicaSet(name string, replicas int32, pod builders.PodBuilder) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: builders.Namespace, Name: name, UID: types.UID("ReplicaSet/" + name)},
		Spec:       appsv1.ReplicaSetSpec{Replicas: &replicas, Template: pod.Template()},
	}
}

func TestABurstIsBoughtWhole(t *testing.T) {
	for name, c := range map[string]struct {
		then func(*world.World, *appsv1.ReplicaSet, builders.PodBuilder)
		want string
	}{
		"once its pods exist": {want: "large 0->1", then: func(w *world.World, _ *appsv1.ReplicaSet, web builders.PodBuilder) {
			w.Pods(6, web.Named("rest"))
		}},
		"or they have stopped coming": {want: "small 0->1", then: func(w *world.World, _ *appsv1.ReplicaSet, _ builders.PodBuilder) {
			w.Now = w.Previous.Wake
		}},
		"or are refused": {want: "small 0->1", then: func(_ *world.World, rs *appsv1.ReplicaSet, _ builders.PodBuilder) {
			rs.Status.Conditions = []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure}}
		}},
		"or have been coming for too long": {want: "small 0->1", then: func(w *world.World, _ *appsv1.ReplicaSet, web builders.PodBuilder) {
			w.Now = w.Now.Add(10 * time.Second)
			w.Pods(1, web.Named("late").Created(w.Now))
		}},
		"and delays no other namespace": {want: "small 0->1", then: func(w *world.World, _ *appsv1.ReplicaSet, web builders.PodBuilder) {
			w.Pods(1, web.With(func(p *corev1.Pod) { p.Namespace = "other" }))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Group("small", node4, 0, 5)
			w.Group("large", node8, 0, 5).Price = 1.5
			web := pod("web", "1").Created(w.Now)
			rs := replicaSet("web", 8, web)
			w.Owners = replicaSets{rs}
			w.Pods(2, web)
			wantScaleUps(t, w.Step(), "")
			c.then(w, rs, web)
			wantScaleUps(t, w.Step(), c.want)
		})
	}
}

func TestWorkloadsThatAreAppliedTogetherAreBoughtTogether(t *testing.T) {
	w := world.New(t)
	w.Group("small", node4, 0, 5)
	w.Group("large", node8, 0, 5).Price = 1.5
	var owners replicaSets
	for _, app := range []string{"a", "b", "c", "d"} {
		replica := pod(app, "2").Created(w.Now)
		rs := replicaSet(app, 1, replica)
		rs.CreationTimestamp, owners = metav1.NewTime(w.Now), append(owners, rs)
		w.Owners = owners
		if w.Pods(1, replica); len(owners) > 1 {
			wantScaleUps(t, w.Step(), "")
		}
		w.Now = w.Now.Add(time.Second)
	}
	w.Now = w.Previous.Wake
	wantScaleUps(t, w.Step(), "large 0->1")
}

func TestABurstIsNotBoughtAsSlowlyAsItsSchedulerReportsOnIt(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 0, 10)
	untried := func(p *corev1.Pod) { p.Status.Conditions = nil }
	w.Pods(2, pod("second", "4").Created(w.Now).With(untried))
	w.Pods(1, pod("elsewhere", "4").Created(w.Now).Scheduler("missing").With(untried))
	wantScaleUps(t, w.Step(), "")
	w.Pods(1, pod("first", "4").Created(w.Now))
	wantScaleUps(t, w.Step(), "a 0->3")
}

func TestABurstsWaitIsNotBlamedOnTheScaleUpDelay(t *testing.T) {
	for says, delay := range map[string]time.Duration{"still creating": 0, "scale-up delay": time.Minute} {
		w := world.New(t)
		w.Settings.ScaleUp.NewPodDelay = delay
		w.Group("a", node4, 0, 5)
		web := pod("web", "1").Created(w.Now)
		w.Owners = replicaSets{replicaSet("web", 8, web)}
		w.Pods(2, web)
		wantText(t, wantDemand(t, w.Step(), "web", "0+0+2 ScaleUpDelayed").Message, says)
	}
}

func TestALonePodDoesNotWaitForItsOwnersStatus(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 0, 5)
	web := pod("web", "1").Created(w.Now)
	w.Owners = replicaSets{replicaSet("web", 1, web)}
	w.Pods(1, web)
	wantScaleUps(t, w.Step(), "a 0->1")
}

// rollOut has a Deployment of two replicas on a-0 gain the first pod of its next revision, which it returns.
func rollOut(w *world.World, cpu string) (next builders.PodBuilder) {
	old, next := pod("web", cpu).OwnedBy("ReplicaSet", "old"), pod("web", cpu).OwnedBy("ReplicaSet", "new").Named("new").Created(w.Now)
	owners := replicaSets{replicaSet("old", 2, old), replicaSet("new", 1, next)}
	for _, rs := range owners {
		rs.Annotations = map[string]string{"deployment.kubernetes.io/desired-replicas": "2"}
		rs.OwnerReferences = []metav1.OwnerReference{{Kind: "Deployment", UID: "web", Controller: new(true)}}
	}
	w.Owners = owners
	w.Pods(2, old.On("a-0"))
	w.Pods(1, next.On("a-0"))
	return next
}

func TestARolloutBorrowsOnlyRoomThatItGivesBack(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 1, 5)
	rollOut(w, "100m")
	w.Set("spare", v1alpha1.ModeSpare, 1, pod("large", "4"))
	wantScaleUps(t, w.Step(), "a 1->2")
}

func TestARolloutBorrowsSharedRoom(t *testing.T) {
	w := world.New(t)
	w.Group("a", builders.Node("6", "24Gi"), 1, 5)
	for i := range 4 {
		w.Set(fmt.Sprint("web", i), v1alpha1.ModeSpare, 2, pod("web", "1")).Spec.Shareable = 2
	}
	rollOut(w, "1")
	for range 3 {
		wantScaleUps(t, w.Step(), "")
	}
}

func TestARolloutBorrowsSpareRoom(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4, 1, 5)
	next := rollOut(w, "1")
	w.Set("spare", v1alpha1.ModeSpare, 2, pod("web", "1"))
	p := w.Step()
	wantScaleUps(t, p, "")
	wantText(t, wantDemand(t, p, "spare", "1+0+1 ScaleUpDelayed").Message, "a rollout has borrowed the room")

	// One that is stuck does not keep it.
	began := w.Now
	w.Now = p.Wake
	wantScaleUps(t, w.Plan(), "a 1->2")
	// Nor does it for ever if it keeps getting new pods.
	w.Now = began.Add(25 * time.Minute)
	w.Pods(1, next.Named("later").With(func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests = nil }).Created(w.Now).On("a-0"))
	p = w.Plan()
	wantScaleUps(t, p, "")
	wantEqual(t, "the end of the loan", p.Wake.Sub(began), 30*time.Minute)
}

func TestAMoveIsJudgedByWhatTheSuccessorWillRequest(t *testing.T) {
	small := pod("app", "500m").On("a-0")
	for name, c := range map[string]struct {
		pod   builders.PodBuilder
		stays bool
	}{
		"resized in place":          {small.With(func(p *corev1.Pod) { p.Generation = 2 }), true},
		"on a server that hides it": {small, true},
		"shrunk by a webhook":       {small.With(func(p *corev1.Pod) { p.Generation = 1 }), false},
		"shrunk by a VPA":           {small.Annotation("vpaUpdates", "Pod resources updated by app"), false},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.TimersElapsed, w.Owners = true, replicaSets{replicaSet("app", 1, pod("app", "3"))}
			w.Group("a", node4, 2, 5)
			w.Pods(1, c.pod)
			w.Pods(1, pod("fill", "2500m").On("a-1"))
			if c.stays {
				wantKept(t, w.Plan(), "a-0", plan.KeptNoPlace)
			} else {
				wantRemovals(t, w.Plan(), "a-0")
			}
		})
	}
}

func TestAPodThatWasResizedAsAWholeComesBackAsLargeAsItsTemplate(t *testing.T) {
	whole := func(cpu string) builders.PodBuilder {
		return pod("app", "100m").With(func(p *corev1.Pod) {
			p.Generation, p.Spec.Resources = 2, &corev1.ResourceRequirements{Requests: builders.Resources("cpu", cpu)}
		})
	}
	w := world.New(t)
	w.TimersElapsed, w.Owners = true, replicaSets{replicaSet("app", 1, whole("3"))}
	w.Group("a", node4, 2, 5)
	w.Pods(1, whole("500m").On("a-0"))
	w.Pods(1, pod("fill", "2500m").On("a-1"))
	wantKept(t, w.Plan(), "a-0", plan.KeptNoPlace)
}

func TestAPodWhoseTemplateNamesItsNodeKeepsIt(t *testing.T) {
	pinned := pod("app", "100m").On("a-0")
	w := world.New(t)
	w.TimersElapsed, w.Owners = true, replicaSets{replicaSet("app", 2, pinned)}
	w.Group("a", node4, 2, 5)
	w.Pods(2, pinned)
	w.Pods(1, pod("fill", "2500m").On("a-1"))
	wantKept(t, w.Plan(), "a-0", plan.KeptNoPlace)
}

func TestANominationToANodeThatRefusesThePodIsVoid(t *testing.T) {
	for name, edit := range map[string]func(*corev1.Node){
		"cordoned": func(n *corev1.Node) { n.Spec.Unschedulable = true },
		"tainted": func(n *corev1.Node) {
			n.Spec.Taints = []corev1.Taint{{Key: "repair", Effect: corev1.TaintEffectNoSchedule}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Group("a", node4, 1, 5)
			w.EditNode("a-0", edit)
			w.Pods(1, pod("web", "2").With(func(p *corev1.Pod) { p.Status.NominatedNodeName = "a-0" }))
			wantScaleUps(t, w.Plan(), "a 1->2")
		})
	}
}

func TestAffinitySeesExpendablePods(t *testing.T) {
	w := world.New(t)
	cache := pod("cache", "3").OwnedBy("DaemonSet", "cache").Priority(-1000)
	w.Group("a", node4, 1, 5).Template.Pods = []*corev1.Pod{cache.Obj()}
	w.Pods(1, cache.On("a-0"))
	w.Pods(2, pod("near", "3").Joining("cache", hostname))
	wantDemand(t, w.Step(), "near", "1+1+0 WaitingForNodes")

	// They still keep no pod away.
	w.Pods(1, pod("apart", "100m").Avoiding("cache", hostname))
	wantDemand(t, w.Step(), "apart", "1+0+0 FitsReadyNodes")
}

func TestAGroupThatCannotGrowDoesNotBlockATrialNode(t *testing.T) {
	for name, stop := range map[string]func(*nodegroup.Group){
		"at its maximum": func(g *nodegroup.Group) { g.Max = 0 },
		"backed off":     func(g *nodegroup.Group) { g.NoScaleUp = &nodegroup.Block{Message: "out of stock"} },
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			stop(w.Group("known", node4.Label("role", "worker"), 0, 5))
			w.Group("untried", node4, 0, 5).Template.Trial = node4.Label("role", "worker").Obj()
			w.Pods(10, pod("web", "1").Selecting("role", "worker"))
			wantScaleUps(t, w.Step(), "untried 0->1")
			wantScaleUps(t, w.Step(), "")
		})
	}
}
