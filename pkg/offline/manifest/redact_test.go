package manifest

import (
	"encoding/json"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	autoscalingv1 "headroom.dev/headroom/apis/autoscaling/v1"
	"headroom.dev/headroom/pkg/workload"
)

func TestRedactLeavesNoCredentialInAURL(t *testing.T) {
	const providerID = "aws:///us-east-1a/i-0123"
	annotated := metav1.ObjectMeta{Annotations: map[string]string{
		"app.openshift.io/vcs-uri":  "https://ann:SECRET@git.example.com/shop.git",
		"example.kubernetes.io/url": "see https://ann:a/SECRET@SECRET@git.example.com and https://hooks.example.com/SECRET",
		"example.k8s.io/json":       `{"url":"https://example.com?a=1\u0026token=SECRET"}`,
	}}
	git := corev1.Volume{VolumeSource: corev1.VolumeSource{GitRepo: &corev1.GitRepoVolumeSource{Repository: "ann:SECRET@git.example.com:shop"}}}
	spec := machinev1.MachineSpec{ProviderID: new(providerID), ProviderSpec: machinev1.ProviderSpec{Value: &runtime.RawExtension{
		Raw: []byte(`{"image":{"url":"https://blob.example.com/rhcos.vhd?sv=1\u0026sig=SECRET"},"diskSizeGB":9007199254740993}`),
	}}}
	objects := []client.Object{
		&corev1.PodTemplate{ObjectMeta: annotated, Template: corev1.PodTemplateSpec{ObjectMeta: annotated, Spec: corev1.PodSpec{Volumes: []corev1.Volume{git}}}},
		&corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Message: "cannot reach http://ann:SECRET@proxy.example.com:3128"}}}},
		&corev1.ConfigMap{Data: map[string]string{"note": "https://example.com/#SECRET https://example.com/?user=a@b&token=SECRET"}},
		&machinev1.Machine{Spec: spec},
		&autoscalingv1.ProvisioningRequest{Spec: autoscalingv1.ProvisioningRequestSpec{
			Parameters: map[string]autoscalingv1.Parameter{"callback": "https://ann:SECRET@queue.example.com"},
		}},
		&unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"files": []any{"s3://key:SECRET@bucket/file"}}}},
	}
	for _, object := range objects {
		Redact(object)
	}
	data, err := json.Marshal(objects)
	if err != nil || strings.Contains(string(data), "SECRET") {
		t.Errorf("got %s, %v", data, err)
	}
	for _, kept := range []string{providerID, "https://git.example.com", "https://blob.example.com/rhcos.vhd", "9007199254740993"} {
		if !strings.Contains(string(data), kept) {
			t.Errorf("%s is gone from %s", kept, data)
		}
	}
}

func TestRedactKeepsOfACommandOnlyThatItWaits(t *testing.T) {
	for script, want := range map[string]string{"echo SECRET; sleep 1d": "sleep infinity", "./serve SECRET; sleep 1d": ""} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Command: []string{"sh", "-c"}, Args: []string{script}}}}}
		if Redact(pod); workload.CommandLine(&pod.Spec.Containers[0]) != want {
			t.Errorf("%q: got %+v, want the command %q", script, pod.Spec.Containers[0], want)
		}
	}
}
