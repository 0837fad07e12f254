// Package world lets the planner's tests and benchmarks drive the simulated world one step at a time.
package world

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/offline/world"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planinput"
	"headroom.dev/headroom/pkg/planner"
	"headroom.dev/headroom/pkg/simulator"
	"headroom.dev/headroom/test/builders"
)

// World is a model and the planner's input, which a test may edit freely between passes.
type World struct {
	plan.Input
	Model      *cluster.Model
	Sim        *simulator.Simulator
	Planner    *planner.Planner
	WaitTarget *planinput.WaitTarget

	t       testing.TB
	cluster *world.World
}

// New returns an empty world with the default settings, an hour after builders.Epoch.
func New(t testing.TB) *World {
	w := &World{t: t, Model: cluster.New()}
	w.Now, w.Settings = builders.Epoch.Add(time.Hour), config.Default()
	var err error
	if w.Sim, err = simulator.New(t.Context(), w.Model); err != nil {
		t.Fatal(err)
	}
	w.cluster = world.New(w.Sim, &w.Input)
	w.Planner, w.cluster.Instant = w.cluster.Planner, true
	w.WaitTarget = w.cluster.WaitTarget
	made := map[nodegroup.ID]int{}
	w.cluster.NewName = func(g *nodegroup.Group) string {
		made[g.ID]++
		return fmt.Sprintf("%s-%d", g.ID, made[g.ID]-1)
	}
	return w
}

// Group adds a group with a minimum of zero and a price of 1. Its nodes are <name>-0, <name>-1 and so on.
func (w *World) Group(name string, template builders.NodeBuilder, size, most int) *nodegroup.Group {
	g := &nodegroup.Group{
		ID: nodegroup.ID(name), Max: most, Price: 1, Options: w.Settings.Groups,
		Template: &nodegroup.Template{Node: template.Obj()},
	}
	w.Groups = append(w.Groups, g)
	w.cluster.Order(g, size, builders.Epoch)
	w.Join(g, size)
	return g
}

// Join lets up to count of a group's booting machines become Ready nodes.
func (w *World) Join(g *nodegroup.Group, count int) {
	for i := range g.Machines {
		if m := &g.Machines[i]; m.State == nodegroup.Booting && count > 0 {
			w.cluster.Join(g, m)
			count--
		}
	}
}

// JoinAll lets every booting machine join.
func (w *World) JoinAll() {
	for _, g := range w.Groups {
		w.Join(g, g.Ordered)
	}
}

// Add puts objects in the model.
func (w *World) Add(objects ...runtime.Object) {
	for _, obj := range objects {
		w.Model.Set(obj)
	}
}

// Pods adds copies of a pod, and returns them.
func (w *World) Pods(count int, pod builders.PodBuilder) []*corev1.Pod {
	pods := pod.Times(count)
	for _, pod := range pods {
		w.Model.Set(pod)
	}
	return pods
}

// EditNode changes a node.
func (w *World) EditNode(name string, edit func(*corev1.Node)) {
	node := w.Model.Node(name).Object().DeepCopy()
	edit(node)
	w.Model.Set(node)
}

// Set adds a VirtualPodSet, younger than all others. The caller may edit it until the next pass.
func (w *World) Set(name string, mode v1alpha1.Mode, count int32, pod builders.PodBuilder) *v1alpha1.VirtualPodSet {
	source := v1alpha1.Source{Kind: v1alpha1.SourceProvisioningRequest, Name: name}
	if mode == v1alpha1.ModeSpare {
		source.Kind = v1alpha1.SourceCapacityBuffer
	}
	source.CreatedAt = metav1.NewTime(builders.Epoch.Add(time.Duration(len(w.Sets)+1) * time.Second))
	set := &v1alpha1.VirtualPodSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: builders.Namespace, Name: name},
		Spec:       v1alpha1.VirtualPodSetSpec{Mode: mode, Source: source, PodSets: []v1alpha1.PodSet{{Template: pod.Template(), Count: count}}},
	}
	w.Sets = append(w.Sets, set)
	return set
}

// Status returns a set's status as of the last pass.
func (w *World) Status(name string) v1alpha1.VirtualPodSetStatus {
	return w.Sets[slices.IndexFunc(w.Sets, func(set *v1alpha1.VirtualPodSet) bool { return set.Name == name })].Status
}

// Plan makes a pass and stores what the loop would store, but resizes nothing.
func (w *World) Plan() *plan.Plan { return w.cluster.Plan(w.t.Context()) }

// Step makes a pass and orders the machines that it asks for.
func (w *World) Step() *plan.Plan {
	p := w.Plan()
	w.cluster.Grow(p)
	return p
}

// Shrink does the next step of a plan's removals, and reports whether that calls for another pass at once.
func (w *World) Shrink(p *plan.Plan) bool { return w.cluster.Shrink(p) }

// Register gives each booting machine a node that is not Ready, until it joins.
func (w *World) Register() {
	for _, g := range w.Groups {
		for i := range g.Machines {
			if m := &g.Machines[i]; m.State == nodegroup.Booting && m.Node == "" {
				w.cluster.Register(g, m)
			}
		}
	}
}

// BindPlanned makes a plan's bindings and nominations.
func (w *World) BindPlanned(p *plan.Plan) { w.cluster.Land(p) }

// Restart forgets all that only memory holds.
func (w *World) Restart() {
	if w.Previous != nil {
		w.Handover = w.Previous.Memory.Handover(w.Now)
	}
	w.cluster.Planner, w.Previous = planner.New(w.Sim), nil
	w.Planner = w.cluster.Planner
	*w.WaitTarget = *planinput.NewWaitTarget(w.Model)
}

// Remove deletes a node and its machine. Its pods are made again, pending.
func (w *World) Remove(name string) { w.cluster.Remove(name) }

// Avoid gives the avoid taint to these nodes and to no others.
func (w *World) Avoid(names []string) { w.cluster.Avoid(names) }

// Bind puts a pending pod on a node.
func (w *World) Bind(pod *corev1.Pod, node string) *corev1.Pod { return w.cluster.Bind(pod, node) }

// Schedule binds pending pods as the default scheduler would, and returns how many it could not.
func (w *World) Schedule() (left int) { return w.cluster.Schedule(w.t.Context()) }

// Cost is the price of all replicas.
func (w *World) Cost() float64 {
	total := 0.0
	for _, g := range w.Groups {
		total += g.Price * float64(g.Replicas)
	}
	return total
}
