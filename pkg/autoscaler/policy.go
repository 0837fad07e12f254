package autoscaler

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/component-base/logs"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/report"
	"headroom.dev/headroom/pkg/autoscaler/store"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/planinput"
)

const (

	// ReasonRetained is given while the limits of a deleted configuration object are in force.
	ReasonRetained = "LimitsRetained"
)

// settingsSource is the configuration in force. It belongs to the planning goroutine.
type settingsSource struct {
	// Settings are current as of the last Refresh.
	Settings config.Settings
	// Discovery are the filters on Cluster API groups, which are stored with the limits.
	Discovery []string

	client    client.Client
	writer    *store.Writer
	namespace string
	sources   config.Sources
	stale     bool
	problems  []config.Problem
	memory    planinput.Retained
	// target and seedProblem are what the last pass found of the waitTarget.
	target      targetStatus
	seedProblem []config.Problem
	// flagVerbosity is the command line's, to go back to.
	flagVerbosity int32
}

func currentVerbosity() (level int32) {
	for level < 10 && klog.V(klog.Level(level+1)).Enabled() {
		level++
	}
	return level
}

// Load reads what the last leader remembered.
func (p *settingsSource) Load(ctx context.Context) (err error) {
	p.stale = true
	var stored corev1.ConfigMap
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: p.namespace, Name: planinput.RetainedName}, &stored); err != nil {
		return client.IgnoreNotFound(err)
	}
	if p.memory, err = planinput.ReadRetained(&stored); err != nil {
		klog.FromContext(ctx).Error(err, "Ignoring the stored limits", "configMap", klog.KObj(&stored))
	}
	return nil
}

// Observe takes in a change, and reports whether it was to a configuration object.
func (p *settingsSource) Observe(object client.Object, deleted bool) bool {
	switch object := object.(type) {
	case *v1alpha1.HeadroomConfig:
		p.sources.Config = unlessDeleted(object, deleted)
	case *corev1.ConfigMap:
		p.sources.Priorities = unlessDeleted(object, deleted)
	case *unstructured.Unstructured:
		if object.GroupVersionKind() != config.StockKind {
			return false
		}
		p.sources.Stock = unlessDeleted(object, deleted)
	default:
		return false
	}
	p.stale = true
	return true
}

func unlessDeleted[T any](object *T, deleted bool) *T {
	if deleted {
		return nil
	}
	return object
}

// Configured reports whether either configuration object exists.
func (p *settingsSource) Configured() bool { return p.sources.Config != nil || p.sources.Stock != nil }

// Refresh brings Settings up to date. It must wait until every object has been observed.
func (p *settingsSource) Refresh() {
	if !p.stale {
		return
	}
	p.stale = false
	var next planinput.Retained
	p.Settings, next, p.problems = p.memory.Merge(p.sources)
	if next.Discovery = p.Discovery; !reflect.DeepEqual(next, p.memory) {
		p.memory = next
		store.PutJSON(p.writer, p.client, client.ObjectKey{Namespace: p.namespace, Name: planinput.RetainedName}, planinput.RetainedKey, next)
	}
	p.sources.Previous = new(p.Settings)
	if p.verbosity() != currentVerbosity() {
		_, _ = logs.GlogSetter(strconv.Itoa(int(p.verbosity()))) // It refuses only what is not a number.
	}
}

// Preview sets Settings from the objects seen so far, and takes none that is missing for deleted.
func (p *settingsSource) Preview() {
	p.Settings, _, p.problems = p.memory.Merge(p.sources)
	p.stale = true
}

func (p *settingsSource) verbosity() int32 {
	if p.Settings.LogVerbosity != nil {
		return *p.Settings.LogVerbosity
	}
	return p.flagVerbosity
}

// Report says on the configuration objects what is wrong with them, and whether Headroom is acting.
func (p *settingsSource) Report(standing *report.Warnings, active metav1.Condition) {
	valid := metav1.Condition{Type: v1alpha1.ConfigValid, Status: metav1.ConditionTrue, Reason: "Valid"}
	var messages []string
	for _, problem := range slices.Concat(p.problems, p.seedProblem) {
		standing.Tell(problem.Object, corev1.EventTypeWarning, problem.Reason, problem.Error())
		messages = append(messages, problem.Error())
		if problem.Reason != config.ReasonUnsupported {
			valid.Status, valid.Reason = metav1.ConditionFalse, problem.Reason
		}
	}
	if missing := p.memory.Missing; missing != "" {
		message := fmt.Sprintf("%s/default was deleted; its limits stay in force until it is created again or resourceLimits is changed", missing)
		if p.sources.Config != nil {
			standing.Tell(p.sources.Config, corev1.EventTypeWarning, ReasonRetained, message)
		} else if p.sources.Stock != nil { // Neither is there if it cannot be listed.
			standing.Tell(p.sources.Stock, corev1.EventTypeWarning, ReasonRetained, message)
		}
		messages = slices.Insert(messages, 0, message)
		if valid.Status == metav1.ConditionTrue {
			valid.Reason = ReasonRetained
		}
	}
	valid.Message = record.Clip(strings.Join(messages, "; "))
	if p.Settings.Paused && active.Status == metav1.ConditionTrue {
		active.Status, active.Reason, active.Message = metav1.ConditionFalse, "Paused", "spec.paused is set; "+active.Message
	}
	if object := p.sources.Config; object != nil {
		p.setConditions(object, valid, active)
	}
}

func (p *settingsSource) setConditions(object *v1alpha1.HeadroomConfig, conditions ...metav1.Condition) {
	status := new(object.Status)
	status.ObservedGeneration, status.WaitTarget, status.Conditions = object.Generation, p.target.status, slices.Clone(status.Conditions)
	if met := p.target.met; met != nil {
		conditions = append(conditions, *met)
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionTargetMet)
	}
	for _, condition := range conditions {
		condition.ObservedGeneration = object.Generation
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	if !sameStatus(*status, object.Status) {
		p.writer.Put("HeadroomConfig", func(ctx context.Context) error {
			return client.IgnoreNotFound(store.ReplaceStatus(ctx, p.client, object.DeepCopy(), status))
		})
	}
}
