// Package record holds the rules for what Headroom remembers about a group. It is pure: the loop
// stores the result as a NodeGroup, and the kubectl plugin reads it back.
package record

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
)

// Causes of the removals that the loop starts by itself, beside those of the planner.
const (
	// CauseFailed removes a machine that reported an error or never joined.
	CauseFailed plan.Cause = "Failed"
	// CauseCancelled removes a booting machine that nothing needs any more.
	CauseCancelled plan.Cause = "Cancelled"
	// CauseStrayMark removes nothing. It takes off a delete annotation of ours that no removal accounts for.
	CauseStrayMark plan.Cause = "StrayMark"
)

// Planned reports whether a removal is a scale-down, as against clearing away a machine that never served.
func Planned(removal v1alpha1.Removal) bool {
	cause := plan.Cause(removal.Cause)
	return cause != CauseFailed && cause != CauseCancelled && cause != CauseStrayMark
}

// Ref returns the object that a NodeGroup is the record of.
func Ref(object *v1alpha1.NodeGroup) nodegroup.Ref {
	kind, rest, _ := strings.Cut(object.Spec.Group, "/")
	namespace, name, _ := strings.Cut(rest, "/")
	return nodegroup.Ref{APIVersion: object.Spec.APIVersion, Kind: kind, Namespace: namespace, Name: name}
}

// Name returns the name of a group's NodeGroup: "<name>.<namespace>.<kind>".
func Name(id nodegroup.ID) string {
	parts := strings.Split(strings.ToLower(string(id)), "/")
	slices.Reverse(parts)
	name := strings.Join(parts, ".")
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%s-%x", strings.TrimRight(name[:200], ".-"), sum[:8])
}

// Apply adds what the stored NodeGroups remember to a pass's input: backoff, orders, boot times,
// removals under way, timers and cooldowns. It needs in.Now and in.Groups, and replaces the groups
// with copies.
func Apply(in *plan.Input, stored []*v1alpha1.NodeGroup) {
	statuses := make(map[nodegroup.ID]*v1alpha1.NodeGroupStatus, len(stored))
	in.UnneededSince, in.FailedRenewals, in.DueSince = map[string]time.Time{}, map[string]time.Time{}, map[string]time.Time{}
	for _, object := range stored {
		status := &object.Status
		statuses[nodegroup.ID(object.Spec.Group)] = status
		in.LastDelete = later(in.LastDelete, status.LastDelete)
		in.LastFailure = later(in.LastFailure, status.LastFailedRemoval)
		for node, at := range status.FailedRenewals {
			in.FailedRenewals[node] = at.Time
		}
		for node, at := range status.DueSince {
			in.DueSince[node] = at.Time
		}
		for _, timer := range status.Unneeded {
			in.UnneededSince[timer.Node] = timer.Since.Time
		}
		for _, removal := range status.Removals {
			if removal.Node != "" && removal.Step != v1alpha1.StepRollingBack {
				leaving := plan.Cause(removal.Cause).Leaving(removal.Node, removal.Drain)
				// A generation is stored just before the replicas are lowered.
				leaving.Revocable = leaving.Revocable && removal.Generation == 0
				in.Leaving = append(in.Leaving, leaving)
			}
		}
	}
	in.Groups = slices.Clone(in.Groups)
	for i, group := range in.Groups {
		if status := statuses[group.ID]; status != nil {
			in.Groups[i] = remembered(*group, status, in.Now)
		}
	}
}

func remembered(group nodegroup.Group, status *v1alpha1.NodeGroupStatus, now time.Time) *nodegroup.Group {
	group.Machines = withDecrements(&group, status.Removals)
	if status.BootSeconds > 0 {
		group.BootTime = time.Duration(status.BootSeconds) * time.Second
	}
	if order := status.LastScaleUp; order != nil {
		group.LastScaleUp = order.Time.Time
		group.Ordered = Outstanding(order, &group)
	}
	if backoff := status.Backoff; group.NoScaleUp == nil && BackedOff(status, now) {
		group.NoScaleUp = &nodegroup.Block{Reason: backoff.Reason, Message: backoff.Message, Until: backoff.Until.Time}
	}
	return &group
}

// withDecrements shows a machine as Deleting from the moment that the replicas were lowered for it.
// Until its controller deletes it, it would otherwise hide a machine that is still to come.
func withDecrements(group *nodegroup.Group, removals []v1alpha1.Removal) []nodegroup.Machine {
	excess := Count(group).Machines - group.Replicas
	if excess <= 0 || len(removals) == 0 {
		return group.Machines
	}
	machines := slices.Clone(group.Machines)
	for _, removal := range removals {
		i, found := Locate(machines, removal.Machine)
		if found && excess > 0 && removal.Step == v1alpha1.StepDecrementing && machines[i].State != nodegroup.Deleting {
			machines[i].State = nodegroup.Deleting
			excess--
		}
	}
	return machines
}

// Locate finds a machine in a group's sorted list.
func Locate(machines []nodegroup.Machine, name string) (index int, found bool) {
	return slices.BinarySearchFunc(machines, name, func(m nodegroup.Machine, name string) int { return strings.Compare(m.Name, name) })
}

// Counts are a group's machines by state. Deleting machines are in none of them but Stuck.
type Counts struct {
	// Machines is all that count as replicas.
	Machines                        int
	Ready, Unready, Failed, Booting int
	// Upcoming is the replicas that have yet to join, whether or not they have a Machine.
	Upcoming int
	// Stuck is the deleting machines that take up a replica all the same.
	Stuck int
}

// Count sorts a group's machines by state.
func Count(group *nodegroup.Group) Counts {
	var counts Counts
	for _, machine := range group.Machines {
		switch machine.State {
		case nodegroup.Deleting:
			if machine.Stuck {
				counts.Stuck++
			}
			continue
		case nodegroup.Running, nodegroup.Interrupted:
			counts.Ready++
		case nodegroup.Unready:
			counts.Unready++
		case nodegroup.Failed:
			counts.Failed++
		case nodegroup.Booting:
			counts.Booting++
		}
		counts.Machines++
	}
	counts.Upcoming = max(0, group.Replicas-(counts.Machines-counts.Booting))
	return counts
}

func later(t time.Time, other *metav1.Time) time.Time {
	if other != nil && other.After(t) {
		return other.Time
	}
	return t
}
