package scaleup

import (
	"slices"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/planner/trial"
)

// A fleet has another type for each one that fails. If the fault is its zone's, as in an outage or with a full
// subnet, pods would wait for all of them in turn. Those that prefer a spread would even seek that zone out.

// zoneFailures is how many of a fleet's groups in one zone must be backed off for the zone to be blamed.
const zoneFailures = 3

// buyInSoundZones buys for the pods that can do without the zones in which a fleet is failing.
func (s Buyer) buyInSoundZones(batches []*trial.Batch, sameTier func(a, b *trial.Batch) bool) {
	type fleetZone struct{ fleet, zone string }
	of := func(g *trial.Group) fleetZone {
		return fleetZone{g.Expected.Object.Labels[v1alpha1.FleetLabel], zoneOf(g)}
	}
	failures := map[fleetZone]int{}
	for _, g := range s.Groups {
		if weight := failureWeight(g); weight > 0 && slices.ContainsFunc(batches, func(b *trial.Batch) bool { return b.Short() && s.Room(b, g.Expected) > 0 }) {
			failures[of(g)] += weight
		}
	}
	if len(failures) == 0 {
		return
	}
	growable := s.Growable()
	failing := func(g *trial.Group) bool { return failures[of(g)] >= zoneFailures }
	sound := lists.Filter(growable, func(g *trial.Group) bool {
		// Only the same fleet is sure to have as cheap a node elsewhere.
		return !failing(g) || !slices.ContainsFunc(growable, func(other *trial.Group) bool { return of(other).fleet == of(g).fleet && !failing(other) })
	})
	if len(sound) < len(growable) {
		defer func(before []*trial.Group) { s.OnlyGrow = before }(s.OnlyGrow)
		s.OnlyGrow = sound
		s.BuyInOrder(batches, sameTier)
	}
}

// failureWeight is how much a group's backoff says against its zone. Spot types run out all the time, whereas a
// machine that never joins is seldom its type's fault, and the next would take as long to find out.
func failureWeight(g *trial.Group) int {
	switch {
	case g.NoScaleUp == nil || g.Expected == nil || g.Expected.Object.Labels[v1alpha1.FleetLabel] == "":
	case g.NoScaleUp.Reason == record.ReasonTimedOut:
		return zoneFailures
	case g.NoScaleUp.Reason == record.ReasonMachineFailed && g.Expected.Object.Labels[v1alpha1.CapacityTypeLabel] != string(v1alpha1.CapacitySpot):
		return 1
	}
	return 0
}
