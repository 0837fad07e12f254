// Package replay plays a history of demand against the real resolver and planner on a virtual clock.
package replay

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/offline/text"
	"headroom.dev/headroom/pkg/offline/whatif"
)

// defaultBootTime is for a group with no given and no measured boot time.
const defaultBootTime = 5 * time.Minute

// Options say what to compare.
type Options struct {
	Trace    *Trace
	Policies []Policy
	// Sweep are buffer sizes for each traced workload: chunks, or a share of its replicas.
	Sweep []intstr.IntOrString
	// BootTimes are by a group's name or id. The empty key is for all other groups.
	BootTimes map[string]time.Duration
	// WarmUp is the start of the trace that is played, but is in no figure.
	WarmUp time.Duration
	// Target is the percentage of new pods that should not wait, or zero for none.
	Target float64
	// TimeZone is that of the target's waitTarget policy.
	TimeZone string
	// Placeholders finds the pause pods among some objects.
	Placeholders func(*manifest.Objects) []Placeholder
	// Progress is told, from any goroutine, what share of one policy's run is done.
	Progress func(policy, policies int, done float64)
}

// traced is a workload whose pods the replay makes.
type traced struct {
	object  client.Object
	replica *corev1.Pod
	// One of these gives its size.
	samples      []Sample
	placeholders func([]*corev1.Node) int
	// mayWait is true if its pods are left out of the figures, since the target that is judged leaves them out.
	mayWait bool
}

// runner is what all the scenarios of a replay start from.
type runner struct {
	opts      Options
	snapshot  *whatif.Snapshot
	workloads []traced
	// given are the buffers and BufferPolicies among the snapshot's objects, and its HeadroomConfig if that has a waitTarget.
	given []client.Object
	// objects guards the snapshot's objects, which all scenarios share. Building one completes them anew.
	objects sync.RWMutex
}

// Run compares no buffer, the pause pods and buffers among the snapshot's objects, the policies and the sweep.
func Run(ctx context.Context, s *whatif.Snapshot, opts Options) (*Report, error) {
	if span := opts.Trace.End.Sub(opts.Trace.Start); opts.WarmUp >= span {
		return nil, fmt.Errorf("a warm-up of %s leaves nothing of the trace, which covers %s", opts.WarmUp, span)
	}
	s.Now = opts.Trace.Start
	s.Complete()
	for _, fleet := range manifest.All[*v1alpha1.NodeFleet](s.Objects) {
		fleet.Status.Unavailable = nil // These stock-outs would last from the start of the trace until the files were saved.
	}
	workloads, err := takeWorkloads(s, opts.Trace)
	if err != nil {
		return nil, err
	}
	placeholders, err := takePlaceholders(s, opts.Placeholders, workloads)
	if err != nil {
		return nil, err
	}
	r := &runner{opts: opts, snapshot: s, workloads: workloads, given: takeDemand(s)}
	if opts.Target > 0 && len(workloads) > 1 {
		r.leaveOutOfTarget()
	}
	report := &Report{Start: opts.Trace.Start, End: opts.Trace.End, WarmUpSeconds: opts.WarmUp.Seconds()}
	for _, w := range workloads {
		report.Workloads = append(report.Workloads, manifest.KeyOf(w.object).String())
	}
	// Every scenario is built before any runs, so that bad input is refused at once.
	var scenarios []*scenario
	for _, policy := range r.policies(placeholders) {
		w, err := r.newScenario(ctx, policy)
		if err != nil {
			return nil, err
		}
		scenarios, report.Results = append(scenarios, w), append(report.Results, w.result)
	}
	for _, g := range scenarios[0].Input.Groups {
		priced := scenarios[0].Fleets.Describe(g).Priced
		report.Groups = append(report.Groups, Group{string(g.ID), g.BootTime.Seconds(), whatif.Money(g.Price), priced})
	}
	var attempts []attempt
	if opts.Target > 0 {
		attempts = r.attempts(scenarios[0].Input.Groups)
	}
	found, err := r.runAll(ctx, scenarios, attempts)
	if err != nil || opts.Target == 0 {
		return report, err
	}
	for _, result := range found {
		if result != nil && !slices.ContainsFunc(report.Results, func(other *Result) bool { return other.swept && other.Policy == result.Policy }) {
			report.Results = append(report.Results, result)
		}
	}
	return report, report.judge(opts.Target, len(placeholders) > 0 || slices.ContainsFunc(r.given, isBuffer))
}

// runAll runs the scenarios, and returns what each attempt found.
func (r *runner) runAll(ctx context.Context, scenarios []*scenario, attempts []attempt) (found []*Result, err error) {
	var jobs []func(ctx context.Context, progress func(float64)) error
	found = make([]*Result, len(attempts))
	for i, attempt := range attempts {
		jobs = append(jobs, func(ctx context.Context, progress func(float64)) (err error) {
			found[i], err = attempt(ctx, progress)
			return err
		})
	}
	for _, w := range scenarios {
		jobs = append(jobs, w.run)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, job := range jobs {
		group.Go(func() error { return job(ctx, func(done float64) { r.opts.Progress(i, len(jobs), done) }) })
	}
	err = group.Wait()
	return found, err
}

func (r *runner) newScenario(ctx context.Context, policy Policy) (*scenario, error) {
	r.objects.Lock()
	defer r.objects.Unlock()
	fork := r.snapshot.Fork()
	if err := policy.Add(fork.Objects); err != nil {
		return nil, err
	}
	addNamedBuffers(fork.Objects, r.given)
	if policy.fromFiles {
		var err error
		if policy.placeholders, err = r.completePolicy(fork); err != nil {
			return nil, err
		}
	}
	workloads := slices.Concat(r.workloads, policy.placeholders)
	fork.Now = r.opts.Trace.Start.Add(policy.skipped)
	for i := range workloads {
		workloads[i] = workloads[i].from(fork.Now)
	}
	w, err := newScenario(ctx, fork, workloads, r.opts)
	if err != nil {
		return nil, err
	}
	w.reading = r.objects.RLocker()
	w.result.Policy, w.result.swept, w.result.made = policy.Name, policy.swept, policy.made
	return w, nil
}

// completePolicy gives the workloads of a policy's files their pods, and returns its pause pods.
func (r *runner) completePolicy(fork *whatif.Snapshot) ([]traced, error) {
	for _, w := range r.workloads {
		if obj := fork.Objects.Get(manifest.KeyOf(w.object)); obj != w.object {
			fork.Warn(fork.Objects.Describe(obj) + " is ignored: every policy replays the traced workloads as given with -f")
			fork.Objects.Add(w.object)
		}
	}
	for _, w := range fork.Workloads() {
		if w.Object != r.snapshot.Objects.Get(manifest.KeyOf(w.Object)) {
			removePods(fork, w) // They are of the workload that the policy replaces.
		}
	}
	fork.Complete()
	for _, w := range fork.Workloads() {
		if slices.ContainsFunc(r.workloads, func(t traced) bool { return t.object == w.Object }) {
			removePods(fork, w)
		}
	}
	return takePlaceholders(fork, r.opts.Placeholders, r.workloads)
}

// takeWorkloads finds each series' workload and removes its pods, which the trace now decides.
func takeWorkloads(s *whatif.Snapshot, t *Trace) (found []traced, err error) {
	all := s.Workloads()
	for _, series := range t.Series {
		w, err := match(s.Objects, all, series.Workload)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(found, func(other traced) bool { return other.object == w.Object }) {
			return nil, fmt.Errorf("the trace names %s in two ways, one of them %q", manifest.KeyOf(w.Object), series.Workload)
		}
		if first := series.Samples[0]; first.At.After(t.Start) && first.Replicas > 0 && first.Runs == 0 {
			s.Warn(fmt.Sprintf("%s has no sample until %s, so it grows from 0 to %d then. If it ran before, give it a sample at the start",
				manifest.KeyOf(w.Object), first.At.Format(time.RFC3339), first.Replicas))
		}
		if _, job := w.Object.(*batchv1.Job); !job && series.Samples[0].Runs > 0 {
			return nil, fmt.Errorf("the trace gives %s a duration, which only a Job can have", manifest.KeyOf(w.Object))
		}
		replica, err := s.Replica(w)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Objects.Describe(w.Object), err)
		}
		// No claims are made for the trace's pods.
		replica.Spec.ResourceClaims = nil
		replica.Spec.Volumes = lists.Filter(replica.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim == nil && v.Ephemeral == nil })
		removePods(s, w)
		found = append(found, traced{object: w.Object, replica: replica, samples: series.Samples})
	}
	return found, nil
}

// match takes "name", "namespace/name", "kind/name" or "kind/namespace/name", of a workload or its HPA.
func match(objects *manifest.Objects, all []*whatif.Workload, name string) (*whatif.Workload, error) {
	names := func(obj client.Object) bool {
		k := manifest.KeyOf(obj)
		return slices.ContainsFunc([]string{"", k.Name, k.Namespace + "/" + k.Name, k.Kind + "/" + k.Name, k.Kind + "/" + k.Namespace + "/" + k.Name},
			func(spelling string) bool { return strings.EqualFold(spelling, name) })
	}
	matches := slices.DeleteFunc(slices.Clone(all), func(w *whatif.Workload) bool { return !names(w.Object) })
	for _, hpa := range manifest.All[*autoscalingv2.HorizontalPodAutoscaler](objects) {
		if len(matches) > 0 || !names(hpa) {
			continue
		}
		for _, w := range all {
			if k, target := manifest.KeyOf(w.Object), hpa.Spec.ScaleTargetRef; k.Namespace == hpa.Namespace && k.Kind == target.Kind && k.Name == target.Name {
				matches = append(matches, w)
			}
		}
	}
	list := func(workloads []*whatif.Workload) string {
		var keys []string
		for _, w := range workloads {
			keys = append(keys, manifest.KeyOf(w.Object).String())
		}
		return cmp.Or(text.Some(keys, 5), "none")
	}
	switch {
	case len(matches) == 0:
		return nil, fmt.Errorf("the trace's workload %q is not in the files, which have: %s", name, list(all))
	case len(matches) > 1 && name == "":
		return nil, fmt.Errorf(`the trace names no workload, and the files have %s: add a column or label "workload"`, list(matches))
	case len(matches) > 1:
		return nil, fmt.Errorf("the trace's workload %q could be %s: name it as namespace/name or kind/namespace/name", name, list(matches))
	}
	return matches[0], nil
}

func setBootTimes(groups []*nodegroup.Group, given map[string]time.Duration) error {
	var names []string
	for _, g := range groups {
		g.BootTime = cmp.Or(given[string(g.ID)], given[g.Ref.Name], given[""], g.BootTime, defaultBootTime)
		names = append(names, g.Ref.Name)
	}
	for name := range given {
		if name != "" && !slices.ContainsFunc(groups, func(g *nodegroup.Group) bool { return name == g.Ref.Name || name == string(g.ID) }) {
			return fmt.Errorf("a boot time is given for %q, but the groups are: %s", name, text.Some(names, 10))
		}
	}
	return nil
}
