package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodegroup"
)

// candidate is a node that may go if what it holds fits elsewhere.
type candidate struct {
	*site
	cause       Cause
	utilization float64
	// since is when the node became unneeded, and wait how long it must stay so.
	since time.Time
	wait  time.Duration
	// grew is when its group last grew. What a swap of this very node orders does not count.
	grew time.Time
	// pods are those to evict. They are listed on first use.
	pods []*cluster.Pod
}

func (st *site) keep(reason, message string) { st.keptFor, st.keptMessage = reason, message }

// candidates gives every other node its reason for staying, and returns the rest in the order to try them.
func (s *pass) candidates() []*candidate {
	givenBack := s.givenBack()
	var found []*candidate
	for _, st := range s.real() {
		if st.removed {
			continue
		}
		if st.keep(s.ineligible(st, givenBack[st])); st.keptFor != "" {
			continue
		}
		if c := s.appraise(st, givenBack[st]); c != nil {
			found = append(found, c)
		}
	}
	rank := func(a, b *candidate) int {
		return cmp.Or(
			cmp.Compare(min(a.node.MovableCount(), 1), min(b.node.MovableCount(), 1)),
			// A timer that is running is not thrown away for a node that has just become as good.
			a.since.Compare(b.since),
			cmp.Compare(a.node.MovableCount(), b.node.MovableCount()),
			cmp.Compare(len(a.node.Info().Pods), len(b.node.Info().Pods)),
			cmp.Compare(b.group.Price, a.group.Price),
			cmp.Compare(a.utilization, b.utilization))
	}
	// Of equals, the last by name goes first: placement fills from the first.
	slices.Reverse(found)
	slices.SortStableFunc(found, rank)
	s.balanceZones(found, rank)
	return found
}

func (s *pass) ineligible(st *site, givenBack bool) (reason, message string) {
	switch {
	case st.state == leaving:
		return KeptBeingDeleted, "it is being deleted"
	case st.group == nil:
		return KeptNotAutoscaled, "it is in no autoscaled group"
	case st.state == starting:
		return KeptStarting, "it has not finished starting"
	case !s.Settings.ScaleDown.Enabled && !givenBack:
		return KeptDisabled, "scale-down is turned off"
	case st.facts.protected:
		return KeptAnnotation, "it has the annotation " + scaleDownDisabledAnnotation + " or " + doNotDisruptAnnotation
	case s.NoScaleDown != nil:
		return s.NoScaleDown.Reason, s.NoScaleDown.Message
	case st.group.NoScaleDown != nil:
		return st.group.NoScaleDown.Reason, st.group.NoScaleDown.Message
	case st.owner != nil:
		return heldBy(st.owner)
	}
	for _, sp := range st.spots {
		if d := sp.claim.set; sp.live() && d != nil && d.booking() {
			return heldBy(d)
		}
	}
	return s.needed(st)
}

// needed says what keeps a node as the removals chosen so far leave things.
func (s *pass) needed(st *site) (reason, message string) {
	for _, sp := range st.spots {
		if sp.live() && sp.claim.set == nil {
			return KeptDestination, "pods that are pending or have to move are planned onto it"
		}
	}
	if st.group.atMinimum() {
		return KeptGroupMinimum, fmt.Sprintf("its group would fall below its minimum of %d", st.group.Min)
	}
	if l := s.belowMinimum(st); l != nil {
		return KeptClusterMinimum, "the cluster would fall below its minimum of " + l.resource
	}
	return "", ""
}

func heldBy(d *set) (reason, message string) {
	reason = KeptSpareRoom
	if d.booking() {
		reason = KeptBooked
	}
	return reason, fmt.Sprintf("it holds room for %s %s/%s", d.Spec.Source.Kind, d.Namespace, d.Spec.Source.Name)
}

// appraise returns nil for a node that is busy enough to stay.
func (s *pass) appraise(st *site, givenBack bool) *candidate {
	options, consolidation := st.group.Options, s.Settings.Consolidation
	c := candidate{site: st, since: s.Now, wait: options.UnneededTime, grew: st.group.LastScaleUp}
	if st.group.added > 0 {
		c.grew = s.Now
	}
	var threshold float64
	var idle bool
	c.utilization, threshold, idle = s.utilization(st)
	switch {
	case givenBack:
		c.cause = CauseGivenBack
	case st.state == unready && (idle || c.utilization <= threshold):
		c.cause, c.wait = CauseUnready, options.UnreadyTime
	case idle:
		c.cause = CauseEmpty
	case c.utilization <= threshold:
		if c.cause = CauseUnderutilized; consolidation.Delete {
			c.wait = min(c.wait, consolidation.After)
		}
	case consolidation.Delete && st.state == ready:
		c.cause, c.wait = CauseConsolidated, consolidation.After
	default:
		// The utilization itself is left out: it would rewrite the status with every pod.
		st.keep(KeptUtilized, "its pods request more of it than the utilization threshold")
		return nil
	}
	if since, ok := s.UnneededSince[st.node.Name]; ok {
		c.since = since
	}
	return &c
}

// utilization counts real pods that are not on their way out. Spare room is left out because moving it
// disturbs nothing. idle is true if there is no pod to move.
func (s *pass) utilization(st *site) (utilization, threshold float64, idle bool) {
	node, options := st.node, st.group.Options
	has, used, pods := node.Info().Allocatable, *node.Workload(), node.MovableCount()
	if slices.ContainsFunc(node.Tenants(), func(t cluster.Tenant) bool { return t.Class.Terminating }) {
		used, pods = framework.Resource{}, 0
		for _, pod := range s.evictions(st) {
			requests := &pod.Class.Requests
			used.MilliCPU, used.Memory, pods = used.MilliCPU+requests.MilliCPU, used.Memory+requests.Memory, pods+1
			for name, amount := range requests.ScalarResources {
				used.AddScalar(name, amount)
			}
		}
	}
	share := func(used, daemons, has int64) float64 {
		if s.Settings.ScaleDown.IgnoreDaemonSets {
			return ratio(used, has-daemons)
		}
		return ratio(used+daemons, has)
	}
	daemons := node.Daemons()
	if gpu := gpuOf(node); gpu != "" {
		utilization = share(used.ScalarResources[gpu], daemons.ScalarResources[gpu], has.ScalarResources[gpu])
		return utilization, options.GPUUtilizationThreshold, pods == 0
	}
	utilization = max(share(used.MilliCPU, daemons.MilliCPU, has.MilliCPU), share(used.Memory, daemons.Memory, has.Memory))
	return max(utilization, s.deviceUse[node.Name]), options.UtilizationThreshold, pods == 0
}

func gpuOf(node *cluster.Node) corev1.ResourceName {
	// Most nodes have no extended resource, and this is asked of every node in every pass.
	if len(node.Info().Allocatable.ScalarResources) == 0 {
		return ""
	}
	return nodegroup.GPUIn(node.Object().Status.Allocatable)
}

func (s *pass) evictions(st *site) []*cluster.Pod {
	pods := make([]*cluster.Pod, 0, st.node.MovableCount())
	for _, pod := range st.node.Bound() {
		if pod.Movable && !pod.Class.Terminating && !s.model.Expendable(pod.Class) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// balanceZones reorders each run of equally good candidates so that the zone with most nodes gives first.
func (s *pass) balanceZones(candidates []*candidate, rank func(a, b *candidate) int) {
	if len(candidates) < 2 {
		return
	}
	zoneOf := func(st *site) string { return st.node.Object().Labels[corev1.LabelTopologyZone] }
	population := map[string]int{}
	for _, st := range s.real() {
		if st.group != nil && st.state != leaving {
			population[zoneOf(st)]++
		}
	}
	// A candidate's key is how many nodes its zone would have when its turn comes.
	key := make(map[*candidate]int, len(candidates))
	for _, c := range candidates {
		zone := zoneOf(c.site)
		key[c] = population[zone]
		population[zone]--
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int { return cmp.Or(rank(a, b), cmp.Compare(key[b], key[a])) })
}

// givenBack returns the idle nodes that were bought for bookings that have failed. A purchase is
// forgotten once none is left.
func (s *pass) givenBack() map[*site]bool {
	found := map[*site]bool{}
	for _, d := range s.sets {
		if d.next.Phase != v1alpha1.PhaseFailed {
			continue
		}
		var left []v1alpha1.Purchase
		for _, p := range d.next.Purchases {
			if i := slices.IndexFunc(s.groups, func(g *group) bool { return string(g.ID) == p.Group }); i >= 0 && giveBack(d, &p, s.groups[i], found) {
				left = append(left, p)
			}
		}
		d.next.Purchases = left
	}
	return found
}

// giveBack adds a purchase's idle nodes to found, and reports whether any of its machines is left to deal with.
// The purchase shrinks as they go, or one node that stays would doom those that others add later.
func giveBack(d *set, p *v1alpha1.Purchase, g *group, found map[*site]bool) bool {
	bought := func(st *site) bool {
		return st.machine != nil && boughtUnder(*p, st) && (d.Spec.Deadline == nil || !st.machine.Created.After(d.Spec.Deadline.Time))
	}
	idle := filter(g.members, func(st *site) bool { return bought(st) && st.state != leaving && st.node.MovableCount() == 0 })
	going := filter(g.members, func(st *site) bool { return bought(st) && st.state == leaving })
	slices.SortStableFunc(idle, func(a, b *site) int { return a.machine.Created.Compare(b.machine.Created) })
	idle = idle[:min(len(idle), max(int(p.Count)-len(going), 0))]
	p.Count = min(p.Count, int32Of(len(idle)+len(going)+len(g.coming)))
	for _, st := range idle {
		found[st] = true
	}
	return len(idle) > 0 || slices.ContainsFunc(g.coming, bought)
}
