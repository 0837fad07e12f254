package planinput_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/test/builders"
)

func TestTheRoomAddsNoMoreThanTheCap(t *testing.T) {
	for name, test := range map[string]struct {
		percent, added float64
		prepare        func(*cluster)
	}{
		"the cheapest group is full": {15, 2, func(c *cluster) {
			c.Group("spot", node, 0, 36).Price = 0.3
			c.create(160, web)
		}},
		"each zone would need a machine": {15, 1, func(c *cluster) { c.spreadOverZones(36) }},
		"each zone can have a machine":   {50, 3, func(c *cluster) { c.spreadOverZones(36) }},
		"a machine holds one chunk":      {6, 2, func(c *cluster) { c.create(40, builders.Pod("big", "2100m", "1Gi")) }},
		"slivers beside large chunks hold no small one": {9, 10, func(c *cluster) {
			c.create(100, builders.Pod("large", "3100m", "1Gi"))
			c.create(80, web)
		}},
		"the cap pays for a dearer machine": {15, 1, func(c *cluster) {
			c.Group("reserved", node, 0, 4).Price = 0.8
			c.create(48, web)
		}},
		"a buffer has the gaps": {0, 0, func(c *cluster) {
			c.Groups = nil
			c.Group("a", node, 22, 100).Min = 22
			c.create(80, web)
			c.Set("reserved", v1alpha1.ModeSpare, 8, web).Spec.ReservedFor = builders.App("other")
		}},
		"two pools could use one gap": {0, 0, func(c *cluster) {
			c.Group("ssd", node.Label("disk", "ssd"), 21, 100).Min = 21
			c.create(40, web)
			c.create(40, web.Selecting("disk", "ssd"))
		}},
		"the gap is cordoned": {0, 0, func(c *cluster) {
			c.Groups = nil
			c.Group("a", node, 6, 100).Min = 6
			c.EditNode("a-0", func(n *corev1.Node) { n.Spec.Unschedulable = true })
			c.create(20, web)
		}},
		"a fleet has no smaller machine": {15, 0, func(c *cluster) {
			c.workers.FleetsLowestPrice = c.workers.Price
			c.create(20, web)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c, before := newCluster(t, test.percent), 0.0
			target := c.Settings.WaitTarget
			c.Settings.WaitTarget = nil
			test.prepare(c)
			for minute := range 90 {
				if c.minute(); minute == 30 {
					c.Settings.WaitTarget, before = target, c.Cost()
				} else if added := c.Cost() - before; minute > 32 && (added < test.added-0.01 || added > test.added+0.01) {
					t.Fatalf("in minute %d the room adds %.2f to %.2f, want %v", minute, added, before, test.added)
				}
			}
		})
	}
}

func (c *cluster) spreadOverZones(pods int) {
	c.Groups = nil
	for _, zone := range []string{"a", "b", "c"} {
		c.Group(zone, node.Zone(zone), 3, 100)
	}
	c.create(pods, web.Spread(corev1.LabelTopologyZone, 1))
}

func TestAStockOutDoesNotMoveTheRoomToDearerMachines(t *testing.T) {
	c, out := newCluster(t, 15), &nodegroup.Block{Reason: "OutOfStock"}
	spot := c.Group("spot", node, 40, 100)
	spot.Price, spot.NoScaleUp = 0.3, out
	c.begin(func() { c.create(160, web) })
	spot.NoScaleUp = nil
	c.Plan()
	spot.NoScaleUp, c.Now = out, c.Now.Add(20*time.Second)
	c.Step()
	want(t, "dear machines", c.workers.Replicas, 1)
}

func TestRoomThatCostsNothingTakesNoneOfTheCap(t *testing.T) {
	for name, test := range map[string]struct{ routers, max int }{
		"gaps on a group at its minimum": {12, 5},
		"a full group of a fixed size":   {40, 2},
	} {
		c := newCluster(t, 15)
		c.Group("infra", node.Label("role", "infra").Taint("infra"), 2, test.max).Min = 2
		c.begin(func() {
			c.create(test.routers, in("a-infra", builders.Pod("router", "200m", "100Mi").Selecting("role", "infra").Tolerating("infra")))
			c.create(40, web)
		})
		want(t, "workers beside "+name, c.workers.Replicas, 11)
	}
}

func TestASmallBufferLeavesTheRestOfAGapFree(t *testing.T) {
	c := newCluster(t, 0)
	c.Groups = nil
	c.Group("a", builders.Node("64", "256Gi"), 1, 100).Min = 1
	c.Set("small", v1alpha1.ModeSpare, 1, builders.Pod("tiny", "100m", "100Mi"))
	c.begin(func() { c.create(40, web) })
	c.wantRoom("4 of 1 for pods that run anywhere")
}

func TestNodesThatAFallLeavesBehindDoNotRaiseTheCap(t *testing.T) {
	c := newCluster(t, 0)
	var pods []*corev1.Pod
	c.begin(func() { pods = c.create(80, web) })
	c.delete(pods[40:])
	c.minute()
	c.wantRoom()
}
