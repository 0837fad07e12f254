package planner_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

const (
	csiDriver = "disk.example.com"
	csiZone   = "topology.disk.example.com/zone"
)

func meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: builders.Namespace, Name: name, ResourceVersion: "1"}
}

func claimSpec(class string) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class,
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:        corev1.VolumeResourceRequirements{Requests: builders.Resources("storage", "1Gi")},
	}
}

func volumeIn(name, key, value string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "1"},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: "disk", Capacity: builders.Resources("storage", "1Gi"),
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: csiDriver, VolumeHandle: name}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
			}}}},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
	}
}

func waitingClass(provisioner string) *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Provisioner: provisioner,
		VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer),
	}
}

var ephemeralDisk = corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
	VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claimSpec("disk")},
}}

func TestABoundVolumePicksItsZone(t *testing.T) {
	w := world.New(t)
	for _, z := range []string{"a", "b", "c"} {
		w.Group(z, node4.Label(csiZone, z), 0, 5)
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: meta("data"), Spec: claimSpec("disk")}
	claim.Spec.VolumeName, claim.Annotations = "pv", map[string]string{"pv.kubernetes.io/bind-completed": "yes"}
	w.Add(claim, volumeIn("pv", csiZone, "b"))
	w.Pods(1, pod("db", "1").Volume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}))
	wantScaleUps(t, w.Plan(), "b 0->1")
}

func TestAPodThatWaitsForItsVolumeDoesNotSpeakForOthers(t *testing.T) {
	w := world.New(t)
	w.Group("a", node4.Label(csiZone, "a"), 1, 5)
	mounting := func(name string) builders.PodBuilder {
		return pod("db", "4").Named(name).Volume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
	}
	for _, name := range []string{"data-0", "data-1"} {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: meta(name), Spec: claimSpec("disk")}
		claim.Spec.VolumeName, claim.Annotations = name, map[string]string{"pv.kubernetes.io/bind-completed": "yes"}
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
		w.Add(claim, volumeIn(name, csiZone, "a"), mounting(name).Obj())
	}
	w.Add(mounting("data-0").Named("old").On("a-0").Obj())
	wantScaleUps(t, w.Plan(), "a 1->2")
}

func TestVirtualPodsVolumesObeyTopologyAndAttachLimits(t *testing.T) {
	w := world.New(t)
	class := waitingClass(csiDriver)
	class.AllowedTopologies = []corev1.TopologySelectorTerm{{
		MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: csiZone, Values: []string{"b"}}},
	}}
	w.Add(class)
	for _, z := range []string{"a", "b"} {
		w.Group(z, node8.Label(csiZone, z), 0, 5).Template.CSINode = &storagev1.CSINode{Spec: storagev1.CSINodeSpec{
			Drivers: []storagev1.CSINodeDriver{{Name: csiDriver, Allocatable: &storagev1.VolumeNodeResources{Count: ptr.To[int32](2)}}},
		}}
	}
	w.Set("spare", v1alpha1.ModeSpare, 5, pod("db", "100m").Volume(ephemeralDisk))
	wantScaleUps(t, w.Step(), "b 0->3")
	wantScaleUps(t, w.Step(), "")
}

func TestTwoPodsDoNotCountOnOneVolume(t *testing.T) {
	w := world.New(t)
	w.Group("a", node8, 1, 5)
	w.Add(waitingClass("kubernetes.io/no-provisioner"), volumeIn("local", hostname, "a-0"))
	w.Set("spare", v1alpha1.ModeSpare, 2, pod("db", "100m").Volume(ephemeralDisk))
	for range 2 {
		wantDemand(t, w.Plan(), "spare", "1+0+1 NeverFits")
	}
}

func TestNewNodesHaveTheLocalStorageOfTheirGroup(t *testing.T) {
	const byNode = "topology.disk.example.com/node"
	for size, want := range map[string]string{"500Gi": "a 1->2", "100Mi": ""} {
		w := world.New(t)
		w.Group("a", node4, 1, 5)
		w.EditNode("a-0", func(n *corev1.Node) { n.Labels[byNode] = "a-0" })
		w.Add(waitingClass(csiDriver),
			&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: csiDriver}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}},
			&storagev1.CSIStorageCapacity{
				ObjectMeta: meta("a-0"), StorageClassName: "disk", Capacity: new(resource.MustParse(size)),
				NodeTopology: &metav1.LabelSelector{MatchLabels: map[string]string{byNode: "a-0"}},
			})
		w.Pods(1, pod("fill", "3").On("a-0"))
		w.Pods(1, pod("db", "2").Volume(ephemeralDisk))
		wantScaleUps(t, w.Plan(), want)
	}
}

func TestDevicesOnTemplateNodes(t *testing.T) {
	claiming := pod("train", "100m").With(func(p *corev1.Pod) {
		p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: ptr.To("one-gpu")}}
	})
	for name, train := range map[string]builders.PodBuilder{
		"claim template":    claiming,
		"extended resource": pod("train", "100m").Requesting("example.com/gpu", "1"),
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			w.Group("cpu", node8, 0, 5)
			w.Group("gpu", node8, 0, 5).Template.Slices = []*resourcev1.ResourceSlice{{Spec: resourcev1.ResourceSliceSpec{
				Driver: "gpu.example.com", Pool: resourcev1.ResourcePool{Name: "pool", ResourceSliceCount: 1},
				Devices: []resourcev1.Device{{Name: "gpu-0"}, {Name: "gpu-1"}},
			}}}
			w.Add(&resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}, Spec: resourcev1.DeviceClassSpec{ExtendedResourceName: ptr.To("example.com/gpu")}},
				&resourcev1.ResourceClaimTemplate{ObjectMeta: meta("one-gpu"), Spec: resourcev1.ResourceClaimTemplateSpec{Spec: resourcev1.ResourceClaimSpec{
					Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{
						Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu", AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: 1},
					}}},
				}}})
			w.Set("spare", v1alpha1.ModeSpare, 3, train)
			w.Pods(4, train)
			wantScaleUps(t, w.Step(), "gpu 0->4")
			wantScaleUps(t, w.Step(), "")

			// A daemon that claims one of each node's two devices leaves room for one pod.
			w.Groups[1].Template = &nodegroup.Template{Node: node8.Obj(), Slices: w.Groups[1].Template.Slices, Pods: []*corev1.Pod{claiming.Obj()}}
			w.Groups[1].Max = 10
			wantScaleUps(t, w.Step(), "gpu 4->7")
		})
	}
}

func TestAPodIsNotPlannedOntoADeviceThatARuleTaints(t *testing.T) {
	for name, c := range map[string]struct {
		selector *resourcev1.DeviceTaintSelector
		want     string
	}{
		"the node's pool":     {&resourcev1.DeviceTaintSelector{Pool: new("gpu-0")}, "gpu 1->2"},
		"another device":      {&resourcev1.DeviceTaintSelector{Pool: new("gpu-0"), Device: new("second")}, ""},
		"another driver":      {&resourcev1.DeviceTaintSelector{Driver: new("nic.example.com"), Pool: new("gpu-0")}, ""},
		"new nodes' ones too": {&resourcev1.DeviceTaintSelector{}, ""},
		"no selector":         {nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t)
			slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: "slice"}, Spec: resourcev1.ResourceSliceSpec{
				Driver: "gpu.example.com", NodeName: new("gpu-0"), Pool: resourcev1.ResourcePool{Name: "gpu-0", ResourceSliceCount: 1},
				Devices: []resourcev1.Device{{Name: "first"}},
			}}
			w.Group("gpu", node8, 1, 5).Template.Slices = []*resourcev1.ResourceSlice{slice}
			w.Add(slice, &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}, Spec: resourcev1.DeviceClassSpec{ExtendedResourceName: new("example.com/gpu")}})
			w.Pods(1, pod("train", "100m").Requesting("example.com/gpu", "1"))
			wantScaleUps(t, w.Plan(), "")
			w.Add(&resourcev1.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: "repair"}, Spec: resourcev1.DeviceTaintRuleSpec{
				DeviceSelector: c.selector, Taint: resourcev1.DeviceTaint{Key: "repair", Effect: resourcev1.DeviceTaintEffectNoSchedule},
			}})
			wantScaleUps(t, w.Plan(), c.want)
		})
	}
}

func TestAllocatedDevicesCountAsUtilization(t *testing.T) {
	w, _ := shrinking(t, 1)
	w.Pods(1, pod("train", "100m").On("a-0"))
	w.Add(&resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: "slice"}, Spec: resourcev1.ResourceSliceSpec{
		Driver: "gpu.example.com", NodeName: ptr.To("a-0"), Pool: resourcev1.ResourcePool{Name: "a-0"},
		Devices: []resourcev1.Device{{Name: "gpu-0"}, {Name: "gpu-1"}},
	}})
	allocate := func(device string) {
		w.Add(&resourcev1.ResourceClaim{ObjectMeta: meta(device), Status: resourcev1.ResourceClaimStatus{Allocation: &resourcev1.AllocationResult{
			Devices: resourcev1.DeviceAllocationResult{Results: []resourcev1.DeviceRequestAllocationResult{{Driver: "gpu.example.com", Pool: "a-0", Device: device}}},
		}}})
	}
	allocate("gpu-0")
	wantRemovals(t, w.Plan(), "a-0")
	allocate("gpu-1")
	wantKept(t, w.Plan(), "a-0", plan.KeptUtilized)
}

func TestALargeRequestIsRefusedByItsResourcesAlone(t *testing.T) {
	for most, want := range map[int]string{24: "8+0+192 GroupAtMaximum", 25: "8+192+0 WaitingForNodes"} {
		w := world.New(t)
		w.Add(waitingClass(csiDriver))
		w.Group("a", node8, 1, most)
		w.Set("job", v1alpha1.ModeAtomic, 200, pod("job", "1").Volume(ephemeralDisk))
		claims := 0
		for _, change := range w.Planner.Trace(t.Context(), w.Input).Changes {
			if change.Placed && change.Class.Claims {
				claims++
			}
		}
		wantEqual(t, "whether volumes were simulated", claims > 0, most == 25)
		wantDemand(t, w.Plan(), "job", want)
	}
}
