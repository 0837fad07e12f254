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

type fleetZone struct{ fleet, zone string }

func fleetZoneOf(g *trial.Group) fleetZone {
	return fleetZone{g.Expected.Object.Labels[v1alpha1.FleetLabel], zoneOf(g)}
}

// failingZones returns those in which a fleet fails to deliver nodes that the batches could use.
func (s Buyer) failingZones(batches []*trial.Batch) (failing []fleetZone) {
	failures := map[fleetZone]int{}
	for _, g := range s.Groups {
		weight := failureWeight(g)
		if weight == 0 || !slices.ContainsFunc(batches, func(b *trial.Batch) bool { return s.Room(b, g.Expected) > 0 }) {
			continue
		}
		if failures[fleetZoneOf(g)] += weight; failures[fleetZoneOf(g)] >= zoneFailures {
			failing = append(failing, fleetZoneOf(g))
		}
	}
	return failing
}

// buyElsewhere buys outside those zones for the batches that the same fleet can serve there, and so at a like price.
func (s Buyer) buyElsewhere(batches []*trial.Batch, failing []fleetZone) {
	sound := lists.Filter(s.Growable(), func(g *trial.Group) bool {
		return !slices.ContainsFunc(failing, func(f fleetZone) bool { return f.zone == zoneOf(g) })
	})
	like := lists.Filter(sound, func(g *trial.Group) bool {
		return slices.ContainsFunc(failing, func(f fleetZone) bool { return f.fleet == fleetZoneOf(g).fleet })
	})
	if len(like) == 0 {
		return
	}
	s.OnlyGrow = sound
	s.Buy(lists.Filter(batches, func(b *trial.Batch) bool {
		return slices.ContainsFunc(like, func(g *trial.Group) bool { return s.Room(b, g.Expected) > 0 })
	}))
	s.OnlyGrow = nil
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
