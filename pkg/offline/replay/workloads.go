package replay

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/demand"
	"headroom.dev/headroom/pkg/offline/world"
)

// mostRescales bounds how often pause pods are resized at one instant.
const mostRescales = 50

// played is a traced workload in one scenario. Its samples are those still to come.
type played struct {
	traced
	*world.Workload
	// current is its object with the replicas that it has now.
	current  client.Object
	revision string
	requests framework.Resource
	// arrivals are its latest new pods, oldest first.
	arrivals []*demand.Arrival
}

// waiter is a new pod that has yet to run.
type waiter struct {
	// measured is false during the warm-up, and arrival is nil if no policy reads it.
	measured bool
	arrival  *demand.Arrival
}

func (w *scenario) play(t traced) {
	wl := &played{
		traced: t, current: t.object, requests: cluster.NewClass(t.replica, false).Requests,
		Workload: &world.Workload{Pattern: t.replica, Placeholder: t.placeholders != nil, Pace: paceOf(t.object)},
	}
	w.world.Add(wl.Workload)
	w.playedAs[wl.Workload] = wl
	if wl.Placeholder {
		w.placeholders = append(w.placeholders, wl)
	} else {
		w.workloads = append(w.workloads, wl)
	}
}

// paceOf gives a Deployment its own strategy, and has any other workload replace one pod at a time.
func paceOf(object client.Object) func(int) (surge, unavailable int) {
	return func(replicas int) (int, int) {
		d, ok := object.(*appsv1.Deployment)
		if ok && d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
			return 0, replicas
		}
		if !ok || d.Spec.Strategy.RollingUpdate == nil {
			return 0, 1
		}
		rolling := d.Spec.Strategy.RollingUpdate
		// Both were validated when they were read.
		surge, unavailable, _ := deploymentutil.ResolveFenceposts(rolling.MaxSurge, rolling.MaxUnavailable, int32(replicas))
		return int(surge), int(unavailable)
	}
}

// follow has a workload do what a sample says.
func (w *scenario) follow(wl *played, sample Sample) {
	if sample.Runs > 0 {
		w.world.Run(wl.Workload, int(sample.Replicas), sample.Runs)
		return
	}
	if sample.Revision != wl.revision && len(wl.Pods) > 0 {
		w.world.RollOut(wl.Workload)
	}
	wl.revision, wl.current = sample.Revision, withReplicas(wl.object, sample.Replicas)
	w.snapshot.Objects.Add(wl.current) // The planner asks which workloads have a single replica.
	w.world.Scale(wl.Workload, int(sample.Replicas))
}

// withReplicas returns a copy that shares all else.
func withReplicas(workload client.Object, replicas int32) client.Object {
	switch o := workload.(type) {
	case *appsv1.Deployment:
		o = new(*o)
		o.Spec.Replicas = &replicas
		return o
	case *appsv1.ReplicaSet:
		o = new(*o)
		o.Spec.Replicas = &replicas
		return o
	case *appsv1.StatefulSet:
		o = new(*o)
		o.Spec.Replicas = &replicas
		return o
	case *corev1.ReplicationController:
		o = new(*o)
		o.Spec.Replicas = &replicas
		return o
	case *batchv1.Job:
		o = new(*o)
		o.Spec.Parallelism = &replicas
		return o
	}
	return workload
}

// scalePlaceholders gives each Deployment of pause pods its size on the present nodes, and reports whether one changed.
func (w *scenario) scalePlaceholders() (changed bool) {
	for _, wl := range w.placeholders {
		var nodes []*corev1.Node
		for _, node := range w.Model.Nodes() {
			nodes = append(nodes, node.Object())
		}
		replicas := min(wl.placeholders(nodes), MaxReplicas)
		changed = changed || replicas != len(wl.Pods)
		w.world.Scale(wl.Workload, replicas)
	}
	return changed
}

func (w *scenario) created(p *world.Pod) {
	if p.Workload.Placeholder || w.world.Instant {
		return
	}
	wl := w.playedAs[p.Workload]
	waiter := waiter{measured: w.counting() && !wl.mayWait}
	if len(w.policies) > 0 {
		waiter.arrival = &demand.Arrival{Created: w.Input.Now, Refused: true}
		wl.arrivals = append(wl.arrivals, waiter.arrival)
	}
	w.waiting[p] = waiter
}

func (w *scenario) stopWaiting(p *world.Pod, ran bool) {
	waiter := w.waiting[p]
	delete(w.waiting, p)
	if waiter.arrival != nil && ran {
		waiter.arrival.Bound = w.Input.Now
	}
	if !waiter.measured {
		return
	}
	w.result.recordWait(w.Input.Now.Sub(p.CreationTimestamp.Time))
	if !ran {
		w.result.NeverRan++
	}
}

// arrivals is demand.Input's.
func (w *scenario) arrivals(namespace string, selector labels.Selector) (found []demand.Arrival) {
	for _, wl := range w.workloads {
		for len(wl.arrivals) > 0 && w.Input.Now.Sub(wl.arrivals[0].Created) > demand.ArrivalsKept {
			wl.arrivals = wl.arrivals[1:]
		}
		if wl.replica.Namespace == namespace && selector.Matches(labels.Set(wl.replica.Labels)) {
			for _, arrival := range wl.arrivals {
				found = append(found, *arrival)
			}
		}
	}
	return found
}
