package forecast

import (
	"cmp"
	"math"
	"slices"
)

// A batch of Jobs can be a week's allowed waits several times over, and come once in that week. Feedback cannot
// follow that: it has let the room go before the next. Nor can the trials, which favour whichever rule happened to
// ask for much at that minute. So the largest rises that no forecast saw are remembered, and may come at any time.

const (
	// mostSpikes are remembered, for spikeMinutes each.
	mostSpikes, spikeMinutes = 16, 14 * minutesPerDay
	// A spike that is freakRatio times the next is not expected again.
	freakRatio = 4
	// sameTime is by how many minutes the rises of two days may differ and still be one daily step.
	sameTime = 15
)

// Spike is a rise within one boot that was far beyond the forecast.
type Spike struct {
	// Minute is in Unix time, and Size in the units of the tier's model.
	Minute int64   `json:"minute"`
	Size   float64 `json:"size"`
	Pods   float64 `json:"pods"`
}

// noteSpike looks at the model's last minute, once that is over.
func (t *Tier) noteSpike(podsPerUnit float64, s Settings) {
	m, horizon := t.Model, s.horizon()
	t.Spikes = slices.DeleteFunc(t.Spikes, func(o Spike) bool { return o.Minute < m.minute-spikeMinutes || o.Minute > m.minute })
	var before, foreseen float64
	for ago := horizon; ago <= horizon+servingMinutes && ago < len(m.outlooks); ago++ {
		o := m.outlookOf(ago)
		before, foreseen = max(before, m.ago(ago)), max(foreseen, m.ago(ago)+max(o.rise, o.usual))
	}
	switch rise := m.ago(0) - before; {
	case rise <= 0 || len(m.outlooks) <= horizon:
	case foreseen-before >= rise/2:
		// A daily step was a spike only until it had been learned.
		t.Spikes = slices.DeleteFunc(t.Spikes, func(o Spike) bool {
			since := m.minute - o.Minute + sameTime
			return since >= minutesPerDay && since%minutesPerDay <= 2*sameTime && o.Size <= 2*rise
		})
	case m.ago(0)-foreseen >= surprise*max(m.outlookOf(horizon).error, m.typicalError):
		next := Spike{m.minute, rise, rise * podsPerUnit}
		if i := slices.IndexFunc(t.Spikes, func(o Spike) bool { return m.minute-o.Minute <= int64(horizon+servingMinutes) }); i < 0 {
			t.Spikes = append(t.Spikes, next)
		} else if rise >= t.Spikes[i].Size {
			t.Spikes[i] = next
		}
		slices.SortStableFunc(t.Spikes, func(a, b Spike) int { return cmp.Compare(b.Size, a.Size) })
		t.Spikes = t.Spikes[:min(len(t.Spikes), mostSpikes)]
	}
}

// reserve is the least room with which the spikes would have left no more than so many pods waiting.
// Those with up to twice as many, which a week could bear, are left to the feedback.
func (t *Tier) reserve(waits float64) (room float64) {
	spikes := t.Spikes
	if len(spikes) < 2 {
		return 0
	}
	if spikes[0].Size > freakRatio*spikes[1].Size {
		spikes = spikes[1:]
	}
	var pods, podsPerUnit float64
	for _, o := range spikes {
		if o.Size > room && o.Pods > 2*waits {
			pods, podsPerUnit = pods+o.Pods, podsPerUnit+o.Pods/o.Size
			room = (pods - waits) / podsPerUnit
		}
	}
	return room
}

func (t *Tier) validSpikes() bool {
	return len(t.Spikes) <= mostSpikes && !slices.ContainsFunc(t.Spikes, func(o Spike) bool {
		return o.Size < 1 || o.Size > math.MaxInt32 || o.Pods < 0 || o.Pods > 1e15
	})
}
