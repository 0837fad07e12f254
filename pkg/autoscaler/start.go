package autoscaler

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/actuator"
	"headroom.dev/headroom/pkg/autoscaler/actuator/nodewriter"
	"headroom.dev/headroom/pkg/autoscaler/actuator/removal"
	"headroom.dev/headroom/pkg/autoscaler/report"
	"headroom.dev/headroom/pkg/autoscaler/store"
	"headroom.dev/headroom/pkg/autoscaler/watch"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/machineapi"
	"headroom.dev/headroom/pkg/planinput"
	"headroom.dev/headroom/pkg/planner"
	"headroom.dev/headroom/pkg/simulator"
)

// Each kind of work has its own client, so that a backlog of one never delays another.
const (
	statusQPS = 200
	bindQPS   = 200
	nodeQPS   = 100
	eventQPS  = 50
	watchQPS  = 100
	leaseQPS  = 10
	// historyQPS is for the namespaces' parts of the history.
	historyQPS = 20
	// A deletion cost takes a read and a write.
	deletionCostQPS = 20
)

// configName is the one name that either configuration object may have.
const configName = "default"

// start begins to fill the model. It writes nothing.
func (l *loop) start(ctx context.Context) error {
	status, err := l.access.client(l.access.workload, statusQPS)
	if err != nil {
		return err
	}
	namespace, err := l.access.namespace(ctx, status)
	if err != nil {
		return fmt.Errorf("finding the machine namespace: %w", err)
	}
	l.writer = store.NewWriter()
	l.clusterState = &clusterState{
		namespace: namespace, managedNamespace: l.access.managedNamespace(),
		binder: &nodewriter.Binder{}, // A standby has bound nothing.
		client: status, queue: watch.NewQueue(clock.RealClock{}, isDemand),
		input:   planinput.NewBuilder(machineapi.API{Namespace: namespace}, l.access.clusterAPI),
		records: store.NewGroups(status, l.writer), sets: store.NewSets(status, l.writer), quotas: newCapacityQuotas(status, l.writer),
	}
	l.input.Fleets.DiscoveryLabels = l.access.discoveryLabels()
	l.caches = watch.NewFreshness(l.longestLag, l.deps.Watches.End, l.queue.Wake)
	l.policy = &settingsSource{
		client: status, writer: l.writer, namespace: namespace, flagVerbosity: l.flagVerbosity,
		Discovery: l.access.options.autoDiscovery,
	}
	simulator, err := simulator.New(ctx, l.input.Model, l.deps.Profiles...)
	if err != nil {
		return fmt.Errorf("building the simulator: %w", err)
	}
	l.planner, l.waitTarget = planner.New(simulator), planinput.NewWaitTarget(l.input.Model)
	if err := l.startWatches(ctx); err != nil {
		return err
	}
	// A new handler is first given every pod, which is no work for a handover.
	if err := l.metrics.WatchBindings(ctx, l.deps.Informers, l.leads); err != nil {
		return err
	}
	return l.startSharedInformers(ctx)
}

// takeOver reads what the last leader has left, and starts all that writes.
func (l *loop) takeOver(ctx context.Context) error {
	if err := l.policy.Load(ctx); err != nil {
		return fmt.Errorf("reading the last limits: %w", err)
	}
	l.loadHandover(ctx)
	l.watchTheRest(ctx)
	if err := l.startEffects(ctx, l.client); err != nil {
		return err
	}
	if err := l.owners.OnSpecChange(ctx, l.changed); err != nil {
		return err
	}
	l.freshness.Store(l.caches)
	return nil
}

func (l *loop) startWatches(ctx context.Context) (err error) {
	if l.workload, err = watch.NewCluster(limited(l.access.workload, watchQPS), l.access.scheme, l.queue, l.caches); err != nil {
		return err
	}
	l.spawn(ctx, l.workload.Run)
	if l.management = l.workload; l.access.management != l.access.workload {
		if l.management, err = watch.NewCluster(limited(l.access.management, watchQPS), l.access.scheme, l.queue, l.caches); err != nil {
			return err
		}
		l.spawn(ctx, l.management.Run)
	}
	l.watchMachineKinds(ctx, func(kind nodegroup.Kind) bool { return kind.Kind == "Machine" })
	return nil
}

func (l *loop) watchTheRest(ctx context.Context) {
	l.watchMachineKinds(ctx, func(nodegroup.Kind) bool { return true })
	ours := []string{v1alpha1.GroupVersion.Version}
	l.workload.Watch(ctx,
		watch.Kind{GroupKind: v1alpha1.GroupVersion.WithKind("HeadroomConfig").GroupKind(), Versions: ours, Name: configName, Vital: true},
		watch.Kind{GroupKind: nodeGroupKind, Versions: ours},
		watch.Kind{GroupKind: setKind, Versions: ours},
		watch.Kind{GroupKind: v1alpha1.GroupVersion.WithKind("InstanceCatalog").GroupKind(), Versions: ours},
		watch.Kind{GroupKind: v1alpha1.GroupVersion.WithKind("NodeFleet").GroupKind(), Versions: ours},
		watch.Kind{GroupKind: stockKind, Versions: []string{config.StockKind.Version}, Name: configName},
		watch.Kind{GroupKind: quotaKind, Versions: []string{"v1beta1", "v1alpha1"}},
		watch.Kind{GroupKind: schema.GroupKind{Kind: "ConfigMap"}, Versions: []string{"v1"}, Namespace: l.namespace, Name: config.PrioritiesName},
		watch.Kind{GroupKind: schema.GroupKind{Kind: "LimitRange"}, Versions: []string{"v1"}},
		watch.Kind{GroupKind: schema.GroupKind{Group: schedulingv1.GroupName, Kind: "PriorityClass"}, Versions: []string{"v1"}},
		watch.Kind{GroupKind: schema.GroupKind{Group: nodev1.GroupName, Kind: "RuntimeClass"}, Versions: []string{"v1"}},
	)
}

func (l *loop) watchMachineKinds(ctx context.Context, wanted func(nodegroup.Kind) bool) {
	for _, kind := range lists.Filter((machineapi.API{}).Kinds(), wanted) {
		l.workload.Watch(ctx, machineKind(kind, l.namespace))
	}
	for _, kind := range lists.Filter(l.access.clusterAPI.Kinds(), wanted) {
		l.management.Watch(ctx, machineKind(kind, l.managedNamespace))
	}
}

// machineKind keeps the field managers of what has replicas, to name another writer of them.
func machineKind(kind nodegroup.Kind, namespace string) watch.Kind {
	return watch.Kind{GroupKind: kind.GroupKind, Versions: kind.Versions, Namespace: namespace, KeepManagers: kind.Kind != "Machine"}
}

func (l *loop) startEffects(ctx context.Context, status client.Client) error {
	leaseConfig := limited(l.access.workload, leaseQPS)
	leaseConfig.Timeout = requestTimeout
	leases, leaseErr := kubernetes.NewForConfig(leaseConfig)
	reviews, reviewErr := kubernetes.NewForConfig(limited(l.access.workload, eventQPS))
	eventClient, eventErr := kubernetes.NewForConfig(limited(l.access.workload, eventQPS))
	drains, drainErr := l.access.client(l.access.workload, nodeQPS)
	taints, taintErr := l.access.client(l.access.workload, nodeQPS)
	bindings, bindErr := l.access.client(l.access.workload, bindQPS)
	newNodes, newNodeErr := l.access.client(l.access.workload, bindQPS)
	costs, costErr := l.access.client(l.access.workload, deletionCostQPS)
	tenants, tenantErr := l.access.client(l.access.workload, historyQPS)
	growing, growErr := l.access.backends(l.namespace)
	shrinking, shrinkErr := l.access.backends(l.namespace)
	if err := errors.Join(leaseErr, reviewErr, eventErr, drainErr, taintErr, bindErr, newNodeErr, costErr, tenantErr, growErr, shrinkErr); err != nil {
		return err
	}
	recorder := report.StartRecorder(ctx, eventClient.CoreV1(), l.access.scheme)
	l.events, l.standing = recorder, report.NewWarnings(recorder)
	l.owners = watch.NewOwners(l.deps.Informers)
	l.workloads = cachedWorkloads(l.deps.Informers, l.owners)
	l.lease = newLeaseKeeper(leases.CoordinationV1(), l.namespace, l.queue.Wake)
	l.rivals = &rivalFinder{
		client: reviews, pods: l.deps.Informers.Core().V1().Pods().Lister(), namespace: l.namespace, notify: l.queue.Wake,
	}

	history := store.LoadHistory(ctx, store.HistoryDependencies{
		Client: status, Writer: l.writer, Namespaces: store.NewNamespaceLogs(tenants, clock.RealClock{}), Clock: clock.RealClock{},
		Namespace: l.namespace, Workloads: l.workloads,
	})
	l.reporter = report.New(report.Dependencies{
		History: history, Model: l.input.Model, Fleets: l.input.Fleets,
		Client: status, Writer: l.writer, Records: l.records, Events: recorder, Standing: l.standing,
		Metrics: l.metrics, Namespace: l.namespace, Acting: l.mayResize, RemoteClusterAPI: l.management != l.workload,
	})
	l.resizer = actuator.NewResizer(actuator.ResizerDependencies{
		Backends: growing, Records: l.records, Sets: l.sets, Model: l.input.Model, Reporter: l.reporter, Acting: l.mayResize, Changed: l.changed,
	})
	l.fleets = actuator.NewFleets(actuator.FleetDependencies{
		Fleets: l.input.Fleets, Model: l.input.Model, Backends: growing, Client: status, Writer: l.writer, Records: l.records, Events: recorder,
		Created: func(object client.Object) { l.apply(object, false) }, Acting: l.mayResize, Changed: l.changed,
	})
	acting := l.mayDisturb
	l.remover = removal.New(removal.Dependencies{
		Client: drains, Backends: shrinking, Records: l.records, Reporter: l.reporter, Acting: acting, Changed: l.changed,
		Pods: l.deps.Informers.Core().V1().Pods().Informer().GetIndexer(), Clock: clock.RealClock{},
		Workloads: l.workloads, Events: recorder,
	})
	l.preemptor = actuator.NewPreemptor(actuator.PreemptorDependencies{
		Client: drains, Events: recorder, Flush: l.sets.Flush, Acting: acting, Preempted: l.reporter.Preempted,
	})
	l.marks = nodewriter.NewKeeper(taints, recorder, l.records.Leaving, func(ctx context.Context, node *corev1.Node) (bool, error) {
		return removal.MachineDeleting(ctx, shrinking, node)
	})
	l.binder = nodewriter.NewBinder(nodewriter.BinderDependencies{
		Client: bindings, Nodes: newNodes, Events: recorder, Changed: l.changed, Clock: clock.RealClock{},
	})
	l.deletionCosts = actuator.NewDeletionCosts(costs)
	l.spawn(ctx, l.rivals.Run, history.Run, history.Namespaces.Run)
	l.spawn(ctx, l.binder.Run, l.writer.Run, l.lease.Run, l.remover.Run, l.preemptor.Run, l.marks.Run, l.deletionCosts.Run)
	return nil
}

// startSharedInformers returns once all their objects are in the queue.
func (l *loop) startSharedInformers(ctx context.Context) error {
	var checkers []cache.DoneChecker
	for _, informer := range l.shared {
		registration, err := informer.AddEventHandler(l.queue)
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { _ = informer.RemoveEventHandler(registration) }) // It fails only for a foreign registration.
		checkers = append(checkers, registration.HasSyncedChecker())
	}
	if !cache.WaitFor(ctx, "", checkers...) {
		return ctx.Err()
	}
	return l.workload.FollowShared(ctx, l.deps.Informers)
}

func (l *loop) spawn(ctx context.Context, runs ...func(context.Context)) {
	for _, run := range runs {
		l.background.Go(func() { run(ctx) })
	}
}
