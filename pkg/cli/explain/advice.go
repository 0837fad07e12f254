package explain

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cli/status"
	"headroom.dev/headroom/pkg/demand"
	"headroom.dev/headroom/pkg/fleet"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/simulator/mismatch"
)

const (
	safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	capacity    = "capacity.cluster-autoscaler.kubernetes.io/"
)

// advice is what a user can change, by reason. Reasons that pass by themselves have none.
var advice = map[string]string{
	v1alpha1.ReasonNeverFits:        "Change what the message names in the pod, or add a group that offers it.",
	v1alpha1.ReasonGroupAtMaximum:   "Raise the group's maximum: maxReplicas of its MachineAutoscaler, or its max-size annotation.",
	v1alpha1.ReasonLimitReached:     "Raise the limit that is named: resourceLimits in HeadroomConfig or ClusterAutoscaler, the CapacityQuota, or the limits of the NodeFleet.",
	v1alpha1.ReasonGroupUnavailable: "Fix the cause given for the group, or add another group that suits the pod. A backoff ends by itself.",
	v1alpha1.ReasonNoRoom:           "Free some room, or use the class best-effort-atomic-scale-up.autoscaling.x-k8s.io, which adds nodes.",
	v1alpha1.ReasonExpendable:       "Give the pods a higher priority, or lower podPriorityThreshold.",
	v1alpha1.ReasonDelayed:          "Wait. If the message names the scale-up delay, you can shorten scaleUp.newPodScaleUpDelay.",
	v1alpha1.ReasonDeadlineExceeded: "Create the request again, with a larger ValidUntilSeconds if machines are slow to come.",
	v1alpha1.ReasonNoDomain:         "Add a group whose nodes all have one value of the label, such as a placement group, or ask for a wider topology.",
	v1alpha1.ReasonInvalid:          "Correct what the message names.",

	corev1.PodReasonSchedulingGated: "Look at the controller that set the gate. For a gate of Kueue's, that is the pod's Workload.",
	status.ReasonNoScheduler:        "Correct spec.schedulerName, or start that scheduler.",
	reasonDaemon:                    "Make room on that node, or give the DaemonSet a priorityClassName with which it can preempt other pods.",
	reasonNotCreated:                "Correct what the message names. More nodes would not help.",
	reasonSuspended:                 "Set spec.suspend to false. If Kueue manages the Job, look at its Workload.",

	demand.ReasonQuotaExceeded:  "Raise the namespace's ResourceQuota, or ask for less.",
	demand.ReasonNotServed:      "If Headroom is meant to serve it, use a provisioningClassName or provisioningStrategy that Headroom knows.",
	demand.ReasonGangIncomplete: "A PodGroup is booked once it and its least number of pods exist. Check their spec.schedulingGroup, or their label scheduling.x-k8s.io/pod-group.",
	"PodTemplateNotFound":       "Create the PodTemplate in the same namespace, or correct podTemplateRef.",
	"WorkloadUnavailable":       "Correct scalableRef, or give the workload a pod to take the shape from.",
	"PodRefused":                "Change the pod template until the API server would admit such a pod.",
	"TooManyPods":               "Ask for fewer, larger pods.",
	"ReservationsNotAllowed":    "Have an administrator label the namespace " + v1alpha1.ReservationsLabel + "=" + v1alpha1.ReservationsAllowed + ".",
	"TolerationMissing":         "Add a toleration for " + v1alpha1.BookedTaint + " to the pod template.",

	fleet.ReasonInvalid:     "Correct the field of the fleet that the message names.",
	fleet.ReasonNoCatalog:   "Apply the InstanceCatalog, or correct catalogRef. kubectl headroom catalog makes one.",
	fleet.ReasonBadBase:     "Correct basedOn, so that it names a MachineSet or MachineDeployment on AWS, Azure or GCP.",
	fleet.ReasonNoOfferings: "Loosen the fleet's requirements, or add types of its bases' architecture and zones to the catalog.",
	fleet.ReasonGroupLimit:  "Raise the fleet's maxGroups.",
	"NotPermitted":          "Let Headroom create groups, with the chart value fleets.enabled.",

	nodegroup.ReasonPaused:           "Resume the group: it is resized only while its own controller is at work.",
	nodegroup.ReasonUnknownShape:     "Give the group the annotations capacity.cluster-autoscaler.kubernetes.io/cpu and /memory, or one node to learn from.",
	nodegroup.ReasonNotStarting:      "Look at the node that is named: a startup taint, label or device is holding it up.",
	nodegroup.ReasonGroupUnhealthy:   "Repair or delete the group's unready nodes.",
	nodegroup.ReasonClusterUnhealthy: "Repair or delete the cluster's unready nodes. No group is resized until then.",
	record.ReasonMachineFailed:       "Fix the provider's error, which is often a quota or a type out of stock, or add a group of another type or zone.",
	record.ReasonTimedOut:            "Find out why the group's machines do not join, or raise maxNodeProvisionTime if they are only slow.",
	record.ReasonReverted:            "Stop the other writer from setting the group's replicas. In a GitOps tool, leave that field out.",

	plan.ReasonPaused:          "Set paused to false in HeadroomConfig.",
	plan.KeptNotAutoscaled:     "To let Headroom manage it, give its MachineSet a MachineAutoscaler, or the min-size and max-size annotations.",
	plan.KeptDisabled:          "Set scaleDown.enabled to true in HeadroomConfig.",
	plan.KeptAnnotation:        "Remove the annotation that is named from the node.",
	plan.KeptGroupMinimum:      "Lower the group's minimum: minReplicas of its MachineAutoscaler, or its min-size annotation.",
	plan.KeptClusterMinimum:    "Lower the minimum in resourceLimits.",
	plan.KeptGang:              "Wait for the gang to finish. If it can lose a member, annotate its pods " + safeToEvict + "=true.",
	plan.KeptUtilized:          "Raise scaleDown.utilizationThreshold, or set consolidation.policy to Delete in HeadroomConfig.",
	plan.KeptNotUnneededLong:   "Wait, or shorten scaleDown.unneededTime.",
	plan.KeptNotUnreadyLong:    "Wait, or shorten scaleDown.unreadyTime.",
	plan.KeptCooldown:          "Wait, or shorten scaleDown.delayAfterAdd, delayAfterDelete or delayAfterFailure.",
	plan.KeptNoPlace:           "The other nodes are too full to take its pods. Lower their requests, or set consolidation.policy to Replace, which may find a cheaper node.",
	plan.KeptSpareRoom:         "Make the buffer smaller or lower the wait target, if that room is not worth a node.",
	plan.KeptBooked:            "Wait for the booking to be used or to run out, or delete its request.",
	plan.KeptBudget:            "Wait for other drains to end, or widen disruptionBudgets in HeadroomConfig.",
	plan.KeptControllerMissing: "Delete the pod: nothing would replace it.",
	plan.KeptOnCompletion:      "Wait for the pod to end, or set " + safeToEvict + " to true on it.",
	plan.KeptNotReplicated:     "Run the pod under a Deployment, StatefulSet or Job, or set " + safeToEvict + " to true on it.",
	plan.KeptKubeSystemPod:     "Give the kube-system pod a PodDisruptionBudget.",
	plan.KeptNotSafeToEvict:    "Remove the annotation " + safeToEvict + " from the pod.",
	plan.KeptDoNotDisrupt:      "Remove the annotation karpenter.sh/do-not-disrupt.",
	plan.KeptLocalStorage:      "List the volume in the pod's annotation " + safeToEvict + "-local-volumes, or set skipNodesWithLocalStorage to false.",
	"OtherMachineMarked":       "Delete the Machine that is named, or take the delete annotation off it.",
	plan.KeptSpread:            "Drop the pod's preferred spread or affinity if it is not worth a node, or set preferences to Ignore in HeadroomConfig.",
	plan.KeptPDB:               "Add replicas, or loosen the PodDisruptionBudget until it allows a disruption.",

	plan.KeptSingleReplica: "Run a second Ready replica, or set " + safeToEvict + " to true on the pod if it may be down for a while.",
	plan.KeptRunningJob:    "Wait for the pod to end. To let it move, give the Job a podFailurePolicy that ignores the condition DisruptionTarget.",
	plan.KeptLocalVolume:   "Move the data, or delete the claim and its PersistentVolume if the data is no longer needed.",
	plan.KeptMovedTwice:    "Wait. The pod may be moved again a day after the first of its two moves.",
	plan.KeptDrainFailed:   "Fix the cause that is named. To try again at once, remove the annotation " + nodestate.FailedDrainAnnotation + " from the node.",

	plan.KeptCannotReplace:         "Raise the group's maximum, or fix what keeps its new machines from joining.",
	plan.KeptOtherZone:             "Wait for the other zone's renewals to end.",
	plan.KeptWaitingForReplacement: "Wait for the new machine to join.",
}

const adviceToWiden = "To let a fleet serve it, allow a type that suits it: loosen the fleet's requirements, or add the type to its catalog."

// adviceToFit is for a pod that no group's nodes can hold.
var adviceToFit = map[mismatch.Cause]string{
	mismatch.TooLarge:           "Lower the pod's requests, or add a group of larger machines.",
	mismatch.TooManyPods:        "Raise maxPods for the group: its DaemonSets take all of a node's pods.",
	mismatch.NoResource:         "Check the spelling of the resource, or add a group whose nodes have it. A group at zero declares GPUs in the annotation " + capacity + "gpu-count.",
	mismatch.UnknownAmount:      "Give the group the annotation " + capacity + "ephemeral-disk.",
	mismatch.Label:              "Correct the pod's nodeSelector or node affinity, or give a group that label. If a group at zero gets it only once a node has joined, list it in the annotation " + capacity + "labels.",
	mismatch.NodeName:           "Select nodes by a label that a group has, and not by name. No new node will have that name.",
	mismatch.Taint:              "Add a toleration for that taint to the pod, or add a group without it.",
	mismatch.HostPort:           "Use another hostPort, or keep the DaemonSet that has it off the group.",
	mismatch.VolumeTopology:     "Add a group where the volume can be attached, or move the data to a volume where there is one.",
	mismatch.VolumeLimit:        "Give the pod fewer volumes, or add a group of a type that attaches more.",
	mismatch.Storage:            "Provide a PersistentVolume that matches the claim, or use a StorageClass that can provision one there.",
	mismatch.Devices:            "Correct the claim's selectors or count, or add a group with such devices. A group at zero declares them in the annotation " + capacity + "dra-driver.",
	mismatch.SpreadLabel:        "Correct the topologyKey, or give the group's nodes that label.",
	mismatch.Spread:             "Add a group in the domain that has the fewest of these pods, or loosen the spread: raise maxSkew, lower minDomains, or use ScheduleAnyway.",
	mismatch.PodAffinity:        "Start the pods that it must run beside, make room next to them, or make the affinity preferred.",
	mismatch.PodAntiAffinity:    "Add a group in another domain, run fewer such pods, or make the anti-affinity preferred.",
	mismatch.MissingClaim:       "Create the PersistentVolumeClaim, or correct claimName in the pod.",
	mismatch.UnboundClaim:       "Get the claim bound: kubectl describe pvc says what it waits for. No node would help until then.",
	mismatch.ClaimInUse:         "Stop the other pod that uses the claim, or give this pod a claim of its own.",
	mismatch.MissingDeviceClaim: "Create the ResourceClaim or its template, or correct resourceClaims in the pod.",
	mismatch.MissingDeviceClass: "Install the driver that provides the DeviceClass, or correct deviceClassName.",
}

// adviceToMove is for a pod that no other node takes. Where it has none, the nodes are only too full.
var adviceToMove = map[mismatch.Cause]string{
	mismatch.Label:           "Loosen the pod's nodeSelector or node affinity, so that other nodes suit it.",
	mismatch.NodeName:        "Select nodes by a label, and not by name.",
	mismatch.Taint:           "Add a toleration for the other nodes' taint to the pod.",
	mismatch.Cordon:          "Uncordon the other node.",
	mismatch.HostPort:        "Each pod with this hostPort needs a node of its own. Run fewer, or drop the hostPort.",
	mismatch.VolumeTopology:  "The pod must stay where its volume is. The node can go once another there has room.",
	mismatch.Spread:          "Loosen the pod's topology spread, if it is not worth a node.",
	mismatch.SpreadLabel:     "Give the other nodes the label that the pod is spread over.",
	mismatch.PodAffinity:     "Make the pod's affinity preferred, if it is not worth a node.",
	mismatch.PodAntiAffinity: "Make the anti-affinity preferred, if it is not worth a node.",
}

// advise gives the advice for the first of the reasons that has some.
func (e *Explanation) advise(reasons ...string) {
	if i := slices.IndexFunc(reasons, func(reason string) bool { return advice[reason] != "" }); i >= 0 {
		e.add(advice[reasons[i]])
	}
}

func (e *Explanation) adviseOn(causes []mismatch.Cause) {
	for _, cause := range causes {
		e.add(cmp.Or(adviceToFit[cause], advice[v1alpha1.ReasonNeverFits]))
	}
}

func (e *Explanation) add(sentence string) {
	if !slices.Contains(e.Advice, sentence) {
		e.Advice = append(e.Advice, sentence)
	}
}
