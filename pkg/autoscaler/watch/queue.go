// Package watch carries changes from the API server to the planning goroutine.
package watch

import (
	"cmp"
	"context"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// batchDelay lets the changes of one cause, such as a node and its Machine, arrive together.
	batchDelay = 30 * time.Millisecond
	// longestRest bounds the delay of changes that are not demand, where passes are slow.
	longestRest = 500 * time.Millisecond
)

// Change is a new state of one object.
type Change struct {
	Object  client.Object
	Deleted bool
}

// Queue collects changes in order and decides when a batch is complete.
type Queue struct {
	clock    clock.Clock
	isDemand func(old, current client.Object) bool
	// wake is signalled by every change, and demanded by demand alone.
	wake, demanded chan struct{}

	mu       sync.Mutex
	changes  []Change
	bursts   bursts
	arrivals arrivals
}

// NewQueue returns a queue that holds a batch open while changes that isDemand accepts keep coming, or
// new objects from the controllers of those. old is nil for a new object.
func NewQueue(clock clock.Clock, isDemand func(old, current client.Object) bool) *Queue {
	return &Queue{clock: clock, isDemand: isDemand, wake: make(chan struct{}, 1), demanded: make(chan struct{}, 1), bursts: bursts{}, arrivals: arrivals{}}
}

// String keeps an informer that has stopped from reading the queue's fields, unlocked, for its error.
func (q *Queue) String() string { return "the queue of changes" }

// OnAdd implements cache.ResourceEventHandler.
func (q *Queue) OnAdd(obj any, _ bool) { q.OnUpdate(nil, obj) }

// OnUpdate implements cache.ResourceEventHandler.
func (q *Queue) OnUpdate(oldObj, obj any) {
	old, _ := oldObj.(client.Object)
	current, ok := obj.(client.Object)
	if !ok {
		return
	}
	if old != nil && old.GetUID() != current.GetUID() {
		q.OnDelete(old) // A relist shows a delete and a create as one update.
		old = nil
	}
	q.add(Change{Object: current}, q.isDemand(old, current), old == nil)
}

// OnDelete implements cache.ResourceEventHandler.
func (q *Queue) OnDelete(obj any) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	if object, ok := obj.(client.Object); ok {
		q.add(Change{Object: object, Deleted: true}, false, false)
	}
}

func (q *Queue) add(change Change, demand, created bool) {
	q.mu.Lock()
	q.changes = append(q.changes, change)
	now := q.clock.Now()
	if created || !demand {
		q.arrivals.note(change.Object, now)
	}
	if demand {
		q.bursts.add(change.Object, now, q.arrivals.silenceBefore(change.Object, now))
		signal(q.demanded)
	} else if created {
		q.bursts.prolong(change.Object, now)
	}
	q.mu.Unlock()
	q.Wake()
}

// Wake ends the current or the next Wait, with or without changes.
func (q *Queue) Wake() { signal(q.wake) }

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// HasDemand reports whether demand has arrived since the last Take.
func (q *Queue) HasDemand() bool { return !q.demandDue().IsZero() }

// Wait blocks until a batch is complete or the deadline passes. busy is how long the last batch took
// to deal with: in a cluster that never stops changing, the caller rests for four times that, unless there is demand.
func (q *Queue) Wait(ctx context.Context, deadline time.Time, busy time.Duration) {
	rested := q.clock.Now().Add(min(4*busy, longestRest))
	timer := q.clock.NewTimer(deadline.Sub(q.clock.Now()))
	defer timer.Stop()
	var end time.Time
	select {
	case <-ctx.Done():
		return
	case <-timer.C():
	case <-q.wake:
		if end = q.clock.Now().Add(batchDelay); end.Before(rested) {
			end = rested
		}
	}
	for {
		pause := cmp.Or(q.demandDue(), end).Sub(q.clock.Now())
		if pause <= 0 {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-q.demanded:
		case <-q.clock.After(pause):
		}
	}
}

func (q *Queue) demandDue() time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bursts.due()
}

// Take returns the changes so far, oldest first, and when the first demand among them arrived.
func (q *Queue) Take() (changes []Change, firstDemand time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	changes, firstDemand = q.changes, q.bursts.began()
	q.changes, q.bursts = nil, bursts{}
	q.arrivals.prune(q.clock.Now())
	return changes, firstDemand
}
