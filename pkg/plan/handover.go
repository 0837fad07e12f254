package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// mostHandedOver keeps a Handover to half of what a ConfigMap holds.
const mostHandedOver = 4000

// Handover is the part of Memory that spares pods evictions, and that therefore has to outlast a leader. It is stored.
type Handover struct {
	// Changing is true if pods kept coming and going.
	Changing bool `json:"changing,omitempty"`
	// Moved has the latest of Moves.Moved.
	Moved map[types.UID]Moved `json:"moved,omitempty"`
}

// Handover returns what the next leader is to know.
func (m *Memory) Handover(now time.Time) Handover {
	h, moved := Handover{Changing: now.Before(m.Turnover.Until)}, m.Moves.Moved
	uids := slices.Collect(maps.Keys(moved))
	if len(uids) > mostHandedOver {
		slices.SortFunc(uids, func(a, b types.UID) int { return cmp.Or(moved[b].Last.Compare(moved[a].Last), cmp.Compare(a, b)) })
	}
	for _, uid := range uids[:min(len(uids), mostHandedOver)] {
		if h.Moved == nil {
			h.Moved = map[types.UID]Moved{}
		}
		h.Moved[uid] = moved[uid]
	}
	return h
}

// Memory returns what a leader's first pass starts from. The first sample of the load prolongs a turnover that is under way.
func (h Handover) Memory(now time.Time) Memory {
	m := Memory{Moves: Moves{Moved: h.Moved}}
	if h.Changing {
		m.Turnover.Until = now.Add(time.Second)
	}
	return m
}
