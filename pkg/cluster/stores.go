package cluster

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/deviceclass/extendedresourcecache"
	"k8s.io/klog/v2"
)

// Stores holds the namespaces, volumes and devices. Plugins insist on reading them through an
// informer factory, so they live in one that has no client and is never started: its caches
// change only with the model, and stand still during a pass.
type Stores struct {
	informers.SharedInformerFactory
	// ExtendedResources maps resource names to the DeviceClasses that provide them.
	ExtendedResources *extendedresourcecache.ExtendedResourceCache
}

func newStores() *Stores {
	s := &Stores{
		SharedInformerFactory: informers.NewSharedInformerFactory(nil, 0),
		ExtendedResources:     extendedresourcecache.NewExtendedResourceCache(klog.Background()),
	}
	s.indexDevices()
	s.indexVolumes()
	return s
}

func (s *Stores) storeOf(obj runtime.Object) cache.Store {
	switch obj.(type) {
	case *corev1.Namespace:
		return s.Core().V1().Namespaces().Informer().GetStore()
	case *corev1.PersistentVolume:
		return s.Core().V1().PersistentVolumes().Informer().GetStore()
	case *corev1.PersistentVolumeClaim:
		return s.Core().V1().PersistentVolumeClaims().Informer().GetStore()
	case *storagev1.StorageClass:
		return s.Storage().V1().StorageClasses().Informer().GetStore()
	case *storagev1.CSINode:
		return s.Storage().V1().CSINodes().Informer().GetStore()
	case *storagev1.CSIDriver:
		return s.Storage().V1().CSIDrivers().Informer().GetStore()
	case *storagev1.CSIStorageCapacity:
		return s.Storage().V1().CSIStorageCapacities().Informer().GetStore()
	case *storagev1.VolumeAttachment:
		return s.Storage().V1().VolumeAttachments().Informer().GetStore()
	case *resourcev1.ResourceClaim:
		return s.Resource().V1().ResourceClaims().Informer().GetStore()
	case *resourcev1.ResourceClaimTemplate:
		return s.Resource().V1().ResourceClaimTemplates().Informer().GetStore()
	case *resourcev1.ResourceSlice:
		return s.Resource().V1().ResourceSlices().Informer().GetStore()
	case *resourcev1.DeviceClass:
		return s.Resource().V1().DeviceClasses().Informer().GetStore()
	case *resourcev1.DeviceTaintRule:
		return s.Resource().V1().DeviceTaintRules().Informer().GetStore()
	}
	return nil
}

// A store fails only on an object without metadata, which storeOf does not let through.

func (s *Stores) set(obj runtime.Object) bool {
	store := s.storeOf(obj)
	if store == nil {
		return false
	}
	if class, ok := obj.(*resourcev1.DeviceClass); ok {
		if old, exists, _ := store.Get(class); exists {
			s.ExtendedResources.OnUpdate(old, class)
		} else {
			s.ExtendedResources.OnAdd(class, false)
		}
	}
	return store.Update(obj) == nil
}

func (s *Stores) delete(obj runtime.Object) bool {
	store := s.storeOf(obj)
	if store == nil {
		return false
	}
	if class, ok := obj.(*resourcev1.DeviceClass); ok {
		s.ExtendedResources.OnDelete(class)
	}
	return store.Delete(obj) == nil
}

// Put adds or replaces a volume or device object for the length of the trial.
func (m *Model) Put(obj runtime.Object) {
	old, existed, _ := m.Stores.storeOf(obj).Get(obj)
	m.Stores.set(obj)
	m.OnUndo(func() {
		if previous, ok := old.(runtime.Object); existed && ok {
			m.Stores.set(previous)
		} else {
			m.Stores.delete(obj)
		}
	})
}
