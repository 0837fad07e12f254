package nodegroup

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
)

// Input is what a Build depends on besides the objects.
type Input struct {
	Now      time.Time
	Settings config.Settings
	// Pods returns the pods bound to a node. It may be nil.
	Pods func(node string) []*corev1.Pod
	// Learned is what was stored of each group. It is read when the builder first sees the group.
	Learned map[ID]*v1alpha1.LearnedShape
	// Templates is what was stored of Group.Templates, and is read likewise.
	Templates map[ID][]v1alpha1.Revision
	// Offline is for objects from files, which are often incomplete: nodes need no Machine, and no
	// machine runs out of time to join.
	Offline bool
}

// Result is the outcome of a Build.
type Result struct {
	// Groups are sorted by ID, and are the caller's to modify.
	Groups   []*Group
	Problems []Problem
	// Examples are the pools that are learned from, but are not groups.
	Examples []*Group
	// Unhealthy is set while too many nodes are unready for any group to be resized.
	Unhealthy *Block
	// Updating is set while OpenShift is updating some node, and stops all scale-down.
	Updating *Block
	// Counts covers every node, and the machines of groups.
	Counts Counts
	// Commitments are those in force.
	Commitments []CommitmentUse
	// Wake is when time alone next changes the result. It is zero for never.
	Wake time.Time
}

// pass is one Build.
type pass struct {
	*Builder
	Input
	result       Result
	architecture string
	// adopted are the members made up for nodes that have no Machine.
	adopted map[*Pool][]*member
}

// apiPool is a pool with the index of its API.
type apiPool struct {
	*Pool
	api int
	id  ID
}

// memo is what the builder keeps of a group between passes.
type memo struct {
	pass    uint64
	pool    *Pool
	learned *v1alpha1.LearnedShape
	lacked  lacked
	latest  latestNodes
	// evidence and basis are what learned and template were made from.
	evidence evidence
	basis    basis
	template *Template
	daemons  []*Daemon
	// expected is set for a pool that others' nodes tell about, until it has learned from its own.
	expected *Expectation
	drift    driftMemo
}

// Build returns the groups as they are now.
func (b *Builder) Build(in Input) *Result {
	b.builds++
	p := &pass{Builder: b, Input: in, architecture: b.cluster.architecture()}
	p.reviewDaemonSets()
	pools := p.pools()
	if in.Offline {
		p.adopt(pools)
	}
	for _, pool := range pools {
		if m := b.memos[pool.id]; m != nil {
			m.pass = b.builds // What was learned outlasts a spell with bad bounds.
		}
		if pool.Max > 0 {
			p.result.Groups = append(p.result.Groups, p.group(pool))
		} else if pool.Example {
			p.example(pool)
		}
	}
	maps.DeleteFunc(b.memos, func(_ ID, m *memo) bool { return m.pass != b.builds })
	p.judgeCluster()
	return &p.result
}

func (p *pass) pools() []apiPool {
	var pools []apiPool
	names := map[string]int{}
	for api, source := range p.sources {
		found, problems := source.Pools()
		p.result.Problems = append(p.result.Problems, problems...)
		for _, pool := range found {
			pools = append(pools, apiPool{pool, api, pool.Ref.ID()})
			if pool.Mirror == "" {
				names[pool.Ref.Name] = api
			}
		}
	}
	pools = slices.DeleteFunc(pools, func(pool apiPool) bool {
		api, found := names[pool.Mirror]
		return found && api != pool.api
	})
	slices.SortStableFunc(pools, func(a, b apiPool) int { return cmp.Compare(a.id, b.id) })
	pools = slices.CompactFunc(pools, func(a, b apiPool) bool { return a.id == b.id })
	for _, pool := range pools {
		p.result.Problems = append(p.result.Problems, pool.Problems...)
	}
	return pools
}

func (p *pass) membersOf(pool apiPool) []*member {
	members := p.adopted[pool.Pool]
	for set := range pool.Sets {
		owned := p.bySet[keyOf(pool.api, pool.Ref.Namespace, set)]
		if len(pool.Sets) == 1 && members == nil {
			return owned
		}
		members = append(slices.Clip(members), owned...)
	}
	slices.SortFunc(members, byName)
	return members
}

func (p *pass) group(pool apiPool) *Group {
	g := &Group{
		ID: pool.id, Ref: pool.Ref, Object: pool.Object, Scale: pool.Scale,
		Min: pool.Min, Max: pool.Max, Replicas: pool.Scale.Replicas,
		Options: pool.annotated.options.over(p.Settings.Groups), Frozen: pool.Frozen != nil,
	}
	m := p.memos[g.ID]
	if m == nil {
		m = &memo{pass: p.builds, learned: p.Learned[g.ID], lacked: lacked{}}
		p.memos[g.ID] = m
	}
	if m.pool != pool.Pool {
		m.pool, m.learned = pool.Pool, revised(m.learned, pool.Pool, p.Now)
	}

	members := p.membersOf(pool)
	s := p.survey(m, members, g.Options)
	if p.learn(m, s.sampleNodes) {
		// What nodes are waited for has changed with it.
		s = p.survey(m, members, g.Options)
	}
	g.Machines, g.Counts, g.Learned = s.machines, s.counts, m.learned
	p.findDrift(g, pool.Pool, members, &m.drift)
	g.Template = p.templateOf(m)
	s.price(g, members)
	p.result.Counts.add(g.Counts)
	p.gate(g, pool.Pool, s)
	p.advise(g, pool.Pool)
	return g
}

// advise reports what makes a group less useful than its administrator is likely to think.
func (p *pass) advise(g *Group, pool *Pool) {
	priorities := p.Settings.ScaleUp.Priorities
	ranked := slices.ContainsFunc(priorities, func(entry config.GroupPriority) bool {
		return slices.ContainsFunc(entry.Patterns, func(re *regexp.Regexp) bool { return re.MatchString(string(g.ID)) })
	})
	if len(priorities) > 0 && !ranked {
		p.result.Problems = append(p.result.Problems, pool.problem(ReasonNoPriority,
			"no pattern in ConfigMap "+config.PrioritiesName+" matches the group, so it is tried last"))
	}
	if i := slices.IndexFunc(g.Machines, func(m Machine) bool { return m.Stuck }); i >= 0 {
		p.result.Problems = append(p.result.Problems, pool.problem(ReasonStuckDeleting,
			fmt.Sprintf("Machine %s has been deleting for over %v, and takes up a replica until it is gone", g.Machines[i].Name, longestDeletion)))
	}
	if broken := brokenPromises(pool, g.Learned); broken != "" {
		p.result.Problems = append(p.result.Problems, pool.problem(ReasonUndelivered, broken))
	}
}

// gate sets the group's blocks.
func (p *pass) gate(g *Group, pool *Pool, s *survey) {
	var unknown, unhealthy *Block
	if g.Template == nil {
		unknown = &Block{Reason: ReasonUnknownShape, Message: cmp.Or(pool.annotated.badCapacity,
			fmt.Sprintf("no node of the group was seen yet, and it lacks the annotations %s and %s", cpuKey, memoryKey))}
	}
	if g.Unhealthy = g.Counts.unhealthy(p.Settings.Health); g.Unhealthy {
		unhealthy = &Block{Reason: ReasonGroupUnhealthy, Message: g.Counts.describeUnready()}
	}
	g.NoScaleUp = cmp.Or(pool.Frozen, unknown, unhealthy, p.notStarting(s), s.failedRollout())
	g.NoScaleDown = cmp.Or(pool.Frozen, pool.Rollout, pool.annotated.options.noScaleDown)
}

// failedRollout stops a group whose new machines do not join. They cannot be removed during a rollout, so each
// attempt would leave more instances running.
func (s *survey) failedRollout() *Block {
	if s.pool.Rollout == nil || s.timedOut == nil || !s.timedOut.Created.After(s.newestRunning) {
		return nil
	}
	return &Block{Reason: ReasonRollout, Message: fmt.Sprintf("Machine %s did not join, and cannot be removed during the rollout", s.timedOut.Name)}
}

// before reports whether a deadline is still to come, and if so asks for a pass then.
func (p *pass) before(deadline time.Time) bool {
	if !p.Now.Before(deadline) {
		return false
	}
	if p.result.Wake.IsZero() || deadline.Before(p.result.Wake) {
		p.result.Wake = deadline
	}
	return true
}
