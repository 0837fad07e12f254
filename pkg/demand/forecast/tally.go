package forecast

import (
	"cmp"
	"slices"
)

const (
	// mostTallied bounds the values of a Tally.
	mostTallied = 16
	// usualShare leaves out the rare pod that is larger than the others of its tier.
	usualShare = 0.97
)

// Tally has the most frequent of some values. Old counts fade.
type Tally[T comparable] []Counted[T]

// Counted is one value of a Tally.
type Counted[T comparable] struct {
	Value T       `json:"value"`
	Count float64 `json:"count"`
	// Credit is that of the value whose place it took. It only helps it to stay.
	Credit float64 `json:"credit,omitempty"`
}

// Add counts a value. In a full tally a new one takes the place of the rarest, and has its count as credit. With
// none, it would lose that place to the next before it could show itself frequent.
func (t *Tally[T]) Add(value T, count float64) {
	if i := slices.IndexFunc(*t, func(c Counted[T]) bool { return c.Value == value }); i >= 0 {
		(*t)[i].Count += count
		return
	}
	next := Counted[T]{Value: value, Count: count}
	if len(*t) >= mostTallied {
		slices.SortStableFunc(*t, func(a, b Counted[T]) int { return cmp.Compare(b.Count+b.Credit, a.Count+a.Credit) })
		rarest := (*t)[mostTallied-1]
		next.Credit, *t = rarest.Count+rarest.Credit, (*t)[:mostTallied-1]
	}
	*t = append(*t, next)
}

// Age makes the counts an hour older, and forgets what was last seen weeks ago.
func (t *Tally[T]) Age() {
	const negligible = 1e-3
	for i := range *t {
		(*t)[i].Count *= 1 - 1.0/feedbackHours
		(*t)[i].Credit *= 1 - 1.0/feedbackHours
	}
	*t = slices.DeleteFunc(*t, func(c Counted[T]) bool { return c.Count < negligible })
}

// Total sums the counts.
func (t Tally[T]) Total() (total float64) {
	for _, c := range t {
		total += c.Count
	}
	return total
}

// Added is like Total, but includes the counts of the values that have lost their place.
func (t Tally[T]) Added() (total float64) {
	for _, c := range t {
		total += c.Count + c.Credit
	}
	return total
}

// Commonest is the zero value for an empty tally.
func (t Tally[T]) Commonest() (value T) {
	if len(t) == 0 {
		return value
	}
	return slices.MaxFunc(t, func(a, b Counted[T]) int { return cmp.Compare(a.Count, b.Count) }).Value
}

// Valid is false for a tally that no calls of Add and Age could have made.
func (t Tally[T]) Valid() bool {
	return len(t) <= mostTallied && !slices.ContainsFunc(t, func(c Counted[T]) bool { return c.Count <= 0 || c.Count > 1e15 })
}

// upper returns the least figure that most of the count does not exceed.
func (t Tally[T]) upper(of func(T) float64) (figure float64) {
	left := usualShare * t.Total()
	for _, c := range slices.SortedFunc(slices.Values(t), func(a, b Counted[T]) int { return cmp.Compare(of(a.Value), of(b.Value)) }) {
		if figure, left = of(c.Value), left-c.Count; left <= 0 {
			break
		}
	}
	return figure
}
