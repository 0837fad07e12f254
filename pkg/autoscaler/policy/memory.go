package policy

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"headroom.dev/headroom/pkg/config"
)

const (
	headroomKind = "HeadroomConfig"
	stockKind    = "ClusterAutoscaler"
)

// memory keeps the deletion of one configuration object from lifting the limits that it set, while
// the other keeps Headroom acting.
type memory struct {
	// Present are the kinds whose object existed.
	Present []string `json:"present,omitempty"`
	// Limits and DryRun were in force.
	Limits config.Limits `json:"limits,omitzero"`
	DryRun bool          `json:"dryRun,omitempty"`
	// Missing is the kind that the limits came from, once its object is gone.
	Missing string `json:"missing,omitempty"`
	// Without is what the remaining object said at that time. Changing that ends the retention.
	Without config.Limits `json:"without,omitzero"`
}

// advance returns the memory for the objects now present, and puts what is retained into settings.
func (m memory) advance(present []string, settings *config.Settings) memory {
	if len(present) == 0 {
		return memory{} // Nothing is resized, and a new object is a fresh start.
	}
	next := memory{Present: present}
	switch {
	case len(m.Present) == 2 && len(present) == 1:
		if !equality.Semantic.DeepEqual(m.Limits, settings.Limits) {
			next.Missing, next.Without = m.Present[1-slices.Index(m.Present, present[0])], settings.Limits
		}
	case m.Missing != "" && slices.Equal(m.Present, present) && equality.Semantic.DeepEqual(m.Without, settings.Limits):
		next.Missing, next.Without = m.Missing, m.Without
	}
	if next.Missing != "" {
		settings.Limits = m.Limits
	}
	// Only a HeadroomConfig can end a dry run. Deleting one must not start Headroom acting.
	if !slices.Contains(present, headroomKind) {
		settings.DryRun = m.DryRun
	}
	next.Limits, next.DryRun = settings.Limits, settings.DryRun
	return next
}
