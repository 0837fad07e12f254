package day

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/offline/replay"
	"headroom.dev/headroom/test/fleetload"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/cloud"
)

const warmUpDays = 7

var workers = sandbox.Group{Name: "workers", Type: cloud.D8s, Max: 500}

var measuredDays = flag.Int("days", 4, "How many days follow the warm-up of a wait target")

// BenchmarkWaitTarget sets the cluster's waitTarget beside the best pool of pause pods that hindsight finds.
// The fourth and the fifth of every five clusters have Jobs too.
func BenchmarkWaitTarget(b *testing.B) {
	logs := 0.0
	for seed := *first; seed < *first+uint64(*seeds); seed++ {
		season := readSeason(b, seed, 20, warmUpDays+*measuredDays, seed%5 >= 3)
		cluster, trace := seasonFiles(b, season, fmt.Sprint("season", seed), 0, len(season.Services[0].Replicas))
		results := replayed(b, "-f", cluster, "--trace", trace, "--boot-time=5m", "--target=99", fmt.Sprint("--warm-up=", warmUpDays, "d"))
		none, learned := results[0], results[len(results)-1]
		for _, r := range results {
			fmt.Printf("seed %d: %-32s %d of %d waited (%.2f%% did not), bill %+.2f%%, %d evictions\n",
				seed, r.Policy, r.Waited, r.Pods, 100-100*float64(r.Waited)/float64(r.Pods), 100*(r.Cost/none.Cost-1), r.Evictions)
		}
		pools := lists.Filter(results[:len(results)-1], func(r *replay.Result) bool { return *r.Met })
		if len(pools) == 0 {
			b.Fatalf("seed %d: no pool of pause pods meets the target", seed)
		}
		best := slices.MinFunc(pools, func(a, b *replay.Result) int { return cmp.Compare(a.Cost, b.Cost) })
		ratio := (learned.Cost - none.Cost) / (best.Cost - none.Cost)
		fmt.Printf("seed %d: met %t, for %.2f of what %s add\n", seed, *learned.Met, ratio, best.Policy)
		// Room can cost nothing, or even lower the bill, which no geometric mean can take in.
		const leastRatio = 0.1
		logs += math.Log(max(ratio, leastRatio))
	}
	b.ReportMetric(math.Exp(logs/float64(*seeds)), "of-pause-pods")
}

// BenchmarkOwnWaitTarget sets one workload's own waitTarget beside the best plain buffer that hindsight finds, on spiky traces.
func BenchmarkOwnWaitTarget(b *testing.B) {
	for _, name := range []string{"aws-elb", "helios-gpu", "tweets-amzn"} {
		b.Run(name, func(b *testing.B) {
			traffic, err := fleetload.ReadTraffic(tracePath(b, name))
			must(b, err)
			web := fleetload.Service{Name: "web", MilliCPU: 1000, MiB: 1024}
			for _, replicas := range traffic {
				web.Replicas = append(web.Replicas, int(replicas))
			}
			cluster, trace := seasonFiles(b, fleetload.WorkingDay{Services: []fleetload.Service{web}}, name, 0, len(traffic))
			own, best := 0.0, math.Inf(1)
			for _, r := range replayed(b, "-f", cluster, "--trace", trace, "--boot-time=5m", "--target=95", fmt.Sprint("--warm-up=", warmUpDays, "d")) {
				fmt.Printf("%s: %-28s %.2f%% did not wait, %.0f idle node-hours\n", name, r.Policy, 100-100*float64(r.Waited)/float64(r.Pods), r.IdleNodeHours)
				if r.Policy == replay.OwnWaitTarget {
					own = r.IdleNodeHours
				} else if strings.HasPrefix(r.Policy, "buffer") {
					best = min(best, r.IdleNodeHours)
				}
			}
			b.ReportMetric(own/best, "of-best-buffer")
		})
	}
}

func tracePath(t testing.TB, name string) string {
	if os.Getenv("TRACES") == "" {
		t.Skip("TRACES names no folder of traces")
	}
	return filepath.Join(os.Getenv("TRACES"), name+".csv")
}

func readSeason(t testing.TB, seed uint64, services, days int, jobs bool) fleetload.WorkingDay {
	var traffic []fleetload.Traffic
	for name := range strings.FieldsSeq("nasa-http nyc-taxi aws-elb tweets-amzn azure-vm-cpu helios-gpu") {
		one, err := fleetload.ReadTraffic(tracePath(t, name))
		must(t, err)
		traffic = append(traffic, one)
	}
	tasks, err := fleetload.ReadTasks(tracePath(t, "azure-jobs"))
	must(t, err)
	if !jobs {
		tasks = nil
	}
	season, err := fleetload.NewSeason(seed, services, days, traffic, tasks)
	must(t, err)
	return season
}

func replayed(t testing.TB, args ...string) []*replay.Result {
	out := command(t, append([]string{"replay", "--sweep=", "--report=", "-o=json"}, args...)...)
	var report replay.Report
	must(t, json.Unmarshal(out, &report))
	return report.Results
}

func save(t testing.TB, name string, data []byte) string {
	path := filepath.Join(cmp.Or(os.Getenv("LOGS"), t.TempDir()), name)
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

// seasonFiles writes one group of 8 CPUs and 32 GiB, the workloads, and so many minutes of their trace from a Unix time on.
func seasonFiles(t testing.TB, season fleetload.WorkingDay, name string, start int64, minutes int) (clusterFile, traceFile string) {
	var cluster, trace bytes.Buffer
	add := func(object runtime.Object) {
		data, err := json.Marshal(object)
		must(t, err)
		fmt.Fprintf(&cluster, "---\n%s\n", data)
	}
	group := workers.MachineSet()
	group.SetGroupVersionKind(machinev1.GroupVersion.WithKind("MachineSet"))
	add(group)
	add(fleetload.DaemonSet())
	fmt.Fprintln(&trace, "time,workload,replicas,duration")
	for _, s := range season.Services {
		deployment, budget := s.Objects()
		add(deployment)
		add(budget)
		for minute := range minutes + 1 {
			fmt.Fprintf(&trace, "%d,%s,%d\n", start+60*int64(minute), s.Name, s.Replicas[min(minute, minutes-1)])
		}
	}
	sizes := sets.New[string]()
	for _, j := range season.Jobs {
		job := fmt.Sprintf("job-%d-%d", j.MilliCPU, j.MiB)
		if !sizes.Has(job) {
			add(j.Object(job))
		}
		sizes.Insert(job)
		fmt.Fprintf(&trace, "%d,%s,1,%s\n", start+60*int64(j.Start), job, j.Runs)
	}
	return save(t, name+".yaml", cluster.Bytes()), save(t, name+".csv", trace.Bytes())
}
