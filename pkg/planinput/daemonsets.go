package planinput

import (
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"headroom.dev/headroom/pkg/demand"
)

// daemonSets gives the groups each DaemonSet with its template as admission would leave it. Until a group has run
// its pod, nothing else tells of a LimitRange's default requests, a RuntimeClass's overhead or the pod's priority.
type daemonSets struct {
	written map[types.NamespacedName]*appsv1.DaemonSet
	// rules are the objects that admission reads. admission is nil if they have changed since the last Build.
	rules     map[ruleKey]runtime.Object
	admission *demand.Admission
}

type ruleKey struct {
	kind reflect.Type
	name types.NamespacedName
}

func nameOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (b *Builder) observeRule(rule runtime.Object, deleted bool) (changed bool) {
	key := ruleKey{reflect.TypeOf(rule), nameOf(rule.(metav1.Object))}
	if b.daemonSets.rules[key] = rule; deleted {
		delete(b.daemonSets.rules, key)
	}
	b.daemonSets.admission = nil
	return true
}

func (b *Builder) observeDaemonSet(ds *appsv1.DaemonSet, deleted bool) (changed bool) {
	if deleted {
		delete(b.daemonSets.written, nameOf(ds))
		return b.Groups.Delete(ds)
	}
	b.daemonSets.written[nameOf(ds)] = ds
	return b.daemonSets.admission == nil || b.Groups.Set(b.daemonSets.admitted(ds))
}

// admitDaemonSets catches up with the rules once, however many of them have changed.
func (b *Builder) admitDaemonSets() {
	if d := &b.daemonSets; d.admission == nil {
		d.admission = demand.NewAdmission(slices.Collect(maps.Values(d.rules)))
		for _, ds := range d.written {
			b.Groups.Set(d.admitted(ds))
		}
	}
}

// admitted leaves a DaemonSet as it is if its pods would be refused. Its status shows that once a node suits it.
func (d *daemonSets) admitted(ds *appsv1.DaemonSet) *appsv1.DaemonSet {
	pod := &corev1.Pod{Spec: ds.Spec.Template.Spec}
	pod.Namespace = ds.Namespace
	pod, err := d.admission.Admit(pod)
	if err != nil {
		return ds
	}
	admitted := *ds
	admitted.Spec.Template.Spec = pod.Spec
	return &admitted
}
