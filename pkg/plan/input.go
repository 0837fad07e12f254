package plan

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/workload"
)

// Input is everything a pass depends on besides the cluster model. The planner modifies none of it.
type Input struct {
	Now      time.Time
	Settings config.Settings
	Groups   []*nodegroup.Group
	// Sets carry the status that the last pass gave them, whether or not it has been stored yet.
	Sets   []*v1alpha1.VirtualPodSet
	Quotas []Quota
	PDBs   []*policyv1.PodDisruptionBudget

	// Commitments are paid for even if no group can use them.
	Commitments []*nodegroup.Commitment

	// Finished are pods that were bound and have left the model since the last pass. They may have
	// consumed a booking without any pass seeing them.
	Finished []*corev1.Pod
	// Owners answers questions about pods' controllers. With none, every controller is taken to
	// exist and to have no owner of its own.
	Owners Owners
	// Replica says whether a pod is its workload's only one. If it is nil, none is.
	Replica func(*corev1.Pod) workload.Replica

	// Leaving are the nodes whose removal has begun.
	Leaving []Leaving
	// UnneededSince is the last plan's UnneededSince, or what was stored of it.
	UnneededSince map[string]time.Time
	// LastDelete and LastFailure start the cluster-wide scale-down cooldowns.
	LastDelete, LastFailure time.Time
	// FailedRenewals says when the renewal of each node last failed.
	FailedRenewals map[string]time.Time
	// DueSince is what was stored of the Since of earlier plans' Renewals.
	DueSince map[string]time.Time
	// Overdue are the nodes that are past renewal.deadline. The planner works them out for itself.
	Overdue sets.Set[string]
	// NoScaleUp and NoScaleDown stop every group, as an unhealthy cluster or a node update does.
	NoScaleUp, NoScaleDown *nodegroup.Block
	// TimersElapsed treats every delay and cooldown as over.
	TimersElapsed bool

	// Previous is the last plan, if any. Pods keep the places that it found for them.
	Previous *Plan
	// Handover is read while there is no Previous.
	Handover Handover
	// Seed drives the Random expander.
	Seed uint64
	// Yield, if set, is asked between the steps of scale-down whether to leave the rest to the next pass.
	// growing is true if this plan adds nodes. The plan depends on the answers, so offline plans leave it nil.
	Yield func(growing bool) bool
}

// Quota caps the summed capacity of the nodes that a selector matches.
type Quota struct {
	// Name is shown to users, as in "CapacityQuota/gpus".
	Name     string
	Selector labels.Selector
	// Limits may name any resource, and "nodes".
	Limits corev1.ResourceList
}

// Owners is a read-only view of workload controllers.
type Owners interface {
	// Exists reports whether the pod's controller still exists.
	Exists(pod *corev1.Pod) bool
	// Top returns the UID at the top of the pod's chain of controllers, or "" for a bare pod.
	Top(pod *corev1.Pod) types.UID
	// Template returns what the pod's controller makes pods from, or nil.
	Template(pod *corev1.Pod) *corev1.PodTemplateSpec
	// ReplicaSets returns those of a namespace, in any order.
	ReplicaSets(namespace string) []*appsv1.ReplicaSet
}

// Leaving is a node whose removal has begun. It takes no pods, and its own need room elsewhere.
type Leaving struct {
	Node string
	// Drain is true if the node had pods to evict, so that it counts against disruption budgets.
	Drain bool
	// Replace is true if the removal was planned together with new nodes. Its pods earn others while
	// that still pays. Those of other removals never do: their Drain is reported as Stuck instead.
	Replace bool
	// Renewal is true if the node has to go whatever that costs, so that its pods earn nodes.
	Renewal bool
	// Revocable is true if the removal is to be called off for pods or spare room that need the node.
	Revocable bool
}
