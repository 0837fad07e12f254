// Package autoscaler runs the planner against a live cluster: it observes, plans, acts and reports.
// The loop is in loop.go, and each of its effects has a package below this one.
package autoscaler

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/features"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/utils/clock"

	"headroom.dev/headroom/pkg/autoscaler/report"
	"headroom.dev/headroom/pkg/autoscaler/watch"
	"headroom.dev/headroom/pkg/autoscaler/worker"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/served"
)

// Dependencies are what the autoscaler shares with the scheduler in whose process it runs.
type Dependencies struct {
	Config    *rest.Config
	Informers informers.SharedInformerFactory
	Profiles  []schedconfig.KubeSchedulerProfile
	// Publish is given the holds of every pass, before any promise based on them is stored.
	Publish func(hold.Snapshot)
	Metrics prometheus.Registerer
	// Watches is the wrapper of Config that can end the watches of Informers. It may be nil.
	Watches *served.Watches
}

// Autoscaler resizes node groups.
type Autoscaler struct {
	deps    Dependencies
	access  *access
	metrics *report.Metrics
	// shared are the informers whose objects feed the model.
	shared []cache.SharedIndexInformer
	// leading is closed by Lead.
	leading chan struct{}
	// freshness is that of the running loop, once that has built its model.
	freshness atomic.Pointer[watch.Freshness]
	// longestLag is shortened by tests.
	longestLag time.Duration
	// flagVerbosity is the command line's, which the configuration may override.
	flagVerbosity int32
}

// New returns an Autoscaler. It makes no request.
func New(options *Options, deps Dependencies) (*Autoscaler, error) {
	access, err := options.access(deps.Config)
	if err != nil {
		return nil, err
	}
	pods := deps.Informers.Core().V1().Pods().Informer()
	if pods.GetIndexer().GetIndexers()[cache.NamespaceIndex] == nil {
		if err := pods.AddIndexers(cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}); err != nil {
			return nil, fmt.Errorf("indexing pods: %w", err)
		}
	}
	deps.Watches = cmp.Or(deps.Watches, &served.Watches{})
	return &Autoscaler{
		deps: deps, access: access, metrics: report.NewMetrics(deps.Metrics),
		leading: make(chan struct{}), longestLag: longestLag, flagVerbosity: currentVerbosity(),
	}, nil
}

// Lead has Run begin to plan and to write. Only the scheduling leader may call it, and only once.
func (a *Autoscaler) Lead() { close(a.leading) }

func (a *Autoscaler) leads() bool {
	select {
	case <-a.leading:
		return true
	default:
		return false
	}
}

// Run keeps a model of the cluster until the context ends, and autoscales once Lead has been called.
//
// After any failure the loop is thrown away and built again from what is stored, exactly as after
// a crash, while the scheduler goes on.
func (a *Autoscaler) Run(ctx context.Context) {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithName("autoscaler"))
	// Asked for only now, so that scheduling never waits for an informer that only planning needs.
	a.shared = sharedInformers(a.deps.Informers)
	a.deps.Informers.Start(ctx.Done())
	pause := wait.Backoff{Duration: time.Second, Factor: 2, Steps: 6, Cap: 30 * time.Second}.
		DelayWithReset(clock.RealClock{}, 5*time.Minute)
	for {
		l := &loop{Autoscaler: a, lastOrder: time.Now()}
		err := worker.Recover(ctx, func() error { return l.run(ctx) })
		a.freshness.Store(nil)
		if ctx.Err() != nil {
			return
		} else if err == nil {
			continue
		}
		klog.FromContext(ctx).Error(err, "The autoscaler failed and will start over")
		a.metrics.Restarted()
		if l.previous == nil && a.leads() {
			a.deps.Publish(hold.Snapshot{}) // Holds that nothing will update must not keep pods waiting.
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause()):
		}
	}
}

func sharedInformers(factory informers.SharedInformerFactory) []cache.SharedIndexInformer {
	core, storage := factory.Core().V1(), factory.Storage().V1()
	// These are only looked up in, but must start with the others.
	watch.SharedWorkloads(factory)
	shared := []cache.SharedIndexInformer{
		core.Namespaces().Informer(), core.Nodes().Informer(), core.Pods().Informer(),
		core.PersistentVolumes().Informer(), core.PersistentVolumeClaims().Informer(),
		storage.StorageClasses().Informer(), storage.CSINodes().Informer(), storage.CSIDrivers().Informer(),
		storage.CSIStorageCapacities().Informer(), storage.VolumeAttachments().Informer(),
		core.ResourceQuotas().Informer(), factory.Apps().V1().DaemonSets().Informer(), factory.Policy().V1().PodDisruptionBudgets().Informer(),
	}
	if utilfeature.DefaultFeatureGate.Enabled(features.DynamicResourceAllocation) {
		resource := factory.Resource().V1()
		shared = append(shared, resource.ResourceClaims().Informer(), resource.ResourceClaimTemplates().Informer(),
			resource.ResourceSlices().Informer(), resource.DeviceClasses().Informer())
	}
	if utilfeature.DefaultFeatureGate.Enabled(features.DRADeviceTaintRules) {
		shared = append(shared, factory.Resource().V1().DeviceTaintRules().Informer())
	}
	return shared
}
