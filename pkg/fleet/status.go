package fleet

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/fleet/catalog"
	"headroom.dev/headroom/pkg/fleet/derive"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/offline/text"
)

const (
	// mostUnavailable bounds a fleet's status. The entries that end last are kept.
	mostUnavailable = 200
	// crowdedLifetime is how long an empty group stays while the fleet has demand for others and may have no more,
	// or once it is no longer offered.
	crowdedLifetime = 10 * time.Second
)

// Object returns the named NodeFleet, or nil.
func (f *Fleets) Object(name string) *v1alpha1.NodeFleet {
	if fl := f.fleet(name); fl != nil {
		return fl.object
	}
	return nil
}

// Objects returns what to create for a group of the last Offer, and false if its fleet would no longer make it.
func (f *Fleets) Objects(g *nodegroup.Group) (derive.Objects, bool) {
	origin, _ := derive.OriginOf(g.Object)
	if fl := f.fleet(origin.Fleet); fl != nil {
		if o := fl.offeringOf(g); o != nil {
			return o.objects, true
		}
	}
	return derive.Objects{}, false
}

// Template returns a group's infrastructure template if a fleet made that too, or else nil.
func (f *Fleets) Template(g *nodegroup.Group) *unstructured.Unstructured {
	if pool := f.pools[g.ID]; pool != nil {
		if template := f.templateOf(pool); template != nil && template.GetName() == g.Ref.Name {
			if _, made := derive.OriginOf(template); made {
				return template
			}
		}
	}
	return nil
}

// KeepOff stops a fleet from offering one of its groups until a block ends.
func (f *Fleets) KeepOff(g *nodegroup.Group, block nodegroup.Block) {
	origin, _ := derive.OriginOf(g.Object)
	if fl := f.fleet(origin.Fleet); fl != nil {
		fl.keepOff(origin.Offering, &block)
	}
}

// Pause stops a group's fleet from creating any group until a block ends.
func (f *Fleets) Pause(g *nodegroup.Group, block nodegroup.Block) {
	origin, _ := derive.OriginOf(g.Object)
	if fl := f.fleet(origin.Fleet); fl != nil {
		fl.paused = &block
	}
}

// Expiry returns when a fleet's group that has been empty since some time is to be deleted. One that
// is backed off stays until that is over, so that the next failure counts as a further one.
func (f *Fleets) Expiry(g *nodegroup.Group, emptySince time.Time) time.Time {
	origin, _ := derive.OriginOf(g.Object)
	fl := f.fleet(origin.Fleet)
	switch {
	case fl == nil:
		return emptySince
	case fl.crowded || g.Retired():
		return emptySince.Add(min(fl.emptyLifetime, crowdedLifetime))
	case g.NoScaleUp != nil && g.NoScaleUp.Until.After(emptySince):
		return g.NoScaleUp.Until.Add(fl.emptyLifetime)
	}
	return emptySince.Add(fl.emptyLifetime)
}

// Statuses yields each fleet with the status that it should have, given a pass's groups.
func (f *Fleets) Statuses(groups []*nodegroup.Group) iter.Seq2[*v1alpha1.NodeFleet, *v1alpha1.NodeFleetStatus] {
	return func(yield func(*v1alpha1.NodeFleet, *v1alpha1.NodeFleetStatus) bool) {
		for _, fl := range f.fleets {
			if !yield(fl.object, fl.status(groups)) {
				return
			}
		}
	}
}

func (fl *fleet) status(groups []*nodegroup.Group) *v1alpha1.NodeFleetStatus {
	status := &v1alpha1.NodeFleetStatus{Offerings: int32(fl.offerings()), Measured: fl.sizes.measured, Conditions: slices.Clone(fl.object.Status.Conditions)}
	cost := 0.0
	for _, g := range groups {
		if !fl.owns(g) || Missing(g) {
			continue
		}
		status.Groups, status.Nodes, cost = status.Groups+1, status.Nodes+int32(g.Replicas), cost+g.CostPerHour()
		if fl.all.Describe(g).CapacityType == v1alpha1.CapacitySpot {
			status.SpotNodes += int32(g.Replicas)
		}
		size := quota.Mask(nominalOf(g), []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, catalog.GPU})
		for name, amount := range size {
			amount.Mul(int64(g.Replicas))
			size[name] = amount
		}
		status.Used = quota.RemoveZeros(quota.Add(status.Used, size))
	}
	status.CostPerHour = nodegroup.FormatPrice(cost)
	status.Unavailable = slices.SortedFunc(maps.Values(fl.unavailable), func(a, b v1alpha1.UnavailableOffering) int {
		return cmp.Or(b.Until.Compare(a.Until.Time), cmp.Compare(a.InstanceType, b.InstanceType), cmp.Compare(a.Base, b.Base), cmp.Compare(a.CapacityType, b.CapacityType),
			cmp.Compare(a.Reservation, b.Reservation))
	})
	status.Unavailable = status.Unavailable[:min(len(status.Unavailable), mostUnavailable)]
	meta.SetStatusCondition(&status.Conditions, fl.ready())
	return status
}

func (fl *fleet) ready() metav1.Condition {
	ready := metav1.Condition{Type: v1alpha1.FleetReady, Status: metav1.ConditionTrue, Reason: ReasonReady, ObservedGeneration: fl.object.Generation}
	problems := fl.problems
	if fl.paused != nil {
		problems = append([]nodegroup.Block{*fl.paused}, problems...)
	}
	if fl.offerings() == 0 || fl.paused != nil {
		ready.Status, ready.Reason = metav1.ConditionFalse, problems[0].Reason
	}
	var messages []string
	for _, p := range problems {
		messages = append(messages, p.Message)
	}
	if fl.catalog != nil && len(fl.catalog.Problems) > 0 {
		messages = append(messages, "InstanceCatalog "+fl.catalog.Object.Name+": "+describeEntries(fl.catalog))
	}
	ready.Message = strings.Join(messages, "; ")
	return ready
}

// CatalogStatuses yields each catalog with the status that it should have, given a pass's groups.
func (f *Fleets) CatalogStatuses(groups []*nodegroup.Group) iter.Seq2[*v1alpha1.InstanceCatalog, *v1alpha1.InstanceCatalogStatus] {
	return func(yield func(*v1alpha1.InstanceCatalog, *v1alpha1.InstanceCatalogStatus) bool) {
		uses := f.uses(nodegroup.NewBill(groups, f.input.Now), f.input.Now)
		for _, c := range f.catalogs {
			status := &v1alpha1.InstanceCatalogStatus{Types: int32(len(c.Types)), Conditions: slices.Clone(c.Object.Status.Conditions)}
			valid := metav1.Condition{Type: v1alpha1.CatalogValid, Status: metav1.ConditionTrue, Reason: "Valid", ObservedGeneration: c.Object.Generation}
			status.Commitments = commitmentStatuses(c, uses)
			if c.Guessed > 0 {
				valid.Reason, valid.Message = reasonOldCatalog, describeGuesses(c)
			}
			if len(c.Problems) > 0 {
				valid.Status, valid.Reason, valid.Message = metav1.ConditionFalse, reasonInvalidEntry, describeEntries(c)
			}
			if meta.SetStatusCondition(&status.Conditions, valid); !yield(c.Object, status) {
				return
			}
		}
	}
}

func describeEntries(c *catalog.Catalog) string {
	const named = 5
	return fmt.Sprintf("%s passed over: %s", english.Plural(len(c.Problems), "entry", ""), text.Some(c.Problems, named))
}

func describeGuesses(c *catalog.Catalog) string {
	return fmt.Sprintf("it has no features for %s, so only those whose names show that they can boot are bought: "+
		"import it again with kubectl headroom catalog", text.Count(c.Guessed, "Azure size"))
}
