// Package whatif runs Headroom's own resolver and planner on a set of objects.
package whatif

import (
	"context"
	"errors"
	"fmt"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/demand"
	"headroom.dev/headroom/pkg/fleet"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/clusterapi"
	"headroom.dev/headroom/pkg/nodegroup/machineapi"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/planinput"
	"headroom.dev/headroom/pkg/simulator"
)

// Snapshot is a cluster at one time.
type Snapshot struct {
	Objects *manifest.Objects
	// Cluster is where the objects came from. It is nil offline.
	Cluster *manifest.Cluster
	Now     time.Time
	// WhatIf looks ahead: timers are over, and every workload has made all its pods. Without it,
	// only the workloads in files have.
	WhatIf bool
	Warn   func(string)
	// Arrivals is demand.Input's. Only a replay has any.
	Arrivals func(namespace string, selector labels.Selector) []demand.Arrival

	admission       *demand.Admission
	defaultClass    *string
	savedStorage    bool
	warnedOfVolumes bool
	// onScale, if set, is given each scale that is read from the cluster.
	onScale func(manifest.Key, *autoscalingv1.Scale)
	// unlisted counts the missing replicas for which no pod was made.
	unlisted map[manifest.Key]int
	refused  map[manifest.Key]refusal
}

// refusal is the pods of one owner that admission would not let in.
type refusal struct {
	pods  int
	cause error
}

func (s *Snapshot) refuse(owner manifest.Key, pods int, cause error) {
	s.refused[owner] = refusal{s.refused[owner].pods + pods, cause}
}

// Refusal says why admission would not let a pod in. It is empty for a pod that got in.
func (s *Snapshot) Refusal(pod *corev1.Pod) string {
	if r, ok := s.refused[s.topOwner(pod)]; ok && s.Objects.Get(manifest.KeyOf(pod)) == nil {
		return "admission would refuse the pod: " + r.cause.Error()
	}
	return ""
}

func (s *Snapshot) all() (objects []runtime.Object) {
	for _, obj := range manifest.All[client.Object](s.Objects) {
		objects = append(objects, obj)
	}
	return objects
}

// Fork returns a snapshot whose set of objects can be changed apart. The objects are shared.
func (s *Snapshot) Fork() *Snapshot {
	fork := *s
	fork.Objects = s.Objects.Clone()
	return &fork
}

// Pass is a planner with all of its input but the declared demand.
type Pass struct {
	Model      *cluster.Model
	Simulator  *simulator.Simulator
	Fleets     *fleet.Fleets
	WaitTarget *planinput.WaitTarget
	Input      plan.Input
}

// Prepare builds the model, the settings and the groups from completed objects.
func (s *Snapshot) Prepare(ctx context.Context) (*Pass, error) {
	retained, clusterAPI := s.retained()
	settings, err := s.settings(retained)
	if err != nil {
		return nil, err
	}
	builder := s.newBuilder(ctx, clusterAPI)
	p := &Pass{Model: builder.Model, Fleets: builder.Fleets, Input: plan.Input{Now: s.Now, Settings: settings, Owners: s, TimersElapsed: s.WhatIf, Quotas: s.quotas()}}
	p.Input.Replica, p.WaitTarget = s.describeReplica, planinput.NewWaitTarget(p.Model)
	if stored := s.configMap(planinput.HandoverName); stored != nil && !s.WhatIf {
		if p.Input.Handover, err = planinput.ReadHandover(stored); err != nil {
			s.Warn(fmt.Sprintf("%s is ignored: %v", s.Objects.Describe(stored), err))
		}
	}
	p.WaitTarget.Object = manifest.Named[*v1alpha1.HeadroomConfig](s.Objects, "", v1alpha1.ConfigName)
	stored := manifest.All[*v1alpha1.NodeGroup](s.Objects)
	s.warnOfGroups(builder.Build(&p.Input, stored))
	record.Apply(&p.Input, record.WithFailures(&p.Input, stored))
	p.Simulator, err = simulator.New(ctx, p.Model)
	return p, err
}

// newBuilder also reads a live cluster's infrastructure templates, whose kinds only the groups name.
func (s *Snapshot) newBuilder(ctx context.Context, clusterAPI clusterapi.API) *planinput.Builder {
	builder := planinput.NewBuilder(machineapi.API{}, clusterAPI)
	for _, obj := range s.all() {
		builder.Observe(obj, false)
	}
	if builder.Offline = s.Cluster == nil; builder.Offline {
		return builder
	}
	for _, kind := range builder.Groups.TemplateKinds() {
		if err := s.Cluster.LoadCustom(ctx, s.Objects, kind); err != nil {
			s.Warn(err.Error())
		}
	}
	for _, obj := range manifest.All[*unstructured.Unstructured](s.Objects) {
		builder.Observe(obj, false)
	}
	return builder
}

func (s *Snapshot) warnOfGroups(built *nodegroup.Result) {
	for _, problem := range built.Problems {
		s.Warn(s.locate(problem.Object, problem).Error())
	}
	if len(built.Groups)+len(manifest.All[*v1alpha1.NodeFleet](s.Objects)) == 0 {
		s.Warn("there is no node group: a MachineSet or MachineDeployment needs a MachineAutoscaler, or the min-size and max-size annotations")
	}
	if s.Cluster == nil {
		s.warnOfAbsentNodes(built.Groups)
	}
}

// retained reads what the scheduler has stored of its limits and its filters.
func (s *Snapshot) retained() (retained planinput.Retained, api clusterapi.API) {
	stored := s.configMap(planinput.RetainedName)
	if stored == nil {
		return retained, api
	}
	retained, err := planinput.ReadRetained(stored)
	for _, text := range retained.Discovery {
		filter, filterErr := clusterapi.ParseFilter(text)
		api.Filters, err = append(api.Filters, filter), errors.Join(err, filterErr)
	}
	if err != nil {
		s.Warn(fmt.Sprintf("%s is ignored: %v", s.Objects.Describe(stored), err))
		return planinput.Retained{}, clusterapi.API{}
	}
	return retained, api
}

// configMap prefers the namespace that the scheduler reads by default.
func (s *Snapshot) configMap(name string) (found *corev1.ConfigMap) {
	for _, cm := range manifest.All[*corev1.ConfigMap](s.Objects) {
		if cm.Name == name && (found == nil || cm.Namespace == machineapi.Namespace) {
			found = cm
		}
	}
	return found
}

// warnOfAbsentNodes points at files whose nodes may be a group's, but do not show it.
func (s *Snapshot) warnOfAbsentNodes(groups []*nodegroup.Group) {
	grouped := 0
	for _, g := range groups {
		grouped += len(g.Machines)
	}
	for _, g := range groups {
		if g.Replicas > 0 && len(g.Machines) == 0 && len(manifest.All[*corev1.Node](s.Objects)) > grouped {
			s.Warn(fmt.Sprintf("no Node or Machine in the files belongs to %s, so its replicas count as booting: add its Machines, or name its nodes %s-<suffix>", g.ID, g.Ref.Name))
		}
	}
}

// locate puts an object's file before an error that names the object.
func (s *Snapshot) locate(obj client.Object, err error) error {
	if obj != nil && s.Objects.Origin(obj) != "" {
		return fmt.Errorf("%s: %w", s.Objects.Origin(obj), err)
	}
	return err
}

// settings fails on a bad value in a file. One in the cluster gets the fallback that Headroom uses.
func (s *Snapshot) settings(retained planinput.Retained) (config.Settings, error) {
	const name = "default"
	sources := config.Sources{Config: manifest.Named[*v1alpha1.HeadroomConfig](s.Objects, "", name), Priorities: s.configMap(config.PrioritiesName)}
	for _, u := range manifest.All[*unstructured.Unstructured](s.Objects) {
		if u.GroupVersionKind() == config.StockKind && u.GetName() == name {
			sources.Stock = u
		} else if u.GroupVersionKind() == config.StockKind {
			s.Warn(s.Objects.Describe(u) + " is ignored: only the one named default counts")
		}
	}
	settings, retained, problems := retained.Merge(sources)
	if retained.Missing != "" {
		s.Warn(retained.Missing + "/default is gone, and its limits stay in force through ConfigMap " + planinput.RetainedName)
	}
	var errs []error
	for _, problem := range problems {
		err := s.locate(problem.Object, problem)
		if problem.Reason == config.ReasonInvalid && problem.Object != nil && s.Objects.Origin(problem.Object) != "" {
			errs = append(errs, err)
		} else {
			s.Warn(err.Error())
		}
	}
	return settings, errors.Join(errs...)
}

func (s *Snapshot) quotas() (quotas []plan.Quota) {
	for _, q := range manifest.All[*v1beta1.CapacityQuota](s.Objects) {
		limit, err := planinput.Quota(q.Name, &q.Spec)
		if err != nil {
			s.Warn(fmt.Sprintf("%s is not enforced: %v", s.Objects.Describe(q), err))
			continue
		}
		if idle := planinput.IdleLimits(limit); idle != "" {
			s.Warn(s.Objects.Describe(q) + ": " + idle)
		}
		quotas = append(quotas, limit)
	}
	return quotas
}
