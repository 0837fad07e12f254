package savings

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/offline/whatif"
	"headroom.dev/headroom/pkg/offline/world"
)

// mostPasses ends a run on a cluster that PDBs let shrink only a node at a time.
const mostPasses = 2000

const stillChanging = "The cluster was still changing when the simulation ended, so the savings are rough."

// run is a cluster in memory, on which plans are carried out until they change nothing more.
type run struct {
	*whatif.Pass
	world   *world.World
	settled bool
}

// settle makes a change to a copy of a completed snapshot, and lets Headroom and the scheduler work.
func settle(ctx context.Context, s *whatif.Snapshot, c *change) (*run, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s = s.Fork()
	s.Warn = func(string) {} // The first plan has said it all.
	if c.edit != nil {
		c.edit(s)
	}
	pass, err := s.Prepare(ctx)
	if err != nil {
		return nil, err
	}
	var objects []runtime.Object
	for _, obj := range manifest.All[client.Object](s.Objects) {
		objects = append(objects, obj)
	}
	pass.Input.Sets = s.Resolve(ctx, objects).Sets
	// Budgets and updates say when a node may go, not whether.
	pass.Input.Settings.Budgets, pass.Input.NoScaleDown = nil, nil
	if pass.Input.Settings.Paused {
		pass.Input.Settings.Paused, pass.Input.NoScaleUp = false, nil
	}

	r := &run{Pass: pass, world: pass.World()}
	r.world.Instant = true
	r.world.Reorder(func(state nodegroup.MachineState) bool {
		return state == nodegroup.Booting || state == nodegroup.Failed || state == nodegroup.Deleting
	})
	if c.adjust != nil {
		c.adjust(r)
	}
	// No time passes here, so a drain that waits for any is left under way.
	r.settled = r.world.Settle(ctx, mostPasses) && len(r.Input.Leaving) == 0
	return r, cmp.Or(ctx.Err(), r.world.CheckSize())
}

func (r *run) unplaced() (count int) {
	for _, d := range r.Input.Previous.Demand {
		count += d.Unplaced
	}
	return count
}
