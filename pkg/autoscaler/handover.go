package autoscaler

import (
	"context"
	"encoding/json"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/pkg/autoscaler/store"
)

// The ConfigMap that holds a plan.Handover, and its key.
const handoverName, handoverKey = "headroom-handover", "handover.json"

// loadHandover reads what the last leader left. Without it some pods are evicted sooner, which is no reason not to plan.
func (l *loop) loadHandover(ctx context.Context) {
	var stored corev1.ConfigMap
	err := l.client.Get(ctx, client.ObjectKey{Namespace: l.policy.namespace, Name: handoverName}, &stored)
	if err == nil {
		err = json.Unmarshal([]byte(stored.Data[handoverKey]), &l.handover)
	}
	if client.IgnoreNotFound(err) != nil {
		klog.FromContext(ctx).Error(err, "Ignoring what the last leader handed over", "configMap", handoverName)
	}
}

// storeHandover writes only after a change.
func (l *loop) storeHandover(now time.Time) {
	if l.previous == nil {
		return
	}
	next := l.previous.Memory.Handover(now)
	if reflect.DeepEqual(next, l.handover) {
		return
	}
	l.handover = next
	store.PutJSON(l.writer, l.client, client.ObjectKey{Namespace: l.policy.namespace, Name: handoverName}, handoverKey, next)
}
