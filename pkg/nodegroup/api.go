package nodegroup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// API translates one machine-management API into pools and members. All that follows from those,
// such as machine states, templates and safe resizing, is common to every API.
type API interface {
	// Group is the API group of the MachineSet and Machine kinds.
	Group() string
	// Kinds are the kinds to watch.
	Kinds() []Kind
	// NewSource returns an empty Source.
	NewSource() Source
	// Member describes a Machine of this API, and returns nil for any other object.
	Member(obj runtime.Object) *Member
	// Claim returns the Machine that a node says it belongs to. Either part may be empty.
	Claim(node *corev1.Node) (machine types.NamespacedName, set string)
	// Fetch reads a group's object and all that it owns.
	Fetch(ctx context.Context, c client.Reader, ref Ref) ([]runtime.Object, error)
	// DeleteAnnotations are the annotations that make a Machine the first to go.
	DeleteAnnotations() []string
}

// Kind is a kind to watch, at the first of its versions that the server has.
type Kind struct {
	schema.GroupKind
	Versions []string
}

// Source holds an API's objects other than Machines. It ignores kinds that are not its own.
type Source interface {
	Set(obj runtime.Object) (changed bool)
	Delete(obj runtime.Object) (changed bool)
	// Pools returns the same Pool pointer for as long as the objects behind it are the same.
	// The problems are those that belong to no pool.
	Pools() ([]*Pool, []Problem)
}

// Pool is a MachineSet or MachineDeployment in terms common to every API. It is a group if Max is
// above zero.
type Pool struct {
	Ref      Ref
	Object   client.Object
	Scale    Scale
	Min, Max int
	// Example has the pool's nodes learned from even if it is not a group.
	Example bool
	// Frozen is set while the pool's controller is paused, and Rollout while it replaces machines.
	Frozen, Rollout *Block
	// Mirror names a MachineSet of another API whose machines are the same. If both are pools, that
	// one is the group.
	Mirror string
	// Sets maps each MachineSet that owns the pool's machines to their Shape, if all have the same.
	Sets map[string]string
	// Shape changes when the template changes in a way that bears on the node.
	Shape string
	// Source is what machines are compared with for drift. It is zero if the pool rolls its machines itself.
	Source DriftTemplate
	// TemplateKind is the kind of the infrastructure template, if the pool has one.
	TemplateKind schema.GroupKind

	// Labels and Taints are those that the API's controllers put on each node.
	Labels map[string]string
	Taints []corev1.Taint
	// Guesses are labels that follow from the template. Real nodes overrule them.
	Guesses map[string]string
	// Hopes are labels that nodes often have, and that earn a trial node.
	Hopes map[string]string
	// Capacity is a machine's nominal size.
	Capacity corev1.ResourceList
	// RootDisk is in bytes, or zero. It is only a hint: pods' storage may be on another disk.
	RootDisk int64
	// KubeletTaints is true if it is usual for nodes to register with taints that no object shows.
	KubeletTaints bool
	// AutoSized is true if the kubelet reserves more of a larger machine, as on OpenShift from 4.21.
	AutoSized bool

	Problems []Problem

	annotated annotated
}

// annotated is what a pool's annotations say beyond bounds and capacity.
type annotated struct {
	labels     map[string]string
	taints     []corev1.Taint
	csiDrivers []storagev1.CSINodeDriver
	// draDevices devices of draDriver take the place of an extended resource.
	draDriver  string
	draDevices int
	gpu        corev1.ResourceName
	// resources are what nodes are said to offer to pods.
	resources corev1.ResourceList
	// sizes are the amounts in force, in thousandths, whichever key and unit they were written with.
	sizes map[corev1.ResourceName]int64
	// sizeKeys are the annotations that they were read from.
	sizeKeys map[corev1.ResourceName]string
	// badCapacity is why the capacity cannot be trusted, if it cannot.
	badCapacity string
	price       *float64
	options     overrides
}

// HasGPUs reports whether the pool's machines are said to have GPUs.
func (p *Pool) HasGPUs() bool {
	_, ok := p.Capacity[p.annotated.gpu]
	return ok || p.annotated.draDevices > 0
}

// Member is a Machine in terms common to every API.
type Member struct {
	Namespace, Name string
	UID             types.UID
	Created         time.Time
	// Set is the MachineSet that owns the machine.
	Set string
	// Node and ProviderID are empty until they are known.
	Node, ProviderID string
	// Shape is as Pool.Shape, if the Machine records it.
	Shape string
	// Spec is compared with Pool.Source.
	Spec DriftSpec
	// Labels and Taints are to be copied to the node.
	Labels map[string]string
	Taints []corev1.Taint
	// ProviderLabels are to be copied too, but came from the provider and not from the template.
	ProviderLabels map[string]string
	// InitialTaints are put on the node once, for something else to remove.
	InitialTaints []corev1.Taint

	Deleting bool
	// CountedSince is when its deletion began, if its controller counts it as a replica until it is gone.
	CountedSince time.Time
	// Failure is set once the machine will not become, or no longer is, a working node.
	Failure string
	// Retry is set while the provider fails to create the instance and keeps trying.
	Retry Retry
	// Errored is true if the controller ranks the machine with marked ones for deletion.
	Errored bool
	Mark    Mark
}

// Problem is something wrong with one object. It affects that object's group alone.
type Problem struct {
	Object client.Object
	// Group is empty if the object belongs to none.
	Group           ID
	Reason, Message string
	// Subject names the object as "<Kind>/<namespace>/<name>".
	Subject string
}

// Reasons of a Problem.
const (
	ReasonInvalidAnnotation     = "InvalidAnnotation"
	ReasonUnsupportedAnnotation = "UnsupportedAnnotation"
	ReasonStaleAnnotation       = "StaleAnnotation"
	ReasonUndelivered           = "TemplateNotDelivered"
	ReasonStuckDeleting         = "MachineStuckDeleting"
	ReasonDaemonSetRefused      = "DaemonSetNotAdmitted"
	ReasonNoPriority            = "PriorityConfigMapNotMatchedGroup"
)

func (p Problem) Error() string { return p.Subject + ": " + p.Message }

// Report adds a problem with the pool's own object.
func (p *Pool) Report(reason, format string, args ...any) {
	p.Problems = append(p.Problems, p.problem(reason, fmt.Sprintf(format, args...)))
}

func (p *Pool) problem(reason, message string) Problem {
	return Problem{Object: p.Object, Group: p.Ref.ID(), Reason: reason, Message: message, Subject: string(p.Ref.ID())}
}

// Fingerprint returns a short hash of plain data, for a Shape.
func Fingerprint(parts ...any) string {
	data, err := json.Marshal(parts)
	utilruntime.Must(err)
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// OwningSet returns the name of the MachineSet that controls a Machine. Machines written by hand
// have no owner references, and name their set in a label.
func OwningSet(machine metav1.Object, label string) string {
	owner := metav1.GetControllerOfNoCopy(machine)
	switch {
	case owner == nil:
		return machine.GetLabels()[label]
	case owner.Kind == "MachineSet":
		return owner.Name
	}
	return ""
}

// MarkOf classifies the value of a delete annotation.
func MarkOf(value string) Mark {
	if strings.HasPrefix(value, markPrefix) {
		return MarkedByUs
	}
	return MarkedByOther
}

// replicasWriter returns the latest field manager of spec.replicas.
func replicasWriter(obj metav1.Object) string {
	var writer string
	var latest time.Time
	for _, entry := range obj.GetManagedFields() {
		var owned struct {
			Spec struct {
				Replicas *struct{} `json:"f:replicas"`
			} `json:"f:spec"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil || owned.Spec.Replicas == nil {
			continue
		}
		var at time.Time
		if entry.Time != nil {
			at = entry.Time.Time
		}
		if writer == "" || at.After(latest) {
			writer, latest = entry.Manager, at
		}
	}
	return writer
}
