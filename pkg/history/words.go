package history

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/offline/text"
	"headroom.dev/headroom/pkg/plan"
)

// named is how many nodes or workloads a sentence names before it counts the rest.
const named = 3

// whyRemoved names no tenant's objects, since other tenants read it.
var whyRemoved = map[plan.Cause]string{
	plan.CauseEmpty:         "it was empty",
	plan.CauseUnderutilized: "it was little used and its pods fit elsewhere",
	plan.CauseUnready:       "it was not Ready and not needed",
	plan.CauseConsolidated:  "its pods fit on other nodes",
	plan.CauseReplaced:      "its pods fit on cheaper nodes",
	plan.CauseLimit:         "pending pods needed its share of a limit",
	plan.CauseGivenBack:     "the request that it was bought for failed",
	plan.CauseExpired:       "it had reached renewal.maxNodeAge",
	plan.CauseDrifted:       "it differed from its group's template",
	plan.CauseRequested:     "someone asked for its renewal",
	plan.CauseUnhealthy:     "it had stopped being Ready",
	plan.CauseInterrupted:   "its cloud was taking it away",
	record.CauseFailed:      "it failed or did not join in time",
	record.CauseCancelled:   "it was no longer needed before it had joined",
	CauseNeverCreated:       "no Machine was created in time",
	CauseUnrecorded:         "of a reason that a restart lost",
}

// String is what the log and the event say.
func (d *Decision) String() string {
	if d.Bill.Since.IsZero() {
		return d.Sentence() + "."
	}
	return fmt.Sprintf("%s. Cost an hour: %+.3f, to %.3f.", d.Sentence(), d.CostPerHour, d.Bill.PerHour)
}

// Sentence says what happened and why, without the cost.
func (d *Decision) Sentence() string {
	group := "group " + path.Base(string(d.Group))
	what := cmp.Or(d.machines(), text.Count(max(d.Replicas, -d.Replicas), "machine")) + " of " + group
	why := cmp.Or(whyRemoved[plan.Cause(d.Cause)], "it was "+d.Cause)
	switch d.Action {
	case Bought:
		return fmt.Sprintf("Bought %s of %s %s", text.Count(d.Replicas, "machine"), group, d.purpose())
	case Removing:
		return fmt.Sprintf("Is removing %s because %s%s", what, why, d.evictions("; evicted so far "))
	case Removed:
		return fmt.Sprintf("Removed %s because %s%s", what, why, d.evictions("; evicted "))
	case CalledOff:
		return fmt.Sprintf("Called off the removal of %s%s%s", what, after(": ", d.Detail), d.evictions("; had evicted "))
	case Evicted:
		if d.Cause == CausePreempted {
			return "Preempted" + cmp.Or(d.evictions(" "), " pods of other namespaces") + " for " + cmp.Or(d.demand(), "a PodGroup of higher priority")
		}
		return "Evicted" + d.evictions(" ") + ", whose successor had been started"
	case Adopted:
		return "Began to count " + what
	case Released:
		return "Stopped counting " + what + ", which is gone or no longer autoscaled"
	case Resized:
		return fmt.Sprintf("%s changed the size of %s by %+d", cmp.Or(d.Detail, "Someone else"), group, d.Replicas)
	case Deleted:
		return "Someone else deleted " + what + after(": ", d.Detail)
	case Repriced:
		return "Prices or commitments changed"
	case Paused, Resumed:
		return "Headroom was " + strings.ToLower(string(d.Action))
	}
	return string(d.Action) + " " + what
}

func after(separator, words string) string {
	if words == "" {
		return ""
	}
	return separator + words
}

// NodeNames lists the decision's nodes, and its machines that had none.
func (d *Decision) NodeNames() (names []string) {
	for _, m := range d.Machines {
		names = append(names, m.Title())
	}
	return names
}

func (d *Decision) machines() string { return text.Some(d.NodeNames(), named) }

func (d *Decision) purpose() string {
	switch replaced := cmp.Or(text.Some(d.Replaces, named), "nodes that are going"); d.Cause {
	case CauseDemand:
		return "for " + d.demand()
	case CauseMinimum:
		return "to reach its minimum size"
	case CauseRenewal:
		return "to renew " + replaced
	case CauseCheaper:
		return "to replace " + replaced + " at a lower price"
	}
	return "for a reason that a restart lost"
}

func (d *Decision) demand() string {
	var each []string
	for _, s := range d.Served {
		if s.Kind == v1alpha1.SourceHeadroomConfig {
			each = append(each, text.Count(s.Pods, "chunk")+" of the wait target")
		} else {
			each = append(each, fmt.Sprintf("%s of %s %s", text.Count(s.Pods, "pod"), s.Kind, path.Join(s.Namespace, s.Name)))
		}
	}
	return text.Some(each, named)
}

// evictions is empty if there are none. It counts by workload, the one that lost most first.
func (d *Decision) evictions(lead string) string {
	counts := map[string]int{}
	var owners []string
	for _, pod := range d.Evicted {
		owner := pod.Namespace + "/" + path.Base(cmp.Or(pod.Owner, pod.Name))
		if counts[owner]++; counts[owner] == 1 {
			owners = append(owners, owner)
		}
	}
	if len(owners) == 0 {
		return ""
	}
	slices.SortStableFunc(owners, func(a, b string) int { return counts[b] - counts[a] })
	return lead + text.Count(len(d.Evicted), "pod") + " of " + text.Some(owners, named)
}
