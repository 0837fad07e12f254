package planinput

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// crowdedOut is true if the pods have no pool only because the history is full.
	crowdedOut bool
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
	w.selected = map[string]bool{}
	w.forgetLeftOut()
	w.sorter = newSorter(in, w.model, slices.Clone(w.history.Pools))
	w.members, w.shapes = map[*cluster.Class]member{}, map[*cluster.Shape]sorted{}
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
	return w.selects(class.Namespace) && class.Priority >= 0 && !w.model.Expendable(class)
}

func (w *WaitTarget) selects(name string) bool {
	selected, known := w.selected[name]
	if !known {
		selected = Selects(w.settings.Namespaces, cmp.Or(w.namespace(name), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
		w.selected[name] = selected
	}
	return selected
}

// Selects reports whether a waitTarget's selector takes a namespace in. One from a file lacks the label with its name.
func Selects(selector labels.Selector, namespace *corev1.Namespace) bool {
	return selector.Matches(labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: namespace.Name}))
}

// namespace returns nil if there is none.
func (w *WaitTarget) namespace(name string) *corev1.Namespace {
	namespace, _ := w.model.Stores.Core().V1().Namespaces().Lister().Get(name) // It fails only for that reason.
	return namespace
}

// forgetLeftOut begins a pool anew once much of what it has learned is from namespaces that are no longer selected. It
// would else keep room for their rises for weeks. A namespace that was deleted stands for the next one like it.
func (w *WaitTarget) forgetLeftOut() {
	const much = 0.2
	var leftOut, all float64
	w.history.Pools = slices.DeleteFunc(w.history.Pools, func(p *pool) bool {
		size := 0.0
		for _, n := range p.Namespaces {
			if w.namespace(n.Value) != nil && !w.selects(n.Value) {
				size += n.Count
			}
		}
		if all += p.Namespaces.Added(); size <= much*p.Namespaces.Added() {
			return false
		}
		leftOut += size
		return true
	})
	if leftOut > much*all {
		w.history.Feedback, w.record.Days, w.changed = forecast.Feedback{}, nil, true
	}
}

// memberOf is for classes that are known to fit some node, as it begins a pool where there is none.
func (w *WaitTarget) memberOf(class *cluster.Class) member {
	m, known := w.members[class]
	if known || !w.counts(class) {
		return m
	}
	if s := w.sort(class.Shape); s.ok {
		m = w.join(s, class.Namespace)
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

// join begins no pool for pods that no group suits, such as the control plane's, since no room can be bought for them.
func (w *WaitTarget) join(s sorted, namespace string) member {
	m := member{pool: w.history.pool(s.key), shape: s.shape}
	if m.pool != nil {
		return m
	}
	m.pool = &pool{rules: s.rules, key: s.key}
	if m.pool.readGroups(w.sorter.groups); m.pool.Machine == nil {
		return member{}
	}
	if (len(w.history.Pools) >= mostPools || w.history.models() >= mostModels) && !w.makeWay(namespace) {
		return member{crowdedOut: true}
	}
	w.history.Pools = append(w.history.Pools, m.pool)
	w.note(m, namespace, runningWeight)
	return m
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
