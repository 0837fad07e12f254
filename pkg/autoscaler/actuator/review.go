package actuator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/actuator/removal"
	"headroom.dev/headroom/pkg/autoscaler/report"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/plan"
)

const (
	// afterRollback is how long a failed or surplus machine is left after its removal was rolled back.
	afterRollback = time.Minute
	// creationTimeout is the least time that a controller is given to make a missing Machine. If it did so just
	// as the replicas were lowered, it would then delete a machine of its own choice.
	creationTimeout = 30 * time.Second
	// orderTime is how long after an order a new Machine is taken to be a part of it, and no replacement.
	orderTime = 5 * time.Second
)

// history is what earlier passes saw of one group.
type history struct {
	// booting are the machines that were booting, and awaited those of them with no node and no removal.
	booting, awaited sets.Set[types.UID]
	// replaced is the time of the order that was waiting for a machine which someone else has deleted. It is zero
	// once a machine joins. Later orders leave it as it is, or rising demand would put the timeout off for ever.
	replaced time.Time
	// missingSince is when replicas were first seen to lack a Machine, or zero.
	missingSince time.Time
	// cleanups has the failed and surplus machines whose removal was begun, with when it was rolled back or zero.
	cleanups map[string]time.Time
}

// Review looks at what became of earlier orders: machines that joined, failed or never came, and
// replicas that someone put back.
func (r *Resizer) Review(ctx context.Context, pass *report.Pass) {
	before := r.histories
	r.UndoStrayMarks(pass)
	r.histories = make(map[nodegroup.ID]*history, len(pass.Input.Groups))
	for _, group := range pass.Input.Groups {
		if group.Frozen {
			continue // Its clocks start afresh when its controller does.
		}
		if r.histories[group.ID] = before[group.ID]; before[group.ID] == nil {
			r.histories[group.ID] = &history{cleanups: map[string]time.Time{}}
		}
		r.followBoots(group, pass.Input.Now)
		r.followCleanups(group, pass.Input.Now)
		r.detectReversal(pass, group)
		if !pass.Input.Settings.Paused {
			r.clearFailed(pass, group)
			r.clearRetries(group, pass.Input.Now)
			r.expireReplacements(pass, group)
			r.expireOrder(ctx, pass, group)
		}
		if status := r.status(group); status.Backoff != nil || status.LastScaleUp != nil && status.LastScaleUp.Outstanding > 0 {
			r.Records.Update(group.ID, func(status *v1alpha1.NodeGroupStatus) {
				record.Forget(status, pass.Input.Settings.Backoff, pass.Input.Now)
				if order := status.LastScaleUp; order != nil {
					order.Outstanding = int32(record.Outstanding(order, group))
				}
			})
		}
	}
}

// followBoots times the machines that joined, and notices those that were deleted before they could.
func (r *Resizer) followBoots(group *nodegroup.Group, now time.Time) {
	h, status := r.histories[group.ID], r.status(group)
	booting, awaited := sets.New[types.UID](), sets.New[types.UID]()
	for _, machine := range group.Machines {
		if machine.State != nodegroup.Deleting {
			h.awaited.Delete(machine.UID)
		}
		if machine.State == nodegroup.Booting {
			if booting.Insert(machine.UID); machine.Node == "" && removal.Find(status, machine.Name) == nil {
				awaited.Insert(machine.UID)
			}
		} else if machine.State == nodegroup.Running && h.booting.Has(machine.UID) {
			h.replaced = time.Time{}
			r.Records.Update(group.ID, func(status *v1alpha1.NodeGroupStatus) { record.Booted(status, now.Sub(machine.Created)) })
		}
	}
	if order := status.LastScaleUp; order == nil || record.Outstanding(order, group) == 0 {
		h.replaced = time.Time{}
	} else if h.awaited.Len() > 0 {
		h.replaced = cmp.Or(h.replaced, order.Time.Time)
	}
	h.booting, h.awaited = booting, awaited
}

func (r *Resizer) followCleanups(group *nodegroup.Group, now time.Time) {
	cleanups := r.histories[group.ID].cleanups
	for name, ended := range cleanups {
		_, present := record.Locate(group.Machines, name)
		switch {
		case !present || !ended.IsZero() && r.lasted(ended, afterRollback, now):
			delete(cleanups, name)
		case ended.IsZero() && removal.Find(r.status(group), name) == nil:
			cleanups[name] = now
			r.wakeAt(now.Add(afterRollback))
		}
	}
}

func (r *Resizer) detectReversal(pass *report.Pass, group *nodegroup.Group) {
	status := r.status(group)
	if !record.Reverted(status, group.Replicas, pass.Input.Now) {
		return
	}
	if group.Scale.Writer == nodegroup.FieldManager { // A removal that began before the order has ended.
		r.Records.Update(group.ID, record.Supersede)
		return
	}
	message := fmt.Sprintf("%s set the replicas back to %d after Headroom had raised them to %d",
		cmp.Or(group.Scale.Writer, "another writer"), group.Replicas, status.LastScaleUp.To)
	var again bool
	r.Records.Update(group.ID, func(status *v1alpha1.NodeGroupStatus) { again = record.NoteReversal(status, pass.Input.Now) })
	if again {
		r.backOff(pass, group, record.ReasonReverted, message)
	}
	r.Reporter.Reverted(group, message)
}

// clearFailed backs a group off for its failed machines, and removes them. At the group's minimum a
// failed machine can only be replaced, which is tried once each time that the backoff ends.
func (r *Resizer) clearFailed(pass *report.Pass, group *nodegroup.Group) {
	now, status := pass.Input.Now, r.status(group)
	failed := lists.Filter(group.Machines, func(m nodegroup.Machine) bool {
		return m.State == nodegroup.Failed && removal.Find(status, m.Name) == nil
	})
	if fresh := record.NewFailures(status, group, now); len(fresh) > 0 {
		r.backOffForFailed(pass, group, fresh)
	}
	// All go or none: one that stayed would stand in the way of the others' decrement.
	if group.NoScaleDown != nil || group.Replicas <= group.Min && record.BackedOff(r.status(group), now) {
		return
	}
	for _, machine := range failed {
		if !slices.ContainsFunc(r.podsOn(machine.Node), running) {
			r.clear(group, machine, record.CauseFailed, now)
		}
	}
}

// clearRetries cancels the machines that a group gets in place of failed ones while it is backed off. OpenShift's
// health check deletes a failed spot Machine before we can lower the replicas for it, and pods would wait on each successor.
func (r *Resizer) clearRetries(group *nodegroup.Group, now time.Time) {
	status := r.status(group)
	if !record.BackedOff(status, now) || status.Backoff.Reason != record.ReasonMachineFailed || status.LastScaleUp == nil {
		return
	}
	// Replicas that someone else has asked for are theirs to take back.
	if group.Scale.Writer != nodegroup.FieldManager || group.NoScaleDown != nil {
		return
	}
	retries := lists.Filter(group.Machines, func(m nodegroup.Machine) bool {
		return m.State == nodegroup.Booting && m.Node == "" &&
			!m.Created.Before(status.Backoff.Since.Time) && m.Created.Sub(status.LastScaleUp.Time.Time) > orderTime
	})
	r.cancel(group, len(retries), record.CauseFailed, now)
}

func (r *Resizer) backOffForFailed(pass *report.Pass, group *nodegroup.Group, machines []nodegroup.Machine) {
	reason, message := record.WhyFailed(group, machines)
	if reason == record.ReasonTimedOut {
		r.timedOut(pass, group, message)
		return
	}
	r.backOff(pass, group, reason, message)
	r.Reporter.MachinesFailed(group, len(machines), message)
}

func (r *Resizer) timedOut(pass *report.Pass, group *nodegroup.Group, message string) {
	r.backOff(pass, group, record.ReasonTimedOut, message)
	r.Reporter.TimedOut(group)
}

func running(pod *corev1.Pod) bool { return cluster.Movable(pod) && pod.DeletionTimestamp == nil }

func (r *Resizer) podsOn(name string) []*corev1.Pod {
	if node := r.Model.Node(name); node != nil {
		return node.Pods()
	}
	return nil
}

// expireReplacements times out an order whose machines are replaced before they can time out
// themselves. A MachineHealthCheck does that: it gives a node 10 minutes by default, against our 15.
func (r *Resizer) expireReplacements(pass *report.Pass, group *nodegroup.Group) {
	now, status, ordered := pass.Input.Now, r.status(group), r.histories[group.ID].replaced
	if ordered.IsZero() || group.NoScaleDown != nil || !r.lasted(ordered, group.Options.MaxProvisionTime, now) {
		return
	}
	order, overdue := status.LastScaleUp, group
	count := record.Outstanding(order, group)
	// The machines of a later order are given their own time.
	if !r.lasted(order.Time.Time, group.Options.MaxProvisionTime, now) {
		overdue, count = new(*group), count-int(order.To-order.From)
		overdue.Machines = lists.Filter(group.Machines, func(m nodegroup.Machine) bool { return m.Created.Before(order.Time.Truncate(time.Second)) })
	}
	if r.cancel(overdue, count, record.CauseFailed, now) && !record.BackedOff(status, now) {
		r.timedOut(pass, group, fmt.Sprintf("machines did not join within %v, and were replaced by others that did not", group.Options.MaxProvisionTime))
	}
}

// creationLimit is short for a group that its fleet has retired. A ClusterClass deletes the bootstrap template
// that such a group refers to, so it may never replace a lost machine, and a current group should instead.
func creationLimit(group *nodegroup.Group) time.Duration {
	if group.Retired() {
		return min(creationTimeout, group.Options.MaxProvisionTime)
	}
	return group.Options.MaxProvisionTime
}

// overdue reports whether a group has replicas for which no Machine was created in time.
func (r *Resizer) overdue(group *nodegroup.Group, now time.Time) bool {
	h, limit := r.histories[group.ID], creationLimit(group)
	if group.Replicas <= max(record.Count(group).Machines, group.Min) {
		h.missingSince = time.Time{}
		return false
	}
	h.missingSince = cmp.Or(h.missingSince, now)
	since := h.missingSince
	if order := r.status(group).LastScaleUp; order != nil && order.Outstanding > 0 && int(order.To) == group.Replicas {
		since = plan.Earliest(since, order.Time.Time) // This clock survives a restart.
	}
	for _, machine := range group.Machines {
		if machine.Created.After(since) {
			since = machine.Created // Its controller is at work.
		}
	}
	return r.lasted(h.missingSince, min(creationTimeout, limit), now) && (r.orderedPastStuck(group) || r.lasted(since, limit, now))
}

// orderedPastStuck reports whether the last order has its Machine, and the replicas without one only make up for stuck
// machines. Left in place, they would keep every node from being removed, and boot a machine as each of those goes.
func (r *Resizer) orderedPastStuck(group *nodegroup.Group) bool {
	order, counts := r.status(group).LastScaleUp, record.Count(group)
	return order != nil && int(order.To) == group.Replicas && group.Replicas-counts.Machines <= counts.Stuck &&
		slices.ContainsFunc(group.Machines, func(m nodegroup.Machine) bool { return !m.Created.Before(order.Time.Truncate(time.Second)) })
}

// expireOrder takes back the replicas for which not even a Machine was created in time, whoever
// asked for them. Demand would otherwise wait on them for ever.
func (r *Resizer) expireOrder(ctx context.Context, pass *report.Pass, group *nodegroup.Group) {
	if !r.overdue(group, pass.Input.Now) {
		return
	}
	// An attempt holds up the pass, so one that comes to nothing waits before the next.
	r.histories[group.ID].missingSince = pass.Input.Now
	r.wakeAt(pass.Input.Now.Add(min(creationTimeout, group.Options.MaxProvisionTime)))
	backend := r.Backends.For(group.Ref)
	live, err := backend.Read(ctx, group.Ref)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot take back an order", "group", group.ID)
		return
	}
	to := max(group.Min, live.Replicas+removal.Excess(live))
	if to >= live.Replicas || live.Generation != group.Scale.Generation || live.Blocked != nil || !r.Acting() {
		return
	}
	// A replica that a stuck machine takes up says nothing against the next one.
	if !record.BackedOff(r.status(group), pass.Input.Now) && live.Replicas-to > record.Count(group).Stuck {
		r.timedOut(pass, group, fmt.Sprintf("no Machine was created within %v", creationLimit(group)))
	}
	r.Records.Update(group.ID, record.Supersede)
	scale, err := backend.Resize(ctx, group, live.Scale, to)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot take back an order", "group", group.ID)
		r.Reporter.RevertFailed(group, err)
		return
	}
	group.Scale, group.Replicas, r.written[group.Object.GetUID()] = scale, scale.Replicas, scale
}

// UndoStrayMarks rolls back delete marks of ours that no removal accounts for, as when a NodeGroup was
// deleted while Headroom was down. Left alone, one would redirect the group's next decrement, whoever makes it.
func (r *Resizer) UndoStrayMarks(pass *report.Pass) {
	for _, group := range pass.Input.Groups {
		for _, machine := range group.Machines {
			if machine.Mark != nodegroup.MarkedByUs || machine.State == nodegroup.Deleting || group.Frozen ||
				removal.Find(r.status(group), machine.Name) != nil {
				continue
			}
			r.Records.Ensure(group.ID, group.Ref.APIVersion)
			r.begin(group, v1alpha1.Removal{
				Machine: machine.Name, Node: machine.Node, Cause: string(record.CauseStrayMark), Generation: group.Scale.Generation,
				Step: v1alpha1.StepRollingBack, Message: "its delete annotation belonged to no removal",
			}, pass.Input.Now)
		}
	}
}
