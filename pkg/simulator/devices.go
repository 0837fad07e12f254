package simulator

import (
	"cmp"
	"errors"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"headroom.dev/headroom/pkg/cluster"
)

// devices serves DynamicResources from the model. An allocation is written straight into the model's
// claims for the length of the trial, so none is ever pending.
type devices struct {
	model *cluster.Model
	// node is the one that the next PreFilter is for. The plugin is shown the devices that can serve it and no
	// others, or each pod would cost as much as all the cluster's devices.
	node string
}

var _ fwk.SharedDRAManager = (*devices)(nil)

func (d *devices) ResourceClaims() fwk.ResourceClaimTracker { return d }
func (d *devices) ResourceSlices() fwk.ResourceSliceLister  { return d }
func (d *devices) DeviceClasses() fwk.DeviceClassLister     { return deviceClasses{d.model.Stores} }
func (d *devices) DeviceClassResolver() fwk.DeviceClassResolver {
	return d.model.Stores.ExtendedResources
}

// ListWithDeviceTaintRules sorts the slices because the allocator takes the first device that suits.
func (d *devices) ListWithDeviceTaintRules() ([]*resourcev1.ResourceSlice, error) {
	list, _ := d.model.Stores.DevicesFor(d.node)
	slices.SortFunc(list, func(a, b *resourcev1.ResourceSlice) int { return cmp.Compare(a.Name, b.Name) })
	rules, err := d.model.Stores.Resource().V1().DeviceTaintRules().Lister().List(labels.Everything())
	for i := range list {
		for _, rule := range rules {
			list[i] = tainted(list[i], &rule.Spec)
		}
	}
	return list, err
}

// tainted returns the slice, or a copy in which the devices that a rule selects have its taint.
func tainted(slice *resourcev1.ResourceSlice, rule *resourcev1.DeviceTaintRuleSpec) *resourcev1.ResourceSlice {
	selects := func(wanted *string, name string) bool { return ptr.Deref(wanted, name) == name }
	selector := rule.DeviceSelector
	if selector == nil || !selects(selector.Driver, slice.Spec.Driver) || !selects(selector.Pool, slice.Spec.Pool.Name) {
		return slice
	}
	slice = slice.DeepCopy()
	for i := range slice.Spec.Devices {
		if device := &slice.Spec.Devices[i]; selects(selector.Device, device.Name) {
			device.Taints = append(device.Taints, rule.Taint)
		}
	}
	return slice
}

func (d *devices) List() ([]*resourcev1.ResourceClaim, error) {
	return d.model.Stores.Resource().V1().ResourceClaims().Lister().List(labels.Everything())
}

func (d *devices) Get(namespace, name string) (*resourcev1.ResourceClaim, error) {
	return d.model.Stores.Resource().V1().ResourceClaims().Lister().ResourceClaims(namespace).Get(name)
}

func (d *devices) ListAllAllocatedDevices() (sets.Set[structured.DeviceID], error) {
	state, err := d.GatherAllocatedState()
	if err != nil {
		return nil, err
	}
	for shared := range state.AllocatedSharedDeviceIDs {
		state.AllocatedDevices.Insert(shared.GetDeviceID())
	}
	return state.AllocatedDevices, nil
}

func (d *devices) GatherAllocatedState() (*structured.AllocatedState, error) {
	_, claims := d.model.Stores.DevicesFor(d.node)
	state := &structured.AllocatedState{
		AllocatedDevices:         sets.Set[structured.DeviceID]{},
		AllocatedSharedDeviceIDs: sets.Set[structured.SharedDeviceID]{},
		AggregatedCapacity:       structured.NewConsumedCapacityCollection(),
	}
	for _, claim := range claims {
		if allocation := claim.Status.Allocation; allocation != nil {
			for i := range allocation.Devices.Results {
				take(state, &allocation.Devices.Results[i])
			}
		}
	}
	return state, nil
}

func take(state *structured.AllocatedState, result *resourcev1.DeviceRequestAllocationResult) {
	id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
	switch {
	case ptr.Deref(result.AdminAccess, false):
		// Monitoring a device does not take it from anyone.
	case result.ShareID == nil:
		state.AllocatedDevices.Insert(id)
	default:
		state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
		state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
	}
}

func (d *devices) SignalClaimPendingAllocation(uid types.UID, claim *resourcev1.ResourceClaim) error {
	if _, err := d.Get(claim.Namespace, claim.Name); err != nil {
		// The plugin gives one name to all the claims that it makes for extended resources.
		claim.ObjectMeta = metav1.ObjectMeta{Namespace: claim.Namespace, Name: string(uid), UID: uid}
	}
	d.model.Put(claim)
	return nil
}

func (d *devices) GetPendingAllocation(types.UID) *resourcev1.AllocationResult { return nil }
func (d *devices) MaybeRemoveClaimPendingAllocation(types.UID, bool) bool      { return false }
func (d *devices) AssumedClaimRestore(string, string)                          {}

func (d *devices) AssumeClaimAfterAPICall(*resourcev1.ResourceClaim) error {
	return errors.New("a simulation makes no API calls")
}

type deviceClasses struct{ stores *cluster.Stores }

func (c deviceClasses) List() ([]*resourcev1.DeviceClass, error) {
	return c.stores.Resource().V1().DeviceClasses().Lister().List(labels.Everything())
}

func (c deviceClasses) Get(name string) (*resourcev1.DeviceClass, error) {
	return c.stores.Resource().V1().DeviceClasses().Lister().Get(name)
}
