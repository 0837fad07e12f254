package scheduler

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"headroom.dev/headroom/pkg/hold"
)

// trimObject returns the transform of one informer factory. With wholePods, pods lose only their managed fields.
func trimObject(wholePods bool) cache.TransformFunc {
	t := &trimmer{}
	return func(obj any) (any, error) {
		if object, ok := obj.(metav1.Object); ok {
			object.SetManagedFields(nil)
		}
		pod, ok := obj.(*corev1.Pod)
		if !ok {
			t.other(obj)
			return obj, nil
		}
		if hold.GangOf(pod) != "" {
			hold.LendToleration(&pod.Spec)
		}
		if !wholePods {
			t.pod(pod)
		}
		return obj, nil
	}
}

type trimmer struct {
	metadata   pool[*metav1.ObjectMeta]
	specs      pool[*corev1.PodSpec]
	affinities pool[*corev1.Affinity]
	statuses   pool[*corev1.PodStatus]
	resources  pool[*corev1.ResourceRequirements]
	images     pool[*corev1.ContainerImage]
}

// other keeps of workloads their selectors, owners, strategies, requests and counts of failures.
func (t *trimmer) other(obj any) {
	switch object := obj.(type) {
	case *corev1.Node:
		t.node(object)
	case *appsv1.Deployment:
		object.Spec.Template, object.Annotations, object.Status = corev1.PodTemplateSpec{}, nil, appsv1.DeploymentStatus{}
	case *appsv1.ReplicaSet:
		t.template(&object.Spec.Template, object.Spec.Replicas)
		delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
	case *appsv1.StatefulSet:
		t.template(&object.Spec.Template, object.Spec.Replicas)
		delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
	case *corev1.ReplicationController:
		if object.Spec.Template != nil {
			t.template(object.Spec.Template, object.Spec.Replicas)
		}
	case *batchv1.Job:
		object.Spec.Template, object.Spec.Selector, object.Labels, object.Annotations = corev1.PodTemplateSpec{}, nil, nil, nil
		object.Status.Conditions = nil
	case *corev1.Service:
		delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
	}
}

// node loses nothing, since copies of it become templates. Most of its size is the names of its images.
func (t *trimmer) node(node *corev1.Node) {
	status := &node.Status
	for i, image := range status.Images {
		status.Images[i] = *t.images.share(&image)
	}
	status.Capacity, status.Allocatable = t.shareList(status.Capacity), t.shareList(status.Allocatable)
}

// template keeps what the successor of a resized pod will ask for, and a node that it is pinned to. Most ReplicaSets are old revisions, which make no pods.
func (t *trimmer) template(template *corev1.PodTemplateSpec, replicas *int32) {
	resources := func(containers []corev1.Container) (kept []corev1.Container) {
		for i := range containers {
			if replicas == nil || *replicas > 0 {
				kept = append(kept, corev1.Container{Name: containers[i].Name, Resources: *t.shareResources(containers[i].Resources)})
			}
		}
		return kept
	}
	*template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		InitContainers: resources(template.Spec.InitContainers), Containers: resources(template.Spec.Containers), Resources: template.Spec.Resources,
		NodeName: template.Spec.NodeName,
	}}
}

// shareResources works across workloads, as few sizes are in use. A list of two takes 700 bytes.
func (t *trimmer) shareResources(resources corev1.ResourceRequirements) *corev1.ResourceRequirements {
	return t.resources.share(&resources)
}

func (t *trimmer) shareList(list corev1.ResourceList) corev1.ResourceList {
	if len(list) == 0 {
		return list
	}
	return t.shareResources(corev1.ResourceRequirements{Requests: list}).Requests
}
