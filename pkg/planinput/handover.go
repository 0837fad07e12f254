package planinput

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/pkg/plan"
)

// HandoverName is the ConfigMap that holds a plan.Handover, under HandoverKey.
const HandoverName, HandoverKey = "headroom-handover", "handover.json"

// ReadHandover returns what the leader has stored for the next one.
func ReadHandover(stored *corev1.ConfigMap) (h plan.Handover, err error) {
	err = json.Unmarshal([]byte(stored.Data[HandoverKey]), &h)
	return h, err
}
