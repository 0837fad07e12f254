package sandbox

import (
	"context"
	"errors"
	"strings"

	"github.com/openshift/api/features"
	"github.com/openshift/machine-api-operator/pkg/controller/machine"
	"github.com/openshift/machine-api-operator/pkg/controller/machineset"
	"github.com/openshift/machine-api-operator/pkg/controller/nodelink"
	"k8s.io/component-base/featuregate"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	nodestages "sigs.k8s.io/kwok/kustomize/stage/node/fast"
	podstages "sigs.k8s.io/kwok/kustomize/stage/pod/fast"

	"headroom.dev/headroom/pkg/nodegroup/machineapi"
	"headroom.dev/headroom/test/sandbox/cloud"
)

// MachineNamespace holds the MachineSets.
const MachineNamespace = machineapi.Namespace

func (s *Sandbox) startMachines(context.Context) error {
	if err := s.startKWOK(); err != nil {
		return err
	}
	s.Go("kubelet admission", s.runKubeletAdmission)
	s.Cloud = cloud.New(s.Client, s.opts.BootTime)
	s.OnStop(s.Cloud.Close)

	gate := featuregate.NewFeatureGate()
	migration := featuregate.Feature(features.FeatureGateMachineAPIMigration)
	if err := gate.Add(map[featuregate.Feature]featuregate.FeatureSpec{migration: {PreRelease: featuregate.Alpha}}); err != nil {
		return err
	}
	mgr, err := manager.New(s.Config, ManagerOptions())
	if err != nil {
		return err
	}
	if err := errors.Join(
		machineset.Add(mgr, manager.Options{}, gate),
		machine.AddWithActuatorOpts(mgr, s.Cloud.Actuator(), controller.Options{MaxConcurrentReconciles: 8}, gate),
		nodelink.Add(mgr, manager.Options{}),
		s.Cloud.AddAnnotator(mgr),
	); err != nil {
		return err
	}
	s.Go("machine controllers", mgr.Start)
	return nil
}

// ManagerOptions suit a controller manager inside this process: it opens no port, and several may run at once.
func ManagerOptions() manager.Options {
	return manager.Options{
		Scheme:     Scheme,
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: ptr.To(true), CacheSyncTimeout: startTimeout},
	}
}

// StartupAnnotation on a pod says how long it takes from being bound to being Ready, such as "3s".
const StartupAnnotation = "sandbox.headroom.dev/startup"

// startKWOK leaves out the stage that completes Jobs' pods, so that a test decides when a job ends.
func (s *Sandbox) startKWOK() error {
	delay := "\n  delay: {durationFrom: {expressionFrom: '.metadata.annotations[\"" + StartupAnnotation + "\"]'}}"
	podReady := strings.Replace(podstages.DefaultPodReady, "\nspec:", "\nspec:"+delay, 1)
	stages := nodestages.DefaultNodeInit + "\n---\n" + podReady + "\n---\n" + podstages.DefaultPodDelete
	if err := s.writeState("kwok.yaml", []byte(stages)); err != nil {
		return err
	}
	// With leases, KWOK skips the pods that were bound to a node before its own cache shows that node's lease, for minutes.
	return s.runTool("kwok", []string{"KWOK_WORKDIR=" + s.state},
		"--kubeconfig="+s.Kubeconfig, "--config=kwok.yaml", "--cidr=10.128.0.0/14", "--node-lease-duration-seconds=0",
		"--manage-nodes-with-label-selector=!"+cloud.KubeletDownLabel)
}
