package planinput

import (
	"cmp"
	"math"
	"slices"

	"headroom.dev/headroom/pkg/demand/forecast"
	"headroom.dev/headroom/pkg/lists"
)

// roundingError keeps a sum of fractions from counting for one more machine.
const roundingError = 1e-9

// cost is the most that some room adds to the bill: the price of the whole machines that it takes if it finds no gap
// but those that cost nothing. A node that is waiting to go is not among those, since room on it keeps it.
func (p *pool) cost(room []forecast.Chunks) (cost float64) {
	all := make([]*filling, 0, len(p.gaps)+len(p.machines))
	for _, m := range slices.Concat(p.gaps, p.machines) {
		all = append(all, &filling{machine: m})
	}
	for _, chunks := range room {
		count := float64(chunks.Count)
		if !p.fitsAMachine(chunks.Shape) {
			cost += count * p.priceOf(chunks.Shape).share
		} else if domains := p.domains(chunks.SpreadOver); len(domains) == 0 {
			all = append(all, fill(all, chunks.Shape, count)...)
		} else {
			for _, domain := range domains {
				within := lists.Filter(all, func(f *filling) bool { return f.labels[chunks.SpreadOver] == domain })
				all = append(all, fill(within, chunks.Shape, count/float64(len(domains)))...)
			}
		}
	}
	for _, f := range all {
		if unit := cmp.Or(f.Smallest, f.Price); unit > 0 {
			cost += unit * math.Ceil(f.used*f.Price/unit-roundingError)
		}
	}
	return cost
}

// filling is how many machines of one kind some room takes.
type filling struct {
	machine
	used float64
}

// fill puts chunks where they are cheapest, and returns the gaps that are left beside them.
func fill(all []*filling, chunk forecast.Shape, count float64) (gaps []*filling) {
	each := func(f *filling) float64 {
		if f.Smallest > 0 {
			return f.holds(chunk)
		}
		return math.Floor(f.holds(chunk))
	}
	all = lists.Filter(all, func(f *filling) bool { return each(f) > 0 })
	slices.SortStableFunc(all, func(a, b *filling) int { return cmp.Compare(a.Price/each(a), b.Price/each(b)) })
	for _, f := range all {
		if machines := min(count/each(f), f.open-f.used); machines > 0 {
			f.used, count = f.used+machines, count-machines*each(f)
			gaps = append(gaps, &filling{machine: gapOf(f.Free, chunk.Requests, each(f), f.labels, machines)})
		}
	}
	// Room that no group can add still keeps a group from shrinking.
	if i := slices.IndexFunc(all, func(f *filling) bool { return !f.fixed }); i >= 0 && count > roundingError {
		all[i].used += count / each(all[i])
	}
	return gaps
}

// gapOf returns what so many pods leave of each of some machines.
func gapOf(has, requests [6]int64, pods float64, labels map[string]string, machines float64) machine {
	gap := machine{labels: labels, open: machines, fixed: true}
	for i := range has {
		// Nothing at all would pass for an amount that is not known.
		if gap.Free[i] = has[i] - int64(pods*float64(requests[i])); has[i] > 0 && i < len(commonResources) {
			gap.Free[i] = max(gap.Free[i], 1)
		}
	}
	return gap
}
