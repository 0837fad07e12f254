package removal

import (
	"errors"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"headroom.dev/headroom/pkg/workload"
)

func TestReplicasWithoutPDBLeaveOneAtATime(t *testing.T) {
	now := time.Now()
	replica := func(name string, ready corev1.ConditionStatus) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "shop", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(now),
				OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", UID: types.UID("set-" + name), Controller: new(true)}},
			},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
		}
	}
	pods := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	a, b := replica("a", corev1.ConditionTrue), replica("b", corev1.ConditionTrue)
	// Each pod has a ReplicaSet of its own, as amid a rollout.
	workloads := workload.Objects{Owner: func(_ string, ref *metav1.OwnerReference) metav1.Object {
		if ref.Kind == workload.DeploymentKind {
			return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{UID: "web"}, Spec: appsv1.DeploymentSpec{Replicas: new(int32(2))}}
		}
		return &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{
			UID: ref.UID, OwnerReferences: []metav1.OwnerReference{{Kind: workload.DeploymentKind, Controller: new(true)}},
		}}
	}}
	fresh := func() *evictionPacer { return &evictionPacer{pods: pods, replicas: workloads.Replicas} }
	current, how := fresh(), pace{oneByOne: true}
	check := func(when string, cacheErr error, pod *corev1.Pod, want bool) {
		t.Helper()
		evicted := false
		err := current.evict(pod, how, now, func([]*corev1.Pod) error { evicted = true; return nil })
		if cacheErr != nil || evicted != want || (err == nil) != want {
			t.Fatalf("%s: evicted = %v (%v, %v), want %v", when, evicted, err, cacheErr, want)
		}
	}

	refusal := errors.New("refused")
	if err := errors.Join(pods.Add(a), pods.Add(b), current.evict(a, how, now, func([]*corev1.Pod) error { return refusal })); !errors.Is(err, refusal) {
		t.Fatal(err)
	}
	check("after a refused eviction", nil, a, true)
	check("before the cache shows the eviction", nil, b, false)
	current = fresh()
	check("after a restart, before the replacement exists", pods.Delete(a), b, false)
	check("while the replacement starts", pods.Add(replica("c", corev1.ConditionFalse)), b, false)
	check("the unready replica itself", nil, replica("c", corev1.ConditionFalse), true)
	how = pace{keepOne: true}
	check("the last Ready one, whatever its PDB allows", nil, b, false)
	how = pace{}
	check("in a renewal under a PDB", nil, b, true)
	how = pace{oneByOne: true, keepOne: true}
	check("once the replacement is Ready", pods.Update(replica("c", corev1.ConditionTrue)), b, true)
}
