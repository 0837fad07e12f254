package nodegroup

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
)

const optionsName = "autoscaling-options-"

// overrides are the options that a group's annotations set.
type overrides struct {
	threshold, gpuThreshold               *float64
	unneeded, unready, provision, startup *time.Duration
	// noScaleDown is set by a bad scale-down option: the global value may be the hastier one.
	noScaleDown *Block
}

func (o overrides) over(base config.GroupOptions) config.GroupOptions {
	return config.GroupOptions{
		UtilizationThreshold:    ptr.Deref(o.threshold, base.UtilizationThreshold),
		GPUUtilizationThreshold: ptr.Deref(o.gpuThreshold, base.GPUUtilizationThreshold),
		UnneededTime:            ptr.Deref(o.unneeded, base.UnneededTime),
		UnreadyTime:             ptr.Deref(o.unready, base.UnreadyTime),
		MaxProvisionTime:        ptr.Deref(o.provision, base.MaxProvisionTime),
	}
}

func (p *Pool) readOptions() {
	o, prefix := &p.annotated.options, p.ownKey(optionsName)
	for _, key := range slices.Sorted(maps.Keys(p.Object.GetAnnotations())) {
		name, isOption := strings.CutPrefix(key, prefix)
		if !isOption {
			continue
		}
		name, text := strings.ToLower(name), strings.ToLower(p.annotation(key))
		var err error
		switch name {
		case "scaledownutilizationthreshold":
			o.threshold, err = parseThreshold(text)
		case "scaledowngpuutilizationthreshold":
			o.gpuThreshold, err = parseThreshold(text)
		case "scaledownunneededtime":
			o.unneeded, err = parseTime(text, config.ParseDuration)
		case "scaledownunreadytime":
			o.unready, err = parseTime(text, config.ParseDuration)
		case "maxnodeprovisiontime":
			o.provision, err = parseTime(text, config.ParseTimeout)
		case "maxnodestartuptime":
			o.startup, err = parseTime(text, config.ParseTimeout)
		default:
			p.Report(ReasonUnsupportedAnnotation, "annotation %s is unknown and has no effect", key)
		}
		switch {
		case err == nil:
		case strings.HasPrefix(name, "scaledown"):
			message := p.invalid(key, text, fmt.Errorf("%w, so the group keeps its nodes", err))
			o.noScaleDown = &Block{Reason: ReasonInvalidAnnotation, Message: message}
		default:
			p.invalid(key, text, fmt.Errorf("%w, so maxNodeProvisionTime applies", err))
		}
	}
}

func parseThreshold(text string) (*float64, error) {
	if v, err := strconv.ParseFloat(text, 64); err == nil && v >= 0 && v <= 1 {
		return &v, nil
	}
	return nil, errors.New("is not a number from 0 to 1")
}

func parseTime(text string, parse func(v1alpha1.Duration) (time.Duration, error)) (*time.Duration, error) {
	if d, err := parse(v1alpha1.Duration(text)); err == nil {
		return &d, nil
	}
	return nil, errors.New("is not a duration such as 90s or 1h30m")
}
