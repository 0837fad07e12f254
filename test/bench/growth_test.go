package bench

import (
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

// work builds a cluster of some size whose pods have a constraint, and returns the passes to measure.
type work func(b *testing.B, c constraint, nodes int) (passes func())

// BenchmarkGrowth crosses each kind of work with each constraint, at 3,000 nodes and at a tenth of that.
// It reports the CPU time and memory at full size, and how many times that of the tenth they are.
func BenchmarkGrowth(b *testing.B) {
	for _, w := range []struct {
		name string
		work work
	}{
		{"pending", buying(pendingPods)},
		{"buffers", buying(virtualPods(v1alpha1.ModeSpare))},
		{"requests", buying(virtualPods(v1alpha1.ModeAtomic))},
		{"scale-down", removing},
		{"swaps", swapping},
		{"renewal", renewing},
		{"fleet", buyingFromFleet},
	} {
		for _, c := range constraints {
			b.Run(w.name+"/"+c.name, func(b *testing.B) { measureGrowth(b, w.work, c) })
		}
	}
}

func measureGrowth(b *testing.B, build work, c constraint) {
	const nodes, factor, rounds = 3000, 10, 4
	var tenth, full cost
	for b.Loop() {
		tenth.add(build(b, c, nodes/factor), factor*rounds)
		full.add(build(b, c, nodes), rounds)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(full.cpu.Seconds()*1000/float64(rounds*b.N), "cpu-ms")
	b.ReportMetric(float64(full.bytes)/1e6/float64(rounds*b.N), "MB")
	b.ReportMetric(factor*full.cpu.Seconds()/tenth.cpu.Seconds(), "cpu-growth")
	b.ReportMetric(factor*float64(full.bytes)/float64(tenth.bytes), "memory-growth")
}

type cost struct {
	cpu   time.Duration
	bytes uint64
}

// add measures with only this cluster on the heap, so that each size pays for its own garbage collection.
func (c *cost) add(run func(), times int) {
	runtime.GC()
	before := costSoFar()
	for range times {
		run()
	}
	after := costSoFar()
	c.cpu, c.bytes = c.cpu+after.cpu-before.cpu, c.bytes+after.bytes-before.bytes
}

func costSoFar() cost {
	var usage syscall.Rusage
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on a bad argument.
	return cost{time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), memory.TotalAlloc}
}

// workload is a Deployment or Job, and the zone in which its pods start.
type workload struct {
	name, zone string
	pod        builders.PodBuilder
	replicas   int
}

// workloads gives a third of the pods to one workload, and the rest to workloads of ten. Work can grow
// with the size of a workload as well as with their number.
func workloads(c constraint, pods int, cpu string) (all []workload) {
	for replicas := pods / 3; pods > 0; pods, replicas = pods-replicas, 10 {
		name := fmt.Sprint("app", len(all))
		all = append(all, workload{name, zones[len(all)%3], c.apply(builders.Pod(name, cpu, "1Gi"), name), replicas})
	}
	return all
}

func (c constraint) add(w *world.World, pod *corev1.Pod, zone string) {
	if c.create != nil {
		c.create(w, pod, zone)
	}
	w.Add(pod)
}

// newCluster has a group of 8-core nodes in each zone, and a group of 4-core nodes at zero.
func newCluster(b *testing.B, c constraint, nodes int) *world.World {
	w := world.New(b)
	w.TimersElapsed, w.Settings.Budgets = true, []config.Budget{{Nodes: 100, Percent: true}}
	for _, name := range zones {
		w.Group(name, builders.Node("8", "32Gi").Zone(name), nodes/3, 2*nodes)
		w.Group("small-"+name, builders.Node("4", "16Gi").Zone(name), 0, 2*nodes).Price = 0.6
	}
	if c.provide != nil {
		c.provide(w)
	}
	return w
}

// occupied has one of the workloads' pods on each node. A workload keeps to one zone unless it spreads over zones.
func occupied(b *testing.B, c constraint, nodes int, cpu string) *world.World {
	w, used := newCluster(b, c, nodes), map[string]int{}
	for i, app := range workloads(c, nodes, cpu) {
		spreads := app.pod.Template().Spec.TopologySpreadConstraints
		for replica := range app.replicas {
			next := i
			if len(spreads) > 0 && spreads[0].TopologyKey == zone {
				next += replica
			}
			for used[zones[next%3]] == nodes/3 {
				next++
			}
			in := zones[next%3]
			c.add(w, app.pod.On(fmt.Sprint(in, "-", used[in])).Obj(), in)
			used[in]++
		}
	}
	return w
}

func pendingPods(w *world.World, c constraint, app workload) {
	for _, pod := range app.pod.Times(app.replicas) {
		c.add(w, pod, app.zone)
	}
}

func virtualPods(mode v1alpha1.Mode) func(*world.World, constraint, workload) {
	return func(w *world.World, _ constraint, app workload) { w.Set(app.name, mode, int32(app.replicas), app.pod) }
}

// buying asks for a pod for each node, and one node in four has room for one. It measures the pass that
// buys, and the next one, in which the machines are on their way.
func buying(demand func(*world.World, constraint, workload)) work {
	return func(b *testing.B, c constraint, nodes int) func() {
		var worlds [2]*world.World
		for i := range worlds {
			w := newCluster(b, c, nodes)
			w.Settings.ScaleDown.Enabled = false
			for n, node := range w.Model.Nodes() {
				w.Add(builders.Pod("running", []string{"4", "7", "7", "7"}[n%4], "1Gi").On(node.Name).Obj())
			}
			for _, app := range workloads(c, nodes, "3") {
				demand(w, c, app)
			}
			worlds[i] = w
		}
		worlds[1].Step()
		return func() {
			for i, w := range worlds {
				if p := w.Planner.Plan(b.Context(), w.Input); (added(p) > 0) != (i == 0) || unplaced(p) > 0 {
					b.Fatalf("pass %d: %d nodes added and %d pods unplaced", i+1, added(p), unplaced(p))
				}
			}
		}
	}
}

// removing examines every node. Where all pods want one port, none can go.
func removing(b *testing.B, c constraint, nodes int) func() {
	w := occupied(b, c, nodes, "1")
	return func() {
		if p := w.Planner.Plan(b.Context(), w.Input); len(p.Removals) < nodes/10 != (c.name == hostPort.name) || examined(p) < nodes {
			b.Fatalf("%d of %d nodes examined, and %d removed", examined(p), nodes, len(p.Removals))
		}
	}
}

func examined(p *plan.Plan) int {
	count := len(p.Removals)
	for _, kept := range p.Kept {
		if kept.Reason != plan.KeptNotExamined {
			count++
		}
	}
	return count
}

// swapping has pods that cannot share a node, and would each fit a cheaper one. The budget is the default.
func swapping(b *testing.B, c constraint, nodes int) func() {
	w := occupied(b, c, nodes, "4100m")
	w.Settings.Budgets, w.Settings.Consolidation = nil, config.Consolidation{Delete: true, Replace: true, MinSavingsPercent: 10}
	for _, name := range zones {
		w.Group("medium-"+name, builders.Node("5", "20Gi").Zone(name), 0, 2*nodes).Price = 0.7
	}
	if c.provide != nil {
		c.provide(w)
	}
	return func() {
		if p := w.Planner.Plan(b.Context(), w.Input); len(p.Removals) == 0 || added(p) == 0 {
			b.Fatalf("%d nodes removed and %d added", len(p.Removals), added(p))
		}
	}
}

// renewing has all nodes but one of each group drifted, and too full to take each other's pods.
func renewing(b *testing.B, c constraint, nodes int) func() {
	w := occupied(b, c, nodes, "5")
	w.Settings.Budgets, w.Settings.Renewal.OnDrift = nil, true
	for _, g := range w.Groups {
		for i := 1; i < len(g.Machines); i++ {
			g.Machines[i].Drift = "providerSpec.image"
		}
	}
	return func() {
		if p := w.Planner.Plan(b.Context(), w.Input); len(p.Renewals) != nodes-3 || added(p) == 0 {
			b.Fatalf("%d nodes are due and %d added", len(p.Renewals), added(p))
		}
	}
}
