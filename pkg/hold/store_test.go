package hold

import (
	"slices"
	"testing"
)

func TestStoreDeliversBeforeItCountsAsLoaded(t *testing.T) {
	store := NewStore()
	loaded := func() bool {
		select {
		case <-store.Loaded():
			return true
		default:
			return false
		}
	}
	var early, late []string
	store.Subscribe(func(s *Snapshot) {
		if len(early) == 0 && loaded() {
			t.Error("the store counted as loaded before a subscriber had the first snapshot")
		}
		early = append(early, s.Holds[0].Node)
	})
	store.Publish(Snapshot{Holds: []Hold{{Node: "a"}}})
	store.Publish(Snapshot{Holds: []Hold{{Node: "b"}}})
	store.Subscribe(func(s *Snapshot) { late = append(late, s.Holds[0].Node) })
	store.Publish(Snapshot{Holds: []Hold{{Node: "c"}}})

	if !loaded() {
		t.Error("the store is not loaded after a publication")
	}
	if !slices.Equal(early, []string{"a", "b", "c"}) || !slices.Equal(late, []string{"b", "c"}) {
		t.Errorf("subscribers saw %v and %v, want [a b c] and [b c]", early, late)
	}
}
