package clusterapi

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// Filter selects groups. Every part that is set must match.
type Filter struct {
	Namespace, ClusterName string
	Labels                 map[string]string
}

// ParseFilter reads "namespace=X,clusterName=Y,<label>=<value>". It accepts the prefix
// "clusterapi:" that Cluster Autoscaler's discovery flag has.
func ParseFilter(text string) (Filter, error) {
	terms, err := labels.ConvertSelectorToLabelsMap(strings.TrimPrefix(text, "clusterapi:"))
	if err != nil {
		return Filter{}, fmt.Errorf("filter %q is not a list of key=value: %w", text, err)
	}
	f := Filter{Namespace: terms["namespace"], ClusterName: terms["clusterName"], Labels: terms}
	delete(terms, "namespace")
	delete(terms, "clusterName")
	return f, nil
}

func (f Filter) matches(s *scalable) bool {
	return (f.Namespace == "" || f.Namespace == s.object.GetNamespace()) && (f.ClusterName == "" || f.ClusterName == s.cluster) &&
		labels.SelectorFromValidatedSet(f.Labels).Matches(labels.Set(s.object.GetLabels()))
}
