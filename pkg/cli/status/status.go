// Package status sums up what Headroom has written on its objects. It reads no node and no pod that
// has one, so it is quick on any cluster and works with a tenant's rights.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	autoscalingv1 "headroom.dev/headroom/apis/autoscaling/v1"
	"headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/demand"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/offline/whatif"
)

// Kinds are the kinds that Of reads.
var Kinds = []string{
	"NodeGroup", "NodeFleet", "InstanceCatalog", "VirtualPodSet", "CapacityBuffer", "BufferPolicy", "ProvisioningRequest", "PodGroup",
	"HeadroomConfig", "CapacityQuota",
}

// Status is the output of the status command. Its lists are never null.
type Status struct {
	Groups   []Group   `json:"groups"`
	Fleets   []Fleet   `json:"fleets"`
	Buffers  []Demand  `json:"buffers"`
	Requests []Demand  `json:"requests"`
	Spare    Spare     `json:"spare"`
	Pending  []Pending `json:"pending"`
	// WaitTarget is there only if the cluster has one.
	WaitTarget *WaitTarget `json:"waitTarget,omitempty"`
	// Commitments are those in force.
	Commitments []Commitment `json:"commitments"`
	// Namespaces has what each namespace's room costs, the dearest first.
	Namespaces []NamespaceCost `json:"namespaces"`
	// Attention has a sentence for each thing that will not mend itself.
	Attention []string `json:"attention"`

	now       time.Time
	namespace string
	// inactive says why Headroom resizes no group.
	inactive string
	// settings has a sentence for each that is in the way.
	settings []string
	// daemons has a sentence for each that is not well.
	daemons []string
	// undrained are the nodes that stay because their last drain failed, or their deletion is stuck.
	undrained []v1alpha1.KeptNode
}

// Group is one node group.
type Group struct {
	Group    string `json:"group"`
	Fleet    string `json:"fleet,omitempty"`
	Min      int    `json:"min"`
	Max      int    `json:"max"`
	Replicas int    `json:"replicas"`
	Ready    int    `json:"ready"`
	Upcoming int    `json:"upcoming"`
	Leaving  int    `json:"leaving"`
	Active   bool   `json:"active"`
	// Planned is what Headroom would do if it were active.
	Planned     *v1alpha1.Planned `json:"planned,omitempty"`
	CostPerHour float64           `json:"costPerHour"`
	// Drifted machines differ from the template, the oldest in the field Drift. Due nodes are to be replaced.
	Drifted int    `json:"drifted"`
	Drift   string `json:"drift,omitempty"`
	Due     int    `json:"due"`
	// Renewal says what holds the due nodes back, if none of them can go.
	Renewal string `json:"renewal,omitempty"`
	// Reason and Message say why the group cannot grow, if it cannot.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Demand is one buffer, request or PodGroup.
type Demand struct {
	whatif.Demand `json:",inline"`
	Phase         v1alpha1.Phase `json:"phase,omitempty"`
	Consumed      int            `json:"consumed,omitempty"`
	// SizedBy is the source of a BufferPolicy that sets the target.
	SizedBy string `json:"sizedBy,omitempty"`
}

// Spare is the room of the buffers shown. CPU and Memory are those of the ready chunks, and the cost
// is that of the upcoming ones too.
type Spare struct {
	Upcoming    int               `json:"upcoming"`
	Chunks      int               `json:"chunks"`
	CPU         resource.Quantity `json:"cpu"`
	Memory      resource.Quantity `json:"memory"`
	CostPerHour float64           `json:"costPerHour"`
}

// NamespaceCost is the hourly price of one namespace's spare and booked room.
type NamespaceCost struct {
	Namespace string  `json:"namespace"`
	Spare     float64 `json:"spare"`
	Booked    float64 `json:"booked"`
}

type source struct{ kind, namespace, name string }

// Of sums up the objects of one namespace, or of all if it is empty.
func Of(objects *manifest.Objects, namespace string) *Status {
	s := &Status{Groups: []Group{}, Fleets: fleetsOf(objects), Buffers: []Demand{}, Requests: []Demand{}, Pending: []Pending{}, namespace: namespace, inactive: Inactive(objects)}
	for _, g := range manifest.All[*v1alpha1.NodeGroup](objects) {
		s.Groups = append(s.Groups, groupOf(g))
		s.undrained = append(s.undrained, lists.Filter(g.Status.Kept, failedToGo)...)
	}
	s.Commitments = commitmentsOf(objects)
	sets := map[source]*v1alpha1.VirtualPodSet{}
	for _, set := range manifest.All[*v1alpha1.VirtualPodSet](objects) {
		sets[source{set.Spec.Source.Kind, set.Namespace, set.Spec.Source.Name}] = set
	}
	setOf := func(obj client.Object) *v1alpha1.VirtualPodSet {
		return sets[source{manifest.KeyOf(obj).Kind, obj.GetNamespace(), obj.GetName()}]
	}
	sizedBy := map[client.ObjectKey]string{}
	for _, p := range manifest.All[*v1alpha1.BufferPolicy](objects) {
		if p.Status.Source != "" {
			sizedBy[client.ObjectKey{Namespace: p.Namespace, Name: p.Spec.BufferRef.Name}] = p.Status.Source
		}
	}
	for _, buffer := range manifest.All[*v1beta1.CapacityBuffer](objects) {
		d := demandOf(buffer, buffer.Status.Conditions, setOf(buffer))
		d.SizedBy = sizedBy[client.ObjectKeyFromObject(buffer)]
		if c := meta.FindStatusCondition(buffer.Status.Conditions, v1beta1.LimitedByQuotas); c != nil && c.Status == metav1.ConditionTrue {
			d.Limited, d.Message = true, d.Message+"; "+c.Message
		}
		s.Buffers = append(s.Buffers, d)
		s.Spare.add(d, setOf(buffer))
	}
	for _, request := range manifest.All[*autoscalingv1.ProvisioningRequest](objects) {
		s.Requests = append(s.Requests, demandOf(request, request.Status.Conditions, setOf(request)))
	}
	for _, gang := range manifest.All[client.Object](objects) {
		kind := manifest.KeyOf(gang).GroupKind
		if set := setOf(gang); set != nil && kind.Kind == v1alpha1.SourcePodGroup && kind == demand.SourceKind(set) {
			s.Requests = append(s.Requests, demandOf(gang, nil, set))
		}
	}
	s.WaitTarget = waitTargetOf(objects)
	s.settings = settingsInTheWay(objects)
	s.Namespaces, s.Attention = s.costByNamespace(), s.attention()
	return s
}

// AddPending adds the pods that wait for a node, as they were at some time.
func (s *Status) AddPending(pending []Pending, now time.Time) {
	s.Pending, s.now = append(s.Pending, pending...), now
	s.Attention = s.attention()
}

func (s *Status) costByNamespace() []NamespaceCost {
	costs, index := []NamespaceCost{}, map[string]int{}
	for _, d := range slices.Concat(s.Buffers, s.Requests) {
		if d.CostPerHour == 0 {
			continue
		}
		if _, known := index[d.Namespace]; !known {
			index[d.Namespace], costs = len(costs), append(costs, NamespaceCost{Namespace: d.Namespace})
		}
		if c := &costs[index[d.Namespace]]; d.Kind == v1alpha1.SourceCapacityBuffer {
			c.Spare = whatif.Money(c.Spare + d.CostPerHour)
		} else {
			c.Booked = whatif.Money(c.Booked + d.CostPerHour)
		}
	}
	slices.SortStableFunc(costs, func(a, b NamespaceCost) int { return cmp.Compare(b.Spare+b.Booked, a.Spare+a.Booked) })
	return costs
}

// Inactive says why Headroom resizes no group. It is empty if it does, or if that cannot be seen.
func Inactive(objects *manifest.Objects) string {
	why := ""
	for _, g := range manifest.All[*v1alpha1.NodeGroup](objects) {
		if c := meta.FindStatusCondition(g.Status.Conditions, v1alpha1.ConditionActive); c != nil && c.Status == metav1.ConditionTrue {
			return ""
		} else if c != nil {
			why = fmt.Sprintf("Headroom only reports (%s): %s", c.Reason, c.Message)
		}
	}
	if why == "" && objects.Listed(schema.GroupKind{Group: v1alpha1.GroupVersion.Group, Kind: "NodeGroup"}) {
		return "There is no NodeGroup: headroom-scheduler is not running, or no MachineSet or MachineDeployment has size bounds."
	}
	return why
}

func groupOf(g *v1alpha1.NodeGroup) Group {
	status := &g.Status
	out := Group{
		Group: g.Spec.Group, Min: int(status.Min), Max: int(status.Max), Replicas: int(status.Replicas),
		Ready: int(status.Ready), Upcoming: int(status.Upcoming), Leaving: len(status.Removals), Planned: status.Planned,
		Active:      meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionActive),
		CostPerHour: whatif.Money(amount(status.PricePerHour) * float64(status.Replicas)),
	}
	if status.CostPerHour != "" { // An earlier release did not write it.
		out.CostPerHour = amount(status.CostPerHour)
	}
	out.Fleet, out.Drifted, out.Drift, out.Due = status.Fleet, int(status.Drifted), status.Drift, int(status.Due)
	if c := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionRenewing); c != nil && c.Status != metav1.ConditionTrue {
		out.Renewal = c.Message
	}
	if c := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionCanScaleUp); c != nil && c.Status != metav1.ConditionTrue {
		out.Reason, out.Message = c.Reason, c.Message
	}
	return out
}

// amount reads a decimal that Headroom wrote. One that is not there yet is zero.
func amount(decimal string) float64 {
	n, _ := strconv.ParseFloat(decimal, 64)
	return n
}

func demandOf(obj client.Object, conditions []metav1.Condition, set *v1alpha1.VirtualPodSet) Demand {
	d := Demand{Demand: whatif.Demand{
		Kind: manifest.KeyOf(obj).Kind, Namespace: obj.GetNamespace(), Name: obj.GetName(),
		Reason: "NoAnswer", Message: "Headroom has not answered: it is not running, or the class or strategy is not one of its own",
	}}
	if set != nil {
		status := &set.Status
		d.Wanted, d.Ready, d.Upcoming, d.Unplaced = int(status.Wanted), int(status.Ready), int(status.Upcoming), int(status.Unplaced)
		d.Phase, d.Consumed, d.CostPerHour = status.Phase, int(status.Consumed), amount(status.CostPerHour)
		if conditions = status.Conditions; status.Phase.Ended() {
			d.CostPerHour = 0
		}
	}
	// The first of these that is there tells the most.
	for _, kind := range []string{autoscalingv1.Failed, autoscalingv1.BookingExpired, autoscalingv1.Provisioned, v1alpha1.ConditionReady, v1beta1.ReadyForProvisioning} {
		if i := slices.IndexFunc(conditions, func(c metav1.Condition) bool { return c.Type == kind }); i >= 0 {
			d.Reason, d.Message = conditions[i].Reason, conditions[i].Message
			break
		}
	}
	return d
}

func (s *Spare) add(d Demand, set *v1alpha1.VirtualPodSet) {
	if set == nil || len(set.Spec.PodSets) == 0 {
		return
	}
	chunk := resourcehelper.PodRequests(&corev1.Pod{Spec: set.Spec.PodSets[0].Template.Spec}, resourcehelper.PodResourcesOptions{})
	for total, each := range map[*resource.Quantity]*resource.Quantity{&s.CPU: chunk.Cpu(), &s.Memory: chunk.Memory()} {
		each.Mul(int64(d.Ready))
		total.Add(*each)
	}
	s.Chunks, s.Upcoming = s.Chunks+d.Ready, s.Upcoming+d.Upcoming
	s.CostPerHour = whatif.Money(s.CostPerHour + d.CostPerHour)
}
