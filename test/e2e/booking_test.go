package e2e

import (
	"fmt"
	"os"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	autoscalingv1 "headroom.dev/headroom/apis/autoscaling/v1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/cloud"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

func TestBookings(t *testing.T) {
	t.Parallel()
	env := sandboxtest.Start(t, sandbox.Options{Parts: sandbox.Full})
	env.Configure("")
	runArenas(t, env, map[string]func(arena){
		"driver-and-workers":    bookDriverAndWorkers,
		"rival-under-headroom":  func(p arena) { bookAgainstRival(p, v1alpha1.SchedulerName) },
		"rival-under-default":   bookAndLoseRoom,
		"rival-waiting-already": bookAheadOfPendingRival,
		"larger-than-booked":    bookForLargerPods,
		"exclusive":             bookExclusively,
		"six-of-eight":          bookAndGiveBack,
		"another-group":         bookOnAnotherGroup,
		"all-or-nothing":        bookAllOrNothing,
		"check-capacity":        bookExistingRoom,
	})
}

func bookDriverAndWorkers(p arena) {
	p.add(sandbox.Group{Name: "drivers", Max: 2})
	p.add(sandbox.Group{Name: "gpus", Type: cloud.GPU, Max: 4})
	p.Cloud.HoldDevices("gpus")
	driver, worker := p.pod("2", v1alpha1.SchedulerName), p.pod("3", v1alpha1.SchedulerName)
	gpu := corev1.ResourceList{cloud.GPUResource: resource.MustParse("1")}
	worker.Spec.Containers[0].Resources.Limits = gpu

	// The templates come after the request, as they can with any client.
	request := atomicRequest("job", 1)
	request.Spec.PodSets = append(request.Spec.PodSets, autoscalingv1.PodSet{PodTemplateRef: autoscalingv1.Reference{Name: "worker"}, Count: 2})
	p.Create(request)
	p.Consistently("the request waits for its templates", arenaQuiet, func() error {
		return sandboxtest.Equal(p.Condition(request, autoscalingv1.Failed).Status, "")
	})
	p.PodTemplate("job", driver)
	p.PodTemplate("worker", worker)

	gpuNodes, driverNodes := p.WaitNodes("gpus", 2), p.WaitNodes("drivers", 1)
	p.waitProgress(request, "1 of 3")
	p.Cloud.ReleaseDevices("gpus")
	p.Must(sandboxtest.Equal(p.waitTrue(request, autoscalingv1.Provisioned).Reason, autoscalingv1.ReasonCapacityIsProvisioned))

	p.expectHosts(p.consume("driver", 1, driver), driverNodes...)
	p.expectHosts(p.consume("worker", 2, worker), gpuNodes...)
	p.Must(sandboxtest.Equal(p.waitTrue(request, autoscalingv1.BookingExpired).Reason, autoscalingv1.ReasonBookingConsumed))
	p.WaitResizes("drivers", "drivers 0->1")
	p.WaitResizes("gpus", "gpus 0->2")
}

// bookAgainstRival has a Deployment arrive between Provisioned and the job, under a profile that has the plugin.
func bookAgainstRival(p arena, scheduler string) {
	booked := p.group("8", 2, 6)
	p.book(4, p.pod("4", scheduler))
	p.Cloud.Hold(p.name)
	p.Deployment("rival", 4, p.pod("4", scheduler))
	p.WaitPending("rival", 4)
	p.WaitReplicas(p.name, 4)

	p.expectHosts(p.consume("job", 4, p.pod("4", scheduler)), booked...)
	p.stays(4, "rival")
	p.Cloud.Resume(p.name)
	p.WaitRunning("rival", 4)
	p.Must(sandboxtest.Equal(p.Cloud.Launched(p.name), 4))
}

// bookAndLoseRoom has kube-scheduler, which knows nothing of holds, give the booked room away.
func bookAndLoseRoom(p arena) {
	booked := p.group("8", 2, 6)
	request := p.book(4, p.pod("4", corev1.DefaultSchedulerName))
	p.Cloud.Hold(p.name)
	p.Deployment("rival", 4, p.pod("4", corev1.DefaultSchedulerName))
	p.expectHosts(p.WaitRunning("rival", 4), booked...)
	p.WaitReplicas(p.name, 4)
	p.WaitEvent(request, "BookedRoomLost")

	p.Cloud.Resume(p.name)
	p.WaitNodes(p.name, 4)
	p.consume("job", 4, p.pod("4", corev1.DefaultSchedulerName))
	p.waitTrue(request, autoscalingv1.BookingExpired)
	p.Must(sandboxtest.Equal(p.Condition(request, autoscalingv1.Failed).Status, ""))
	p.Must(sandboxtest.Equal(p.Cloud.Launched(p.name), 4))
}

// bookAheadOfPendingRival has pods waiting for the very moment that the booking's machines join.
func bookAheadOfPendingRival(p arena) {
	p.group("4", 0, 2)
	p.Cloud.Hold(p.name)
	request, template := atomicRequest("job", 2), p.pod("3", v1alpha1.SchedulerName)
	p.PodTemplate("job", template)
	p.Create(request)
	p.WaitReplicas(p.name, 2)
	p.Deployment("rival", 2, template)
	p.WaitPending("rival", 2)

	p.Cloud.Resume(p.name)
	p.waitTrue(request, autoscalingv1.Provisioned)
	p.stays(2, "rival")
	p.Delete(request)
	p.WaitRunning("rival", 2)
}

// bookForLargerPods has a driver outgrow its template, as an injected sidecar makes it, on a node
// where all other room is booked for its workers.
func bookForLargerPods(p arena) {
	p.group("8", 1, 2)
	request := atomicRequest("job", 1)
	request.Spec.PodSets = append(request.Spec.PodSets, autoscalingv1.PodSet{PodTemplateRef: autoscalingv1.Reference{Name: "worker"}, Count: 6})
	p.PodTemplate("job", p.pod("2", v1alpha1.SchedulerName))
	p.PodTemplate("worker", p.pod("1", v1alpha1.SchedulerName))
	p.Create(request)
	p.waitTrue(request, autoscalingv1.Provisioned)
	p.consume("driver", 1, p.pod("2500m", v1alpha1.SchedulerName))
	p.consume("worker", 6, p.pod("1", v1alpha1.SchedulerName))
}

func bookExclusively(p arena) {
	p.allowReservations()
	filler := p.pod("100m", corev1.DefaultSchedulerName)
	p.PriorityClass("expendable", -11)
	filler.Spec.PriorityClassName, filler.Spec.NodeName = "expendable", p.group("8", 1, 4)[0].Name
	p.Pods("filler", 1, filler)
	p.WaitRunning("filler", 1)
	template := p.pod("3", corev1.DefaultSchedulerName)
	template.Spec.Tolerations = []corev1.Toleration{{Key: v1alpha1.BookedTaint, Operator: corev1.TolerationOpExists}}
	request := atomicRequest("job", 4)
	request.Spec.Parameters[autoscalingv1.ParameterExclusive] = "true"
	p.PodTemplate("job", template)
	p.Create(request)
	p.waitTrue(request, autoscalingv1.Provisioned)

	label, booked := string(request.Status.ProvisioningClassDetails[autoscalingv1.DetailBooking]), p.WaitNodes(p.name, 2)
	for _, node := range booked {
		if label == "" || node.Labels[v1alpha1.BookingLabel] != label || !hasBookedTaint(node) {
			p.T.Fatalf("booking %q was provisioned with %s unmarked: %v, %v", label, node.Name, node.Labels, node.Spec.Taints)
		}
	}
	p.Cloud.Hold(p.name)
	p.Deployment("rival", 2, p.pod("3", corev1.DefaultSchedulerName))
	p.WaitPending("rival", 2)
	p.WaitReplicas(p.name, 3)

	template.Spec.NodeSelector[v1alpha1.BookingLabel] = label
	p.expectHosts(p.consume("job", 4, template), booked...)
	p.Finish("job")
	p.Eventually("the marks to go", func() error {
		return sandboxtest.Equal(slices.ContainsFunc(p.WaitNodes(p.name, 2), func(n corev1.Node) bool {
			return hasBookedTaint(n) || n.Labels[v1alpha1.BookingLabel] != ""
		}), false)
	})
	p.WaitRunning("rival", 2)
}

// bookAndGiveBack has a cloud with six machines in stock asked for eight.
func bookAndGiveBack(p arena) {
	p.group("4", 0, 8)
	p.Cloud.SetStock(p.name, 6)
	request := atomicRequest("job", 8)
	request.Spec.Parameters[autoscalingv1.ParameterValidUntilSeconds] = "25"
	p.PodTemplate("job", p.pod("3", v1alpha1.SchedulerName))
	p.Create(request)
	p.WaitNodes(p.name, 6)

	// Provisioned=True is never undone, so one look at the end covers the whole time.
	p.waitTrue(request, autoscalingv1.Failed)
	p.Must(sandboxtest.Equal(p.Condition(request, autoscalingv1.Provisioned).Status, metav1.ConditionFalse))
	p.WaitReplicas(p.name, 0)
	p.WaitNodes(p.name, 0)
}

func bookOnAnotherGroup(p arena) {
	for name, price := range map[string]string{"cheap": "1", "dear": "2"} {
		p.add(sandbox.Group{Name: name, Type: cloud.Exact("4", "16Gi"), Max: 8, Annotations: map[string]string{v1alpha1.PriceAnnotation: price}})
	}
	p.Cloud.SetStock("cheap", 6)
	p.Cloud.Hold("dear")
	request := atomicRequest("job", 8)
	p.PodTemplate("job", p.pod("3", v1alpha1.SchedulerName))
	p.Create(request)
	p.WaitReplicas("dear", 2)
	p.waitProgress(request, "6 of 8")

	p.Cloud.Resume("dear")
	p.waitTrue(request, autoscalingv1.Provisioned)
	p.consume("job", 8, p.pod("3", v1alpha1.SchedulerName))
	p.WaitReplicas("cheap", 6)
	p.WaitReplicas("dear", 2)
}

// bookAllOrNothing needs four more nodes from a group that may grow by three, and then by four.
func bookAllOrNothing(p arena) {
	p.group("8", 1, 4)
	request := atomicRequest("job", 10)
	p.PodTemplate("job", p.pod("4", v1alpha1.SchedulerName))
	p.Create(request)
	p.waitNotFound(request)
	p.stays(1, "job")

	p.Kubectl("annotate", "--overwrite", "-n", sandbox.MachineNamespace, "machinesets.machine.openshift.io", p.name,
		"machine.openshift.io/cluster-api-autoscaler-node-group-max-size=5")
	p.Must(sandboxtest.Equal(p.waitTrue(request, autoscalingv1.Provisioned).Reason, autoscalingv1.ReasonCapacityIsProvisioned))
	p.WaitResizes(p.name, p.name+" 1->5")
}

// bookExistingRoom asks for three pods of 3 CPUs where two nodes have 4 free each.
func bookExistingRoom(p arena) {
	for _, node := range p.group("8", 2, 4) {
		filler := p.pod("4", corev1.DefaultSchedulerName)
		filler.Spec.NodeName = node.Name
		p.Pods("filler-"+node.Name, 1, filler)
		p.WaitRunning("filler-"+node.Name, 1)
	}
	p.PodTemplate("job", p.pod("3", v1alpha1.SchedulerName))
	request := atomicRequest("job", 3)
	request.Spec.ProvisioningClassName = autoscalingv1.ClassCheckCapacity
	once, huge := request.DeepCopy(), request.DeepCopy()
	once.Name, once.Spec.Parameters[autoscalingv1.ParameterNoRetry] = "once", "true"
	huge.Name, huge.Spec.PodSets[0].Count = "huge", v1alpha1.MaxBookedPods+1
	p.Create(request, once, huge)

	p.Must(sandboxtest.Equal(p.waitTrue(once, autoscalingv1.Failed).Reason, autoscalingv1.ReasonCapacityIsNotFound))
	p.Must(sandboxtest.Equal(p.waitTrue(huge, autoscalingv1.Failed).Reason, "TooManyPods"))
	p.waitTrue(request, autoscalingv1.Accepted)
	p.waitNotFound(request)

	p.Finish("filler-" + p.WaitNodes(p.name, 2)[0].Name)
	p.Must(sandboxtest.Equal(p.waitTrue(request, autoscalingv1.Provisioned).Reason, autoscalingv1.ReasonCapacityIsFound))
	p.consume("most", 2, p.pod("3", v1alpha1.SchedulerName))
	p.Consistently("the booking outlasts two of its three pods", arenaQuiet, func() error {
		return sandboxtest.Equal(p.Condition(request, autoscalingv1.BookingExpired).Status, "")
	})
	p.consume("last", 1, p.pod("3", v1alpha1.SchedulerName))
	p.Must(sandboxtest.Equal(p.waitTrue(request, autoscalingv1.BookingExpired).Reason, autoscalingv1.ReasonBookingConsumed))
	p.Must(sandboxtest.Equal(p.Replicas(p.name), 2))
}

// TestOneProcessForBothProfiles runs the documented configuration, with no kube-scheduler.
func TestOneProcessForBothProfiles(t *testing.T) {
	t.Parallel()
	file, err := os.ReadFile("../../manifests/two-profiles.yaml")
	if err != nil {
		t.Fatal(err)
	}
	env := sandboxtest.Start(t, sandbox.Options{
		Parts: sandbox.Full &^ sandbox.KubeScheduler,
		SchedulerConfig: func(config *configv1.KubeSchedulerConfiguration) {
			if err := yaml.UnmarshalStrict(file, config); err != nil {
				t.Error(err)
			}
		},
	})
	env.Configure("")
	t.Run("holds bind default-scheduler", func(t *testing.T) {
		bookAgainstRival(arena{sandboxtest.Use(t, env.Sandbox), "both"}, corev1.DefaultSchedulerName)
	})
	t.Run("a booking survives restarts", func(t *testing.T) { bookAcrossRestarts(arena{sandboxtest.Use(t, env.Sandbox), "restart"}) })
}

func bookAcrossRestarts(p arena) {
	p.group("4", 0, 8)
	p.Cloud.Hold(p.name)
	request, template := atomicRequest("job", 4), p.pod("3", v1alpha1.SchedulerName)
	p.PodTemplate("job", template)
	p.Create(request)
	p.WaitReplicas(p.name, 4)
	p.Cloud.Release(p.name, 2)
	p.waitProgress(request, "2 of 4")

	p.RestartDaemon(sandbox.Scheduler)
	p.RestartDaemon(sandbox.Controller)
	p.Cloud.Resume(p.name)
	p.waitTrue(request, autoscalingv1.Provisioned)
	booked := p.WaitNodes(p.name, 4)
	first := p.consume("first", 1, template)

	// The rivals are first in the queue of a scheduler that has only the API to learn the holds from.
	p.KillDaemon(sandbox.Scheduler)
	p.Cloud.Hold(p.name)
	p.Pods("rival", 2, template)
	p.StartDaemon(sandbox.Scheduler)
	p.WaitPending("rival", 2)
	p.WaitReplicas(p.name, 6)
	p.expectHosts(append(first, p.consume("rest", 3, template)...), booked...)
	p.Must(sandboxtest.Equal(p.waitTrue(request, autoscalingv1.BookingExpired).Reason, autoscalingv1.ReasonBookingConsumed))
	p.Must(sandboxtest.Equal(fmt.Sprint(p.Resizes(p.name)[0]), "restart 0->4"))
	p.Must(sandboxtest.Equal(p.Cloud.Launched(p.name), 6))
}
