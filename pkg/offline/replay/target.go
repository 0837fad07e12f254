package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
)

const (
	// firstBuffer and firstPool are the sizes at which searches begin, and mostPercent is the largest percentage that one tries.
	firstBuffer, firstPool, mostPercent = 16, 4, 6400
	// settlingTime is all of the warm-up that a search plays until it has found its size, as what it tries learns nothing.
	settlingTime = 6 * time.Hour
)

// errMissed ends a run in which more pods have already waited than the target allows in the whole trace.
var errMissed = errors.New("the target is missed")

// Target is the answer to Options.Target.
type Target struct {
	Percent float64 `json:"percent"`
	// Cheapest is the cheapest of the policies that meet the target. It is empty if none does.
	Cheapest string `json:"cheapest,omitempty"`
	// Manifest is the YAML of that policy. It is empty for no buffer, and for one that came from files.
	Manifest string `json:"manifest,omitempty"`
	// Seeded is the YAML of a waitTarget with what it learned from the trace: a single workload's own, or else the cluster's.
	Seeded string `json:"-"`
	// Warnings are what to know before applying that.
	Warnings []string `json:"-"`
}

// allowedWaits is how many of so many pods may wait.
func allowedWaits(percent float64, pods int) int {
	return int((100-percent)*float64(pods)/100 + 1e-9)
}

// attempt is one job of finding what meets the target. It returns nil if nothing of its kind does.
type attempt func(ctx context.Context, progress func(done float64)) (*Result, error)

// attempts are in the order of the table. Buffers add up from workload to workload where a pool does
// not, so they are tried only for a single one.
func (r *runner) attempts(groups []*nodegroup.Group) (all []attempt) {
	if len(r.workloads) == 1 {
		all = append(all,
			r.smallest(firstBuffer, int(r.workloads[0].peak()), func(n int) Policy { return sweepPolicy(r.workloads, intstr.FromInt(n)) }),
			r.smallest(firstBuffer, mostPercent, func(n int) Policy { return sweepPolicy(r.workloads, intstr.FromString(fmt.Sprint(n, "%"))) }),
			r.ownWaitTarget)
	}
	for _, pool := range r.pausePools(groups) {
		all = append(all, r.smallest(firstPool, pool.most, pool.policy))
	}
	return append(all, r.clusterWaitTarget)
}

// smallest finds the smallest size up to most that meets the target, taking a larger one never to do worse.
func (r *runner) smallest(first, most int, sized func(int) Policy) attempt {
	const usualRuns = 10
	return func(ctx context.Context, progress func(float64)) (best *Result, err error) {
		runs := 0
		// try returns nil for a size that misses the target.
		try := func(n int, skipped time.Duration) (*Result, error) {
			policy := sized(n)
			policy.skipped = skipped
			w, err := r.newScenario(ctx, policy)
			if err != nil {
				return nil, err
			}
			w.mostWaits = allowedWaits(r.opts.Target, r.measuredPods())
			err = w.run(ctx, func(done float64) { progress(min((float64(runs)+done)/usualRuns, 0.99)) })
			if runs++; errors.Is(err, errMissed) {
				return nil, nil
			}
			return w.result, err
		}
		defer progress(1)
		missed, met, skipped := 0, most+1, max(r.opts.WarmUp-settlingTime, 0)
		for n := min(first, most); missed+1 < met; {
			switch result, err := try(n, skipped); {
			case err != nil:
				return nil, err
			case result == nil:
				missed = n
			default:
				met, best = n, result
			}
			if n = (missed + met) / 2; best == nil {
				n = min(2*missed, most)
			}
		}
		// A cluster that began later has other nodes, so its bill could not be compared with the others'.
		for ; skipped > 0 && met <= most; met++ {
			if best, err = try(met, 0); best != nil || err != nil {
				break
			}
		}
		return best, err
	}
}

// from returns the workload as if the trace began at some time.
func (t traced) from(start time.Time) traced {
	first, _ := slices.BinarySearchFunc(t.samples, start, func(s Sample, at time.Time) int { return s.At.Compare(at) })
	var before []Sample
	for i, sample := range t.samples[:first] {
		if left := sample.At.Add(sample.Runs).Sub(start); left > 0 {
			sample.Runs = left
		} else if sample.Runs > 0 || i < first-1 {
			continue
		}
		before = append(before, sample)
	}
	t.samples = append(before, t.samples[first:]...)
	return t
}

// measuredPods is the most pods that the trace creates after the warm-up.
func (r *runner) measuredPods() (pods int) {
	from := r.opts.Trace.Start.Add(r.opts.WarmUp)
	for _, w := range r.workloads {
		if w.mayWait {
			continue
		}
		before, revision := int32(0), ""
		for _, sample := range w.samples {
			if sample.Runs > 0 || sample.Revision != revision {
				before = 0
			}
			if sample.At.After(r.opts.Trace.Start) && !sample.At.Before(from) {
				pods += int(max(0, sample.Replicas-before))
			}
			before, revision = sample.Replicas, sample.Revision
		}
	}
	return pods
}

// peak is the workload's largest size. No larger buffer could save a pod a wait.
func (t traced) peak() (most int32) {
	for _, sample := range t.samples {
		most = max(most, sample.Replicas)
	}
	return max(most, 1)
}

// judge marks the results that meet the target, and picks the cheapest. keepsRoom is true if the files have buffers or pause pods.
func (r *Report) judge(percent float64, keepsRoom bool) (err error) {
	r.Target = &Target{Percent: percent}
	var cheapest, learner *Result
	for _, result := range r.Results {
		met := result.meets(percent)
		if result.Met = &met; met && (cheapest == nil || result.Cost < cheapest.Cost) {
			cheapest = result
		}
		if learner == nil && result.seeded != nil {
			learner = result
		}
	}
	if cheapest != nil {
		r.Target.Cheapest = cheapest.Policy
		if r.Target.Manifest, err = yamlOf(cheapest.made); err != nil {
			return err
		}
	}
	warn := func(applies bool, format string, args ...any) {
		if applies {
			r.Target.Warnings = append(r.Target.Warnings, fmt.Sprintf(format, args...))
		}
	}
	warn(!*learner.Met, "it missed the target in this replay, where %d of %d pods waited", learner.Waited, learner.Pods)
	warn(learner.uncapped, "its maxCostPercent is %d, since the default kept too little room. Lower it to what you are willing to pay", config.MostCostPercent)
	warn(keepsRoom, "it was replayed without the buffers and pause pods in your files. Delete them once it is applied, or they add to the bill")
	r.Target.Seeded, err = yamlOf(learner.seeded)
	return err
}

func (r *Result) meets(percent float64) bool { return r.Waited <= allowedWaits(percent, r.Pods) }

func yamlOf(objects []client.Object) (string, error) {
	var documents []string
	for _, obj := range objects {
		obj = obj.DeepCopyObject().(client.Object)
		obj.SetUID("")
		obj.SetCreationTimestamp(metav1.Time{})
		data, err := yaml.Marshal(obj)
		if err != nil {
			return "", err
		}
		documents = append(documents, string(data))
	}
	return strings.Join(documents, "---\n"), nil
}

// Verdict says in a sentence what meets the target.
func (t *Target) Verdict() string {
	if t.Cheapest == "" {
		return fmt.Sprintf("Nothing meets the target of %v%%. Check that the groups may grow far enough.", t.Percent)
	}
	return fmt.Sprintf("The cheapest way to meet the target of %v%% is %s.", t.Percent, t.Cheapest)
}
