package checker

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	autoscalingv1 "headroom.dev/headroom/apis/autoscaling/v1"
)

const deletionTaint = "ToBeDeletedByClusterAutoscaler"

func (c *Checker) checkResize(old, set *machinev1.MachineSet) {
	from, to := replicas(old), replicas(set)
	switch {
	case old.Annotations[AdminAnnotation] != set.Annotations[AdminAnnotation]:
		c.round.adminAdded += max(0, to-from)
		c.round.adminRemoved[set.Name] += max(0, from-to)
	case to < from && to < bound(set, "min"), to > from && to > bound(set, "max"):
		c.violate(WithinBounds, "%s went from %d to %d, outside %d..%d", set.Name, from, to, bound(set, "min"), bound(set, "max"))
	case to > from:
		c.checkPurchase(fmt.Sprintf("%s went from %d to %d", set.Name, from, to))
	}
}

func (c *Checker) checkPurchase(what string) {
	c.Purchases++
	ordered := -c.round.adminAdded
	for _, set := range c.sets {
		ordered += replicas(set)
	}
	alive, useful := ordered, ordered
	for name, m := range c.machines {
		if m.DeletionTimestamp != nil {
			continue // no longer one of the replicas
		}
		if c.round.lost.Has(name) {
			alive--
		}
		if c.round.doomed.Has(name) {
			useful--
		}
	}
	if alive > c.maxNodes {
		c.violate(WithinBounds, "%s, making %d machines of at most %d", what, alive, c.maxNodes)
	}
	if needed := c.nodesFor(c.round.peakDemand); useful > needed {
		c.violate(BoughtOnce, "%s, making %d useful machines where %d hold all of %v", what, useful, needed, c.round.peakDemand)
	}
}

func (c *Checker) lose(machine string) {
	c.round.lost.Insert(machine)
	c.round.doomed.Insert(machine)
}

// observeNode relies on the sandbox naming each node as its machine.
func (c *Checker) observeNode(node *corev1.Node, deleted bool) {
	if deleted || hasCondition(node, "Terminating") {
		c.lose(node.Name)
	}
	if hasTaint(node, deletionTaint) {
		c.round.doomed.Insert(node.Name)
	}
}

func (c *Checker) observeMachine(old, m *machinev1.Machine, deleted bool) {
	if ptr.Deref(m.Status.Phase, "") == machinev1.PhaseFailed {
		c.lose(m.Name)
	}
	if marked(m) {
		c.round.doomed.Insert(m.Name)
	}
	going := deleted || m.DeletionTimestamp != nil
	if !going || old == nil || old.DeletionTimestamp != nil {
		return
	}
	group, residents := m.Labels["machine.openshift.io/cluster-api-machineset"], c.residents(m.Name)
	switch {
	case marked(m) && len(residents) == 0:
		c.Removals++
	case c.round.adminRemoved[group] > 0 && !c.interrupted(m.Name):
		c.round.adminRemoved[group]--
		c.lose(m.Name)
	case c.round.lost.Has(m.Name):
	case marked(m):
		c.violate(OnlyDrainedGoes, "machine %s was deleted under pods %v", m.Name, residents)
	default:
		c.violate(OnlyChosenGoes, "machine %s was deleted without a delete annotation; its pods are %v", m.Name, residents)
	}
}

func (c *Checker) interrupted(name string) bool {
	return c.nodes[name] != nil && hasCondition(c.nodes[name], "Terminating")
}

// checkEviction expects budgets with a whole-number minAvailable. It judges only rounds in which no machine was lost,
// since after a loss the budget's own controller lags.
func (c *Checker) checkEviction(pod *corev1.Pod) {
	c.Evictions++
	for _, budget := range c.budgets {
		selector := labels.SelectorFromSet(budget.Spec.Selector.MatchLabels)
		if !selector.Matches(labels.Set(pod.Labels)) || c.round.lost.Len() > 0 {
			continue
		}
		available := 0
		for _, p := range c.pods {
			if selector.Matches(labels.Set(p.Labels)) && p.Status.Phase == corev1.PodRunning && !evicted(p) {
				available++
			}
		}
		if least := budget.Spec.MinAvailable.IntValue(); available < least {
			c.violate(BudgetsHold, "removing pod %s left %d available, and %s needs %d", pod.Name, available, budget.Name, least)
		}
	}
}

// evicted is true of any pod on its way out, so that going around the Eviction API is caught too.
func evicted(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func (c *Checker) observeRequest(object *autoscalingv1.ProvisioningRequest, deleted bool) {
	r := c.requests[object.Name]
	if r == nil {
		r = &request{pods: int(object.Spec.PodSets[0].Count)}
	}
	store(c.requests, object.Name, r, deleted)
	c.want("request/"+object.Name, r.pods, deleted)
	if r.provisioned && meta.IsStatusConditionTrue(object.Status.Conditions, "Failed") {
		c.violate(ProvisionedIsTrue, "request %s failed after it was provisioned", object.Name)
	}
	if !r.provisioned && meta.IsStatusConditionTrue(object.Status.Conditions, "Provisioned") {
		r.provisioned = true
		c.Bookings++
		if r.mostRoom < r.pods {
			c.violate(ProvisionedIsTrue, "request %s is for %d pods, and Ready nodes never had room for more than %d", object.Name, r.pods, r.mostRoom)
		}
	}
}

func (c *Checker) residents(node string) []string {
	var names []string
	for name, pod := range c.pods {
		if pod.Spec.NodeName == node && pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Stranded returns the pods whose node is gone.
func (c *Checker) Stranded() []*corev1.Pod {
	var pods []*corev1.Pod
	for _, pod := range c.pods {
		if pod.Spec.NodeName != "" && c.nodes[pod.Spec.NodeName] == nil {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (c *Checker) freeRoom() int {
	room := 0
	for name, node := range c.nodes {
		if hasCondition(node, corev1.NodeReady) {
			room += c.podsPerNode - len(c.residents(name))
		}
	}
	return room
}

// Unsettled says how the cluster differs from the fixed point for its demand: just enough Ready nodes, every pod
// running, and no mark left over. It returns nil at the fixed point. No request may exist.
func (c *Checker) Unsettled() error {
	var faults []error
	add := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	ordered, least := 0, 0
	for _, set := range c.sets {
		ordered, least = ordered+replicas(set), least+bound(set, "min")
	}
	if want := min(max(c.nodesFor(c.demand), least), c.maxNodes); ordered != want || len(c.machines) != want || len(c.nodes) != want {
		add("there are %d replicas, %d machines and %d nodes, where the demand needs %d", ordered, len(c.machines), len(c.nodes), want)
	}
	for name, m := range c.machines {
		if phase := ptr.Deref(m.Status.Phase, ""); marked(m) || phase != machinev1.PhaseRunning || c.round.lost.Has(name) {
			add("machine %s is %s, with annotations %v", name, phase, m.Annotations)
		}
	}
	for name, node := range c.nodes {
		if len(node.Spec.Taints) > 0 || node.Spec.Unschedulable || hasOurKey(node.Labels) || hasOurKey(node.Annotations) {
			add("node %s has taints %v, labels %v and annotations %v", name, node.Spec.Taints, node.Labels, node.Annotations)
		}
	}
	running := map[string]int{}
	for name, pod := range c.pods {
		if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
			add("pod %s is %s", name, pod.Status.Phase)
		}
		running["deployment/"+pod.Labels["app"]]++
	}
	for source, want := range c.demand {
		if strings.HasPrefix(source, "deployment/") && running[source] != want {
			add("%s has %d of %d pods", source, running[source], want)
		}
	}
	return errors.Join(faults...)
}

func hasOurKey(keys map[string]string) bool {
	for key := range keys {
		if strings.HasPrefix(key, "headroom.dev/") {
			return true
		}
	}
	return false
}

func marked(m metav1.Object) bool {
	return m.GetAnnotations()["machine.openshift.io/delete-machine"] != "" ||
		m.GetAnnotations()["machine.openshift.io/cluster-api-delete-machine"] != ""
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func hasCondition(node *corev1.Node, kind corev1.NodeConditionType) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}
