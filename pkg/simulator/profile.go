package simulator

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	fwk "k8s.io/kube-scheduler/framework"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodevolumelimits"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

// staticFilters read only the pod and the parts of a Node that its cluster.Kind covers.
var staticFilters = sets.New(names.NodeUnschedulable, names.TaintToleration, names.NodeAffinity, names.NodeDeclaredFeatures)

// profile is one framework, and what its configuration means for the shortcuts.
type profile struct {
	framework.Framework
	// volumes is VolumeBinding, if enabled. It alone is unreserved: DynamicResources would call the API.
	volumes fwk.ReservePlugin
	// dynamic are the filters that are not static.
	dynamic sets.Set[string]
	scores  []scorePlugin
	// addsAffinity is true if the profile adds node affinity of its own, which may name nodes.
	addsAffinity bool
	// ignoresResources is true if a node's amount of an extended resource may not limit its pods.
	ignoresResources bool
}

func (s *Simulator) newProfile(ctx context.Context, original schedconfig.KubeSchedulerProfile, name string) (*profile, error) {
	p := &profile{dynamic: sets.Set[string]{}}
	if err := p.readArgs(original.PluginConfig); err != nil {
		return nil, err
	}
	registry := plugins.NewInTreeRegistry()
	// The plugin's fast path gives the same verdicts, but from the pods on the node, which the shortcuts do not show it.
	gates := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	gates.EnableInterPodAffinityHostnameFastPath = false
	registry[names.InterPodAffinity] = frameworkruntime.FactoryAdapter(gates, interpodaffinity.New)
	built := map[string]fwk.Plugin{}
	for name, build := range registry {
		registry[name] = func(ctx context.Context, args runtime.Object, h fwk.Handle) (fwk.Plugin, error) {
			plugin, err := build(ctx, args, h)
			built[name] = plugin
			return plugin, err
		}
	}
	// The name keeps simulated work out of the real profile's metrics.
	config := simulable(original, registry)
	config.SchedulerName = name

	stores := s.model.Stores
	var err error
	p.Framework, err = frameworkruntime.NewFramework(ctx, registry, config,
		frameworkruntime.WithSnapshotSharedLister(s.view),
		frameworkruntime.WithInformerFactory(stores),
		frameworkruntime.WithSharedDRAManager(s.devices),
		frameworkruntime.WithSharedCSIManager(nodevolumelimits.NewCSIManager(stores.Storage().V1().CSINodes().Lister())),
		frameworkruntime.WithParallelism(1))
	if err != nil {
		return nil, err
	}
	for _, filter := range p.ListPlugins().Filter.Enabled {
		if !staticFilters.Has(filter.Name) {
			p.dynamic.Insert(filter.Name)
		}
	}
	for _, score := range p.ListPlugins().Score.Enabled {
		if plugin, ok := built[score.Name].(fwk.ScorePlugin); ok {
			p.scores = append(p.scores, scorePlugin{plugin, int64(score.Weight)})
		}
	}
	p.volumes, _ = built[names.VolumeBinding].(fwk.ReservePlugin)
	if !p.dynamic.Has(names.NodeResourcesFit) {
		return nil, errors.New("without the NodeResourcesFit filter no node is ever full, so there is nothing to plan")
	}
	return p, nil
}

func (p *profile) readArgs(configs []schedconfig.PluginConfig) error {
	for _, c := range configs {
		switch args := c.Args.(type) {
		case *schedconfig.NodeAffinityArgs:
			p.addsAffinity = args.AddedAffinity != nil
		case *schedconfig.NodeResourcesFitArgs:
			p.ignoresResources = len(args.IgnoredResources)+len(args.IgnoredResourceGroups) > 0
		case *schedconfig.PodTopologySpreadArgs:
			if slices.ContainsFunc(args.DefaultConstraints, isHard) {
				return errors.New("PodTopologySpread defaultConstraints with DoNotSchedule are not supported: put them on the pods")
			}
		}
	}
	return nil
}

func isHard(c corev1.TopologySpreadConstraint) bool {
	return c.WhenUnsatisfiable == corev1.DoNotSchedule
}

// simulable drops preemption, which a simulation must never run, and the plugins that are not
// upstream's. The planner applies the Headroom plugin's rule itself, by placing holds first.
func simulable(original schedconfig.KubeSchedulerProfile, registry frameworkruntime.Registry) *schedconfig.KubeSchedulerProfile {
	config := original.DeepCopy()
	p := config.Plugins
	for _, set := range []*schedconfig.PluginSet{
		&p.MultiPoint, &p.PreEnqueue, &p.QueueSort, &p.PreFilter, &p.Filter, &p.PostFilter, &p.PreScore,
		&p.Score, &p.Reserve, &p.Permit, &p.PreBind, &p.Bind, &p.PostBind,
	} {
		set.Enabled = slices.DeleteFunc(set.Enabled, func(plugin schedconfig.Plugin) bool {
			return registry[plugin.Name] == nil || plugin.Name == names.DefaultPreemption || plugin.Name == names.GangScheduling
		})
	}
	return config
}
