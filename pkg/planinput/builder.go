// Package planinput builds the planner's input from API objects. The daemon feeds it watch events
// and the command line feeds it lists, so that both plan on the same thing.
package planinput

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/fleet"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
)

// Builder keeps the model, the groups and the PodDisruptionBudgets current. It has no client and no clock.
type Builder struct {
	Model  *cluster.Model
	Groups *nodegroup.Builder
	Fleets *fleet.Fleets
	// Offline is as in nodegroup.Input.
	Offline    bool
	budgets    map[string]*policyv1.PodDisruptionBudget
	daemonSets daemonSets
}

// NewBuilder returns a Builder for the groups of the given APIs.
func NewBuilder(apis ...nodegroup.API) *Builder {
	groups := nodegroup.NewBuilder(apis...)
	return &Builder{
		Model: cluster.New(), Groups: groups, Fleets: fleet.New(groups), budgets: map[string]*policyv1.PodDisruptionBudget{},
		daemonSets: daemonSets{written: map[types.NamespacedName]*appsv1.DaemonSet{}, rules: map[ruleKey]runtime.Object{}},
	}
}

// Observe takes in a change, and reports whether a plan could depend on it.
func (b *Builder) Observe(object runtime.Object, deleted bool) (changed bool) {
	switch o := object.(type) {
	case *policyv1.PodDisruptionBudget:
		key := o.Namespace + " " + o.Name
		if b.budgets[key] = o; deleted {
			delete(b.budgets, key)
		}
		return true
	case *appsv1.DaemonSet:
		return b.observeDaemonSet(o, deleted)
	case *corev1.LimitRange, *schedulingv1.PriorityClass, *nodev1.RuntimeClass:
		return b.observeRule(o, deleted)
	}
	if deleted {
		changed = b.Model.Delete(object) || b.Fleets.Delete(object)
		return b.Groups.Delete(object) || changed
	}
	changed = b.Model.Set(object) || b.Fleets.Set(object)
	return b.Groups.Set(object) || changed
}

// Build adds the groups, the budgets and the cluster's health to an input that has its time and
// settings. Of the stored NodeGroups it reads only the learned shapes and templates: record.Apply adds the rest,
// and Fleets.Offer then adds the groups that could be created.
func (b *Builder) Build(in *plan.Input, stored []*v1alpha1.NodeGroup) *nodegroup.Result {
	learned, templates := map[nodegroup.ID]*v1alpha1.LearnedShape{}, map[nodegroup.ID][]v1alpha1.Revision{}
	for _, object := range stored {
		learned[nodegroup.ID(object.Spec.Group)] = object.Status.Learned
		templates[nodegroup.ID(object.Spec.Group)] = object.Status.Templates
	}
	b.admitDaemonSets()
	built := b.Fleets.Build(nodegroup.Input{Now: in.Now, Settings: in.Settings, Pods: b.podsOn, Learned: learned, Templates: templates, Offline: b.Offline})
	in.Groups, in.NoScaleUp, in.NoScaleDown = built.Groups, built.Unhealthy, cmp.Or(built.Unhealthy, built.Updating)
	in.Commitments = b.Fleets.Commitments()
	in.ApplyPause()
	for _, key := range slices.Sorted(maps.Keys(b.budgets)) {
		in.PDBs = append(in.PDBs, b.budgets[key])
	}
	return built
}

func (b *Builder) podsOn(name string) []*corev1.Pod {
	if node := b.Model.Node(name); node != nil {
		return node.Pods()
	}
	return nil
}
