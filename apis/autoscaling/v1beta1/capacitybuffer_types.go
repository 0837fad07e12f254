package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ActiveCapacity is the default provisioning strategy, and the only one that Headroom serves.
const ActiveCapacity = "buffer.x-k8s.io/active-capacity"

// Condition types of a CapacityBuffer. Headroom adds its own, Ready.
const (
	ReadyForProvisioning = "ReadyForProvisioning"
	Provisioning         = "Provisioning"
	LimitedByQuotas      = "LimitedByQuotas"
)

// Condition reasons of a CapacityBuffer.
const (
	ReasonAttributesSet           = "AttributesSetSuccessfully"
	ReasonError                   = "error"
	ReasonFakePodsInjected        = "FakePodsInjected"
	ReasonNotReadyForProvisioning = "NotReadyForProvisioning"
	ReasonBufferIsEmpty           = "BufferIsEmpty"
	ReasonQuotasAllocated         = "ResourceQuotasAllocated"
)

// CapacityBuffer keeps spare room for pods of one shape. The room for one pod is a chunk.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=cb
// +kubebuilder:printcolumn:name="Strategy",type=string,JSONPath=`.spec.provisioningStrategy`
// +kubebuilder:printcolumn:name="PodTemplate",type=string,JSONPath=`.status.podTemplateRef.name`
// +kubebuilder:printcolumn:name="Replicas",type=integer,JSONPath=`.status.replicas`
// +kubebuilder:printcolumn:name="ConditionsType",type=string,JSONPath=`.status.conditions[*].type`
// +kubebuilder:printcolumn:name="ConditionsStatus",type=string,JSONPath=`.status.conditions[*].status`
// +kubebuilder:printcolumn:name="ConditionsReason",type=string,JSONPath=`.status.conditions[*].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:storageversion
type CapacityBuffer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec CapacityBufferSpec `json:"spec"`
	// +optional
	Status CapacityBufferStatus `json:"status,omitzero"`
}

// CapacityBufferList is a list of CapacityBuffers.
//
// +kubebuilder:object:root=true
type CapacityBufferList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CapacityBuffer `json:"items"`
}

// CapacityBufferSpec is the shape and the number of chunks.
//
// +kubebuilder:validation:XValidation:rule="!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)",message="podTemplateRef needs replicas or limits"
// +kubebuilder:validation:XValidation:rule="!(has(self.podTemplateRef) && has(self.scalableRef))",message="podTemplateRef and scalableRef exclude each other"
type CapacityBufferSpec struct {
	// ProvisioningStrategy chooses who serves the buffer. Headroom serves the default alone.
	// +kubebuilder:default="buffer.x-k8s.io/active-capacity"
	// +optional
	ProvisioningStrategy *string `json:"provisioningStrategy,omitempty"`

	// PodTemplateRef takes the shape from a PodTemplate in this namespace.
	// +optional
	PodTemplateRef *LocalObjectRef `json:"podTemplateRef,omitempty"`

	// ScalableRef takes the shape from a workload in this namespace.
	// +optional
	ScalableRef *ScalableRef `json:"scalableRef,omitempty"`

	// Replicas is a number of chunks. Beside percentage, the larger of the two counts.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Replicas *int32 `json:"replicas,omitempty"`

	// Percentage is a share of the workload's replicas, rounded up.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Percentage *int32 `json:"percentage,omitempty"`

	// Limits caps the summed requests of all chunks. With no other size, the buffer fills them.
	// +optional
	Limits ResourceList `json:"limits,omitzero"`
}

// LocalObjectRef names an object in the same namespace.
type LocalObjectRef struct {
	// Name is the object's name.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// ScalableRef names a Job, or a workload of any kind that has a scale subresource.
type ScalableRef struct {
	// APIGroup is the kind's group, such as apps.
	// +optional
	APIGroup string `json:"apiGroup,omitempty"`
	// Kind is the workload's kind.
	// +kubebuilder:validation:MinLength=1
	Kind string `json:"kind"`
	// Name is the workload's name.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// CapacityBufferStatus is what the spec came to.
type CapacityBufferStatus struct {
	// PodTemplateRef names a generated PodTemplate that shows the shape of a chunk.
	// +optional
	PodTemplateRef *LocalObjectRef `json:"podTemplateRef,omitempty"`
	// PodTemplateGeneration is the generation of that PodTemplate.
	// +optional
	PodTemplateGeneration *int64 `json:"podTemplateGeneration,omitempty"`
	// Replicas is the number of chunks aimed for, not the number that exist.
	// +optional
	Replicas *int32 `json:"replicas,omitempty"`
	// ProvisioningStrategy is the strategy being served.
	// +optional
	ProvisioningStrategy *string `json:"provisioningStrategy,omitempty"`
	// Conditions holds ReadyForProvisioning, Provisioning, LimitedByQuotas and Ready.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
