package removal

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/marks"
	"headroom.dev/headroom/pkg/autoscaler/record"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
)

const (
	// patience is how long a step other than the drain may keep failing or waiting.
	patience = 2 * time.Minute
	// delayDeletionPrefix on a node annotation asks for time between the drain and the deletion.
	delayDeletionPrefix = "delay-deletion.cluster-autoscaler.kubernetes.io/"
)

func (t *turn) readGroup(ctx context.Context) (err error) {
	t.live, err = t.backend.Read(ctx, t.ref)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		t.live, err = &nodegroup.Live{}, nil
	}
	return err
}

// step does one removal's next step, the decrement aside, which a group's removals share.
func (t *turn) step(ctx context.Context, r v1alpha1.Removal) error {
	machine := t.live.Machine(r.Machine)
	if machine == nil || machine.Deleting {
		t.finish(r)
		return nil
	}
	switch r.Step {
	case v1alpha1.StepRollingBack:
		return t.rollBack(ctx, r, machine)
	case v1alpha1.StepDecrementing:
		t.confirm(r)
		return nil
	case v1alpha1.StepMarked:
		if r.Generation != 0 && r.Generation != t.live.Generation { // A write that seemed to fail may have landed.
			t.enter(r, v1alpha1.StepDecrementing)
			return nil
		}
	}
	if why := t.obsolete(r, machine); why != "" {
		t.cancel(r, why)
		return nil
	}
	var err error
	switch r.Step {
	case v1alpha1.StepTainting:
		err = t.taint(ctx, r)
	case v1alpha1.StepDraining:
		return t.drain(ctx, r)
	case v1alpha1.StepMarking:
		err = t.mark(ctx, r)
	}
	if err != nil && t.age(r) > patience {
		t.fail(r, err.Error())
	}
	return err
}

// obsolete says why a removal that can still be called off should be.
func (t *turn) obsolete(r v1alpha1.Removal, machine *nodegroup.LiveMachine) string {
	cached := t.cached(r)
	// A machine that was lost goes on naming the node that it had.
	lost := machine.Errored || cached.State == nodegroup.Failed && cached.Joined
	switch {
	case t.Abandon != "":
		return t.Abandon
	case t.group == nil:
		return "the group is no longer autoscaled"
	case t.group.Frozen:
		return "the group is paused"
	case record.Planned(r) && !t.Settings.ScaleDown.Enabled && plan.Cause(r.Cause) != plan.CauseGivenBack:
		return "scale-down was turned off"
	case cached.Node != "" && cached.Node != r.Node, r.Node == "" && machine.Node != "" && !lost:
		return "the machine has joined as node " + cmp.Or(cached.Node, machine.Node)
	case !record.Planned(r):
		return "" // Keeping it would give no pod a place.
	}
	return t.Drains[r.Node].Stuck
}

// cached returns the machine as the planner sees it. One that is gone is shown as deleting.
func (t *turn) cached(r v1alpha1.Removal) nodegroup.Machine {
	if t.group != nil {
		if i, found := record.Locate(t.group.Machines, r.Machine); found {
			return t.group.Machines[i]
		}
	}
	return nodegroup.Machine{State: nodegroup.Deleting}
}

// finish keeps the record until the planner too sees the machine going. Before that, it would take
// the node for one that stays.
func (t *turn) finish(r v1alpha1.Removal) {
	if t.cached(r).State == nodegroup.Deleting {
		t.drop(r, true)
		t.Reporter.Removed(t.group, r)
	}
}

func (t *turn) taint(ctx context.Context, r v1alpha1.Removal) error {
	if !t.Acting() {
		return nil
	}
	if record.Planned(r) && t.obstacle != nil {
		return t.obstacle
	}
	node, wrote, err := marks.Edit(ctx, t.Client, r.Node, func(node *corev1.Node) {
		marks.Close(node, t.Settings.Drain.Cordon, t.Clock.Now())
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("tainting node %s: %w", r.Node, err)
	}
	if wrote {
		t.Reporter.Closed(node)
	}
	t.enter(r, v1alpha1.StepDraining)
	return nil
}

func (t *turn) mark(ctx context.Context, r v1alpha1.Removal) error {
	if !t.Acting() {
		return nil
	}
	if r.Node != "" && t.age(r) < patience {
		var node corev1.Node
		if err := t.Client.Get(ctx, client.ObjectKey{Name: r.Node}, &node); client.IgnoreNotFound(err) != nil {
			return err
		}
		for key := range node.Annotations {
			if strings.HasPrefix(key, delayDeletionPrefix) {
				return nil
			}
		}
	}
	if err := t.backend.Mark(ctx, t.ref, r.Machine); err != nil {
		return fmt.Errorf("marking machine %s: %w", r.Machine, err)
	}
	t.enter(r, v1alpha1.StepMarked)
	return nil
}

func (t *turn) rollBack(ctx context.Context, r v1alpha1.Removal, machine *nodegroup.LiveMachine) error {
	if machine.Mark == nodegroup.MarkedByUs {
		inFlight := r.Generation == t.live.Generation && t.age(r) <= confirmation
		if r.Generation != 0 && (inFlight || Excess(t.live) > 0) {
			return nil // A decrement may land after all. Unmarked, it would take any machine.
		}
		if err := t.backend.Unmark(ctx, t.ref, r.Machine); err != nil {
			return fmt.Errorf("unmarking machine %s: %w", r.Machine, err)
		}
	}
	if r.Node != "" {
		if _, _, err := marks.Edit(ctx, t.Client, r.Node, marks.Reopen); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("untainting node %s: %w", r.Node, err)
		}
	}
	if t.cached(r).Mark != nodegroup.MarkedByUs { // Else the planner would find the mark orphaned.
		t.drop(r, false)
		t.Reporter.RolledBack(t.group, r)
	}
	return nil
}
