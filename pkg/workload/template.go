// Package workload answers questions about the controllers of pods: who owns a pod, which budgets cover it,
// and whether it is an only replica. It has no client.
package workload

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PodTemplateOf returns the template of a built-in controller that keeps replicas, or nil.
func PodTemplateOf(owner metav1.Object) *corev1.PodTemplateSpec {
	switch owner := owner.(type) {
	case *appsv1.ReplicaSet:
		return &owner.Spec.Template
	case *appsv1.StatefulSet:
		return &owner.Spec.Template
	case *corev1.ReplicationController:
		return owner.Spec.Template
	}
	return nil
}

// SizedByVPA reports whether a VerticalPodAutoscaler's webhook has set the pod's requests in place of its template's.
func SizedByVPA(pod *corev1.Pod) bool { return metav1.HasAnnotation(pod.ObjectMeta, "vpaUpdates") }
