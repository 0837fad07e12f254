package planinput

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/demand"
	"headroom.dev/headroom/pkg/demand/forecast"
)

const (
	// historyVersion is stored by users, so every later version must read this one.
	historyVersion = 1
	// mostHistoryBytes is far above what mostModels come to before they are compressed.
	mostHistoryBytes = 4 << 20
)

// history is all that the cluster's waitTarget has learned.
type history struct {
	Version  int               `json:"version"`
	At       time.Time         `json:"at"`
	Feedback forecast.Feedback `json:"feedback"`
	Pools    []*pool           `json:"pools"`
}

func (h *history) models() (count int) {
	for _, p := range h.Pools {
		count += p.Models()
	}
	return count
}

// pool returns nil if there is none with the key.
func (h *history) pool(key string) *pool {
	if i := slices.IndexFunc(h.Pools, func(p *pool) bool { return p.key == key }); i >= 0 {
		return h.Pools[i]
	}
	return nil
}

// History returns what was learned, which can be the seed of a waitTarget.
func (w *WaitTarget) History() []byte {
	w.history.Version, w.history.At = historyVersion, w.now.UTC().Truncate(time.Second)
	var data bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&data, gzip.BestSpeed) // It refuses only an unknown level.
	utilruntime.Must(errors.Join(json.NewEncoder(zipper).Encode(&w.history), zipper.Close()))
	return data.Bytes()
}

var errHistory = errors.New("it is damaged, is that of a BufferPolicy, or is from a later version of Headroom")

func readHistory(data []byte) (h history, err error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(reader, mostHistoryBytes))
	}
	unsound := func(p *pool) bool {
		return p == nil || !p.Valid() || !p.Namespaces.Valid() || !p.storable() || p.Machine != nil && (p.Machine.Price < leastPrice || p.Machine.Smallest < 0)
	}
	if err != nil || json.Unmarshal(data, &h) != nil || h.Version != historyVersion || !h.Feedback.Valid() ||
		len(h.Pools) > mostPools || slices.ContainsFunc(h.Pools, unsound) || h.models() > mostModels {
		return history{}, errHistory
	}
	keys := map[string]bool{}
	for _, p := range h.Pools {
		if p.key = p.fingerprint(); keys[p.key] {
			return history{}, errHistory
		}
		keys[p.key] = true
	}
	return h, nil
}

// restore continues from a stored status, and returns the time that it is of. One that cannot be read is a fresh start.
func (w *WaitTarget) restore() time.Time {
	w.record.CountedUntil = metav1.NewTime(w.now.Truncate(time.Second))
	if w.Object == nil || w.Object.Status.WaitTarget == nil {
		return time.Time{}
	}
	stored := w.Object.Status.WaitTarget.DeepCopy()
	if h, err := readHistory(stored.History); err == nil {
		w.history, w.record = h, v1alpha1.WaitTargetStatus{Days: stored.Days, CountedUntil: stored.CountedUntil, Limit: stored.Limit, Seed: stored.Seed}
	}
	return w.history.At
}

// plantSeed starts afresh from a seed, unless the history came from that one.
func (w *WaitTarget) plantSeed(settings *config.WaitTarget) {
	if w.seedError = nil; len(settings.Seed) == 0 {
		return
	}
	digest := demand.Fingerprint(settings.Seed)
	if digest == w.record.Seed {
		return
	}
	var h history
	if h, w.seedError = readHistory(settings.Seed); w.seedError == nil {
		w.history, w.record = h, v1alpha1.WaitTargetStatus{Seed: digest, CountedUntil: metav1.NewTime(w.now.Truncate(time.Second))}
		w.changed = true
	}
}

// SeedError says why the seed in the settings is not used, if it is not.
func (w *WaitTarget) SeedError() error { return w.seedError }
