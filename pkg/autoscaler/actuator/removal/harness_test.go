package removal

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/actuator/nodewriter"
	"headroom.dev/headroom/pkg/autoscaler/store"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/machineapi"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/workload"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

// skewedClock runs at the real rate, since the real MachineSet controller is on the other side, but
// can jump ahead.
type skewedClock struct {
	skew atomic.Int64
	// turn is when the present turn began. Nothing ages during one, so a slow turn takes no more steps than a quick one.
	turn atomic.Pointer[time.Time]
}

func (c *skewedClock) Now() time.Time       { return time.Now().Add(time.Duration(c.skew.Load())) }
func (c *skewedClock) jump(d time.Duration) { c.skew.Add(int64(d)) }

func (c *skewedClock) Since(t time.Time) time.Duration {
	if began := c.turn.Load(); began != nil {
		return began.Add(time.Duration(c.skew.Load())).Sub(t)
	}
	return c.Now().Sub(t)
}

// outcomes records how removals ended.
type outcomes struct {
	mu         sync.Mutex
	rolledBack []string
}

func (*outcomes) Closed(*corev1.Node)                        {}
func (*outcomes) Evicted(*corev1.Pod, error)                 {}
func (*outcomes) Removed(*nodegroup.Group, v1alpha1.Removal) {}
func (o *outcomes) RolledBack(_ *nodegroup.Group, r v1alpha1.Removal) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.rolledBack = append(o.rolledBack, r.Message)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// rig drives a Remover by hand on one real MachineSet, standing in for the loop.
type rig struct {
	*sandboxtest.Env
	*Remover
	set     *machinev1.MachineSet
	ref     nodegroup.Ref
	clock   skewedClock
	ends    outcomes
	minimum int
	// beforeWrite may refuse a write, or change the cluster just ahead of it.
	beforeWrite func(*http.Request) error
	editView    func(*View)
}

var errDown = errors.New("connection refused")

func newRig(t *testing.T, cluster *sandbox.Sandbox, name string, replicas int32) *rig {
	r := &rig{Env: sandboxtest.Use(t, cluster)}
	r.set = r.MachineSet(sandbox.Group{Name: name, Replicas: replicas, Max: 20, Labels: map[string]string{"group": name}})
	r.ref = nodegroup.Ref{APIVersion: machinev1.GroupVersion.String(), Kind: "MachineSet", Namespace: r.set.Namespace, Name: name}
	r.Eventually("machines to be linked", func() error {
		if slices.ContainsFunc(r.live().Machines, func(m nodegroup.LiveMachine) bool { return m.Node == "" }) {
			return errors.New("a machine has no node")
		}
		return nil
	})
	r.restart()
	return r
}

// restart throws away all that is in memory.
func (r *rig) restart() {
	cfg := rest.CopyConfig(r.Config)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.Method != http.MethodGet && r.beforeWrite != nil {
				if err := r.beforeWrite(request); err != nil {
					return nil, err
				}
			}
			return next.RoundTrip(request)
		})
	})
	c, err := client.New(cfg, client.Options{Scheme: sandbox.Scheme, Mapper: r.Env.Client.RESTMapper()})
	r.Must(err)
	server, err := discovery.NewDiscoveryClientForConfig(cfg)
	r.Must(err)
	records := store.NewGroups(c, store.NewWriter())
	stored := &v1alpha1.NodeGroup{}
	if err := c.Get(r.Ctx, client.ObjectKey{Name: record.Name(r.ref.ID())}, stored); err == nil {
		records.Observe(stored, false)
	}
	records.Ensure(r.ref.ID(), r.ref.APIVersion)
	r.Remover = New(Dependencies{
		Client: c, Backends: nodegroup.Backends{{API: machineapi.API{}, Client: c, Server: server.RESTClient()}}, Records: records,
		Workloads: workload.Objects{Owner: func(string, *metav1.OwnerReference) metav1.Object { return nil }},
		Acting:    func() bool { return true }, Changed: func() {}, Reporter: &r.ends, Clock: &r.clock,
	})
}

func (r *rig) live() *nodegroup.Live {
	live, err := nodegroup.Backend{API: machineapi.API{}, Client: r.Env.Client}.Read(r.Ctx, r.ref)
	r.Must(err)
	return live
}

func (r *rig) machines() []nodegroup.LiveMachine {
	return slices.DeleteFunc(r.live().Machines, func(m nodegroup.LiveMachine) bool { return m.Deleting })
}

func (r *rig) begin(cause plan.Cause, machines ...nodegroup.LiveMachine) {
	r.Records.Update(r.ref.ID(), func(status *v1alpha1.NodeGroupStatus) {
		for _, m := range machines {
			drain := cause == plan.CauseUnderutilized || cause == plan.CauseInterrupted
			Begin(status, v1alpha1.Removal{Machine: m.Name, Node: m.Node, Cause: string(cause), Drain: drain}, r.clock.Now())
		}
	})
}

func (r *rig) removals() []v1alpha1.Removal { return r.Records.Get(r.ref.ID()).Status.Removals }

// turn shows the Remover the cluster as it is, and lets it work.
func (r *rig) turn() error {
	live := r.live()
	group := &nodegroup.Group{ID: r.ref.ID(), Ref: r.ref, Object: r.set, Min: r.minimum, Max: 20}
	view := &View{
		Settings: config.Default(), Groups: map[nodegroup.ID]*nodegroup.Group{group.ID: group},
		Drains: map[string]plan.Drain{}, Seen: sets.New[types.UID](), Blocker: func(*corev1.Pod, plan.Cause) string { return "" },
	}
	for _, m := range live.Machines {
		if !m.Deleting {
			group.Machines = append(group.Machines, nodegroup.Machine{Name: m.Name, Node: m.Node, Mark: m.Mark, State: nodegroup.Running})
			view.Drains[m.Node] = plan.Drain{Node: m.Node, RoomReady: true}
		}
	}
	var pods corev1.PodList
	r.Must(r.Env.Client.List(r.Ctx, &pods, client.InNamespace(r.Namespace)))
	for i := range pods.Items {
		view.Seen.Insert(pods.Items[i].UID)
	}
	if r.editView != nil {
		r.editView(view)
	}
	r.Show(view)
	if slices.ContainsFunc(r.removals(), func(x v1alpha1.Removal) bool {
		return x.Step == v1alpha1.StepDraining && r.clock.Since(x.Since.Time) < nodewriter.Settle
	}) {
		r.clock.jump(nodewriter.Settle)
	}
	r.clock.turn.Store(new(time.Now()))
	defer r.clock.turn.Store(nil)
	return errors.Join(r.Advance(r.Ctx, group.ID), r.Records.Flush(r.Ctx, group.ID))
}

func (r *rig) runToEnd() {
	r.T.Helper()
	r.Eventually("removals to end", func() error {
		if err := r.turn(); err != nil || len(r.removals()) == 0 {
			return err
		}
		return fmt.Errorf("left: %+v", r.removals())
	})
}

func (r *rig) runUntil(step v1alpha1.RemovalStep) {
	r.T.Helper()
	r.Eventually("step "+string(step), func() error {
		err := r.turn()
		if len(r.removals()) == 0 || r.removals()[0].Step != step {
			return errors.Join(err, fmt.Errorf("removals are %+v", r.removals()))
		}
		return nil
	})
}

// expect checks the end state: the replicas, exactly which machines are left, and that none has a mark.
func (r *rig) expect(replicas int, survivors []nodegroup.LiveMachine) {
	r.T.Helper()
	live := r.live()
	if live.Replicas != replicas {
		r.T.Errorf("replicas = %d, want %d", live.Replicas, replicas)
	}
	for _, want := range survivors {
		m := live.Machine(want.Name)
		if m == nil || m.Deleting {
			r.T.Fatalf("machine %s was deleted", want.Name)
		}
		if m.Mark == nodegroup.MarkedByUs {
			r.T.Errorf("machine %s still has the delete mark", m.Name)
		}
		if node := r.node(m.Node); nodewriter.HasMarks(node) || len(node.Spec.Taints) > 0 && !node.Spec.Unschedulable {
			r.T.Errorf("node %s still has marks: %v %v", node.Name, node.Annotations, node.Spec.Taints)
		}
	}
}

func (r *rig) expectGone(machines ...nodegroup.LiveMachine) {
	r.T.Helper()
	for _, chosen := range machines {
		if m := r.live().Machine(chosen.Name); m != nil && !m.Deleting {
			r.T.Errorf("machine %s is still there; rolled back: %q", m.Name, r.ends.rolledBack)
		}
	}
}

func (r *rig) node(name string) *corev1.Node {
	node := &corev1.Node{}
	r.Must(r.Env.Client.Get(r.Ctx, client.ObjectKey{Name: name}, node))
	return node
}

func (r *rig) machine(name string) *machinev1.Machine {
	return &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: r.set.Namespace, Name: name}}
}

func (r *rig) podsOn(app, node string, count int) {
	template := sandbox.Pod("100m", "64Mi")
	template.Spec.NodeName = node
	r.Pods(app, count, template)
	r.WaitRunning(app, count)
}

func startCluster(t *testing.T) *sandbox.Sandbox {
	cluster, err := sandbox.Start(context.WithoutCancel(t.Context()), sandbox.Options{Parts: sandbox.ControllerManager | sandbox.Machines, BootTime: 100 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	return cluster
}
