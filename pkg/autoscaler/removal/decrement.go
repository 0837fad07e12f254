package removal

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/record"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
)

const (
	// markSettle lets a mark reach the MachineSet controller, which watches Machines and replicas
	// separately and would pick any machine if it saw the decrement first.
	markSettle = time.Second
	// reconnection is how long after a restart of the API server one of those watches may still be
	// down while the other is back. client-go waits up to a minute between tries.
	reconnection = time.Minute
	// confirmation is how long that controller is given to act on a decrement that it has seen.
	confirmation = 5 * time.Second
)

// Excess is how many machines a group's controller has yet to delete, or if negative to create.
func Excess(live *nodegroup.Live) int {
	excess := -live.Replicas
	for _, machine := range live.Machines {
		if !machine.Deleting {
			excess++
		}
	}
	return excess
}

// decrement lowers the replicas, in one conditional write, for all marked machines that can go.
func (t *turn) decrement(ctx context.Context, removals []v1alpha1.Removal) error {
	batch := t.marked(removals)
	if len(batch) == 0 || !t.Acting() {
		return nil
	}
	blind, err := t.controllerMayBeBlind(ctx)
	if blind {
		t.say(batch, "the API server has just restarted, and the group's controller may not have seen the delete annotation yet")
		return nil
	}
	if err == nil {
		err = t.recheck(ctx, batch)
	}
	if err == nil && !t.stepped.Load() {
		err = t.takeOut(ctx, batch)
	}
	for _, r := range batch {
		if err != nil && t.age(r) > patience {
			t.fail(r, err.Error())
		}
	}
	return err
}

// controllerMayBeBlind reports whether the API server restarted under the group's controller so
// lately that its Machines may be out of date. Nothing that the controller writes would show that.
func (t *turn) controllerMayBeBlind(ctx context.Context) (bool, error) {
	started, err := t.backend.ServerStart(ctx)
	return t.Clock.Since(started) < reconnection && t.group.Object.GetCreationTimestamp().Time.Before(started), err
}

func (t *turn) say(batch []v1alpha1.Removal, message string) {
	for _, r := range batch {
		t.edit(r.Machine, func(stored *v1alpha1.Removal) { stored.Message = message })
	}
}

// takeOut stops at the group's minimum. There a failed machine is deleted outright, so that the
// group gets a new one in its place. That comes last, since the new one may fail too, and would then
// stand in the way of the decrement.
func (t *turn) takeOut(ctx context.Context, batch []v1alpha1.Removal) error {
	room := min(len(batch), max(0, t.live.Replicas-t.group.Min))
	for _, r := range batch[room:] {
		if !failed(r) {
			t.cancel(r, fmt.Sprintf("the group is at its minimum size of %d", t.group.Min))
		}
	}
	switch {
	case t.stepped.Load():
		return nil
	case room == 0:
		return each(ctx, batch, func(r v1alpha1.Removal) error {
			return t.backend.DeleteMachine(ctx, t.ref, r.Machine, t.live.Machine(r.Machine).UID)
		})
	}
	// If some are left over then all have failed, and the controller may take whichever it likes.
	if err := t.canRemove(batch); err != nil {
		return err
	}
	return t.lower(ctx, batch[:room])
}

func failed(r v1alpha1.Removal) bool { return plan.Cause(r.Cause) == record.CauseFailed }

// canRemove says why a decrement would not take just these machines, those already going aside.
func (t *turn) canRemove(removals []v1alpha1.Removal) error {
	var names []string
	for _, r := range removals {
		if machine := t.live.Machine(r.Machine); machine != nil && !machine.Deleting {
			names = append(names, r.Machine)
		}
	}
	return t.live.CanRemove(names...)
}

// marked returns the removals that are ready for the decrement, failed machines first. It returns
// none while another is about to be, whose mark would count as a rival's.
func (t *turn) marked(removals []v1alpha1.Removal) []v1alpha1.Removal {
	var batch []v1alpha1.Removal
	for _, r := range removals {
		machine := t.live.Machine(r.Machine)
		switch {
		case machine == nil || machine.Deleting:
		case r.Step == v1alpha1.StepDecrementing, r.Step == v1alpha1.StepMarked && t.age(r) < markSettle:
			return nil
		case r.Step != v1alpha1.StepMarked:
		case machine.Mark == nodegroup.Unmarked:
			t.fail(r, "someone took the delete annotation off the machine")
		case failed(r):
			batch = slices.Insert(batch, 0, r)
		default:
			batch = append(batch, r)
		}
	}
	return batch
}

// recheck is the last look before the point of no return: a pod that tolerates the taint, or that
// was slow to bind, may have landed since the drain.
func (t *turn) recheck(ctx context.Context, batch []v1alpha1.Removal) error {
	return each(ctx, batch, func(r v1alpha1.Removal) error {
		if r.Node == "" {
			return nil
		}
		content, err := t.readNode(ctx, r.Node)
		if err != nil {
			return err
		}
		if why := content.objection(r); why != "" {
			t.cancel(r, why)
		} else if len(content.staying) > 0 {
			t.cancel(r, arrival(content.staying[0]))
		}
		return nil
	})
}

// lower stores the generation that it writes on top of. After a crash, that tells whether the
// write happened. If the write may have landed although it failed, batch gains the generation too.
func (t *turn) lower(ctx context.Context, batch []v1alpha1.Removal) error {
	for _, r := range batch {
		r.Generation, r.Message = t.live.Generation, ""
		t.enter(r, v1alpha1.StepDecrementing)
	}
	err, doubtful := t.Records.Flush(ctx, t.id), false
	if err == nil {
		if _, err = t.backend.Resize(ctx, t.group, t.live.Scale, t.live.Replicas-len(batch)); err == nil {
			return nil
		}
		doubtful = !Refused(err)
	}
	for i := range batch {
		if doubtful {
			batch[i].Generation = t.live.Generation
		}
		// Going back to the step's old start lets patience run out.
		t.edit(batch[i].Machine, func(stored *v1alpha1.Removal) { *stored = batch[i] })
	}
	return fmt.Errorf("lowering the replicas: %w", err)
}

// Refused reports whether a write certainly did not happen, and would not if it were repeated.
func Refused(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// confirm handles a machine that is not yet deleting although its decrement was begun. It never
// repeats one that may have happened for a working machine: when in doubt, the node stays.
func (t *turn) confirm(r v1alpha1.Removal) {
	switch {
	case t.live.Generation == r.Generation:
		t.enter(r, v1alpha1.StepMarked)
	case Excess(t.live) > 0 || t.age(r) <= confirmation:
	case failed(r):
		r.Generation = 0 // There is nothing to keep, and another failed machine may have gone for it.
		t.enter(r, v1alpha1.StepMarked)
	default:
		t.fail(r, "the replicas changed, but this machine was not the one deleted")
	}
}
