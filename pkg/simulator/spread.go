package simulator

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/workload"
)

// spread counts pods per topology domain for a class's hard spread constraints. It is the one
// filter that is not run as a plugin: PodTopologySpread's state goes wrong after a few placements
// or a new domain, and building it again reads every pod. TestVerdictsMatchTheFramework holds the
// two to the same answers.
type spread struct {
	placer      *Placer
	constraints []*constraint
	// overHosts is the first of them whose domains are nodes, or nil.
	overHosts *constraint
	affinity  nodeaffinity.RequiredNodeAffinity
	// invalid is set if a selector cannot be parsed.
	invalid *fwk.Status
	// raised counts the times that a constraint's minimum rose, which is what unblocks nodes.
	raised int
	cost   int
}

type constraint struct {
	corev1.TopologySpreadConstraint
	selector labels.Selector
	// self is 1 if the class's own pods match the selector.
	self int
	// domains leaves out the hosts that have had no pod, which are most of a large cluster.
	domains map[string]*domain
	// live is the number of domains with nodes, withPods[n] how many of them have n pods, and lowest no more than the least such n.
	live, lowest int
	withPods     []int
}

type domain struct {
	constraint  *constraint
	nodes, pods int
}

var (
	noTopologyLabel = fwk.NewStatus(fwk.UnschedulableAndUnresolvable, podtopologyspread.ErrReasonNodeLabelNotMatch)
	tooSkewed       = fwk.NewStatus(fwk.Unschedulable, podtopologyspread.ErrReasonConstraintsNotMatch)
)

func newSpread(p *Placer) *spread {
	s := &spread{placer: p, affinity: nodeaffinity.GetRequiredNodeAffinity(p.class.Info().Pod), cost: 64}
	for _, spec := range p.class.Spec.TopologySpreadConstraints {
		if !isHard(spec) {
			continue
		}
		c, err := newConstraint(spec, p.class.Labels)
		if err != nil {
			return &spread{placer: p, invalid: fwk.AsStatus(err)}
		}
		s.constraints = append(s.constraints, c)
	}
	for _, c := range s.constraints {
		if s.count(c); s.overHosts == nil && c.overHosts() {
			s.overHosts = c
		}
	}
	return s
}

// hostFloor is what a spread over hosts measures skew from, or 0 if there is none.
func (p *Placer) hostFloor() int {
	if !p.spreads {
		return 0
	}
	if p.sync(); p.spread.overHosts == nil {
		return 0
	}
	return p.spread.overHosts.floor()
}

func newConstraint(spec corev1.TopologySpreadConstraint, podLabels map[string]string) (*constraint, error) {
	selector, err := workload.Selector(spec.LabelSelector)
	if err != nil {
		return nil, err
	}
	for _, key := range spec.MatchLabelKeys {
		if value, ok := podLabels[key]; ok {
			same, _ := labels.SelectorFromValidatedSet(labels.Set{key: value}).Requirements()
			selector = selector.Add(same...)
		}
	}
	c := &constraint{TopologySpreadConstraint: spec, selector: selector, domains: map[string]*domain{}}
	if selector.Matches(labels.Set(podLabels)) {
		c.self = 1
	}
	return c, nil
}

func (s *spread) count(c *constraint) {
	model := s.placer.sim.model
	addNodes := func(node *corev1.Node, count int) {
		if s.cost++; count > 0 && s.includes(c, node) {
			c.addNodes(node, count)
		}
	}
	if s.placer.known.byName {
		for _, node := range model.All() {
			if !node.Hidden() {
				addNodes(node.Object(), 1)
			}
		}
	} else {
		for kind := range model.Kinds() {
			addNodes(kind.Example, kind.Visible)
		}
	}
	for class := range model.Selected(c.selector) {
		if !s.selects(c, class) {
			continue
		}
		for node, count := range class.Residents() {
			if s.cost++; s.includes(c, node.Object()) {
				c.addPods(node.Object(), count)
			}
		}
	}
}

// includes reports whether a node counts for the constraint.
func (s *spread) includes(c *constraint, node *corev1.Node) bool {
	for _, each := range s.constraints {
		if _, ok := node.Labels[each.TopologyKey]; !ok {
			return false
		}
	}
	if ptr.Deref(c.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		if match, _ := s.affinity.Match(node); !match {
			return false
		}
	}
	if ptr.Deref(c.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor {
		_, untolerated := corehelpers.FindMatchingUntoleratedTaint(klog.FromContext(s.placer.sim.ctx),
			node.Spec.Taints, s.placer.class.Spec.Tolerations, helper.DoNotScheduleTaintsFilterFunc(),
			utilfeature.DefaultFeatureGate.Enabled(features.TaintTolerationComparisonOperators))
		return !untolerated
	}
	return true
}

// selects reports whether a class's pods count for the constraint. As in the plugin, an empty
// selector counts none.
func (s *spread) selects(c *constraint, class *cluster.Class) bool {
	return class.Namespace == s.placer.class.Namespace && !class.Terminating && !class.LabelsOnly && s.placer.sees(class) &&
		!c.selector.Empty() && c.selector.Matches(labels.Set(class.Labels))
}

func (s *spread) counts(class *cluster.Class) bool {
	return slices.ContainsFunc(s.constraints, func(c *constraint) bool { return s.selects(c, class) })
}

func (s *spread) apply(change cluster.Change) {
	node := change.Node.Object()
	for _, c := range s.constraints {
		if change.Class != nil && !s.selects(c, change.Class) || !s.includes(c, node) {
			continue
		}
		floor := c.floor()
		if change.Class == nil {
			c.addNodes(node, change.Count)
		} else {
			c.addPods(node, change.Count)
		}
		if c.floor() > floor {
			s.raised++
		}
	}
}

// check gives the verdict on a node and, if skew is what rejects it, the domain that is too full.
func (s *spread) check(node *cluster.Node) (*fwk.Status, *domain) {
	for _, c := range s.constraints {
		value, ok := node.Object().Labels[c.TopologyKey]
		if !ok {
			return noTopologyLabel, nil
		}
		if d := c.domains[value]; d != nil && d.full() {
			return tooSkewed, d
		}
	}
	return s.invalid, nil
}

func (s *spread) allows(node *cluster.Node) bool {
	status, _ := s.check(node)
	return status == nil
}

// share estimates the most of want pods that one new node could take.
func (s *spread) share(want int) int {
	share := want
	for _, c := range s.constraints {
		if c.self == 1 && c.live > 0 {
			share = min(share, max((want+c.live-1)/c.live, int(c.MaxSkew)))
		}
	}
	return share
}

func (d *domain) full() bool {
	c := d.constraint
	return d.pods+c.self-c.floor() > int(c.MaxSkew)
}

func (c *constraint) overHosts() bool { return c.TopologyKey == corev1.LabelHostname }

// floor is the count that skew is measured from.
func (c *constraint) floor() int {
	if c.live < max(int(ptr.Deref(c.MinDomains, 1)), 1) {
		return 0
	}
	for c.withPods[c.lowest] == 0 {
		c.lowest++
	}
	return c.lowest
}

// addNodes takes nodes that have no pods. Over hosts, one node may stand for all of its kind.
func (c *constraint) addNodes(node *corev1.Node, count int) {
	value := node.Labels[c.TopologyKey]
	d := c.domains[value]
	if d == nil && c.overHosts() {
		c.tally(0, count)
		return
	}
	if d == nil {
		d = &domain{constraint: c}
		c.domains[value] = d
	}
	c.tally(d.pods, min(d.nodes+count, 1)-min(d.nodes, 1))
	d.nodes += count
}

func (c *constraint) addPods(node *corev1.Node, count int) {
	value := node.Labels[c.TopologyKey]
	d := c.domains[value]
	if d == nil {
		d = &domain{constraint: c, nodes: 1}
		c.domains[value] = d
	}
	c.tally(d.pods, -1)
	d.pods += count
	c.tally(d.pods, 1)
}

// tally adds live domains that have so many pods.
func (c *constraint) tally(pods, domains int) {
	if missing := pods + 1 - len(c.withPods); missing > 0 {
		c.withPods = append(c.withPods, make([]int, missing)...)
	}
	c.withPods[pods] += domains
	c.live, c.lowest = c.live+domains, min(c.lowest, pods)
}
