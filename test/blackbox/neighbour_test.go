package blackbox

import (
	"flag"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	autoscalingv1 "headroom.dev/headroom/apis/autoscaling/v1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

var neighbourWindow = flag.Duration("neighbour-window", 15*time.Second, "How long BenchmarkBusyNeighbour measures with each number of requests")

// BenchmarkBusyNeighbour times pods of one namespace to their resize while another has large atomic requests that
// cannot be met: first none, then some, and then twice as many. It needs Linux.
func BenchmarkBusyNeighbour(b *testing.B) {
	const nodes = 300
	headroom := contenders(b)[0]
	class := storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Provisioner: "disk.example.com", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	scratch := corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class.Name, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: builders.Resources("storage", "1Gi")},
		},
	}}}
	// The groups may grow by 900 nodes in each of three zones, and a node takes three of these pods.
	for _, load := range []struct {
		name     string
		requests int
		pods     int32
		pod      func(app string) builders.PodBuilder
	}{
		{"volumes", 20, 16_000, func(app string) builders.PodBuilder { return builders.Pod(app, "1", "1Gi").Volume(scratch) }},
		{"gangs", 50, 3000, func(app string) builders.PodBuilder {
			return builders.Pod(app, "1", "1Gi").Joining(app, corev1.LabelTopologyZone)
		}},
	} {
		b.Run(load.name, func(b *testing.B) {
			c := newLiveCluster(b, nodes)
			c.Create(class.DeepCopy())
			pids, _ := headroom.start(c.Env)
			neighbour, made := sandboxtest.Use(b, c.Sandbox), 0
			for _, requests := range []int{0, load.requests, 2 * load.requests} {
				for ; made < requests; made++ {
					name := fmt.Sprint("job-", made)
					neighbour.PodTemplate(name, load.pod(name).Template())
					neighbour.Create(atomicRequest(name, load.pods))
				}
				awaitRefusals(neighbour, requests)
				b.Run(fmt.Sprint("requests=", requests), func(b *testing.B) {
					times, _ := c.reactions(*neighbourWindow)
					report(b, times)
					_, resident := usage(c.Env, pids)
					b.ReportMetric(float64(resident>>20), "resident-MiB")
				})
			}
			c.awaitProbesBound()
		})
	}
}

func atomicRequest(template string, pods int32) *autoscalingv1.ProvisioningRequest {
	return &autoscalingv1.ProvisioningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: template},
		Spec: autoscalingv1.ProvisioningRequestSpec{
			ProvisioningClassName: autoscalingv1.ClassAtomicScaleUp,
			PodSets:               []autoscalingv1.PodSet{{PodTemplateRef: autoscalingv1.Reference{Name: template}, Count: pods}},
		},
	}
}

// awaitRefusals returns once the planner has looked at so many requests, and keeps them all waiting.
func awaitRefusals(env *sandboxtest.Env, requests int) {
	env.Eventually("the requests to wait", func() error {
		var sets v1alpha1.VirtualPodSetList
		env.List(&sets, client.InNamespace(env.Namespace))
		waiting := 0
		for i := range sets.Items {
			if status := &sets.Items[i].Status; meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionReady) && status.Unplaced > 0 && !status.Phase.Ended() {
				waiting++
			}
		}
		return sandboxtest.Equal(waiting, requests)
	})
}
