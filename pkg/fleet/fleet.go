package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/kubernetes/pkg/util/taints"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/fleet/catalog"
	"headroom.dev/headroom/pkg/fleet/derive"
	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/nodegroup"
)

// Reasons of a fleet's Ready condition, and of the Blocks on its groups.
const (
	ReasonReady        = "Ready"
	ReasonInvalid      = "InvalidSpec"
	ReasonNoCatalog    = "CatalogNotFound"
	ReasonBadBase      = "BaseNotUsable"
	ReasonNoOfferings  = "NoOfferings"
	ReasonNoSpotPrices = "NoSpotPrices"
	ReasonGroupLimit   = "MaxGroupsReached"
	ReasonInterrupted  = "SpotInterrupted"
	// ReasonRefused is for one group that the API server would not create.
	ReasonRefused = "CreationRefused"

	reasonInvalidEntry = "InvalidEntry"
	reasonOldCatalog   = "CatalogLacksFeatures"
)

const (
	defaultMaxGroups       = 100
	defaultSpotPoolPercent = 25
	defaultEmptyLifetime   = 10 * time.Minute
)

// fleet is one NodeFleet.
type fleet struct {
	all    *Fleets
	object *v1alpha1.NodeFleet

	// These follow from the spec.
	invalid       error
	requirements  *selector
	capacityTypes []v1alpha1.CapacityType
	maxGroups     int
	spotShare     float64
	emptyLifetime time.Duration

	// These outlast a change of spec, and are stored in the status.
	sizes       sizes
	unavailable map[v1alpha1.Offering]v1alpha1.UnavailableOffering
	// paused is set while no group can be created at all.
	paused *nodegroup.Block

	// examples are what the nodes of each type have shown, and learned what they were last read from.
	examples []*example
	learned  []*v1alpha1.LearnedShape

	// These are as of the last Build.
	catalog  *catalog.Catalog
	bases    []*base
	problems []nodegroup.Block
	// lowestPrice is that of the cheapest offering.
	lowestPrice float64

	// selections are cached for as long as the offerings stay the same.
	selections selections
	choice     choice
	// crowded is true if the last Offer had demand for more groups than the fleet may have.
	crowded bool
}

func newFleet(all *Fleets, object *v1alpha1.NodeFleet) *fleet {
	fl := &fleet{all: all, sizes: sizes{measured: object.Status.Measured}, unavailable: map[v1alpha1.Offering]v1alpha1.UnavailableOffering{}}
	for _, u := range object.Status.Unavailable {
		fl.unavailable[u.Offering] = u
	}
	fl.setSpec(object)
	return fl
}

func sameSpec(a, b client.Object) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() && a.GetGeneration() > 0
}

func (fl *fleet) setSpec(object *v1alpha1.NodeFleet) {
	spec := &object.Spec
	fl.object = object
	fl.reset()
	fl.maxGroups = int(ptr.Deref(spec.MaxGroups, defaultMaxGroups))
	fl.spotShare = float64(ptr.Deref(spec.MaxSpotPoolPercent, defaultSpotPoolPercent)) / 100
	fl.capacityTypes = []v1alpha1.CapacityType{v1alpha1.CapacityOnDemand}
	if len(spec.CapacityTypes) > 0 {
		fl.capacityTypes = slices.Sorted(slices.Values(spec.CapacityTypes))
		slices.Reverse(fl.capacityTypes) // Spot comes first.
	}
	fl.emptyLifetime, fl.requirements = defaultEmptyLifetime, nil
	fl.invalid = fl.parse(spec)
}

func (fl *fleet) reset() {
	fl.bases, fl.learned, fl.selections, fl.choice = nil, nil, selections{}, choice{}
}

func (fl *fleet) parse(spec *v1alpha1.NodeFleetSpec) error {
	if spec.DeleteEmptyGroupsAfter != "" {
		lifetime, err := config.ParseDuration(spec.DeleteEmptyGroupsAfter)
		if err != nil {
			return fmt.Errorf("spec.deleteEmptyGroupsAfter: %w", err)
		}
		fl.emptyLifetime = lifetime
	}
	if err := catalog.CheckRequirements(spec.Requirements); err != nil {
		return fmt.Errorf("spec.%w", err)
	}
	if err := catalog.CheckLabels(spec.Labels); err != nil {
		return fmt.Errorf("spec.labels: %w", err)
	}
	for i, taint := range spec.Taints {
		if err := taints.CheckTaintValidation(taint); err != nil || taint.Effect == "" {
			return fmt.Errorf("spec.taints[%d]: %q needs a valid key and value, and the effect NoSchedule, PreferNoSchedule or NoExecute", i, taint.ToString())
		}
	}
	fl.requirements = newSelector(nil, catalog.NodeSelector(spec.Requirements...))
	return nil
}

func (fl *fleet) report(reason, format string, args ...any) {
	fl.problems = append(fl.problems, nodegroup.Block{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// review brings the offerings up to date, and tells the fleet's groups what is known of theirs.
func (fl *fleet) review(built *nodegroup.Result, owned []*nodegroup.Group) {
	fl.problems = nil
	name := fl.object.Spec.CatalogRef.Name
	var listed *catalog.Catalog
	if i := slices.IndexFunc(fl.all.catalogs, func(c *catalog.Catalog) bool { return c.Object.Name == name }); i >= 0 {
		listed = fl.all.catalogs[i]
	}
	if listed != fl.catalog {
		fl.catalog = listed
		fl.reset()
	}
	switch {
	case fl.invalid != nil:
		fl.report(ReasonInvalid, "%v", fl.invalid)
	case listed == nil:
		fl.report(ReasonNoCatalog, "there is no InstanceCatalog %s", name)
	default:
		fl.reviewBases(built, owned)
	}
	for _, g := range owned {
		fl.reviewGroup(g)
	}
}

func (fl *fleet) reviewBases(built *nodegroup.Result, owned []*nodegroup.Group) {
	groups := slices.Clone(owned)
	var bases []*base
	for _, ref := range fl.object.Spec.BasedOn {
		id := idOf(ref)
		isIt := func(g *nodegroup.Group) bool { return g.ID == id }
		group := cmp.Or(find(built.Groups, isIt), find(built.Examples, isIt))
		if group == nil {
			fl.report(ReasonBadBase, "base %s was not found", id)
			continue
		}
		b, err := fl.baseFor(group)
		if err != nil {
			fl.report(ReasonBadBase, "base %s cannot be used: %v", id, err)
			continue
		}
		bases, groups = append(bases, b), append(groups, group)
	}
	changed := !slices.Equal(bases, fl.bases)
	fl.bases = bases
	learned := fl.learn(lists.Filter(groups, hasLearned))
	for _, b := range bases {
		changed = b.review(groups, learned) || changed
	}
	if changed {
		fl.selections, fl.choice, fl.lowestPrice = selections{}, choice{}, 0
		for _, b := range bases {
			for _, o := range b.offerings {
				fl.lowestPrice = min(cmp.Or(fl.lowestPrice, o.price), cmp.Or(o.price, fl.lowestPrice))
			}
		}
	}
	if len(bases) > 0 {
		fl.advise()
	}
}

// learn takes in what groups have learned, and reports whether that was news.
func (fl *fleet) learn(groups []*nodegroup.Group) bool {
	if slices.EqualFunc(groups, fl.learned, func(g *nodegroup.Group, shape *v1alpha1.LearnedShape) bool { return g.Learned == shape }) {
		return false
	}
	fl.learned = nil
	for _, g := range groups {
		fl.learned, fl.examples = append(fl.learned, g.Learned), fl.withExample(fl.examples, g)
	}
	fl.sizes.measure(groups, fl.all.pools)
	return true
}

// advise reports what makes the fleet buy less than its administrator is likely to think.
func (fl *fleet) advise() {
	name := fl.catalog.Object.Name
	if fl.offerings() == 0 {
		fl.report(ReasonNoOfferings, "no type of InstanceCatalog %s meets the requirements, has a price for %v, and can boot from a base in its zone; "+
			"burstable and previous-generation types count only if a requirement names them", name, fl.capacityTypes)
	} else if fl.buysSpot() && !slices.ContainsFunc(fl.bases, func(b *base) bool { return len(b.byPrice[0]) > 0 }) {
		fl.report(ReasonNoSpotPrices, "it buys no spot, as InstanceCatalog %s has a spotPricePerHour for none of the types that it allows", name)
	}
	if fl.catalog.Guessed > 0 {
		fl.report(reasonOldCatalog, "InstanceCatalog %s: %s", name, describeGuesses(fl.catalog))
	}
}

func find[T any](list []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

func (fl *fleet) offerings() (count int) {
	for _, b := range fl.bases {
		count += len(b.offerings)
	}
	return count
}

func (fl *fleet) offering(key v1alpha1.Offering) *offering {
	if b := find(fl.bases, func(b *base) bool { return string(b.group.ID) == key.Base }); b != nil {
		return b.offerings[key]
	}
	return nil
}

// reviewGroup stops a group from growing once the fleet would no longer make it as it is. Its
// machines stay until they are not needed, or are renewed.
func (fl *fleet) reviewGroup(g *nodegroup.Group) {
	origin, _ := derive.OriginOf(g.Object)
	// A webhook may have dropped the field that asks for spot.
	paidAs := fl.all.capacityTypeOf(fl.all.pools[g.ID])
	if fl.catalog != nil {
		if t := fl.catalog.Type(origin.InstanceType); t != nil {
			reprice(g, cmp.Or(t.Price(paidAs), g.Price))
		}
	}
	o := fl.offeringOf(g)
	if o == nil {
		g.NoScaleUp = &nodegroup.Block{Reason: nodegroup.ReasonRetired, Message: "NodeFleet " + origin.Fleet + ", its base or its catalog has changed since the group was made"}
		field := fl.drift(origin.Offering)
		for i := range g.Machines {
			g.Machines[i].Drift = cmp.Or(g.Machines[i].Drift, field)
		}
		return
	}
	g.FleetsLowestPrice = fl.lowestPrice
	if paidAs != origin.CapacityType {
		g.NoScaleUp = &nodegroup.Block{Reason: nodegroup.ReasonRetired, Message: fmt.Sprintf("it was made for %s, and its machines are %s", origin.CapacityType, paidAs)}
	}
	if !hasLearned(g) {
		g.Template = o.estimate().Template
		fl.all.builder.Expect(g.ID, o.expected)
	}
}

// drift names what a retired group's machines differ in. They do only where a newer group would take
// their place, so that deleting a base or a catalog's entry replaces no machine.
func (fl *fleet) drift(key v1alpha1.Offering) string {
	b := find(fl.bases, func(b *base) bool { return string(b.group.ID) == key.Base })
	switch {
	case b == nil || len(b.offerings) == 0 || fl.catalog.Type(key.InstanceType) == nil:
		return ""
	case b.offerings[key] != nil:
		return "spec.template"
	}
	// Machines that run are not replaced for a doubt that they could boot, or because a reservation has gone.
	t := fl.catalog.Type(key.InstanceType)
	if slices.Contains(fl.capacityTypes, key.CapacityType) && fl.requirements.matches(b.newOffering(t, key.CapacityType, nil)) {
		return ""
	}
	return "the instance type or capacity type"
}

func problem(object client.Object, kind, reason, message string) nodegroup.Problem {
	return nodegroup.Problem{Object: object, Reason: reason, Message: message, Subject: kind + "/" + object.GetName()}
}
