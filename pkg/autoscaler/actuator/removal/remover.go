// Package removal takes machines out of their groups. Each removal is a state machine whose step
// lives in the group's NodeGroup and is stored before it is carried out. Every step can be repeated,
// so the process may stop after any write.
package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	eventrecord "k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/store"
	"headroom.dev/headroom/pkg/autoscaler/worker"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/workload"
)

const (
	// groupsAtOnce and nodesAtOnce bound the requests in flight, not the drains under way.
	groupsAtOnce = 8
	nodesAtOnce  = 8
	poll         = time.Second
	syncTimeout  = time.Minute
)

// View is what the latest pass knows. Nothing in it changes once it is handed over.
type View struct {
	// Abandon is why Headroom no longer acts. Every removal is then rolled back.
	Abandon  string
	Settings config.Settings
	// Groups are as the watches show them, without what record.Apply infers from the removals themselves.
	Groups map[nodegroup.ID]*nodegroup.Group
	Drains map[string]plan.Drain
	// Seen are the pods that the plan found on the drains' nodes. It has no room for any other.
	Seen sets.Set[types.UID]
	// Destinations are the nodes that the drains' pods are to move to.
	Destinations map[string]*Destination
	PDBs         []*policyv1.PodDisruptionBudget
	// Sources are the objects that Settings come from.
	Sources []Source
	// Postponed is the plan's.
	Postponed sets.Set[types.UID]
	// Overdue is the plan's too.
	Overdue sets.Set[string]
	// NoScaleDown pauses evictions.
	NoScaleDown *nodegroup.Block
	// Blocker returns why a pod may not be evicted, or "".
	Blocker func(*corev1.Pod, plan.Cause) string
}

// Reporter hears of progress. It is called from many goroutines.
type Reporter interface {
	Closed(node *corev1.Node)
	Evicted(pod *corev1.Pod, err error)
	// Removed and RolledBack get a nil group if it no longer exists.
	Removed(group *nodegroup.Group, removal v1alpha1.Removal)
	RolledBack(group *nodegroup.Group, removal v1alpha1.Removal)
}

// Dependencies are what a Remover works with.
type Dependencies struct {
	// Client reads nodes and pods from the API server, never from a cache.
	Client   client.Client
	Backends nodegroup.Backends
	Records  *store.Groups
	// Pods is a cache of all pods, indexed by namespace.
	Pods cache.Indexer
	// Workloads and Events are for replicas, surges and Jobs.
	Workloads workload.Objects
	Events    eventrecord.EventRecorder
	// Acting is asked before each step that cannot be undone.
	Acting   func() bool
	Reporter Reporter
	Clock    clock.PassiveClock
	// Changed is called when a removal takes a step that the planner should know of.
	Changed func()
}

// Remover carries out the removals that are recorded.
type Remover struct {
	Dependencies
	queue   worker.Queue[nodegroup.ID]
	view    atomic.Pointer[View]
	pacer   evictionPacer
	retries jobRetries
}

// New returns a Remover that waits for its first View.
func New(deps Dependencies) *Remover {
	return &Remover{
		Dependencies: deps,
		queue:        worker.NewQueue[nodegroup.ID](poll),
		pacer:        evictionPacer{pods: deps.Pods, replicas: deps.Workloads.Replicas},
	}
}

// Begin records a removal, unless the machine has one or the group has too many.
func Begin(status *v1alpha1.NodeGroupStatus, removal v1alpha1.Removal, now time.Time) bool {
	if Find(status, removal.Machine) != nil || len(status.Removals) >= v1alpha1.MaxRemovals {
		return false
	}
	if removal.Step == "" {
		removal.Step = v1alpha1.StepTainting
		if removal.Node == "" {
			removal.Step = v1alpha1.StepMarking
		}
		record.Supersede(status)
	}
	removal.Since = metav1.NewMicroTime(now)
	status.Removals = append(status.Removals, removal)
	return true
}

// Find returns a machine's removal, or nil.
func Find(status *v1alpha1.NodeGroupStatus, machine string) *v1alpha1.Removal {
	if i := slices.IndexFunc(status.Removals, func(r v1alpha1.Removal) bool { return r.Machine == machine }); i >= 0 {
		return &status.Removals[i]
	}
	return nil
}

// Show hands over the latest View. With nil, removals stand still until the next one.
func (r *Remover) Show(view *View) {
	r.view.Store(view)
	for _, object := range r.Records.List() {
		if len(object.Status.Removals) > 0 {
			// Passes can follow each other closely, and each sync reads from the API server.
			r.queue.AddAfter(nodegroup.ID(object.Spec.Group), poll/4)
		}
	}
}

// Run works until the context ends.
func (r *Remover) Run(ctx context.Context) {
	var reviewing sync.WaitGroup
	defer reviewing.Wait()
	reviewing.Go(func() { wait.UntilWithContext(ctx, r.reviewSurges, surgeReview) })
	r.queue.Run(ctx, groupsAtOnce, "A removal will be retried", func(ctx context.Context, id nodegroup.ID) error {
		err := r.Advance(ctx, id)
		if object := r.Records.Get(id); object != nil && len(object.Status.Removals) > 0 {
			r.queue.AddAfter(id, poll)
		}
		return err
	})
}

// Advance takes a group's removals as far as they can go without waiting.
func (r *Remover) Advance(ctx context.Context, id nodegroup.ID) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	for {
		view, object := r.view.Load(), r.Records.Get(id)
		if view == nil || object == nil || len(object.Status.Removals) == 0 {
			return nil
		}
		// A rollback does not wait to be stored, since the NodeGroup CRD may be what has gone. Whoever
		// reads the older step finds the marks missing, and rolls back too.
		if err := r.Records.Flush(ctx, id); err != nil && view.Abandon == "" {
			return fmt.Errorf("storing the next steps: %w", err)
		}
		ref := record.Ref(object)
		s := &groupSync{Remover: r, View: view, id: id, ref: ref, group: view.Groups[id], backend: r.Backends.For(ref)}
		s.budgets = sync.OnceValue(func() workload.PDBIndex { return workload.NewPDBIndex(view.PDBs) })
		err := s.run(ctx, object.Status.Removals)
		if s.stepped.Load() {
			r.Changed()
		}
		if err != nil || !s.stepped.Load() {
			return err
		}
	}
}

// groupSync is one round of work on one group's removals.
type groupSync struct {
	*Remover
	*View
	id      nodegroup.ID
	ref     nodegroup.Ref
	backend nodegroup.Backend
	// group is nil once it is no longer autoscaled.
	group *nodegroup.Group
	live  *nodegroup.Live
	// orphans are the removals' machines that live lacks. One that does not exist is nil.
	orphans map[string]*nodegroup.LiveMachine
	// decrementErr is why the decrement would be refused. No node is closed or drained only to stay.
	decrementErr error
	// budgets is built only if a pod is to be evicted.
	budgets func() workload.PDBIndex
	// checked has a function for each destination that was read, which returns what is wrong with it.
	checked sync.Map
	stepped atomic.Bool
}

func (s *groupSync) run(ctx context.Context, removals []v1alpha1.Removal) error {
	if err := s.readGroup(ctx, removals); err != nil {
		return err
	}
	s.decrementErr = s.canRemove(removals)
	err := each(ctx, removals, func(r v1alpha1.Removal) error { return s.step(ctx, r) })
	if s.stepped.Load() {
		return err
	}
	return errors.Join(err, s.decrement(ctx, removals))
}

// each runs work for all removals, a few at a time.
func each(ctx context.Context, removals []v1alpha1.Removal, work func(v1alpha1.Removal) error) error {
	errs := make([]error, len(removals))
	workqueue.ParallelizeUntil(ctx, nodesAtOnce, len(removals), func(i int) {
		errs[i] = worker.Recover(ctx, func() error { return work(removals[i]) })
	})
	return errors.Join(errors.Join(errs...), ctx.Err())
}

func (s *groupSync) edit(machine string, edit func(*v1alpha1.Removal)) {
	s.Records.Update(s.id, func(status *v1alpha1.NodeGroupStatus) {
		if removal := Find(status, machine); removal != nil {
			edit(removal)
		}
	})
}

func (s *groupSync) setStep(r v1alpha1.Removal, step v1alpha1.RemovalStep) {
	s.edit(r.Machine, func(stored *v1alpha1.Removal) {
		stored.Step, stored.Since = step, metav1.NewMicroTime(s.Clock.Now())
		stored.Generation, stored.Message = r.Generation, r.Message
	})
	s.stepped.Store(true)
}

// cancel rolls a removal back because the cluster has changed.
func (s *groupSync) cancel(r v1alpha1.Removal, why string) {
	r.Message = record.Clip(why)
	s.setStep(r, v1alpha1.StepRollingBack)
}

// fail rolls a removal back because it did not work. A scale-down starts the cooldown after a
// failure. Others do not: they are tried again so soon that the cooldown would never end.
func (s *groupSync) fail(r v1alpha1.Removal, why string) {
	if record.Planned(r) {
		s.Records.Update(s.id, func(status *v1alpha1.NodeGroupStatus) {
			status.LastFailedRemoval = new(metav1.NewTime(s.Clock.Now()))
			if plan.Cause(r.Cause).Renews() {
				if status.FailedRenewals == nil {
					status.FailedRenewals = map[string]metav1.Time{}
				}
				status.FailedRenewals[r.Node] = *status.LastFailedRemoval
			}
		})
	}
	s.cancel(r, why)
}

func (s *groupSync) drop(r v1alpha1.Removal, deleted bool) {
	s.Records.Update(s.id, func(status *v1alpha1.NodeGroupStatus) {
		status.Removals = slices.DeleteFunc(status.Removals, func(other v1alpha1.Removal) bool { return other.Machine == r.Machine })
		if deleted && record.Planned(r) {
			status.LastDelete = new(metav1.NewTime(s.Clock.Now()))
		}
	})
	s.stepped.Store(true)
}

func (s *groupSync) age(r v1alpha1.Removal) time.Duration { return s.Clock.Since(r.Since.Time) }
