package autoscaler

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	nodeutil "k8s.io/kubernetes/pkg/util/node"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/actuator/nodewriter"
	"headroom.dev/headroom/pkg/autoscaler/actuator/removal"
	"headroom.dev/headroom/pkg/autoscaler/report"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner"
	"headroom.dev/headroom/pkg/planner/steer"
)

// buildInput collects a pass's input, but for what the NodeGroups remember.
func (l *loop) buildInput(ctx context.Context, now time.Time) *report.Pass {
	if l.previous == nil {
		l.recoverFinished(ctx)
	}
	in := plan.Input{
		Now: now, Settings: l.policy.Settings, Sets: l.sets.List(), Quotas: l.quotas.List(), Finished: l.finished, Owners: l.owners,
		Replica: l.workloads.Describe, Previous: l.previous, Handover: l.handover,
		Seed: uint64(l.lastOrder.UnixNano()), Yield: l.yieldToDemand(),
	}
	built := l.input.Build(&in, l.records.List())
	l.stale.restrict(&in)
	l.unlisted.restrict(&in)
	l.resizer.CatchUp(built.Groups)
	if l.workload.Serves(nodeGroupKind) {
		for _, group := range built.Groups {
			l.records.Ensure(group.ID, group.Ref.APIVersion)
		}
	}
	return &report.Pass{Built: built, Active: l.active.condition(), Input: in}
}

// scaleDownShare is the time that scale-down has in every pass, however much demand there is.
const scaleDownShare = 25 * time.Millisecond

// yieldToDemand returns one pass's plan.Input.Yield.
func (l *loop) yieldToDemand() func(growing bool) bool {
	began := sync.OnceValue(time.Now)
	return func(growing bool) bool {
		return time.Since(began()) >= scaleDownShare && (growing || l.queue.HasDemand())
	}
}

// applyRecords adds what the NodeGroups remember to a pass's input.
func (l *loop) applyRecords(pass *report.Pass) {
	record.Apply(&pass.Input, l.records.List())
	pass.Built.Groups = pass.Input.Groups
	if l.previous != nil {
		pass.Input.UnneededSince = l.previous.UnneededSince // The stored timers are bounded and rounded.
	}
}

// snapshot is what a pass asks of the scheduler.
func (l *loop) snapshot(pass *report.Pass) hold.Snapshot {
	unneeded := sets.KeySet(pass.Plan.UnneededSince).Insert(pass.Plan.Memory.Unneeded...)
	for _, leaving := range pass.Input.Leaving {
		unneeded.Insert(leaving.Node)
	}
	for _, removal := range pass.Plan.Removals {
		unneeded.Insert(removal.Node)
	}
	if len(pass.Plan.Postponed) > 0 {
		unneeded.Insert(pass.Plan.Avoided...) // Else packing would outweigh the taints.
	}
	nodes := l.input.Model.Nodes()
	arrived := make(sets.Set[string], len(nodes))
	for _, node := range nodes {
		if nodeutil.IsNodeReady(node.Object()) {
			arrived.Insert(node.Object().Name)
		}
	}
	for _, machine := range allMachines(pass) {
		if machine.State == nodegroup.Booting {
			arrived.Delete(machine.Node)
		}
	}
	return hold.Snapshot{
		Sets: pass.Plan.Sets, Holds: pass.Plan.Holds, Moves: pass.Plan.Moves, Exclusive: pass.Plan.Exclusive,
		Unneeded: unneeded, Arrived: arrived, TopOwner: l.owners.Top, MaxPriority: new(pass.Input.Settings.MaxHoldPriority),
		Gangs: hold.NewGangs(pass.Plan.Sets, pass.Input.Settings.ExpendableBelow), Stranded: stranded(pass),
	}
}

// stranded is hold.Snapshot's.
func stranded(pass *report.Pass) sets.Set[types.UID] {
	if !pass.Acting() {
		return nil
	}
	pods := sets.Set[types.UID]{}
	for i := range pass.Plan.Demand {
		if d := &pass.Plan.Demand[i]; d.Set == nil && d.Reason != v1alpha1.ReasonDelayed {
			for _, pod := range d.Pods[d.Ready+d.Upcoming:] {
				pods.Insert(pod.UID)
			}
		}
	}
	return pods
}

// updateRemovals tells the removals under way what this pass found. observed are the groups before applyRecords.
func (l *loop) updateRemovals(pass *report.Pass, observed []*nodegroup.Group) {
	// Blocker is called later, from other goroutines, and needs none of the plan's own input.
	rules := plan.Input{Settings: pass.Input.Settings, PDBs: pass.Input.PDBs, Owners: l.owners, Replica: l.workloads.Describe, Now: pass.Input.Now}
	rules.Overdue = pass.Plan.Overdue()
	view := &removal.View{
		Settings: pass.Input.Settings, PDBs: pass.Input.PDBs, NoScaleDown: pass.Input.NoScaleDown,
		Groups: map[nodegroup.ID]*nodegroup.Group{}, Drains: map[string]plan.Drain{}, Postponed: pass.Plan.Postponed,
		Sources: l.policy.versions(), Overdue: rules.Overdue, Seen: sets.New[types.UID](),
		Blocker: func(pod *corev1.Pod, cause plan.Cause) string { return planner.Blocker(pod, cause, rules) },
	}
	if l.active.shouldUndo() || l.unlisted.stopsResizing() {
		view.Abandon = "Headroom stopped acting: " + l.active.message
	} else if pass.Input.Settings.Paused {
		view.Abandon = plan.MessagePaused
	}
	for _, group := range observed {
		view.Groups[group.ID] = group
	}
	for _, drain := range pass.Plan.Drains {
		view.Drains[drain.Node] = drain
		for _, pod := range l.input.Model.Node(drain.Node).Bound() {
			view.Seen.Insert(pod.UID)
		}
	}
	view.Destinations = removal.DestinationsOf(pass.Plan.Moves, l.input.Model)
	l.remover.Show(view)
}

// updateMarks has the nodes' taints and labels, and the pods' deletion costs, follow this pass.
func (l *loop) updateMarks(pass *report.Pass) {
	switch {
	case pass.Acting():
		l.deletionCosts.Sync(pass.Plan.DeletionCosts)
	case l.active.shouldUndo():
		l.deletionCosts.Sync(steer.NoDeletionCosts(l.input.Model))
	default:
		l.deletionCosts.Sync(nil)
		return
	}
	wanted := &nodewriter.Marks{Inherited: make(sets.Set[string], len(l.input.Model.Nodes())), Dying: sets.New[string]()}
	for group, machine := range allMachines(pass) {
		if machine.State == nodegroup.Deleting {
			wanted.Dying.Insert(machine.Node)
		} else if pass.Acting() && !group.Frozen {
			wanted.Inherited.Insert(machine.Node)
		}
	}
	if pass.Acting() {
		wanted.Exclusive, wanted.Steering = pass.Plan.Exclusive, pass.Plan.SteeringTaints()
		wanted.Consumes = func(label string, pod *corev1.Pod) bool {
			// The planner too takes the room of an expendable pod for free, since any consumer preempts it.
			return corehelpers.PodPriority(pod) < pass.Input.Settings.ExpendableBelow || slices.ContainsFunc(pass.Plan.Sets, func(set *v1alpha1.VirtualPodSet) bool {
				// A PodGroup that preempts shares its nodes with its victims, and with the pods that it spares.
				return set.Status.NodeLabel == label && (!set.Spec.Exclusive || hold.ConsumersOf(set).Match(pod, l.owners.Top))
			})
		}
	}
	l.marks.Sync(l.input.Model.Nodes(), wanted)
}

// prune drops the records of groups that are gone, once their removals are undone.
func (l *loop) prune(pass *report.Pass) {
	if !l.allSynced {
		return // The group may only be out of sight.
	}
	present := sets.New[nodegroup.ID]()
	for _, group := range pass.Input.Groups {
		present.Insert(group.ID)
	}
	for _, problem := range pass.Built.Problems {
		present.Insert(problem.Group)
	}
	for _, object := range l.records.List() {
		if id := nodegroup.ID(object.Spec.Group); !present.Has(id) && len(object.Status.Removals) == 0 {
			l.records.Delete(id)
		}
	}
}

func allMachines(pass *report.Pass) iter.Seq2[*nodegroup.Group, *nodegroup.Machine] {
	return func(yield func(*nodegroup.Group, *nodegroup.Machine) bool) {
		for _, group := range pass.Input.Groups {
			for i := range group.Machines {
				if !yield(group, &group.Machines[i]) {
					return
				}
			}
		}
	}
}
