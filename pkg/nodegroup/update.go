package nodegroup

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// longestReboot allows for bare metal. A node that never returns says Working for ever, and would
// stop every removal, its own included.
const longestReboot = time.Hour

// The annotations through which OpenShift's machine-config operator updates a node.
const (
	currentConfigAnnotation = "machineconfiguration.openshift.io/currentConfig"
	desiredConfigAnnotation = "machineconfiguration.openshift.io/desiredConfig"
	configStateAnnotation   = "machineconfiguration.openshift.io/state"
)

// isUpdating reports whether OpenShift is updating a node, or is about to.
func isUpdating(node *corev1.Node) bool {
	state := node.Annotations[configStateAnnotation]
	behind := node.Annotations[currentConfigAnnotation] != node.Annotations[desiredConfigAnnotation]
	// An update that has failed waits for a person, perhaps for weeks.
	return state == "Working" || behind && state != "Degraded" && state != "Unreconcilable"
}

// updatePause stops scale-down while OpenShift drains nodes itself. Both would draw on the same PDBs
// and spare room, and each would move pods onto the other's next node.
func updatePause(node string) *Block {
	return &Block{Reason: "NodeUpdateInProgress", Message: "OpenShift is updating the MachineConfig of node " + node}
}
