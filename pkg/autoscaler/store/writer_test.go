package store

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type written struct {
	mu     sync.Mutex
	values []int
	down   bool
}

func (w *written) write(value int) Write {
	return func(context.Context) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.down {
			return errors.New("unavailable")
		}
		w.values = append(w.values, value)
		return nil
	}
}

func (w *written) setDown(down bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.down = down
}

func (w *written) expect(t *testing.T, want ...int) {
	t.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.values, want) {
		t.Fatalf("written %v, want %v", w.values, want)
	}
}

func TestWriterCoalesces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writer, got := NewWriter(), &written{}
		go writer.Run(t.Context())
		writer.Put("a", got.write(0))
		got.expect(t, 0)
		for i := 1; i <= 50; i++ {
			writer.Put("a", got.write(i))
			time.Sleep(spacing / 100)
		}
		got.expect(t, 0)
		time.Sleep(spacing)
		got.expect(t, 0, 50)
		writer.Put("a", got.write(51))
		writer.Hurry("a")
		got.expect(t, 0, 50, 51)
		time.Sleep(time.Minute)
		got.expect(t, 0, 50, 51)
		if len(writer.slots) > 0 {
			t.Error("a quiet key is still held in memory")
		}
	})
}

func TestWriterLosesNothingToFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writer, got := NewWriter(), &written{down: true}
		go writer.Run(t.Context())
		writer.Put("a", got.write(1))
		for range 2 {
			if writer.Flush(t.Context(), "a") == nil {
				t.Fatal("Flush succeeded though nothing is stored")
			}
		}
		writer.Put("a", got.write(2))
		time.Sleep(time.Minute)
		got.setDown(false)
		time.Sleep(time.Minute)
		got.expect(t, 2)
	})
}
