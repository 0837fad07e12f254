package simulator_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	featuregatetesting "k8s.io/component-base/featuregate/testing"
	"k8s.io/kubernetes/pkg/features"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/simulator"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/oracle"
)

// TestVerdictsMatchTheFramework drives a model with random events and trials. After each step,
// every verdict must equal that of a fresh PreFilter and Filter over the original pods.
func TestVerdictsMatchTheFramework(t *testing.T) {
	seeds := 100
	if testing.Short() {
		seeds = 20
	}
	compareVerdicts(t, seeds)
}

func TestVerdictsMatchTheFrameworkWithItsFastPathForHostnames(t *testing.T) {
	featuregatetesting.SetFeatureGateDuringTest(t, utilfeature.DefaultFeatureGate, features.InterPodAffinityHostnameFastPath, true)
	compareVerdicts(t, 30)
}

func compareVerdicts(t *testing.T, seeds int) {
	var accepted, rejected int
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			r := newRun(t, seed)
			for range 2 {
				r.applyEvents()
				r.trial()
			}
			accepted, rejected = accepted+r.accepted, rejected+r.rejected
		})
	}
	if accepted < rejected/10 || rejected < accepted/10 {
		t.Errorf("%d acceptances and %d rejections: the generator no longer tests both", accepted, rejected)
	}
}

type run struct {
	*testing.T
	random builders.Random
	model  *cluster.Model
	sim    *simulator.Simulator
	oracle *oracle.Oracle

	nodes map[string]*corev1.Node
	pods  map[string]*corev1.Pod
	// originals are the unstripped pods of the classes that trials place.
	originals map[*cluster.Class]*corev1.Pod
	classes   []*cluster.Class

	accepted, rejected int
}

func newRun(t *testing.T, seed uint64) *run {
	r := &run{T: t, random: builders.Seeded(seed), model: cluster.New(), oracle: oracle.New(t),
		nodes: map[string]*corev1.Node{}, pods: map[string]*corev1.Pod{}, originals: map[*cluster.Class]*corev1.Pod{}}
	r.sim = newSimulator(t, r.model)
	for range 5 {
		pod := r.random.Pod()
		if r.random.OneIn(10) {
			pod = pod.Selecting(corev1.LabelHostname, r.nodeName())
		}
		class := cluster.NewClass(pod.Obj(), r.random.OneIn(3))
		r.classes, r.originals[class] = append(r.classes, class), pod.Obj()
	}
	return r
}

func (r *run) nodeName() string { return fmt.Sprint("node", r.random.IntN(8)) }

// applyEvents sends pods before their nodes and deletes nodes under their pods, as watches do.
func (r *run) applyEvents() {
	for name := range r.nodes {
		r.oracle.RemoveNode(name)
	}
	for range 30 {
		node, name := r.random.Node().Named(r.nodeName()), fmt.Sprint("pod", r.random.IntN(15))
		pod := r.random.Pod().On(r.nodeName()).Named(name).Obj()
		if r.random.OneIn(8) {
			pod.DeletionTimestamp = &metav1.Time{Time: builders.Epoch}
		}
		key := pod.Namespace + "/" + name
		switch r.random.IntN(10) {
		case 0:
			r.model.Delete(node)
			delete(r.nodes, node.Name)
		case 1:
			r.model.Delete(pod)
			delete(r.pods, key)
		case 2, 3, 4, 5:
			r.model.Set(node)
			r.nodes[node.Name] = node
		default:
			r.model.Set(pod)
			r.pods[key] = pod
		}
	}
	for _, node := range r.nodes {
		r.showReal(node)
	}
}

func (r *run) showReal(node *corev1.Node) {
	r.oracle.AddNode(node)
	for _, pod := range r.pods {
		if pod.Spec.NodeName == node.Name {
			r.oracle.AddPod(pod, node.Name, false)
		}
	}
}

func (r *run) trial() {
	r.sim.Begin(r.Context())
	defer r.sim.End()
	pool := r.sim.NewPool(slices.Clone(r.model.Nodes()))
	var marks []cluster.Mark
	var placed []simulator.Placement
	for step := range 25 {
		switch r.random.IntN(9) {
		case 0:
			marks = append(marks, r.model.Mark())
		case 1:
			if end := len(marks) - 1; end >= 0 {
				r.model.Undo(marks[end])
				marks, placed = marks[:end], nil
			}
		case 2, 3:
			pool.Add(r.addNode(fmt.Sprint("new", step)))
		case 4:
			if nodes := r.model.Nodes(); len(nodes) > 0 {
				r.hide(builders.Pick(r.random, nodes...))
			}
		case 5:
			if end := len(placed) - 1; end >= 0 && !placed[end].Node.Hidden() {
				r.lift(placed[end])
				placed = placed[:end]
			}
		default:
			placed = append(placed, r.fit(builders.Pick(r.random, r.classes...), pool)...)
		}
		// Some placers are left behind for a while, so that they have to catch up.
		r.compare(builders.Pick(r.random, r.classes...))
	}
}

func (r *run) addNode(name string) *cluster.Node {
	obj, daemon := r.random.Node().Named(name), builders.Pod("app0", "100m", "0").Obj()
	r.oracle.AddNode(obj)
	r.oracle.AddPod(daemon, name, false)
	r.model.OnUndo(func() { r.oracle.RemoveNode(name) })
	return r.model.AddNode(obj, []*cluster.Class{cluster.NewClass(daemon, false)})
}

func (r *run) hide(node *cluster.Node) {
	if node.Hidden() {
		return
	}
	r.model.Hide(node)
	r.oracle.RemoveNode(node.Name)
	tenants := slices.Clone(node.Tenants())
	r.model.OnUndo(func() {
		r.showReal(node.Object())
		for _, t := range tenants {
			if r.originals[t.Class] != nil {
				r.mirror(simulator.Placement{Node: node, Class: t.Class, Count: t.Count})
			}
		}
	})
}

func (r *run) lift(p simulator.Placement) {
	r.sim.Lift(p)
	r.unmirror(p)
	r.model.OnUndo(func() { r.mirror(p) })
}

func (r *run) mirror(p simulator.Placement) {
	for range p.Count {
		r.oracle.AddPod(r.originals[p.Class], p.Node.Name, p.Class.Virtual)
	}
}

func (r *run) unmirror(p simulator.Placement) {
	for range p.Count {
		r.oracle.RemovePod(r.originals[p.Class], p.Node.Name)
	}
}

func (r *run) accepting(class *cluster.Class) map[string]bool {
	return r.oracle.Accepting(r.Context(), r.originals[class], class.Virtual)
}

func (r *run) fit(class *cluster.Class, pool *simulator.Pool) []simulator.Placement {
	var placed []simulator.Placement
	want := 1 + r.random.IntN(8)
	got := r.sim.Placer(class).Fit(pool, want, func(p simulator.Placement) {
		for i := range p.Count {
			if !r.accepting(class)[p.Node.Name] {
				r.Fatalf("pod %d of %d was placed on %s, which the framework rejects: %v", i+1, p.Count, p.Node.Name, r.originals[class].Spec)
			}
			r.mirror(simulator.Placement{Node: p.Node, Class: class, Count: 1})
		}
		r.model.OnUndo(func() { r.unmirror(p) })
		placed = append(placed, p)
	})
	if missed := r.accepting(class); got < want && len(missed) > 0 {
		r.Fatalf("placed %d of %d, but the framework accepts another on %v: %v", got, want, slices.Collect(maps.Keys(missed)), r.originals[class].Spec)
	}
	return placed
}

func (r *run) compare(class *cluster.Class) {
	accepting := r.accepting(class)
	for _, node := range r.model.All() {
		if node.Hidden() {
			continue
		}
		status := r.sim.Placer(class).Check(node)
		if status.IsSuccess() != accepting[node.Name] {
			r.Fatalf("on %s the simulator says %q and the framework %t: %v", node.Name, status.Message(), accepting[node.Name], r.originals[class].Spec)
		}
		if accepting[node.Name] && r.sim.Placer(class).Repelled(node) {
			r.Fatalf("%s repels a pod that the framework accepts: %v", node.Name, r.originals[class].Spec)
		}
		if status.IsSuccess() {
			r.accepted++
		} else {
			r.rejected++
		}
	}
}
