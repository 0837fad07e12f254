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
	if err := t.recheck(ctx, batch); err != nil || t.stepped.Load() {
		return err
	}
	if room := max(0, t.live.Replicas-t.group.Min); room < len(batch) {
		return t.spareMinimum(ctx, batch[room:])
	}
	names := make([]string, len(batch))
	for i, r := range batch {
		names[i] = r.Machine
	}
	err := t.live.CanRemove(names...)
	if err == nil {
		err = t.lower(ctx, batch)
	}
	for _, r := range batch {
		if err != nil && t.age(r) > patience {
			t.fail(r, err.Error())
		}
	}
	return err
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
		case plan.Cause(r.Cause) == record.CauseFailed:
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
		if why := content.objection(); why != "" {
			t.cancel(r, why)
		} else if len(content.staying) > 0 {
			t.cancel(r, arrival(content.staying[0]))
		}
		return nil
	})
}

// spareMinimum deals with the removals that would take the group below its minimum. A failed
// machine is deleted outright, so that the group gets a new one in its place.
func (t *turn) spareMinimum(ctx context.Context, batch []v1alpha1.Removal) error {
	return each(ctx, batch, func(r v1alpha1.Removal) error {
		if plan.Cause(r.Cause) != record.CauseFailed {
			t.cancel(r, fmt.Sprintf("the group is at its minimum size of %d", t.group.Min))
			return nil
		}
		return t.backend.DeleteMachine(ctx, t.ref, r.Machine, t.live.Machine(r.Machine).UID)
	})
}

// lower stores the generation that it writes on top of. After a crash, that tells whether the
// write happened.
func (t *turn) lower(ctx context.Context, batch []v1alpha1.Removal) error {
	for _, r := range batch {
		r.Generation = t.live.Generation
		t.enter(r, v1alpha1.StepDecrementing)
	}
	err := t.Records.Flush(ctx, t.id)
	if err == nil {
		_, err = t.backend.Resize(ctx, t.group, t.live.Scale, t.live.Replicas-len(batch))
	}
	if err == nil {
		return nil
	}
	// A refusal is certain, and goes back to the step's old start so that patience runs out. Any
	// other error may hide a write that landed, which confirm finds out.
	if Refused(err) {
		for _, r := range batch {
			t.edit(r.Machine, func(stored *v1alpha1.Removal) { *stored = r })
		}
	}
	return fmt.Errorf("lowering the replicas: %w", err)
}

// Refused reports whether a write certainly did not happen, and would not if it were repeated.
func Refused(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// confirm handles a machine that is not yet deleting although its decrement was begun. It never
// repeats one that may have happened: when in doubt, the node stays.
func (t *turn) confirm(r v1alpha1.Removal) {
	switch {
	case t.live.Generation == r.Generation:
		t.enter(r, v1alpha1.StepMarked)
	case Excess(t.live) <= 0 && t.age(r) > confirmation:
		t.fail(r, "the replicas changed, but this machine was not the one deleted")
	}
}
