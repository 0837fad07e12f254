package simulator

import (
	"slices"

	"headroom.dev/headroom/pkg/cluster"
)

// Pool is nodes in order of preference. For each shape it remembers how many of the first nodes
// have no room, which stays true while pods are only added. That makes a run of searches cost as
// much as one.
type Pool struct {
	sim     *Simulator
	nodes   []*cluster.Node
	cursors map[cursorKey]cursor

	refusals map[refusalsKey]*refusals
	// added counts the calls of Add, and additions has that count for each node that it has added.
	added     int
	additions []int
	// positions is built on first use.
	positions map[*cluster.Node]int
}

// cursor is how many of the first nodes had no room, once so many of the simulator's freed nodes were accounted for.
type cursor struct{ position, freed int }

// cursorKey is for a shape, or else for all shapes of one size. Thousands of workloads share a few sizes, and would
// otherwise each walk past the same full nodes.
type cursorKey struct {
	shape            *verdicts
	milliCPU, memory int64
}

// NewPool returns a pool for the present trial.
func (s *Simulator) NewPool(nodes []*cluster.Node) *Pool { return &Pool{sim: s, nodes: nodes} }

// Nodes returns the pool's nodes, hidden and closed ones included.
func (pool *Pool) Nodes() []*cluster.Node { return pool.nodes }

// Add appends a node until the trial is undone.
func (pool *Pool) Add(node *cluster.Node) {
	size := len(pool.nodes)
	pool.added++
	pool.nodes, pool.additions = append(pool.nodes, node), append(pool.additions, pool.added)
	if pool.positions != nil {
		pool.positions[node] = size
	}
	pool.sim.model.OnUndo(func() {
		pool.nodes, pool.additions = pool.nodes[:size], pool.additions[:len(pool.additions)-1]
		delete(pool.positions, node)
	})
}

// lengthAfter is how many of the nodes were there after that many calls of Add.
func (pool *Pool) lengthAfter(added int) int {
	older, _ := slices.BinarySearch(pool.additions, added+1)
	return len(pool.nodes) - len(pool.additions) + older
}

func (pool *Pool) positionOf(node *cluster.Node) (int, bool) {
	if pool.positions == nil {
		pool.positions = make(map[*cluster.Node]int, len(pool.nodes))
		for i, node := range pool.nodes {
			pool.positions[node] = i
		}
	}
	position, ok := pool.positions[node]
	return position, ok
}

// Seek returns the index of the first node that may have room, or the pool's length. Calling it
// before a trial that is likely to be undone keeps what it learns.
func (p *Placer) Seek(pool *Pool) int {
	size := cursorKey{milliCPU: p.class.Requests.MilliCPU, memory: p.class.Requests.Memory}
	return pool.advance(cursorKey{shape: p.known}, pool.advance(size, 0, p.mayFit), p.mayHold)
}

// advance moves a cursor to the first node that has room, which is not before least.
func (pool *Pool) advance(key cursorKey, least int, hasRoom func(*cluster.Node) bool) int {
	last := pool.cursors[key]
	i := max(pool.rewound(last), least)
	for i < len(pool.nodes) && !hasRoom(pool.nodes[i]) {
		i++
	}
	if next := (cursor{i, len(pool.sim.freed)}); next != last && (i > least || last.position > 0) {
		if pool.cursors == nil {
			pool.cursors = map[cursorKey]cursor{}
		}
		pool.cursors[key] = next
		pool.sim.model.OnUndo(func() { pool.cursors[key] = last })
	}
	return i
}

// rewound returns a cursor's position, or that of an earlier node which has gained room since.
func (pool *Pool) rewound(c cursor) int {
	freed := pool.sim.freed[c.freed:]
	if len(freed) >= c.position {
		return 0 // Starting again is less work.
	}
	for _, node := range freed {
		if position, ok := pool.positionOf(node); ok {
			c.position = min(c.position, position)
		}
	}
	return c.position
}

func (p *Placer) mayFit(node *cluster.Node) bool { return node.MayFit(p.class.Shape) && node.Open() }

func (p *Placer) mayHold(node *cluster.Node) bool { return p.mayFit(node) && p.Room(node) > 0 }

// Fit puts up to want pods on the pool's nodes, each on the first that accepts it, and returns
// their number. If that is less than want, no node of the pool accepts another.
func (p *Placer) Fit(pool *Pool, want int, placed func(Placement)) int {
	if want <= 0 {
		return 0
	}
	left := want
	for again := true; again && left > 0; {
		first := p.Seek(pool)
		if first == len(pool.nodes) {
			break
		}
		s, refused, floor := search{placer: p, left: left, placed: placed}, p.refusalsOn(pool, want), p.hostFloor()
		skips := refused.next > len(refused.open)
		refused.each(first, len(pool.nodes), func(i int) (bool, bool) { return s.visit(pool.nodes[i]), s.left == 0 })
		// The nodes that were skipped have not been asked since the floor rose.
		left, again = s.left, skips && p.hostFloor() > floor
	}
	return want - left
}

// search is one call of Fit. Adding a class's own pods turns a refusal into an acceptance in one way
// only, by raising a spread constraint's minimum. So only nodes refused for skew are visited again.
type search struct {
	placer *Placer
	left   int
	placed func(Placement)

	// blocked holds those nodes under the domain that is too full; order lists the domains.
	blocked map[*domain][]*cluster.Node
	order   []*domain
	raised  int
}

// visit fills a node, and reports whether it now refuses for a reason that more pods elsewhere cannot take away.
func (s *search) visit(node *cluster.Node) (refused bool) {
	p := s.placer
	if !p.mayHold(node) {
		return true
	}
	count, full := s.fill(node)
	refused = s.left > 0 && (full == nil || full.constraint == p.spread.overHosts)
	if full != nil {
		s.block(full, node)
	}
	if count > 0 && p.spreads {
		s.revisit()
	}
	return refused
}

// fill also returns the domain whose skew stopped it, if the node has room for more.
func (s *search) fill(node *cluster.Node) (int, *domain) {
	p := s.placer
	count := p.Fill(node, s.left, s.placed)
	if s.left -= count; !p.spreads || !p.mayHold(node) {
		return count, nil
	}
	p.sync()
	_, full := p.spread.check(node)
	return count, full
}

func (s *search) block(d *domain, node *cluster.Node) {
	if s.blocked == nil {
		s.blocked = map[*domain][]*cluster.Node{}
	}
	if _, known := s.blocked[d]; !known {
		s.order = append(s.order, d)
	}
	s.blocked[d] = append(s.blocked[d], node)
}

func (s *search) revisit() {
	p := s.placer
	for p.sync(); s.left > 0 && s.raised != p.spread.raised; p.sync() {
		s.raised = p.spread.raised
		for _, d := range s.order {
			s.drain(d)
		}
	}
}

// drain fills the nodes that wait for a domain, earliest first, until it is too full again.
func (s *search) drain(d *domain) {
	for s.left > 0 && !d.full() && len(s.blocked[d]) > 0 {
		node := s.blocked[d][0]
		_, full := s.fill(node)
		if full == d {
			return
		}
		s.blocked[d] = s.blocked[d][1:]
		if full != nil {
			s.block(full, node)
		}
		s.placer.sync()
	}
}
