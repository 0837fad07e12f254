package migrate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/offline/manifest"
)

// scaler is the command line of a cluster-proportional-autoscaler.
type scaler struct {
	target, namespace, configMap, defaults, nodeLabels string
}

// parameters are its settings. Exactly one is set.
type parameters struct {
	Linear *struct {
		CoresPerReplica, NodesPerReplica float64
		Min, Max                         int32
		PreventSinglePointFailure        bool
	}
	// Ladder's steps are pairs of a cluster size and the replicas from that size on.
	Ladder *struct{ CoresToReplicas, NodesToReplicas [][2]int32 }
}

func scalerOf(d *appsv1.Deployment, c *corev1.Container) scaler {
	var s scaler
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.Usage = func() {}
	flags.StringVar(&s.target, "target", "", "")
	flags.StringVar(&s.namespace, "namespace", "", "")
	flags.StringVar(&s.configMap, "configmap", "", "")
	flags.StringVar(&s.defaults, "default-params", "", "")
	flags.StringVar(&s.nodeLabels, "nodelabels", "", "")
	if flags.Parse(slices.Concat(c.Command, c.Args)) != nil || s.configMap == "" && s.defaults == "" {
		return scaler{}
	}
	// A reference to a variable is the pod's own namespace, from the downward API.
	if s.namespace == "" || strings.HasPrefix(s.namespace, "$(") {
		s.namespace = d.Namespace
	}
	return s
}

func (s scaler) targets(d *appsv1.Deployment) bool {
	return slices.Contains(strings.Split(strings.ToLower(s.target), ","), "deployment/"+d.Name)
}

func (s scaler) parameters(configMaps ConfigMaps) (p parameters, err error) {
	cm, err := configMaps(s.namespace, s.configMap)
	switch {
	case err != nil:
		return p, err
	case cm != nil && cm.Data["linear"] != "":
		err = json.Unmarshal([]byte(cm.Data["linear"]), &p.Linear)
	case cm != nil && cm.Data["ladder"] != "":
		err = json.Unmarshal([]byte(cm.Data["ladder"]), &p.Ladder)
	case s.defaults != "":
		err = json.Unmarshal([]byte(s.defaults), &p)
	}
	if err == nil && p.Linear == nil && p.Ladder == nil {
		err = fmt.Errorf("ConfigMap %s is missing or has neither linear nor ladder", s.configMap)
	}
	return p, err
}

func (m *Migration) followProportional(objects *manifest.Objects, configMaps ConfigMaps) {
	for _, d := range manifest.All[*appsv1.Deployment](objects) {
		for _, c := range d.Spec.Template.Spec.Containers {
			s := scalerOf(d, &c)
			if !s.targets(m.From) {
				continue
			}
			if s.namespace != m.From.Namespace {
				// helm template leaves the namespace out of objects, but not out of arguments.
				if d.Namespace == m.From.Namespace && manifest.Named[*appsv1.Deployment](objects, s.namespace, m.From.Name) == nil {
					m.note("The cluster-proportional-autoscaler %s is not converted: it sizes a Deployment of this name in namespace %s. If that is this one, run migrate with -n %[2]s.", d.Name, s.namespace)
				}
				continue
			}
			m.settings = s.configMap
			if !strings.Contains(s.target, ",") {
				m.Obsolete = append(m.Obsolete, manifest.KeyOf(d))
			}
			if err := m.convert(objects, s, configMaps); err != nil {
				m.note("The cluster-proportional-autoscaler %s is not converted: %v. The buffer has the Deployment's present size.", d.Name, err)
			}
			return
		}
	}
}

func (m *Migration) convert(objects *manifest.Objects, s scaler, configMaps ConfigMaps) error {
	p, err := s.parameters(configMaps)
	if err != nil {
		return err
	}
	selector, err := labels.ConvertSelectorToLabelsMap(s.nodeLabels)
	if err != nil {
		return fmt.Errorf("a nodeSelector cannot express --nodelabels=%s", s.nodeLabels)
	}
	size := sizeOf(objects, selector)
	rule := p.linear
	if p.Linear == nil {
		if falls(p.Ladder.CoresToReplicas) || falls(p.Ladder.NodesToReplicas) {
			return errors.New("its ladder steps down as the cluster grows, and a share can only rise")
		}
		rule = p.ladder
	}
	line := rule(size)
	switch {
	case line.perNode > 0 && size.nodes == 0 && line.perCore == 0:
		return errors.New("it counts nodes, and the input has none to take a size from")
	case line.perNode > 0 && size.nodes == 0:
		m.note("The rule by nodes is left out: the input has no nodes to take a size from.")
	case line.perNode > 0:
		m.note("The rule by nodes is converted at today's mean of %.3g cores a node.", size.cores/size.nodes)
		line.perCore = max(line.perCore, line.perNode*size.nodes/size.cores)
	}
	cores, _ := m.chunkCores(size)
	share := 100 * line.perCore * cores
	percent := math.Ceil(share - 1e-9)
	switch {
	case cores == 0:
		return errors.New("the pods request no CPU, so they are no share of the cores")
	case !(percent > 0 && percent <= 1000) || line.min < 0 || line.max != nil && *line.max < line.min:
		return fmt.Errorf("its settings come to %v%% with a minimum of %d, which is no usable rule", percent, line.min)
	}
	m.Buffer.Spec.Replicas = &line.min
	m.policy().Proportional = &v1alpha1.Proportional{Percent: int32(percent), NodeSelector: selector, Min: &line.min, Max: line.max}
	if p.Linear == nil {
		m.note("The ladder's steps become one slope between its lowest and highest step.")
	} else if p.Linear.PreventSinglePointFailure && p.Linear.Min < 2 {
		m.note("preventSinglePointFailure becomes a minimum of 2, also on a cluster of one node.")
	}
	m.noteDifferences(size, line.perCore, percent)
	return nil
}

// noteDifferences says where the percent keeps other room than the autoscaler did.
func (m *Migration) noteDifferences(size clusterSize, perCore, percent float64) {
	cores, of := m.chunkCores(size)
	share := 100 * perCore * cores
	m.note("The autoscaler kept about %.3g%% of the nodes' %s. proportional keeps %v%% of what real pods request, in whichever of CPU and memory needs more, so it shrinks on a cluster that is not full.", share, of, percent)
	request := m.chunk()
	if byCores := math.Ceil(100*perCore*request.Cpu().AsApproximateFloat64() - 1e-9); byCores > percent {
		m.note("That is as much as before only where pods request all the memory. If they use up the CPUs first, set percent to %v.", byCores)
	}
	if percent >= 1.5*share {
		m.note("percent is a whole number, so this keeps up to %.3g times the room. Cap it with max.", percent/share)
	}
	if size.memory == 0 && !request.Memory().IsZero() {
		if perCPU := request.Memory().AsApproximateFloat64() / (1 << 30) / cores; perCPU < usualGiBPerCPU {
			m.note("A chunk has %.2g GiB a CPU. Where pods request %d GiB a CPU, memory sets the count, at %.3g times the autoscaler's. Add the nodes to the input for a percent that allows for this.",
				perCPU, usualGiBPerCPU, math.Round(10*usualGiBPerCPU/perCPU)/10)
		}
	}
}

// usualGiBPerCPU is the shape of general-purpose machines.
const usualGiBPerCPU = 4

// chunkCores is how many of the nodes' cores a chunk stands for, and in which resource. proportional
// counts by the resource that needs more chunks, which is the one that a chunk has the smaller share of.
func (m *Migration) chunkCores(size clusterSize) (cores float64, of string) {
	request := m.chunk()
	cores = request.Cpu().AsApproximateFloat64()
	if size.memory > 0 && !request.Memory().IsZero() {
		if byMemory := request.Memory().AsApproximateFloat64() / size.memory * size.cores; cores == 0 || byMemory < cores {
			return byMemory, "memory"
		}
	}
	return cores, "cores"
}

func (m *Migration) chunk() corev1.ResourceList {
	pod := &corev1.Pod{Spec: *m.Template.Template.Spec.DeepCopy()}
	manifest.Scheme.Default(pod)
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}

type clusterSize struct{ nodes, cores, memory float64 }

func sizeOf(objects *manifest.Objects, selector labels.Set) (size clusterSize) {
	for _, node := range manifest.All[*corev1.Node](objects) {
		if cores := node.Status.Allocatable.Cpu().AsApproximateFloat64(); cores > 0 && selector.AsSelector().Matches(labels.Set(node.Labels)) {
			size.nodes++
			size.cores += cores
			size.memory += node.Status.Allocatable.Memory().AsApproximateFloat64()
		}
	}
	return size
}

// line is a rule as replicas per core and per node, within bounds.
type line struct {
	perCore, perNode float64
	min              int32
	max              *int32
}

func (p parameters) linear(clusterSize) line {
	l := line{min: max(1, p.Linear.Min)}
	if p.Linear.PreventSinglePointFailure {
		l.min = max(2, l.min)
	}
	if p.Linear.Max != 0 {
		l.max = ptr.To(max(p.Linear.Max, l.min))
	}
	if p.Linear.CoresPerReplica > 0 {
		l.perCore = 1 / p.Linear.CoresPerReplica
	}
	if p.Linear.NodesPerReplica > 0 {
		l.perNode = 1 / p.Linear.NodesPerReplica
	}
	return l
}

func bySize(a, b [2]int32) int { return cmp.Compare(a[0], b[0]) }

func falls(steps [][2]int32) bool {
	return !slices.IsSortedFunc(slices.SortedStableFunc(slices.Values(steps), bySize), func(a, b [2]int32) int { return cmp.Compare(a[1], b[1]) })
}

// ladder takes the slope that gives today's replicas at today's size. With no size known, it takes
// the one that reaches the top step where the ladder does.
func (p parameters) ladder(today clusterSize) line {
	l := line{max: new(int32)}
	slope := func(steps [][2]int32, size float64) float64 {
		if len(steps) == 0 {
			return 0
		}
		slices.SortFunc(steps, bySize)
		size = cmp.Or(size, float64(steps[len(steps)-1][0]), 1)
		replicas := steps[0][1]
		l.min = max(l.min, replicas)
		for _, step := range steps {
			*l.max = max(*l.max, step[1])
			if float64(step[0]) <= size {
				replicas = step[1]
			}
		}
		return float64(replicas) / size
	}
	perCore, perNode := slope(p.Ladder.CoresToReplicas, today.cores), slope(p.Ladder.NodesToReplicas, today.nodes)
	l.perCore, l.perNode = perCore, perNode
	return l
}
