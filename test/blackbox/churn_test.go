package blackbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/sandbox"
)

const (
	// replaceEvery makes 20 creations and deletions a second, and as many bindings and status updates.
	replaceEvery = 100 * time.Millisecond
	// reportEvery is how often a kubelet writes a status that has not changed.
	reportEvery = 5 * time.Minute
	// startTime is from a pod's creation until it runs, and bootTime from a node's registration until it is Ready.
	startTime, bootTime = 2 * time.Second, 3 * time.Second
)

// liveCluster plays the controllers, kubelets and cloud of a cluster. A real kube-scheduler judges the probes.
type liveCluster struct {
	*cluster
	playing sync.WaitGroup

	// replaced and probes count over all contenders. grown is the machines that each group has gained.
	replaced, probes int
	grown            map[string]int32
	// refused has the time at which each probe was seen to be unschedulable, by name.
	refused sync.Map
}

func newLiveCluster(b *testing.B, nodes int) *liveCluster {
	c := &liveCluster{cluster: newCluster(b, nodes), grown: map[string]int32{}}
	b.Cleanup(c.playing.Wait)
	c.Must(c.StartKubeScheduler(c.Ctx))
	c.recordRefusals()
	// kube-scheduler has caught up once it binds a pod.
	first := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "first"}, Spec: sandbox.Pod("1m", "1Mi").Spec}
	c.Create(first)
	c.awaitProbesBound()
	return c
}

func (c *liveCluster) recordRefusals() {
	factory := informers.NewSharedInformerFactoryWithOptions(c.Kube, 0, informers.WithNamespace(c.Namespace))
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, object any) {
		pod := object.(*corev1.Pod)
		if _, scheduled := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled); scheduled != nil && scheduled.Reason == corev1.PodReasonUnschedulable {
			c.refused.LoadOrStore(pod.Name, time.Now())
		}
	}})
	c.Must(err)
	factory.Start(c.Ctx.Done())
	factory.WaitForCacheSync(c.Ctx.Done())
}

func (c *liveCluster) play(step func(context.Context) error) {
	c.playing.Go(func() {
		if err := step(c.Ctx); err != nil && c.Ctx.Err() == nil {
			c.T.Error(err)
		}
	})
}

// every starts steps at a fixed rate, however long each takes.
func (c *liveCluster) every(ctx context.Context, period time.Duration, next func() func(context.Context) error) {
	c.playing.Go(func() {
		for ticks := time.Tick(period); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				c.play(next())
			}
		}
	})
}

// churn replaces pods and reports nodes until it is stopped.
func (c *liveCluster) churn() (stop func()) {
	ctx, cancel := context.WithCancel(c.Ctx)
	c.every(ctx, replaceEvery, func() func(context.Context) error {
		number := c.nextPod()
		return func(ctx context.Context) error { return c.replacePod(ctx, number) }
	})
	reports := 0
	c.every(ctx, reportEvery/time.Duration(c.nodes), func() func(context.Context) error {
		reports++
		name := nodeName(reports % c.nodes)
		return func(ctx context.Context) error { return c.reportReady(ctx, name) }
	})
	return func() {
		cancel()
		c.playing.Wait()
	}
}

// nextPod strides through all the pods, by a prime.
func (c *liveCluster) nextPod() int {
	c.replaced++
	return c.replaced * 7919 % (c.nodes * workloadPerNode)
}

// replacePod binds the new pod itself, in the old one's place. Contenders see the same events as with
// kube-scheduler, which on 5,000 nodes would take a third of a two-core machine for ten pods a second.
func (c *liveCluster) replacePod(ctx context.Context, number int) error {
	old := c.workloadPod(number)
	pod := c.podOf(c.appOf(number), old.Name+"-next")
	pod.Spec.SchedulerName = "benchmark"
	pods := c.Kube.CoreV1().Pods(pod.Namespace)
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: old.Spec.NodeName}}
	if err := errors.Join(c.Client.Delete(ctx, old, client.GracePeriodSeconds(0)), c.Client.Create(ctx, pod), pods.Bind(ctx, binding, metav1.CreateOptions{})); err != nil {
		return err
	}
	if err := after(ctx, startTime, func() error { return c.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod) }); err != nil {
		return err
	}
	// A patch, as a kubelet makes, since steering may write to the pod meanwhile.
	before := client.MergeFrom(pod.DeepCopy())
	builders.Start(pod, metav1.Now())
	return c.Client.Status().Patch(ctx, pod, before)
}

func after(ctx context.Context, delay time.Duration, do func() error) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(delay):
		return do()
	}
}

func (c *liveCluster) reportReady(ctx context.Context, node string) error {
	patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": %q}]}}`, time.Now().Format(time.RFC3339))
	_, err := c.Kube.CoreV1().Nodes().Patch(ctx, node, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// boot registers a machine's node, which is Ready a little later.
func (c *liveCluster) boot(set *machinev1.MachineSet, name string) {
	machine, node := c.machineOf(set, name, 0)
	node.Status.Conditions[0].Status, node.Status.Conditions[0].LastTransitionTime = corev1.ConditionFalse, metav1.Now()
	node.UID = ""
	c.play(func(ctx context.Context) error {
		if err := errors.Join(c.createWithStatus(ctx, machine), c.Client.Create(ctx, node)); err != nil {
			return err
		}
		return after(ctx, bootTime, func() error { return c.reportReady(ctx, name) })
	})
}

// probe is a pod that needs a new node in one group.
type probe struct {
	pod     *corev1.Pod
	set     *machinev1.MachineSet
	created time.Time
}

func (c *liveCluster) createProbe() probe {
	set := c.sets[c.probes%len(c.sets)]
	c.probes++
	template := sandbox.Pod("3", "1Gi")
	template.Spec.NodeSelector = map[string]string{poolLabel: set.Name}
	p := probe{&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("probe-", c.probes)}, Spec: template.Spec}, set, time.Now()}
	c.Create(p.pod)
	return p
}

// awaitResize returns when the probe's group was resized, and boots its machine.
func (c *liveCluster) awaitResize(p probe) time.Time {
	c.grown[p.set.Name]++
	want := nodesPerGroup + c.grown[p.set.Name]
	var last sandbox.Resize
	c.Must(c.Await(c.Ctx, p.set.Name+" to grow", patience, func(context.Context) error {
		if resizes := c.Sandbox.Resizes(p.set.Name); len(resizes) > 0 {
			last = resizes[len(resizes)-1]
		}
		if last.To < want {
			return errors.New("too few replicas")
		}
		return nil
	}))
	if last.To != want || last.At.Before(p.created) {
		c.T.Fatalf("%v at %v does not answer %s, which needs %d replicas since %v", last, last.At, p.pod.Name, want, p.created)
	}
	c.boot(p.set, fmt.Sprint("node-of-", p.pod.Name))
	return last.At
}

// reactions times one probe after another, at random moments, until the window has passed. It returns the times
// to the resize from each probe's creation, and from its refusal by kube-scheduler. The second is below zero
// if an earlier probe's refusal has spoken for it.
func (c *liveCluster) reactions(window time.Duration) (fromCreation, fromRefusal []time.Duration) {
	for end := time.Now().Add(window); time.Now().Before(end); {
		<-time.After(rand.N(time.Second))
		p := c.createProbe()
		resized := c.awaitResize(p)
		var refused any
		c.Eventually(p.pod.Name+" to be refused", func() error {
			if refused, _ = c.refused.Load(p.pod.Name); refused == nil {
				return errors.New("it has no such condition")
			}
			return nil
		})
		fromCreation, fromRefusal = append(fromCreation, resized.Sub(p.created)), append(fromRefusal, resized.Sub(refused.(time.Time)))
	}
	return fromCreation, fromRefusal
}

// awaitProbesBound checks that the machines were the right ones.
func (c *liveCluster) awaitProbesBound() {
	c.Must(c.Await(c.Ctx, "every probe to be bound", patience, func(ctx context.Context) error {
		unbound, err := c.Kube.CoreV1().Pods(c.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName="})
		if err == nil && len(unbound.Items) > 0 {
			return fmt.Errorf("%s is not", unbound.Items[0].Name)
		}
		return err
	}))
}
