package planinput

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/demand/forecast"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/plan"
)

// roomSet is the chunks of one size that are kept for one pool.
type roomSet struct {
	*v1alpha1.VirtualPodSet
	pool   *pool
	chunks forecast.Chunks
}

// claim is the room that one pool asks for.
type claim struct {
	*pool
	room func(share float64) []forecast.Chunks
	// step is the price of the least that can be bought for it. wanted and granted are in steps.
	step            float64
	wanted, granted int
	// rest is what was left of the budget, since a machine need not cost a whole number of steps.
	rest float64
}

// bill is the price of the groups' machines. It does not fall when an order is cancelled. An order raises the
// budget, which may change the chunks to ones that need no machine, so it could else be made and cancelled without end.
type bill struct{ joined, highest float64 }

func (b *bill) follow(groups []*nodegroup.Group) {
	var all, joined float64
	for _, g := range groups {
		all, joined = all+g.Price*float64(g.Replicas), joined+g.Price*float64(g.Replicas-g.Ordered)
	}
	if joined < b.joined-leastPrice {
		b.highest = 0
	}
	b.joined, b.highest = joined, max(b.highest, all)
}

// size works out the sets.
func (w *WaitTarget) size(in *plan.Input) {
	w.bill.follow(in.Groups)
	w.readNodes(in)
	// The bill is taken to have the room in it already. Any other reckoning would change as the room is bought.
	budget := w.bill.highest*w.settings.MaxCostPercent/(100+w.settings.MaxCostPercent) + leastPrice
	for _, p := range w.history.Pools {
		p.KeepChunksWithin(p.fitsAMachine)
	}
	feedback, target := &w.history.Feedback, forecast.Settings{Percent: w.settings.Percent}
	worth := feedback.Worth(target) * w.usualPodPrice()
	declared := w.declaredRoom(in)
	var claims []*claim
	for _, p := range w.history.Pools {
		claims = append(claims, p.claim(worth, feedback.SpikeWaits(target), budget, declared[p]))
	}
	grant(claims, budget)

	var sets []*roomSet
	for _, c := range claims {
		room, all := c.within()
		c.capped = c.capped || !all
		c.starved = c.capped && len(room) == 0
		for _, chunks := range room {
			sets = append(sets, w.setFor(c.pool, chunks, max(in.Settings.ExpendableBelow, 0)))
		}
	}
	w.changed, w.sets = w.changed || !slices.Equal(sets, w.sets), sets
}

// usualPodPrice is the mean price of the room for a new pod.
func (w *WaitTarget) usualPodPrice() float64 {
	var sum, all float64
	for _, p := range w.history.Pools {
		for chunk, pods := range p.Usual {
			sum, all = sum+pods*p.priceOf(chunk).share, all+pods
		}
	}
	return sum / max(all, runningWeight)
}

// declaredRoom returns the room that buffers keep for anyone, by the pool whose pods can use it.
func (w *WaitTarget) declaredRoom(in *plan.Input) map[*pool][]forecast.Chunks {
	room := map[*pool][]forecast.Chunks{}
	for _, set := range in.Sets {
		if set.Spec.Mode != v1alpha1.ModeSpare || set.Spec.ReservedFor != nil || len(set.Spec.PodSets) != 1 {
			continue
		}
		// Chunks that no plan has seen are taken to find their room, or both would be bought for.
		count := max(set.Spec.PodSets[0].Count-set.Status.Wanted, 0)
		for _, placement := range set.Status.Placements {
			count += placement.Count
		}
		s := w.sort(w.shapeOfTemplate(&set.Spec.PodSets[0].Template))
		if p := w.history.pool(s.key); p != nil && s.ok && count > 0 {
			room[p] = append(room[p], forecast.Chunks{Shape: s.shape, Count: int(count)})
		}
	}
	return room
}

func (w *WaitTarget) shapeOfTemplate(template *corev1.PodTemplateSpec) *cluster.Shape {
	if w.templates[template] == nil {
		w.templates[template] = cluster.NewClass(&corev1.Pod{Spec: template.Spec}, true).Shape
	}
	return w.templates[template]
}

// claim takes what it is worth to spare a pod a wait, as a price per hour that is paid for one slot.
func (p *pool) claim(worth, spikeWaits, budget float64, declared []forecast.Chunks) *claim {
	c, load := &claim{pool: p}, p.Size()
	worthOf := func(chunk forecast.Shape) float64 {
		// Where the pool's pods would not fill a machine, the room pays for more than its share of one.
		price := p.priceOf(chunk)
		return worth * chunk.Size / max(price.share, price.least/(1+load/chunk.Size))
	}
	tooDear := func(chunks forecast.Chunks) bool {
		chunks.Count, chunks.SpreadOver = 1, ""
		return p.priceOf(chunks.Shape).least > budget && p.cost([]forecast.Chunks{chunks}) > budget
	}
	p.capped = slices.ContainsFunc(p.Room(1, spikeWaits, declared, worthOf), tooDear)
	c.room = func(share float64) []forecast.Chunks {
		room := p.Room(share, spikeWaits, declared, func(chunk forecast.Shape) float64 {
			if tooDear(forecast.Chunks{Shape: chunk}) {
				return 0
			}
			return worthOf(chunk)
		})
		for i, chunks := range room {
			// Fewer chunks than domains would always be in the first ones.
			if key := chunks.SpreadOver; key != "" && chunks.Count < len(p.domains(key)) {
				room[i].SpreadOver = ""
			}
		}
		return room
	}
	if room := c.room(1); len(room) > 0 {
		for _, chunks := range room {
			c.step = max(c.step, p.priceOf(chunks.Shape).least)
		}
		c.step = max(c.step, budget/mostSteps)
		c.wanted = int(min(math.Ceil(p.cost(room)/c.step-roundingError), mostSteps+1))
	}
	return c
}

// mostSteps bounds the parts in which the budget is given out.
const mostSteps = 1000

// grant shares the budget out, a machine at a time, to the pool whose namespaces have had least.
func grant(claims []*claim, budget float64) {
	total := 0.0
	for _, c := range claims {
		total += c.step * float64(c.wanted)
	}
	if total <= budget {
		for _, c := range claims {
			c.granted = c.wanted
		}
		return
	}
	spent := map[string]float64{}
	after := func(c *claim) (mean float64) {
		all := c.Namespaces.Total()
		for _, n := range c.Namespaces {
			mean += n.Count / all * (spent[n.Value] + n.Count/all*c.step)
		}
		return mean
	}
	for open := slices.Clone(claims); ; {
		if open = slices.DeleteFunc(open, func(c *claim) bool { return c.granted == c.wanted || c.step > budget }); len(open) == 0 {
			if i := slices.IndexFunc(claims, func(c *claim) bool { return c.granted < c.wanted }); i >= 0 {
				claims[i].rest = budget
			}
			return
		}
		next := slices.MinFunc(open, func(a, b *claim) int { return cmp.Compare(after(a), after(b)) })
		next.granted, budget = next.granted+1, budget-next.step
		all := next.Namespaces.Total()
		for _, n := range next.Namespaces {
			spent[n.Value] += n.Count / all * next.step
		}
	}
}

// within returns the largest share of the room that was granted, and whether that is all of it.
func (c *claim) within() (room []forecast.Chunks, all bool) {
	affordable := func(room []forecast.Chunks) bool {
		return c.cost(room) <= c.step*(float64(c.granted)+roundingError)+c.rest
	}
	if whole := c.room(1); c.granted == c.wanted || affordable(whole) {
		return whole, true
	}
	for low, high := 0.0, 1.0; high-low > 1.0/(4*mostSteps); {
		share := (low + high) / 2
		if tried := c.room(share); affordable(tried) {
			low, room = share, tried
		} else {
			high = share
		}
	}
	return room, false
}

// afterAllBuffers is the age that the sets claim, so that declared demand comes first under a limit.
var afterAllBuffers = metav1.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// setFor continues the pool's last set of such chunks, whose status says where they are.
func (w *WaitTarget) setFor(p *pool, chunks forecast.Chunks, priority int32) *roomSet {
	chunks.Count = min(chunks.Count, v1alpha1.MaxSpareChunks)
	name := fmt.Sprintf("wait-target-%s-%d", cmp.Or(p.key, "anywhere"), chunks.Tier())
	set := w.newSet(name)
	if i := slices.IndexFunc(w.sets, func(s *roomSet) bool { return s.Name == name }); i >= 0 {
		last := w.sets[i]
		if last.chunks == chunks && last.pool == p && *last.Spec.PodSets[0].Template.Spec.Priority == priority {
			return last
		}
		set.Status, set.Generation = last.Status, last.Generation+1
	}
	spec := p.spec()
	spec.Priority, spec.SchedulerName = &priority, corev1.DefaultSchedulerName
	spec.Containers = []corev1.Container{{Name: "room", Resources: corev1.ResourceRequirements{Requests: p.requests(chunks.Shape)}}}
	set.Spec.PodSets = []v1alpha1.PodSet{{Template: corev1.PodTemplateSpec{Spec: spec}, Count: int32(chunks.Count)}}
	set.Spec.SpreadOver = chunks.SpreadOver
	return &roomSet{set, p, chunks}
}

func (w *WaitTarget) newSet(name string) *v1alpha1.VirtualPodSet {
	var owner types.UID
	if w.Object != nil {
		owner = w.Object.UID
	}
	return &v1alpha1.VirtualPodSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Generation: 1, OwnerReferences: []metav1.OwnerReference{{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.SourceHeadroomConfig, Name: v1alpha1.ConfigName, UID: owner, Controller: new(true),
		}}},
		Spec: v1alpha1.VirtualPodSetSpec{
			Mode: v1alpha1.ModeSpare, Source: v1alpha1.Source{Kind: v1alpha1.SourceHeadroomConfig, Name: v1alpha1.ConfigName, CreatedAt: afterAllBuffers},
		},
	}
}
