package nodegroup_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/clusterapi"
	"headroom.dev/headroom/pkg/nodegroup/machineapi"
)

const (
	capacity = "capacity.cluster-autoscaler.kubernetes.io/"
	mapi     = "machine.openshift.io/"
	minSize  = mapi + nodegroup.MinSizeName
	maxSize  = mapi + nodegroup.MaxSizeName
	gpu      = "nvidia.com/gpu"
)

type pairs = map[string]string

// rig is a builder with a clock, and a record of its objects so that it can be restarted.
type rig struct {
	testing.TB
	builder *nodegroup.Builder
	in      nodegroup.Input
	objects map[string]runtime.Object
	pods    map[string][]*corev1.Pod
	result  *nodegroup.Result
}

func newRig(t testing.TB, objects ...runtime.Object) *rig {
	r := &rig{TB: t, objects: map[string]runtime.Object{}, pods: map[string][]*corev1.Pod{}, result: &nodegroup.Result{}}
	r.in = nodegroup.Input{
		Now: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), Settings: config.Default(),
		Pods: func(node string) []*corev1.Pod { return r.pods[node] },
	}
	r.restart()
	r.set(objects...)
	return r
}

// restart keeps only the objects and what a NodeGroup would have stored.
func (r *rig) restart() {
	r.in.Learned = map[nodegroup.ID]*v1alpha1.LearnedShape{}
	for _, g := range r.result.Groups {
		stored, err := yaml.Marshal(g.Learned)
		utilruntime.Must(err)
		r.in.Learned[g.ID] = &v1alpha1.LearnedShape{}
		utilruntime.Must(yaml.UnmarshalStrict(stored, r.in.Learned[g.ID]))
	}
	r.builder = nodegroup.NewBuilder(machineapi.API{}, clusterapi.API{})
	for _, obj := range r.objects {
		r.builder.Set(obj)
	}
}

func keyOf(obj runtime.Object) string {
	return fmt.Sprintf("%T/%s", obj, obj.(metav1.Object).GetName())
}

// set gives the builder copies, so that a test can edit an object and set it again.
func (r *rig) set(objects ...runtime.Object) (changed bool) {
	for _, obj := range objects {
		r.objects[keyOf(obj)] = obj.DeepCopyObject()
		changed = r.builder.Set(r.objects[keyOf(obj)]) || changed
	}
	return changed
}

func (r *rig) remove(objects ...runtime.Object) {
	for _, obj := range objects {
		delete(r.objects, keyOf(obj))
		r.builder.Delete(obj)
	}
}

func (r *rig) wait(d time.Duration) { r.in.Now = r.in.Now.Add(d) }

func (r *rig) build() *nodegroup.Result {
	r.result = r.builder.Build(r.in)
	return r.result
}

// group builds, and returns the only group.
func (r *rig) group() *nodegroup.Group {
	r.Helper()
	if r.build(); len(r.result.Groups) != 1 {
		r.Fatalf("got %d groups, want 1; problems: %v", len(r.result.Groups), r.result.Problems)
	}
	return r.result.Groups[0]
}

func (r *rig) wantStates(want ...nodegroup.MachineState) {
	r.Helper()
	var got []nodegroup.MachineState
	for _, m := range r.group().Machines {
		got = append(got, m.State)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Fatalf("machines are %v, want %v", got, want)
	}
}

// wantProblem expects one problem containing the text, or none for "".
func (r *rig) wantProblem(text string) {
	r.Helper()
	problems := r.build().Problems
	if text == "" && len(problems) > 0 || text != "" && (len(problems) != 1 || !strings.Contains(problems[0].Error(), text)) {
		r.Errorf("problems are %v, want %q", problems, text)
	}
}

func (r *rig) wantResources(got corev1.ResourceList, want string) {
	r.Helper()
	if !maps.EqualFunc(got, resources(want), resource.Quantity.Equal) {
		text, _ := yaml.Marshal(got)
		r.Errorf("resources are\n%swant %s", text, want)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func reasonOf(b *nodegroup.Block) string {
	if b == nil {
		return ""
	}
	return b.Reason
}

// resources reads "cpu=4 memory=16Gi".
func resources(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, item := range strings.Fields(text) {
		name, amount, _ := strings.Cut(item, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

// machineSet has bounds 0 to 10 and 4 cores with 16 GiB. An empty annotation value removes the key.
func machineSet(name string, annotations pairs) *machinev1.MachineSet {
	all := pairs{maxSize: "10", mapi + "vCPU": "4", mapi + "memoryMb": "16384"}
	maps.Copy(all, annotations)
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	set := &machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: machineapi.Namespace, Name: name, Annotations: all}}
	set.Spec.Replicas = new(int32(0))
	provide(set, `{"vmSize": "D4"}`)
	return set
}

func provide(set *machinev1.MachineSet, spec string) {
	set.Spec.Template.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(spec)}
}

// machine returns a new machine of the set, and the Ready node that it would get.
func (r *rig) machine(set *machinev1.MachineSet, suffix string) (*machinev1.Machine, *corev1.Node) {
	name, now := set.Name+"-"+suffix, metav1.NewTime(r.in.Now)
	m := &machinev1.Machine{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: name, UID: types.UID(name), CreationTimestamp: now,
			OwnerReferences: []metav1.OwnerReference{{Kind: "MachineSet", Name: set.Name, Controller: new(true)}},
		},
		Spec: *set.Spec.Template.Spec.DeepCopy(),
	}
	m.Spec.ProviderID = new("cloud:///zone/" + name)
	n := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: now, Labels: pairs{corev1.LabelHostname: name}},
		Spec:       corev1.NodeSpec{ProviderID: "cloud://" + name, Taints: m.Spec.Taints},
		Status: corev1.NodeStatus{
			Capacity: resources("cpu=4 memory=15Gi pods=250 ephemeral-storage=120Gi"), Allocatable: resources(nodeSize),
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: now}},
		},
	}
	maps.Copy(n.Labels, m.Spec.Labels)
	return m, n
}

const nodeSize = "cpu=3500m memory=14Gi pods=250 ephemeral-storage=108Gi"

// boot takes a new machine through a pass without its node, and then one with it.
func (r *rig) boot(set *machinev1.MachineSet, suffix string, edit func(*corev1.Node)) (*machinev1.Machine, *corev1.Node) {
	r.wait(time.Second)
	m, n := r.machine(set, suffix)
	if edit != nil {
		edit(n)
	}
	r.set(m)
	r.build()
	r.set(n)
	r.build()
	return m, n
}

var decoder = func() runtime.Decoder {
	s := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(s))
	utilruntime.Must(machineapi.AddToScheme(s))
	utilruntime.Must(clusterapi.AddToScheme(s))
	return serializer.NewCodecFactory(s, serializer.EnableStrict).UniversalDeserializer()
}()

// apply sets the objects of a manifest. Kinds that no scheme has are unstructured.
func (r *rig) apply(manifest string) {
	r.Helper()
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		data, err := yaml.YAMLToJSON([]byte(document))
		utilruntime.Must(err)
		obj, _, err := decoder.Decode(data, nil, nil)
		if runtime.IsNotRegisteredError(err) {
			obj = &unstructured.Unstructured{}
			err = yaml.Unmarshal([]byte(document), obj)
		}
		if err != nil {
			r.Fatalf("%v in\n%s", err, document)
		}
		r.set(obj)
	}
}
