package resize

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
	"headroom.dev/headroom/pkg/autoscaler/record"
	"headroom.dev/headroom/pkg/autoscaler/removal"
	"headroom.dev/headroom/pkg/autoscaler/report"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodegroup"
)

// afterFailedRemoval is how long a group's failed or surplus machines are left after a rollback.
const afterFailedRemoval = time.Minute

// Review looks at what became of earlier orders: machines that joined, failed or never came, and
// replicas that someone put back.
func (r *Resizer) Review(ctx context.Context, pass *report.Pass) {
	booting := sets.New[types.UID]()
	for _, group := range pass.Input.Groups {
		if group.Frozen {
			continue
		}
		r.timeBoots(group, booting, pass.Input.Now)
		r.detectReversal(pass, group)
		r.clearFailed(pass, group)
		r.expireOrder(ctx, pass, group)
		r.adoptMarks(group, pass.Input.Now)
		if status := r.status(group); status.Backoff != nil || status.LastScaleUp != nil && status.LastScaleUp.Outstanding > 0 {
			r.Records.Update(group.ID, func(status *v1alpha1.NodeGroupStatus) {
				record.Forget(status, pass.Input.Settings.Backoff, pass.Input.Now)
				if order := status.LastScaleUp; order != nil {
					order.Outstanding = int32(record.Outstanding(order, group))
				}
			})
		}
	}
	r.booting = booting
}

func (r *Resizer) timeBoots(group *nodegroup.Group, booting sets.Set[types.UID], now time.Time) {
	for _, machine := range group.Machines {
		if machine.State == nodegroup.Booting {
			booting.Insert(machine.UID)
		} else if machine.State == nodegroup.Running && r.booting.Has(machine.UID) {
			r.Records.Update(group.ID, func(status *v1alpha1.NodeGroupStatus) { record.Booted(status, now.Sub(machine.Created)) })
		}
	}
}

func (r *Resizer) detectReversal(pass *report.Pass, group *nodegroup.Group) {
	status := r.status(group)
	if !record.Reverted(status, group.Replicas, pass.Input.Now) {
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
	var failed, fresh []nodegroup.Machine
	removable := group.Replicas-len(status.Removals) > group.Min
	for _, machine := range group.Machines {
		if machine.State != nodegroup.Failed || removal.Find(status, machine.Name) != nil {
			continue
		}
		failed = append(failed, machine)
		// One that served and was then lost says nothing about getting a new one.
		if !machine.Joined && !blamed(status, machine, group) {
			fresh = append(fresh, machine)
		}
	}
	if len(fresh) > 0 && !record.BackedOff(status, now) {
		r.blame(pass, group, fresh)
	}
	if status = r.status(group); len(failed) == 0 || !removable && record.BackedOff(status, now) || !r.mayRemove(pass, group) {
		return
	}
	for _, machine := range failed {
		if !slices.ContainsFunc(r.podsOn(machine.Node), running) {
			r.begin(group, v1alpha1.Removal{Machine: machine.Name, Node: machine.Node, Cause: string(record.CauseFailed)}, now)
		}
	}
}

// blamed reports whether the group's last backoff already covered a machine's failure.
func blamed(status *v1alpha1.NodeGroupStatus, machine nodegroup.Machine, group *nodegroup.Group) bool {
	if status.Backoff == nil {
		return false
	}
	failedAt := machine.Created
	if machine.TimedOut {
		failedAt = failedAt.Add(group.Options.MaxProvisionTime)
	}
	return failedAt.Before(status.Backoff.Until.Add(-time.Second)) // Creation times are rounded down.
}

func (r *Resizer) blame(pass *report.Pass, group *nodegroup.Group, machines []nodegroup.Machine) {
	if i := slices.IndexFunc(machines, func(m nodegroup.Machine) bool { return !m.TimedOut }); i >= 0 {
		r.backOff(pass, group, record.ReasonMachineFailed, machines[i].Error)
		r.Reporter.MachinesFailed(group, len(machines), machines[i].Error)
		return
	}
	r.backOff(pass, group, record.ReasonTimedOut, fmt.Sprintf("machines did not join within %v", group.Options.MaxProvisionTime))
	r.Reporter.TimedOut(group)
}

func running(pod *corev1.Pod) bool { return cluster.Movable(pod) && pod.DeletionTimestamp == nil }

func (r *Resizer) podsOn(name string) []*corev1.Pod {
	if node := r.Model.Node(name); node != nil {
		return node.Pods()
	}
	return nil
}

// expireOrder takes back the replicas for which not even a Machine was created in time, whoever
// asked for them. Demand would otherwise wait on them for ever.
func (r *Resizer) expireOrder(ctx context.Context, pass *report.Pass, group *nodegroup.Group) {
	if group.Replicas <= max(record.Count(group).Machines, group.Min) {
		delete(r.missingSince, group.ID)
		return
	}
	status := r.status(group)
	since := cmp.Or(r.missingSince[group.ID], pass.Input.Now)
	r.missingSince[group.ID] = since
	if order := status.LastScaleUp; order != nil && order.Outstanding > 0 && int(order.To) == group.Replicas {
		since = order.Time.Time // This clock survives a restart.
	}
	if !r.lasted(since, group.Options.MaxProvisionTime, pass.Input.Now) {
		return
	}
	backend := r.Backends.For(group.Ref)
	live, err := backend.Read(ctx, group.Ref)
	if err != nil {
		r.wakeAt(time.Now().Add(retryAfter))
		return
	}
	to := max(group.Min, live.Replicas+removal.Excess(live))
	if to >= live.Replicas || live.Generation != group.Scale.Generation || live.Blocked != nil || !r.Acting() {
		return
	}
	if !record.BackedOff(status, pass.Input.Now) {
		r.backOff(pass, group, record.ReasonTimedOut, fmt.Sprintf("no Machine was created within %v", group.Options.MaxProvisionTime))
		r.Reporter.TimedOut(group)
	}
	r.Records.Update(group.ID, record.Supersede)
	scale, err := backend.Resize(ctx, group, live.Scale, to)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot take back an order", "group", group.ID)
		r.Reporter.RevertFailed(group, err)
		r.wakeAt(time.Now().Add(afterFailedRemoval))
		return
	}
	delete(r.missingSince, group.ID)
	group.Scale, group.Replicas, r.written[group.Object.GetUID()] = scale, scale.Replicas, scale
}

// adoptMarks rolls back delete marks of ours that no removal accounts for, as when a NodeGroup was
// deleted while Headroom was down. Left alone, one would redirect the group's next decrement.
func (r *Resizer) adoptMarks(group *nodegroup.Group, now time.Time) {
	for _, machine := range group.Machines {
		if machine.Mark == nodegroup.MarkedByUs && machine.State != nodegroup.Deleting && removal.Find(r.status(group), machine.Name) == nil {
			r.begin(group, v1alpha1.Removal{
				Machine: machine.Name, Node: machine.Node, Cause: string(record.CauseCancelled), Generation: group.Scale.Generation,
				Step: v1alpha1.StepRollingBack, Message: "its delete annotation belonged to no removal",
			}, now)
		}
	}
}
