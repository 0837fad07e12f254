// Package checker judges a cluster's history against Headroom's promises. It shares no code with the planner:
// it knows the API objects, and a cluster in which every pod is the same size, so that room is a count.
package checker

import (
	"fmt"
	"maps"
	"strconv"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	autoscalingv1 "headroom.dev/headroom/apis/autoscaling/v1"
	autoscalingv1beta1 "headroom.dev/headroom/apis/autoscaling/v1beta1"
)

// AdminAnnotation must change in every write by which the administrator resizes a MachineSet. Other resizes are Headroom's.
const AdminAnnotation = "soak.headroom.dev/admin-edit"

// Rule names a promise.
type Rule string

// The promises.
const (
	WithinBounds      Rule = "groups and the cluster stay within their limits"
	BoughtOnce        Rule = "no capacity is bought twice"
	OnlyChosenGoes    Rule = "only the chosen machine goes"
	OnlyDrainedGoes   Rule = "only a drained machine goes"
	BudgetsHold       Rule = "PodDisruptionBudgets hold"
	ProvisionedIsTrue Rule = "Provisioned means room on Ready nodes"
)

// Violation is a broken promise.
type Violation struct {
	Rule     Rule
	Revision int64
	Detail   string
}

func (v Violation) String() string {
	return fmt.Sprintf("at revision %d, %q was broken: %s", v.Revision, v.Rule, v.Detail)
}

// Checker replays one namespace's workloads and all machines. Objects are known by name.
type Checker struct {
	Violations []Violation
	// Purchases, Removals, Evictions and Bookings count what was judged, to show that a run exercised the rules.
	Purchases, Removals, Evictions, Bookings int

	podsPerNode, maxNodes int
	revision              int64

	sets     map[string]*machinev1.MachineSet
	machines map[string]*machinev1.Machine
	nodes    map[string]*corev1.Node
	pods     map[string]*corev1.Pod
	budgets  map[string]*policyv1.PodDisruptionBudget
	requests map[string]*request
	demand   map[string]int // pods wanted, by source
	round    round
}

// round is what happened since the cluster last settled. Headroom's caches may lag by any part of it,
// so an action is right if any state of the round justifies it.
type round struct {
	peakDemand map[string]int
	// doomed machines failed, were interrupted or began to be removed, so their room may be bought again.
	doomed sets.Set[string]
	// lost are those that the cloud or the administrator took.
	lost         sets.Set[string]
	adminAdded   int
	adminRemoved map[string]int // deletions still owed to the administrator, by MachineSet
}

type request struct {
	pods        int
	provisioned bool
	// mostRoom is the most free room that Ready nodes have had since the request was made.
	mostRoom int
}

// New returns a checker for a cluster of at most maxNodes equal nodes.
func New(podsPerNode, maxNodes int) *Checker {
	c := &Checker{
		podsPerNode: podsPerNode, maxNodes: maxNodes,
		sets: map[string]*machinev1.MachineSet{}, machines: map[string]*machinev1.Machine{},
		nodes: map[string]*corev1.Node{}, pods: map[string]*corev1.Pod{},
		budgets: map[string]*policyv1.PodDisruptionBudget{}, requests: map[string]*request{}, demand: map[string]int{},
	}
	c.NewRound()
	return c
}

// NewRound tells the checker that the cluster has settled.
func (c *Checker) NewRound() {
	c.round = round{peakDemand: maps.Clone(c.demand), doomed: sets.New[string](), lost: sets.New[string](), adminRemoved: map[string]int{}}
}

// Observe takes the next change, in the order of the cluster's store.
func (c *Checker) Observe(revision int64, object runtime.Object, deleted bool) {
	c.revision = revision
	switch o := object.(type) {
	case *machinev1.MachineSet:
		if old := store(c.sets, o.Name, o, deleted); old != nil {
			c.checkResize(old, o)
		}
	case *machinev1.Machine:
		c.observeMachine(store(c.machines, o.Name, o, deleted), o, deleted)
	case *corev1.Node:
		store(c.nodes, o.Name, o, deleted)
		c.observeNode(o, deleted)
	case *corev1.Pod:
		// A pod that a kubelet rejected takes no room, and is replaced.
		if old := store(c.pods, o.Name, o, deleted || o.Status.Phase == corev1.PodFailed); old != nil && !evicted(old) && evicted(o) {
			c.checkEviction(o)
		}
	case *policyv1.PodDisruptionBudget:
		store(c.budgets, o.Name, o, deleted)
	case *appsv1.Deployment:
		c.want("deployment/"+o.Name, int(ptr.Deref(o.Spec.Replicas, 0)), deleted)
	case *autoscalingv1beta1.CapacityBuffer:
		c.want("buffer/"+o.Name, int(ptr.Deref(o.Spec.Replicas, 0)), deleted)
	case *autoscalingv1.ProvisioningRequest:
		c.observeRequest(o, deleted)
	default:
		return
	}
	room := c.freeRoom()
	for _, r := range c.requests {
		r.mostRoom = max(r.mostRoom, room)
	}
}

// store records an object and returns its earlier state.
func store[T any](objects map[string]*T, name string, object *T, deleted bool) *T {
	old := objects[name]
	objects[name] = object
	if deleted {
		delete(objects, name)
	}
	return old
}

func (c *Checker) want(source string, pods int, deleted bool) {
	if deleted {
		pods = 0
	}
	c.demand[source] = pods
	c.round.peakDemand[source] = max(c.round.peakDemand[source], pods)
}

func (c *Checker) violate(rule Rule, format string, args ...any) {
	c.Violations = append(c.Violations, Violation{Rule: rule, Revision: c.revision, Detail: fmt.Sprintf(format, args...)})
}

// nodesFor returns the nodes that the demand fills.
func (c *Checker) nodesFor(demand map[string]int) int {
	pods := 0
	for _, n := range demand {
		pods += n
	}
	return (pods + c.podsPerNode - 1) / c.podsPerNode
}

func replicas(set *machinev1.MachineSet) int { return int(ptr.Deref(set.Spec.Replicas, 0)) }

// bound reads the "min" or "max" annotation; a missing one is zero.
func bound(set *machinev1.MachineSet, which string) int {
	n, _ := strconv.Atoi(set.Annotations["machine.openshift.io/cluster-api-autoscaler-node-group-"+which+"-size"])
	return n
}
