package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The provisioning classes that Headroom serves.
const (
	// ClassCheckCapacity books room that exists and never adds a node.
	ClassCheckCapacity = "check-capacity.autoscaling.x-k8s.io"
	// ClassAtomicScaleUp books all of the room or none, adding nodes as needed.
	ClassAtomicScaleUp = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
)

// Keys of spec.parameters.
const (
	// ParameterNoRetry, set to "true", fails a request the first time that it does not fit.
	ParameterNoRetry = "noRetry"
	// ParameterValidUntilSeconds is how long after its creation a request may wait.
	ParameterValidUntilSeconds = "ValidUntilSeconds"
	// ParameterProcessorInstance names the autoscaler that a check-capacity request is meant for.
	ParameterProcessorInstance = "processorInstance"
	// ParameterExclusive, set to "true", books whole nodes. Only Headroom reads it.
	ParameterExclusive = "exclusive"
)

// DetailBooking is the key in status.provisioningClassDetails whose value an exclusive booking's
// nodes carry in the label headroom.dev/booking.
const DetailBooking = "booking"

// Pod annotations that name the request, in the pod's namespace, whose room the pod is to use.
const (
	ConsumeAnnotation       = "autoscaling.x-k8s.io/consume-provisioning-request"
	LegacyConsumeAnnotation = "cluster-autoscaler.kubernetes.io/consume-provisioning-request"
)

// Condition types of a ProvisioningRequest. None goes back from True.
const (
	Accepted       = "Accepted"
	Provisioned    = "Provisioned"
	Failed         = "Failed"
	BookingExpired = "BookingExpired"
)

// Condition reasons of a ProvisioningRequest.
const (
	ReasonAccepted              = "Accepted"
	ReasonCapacityIsFound       = "CapacityIsFound"
	ReasonCapacityIsProvisioned = "CapacityIsProvisioned"
	ReasonCapacityIsNotFound    = "CapacityIsNotFound"
	ReasonFailedToCreatePods    = "FailedToCreatePods"
	ReasonExpired               = "Expired"
	ReasonBookingTimeExpired    = "CapacityReservationTimeExpired"
	ReasonBookingConsumed       = "CapacityBookingConsumed"
)

// ProvisioningRequest asks for room for a group of pods before they are created.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=provreq;provreqs
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:storageversion
type ProvisioningRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ProvisioningRequestSpec `json:"spec"`
	// +optional
	Status ProvisioningRequestStatus `json:"status,omitzero"`
}

// ProvisioningRequestList is a list of ProvisioningRequests.
//
// +kubebuilder:object:root=true
type ProvisioningRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ProvisioningRequest `json:"items"`
}

// ProvisioningRequestSpec is the pods to make room for, and how.
type ProvisioningRequestSpec struct {
	// PodSets are the pods, which are served together.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="podSets is immutable"
	PodSets []PodSet `json:"podSets"`

	// ProvisioningClassName chooses who serves the request and what is promised.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="provisioningClassName is immutable"
	ProvisioningClassName string `json:"provisioningClassName"`

	// Parameters are options of the class. Keys that it does not know are ignored.
	// +kubebuilder:validation:MaxProperties=100
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="parameters is immutable"
	// +optional
	Parameters map[string]Parameter `json:"parameters,omitempty"`
}

// Parameter is the value of one option.
//
// +kubebuilder:validation:MaxLength=255
type Parameter string

// PodSet is a number of equal pods.
type PodSet struct {
	// PodTemplateRef names a PodTemplate in the request's namespace.
	PodTemplateRef Reference `json:"podTemplateRef"`
	// Count is the number of pods.
	// +kubebuilder:validation:Minimum=1
	Count int32 `json:"count"`
}

// Reference names an object in the same namespace.
type Reference struct {
	// Name is the object's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`
}

// ProvisioningRequestStatus is the answer.
type ProvisioningRequestStatus struct {
	// Conditions holds Accepted, Provisioned, BookingExpired and Failed.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// ProvisioningClassDetails tells the pods' creator how to reach the room.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	ProvisioningClassDetails map[string]Detail `json:"provisioningClassDetails,omitempty"`
}

// Detail is one value that a class publishes.
//
// +kubebuilder:validation:MaxLength=32768
type Detail string
