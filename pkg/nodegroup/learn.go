package nodegroup

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/lists"
)

// These keep a NodeGroup well inside what etcd stores.
const (
	mostVarying = 256
	mostDevices = 512
)

// revised drops whatever was learned about an earlier template, or held against earlier promises.
func revised(known *v1alpha1.LearnedShape, pool *Pool, now time.Time) *v1alpha1.LearnedShape {
	a := &pool.annotated
	// Creation times are in whole seconds, and so is this once it has been stored.
	since := metav1.NewTime(now.Truncate(time.Second))
	template := Fingerprint(pool.Shape, pool.annotation(v1alpha1.ShapeRevisionAnnotation),
		a.sizes[corev1.ResourceCPU], a.sizes[corev1.ResourceMemory], a.sizes[corev1.ResourceEphemeralStorage])
	promises := Fingerprint(a.labels, a.draDriver, a.gpu, pool.Capacity[a.gpu])
	if len(a.resources) > 0 {
		promises = Fingerprint(promises, a.resources)
	}
	if len(a.csiDrivers) > 0 {
		promises = Fingerprint(promises, a.csiDrivers)
	}
	switch {
	case known == nil || known.Template.Hash != template:
		return &v1alpha1.LearnedShape{
			Template: v1alpha1.Revision{Hash: template, Since: since},
			Promises: v1alpha1.Revision{Hash: promises, Since: since},
			Replaced: known != nil,
		}
	case known.Promises.Hash != promises:
		known = known.DeepCopy()
		known.Promises, known.Undelivered = v1alpha1.Revision{Hash: promises, Since: since}, nil
	}
	return known
}

// learner derives a group's shape from its sample nodes and what was known before.
type learner struct {
	pool     *Pool
	settings *config.Settings
	known    *v1alpha1.LearnedShape
	from     sampleNodes
	varying  sets.Set[string]
	lacked   lacked
}

// lacked has, for each trait, when the newest machine that was seen without it was created.
type lacked map[string]time.Time

func (l lacked) note(name string, w sampleNode) {
	if !w.Created.Before(l[name]) {
		l[name] = w.Created
	}
}

// regained reports whether sample nodes that have a trait outweigh the node that lacked it. Older ones
// do not: nodes that were labelled by hand would buy another each time that the last was removed.
func (l *learner) regained(name string) bool {
	newest := l.from[0]
	since, seen := l.lacked[name]
	return isAutomatic(name) || seen && !newest.Created.Before(since) || !seen && newest.watched
}

func (l *learner) shape(pods overhead) *v1alpha1.LearnedShape {
	newest := l.from[0].node
	l.varying = sets.New(l.known.Varying...)
	s := &v1alpha1.LearnedShape{
		Template: l.known.Template, Promises: l.known.Promises, Replaced: l.known.Replaced,
		DeclaredFeatures: newest.object.Status.DeclaredFeatures,
		StaticPods:       pods.staticRequests(),
		CSIDrivers:       driversOf(newest),
		Slices:           slicesOf(newest),
		Undelivered:      l.undelivered(),
	}
	s.Allocatable = l.resources(l.known.Allocatable, func(n *corev1.Node) corev1.ResourceList { return n.Status.Allocatable })
	s.Capacity = l.resources(l.known.Capacity, func(n *corev1.Node) corev1.ResourceList {
		if len(n.Status.Capacity) == 0 {
			return n.Status.Allocatable
		}
		return n.Status.Capacity
	})
	s.Labels, s.UnprovenLabels = l.labels()
	s.Taints, s.UnprovenTaints = l.taints()
	s.Varying = sets.List(l.varying)
	s.Varying = s.Varying[:min(len(s.Varying), mostVarying)]
	return s
}

// shared reports whether all sample nodes have a trait. One that they once differed in is remembered,
// so that it does not come back when the odd node is the only one left.
func (l *learner) shared(name string, has func(*corev1.Node) bool) bool {
	if i := slices.IndexFunc(l.from, func(w sampleNode) bool { return !has(w.node.object) }); i >= 0 {
		l.varying.Insert(name)
		l.lacked.note(name, l.from[i])
	} else if len(l.from) > 1 && l.regained(name) {
		l.varying.Delete(name)
	}
	return !l.varying.Has(name)
}

// resources takes the least of each amount, except of GPUs, where a shortfall is one node's fault.
func (l *learner) resources(known corev1.ResourceList, of func(*corev1.Node) corev1.ResourceList) corev1.ResourceList {
	out := corev1.ResourceList{}
	for _, w := range l.from {
		for name, amount := range of(w.node.object) {
			have, ok := out[name]
			if amount.Sign() > 0 && (!ok || (amount.Cmp(have) > 0) == isGPU(name)) {
				out[name] = amount
			}
		}
	}
	for name, amount := range known {
		if _, shown := out[name]; !shown && !isGPU(name) && l.lackedOnce(name) {
			out[name] = amount
		}
	}
	maps.DeleteFunc(out, func(name corev1.ResourceName, _ quantity) bool {
		if isGPU(name) {
			return !l.from[0].node.has(name)
		}
		if _, proven := known[name]; proven && l.lackedOnce(name) {
			return false
		}
		return !l.shared(string(name), func(n *corev1.Node) bool {
			amount := of(n)[name]
			return amount.Sign() > 0
		})
	})
	return out
}

// lackedOnce reports whether just one machine has been seen without a resource. Its device plugin may have failed, and
// a group that forgot the resource would get no further machine to prove it.
func (l *learner) lackedOnce(name corev1.ResourceName) bool {
	without := lists.Filter(l.from, func(w sampleNode) bool { return !w.node.has(name) })
	if len(without) != 1 {
		return false
	}
	first, seen := l.lacked[string(name)]
	if !seen {
		l.lacked.note(string(name), without[0])
	}
	return !seen || first.Equal(without[0].Created)
}

func (l *learner) labels() (proven, unproven map[string]string) {
	proven, unproven = map[string]string{}, map[string]string{}
	for _, w := range l.from {
		for key, value := range w.node.object.Labels {
			_, copied := w.Labels[key]
			_, templated := l.pool.Labels[key]
			known, wasProven := l.known.Labels[key]
			switch {
			case copied || templated || key == corev1.LabelHostname || strings.HasPrefix(key, "headroom.dev/"):
			case value == w.node.name && isAutomatic(key):
				// Drivers of local storage pin volumes with it. No new node can take their pods.
			case isPlacement(key):
				// A group may span zones or sizes. Its next node is still in one, and the latest is the best guess.
				if w == l.from[0] {
					proven[key] = value
				}
			case !l.shared(key, func(n *corev1.Node) bool { have, ok := n.Labels[key]; return ok && have == value }):
			case len(l.from) > 1 || isAutomatic(key) || wasProven && known == value:
				proven[key] = value
			default:
				unproven[key] = value
			}
		}
	}
	return proven, unproven
}

func isPlacement(key string) bool {
	_, name, _ := strings.Cut(key, "/")
	return name == "zone" || name == "region" || name == "instance-type" || key == corev1.LabelArchStable || key == corev1.LabelOSStable
}

// isAutomatic reports whether a label is of a kind that kubelets, clouds and drivers set, and
// that people do not.
func isAutomatic(key string) bool {
	domain, name, qualified := strings.Cut(key, "/")
	switch domain {
	case "node-role.kubernetes.io":
		return name == "worker"
	case "kubernetes.io", "beta.kubernetes.io", "node.openshift.io", "machine.openshift.io", "cluster.x-k8s.io", "feature.node.kubernetes.io", "nvidia.com":
		return true
	}
	return key == AcceleratorLabel || qualified && strings.HasPrefix(domain, "topology.")
}

// taints are learned only if the nodes seem to have come with them. One that appears on a running
// node is an administrator's, however many nodes get it.
func (l *learner) taints() (proven, unproven []corev1.Taint) {
	newest, firstSight := l.from[0], len(l.known.Allocatable) == 0
	for _, taint := range newest.node.object.Spec.Taints {
		taint.TimeAdded = nil
		if !lasting(taint.Key, l.settings) || hasTaint(newest.Taints, taint) || hasTaint(l.pool.Taints, taint) {
			continue
		}
		onAll := !slices.ContainsFunc(l.from, func(w sampleNode) bool { return !hasTaint(w.node.object.Spec.Taints, taint) })
		suspected := onAll && (firstSight || hasTaint(l.known.UnprovenTaints, taint))
		switch {
		case hasTaint(newest.bornTaints, taint), hasTaint(l.known.Taints, taint), suspected && len(l.from) > 1:
			proven = append(proven, taint)
		case suspected && l.pool.KubeletTaints:
			unproven = append(unproven, taint)
		}
	}
	return proven, unproven
}

// undelivered names the promises that the newest node broke. A node from before a promise was made
// cannot break it, except by being of another architecture.
func (l *learner) undelivered() []string {
	newest, a := l.from[0], &l.pool.annotated
	bound := !newest.Created.Before(l.known.Promises.Since.Time)
	var broken []string
	check := func(name string, kept bool) {
		if !kept {
			l.lacked.note(name, newest)
		}
		if !kept && bound || slices.Contains(l.known.Undelivered, name) && (!kept || !l.regained(name)) {
			broken = append(broken, name)
		}
	}
	for key, value := range a.labels {
		have, ok := newest.node.object.Labels[key]
		if key == corev1.LabelArchStable && ok && have != value && l.pool.shapeOf(newest.member) == l.pool.Shape {
			broken = append(broken, key)
			continue
		}
		check(key, ok && have == value)
	}
	if _, ok := l.pool.Capacity[a.gpu]; ok {
		check(string(a.gpu), newest.node.has(a.gpu) || newest.node.hasGPUs())
	}
	for name, amount := range a.resources {
		check(string(name), amount.Cmp(newest.node.object.Status.Allocatable[name]) <= 0)
	}
	if a.draDriver != "" {
		check(a.draDriver, newest.node.hasDriver(a.draDriver))
	}
	for _, driver := range a.csiDrivers {
		check(driver.Name, newest.node.hasCSIDriver(driver.Name))
	}
	slices.Sort(broken)
	return slices.Compact(broken)
}

func driversOf(n *node) []storagev1.CSINodeDriver {
	if n.csi == nil {
		return nil
	}
	drivers := slices.Clone(n.csi.Spec.Drivers)
	for i := range drivers {
		drivers[i].NodeID = ""
	}
	slices.SortFunc(drivers, func(a, b storagev1.CSINodeDriver) int { return strings.Compare(a.Name, b.Name) })
	return drivers
}

// slicesOf returns a node's current ResourceSlices without what ties them to that node.
func slicesOf(n *node) []resourcev1.ResourceSliceSpec {
	type poolKey struct{ driver, name string }
	latest := map[poolKey]int64{}
	for _, slice := range n.slices {
		k := poolKey{slice.Spec.Driver, slice.Spec.Pool.Name}
		latest[k] = max(latest[k], slice.Spec.Pool.Generation)
	}
	var specs []resourcev1.ResourceSliceSpec
	devices := 0
	for _, name := range slices.Sorted(maps.Keys(n.slices)) {
		spec := n.slices[name].Spec.DeepCopy()
		if spec.Pool.Generation < latest[poolKey{spec.Driver, spec.Pool.Name}] {
			continue
		}
		if devices += len(spec.Devices); devices > mostDevices {
			break
		}
		spec.NodeName, spec.Pool.Generation = nil, 0
		spec.Pool.Name = strings.ReplaceAll(spec.Pool.Name, n.object.Name, "node")
		for i := range spec.Devices {
			spec.Devices[i].Taints = nil
		}
		specs = append(specs, *spec)
	}
	return specs
}
