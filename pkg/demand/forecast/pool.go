package forecast

import (
	"math"
	"slices"
	"time"
)

// Room for a large pod serves small ones, but not the other way round. So a pool has a model for each tier of
// pod size, of the summed size of the pods of that tier and all larger ones. Each says how much room there
// must be in pieces of at least its size, and gets chunks for what those of the larger tiers leave open.

const (
	// tiers have the sizes up to smallestTier, and then up to tierStep times more each.
	tiers        = 8
	smallestTier = 0.25
	tierStep     = 2.5
	// unitsPerTier is how many of its model's units the largest pod of a tier is.
	unitsPerTier = 4
	// learningShare of its pods' size is the least that a new pool keeps.
	learningShare = 0.1
	// fewRises are the minutes with new pods that it takes for a new pool to expect its largest rise again.
	fewRises = 5
	// stillNew is what a new pod counts for a minute later.
	stillNew = 0.7
	// spreadShare of a tier's pods must insist on a spread for its chunks to follow it.
	spreadShare = 0.1
)

// Shape is what a pod needs of a node.
type Shape struct {
	// Size makes pods comparable. It is about the number of CPUs on a node that the pod would fill.
	Size float64 `json:"size"`
	// Requests are of resources that the caller chooses.
	Requests [6]int64 `json:"requests"`
	// SpreadOver is the node label over whose values such pods must be spread.
	SpreadOver string `json:"spreadOver,omitempty"`
}

// Tier numbers the classes of size.
func (s Shape) Tier() int {
	return int(min(max(math.Ceil(math.Log(s.Size/smallestTier)/math.Log(tierStep)-1e-9), 0), tiers-1))
}

func unitOf(tier int) float64 { return smallestTier * math.Pow(tierStep, float64(tier)) / unitsPerTier }

// Load is the summed size of some pods, by tier.
type Load [tiers]float64

// Add takes in a number of pods, which is negative for those that go.
func (l *Load) Add(shape Shape, pods int) { l[shape.Tier()] += shape.Size * float64(pods) }

// Pool is all that was learned of pods that can share room, whatever their sizes and owners.
type Pool struct {
	Tiers [tiers]*Tier `json:"tiers"`
}

// Tier is the part of a pool that has one class of size.
type Tier struct {
	// Model is nil until the pool is next told its load.
	Model  *Model       `json:"model,omitempty"`
	Shapes Tally[Shape] `json:"shapes"`
	// Rises counts the minutes in which the tier's own load rose.
	Rises int `json:"rises"`
	// Spikes are those of the model, largest first.
	Spikes []Spike `json:"spikes,omitempty"`

	// load is that of the present minute, and chunk is set on first use in it.
	load  float64
	chunk *Shape
	// newPods and newSize are of the last few minutes.
	newPods, newSize float64
}

// Models counts what the pool stores, which is 4 to 20 KiB for each.
func (p *Pool) Models() (count int) {
	for range p.each {
		count++
	}
	return count
}

// each yields the tiers that have had pods, largest first.
func (p *Pool) each(yield func(int, *Tier) bool) {
	for i, t := range slices.Backward(p.Tiers[:]) {
		if t != nil && !yield(i, t) {
			return
		}
	}
}

// Note tells the pool of new pods, or of running ones with a small weight. It begins a tier only if mayGrow.
// The pods of a tier that it lacks are in the models of the smaller ones.
func (p *Pool) Note(shape Shape, weight float64, mayGrow bool) {
	t := &p.Tiers[shape.Tier()]
	if *t == nil && mayGrow {
		*t = &Tier{}
	}
	if *t != nil {
		(*t).Shapes.Add(shape, weight)
		(*t).newPods, (*t).newSize = (*t).newPods+weight, (*t).newSize+weight*shape.Size
	}
}

// Age makes the pool an hour older.
func (p *Pool) Age() {
	for i, t := range p.each {
		if t.Shapes.Age(); len(t.Shapes) == 0 {
			p.Tiers[i] = nil
		}
	}
}

// Observe tells the pool its load. Within a minute, the highest counts.
func (p *Pool) Observe(now time.Time, load Load, s Settings) {
	var newPods, newSize float64
	for i, t := range p.each {
		sum := 0.0
		for _, size := range load[i:] {
			sum += size
		}
		size := max(whole(sum/unitOf(i)), 0)
		if t.Model == nil {
			t.Model, t.load = New(now, size, s), load[i]
		}
		newPods, newSize = newPods+t.newPods, newSize+t.newSize
		if t.Model.minute != now.Unix()/60 {
			if newSize > 0 {
				t.noteSpike(unitOf(i)*newPods/newSize, s)
			}
			t.newPods, t.newSize = stillNew*t.newPods, stillNew*t.newSize
			if load[i] > t.load+unitOf(i)/100 {
				t.Rises++
			}
			t.load, t.chunk = load[i], nil
		}
		t.Model.Advance(now, size, s)
		t.Model.raise(size, s)
	}
}

// Learning reports whether the pool has too little history to go by.
func (p *Pool) Learning() bool {
	for _, t := range p.each {
		if t.Model != nil && t.Model.observed >= learningMinutes {
			return false
		}
	}
	return true
}

// Size is the summed size of the pool's pods.
func (p *Pool) Size() (size float64) {
	for i, t := range p.each {
		if t.Model != nil {
			size = t.Model.ago(0) * unitOf(i)
		}
	}
	return size
}

// Usual yields, for each tier, the chunk that holds most of its pods, and how many new ones it has had lately.
func (p *Pool) Usual(yield func(chunk Shape, pods float64) bool) {
	for _, t := range p.each {
		if !yield(t.usual(), t.Shapes.Total()) {
			return
		}
	}
}

func (t *Tier) usual() Shape {
	if t.chunk != nil {
		return *t.chunk
	}
	t.chunk = &Shape{Size: t.Shapes.upper(func(s Shape) float64 { return s.Size })}
	for i := range t.chunk.Requests {
		t.chunk.Requests[i] = int64(t.Shapes.upper(func(s Shape) float64 { return float64(s.Requests[i]) }))
	}
	var keys Tally[string]
	for _, c := range t.Shapes {
		keys.Add(c.Value.SpreadOver, c.Count)
	}
	most := spreadShare * keys.Total()
	for _, c := range keys {
		if c.Value != "" && c.Count > most {
			t.chunk.SpreadOver, most = c.Value, c.Count
		}
	}
	return *t.chunk
}

// KeepChunksWithin has a tier's chunk be its most frequent pod where one that holds most of its pods would not fit,
// as when some need machines with much CPU and others machines with much memory.
func (p *Pool) KeepChunksWithin(fits func(Shape) bool) {
	for _, t := range p.each {
		if !fits(t.usual()) {
			t.chunk = new(t.Shapes.Commonest())
		}
	}
}

// Chunks are some pieces of room.
type Chunks struct {
	Shape
	Count int
}

// Room returns a share of the room that is worth keeping, beyond some that is there, largest chunks first. worth says, for room
// in pieces like a chunk, how much size may stand idle for one slot to spare one pod a wait. Where it is zero there are no chunks.
// spikeWaits is what Feedback.SpikeWaits returns.
func (p *Pool) Room(share, spikeWaits float64, there []Chunks, worth func(chunk Shape) float64) (room []Chunks) {
	var pods, size, have float64
	learning := p.Learning()
	for i, t := range p.each {
		for _, c := range t.Shapes {
			pods, size = pods+c.Count, size+c.Count*c.Value.Size
		}
		chunk, m := t.usual(), t.Model
		if m == nil || worth(chunk) == 0 {
			continue
		}
		// Room that is missing stops more pods where they are small.
		_, _, need := m.need(worth(chunk) * pods / size)
		need = max(need, t.reserve(spikeWaits))
		// Part of a chunk holds no pod, so a third of one earns the whole. A guess earns only whole ones.
		rounding := 0.7
		if learning {
			if need, rounding = learningShare*(m.ago(0)+0.5), 0; t.Rises >= fewRises {
				need = max(need, m.largestRise)
			}
		}
		missing := need * unitOf(i)
		for _, c := range there {
			if c.Tier() >= i {
				missing -= c.Size * float64(c.Count)
			}
		}
		if count := whole(math.Floor((share*missing-have)/chunk.Size + rounding*share + 1e-9)); count > 0 {
			room, have = append(room, Chunks{chunk, int(count)}), have+float64(count)*chunk.Size
		}
	}
	return room
}

// Valid is false for a pool that was read from something other than what Headroom wrote.
func (p *Pool) Valid() bool {
	for i, t := range p.each {
		wrong := func(c Counted[Shape]) bool {
			return c.Value.Size <= 0 || c.Value.Tier() != i || slices.Min(c.Value.Requests[:]) < 0
		}
		if len(t.Shapes) == 0 || !t.Shapes.Valid() || slices.ContainsFunc(t.Shapes, wrong) || !t.validSpikes() {
			return false
		}
	}
	return true
}
