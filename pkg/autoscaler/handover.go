package autoscaler

import (
	"context"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/pkg/autoscaler/store"
	"headroom.dev/headroom/pkg/planinput"
)

// loadHandover reads what the last leader left. Without it some pods are evicted sooner, which is no reason not to plan.
func (l *loop) loadHandover(ctx context.Context) {
	var stored corev1.ConfigMap
	err := l.client.Get(ctx, client.ObjectKey{Namespace: l.policy.namespace, Name: planinput.HandoverName}, &stored)
	if err == nil {
		l.handover, err = planinput.ReadHandover(&stored)
	}
	if client.IgnoreNotFound(err) != nil {
		klog.FromContext(ctx).Error(err, "Ignoring what the last leader handed over", "configMap", planinput.HandoverName)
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
	store.PutJSON(l.writer, l.client, client.ObjectKey{Namespace: l.policy.namespace, Name: planinput.HandoverName}, planinput.HandoverKey, next)
}
