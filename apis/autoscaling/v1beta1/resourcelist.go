package v1beta1

import (
	"encoding/json"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// ResourceList is an amount for each resource name.
type ResourceList map[corev1.ResourceName]resource.Quantity

var unusableExponent = regexp.MustCompile(`^"[+-]?[0-9.]+[eE][+-]?([0-9]*\.[0-9]*|[0-9]{4,})"$`)

// maxAmountLength keeps out amounts of so many digits that printing one takes minutes.
const maxAmountLength = 128

// UnmarshalJSON reads an amount of enormous length, or with a fractional or enormous exponent, as -1,
// which no limit may be. The CRD's pattern admits such amounts, and an error here would fail the list
// of every buffer in the cluster instead of the one at fault.
func (l *ResourceList) UnmarshalJSON(data []byte) error {
	var raw map[corev1.ResourceName]json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil || raw == nil {
		return err
	}
	*l = make(ResourceList, len(raw))
	for name, text := range raw {
		amount := *resource.NewQuantity(-1, resource.DecimalSI)
		if len(text) <= maxAmountLength && !unusableExponent.Match(text) {
			if err := amount.UnmarshalJSON(text); err != nil {
				return fmt.Errorf("limit of %s: %w", name, err)
			}
		}
		(*l)[name] = amount
	}
	return nil
}
