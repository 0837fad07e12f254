package scheduler

import (
	"testing"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiversion "k8s.io/apimachinery/pkg/version"
	apiservercompatibility "k8s.io/apiserver/pkg/util/compatibility"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	fakediscovery "k8s.io/client-go/discovery/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/component-base/compatibility"
	"k8s.io/kubernetes/pkg/features"
)

func TestFeaturesFollowTheServer(t *testing.T) {
	claims := []metav1.APIResource{{Name: "resourceclaims"}}
	all := []metav1.APIResource{{Name: "resourceclaims"}, {Name: "devicetaintrules"}}
	type outcome struct {
		emulated        string
		dra, taintRules bool
	}
	for name, test := range map[string]struct {
		info      apiversion.Info
		resources []metav1.APIResource
		args      []string
		want      outcome
	}{
		"OpenShift 4.20":        {apiversion.Info{GitVersion: "v1.33.4+a1b2c3"}, nil, nil, outcome{"1.34", false, false}},
		"1.34":                  {apiversion.Info{GitVersion: "v1.34.3"}, claims, nil, outcome{"1.34", true, false}},
		"1.35 of a cloud":       {apiversion.Info{GitVersion: "v1.35.1-eks-4096722"}, claims, nil, outcome{"1.35", true, false}},
		"1.36":                  {apiversion.Info{GitVersion: "v1.36.0"}, claims, nil, outcome{"1.36", true, false}},
		"1.37":                  {apiversion.Info{GitVersion: "v1.37.2"}, all, nil, outcome{"1.37", true, true}},
		"1.37 without rules":    {apiversion.Info{GitVersion: "v1.37.2"}, claims, nil, outcome{"1.37", true, false}},
		"1.37 without the API":  {apiversion.Info{GitVersion: "v1.37.2"}, nil, nil, outcome{"1.34", false, false}},
		"1.37 emulating 1.35":   {apiversion.Info{GitVersion: "v1.37.2", EmulationMajor: "1", EmulationMinor: "35"}, claims, nil, outcome{"1.35", true, false}},
		"newer than the binary": {apiversion.Info{GitVersion: "v1.39.0"}, all, nil, outcome{"1.37", true, true}},
		"the version flag wins": {apiversion.Info{GitVersion: "v1.37.2"}, all, []string{"--emulated-version=1.35"}, outcome{"1.35", true, false}},
		"the gate flag wins":    {apiversion.Info{GitVersion: "v1.37.2"}, claims, []string{"--feature-gates=DRADeviceTaintRules=true"}, outcome{"1.37", true, true}},
	} {
		t.Run(name, func(t *testing.T) {
			client := &fakediscovery.FakeDiscovery{Fake: &clienttesting.Fake{}, FakedServerVersion: &test.info}
			if test.resources != nil {
				client.Resources = []*metav1.APIResourceList{{GroupVersion: "resource.k8s.io/v1", APIResources: test.resources}}
			}
			gates, effective := utilfeature.DefaultMutableFeatureGate.DeepCopy(), apiservercompatibility.DefaultBuildEffectiveVersion()
			registry, flags := compatibility.NewComponentGlobalsRegistry(), pflag.NewFlagSet("", pflag.ContinueOnError)
			must(t, registry.Register(compatibility.DefaultKubeComponent, effective, gates))
			registry.AddFlags(flags)
			must(t, flags.Parse(test.args))

			found, err := inspect(client)
			must(t, err)
			must(t, settleFeatures(found, flags, registry))
			if errs := registry.Validate(); len(errs) > 0 {
				t.Error(errs)
			}
			got := outcome{effective.EmulationVersion().String(), gates.Enabled(features.DynamicResourceAllocation), gates.Enabled(features.DRADeviceTaintRules)}
			if got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
