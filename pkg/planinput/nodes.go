package planinput

import (
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	nodeutil "k8s.io/kubernetes/pkg/util/node"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
)

// mostGaps bounds the work of pricing a pool's room.
const mostGaps = 64

// readNodes tells each pool how many machines its room can have of each group, and which gaps cost nothing. It is for
// every pass, since room that was priced on a group that has just run out would be bought from a dearer one.
func (w *WaitTarget) readNodes(in *plan.Input) {
	type supply struct {
		*nodegroup.Group
		kept []*cluster.Node
		busy int
	}
	groups := make(map[nodegroup.ID]supply, len(in.Groups))
	for _, g := range in.Groups {
		kept, busy := w.keptByMinimum(g)
		groups[g.ID] = supply{g, kept, busy}
	}
	declared, taken := w.declaredByNode(in)
	for _, p := range w.history.Pools {
		p.gaps = nil
		for i := range p.machines {
			m := &p.machines[i]
			g, exists := groups[m.group]
			switch {
			case !exists || m.Smallest > 0:
				m.open = math.Inf(1)
			case g.NoScaleUp != nil:
				m.open, m.fixed = float64(g.Replicas-max(g.busy, g.Min)), g.Min >= g.Max
			default:
				m.open, m.fixed = float64(g.Max-max(g.busy, g.Min)), g.Min >= g.Max
			}
			for _, node := range g.kept {
				object := node.Object()
				if len(p.gaps) < mostGaps && !taken.Has(node.Name) && nodeutil.IsNodeReady(object) && !object.Spec.Unschedulable && p.admit(object) {
					taken.Insert(node.Name)
					p.gaps = append(p.gaps, p.gapOn(node, declared[node.Name]))
				}
			}
		}
	}
}

// declaredChunks are one buffer's on one node.
type declaredChunks struct {
	requests *framework.Resource
	count    int32
}

// declaredByNode returns the chunks of buffers, and the nodes that a set may have to itself.
func (w *WaitTarget) declaredByNode(in *plan.Input) (byNode map[string][]declaredChunks, taken sets.Set[string]) {
	byNode, taken = map[string][]declaredChunks{}, sets.New[string]()
	for _, set := range in.Sets {
		for _, placement := range set.Status.Placements {
			if set.Spec.Mode != v1alpha1.ModeSpare || set.Spec.SpareNodes != nil || len(set.Spec.PodSets) != 1 {
				taken.Insert(placement.Node)
			} else {
				byNode[placement.Node] = append(byNode[placement.Node], declaredChunks{&w.shapeOfTemplate(&set.Spec.PodSets[0].Template).Requests, placement.Count})
			}
		}
	}
	return byNode, taken
}

func (p *pool) gapOn(node *cluster.Node, declared []declaredChunks) machine {
	gap := gapOf(p.amounts(node.Info().Allocatable), p.amounts(node.Info().Requested), 1, node.Object().Labels, 1)
	for _, chunks := range declared {
		gap = gapOf(gap.Free, p.amounts(chunks.requests), float64(chunks.count), gap.labels, 1)
	}
	return gap
}

// keptByMinimum returns the nodes that a group keeps whatever their load, and how many of its nodes have pods. Neither
// depends on the nodes that hold only room, or buying those would change the answer.
func (w *WaitTarget) keptByMinimum(g *nodegroup.Group) (kept []*cluster.Node, busy int) {
	var empty []*cluster.Node
	for i := range g.Machines {
		switch node := w.model.Node(g.Machines[i].Node); {
		case node == nil:
		case node.MovableCount() == 0:
			empty = append(empty, node)
		default:
			if busy++; busy <= g.Min {
				kept = append(kept, node)
			}
		}
	}
	if busy > g.Min {
		return nil, busy
	}
	return slices.Concat(kept, empty[:min(len(empty), g.Min-busy)]), busy
}

// amounts are in the order of the pool's requests.
func (r *rules) amounts(resources *framework.Resource) [6]int64 {
	amounts := [6]int64{resources.MilliCPU, resources.Memory, resources.EphemeralStorage}
	for i, name := range r.Resources {
		amounts[len(commonResources)+i] = resources.ScalarResources[name]
	}
	return amounts
}
