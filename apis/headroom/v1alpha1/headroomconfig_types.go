package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func init() { register(&HeadroomConfig{}, &HeadroomConfigList{}) }

// ConfigName is the name of the one HeadroomConfig, and of the one ClusterAutoscaler.
const ConfigName = "default"

// Conditions of a HeadroomConfig.
const (
	// ConfigValid is False while a field in force, from either configuration object, has a bad value.
	ConfigValid = "Valid"
	// ConfigActive is True while Headroom resizes groups, and otherwise says why it only reports.
	ConfigActive = "Active"
)

// Duration is a length of time such as "90s" or "1h30m".
//
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$`
type Duration string

// Fraction is a number above 0 and below 1, written as a string, such as "0.5".
//
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^0?\.[0-9]*[1-9][0-9]*$`
type Fraction string

// Switch turns a behaviour on or off.
//
// +kubebuilder:validation:Enum=Enabled;Disabled
type Switch string

// The values of a Switch.
const (
	Enabled  Switch = "Enabled"
	Disabled Switch = "Disabled"
)

// LimitsBasis says how registered nodes count against resourceLimits.
//
// +kubebuilder:validation:Enum=Allocatable;Capacity
type LimitsBasis string

// The values of a LimitsBasis.
const (
	LimitsByAllocatable LimitsBasis = "Allocatable"
	LimitsByCapacity    LimitsBasis = "Capacity"
)

// ConsolidationPolicy says how far scale-down goes beyond the utilization threshold.
//
// +kubebuilder:validation:Enum=Off;Delete;Replace
type ConsolidationPolicy string

// The values of a ConsolidationPolicy.
const (
	ConsolidationOff     ConsolidationPolicy = "Off"
	ConsolidationDelete  ConsolidationPolicy = "Delete"
	ConsolidationReplace ConsolidationPolicy = "Replace"
)

// HeadroomConfigSpec has every field of ClusterAutoscaler.spec under the same path, and Headroom's
// own. A field that is left out takes its value from ClusterAutoscaler/default, else its default.
type HeadroomConfigSpec struct {
	// DryRun reports what Headroom would do, and resizes nothing. Default false.
	DryRun *bool `json:"dryRun,omitempty"`
	// Paused buys, evicts and removes nothing, and undoes the drains under way. Unlike a dry run it keeps
	// the Lease, so that no other autoscaler takes over. Default false.
	Paused *bool `json:"paused,omitempty"`

	// ResourceLimits bound the whole cluster, nodes in no group included.
	ResourceLimits *ResourceLimits `json:"resourceLimits,omitempty"`
	// LimitsBasis is how registered nodes count against resourceLimits. Capacity, with each node's
	// cores rounded up, is Cluster Autoscaler's arithmetic. Default Allocatable.
	LimitsBasis LimitsBasis `json:"limitsBasis,omitempty"`

	// ScaleUp says when to add nodes.
	ScaleUp *ScaleUpConfig `json:"scaleUp,omitempty"`
	// Expanders narrow the choice of group, in order. With none, the cheapest mix of groups wins.
	//
	// +listType=set
	// +kubebuilder:validation:MaxItems=3
	// +kubebuilder:validation:items:Enum=LeastWaste;Priority;Random
	// +optional
	Expanders []string `json:"expanders,omitzero"`
	// BalanceSimilarNodeGroups spreads a scale-up over groups with like nodes. Default false.
	BalanceSimilarNodeGroups *bool `json:"balanceSimilarNodeGroups,omitempty"`
	// BalancingIgnoredLabels are labels that similar groups may differ in, besides the built-in ones.
	//
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	// +optional
	BalancingIgnoredLabels []string `json:"balancingIgnoredLabels,omitzero"`
	// EnforceNodeGroupMinSize grows groups that are below their minimum. Default Disabled.
	EnforceNodeGroupMinSize Switch `json:"enforceNodeGroupMinSize,omitempty"`
	// Preferences says whether purchases and removals keep to pods' soft topology spread, preferred
	// anti-affinity and preferred node affinity. Default Respect.
	Preferences PreferencePolicy `json:"preferences,omitempty"`
	// PodPriorityThreshold is the priority below which a pod earns no node and keeps none. Default -10.
	PodPriorityThreshold *int32 `json:"podPriorityThreshold,omitempty"`
	// MaxHoldPriority caps the priority at which bookings and reservations hold their room.
	// Default 1000000000, which is just under the system priority classes.
	//
	// +kubebuilder:validation:Maximum=1000000000
	MaxHoldPriority *int32 `json:"maxHoldPriority,omitempty"`

	// MaxNodeProvisionTime is how long a machine has to become a usable node. Default 15m.
	MaxNodeProvisionTime Duration `json:"maxNodeProvisionTime,omitempty"`
	// Backoff is how long a group is left alone after a failed scale-up.
	Backoff *BackoffConfig `json:"backoff,omitempty"`
	// Health says how many unready nodes stop scaling.
	Health *HealthConfig `json:"health,omitempty"`
	// TemplateReserve is what the system is taken to keep of a node, until one of its group is seen.
	TemplateReserve *TemplateReserve `json:"templateReserve,omitempty"`
	// StartupTaints are the keys of taints that mean that a node is still starting.
	//
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	// +optional
	StartupTaints []string `json:"startupTaints,omitzero"`
	// StatusTaints are the keys of taints that say nothing about a group's next node.
	//
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	// +optional
	StatusTaints []string `json:"statusTaints,omitzero"`

	// WaitTarget keeps the least spare room with which a share of all new pods finds a Ready node at once. Default none.
	WaitTarget *ClusterWaitTarget `json:"waitTarget,omitempty"`

	// ScaleDown says when to remove nodes.
	ScaleDown *ScaleDownConfig `json:"scaleDown,omitempty"`
	// IgnoreDaemonsetsUtilization leaves DaemonSet and static pods out of utilization. Default false.
	IgnoreDaemonsetsUtilization *bool `json:"ignoreDaemonsetsUtilization,omitempty"`
	// SkipNodesWithLocalStorage keeps nodes whose pods have hostPath or emptyDir volumes. Default true.
	SkipNodesWithLocalStorage *bool `json:"skipNodesWithLocalStorage,omitempty"`
	// MaxPodGracePeriod caps an evicted pod's grace period, in seconds. Default none.
	//
	// +kubebuilder:validation:Minimum=0
	MaxPodGracePeriod *int32 `json:"maxPodGracePeriod,omitempty"`
	// Consolidation removes or replaces nodes that are above the utilization threshold.
	Consolidation *ConsolidationConfig `json:"consolidation,omitempty"`
	// Renewal replaces nodes that are old, differ from their template or have failed.
	Renewal *RenewalConfig `json:"renewal,omitempty"`
	// DisruptionBudgets bound how many non-empty nodes drain at once. The smallest one in force
	// applies, and 10% while none is.
	//
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=25
	DisruptionBudgets []DisruptionBudget `json:"disruptionBudgets,omitempty"`

	// LogVerbosity overrides the -v flag of headroom-scheduler.
	//
	// +kubebuilder:validation:Minimum=0
	LogVerbosity *int32 `json:"logVerbosity,omitempty"`
}

// ResourceLimits bound the cluster. A maximum stops scale-up, and a minimum stops scale-down.
type ResourceLimits struct {
	// MaxNodesTotal is the most nodes, control plane included. Default 0, which is no limit.
	//
	// +kubebuilder:validation:Minimum=0
	MaxNodesTotal *int32 `json:"maxNodesTotal,omitempty"`
	// MaxCostPerHour caps the hourly bill for the machines of all groups, such as "25.50". Default none.
	//
	// +kubebuilder:validation:Pattern=`^[0-9]{1,9}(\.[0-9]{1,6})?$`
	MaxCostPerHour string `json:"maxCostPerHour,omitempty"`
	// Cores is in whole cores. Default 0 to 320000.
	Cores *ResourceRange `json:"cores,omitempty"`
	// Memory is in GiB. Default 0 to 6400000.
	Memory *ResourceRange `json:"memory,omitempty"`
	// GPUs has one limit for each type of GPU.
	//
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=64
	GPUs []GPULimit `json:"gpus,omitempty"`
}

// ResourceRange is an inclusive range.
//
// +kubebuilder:validation:XValidation:rule="!has(self.min) || !has(self.max) || self.min <= self.max",message="min must not be above max"
type ResourceRange struct {
	// Min is the total that scale-down does not go below.
	//
	// +kubebuilder:validation:Minimum=0
	Min *int32 `json:"min,omitempty"`
	// Max is the total that scale-up does not go above.
	//
	// +kubebuilder:validation:Minimum=0
	Max *int32 `json:"max,omitempty"`
}

// GPULimit bounds the GPUs of one type.
type GPULimit struct {
	// Type is a value of the node label cluster-api/accelerator.
	//
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	Type          string `json:"type"`
	ResourceRange `json:",inline"`
}

// ScaleUpConfig says when to add nodes.
type ScaleUpConfig struct {
	// NewPodScaleUpDelay is how old a pending pod must be to earn a node. Default 0s.
	NewPodScaleUpDelay Duration `json:"newPodScaleUpDelay,omitempty"`
	// BindPlannedPods lets Headroom bind the default scheduler's pending pods to the new nodes that
	// were bought for them. Turn it off if that scheduler has filters of its own. Default true.
	BindPlannedPods *bool `json:"bindPlannedPods,omitempty"`
}

// PreferencePolicy says what becomes of pods' soft constraints.
//
// +kubebuilder:validation:Enum=Respect;Ignore
type PreferencePolicy string

// The values of a PreferencePolicy.
const (
	PreferencesRespect PreferencePolicy = "Respect"
	PreferencesIgnore  PreferencePolicy = "Ignore"
)

// BackoffConfig is how long a group is left alone after failures.
type BackoffConfig struct {
	// Initial follows the first failure, and doubles with each further one. Default 5m.
	Initial Duration `json:"initial,omitempty"`
	// Max is the longest backoff. Default 30m.
	Max Duration `json:"max,omitempty"`
	// ResetAfter is how long after the last failure the doubling starts afresh. Default 3h.
	ResetAfter Duration `json:"resetAfter,omitempty"`
}

// HealthConfig says when the cluster, or one group, is too unwell to scale. Both figures must be passed.
type HealthConfig struct {
	// OKUnreadyCount is the number of unready nodes that is always tolerated. Default 3.
	//
	// +kubebuilder:validation:Minimum=0
	OKUnreadyCount *int32 `json:"okUnreadyCount,omitempty"`
	// MaxUnreadyPercent is the share of unready nodes that is tolerated. Default 45.
	//
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	MaxUnreadyPercent *int32 `json:"maxUnreadyPercent,omitempty"`
}

// TemplateReserve is taken off a group's annotated capacity, up to a quarter of the node.
type TemplateReserve struct {
	// CPU defaults to 500m, and on OpenShift to what it reserves of a large machine.
	CPU *resource.Quantity `json:"cpu,omitempty"`
	// Memory defaults to 1536Mi, and on OpenShift to what it reserves of a large machine.
	Memory *resource.Quantity `json:"memory,omitempty"`
	// EphemeralStoragePercent is the share of the disk that pods cannot have. Default 15.
	//
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=25
	EphemeralStoragePercent *int32 `json:"ephemeralStoragePercent,omitempty"`
}

// ScaleDownConfig says when to remove nodes.
type ScaleDownConfig struct {
	// Enabled allows nodes to be removed. Default true.
	Enabled *bool `json:"enabled,omitempty"`
	// DelayAfterAdd pauses a group's scale-down after that group grew. Default 10m.
	DelayAfterAdd Duration `json:"delayAfterAdd,omitempty"`
	// DelayAfterDelete pauses all scale-down after a removal. Default 0s.
	DelayAfterDelete Duration `json:"delayAfterDelete,omitempty"`
	// DelayAfterFailure pauses all scale-down after a failed removal. Default 3m.
	DelayAfterFailure Duration `json:"delayAfterFailure,omitempty"`
	// UnneededTime is how long a Ready node must be removable before it goes. Default 10m.
	UnneededTime Duration `json:"unneededTime,omitempty"`
	// UnreadyTime is the same for a node that is not Ready. Default 20m.
	UnreadyTime Duration `json:"unreadyTime,omitempty"`
	// UtilizationThreshold is the share of a node's CPU or memory that may be requested for the node
	// to be removable. Default "0.5".
	UtilizationThreshold Fraction `json:"utilizationThreshold,omitempty"`
	// GPUUtilizationThreshold is the same for the GPUs of a GPU node. Default "0.5".
	GPUUtilizationThreshold Fraction `json:"gpuUtilizationThreshold,omitempty"`
	// CordonNodeBeforeTerminating cordons a node once its Machine is being deleted. Default Enabled.
	CordonNodeBeforeTerminating Switch `json:"cordonNodeBeforeTerminating,omitempty"`
	// Steering empties the nodes that the cluster does not need, and keeps spare room together, without evicting:
	// new pods avoid such nodes, and ReplicaSets that scale in take their pods first. Default Enabled.
	Steering Switch `json:"steering,omitempty"`
	// SoftTaint has no effect. Steering taints unneeded nodes.
	SoftTaint Switch `json:"softTaint,omitempty"`
	// SingleReplicas is what a drain does with the only replica of a workload. Surge has its successor
	// Ready first. Where two may not run at once, the node is then not removed for cost. Keep leaves the
	// node alone in any case. Default Surge.
	SingleReplicas SingleReplicaPolicy `json:"singleReplicas,omitempty"`
	// RunningJobs is what a drain does with a Job's pod. Wait keeps the node until the pod ends, unless it is
	// safe to evict or its Job ignores disruptions. Evict moves it unless that would fail the Job. Default Wait.
	RunningJobs RunningJobPolicy `json:"runningJobs,omitempty"`
}

// ConsolidationConfig goes beyond the utilization threshold.
type ConsolidationConfig struct {
	// Policy Delete removes any node whose pods fit elsewhere. Replace also swaps nodes for cheaper
	// ones. Default Off.
	Policy ConsolidationPolicy `json:"policy,omitempty"`
	// After is how long a node must be a candidate before it is consolidated. Default 10m.
	After Duration `json:"after,omitempty"`
	// MinSavingsPercent is how much cheaper a replacement must be than what it replaces. Default 10.
	//
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	MinSavingsPercent *int32 `json:"minSavingsPercent,omitempty"`
}

// DisruptionBudget bounds how many non-empty nodes drain at once, always or in recurring windows.
//
// +kubebuilder:validation:XValidation:rule="has(self.schedule) == has(self.duration)",message="schedule and duration go together"
// +kubebuilder:validation:XValidation:rule="has(self.schedule) || !has(self.timeZone)",message="timeZone needs a schedule"
type DisruptionBudget struct {
	// Nodes is a count, or a percentage of the nodes in groups, rounded up. Default "10%".
	//
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=10
	// +kubebuilder:validation:Pattern=`^((100|[0-9]{1,2})%|[0-9]{1,9})$`
	// +kubebuilder:validation:XValidation:rule="type(self) != int || self >= 0",message="must be a count, or a percentage up to 100%"
	Nodes *intstr.IntOrString `json:"nodes,omitempty"`
	// Causes are the removals that the budget holds back. Drains for any cause count against it. Default all.
	//
	// +listType=set
	// +kubebuilder:validation:MaxItems=7
	// +kubebuilder:validation:items:Enum=Underutilized;Consolidated;Replaced;Unready;Expired;Drifted;Requested
	Causes []string `json:"causes,omitempty"`
	// Schedule is a five-field cron expression for the start of each window.
	//
	// +kubebuilder:validation:MaxLength=256
	Schedule string `json:"schedule,omitempty"`
	// Duration is the length of each window.
	Duration Duration `json:"duration,omitempty"`
	// TimeZone is the IANA name of the schedule's time zone. Default UTC.
	//
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
}

// HeadroomConfigStatus says whether the configuration is in force.
type HeadroomConfigStatus struct {
	// ObservedGeneration is the generation that the conditions describe.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// WaitTarget is set while spec.waitTarget is.
	WaitTarget *WaitTargetStatus `json:"waitTarget,omitempty"`
	// Conditions are Valid and Active, and TargetMet with a waitTarget.
	//
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// HeadroomConfig configures Headroom. Changes apply without a restart.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=headroom
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'default'",message="the name must be default"
// +kubebuilder:printcolumn:name="Dry Run",type=boolean,JSONPath=`.spec.dryRun`
// +kubebuilder:printcolumn:name="Valid",type=string,JSONPath=`.status.conditions[?(@.type=="Valid")].status`
// +kubebuilder:printcolumn:name="Active",type=string,JSONPath=`.status.conditions[?(@.type=="Active")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Active")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HeadroomConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   HeadroomConfigSpec   `json:"spec,omitempty"`
	Status HeadroomConfigStatus `json:"status,omitempty"`
}

// HeadroomConfigList is a list of HeadroomConfigs.
//
// +kubebuilder:object:root=true
type HeadroomConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HeadroomConfig `json:"items"`
}
