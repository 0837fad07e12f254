package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
)

// namedGroups is how many groups a message names before it counts the rest.
const namedGroups = 3

// shortfall is why some demand has no room.
type shortfall struct {
	reason, message string
	verdicts        []Verdict
}

// usefulFirst ranks reasons by how much a reader can do about them.
var usefulFirst = []string{v1alpha1.ReasonLimitReached, v1alpha1.ReasonGroupUnavailable, v1alpha1.ReasonGroupAtMaximum, v1alpha1.ReasonNeverFits}

// explainShortfalls runs before scale-down's trials change what the filters would say.
func (s *pass) explainShortfalls() {
	type key struct {
		shape  string
		mayBuy bool
	}
	known := map[key]*shortfall{}
	explain := func(c *claim) {
		if !c.short() {
			return
		}
		if s.model.Expendable(c.class) {
			c.shortfall = s.expendable()
			return
		}
		k := key{c.class.Key, c.mayBuy}
		if c.role != waiting || !s.sim.Placer(c.class).Simple() {
			c.shortfall = s.explain(c)
		} else if c.shortfall = known[k]; c.shortfall == nil {
			c.shortfall = s.explain(c)
			known[k] = c.shortfall
		}
	}
	for _, c := range slices.Concat(s.pending, s.displaced) {
		explain(c)
	}
	for _, d := range s.sets {
		if i := slices.IndexFunc(d.claims, (*claim).short); i >= 0 && d.shortfall == nil {
			explain(d.claims[i])
			d.shortfall = d.claims[i].shortfall
		}
	}
}

func (s *pass) expendable() *shortfall {
	return &shortfall{
		reason:  v1alpha1.ReasonExpendable,
		message: fmt.Sprintf("its priority is below podPriorityThreshold (%d)", s.Settings.ExpendableBelow),
	}
}

func (s *pass) explain(c *claim) *shortfall {
	switch {
	case !c.mayBuy && c.role == waiting:
		return &shortfall{reason: v1alpha1.ReasonDelayed, message: "waiting for the scale-up delay to pass"}
	case !c.mayBuy && !s.lateForLackOfMachines(c):
		return &shortfall{reason: v1alpha1.ReasonNoRoom, message: "no node has room"}
	case len(s.groups) == 0:
		return &shortfall{reason: v1alpha1.ReasonNeverFits, message: "no node has room, and no group is autoscaled"}
	}
	verdicts := make([]Verdict, len(s.groups))
	for i, g := range s.groups {
		verdicts[i] = s.verdict(c, g)
	}
	slices.SortStableFunc(verdicts, func(a, b Verdict) int {
		return cmp.Compare(slices.Index(usefulFirst, a.Reason), slices.Index(usefulFirst, b.Reason))
	})
	return &shortfall{reason: verdicts[0].Reason, message: summarize(verdicts), verdicts: verdicts}
}

// lateForLackOfMachines reports whether an overdue request could not have bought its room in any
// case. The groups' verdicts then say why it failed.
func (s *pass) lateForLackOfMachines(c *claim) bool {
	return c.set != nil && c.set.Spec.Mode == v1alpha1.ModeAtomic &&
		!slices.ContainsFunc(s.growable(), func(g *group) bool { return s.room(c, g.normal) > 0 })
}

func (s *pass) verdict(c *claim, g *group) Verdict {
	v := Verdict{Group: g.ID, Reason: v1alpha1.ReasonGroupUnavailable}
	fits := s.capacity(c, g, g.normal) > 0
	switch block := s.block(g); {
	case g.normal != nil && !fits && s.capacity(c, g, g.best) == 0:
		v.Reason, v.Message = v1alpha1.ReasonNeverFits, s.refusal(c, g)
	case block != nil:
		if v.Message = block.Message; !block.Until.IsZero() {
			v.Message += ", until " + block.Until.UTC().Format(time.RFC3339)
			s.wakeAt(block.Until)
		}
	case g.size() >= g.Max:
		v.Reason, v.Message = v1alpha1.ReasonGroupAtMaximum, fmt.Sprintf("max node group size reached (%d)", g.Max)
	case s.exceeded(g) != nil:
		l := s.exceeded(g)
		v.Reason, v.Message, v.Limit = v1alpha1.ReasonLimitReached, l.reached, l.resource
	case !fits:
		v.Message = s.refusal(c, g) + " by its template, which no node has confirmed yet"
	default:
		v.Reason, v.Message = v1alpha1.ReasonNeverFits, "its nodes take such a pod only if others are left out"
	}
	return v
}

// refusal is the filters' reason for refusing a pod on a fresh node of the group.
func (s *pass) refusal(c *claim, g *group) string {
	placer, node := s.sim.Placer(c.class), g.normal.outside
	if !placer.Simple() && placer.Suits(node) {
		defer s.model.Undo(s.model.Mark())
		node = s.addStandIn(g, g.normal, planned, len(g.coming)).node
	}
	message := placer.Check(node).Message()
	for _, name := range g.Template.Unknown {
		if requests(c, name) {
			message = strings.Replace(message, "Insufficient "+string(name), "Unknown amount of "+string(name), 1)
		}
	}
	return message
}

func requests(c *claim, name corev1.ResourceName) bool {
	return name == corev1.ResourceEphemeralStorage && c.class.Requests.EphemeralStorage > 0 || c.class.Requests.ScalarResources[name] > 0
}

// summarize names the groups that suit the pod, and counts the others by their reason.
func summarize(verdicts []Verdict) string {
	suiting := slices.IndexFunc(verdicts, func(v Verdict) bool { return v.Reason == v1alpha1.ReasonNeverFits })
	if suiting == 0 {
		return "no group's nodes can hold it: " + countReasons(verdicts)
	}
	if suiting < 0 {
		suiting = len(verdicts)
	}
	var parts []string
	for _, v := range verdicts[:min(suiting, namedGroups)] {
		parts = append(parts, fmt.Sprintf("%s: %s", v.Group, v.Message))
	}
	if suiting > namedGroups {
		parts = append(parts, plural(suiting-namedGroups, "more group")+" cannot grow")
	}
	if rest := len(verdicts) - suiting; rest > 0 {
		parts = append(parts, plural(rest, "other group")+" cannot hold it")
	}
	return strings.Join(parts, "; ")
}

func countReasons(verdicts []Verdict) string {
	counts := map[string]int{}
	var messages []string
	for _, v := range verdicts {
		if counts[v.Message]++; counts[v.Message] == 1 {
			messages = append(messages, v.Message)
		}
	}
	// A size says more than a selector that was never meant to match.
	slices.SortStableFunc(messages, func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
	var parts []string
	for _, message := range messages[:min(len(messages), namedGroups)] {
		parts = append(parts, fmt.Sprintf("%d %s", counts[message], message))
	}
	if len(messages) > namedGroups {
		parts = append(parts, "and others")
	}
	return strings.Join(parts, ", ")
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
