// Package v1alpha1 holds the older CapacityBuffer and CapacityQuota. They have the fields of v1beta1.
//
// +kubebuilder:object:generate=true
// +groupName=autoscaling.x-k8s.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of the kinds in this package.
var GroupVersion = schema.GroupVersion{Group: "autoscaling.x-k8s.io", Version: "v1alpha1"}

// AddToScheme registers the kinds of this package.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&CapacityBuffer{}, &CapacityBufferList{},
		&CapacityQuota{}, &CapacityQuotaList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
