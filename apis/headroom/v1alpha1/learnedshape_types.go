package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ShapeRevisionAnnotation on a MachineSet or MachineDeployment may have any value. Changing it
// makes Headroom forget the group's LearnedShape.
const ShapeRevisionAnnotation = "headroom.dev/shape-revision"

// LearnedShape is what a group's real nodes have shown about its next one.
type LearnedShape struct {
	// Template identifies the machine template that the shape belongs to.
	Template Revision `json:"template"`
	// Replaced is true if an earlier template was seen, so that older machines may be of another shape.
	Replaced bool `json:"replaced,omitempty"`
	// Promises identifies the labels and devices that the group's annotations and template promise.
	Promises Revision `json:"promises"`

	// Capacity is that of the group's newest nodes. It is empty until a node was seen.
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
	// Allocatable is that of the group's newest nodes.
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	// Labels are those that every new node is expected to have, besides the promised ones.
	Labels map[string]string `json:"labels,omitempty"`
	// UnprovenLabels were seen on one node only. A pod that needs one earns a single trial node.
	UnprovenLabels map[string]string `json:"unprovenLabels,omitempty"`
	// Taints are those that every new node is expected to have, besides the template's.
	//
	// +listType=atomic
	Taints []corev1.Taint `json:"taints,omitempty"`
	// UnprovenTaints were seen on one node only. A pod that they keep off earns a single trial node.
	//
	// +listType=atomic
	UnprovenTaints []corev1.Taint `json:"unprovenTaints,omitempty"`
	// Varying names the labels and resources that some of the group's nodes have and others lack.
	//
	// +listType=set
	Varying []string `json:"varying,omitempty"`
	// Undelivered names the promised labels and devices that new nodes turned out not to have.
	//
	// +listType=set
	Undelivered []string `json:"undelivered,omitempty"`
	// DeclaredFeatures are the features that the nodes' kubelets declare.
	//
	// +listType=atomic
	DeclaredFeatures []string `json:"declaredFeatures,omitempty"`
	// StaticPods is the sum of the requests of a node's static pods.
	StaticPods corev1.ResourceList `json:"staticPods,omitempty"`
	// CSIDrivers are a node's CSI drivers with their attach limits.
	//
	// +listType=atomic
	CSIDrivers []storagev1.CSINodeDriver `json:"csiDrivers,omitempty"`
	// Slices are the specs of a node's own ResourceSlices.
	//
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Slices []resourcev1.ResourceSliceSpec `json:"slices,omitempty"`
}

// Revision identifies one version of something.
type Revision struct {
	// Hash differs between versions.
	Hash string `json:"hash"`
	// Since is when Headroom first saw this version.
	Since metav1.Time `json:"since"`
}
