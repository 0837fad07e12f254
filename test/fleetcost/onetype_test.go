package fleetcost

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/test/fleetload"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/cloud"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

// declareOneType sets a cluster up as Cluster Autoscaler's users do: a MachineSet in each zone, and a buffer for each service.
func declareOneType(env *sandboxtest.Env, one fleetload.Type, day fleetload.WorkingDay) {
	for _, s := range day.Services {
		env.Create(s.Buffer())
	}
	for _, zone := range fleetload.Zones {
		// With a node to copy, neither autoscaler has to guess what a machine keeps for itself.
		env.MachineSet(sandbox.Group{
			Name: "workers-" + zone, Provider: cloud.AWS, Type: instanceType(one), Zone: zone, Replicas: 1, Max: 200,
			Annotations: map[string]string{v1alpha1.PriceAnnotation: fmt.Sprint(one.Price)},
		})
	}
	env.Must(env.AwaitNodes(env.Ctx, len(fleetload.Zones)))
}

// countChunks replaces the percentage of a service's buffer with that share of its replicas in some minute, rounded up.
func countChunks(env *sandboxtest.Env, s fleetload.Service, minute int) {
	buffer := s.Buffer()
	buffer.Namespace = env.Namespace
	patch := fmt.Appendf(nil, `{"spec":{"percentage":null,"replicas":%d}}`, (int(*buffer.Spec.Percentage)*s.Replicas[minute]+99)/100)
	env.Must(env.Client.Patch(env.Ctx, buffer, client.RawPatch(types.MergePatchType, patch)))
}

// startByDefault leaves all of Headroom's settings alone but the timers.
func startByDefault(env *sandboxtest.Env) {
	env.Configure(fmt.Sprintf(`{scaleDown: {delayAfterAdd: %s, unneededTime: %[1]s}}`, dayTimer))
	env.StartDaemon(sandbox.Controller)
	env.StartDaemon(sandbox.Scheduler)
}

// startClusterAutoscaler shortens the peer's timers as Headroom's are, and lifts its limit on requests.
func startClusterAutoscaler(env *sandboxtest.Env) {
	env.StartPeer("cluster-autoscaler", "--kube-client-qps=500", "--kube-client-burst=500", "--scan-interval=1s", "--balance-similar-node-groups",
		fmt.Sprint("--scale-down-delay-after-add=", dayTimer), fmt.Sprint("--scale-down-unneeded-time=", dayTimer),
		fmt.Sprint("--unremovable-node-recheck-timeout=", dayTimer/2))
}
