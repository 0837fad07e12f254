package autoscaler

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"headroom.dev/headroom/pkg/autoscaler/actuator"
	"headroom.dev/headroom/pkg/autoscaler/actuator/nodewriter"
	"headroom.dev/headroom/pkg/autoscaler/actuator/removal"
	"headroom.dev/headroom/pkg/autoscaler/report"
	"headroom.dev/headroom/pkg/autoscaler/store"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planinput"
	"headroom.dev/headroom/pkg/planner"
	"headroom.dev/headroom/pkg/served"
	"headroom.dev/headroom/pkg/workload"
)

// loop is one run of the autoscaler. Nothing in it outlasts a failure.
type loop struct {
	*Autoscaler
	*clusterState
	planner    *planner.Planner
	waitTarget *planinput.WaitTarget
	writer     *store.Writer
	lease      *leaseKeeper
	rivals     *rivalFinder
	resizer    *actuator.Resizer
	fleets     *actuator.Fleets
	preemptor  *actuator.Preemptor
	remover    *removal.Remover
	marks      *nodewriter.Keeper
	reporter   *report.Reporter
	events     *report.Recorder
	standing   *report.Warnings
	workloads  workload.Objects
	// deletionCosts are the marks on pods.
	deletionCosts *actuator.DeletionCosts
	// stopSync is set while MachineAutoscalers are being synced.
	stopSync context.CancelFunc
	// background are the goroutines of the effects.
	background sync.WaitGroup

	previous *plan.Plan
	// handover is the last that was read or stored.
	handover plan.Handover
	active   activeState
	// dirty is set when something that a plan depends on has changed.
	dirty atomic.Bool
	// lastOrder seeds the Random expander, whose choice then stands until it has been acted on.
	lastOrder time.Time
	// wake is when time alone calls for the next pass, and nextHeartbeat for a heartbeat.
	wake, nextHeartbeat time.Time
}

// run returns nil to be started over at once.
func (l *loop) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer l.background.Wait()
	defer cancel()
	if err := l.start(ctx); err != nil {
		return err
	}
	l.standBy(ctx)
	if err := l.takeOver(ctx); err != nil {
		return err
	}
	for ctx.Err() == nil {
		incomplete := l.unlisted.stopsResizing()
		if l.observe(ctx) {
			l.dirty.Store(true)
		}
		if incomplete && !l.unlisted.stopsResizing() {
			return nil // Learned shapes, timers and finished consumers are read only by a run's first pass.
		}
		now := time.Now()
		ready := l.ready(ctx)
		if ready && (l.dirty.Swap(false) || !l.wake.IsZero() && !now.Before(l.wake)) {
			l.pass(ctx, now)
		}
		if !now.Before(l.nextHeartbeat) {
			if ready { // A loop that cannot plan must not look alive.
				l.heartbeat(now)
				l.storeHandover(now)
			}
			l.nextHeartbeat = now.Add(served.HeartbeatPeriod)
		}
		l.queue.Wait(ctx, plan.Earliest(l.wake, l.nextHeartbeat), time.Since(now))
	}
	return ctx.Err()
}

// pass plans once, and carries out and reports the plan.
func (l *loop) pass(ctx context.Context, now time.Time) {
	pass, observed := l.gatherInput(ctx, now)
	l.makePlan(ctx, pass)
	l.act(ctx, pass, observed)
	l.report(pass)
	if pass.Acting() {
		l.binder.Sync(l.input.Model, pass.Plan) // Last, since it changes the model.
	}

	l.wake = plan.Earliest(plan.Earliest(pass.Plan.Wake, pass.Built.Wake), l.resizer.Wake(pass))
	l.demandSince = time.Time{}
	l.wake = plan.Earliest(l.wake, planinput.NextForecast(&pass.Input))
	l.metrics.Took(time.Since(now))
	klog.FromContext(ctx).V(4).Info("Planned",
		"took", time.Since(now), "scaleUps", pass.Plan.ScaleUps, "removals", len(pass.Plan.Removals), "wake", l.wake)
}

// gatherInput also returns the groups as the watches show them, without what their records add.
func (l *loop) gatherInput(ctx context.Context, now time.Time) (pass *report.Pass, observed []*nodegroup.Group) {
	l.binder.Revert(l.input.Model)
	pass = l.buildInput(ctx, now)
	if pass.Acting() {
		// Failures come first, so that this very plan moves their demand to another group.
		l.resizer.Review(ctx, pass)
	} else if l.active.shouldUndo() {
		l.resizer.UndoStrayMarks(pass)
	}
	observed = pass.Input.Groups
	l.applyRecords(pass)
	l.addRoom(pass)
	l.fleets.Offer(pass)
	return pass, observed
}

// makePlan gives the scheduler the plan's holds before any promise that rests on them is stored.
func (l *loop) makePlan(ctx context.Context, pass *report.Pass) {
	pass.Plan = l.planner.Plan(ctx, pass.Input)
	l.concludeRoom(pass)
	actuator.WithdrawFleets(pass)
	l.deps.Publish(l.snapshot(pass))
	l.previous, l.finished = pass.Plan, nil
	for _, set := range pass.Plan.Sets {
		l.sets.Update(set)
	}
}

// act orders machines at once, and hands the rest of a plan to the effects.
func (l *loop) act(ctx context.Context, pass *report.Pass, observed []*nodegroup.Group) {
	if pass.Acting() {
		l.fleets.Create(ctx, pass)
		l.resizer.Grow(ctx, pass, l.demandSince)
		if len(pass.Grown) > 0 {
			l.lastOrder = pass.Input.Now
		}
		l.resizer.Shrink(pass)
		l.quotas.Report(l.input.Model.Nodes())
	}
	complete := l.allSynced && len(l.stale) == 0
	l.reporter.Decisions(ctx, pass, complete && len(l.unlisted) == 0)
	l.updateMarks(pass) // First, so that it knows of a dying node before that node's removal is dropped.
	l.updateRemovals(pass, observed)
	l.preemptor.Sync(pass.Plan.Preemptions)
	l.fleets.Tend(pass, complete)
}

// report brings status, events and metrics up to date.
func (l *loop) report(pass *report.Pass) {
	l.reporter.Pass(pass)
	l.policy.Report(l.standing, pass.Active)
	l.standing.EndPass()
	l.prune(pass)
}

// ready reports whether enough is known to plan: every cache has synced, and the Lease has answered.
func (l *loop) ready(ctx context.Context) bool {
	next := activeState{}
	if l.vitalSynced {
		next = l.nextState()
	}
	if next != l.active {
		l.active, l.nextHeartbeat = next, time.Time{}
		l.syncMachineAutoscalers(ctx)
		l.dirty.Store(true)
	}
	if next == (activeState{}) {
		l.remover.Show(nil)
		l.wake = time.Time{}
	}
	return next != activeState{}
}

// heartbeat shows that the loop is alive, and whether it is well.
func (l *loop) heartbeat(now time.Time) {
	l.reporter.Heartbeat(now)
	trouble := l.active.reason
	if trouble == reasonActing {
		trouble = ""
	}
	l.writer.Put("Lease/heartbeat", func(ctx context.Context) error {
		return served.SchedulerHeartbeat.Renew(ctx, l.lease.leases, now, trouble)
	})
}

// changed has a pass run soon. It is safe for concurrent use.
func (l *loop) changed() {
	l.dirty.Store(true)
	l.queue.Wake()
}
