// Package plan decides which nodes to add and remove, and where declared demand has its room.
// It has no client and no clock: equal input gives an equal plan.
package plan

import (
	"context"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/simulate"
)

// Planner makes plans on one simulator. All that it keeps between passes is work it need not repeat.
type Planner struct {
	sim        *simulate.Simulator
	prototypes memo[*corev1.Node, *prototype]
	classes    memo[classKey, *cluster.Class]
	// facts is indexed by cluster.Node.Index.
	facts []facts
}

// New returns a planner.
func New(sim *simulate.Simulator) *Planner { return &Planner{sim: sim} }

// Plan makes one pass. It leaves the model as it found it.
func (p *Planner) Plan(ctx context.Context, in Input) *Plan {
	s := p.begin(ctx, in)
	defer p.end()
	s.serve()
	s.shrink()
	return s.report()
}

func (p *Planner) begin(ctx context.Context, in Input) *pass {
	model := p.sim.Model()
	model.SetExpendableBelow(in.Settings.ExpendableBelow)
	p.sim.Begin(ctx)
	return &pass{
		Planner:        p,
		Input:          in,
		model:          model,
		pendingClasses: model.PendingClasses(),
		random:         rand.New(rand.NewPCG(in.Seed, 0)), //nolint:gosec // The Random expander needs no secrecy.
		plan:           &Plan{UnneededSince: map[string]time.Time{}},
	}
}

func (p *Planner) end() {
	p.sim.End()
	p.prototypes.sweep()
	p.classes.sweep()
}

// pass is the state of one call of Plan. What a trial may change in it is tied to the model's undo log.
type pass struct {
	*Planner
	Input
	model  *cluster.Model
	random *rand.Rand
	plan   *Plan

	groups []*group
	// sites is indexed by cluster.Node.Index.
	sites  []*site
	pools  pools
	limits []*limit
	// deviceUse is read before any trial allocates a device.
	deviceUse map[string]float64

	sets []*set
	// held are the sets whose room others must respect, in order of precedence.
	held       []*set
	namespaces map[string]*namespace
	// withheld are the pending pods that a set stands for.
	withheld map[*cluster.Pod]bool

	pendingClasses []*cluster.Class
	// pending are the claims of pending pods, and displaced those of pods on nodes that are going.
	pending, displaced []*claim
	// remembered is where the last plan put each class of real pods.
	remembered map[*cluster.Class]*berths
}

// serve finds room for demand in its order of precedence.
func (s *pass) serve() {
	s.survey()
	s.readLimits()
	s.readSets()
	s.recall()
	s.readPods()

	s.growToMinimum()
	s.restoreHeld()
	s.serveHeldAndPending()
	s.resumeSwaps()
	s.grantRequests()
	s.keepSpare()
	s.explainShortfalls()
}

// wakeAt asks for another pass at a future time.
func (s *pass) wakeAt(t time.Time) {
	if t.After(s.Now) && (s.plan.Wake.IsZero() || t.Before(s.plan.Wake)) {
		s.plan.Wake = t
	}
}

// before reports whether a timer is still running, and asks for a pass when it ends.
func (s *pass) before(end time.Time) bool {
	if s.TimersElapsed || !s.Now.Before(end) {
		return false
	}
	s.wakeAt(end)
	return true
}

// memo caches values for as long as each pass asks for them.
type memo[K comparable, V any] struct{ current, previous map[K]V }

func (m *memo[K, V]) get(key K, build func() V) V {
	value, ok := m.current[key]
	if ok {
		return value
	}
	if value, ok = m.previous[key]; !ok {
		value = build()
	}
	if m.current == nil {
		m.current = make(map[K]V, len(m.previous))
	}
	m.current[key] = value
	return value
}

func (m *memo[K, V]) sweep() { m.current, m.previous = nil, m.current }
