package cluster

import (
	"encoding/binary"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"
)

// Shape is a pod spec without the fields that no filter reads. Pods of one shape get the same
// verdict from every filter that does not look at other pods' labels.
type Shape struct {
	// Key is equal for equal shapes.
	Key      string
	Spec     *corev1.PodSpec
	Requests framework.Resource
	Ports    []corev1.ContainerPort
	Priority int32
	// Claims is true if the pod has volumes that attach to a node, or asks for devices.
	Claims bool
	// OwnClaims is true if some of those are made anew for each pod.
	OwnClaims bool

	usage   fwk.PodResource
	classes int
}

func newShape(key string, spec *corev1.PodSpec) *Shape {
	pod := &corev1.Pod{Spec: *spec}
	s := &Shape{
		Key:       key,
		Spec:      &pod.Spec,
		Ports:     schedutil.GetHostPorts(pod),
		Claims:    len(spec.Volumes)+len(spec.ResourceClaims) > 0,
		OwnClaims: hasOwnClaims(spec),
		usage:     (&framework.PodInfo{Pod: pod}).CalculateResource(),
	}
	addResource(&s.Requests, s.usage.Resource, 1)
	if spec.Priority != nil {
		s.Priority = *spec.Priority
	}
	return s
}

func hasOwnClaims(spec *corev1.PodSpec) bool {
	for i := range spec.Volumes {
		if spec.Volumes[i].Ephemeral != nil {
			return true
		}
	}
	return slices.ContainsFunc(spec.ResourceClaims, func(c corev1.PodResourceClaim) bool {
		return c.ResourceClaimTemplateName != nil
	})
}

// shaper computes shape keys without allocating: it runs for every pod event.
type shaper struct {
	spec             corev1.PodSpec
	init, containers []corev1.Container
	volumes          []corev1.Volume
	names            []corev1.ResourceName
	key              []byte
}

// keyOf returns the key of the pod's shape, which is valid until the next call. It blanks the fields
// that are known not to matter and keeps the rest, so that a field added to the API splits shapes
// instead of merging them.
func (s *shaper) keyOf(pod *corev1.Pod) []byte {
	s.spec = pod.Spec
	spec := &s.spec
	spec.NodeName, spec.Hostname, spec.Subdomain, spec.HostnameOverride = "", "", "", nil
	spec.ServiceAccountName, spec.DeprecatedServiceAccount, spec.AutomountServiceAccountToken = "", "", nil
	spec.ImagePullSecrets, spec.SecurityContext, spec.EnableServiceLinks = nil, nil, nil
	spec.DNSPolicy, spec.DNSConfig, spec.HostAliases = "", nil, nil
	spec.RestartPolicy, spec.TerminationGracePeriodSeconds, spec.ActiveDeadlineSeconds = "", nil, nil
	spec.EphemeralContainers, spec.SchedulingGates, spec.ReadinessGates = nil, nil, nil
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && pod.Spec.NodeName != "" && !Movable(pod) {
		// Each DaemonSet pod names its node. It never moves, so one shape serves them all.
		spec.Affinity = &corev1.Affinity{PodAffinity: a.PodAffinity, PodAntiAffinity: a.PodAntiAffinity}
	}

	s.volumes = s.volumes[:0]
	for i := range pod.Spec.Volumes {
		if v := &pod.Spec.Volumes[i]; attaches(v) {
			s.volumes = append(s.volumes, *v)
		}
	}
	s.key = s.key[:0]
	s.init = s.strip(s.init[:0], pod.Spec.InitContainers)
	s.containers = s.strip(s.containers[:0], pod.Spec.Containers)
	spec.Volumes, spec.InitContainers, spec.Containers = s.volumes, s.init, s.containers

	start, size := len(s.key), spec.Size()
	s.key = slices.Grow(s.key, size)[:start+size]
	// Generated marshalling fails only on a buffer of the wrong size.
	_, _ = spec.MarshalToSizedBuffer(s.key[start:])
	return s.key
}

// strip appends the containers' requests to the key, and returns the rest of what filters read.
// Marshalling a ResourceList would cost more than all other work on a pod together.
func (s *shaper) strip(out, containers []corev1.Container) []corev1.Container {
	s.key = binary.AppendUvarint(s.key, uint64(len(containers)))
	for i := range containers {
		s.appendRequests(containers[i].Resources.Requests)
		out = append(out, containers[i])
		c := &out[i]
		c.Name, c.Image, c.ImagePullPolicy, c.WorkingDir = "", "", "", ""
		c.Command, c.Args, c.Env, c.EnvFrom = nil, nil, nil, nil
		c.LivenessProbe, c.ReadinessProbe, c.StartupProbe, c.Lifecycle = nil, nil, nil, nil
		c.TerminationMessagePath, c.TerminationMessagePolicy, c.SecurityContext = "", "", nil
		c.Resources.Requests, c.Resources.Limits, c.VolumeDevices = nil, nil, nil
		c.VolumeMounts = mountsWithOptions(c.VolumeMounts)
	}
	return out
}

func (s *shaper) appendRequests(requests corev1.ResourceList) {
	s.names = s.names[:0]
	for name := range requests {
		s.names = append(s.names, name)
	}
	slices.Sort(s.names)
	s.key = binary.AppendUvarint(s.key, uint64(len(s.names)))
	for _, name := range s.names {
		quantity := requests[name]
		s.key = appendString(s.key, string(name))
		s.key = binary.AppendVarint(s.key, amountOf(name, &quantity))
		s.key = binary.AppendVarint(s.key, quantity.MilliValue())
	}
}

// shapeOf returns the shape whose key keyOf has just computed for the same pod.
func (s *shaper) shapeOf(pod *corev1.Pod) *Shape {
	spec := s.spec
	spec.Volumes = slices.Clone(s.volumes)
	spec.InitContainers = withRequests(s.init, pod.Spec.InitContainers)
	spec.Containers = withRequests(s.containers, pod.Spec.Containers)
	spec.Overhead = saturated(spec.Overhead)
	if spec.Resources != nil {
		spec.Resources = spec.Resources.DeepCopy()
		spec.Resources.Requests = saturated(spec.Resources.Requests)
	}
	return newShape(string(s.key), &spec)
}

func withRequests(stripped, originals []corev1.Container) []corev1.Container {
	out := slices.Clone(stripped)
	for i := range out {
		out[i].Resources.Requests = saturated(originals[i].Resources.Requests)
	}
	return out
}

// mountsWithOptions keeps the mounts that need a feature which nodes have to declare.
func mountsWithOptions(mounts []corev1.VolumeMount) []corev1.VolumeMount {
	var out []corev1.VolumeMount
	for i := range mounts {
		if len(mounts[i].BindMountOptions) > 0 {
			out = append(out, mounts[i])
		}
	}
	return out
}

func attaches(v *corev1.Volume) bool {
	return v.Projected == nil && v.ConfigMap == nil && v.Secret == nil && v.DownwardAPI == nil &&
		v.EmptyDir == nil && v.HostPath == nil && v.Image == nil
}

func appendString(key []byte, s string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(s))), s...)
}

func addResource(sum *framework.Resource, r fwk.Resource, times int64) {
	sum.MilliCPU += times * r.GetMilliCPU()
	sum.Memory += times * r.GetMemory()
	sum.EphemeralStorage += times * r.GetEphemeralStorage()
	for name, amount := range r.GetScalarResources() {
		sum.AddScalar(name, times*amount)
	}
}
