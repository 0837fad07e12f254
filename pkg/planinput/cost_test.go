package planinput_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/test/builders"
)

func TestTheRoomAddsNoMoreThanTheCap(t *testing.T) {
	for name, test := range map[string]struct {
		percent, added float64
		prepare        func(*cluster)
	}{
		"the cheapest group is full": {15, 1, func(c *cluster) {
			c.Group("spot", node, 0, 36).Price = 0.3
			c.create(160, web)
		}},
		"each zone would need a machine": {15, 1, func(c *cluster) { c.spreadOverZones(36) }},
		"each zone can have a machine":   {50, 3, func(c *cluster) { c.spreadOverZones(36) }},
		"a machine holds one chunk":      {6, 2, func(c *cluster) { c.create(40, builders.Pod("big", "2100m", "1Gi")) }},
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
