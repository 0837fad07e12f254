package workload

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Selector is LabelSelectorAsSelector, but does not check the spelling of plain labels. That takes most of its
// time, and a label that is not valid matches no pod.
func Selector(selector *metav1.LabelSelector) (labels.Selector, error) {
	if selector != nil && len(selector.MatchExpressions) == 0 {
		return labels.SelectorFromValidatedSet(selector.MatchLabels), nil
	}
	return metav1.LabelSelectorAsSelector(selector)
}
