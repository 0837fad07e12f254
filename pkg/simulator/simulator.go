// Package simulator answers, with the scheduler's own plugins, whether pods fit nodes of a model.
package simulator

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"headroom.dev/headroom/pkg/cluster"
)

// Simulator runs scheduler frameworks over one model. Like the model, it is not safe for concurrent use.
type Simulator struct {
	model    *cluster.Model
	view     *view
	devices  *devices
	profiles map[string]*profile
	fallback *profile
	shapes   map[string]*verdicts

	// ctx belongs to the present trial. It is kept here since the framework wants it for every verdict.
	ctx     context.Context //nolint:containedctx // Begin and End bound its life.
	trial   int
	placers map[*cluster.Class]*Placer
	// used counts the shapes that this trial has asked about, and minted the pods that it has named.
	used, minted int
	// freed lists the nodes that have gained room, which take the pools' cursors back.
	freed []*cluster.Node
	// releases counts the reservations of volumes and devices that were undone, and verdicts is for Work.
	releases, verdicts int
	// staticVolumes says, for the present trial, which StorageClasses have volumes that wait for a claim.
	staticVolumes sets.Set[string]
}

// New builds a framework for each profile, and one with upstream's defaults for the pods of any other
// scheduler. A model serves one simulator. The frameworks' goroutines end with ctx.
func New(ctx context.Context, model *cluster.Model, profiles ...schedconfig.KubeSchedulerProfile) (*Simulator, error) {
	metrics.Register()
	s := &Simulator{
		model:    model,
		view:     &view{model: model},
		devices:  &devices{model: model},
		profiles: map[string]*profile{},
		shapes:   map[string]*verdicts{},
		placers:  map[*cluster.Class]*Placer{},
	}
	defaults, err := latest.Default()
	if err != nil {
		return nil, fmt.Errorf("default scheduler configuration: %w", err)
	}
	if s.fallback, err = s.newProfile(ctx, defaults.Profiles[0], "simulated"); err != nil {
		return nil, fmt.Errorf("default profile: %w", err)
	}
	for _, p := range profiles {
		if s.profiles[p.SchedulerName], err = s.newProfile(ctx, p, "simulated-"+p.SchedulerName); err != nil {
			return nil, fmt.Errorf("profile %q: %w", p.SchedulerName, err)
		}
	}
	return s, nil
}

// Model returns the model that the simulator works on.
func (s *Simulator) Model() *cluster.Model { return s.model }

// Begin starts a trial on the model. Placers and pools last until End.
func (s *Simulator) Begin(ctx context.Context) {
	// Plugins log as if they were scheduling, which would mislead.
	s.ctx = klog.NewContext(ctx, logr.Discard())
	s.trial++
	s.used, s.minted, s.verdicts, s.staticVolumes = 0, 0, 0, nil
	s.model.Begin()
}

// Work counts the placements, removals and verdicts of the present trial, undone ones included. It leaves
// out the verdicts on simple pods, whose number depends on what earlier trials have cached.
func (s *Simulator) Work() int { return len(s.model.Changes()) + s.verdicts }

// End takes back all that the trial did.
func (s *Simulator) End() {
	s.model.End()
	clear(s.placers)
	const slack = 4096
	if len(s.shapes) > 2*s.used+slack {
		for key, v := range s.shapes {
			if v.trial != s.trial {
				delete(s.shapes, key)
			}
		}
	}
}

// Placement is pods that a Placer has put on a node.
type Placement struct {
	Node  *cluster.Node
	Class *cluster.Class
	Count int
}

// Lift takes placed pods off their node again. Volumes and devices that they reserved stay taken.
func (s *Simulator) Lift(p Placement) {
	s.model.Place(p.Node, p.Class, -p.Count)
	s.rewind(p.Node)
}

// Evict takes a real pod off its node, and lets searches find its room. Its volumes and devices stay taken.
func (s *Simulator) Evict(node *cluster.Node, pod *cluster.Pod) {
	s.model.Evict(node, pod)
	s.rewind(node)
}

// Reopen lets searches back onto a closed node.
func (s *Simulator) Reopen(node *cluster.Node) {
	s.model.SetClosed(node, false)
	s.rewind(node)
}

func (s *Simulator) rewind(node *cluster.Node) {
	s.freed = append(s.freed, node)
	s.model.OnUndo(func() { s.freed = s.freed[:len(s.freed)-1] })
}

// Schedule returns the real node that the pod's scheduler would choose, passing over those that
// skip names. skip may be nil. It must not be called during a trial.
func (s *Simulator) Schedule(ctx context.Context, pod *corev1.Pod, skip func(node string) bool) (string, bool) {
	s.model.ExpectSelectorsOf(&pod.Spec)
	s.Begin(ctx)
	defer s.End()
	var nodes []*cluster.Node
	for _, n := range s.model.Nodes() {
		if skip == nil || !skip(n.Name) {
			nodes = append(nodes, n)
		}
	}
	if best := s.Placer(classOf(pod)).Best(nodes); best != nil {
		return best.Name, true
	}
	return "", false
}

// Explain returns the filters' reason for each real node that rejects the pod. It must not be
// called during a trial.
func (s *Simulator) Explain(ctx context.Context, pod *corev1.Pod) map[string]string {
	s.model.ExpectSelectorsOf(&pod.Spec)
	s.Begin(ctx)
	defer s.End()
	placer := s.Placer(classOf(pod))
	reasons := map[string]string{}
	for _, n := range s.model.Nodes() {
		if status := placer.Check(n); !status.IsSuccess() {
			reasons[n.Name] = status.Message()
		}
	}
	return reasons
}

func classOf(pod *corev1.Pod) *cluster.Class {
	class := cluster.NewClass(pod, false)
	if class.OwnClaims {
		return class.Instance(pod)
	}
	return class
}
