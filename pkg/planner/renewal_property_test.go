package planner_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/test/builders"
	"headroom.dev/headroom/test/world"
)

// tightWorld has a few small nodes under pods of two sizes and spare room, so that the order in which
// the default scheduler places evicted pods decides whether they fit.
func tightWorld(t *testing.T, r builders.Random) *world.World {
	w := renewing(t, 1+r.IntN(3))
	w.Settings.Groups.UnneededTime = 10 * time.Minute
	w.Settings.Consolidation.Delete, w.Settings.Consolidation.Replace = true, r.OneIn(2)
	small, large := builders.Node("3500m", "14Gi"), builders.Node("7500m", "29Gi")
	w.Group("a", small.Zone("a"), 1+r.IntN(3), 20).Min = 1
	w.Group("b", small.Zone("b"), r.IntN(3), 20)
	w.Group("c", large.Zone("c"), r.IntN(2), 20).Price = builders.Pick(r, 1.9, 2, 2.2)
	w.Pods(3+r.IntN(7), pod("web", "1"))
	w.Pods(r.IntN(4), pod("large", "2"))
	w.Pods(r.IntN(7), pod("batch", "1").Scheduler(v1alpha1.SchedulerName))
	w.Schedule()
	w.Set("spare", v1alpha1.ModeSpare, r.Int32N(7), pod("chunk", builders.Pick(r, "1", "1", "2")).Scheduler(corev1.DefaultSchedulerName))
	return w
}

func TestEveryRollEnds(t *testing.T) {
	forSeeds(t, 300, func(t *testing.T, seed uint64) {
		r := builders.Seeded(seed)
		w := tightWorld(t, r)
		run(w, 4*time.Hour, func(*plan.Plan) {})
		if seed%4 == 0 {
			churn(w, 15*time.Minute, func(*plan.Plan) {})
		}
		for _, g := range w.Groups {
			drifted := r.OneIn(2)
			for i := range g.Machines {
				if drifted {
					g.Machines[i].Drift = "providerSpec.image"
				} else if r.OneIn(4) {
					request(w, g.Machines[i].Node)
				}
			}
		}
		if seed%4 == 0 {
			churn(w, 2*time.Hour, func(*plan.Plan) {})
		} else {
			run(w, 5*time.Hour, func(*plan.Plan) {})
		}
		for _, left := range w.Plan().Renewals {
			t.Errorf("%s is still due: %s, %s", left.Node, left.Reason, left.Message)
		}
	})
}
