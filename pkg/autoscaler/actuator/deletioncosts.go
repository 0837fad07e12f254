package actuator

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/pkg/autoscaler/worker"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/workload"
)

// DeletionCosts writes the latest plan's deletion costs on pods. Its client bounds the rate.
type DeletionCosts struct {
	client client.Client
	queue  worker.Queue[client.ObjectKey]
	wanted atomic.Pointer[map[client.ObjectKey]plan.DeletionCost]
}

// NewDeletionCosts returns a writer that has nothing to write yet.
func NewDeletionCosts(c client.Client) *DeletionCosts {
	return &DeletionCosts{client: c, queue: worker.NewQueue[client.ObjectKey](5 * time.Minute)}
}

// Sync replaces the writes that are still to be made.
func (d *DeletionCosts) Sync(writes []plan.DeletionCost) {
	wanted := make(map[client.ObjectKey]plan.DeletionCost, len(writes))
	for _, write := range writes {
		wanted[client.ObjectKeyFromObject(write.Pod)] = write
	}
	d.wanted.Store(&wanted)
	for _, write := range writes {
		d.queue.AddUnlessRetrying(client.ObjectKeyFromObject(write.Pod))
	}
}

// Run works until the context ends.
func (d *DeletionCosts) Run(ctx context.Context) {
	d.queue.Run(ctx, 1, "Cannot set a pod's deletion cost", func(ctx context.Context, key client.ObjectKey) error {
		write, wanted := (*d.wanted.Load())[key]
		if !wanted {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, deletionCostTimeout)
		defer cancel()
		return SetDeletionCost(ctx, d.client, key, write.Cost)
	})
}

const deletionCostTimeout = 15 * time.Second

// SetDeletionCost gives a pod Headroom's deletion cost, or takes that off if cost is empty. It goes by a
// fresh read, so that it never overwrites a cost that someone else has just set.
func SetDeletionCost(ctx context.Context, c client.Client, key client.ObjectKey, cost string) error {
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		before := &corev1.Pod{}
		if err := c.Get(ctx, key, before); err != nil {
			return err
		}
		pod := before.DeepCopy()
		if pod.Annotations = workload.WithDeletionCost(before, cost); maps.Equal(pod.Annotations, before.Annotations) {
			return nil
		}
		return c.Patch(ctx, pod, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	}))
}
