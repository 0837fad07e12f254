package manifest

import (
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	quotav1 "github.com/openshift/api/quota/v1"
	openshiftv1beta1 "github.com/openshift/cluster-autoscaler-operator/pkg/apis/autoscaling/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	apps "k8s.io/kubernetes/pkg/apis/apps/install"
	hpa "k8s.io/kubernetes/pkg/apis/autoscaling/install"
	batch "k8s.io/kubernetes/pkg/apis/batch/install"
	core "k8s.io/kubernetes/pkg/apis/core/install"
	node "k8s.io/kubernetes/pkg/apis/node/install"
	policy "k8s.io/kubernetes/pkg/apis/policy/install"
	resource "k8s.io/kubernetes/pkg/apis/resource/install"
	scheduling "k8s.io/kubernetes/pkg/apis/scheduling/install"
	storage "k8s.io/kubernetes/pkg/apis/storage/install"
	capiv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1" //nolint:staticcheck // Older management clusters serve only this version.
	capiv1beta2 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	gangv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	autoscalingv1 "headroom.dev/headroom/apis/autoscaling/v1"
	autoscalingv1alpha1 "headroom.dev/headroom/apis/autoscaling/v1alpha1"
	autoscalingv1beta1 "headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// Scheme has every kind that the plugin reads, with the API server's defaults and conversions.
var Scheme = newScheme()

func newScheme() *runtime.Scheme {
	s := runtime.NewScheme()
	for _, install := range []func(*runtime.Scheme){
		core.Install, apps.Install, batch.Install, hpa.Install, node.Install,
		policy.Install, resource.Install, scheduling.Install, storage.Install,
	} {
		install(s)
	}
	builder := runtime.NewSchemeBuilder(
		v1alpha1.AddToScheme, autoscalingv1.AddToScheme, autoscalingv1beta1.AddToScheme, autoscalingv1alpha1.AddToScheme,
		gangv1alpha1.AddToScheme, machinev1.Install, quotav1.Install, openshiftv1beta1.SchemeBuilder.AddToScheme,
		capiv1beta1.AddToScheme, capiv1beta2.AddToScheme, coordinationv1.AddToScheme, rbacv1.AddToScheme,
	)
	utilruntime.Must(builder.AddToScheme(s))
	return s
}

const (
	upstreamGroup = "autoscaling.x-k8s.io"
	headroomGroup = "headroom.dev"
)

// kind is a kind that bears on a plan.
type kind struct {
	group, name string
	// versions are those that are read. The first is the one that Headroom works with.
	versions      []string
	clusterScoped bool
	// untyped kinds are handed on as unstructured objects.
	untyped bool
}

var kinds = slices.Concat(
	namespaced("v1", "Pod", "PodTemplate", "ReplicationController", "LimitRange", "ResourceQuota", "PersistentVolumeClaim", "ConfigMap"),
	clusterWide("v1", "Node", "Namespace", "PersistentVolume"),
	namespaced("apps/v1", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"),
	namespaced("batch/v1", "Job", "CronJob"),
	namespaced("autoscaling/v2,v1", "HorizontalPodAutoscaler"),
	namespaced("policy/v1,v1beta1", "PodDisruptionBudget"),
	clusterWide("scheduling.k8s.io/v1", "PriorityClass"),
	clusterWide("node.k8s.io/v1", "RuntimeClass"),
	clusterWide("storage.k8s.io/v1", "StorageClass", "CSINode", "CSIDriver", "VolumeAttachment"),
	namespaced("storage.k8s.io/v1", "CSIStorageCapacity"),
	namespaced("resource.k8s.io/v1,v1beta2,v1beta1", "ResourceClaim", "ResourceClaimTemplate"),
	clusterWide("resource.k8s.io/v1,v1beta2,v1beta1", "ResourceSlice", "DeviceClass"),
	clusterWide("resource.k8s.io/v1,v1beta2,v1alpha3", "DeviceTaintRule"),
	namespaced(upstreamGroup+"/v1beta1,v1alpha1", "CapacityBuffer"),
	namespaced(upstreamGroup+"/v1,v1beta1", "ProvisioningRequest"),
	clusterWide(upstreamGroup+"/v1beta1,v1alpha1", "CapacityQuota"),
	namespaced("scheduling.x-k8s.io/v1alpha1", "PodGroup"),
	namespaced("scheduling.k8s.io/v1beta1,v1alpha3", "PodGroup"),
	[]*kind{{group: "kueue.x-k8s.io", name: "Topology", versions: []string{"v1beta2", "v1beta1"}, clusterScoped: true, untyped: true}},
	namespaced(headroomGroup+"/v1alpha1", "BufferPolicy", "VirtualPodSet"),
	clusterWide(headroomGroup+"/v1alpha1", "HeadroomConfig", "NodeGroup", "InstanceCatalog", "NodeFleet"),
	namespaced("machine.openshift.io/v1beta1", "MachineSet", "Machine"),
	clusterWide("quota.openshift.io/v1", "ClusterResourceQuota"),
	namespaced("autoscaling.openshift.io/v1beta1", "MachineAutoscaler"),
	namespaced("cluster.x-k8s.io/v1beta2,v1beta1", "Cluster", "MachineDeployment", "MachineSet", "Machine"),
	[]*kind{{group: "autoscaling.k8s.io", name: "VerticalPodAutoscaler", versions: []string{"v1", "v1beta2"}, untyped: true}},
	[]*kind{{group: "autoscaling.openshift.io", name: "ClusterAutoscaler", versions: []string{"v1"}, clusterScoped: true, untyped: true}},
)

func namespaced(apiVersions string, names ...string) []*kind {
	gv, _ := schema.ParseGroupVersion(apiVersions)
	var list []*kind
	for _, name := range names {
		list = append(list, &kind{group: gv.Group, name: name, versions: strings.Split(gv.Version, ",")})
	}
	return list
}

func clusterWide(apiVersions string, names ...string) []*kind {
	list := namespaced(apiVersions, names...)
	for _, k := range list {
		k.clusterScoped = true
	}
	return list
}

// kindOf returns nil for a kind that bears on no plan, and an error for a near miss: passing over
// that would silently give a wrong plan.
func kindOf(t typeMeta) (*kind, error) {
	gvk := t.GroupVersionKind()
	var near *kind
	for _, k := range kinds {
		switch {
		case !strings.EqualFold(k.name, t.Kind):
		case k.group == gvk.Group && k.name == t.Kind && slices.Contains(k.versions, gvk.Version):
			return k, nil
		case strings.EqualFold(k.group, gvk.Group):
			near = k
		case near == nil && (!strings.Contains(gvk.Group, ".") || isOurGroup(gvk.Group)) && !clientscheme.Scheme.Recognizes(gvk):
			// A custom resource's group has a dot, so this is nobody else's kind of the same name.
			near = k
		case near == nil && gvk.Group == "extensions":
			near = k
		}
	}
	if near == nil {
		return nil, nil
	}
	want := schema.GroupVersion{Group: near.group, Version: near.versions[0]}
	return nil, fmt.Errorf("apiVersion %q has no kind %q: use apiVersion %s and kind %s", t.APIVersion, t.Kind, want, near.name)
}

func isOurGroup(group string) bool { return group == upstreamGroup || group == headroomGroup }

// canonical is the version in which an object is handed on. Cluster API's stay as they are: only
// its webhook can convert them, and the node groups read both.
func (k *kind) canonical(gvk schema.GroupVersionKind) schema.GroupVersionKind {
	if k.group != capiv1beta2.GroupVersion.Group {
		gvk.Version = k.versions[0]
	}
	return gvk
}

// sameFields reports whether a version decodes straight into the canonical one.
func (k *kind) sameFields(gvk schema.GroupVersionKind) bool {
	return gvk == k.canonical(gvk) || k.group == upstreamGroup
}
