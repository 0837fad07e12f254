package fleet

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/fleet/catalog"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
)

const (
	// recount is the least time between two counts of the running pods, which reads them all.
	recount = 10 * time.Second
	// remember is how long shapes are cached.
	remember = 5 * time.Minute
	// mostNodes is how many of the least used nodes are each given a type that would suit them.
	mostNodes = 64
	// unsized is the count assumed for a buffer that the planner has yet to size.
	unsized = 64
)

// shape is all that picking types needs to know of a pod.
type shape struct {
	rules *rules
	size  amounts
	alone bool
	// together is true of a booking's pods that are to share a domain, all or in slices.
	together bool
}

// pods are a number of one shape.
type pods struct {
	shape
	count int64
}

// occupant is the pods of one node, summed. Its rules are those of one that has any.
type occupant struct {
	shape
	// idleCost is the part of the node's price that they leave unused.
	idleCost float64
}

// podCounter sorts a cluster's pods into shapes.
type podCounter struct {
	shapes    map[*cluster.Shape]shape
	templates map[*corev1.PodTemplateSpec]shape
	rules     map[string]*rules
	forgotten time.Time

	// running and occupants are of the nodes of groups, as they were at counted.
	running   []pods
	occupants []occupant
	counted   time.Time
}

// forget lets go of the pods that have gone, which nothing reports.
func (c *podCounter) forget(now time.Time) {
	if c.shapes == nil || now.Sub(c.forgotten) > remember {
		c.forgotten = now
		c.shapes, c.templates, c.rules = map[*cluster.Shape]shape{}, map[*corev1.PodTemplateSpec]shape{}, map[string]*rules{}
	}
}

func (c *podCounter) shapeOf(class *cluster.Class) shape {
	s, known := c.shapes[class.Shape]
	if !known {
		s = c.newShape(class)
		c.shapes[class.Shape] = s
	}
	return s
}

func (c *podCounter) newShape(class *cluster.Class) shape {
	spec, r := class.Spec, &class.Requests
	others := maps.Clone(r.ScalarResources)
	delete(others, catalog.GPU)
	if len(others) == 0 {
		others = nil
	}
	key := nodegroup.Fingerprint(spec.NodeSelector, nodeAffinityOf(spec), spec.Tolerations, others)
	if c.rules[key] == nil {
		c.rules[key] = newRules(key, spec, others)
	}
	size := amounts{milliCPU: r.MilliCPU, memory: r.Memory, gpus: r.ScalarResources[catalog.GPU], pods: 1}
	return shape{rules: c.rules[key], size: size, alone: class.Repels() || len(class.Ports) > 0}
}

func (c *podCounter) shapeOfTemplate(template *corev1.PodTemplateSpec, nodeSelector map[string]string) shape {
	s, known := c.templates[template]
	if !known {
		pod := &corev1.Pod{Spec: template.Spec}
		if len(nodeSelector) > 0 {
			pod.Spec.NodeSelector = maps.Clone(nodeSelector)
			maps.Copy(pod.Spec.NodeSelector, template.Spec.NodeSelector)
		}
		s = c.newShape(cluster.NewClass(pod, true))
		c.templates[template] = s
	}
	return s
}

// wanted returns the pods that may need a new node: those that are pending, declared, or on nodes that are going or
// that their own group cannot renew.
func (c *podCounter) wanted(in *plan.Input, model *cluster.Model) []pods {
	counts := map[shape]int64{}
	for _, class := range model.PendingClasses() {
		if pending := class.Pending(); pending[0].Movable && class.Priority >= in.Settings.ExpendableBelow {
			counts[c.shapeOf(class)] += int64(len(pending))
		}
	}
	for _, set := range in.Sets {
		if !set.Status.Phase.Ended() {
			c.countSet(counts, set)
		}
	}
	for _, leaving := range in.Leaving {
		c.countNode(counts, model.Node(leaving.Node))
	}
	for _, g := range in.Groups {
		for i := range g.Machines {
			m := &g.Machines[i]
			if m.State == nodegroup.Interrupted || m.State == nodegroup.Deleting || g.Retired() && mayBeRenewed(&in.Settings.Renewal, model.Node(m.Node)) {
				c.countNode(counts, model.Node(m.Node))
			}
		}
	}
	return sorted(counts)
}

func mayBeRenewed(settings *config.Renewal, node *cluster.Node) bool {
	return settings.OnDrift || settings.OnFailure || settings.MaxNodeAge > 0 || node != nil && node.Object().Annotations[v1alpha1.RenewAnnotation] == "true"
}

// countSet counts a set in full even if it has its room, since this very pass may find that room taken.
func (c *podCounter) countSet(counts map[shape]int64, set *v1alpha1.VirtualPodSet) {
	var nodeSelector map[string]string
	var sized int32
	if p := set.Spec.Proportional; p != nil {
		nodeSelector, sized = p.NodeSelector, cmp.Or(set.Status.Wanted, unsized)
	} else if n := set.Spec.SpareNodes; n != nil {
		nodeSelector, sized = n.NodeSelector, n.Count
	}
	for i := range set.Spec.PodSets {
		podSet := &set.Spec.PodSets[i]
		s := c.shapeOfTemplate(&podSet.Template, nodeSelector)
		key := togetherKey(podSet)
		s.together = (key != "" || podSet.Topology != nil) && set.Spec.Mode != v1alpha1.ModeSpare
		counts[s] += int64(max(podSet.Count, sized, 1))
		// The types that are cheapest for single pods may all be too small for those that have to share a node.
		if n := int64(onOneNode(podSet, key)); s.together && n > 1 {
			s.size = sumOf([]podLoad{{size: s.size, count: n}}).share(1)
			counts[s]++
		}
	}
}

// togetherKey returns the label of which a pod set's nodes are to have one value, or "".
func togetherKey(podSet *v1alpha1.PodSet) string {
	if t := podSet.Topology; t != nil && t.Key != "" {
		return t.Key
	}
	if a := podSet.Template.Spec.Affinity; a != nil && a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		return a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey
	}
	return ""
}

// onOneNode returns how many of a pod set's pods are to share a node.
func onOneNode(podSet *v1alpha1.PodSet, key string) int32 {
	if key == corev1.LabelHostname {
		return podSet.Count
	}
	if t := podSet.Topology; t != nil {
		if i := slices.IndexFunc(t.Slices, func(s v1alpha1.Slice) bool { return s.Key == corev1.LabelHostname }); i >= 0 {
			return min(t.Slices[i].Size, podSet.Count)
		}
	}
	return 1
}

func (c *podCounter) countNode(counts map[shape]int64, node *cluster.Node) {
	if node == nil {
		return
	}
	for _, pod := range node.Bound() {
		if pod.Movable {
			counts[c.shapeOf(pod.Class)]++
		}
	}
}

// countRunning counts the pods on the nodes of groups, unless it did so lately. It then returns when to call it again.
func (c *podCounter) countRunning(in *plan.Input, model *cluster.Model) (again time.Time) {
	if due := c.counted.Add(recount); in.Now.Before(due) && !in.Now.Before(c.counted) && !in.TimersElapsed {
		return due
	}
	counts := map[shape]int64{}
	c.occupants, c.counted = nil, in.Now
	for _, g := range in.Groups {
		for i := range g.Machines {
			if node := model.Node(g.Machines[i].Node); node != nil && node.MovableCount() > 0 && g.Machines[i].State == nodegroup.Running {
				c.countNode(counts, node)
				c.occupants = append(c.occupants, c.occupantOf(node, g.Price))
			}
		}
	}
	slices.SortStableFunc(c.occupants, func(a, b occupant) int { return cmp.Compare(b.idleCost, a.idleCost) })
	c.running, c.occupants = sorted(counts), slices.Clone(c.occupants[:min(len(c.occupants), mostNodes)])
	return time.Time{}
}

func (c *podCounter) occupantOf(node *cluster.Node, price float64) (o occupant) {
	for _, pod := range node.Bound() {
		if pod.Movable {
			if o.rules = c.shapeOf(pod.Class).rules; o.rules.required != nil {
				break
			}
		}
	}
	used, has := node.Workload(), node.Info().Allocatable
	o.size = amounts{milliCPU: used.MilliCPU, memory: used.Memory, gpus: used.ScalarResources[catalog.GPU], pods: int64(node.MovableCount())}
	o.idleCost = price * (1 - min(float64(used.MilliCPU)/float64(max(has.MilliCPU, 1)), float64(used.Memory)/float64(max(has.Memory, 1))))
	return o
}

func sorted(counts map[shape]int64) []pods {
	list := make([]pods, 0, len(counts))
	for s, count := range counts {
		list = append(list, pods{s, count})
	}
	rank := func(is bool) int {
		if is {
			return 1
		}
		return 0
	}
	slices.SortFunc(list, func(a, b pods) int {
		if by := cmp.Or(cmp.Compare(b.size.milliCPU, a.size.milliCPU), cmp.Compare(b.size.memory, a.size.memory), cmp.Compare(b.size.gpus, a.size.gpus)); by != 0 {
			return by
		}
		return cmp.Or(cmp.Compare(a.rules.key, b.rules.key), cmp.Compare(b.size.pods, a.size.pods), rank(a.alone)-rank(b.alone), rank(a.together)-rank(b.together))
	})
	return list
}
