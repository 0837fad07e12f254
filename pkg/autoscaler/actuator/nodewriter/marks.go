// Package nodewriter puts Headroom's taints and labels on nodes, takes off only its own, and binds
// pending pods to the nodes that were bought for them.
package nodewriter

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodestate"
)

// CandidateTaint is what Cluster Autoscaler leaves on unneeded nodes.
const CandidateTaint = "DeletionCandidateOfClusterAutoscaler"

// Settle is how long after a taint a scheduler that had not seen it may still bind a pod.
const Settle = 2 * time.Second

// Edit changes a freshly read node, and writes it back unless it changed meanwhile, in which case it
// starts over. It reports whether there was anything to write.
func Edit(ctx context.Context, c client.Client, name string, edit func(*corev1.Node)) (node *corev1.Node, wrote bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		before := &corev1.Node{}
		if err := c.Get(ctx, client.ObjectKey{Name: name}, before); err != nil {
			return err
		}
		node = before.DeepCopy()
		edit(node)
		if wrote = !equality.Semantic.DeepEqual(before, node); !wrote {
			return nil
		}
		return c.Patch(ctx, node, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	return node, wrote && err == nil, err
}

// Pods reads from the API server the pods on a node that have not finished.
func Pods(ctx context.Context, c client.Reader, node string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	if err := c.List(ctx, &list, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return nil, err
	}
	var pods []*corev1.Pod
	for i := range list.Items {
		if pod := &list.Items[i]; pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

// Close keeps new pods off a node that is to be removed, while those on it go on serving. It does not cordon: an
// administrator's cordon on top of ours would leave no trace, and a rollback would lift it.
func Close(node *corev1.Node) {
	nodestate.EndBinding(node)
	addTaint(node, nodestate.DrainingTaint, "", corev1.TaintEffectNoSchedule)
	setOwn(node, nodestate.MarkDeletion, true)
}

// Withdraw has load balancers drop a closed node.
func Withdraw(node *corev1.Node, now time.Time) {
	if Closed(node) {
		addTaint(node, nodestate.DeletionTaint, unixSeconds(now), corev1.TaintEffectNoSchedule)
	}
}

// Closed reports whether Headroom has closed a node, and nobody has opened it since.
func Closed(node *corev1.Node) bool {
	return nodestate.Marked(node, nodestate.MarkDeletion) && nodestate.Closed(node)
}

// Reopen undoes Close and Withdraw.
func Reopen(node *corev1.Node) {
	if nodestate.Marked(node, nodestate.MarkDeletion) {
		removeTaint(node, nodestate.DrainingTaint)
		removeTaint(node, nodestate.DeletionTaint)
	}
	if nodestate.Marked(node, nodestate.MarkCordon) {
		node.Spec.Unschedulable = false
		// Its controller would take a moment, in which a machine could be bought for the pods that wait for this node.
		removeTaint(node, corev1.TaintNodeUnschedulable)
	}
	setOwn(node, nodestate.MarkDeletion, false)
	setOwn(node, nodestate.MarkCordon, false)
}

// HasMarks reports whether a node has one of Headroom's marks.
func HasMarks(node *corev1.Node) bool {
	return node.Annotations[nodestate.MarksAnnotation] != "" || node.Labels[v1alpha1.BookingLabel] != "" ||
		nodestate.HasTaint(node, v1alpha1.BookedTaint) || steeringDiffers(node, &Marks{}) || metav1.HasAnnotation(node.ObjectMeta, v1alpha1.BindingAnnotation)
}

// ClearMarks takes all of Headroom's marks off a node, but for a booking label that one of its pods selects.
func ClearMarks(node *corev1.Node, pods []*corev1.Pod) {
	Reopen(node)
	nodestate.EndBinding(node)
	dropCandidate(node)
	setSteering(node, nil)
	delete(node.Annotations, nodestate.FailedDrainAnnotation)
	unbook(node, pods)
}

// unbook leaves the label while a pod selects it, since a kubelet that restarts checks its pods again.
func unbook(node *corev1.Node, pods []*corev1.Pod) {
	removeTaint(node, v1alpha1.BookedTaint)
	if !slices.ContainsFunc(pods, selectsBooking) {
		delete(node.Labels, v1alpha1.BookingLabel)
	}
}

func selectsBooking(pod *corev1.Pod) bool {
	if _, ok := pod.Spec.NodeSelector[v1alpha1.BookingLabel]; ok {
		return true
	}
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, requirement := range term.MatchExpressions {
			positive := requirement.Operator == corev1.NodeSelectorOpIn || requirement.Operator == corev1.NodeSelectorOpExists
			if requirement.Key == v1alpha1.BookingLabel && positive {
				return true
			}
		}
	}
	return false
}

func dropCandidate(node *corev1.Node) {
	if nodestate.Marked(node, nodestate.MarkCandidate) {
		removeTaint(node, CandidateTaint)
	}
	setOwn(node, nodestate.MarkCandidate, false)
}

var steeringTaints = []string{v1alpha1.AvoidTaint, v1alpha1.SpareRoomTaint}

func setSteering(node *corev1.Node, wanted map[string]sets.Set[string]) {
	for _, key := range steeringTaints {
		if wanted[key].Has(node.Name) {
			addTaint(node, key, "", corev1.TaintEffectPreferNoSchedule)
		} else {
			removeTaint(node, key)
		}
	}
}

func setOwn(node *corev1.Node, mark string, own bool) {
	marks := sets.New(strings.Split(node.Annotations[nodestate.MarksAnnotation], ",")...).Delete("", mark)
	if own {
		marks.Insert(mark)
	}
	if marks.Len() == 0 {
		delete(node.Annotations, nodestate.MarksAnnotation)
		return
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, nodestate.MarksAnnotation, strings.Join(sets.List(marks), ","))
}

func addTaint(node *corev1.Node, key, value string, effect corev1.TaintEffect) {
	if !nodestate.HasTaint(node, key) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: effect})
	}
}

func removeTaint(node *corev1.Node, key string) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

func unixSeconds(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) }
