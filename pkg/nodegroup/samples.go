package nodegroup

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// maxSampleNodes is enough to outvote one node's quirks. They are the newest nodes, so that a wrong
// shape is corrected by the very machine that it caused to be bought.
const maxSampleNodes = 3

// sampleNode is a node that a group's shape is learned from.
type sampleNode struct {
	*member
	node *node
}

// sampleNodes are newest first.
type sampleNodes []sampleNode

func (w sampleNodes) with(add sampleNode) sampleNodes {
	i := slices.IndexFunc(w, func(o sampleNode) bool { return !o.Created.After(add.Created) })
	if i < 0 {
		i = len(w)
	}
	if i >= maxSampleNodes {
		return w
	}
	return slices.Insert(w[:min(len(w), maxSampleNodes-1)], i, add)
}

// latestNodes are the two newest that were sampled, whether or not they still exist. A node that is too small for its pod is soon
// removed, and the older ones would then have another bought, without end. One alone may have had a fault.
type latestNodes struct {
	template string
	nodes    [2]sampled
}

type sampled struct {
	machine     types.UID
	created     time.Time
	allocatable corev1.ResourceList
}

func (l *latestNodes) note(template string, from sampleNodes) {
	if l.template != template {
		*l = latestNodes{template: template}
	}
	var all []sampled
	for _, w := range from {
		all = append(all, sampled{w.UID, w.Created, w.node.object.Status.Allocatable})
	}
	for _, earlier := range l.nodes {
		if !slices.ContainsFunc(from, func(w sampleNode) bool { return w.UID == earlier.machine }) {
			all = append(all, earlier)
		}
	}
	slices.SortStableFunc(all, func(a, b sampled) int { return b.created.Compare(a.created) })
	copy(l.nodes[:], all)
}

// limit lowers each amount to what the better of the two had. GPUs that are missing, and amounts of none, are taken for faults.
func (l *latestNodes) limit(allocatable corev1.ResourceList) {
	for name, amount := range allocatable {
		better, other := l.nodes[0].allocatable[name], l.nodes[1].allocatable[name]
		if better.Cmp(other) < 0 {
			better, other = other, better
		}
		if !isGPU(name) && other.Sign() > 0 && better.Cmp(amount) < 0 {
			allocatable[name] = better
		}
	}
}

// ranking sorts a group's nodes by how much they say about its next one.
type ranking struct {
	sound sampleNodes
	// deviceless nodes are sound but for devices that never showed.
	deviceless sampleNodes
	// outdated nodes are sound, and were made from an earlier template.
	outdated sampleNodes
}

func (r *ranking) consider(s *survey, m *member, n *node) {
	// A drain evicts DaemonSets, and their devices, drivers and labels go with them.
	if !n.sized || n.leaving {
		return
	}
	why, device := s.lacks(m, n)
	switch {
	case !s.isCurrent(m):
		if why == "" {
			r.outdated = r.outdated.with(sampleNode{m, n})
		}
	case why == "":
		r.sound = r.sound.with(sampleNode{m, n})
	case device:
		r.deviceless = r.deviceless.with(sampleNode{m, n})
	}
}

func (r *ranking) best(s *survey) sampleNodes {
	switch {
	case len(r.sound) > 0:
		return r.sound
	case len(r.deviceless) > 0 && !s.proven:
		return r.deviceless
	case !s.pool.sized():
		// An old node is a better guess than none, and the first new one takes over from it.
		return r.outdated
	}
	return nil
}

// evidence identifies the inputs of learning, so that it is skipped while they stay the same.
type evidence struct {
	pool  *Pool
	nodes [maxSampleNodes]struct {
		node     *node
		revision uint64
		member   *Member
	}
	overhead overhead
	rules    taintRules
}

// taintRules are the settings that say which taints last.
type taintRules struct{ startup, status []string }

func (r taintRules) equal(o taintRules) bool {
	return slices.Equal(r.startup, o.startup) && slices.Equal(r.status, o.status)
}

func (e *evidence) equal(o *evidence) bool {
	return e.pool == o.pool && e.nodes == o.nodes && slices.Equal(e.overhead, o.overhead) && e.rules.equal(o.rules)
}

// sharedOverhead is that of the newest node. Any tenant may call a pod a daemon, so one that is not a DaemonSet's counts
// only if every sample node has its like. It could else leave a group's template with no room for other pods.
func (p *pass) sharedOverhead(from sampleNodes) overhead {
	ownerKind := func(pod *corev1.Pod) string { return metav1.GetControllerOfNoCopy(pod).Kind }
	return slices.DeleteFunc(overheadOf(p.Pods(from[0].node.name)), func(pod *corev1.Pod) bool {
		if isStatic(pod) || ownerKind(pod) == "DaemonSet" {
			return false
		}
		// An operator may give each node's pod an owner of its own.
		isLike := func(other *corev1.Pod) bool {
			_, daemon := daemonSetOf(other)
			return daemon && other.Namespace == pod.Namespace && ownerKind(other) == ownerKind(pod)
		}
		return slices.ContainsFunc(from[1:], func(w sampleNode) bool { return !slices.ContainsFunc(p.Pods(w.node.name), isLike) })
	})
}

// learn updates what is known of a group's shape, and reports whether that changed.
func (p *pass) learn(m *memo, from sampleNodes) bool {
	e := evidence{pool: m.pool, rules: taintRules{p.Settings.StartupTaints, p.Settings.StatusTaints}}
	for i, w := range from {
		e.nodes[i].node, e.nodes[i].revision, e.nodes[i].member = w.node, w.node.revision, w.Member
	}
	if len(from) > 0 && p.Pods != nil {
		e.overhead = p.sharedOverhead(from)
	} else if m.basis.learned == m.learned && m.basis.cluster == p.cluster.revision {
		// Admission may have raised the daemons' requests. A pod that they kept off the last node
		// would otherwise earn another each time that the group is empty.
		e.overhead = m.evidence.overhead
	}
	unchanged := e.equal(&m.evidence)
	if m.evidence = e; unchanged || len(from) == 0 {
		return false
	}
	l := learner{pool: m.pool, settings: &p.Settings, known: m.learned, from: from, lacked: m.lacked}
	learned := l.shape(e.overhead)
	m.latest.note(learned.Template.Hash, from)
	m.latest.limit(learned.Allocatable)
	if same(learned, m.learned) {
		return false
	}
	m.learned = learned
	return true
}
