package planinput

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/demand/forecast"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
)

const (
	// A pod's size is its CPUs, or what a usual machine has beside its memory or its GPUs if that is more.
	bytesPerCPU, cpusPerGPU = 4 << 30, 8
	// leastSize is that of a pod that requests nothing. It takes a slot all the same.
	leastSize = 0.02
	// mostRuleBytes bounds what is stored of one pool's selectors.
	mostRuleBytes = 4 << 10
	// joiningTime is how long a new node may be without its Machine and its labels.
	joiningTime = 15 * time.Minute
)

// commonResources come first in a shape's requests, and a pool's own after them.
var commonResources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}

// pool is the pods that can use the same nodes. Its exported fields are stored.
type pool struct {
	rules
	forecast.Pool
	// Namespaces has the size of the pods that each has lately brought.
	Namespaces forecast.Tally[string] `json:"namespaces"`
	// Boot is the longest among the groups that suit the pool, and Machine is the cheapest of theirs. Both outlast
	// the groups, which a fleet deletes once they are empty.
	Boot    time.Duration `json:"boot,omitempty"`
	Machine *machine      `json:"machine,omitempty"`

	key string
	// bound is the load of the pods that have a node. machines are those of the groups that suit the pool.
	bound    forecast.Load
	machines []machine
	// gaps are the room on the nodes that stay whatever their load.
	gaps []machine
	// capped is true while maxCostPercent keeps the room down, and starved if it leaves none.
	capped, starved bool
	limit           *v1alpha1.RoomLimit
}

// rules are what keeps a pool's pods off some nodes, or lets them onto some.
type rules struct {
	NodeSelector map[string]string     `json:"nodeSelector,omitempty"`
	Required     *corev1.NodeSelector  `json:"required,omitempty"`
	Tolerations  []corev1.Toleration   `json:"tolerations,omitempty"`
	Resources    []corev1.ResourceName `json:"resources,omitempty"`
}

func (r *rules) fingerprint() string {
	if len(r.NodeSelector)+len(r.Tolerations)+len(r.Resources) == 0 && r.Required == nil {
		return ""
	}
	return nodegroup.Fingerprint(r)
}

func (r *rules) spec() corev1.PodSpec {
	spec := corev1.PodSpec{NodeSelector: r.NodeSelector, Tolerations: r.Tolerations}
	if r.Required != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: r.Required}}
	}
	return spec
}

// admit reports whether a node's labels and taints suit the pods. It is for telling pools apart and for
// pricing them: where their room goes, the filters decide.
func (r *rules) admit(node *corev1.Node) bool {
	spec := r.spec()
	matches, _ := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity).Match(node) // A bad term matches nothing.
	return matches && nodegroup.Tolerates(r.Tolerations, node.Spec.Taints)
}

func (r *rules) String() string {
	var parts []string
	if len(r.NodeSelector) > 0 {
		parts = append(parts, "select "+labels.Set(r.NodeSelector).String())
	}
	if r.Required != nil {
		keys := sets.New[string]()
		for _, term := range r.Required.NodeSelectorTerms {
			for _, e := range term.MatchExpressions {
				keys.Insert(strings.TrimSpace(fmt.Sprint(e.Key, " ", e.Operator, " ", strings.Join(e.Values, "|"))))
			}
		}
		parts = append(parts, "require "+strings.Join(sets.List(keys), ","))
	}
	for _, t := range r.Tolerations {
		parts = append(parts, "tolerate "+cmp.Or(t.Key, "every taint"))
	}
	for _, name := range r.Resources {
		parts = append(parts, "request "+string(name))
	}
	if len(parts) == 0 {
		return "pods that run anywhere"
	}
	return "pods that " + strings.Join(parts, " and ")
}

func (r *rules) requests(chunk forecast.Shape) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i, name := range slices.Concat(commonResources, r.Resources) {
		switch amount := chunk.Requests[i]; {
		case amount == 0:
		case name == corev1.ResourceCPU:
			list[name] = *resource.NewMilliQuantity(amount, resource.DecimalSI)
		default:
			list[name] = *resource.NewQuantity(amount, resource.BinarySI)
		}
	}
	return list
}

// sorter tells which of a pod's rules make a difference among the cluster's nodes.
type sorter struct {
	groups []*nodegroup.Group
	// nodes are the groups' templates. fixed has one of each kind of node in no group on which the room could end up.
	nodes, fixed []*corev1.Node
	// pools keep their rules in force while they have no group.
	pools []*pool
	open  bool
}

func newSorter(in *plan.Input, model *cluster.Model, pools []*pool) sorter {
	s := sorter{groups: slices.Clone(in.Groups), pools: pools}
	grouped, kinds := sets.New[string](), sets.New[*cluster.Kind]()
	for _, g := range in.Groups {
		if g.Template != nil {
			s.nodes = append(s.nodes, g.Template.Node)
		}
		for i := range g.Machines {
			grouped.Insert(g.Machines[i].Node)
		}
	}
	for _, n := range model.Nodes() {
		if node := n.Object(); !grouped.Has(n.Name) && !kinds.Has(n.Kind) && in.Now.Sub(node.CreationTimestamp.Time) >= joiningTime {
			if kinds.Insert(n.Kind); (&rules{}).admit(node) {
				s.fixed = append(s.fixed, node)
			}
		}
	}
	s.open = len(s.nodes) == 0 || slices.ContainsFunc(s.nodes, (&rules{}).admit)
	return s
}

// rulesOf leaves out what all nodes satisfy, such as a selector of the operating system, and the tolerations of
// taints that none has. Either would split room that the pods can share. It is false for a pod that no room serves.
func (s *sorter) rulesOf(shape *cluster.Shape) (r rules, ok bool) {
	spec := shape.Spec
	for key, value := range spec.NodeSelector {
		has := func(p *pool) bool { return labels.Set(p.NodeSelector).Has(key) && p.NodeSelector[key] == value }
		if s.narrows(rules{NodeSelector: map[string]string{key: value}, Tolerations: spec.Tolerations}, has) {
			r.NodeSelector = labels.Merge(r.NodeSelector, labels.Set{key: value})
		}
	}
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		required := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		if s.narrows(rules{Required: required, Tolerations: spec.Tolerations}, func(p *pool) bool { return p.Required.String() == required.String() }) {
			r.Required = required
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shape.Requests.ScalarResources)) {
		if shape.Requests.ScalarResources[name] > 0 {
			r.Resources = append(r.Resources, name)
		}
	}
	// A toleration alone keeps a pod off no node.
	if r.fingerprint() != "" || !s.open {
		r.Tolerations = lists.Filter(spec.Tolerations, s.widens)
		slices.SortFunc(r.Tolerations, func(a, b corev1.Toleration) int { return cmp.Compare(a.String(), b.String()) })
	}
	return r, !r.pinned() && r.storable() && len(spec.ResourceClaims) == 0
}

func (r *rules) storable() bool {
	spec := r.spec()
	return len(commonResources)+len(r.Resources) <= len(forecast.Shape{}.Requests) && spec.Size() <= mostRuleBytes
}

// pinned reports whether the pods name their node.
func (r *rules) pinned() bool {
	return r.NodeSelector[corev1.LabelHostname] != "" ||
		r.Required != nil && slices.ContainsFunc(r.Required.NodeSelectorTerms, func(t corev1.NodeSelectorTerm) bool { return len(t.MatchFields) > 0 })
}

// narrows reports whether a selector keeps a pod off some node whose taints would let it on.
func (s *sorter) narrows(r rules, has func(*pool) bool) bool {
	refuses := func(n *corev1.Node) bool { return nodegroup.Tolerates(r.Tolerations, n.Spec.Taints) && !r.admit(n) }
	return len(s.nodes) == 0 || slices.ContainsFunc(s.pools, has) || slices.ContainsFunc(s.nodes, refuses) || slices.ContainsFunc(s.fixed, refuses)
}

func (s *sorter) widens(t corev1.Toleration) bool {
	tolerated := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && t.ToleratesTaint(klog.Background(), &taint, true)
	}
	return slices.ContainsFunc(s.nodes, func(n *corev1.Node) bool { return slices.ContainsFunc(n.Spec.Taints, tolerated) }) ||
		slices.ContainsFunc(s.pools, func(p *pool) bool {
			return slices.ContainsFunc(p.Tolerations, func(other corev1.Toleration) bool { return other.MatchToleration(&t) })
		})
}

func (r *rules) shapeOf(shape *cluster.Shape) forecast.Shape {
	requests := &shape.Requests
	s := forecast.Shape{
		Size:     max(float64(requests.MilliCPU)/1000, float64(requests.Memory)/bytesPerCPU, leastSize),
		Requests: r.amounts(requests),
	}
	s.Size = max(s.Size, cpusPerGPU*r.gpus(s))
	for _, c := range shape.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == corev1.DoNotSchedule && c.TopologyKey != corev1.LabelHostname {
			s.SpreadOver = c.TopologyKey
		}
	}
	return s
}

func (r *rules) gpus(s forecast.Shape) float64 {
	if len(r.Resources) == 0 {
		return 0
	}
	list := r.requests(s)
	return float64(cluster.Amount(list, nodegroup.GPUIn(list)))
}
