package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/offline/text"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planner"
	"headroom.dev/headroom/pkg/simulator/mismatch"
)

func (x *explainer) node(ctx context.Context, node *corev1.Node) {
	o := x.outcome
	x.Reason, x.Message = plan.KeptBeingDeleted, "its removal has begun"
	for _, r := range o.Plan.Removals {
		if r.Node == node.Name {
			x.Reason, x.Message = string(r.Cause), fmt.Sprintf("the node is due to be removed from %s, with %s", r.Group, text.Count(len(r.Evictions), "eviction"))
		}
	}
	for _, d := range o.Plan.Drains {
		if d.Node == node.Name && !d.RoomReady {
			x.note("The drain waits: %s.", cmp.Or(d.Stuck, "its pods' new room is not Ready yet"))
			x.addPins(planner.Pins(o.Model.Node(node.Name).Bound(), o.Input))
		}
	}
	i := slices.IndexFunc(o.Plan.Kept, func(k plan.Kept) bool { return k.Node == node.Name })
	if i < 0 {
		return
	}
	kept := o.Plan.Kept[i]
	x.Reason, x.Message = kept.Reason, kept.Message
	g := o.Group(kept.Group)
	if g == nil || kept.Reason == plan.KeptBeingDeleted || kept.Reason == plan.KeptStarting {
		x.advise(kept.Reason)
		return
	}
	x.note("It is in %s, which has %d of %d to %d machines.", g.ID, g.Replicas, g.Min, g.Max)
	if since, ok := o.Input.UnneededSince[node.Name]; ok {
		x.note("It has been unneeded since %s.", since.UTC().Format(time.RFC3339))
	}
	if nodestate.HasTaint(node, v1alpha1.AvoidTaint) || nodestate.HasTaint(node, v1alpha1.SpareRoomTaint) {
		x.note("Headroom steers new pods away from it, to empty it without evictions or to keep its spare room whole.")
	}
	x.addSettings(node, g)
	defer x.adviseBeyondReplace()
	// What would keep a node from going for cost says nothing of one that is to be replaced.
	var blamed *Finding
	if !slices.ContainsFunc(o.Plan.Renewals, func(r plan.Renewal) bool { return r.Node == node.Name }) {
		if g.Replicas <= g.Min {
			x.obstacle("group", plan.KeptGroupMinimum, fmt.Sprintf("its group would fall below its minimum of %d", g.Min))
		}
		x.addPins(planner.Pins(o.Model.Node(node.Name).Bound(), o.Input))
		blamed = x.addSimulated(ctx, node, g)
	}
	switch known := slices.ContainsFunc(slices.Concat(x.Obstacles, x.Pods), func(f Finding) bool { return f.Reason == kept.Reason }); {
	case kept.Reason == plan.KeptNoPlace && blamed != nil:
		x.Reason, x.Message = blamed.Reason, blamed.Message
	case kept.Reason == plan.KeptNoPlace && !known:
		x.obstacle("other nodes", kept.Reason, kept.Message+", once the nodes that go before it are gone")
	case !known:
		x.obstacle("node", kept.Reason, kept.Message)
	}
}

// adviseBeyondReplace keeps the advice from naming a policy that is on already.
func (x *explainer) adviseBeyondReplace() {
	if i := slices.Index(x.Advice, advice[plan.KeptNoPlace]); i >= 0 && x.outcome.Input.Settings.Consolidation.Replace {
		x.Advice[i] = "The other nodes are too full to take its pods. Lower their requests, or offer cheaper nodes that they fit."
	}
}

func (x *explainer) obstacle(name, reason, message string) {
	x.Obstacles = append(x.Obstacles, Finding{name, reason, message})
	x.advise(reason)
}

func (x *explainer) addPins(pins []planner.Pin) {
	for _, pin := range pins {
		x.Pods = append(x.Pods, Finding{pin.Pod.Namespace + "/" + pin.Pod.Name, pin.Reason, pin.Message})
		x.advise(pin.Reason)
	}
}

// addSettings lists what keeps the node whatever runs on it.
func (x *explainer) addSettings(node *corev1.Node, g *nodegroup.Group) {
	in := &x.outcome.Input
	if !in.Settings.ScaleDown.Enabled {
		x.obstacle("cluster", plan.KeptDisabled, "scale-down is turned off")
	}
	if block := in.NoScaleDown; block != nil {
		x.obstacle("cluster", block.Reason, block.Message)
	}
	if block := g.NoScaleDown; block != nil {
		x.obstacle("group", block.Reason, block.Message)
	}
	for _, key := range []string{nodestate.ScaleDownDisabledAnnotation, nodestate.DoNotDisruptAnnotation} {
		if node.Annotations[key] == "true" {
			x.obstacle("node", plan.KeptAnnotation, "it has the annotation "+key)
		}
	}
}

// addSimulated finds what a pass would come to once the obstacles above were lifted. It returns the
// finding if held room is all that keeps the node's pods from moving. It changes the model.
func (x *explainer) addSimulated(ctx context.Context, node *corev1.Node, g *nodegroup.Group) *Finding {
	in := x.unhindered(node, g)
	kept := x.keptBy(ctx, in, node.Name)
	if kept.Reason == plan.KeptClusterMinimum {
		x.obstacle("cluster", kept.Reason, kept.Message)
		in.Settings.Limits.MilliCPU.Min, in.Settings.Limits.MemoryBytes.Min, in.Settings.Limits.GPUs = 0, 0, nil
		kept = x.keptBy(ctx, in, node.Name)
	}
	if kept.Reason == plan.KeptUtilized {
		x.obstacle("node", kept.Reason, utilization(x.outcome.Model.Node(node.Name), g.Options))
		in.Settings.Consolidation.Delete = true
		kept = x.keptBy(ctx, in, node.Name)
	}
	switch kept.Reason {
	case "":
	case plan.KeptNoPlace:
		in.Sets = nil
		if x.keptBy(ctx, in, node.Name).Reason == "" {
			x.obstacle("other nodes", plan.KeptSpareRoom, "its pods fit elsewhere only in the room that is kept for "+text.Some(x.holdersElsewhere(node.Name), 3))
			return &x.Obstacles[len(x.Obstacles)-1]
		}
		if !x.addHomeless(ctx, node.Name) {
			x.obstacle("other nodes", kept.Reason, "each of its pods fits another node, but not all of them together")
		}
	default:
		x.obstacle("node", kept.Reason, kept.Message)
	}
	return nil
}

// unhindered returns an input in which the node is the only one that may go, and no setting, timer
// or rule for pods keeps it.
func (x *explainer) unhindered(node *corev1.Node, g *nodegroup.Group) plan.Input {
	alone := *g
	alone.Machines = slices.DeleteFunc(slices.Clone(g.Machines), func(m nodegroup.Machine) bool { return m.Node != node.Name })
	alone.Min, alone.Max, alone.Replicas, alone.Ordered, alone.NoScaleDown = 0, 1, 1, 0, nil

	in := x.outcome.Input
	in.Groups, in.NoScaleDown, in.PDBs, in.Owners, in.TimersElapsed = []*nodegroup.Group{&alone}, nil, nil, nil, true
	in.Settings.ScaleDown.Enabled, in.Settings.Consolidation.Replace, in.Settings.Paused = true, false, false
	in.Settings.Budgets = []config.Budget{{Nodes: len(in.Leaving) + 1}}

	model, open := x.outcome.Model, *node
	open.Annotations = maps.Clone(node.Annotations)
	delete(open.Annotations, nodestate.ScaleDownDisabledAnnotation)
	delete(open.Annotations, nodestate.DoNotDisruptAnnotation)
	model.Set(&open)
	for _, pin := range planner.Pins(model.Node(node.Name).Bound(), in) {
		pod := *pin.Pod
		pod.Annotations = map[string]string{safeToEvict: "true"}
		model.Set(&pod)
	}
	return in
}

// keptBy returns no reason for a node that the plan removes.
func (x *explainer) keptBy(ctx context.Context, in plan.Input, node string) plan.Kept {
	for _, kept := range planner.New(x.outcome.Simulator).Plan(ctx, in).Kept {
		if kept.Node == node {
			return kept
		}
	}
	return plan.Kept{}
}

func (x *explainer) holdersElsewhere(node string) []string {
	var others []string
	for _, n := range x.outcome.Model.Nodes() {
		others = append(others, n.Name)
	}
	if holders := x.holdersOn(slices.DeleteFunc(slices.Clone(others), func(name string) bool { return name == node }), false); len(holders) > 0 {
		return holders
	}
	return x.holdersOn(others, false)
}

func utilization(node *cluster.Node, options config.GroupOptions) string {
	has, used := node.Info().Allocatable, node.Info().Requested
	percent := func(used, has int64) float64 { return 100 * float64(used) / float64(max(has, 1)) }
	if gpu := nodegroup.GPUIn(node.Object().Status.Allocatable); gpu != "" {
		return fmt.Sprintf("pods request %.0f%% of its %s, and gpuUtilizationThreshold is %.0f%%",
			percent(used.ScalarResources[gpu], has.ScalarResources[gpu]), gpu, 100*options.GPUUtilizationThreshold)
	}
	return fmt.Sprintf("pods request %.0f%% of its cpu and %.0f%% of its memory, and utilizationThreshold is %.0f%%",
		percent(used.MilliCPU, has.MilliCPU), percent(used.Memory, has.Memory), 100*options.UtilizationThreshold)
}

// addHomeless lists the pods that no other node takes, and reports whether there is one.
func (x *explainer) addHomeless(ctx context.Context, node string) (found bool) {
	asked := map[*cluster.Class]bool{}
	for _, pod := range x.outcome.Model.Node(node).Bound() {
		if !x.outcome.Model.MustMove(pod) || asked[pod.Class] {
			continue
		}
		asked[pod.Class] = true
		message, causes := "there is no other node", []mismatch.Cause{mismatch.TooLarge}
		if others := x.refusals(ctx, pod.Pod, node); len(others) > 0 && len(others[0].misfits) == 0 {
			continue
		} else if len(others) > 0 {
			message, causes = "no other node takes it: "+others[0].misfits.Of("the nearest, "+others[0].node+","), others[0].misfits.Causes()
		}
		x.Pods, found = append(x.Pods, Finding{pod.Namespace + "/" + pod.Name, plan.KeptNoPlace, message}), true
		for _, cause := range causes {
			x.add(cmp.Or(adviceToMove[cause], advice[plan.KeptNoPlace]))
		}
	}
	return found
}
