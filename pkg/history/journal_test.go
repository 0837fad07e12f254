package history

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/workload"
	"headroom.dev/headroom/test/builders"
)

var noWorkloads = workload.Objects{Owner: func(string, *metav1.OwnerReference) metav1.Object { return nil }}

// rig is one group, the record of its removals, and a Journal that can crash.
type rig struct {
	*testing.T
	journal *Journal
	// stored are the pages as the API server has them, and turned is true if the next write begins another.
	stored [][]byte
	turned bool

	start, now        time.Time
	group             nodegroup.Group
	record            v1alpha1.NodeGroup
	model             *cluster.Model
	plan              plan.Plan
	serial, committed int
	// spent is the true bill.
	spent float64
}

func newRig(t *testing.T, nodes int) *rig {
	start := time.Date(2030, 1, 1, 8, 0, 0, 0, time.UTC)
	r := &rig{T: t, journal: NewJournal(&Page{}, noWorkloads), turned: true, start: start, now: start, model: cluster.New()}
	r.group = nodegroup.Group{ID: "MachineSet/machines/a", Price: 0.5}
	r.record.Spec.Group = string(r.group.ID)
	r.resize(nodes, "installer")
	r.boot()
	r.pass()
	r.store()
	return r
}

func (r *rig) wait(d time.Duration) {
	r.now, r.spent = r.now.Add(d), r.spent+r.group.CostPerHour()*d.Hours()
}

func (r *rig) resize(by int, writer string) {
	r.group.Replicas += by
	r.group.Scale = nodegroup.Scale{Generation: r.group.Scale.Generation + 1, Writer: writer}
}

// boot gives every replica a machine and a node with two pods, of the namespaces shop and bank.
func (r *rig) boot() {
	for len(r.group.Machines) < r.group.Replicas {
		r.serial++
		m := nodegroup.Machine{Name: fmt.Sprintf("m%03d", r.serial), Node: fmt.Sprintf("n%03d", r.serial), State: nodegroup.Running, Created: r.now}
		r.group.Machines = append(r.group.Machines, m)
		r.model.Set(builders.Node("4", "16Gi").Named(m.Node))
		for _, namespace := range []string{"shop", "bank"} {
			r.model.Set(builders.Pod("web", "1", "1Gi").Named("web-"+m.Node).OwnedBy("StatefulSet", "web").On(m.Node).
				With(func(pod *corev1.Pod) { pod.Namespace = namespace }).Obj())
		}
	}
}

func (r *rig) pass(grown ...plan.ScaleUp) (lines []string) {
	group := r.group
	in := &plan.Input{Now: r.now, Groups: []*nodegroup.Group{&group}}
	pass := Pass{
		Now: r.now, Bill: r.bill, Input: in, Model: r.model, Plan: &r.plan, Grown: grown, Records: []*v1alpha1.NodeGroup{&r.record},
		Acting: true, Complete: true,
	}
	for _, d := range r.journal.Observe(pass) {
		lines = append(lines, d.String())
	}
	return lines
}

// bill charges for the committed machines whether or not they exist.
func (r *rig) bill(groups []*nodegroup.Group, _ time.Time) (total, unused float64) {
	return float64(max(groups[0].Replicas, r.committed)) * groups[0].Price, 0
}

func (r *rig) buy(count int) []string {
	r.plan.Demand = []plan.Demand{
		{Kind: "Job", Namespace: "bank", Name: "audit", Upcoming: 1, Triggered: map[nodegroup.ID]int{r.group.ID: 1}},
		{Kind: "Job", Namespace: "shop", Name: "index", Upcoming: 25, Triggered: map[nodegroup.ID]int{r.group.ID: 5}},
		{Kind: "Job", Namespace: "lab", Name: "elsewhere", Upcoming: 9},
	}
	lines := r.pass(plan.ScaleUp{Group: r.group.ID, From: r.group.Replicas, To: r.group.Replicas + count})
	r.plan.Demand = nil
	r.resize(count, nodegroup.FieldManager)
	return lines
}

// The steps of the removal of the oldest machine.

func (r *rig) begin() {
	m := r.group.Machines[0]
	r.record.Status.Removals = []v1alpha1.Removal{{
		Machine: m.Name, Node: m.Node, Cause: string(plan.CauseConsolidated), Step: v1alpha1.StepDraining, Since: metav1.NewMicroTime(r.now),
	}}
}

func (r *rig) evict() {
	pod := r.model.Node(r.group.Machines[0].Node).Pods()[0]
	r.model.Delete(pod)
	r.journal.Evicted(pod, r.now)
}

func (r *rig) decrement() {
	removal := &r.record.Status.Removals[0]
	removal.Step, removal.Since, removal.Generation = v1alpha1.StepDecrementing, metav1.NewMicroTime(r.now), r.group.Scale.Generation
	r.resize(-1, nodegroup.FieldManager)
	r.group.Machines[0].State = nodegroup.Deleting
}

func (r *rig) end(action Action, message string) {
	removal := r.record.Status.Removals[0]
	removal.Message, r.record.Status.Removals = message, nil
	r.journal.RemovalEnded(r.group.ID, removal, action, r.now)
	if action == Removed {
		r.group.Machines = r.group.Machines[1:]
	}
}

func (r *rig) store() *Snapshot {
	snapshot := r.journal.Snapshot(-1)
	data, err := snapshot.Encode()
	if err != nil {
		r.Fatal(err)
	}
	if !r.turned {
		r.stored = r.stored[:len(r.stored)-1]
	}
	r.stored, r.turned = append(r.stored, data), false
	return snapshot
}

func (r *rig) pages() (pages []*Page) {
	for _, data := range r.stored {
		page, err := Decode(data)
		if err != nil {
			r.Fatal(err)
		}
		pages = append(pages, page)
	}
	return pages
}

func (r *rig) crash() {
	r.journal, r.turned = NewJournal(r.pages()[len(r.stored)-1], noWorkloads), false
}

func (r *rig) read() *History {
	r.store()
	return Read(r.pages(), time.Time{}, r.now)
}

func (r *rig) want(got []string, want ...string) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Error(diff)
	}
}

func TestEachDecisionSaysWhyAndAtWhatCost(t *testing.T) {
	r := newRig(t, 2)
	r.wait(time.Hour)
	r.want(r.buy(2), "Bought 2 machines of group a for 5 pods of Job shop/index, 1 pod of Job bank/audit. Cost an hour: +1.000, to 2.000.")
	r.boot()
	r.wait(time.Hour)
	r.begin()
	r.want(r.pass())
	r.evict()
	r.end(CalledOff, "pod bank/x arrived on the node")
	r.want(r.pass(), "Called off the removal of n001 of group a: pod bank/x arrived on the node; had evicted 1 pod of bank/web.")
	r.wait(time.Hour)
	r.begin()
	r.pass()
	r.evict()
	r.decrement()
	r.end(Removed, "")
	r.want(r.pass(), "Removed n001 of group a because its pods fit on other nodes; evicted 1 pod of shop/web. Cost an hour: -0.500, to 1.500.")
	r.resize(-1, "kubectl")
	r.group.Machines[0].State = nodegroup.Deleting
	r.want(r.pass(), "kubectl changed the size of group a by -1. Cost an hour: -0.500, to 1.000.", "Someone else deleted n002 of group a.")
	r.group.Price = 1
	r.want(r.pass(), "Prices or commitments changed. Cost an hour: +1.000, to 2.000.")
	r.wait(time.Hour)

	h := r.read()
	r.want(h.Decisions[1].NodeNames(), "n003", "n004")
	want := Cost{Purchases: 1, Removals: -0.5, Others: 1.5, After: 2, Spent: 7, Steps: h.Cost.Steps}
	if diff := cmp.Diff(Totals{Bought: 2, Removed: 1, CalledOff: 1, Evicted: 2, Others: 1}, h.Totals) + cmp.Diff(want, *h.Cost); diff != "" {
		t.Error(diff)
	}
	if c := Read(r.pages(), r.start.Add(90*time.Minute), r.now).Cost; c.Before != 2 || c.Spent != 5 {
		t.Errorf("from half way through the second hour, got %+v", c)
	}
}

func TestAMachineThatIsPaidForAddsNothing(t *testing.T) {
	r := newRig(t, 1)
	r.committed, r.group.Covers = 3, []nodegroup.Cover{{}}
	r.want(r.pass(), "Prices or commitments changed. Cost an hour: +1.000, to 1.500.")
	for _, want := range []string{"+0.000, to 1.500.", "+1.000, to 2.500."} {
		if got := r.buy(2); len(got) != 1 || !strings.HasSuffix(got[0], want) {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

func TestRoundingIsNoChangeOfPrice(t *testing.T) {
	r := newRig(t, 1)
	r.group.Price = nodegroup.EstimatePrice(4, 15258.0/1024, 0)
	r.pass()
	for range 20 {
		lines := r.buy(1)
		r.boot()
		if lines = append(lines, r.pass()...); len(lines) != 1 {
			t.Fatalf("one purchase gives %q", lines)
		}
	}
	if got, want := r.read().Cost.After, r.group.CostPerHour(); math.Abs(got-want) > 1e-6 {
		t.Errorf("the bill is %v, want %v", got, want)
	}
}

func TestAtRestNothingIsToBeStored(t *testing.T) {
	r := newRig(t, 2)
	r.buy(1)
	r.boot()
	r.pass()
	sample := func() bool { return r.journal.Sample([]*nodegroup.Group{&r.group}, r.model, &r.plan, r.now) }
	sample()
	sample()
	r.store()
	for _, restart := range []bool{false, true} {
		if restart {
			r.crash()
		}
		before := r.journal.Revision()
		r.wait(time.Hour)
		if r.pass(); sample() || r.journal.Revision() != before {
			t.Errorf("with a restart (%v), the page has changed", restart)
		}
	}
	want := []Sample{{r.start, 6, 12, 6, 48, 35}, {r.start, 6, 12, 6, 48, 0}}
	if diff := cmp.Diff(want, r.read().Samples); diff != "" {
		t.Error(diff)
	}
}

func TestAPodThatLeavesByItselfWasNotEvicted(t *testing.T) {
	r := newRig(t, 2)
	r.begin()
	r.pass()
	r.model.Delete(r.model.Node("n001").Pods()[0])
	r.pass()
	r.store()
	r.crash()
	if r.pass(); r.read().Totals.Evicted != 0 {
		t.Errorf("got %+v", r.read().Decisions)
	}
}

func TestAMachineCostsUntilItsGroupIsSeenToShrink(t *testing.T) {
	for down, want := range map[bool]float64{false: 1, true: 0.5} {
		r := newRig(t, 2)
		r.begin()
		r.pass()
		r.store()
		r.decrement()
		if r.wait(time.Hour); down {
			r.crash()
		}
		if r.pass(); r.read().Cost.Spent != want {
			t.Errorf("with Headroom down (%v), got %+v", down, r.read().Cost)
		}
	}
}

func TestARemovalWaitsForTheWatchOnItsGroup(t *testing.T) {
	r := newRig(t, 2)
	r.begin()
	r.pass()
	size, scale := r.group.Replicas, r.group.Scale
	r.decrement()
	r.end(Removed, "")
	size, scale, r.group.Replicas, r.group.Scale = r.group.Replicas, r.group.Scale, size, scale
	r.want(r.pass())
	r.group.Replicas, r.group.Scale = size, scale
	r.want(r.pass(), "Removed n001 of group a because its pods fit on other nodes. Cost an hour: -0.500, to 0.500.")
}

// Whatever was last stored, the totals are exact. A drain's start is stored before its first eviction, as the
// second for which a closed node settles sees to.
func TestCrashesLoseNoMachineEvictionOrMoney(t *testing.T) {
	for seed := range uint64(40) {
		random, r := builders.Seeded(seed), newRig(t, 3)
		want := Totals{Others: 3}
		step := func(do func()) {
			do()
			if random.OneIn(2) {
				r.pass()
			}
			switch {
			case random.OneIn(4):
				r.crash()
				r.pass()
				r.store()
			case random.OneIn(6):
				r.journal.TurnPage(r.store())
				r.turned = true
			}
		}
		settle := func() {
			r.pass()
			r.store()
			r.wait(time.Duration(1+random.IntN(60)) * time.Minute)
		}
		for range 15 {
			switch count := 1 + random.IntN(3); {
			case random.OneIn(2) || r.group.Replicas == 0:
				step(func() { r.buy(count) })
				step(r.boot)
				want.Bought += count
			case random.OneIn(4):
				step(func() { r.resize(count, "kubectl") })
				step(r.boot)
				want.Others += count
			default:
				step(r.begin)
				settle()
				step(r.evict)
				step(r.evict)
				step(r.decrement)
				step(func() { r.end(Removed, "") })
				want.Removed, want.Evicted = want.Removed+1, want.Evicted+2
			}
			settle()
		}
		h := r.read()
		if diff := cmp.Diff(want, h.Totals); diff != "" || math.Abs(h.Cost.Spent-r.spent) > 1e-5 || h.Cost.Before != 0 {
			t.Fatalf("seed %d: spent %v, and got %+v\n%s", seed, r.spent, h.Cost, diff)
		}
	}
}

func TestAPurchaseThatACrashLostNamesItsMachines(t *testing.T) {
	for _, bootsFirst := range []bool{true, false} {
		r := newRig(t, 2)
		r.buy(2)
		if bootsFirst {
			r.boot()
		}
		r.crash()
		lines := r.pass()
		r.boot()
		r.want(append(lines, r.pass()...), "Bought 2 machines of group a for a reason that a restart lost. Cost an hour: +1.000, to 2.000.")
		r.want(r.read().Decisions[1].NodeNames(), "n003", "n004")
	}
}

func TestALostPurchaseSharesNoMachineWithAStoredOne(t *testing.T) {
	r := newRig(t, 1)
	r.wait(time.Minute)
	r.buy(1)
	r.store()
	r.buy(1)
	r.boot()
	r.group.Machines[1].Created = r.now.Add(time.Second)
	r.crash()
	r.pass()
	decisions := r.read().Decisions
	r.want(slices.Sorted(slices.Values(append(decisions[1].NodeNames(), decisions[2].NodeNames()...))), "n002", "n003")
}

// A crash loses only what follows a stored decision within a second.
func TestAFleetsGroupThatACrashLostWasBought(t *testing.T) {
	r := newRig(t, 1)
	r.wait(time.Minute + 300*time.Millisecond)
	r.buy(1)
	r.store()
	r.crash()
	created := metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(r.now.Truncate(time.Second))}
	groups := []*nodegroup.Group{&r.group, {
		ID: "MachineSet/machines/b", Replicas: 2, Object: &corev1.Node{ObjectMeta: created}, Scale: nodegroup.Scale{Writer: nodegroup.FieldManager},
	}}
	r.journal.Observe(Pass{Now: r.now, Bill: r.bill, Input: &plan.Input{Groups: groups}, Model: r.model, Plan: &r.plan, Acting: true, Complete: true})
	if got := r.read().Totals; got != (Totals{Bought: 3, Others: 1}) {
		t.Errorf("got %+v", got)
	}
}

func TestARemovedMachineThatWasOutOfSightIsNobodyElsesDoing(t *testing.T) {
	r := newRig(t, 2)
	r.begin()
	r.pass()
	r.decrement()
	shuttingDown := r.group.Machines
	r.end(Removed, "")
	r.group.Machines = shuttingDown
	r.pass()
	r.journal.Observe(Pass{Now: r.now, Bill: r.bill, Input: &plan.Input{Groups: []*nodegroup.Group{{
		ID: r.group.ID, Replicas: r.group.Replicas, Price: r.group.Price,
	}}}, Model: r.model, Plan: &r.plan, Acting: true})
	r.want(r.pass())
}

func TestATenantsPartNamesNobodyElse(t *testing.T) {
	r := newRig(t, 2)
	r.buy(1)
	r.wait(time.Minute)
	r.begin()
	r.pass()
	pages := map[string]*Page{"shop": {}, "bank": {}}
	forward := func() {
		for _, d := range r.store().Changed {
			for _, namespace := range d.Namespaces() {
				part, _ := d.PartOf(namespace)
				pages[namespace].Merge([]Decision{part}, r.now)
			}
		}
	}
	for _, do := range []func(){r.evict, r.evict, r.boot, func() { r.end(CalledOff, "pod bank/x arrived") }} {
		do()
		r.pass()
		forward()
	}
	var lines []string
	for _, d := range pages["shop"].Decisions {
		lines = append(lines, d.String())
	}
	r.want(lines, "Bought 1 machine of group a for 5 pods of Job shop/index.", "Called off the removal of n001 of group a; had evicted 1 pod of shop/web.")
	if all := fmt.Sprintf("%+v", pages["shop"]); strings.Contains(all, "bank") || strings.Contains(all, "0.5") {
		t.Errorf("shop can read %s", all)
	}
	both := Read([]*Page{Join([]*Page{pages["shop"], pages["bank"]})}, time.Time{}, r.now)
	if want := (Totals{Bought: 1, CalledOff: 1, Evicted: 2}); both.Totals != want {
		t.Errorf("the two parts add up to %+v", both.Totals)
	}
}

func TestDecisionsOfOneMomentHaveOneOrder(t *testing.T) {
	a, b := Decision{Action: Removing, Machines: []Machine{{Name: "a"}}}, Decision{Action: Removing, Machines: []Machine{{Name: "b"}}}
	for _, stored := range [][]Decision{{a, b}, {b, a}} {
		if diff := cmp.Diff([]Decision{a, b}, Read([]*Page{{Decisions: stored}}, time.Time{}, time.Time{}).Decisions); diff != "" {
			t.Error(diff)
		}
	}
}

func TestANamespacesPageIsBounded(t *testing.T) {
	now := time.Date(2030, 1, 9, 0, 0, 0, 0, time.UTC)
	page := &Page{}
	page.Merge([]Decision{{Time: now.Add(-Retention - time.Second)}, {Time: now.Add(-time.Hour)}}, now)
	if len(page.Decisions) != 1 {
		t.Errorf("got %+v", page.Decisions)
	}
	large := slices.Repeat([]Pod{{Name: strings.Repeat("x", 1000)}}, 100)
	for i := range 5 {
		page.Merge([]Decision{{Time: now.Add(time.Duration(i) * time.Second), Evicted: large}}, now)
	}
	if len(page.Decisions) != 2 || page.Decisions[1].Time.Second() != 4 {
		t.Errorf("got %d decisions", len(page.Decisions))
	}
}
