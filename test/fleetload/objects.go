package fleetload

import (
	"fmt"
	"path/filepath"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	autoscalingv1beta1 "headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// Pod is a pod of an app.
func Pod(app string, milliCPU, mib int) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "main", Image: "example.com/app", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(milliCPU), resource.DecimalSI),
				corev1.ResourceMemory: *resource.NewQuantity(int64(mib)<<20, resource.BinarySI),
			}},
		}}},
	}
}

// DaemonSet runs on every node.
func DaemonSet() *appsv1.DaemonSet {
	pod := Pod("daemon", DaemonMilliCPU, DaemonMiB)
	return &appsv1.DaemonSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}, ObjectMeta: metav1.ObjectMeta{Name: "daemon"},
		Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: pod},
	}
}

// Objects returns the service's Deployment, with the replicas of the day's first minute, and its PodDisruptionBudget.
func (s Service) Objects() (*appsv1.Deployment, *policyv1.PodDisruptionBudget) {
	pod, meta := Pod(s.Name, s.MilliCPU, s.MiB), metav1.ObjectMeta{Name: s.Name}
	own := &metav1.LabelSelector{MatchLabels: pod.Labels}
	if s.Hard || s.Soft {
		spread := corev1.TopologySpreadConstraint{TopologyKey: corev1.LabelTopologyZone, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: own}
		if s.Soft {
			spread.WhenUnsatisfiable = corev1.ScheduleAnyway
		}
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{spread}
	}
	return &appsv1.Deployment{
			TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: meta,
			Spec: appsv1.DeploymentSpec{Replicas: new(int32(s.Replicas[0])), Selector: own, Template: pod},
		}, &policyv1.PodDisruptionBudget{
			TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"}, ObjectMeta: meta,
			Spec: policyv1.PodDisruptionBudgetSpec{Selector: own, MaxUnavailable: new(intstr.FromString("25%"))},
		}
}

// Buffer keeps room for 15% more replicas.
func (s Service) Buffer() *autoscalingv1beta1.CapacityBuffer {
	return &autoscalingv1beta1.CapacityBuffer{
		TypeMeta: metav1.TypeMeta{APIVersion: autoscalingv1beta1.GroupVersion.String(), Kind: "CapacityBuffer"}, ObjectMeta: metav1.ObjectMeta{Name: s.Name},
		Spec: autoscalingv1beta1.CapacityBufferSpec{
			ScalableRef: &autoscalingv1beta1.ScalableRef{APIGroup: "apps", Kind: "Deployment", Name: s.Name}, Percentage: new(int32(15)),
		},
	}
}

// Object returns the Job under some name.
func (j Job) Object(name string) *batchv1.Job {
	pod := Pod(name, j.MilliCPU, j.MiB)
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{
		TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: batchv1.JobSpec{Template: pod},
	}
}

// Fleet returns a catalog of the types, and a NodeFleet over the MachineSets base-<zone> of a namespace.
func Fleet(types []Type, namespace string) (*v1alpha1.InstanceCatalog, *v1alpha1.NodeFleet) {
	name, version := metav1.ObjectMeta{Name: "general"}, v1alpha1.GroupVersion.String()
	catalog := &v1alpha1.InstanceCatalog{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "InstanceCatalog"}, ObjectMeta: name}
	fleet := &v1alpha1.NodeFleet{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "NodeFleet"}, ObjectMeta: name}
	for _, t := range types {
		catalog.Spec.Types = append(catalog.Spec.Types, v1alpha1.InstanceType{
			Name: t.Name, PricePerHour: fmt.Sprint(t.Price),
			CPU: *resource.NewQuantity(int64(t.CPU), resource.DecimalSI), Memory: *resource.NewQuantity(int64(t.MiB)<<20, resource.BinarySI),
		})
	}
	fleet.Spec.CatalogRef.Name = catalog.Name
	for _, zone := range Zones {
		fleet.Spec.BasedOn = append(fleet.Spec.BasedOn, v1alpha1.GroupReference{Kind: "MachineSet", Namespace: namespace, Name: "base-" + zone})
	}
	return catalog, fleet
}

// ReadWorkingDay draws a day from the files in a folder: traces of traffic, and azure-jobs.csv. With
// no folder it makes the traces up.
func ReadWorkingDay(seed uint64, services int, folder string, traces ...string) (WorkingDay, error) {
	path := func(name string) string {
		if folder == "" {
			return ""
		}
		return filepath.Join(folder, name+".csv")
	}
	var traffic []Traffic
	for _, name := range traces {
		t, err := ReadTraffic(path(name))
		if err != nil {
			return WorkingDay{}, err
		}
		traffic = append(traffic, t)
	}
	tasks, err := ReadTasks(path("azure-jobs"))
	return NewWorkingDay(seed, services, traffic, tasks), err
}
