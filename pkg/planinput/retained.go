package planinput

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"headroom.dev/headroom/pkg/config"
)

const (
	// RetainedName is the ConfigMap that holds Retained, under RetainedKey.
	RetainedName = "headroom-last-limits"
	RetainedKey  = "limits.json"

	headroomKind = "HeadroomConfig"
	stockKind    = "ClusterAutoscaler"
)

// Retained keeps the deletion of one configuration object from lifting the limits that it set, while
// the other keeps Headroom acting.
type Retained struct {
	// Present are the kinds whose object existed.
	Present []string `json:"present,omitempty"`
	// Limits, DryRun and Paused were in force.
	Limits config.Limits `json:"limits,omitzero"`
	DryRun bool          `json:"dryRun,omitempty"`
	Paused bool          `json:"paused,omitempty"`
	// Missing is the kind that the limits came from, once its object is gone.
	Missing string `json:"missing,omitempty"`
	// Without is what the remaining object said at that time. Changing that ends the retention.
	Without config.Limits `json:"without,omitzero"`
	// Discovery is the scheduler's --node-group-auto-discovery, for the command line to plan with.
	Discovery []string `json:"discovery,omitempty"`
}

// ReadRetained returns nothing retained along with any error.
func ReadRetained(stored *corev1.ConfigMap) (m Retained, err error) {
	if err := json.Unmarshal([]byte(stored.Data[RetainedKey]), &m); err != nil {
		return Retained{}, err
	}
	return m, nil
}

// Restrains reports whether it has limits, a dry run or a pause from an object that is gone.
func (m Retained) Restrains() bool {
	return m.Missing != "" || (m.DryRun || m.Paused) && !slices.Contains(m.Present, headroomKind)
}

// Merge returns the settings in force, what to retain from now on, and what is wrong with the sources.
func (m Retained) Merge(sources config.Sources) (config.Settings, Retained, []config.Problem) {
	if sources.Previous == nil && len(m.Present) > 0 {
		sources.Previous = &config.Settings{Limits: m.Limits}
	}
	settings, problems := config.Merge(sources)
	var present []string
	if sources.Config != nil {
		present = append(present, headroomKind)
	}
	if sources.Stock != nil {
		present = append(present, stockKind)
	}
	next := m.advance(present, &settings)
	return settings, next, problems
}

// advance returns what to retain for the objects now present, and puts the retained limits into settings.
func (m Retained) advance(present []string, settings *config.Settings) Retained {
	if len(present) == 0 {
		return Retained{} // Nothing is resized, and a new object is a fresh start.
	}
	next := Retained{Present: present}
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
	// Only a HeadroomConfig can end a dry run or a pause. Deleting one must not start Headroom acting.
	if !slices.Contains(present, headroomKind) {
		settings.DryRun, settings.Paused = m.DryRun, m.Paused
	}
	next.Limits, next.DryRun, next.Paused = settings.Limits, settings.DryRun, settings.Paused
	return next
}
