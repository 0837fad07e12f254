package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
)

// label is the value of the booking label on an exclusive booking's nodes.
func (d *set) label() string {
	if d.next.NodeLabel == "" {
		sum := sha256.Sum256([]byte(d.Namespace + "/" + d.Name + "/" + string(d.UID)))
		d.next.NodeLabel = hex.EncodeToString(sum[:8])
	}
	return d.next.NodeLabel
}

func (d *set) fenced(st *site) bool {
	return st.node.Object().Labels[v1alpha1.BookingLabel] == d.label()
}

// restoreExclusive takes an exclusive booking's nodes again. Until it is provisioned, a node on which
// another pod has landed is given up.
func (s *pass) restoreExclusive(d *set) {
	usable := func(st *site) bool {
		if slices.ContainsFunc(st.spots, func(sp *spot) bool { return sp.live() && sp.claim.set != d }) {
			return false
		}
		return d.next.Phase == v1alpha1.PhaseProvisioned && d.fenced(st) ||
			!slices.ContainsFunc(st.node.Bound(), func(pod *cluster.Pod) bool {
				return pod.Movable && !s.model.Expendable(pod.Class) && !d.consumers.Match(pod.Pod, s.topOwner)
			})
	}
	s.restoreBooking(d, usable)
	for _, c := range d.claims {
		c.berths = nil
	}
	// A node stays the booking's when consumers have used up all the room held on it.
	for _, st := range s.real() {
		if st.state == ready && st.node.MovableCount() > 0 && d.fenced(st) && usable(st) {
			s.own(d, st)
		}
	}
	s.ownUsed(d)
}

// confineToWholeNodes narrows the pools to the booking's own nodes and to empty ones. The function
// that it returns widens them again, and closes what the booking has used.
func (s *pass) confineToWholeNodes(d *set) func() {
	own, general := slices.Clone(d.nodes), s.pools
	s.reopen(d)
	narrow := func(toCome bool, nodes []*cluster.Node) []*cluster.Node {
		var kept []*cluster.Node
		for _, st := range own {
			if st.toCome() == toCome {
				kept = append(kept, st.node)
			}
		}
		return append(kept, filter(nodes, func(node *cluster.Node) bool { return node.Open() && s.sites[node.Index].empty() })...)
	}
	s.pools = pools{s.sim.NewPool(narrow(false, general.ready.Nodes())), s.sim.NewPool(narrow(true, general.upcoming.Nodes()))}
	return func() {
		s.pools = general
		for _, st := range own {
			if st.node.MovableCount() > 0 {
				s.own(d, st)
			}
		}
		s.ownUsed(d)
	}
}

func (s *pass) ownUsed(d *set) {
	for _, st := range d.sites() {
		s.own(d, st)
	}
}

// own gives a set a node to itself.
func (s *pass) own(d *set, st *site) {
	if st.owner != nil {
		return
	}
	st.owner, d.nodes = d, append(d.nodes, st)
	s.model.SetClosed(st.node, true)
	s.model.OnUndo(func() { st.owner, d.nodes = nil, d.nodes[:len(d.nodes)-1] })
}

// reopen gives up the nodes that a set has to itself. Its pods stay on them.
func (s *pass) reopen(d *set) {
	nodes := d.nodes
	if len(nodes) == 0 {
		return
	}
	for _, st := range nodes {
		st.owner = nil
		s.sim.Reopen(st.node)
	}
	d.nodes = nil
	s.model.OnUndo(func() {
		d.nodes = nodes
		for _, st := range nodes {
			st.owner = d
		}
	})
}
