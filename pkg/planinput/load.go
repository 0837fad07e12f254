package planinput

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/demand/forecast"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/plan"
)

const (
	// mostPools and mostModels bound the history.
	mostPools, mostModels = 16, 40
	// runningWeight is what each minute of a running pod counts for beside a new pod: as if it were replaced weekly.
	runningWeight = 1e-4
)

// podsByPool sorts pods into pools. Events keep it current, and it is made anew each minute, since groups and namespaces change.
type podsByPool struct {
	sorter sorter
	// members has no pool for the classes that do not count.
	members   map[*cluster.Class]member
	shapes    map[*cluster.Shape]sorted
	templates map[*corev1.PodTemplateSpec]*cluster.Shape
	selected  map[string]bool
	// placed is how many of a class's pending pods count: any number if the last plan had room for all, and else those
	// that it had room for. The others may never fit, and a queue is no rise each time that a place comes free.
	placed map[*cluster.Class]int
}

// sorted is a shape of pod as pools see it.
type sorted struct {
	rules
	key   string
	shape forecast.Shape
	ok    bool
}

type member struct {
	pool  *pool
	shape forecast.Shape
}

// served is false for pods that come with their node or book their own room.
func served(pod *cluster.Pod) bool {
	return pod.Movable && hold.RequestOf(pod.Pod) == "" && hold.GangOf(pod.Pod) == ""
}

// takesRoom leaves out a pod that is being evicted, or its successor would pass for a rise in demand.
func takesRoom(pod *cluster.Pod) bool {
	if pod == nil || pod.Spec.NodeName == "" || !served(pod) {
		return false
	}
	return !pod.Class.Terminating || !disrupted(pod)
}

// disrupted is true for a pod that is evicted or preempted, or whose node has failed.
func disrupted(pod *cluster.Pod) bool {
	_, condition := podutil.GetPodCondition(&pod.Status, corev1.DisruptionTarget)
	return condition != nil && condition.Status == corev1.ConditionTrue
}

// recount reads every bound pod.
func (w *WaitTarget) recount(in *plan.Input) {
	w.sorter = newSorter(in, w.model, slices.Clone(w.history.Pools))
	w.members, w.shapes, w.selected = map[*cluster.Class]member{}, map[*cluster.Shape]sorted{}, map[string]bool{}
	w.templates = map[*corev1.PodTemplateSpec]*cluster.Shape{}
	counts := map[*cluster.Class]int{}
	for _, node := range w.model.Nodes() {
		for _, pod := range node.Bound() {
			if takesRoom(pod) {
				counts[pod.Class]++
			}
		}
	}
	for _, p := range w.history.Pools {
		p.bound = forecast.Load{}
	}
	// The order decides which pools there are if there is not space for all, and the last digits of every sum.
	for _, class := range slices.SortedFunc(maps.Keys(counts), (*cluster.Class).Compare) {
		if m := w.memberOf(class); m.pool != nil {
			m.pool.bound.Add(m.shape, counts[class])
			w.note(m, class.Namespace, runningWeight*float64(counts[class]))
		}
	}
	for _, p := range w.history.Pools {
		p.readGroups(in.Groups)
	}
	w.forgetDisplaced()
}

// loads yields each pool's, with the pods that are about to have a node.
func (w *WaitTarget) loads() iter.Seq2[*pool, forecast.Load] {
	pending := slices.DeleteFunc(w.model.PendingClasses(), func(c *cluster.Class) bool { return w.placed[c] == 0 || w.memberOf(c).pool == nil })
	return func(yield func(*pool, forecast.Load) bool) {
		for _, p := range w.history.Pools {
			load := p.bound
			for _, class := range pending {
				if m := w.members[class]; m.pool == p {
					load.Add(m.shape, min(len(class.Pending()), w.placed[class]))
				}
			}
			if !yield(p, load) {
				return
			}
		}
	}
}

// counts is false for pods of a negative priority, which are those that may wait, and for namespaces that are left out.
func (w *WaitTarget) counts(class *cluster.Class) bool {
	selected, known := w.selected[class.Namespace]
	if !known {
		set := labels.Set{}
		if namespace, err := w.model.Stores.Core().V1().Namespaces().Lister().Get(class.Namespace); err == nil {
			set = namespace.Labels
		}
		selected = w.settings.Namespaces.Matches(labels.Merge(set, labels.Set{corev1.LabelMetadataName: class.Namespace}))
		w.selected[class.Namespace] = selected
	}
	return selected && class.Priority >= 0 && !w.model.Expendable(class)
}

// memberOf is for classes that are known to fit some node, as it begins a pool where there is none.
func (w *WaitTarget) memberOf(class *cluster.Class) member {
	m, known := w.members[class]
	if known || !w.counts(class) {
		return m
	}
	if s := w.sort(class.Shape); s.ok {
		m = member{w.poolFor(s, class.Namespace), s.shape}
	}
	w.members[class] = m
	return m
}

func (c *podsByPool) sort(shape *cluster.Shape) sorted {
	s, known := c.shapes[shape]
	if !known {
		if s.rules, s.ok = c.sorter.rulesOf(shape); s.ok {
			s.key, s.shape = s.fingerprint(), s.shapeOf(shape)
		}
		c.shapes[shape] = s
	}
	return s
}

// poolFor begins none for pods that no group suits, such as the control plane's, since no room can be bought for them.
func (w *WaitTarget) poolFor(s sorted, namespace string) *pool {
	if p := w.history.pool(s.key); p != nil {
		return p
	}
	p := &pool{rules: s.rules, key: s.key}
	p.readGroups(w.sorter.groups)
	if p.Machine == nil || (len(w.history.Pools) >= mostPools || w.history.models() >= mostModels) && !w.makeWay(namespace) {
		return nil
	}
	w.history.Pools = append(w.history.Pools, p)
	w.note(member{p, s.shape}, namespace, runningWeight)
	return p
}

// makeWay drops the quietest pool of the namespace that has most, unless the newcomer's has nearly as many.
func (w *WaitTarget) makeWay(newcomer string) bool {
	owned := map[string]int{}
	for _, p := range w.history.Pools {
		owned[p.Namespaces.Commonest()]++
	}
	victim := slices.MaxFunc(w.history.Pools, func(a, b *pool) int {
		return cmp.Or(cmp.Compare(owned[a.Namespaces.Commonest()], owned[b.Namespaces.Commonest()]), cmp.Compare(b.Namespaces.Total(), a.Namespaces.Total()))
	})
	if owned[victim.Namespaces.Commonest()] <= owned[newcomer]+1 {
		return false
	}
	w.history.Pools = slices.DeleteFunc(w.history.Pools, func(p *pool) bool { return p == victim })
	return true
}

// note tells a pool of some pods.
func (w *WaitTarget) note(m member, namespace string, weight float64) {
	m.pool.Note(m.shape, weight, w.history.models() < mostModels)
	m.pool.Namespaces.Add(namespace, weight*m.shape.Size)
}
