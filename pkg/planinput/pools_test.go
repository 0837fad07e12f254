package planinput_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"headroom.dev/headroom/test/builders"
)

func TestRoomStaysOffNodesInNoGroupThatThePodsCannotUse(t *testing.T) {
	c := newCluster(t, 50)
	c.workers.Max, c.workers.Template = 0, nil
	apps := c.Group("apps", node.Label("pool", "app"), 0, 100)
	c.Add(node.Named("system"))
	c.begin(func() { c.create(40, web.Selecting("pool", "app")) })
	c.wantRoom("4 of 1 for pods that select pool=app")
	want(t, "nodes", apps.Replicas, 11)
}

func TestASelectorWithNoValueThatAllNodesSatisfySplitsNoPool(t *testing.T) {
	const role = "node-role.kubernetes.io/worker"
	c := newCluster(t, 50)
	c.workers.Template.Node = node.Label(role, "").Obj()
	c.begin(func() {
		c.create(20, web)
		c.create(20, web.Selecting(role, ""))
	})
	c.wantRoom("4 of 1 for pods that run anywhere")
}

func TestPodsThatSuitNoGroupTakeNoneOfTheCap(t *testing.T) {
	c := newCluster(t, 15)
	c.Add(node.Label("role", "master").Taint("master").Named("master"))
	c.begin(func() {
		c.create(32, web)
		c.create(16, in("system", builders.Pod("operator", "100m", "100Mi").Selecting("role", "master").Tolerating("master")))
	})
	c.wantRoom("3 of 1 for pods that run anywhere")
}

func TestAChunkFitsSomeMachine(t *testing.T) {
	c := newCluster(t, 50)
	c.Group("cpu", builders.Node("16", "32Gi"), 0, 100)
	c.Group("memory", builders.Node("8", "64Gi"), 0, 100)
	c.begin(func() {
		c.create(12, builders.Pod("encode", "12", "8Gi"))
		c.create(8, builders.Pod("cache", "2", "48Gi"))
	})
	c.wantRoom("2 of 12 for pods that run anywhere")
	want(t, "limit", c.status().Limit, nil)
}

func TestAQueueIsNoRiseWhenAPlaceComesFree(t *testing.T) {
	c := newCluster(t, 1000)
	var running []*corev1.Pod
	c.begin(func() { running = c.create(40, web) })
	c.workers.Max = c.workers.Replicas
	c.create(500, web)
	c.minute()
	for i := range 8 {
		c.delete(running[i : i+1])
		c.Step()
		c.Step()
		c.minute()
		for range 5 { // Each rise counts towards those after which the largest is expected again.
			c.delete(running[10+i : 11+i])
			c.minute()
		}
	}
	if chunks := c.status().Chunks; chunks > 5 {
		t.Errorf("%d chunks are wanted beside 44 pods", chunks)
	}
}

func TestTheSuccessorsOfDisruptedPodsAreNotNew(t *testing.T) {
	for name, disrupt := range map[string]func(*cluster, []*corev1.Pod){
		"evicted": func(c *cluster, pods []*corev1.Pod) {
			for _, pod := range pods {
				pod = pod.DeepCopy()
				pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue})
				c.Add(pod)
			}
		},
		"on a lost node": func(c *cluster, _ []*corev1.Pod) {
			c.EditNode("fixed-0", func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown })
		},
		"scaled in": func(*cluster, []*corev1.Pod) {},
	} {
		c := newCluster(t, 0)
		c.Group("fixed", node, 1, 1)
		var pods []*corev1.Pod
		c.begin(func() { pods = c.create(4, web.On("fixed-0")) })
		disrupt(c, pods)
		c.delete(pods)
		c.create(5, web)
		c.minute()
		want(t, name, c.status().Days[0].Pods, map[bool]int64{false: 1, true: 5}[name == "scaled in"])
	}
}

func TestANewSizeOfPodGetsIntoAFullTally(t *testing.T) {
	c := newCluster(t, 50)
	c.begin(func() {
		for i := range 20 {
			c.create(3, builders.Pod(fmt.Sprint("idle", i), fmt.Sprint(700+i, "m"), "1Gi"))
		}
	})
	for range 30 {
		c.create(1, builders.Pod("runner", "1500m", "1Gi"))
		c.create(1, builders.Pod("other", fmt.Sprint(800+c.made, "m"), "1Gi"))
		c.minute()
	}
	want(t, "chunk", c.status().Room[0].Requests.Cpu().String(), "1500m")
}

func TestAGroupThatNeitherPodToleratesSplitsNoPool(t *testing.T) {
	c := newCluster(t, 15)
	c.Group("windows", node.Label(corev1.LabelOSStable, "windows").Taint("windows"), 0, 10)
	c.begin(func() {
		c.create(20, web)
		c.create(20, web.Selecting(corev1.LabelOSStable, "linux"))
	})
	c.wantRoom("4 of 1 for pods that run anywhere")
}

func TestPodsBeyondTheLastPoolAreCounted(t *testing.T) {
	c := newCluster(t, 50)
	team := func(i int) builders.PodBuilder {
		return in(fmt.Sprint("team", i), web.Selecting("team", fmt.Sprint(i)).Tolerating("own"))
	}
	for i := range 17 {
		c.Group(fmt.Sprint("g", i), node.Taint("own").Label("team", fmt.Sprint(i)), 0, 100)
	}
	c.begin(func() {
		for i := range 16 {
			c.create(1, team(i))
		}
	})
	c.create(1, team(0))
	c.create(40, team(16))
	c.minute()
	want(t, "counted", c.counted(), "41 pods, 40 waited, 40 limited")
	_, met := c.WaitTarget.Status()
	want(t, "reason", met.Reason, "TooManyPools")
}

func TestAWaitBesideReadyRoomIsNoSignOfTooLittle(t *testing.T) {
	edge := builders.Pod("edge", "10m", "10Mi")
	for name, pod := range map[string]builders.PodBuilder{"anti-affinity": edge.Avoiding("edge", corev1.LabelHostname), "a host port": edge.HostPort(80)} {
		c := newCluster(t, 100)
		c.begin(func() { c.create(38, web) })
		nodes := c.workers.Replicas
		c.create(18, pod)
		c.minute()
		if counted := c.counted(); !strings.HasSuffix(counted, fmt.Sprintf(" %d waited, %[1]d limited", c.workers.Replicas-nodes)) {
			t.Errorf("%s: %s on %d new nodes", name, counted, c.workers.Replicas-nodes)
		}
		_, met := c.WaitTarget.Status()
		want(t, name, met.Reason, "RoomNotUsable")
	}
}

func TestAPodThatLacksRoomOnlyForAMomentHasNotWaited(t *testing.T) {
	c := newCluster(t, 0)
	var pods []*corev1.Pod
	c.begin(func() { pods = c.create(40, web) })
	c.create(1, web)
	c.Plan()
	c.Now = c.Now.Add(2 * time.Second)
	c.delete(pods[:1])
	c.Plan()
	c.Now = c.Now.Add(18 * time.Second) // Its volume is being made.
	c.Plan()
	c.Schedule()
	want(t, "counted", c.counted(), "1 pods, 0 waited, 0 limited")
}

func TestTheRoomOfANamespaceGoesOnceItIsLeftOut(t *testing.T) {
	for deleted, chunks := range map[bool]int32{false: 4, true: 24} {
		c := newCluster(t, 100)
		batch := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "batch", Labels: map[string]string{"waits": "never"}}}
		c.Add(batch, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: web.Obj().Namespace, Labels: batch.Labels}})
		c.Settings.WaitTarget.Namespaces = labels.SelectorFromSet(batch.Labels)
		c.begin(func() { c.create(40, web) })
		for range 6 {
			rise := c.create(24, in("batch", web))
			for minute := range 20 {
				if c.minute(); minute == 9 {
					c.delete(rise)
				}
			}
		}
		want(t, "chunks at first", c.status().Chunks, 24)
		if deleted {
			c.Model.Delete(batch)
		} else {
			c.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "batch"}})
		}
		c.minute()
		want(t, fmt.Sprint("chunks if it is deleted: ", deleted), c.status().Chunks, chunks)
		want(t, "its waits are on record", len(c.status().Days) > 0, deleted)
	}
}

func TestLeavingOutOneOfManyNamespacesKeepsTheHistory(t *testing.T) {
	c := newCluster(t, 100)
	c.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "batch"}})
	c.begin(func() { c.create(8, web) })
	for range 10 {
		pods := c.create(5, in("batch", web))
		for i := range 45 {
			pods = append(pods, c.create(1, in(fmt.Sprint("team", i), web))...)
		}
		c.minute()
		c.minute()
		c.delete(pods)
	}
	before := c.counted()
	c.Settings.WaitTarget = new(*c.Settings.WaitTarget)
	c.Settings.WaitTarget.Namespaces, _ = labels.Parse(corev1.LabelMetadataName + "!=batch")
	c.minute()
	want(t, "counted", c.counted(), before)
}
