// Package clusterapi reads Cluster API: MachineDeployments, MachineSets, Machines and
// infrastructure templates, at v1beta2 or v1beta1.
package clusterapi

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1" //nolint:staticcheck // Cluster API before 1.11 serves no later version.
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/pkg/nodegroup"
)

const (
	deploymentKind = "MachineDeployment"
	setKind        = "MachineSet"
	machineKind    = "Machine"
	poolKind       = "MachinePool"
)

// AddToScheme registers the kinds that this package reads.
func AddToScheme(s *runtime.Scheme) error {
	builder := runtime.NewSchemeBuilder(clusterv1.AddToScheme, clusterv1beta1.AddToScheme)
	return builder.AddToScheme(s)
}

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(AddToScheme(s))
	return s
}()

// API is Cluster API.
type API struct {
	// Filters select the groups: those that match any one. With none, the groups are those of the
	// cluster that the nodes name, or of the only one that this can be.
	Filters []Filter
}

var _ nodegroup.API = API{}

// Group implements nodegroup.API.
func (API) Group() string { return clusterv1.GroupVersion.Group }

// Kinds implements nodegroup.API.
func (a API) Kinds() []nodegroup.Kind {
	var kinds []nodegroup.Kind
	for _, kind := range []string{deploymentKind, setKind, machineKind, poolKind} {
		kinds = append(kinds, nodegroup.Kind{
			GroupKind: schema.GroupKind{Group: a.Group(), Kind: kind},
			Versions:  []string{clusterv1.GroupVersion.Version, clusterv1beta1.GroupVersion.Version},
		})
	}
	return kinds
}

// DeleteAnnotations implements nodegroup.API.
func (API) DeleteAnnotations() []string { return []string{clusterv1.DeleteMachineAnnotation} }

// Member implements nodegroup.API.
func (API) Member(obj runtime.Object) *nodegroup.Member {
	machine, ok := obj.(*clusterv1.Machine)
	if old, isOld := obj.(*clusterv1beta1.Machine); isOld {
		machine, ok = &clusterv1.Machine{}, true
		utilruntime.HandleError(clusterv1beta1.Convert_v1beta1_Machine_To_v1beta2_Machine(old, machine, nil))
	}
	if !ok {
		return nil
	}
	m := &nodegroup.Member{
		Namespace: machine.Namespace, Name: machine.Name, UID: machine.UID, Created: machine.CreationTimestamp.Time,
		Set:  nodegroup.OwningSet(machine, clusterv1.MachineSetNameLabel),
		Node: machine.Status.NodeRef.Name, ProviderID: machine.Spec.ProviderID,
		Spec:     driftSpec(&machine.Spec),
		Labels:   nodeLabels(machine.Labels),
		Deleting: machine.DeletionTimestamp != nil,
	}
	if m.Deleting {
		m.CountedSince = machine.DeletionTimestamp.Time
	}
	m.Failure, m.Retry = failureOf(machine)
	m.Taints, m.InitialTaints = nodeTaints(machine.Spec.Taints)
	if value, marked := machine.Annotations[clusterv1.DeleteMachineAnnotation]; marked {
		m.Mark = nodegroup.MarkOf(value)
	}
	return m
}

// failureOf returns why a machine has failed, or else the error that its provider is retrying. Since
// v1beta2 no failure is final and each provider has its own reasons, so conditions count only while
// there is no node to lose.
//
//nolint:staticcheck // Servers that have only v1beta1 report failure in the deprecated fields.
func failureOf(machine *clusterv1.Machine) (failure string, retry nodegroup.Retry) {
	var old clusterv1.MachineV1Beta1DeprecatedStatus
	if d := machine.Status.Deprecated; d != nil && d.V1Beta1 != nil {
		old = *d.V1Beta1
	}
	if failure = cmp.Or(ptr.Deref(old.FailureMessage, ""), string(ptr.Deref(old.FailureReason, ""))); failure != "" {
		return failure, retry
	}
	if machine.Status.Phase == "Failed" {
		return "the machine is in phase Failed", retry
	}
	if machine.Status.NodeRef.Name != "" {
		return "", retry
	}
	describe := func(reason, message string) string { return strings.TrimSuffix(reason+": "+message, ": ") }
	for _, c := range old.Conditions {
		provisioning := c.Type == clusterv1.InfrastructureReadyV1Beta1Condition || c.Type == clusterv1.BootstrapReadyV1Beta1Condition
		if provisioning && c.Status == corev1.ConditionFalse && c.Severity == clusterv1.ConditionSeverityError {
			retry = nodegroup.Retry{Message: describe(c.Reason, c.Message), Since: c.LastTransitionTime.Time}
		}
	}
	for _, c := range machine.Status.Conditions {
		provisioning := c.Type == clusterv1.MachineInfrastructureReadyCondition || c.Type == clusterv1.MachineBootstrapConfigReadyCondition
		switch {
		case c.Status != metav1.ConditionFalse:
		case c.Type == clusterv1.MachineHealthCheckSucceededCondition:
			return describe(c.Reason, c.Message), nodegroup.Retry{}
		case provisioning && meansFailure(c.Reason):
			retry = nodegroup.Retry{Message: describe(c.Reason, c.Message), Since: c.LastTransitionTime.Time}
		}
	}
	return "", retry
}

func meansFailure(reason string) bool {
	for _, word := range []string{"Fail", "Insufficient", "Quota", "Exhausted", "Terminated", "InvalidConfiguration"} {
		if strings.Contains(reason, word) {
			return true
		}
	}
	return false
}

// nodeLabels returns those of a Machine's labels that Cluster API copies to its node.
func nodeLabels(labels map[string]string) map[string]string {
	copied := map[string]string{}
	for key, value := range labels {
		domain, _, _ := strings.Cut(key, "/")
		within := func(parent string) bool { return domain == parent || strings.HasSuffix(domain, "."+parent) }
		if domain == clusterv1.NodeRoleLabelPrefix || within(clusterv1.NodeRestrictionLabelDomain) || within(clusterv1.ManagedNodeLabelDomain) {
			copied[key] = value
		}
	}
	return copied
}

// nodeTaints sets apart the taints that are set only once, for something else to remove.
func nodeTaints(taints []clusterv1.MachineTaint) (lasting, initial []corev1.Taint) {
	for _, t := range taints {
		taint := corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}
		if t.Propagation == clusterv1.MachineTaintPropagationOnInitialization {
			initial = append(initial, taint)
		} else {
			lasting = append(lasting, taint)
		}
	}
	return lasting, initial
}

// Claim implements nodegroup.API.
func (API) Claim(node *corev1.Node) (machine types.NamespacedName, set string) {
	a := node.Annotations
	return types.NamespacedName{Namespace: a[clusterv1.ClusterNamespaceAnnotation], Name: a[clusterv1.MachineAnnotation]}, a[clusterv1.OwnerNameAnnotation]
}

// Fetch implements nodegroup.API.
func (API) Fetch(ctx context.Context, c client.Reader, ref nodegroup.Ref) ([]runtime.Object, error) {
	obj, err := newObject[client.Object](ref, ref.Kind)
	if err != nil {
		return nil, err
	}
	if err := c.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, obj); err != nil {
		return nil, err
	}
	selector, err := metav1.LabelSelectorAsSelector(&scalableOf(obj).selector)
	if err != nil {
		return nil, err
	}
	objects, owned := []runtime.Object{obj}, []string{machineKind}
	if ref.Kind == deploymentKind {
		owned = append(owned, setKind)
	}
	for _, kind := range owned {
		list, err := newObject[client.ObjectList](ref, kind+"List")
		if err != nil {
			return nil, err
		}
		if err := c.List(ctx, list, client.InNamespace(ref.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
			return nil, err
		}
		items, err := meta.ExtractList(list)
		if err != nil {
			return nil, err
		}
		objects = append(objects, items...)
	}
	return objects, nil
}

// newObject returns an empty object of a kind, at the API version of a group.
func newObject[T runtime.Object](ref nodegroup.Ref, kind string) (T, error) {
	obj, _ := scheme.New(ref.GroupVersionKind().GroupVersion().WithKind(kind))
	typed, ok := obj.(T)
	if !ok {
		return typed, fmt.Errorf("%s has no kind %s", ref.APIVersion, kind)
	}
	return typed, nil
}
