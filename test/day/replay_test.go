// Package day measures a working day in true time, as kubectl headroom replay plays it on the simulated world.
package day

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/pkg/offline/replay"
	"headroom.dev/headroom/test/fleetload"
)

var (
	services = flag.Int("services", 24, "The size of the day")
	seeds    = flag.Int("seeds", 5, "How many days to draw")
	first    = flag.Uint64("first-seed", 0, "The seed of the first")
	traces   = flag.String("traces", "nasa-http,nyc-taxi", "The traffic that services follow, as files in $TRACES")
)

const (
	replace    = "consolidation: {policy: Replace},"
	byDefault  = ""
	waitTarget = "waitTarget: {percent: 99},"
)

// figures are those of one day. The shares are of its new pods.
type figures struct{ bill, evictions, waited, machines float64 }

func BenchmarkTrueTime(b *testing.B) {
	types, err := fleetload.Types(os.Getenv("PRICES"))
	must(b, err)
	for _, c := range []struct {
		name, settings string
		servicesAlone  bool
	}{{"whole/replace", replace, false}, {"whole/default", byDefault, false}, {"whole/wait-target", waitTarget, false},
		{"services/replace", replace, true}, {"services/default", byDefault, true}} {
		b.Run(c.name, func(b *testing.B) {
			var mean figures
			for seed := *first; seed < *first+uint64(*seeds); seed++ {
				day, err := fleetload.ReadWorkingDay(seed, *services, os.Getenv("TRACES"), strings.Split(*traces, ",")...)
				must(b, err)
				if c.servicesAlone {
					day = day.ServicesAlone()
				}
				f, n := play(b, day, types, c.settings), float64(*seeds)
				b.Logf("seed %d: bill %.3f, evictions %.1f%%, waited %.1f%%, machines %.0f", seed, f.bill, 100*f.evictions, 100*f.waited, f.machines)
				mean = figures{mean.bill + f.bill/n, mean.evictions + f.evictions/n, mean.waited + f.waited/n, mean.machines + f.machines/n}
			}
			b.ReportMetric(mean.bill, "bill")
			b.ReportMetric(100*mean.evictions, "%evicted")
			b.ReportMetric(100*mean.waited, "%waited")
			b.ReportMetric(mean.machines, "machines")
		})
	}
}

func TestSteeringLowersTheBillOfADayAndItsEvictions(t *testing.T) {
	types, err := fleetload.Types("")
	must(t, err)
	day, err := fleetload.ReadWorkingDay(0, 12, "", "made-up")
	must(t, err)
	with, without := play(t, day, types, byDefault), play(t, day, types, "scaleDown: {steering: Disabled},")
	if with.bill >= without.bill || with.evictions >= without.evictions/2 {
		t.Errorf("with steering %+v, and without %+v", with, without)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// play replays a day with one fleet, a boot of five minutes and some settings in flow style.
func play(t testing.TB, day fleetload.WorkingDay, types []fleetload.Type, settings string) figures {
	cluster, trace := filesOf(t, day, types, settings)
	r := replayDay(t, cluster, trace)
	return figures{r.Cost / day.Bound(types), float64(r.Evictions) / float64(r.Pods), float64(r.Waited) / float64(r.Pods), float64(r.Machines)}
}

func replayDay(t testing.TB, cluster, trace []byte) *replay.Result {
	// Where the files keep room, a result with none comes first.
	results := replayed(t, "-f", save(t, "cluster.yaml", cluster), "--trace", save(t, "trace.csv", trace), "--boot-time=5m")
	r := results[len(results)-1]
	if r.WaitP99Seconds > 1800 {
		t.Errorf("one pod in a hundred waited %.0f s, so the bill is not that of the whole demand", r.WaitP99Seconds)
	}
	return r
}

func filesOf(t testing.TB, day fleetload.WorkingDay, types []fleetload.Type, settings string) (clusterFile, traceFile []byte) {
	var cluster, trace bytes.Buffer
	fmt.Fprintf(&cluster, `---
{apiVersion: headroom.dev/v1alpha1, kind: HeadroomConfig, metadata: {name: default}, spec: {%s templateReserve: {cpu: %dm, memory: %dMi}}}
`, settings, fleetload.ReservedMilliCPU, fleetload.ReservedMiB)
	for _, zone := range fleetload.Zones {
		fmt.Fprintf(&cluster, `---
{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, metadata: {name: base-%s, namespace: machines},
 spec: {replicas: 0, template: {spec: {providerSpec: {value: {instanceType: %s, placement: {availabilityZone: %[1]s}}}}}}}
`, zone, types[0].Name)
	}
	catalog, fleet := fleetload.Fleet(types, "machines")
	addObjects(t, &cluster, catalog, fleet, fleetload.DaemonSet())

	fmt.Fprintln(&trace, "time,workload,replicas,revision,duration")
	for _, s := range day.Services {
		deployment, budget := s.Objects()
		addObjects(t, &cluster, deployment, budget)
		for minute := range fleetload.Minutes + 1 {
			revision, _ := slices.BinarySearch(s.Rollouts, minute+1)
			fmt.Fprintf(&trace, "%d,%s,%d,%d\n", 60*minute, s.Name, s.Replicas[min(minute, fleetload.Minutes-1)], revision)
		}
	}
	sizes := sets.New[string]()
	for _, j := range day.Jobs {
		name := fmt.Sprintf("job-%d-%d", j.MilliCPU, j.MiB)
		if !sizes.Has(name) {
			addObjects(t, &cluster, j.Object(name))
		}
		sizes.Insert(name)
		fmt.Fprintf(&trace, "%d,%s,1,,%s\n", 60*j.Start, name, j.Runs)
	}
	return cluster.Bytes(), trace.Bytes()
}

func addObjects(t testing.TB, file *bytes.Buffer, objects ...runtime.Object) {
	for _, object := range objects {
		data, err := json.Marshal(object)
		must(t, err)
		fmt.Fprintf(file, "---\n%s\n", data)
	}
}
