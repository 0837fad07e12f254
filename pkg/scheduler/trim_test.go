package scheduler

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

func decoded(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cached returns a copy as an informer stores it, which transforms the objects of a streamed list twice.
func cached[T runtime.Object](t *testing.T, transform cache.TransformFunc, object T) T {
	t.Helper()
	object = object.DeepCopyObject().(T)
	for range 2 {
		_, err := transform(object)
		decoded(t, err)
	}
	return object
}

func running(pod builders.PodBuilder, name, node string) *corev1.Pod {
	obj := pod.Realistic().Named(name).On(node).Obj()
	builders.MountToken(obj)
	builders.Start(obj, metav1.NewTime(builders.Epoch))
	return obj
}

// varied adds one of the things that are read from the parts of a pod that trimming touches.
func varied(r builders.Random, pod builders.PodBuilder) builders.PodBuilder {
	switch r.IntN(16) {
	case 0:
		return pod.Volume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	case 1:
		return pod.Volume(corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{IQN: "disk"}})
	case 2:
		return pod.Annotation(builders.Pick(r, nodestate.DoNotDisruptAnnotation, corev1.MirrorPodAnnotationKey), "true")
	case 3:
		return pod.Annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")
	case 4:
		return pod.With(func(p *corev1.Pod) {
			p.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "tmp", BindMountOptions: []string{"noexec"}}}
		})
	}
	return pod
}

func randomCluster(r builders.Random) (objects []runtime.Object, pending []*corev1.Pod) {
	const nodes = 8
	for i := range nodes {
		node := r.Node().Named(fmt.Sprint("a-", i))
		node.Status.Images = builders.Images(i)
		node.Status.Images[0].Names = []string{fmt.Sprint("registry.example.com/services/app", r.IntN(8), ":2.14.1")}
		objects = append(objects, node)
	}
	for i := range 14 {
		pod := running(varied(r, r.Pod()), fmt.Sprint("bound", i), fmt.Sprint("a-", r.IntN(nodes)))
		if r.OneIn(4) { // It is being resized.
			pod.Status.ContainerStatuses[0].Resources.Requests = builders.Resources("cpu", builders.Pick(r, "10m", "1500m"))
			pod.Status.ContainerStatuses[0].AllocatedResources = builders.Resources("cpu", builders.Pick(r, "10m", "1700m"))
			reason := builders.Pick(r, corev1.PodReasonInfeasible, corev1.PodReasonDeferred)
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: reason})
		}
		objects = append(objects, pod)
	}
	for i := range 6 {
		pod := varied(r, r.Pod()).Realistic().Named(fmt.Sprint("pending", i)).Obj()
		builders.MountToken(pod)
		pending = append(pending, pod)
	}
	return objects, pending
}

// verdicts returns what the default plugins say of each pod on each node: why not, or else every score.
func verdicts(t *testing.T, objects []runtime.Object, pending []*corev1.Pod) map[string]string {
	ctx, client, snapshot := t.Context(), fake.NewClientset(objects...), schedcache.NewEmptySnapshot()
	factory := informers.NewSharedInformerFactory(client, 0)
	sched, err := scheduler.New(ctx, client, factory, nil, func(string) events.EventRecorderLogger { return &events.FakeRecorder{} }, scheduler.WithNodeInfoSnapshot(snapshot))
	decoded(t, err)
	for _, object := range objects {
		if node, ok := object.(*corev1.Node); ok {
			sched.Cache.AddNode(klog.Background(), node)
		} else {
			decoded(t, sched.Cache.AddPod(klog.Background(), object.(*corev1.Pod)))
		}
	}
	decoded(t, sched.Cache.UpdateSnapshot(klog.Background(), snapshot))
	nodes, err := snapshot.NodeInfos().List()
	decoded(t, err)
	profile, all := sched.Profiles[corev1.DefaultSchedulerName], map[string]string{}
	for _, pod := range pending {
		state := framework.NewCycleState()
		_, status, _ := profile.RunPreFilterPlugins(ctx, state, pod)
		decoded(t, status.AsError())
		var feasible []fwk.NodeInfo
		for _, node := range nodes {
			if status := profile.RunFilterPlugins(ctx, state, pod, node); status.IsSuccess() {
				feasible = append(feasible, node)
			} else {
				all[pod.Name+" on "+node.Node().Name] = status.Plugin() + ": " + status.Message()
			}
		}
		if len(feasible) == 0 {
			continue
		}
		decoded(t, profile.RunPreScorePlugins(ctx, state, pod, feasible).AsError())
		scores, status := profile.RunScorePlugins(ctx, state, pod, feasible)
		decoded(t, status.AsError())
		for _, score := range scores {
			all[pod.Name+" on "+score.Name] = fmt.Sprint("scored: ", score.Scores)
		}
	}
	return all
}

// decisions returns what a plan does with the cluster.
func decisions(t *testing.T, objects []runtime.Object, pending []*corev1.Pod) (lines []string) {
	w := world.New(t)
	w.TimersElapsed, w.Settings.Consolidation.Delete = true, true
	w.Group("a", builders.Node("8", "32Gi").Zone("a"), 8, 20)
	w.Add(objects...)
	for _, pod := range pending {
		w.Add(pod)
	}
	p := w.Plan()
	for _, removal := range p.Removals {
		lines = append(lines, fmt.Sprint("remove ", removal.Node, " ", len(removal.Evictions)))
	}
	for _, d := range p.Demand {
		lines = append(lines, fmt.Sprint(d.Name, d.Ready, d.Upcoming, d.Unplaced, d.Message))
	}
	return append(lines, fmt.Sprint(p.ScaleUps), fmt.Sprint(p.Kept))
}

func TestTrimmingChangesNoDecision(t *testing.T) {
	transform, seen := trimObject(false), &strings.Builder{}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			objects, pending := randomCluster(builders.Seeded(seed))
			var trimmedObjects []runtime.Object
			var trimmedPending []*corev1.Pod
			for _, object := range objects {
				trimmedObjects = append(trimmedObjects, cached(t, transform, object))
			}
			for _, pod := range pending {
				trimmedPending = append(trimmedPending, cached(t, transform, pod))
			}
			want, wantPlan := verdicts(t, objects, pending), decisions(t, objects, pending)
			if diff := cmp.Diff(want, verdicts(t, trimmedObjects, trimmedPending)); diff != "" {
				t.Errorf("the scheduler (-whole +trimmed):\n%s", diff)
			}
			if diff := cmp.Diff(wantPlan, decisions(t, trimmedObjects, trimmedPending)); diff != "" {
				t.Errorf("the planner (-whole +trimmed):\n%s", diff)
			}
			fmt.Fprint(seen, want, wantPlan)
		})
	}
	for _, outcome := range []string{
		"scored:", "NodeResourcesFit:", "NodePorts:", "InterPodAffinity:", "PodTopologySpread:", "VolumeRestrictions:", "NodeDeclaredFeatures:",
		"remove ", "LocalStorage", nodestate.DoNotDisruptAnnotation, "safe-to-evict",
	} {
		if !strings.Contains(seen.String(), outcome) {
			t.Errorf("no seed leads to %q", outcome)
		}
	}
}

func TestAnnotationsThatAreReadStay(t *testing.T) {
	for annotation, want := range map[string]bool{
		v1alpha1.SurgeAnnotation: true, "vpaUpdates": true, "autoscaling.x-k8s.io/consume-provisioning-request": true,
		corev1.LastAppliedConfigAnnotation: false, "k8s.ovn.org/pod-networks": false, "notkubernetes.io/x": false,
	} {
		pod := cached(t, trimObject(false), builders.Pod("web", "1", "1Gi").Realistic().Annotation(annotation, "x").Obj())
		if got := metav1.HasAnnotation(pod.ObjectMeta, annotation); got != want {
			t.Errorf("%s stays: %t, want %t", annotation, got, want)
		}
	}
}

func TestATemplateKeepsTheNodeThatItNames(t *testing.T) {
	set := &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(1))}}
	set.Spec.Template.Spec = builders.Pod("web", "1", "1Gi").On("node-1").Obj().Spec
	if got := cached(t, trimObject(false), set).Spec.Template.Spec.NodeName; got != "node-1" {
		t.Errorf("the template names node %q, want node-1", got)
	}
}

func TestPodsOfOneWorkloadShareTheirParts(t *testing.T) {
	transform, web := trimObject(false), builders.Pod("web", "1", "1Gi").Annotation(nodestate.DoNotDisruptAnnotation, "true")
	a, b := cached(t, transform, running(web, "a", "node-1")), cached(t, transform, running(web, "b", "node-2"))
	other := cached(t, transform, running(builders.Pod("db", "1", "1Gi"), "c", "node-1"))
	for part, pair := range map[string][2]any{
		"labels":                    {a.Labels, b.Labels},
		"annotations":               {a.Annotations, b.Annotations},
		"owners":                    {a.OwnerReferences, b.OwnerReferences},
		"containers":                {a.Spec.Containers, b.Spec.Containers},
		"volumes":                   {a.Spec.Volumes, b.Spec.Volumes},
		"container statuses":        {a.Status.ContainerStatuses, b.Status.ContainerStatuses},
		"requests across workloads": {a.Spec.Containers[0].Resources.Requests, other.Spec.Containers[0].Resources.Requests},
	} {
		if x, y := reflect.ValueOf(pair[0]), reflect.ValueOf(pair[1]); x.Len() == 0 || x.UnsafePointer() != y.UnsafePointer() {
			t.Errorf("the %s are not shared", part)
		}
	}
	if a.Spec.NodeName != "node-1" || b.Spec.NodeName != "node-2" || other.Labels["app"] != "db" {
		t.Errorf("parts that differ were shared: %s, %s, %v", a.Spec.NodeName, b.Spec.NodeName, other.Labels)
	}
}

// Preemption patches a victim with the difference between two cached statuses.
func TestAStatusPatchFromTheCacheLosesNothing(t *testing.T) {
	encode := func(pod *corev1.Pod) []byte {
		data, err := json.Marshal(pod)
		decoded(t, err)
		return data
	}
	whole := running(builders.Pod("web", "1", "1Gi"), "a", "node")
	before := cached(t, trimObject(false), whole).Status
	after := before.DeepCopy()
	podutil.UpdatePodCondition(after, &corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue})
	patch, err := strategicpatch.CreateTwoWayMergePatch(encode(&corev1.Pod{Status: before}), encode(&corev1.Pod{Status: *after}), &corev1.Pod{})
	decoded(t, err)
	merged, err := strategicpatch.StrategicMergePatch(encode(whole), patch, &corev1.Pod{})
	decoded(t, err)
	var got corev1.Pod
	decoded(t, json.Unmarshal(merged, &got))
	i, added := podutil.GetPodCondition(&got.Status, corev1.DisruptionTarget)
	if added == nil {
		t.Fatal("the condition was not added")
	}
	got.Status.Conditions = append(got.Status.Conditions[:i], got.Status.Conditions[i+1:]...)
	if diff := cmp.Diff(whole, &got, cmp.Comparer(time.Time.Equal)); diff != "" {
		t.Errorf("(-before +after):\n%s", diff)
	}
}

func TestExtendersGetWholePods(t *testing.T) {
	want := running(builders.Pod("web", "1", "1Gi"), "a", "node")
	managed := want.DeepCopy()
	managed.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet"}}
	if diff := cmp.Diff(want, cached(t, trimObject(true), managed)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAGangsMembersMayEnterItsNodesWithOrWithoutExtenders(t *testing.T) {
	for _, wholePods := range []bool{false, true} {
		member := running(builders.Pod("train", "1", "1Gi").Scheduler(v1alpha1.SchedulerName), "a", "node")
		member.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new("gang")}
		if !hold.ToleratesBooking(&cached(t, trimObject(wholePods), member).Spec) {
			t.Errorf("with whole pods %v, it does not tolerate a booked node", wholePods)
		}
	}
}
