package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"headroom.dev/headroom/pkg/cli/migrate"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/offline/replay"
)

// readTarget reads the flags of replay that say what to aim for, and over which part of the trace.
func (f replayFlags) readTarget(opts *replay.Options) error {
	if f.warmUp != "" {
		var err error
		if opts.WarmUp, err = parseSpan("--warm-up", f.warmUp); err != nil {
			return err
		}
	}
	if f.target == "" {
		if f.savePolicy != "" {
			return errors.New("--save-policy needs --target")
		}
		return nil
	}
	var err error
	percent := strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(f.target), "%"))
	if opts.Target, err = config.ParsePercent(intstr.FromString(percent)); err != nil {
		return fmt.Errorf("--target: %q is not a percentage from 1%% to 99.999%%", f.target)
	}
	if f.zone != "UTC" && f.zone != "Local" {
		opts.TimeZone = f.zone
	}
	return nil
}

func (a *app) savePolicy(f replayFlags, report *replay.Report) error {
	if f.savePolicy == "" {
		return nil
	}
	if err := os.WriteFile(f.savePolicy, []byte(report.Target.Seeded), 0o644); err != nil {
		return err
	}
	a.say("The seeded waitTarget policy is in " + f.savePolicy)
	for _, warning := range report.Target.Warnings {
		a.warn(f.savePolicy + ": " + warning)
	}
	return nil
}

// placeholders finds the same pause pods as migrate does.
func (a *app) placeholders(objects *manifest.Objects) (found []replay.Placeholder) {
	configMaps := func(namespace, name string) (*corev1.ConfigMap, error) {
		return manifest.Named[*corev1.ConfigMap](objects, namespace, name), nil
	}
	for _, m := range migrate.Find(objects, configMaps) {
		p := replay.Placeholder{Deployment: m.From, Replicas: m.Replicas(objects, configMaps)}
		if p.Replicas == nil && (m.Policy != nil || len(m.Obsolete) > 1) {
			a.warn(objects.Describe(m.From) + " is replayed at its present size: only a cluster-proportional-autoscaler with readable settings is simulated")
		}
		found = append(found, p)
	}
	return found
}

// parseSpan reads a length of time, which may be in days.
func parseSpan(flag, value string) (time.Duration, error) {
	if withDays, err := model.ParseDuration(value); err == nil {
		return time.Duration(withDays), nil
	}
	span, err := time.ParseDuration(value)
	if err != nil || span < 0 {
		return 0, fmt.Errorf("%s: %q is not a time such as 7d or 12h", flag, value)
	}
	return span, nil
}
