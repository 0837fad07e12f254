package report

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/report/ca"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/served"
)

var (
	demandLabels = []string{"kind", "namespace", "name"}

	activeDesc   = prometheus.NewDesc("headroom_active", "Whether Headroom resizes groups (1) or only reports (0).", nil, nil)
	wantedDesc   = prometheus.NewDesc("headroom_chunks_wanted", "Virtual pods that a buffer or live booking asks for.", demandLabels, nil)
	readyDesc    = prometheus.NewDesc("headroom_chunks_ready", "Virtual pods that fit Ready nodes.", demandLabels, nil)
	upcomingDesc = prometheus.NewDesc("headroom_chunks_upcoming", "Virtual pods that fit machines still to join.", demandLabels, nil)
	unplacedDesc = prometheus.NewDesc("headroom_unplaced_pods", "Pending pods that fit no node and can be given no machine.", nil, nil)
	costDesc     = prometheus.NewDesc("headroom_spare_cost_per_hour", "Price of the share of nodes that the room takes.", demandLabels, nil)
	bootDesc     = prometheus.NewDesc("headroom_group_boot_seconds", "Measured time from a machine's creation to its node being Ready.", []string{"group"}, nil)
	blockedDesc  = prometheus.NewDesc("headroom_group_scale_up_blocked", "Present while a group may not grow.", []string{"group", "reason"}, nil)
	plannedDesc  = prometheus.NewDesc("headroom_group_planned_replicas", "The size that the latest plan gives a group.", []string{"group"}, nil)
)

// Metrics are the autoscaler's series, under Headroom's names and Cluster Autoscaler's.
type Metrics struct {
	stock          *ca.Metrics
	passes         prometheus.Histogram
	demandToResize prometheus.Histogram
	rolledBack     prometheus.Counter
	roomLost       prometheus.Counter
	restarts       prometheus.Counter
	podWaits       prometheus.Histogram
	spending       *spending
	latest         latest
}

// NewMetrics registers the series.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	m := &Metrics{
		stock: ca.NewMetrics(registerer), podWaits: newPodWaits(), spending: &spending{accounts: map[accountKey]*account{}},
		passes: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "headroom_pass_duration_seconds", Help: "Time that one pass took to plan, act and report.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 15),
		}),
		demandToResize: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "headroom_demand_to_resize_seconds", Help: "Time from first seeing new demand to having written the replicas.",
			Buckets: []float64{0.1, 0.25, 0.5, 0.75, 1, 1.5, 2.5, 5, 10, 30},
		}),
		rolledBack: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "headroom_removals_rolled_back_total", Help: "Removals that were begun and then undone.",
		}),
		roomLost: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "headroom_booked_room_lost_total", Help: "Booked virtual pods whose place was taken or went away.",
		}),
		restarts: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "headroom_autoscaler_restarts_total", Help: "Times that the autoscaler failed and started over inside the process.",
		}),
	}
	registerer.MustRegister(m.passes, m.demandToResize, m.rolledBack, m.roomLost, m.restarts, m.podWaits, m.spending, &m.latest)
	return m
}

// Restarted counts a failure of the loop.
func (m *Metrics) Restarted() {
	m.restarts.Inc()
	m.stock.Error("internalError")
}

// Took records the length of a pass.
func (m *Metrics) Took(d time.Duration) {
	m.passes.Observe(d.Seconds())
	m.stock.Took("main", d)
}

// latest renders the last pass when it is scraped. Series of deleted objects then go by themselves,
// and a pass pays nothing for them.
type latest struct {
	pass           atomic.Pointer[Pass]
	namespaceCosts atomic.Pointer[map[string]float64]
	heartbeat      atomic.Pointer[time.Time]
}

// stuckAfter is how long after its last heartbeat a loop counts neither as acting nor as reporting. The process goes on
// serving metrics when the loop hangs or cannot plan.
const stuckAfter = 6 * served.HeartbeatPeriod

func (l *latest) Describe(descs chan<- *prometheus.Desc) {
	descs <- namespaceCostDesc
	descs <- usedDesc
	for _, desc := range []*prometheus.Desc{activeDesc, wantedDesc, readyDesc, upcomingDesc, unplacedDesc, costDesc, bootDesc, blockedDesc, plannedDesc, driftedDesc, dueDesc, targetDesc, measuredDesc} {
		descs <- desc
	}
}

func (l *latest) Collect(metrics chan<- prometheus.Metric) {
	pass := l.pass.Load()
	if pass == nil {
		return
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	active := 0.0
	if pass.Acting() && !pass.Input.Settings.Paused {
		active = 1
	}
	if beat := l.heartbeat.Load(); beat != nil && time.Since(*beat) < stuckAfter {
		gauge(activeDesc, active)
	}
	collectRenewal(pass, gauge)
	collectWaitTarget(pass, gauge)
	for _, use := range pass.Built.Commitments {
		gauge(usedDesc, use.Used, use.Catalog, use.Name)
	}
	if costs := l.namespaceCosts.Load(); costs != nil {
		for namespace, cost := range *costs {
			gauge(namespaceCostDesc, cost, namespace)
		}
	}
	gauge(unplacedDesc, float64(unplacedPods(pass.Plan)))
	seen := map[[3]string]bool{} // A repeated series would fail the whole scrape.
	for _, demand := range pass.Plan.Demand {
		labels := [3]string{demand.Kind, demand.Namespace, demand.Name}
		if !exported(demand) || seen[labels] {
			continue
		}
		seen[labels] = true
		gauge(wantedDesc, float64(demand.Wanted), labels[:]...)
		gauge(readyDesc, float64(demand.Ready), labels[:]...)
		gauge(upcomingDesc, float64(demand.Upcoming), labels[:]...)
		gauge(costDesc, demand.Cost, labels[:]...)
	}
	planned := plannedReplicas(pass)
	for _, group := range pass.Input.Groups {
		gauge(plannedDesc, float64(planned[group.ID]), string(group.ID))
		if group.BootTime > 0 {
			gauge(bootDesc, group.BootTime.Seconds(), string(group.ID))
		}
		if group.NoScaleUp != nil {
			gauge(blockedDesc, 1, string(group.ID), group.NoScaleUp.Reason)
		}
	}
}

// unplacedPods leaves out those that are meant to wait.
func unplacedPods(p *plan.Plan) (pods int) {
	for i := range p.Demand {
		if d := &p.Demand[i]; d.Set == nil && d.Reason != v1alpha1.ReasonExpendable && d.Reason != v1alpha1.ReasonDelayed {
			pods += d.Unplaced
		}
	}
	return pods
}

func exported(demand plan.Demand) bool {
	return demand.Set != nil && (demand.Set.Spec.Mode == v1alpha1.ModeSpare || !demand.Set.Status.Phase.Ended())
}

func plannedReplicas(pass *Pass) map[nodegroup.ID]int {
	replicas := make(map[nodegroup.ID]int, len(pass.Input.Groups))
	for _, group := range pass.Input.Groups {
		replicas[group.ID] = group.Replicas
	}
	for _, up := range pass.Plan.ScaleUps {
		replicas[up.Group] = up.To
	}
	for _, removal := range pass.Plan.Removals {
		replicas[removal.Group]--
	}
	return replicas
}
