// Package bench measures whole planning passes in memory. Each benchmark checks the plan too, and runs
// at full size and at a tenth, to show how time and memory grow. None includes API calls.
package bench

import (
	"fmt"
	"path"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

func atBothSizes(b *testing.B, nodes int, run func(b *testing.B, nodes int)) {
	for _, n := range []int{nodes / 10, nodes} {
		b.Run(fmt.Sprint("nodes=", n), func(b *testing.B) {
			b.ReportAllocs()
			run(b, n)
		})
	}
}

func added(p *plan.Plan) int {
	total := 0
	for _, up := range p.ScaleUps {
		total += up.To - up.From
	}
	return total
}

func unplaced(p *plan.Plan) int {
	total := 0
	for _, d := range p.Demand {
		total += d.Unplaced
	}
	return total
}

// BenchmarkScaleUp plans 50 pending pods to a node onto one empty group. The time includes building
// the frameworks and the model.
func BenchmarkScaleUp(b *testing.B) {
	pod := builders.Pod("web", "200m", "200Mi")
	for _, c := range []struct {
		name string
		pods func(count int) []*corev1.Pod
	}{
		{"owned", pod.Times},
		{"bare", pod.OwnedBy("", "").Times},
		// An indexed Job labels each pod differently, so no two share a class.
		{"indexed", func(count int) []*corev1.Pod {
			pods := pod.OwnedBy("Job", "job").Times(count)
			for i, p := range pods {
				p.Labels["batch.kubernetes.io/job-completion-index"] = fmt.Sprint(i)
			}
			return pods
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			atBothSizes(b, 1000, func(b *testing.B, nodes int) {
				pods := c.pods(50 * nodes)
				for b.Loop() {
					w := world.New(b)
					w.Group("a", builders.Node("10", "10000Mi"), 0, 2*nodes)
					for _, p := range pods {
						w.Model.Set(p)
					}
					if p := w.Plan(); added(p) != nodes || unplaced(p) > 0 {
						b.Fatalf("%d nodes added and %d pods unplaced, want %d and none", added(p), unplaced(p), nodes)
					}
				}
			})
		})
	}
}

// BenchmarkScaleDown chooses three fifths of the nodes, each of which runs 40 pods of 1% of its size.
// The model is current already, as events keep it.
func BenchmarkScaleDown(b *testing.B) {
	for _, apps := range []int{1, 40} {
		b.Run(fmt.Sprint("apps=", apps), func(b *testing.B) {
			atBothSizes(b, 2000, func(b *testing.B, nodes int) {
				w := world.New(b)
				w.TimersElapsed, w.Settings.Budgets = true, []config.Budget{{Nodes: 100, Percent: true}}
				w.Group("a", builders.Node("10", "10000Mi"), nodes, nodes)
				for i := range nodes {
					for app := range apps {
						w.Pods(40/apps, builders.Pod(fmt.Sprint("app", app), "100m", "100Mi").On(fmt.Sprint("a-", i)))
					}
				}
				for b.Loop() {
					if p := w.Planner.Plan(b.Context(), w.Input); len(p.Removals) != nodes*3/5 {
						b.Fatalf("%d removals, want %d", len(p.Removals), nodes*3/5)
					}
				}
			})
		})
	}
}

// largeCluster has 50 nodes to a group over three zones and twelve sizes, 30 pods to a node from one
// app for every five nodes, and a buffer of four chunks for each app. Nodes are about four fifths full.
func largeCluster(b *testing.B, nodes int, edits ...func(builders.PodBuilder) builders.PodBuilder) *world.World {
	w := world.New(b)
	w.Settings.Limits = config.Limits{MilliCPU: config.Range{Max: 1 << 40}, MemoryBytes: config.Range{Max: 1 << 60}}
	apps := make([]builders.PodBuilder, nodes/5)
	for i := range apps {
		apps[i] = builders.Pod(fmt.Sprint("app", i), fmt.Sprint(350+i%16*10, "m"), fmt.Sprint(1024+i%64*8, "Mi"))
		for _, edit := range edits {
			apps[i] = edit(apps[i])
		}
		w.Set(fmt.Sprint("buffer", i), v1alpha1.ModeSpare, 4, apps[i])
	}
	r := builders.Seeded(1)
	for i := range nodes / 50 {
		name, cpu, memory := fmt.Sprint("g", i), 16+i%4, 64+16*(i/4%3)
		template := builders.Node(fmt.Sprint(cpu), fmt.Sprint(memory, "Gi")).Zone(fmt.Sprint("z", i%3)).Label("group", name)
		w.Group(name, template, 50, 200).Price = 0.03*float64(cpu) + 0.004*float64(memory)
		for n := range 50 {
			for p := range 30 {
				w.Add(builders.Pick(r, apps...).Named(fmt.Sprint("pod", p)).On(fmt.Sprintf("%s-%d", name, n)).Obj())
			}
		}
	}
	if p := w.Plan(); added(p)+unplaced(p) > 0 {
		b.Fatalf("the cluster is not at rest: %d nodes added and %d chunks unplaced", added(p), unplaced(p))
	}
	return w
}

// BenchmarkOneChange applies one pod event to a large cluster at rest, and plans. With consolidation
// on, a fifth of the nodes could go: "examining" is a pass that simulates their drains, and "resting"
// is any pass in the seconds after it.
func BenchmarkOneChange(b *testing.B) {
	for _, mode := range []string{"default", "consolidation-resting", "consolidation-examining"} {
		b.Run(mode, func(b *testing.B) {
			atBothSizes(b, 5000, func(b *testing.B, nodes int) {
				w := largeCluster(b, nodes)
				w.Settings.Consolidation = config.Consolidation{Delete: mode != "default", After: 1000 * time.Hour}
				w.Plan()
				pod := builders.Pod("late", "100m", "100Mi").On("g0-7").Obj()
				for b.Loop() {
					if !w.Model.Delete(pod) {
						w.Model.Set(pod)
					}
					if mode == "consolidation-examining" {
						w.Now = w.Now.Add(time.Minute)
					}
					if p := w.Plan(); added(p)+unplaced(p) > 0 || len(p.Demand) != nodes/5 || len(p.Kept) != nodes {
						b.Fatalf("%d nodes added, %d chunks unplaced, %d buffers and %d nodes reported", added(p), unplaced(p), len(p.Demand), len(p.Kept))
					}
				}
			})
		})
	}
}

// BenchmarkSteeringSpareRoom plans for a large cluster whose load keeps changing. Every app prefers a spread, and
// 64 nodes hold mostly spare room.
func BenchmarkSteeringSpareRoom(b *testing.B) {
	soft := func(c *corev1.TopologySpreadConstraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway }
	for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelHostname} {
		b.Run(path.Base(key), func(b *testing.B) {
			atBothSizes(b, 5000, func(b *testing.B, nodes int) {
				w := largeCluster(b, nodes, func(app builders.PodBuilder) builders.PodBuilder { return app.Spread(key, 1, soft) })
				w.Set("whole", v1alpha1.ModeSpare, 64, builders.Pod("whole", "15", "1Gi"))
				w.Step()
				w.JoinAll()
				pod := builders.Pod("late", "100m", "100Mi").On("g0-7").Obj()
				change := func(after time.Duration) *plan.Plan {
					if w.Now = w.Now.Add(after); !w.Model.Delete(pod) {
						w.Model.Set(pod)
					}
					return w.Plan()
				}
				for range 15 {
					change(time.Minute)
				}
				for b.Loop() {
					if p := change(0); len(p.Avoided) < len(p.Memory.Unneeded)+60 {
						b.Fatalf("%d nodes are avoided, and %d unneeded", len(p.Avoided), len(p.Memory.Unneeded))
					}
				}
			})
		})
	}
}

// BenchmarkBurst adds three pending pods for each node of a large cluster, in 30 shapes, and plans.
// Five shapes have hard zone spread and five hostname anti-affinity. Most need new nodes.
func BenchmarkBurst(b *testing.B) {
	atBothSizes(b, 5000, func(b *testing.B, nodes int) {
		w := largeCluster(b, nodes)
		var burst []*corev1.Pod
		for i := range 30 {
			app := fmt.Sprint("burst", i)
			pod := builders.Pod(app, fmt.Sprint(500+250*i, "m"), fmt.Sprint(1+i*7%16, "Gi"))
			switch i % 6 {
			case 0:
				pod = pod.Spread(corev1.LabelTopologyZone, 1)
			case 3:
				pod = pod.Avoiding(app, corev1.LabelHostname)
			}
			burst = append(burst, pod.Times(nodes/10)...)
		}
		var p *plan.Plan
		for b.Loop() {
			for _, pod := range burst {
				w.Model.Set(pod)
			}
			if p = w.Planner.Plan(b.Context(), w.Input); added(p) == 0 || unplaced(p) > 0 {
				b.Fatalf("%d nodes added and %d pods unplaced", added(p), unplaced(p))
			}
			for _, pod := range burst {
				w.Model.Delete(pod)
			}
		}
		b.ReportMetric(float64(added(p)), "nodes-added")
	})
}
