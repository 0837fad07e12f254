package plugin

import (
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/hold"
)

// view is one snapshot, arranged for look-up by node.
type view struct {
	snapshot *hold.Snapshot
	nodes    map[string]*nodeClaims
	holders  map[types.UID]*holder
	// gangs are the sets of PodGroups, by the group's name.
	gangs map[types.NamespacedName]*v1alpha1.VirtualPodSet
	// owners are the top-level owners whose pods consume some booking.
	owners sets.Set[types.UID]
	// awaited is the highest priority among the holders that wait for machines, if any do.
	awaited *int32
	// enforced is false when the view can reject no pod.
	enforced bool
}

// holder is a VirtualPodSet that holds room.
type holder struct {
	set       *v1alpha1.VirtualPodSet
	consumers hold.Consumers
	shapes    []*shape
	// placed says which pod sets hold room on some node.
	placed []bool
}

// claim is a Hold or a Move.
type claim struct {
	portion
	priority int32
	enforced bool
	// holder is nil for a Move, whose room is for the pods of controller.
	holder     *holder
	podSet     int
	controller types.UID
}

// nodeClaims are the claims on one node, the enforced ones first.
type nodeClaims struct {
	claims   []claim
	enforced int
	// exclusive is the claim of the booking that has the node to itself.
	exclusive *claim
	// consumable is true if consumers use up some claim.
	consumable bool
	tally      atomic.Pointer[tally]
}

// tally is what is left of each claim while the node has one particular set of pods.
type tally struct {
	generation int64
	counts     []int64
}

func newView(s *hold.Snapshot, previous *view) *view {
	v := &view{
		snapshot: s,
		nodes:    make(map[string]*nodeClaims, len(previous.nodes)),
		holders:  make(map[types.UID]*holder, len(previous.holders)),
		gangs:    map[types.NamespacedName]*v1alpha1.VirtualPodSet{},
		owners:   sets.New[types.UID](),
	}
	for _, set := range s.Sets {
		v.addSet(set)
	}
	for _, h := range s.Holds {
		owner := v.holderOf(h.Set, previous)
		owner.placed[h.PodSet] = true
		v.addClaim(h.Node, claim{
			portion:  portion{owner.shapes[h.PodSet], int64(h.Count)},
			priority: h.Priority, enforced: h.Enforced, holder: owner, podSet: h.PodSet,
		})
	}
	for _, m := range s.Moves {
		v.addClaim(m.Node, claim{
			portion:  portion{shapeOf(m.Pod), int64(m.Count)},
			priority: corev1helpers.PodPriority(m.Pod), enforced: true, controller: controllerOf(m.Pod),
		})
	}
	for name := range s.Exclusive {
		v.markExclusive(name)
	}
	return v
}

func (v *view) addSet(set *v1alpha1.VirtualPodSet) {
	if set.Spec.Source.Kind == v1alpha1.SourcePodGroup {
		key := types.NamespacedName{Namespace: set.Namespace, Name: set.Spec.Source.Name}
		if other := v.gangs[key]; other == nil || other.Status.Phase.Ended() {
			v.gangs[key] = set
		}
	}
	if set.Status.Phase.Ended() {
		return
	}
	v.owners.Insert(set.Status.ConsumerOwners...)
	if set.Status.Upcoming == 0 || (set.Spec.Mode == v1alpha1.ModeSpare && set.Spec.ReservedFor == nil) {
		return
	}
	v.enforced = true
	for i := range set.Spec.PodSets {
		if priority := ptr.Deref(set.Spec.PodSets[i].Template.Spec.Priority, 0); v.awaited == nil || priority > *v.awaited {
			v.awaited = &priority
		}
	}
}

func (v *view) holderOf(set *v1alpha1.VirtualPodSet, previous *view) *holder {
	if h := v.holders[set.UID]; h != nil {
		return h
	}
	h := &holder{set: set, consumers: hold.ConsumersOf(set), placed: make([]bool, len(set.Spec.PodSets))}
	if old := previous.holders[set.UID]; old != nil && old.set.Generation == set.Generation {
		h.shapes = old.shapes
	} else {
		for i := range set.Spec.PodSets {
			h.shapes = append(h.shapes, shapeOf(&corev1.Pod{Spec: set.Spec.PodSets[i].Template.Spec}))
		}
	}
	v.holders[set.UID] = h
	return h
}

func (v *view) addClaim(node string, c claim) {
	n := v.nodes[node]
	if n == nil {
		n = &nodeClaims{}
		v.nodes[node] = n
	}
	if !c.enforced {
		n.claims = append(n.claims, c)
		return
	}
	n.claims = slices.Insert(n.claims, n.enforced, c)
	n.enforced++
	n.consumable = n.consumable || c.consumable()
	v.enforced = true
}

// markExclusive closes a node before its taint is written. A node whose holds have all been
// consumed needs nothing here, as it was tainted before its booking was announced.
func (v *view) markExclusive(node string) {
	n := v.nodes[node]
	if n == nil {
		return
	}
	for i := range n.enforced {
		if c := &n.claims[i]; c.holder != nil && c.holder.set.Spec.Exclusive {
			n.exclusive = c
		}
	}
}

// consumable reports whether a bound consumer uses the claim up. A reservation that refills and a
// Move keep no record of the pods that the planner has seen, so they stay whole until the next
// plan. That errs toward their owners, who may use the room in any case.
func (c *claim) consumable() bool {
	return c.holder != nil && (c.holder.set.Spec.Mode != v1alpha1.ModeSpare || c.holder.set.Spec.OneShot)
}

// remaining returns each claim's count, less the consumers that are on the node, bound or assumed,
// and that the planner has not counted. Without this they would take their room twice until the
// next plan. It returns nil where no claim can shrink.
func (n *nodeClaims) remaining(node fwk.NodeInfo, topOwner func(*corev1.Pod) types.UID) []int64 {
	if !n.consumable {
		return nil
	}
	if t := n.tally.Load(); t != nil && t.generation == node.GetGeneration() {
		return t.counts
	}
	counts := make([]int64, len(n.claims))
	for i := range n.claims {
		counts[i] = n.claims[i].count
	}
	for _, resident := range node.GetPods() {
		if i := n.drawnOn(resident.GetPod(), counts, topOwner); i >= 0 {
			counts[i]--
		}
	}
	n.tally.Store(&tally{node.GetGeneration(), counts})
	return counts
}

// drawnOn returns the index of the claim that an uncounted consumer uses, or -1.
func (n *nodeClaims) drawnOn(pod *corev1.Pod, counts []int64, topOwner func(*corev1.Pod) types.UID) int {
	for i := range n.enforced {
		c := &n.claims[i]
		if counts[i] > 0 && c.consumable() && c.holder.consumers.Match(pod, topOwner) &&
			!c.holder.consumers.Counted(pod) && c.holder.mayUse(pod, c.podSet) {
			return i
		}
	}
	return -1
}

// mayUse reports whether a consumer may take the room of one pod set. It keeps to the pod sets that
// it resembles while they hold any room, so that a driver does not land in a worker's place.
func (h *holder) mayUse(consumer *corev1.Pod, podSet int) bool {
	if len(h.placed) == 1 {
		return true
	}
	own := h.consumers.PodSets(consumer)
	return slices.Contains(own, podSet) || !slices.ContainsFunc(own, func(i int) bool { return h.placed[i] })
}

// arrived reports whether the plan knew the node well enough to put holds on it.
func (v *view) arrived(node string) bool {
	return v.snapshot.Arrived == nil || v.snapshot.Arrived.Has(node)
}

// sameVerdicts reports whether every pod that v rejects is rejected by next too, owners aside.
func (v *view) sameVerdicts(next *view) bool {
	if v.awaited != nil && (!ptr.Equal(v.awaited, next.awaited) || !v.snapshot.Arrived.Equal(next.snapshot.Arrived)) {
		return false
	}
	for name, n := range v.nodes {
		if n.enforced == 0 {
			continue
		}
		other := next.nodes[name]
		if other == nil || (n.exclusive == nil) != (other.exclusive == nil) ||
			!slices.EqualFunc(n.claims[:n.enforced], other.claims[:other.enforced], sameClaim) {
			return false
		}
	}
	return true
}

func sameClaim(a, b claim) bool {
	if a.count != b.count || a.priority != b.priority || a.podSet != b.podSet || a.controller != b.controller {
		return false
	}
	if a.holder == nil || b.holder == nil {
		return a.holder == b.holder
	}
	return a.holder.set.UID == b.holder.set.UID && a.holder.set.Generation == b.holder.set.Generation &&
		slices.Equal(a.holder.placed, b.holder.placed)
}

// consumesByOwner reports whether the pod's top-level owner makes it a consumer of some booking.
func (v *view) consumesByOwner(pod *corev1.Pod) bool {
	return len(v.owners) > 0 && v.snapshot.TopOwner != nil && v.owners.Has(v.snapshot.TopOwner(pod))
}

func controllerOf(pod *corev1.Pod) types.UID {
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		return ref.UID
	}
	return ""
}
