package actuator

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/autoscaler/report"
	"headroom.dev/headroom/pkg/autoscaler/store"
	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/nodegroup/record"
	"headroom.dev/headroom/pkg/plan"
)

// A replica that is taken back just as its Machine is made costs a machine of the controller's choice.
func TestAControllerAtWorkKeepsItsReplicas(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	type step struct {
		// at and created, the time of the group's one Machine, are in minutes.
		at, created     int
		frozen, overdue bool
	}
	for name, test := range map[string]struct {
		ordered bool
		steps   []step
	}{
		"nothing is created":                    {steps: []step{{at: 0}, {at: 14}, {at: 15, overdue: true}}},
		"machines come and go":                  {steps: []step{{at: 0}, {at: 15, created: 10}, {at: 25, created: 10, overdue: true}}},
		"the group was paused":                  {steps: []step{{at: 0}, {at: 1, frozen: true}, {at: 60}, {at: 75, overdue: true}}},
		"a machine of an old order was deleted": {ordered: true, steps: []step{{at: 20}, {at: 21, overdue: true}}},
	} {
		t.Run(name, func(t *testing.T) {
			r := NewResizer(ResizerDependencies{Records: store.NewGroups(nil, store.NewWriter())})
			group := &nodegroup.Group{ID: "MachineSet/ns/a", Replicas: 2, Options: config.Default().Groups}
			r.Records.Ensure(group.ID, "")
			if test.ordered {
				r.Records.Update(group.ID, func(status *v1alpha1.NodeGroupStatus) { record.Ordered(status, 0, 2, start) })
			}
			for _, step := range test.steps {
				now := start.Add(time.Duration(step.at) * time.Minute)
				group.Machines = []nodegroup.Machine{{State: nodegroup.Booting, Created: start.Add(time.Duration(step.created) * time.Minute)}}
				group.Frozen = step.frozen
				// Review would go on to take an overdue replica back.
				if !step.overdue {
					r.Review(t.Context(), &report.Pass{Input: plan.Input{Now: now, Groups: []*nodegroup.Group{group}}})
				}
				if got := !step.frozen && r.overdue(group, now); got != step.overdue {
					t.Fatalf("after %d minutes: overdue is %v", step.at, got)
				}
			}
		})
	}
}

func TestARetiredGroupSoonGivesUpAMachineThatItCannotReplace(t *testing.T) {
	r, start := NewResizer(ResizerDependencies{Records: store.NewGroups(nil, store.NewWriter())}), time.Now()
	group := &nodegroup.Group{Replicas: 1, Options: config.Default().Groups, NoScaleUp: &nodegroup.Block{Reason: nodegroup.ReasonRetired}}
	r.Review(t.Context(), &report.Pass{Input: plan.Input{Now: start, Groups: []*nodegroup.Group{group}}})
	if early, late := r.overdue(group, start.Add(29*time.Second)), r.overdue(group, start.Add(30*time.Second)); early || !late {
		t.Errorf("overdue is %v after 29 s and %v after 30 s", early, late)
	}
}

func TestAFailedMachinesSuccessorIsCancelled(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	failed := nodegroup.Machine{Name: "failed", State: nodegroup.Deleting, Error: "out of stock", Created: start}
	for writer, want := range map[string]string{nodegroup.FieldManager: "successor", "kubectl": ""} {
		r := NewResizer(ResizerDependencies{Records: store.NewGroups(nil, store.NewWriter()), Changed: func() {}})
		group := &nodegroup.Group{ID: "MachineSet/ns/a", Replicas: 2, Options: config.Default().Groups, Machines: []nodegroup.Machine{
			failed, {Name: "ordered", State: nodegroup.Booting, Created: start},
			{Name: "successor", State: nodegroup.Booting, Created: start.Add(31 * time.Second)},
		}}
		group.Scale.Writer = writer
		r.Records.Ensure(group.ID, "")
		r.Records.Update(group.ID, func(status *v1alpha1.NodeGroupStatus) {
			record.Ordered(status, 0, 2, start)
			if len(record.NewFailures(status, group, start)) != 1 {
				t.Error("a failed machine that is being deleted calls for no backoff")
			}
			record.BackOff(status, record.ReasonMachineFailed, failed.Error, config.Default().Backoff, start.Add(30*time.Second))
		})
		r.Review(t.Context(), &report.Pass{Input: plan.Input{Now: start.Add(32 * time.Second), Groups: []*nodegroup.Group{group}}})
		got := ""
		for _, removal := range r.status(group).Removals {
			got += removal.Machine
		}
		if got != want {
			t.Errorf("with replicas written by %s, %q is removed, want %q", writer, got, want)
		}
	}
}

func TestFurtherOrdersDoNotPutATimeoutOff(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	r := NewResizer(ResizerDependencies{Records: store.NewGroups(nil, store.NewWriter()), Changed: func() {}})
	empty := &nodegroup.Group{ID: "MachineSet/ns/empty", Options: config.Default().Groups}
	replaced := &nodegroup.Group{ID: "MachineSet/ns/replaced", Options: config.Default().Groups}
	groups := []*nodegroup.Group{empty, replaced}
	for i, after := range []time.Duration{0, 7 * time.Minute, 14 * time.Minute} {
		now := start.Add(after)
		// A health check has deleted the machines of the last order.
		replaced.Machines = []nodegroup.Machine{{UID: types.UID(after.String()), State: nodegroup.Booting, Created: now}}
		for _, g := range groups {
			r.Records.Ensure(g.ID, "")
			r.Records.Update(g.ID, func(status *v1alpha1.NodeGroupStatus) { record.Ordered(status, i, i+1, now) })
			g.Replicas++
		}
		r.Review(t.Context(), &report.Pass{Input: plan.Input{Now: now, Groups: groups}})
	}
	if !r.overdue(empty, start.Add(15*time.Minute)) {
		t.Error("a group that has made no Machine for 15 minutes is not overdue")
	}
	if since := r.histories[replaced.ID].replaced.Sub(start); since != 7*time.Minute {
		t.Errorf("the timeout of machines that are replaced runs from %v, and not from the first replacement", since)
	}
}

func TestALaterOrderKeepsItsMachinesWhenAnEarlierOneTimesOut(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	r := NewResizer(ResizerDependencies{Records: store.NewGroups(nil, store.NewWriter()), Changed: func() {}})
	group := &nodegroup.Group{ID: "MachineSet/ns/a", Replicas: 1, Options: config.Default().Groups}
	r.Records.Ensure(group.ID, "")
	review := func(after time.Duration) {
		r.Review(t.Context(), &report.Pass{Input: plan.Input{Now: start.Add(after), Groups: []*nodegroup.Group{group}}})
	}
	booting := func(name string, after time.Duration) nodegroup.Machine {
		return nodegroup.Machine{Name: name, UID: types.UID(name), State: nodegroup.Booting, Created: start.Add(after)}
	}
	r.Records.Update(group.ID, func(status *v1alpha1.NodeGroupStatus) { record.Ordered(status, 0, 1, start) })
	group.Machines = []nodegroup.Machine{booting("first", 0)}
	review(0)
	group.Machines = []nodegroup.Machine{booting("replacement", 10*time.Minute)}
	review(10 * time.Minute)
	r.Records.Update(group.ID, func(status *v1alpha1.NodeGroupStatus) {
		record.Ordered(status, 1, 2, start.Add(14*time.Minute))
		record.BackOff(status, record.ReasonTimedOut, "", config.Backoff{Initial: time.Hour, Max: time.Hour}, start.Add(15*time.Minute))
	})
	group.Replicas, group.Machines = 2, append(group.Machines, booting("later", 14*time.Minute))
	review(15 * time.Minute)
	if removals := r.status(group).Removals; len(removals) != 1 || removals[0].Machine != "replacement" {
		t.Errorf("a minute after an order, Headroom cancels %v", removals)
	}
	if review(29 * time.Minute); len(r.status(group).Removals) != 2 {
		t.Errorf("once that order has timed out too, Headroom cancels %v", r.status(group).Removals)
	}
}

func TestReplicasThatMadeUpForStuckMachinesAreSoonTakenBack(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	stuck := nodegroup.Machine{State: nodegroup.Deleting, Stuck: true}
	for name, test := range map[string]struct {
		machines []nodegroup.Machine
		overdue  bool
	}{
		"the order has its Machine":   {[]nodegroup.Machine{stuck, stuck, {State: nodegroup.Booting, Created: start}}, true},
		"stuck machines take all":     {[]nodegroup.Machine{stuck, stuck, stuck}, false},
		"the controller is only slow": {[]nodegroup.Machine{stuck, {State: nodegroup.Booting, Created: start}}, false},
	} {
		r := NewResizer(ResizerDependencies{Records: store.NewGroups(nil, store.NewWriter())})
		group := &nodegroup.Group{ID: "MachineSet/ns/a", Replicas: 3, Options: config.Default().Groups, Machines: test.machines}
		r.Records.Ensure(group.ID, "")
		r.Records.Update(group.ID, func(status *v1alpha1.NodeGroupStatus) { record.Ordered(status, 2, 3, start) })
		r.Review(t.Context(), &report.Pass{Input: plan.Input{Now: start, Groups: []*nodegroup.Group{group}}})
		if early, late := r.overdue(group, start.Add(29*time.Second)), r.overdue(group, start.Add(30*time.Second)); early || late != test.overdue {
			t.Errorf("%s: overdue is %v after 29 s and %v after 30 s", name, early, late)
		}
	}
}
