package scheduler

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	kubescheduler "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"headroom.dev/headroom/pkg/hold"
)

func TestFirstPodWaitsForHoldsButNotForEver(t *testing.T) {
	for name, planner := range map[string]struct{ takes, waited time.Duration }{
		"a plan comes":      {3 * time.Second, 3 * time.Second},
		"the planner hangs": {time.Hour, holdsTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, starts, begun := hold.NewStore(), 0, time.Now()
				sched := &kubescheduler.Scheduler{NextEntity: func(klog.Logger) (framework.QueuedEntityInfo, error) {
					if waited := time.Since(begun); waited != planner.waited {
						t.Errorf("a pod was taken after %s, want %s", waited, planner.waited)
					}
					return &framework.QueuedPodInfo{}, nil
				}}
				beforeFirstPod(sched, func() {
					starts++
					time.AfterFunc(planner.takes, func() { store.Publish(hold.Snapshot{}) })
					awaitHolds(t.Context(), store)
				})
				for range 2 {
					if entity, err := sched.NextEntity(klog.Background()); entity == nil || err != nil {
						t.Fatalf("got %v, %v", entity, err)
					}
				}
				if starts != 1 {
					t.Errorf("the planner was started %d times", starts)
				}
			})
		})
	}
}

func TestTakenMetricsAddressIsAnErrorOnlyIfChosen(t *testing.T) {
	first, err := listen(t.Context(), "127.0.0.1:0", true)
	must(t, err)
	defer first.Close()
	if _, err := listen(t.Context(), first.Addr().String(), true); err == nil {
		t.Error("a chosen address that is taken gave no error")
	}
	second, err := listen(t.Context(), first.Addr().String(), false)
	must(t, err)
	must(t, second.Close())
}

func TestCachedPodKeepsWhatPlacementReads(t *testing.T) {
	requests := corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}}
	want := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Image: "app", Resources: requests, Ports: []corev1.ContainerPort{{HostPort: 80}}}}},
		Status:     corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "app", Resources: &requests, AllocatedResources: requests.Requests}}},
	}
	whole := want.DeepCopy()
	whole.Annotations[corev1.LastAppliedConfigAnnotation] = "{}"
	whole.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "A"}}
	whole.Status.ContainerStatuses[0].ContainerID = "cri-o://1"

	for wholePods, want := range map[bool]*corev1.Pod{false: want, true: whole} {
		got := whole.DeepCopy()
		got.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet"}}
		slim(got, wholePods)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("wholePods=%t (-want +got):\n%s", wholePods, diff)
		}
	}
}
