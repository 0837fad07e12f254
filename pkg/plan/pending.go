package plan

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"

	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/hold"
)

const (
	podDelayAnnotation = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
	// gangGrace is how long a PodGroup's member waits for its booking to appear, so that part of a
	// gang is not bought as ordinary pods.
	gangGrace = 5 * time.Second
	// burst is how far apart the pods of one burst may seem, their creation times being in whole seconds.
	burst = time.Second
)

// readPods turns pending pods, and those on nodes that are going, into claims.
func (s *pass) readPods() {
	var pods []*cluster.Pod
	for _, class := range s.pendingClasses {
		all := class.Pending()
		// One refusal speaks for the class, so a burst is bought at once and not as fast as its
		// scheduler reports on it.
		refused := slices.ContainsFunc(all, func(pod *cluster.Pod) bool { return pod.Unschedulable })
		for _, pod := range all {
			switch {
			case !pod.Movable:
				s.placeDaemon(pod)
			case s.withheld[pod] || s.placeNominee(pod):
			case refused:
				pods = append(pods, pod)
			}
		}
	}
	s.pending = append(s.pending, s.claimsOf(pods)...)

	for _, st := range s.real() {
		// The deletion taint alone evicts nothing: it is what a drain that was called off leaves for a moment.
		if st.state == leaving && (st.drain != nil || st.doomed()) {
			claims := s.movingClaims(st, s.returning(st))
			for _, c := range claims {
				c.mayBuy = st.doomed()
			}
			s.displaced = append(s.displaced, claims...)
		}
	}
}

// placeDaemon counts a DaemonSet's pod on its node before it is bound, so that a new node does not
// look roomier than it will be.
func (s *pass) placeDaemon(pod *cluster.Pod) {
	name, err := daemonutil.GetTargetNodeName(pod.Pod)
	if st := s.siteOf(name); err == nil && st != nil && st.state == ready && !s.model.Expendable(pod.Class) {
		if s.sim.Placer(pod.Class).Fill(st.node, 1, nil) > 0 {
			st.awaitsDaemons = true
		}
	}
}

// placeNominee gives a pod the node on which its scheduler is preempting for it.
func (s *pass) placeNominee(pod *cluster.Pod) bool {
	if pod.Status.NominatedNodeName == "" || s.model.Expendable(pod.Class) {
		return false
	}
	st := s.siteOf(pod.Status.NominatedNodeName)
	if st == nil || st.state != ready {
		return false
	}
	c := &claim{class: pod.Class, role: waiting, want: 1, pods: []*cluster.Pod{pod}}
	s.force(c, st)
	s.pending = append(s.pending, c)
	return true
}

// claimsOf makes a claim of each run of pods that share a class and may or may not earn a node yet.
func (s *pass) claimsOf(pods []*cluster.Pod) []*claim {
	due := s.dueTest(pods)
	var claims []*claim
	for start, i := 0, 0; i < len(pods); i++ {
		pod := pods[i]
		mayBuy := due(i)
		if end := len(claims) - 1; end < 0 || claims[end].class != pod.Class || claims[end].mayBuy != mayBuy {
			start = i
			claims = append(claims, &claim{class: pod.Class, role: waiting, mayBuy: mayBuy, berths: s.remembered[pod.Class]})
		}
		c := claims[len(claims)-1]
		c.pods, c.want = pods[start:i+1], i+1-start
	}
	return claims
}

// dueTest returns whether each pod is old enough to earn a node. While some are about to be, those
// that only just are wait for them, which holds no pod back for more than two bursts.
func (s *pass) dueTest(pods []*cluster.Pod) func(int) bool {
	if s.TimersElapsed {
		return func(int) bool { return true }
	}
	ends := make([]time.Time, len(pods))
	var cutoff time.Time
	for i, pod := range pods {
		if delay := s.delayOf(pod); delay > 0 {
			ends[i] = pod.CreationTimestamp.Add(delay)
			if s.before(ends[i]) && !ends[i].After(s.Now.Add(burst)) {
				cutoff = s.Now.Add(-2 * burst)
			}
		}
	}
	if cutoff.IsZero() {
		cutoff = s.Now
	}
	return func(i int) bool { return !ends[i].After(cutoff) }
}

func (s *pass) delayOf(pod *cluster.Pod) time.Duration {
	delay := s.Settings.ScaleUp.NewPodDelay
	if value, ok := pod.Annotations[podDelayAnnotation]; ok {
		if own, err := time.ParseDuration(value); err == nil {
			delay = max(delay, own)
		}
	}
	if hold.GangOf(pod.Pod) != "" {
		delay = max(delay, gangGrace)
	}
	return delay
}

// returning lists the pods of a leaving node that a controller will make again and has not yet.
// Only a StatefulSet waits for the old pod to be gone.
func (s *pass) returning(st *site) []*cluster.Pod {
	return filter(st.node.Bound(), func(pod *cluster.Pod) bool {
		if !pod.Movable || s.model.Expendable(pod.Class) {
			return false
		}
		owner := metav1.GetControllerOfNoCopy(pod.Pod)
		return owner != nil && (pod.DeletionTimestamp == nil || owner.Kind == "StatefulSet")
	})
}

// movingClaims makes a claim for each class among the pods of one node, largest first.
func (s *pass) movingClaims(from *site, pods []*cluster.Pod) []*claim {
	var claims []*claim
	for _, pod := range pods {
		i := slices.IndexFunc(claims, func(c *claim) bool { return c.class == pod.Class })
		if i < 0 {
			i = len(claims)
			claims = append(claims, &claim{class: pod.Class, role: moving, from: from, berths: s.remembered[pod.Class]})
		}
		claims[i].pods = append(claims[i].pods, pod)
		claims[i].want++
	}
	slices.SortStableFunc(claims, largestFirst)
	return claims
}

// optional reports whether the claim is for a drain that can be called off.
func (c *claim) optional() bool { return c.role == moving && !c.mayBuy }

// byPrecedence orders real pods' claims. The pods of an optional drain come last among their
// priority: it is better to call that drain off than to buy a node for the others.
func byPrecedence(a, b *claim) int {
	optional := func(c *claim) int {
		if c.optional() {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(b.class.Priority, a.class.Priority), cmp.Compare(optional(a), optional(b)), largestFirst(a, b))
}

// servePods finds room for real pods' claims, which are in order of precedence.
func (s *pass) servePods(claims []*claim) {
	if len(claims) == 0 {
		return
	}
	s.settle(claims)
	if s.Previous == nil {
		s.repack(claims)
	}
	for _, c := range claims {
		if !c.optional() {
			s.takeHeldRoom(c)
		}
	}
	buying := filter(claims, func(c *claim) bool { return c.mayBuy })
	s.buyInOrder(buying, func(a, b *claim) bool { return a.class.Priority == b.class.Priority })
	s.fitAll(filter(claims, func(c *claim) bool { return c.short() && !c.mayBuy }))
	s.free(s.reclaimable(filter(buying, (*claim).short), false, len(s.sites)))
}
