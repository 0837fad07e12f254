package plugin

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/hold"
)

// thousandHolds is 1,000 nodes of 8 CPUs that each run 2 pods and hold 2 CPUs for a booking of
// their own. Every tenth booking holds all the free room instead.
func thousandHolds() (objects []runtime.Object, snapshot hold.Snapshot, closed map[string]bool) {
	closed = map[string]bool{}
	var holds []hold.Hold
	for i := range 1000 {
		name, count := fmt.Sprint("n", i), 2
		if i%10 == 0 {
			count, closed[name] = 6, true
		}
		objects = append(objects, node(name, 8), pod(name+"a", "1").Node(name).Obj(), pod(name+"b", "1").Node(name).Obj())
		holds = append(holds, held(booking("job-"+name, pod("", "1")), 0, name, count))
	}
	return objects, holding(holds...), closed
}

// BenchmarkCycleWithThousandHolds compares scheduling cycles (snapshot, filter, score, assume) with
// and without the plugin. The two take turns, so that noise falls on both. It leaves out the queue
// and binding, which cost the same in both and would only shrink the share.
func BenchmarkCycleWithThousandHolds(b *testing.B) {
	objects, snapshot, closed := thousandHolds()
	r := newRig(b, nil, objects...)
	r.store.Publish(snapshot)
	spent := map[string]time.Duration{}
	for b.Loop() {
		for _, profile := range []string{plainProfile, v1alpha1.SchedulerName} {
			p := pod("p", "1").SchedulerName(profile).Obj()
			start := time.Now()
			chosen, _ := r.place(p)
			spent[profile] += time.Since(start)
			if chosen == "" || (profile != plainProfile && closed[chosen]) {
				b.Fatalf("profile %s chose node %q", profile, chosen)
			}
			r.must(r.sched.Cache.ForgetPod(klog.FromContext(r.ctx), p))
		}
	}
	with, without := spent[v1alpha1.SchedulerName].Seconds(), spent[plainProfile].Seconds()
	b.ReportMetric(float64(b.N)/with, "pods/s")
	b.ReportMetric(float64(b.N)/without, "plain-pods/s")
	b.ReportMetric(100*(1-without/with), "%-throughput-lost")
}

// BenchmarkPublishThousandHolds is what the plugin adds to each planning pass.
func BenchmarkPublishThousandHolds(b *testing.B) {
	_, snapshot, _ := thousandHolds()
	r := newRig(b, nil)
	b.ReportAllocs()
	for b.Loop() {
		r.store.Publish(snapshot)
	}
	if nodes := len(r.plugin.view.Load().nodes); nodes != 1000 {
		b.Fatalf("the plugin knows holds on %d nodes", nodes)
	}
}
