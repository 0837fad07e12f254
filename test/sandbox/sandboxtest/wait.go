package sandboxtest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/test/sandbox"
)

// Timeout bounds every wait. Only a failing test spends it.
const Timeout = 90 * time.Second

// Eventually waits until check returns nil, and otherwise fails with its last error.
func (e *Env) Eventually(what string, check func() error) {
	e.T.Helper()
	e.Must(e.Await(e.Ctx, what, Timeout, func(context.Context) error { return check() }))
}

// Consistently fails if check returns an error at any time during the period.
func (e *Env) Consistently(what string, period time.Duration, check func() error) {
	e.T.Helper()
	var broken error
	_ = wait.PollUntilContextTimeout(e.Ctx, 200*time.Millisecond, period, true, func(context.Context) (bool, error) {
		broken = check()
		return broken != nil, nil
	})
	if broken != nil {
		e.T.Fatalf("expected for %s that %s: %v", period, what, broken)
	}
}

// Equal returns an error unless got is want. It suits the checks of Eventually and Consistently.
func Equal[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// WaitReplicas waits until a MachineSet's spec.replicas is n, and Resizes has recorded it.
func (e *Env) WaitReplicas(group string, n int32) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("MachineSet %s to have %d replicas", group, n), func() error {
		return cmp.Or(Equal(e.Replicas(group), n), e.ResizesAreCurrent(e.Ctx))
	})
}

// Resizes has all that were made so far, which the sandbox's own list may lack for a moment.
func (e *Env) Resizes(group string) []sandbox.Resize {
	e.T.Helper()
	e.Eventually("all resizes to be recorded", func() error { return e.ResizesAreCurrent(e.Ctx) })
	return e.Sandbox.Resizes(group)
}

// WaitResizes waits until the group's resizes are exactly these, each written as "workers 1->3".
func (e *Env) WaitResizes(group string, want ...string) {
	e.T.Helper()
	e.Eventually("resizes", func() error { return Equal(fmt.Sprint(e.Sandbox.Resizes(group)), fmt.Sprint(want)) })
}

// WaitNodes waits until exactly n nodes of the group are Ready; "" means every group.
func (e *Env) WaitNodes(group string, n int) []corev1.Node {
	e.T.Helper()
	var nodes []corev1.Node
	e.Eventually(fmt.Sprintf("%d Ready nodes in group %q", n, group), func() (err error) {
		if nodes, err = e.ReadyNodes(e.Ctx, group); err != nil {
			return err
		}
		return Equal(len(nodes), n)
	})
	return nodes
}

// WaitRunning waits until exactly n pods of the app run.
func (e *Env) WaitRunning(app string, n int) []corev1.Pod {
	e.T.Helper()
	return e.waitPods(app, n, "running", func(p *corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning })
}

// WaitPending waits until a scheduler has found no room for exactly n pods of the app.
func (e *Env) WaitPending(app string, n int) []corev1.Pod {
	e.T.Helper()
	return e.waitPods(app, n, "unschedulable", sandbox.Unschedulable)
}

func (e *Env) waitPods(app string, n int, state string, match func(*corev1.Pod) bool) []corev1.Pod {
	e.T.Helper()
	var pods []corev1.Pod
	e.Eventually(fmt.Sprintf("%d %s pods of %s", n, state, app), func() error {
		pods = slices.DeleteFunc(e.AppPods(app), func(p corev1.Pod) bool { return !match(&p) })
		return Equal(len(pods), n)
	})
	return pods
}

// WaitCondition waits until the object has the condition for its current generation, and leaves the object refreshed.
func (e *Env) WaitCondition(object client.Object, kind string, status metav1.ConditionStatus) metav1.Condition {
	e.T.Helper()
	var found metav1.Condition
	e.Eventually(fmt.Sprintf("%s to be %s=%s", object.GetName(), kind, status), func() error {
		conditions, err := e.conditions(object)
		if err != nil {
			return err
		}
		c := meta.FindStatusCondition(conditions, kind)
		if c == nil || c.Status != status || (c.ObservedGeneration != 0 && c.ObservedGeneration != object.GetGeneration()) {
			return fmt.Errorf("generation %d has conditions %+v", object.GetGeneration(), conditions)
		}
		found = *c
		return nil
	})
	return found
}

// Condition refreshes the object and returns its condition, or the zero value if it has none of this kind.
func (e *Env) Condition(object client.Object, kind string) metav1.Condition {
	e.T.Helper()
	conditions, err := e.conditions(object)
	e.Must(err)
	if c := meta.FindStatusCondition(conditions, kind); c != nil {
		return *c
	}
	return metav1.Condition{}
}

func (e *Env) conditions(object client.Object) ([]metav1.Condition, error) {
	if err := e.get(object); err != nil {
		return nil, err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	var shape struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &shape)
	return shape.Status.Conditions, err
}

// WaitEvent waits for an event with this reason about the object, and returns the last one.
func (e *Env) WaitEvent(object client.Object, reason string) corev1.Event {
	e.T.Helper()
	e.Must(e.DefaultNamespace(object, e.Namespace))
	about := client.MatchingFields{"involvedObject.name": object.GetName(), "involvedObject.namespace": object.GetNamespace()}
	var found corev1.Event
	e.Eventually(fmt.Sprintf("event %s on %s", reason, object.GetName()), func() error {
		var events corev1.EventList
		e.List(&events, about)
		var others []string
		for _, event := range slices.Backward(events.Items) {
			if event.Reason == reason {
				found = event
				return nil
			}
			others = append(others, event.Reason+": "+event.Message)
		}
		return fmt.Errorf("its events are %q", others)
	})
	return found
}
