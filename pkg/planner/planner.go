// Package planner decides which nodes to add and remove, and where declared demand has its room.
// It has no client and no clock: equal input gives an equal plan.
package planner

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner/allocate"
	"headroom.dev/headroom/pkg/planner/drainability"
	"headroom.dev/headroom/pkg/planner/scaledown"
	"headroom.dev/headroom/pkg/planner/scaleup"
	"headroom.dev/headroom/pkg/planner/steer"
	"headroom.dev/headroom/pkg/planner/trial"
	"headroom.dev/headroom/pkg/simulator"
)

// Planner makes plans on one simulator. All that it keeps between passes is work it need not repeat.
type Planner struct {
	sim   *simulator.Simulator
	cache trial.Cache
}

// New returns a planner.
func New(sim *simulator.Simulator) *Planner { return &Planner{sim: sim} }

// Plan makes one pass. It leaves the model as it found it.
func (p *Planner) Plan(ctx context.Context, in plan.Input) *plan.Plan {
	t := trial.Begin(ctx, p.sim, &p.cache, in)
	defer t.End()
	buyer := scaleup.NewBuyer(t)

	sets, waitingConsumers := allocate.ReadSets(t)
	pods := allocate.ReadPending(t, waitingConsumers)
	allocation := allocate.Run(buyer, sets, pods)
	removals := scaledown.Run(buyer, allocation)
	result := assemble(t, allocation, removals)
	return steer.Complete(t, result, allocation, removals)
}

// Blocker returns why a pod keeps its node from being drained for a cause, or "" if it does not. It leaves out
// what PDBs allow, which the eviction API enforces.
func Blocker(pod *corev1.Pod, cause plan.Cause, in plan.Input) string {
	return drainability.New(&in).Blocker(pod, cause).Message
}

// Pin is one reason for which a pod may not be evicted.
type Pin struct {
	Pod             *corev1.Pod
	Reason, Message string
}

// Pins returns all that keeps the pods from being evicted to save money, PDBs included. A pass stops at the first.
func Pins(pods []*cluster.Pod, in plan.Input) (pins []Pin) {
	rules := drainability.New(&in)
	for i, pod := range pods {
		if !pod.Movable || pod.Class.Terminating {
			continue
		}
		if block := rules.Blocker(pod.Pod, ""); block.Reason != "" {
			pins = append(pins, Pin{pod.Pod, block.Reason, block.Message})
		}
		if message := rules.Forbidden(pods[i:i+1], false); message != "" {
			pins = append(pins, Pin{pod.Pod, plan.KeptPDB, message})
		}
	}
	return pins
}
