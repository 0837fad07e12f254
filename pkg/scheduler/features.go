package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/features"
)

const (
	discoveryTimeout = 30 * time.Second
	emulationFlag    = "emulated-version"
)

var (
	oldestServer = version.MajorMinor(1, 33)
	// oldestEmulation is also the last version in which dynamic resource allocation can be off.
	oldestEmulation = version.MajorMinor(1, 34)
)

// server is what the API server offers. The scheduler waits for ever on an informer whose resource
// is not served, so its feature gates have to follow.
type server struct {
	version *version.Version
	// resourceAPI is true if resource.k8s.io/v1 is served, and taintRules if DeviceTaintRule is in it.
	resourceAPI, taintRules bool
}

// discoverServer retries, since a scheduler and its API server often start together.
func discoverServer(ctx context.Context, config *rest.Config) (server, error) {
	config = rest.CopyConfig(config)
	config.Timeout = discoveryTimeout / 3
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return server{}, fmt.Errorf("connecting to %s: %w", config.Host, err)
	}
	var found server
	var last error
	err = wait.PollUntilContextTimeout(ctx, time.Second, discoveryTimeout, true, func(ctx context.Context) (bool, error) {
		if found, last = inspect(client); apierrors.IsUnauthorized(last) || apierrors.IsForbidden(last) {
			return false, last
		} else if last != nil {
			klog.FromContext(ctx).Info("Waiting for the API server", "err", last)
		}
		return last == nil, nil
	})
	if err != nil {
		return server{}, fmt.Errorf("asking %s for its version: %w", config.Host, cmp.Or(last, err))
	}
	return found, nil
}

func inspect(client discovery.DiscoveryInterface) (server, error) {
	info, err := client.ServerVersion()
	if err != nil {
		return server{}, err
	}
	running := info.GitVersion
	if info.EmulationMinor != "" {
		running = info.EmulationMajor + "." + info.EmulationMinor
	}
	parsed, err := version.ParseGeneric(running)
	if err != nil {
		return server{}, err
	}
	found := server{version: version.MajorMinor(parsed.Major(), parsed.Minor())}

	resources, err := client.ServerResourcesForGroupVersion(resourcev1.SchemeGroupVersion.String())
	if apierrors.IsNotFound(err) {
		return found, nil
	} else if err != nil {
		return server{}, err
	}
	serves := func(name string) bool {
		return slices.ContainsFunc(resources.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
	}
	found.resourceAPI, found.taintRules = serves("resourceclaims"), serves("devicetaintrules")
	return found, nil
}

// settleFeatures makes the scheduler behave as the server's own would, as nearly as it can. What
// the flags say about the version or a gate stands.
func settleFeatures(s server, flags *pflag.FlagSet, registry compatibility.ComponentGlobalsRegistry) error {
	if s.version.LessThan(oldestServer) {
		klog.Background().Error(nil, "This version of Kubernetes is not supported", "server", s.version.String(), "oldestSupported", oldestServer.String())
	}
	emulate := s.version
	if !s.resourceAPI || emulate.LessThan(oldestEmulation) {
		emulate = oldestEmulation
	}
	binary := registry.EffectiveVersionFor(compatibility.DefaultKubeComponent).BinaryVersion()
	if !flags.Changed(emulationFlag) && emulate.LessThan(version.MajorMinor(binary.Major(), binary.Minor())) {
		if err := flags.Set(emulationFlag, emulate.String()); err != nil {
			return err
		}
	}
	if err := registry.Set(); err != nil {
		return err
	}

	gates, ok := registry.FeatureGateFor(compatibility.DefaultKubeComponent).(featuregate.MutableVersionedFeatureGate)
	if !ok {
		return errors.New("the feature gates cannot be changed")
	}
	off := map[string]bool{}
	if !s.resourceAPI {
		turnOff(off, gates, features.DynamicResourceAllocation)
	}
	if !s.taintRules {
		turnOff(off, gates, features.DRADeviceTaintRules)
	}
	return gates.SetFromMap(off)
}

// turnOff adds to settings a gate that is on, and those that depend on it.
func turnOff(settings map[string]bool, gates featuregate.MutableVersionedFeatureGate, gate featuregate.Feature) {
	// Asking the gates themselves would fix the answer, and upstream warns when it then changes.
	if !gates.DeepCopy().Enabled(gate) || gates.ExplicitlySet(gate) {
		return
	}
	settings[string(gate)] = false
	for dependent, needs := range gates.Dependencies() {
		if slices.Contains(needs, gate) {
			turnOff(settings, gates, dependent)
		}
	}
}
