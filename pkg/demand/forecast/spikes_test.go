package forecast

import (
	"encoding/json"
	"testing"
)

var onePod = Shape{Size: 1, Requests: [6]int64{1000}}

// batches plays a pool of 100 pods and some batches that run for half an hour, by the minute at which they start.
func batches(days int, pods map[int]int) *Pool {
	pool, running := &Pool{}, 100
	pool.Note(onePod, 1, true)
	for minute := range days * day {
		if pods[minute] > 0 {
			pool.Note(onePod, float64(pods[minute]), true)
		}
		running += pods[minute] - pods[minute-30]
		var load Load
		load.Add(onePod, running)
		pool.Observe(timeOf(minute), load, settings(99))
	}
	return pool
}

// spikeRoom is what a pool keeps where a wait is worth next to nothing.
func spikeRoom(pool *Pool, waits float64) (pods int) {
	for _, chunks := range pool.Room(1, waits, nil, func(Shape) float64 { return 1e-3 }) {
		pods += chunks.Count
	}
	return pods
}

func TestAPoolKeepsRoomForItsSpikes(t *testing.T) {
	for name, c := range map[string]struct {
		days  int
		pods  map[int]int
		waits float64
		want  int
	}{
		"the largest may leave some waiting": {4, map[int]int{700: 200, 2*day + 100: 90}, 20, 180},
		"equal ones share that":              {4, map[int]int{700: 200, 2*day + 100: 200}, 20, 190},
		"small ones are the feedback's":      {4, map[int]int{700: 38, day + 300: 38, 2*day + 100: 38}, 20, 0},
		"one alone is not expected again":    {4, map[int]int{700: 200}, 20, 0},
		"nor is a freak among others":        {4, map[int]int{700: 2000, 2*day + 100: 90}, 20, 70},
		"a daily step is no spike":           {5, map[int]int{700: 200, day + 700: 200, 2*day + 700: 200, 3*day + 700: 200, 4*day + 700: 200}, 20, 0},
		"they are forgotten in two weeks":    {16, map[int]int{700: 200, day + 100: 90}, 20, 0},
	} {
		t.Run(name, func(t *testing.T) {
			stored, err := json.Marshal(batches(c.days, c.pods))
			pool := &Pool{}
			if err != nil || json.Unmarshal(stored, pool) != nil || !pool.Valid() {
				t.Fatalf("the pool cannot be stored: %v", err)
			}
			if got := spikeRoom(pool, c.waits); got < c.want || got > c.want+1 {
				t.Errorf("got room for %d pods, want %d", got, c.want)
			}
		})
	}
}
