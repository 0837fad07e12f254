package removal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/actuator/nodewriter"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
)

const (
	// stepTimeout is how long a step other than the drain may keep failing or waiting.
	stepTimeout = 2 * time.Minute
	// delayDeletionPrefix on a node annotation asks for time between the drain and the deletion.
	delayDeletionPrefix = "delay-deletion.cluster-autoscaler.kubernetes.io/"
)

// readGroup also reads each machine that its group no longer lists: it may be gone, or only orphaned.
func (s *groupSync) readGroup(ctx context.Context, removals []v1alpha1.Removal) (err error) {
	s.live, err = s.backend.Read(ctx, s.ref)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		s.live, err = &nodegroup.Live{}, nil
	}
	s.orphans = map[string]*nodegroup.LiveMachine{}
	for _, r := range removals {
		if err == nil && s.live.Machine(r.Machine) == nil {
			s.orphans[r.Machine], err = GetMachine(ctx, s.backend, client.ObjectKey{Namespace: s.ref.Namespace, Name: r.Machine})
		}
	}
	return err
}

// step does one removal's next step, the decrement aside, which a group's removals share.
func (s *groupSync) step(ctx context.Context, r v1alpha1.Removal) error {
	orphan := s.orphans[r.Machine]
	machine := cmp.Or(s.live.Machine(r.Machine), orphan)
	switch {
	case machine == nil || machine.Deleting:
		return s.finish(ctx, r)
	case orphan != nil && r.Step != v1alpha1.StepRollingBack:
		s.cancel(r, "the machine no longer belongs to the group")
		return nil
	}
	switch r.Step {
	case v1alpha1.StepRollingBack:
		return s.rollBack(ctx, r, machine)
	case v1alpha1.StepDecrementing:
		s.confirm(r)
		return nil
	case v1alpha1.StepMarked:
		if r.Generation != 0 && r.Generation != s.live.Generation { // A write that seemed to fail may have landed.
			s.setStep(r, v1alpha1.StepDecrementing)
			return nil
		}
	}
	if why := s.obsolete(r, machine); why != "" {
		if s.Abandon == "" && why == s.Drains[r.Node].Stuck && why != plan.MessageNeeded && !plan.Cause(r.Cause).Renews() {
			return s.callOff(ctx, r, why)
		}
		s.cancel(r, why)
		return nil
	}
	var err error
	switch r.Step {
	case v1alpha1.StepTainting:
		err = s.taint(ctx, r)
	case v1alpha1.StepDraining:
		return s.drain(ctx, r)
	case v1alpha1.StepMarking:
		err = s.mark(ctx, r)
	}
	if err != nil && s.age(r) > stepTimeout {
		s.fail(r, err.Error())
	}
	return err
}

// obsolete says why a removal that can still be called off should be.
func (s *groupSync) obsolete(r v1alpha1.Removal, machine *nodegroup.LiveMachine) string {
	cached := s.cached(r)
	// A machine that was lost goes on naming the node that it had.
	lost := machine.Errored || cached.State == nodegroup.Failed && cached.Joined
	switch {
	case s.Abandon != "":
		return s.Abandon
	case s.group == nil:
		return "the group is no longer autoscaled"
	case s.group.Frozen:
		return "the group is paused"
	case record.Planned(r) && !s.Settings.ScaleDown.Enabled && plan.Cause(r.Cause) != plan.CauseGivenBack:
		return "scale-down was turned off"
	case cached.Node != "" && cached.Node != r.Node, r.Node == "" && machine.Node != "" && !lost:
		return "the machine has joined as node " + cmp.Or(cached.Node, machine.Node)
	case !record.Planned(r), plan.Cause(r.Cause) == plan.CauseInterrupted:
		return "" // Keeping it would give no pod a place.
	}
	return s.Drains[r.Node].Stuck
}

// cached returns the machine as the watch last showed it. One that is gone is shown as deleting.
func (s *groupSync) cached(r v1alpha1.Removal) nodegroup.Machine {
	if s.group != nil {
		if i, found := record.Locate(s.group.Machines, r.Machine); found {
			return s.group.Machines[i]
		}
	}
	return nodegroup.Machine{State: nodegroup.Deleting}
}

// finish keeps the record until the watch too shows the machine going. Before that, the planner
// would take the node for one that stays. A cordon comes only now, when it will never have to be lifted.
func (s *groupSync) finish(ctx context.Context, r v1alpha1.Removal) (err error) {
	if r.Node != "" && s.Settings.Drain.Cordon && s.Acting() {
		_, _, err = nodewriter.Edit(ctx, s.Client, r.Node, func(node *corev1.Node) {
			node.Spec.Unschedulable = node.Spec.Unschedulable || nodewriter.Closed(node)
		})
	}
	if s.cached(r).State == nodegroup.Deleting {
		s.drop(r, true)
		s.Reporter.Removed(s.group, r)
	}
	return client.IgnoreNotFound(err)
}

// noteFailure keeps a drain from being repeated soon.
func (s *groupSync) noteFailure(ctx context.Context, r v1alpha1.Removal, why string) error {
	_, _, err := nodewriter.Edit(ctx, s.Client, r.Node, func(node *corev1.Node) {
		nodestate.NoteFailedDrain(node, record.Clip(why), s.Clock.Now(), s.Settings.ScaleDown.DelayAfterFailure)
	})
	return client.IgnoreNotFound(err)
}

// inVain says why the machine would stay although its node had been drained. The pods of a failed node have to leave anyway.
func (s *groupSync) inVain(r v1alpha1.Removal) error {
	if plan.Cause(r.Cause).Urgent() {
		return nil
	}
	return s.decrementErr
}

func (s *groupSync) taint(ctx context.Context, r v1alpha1.Removal) error {
	if !s.Acting() {
		return nil
	}
	if err := s.inVain(r); err != nil && record.Planned(r) {
		return err
	}
	if err := s.checkSettings(ctx); errors.Is(err, errSettingsChanged) {
		return nil
	} else if err != nil {
		return err
	}
	if err := s.backend.CanMark(ctx, s.ref, r.Machine); err != nil {
		return err
	}
	node, wrote, err := nodewriter.Edit(ctx, s.Client, r.Node, nodewriter.Close)
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("tainting node %s: %w", r.Node, err)
	}
	if wrote {
		s.Reporter.Closed(node)
	}
	s.setStep(r, v1alpha1.StepDraining)
	return nil
}

func (s *groupSync) mark(ctx context.Context, r v1alpha1.Removal) error {
	if !s.Acting() {
		return nil
	}
	if r.Node != "" && s.age(r) < stepTimeout {
		var node corev1.Node
		if err := s.Client.Get(ctx, client.ObjectKey{Name: r.Node}, &node); client.IgnoreNotFound(err) != nil {
			return err
		}
		for key := range node.Annotations {
			if strings.HasPrefix(key, delayDeletionPrefix) {
				return nil
			}
		}
	}
	if err := s.backend.Mark(ctx, s.ref, r.Machine); err != nil {
		return err
	}
	s.setStep(r, v1alpha1.StepMarked)
	return nil
}

func (s *groupSync) rollBack(ctx context.Context, r v1alpha1.Removal, machine *nodegroup.LiveMachine) error {
	if machine.Mark == nodegroup.MarkedByUs {
		inFlight := r.Generation == s.live.Generation && s.age(r) <= confirmTimeout
		if r.Generation != 0 && (inFlight || Excess(s.live) > 0) {
			return nil // A decrement may land after all. Unmarked, it would take any machine.
		}
		if err := s.backend.Unmark(ctx, s.ref, r.Machine); err != nil {
			return err
		}
	}
	if r.Node != "" {
		if _, _, err := nodewriter.Edit(ctx, s.Client, r.Node, nodewriter.Reopen); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("untainting node %s: %w", r.Node, err)
		}
	}
	if r.Drain {
		// Past the timeout it is left to reviewSurges.
		if err := s.undoSurges(ctx, r.Node); err != nil && s.age(r) < stepTimeout {
			return err
		}
	}
	if s.cached(r).Mark != nodegroup.MarkedByUs { // Else the planner would find the mark orphaned.
		s.drop(r, false)
		s.Reporter.RolledBack(s.group, r)
	}
	return nil
}
