package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/actuator"
	"headroom.dev/headroom/pkg/autoscaler/actuator/nodewriter"
	"headroom.dev/headroom/pkg/autoscaler/actuator/removal"
	"headroom.dev/headroom/pkg/autoscaler/report/ca"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/machineapi"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/nodestate"
	"headroom.dev/headroom/pkg/planinput"
)

const (
	// stopTimeout outlasts the scheduler's grace period.
	stopTimeout = 2 * time.Minute
	// decrementTimeout is how long a group's controller is given to act on a last decrement.
	decrementTimeout = 30 * time.Second
)

// Cleanup takes back all that Headroom has put on other people's objects, drops its own records and
// releases the Lease. It can be run again after a failure.
func Cleanup(ctx context.Context, config *rest.Config, options *Options) error {
	access, err := options.access(config)
	if err != nil {
		return err
	}
	c, err := access.client(config, nodeQPS)
	if err != nil {
		return err
	}
	kube, err := kubernetes.NewForConfig(limited(config, nodeQPS))
	if err != nil {
		return err
	}
	namespace, err := access.namespace(ctx, c)
	if err != nil {
		return fmt.Errorf("finding the machine namespace: %w", err)
	}
	backends, err := access.backends(namespace)
	if err != nil {
		return err
	}
	if options.stopDeployment != "" {
		if err := stop(ctx, kube, options.stopDeployment); err != nil {
			return fmt.Errorf("stopping Deployment %s: %w", options.stopDeployment, err)
		}
	}
	err = errors.Join(markStopped(ctx, c), clearGroups(ctx, c, backends), undoSurges(ctx, c, backends), clearDeletionCosts(ctx, c),
		machineapi.ReleaseAutoscalers(ctx, limited(config, nodeQPS), namespace), clearConfigMaps(ctx, c, kube, namespace))
	if err != nil {
		return err
	}
	return releaseLease(ctx, kube.CoordinationV1(), namespace)
}

func stop(ctx context.Context, kube kubernetes.Interface, deployment string) error {
	namespace, name, ok := strings.Cut(deployment, "/")
	if !ok {
		return errors.New("--stop-deployment takes NAMESPACE/NAME")
	}
	deployments := kube.AppsV1().Deployments(namespace)
	scale, err := deployments.GetScale(ctx, name, metav1.GetOptions{})
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	err = kube.AppsV1().RESTClient().Patch(types.MergePatchType).Namespace(namespace).Resource("deployments").Name(name).
		SubResource("scale").Body([]byte(`{"spec":{"replicas":0}}`)).Do(ctx).Error()
	if err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, time.Second/2, stopTimeout, true, func(ctx context.Context) (bool, error) {
		pods, err := kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{
			LabelSelector: scale.Status.Selector, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
		})
		return err == nil && len(pods.Items) == 0, err
	})
}

// markStopped is for the HeadroomConfig, which outlasts an uninstall and would say for ever that Headroom acts.
func markStopped(ctx context.Context, c client.Client) error {
	before := &v1alpha1.HeadroomConfig{}
	if err := c.Get(ctx, client.ObjectKey{Name: configName}, before); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading the HeadroomConfig: %w", err)
	}
	object := before.DeepCopy()
	active := activeState{reasonNotRunning, "headroom-scheduler was stopped, and its marks were cleaned up"}.condition()
	active.ObservedGeneration = object.Generation
	meta.SetStatusCondition(&object.Status.Conditions, active)
	return client.IgnoreNotFound(c.Status().Patch(ctx, object, client.MergeFrom(before)))
}

// clearGroups leaves a node closed to pods if its machine is being deleted, or still may be. The
// NodeGroups go last and only if all went well, as the next run needs them to tell such nodes.
func clearGroups(ctx context.Context, c client.Client, backends nodegroup.Backends) error {
	var list v1alpha1.NodeGroupList
	if err := c.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("listing NodeGroups: %w", err)
	}
	var errs []error
	closed := sets.New[string]()
	for i := range list.Items {
		object := &list.Items[i]
		if err := unmark(ctx, backends, object, closed); err != nil {
			errs = append(errs, fmt.Errorf("group %s: %w", object.Spec.Group, err))
			for _, r := range object.Status.Removals {
				closed.Insert(r.Node)
			}
		}
	}
	if err := errors.Join(errors.Join(errs...), clearNodes(ctx, c, backends, closed)); err != nil {
		return err
	}
	for i := range list.Items {
		errs = append(errs, client.IgnoreNotFound(c.Delete(ctx, &list.Items[i])))
	}
	return errors.Join(errs...)
}

// unmark first lets a decrement that was just written take its machine. Without the mark, it would
// take any.
func unmark(ctx context.Context, backends nodegroup.Backends, object *v1alpha1.NodeGroup, closed sets.Set[string]) error {
	ref := record.Ref(object)
	backend := backends.For(ref)
	var live *nodegroup.Live
	err := wait.PollUntilContextTimeout(ctx, time.Second/2, decrementTimeout, true, func(ctx context.Context) (_ bool, err error) {
		live, err = backend.Read(ctx, ref)
		return err == nil && (len(object.Status.Removals) == 0 || removal.Excess(live) <= 0), err
	})
	switch {
	case wait.Interrupted(err):
		return fmt.Errorf("its controller has not deleted the machines above its replicas: %w", err)
	case apierrors.IsNotFound(err) || meta.IsNoMatchError(err):
		live, err = &nodegroup.Live{}, nil
	case err != nil:
		return err
	}
	for _, r := range object.Status.Removals {
		if live.Machine(r.Machine) == nil { // It may have been orphaned.
			if unmarkErr := backend.Unmark(ctx, ref, r.Machine); !meta.IsNoMatchError(unmarkErr) {
				err = errors.Join(err, unmarkErr)
			}
		}
	}
	for _, machine := range live.Machines {
		if machine.Deleting {
			closed.Insert(machine.Node)
		} else if machine.Mark == nodegroup.MarkedByUs {
			err = errors.Join(err, backend.Unmark(ctx, ref, machine.Name))
		}
	}
	return err
}

func clearNodes(ctx context.Context, c client.Client, backends nodegroup.Backends, closed sets.Set[string]) error {
	var list corev1.NodeList
	if err := c.List(ctx, &list); err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	var errs []error
	for i := range list.Items {
		node := &list.Items[i]
		marked := nodewriter.HasMarks(node) || metav1.HasAnnotation(node.ObjectMeta, nodestate.FailedDrainAnnotation)
		if marked && !closed.Has(node.Name) {
			if err := clearNode(ctx, c, backends, node); client.IgnoreNotFound(err) != nil {
				errs = append(errs, fmt.Errorf("node %s: %w", node.Name, err))
			}
		}
	}
	return errors.Join(errs...)
}

func clearNode(ctx context.Context, c client.Client, backends nodegroup.Backends, node *corev1.Node) error {
	if deleting, err := removal.MachineDeleting(ctx, backends, node); deleting || err != nil {
		return err
	}
	pods, err := nodewriter.Pods(ctx, c, node.Name)
	if err == nil {
		_, _, err = nodewriter.Edit(ctx, c, node.Name, func(node *corev1.Node) { nodewriter.ClearMarks(node, pods) })
	}
	return err
}

func undoSurges(ctx context.Context, c client.Client, backends nodegroup.Backends) error {
	var list corev1.PodList
	if err := c.List(ctx, &list, client.HasLabels{v1alpha1.SurgeLabel}); err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	var errs []error
	for i := range list.Items {
		_, err := removal.UndoSurges(ctx, c, backends, list.Items[i].Spec.NodeName)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func clearDeletionCosts(ctx context.Context, c client.Client) error {
	const page = 2000
	var errs []error
	for next := ""; ; {
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
		if err := c.List(ctx, list, client.Limit(page), client.Continue(next)); err != nil {
			return fmt.Errorf("listing pods: %w", err)
		}
		for i := range list.Items {
			if pod := &list.Items[i]; pod.Annotations[v1alpha1.DeletionCostAnnotation] != "" {
				errs = append(errs, actuator.SetDeletionCost(ctx, c, client.ObjectKeyFromObject(pod), ""))
			}
		}
		if next = list.Continue; next == "" {
			return errors.Join(errs...)
		}
	}
}

// clearConfigMaps leaves the status ConfigMap alone unless Headroom was the one writing it. It also leaves limits
// that nothing else records, since Headroom may be stopped only for a while.
func clearConfigMaps(ctx context.Context, c client.Client, kube kubernetes.Interface, namespace string) error {
	var stored corev1.ConfigMap
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: planinput.RetainedName}, &stored); client.IgnoreNotFound(err) != nil {
		return err
	}
	names := []string{planinput.HandoverName}
	if retained, _ := planinput.ReadRetained(&stored); !retained.Restrains() { // What cannot be read restrains nothing.
		names = append(names, planinput.RetainedName)
	}
	held, err := kube.CoordinationV1().Leases(namespace).Get(ctx, v1alpha1.AutoscalerLease, metav1.GetOptions{})
	if err == nil && ptr.Deref(held.Spec.HolderIdentity, "") == v1alpha1.LeaseHolder {
		names = append(names, ca.StatusName)
	}
	err = client.IgnoreNotFound(err)
	for _, name := range names {
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		err = errors.Join(err, client.IgnoreNotFound(c.Delete(ctx, configMap)))
	}
	return err
}
