package cluster

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// Node is a real node, or one that a trial has added.
type Node struct {
	// The free amounts repeat what info holds. They come first because a search reads little else.
	freeCPU, freeMemory int64
	freeSlots           int
	hidden, closed      bool

	// Kind is shared with the nodes that differ from this one in name and size alone.
	Kind *Kind
	// Index is the node's position in Model.All.
	Index int
	Name  string

	info    *framework.NodeInfo
	tenants []Tenant
	pods    []*Pod
	// unsorted is true when pods is not in order of name.
	unsorted bool
	// workload and daemons sum the requests of the real pods that take room.
	workload, daemons framework.Resource
	movable           int
	// expendable counts the real pods that take none.
	expendable int
}

// Tenant is the pods of one class on one node.
type Tenant struct {
	Class *Class
	Count int
}

func newNode(name string) *Node { return &Node{Name: name, info: framework.NewNodeInfo()} }

// Object returns the API object.
func (n *Node) Object() *corev1.Node { return n.info.Node() }

// Info returns the node as filters read it, trial pods included. Its lists of pods with affinity
// are empty: affinity is answered from the model's index.
func (n *Node) Info() *framework.NodeInfo { return n.info }

// Tenants returns what takes room on the node, trial pods included, in no particular order.
func (n *Node) Tenants() []Tenant { return n.tenants }

// Bound returns the real pods on the node, expendable ones included, in order of name.
func (n *Node) Bound() []*Pod {
	if n.unsorted {
		slices.SortFunc(n.pods, func(a, b *Pod) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
		n.unsorted = false
	}
	return n.pods
}

// Pods returns the API objects of Bound.
func (n *Node) Pods() []*corev1.Pod {
	pods := make([]*corev1.Pod, len(n.pods))
	for i, p := range n.Bound() {
		pods[i] = p.Pod
	}
	return pods
}

// Workload returns the requests of the real pods that would have to move. Expendable ones do not count.
func (n *Node) Workload() *framework.Resource { return &n.workload }

// Daemons returns the requests of the real pods that belong to the node.
func (n *Node) Daemons() *framework.Resource { return &n.daemons }

// MovableCount returns the number of pods that Workload sums.
func (n *Node) MovableCount() int { return n.movable }

// Hidden reports whether a trial has taken the node out of the cluster.
func (n *Node) Hidden() bool { return n.hidden }

// Open reports whether searches may put pods on the node.
func (n *Node) Open() bool { return !n.hidden && !n.closed }

// MayFit is false when the node lacks the CPU, memory or pod slot for one more pod of the shape.
func (n *Node) MayFit(s *Shape) bool {
	return n.freeSlots > 0 &&
		(s.Requests.MilliCPU <= n.freeCPU || s.Requests.MilliCPU <= 0) &&
		(s.Requests.Memory <= n.freeMemory || s.Requests.Memory <= 0)
}

// Room returns how many pods of the shape the node's free resources cover. A resource that the node
// does not list is passed over, because a DRA driver may provide it: the filters decide.
func (n *Node) Room(s *Shape) int { return n.roomBeside(s, &framework.Resource{}, 0) }

func (n *Node) roomBeside(s *Shape, taken *framework.Resource, slots int) int {
	have, used := n.info.Allocatable, n.info.Requested
	room := min(int64(n.freeSlots-slots),
		times(n.freeCPU-taken.MilliCPU, s.Requests.MilliCPU),
		times(n.freeMemory-taken.Memory, s.Requests.Memory),
		times(have.EphemeralStorage-used.EphemeralStorage-taken.EphemeralStorage, s.Requests.EphemeralStorage))
	for name, request := range s.Requests.ScalarResources {
		if amount := have.ScalarResources[name]; amount > 0 {
			room = min(room, times(amount-used.ScalarResources[name]-taken.ScalarResources[name], request))
		}
	}
	return int(max(room, 0))
}

func times(free, request int64) int64 {
	if request <= 0 {
		return math.MaxInt64
	}
	return free / request
}

// seat adds count copies of a pod, or removes them if count is negative. NodeInfo's own methods
// take one pod at a time and find it by UID, which copies do not have.
func (n *Node) seat(class *Class, pod *framework.PodInfo, usage fwk.PodResource, count int) {
	info := n.info
	for range count {
		info.Pods = append(info.Pods, pod)
	}
	for i, left := len(info.Pods)-1, -count; left > 0; i-- {
		if info.Pods[i] == fwk.PodInfo(pod) {
			end := len(info.Pods) - 1
			info.Pods[i], info.Pods[end] = info.Pods[end], nil
			info.Pods = info.Pods[:end]
			left--
		}
	}
	addResource(info.Requested, usage.Resource, int64(count))
	info.NonZeroRequested.MilliCPU += int64(count) * usage.Non0CPU
	info.NonZeroRequested.Memory += int64(count) * usage.Non0Mem
	n.countTenants(class, count)
	if len(class.Ports) > 0 {
		n.collectPorts()
	}
	n.refresh()
}

func (n *Node) countTenants(class *Class, count int) {
	i := slices.IndexFunc(n.tenants, func(t Tenant) bool { return t.Class == class })
	if i < 0 {
		n.tenants = append(n.tenants, Tenant{class, count})
	} else if n.tenants[i].Count += count; n.tenants[i].Count == 0 {
		n.tenants = slices.Delete(n.tenants, i, i+1)
	}
}

// collectPorts starts afresh because two pods can name one port, and the first to go must not free it.
func (n *Node) collectPorts() {
	clear(n.info.UsedPorts)
	for _, t := range n.tenants {
		for _, port := range t.Class.Ports {
			n.info.UsedPorts.Add(port.HostIP, string(port.Protocol), port.HostPort)
		}
	}
}

func (n *Node) refresh() {
	n.freeCPU = n.info.Allocatable.MilliCPU - n.info.Requested.MilliCPU
	n.freeMemory = n.info.Allocatable.Memory - n.info.Requested.Memory
	n.freeSlots = n.info.Allocatable.AllowedPodNumber - len(n.info.Pods)
}
