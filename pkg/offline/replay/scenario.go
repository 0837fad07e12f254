package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/offline/text"
	"headroom.dev/headroom/pkg/offline/whatif"
	"headroom.dev/headroom/pkg/offline/world"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planinput"
)

// scenario is the cluster under one policy.
type scenario struct {
	// reading is held while the scenario runs, but for a moment between its steps.
	reading sync.Locker
	*whatif.Pass
	world    *world.World
	snapshot *whatif.Snapshot
	trace    *Trace
	result   *Result
	// countFrom ends the warm-up. Nothing counts while the world settles on the first sample, either.
	countFrom time.Time
	// mostWaits ends the run with errMissed.
	mostWaits int
	// capped is true if maxCostPercent has kept room down since the warm-up.
	capped bool

	workloads, placeholders []*played
	playedAs                map[*world.Workload]*played
	// waiting has the new pods that have yet to run.
	waiting map[*world.Pod]waiter

	// declared are the objects that the resolver reads and that the replay does not change.
	declared          []runtime.Object
	policies          []*v1alpha1.BufferPolicy
	buffered, quotaed bool
}

func newScenario(ctx context.Context, s *whatif.Snapshot, workloads []traced, opts Options) (*scenario, error) {
	pass, err := s.Prepare(ctx)
	if err != nil {
		return nil, err
	}
	if len(pass.Input.Groups) == 0 && !pass.Fleets.Any() {
		return nil, errors.New("a replay needs a node group in the files")
	}
	if err := setBootTimes(pass.Input.Groups, opts.BootTimes); err != nil {
		return nil, err
	}
	w := &scenario{
		Pass: pass, world: pass.World(), snapshot: s, trace: opts.Trace, result: &Result{timeline: make([]point, timelinePoints)},
		countFrom: opts.Trace.Start.Add(opts.WarmUp), mostWaits: math.MaxInt, waiting: map[*world.Pod]waiter{},
		playedAs: map[*world.Workload]*played{},
	}
	w.world.FleetBootTime, w.world.BeforePlan = fleetBootTime(pass.Input.Groups, opts.BootTimes), w.resolve
	w.world.Observer = world.Observer{Created: w.created, Bound: func(p *world.Pod) { w.stopWaiting(p, true) }, Deleted: func(p *world.Pod) { w.stopWaiting(p, false) }}
	w.forgetTimers()
	w.WaitTarget.Object = nil // Its history is from after the trace began.
	for _, t := range workloads {
		w.play(t)
	}
	for _, obj := range manifest.All[client.Object](s.Objects) {
		w.adopt(obj, slices.ContainsFunc(workloads, func(t traced) bool { return manifest.KeyOf(t.object) == manifest.KeyOf(obj) }))
	}
	s.Arrivals = w.arrivals
	resolved := s.Resolve(ctx, w.demandObjects())
	for _, skipped := range resolved.Skipped {
		err := fmt.Errorf("%s %s/%s cannot be replayed: %s", skipped.Kind, skipped.Namespace, skipped.Name, skipped.Message)
		// With nothing left, the result would be that of no buffer under another name.
		if len(resolved.Sets) == 0 {
			return nil, err
		}
		s.Warn(err.Error())
	}
	return w, nil
}

// fleetBootTime is the time given for all groups, or else that of the slowest, so that a fleet gains nothing by it.
func fleetBootTime(groups []*nodegroup.Group, given map[string]time.Duration) (slowest time.Duration) {
	for _, g := range groups {
		slowest = max(slowest, g.BootTime)
	}
	return cmp.Or(given[""], slowest, defaultBootTime)
}

// forgetTimers drops every timer and cooldown, which are from another time than the trace's.
func (w *scenario) forgetTimers() {
	w.Input.Leaving, w.Input.UnneededSince, w.Input.LastDelete, w.Input.LastFailure = nil, nil, time.Time{}, time.Time{}
	w.Input.NoScaleUp, w.Input.NoScaleDown, w.Input.Handover = nil, nil, plan.Handover{}
	for _, g := range w.Input.Groups {
		if g.LastScaleUp, g.NoScaleDown = (time.Time{}), nil; g.Template != nil && !g.Retired() {
			g.NoScaleUp = nil
		}
	}
}

func (w *scenario) adopt(obj client.Object, traced bool) {
	switch o := obj.(type) {
	case *corev1.Pod:
		if o.DeletionTimestamp != nil {
			w.Model.Delete(o)
		}
	case *v1alpha1.BufferPolicy:
		fresh := *o
		fresh.Status = v1alpha1.BufferPolicyStatus{}
		w.policies = append(w.policies, &fresh)
	case *corev1.ResourceQuota:
		// With no usage on record, the resolver counts the pods.
		fresh := *o
		fresh.Status.Used = nil
		w.declared, w.quotaed = append(w.declared, &fresh), true
	case *corev1.Node:
	default:
		if w.buffered = w.buffered || isBuffer(obj); !traced && manifest.KeyOf(obj).Kind != "Machine" {
			w.declared = append(w.declared, obj)
		}
	}
}

func (w *scenario) run(ctx context.Context, progress func(done float64)) error {
	w.reading.Lock()
	defer w.reading.Unlock()
	// The trace meets a cluster that has settled on its first sample.
	w.world.Instant, w.Input.TimersElapsed = true, true
	w.world.Reorder(func(state nodegroup.MachineState) bool { return state != nodegroup.Running })
	for _, node := range slices.Clone(w.Model.Nodes()) {
		// Its drain is forgotten, so nothing else would ever remove it.
		if nodestate.Closed(node.Object()) {
			w.world.Remove(node.Name)
		}
	}
	whatif.CountBudgets(w.Input.PDBs, w.pods())
	w.step(ctx)
	// There is no plan if either has ended the first step.
	if err := cmp.Or(ctx.Err(), w.world.CheckSize()); err != nil {
		return err
	}
	if err := w.WaitTarget.SeedError(); err != nil {
		return fmt.Errorf("%s: spec.waitTarget.seed: %w", w.result.Policy, err)
	}
	w.warnOfStuckPods()
	w.world.Instant, w.Input.TimersElapsed = false, false
	w.forgetTimers()
	w.world.Replan()

	span := float64(w.trace.End.Sub(w.trace.Start))
	share := func(t time.Time) float64 { return float64(t.Sub(w.trace.Start)) / span }
	for w.step(ctx); w.Input.Now.Before(w.trace.End) && w.result.Waited <= w.mostWaits; w.step(ctx) {
		if err := cmp.Or(ctx.Err(), w.world.CheckSize()); err != nil {
			return err
		}
		now, next := w.Input.Now, w.next()
		level := point{waiting: len(w.waiting), nodes: w.world.Nodes()}
		if w.counting() {
			w.charge(next.Sub(now).Hours())
			w.capped = w.capped || w.WaitTarget.Capped()
		}
		for _, wl := range w.workloads {
			level.replicas += len(wl.Pods)
		}
		w.result.recordLevel(share(now), share(next), level)
		w.Input.Now, w.snapshot.Now = next, next
		w.reading.Unlock()
		progress(share(now))
		w.reading.Lock()
	}
	for p := range w.waiting {
		w.stopWaiting(p, false)
	}
	if w.result.Waited > w.mostWaits {
		return errMissed
	}
	w.result.summarize()
	progress(1)
	return nil
}

// counting reports whether what happens now is in the figures.
func (w *scenario) counting() bool { return !w.world.Instant && !w.Input.Now.Before(w.countFrom) }

// step plays one instant.
func (w *scenario) step(ctx context.Context) {
	evictions, machines := w.world.Evictions, w.world.Machines
	for _, wl := range w.workloads {
		for ; len(wl.samples) > 0 && !wl.samples[0].At.After(w.Input.Now); wl.samples = wl.samples[1:] {
			w.follow(wl, wl.samples[0])
		}
	}
	w.scalePlaceholders()
	w.world.Step(ctx)
	// Their number may follow that of the nodes, which follows theirs.
	for rounds := 0; rounds < mostRescales && w.scalePlaceholders(); rounds++ {
		w.world.Step(ctx)
	}
	if w.counting() {
		w.result.Evictions += w.world.Evictions - evictions
		w.result.Machines += w.world.Machines - machines
	}
}

// charge adds the machines as they are to the figures, for so many hours.
func (w *scenario) charge(hours float64) {
	paused := map[string][2]int64{}
	for _, wl := range w.placeholders {
		for _, p := range wl.Pods {
			sum := paused[p.Spec.NodeName]
			paused[p.Spec.NodeName] = [2]int64{sum[0] + wl.requests.MilliCPU, sum[1] + wl.requests.Memory}
		}
	}
	idle := float64(w.world.Nodes())
	for _, g := range w.Input.Groups {
		w.result.recordMachines(g, hours)
		for i := range g.Machines {
			if node := w.Model.Node(g.Machines[i].Node); node != nil {
				has, used, daemons := node.Info().Allocatable, node.Workload(), node.Daemons()
				idle -= min(1, max(
					float64(used.MilliCPU-paused[node.Name][0])/float64(max(has.MilliCPU-daemons.MilliCPU, 1)),
					float64(used.Memory-paused[node.Name][1])/float64(max(has.Memory-daemons.Memory, 1))))
			}
		}
	}
	w.result.NodeHours += float64(w.world.Nodes()) * hours
	for i := range w.Input.Previous.Demand {
		w.result.RoomCost += w.Input.Previous.Demand[i].Cost * hours
	}
	w.result.IdleNodeHours += idle * hours
	total, unused := w.world.Bill()
	w.result.Cost += total * hours
	w.result.UnusedCommitments += unused * hours
}

// warnOfStuckPods tells of the first sample's pods that found no room, since no figure counts them.
func (w *scenario) warnOfStuckPods() {
	for _, d := range w.Input.Previous.Demand {
		if d.Set != nil || d.Unplaced == 0 || len(d.Pods) == 0 {
			continue
		}
		for _, wl := range slices.Concat(w.workloads, w.placeholders) {
			if slices.ContainsFunc(wl.Pods, func(p *world.Pod) bool { return p.UID == d.Pods[0].UID }) {
				w.snapshot.Warn(fmt.Sprintf("%s of %s found no room at the start of the trace: %s", text.Count(d.Unplaced, "pod"), manifest.KeyOf(wl.object), d.Message))
			}
		}
	}
}

// next is the first time after now at which anything happens.
func (w *scenario) next() time.Time {
	next := plan.Earliest(w.trace.End, w.world.Next())
	if w.countFrom.After(w.Input.Now) {
		next = plan.Earliest(next, w.countFrom)
	}
	for _, wl := range w.workloads {
		if len(wl.samples) > 0 {
			next = plan.Earliest(next, wl.samples[0].At)
		}
	}
	return next
}

// resolve stands in for the controller.
func (w *scenario) resolve(ctx context.Context) time.Time {
	next := planinput.NextForecast(&w.Input)
	if !w.buffered {
		return next
	}
	resolved := w.snapshot.Resolve(ctx, w.demandObjects())
	w.Input.Sets, w.policies = resolved.Sets, resolved.Policies
	return plan.Earliest(next, resolved.Next)
}

func (w *scenario) demandObjects() []runtime.Object {
	objects := slices.Clone(w.declared)
	for _, wl := range w.workloads {
		objects = append(objects, wl.current)
	}
	for _, policy := range w.policies {
		objects = append(objects, policy)
	}
	for _, set := range w.Input.Sets {
		objects = append(objects, set)
	}
	if w.quotaed {
		for _, pod := range w.pods() {
			objects = append(objects, pod)
		}
	}
	return objects
}

// pods returns all that have not ended, but for those of DaemonSets.
func (w *scenario) pods() (pods []*corev1.Pod) {
	for _, namespace := range w.Model.Namespaces() {
		for pod := range w.Model.PodsIn(namespace) {
			if pod.Movable {
				pods = append(pods, pod.Pod)
			}
		}
	}
	return pods
}
