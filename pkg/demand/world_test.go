package demand

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	podgroup "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
	"sigs.k8s.io/yaml"

	v1 "headroom.dev/headroom/apis/autoscaling/v1"
	"headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

var decoder = func() runtime.Decoder {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, v1.AddToScheme, v1beta1.AddToScheme, v1alpha1.AddToScheme, podgroup.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
}()

var apiVersions = map[string]string{
	"CapacityBuffer": "autoscaling.x-k8s.io/v1beta1", "ProvisioningRequest": "autoscaling.x-k8s.io/v1",
	"BufferPolicy": "headroom.dev/v1alpha1", "PodGroup": "scheduling.x-k8s.io/v1alpha1", "Deployment": "apps/v1", "Job": "batch/v1",
	"HorizontalPodAutoscaler": "autoscaling/v2", "PriorityClass": "scheduling.k8s.io/v1", "RuntimeClass": "node.k8s.io/v1",
}

const (
	containers = "containers: [{name: c, resources: {requests: {cpu: 500m, memory: 1Gi}}}]"
	chunk      = "podTemplateRef: {name: chunk}, "
	web        = "scalableRef: {apiGroup: apps, kind: Deployment, name: web}, "
)

// world is one namespace. Between two resolutions it keeps only what the API server would, so every
// step is also a restart.
type world struct {
	t       testing.TB
	in      Input
	objects map[string]runtime.Object
	made    int
	*Result
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, objects: map[string]runtime.Object{}, Result: &Result{}}
	w.in.Now = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	w.put("PodTemplate", "chunk", "template: {spec: {"+containers+"}}")
	return w
}

// put creates an object, or changes all of it but its identity and a policy's status.
func (w *world) put(kind, name, body string) runtime.Object {
	w.t.Helper()
	version, ok := apiVersions[kind]
	if !ok {
		version = "v1"
	}
	obj, _, err := decoder.Decode(fmt.Appendf(nil, "apiVersion: %s\nkind: %s\n%s", version, kind, body), nil, nil)
	if err != nil {
		w.t.Fatal(err)
	}
	object := obj.(metav1.Object)
	object.SetName(name)
	object.SetNamespace("team")
	w.identify(object)
	if before, ok := w.objects[kind+"/"+name]; ok {
		object.SetUID(before.(metav1.Object).GetUID())
		object.SetCreationTimestamp(before.(metav1.Object).GetCreationTimestamp())
		if policy, ok := before.(*v1alpha1.BufferPolicy); ok {
			obj.(*v1alpha1.BufferPolicy).Status = policy.Status
		}
	}
	w.objects[kind+"/"+name] = obj
	return obj
}

func (w *world) identify(object metav1.Object) {
	w.made++
	object.SetUID(types.UID(fmt.Sprint("uid-", w.made)))
	object.SetCreationTimestamp(metav1.NewTime(w.in.Now))
}

func (w *world) buffer(spec string) { w.put("CapacityBuffer", "spare", "spec: {"+spec+"}") }

func (w *world) policy(spec string) {
	w.put("BufferPolicy", "policy", "spec: {bufferRef: {name: spare}, "+spec+"}")
}

func (w *world) deployment(replicas int) {
	w.put("Deployment", "web", fmt.Sprintf("spec: {replicas: %d, selector: {matchLabels: {app: web}}, template: {spec: {%s}}}", replicas, containers))
}

func (w *world) pod(name, podLabels, spec string) *corev1.Pod {
	return w.put("Pod", name, fmt.Sprintf("metadata: {labels: {%s}}\nspec: {%s}", podLabels, spec)).(*corev1.Pod)
}

func (w *world) allowReservations() {
	w.put("Namespace", "team", "metadata: {labels: {headroom.dev/reservations: allowed}}")
}

func (w *world) after(d time.Duration) *world {
	w.in.Now = w.in.Now.Add(d)
	return w
}

func (w *world) at(rfc3339 string) *world {
	now, err := time.Parse(time.RFC3339, rfc3339)
	if err != nil {
		w.t.Fatal(err)
	}
	w.in.Now = now
	return w
}

func (w *world) input() Input {
	in := w.in
	for _, obj := range w.objects {
		in.Objects = append(in.Objects, obj)
	}
	for _, set := range w.Sets {
		in.Objects = append(in.Objects, set)
	}
	return in
}

func (w *world) resolve() *world {
	w.t.Helper()
	in := w.input()
	before := Fingerprint(in.Objects)
	w.Result = Resolve(in)
	if Fingerprint(in.Objects) != before {
		w.t.Fatal("Resolve modified its input")
	}
	for _, set := range w.Sets {
		if set.UID == "" {
			w.identify(set)
		}
	}
	for _, policy := range w.Policies {
		stored := &v1alpha1.BufferPolicy{}
		data, err := yaml.Marshal(policy)
		utilruntime.Must(err)
		utilruntime.Must(yaml.Unmarshal(data, stored))
		w.objects["BufferPolicy/"+policy.Name] = stored
	}
	for _, r := range w.Requests {
		r.Object.Status = r.Status(w.in.Now)
	}
	return w
}

func (w *world) set() *v1alpha1.VirtualPodSet {
	w.t.Helper()
	if len(w.Sets) != 1 {
		w.t.Fatalf("got %d sets, want 1; skipped: %v", len(w.Sets), w.Skipped)
	}
	return w.Sets[0]
}

func (w *world) shape() *corev1.PodSpec { return &w.set().Spec.PodSets[0].Template.Spec }

func (w *world) wantCount(want int32) {
	w.t.Helper()
	if got := w.resolve().set().Spec.PodSets[0].Count; got != want {
		w.t.Errorf("at %s: got %d chunks, want %d", w.in.Now.Format(time.RFC3339), got, want)
	}
}

func (w *world) wantSkipped(reason, says string) {
	w.t.Helper()
	if !slices.ContainsFunc(w.resolve().Skipped, func(s Skipped) bool { return s.Reason == reason && strings.Contains(s.Message, says) }) {
		w.t.Errorf("got %v, want reason %s mentioning %q", w.Skipped, reason, says)
	}
}

func want[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// dryRun is a cluster that has no pods.
type dryRun func(*corev1.Pod) (*corev1.Pod, error)

func (f dryRun) DryRun(pod *corev1.Pod) (*corev1.Pod, error)             { return f(pod) }
func (dryRun) Pods(string, labels.Selector, bool) ([]*corev1.Pod, error) { return nil, nil }
