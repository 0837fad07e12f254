package day

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"headroom.dev/headroom/test/fleetload"
)

// BenchmarkCommitment plays each day twice, with reserved nodes for the night's load at 60% of their price: once
// as Headroom plans it, and once with a planner that is not told of them.
func BenchmarkCommitment(b *testing.B) {
	const hours, rate = fleetload.Minutes / 60, 0.6
	types, err := fleetload.Types(os.Getenv("PRICES"))
	must(b, err)
	reserved := fleetload.General(types)
	for name, settings := range map[string]string{"replace": replace, "default": byDefault} {
		b.Run(name, func(b *testing.B) {
			for seed := *first; seed < *first+uint64(*seeds); seed++ {
				day, err := fleetload.ReadWorkingDay(seed, *services, os.Getenv("TRACES"), strings.Split(*traces, ",")...)
				must(b, err)
				nodes := nodesAtNight(day, reserved)
				price := rate * nodes * reserved.Price
				cluster, trace := filesOf(b, day, types, settings)
				unaware := replayDay(b, cluster, trace)
				aware := replayDay(b, fmt.Appendf(cluster, `---
{apiVersion: headroom.dev/v1alpha1, kind: InstanceCatalog, metadata: {name: paid}, spec: {types: [], commitments: [{name: night,
  nodes: %.0f, pricePerHour: "%f", requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [%s]}]}]}}
`, nodes, price, reserved.Name), trace)

				// This is kind to the other planner: its nodes of that type count as if they had never run side by side.
				covered := min(unaware.NodeHoursByType[reserved.Name], nodes*hours)
				unawareBill, used := unaware.Cost+price*hours-covered*reserved.Price, 1-aware.UnusedCommitments/(price*hours)
				b.Logf("seed %d: %.0f %s, %.1f%% used, bill %.2f with %d evictions; unaware, at most %.1f%% used, bill %.2f with %d",
					seed, nodes, reserved.Name, 100*used, aware.Cost, aware.Evictions, 100*covered/(nodes*hours), unawareBill, unaware.Evictions)
				if used < 0.95 || aware.Cost >= unawareBill {
					b.Errorf("seed %d: the commitment should be 95%% used, and lower the bill", seed)
				}
			}
		})
	}
}

// nodesAtNight is how many nodes of a type the services need at their least.
func nodesAtNight(day fleetload.WorkingDay, t fleetload.Type) float64 {
	least := math.Inf(1)
	for minute := range fleetload.Minutes {
		var wanted []fleetload.Workload
		for _, s := range day.Services {
			wanted = append(wanted, fleetload.Workload{Replicas: s.Replicas[minute], MilliCPU: s.MilliCPU, MiB: s.MiB})
		}
		least = min(least, fleetload.Bound([]fleetload.Type{t}, wanted)/t.Price)
	}
	return math.Ceil(least)
}
