package replay

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"headroom.dev/headroom/pkg/cli/internal/snapshot"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/simulate"
)

// schedule binds what fits, each pod where kube-scheduler's filters and scores put it.
func (w *world) schedule(ctx context.Context) {
	slices.SortStableFunc(w.waiting, func(a, b *pod) int {
		return cmp.Compare(schedulinghelpers.PodPriority(b.Pod), schedulinghelpers.PodPriority(a.Pod))
	})
	for queue := w.waiting; len(queue) > 0; {
		alike := 1
		for alike < len(queue) && queue[0].owner != nil && queue[alike].owner == queue[0].owner {
			alike++
		}
		nodes := w.choose(ctx, queue[0], alike)
		for i, p := range queue[:alike] {
			if i < len(nodes) {
				w.stopWaiting(p, true)
				p.Pod = snapshot.Bound(p.Pod, nodes[i])
			}
			if i < len(nodes) || p.CreationTimestamp.Time.Equal(w.Input.Now) {
				w.Model.Set(p.Pod)
			}
		}
		queue = queue[alike:]
	}
	w.waiting = slices.DeleteFunc(w.waiting, func(p *pod) bool { return p.Spec.NodeName != "" })
}

func (w *world) leaving(node string) bool {
	return slices.ContainsFunc(w.Input.Leaving, func(l plan.Leaving) bool { return l.Node == node })
}

// choose returns a node each for up to count pods like p.
func (w *world) choose(ctx context.Context, p *pod, count int) (chosen []string) {
	if p.owner == nil {
		if node, ok := w.Simulator.Schedule(ctx, p.Pod, w.leaving); ok {
			chosen = append(chosen, node)
		}
		return chosen
	}
	w.Simulator.Begin(ctx)
	defer w.Simulator.End()
	placer := w.Simulator.Placer(p.owner.class)
	nodes := slices.DeleteFunc(slices.Clone(w.Model.Nodes()), func(n *cluster.Node) bool { return placer.Room(n) == 0 || w.leaving(n.Name) })
	if !placer.Linked() && !prefers(&p.Spec) {
		return p.owner.chooseByScore(placer, nodes, count)
	}
	for len(chosen) < count {
		node := placer.Best(nodes)
		if node == nil || placer.Fill(node, 1, nil) == 0 {
			break
		}
		chosen = append(chosen, node.Name)
	}
	return chosen
}

// prefers reports whether a node's score for the pod depends on the other nodes.
func prefers(pod *corev1.PodSpec) bool {
	a := cmp.Or(pod.Affinity, &corev1.Affinity{})
	return len(pod.TopologySpreadConstraints) > 0 ||
		a.NodeAffinity != nil && len(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAffinity != nil && len(a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAntiAffinity != nil && len(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0
}

// nodeState is all that the score plugins read of a node, for a pod that prefers nothing.
type nodeState struct {
	kind                     *cluster.Kind
	size, requested, nonZero [2]int64
}

// chooseByScore gives the same nodes as scoring all of them for each pod would, which is ten times
// the work of all else in a replay. Only the chosen node's score can change.
func (wl *workload) chooseByScore(placer *simulate.Placer, nodes []*cluster.Node, count int) (chosen []string) {
	const rejected = -1
	scores := make([]int64, len(nodes))
	for i, node := range nodes {
		scores[i] = wl.score(placer, node)
	}
	for len(chosen) < count && len(nodes) > 0 {
		i := slices.Index(scores, slices.Max(scores))
		if scores[i] == rejected {
			break
		}
		if scores[i] = rejected; placer.Fill(nodes[i], 1, nil) == 1 {
			chosen, scores[i] = append(chosen, nodes[i].Name), wl.score(placer, nodes[i])
		}
	}
	return chosen
}

func (wl *workload) score(placer *simulate.Placer, node *cluster.Node) int64 {
	const mostRemembered = 10_000
	info := node.Info()
	state := nodeState{
		node.Kind, [2]int64{info.Allocatable.MilliCPU, info.Allocatable.Memory},
		[2]int64{info.Requested.MilliCPU, info.Requested.Memory}, [2]int64{info.NonZeroRequested.MilliCPU, info.NonZeroRequested.Memory},
	}
	score, ok := wl.scores[state]
	if !ok {
		if len(wl.scores) == mostRemembered {
			clear(wl.scores)
		}
		score = placer.Score(node)
		wl.scores[state] = score
	}
	return score
}
