package whatif

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/pkg/demand"
	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/workload"
)

// maxMissingReplicas is how many pods are made for all workloads together: as many as Kubernetes
// supports in a cluster. The rest stay a number.
const maxMissingReplicas = 150_000

// Workload is a controller of replicas.
type Workload struct {
	Object client.Object
	// Pods are its pods that have not ended.
	Pods []*corev1.Pod

	spec demand.Workload
}

// Workloads returns the Deployments, StatefulSets and Jobs, and the ReplicaSets and
// ReplicationControllers that belong to no Deployment.
func (s *Snapshot) Workloads() []*Workload {
	pods := s.podsByWorkload()
	var all []*Workload
	for _, obj := range manifest.All[client.Object](s.Objects) {
		if spec, ok := demand.WorkloadOf(obj); ok && s.workloadOf(obj) == nil {
			all = append(all, &Workload{Object: obj, Pods: pods[obj.GetUID()], spec: spec})
		}
	}
	return all
}

// workloadOf returns the Deployment that controls an object, if it is in the input.
func (s *Snapshot) workloadOf(obj client.Object) client.Object {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil && ref.Kind == "Deployment" {
		return s.Objects.Get(manifest.OwnerKey(obj.GetNamespace(), ref))
	}
	return nil
}

// podsByWorkload maps the UID of each controller, or of a ReplicaSet's Deployment, to its live pods.
func (s *Snapshot) podsByWorkload() map[types.UID][]*corev1.Pod {
	type candidate struct {
		client.Object
		selector labels.Selector
	}
	candidates := map[string][]candidate{}
	for _, obj := range manifest.All[client.Object](s.Objects) {
		spec, ok := demand.WorkloadOf(obj)
		if ds, daemon := obj.(*appsv1.DaemonSet); daemon {
			spec.Selector, ok = ds.Spec.Selector, true
		}
		if selector := selectorOf(spec.Selector); ok && !selector.Empty() && s.workloadOf(obj) == nil {
			candidates[obj.GetNamespace()] = append(candidates[obj.GetNamespace()], candidate{obj, selector})
		}
	}
	pods := map[types.UID][]*corev1.Pod{}
	for _, pod := range manifest.All[*corev1.Pod](s.Objects) {
		if !active(pod) {
			continue
		}
		ref := metav1.GetControllerOfNoCopy(pod)
		var owner client.Object
		if ref != nil {
			owner = s.Objects.Get(manifest.OwnerKey(pod.Namespace, ref))
		}
		// Only labels tie a pod to its workload if its ReplicaSet was not saved, or it was sketched with no owner.
		for i := 0; owner == nil && i < len(candidates[pod.Namespace]); i++ {
			c := candidates[pod.Namespace][i]
			_, deployment := c.Object.(*appsv1.Deployment)
			loose := ref == nil && !manifest.Stored(pod) || ref != nil && ref.Kind == "ReplicaSet" && deployment
			if !loose || !c.selector.Matches(labels.Set(pod.Labels)) {
				continue
			}
			if owner = c.Object; ref != nil {
				s.addReplicaSet(c.Object, ref.Name, ref.UID)
			}
		}
		if owner != nil {
			uid := cmp.Or(s.workloadOf(owner), owner).GetUID()
			pods[uid] = append(pods[uid], pod)
		}
	}
	return pods
}

func (s *Snapshot) addReplicaSet(deployment client.Object, name string, uid types.UID) *appsv1.ReplicaSet {
	rs := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{
		Namespace: deployment.GetNamespace(), Name: name, UID: uid, OwnerReferences: controlledBy(deployment),
	}}
	s.Objects.Add(rs)
	return rs
}

func controlledBy(owner client.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
}

// admit returns a pending pod of a controller, with no name, as admission would leave it.
func (s *Snapshot) admit(owner client.Object, template *corev1.PodTemplateSpec) (*corev1.Pod, error) {
	return s.admission.Admit(&corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: owner.GetNamespace(), Labels: template.Labels, Annotations: template.Annotations,
			OwnerReferences: controlledBy(owner), CreationTimestamp: metav1.NewTime(s.Now),
		},
		Spec: template.Spec,
	})
}

// Replica returns the pattern of a workload's new pods. It has no name and no UID.
func (s *Snapshot) Replica(w *Workload) (*corev1.Pod, error) {
	owner, template := w.Object, &w.spec.Template
	switch o := owner.(type) {
	case *appsv1.Deployment:
		owner, template = s.addReplicaSet(o, o.Name+"-planned", ""), template.DeepCopy()
		template.Labels = overlay(template.Labels, map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: s.revisionOf(o, w.Pods)})
	case *appsv1.StatefulSet:
		template = &o.Spec.Template // Each pod gets claims of its own.
	case *batchv1.Job:
		template = template.DeepCopy()
		template.Labels = overlay(map[string]string{batchv1.JobNameLabel: o.Name, "job-name": o.Name}, template.Labels)
	}
	pod, err := s.admit(owner, s.withWebhooks(w, template))
	if err == nil && pod.Spec.NodeName == "" {
		MarkPending(pod)
	}
	return pod, err
}

// revisionOf returns the pod-template-hash of a Deployment's next pod, which matchLabelKeys may spread by. A template
// that no ReplicaSet in the files has is a new revision. If they were not saved, it is taken to be that of the newest pod.
func (s *Snapshot) revisionOf(deployment *appsv1.Deployment, pods []*corev1.Pod) string {
	const key = appsv1.DefaultDeploymentUniqueLabelKey
	var saved []*appsv1.ReplicaSet
	for _, rs := range s.ReplicaSets(deployment.Namespace) {
		if metav1.IsControlledBy(rs, deployment) && len(rs.Spec.Template.Spec.Containers) > 0 {
			saved = append(saved, rs)
		}
	}
	if current := deploymentutil.FindNewReplicaSet(deployment, saved); current != nil {
		return current.Spec.Template.Labels[key]
	}
	if len(saved) == 0 && len(pods) > 0 {
		return newest(pods).Labels[key]
	}
	return "planned"
}

// wanted is how many live pods a workload's controller would keep.
func (w *Workload) wanted() int {
	n := w.spec.Replicas
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		// Its pods are being refused, as by a quota: more nodes would not help.
		if slices.ContainsFunc(o.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue
		}) {
			return 0
		}
	case *batchv1.Job:
		n = ptr.Deref(o.Spec.Parallelism, 1)
		if o.Spec.Completions != nil {
			n = min(n, *o.Spec.Completions-o.Status.Succeeded)
		}
		if ptr.Deref(o.Spec.Suspend, false) || o.Spec.Completions == nil && o.Status.Succeeded > 0 ||
			slices.ContainsFunc(o.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Status == corev1.ConditionTrue }) {
			return 0
		}
	}
	if w.Object.GetDeletionTimestamp() != nil {
		return 0
	}
	return int(n)
}

func (w *Workload) missing() int { return max(0, w.wanted()-len(w.Pods)) }

func (s *Snapshot) addMissingReplicas() {
	short := slices.DeleteFunc(s.Workloads(), func(w *Workload) bool {
		return w.missing() == 0 || !s.WhatIf && s.Objects.Origin(w.Object) == ""
	})
	// The smallest go first and the rest share what is left, so that a huge one starves no other.
	slices.SortStableFunc(short, func(a, b *Workload) int { return cmp.Compare(a.missing(), b.missing()) })
	allowance := maxMissingReplicas
	for i, w := range short {
		key := manifest.KeyOf(w.Object)
		replica, err := s.Replica(w)
		if err != nil {
			s.refuse(key, w.missing(), err)
			continue
		}
		count := min(w.missing(), allowance/(len(short)-i))
		allowance -= count
		if count < w.missing() {
			s.unlisted[s.topOwner(replica)] += w.missing() - count
		}
		s.addReplicas(w, replica, count)
	}
}

func (s *Snapshot) addReplicas(w *Workload, replica *corev1.Pod, count int) {
	stateful, _ := w.Object.(*appsv1.StatefulSet)
	prefix, ordinal := replica.OwnerReferences[0].Name, 0
	if stateful != nil && stateful.Spec.Ordinals != nil {
		ordinal = int(stateful.Spec.Ordinals.Start)
	}
	for ; count > 0; ordinal++ {
		pod := *replica // The replicas share all that lies behind a pointer.
		pod.Name = fmt.Sprint(prefix, "-", ordinal)
		key := manifest.KeyOf(&pod)
		if other, ok := s.Objects.Get(key).(*corev1.Pod); ok && (stateful == nil || active(other)) {
			continue
		}
		pod.UID = key.UID()
		if stateful != nil {
			s.addStatefulClaims(stateful, &pod)
		}
		if len(pod.Spec.Volumes) > 0 {
			pod.Spec.Volumes = s.knownVolumes(&pod)
		}
		s.Objects.Add(&pod)
		count--
	}
}

func (s *Snapshot) addStatefulClaims(set *appsv1.StatefulSet, pod *corev1.Pod) {
	for _, template := range set.Spec.VolumeClaimTemplates {
		name := template.Name + "-" + pod.Name
		if manifest.Named[*corev1.PersistentVolumeClaim](s.Objects, pod.Namespace, name) == nil {
			s.Objects.Add(s.newClaim(pod.Namespace, name, template.Spec))
		}
		pod.Spec.Volumes = append(slices.Clip(pod.Spec.Volumes), corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
		}})
	}
}

// Exists implements plan.Owners. Files show a part of a cluster, so a controller that is not in
// them is not missing.
func (s *Snapshot) Exists(pod *corev1.Pod) bool {
	ref := metav1.GetControllerOfNoCopy(pod)
	if s.Cluster == nil || ref == nil || !manifest.Stored(pod) {
		return true
	}
	key := manifest.OwnerKey(pod.Namespace, ref)
	owner := s.Objects.Get(key)
	return owner != nil && owner.GetUID() == ref.UID || !s.Objects.Listed(key.GroupKind)
}

// topOwner is what users know a pod by: its controller, a ReplicaSet's Deployment, or itself.
func (s *Snapshot) topOwner(pod *corev1.Pod) manifest.Key {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return manifest.KeyOf(pod)
	}
	key := manifest.OwnerKey(pod.Namespace, ref)
	if owner := s.Objects.Get(key); owner != nil && ref.Kind == "ReplicaSet" {
		if above := metav1.GetControllerOfNoCopy(owner); above != nil {
			return manifest.OwnerKey(pod.Namespace, above)
		}
	}
	return key
}

// Template returns what the pod's controller makes pods from, or nil if the files lack it.
func (s *Snapshot) Template(pod *corev1.Pod) *corev1.PodTemplateSpec {
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		return workload.PodTemplateOf(s.Objects.Get(manifest.OwnerKey(pod.Namespace, ref)))
	}
	return nil
}

// ReplicaSets returns those of a namespace.
func (s *Snapshot) ReplicaSets(namespace string) []*appsv1.ReplicaSet {
	return slices.DeleteFunc(manifest.All[*appsv1.ReplicaSet](s.Objects), func(rs *appsv1.ReplicaSet) bool { return rs.Namespace != namespace })
}
