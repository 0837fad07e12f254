package manifest

import (
	"bytes"
	"maps"
	"reflect"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/pkg/workload"
)

var (
	// plannedAnnotation matches the annotations of the projects whose annotations can bear on a plan.
	plannedAnnotation = regexp.MustCompile(`^(([^/]+\.)?(kubernetes\.io|k8s\.io|x-k8s\.io|headroom\.dev|karpenter\.sh)/|[^/]+\.openshift\.io/|openshift\.io/node-selector$|vpa[A-Z])`)
	// freeText matches those of them that hold a whole manifest, a command line or prose.
	freeText = regexp.MustCompile(`^(kubectl\.kubernetes\.io/|kubernetes\.io/(change-cause|description)$)`)
	// urlUser matches a URL up to the last "@", since a password may have any character, and all of it if that
	// "@" may be in the query. urlQuery and urlPath match its end.
	urlUser  = regexp.MustCompile(`(://)([^\s"']*[?#][^\s"']*@[^\s"']*|[^\s"']*@)`)
	urlQuery = regexp.MustCompile(`(://[^\s"'?#]*)[?#][^\s"']*`)
	urlPath  = regexp.MustCompile(`(://[^\s"'/]+)/[^\s"']*`)
)

// Redact clears, in place, the fields that no plan reads and that may hold secrets or personal data.
func Redact(obj client.Object) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		u.SetAnnotations(redactAnnotations(u.GetAnnotations()))
		redactJSON(u.Object)
		return
	}
	walk(reflect.ValueOf(obj))
}

// walk finds the parts by their types, so that a pod template is redacted whichever kind holds it.
func walk(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		walk(v.Elem())
	case reflect.String:
		if v.CanSet() {
			v.SetString(redactURLs(v.String()))
		}
	case reflect.Map:
		if kind := v.Type().Elem(); kind.Kind() == reflect.String && v.CanSet() {
			for key, text := range v.Seq2() {
				v.SetMapIndex(key, reflect.ValueOf(redactURLs(text.String())).Convert(kind))
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			walk(v.Index(i))
		}
	case reflect.Struct:
		if !v.CanSet() {
			return
		}
		redactPart(v.Addr().Interface())
		for i := range v.NumField() {
			walk(v.Field(i))
		}
	default:
	}
}

func redactPart(part any) {
	switch p := part.(type) {
	case *metav1.ObjectMeta:
		p.Annotations = redactAnnotations(p.Annotations)
	case *runtime.RawExtension:
		var value any
		if bytes.Contains(p.Raw, []byte("://")) && json.Unmarshal(p.Raw, &value) == nil {
			p.Raw, _ = json.Marshal(redactJSON(value)) // What was JSON can be written as JSON.
		}
	case *corev1.GitRepoVolumeSource:
		p.Repository = "redacted" // Git also takes credentials in forms that are no URL.
	case *corev1.PodSpec:
		p.EphemeralContainers, p.ImagePullSecrets, p.HostAliases, p.DNSConfig = nil, nil, nil, nil
	case *corev1.Container:
		// A replay tells pause pods by their command.
		var command []string
		if len(p.Command)+len(p.Args) > 0 && workload.Idle(p) {
			command = []string{"sleep", "infinity"}
		}
		p.Env, p.EnvFrom, p.Command, p.Args, p.WorkingDir = nil, nil, command, nil, ""
		p.LivenessProbe, p.ReadinessProbe, p.StartupProbe, p.Lifecycle = nil, nil, nil, nil
	case *corev1.PodStatus:
		p.PodIP, p.PodIPs, p.HostIP, p.HostIPs, p.EphemeralContainerStatuses = "", nil, "", nil, nil
	case *corev1.ContainerStateTerminated:
		p.Message = "" // It may be the end of the container's log.
	case *corev1.ContainerStateWaiting:
		p.Message = ""
	case *corev1.NodeStatus:
		p.Addresses = nil
	case *corev1.CSIVolumeSource:
		p.VolumeAttributes = nil
	case *corev1.CSIPersistentVolumeSource:
		p.VolumeAttributes = nil
	case *corev1.FlexVolumeSource:
		p.Options = nil
	case *corev1.FlexPersistentVolumeSource:
		p.Options = nil
	case *corev1.PersistentVolumeSpec:
		p.MountOptions = nil
	case *storagev1.StorageClass:
		p.Parameters, p.MountOptions = nil, nil
	case *storagev1.VolumeAttachmentStatus:
		p.AttachmentMetadata = nil
	case *resourcev1.DeviceClaim:
		p.Config = nil
	case *resourcev1.DeviceClassSpec:
		p.Config = nil
	case *resourcev1.DeviceAllocationResult:
		p.Config = nil
	}
}

func redactAnnotations(annotations map[string]string) map[string]string {
	kept := maps.Clone(annotations)
	maps.DeleteFunc(kept, func(key, _ string) bool { return !plannedAnnotation.MatchString(key) || freeText.MatchString(key) })
	for key, value := range kept {
		kept[key] = urlPath.ReplaceAllString(redactURLs(value), "$1") // A webhook's path is its secret.
	}
	return kept
}

// redactURLs takes the user, the password and the query out of each URL in a text.
func redactURLs(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return urlQuery.ReplaceAllString(urlUser.ReplaceAllString(text, "$1"), "$1")
}

func redactJSON(value any) any {
	switch v := value.(type) {
	case string:
		return redactURLs(v)
	case []any:
		for i := range v {
			v[i] = redactJSON(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = redactJSON(v[key])
		}
	}
	return value
}
