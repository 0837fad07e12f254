package v1beta1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ResourceNodes is the key that limits the number of nodes.
const ResourceNodes corev1.ResourceName = "nodes"

// Condition types of a CapacityQuota.
const (
	QuotaValid      = "cluster-autoscaler.kubernetes.io/valid"
	QuotaReconciled = "Reconciled"
)

// Condition reasons of a CapacityQuota.
const (
	ReasonValidationSucceeded     = "ValidationSucceeded"
	ReasonValidationFailed        = "ValidationFailed"
	ReasonReconciliationSucceeded = "ReconciliationSucceeded"
	ReasonReconciliationFailed    = "ReconciliationFailed"
)

// CapacityQuota caps the summed capacity of a set of nodes. It stops scale-ups and removes no node.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=cq
// +kubebuilder:storageversion
type CapacityQuota struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec CapacityQuotaSpec `json:"spec"`
	// +optional
	Status CapacityQuotaStatus `json:"status,omitzero"`
}

// CapacityQuotaList is a list of CapacityQuotas.
//
// +kubebuilder:object:root=true
type CapacityQuotaList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CapacityQuota `json:"items"`
}

// CapacityQuotaSpec is the nodes and their cap.
type CapacityQuotaSpec struct {
	// Selector picks nodes by label. Without one, every node counts.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// Limits is the cap.
	Limits CapacityQuotaLimits `json:"limits"`
}

// CapacityQuotaLimits is the most that the selected nodes may add up to.
type CapacityQuotaLimits struct {
	// Resources has a whole number for any resource name, or for "nodes".
	// +kubebuilder:validation:MaxProperties=20
	// +kubebuilder:validation:XValidation:rule="self.all(key, size(key) <= 63)",message="a resource name has at most 63 characters"
	// +kubebuilder:validation:XValidation:rule="self.all(key, type(self[key]) == int ? self[key] >= 0 : (!self[key].startsWith('-') && quantity(self[key]).isInteger()))",message="a limit is a whole number, zero or more"
	Resources corev1.ResourceList `json:"resources"`
}

// CapacityQuotaStatus is how much of the quota is taken.
type CapacityQuotaStatus struct {
	// ObservedGeneration is the generation of the spec that this status answers.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Used is the capacity of the selected nodes.
	// +optional
	Used *CapacityQuotaUsage `json:"used,omitempty"`
	// Conditions says whether the quota is valid and has been counted.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// CapacityQuotaUsage is what the selected nodes add up to.
type CapacityQuotaUsage struct {
	// Resources has the keys of the limits.
	Resources corev1.ResourceList `json:"resources"`
}
