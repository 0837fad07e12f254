package simulator

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"headroom.dev/headroom/pkg/cluster"
)

// verdicts is what is known about one shape whatever else the cluster holds. It outlives trials.
type verdicts struct {
	profile *profile
	// alone is the shape's cycle with volumes, devices and other pods left out of account.
	alone *cycle
	// static is that cycle's state with all but the static filters skipped.
	static fwk.CycleState
	// scoring is set by the first Scatter.
	scoring *scoring
	// byKind is indexed by Kind.Slot.
	byKind []kindVerdict
	// byName is true if nodes of one kind can get different verdicts.
	byName bool
	trial  int
}

type kindVerdict struct {
	serial uint32
	passes bool
}

// cycle is the outcome of PreFilter for one pod.
type cycle struct {
	pod      *corev1.Pod
	state    fwk.CycleState
	nodes    *fwk.PreFilterResult
	rejected *fwk.Status
}

var notNamed = fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) didn't match Pod's node affinity/selector")

func (s *Simulator) preFilter(p *profile, pod *corev1.Pod, nodes []fwk.NodeInfo) *cycle {
	c := &cycle{pod: pod, state: framework.NewCycleState()}
	s.view.nodes = nodes
	c.nodes, c.rejected, _ = p.RunPreFilterPlugins(s.ctx, c.state, pod)
	s.view.nodes = nil
	return c
}

func (s *Simulator) filter(p *profile, c *cycle, state fwk.CycleState, node *cluster.Node) *fwk.Status {
	if !c.rejected.IsSuccess() {
		return c.rejected
	}
	if !c.nodes.AllNodes() && !c.nodes.NodeNames.Has(node.Name) {
		return notNamed
	}
	return p.RunFilterPlugins(s.ctx, state, c.pod, node.Info())
}

func (s *Simulator) verdictsOf(shape *cluster.Shape) *verdicts {
	v := s.shapes[shape.Key]
	if v == nil {
		v = s.newVerdicts(shape)
		// A cycle that involved a DeviceClass would go stale with it.
		if !s.needsDevices(shape) {
			s.shapes[shape.Key] = v
		}
	}
	if v.trial != s.trial {
		v.trial = s.trial
		s.used++
	}
	return v
}

func (s *Simulator) newVerdicts(shape *cluster.Shape) *verdicts {
	v := &verdicts{profile: s.profiles[shape.Spec.SchedulerName]}
	if v.profile == nil {
		v.profile = s.fallback
	}
	v.byName = v.profile.addsAffinity || SelectsByName(shape.Spec)

	pod := &corev1.Pod{Spec: *shape.Spec}
	pod.Spec.Volumes, pod.Spec.ResourceClaims, pod.Spec.TopologySpreadConstraints = nil, nil, nil
	if affinity := pod.Spec.Affinity; affinity != nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	v.alone = s.preFilter(v.profile, pod, nil)
	v.static = v.alone.state.Clone()
	v.static.SetSkipFilterPlugins(v.profile.dynamic.Union(v.alone.state.GetSkipFilterPlugins()))
	return v
}

// passesStatic runs the static filters once per kind of node.
func (s *Simulator) passesStatic(v *verdicts, node *cluster.Node) bool {
	if v.byName {
		return s.filter(v.profile, v.alone, v.static, node).IsSuccess()
	}
	kind := node.Kind
	if missing := kind.Slot + 1 - len(v.byKind); missing > 0 {
		v.byKind = append(v.byKind, make([]kindVerdict, missing)...)
	}
	known := &v.byKind[kind.Slot]
	if known.serial != kind.Serial {
		*known = kindVerdict{kind.Serial, s.filter(v.profile, v.alone, v.static, node).IsSuccess()}
	}
	return known.passes
}

// needsDevices reports whether a DRA driver may have to provide one of the shape's extended resources.
func (s *Simulator) needsDevices(shape *cluster.Shape) bool {
	for name := range shape.Requests.ScalarResources {
		if s.model.Stores.ExtendedResources.GetDeviceClass(name) != nil {
			return true
		}
	}
	return false
}

// SelectsByName reports whether a pod requires something of a node's name or hostname.
func SelectsByName(spec *corev1.PodSpec) bool {
	if _, ok := spec.NodeSelector[corev1.LabelHostname]; ok {
		return true
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return false
	}
	required := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	return required != nil && slices.ContainsFunc(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return len(term.MatchFields) > 0 || slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == corev1.LabelHostname
		})
	})
}
