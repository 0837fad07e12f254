package nodegroup

import (
	"cmp"
	"fmt"

	"headroom.dev/headroom/pkg/config"
)

// Counts sorts nodes, and machines that have none, as Cluster Autoscaler's status does.
type Counts struct {
	// Registered is the sum of Ready, NotStarted, Unready and BeingDeleted.
	Registered, Ready, NotStarted, Unready, BeingDeleted int
	// ResourceUnready are those of Unready that lack only their devices.
	ResourceUnready int
	// Unregistered machines have no node yet. LongUnregistered ones are not expected to get one.
	Unregistered, LongUnregistered int
}

func (c *Counts) add(o Counts) {
	c.Registered += o.Registered
	c.Ready += o.Ready
	c.NotStarted += o.NotStarted
	c.Unready += o.Unready
	c.BeingDeleted += o.BeingDeleted
	c.ResourceUnready += o.ResourceUnready
	c.Unregistered += o.Unregistered
	c.LongUnregistered += o.LongUnregistered
}

func (c *Counts) count(state MachineState, n *node) {
	if n == nil {
		if state == Booting {
			c.Unregistered++
		} else if state != Deleting {
			c.LongUnregistered++
		}
		return
	}
	c.Registered++
	switch {
	case state == Deleting || n.leaving:
		c.BeingDeleted++
	case state == Booting:
		c.NotStarted++
	case state == Running || state == Interrupted:
		c.Ready++
	default:
		c.Unready++
	}
}

func (c Counts) unhealthy(h config.Health) bool {
	return c.Unready > h.OKUnready && c.Unready*100 > h.MaxUnreadyPercent*c.Registered
}

func (c Counts) describeUnready() string {
	return fmt.Sprintf("%d of %d nodes are unready", c.Unready, c.Registered)
}

// judgeCluster counts the nodes that are in no group, and applies the cluster's gates.
func (p *pass) judgeCluster() {
	counts, updating := &p.result.Counts, ""
	for _, n := range p.nodes {
		if n.object == nil {
			continue
		}
		if n.updating && (!n.lapsed || p.before(n.since.Add(longestReboot))) {
			updating = min(cmp.Or(updating, n.name), n.name)
		}
		switch {
		case n.pass == p.builds:
		case p.isReady(n) && n.startupTaint(&p.Settings) == "":
			counts.count(Running, n)
		case !n.lapsed && p.before(n.object.CreationTimestamp.Add(p.Settings.Groups.MaxProvisionTime)):
			counts.count(Booting, n)
		default:
			counts.count(Unready, n)
		}
	}
	if updating != "" {
		p.result.Updating = updatePause(updating)
	}
	if counts.unhealthy(p.Settings.Health) {
		p.result.Unhealthy = &Block{Reason: ReasonClusterUnhealthy, Message: counts.describeUnready()}
	}
}

// notStarting holds a group back after its latest node registered and then never became usable.
// No machine has failed, so nothing else would stop it from buying another like it.
func (p *pass) notStarting(s *survey) *Block {
	stalled := s.stalled
	if stalled.member == nil || !stalled.member.Created.After(s.newestRunning) {
		return nil
	}
	pause := p.Settings.Backoff.Max
	if s.counts.Ready > 0 {
		pause = p.Settings.Backoff.Initial
	}
	until := stalled.deadline.Add(pause)
	if !p.before(until) {
		return nil
	}
	return &Block{Reason: ReasonNotStarting, Until: until, Message: fmt.Sprintf("the node of machine %s %s", stalled.member.Name, stalled.why)}
}
