package nodegroup

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
)

// settleTime is how long an otherwise usable node is given to gain the labels, taints and drivers
// that controllers and DaemonSets add after it registers.
const settleTime = 2 * time.Minute

// member is a Member with what the builder has seen it go through. All of that only sharpens what
// timestamps tell, so it may be lost.
type member struct {
	*Member
	api int
	// node was the machine's node at nodeRevision.
	node         *node
	nodeRevision uint64
	// watched is true if the machine was seen while Booting, and started once it was seen Running.
	watched, started bool
	// usable is when a watched machine's node was first seen to lack nothing essential.
	usable time.Time
	// untroubled is true if the machine was last seen with no Retry, and errorSeen is when one then appeared.
	untroubled bool
	errorSeen  time.Time
	// bornTaints are the taints that a watched machine's node had when it started.
	bornTaints []corev1.Taint
}

// survey is the state of one group's machines.
type survey struct {
	*pass
	pool     *Pool
	learned  *v1alpha1.LearnedShape
	expected *Expectation
	options  config.GroupOptions
	// gpu is the resource, and driver the DRA driver, that each node is to show, if any.
	gpu    corev1.ResourceName
	driver string
	// proven is true if a node has shown them before, and withdrawn if new nodes failed to.
	proven, withdrawn bool

	machines      []Machine
	counts        Counts
	sampleNodes   sampleNodes
	newestRunning time.Time
	stalled       stall
	// timedOut is the newest machine of the present template whose node never joined.
	timedOut *member
}

// stall is the newest machine whose node ran out of time to become usable.
type stall struct {
	member   *member
	deadline time.Time
	why      string
}

func (p *pass) survey(m *memo, members []*member, options config.GroupOptions) *survey {
	s := &survey{pass: p, pool: m.pool, learned: m.learned, expected: m.expected, options: options, machines: make([]Machine, len(members))}
	s.expectDevices()
	var candidates ranking
	for i, member := range members {
		n := p.nodeOf(member)
		if n != nil && n.pass == p.builds && n.member != member {
			n = nil // Two Machines name one node, and the first has it.
		}
		machine := &s.machines[i]
		*machine = Machine{Name: member.Name, UID: member.UID, Created: member.Created, Mark: member.Mark}
		if n != nil {
			n.pass, n.member, machine.Node = p.builds, member, n.name
		}
		s.judge(machine, member, n)
		machine.Reclaimed = n != nil && n.interrupted
		machine.Joined = n != nil || member.Node != "" || member.started
		s.counts.count(machine.State, n)
		member.watched = member.watched || machine.State == Booting
		if machine.State == Running && member.Created.After(s.newestRunning) {
			s.newestRunning = member.Created
		}
		if machine.TimedOut && s.isCurrent(member) && (s.timedOut == nil || member.Created.After(s.timedOut.Created)) {
			s.timedOut = member
		}
		if (machine.State == Running || machine.State == Unready) && n != nil {
			candidates.consider(s, member, n)
		}
	}
	s.sampleNodes = candidates.best(s)
	return s
}

func (s *survey) expectDevices() {
	promised, undelivered := &s.pool.annotated, s.learned.Undelivered
	s.withdrawn = slices.Contains(undelivered, string(promised.gpu)) || slices.Contains(undelivered, promised.draDriver)
	s.gpu = GPUIn(s.learned.Allocatable)
	if _, ok := s.pool.Capacity[promised.gpu]; ok && !s.withdrawn {
		s.gpu = cmp.Or(s.gpu, promised.gpu)
	}
	if !s.withdrawn {
		s.driver = promised.draDriver
	}
	_, hasResource := s.learned.Allocatable[s.gpu]
	s.proven = hasResource || slices.ContainsFunc(s.learned.Slices, func(slice resourcev1.ResourceSliceSpec) bool { return slice.Driver == s.driver })
}

// longestDeletion is how long a deletion usually takes at most. One that a drain, a hook or a volume holds up may never end.
const longestDeletion = 5 * time.Minute

func (s *survey) judge(machine *Machine, m *member, n *node) {
	switch {
	case m.Deleting:
		machine.State, machine.Error = Deleting, m.Failure
		machine.Stuck = !m.CountedSince.IsZero() && !s.before(m.CountedSince.Add(longestDeletion))
	case m.Failure != "":
		machine.State, machine.Error = Failed, m.Failure
	case n == nil:
		s.judgeWithoutNode(machine, m)
	case n.interrupted:
		machine.State = Interrupted
	default:
		machine.State = s.nodeState(m, n)
	}
}

func (s *survey) judgeWithoutNode(machine *Machine, m *member) {
	linked := m.Node != "" || m.started
	switch {
	case !linked && s.givesUp(m):
		machine.State, machine.Error = Failed, m.Retry.Message
	case s.Offline && !linked, !m.started && s.before(m.Created.Add(s.options.MaxProvisionTime)):
		machine.State = Booting
	case linked:
		// It may still be running pods, or belong to another cluster: never grounds for deleting it.
		machine.State = Unready
	default:
		machine.State, machine.TimedOut = Failed, true
		machine.Error = fmt.Sprintf("no node joined within %s", s.options.MaxProvisionTime)
		if m.Retry.Message != "" {
			// The provider's error says more than the timeout does.
			machine.TimedOut, machine.Error = false, machine.Error+": "+m.Retry.Message
		}
	}
}

func (s *survey) nodeState(m *member, n *node) MachineState {
	why, device := s.lacks(m, n)
	if why == "" && m.started {
		return Running
	}
	// The node lifecycle controller taints from a queue, which can be after the node has turned Ready.
	if m.started && m.watched && n.taintLags && s.before(m.usable.Add(settleTime)) {
		return Booting
	}
	deadline := m.Created.Add(s.options.MaxProvisionTime)
	if startup := s.pool.annotated.options.startup; startup != nil {
		deadline = n.object.CreationTimestamp.Add(*startup)
	}
	if why == "" {
		return s.settle(m, n, deadline)
	}
	if !m.started && !n.lapsed {
		undated := s.Offline && m.Created.IsZero() && s.isReady(n)
		if undated || s.before(deadline) {
			return Booting
		}
		if s.stalled.member == nil || m.Created.After(s.stalled.member.Created) {
			s.stalled = stall{m, deadline, why}
		}
	}
	if !device {
		return Unready
	}
	if n.accelerator || s.proven && !m.started {
		s.counts.ResourceUnready++
		return Unready
	}
	return Running
}

// isReady takes a node from a file to be Ready if it says nothing either way.
func (p *pass) isReady(n *node) bool {
	return n.ready || p.Offline && len(n.object.Status.Conditions) == 0
}

// lacks says what keeps a node from being usable, and whether that is only a device.
func (s *survey) lacks(m *member, n *node) (why string, device bool) {
	// Pods go on landing under a late NoExecute taint, so the room that was counted there is still there.
	if !s.isReady(n) && (!m.started || !n.tolerated) {
		return "did not become Ready", false
	}
	if key := n.startupTaint(&s.Settings); key != "" {
		return "kept the startup taint " + key, false
	}
	switch {
	case s.driver != "" && !n.hasDriver(s.driver):
		return "did not show devices of " + s.driver, true
	case s.gpu != "" && !n.hasGPUs() && !n.has(s.gpu):
		return "did not show " + string(s.gpu), true
	case s.gpu == "" && n.accelerator && !s.withdrawn && !n.hasGPUs() && len(n.slices) == 0:
		return "has the label " + AcceleratorLabel + " and did not show a GPU", true
	}
	return "", false
}

// settle keeps a usable node Booting for a short while if it is not yet like its template.
// Otherwise the pods that it was bought for would not fit it, and would earn another.
func (s *survey) settle(m *member, n *node, deadline time.Time) MachineState {
	if m.usable.IsZero() {
		if m.usable = n.since; m.watched {
			m.usable = s.Now
		}
	}
	if settled := m.usable.Add(settleTime); settled.Before(deadline) {
		deadline = settled
	}
	if !s.Offline && s.Now.Before(deadline) && !s.complete(m, n) && s.before(deadline) {
		return Booting
	}
	if m.started = true; m.watched {
		m.bornTaints = n.object.Spec.Taints
	}
	return Running
}

func (s *survey) complete(m *member, n *node) bool {
	labels := n.object.Labels
	for _, copied := range []map[string]string{m.Labels, m.ProviderLabels} {
		for key, value := range copied {
			if have, ok := labels[key]; !ok || have != value {
				return false
			}
		}
	}
	for _, taint := range m.Taints {
		if lasting(taint.Key, &s.Settings) && !hasTaint(n.object.Spec.Taints, taint) {
			return false
		}
	}
	for _, taint := range m.InitialTaints {
		if hasTaint(n.object.Spec.Taints, taint) && !hasTaint(s.learned.Taints, taint) {
			return false
		}
	}
	return !s.isCurrent(m) || s.hasTemplateLabels(labels) && s.hasLearnedDrivers(n) && s.hasExpected(n)
}

// hasExpected covers what no node of the group may have shown yet.
func (s *survey) hasExpected(n *node) bool {
	resources := promisedResources(s.pool, s.learned)
	if e := s.expected; e != nil && len(s.learned.Allocatable) == 0 {
		for key := range e.Discovered {
			if _, has := n.object.Labels[key]; !has {
				return false
			}
		}
		resources = quota.Max(resources, e.Allocatable)
	}
	for name := range resources {
		if !n.has(name) && name != corev1.ResourceEphemeralStorage {
			return false
		}
	}
	lacking := func(driver storagev1.CSINodeDriver) bool { return !n.hasCSIDriver(driver.Name) }
	return !slices.ContainsFunc(promisedCSIDrivers(s.pool, s.learned), lacking)
}

func (s *survey) hasTemplateLabels(labels map[string]string) bool {
	if len(s.learned.Allocatable) == 0 && labels[corev1.LabelTopologyZone] != "" {
		for key := range s.cluster.driverZoneKeys {
			if labels[key] == "" {
				return false
			}
		}
	}
	for _, expected := range []map[string]string{s.pool.annotated.labels, s.learned.Labels} {
		for key := range expected {
			if _, ok := labels[key]; !ok && !slices.Contains(s.learned.Undelivered, key) {
				return false
			}
		}
	}
	return true
}

func (s *survey) hasLearnedDrivers(n *node) bool {
	for name := range s.learned.Allocatable {
		if !n.has(name) {
			return false
		}
	}
	missingDriver := slices.ContainsFunc(s.learned.Slices, func(slice resourcev1.ResourceSliceSpec) bool { return !n.hasDriver(slice.Driver) })
	return !missingDriver && (len(s.learned.CSIDrivers) == 0 || n.csi != nil && len(n.csi.Spec.Drivers) >= len(s.learned.CSIDrivers))
}

// isCurrent reports whether a machine was made from the group's present template.
func (s *survey) isCurrent(m *member) bool {
	// A webhook may fill in a Machine's spec so that it differs from its own template.
	if m.Created.After(s.learned.Template.Since.Time) && s.pool.Rollout == nil {
		return true
	}
	if shape := s.pool.shapeOf(m); shape != "" {
		return shape == s.pool.Shape
	}
	return !s.learned.Replaced
}

// shapeOf returns the Shape that a machine was made with, or "" if nothing records it.
func (p *Pool) shapeOf(m *member) string { return cmp.Or(m.Shape, p.Sets[m.Set]) }
