package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/simulate"
)

const (
	deletionTaint = "ToBeDeletedByClusterAutoscaler"
	// terminating is the condition that a termination handler sets on an interrupted node.
	terminating corev1.NodeConditionType = "Terminating"
	// maxUpcoming bounds the machines that may be on their way at once, and with that a pass's work.
	maxUpcoming = 5000
)

type siteState int

const (
	ready siteState = iota
	unready
	// starting is a registered node that an upcoming one stands in for.
	starting
	leaving
	// upcoming is a machine that was ordered before this pass, and planned one that it orders.
	upcoming
	planned
	// ghost is what is left of a node while it drains, or a stand-in that another has replaced.
	ghost
)

// site is what the pass knows of one node.
type site struct {
	node  *cluster.Node
	facts *facts
	state siteState
	// group and machine are nil for a node in no group. A stand-in may have no machine yet.
	group   *group
	machine *nodegroup.Machine
	// slot numbers the upcoming and planned nodes of a group.
	slot int
	// trial is true for a stand-in that is as large as the group's nodes could be.
	trial bool

	spots []*spot
	// owner has the whole node to itself.
	owner *set
	// recalled is true if the last plan had something on the node, and expectsPods if that was real pods.
	recalled, expectsPods bool
	// awaitsDaemons is true while a DaemonSet pod that fits has not been bound.
	awaitsDaemons bool
	// drain is set if the removal is Headroom's own.
	drain *Leaving

	keptFor, keptMessage string
	removed              bool
}

func (st *site) toCome() bool { return st.state == upcoming || st.state == planned }

// doomed reports whether the node goes whatever Headroom does.
func (st *site) doomed() bool {
	return st.facts.doomed || st.machine != nil && (st.machine.State == nodegroup.Interrupted || st.machine.State == nodegroup.Deleting)
}

// empty reports whether nothing but daemons is on the node or planned for it.
func (st *site) empty() bool {
	return st.node.MovableCount() == 0 && !slices.ContainsFunc(st.spots, (*spot).live)
}

// pools are where pods may be placed.
type pools struct{ ready, upcoming *simulate.Pool }

// survey sorts the nodes into states, and adds a stand-in for each machine that has not joined.
func (s *pass) survey() {
	s.deviceUse = s.model.Stores.DeviceUse()
	nodes := s.model.Nodes()
	s.readFacts(nodes)
	sites := make([]site, len(nodes))
	s.sites = make([]*site, len(nodes))
	for i, node := range nodes {
		sites[i] = site{node: node, facts: &s.facts[i], state: s.facts[i].state}
		s.sites[i] = &sites[i]
	}
	for _, g := range s.Groups {
		s.groups = append(s.groups, s.newGroup(g))
	}
	slices.SortFunc(s.groups, func(a, b *group) int { return cmp.Compare(a.ID, b.ID) })
	for i := range s.Leaving {
		if st := s.siteOf(s.Leaving[i].Node); st != nil {
			st.state, st.drain = leaving, &s.Leaving[i]
		}
	}

	s.pools = pools{ready: s.sim.NewPool(s.fullestFirst()), upcoming: s.sim.NewPool(nil)}
	for _, st := range s.real() {
		if st.state == leaving {
			s.vacate(st)
		}
	}
	for _, g := range s.groups {
		s.addUpcoming(g)
		g.countRemovable()
	}
}

// real returns the sites of registered nodes, in order of name.
func (s *pass) real() []*site { return s.sites[:len(s.model.Nodes())] }

func (s *pass) siteOf(name string) *site {
	if node := s.model.Node(name); node != nil {
		return s.sites[node.Index]
	}
	return nil
}

// fullestFirst orders the Ready nodes so that first fit leaves the emptiest alone, and above all
// those whose unneeded timer is running.
func (s *pass) fullestFirst() []*cluster.Node {
	type ranked struct {
		node *cluster.Node
		rank float64
	}
	var order []ranked
	for _, st := range s.real() {
		if st.state != ready {
			continue
		}
		rank := load(st.node)
		if st.group == nil {
			rank++
		} else if _, unneeded := s.UnneededSince[st.node.Name]; unneeded {
			rank -= 2
		}
		order = append(order, ranked{st.node, rank})
	}
	slices.SortFunc(order, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(a.node.Index, b.node.Index))
	})
	nodes := make([]*cluster.Node, len(order))
	for i, r := range order {
		nodes[i] = r.node
	}
	return nodes
}

// load is the larger of the shares of CPU and memory that a node's movable pods take.
func load(node *cluster.Node) float64 {
	has, used := node.Info().Allocatable, node.Workload()
	return max(ratio(used.MilliCPU, has.MilliCPU), ratio(used.Memory, has.Memory))
}

func ratio(part, whole int64) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

// addSite adds a node to the trial.
func (s *pass) addSite(st site, obj *corev1.Node, daemons []*cluster.Class) *site {
	st.node, st.facts = s.model.AddNode(obj, daemons), new(factsOf(obj))
	s.sites = append(s.sites, &st)
	s.model.OnUndo(func() { s.sites = s.sites[:st.node.Index] })
	return &st
}

// vacate shows a node as the scheduler will see it during its drain: tainted, with only its daemons.
// It is still a topology domain then, and evicted pods must be able to start before it is gone.
func (s *pass) vacate(st *site) {
	obj := *st.node.Object()
	obj.Spec.Taints = append(slices.Clip(obj.Spec.Taints), corev1.Taint{Key: deletionTaint, Effect: corev1.TaintEffectNoSchedule})
	var daemons []*cluster.Class
	for _, pod := range st.node.Bound() {
		if !pod.Movable && !s.model.Expendable(pod.Class) {
			daemons = append(daemons, pod.Class)
		}
	}
	s.model.Hide(st.node)
	s.addSite(site{state: ghost}, &obj, daemons)
}
