package builders

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Random draws nodes and pods from so few values that their constraints meet often.
type Random struct{ *rand.Rand }

// Seeded returns a generator whose output depends on the seed alone.
func Seeded(seed uint64) Random {
	return Random{rand.New(rand.NewPCG(seed, 0))} //nolint:gosec // Tests must repeat.
}

// Pick returns one of the options.
func Pick[T any](r Random, options ...T) T { return options[r.IntN(len(options))] }

// OneIn is true once in n times.
func (r Random) OneIn(n int) bool { return r.IntN(n) == 0 }

// Node may lack a zone, and may have a pool label, a taint, GPUs or few pod slots.
func (r Random) Node() NodeBuilder {
	node := Node(Pick(r, "2", "4", "8"), Pick(r, "8Gi", "16Gi"))
	if !r.OneIn(10) {
		node = node.Zone(Pick(r, "a", "b", "c"))
	}
	if r.OneIn(2) {
		node = node.Label("pool", Pick(r, "x", "y"))
	}
	if r.OneIn(6) {
		node = node.Taint("dedicated")
	}
	if r.OneIn(6) {
		node = node.Providing("nvidia.com/gpu", "2")
	}
	if r.OneIn(6) {
		node = node.Providing("pods", "4")
	}
	return node
}

func (r Random) app() string { return fmt.Sprint("app", r.IntN(4)) }

func (r Random) topologyKey() string { return Pick(r, corev1.LabelTopologyZone, corev1.LabelHostname) }

// PlainPod has no constraint that involves other pods' labels.
func (r Random) PlainPod() PodBuilder {
	pod := Pod(r.app(), Pick(r, "0", "250m", "500m", "1", "1500m", "3"), Pick(r, "256Mi", "1Gi", "5Gi"))
	if r.OneIn(5) {
		pod = pod.Selecting("pool", Pick(r, "x", "y"))
	}
	if r.OneIn(3) {
		pod = pod.Tolerating("dedicated")
	}
	if r.OneIn(10) {
		pod = pod.Requesting("nvidia.com/gpu", "1")
	}
	if r.OneIn(10) {
		pod = pod.HostPort(8080)
	}
	return pod
}

// Pod may also have spread constraints, affinity and anti-affinity, or another namespace.
func (r Random) Pod() PodBuilder {
	pod := r.PlainPod().Label("revision", Pick(r, "1", "2"))
	for range 2 {
		if r.OneIn(4) {
			pod = pod.Spread(r.topologyKey(), Pick[int32](r, 1, 1, 2), r.varySpread)
		}
	}
	if r.OneIn(5) {
		pod = pod.Avoiding(r.app(), r.topologyKey()).With(func(p *corev1.Pod) {
			r.varyTerm(&p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0])
		})
	}
	if r.OneIn(8) {
		pod = pod.Joining(r.app(), r.topologyKey())
	}
	if r.OneIn(6) {
		pod = pod.With(func(p *corev1.Pod) { p.Namespace = "other" })
	}
	return pod
}

func (r Random) selector() *metav1.LabelSelector {
	expression := func(op metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: op, Values: values}}}
	}
	return Pick(r, nil, &metav1.LabelSelector{}, App(r.app()), expression(metav1.LabelSelectorOpExists),
		expression(metav1.LabelSelectorOpIn, r.app(), r.app()), expression(metav1.LabelSelectorOpNotIn, r.app()))
}

func (r Random) varySpread(c *corev1.TopologySpreadConstraint) {
	if r.OneIn(3) {
		c.LabelSelector = r.selector()
	}
	if r.OneIn(4) {
		c.MinDomains = ptr.To[int32](3)
	}
	if r.OneIn(4) {
		c.NodeAffinityPolicy = ptr.To(corev1.NodeInclusionPolicyIgnore)
	}
	if r.OneIn(4) {
		c.NodeTaintsPolicy = ptr.To(corev1.NodeInclusionPolicyHonor)
	}
	if r.OneIn(4) {
		c.MatchLabelKeys = []string{"revision"}
	}
	if r.OneIn(8) {
		c.WhenUnsatisfiable = corev1.ScheduleAnyway
	}
}

func (r Random) varyTerm(term *corev1.PodAffinityTerm) {
	if r.OneIn(4) {
		term.LabelSelector = r.selector()
	}
	if r.OneIn(4) {
		term.NamespaceSelector = Pick(r, &metav1.LabelSelector{}, App("none"))
	}
}
