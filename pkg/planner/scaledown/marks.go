package scaledown

import (
	"slices"
	"sync"
	"time"

	"headroom.dev/headroom/pkg/lists"
	"headroom.dev/headroom/pkg/plan"
)

// markSteered settles how far pods are steered away from each node: by two steps from one that is unneeded or holds
// much spare room, and by one from one that holds a little. A step that was given back stays off for a while. It would
// else come and go with every pod, and each such write causes another pass.
func (s *shrinker) markSteered() {
	s.result.Resting = map[plan.Steered]time.Time{}
	for step, until := range s.Memory.Resting {
		if s.Before(until) {
			s.result.Resting[step] = until
		}
	}
	mayTake := func(second bool) func(string) bool {
		return func(name string) bool { return s.result.Resting[plan.Steered{Node: name, Second: second}].IsZero() }
	}
	s.result.Unneeded = lists.Filter(s.result.Unneeded, func(name string) bool { return mayTake(true)(name) || slices.Contains(s.Memory.Unneeded, name) })
	s.result.Roomy = lists.Filter(s.holdingSpareRoom(), mayTake(false))
	preferences := sync.OnceValue(s.preferences)
	taint := func(names []string, second bool) []string {
		// Preferences take long to read in a large cluster. A pass that does not finish a round gives no new taint.
		if s.result.Repeated || len(names) == 0 {
			names = lists.Filter(names, func(name string) bool {
				return slices.Contains(s.Memory.Steered, plan.Steered{Node: name, Second: second})
			})
		} else {
			names = s.taintable(names, preferences())
		}
		for _, name := range names {
			s.result.Steered = append(s.result.Steered, plan.Steered{Node: name, Second: second})
		}
		return names
	}
	first := taint(slices.Concat(lists.Filter(s.result.Unneeded, mayTake(true)), s.result.Roomy), false)
	taint(lists.Filter(first, func(name string) bool {
		return slices.Contains(s.result.Unneeded, name) || s.holdsMuchSpareRoom(name) && mayTake(true)(name)
	}), true)
	s.restGivenBack()
}

func (s *shrinker) restGivenBack() {
	stays := func(name string) bool {
		n := s.Node(name)
		return n != nil && n.IsReady() && !n.Removed
	}
	for _, step := range s.Memory.Steered {
		if stays(step.Node) && !slices.Contains(s.result.Steered, step) {
			s.rest(step)
		}
	}
	// An unneeded node that had no taint has had its pods marked all the same.
	for _, name := range s.Memory.Unneeded {
		if stays(name) && !slices.Contains(s.result.Unneeded, name) && !slices.Contains(s.result.Steered, plan.Steered{Node: name, Second: true}) {
			s.rest(plan.Steered{Node: name, Second: true})
		}
	}
}

func (s *shrinker) rest(step plan.Steered) {
	const restsPerWait = 10
	s.result.Resting[step] = s.Now.Add(s.Settings.Groups.UnneededTime / restsPerWait)
}

// secondTaint stands for the use of two taints, which changes the marks of all steered nodes at once.
var secondTaint = plan.Steered{Second: true}

// taintSteered gives each step a taint of its own, unless one does for all. A scheduler weighs a node's taints against
// those of the node that has most, so evicted pods are steered with full force only while there is just one.
func (s *shrinker) taintSteered(evicting bool) {
	var first, second []string
	for _, step := range s.result.Steered {
		if step.Second {
			second = append(second, step.Node)
		} else {
			first = append(first, step.Node)
		}
	}
	if evicting || len(first) == len(second) || !s.result.Resting[secondTaint].IsZero() {
		if second = first; s.Previous != nil && len(s.Previous.Spared) > 0 {
			s.rest(secondTaint)
		}
	} else {
		s.result.Spared = slices.Sorted(slices.Values(first))
	}
	s.result.Avoided = append(s.result.Avoided, second...)
}
