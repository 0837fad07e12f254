package watch

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func podsAreDemand(_, current client.Object) bool {
	pod, ok := current.(*corev1.Pod)
	return ok && pod.Spec.NodeName == ""
}

func pod(namespace string, controller types.UID, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, OwnerReferences: []metav1.OwnerReference{{UID: controller, Controller: new(true)}}},
		Spec:       corev1.PodSpec{NodeName: node},
	}
}

func TestBatching(t *testing.T) {
	const every = 70 * time.Millisecond
	demand := pod("a", "web", "")
	for name, test := range map[string]struct {
		// first is followed by so many of then.
		first, then client.Object
		count       int
		busy        time.Duration
		wantWait    time.Duration
		wantChanges int
	}{
		"nothing happens":                    {wantWait: time.Minute},
		"one pod":                            {demand, nil, 0, 0, shortestGap, 1},
		"a burst is one batch":               {demand, demand, 9, 0, 9*every + longestGap, 10},
		"so are a controller's new pods":     {demand, pod("a", "web", "node"), 9, 0, 9*every + longestGap, 10},
		"endless demand is served":           {demand, demand, 100, 0, longestWait, 15},
		"other pods hold nothing":            {demand, pod("a", "db", "node"), 100, 0, shortestGap, 2},
		"another namespace holds little":     {demand, pod("b", "db", ""), 100, 0, shortestGap + waitForOthers, 5},
		"other churn holds nothing":          {&corev1.Node{}, &corev1.Node{}, 100, 0, batchDelay, 1},
		"a slow pass is followed by a rest":  {&corev1.Node{}, &corev1.Node{}, 100, time.Second, longestRest, 8},
		"demand does not wait for that rest": {&corev1.Node{}, demand, 1, time.Second, every + shortestGap, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				queue, start, done := NewQueue(clock.RealClock{}, podsAreDemand), time.Now(), make(chan struct{})
				queue.OnAdd(test.first, false)
				go func() {
					defer close(done)
					for range test.count {
						time.Sleep(every)
						queue.OnAdd(test.then, false)
					}
				}()
				queue.Wait(t.Context(), start.Add(time.Minute), test.busy)
				if changes, _ := queue.Take(); time.Since(start) != test.wantWait || len(changes) != test.wantChanges {
					t.Errorf("got %d changes after %v, want %d after %v", len(changes), time.Since(start), test.wantChanges, test.wantWait)
				}
				if queue.HasDemand() {
					t.Error("demand is left after Take")
				}
				<-done
			})
		})
	}
}

func TestTheSchedulersTimeCountsTowardsTheGap(t *testing.T) {
	const soon = 10 * time.Millisecond
	refusals := func(old, _ client.Object) bool { return old != nil }
	waiting := pod("a", "web", "")
	for name, test := range map[string]struct {
		// The pod is refused so long after its creation, and meanwhile is created just before that.
		scheduling time.Duration
		meanwhile  client.Object
		another    bool
		want       time.Duration
	}{
		"a quick scheduler":        {scheduling: soon, want: shortestGap - soon},
		"a slow one":               {scheduling: time.Second, want: batchDelay},
		"pods are still coming":    {scheduling: time.Second, meanwhile: pod("a", "db", ""), want: shortestGap},
		"but in another namespace": {scheduling: time.Second, meanwhile: pod("b", "db", ""), want: batchDelay},
		"a second pod is refused":  {scheduling: time.Second, another: true, want: soon + shortestGap + soon},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				queue := NewQueue(clock.RealClock{}, refusals)
				queue.OnAdd(waiting, false)
				time.Sleep(test.scheduling)
				queue.Take() // A pass for other changes does not make it forget.
				queue.OnAdd(test.meanwhile, false)
				queue.OnUpdate(waiting, waiting)
				if test.another {
					time.AfterFunc(soon, func() { queue.OnUpdate(waiting, waiting) })
				}
				refused := time.Now()
				if queue.Wait(t.Context(), refused.Add(time.Minute), 0); time.Since(refused) != test.want {
					t.Errorf("waited %v after the refusal, want %v", time.Since(refused), test.want)
				}
			})
		})
	}
}

func TestReplacedObjectIsDeletedFirst(t *testing.T) {
	queue := NewQueue(clock.RealClock{}, podsAreDemand)
	queue.OnUpdate(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "old"}}, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "new"}})
	changes, _ := queue.Take()
	if len(changes) != 2 || !changes[0].Deleted || changes[0].Object.GetUID() != "old" || changes[1].Deleted {
		t.Errorf("got %+v", changes)
	}
}
