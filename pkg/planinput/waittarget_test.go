package planinput_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

const gpu = "nvidia.com/gpu"

var (
	node = builders.Node("4", "16Gi").Label(corev1.LabelOSStable, "linux")
	web  = builders.Pod("web", "1", "1Gi")
)

// cluster has a target of 99% and a group whose nodes hold four web pods.
type cluster struct {
	*world.World
	t       *testing.T
	workers *nodegroup.Group
	made    int
}

func newCluster(t *testing.T, maxCostPercent float64) *cluster {
	c := &cluster{World: world.New(t), t: t}
	c.workers = c.Group("workers", node, 0, 1000)
	c.Settings.WaitTarget = &config.WaitTarget{Percent: 99, MaxCostPercent: maxCostPercent, Namespaces: labels.Everything(), Zone: time.UTC}
	return c
}

func in(namespace string, pod builders.PodBuilder) builders.PodBuilder {
	return pod.With(func(p *corev1.Pod) { p.Namespace = namespace })
}

func (c *cluster) create(count int, pod builders.PodBuilder) []*corev1.Pod {
	c.made++
	return c.Pods(count, pod.Named(fmt.Sprint("pod", c.made)).Created(c.Now))
}

func (c *cluster) delete(pods []*corev1.Pod) {
	for _, pod := range pods {
		c.Model.Delete(pod)
	}
}

// begin has pods run from before the target came into force.
func (c *cluster) begin(add func()) {
	target := c.Settings.WaitTarget
	c.Settings.WaitTarget = nil
	add()
	c.minute()
	c.minute()
	c.Settings.WaitTarget = target
	c.minute()
	c.minute()
}

// minute is one boot time: the machines of the last have joined, and the pods that find no room now wait for the next.
func (c *cluster) minute() {
	c.Schedule()
	c.Step()
	c.Shrink(c.Step())
	c.Now = c.Now.Add(time.Minute)
	c.JoinAll()
	c.Schedule()
}

func (c *cluster) status() *v1alpha1.WaitTargetStatus {
	c.Step()
	status, _ := c.WaitTarget.Status()
	return status
}

func (c *cluster) wantRoom(want ...string) {
	c.t.Helper()
	var got []string
	for _, room := range c.status().Room {
		got = append(got, fmt.Sprint(room.Chunks, " of ", room.Requests.Cpu(), " for ", room.For))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		c.t.Errorf("got the room %q, want %q", got, want)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (c *cluster) counted() string {
	var sum v1alpha1.DayOfPods
	for _, day := range c.status().Days {
		sum.Pods, sum.Waited, sum.Limited = sum.Pods+day.Pods, sum.Waited+day.Waited, sum.Limited+day.Limited
	}
	return fmt.Sprintf("%d pods, %d waited, %d limited", sum.Pods, sum.Waited, sum.Limited)
}

func TestRoomIsSeparateOnlyWherePodsCannotShareIt(t *testing.T) {
	c := newCluster(t, 50)
	c.Group("gpus", node.Taint("gpu").Providing(gpu, "4"), 0, 100)
	c.Group("fast", node.Taint("fast").Label("disk", "ssd"), 0, 100).Price = 2
	c.begin(func() {
		c.create(20, web)
		c.create(10, in("other", web.Selecting(corev1.LabelOSStable, "linux")))
		c.create(10, web.Tolerating("nothing-has-this"))
		c.create(20, web.Selecting("disk", "ssd").Tolerating("fast").Tolerating("nothing-has-this"))
		c.create(10, web.Requesting(gpu, "1").Tolerating("gpu"))
	})
	c.wantRoom("1 of 1 for pods that tolerate gpu and request nvidia.com/gpu", "2 of 1 for pods that select disk=ssd and tolerate fast", "4 of 1 for pods that run anywhere")
}

func TestLargeChunksServeSmallPodsToo(t *testing.T) {
	c := newCluster(t, 50)
	c.begin(func() {
		c.create(20, builders.Pod("large", "3", "1Gi"))
		c.create(20, web)
	})
	c.wantRoom("2 of 1 for pods that run anywhere", "2 of 3 for pods that run anywhere")
	want(t, "nodes", c.workers.Replicas, 22)
}

func TestDeclaredRoomCountsUnlessItIsReserved(t *testing.T) {
	c := newCluster(t, 50)
	c.Set("open", v1alpha1.ModeSpare, 3, web)
	c.Set("reserved", v1alpha1.ModeSpare, 4, web).Spec.ReservedFor = builders.App("other")
	c.begin(func() { c.create(80, web) })
	c.wantRoom("5 of 1 for pods that run anywhere")
	want(t, "declared sets", len(c.Sets), 2)
}

func TestTheCapIsInWholeMachines(t *testing.T) {
	for percent, nodes := range map[float64]int{0: 20, 4: 20, 6: 21, 15: 22} {
		c := newCluster(t, percent)
		c.begin(func() { c.create(80, web) })
		want(t, fmt.Sprint("nodes under a cap of ", percent), c.workers.Replicas, nodes)
		want(t, fmt.Sprint("limited under a cap of ", percent), c.status().Limit != nil, nodes < 22)
	}
}

func TestACancelledOrderDoesNotChangeTheRoomAtOnce(t *testing.T) {
	c := newCluster(t, 4)
	c.begin(func() { c.create(80, web) })
	burst := c.create(80, web)
	for range 3 {
		c.Step()
	}
	chunks := c.status().Chunks
	c.delete(burst)
	for range 3 {
		c.Shrink(c.Step())
	}
	want(t, "chunks", [2]int32{chunks, c.status().Chunks}, [2]int32{4, 4})
	c.Now = c.Now.Add(time.Hour)
	c.Step()
	want(t, "chunks an hour later", c.status().Chunks, 0)
}

func TestNoNamespaceUsesUpTheOthersShareOfTheCap(t *testing.T) {
	c := newCluster(t, 5)
	c.Group("own", node.Taint("own").Label("team", "greedy"), 0, 1000)
	c.begin(func() {
		c.create(400, in("greedy", web.Selecting("team", "greedy").Tolerating("own")))
		c.create(80, web)
	})
	// Five of the 120 nodes' price may be spent. The modest namespace gets both that it asks for.
	c.wantRoom("12 of 1 for pods that select team=greedy and tolerate own", "8 of 1 for pods that run anywhere")
}

func TestNoNamespaceUsesUpThePools(t *testing.T) {
	c := newCluster(t, 50)
	c.Group("own", node.Label("team", "late"), 0, 100).Price = 2
	c.begin(func() {
		for i := range 30 {
			c.Group(fmt.Sprint("g", i), node.Taint("own").Label("team", fmt.Sprint(i)), 0, 1)
			c.create(1, in("greedy", web.Selecting("team", fmt.Sprint(i)).Tolerating("own")))
		}
	})
	c.create(20, web.Selecting("team", "late"))
	c.minute()
	c.minute()
	c.wantRoom("2 of 1 for pods that select team=late")
}

func TestWhichPodsCount(t *testing.T) {
	c := newCluster(t, 15)
	c.Settings.WaitTarget.Namespaces, _ = labels.Parse(corev1.LabelMetadataName + "!=batch")
	c.begin(func() { c.create(40, web) })
	c.create(6, web)
	c.minute()
	want(t, "room for four", c.counted(), "6 pods, 2 waited, 0 limited")

	c.create(1, builders.Pod("huge", "1000", "1Gi"))
	c.create(8, web.Priority(-1))
	c.create(8, in("batch", web))
	gated := c.create(1, web.With(func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}} }))[0].DeepCopy()
	c.minute()
	c.minute()
	want(t, "pods that are not the target's", c.counted(), "6 pods, 2 waited, 0 limited")
	c.wantRoom("4 of 1 for pods that run anywhere")

	gated.Spec.SchedulingGates = nil
	c.Add(gated)
	c.minute()
	want(t, "a pod that leaves its queue", c.counted(), "7 pods, 2 waited, 0 limited")

	c.workers.Max = c.workers.Replicas
	free := 4*c.workers.Replicas - 63
	c.create(free+3, web)
	c.minute()
	want(t, "a full group", c.counted(), fmt.Sprint(10+free, " pods, 5 waited, 3 limited"))
	_, met := c.WaitTarget.Status()
	want(t, "reason", met.Reason, v1alpha1.ReasonGroupAtMaximum)
}

func TestTheSuccessorsOfEvictedPodsAreNotNew(t *testing.T) {
	c := newCluster(t, 0)
	c.workers = c.Group("half-empty", node, 2, 2)
	c.begin(func() {
		c.create(1, web.On("half-empty-0"))
		c.create(1, web.On("half-empty-1"))
	})
	for range 15 {
		c.minute()
	}
	want(t, "nodes", c.workers.Replicas, 1)
	want(t, "counted", c.counted(), "0 pods, 0 waited, 0 limited")
}

func TestNewPodsAvoidTheNodeThatHasTheRoom(t *testing.T) {
	c := newCluster(t, 15)
	c.begin(func() { c.create(40, web) })
	p := c.Step()
	want(t, "avoided", fmt.Sprint(p.Avoided), "[workers-10]")
	c.Settings.ScaleDown.Steering = false
	want(t, "avoided without steering", len(c.Step().Avoided), 0)
}

func TestAnInterruptedPassAfterARestartKeepsTheMarksOfTheRoom(t *testing.T) {
	c := newCluster(t, 50)
	c.begin(func() { c.create(81, web) })
	before := c.Step()
	c.Restart()
	c.Yield = func(bool) bool { return true }
	after := c.Plan()
	want(t, "nodes with the second taint", len(before.Spared) > 0, true)
	want(t, "marks", fmt.Sprint(after.Avoided, after.Spared, after.Memory.Unneeded), fmt.Sprint(before.Avoided, before.Spared, before.Memory.Unneeded))
}

// days plays 40 steady pods, 8 more for ten minutes of every hour, and one GPU pod for an hour a day, at no regular time.
func (c *cluster) days(count int, each func()) {
	var hourly, daily []*corev1.Pod
	var start int
	for minute := range count * 24 * 60 {
		if minute%(24*60) == 0 {
			start = 100 + 60*(c.Now.YearDay()*7%18)
		}
		switch {
		case minute%60 == 17:
			hourly = c.create(8, web)
		case minute%60 == 27:
			c.delete(hourly)
		case minute%(24*60) == start:
			daily = c.create(1, web.Requesting(gpu, "1").Tolerating("gpu"))
		case minute%(24*60) == start+60:
			c.delete(daily)
		}
		c.minute()
		each()
	}
}

func TestItLearnsWhatIsWorthItsPriceAndOutlastsARestart(t *testing.T) {
	c := newCluster(t, 1000)
	c.Settings.WaitTarget.Percent = 98
	gpus := c.Group("gpus", node.Taint("gpu").Providing(gpu, "8"), 0, 100)
	gpus.Price, gpus.BootTime, c.workers.BootTime = 8, time.Minute, time.Minute
	c.begin(func() { c.create(40, web) })
	var gpuMinutes, workerMinutes int
	c.days(3, func() { gpuMinutes += gpus.Replicas })
	before := c.status()
	c.days(1, func() { gpuMinutes, workerMinutes = gpuMinutes+gpus.Replicas, workerMinutes+c.workers.Replicas })
	after := c.status()
	waited := func(status *v1alpha1.WaitTargetStatus) (count int64) {
		for _, day := range status.Days {
			count += day.Waited
		}
		return count
	}
	want(t, "waits on the last day, which are the GPU pod's", waited(after)-waited(before), 1)
	if gpuMinutes > 4*75 || workerMinutes > 13*24*60 {
		t.Errorf("GPU machines ran for %d minutes in four days, and workers for %d in the last", gpuMinutes, workerMinutes)
	}

	for range 17 {
		c.minute()
	}
	c.Now = c.Now.Add(-time.Second)
	c.Step()
	after, verdict := c.WaitTarget.Status()
	want(t, "room just before the hourly rise", after.Chunks >= 5, true)
	c.Restart()
	c.WaitTarget.Object = &v1alpha1.HeadroomConfig{Status: v1alpha1.HeadroomConfigStatus{WaitTarget: after}}
	want(t, "scale-ups after a restart", len(c.Step().ScaleUps), 0)
	restored, met := c.WaitTarget.Status()
	want(t, "after a restart", fmt.Sprint(restored.Room, restored.Days, met.Reason), fmt.Sprint(after.Room, after.Days, verdict.Reason))
	if len(after.History) > 20<<10 {
		t.Errorf("the history has %d bytes", len(after.History))
	}
}

func TestTheStatusIsStoredAtMostOnceAMinuteAndHourlyAtRest(t *testing.T) {
	c := newCluster(t, 15)
	c.begin(func() { c.create(40, web) })
	c.status()
	writes := func(steps int, each time.Duration, change func()) (n int) {
		for range steps {
			change()
			c.Now = c.Now.Add(each)
			c.Schedule()
			if c.Step(); c.WaitTarget.StatusDue() {
				c.WaitTarget.Status()
				n++
			}
		}
		return n
	}
	want(t, "writes in three hours at rest", writes(180, time.Minute, func() {}), 3)
	want(t, "writes in ten busy minutes", writes(60, 10*time.Second, func() { c.create(1, builders.Pod("tiny", "1m", "1Mi")) }), 10)
}

// A seed comes from a user, who can compress anything.
func TestNoSeedBreaksAPassOrTheCap(t *testing.T) {
	c := newCluster(t, 15)
	c.begin(func() { c.create(40, web) })
	reader, _ := gzip.NewReader(bytes.NewReader(c.status().History))
	sound, _ := io.ReadAll(reader)
	values := regexp.MustCompile(`[:,\[](-?[0-9][0-9.e-]*|null)`).FindAllSubmatchIndex(sound, -1)
	random, used := rand.New(rand.NewPCG(1, 2)), 0
	for range 200 {
		at := values[random.IntN(len(values))]
		odd := strings.Fields("0 -1 1e-300 1e300 9000000000000000000 null {} 3")[random.IntN(8)]
		var seed bytes.Buffer
		zipper := gzip.NewWriter(&seed)
		_, _ = zipper.Write(slices.Concat(sound[:at[2]], []byte(odd), sound[at[3]:]))
		_ = zipper.Close()
		c.Settings.WaitTarget = new(*c.Settings.WaitTarget)
		c.Settings.WaitTarget.Seed = seed.Bytes()
		c.minute()
		if c.status(); c.WaitTarget.SeedError() == nil {
			used++
		}
		if c.workers.Replicas > 11 {
			t.Fatalf("%d nodes with %s in place of %s", c.workers.Replicas, odd, sound[max(at[2]-20, 0):at[3]])
		}
	}
	if used == 0 || used == 200 {
		t.Errorf("%d of 200 seeds were used", used)
	}
}
