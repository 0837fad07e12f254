// Package oracle gives upstream's verdict on a pod the slow way: the stock snapshot of the whole
// cluster, and a fresh PreFilter and Filter. It shares no code with the simulator.
package oracle

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/dynamic-resource-allocation/deviceclass/extendedresourcecache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodevolumelimits"
	"k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
)

// Oracle holds a cluster as plain lists.
type Oracle struct {
	framework framework.Framework
	snapshot  *swappable
	nodes     map[string]*corev1.Node
	pods      map[string][]resident
	serial    int
}

type resident struct {
	*corev1.Pod
	template *corev1.Pod
	virtual  bool
}

// swappable lets one framework see a new snapshot for each question.
type swappable struct{ fwk.SharedLister }

// noDevices is enough for pods that claim none.
type noDevices struct {
	fwk.SharedDRAManager
	classes *extendedresourcecache.ExtendedResourceCache
}

func (d noDevices) DeviceClassResolver() fwk.DeviceClassResolver { return d.classes }

// New returns an oracle with upstream's default profile and an empty cluster.
func New(t testing.TB) *Oracle {
	metrics.Register()
	config, err := latest.Default()
	if err != nil {
		t.Fatal(err)
	}
	o := &Oracle{snapshot: &swappable{cache.NewEmptySnapshot()}, nodes: map[string]*corev1.Node{}, pods: map[string][]resident{}}
	factory := informers.NewSharedInformerFactory(nil, 0)
	o.framework, err = runtime.NewFramework(t.Context(), plugins.NewInTreeRegistry(), &config.Profiles[0],
		runtime.WithSnapshotSharedLister(o.snapshot), runtime.WithInformerFactory(factory), runtime.WithParallelism(1),
		runtime.WithSharedDRAManager(noDevices{classes: extendedresourcecache.NewExtendedResourceCache(klog.Background())}),
		runtime.WithSharedCSIManager(nodevolumelimits.NewCSIManager(factory.Storage().V1().CSINodes().Lister())))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

// AddNode adds a node.
func (o *Oracle) AddNode(node *corev1.Node) { o.nodes[node.Name] = node }

// RemoveNode removes a node and its pods.
func (o *Oracle) RemoveNode(name string) {
	delete(o.nodes, name)
	delete(o.pods, name)
}

// AddPod puts a copy of a pod on a node.
func (o *Oracle) AddPod(template *corev1.Pod, node string, virtual bool) {
	o.serial++
	pod := template.DeepCopy()
	pod.Name = fmt.Sprint("pod", o.serial)
	pod.UID, pod.Spec.NodeName = types.UID(pod.Name), node
	o.pods[node] = append(o.pods[node], resident{pod, template, virtual})
}

// RemovePod removes one copy of a pod from a node. It panics if there is none.
func (o *Oracle) RemovePod(template *corev1.Pod, node string) {
	for i, r := range o.pods[node] {
		if r.template == template {
			o.pods[node] = append(o.pods[node][:i], o.pods[node][i+1:]...)
			return
		}
	}
	panic("no such pod on " + node)
}

// Accepting returns the nodes that accept the pod. To a real pod, virtual ones are only the
// resources and ports that they take.
func (o *Oracle) Accepting(ctx context.Context, pod *corev1.Pod, virtual bool) map[string]bool {
	var nodes []*corev1.Node
	var pods, faceless []*corev1.Pod
	for name, node := range o.nodes {
		nodes = append(nodes, node)
		for _, r := range o.pods[name] {
			if r.virtual && !virtual {
				faceless = append(faceless, r.Pod)
			} else {
				pods = append(pods, r.Pod)
			}
		}
	}
	snapshot := cache.NewSnapshot(pods, nodes)
	o.snapshot.SharedLister = snapshot

	accepting, state := map[string]bool{}, framework.NewCycleState()
	result, status, _ := o.framework.RunPreFilterPlugins(ctx, state, pod)
	if !status.IsSuccess() {
		return accepting
	}
	// PreFilter has counted labels and terms by now. Filter reads resources and ports from the node, and with the
	// fast path for hostnames those too.
	for _, pod := range faceless {
		pod = pod.DeepCopy()
		pod.Namespace, pod.Labels, pod.Spec.Affinity = "", nil, nil
		info, _ := snapshot.Get(pod.Spec.NodeName)
		podInfo, _ := framework.NewPodInfo(pod)
		info.AddPodInfo(podInfo)
	}
	infos, _ := snapshot.List()
	for _, info := range infos {
		if name := info.Node().Name; (result.AllNodes() || result.NodeNames.Has(name)) && o.framework.RunFilterPlugins(ctx, state, pod, info).IsSuccess() {
			accepting[name] = true
		}
	}
	return accepting
}
