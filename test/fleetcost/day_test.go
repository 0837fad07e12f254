package fleetcost

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/test/fleetload"
	"headroom.dev/headroom/test/sandbox"
	"headroom.dev/headroom/test/sandbox/sandboxtest"
)

// A working day is played in 20 minutes, with the replicas set every 15 seconds.
const (
	speedup     = 72
	dayStep     = 15 * time.Second
	dayBootTime = 20 * time.Second
	dayTimer    = 30 * time.Second
)

// dayContender provides the nodes of a working day.
type dayContender struct {
	name  string
	start func(*sandboxtest.Env)
	// oneType gives it one type and buffers, in place of a choice of types.
	oneType bool
	// roundUp gives its buffers the counts that Headroom makes of their percentage. Cluster Autoscaler rounds that down.
	roundUp bool
	// machines lists what it buys.
	machines client.ObjectList
	// audit compares Headroom's history with the day. It needs a cluster that starts with no machine.
	audit bool
}

func dayContenders(types []fleetload.Type) []dayContender {
	all := []dayContender{
		{name: "headroom", machines: &machinev1.MachineList{}, audit: true, start: func(env *sandboxtest.Env) {
			startNodeFleet(env, types, dayTimer)
		}},
		{name: "one-type", machines: &machinev1.MachineList{}, oneType: true, start: startByDefault},
	}
	if os.Getenv("KARPENTER") != "" {
		all = append(all, dayContender{name: "karpenter", machines: nodeClaims(), start: func(env *sandboxtest.Env) {
			startKarpenter(env, types, dayBootTime, 0)
		}})
	}
	if os.Getenv("PEER") != "" {
		all = append(all,
			dayContender{name: "cluster-autoscaler", machines: &machinev1.MachineList{}, oneType: true, start: startClusterAutoscaler},
			dayContender{name: "cluster-autoscaler-same-room", machines: &machinev1.MachineList{}, oneType: true, roundUp: true, start: startClusterAutoscaler})
	}
	return all
}

func BenchmarkWorkingDay(b *testing.B) {
	types := offeredTypes(b)
	for seed := range uint64(seeds) {
		day, err := fleetload.ReadWorkingDay(seed, 24, os.Getenv("TRACES"), "nasa-http", "nyc-taxi")
		if err != nil {
			b.Fatal(err)
		}
		for _, c := range dayContenders(types) {
			b.Run(fmt.Sprintf("%s/seed%d", c.name, seed), func(b *testing.B) {
				// The sandbox's machines take up to a fifth longer than they are told to.
				env := sandboxtest.Start(b, sandbox.Options{Parts: sandbox.Cluster, Fleets: true, BootTime: dayBootTime * 10 / 11, Dir: os.Getenv("LOGS")})
				env.Create(fleetload.DaemonSet())
				day := day
				if one := fleetload.General(types); c.oneType {
					day = day.HeldBy(one)
					declareOneType(env, one, day)
				}
				c.start(env)
				c.play(b, env, types, inSteps(day))
			})
		}
	}
}

const minutesPerStep = int(speedup * dayStep / time.Minute)

// inSteps holds each service at the replicas of a step's first minute, and starts Jobs with their step.
func inSteps(day fleetload.WorkingDay) fleetload.WorkingDay {
	day.Services, day.Jobs = slices.Clone(day.Services), slices.Clone(day.Jobs)
	for i := range day.Services {
		replicas := slices.Clone(day.Services[i].Replicas)
		for minute := range replicas {
			replicas[minute] = replicas[minute-minute%minutesPerStep]
		}
		day.Services[i].Replicas = replicas
	}
	for i := range day.Jobs {
		day.Jobs[i].Start -= day.Jobs[i].Start % minutesPerStep
	}
	return day
}

func (c dayContender) play(b *testing.B, env *sandboxtest.Env, types []fleetload.Type, day fleetload.WorkingDay) {
	l := newLedger(env, types, c.machines, day.Jobs)
	if c.audit {
		defer auditHistory(b, env, l)()
	}
	for _, s := range day.Services {
		env.Create(s.Objects())
		if c.roundUp {
			countChunks(env, s, 0)
		}
	}
	for _, s := range day.Services {
		env.Must(env.Await(env.Ctx, "the night's pods", longestPhase, func(ctx context.Context) error {
			var deployment appsv1.Deployment
			err := env.Client.Get(ctx, client.ObjectKey{Namespace: env.Namespace, Name: s.Name}, &deployment)
			return errors.Join(err, sandboxtest.Equal(int(deployment.Status.ReadyReplicas), s.Replicas[0]))
		}))
	}

	l.begin()
	steps := time.NewTicker(dayStep)
	defer steps.Stop()
	for minute := 0; minute < fleetload.Minutes; minute += minutesPerStep {
		for _, s := range day.Services {
			if s.Replicas[minute] != s.Replicas[max(minute-1, 0)] {
				env.Scale(s.Name, int32(s.Replicas[minute]))
				if c.roundUp {
					countChunks(env, s, minute)
				}
			}
			if slices.ContainsFunc(s.Rollouts, func(at int) bool { return at >= minute && at < minute+minutesPerStep }) {
				rollOut(env, s.Name, minute)
			}
		}
		for _, j := range day.Jobs {
			if j.Start == minute {
				env.Create(j.Object(j.Name))
			}
		}
		<-steps.C
	}
	f := l.end()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(f.bill*speedup/day.Bound(types), "bill")
	b.ReportMetric(float64(f.evictions), "evictions")
	b.ReportMetric(float64(f.waited), "waited")
	b.ReportMetric(float64(f.pods), "pods")
	b.ReportMetric(float64(f.machines), "machines")
}

func rollOut(env *sandboxtest.Env, name string, revision int) {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: env.Namespace, Name: name}}
	env.Update(deployment, func() {
		deployment.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "REVISION", Value: fmt.Sprint(revision)}}
	})
}
