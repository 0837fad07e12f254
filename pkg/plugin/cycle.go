package plugin

import (
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
)

const stateKey fwk.StateKey = Name

// cycle is one pod's scheduling cycle, which sees one view from start to end.
type cycle struct {
	view       *view
	pod        *corev1.Pod
	shape      *shape
	priority   int32
	controller types.UID
	// topOwner answers for this pod alone, and looks it up once.
	topOwner func(*corev1.Pod) types.UID
	// byOwner is view.consumesByOwner, taken before any verdict so that a later change shows.
	byOwner bool
	// preempting is set in the copies with which preemption tries out victims.
	preempting bool
	// rejection is shared by all copies.
	rejection *sync.Once
}

func (c *cycle) Clone() fwk.StateData {
	clone := *c
	return &clone
}

func (p *plugin) beginCycle(state fwk.CycleState, pod *corev1.Pod) *cycle {
	v := p.view.Load()
	c := &cycle{
		view:       v,
		pod:        pod,
		shape:      shapeOf(pod),
		priority:   corev1helpers.PodPriority(pod),
		controller: controllerOf(pod),
		rejection:  &sync.Once{},
	}
	if len(v.owners) > 0 && v.snapshot.TopOwner != nil {
		top := v.snapshot.TopOwner(pod)
		c.topOwner = func(*corev1.Pod) types.UID { return top }
		c.byOwner = v.owners.Has(top)
	}
	state.Write(stateKey, c)
	return c
}

func cycleOf(state fwk.CycleState) (*cycle, error) {
	data, err := state.Read(stateKey)
	if err != nil {
		return nil, fmt.Errorf("reading the state of %s, which must be enabled through multiPoint: %w", Name, err)
	}
	c, ok := data.(*cycle)
	if !ok {
		return nil, fmt.Errorf("the state of %s is a %T", Name, data)
	}
	return c, nil
}

// owns reports whether a claim is room for this pod.
func (c *cycle) owns(cl *claim) bool {
	switch {
	case !cl.enforced:
		return false
	case cl.holder == nil:
		return cl.controller != "" && cl.controller == c.controller
	default:
		return cl.holder.consumers.Match(c.pod, c.topOwner) && cl.holder.mayUse(c.pod, cl.podSet)
	}
}

// others appends to buffer what is left of the node's claims that count and are not for this pod.
// own is true if some room is left that is for it.
func (c *cycle) others(buffer []portion, n *nodeClaims, node fwk.NodeInfo, counts func(*claim) bool) (_ []portion, own bool) {
	remaining := n.remaining(node, c.view.snapshot.TopOwner)
	for i := range n.claims {
		cl := &n.claims[i]
		left := cl.portion
		if remaining != nil {
			left.count = remaining[i]
		}
		switch {
		case left.count == 0 || !counts(cl):
		case c.owns(cl):
			own = true
		default:
			buffer = append(buffer, left)
		}
	}
	return buffer, own
}
