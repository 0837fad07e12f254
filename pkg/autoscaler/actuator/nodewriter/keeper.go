package nodewriter

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/worker"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodestate"
)

const (
	workers        = 4
	requestTimeout = 15 * time.Second
	// stockManager is the field manager that the API server derives from Cluster Autoscaler's user agent.
	stockManager = "cluster-autoscaler"
)

// Marks are the marks that one plan calls for.
type Marks struct {
	// Exclusive maps a booked node to the value of its label.
	Exclusive map[string]string
	// Consumes reports whether a pod belongs to the booking with the given label.
	Consumes func(label string, pod *corev1.Pod) bool
	// Steering has, by key, the nodes that get each taint that steers pods away.
	Steering map[string]sets.Set[string]
	// Inherited are the nodes on which Cluster Autoscaler's taints can only be left over from before
	// Headroom took its place.
	Inherited sets.Set[string]
	// Dying are the nodes whose Machine is deleting. Their marks stay as they are.
	Dying sets.Set[string]
}

// Keeper makes nodes' marks match the latest plan. Marks of a removal under way are not its to touch.
type Keeper struct {
	// deleting asks the API server whether a node's Machine is being deleted. Marks.Dying
	// comes from caches, and covers only the machines of autoscaled groups.
	deleting func(context.Context, *corev1.Node) (bool, error)

	client  client.Client
	events  record.EventRecorder
	leaving func(node string) bool
	queue   worker.Queue[string]
	wanted  atomic.Pointer[Marks]
	// taintedAt holds, for each booked node that has no label yet, when its taint was first read.
	taintedAt sync.Map
	// plain has, by position, the objects that Sync has found plain and need not read again. A changed node is a new object.
	plain []*corev1.Node
}

// NewKeeper returns a Keeper. leaving reports whether a removal is recorded for a node right now.
func NewKeeper(c client.Client, events record.EventRecorder, leaving func(node string) bool,
	deleting func(context.Context, *corev1.Node) (bool, error),
) *Keeper {
	return &Keeper{client: c, events: events, leaving: leaving, deleting: deleting, queue: worker.NewQueue[string](30 * time.Second)}
}

// Sync has every node put right whose marks differ from those wanted.
func (k *Keeper) Sync(nodes []*cluster.Node, wanted *Marks) {
	k.wanted.Store(wanted)
	k.plain = slices.Grow(k.plain[:0], len(nodes))[:len(nodes)]
	for i, node := range nodes {
		object := node.Object()
		if k.plain[i] != object && isPlain(object) {
			k.plain[i] = object
		}
		if k.plain[i] == object && !wanted.marks(node.Name) || wanted.Dying.Has(node.Name) {
			continue
		}
		if k.orphaned(object, wanted) || bookingDiffers(node, wanted) || steeringDiffers(object, wanted) {
			k.queue.AddUnlessRetrying(object.Name)
		}
	}
}

func (w *Marks) marks(node string) bool {
	_, exclusive := w.Exclusive[node]
	return exclusive || slices.ContainsFunc(steeringTaints, func(key string) bool { return w.Steering[key].Has(node) })
}

// isPlain reports whether a node has nothing that Sync might take off.
func isPlain(node *corev1.Node) bool {
	return !HasMarks(node) && !nodestate.HasTaint(node, nodestate.DeletionTaint) && !nodestate.HasTaint(node, CandidateTaint)
}

func (k *Keeper) orphaned(node *corev1.Node, wanted *Marks) bool {
	inherited := nodestate.HasTaint(node, nodestate.DeletionTaint) || nodestate.HasTaint(node, CandidateTaint)
	own := nodestate.Marked(node, nodestate.MarkDeletion) || nodestate.Marked(node, nodestate.MarkCandidate) || nodestate.HasBindingCordon(node)
	return (own || inherited && wanted.Inherited.Has(node.Name)) && !k.leaving(node.Name)
}

func steeringDiffers(node *corev1.Node, wanted *Marks) bool {
	return slices.ContainsFunc(steeringTaints, func(key string) bool { return nodestate.HasTaint(node, key) != wanted.Steering[key].Has(node.Name) })
}

func bookingDiffers(node *cluster.Node, wanted *Marks) bool {
	object := node.Object()
	label, tainted := object.Labels[v1alpha1.BookingLabel], nodestate.HasTaint(object, v1alpha1.BookedTaint)
	if booking, ok := wanted.Exclusive[object.Name]; ok {
		return !tainted || label != booking
	}
	return tainted || label != "" && !slices.ContainsFunc(node.Pods(), selectsBooking)
}

// Run works until the context ends.
func (k *Keeper) Run(ctx context.Context) {
	k.queue.Run(ctx, workers, "Cannot update a node's marks", func(ctx context.Context, name string) error {
		return client.IgnoreNotFound(k.syncNode(ctx, name))
	})
}

func (k *Keeper) syncNode(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	wanted := k.wanted.Load()
	booking, booked := wanted.Exclusive[name]
	// The time is checked before the pods are read: only a read that began after it proves anything.
	settled := k.settled(name)
	pods, err := Pods(ctx, k.client, name)
	if err != nil {
		return err
	}
	foreign := func(pod *corev1.Pod) bool { return cluster.Movable(pod) && !wanted.Consumes(booking, pod) }
	var cleaned, wasTainted bool
	var cleanErr error
	node, _, err := Edit(ctx, k.client, name, func(node *corev1.Node) {
		cleaned, cleanErr = k.clean(ctx, node, wanted)
		setSteering(node, wanted.Steering)
		if wasTainted = nodestate.HasTaint(node, v1alpha1.BookedTaint); !booked {
			unbook(node, pods)
			return
		}
		addTaint(node, v1alpha1.BookedTaint, "", corev1.TaintEffectNoSchedule)
		if wasTainted && settled && !slices.ContainsFunc(pods, foreign) {
			metav1.SetMetaDataLabel(&node.ObjectMeta, v1alpha1.BookingLabel, booking)
		}
	})
	if err != nil || !booked || !wasTainted || node.Labels[v1alpha1.BookingLabel] == booking {
		k.taintedAt.Delete(name)
	}
	if err != nil {
		return err
	}
	if booked && node.Labels[v1alpha1.BookingLabel] != booking {
		k.taintedAt.LoadOrStore(name, time.Now())
		k.queue.AddAfter(name, Settle/4)
	}
	if cleaned {
		k.events.Eventf(node, corev1.EventTypeNormal, "ClusterAutoscalerCleanup", "removed the taints of an unfinished removal from node %s", name)
	}
	return cleanErr
}

func (k *Keeper) settled(name string) bool {
	since, _ := k.taintedAt.Load(name)
	at, ok := since.(time.Time)
	return ok && time.Since(at) >= Settle
}

// clean takes off the taints that nobody is left to remove, and reports whether the hard one was there.
func (k *Keeper) clean(ctx context.Context, node *corev1.Node, wanted *Marks) (bool, error) {
	if wanted.Dying.Has(node.Name) || !k.orphaned(node, wanted) {
		return false, nil
	}
	tainted := nodestate.Closed(node)
	if tainted || nodestate.HasBindingCordon(node) {
		if deleting, err := k.deleting(ctx, node); deleting || err != nil {
			return false, err
		}
	}
	if tainted && wanted.Inherited.Has(node.Name) && cordonedByStock(node) {
		node.Spec.Unschedulable = false
	}
	nodestate.EndBinding(node)
	Reopen(node)
	removeTaint(node, nodestate.DeletionTaint)
	if dropCandidate(node); wanted.Inherited.Has(node.Name) {
		removeTaint(node, CandidateTaint)
	}
	return tainted, nil
}

// cordonedByStock reports whether Cluster Autoscaler, and nobody else, set a node's cordon. A write
// that finds the cordon there does not become its manager, so an administrator's is not mistaken.
func cordonedByStock(node *corev1.Node) (stock bool) {
	for _, entry := range node.ManagedFields {
		var owned struct {
			Spec struct {
				Cordon *struct{} `json:"f:unschedulable"`
			} `json:"f:spec"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil || owned.Spec.Cordon == nil {
			continue
		}
		if stock = strings.HasPrefix(entry.Manager, stockManager); !stock {
			break
		}
	}
	return stock
}
