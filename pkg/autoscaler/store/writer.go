// Package store keeps the status that Headroom owns. Memory holds the newest value, so that no pass
// depends on a cache having caught up, and the API server follows off the planning goroutine.
package store

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/pkg/autoscaler/worker"
)

const (
	// spacing is the least time between two unhurried writes of one object.
	spacing      = time.Second
	workers      = 8
	writeTimeout = 15 * time.Second
)

// Write stores one object's newest state.
type Write func(context.Context) error

// Writer runs the latest Write for each key, one at a time, and retries it until it is replaced.
type Writer struct {
	queue worker.Queue[string]

	mu    sync.Mutex
	slots map[string]*slot
}

// slot exists from a Put until a key has been quiet for the spacing.
type slot struct {
	writing sync.Mutex
	pending Write
	users   int
}

// NewWriter returns a Writer that writes nothing by itself until it is run.
func NewWriter() *Writer {
	return &Writer{queue: worker.NewQueue[string](30 * time.Second), slots: map[string]*slot{}}
}

// Put replaces what is to be written for a key. The first write after a quiet spell goes at once.
func (w *Writer) Put(key string, write Write) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.slots[key]
	if s == nil {
		s = &slot{}
		w.slots[key] = s
		w.queue.Add(key)
	}
	s.pending = write
}

// Hurry lets a key's pending write skip the spacing.
func (w *Writer) Hurry(key string) { w.queue.Add(key) }

// Flush returns nil once everything that was put for the key before the call is stored.
func (w *Writer) Flush(ctx context.Context, key string) error {
	_, err := w.flush(ctx, key)
	return err
}

func (w *Writer) flush(ctx context.Context, key string) (wrote bool, err error) {
	w.mu.Lock()
	s := w.slots[key]
	if s == nil {
		w.mu.Unlock()
		return false, nil
	}
	s.users++
	w.mu.Unlock()

	s.writing.Lock()
	defer s.writing.Unlock()
	w.mu.Lock()
	write := s.pending
	s.pending = nil
	w.mu.Unlock()
	if write != nil {
		ctx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		err = worker.Recover(ctx, func() error { return write(ctx) })
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	s.users--
	if err != nil && s.pending == nil {
		s.pending = write
	}
	return write != nil, err
}

// Run writes until the context ends.
func (w *Writer) Run(ctx context.Context) {
	w.queue.Run(ctx, workers, "Cannot store status", w.visit)
}

func (w *Writer) visit(ctx context.Context, key string) error {
	wrote, err := w.flush(ctx, key)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.slots[key]; s != nil && (wrote || s.pending != nil || s.users > 0) {
		w.queue.AddAfter(key, spacing)
	} else {
		delete(w.slots, key)
	}
	return nil
}

// ReplaceStatus overwrites an object's whole status, whatever its spec has become. It fails on
// another object of the same name, unless the given one has no UID.
func ReplaceStatus[T any](ctx context.Context, c client.Client, object client.Object, status *T) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	var operations []operation
	if uid := object.GetUID(); uid != "" {
		operations = append(operations, operation{"test", "/metadata/uid", uid})
	}
	patch, err := json.Marshal(append(operations, operation{"add", "/status", status}))
	if err != nil {
		return err
	}
	return c.Status().Patch(ctx, object, client.RawPatch(types.JSONPatchType, patch))
}

// PutJSON has a ConfigMap that only Headroom writes hold a value under one key. The value must not change afterwards.
func PutJSON[T any](w *Writer, c client.Client, name client.ObjectKey, key string, value T) {
	w.Put("ConfigMap/"+name.Name, func(ctx context.Context) error {
		data, err := json.Marshal(value)
		if err != nil {
			return err
		}
		return Overwrite(ctx, c, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name},
			Data:       map[string]string{key: string(data)},
		})
	})
}

// Overwrite makes a ConfigMap that only Headroom writes equal to the given one.
func Overwrite(ctx context.Context, c client.Client, configMap *corev1.ConfigMap) error {
	if err := c.Update(ctx, configMap); !apierrors.IsNotFound(err) {
		return err
	}
	return c.Create(ctx, configMap)
}
