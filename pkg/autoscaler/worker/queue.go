package worker

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// Queue has the keys that need work. No key is worked on twice at once.
type Queue[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
}

// NewQueue returns a Queue whose retries back off from 200 ms to the given time.
func NewQueue[K comparable](longestRetry time.Duration) Queue[K] {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[K](200*time.Millisecond, longestRetry)
	return Queue[K]{workqueue.NewTypedRateLimitingQueue(retries)}
}

// AddUnlessRetrying lets a write that a webhook refuses wait out its backoff, however many plans ask for it.
func (q Queue[K]) AddUnlessRetrying(key K) {
	if q.NumRequeues(key) == 0 {
		q.Add(key)
	}
}

// Run works on keys until the context ends. A key whose work fails or panics is logged with the message, and tried again.
func (q Queue[K]) Run(ctx context.Context, workers int, message string, work func(context.Context, K) error) {
	context.AfterFunc(ctx, q.ShutDown)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for key, stop := q.Get(); !stop; key, stop = q.Get() {
				err := Recover(ctx, func() error { return work(ctx, key) })
				if err != nil && ctx.Err() == nil {
					klog.FromContext(ctx).Error(err, message, "key", key)
					q.AddRateLimited(key)
				} else {
					q.Forget(key)
				}
				q.Done(key)
			}
		})
	}
	running.Wait()
}
