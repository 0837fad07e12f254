package fleetload

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"headroom.dev/headroom/pkg/lists"
)

// Minutes is the length of a working day, whose demand changes once a minute.
const Minutes = 24 * 60

// WorkingDay is demand that never stands still: services that follow real traffic, their rollouts, and Jobs.
type WorkingDay struct {
	Services []Service
	// Jobs are in order of start.
	Jobs []Job
}

// Service is a Deployment with a maxUnavailable of 25%.
type Service struct {
	Name          string
	MilliCPU, MiB int
	// Hard and Soft ask for a spread over zones with a skew of 1.
	Hard, Soft bool
	// Replicas has a count for each minute, and Rollouts the minutes at which the template changes.
	Replicas, Rollouts []int
}

// Job is one pod that runs to its end, and starts again if it is evicted.
type Job struct {
	Name          string
	MilliCPU, MiB int
	// Start is a minute of the day.
	Start int
	Runs  time.Duration
}

// NewWorkingDay draws a day of so many services. With 24 it has about 100 pods by night and 380 at its peak,
// ten rollouts and a fifth of a day's batches of tasks. Other sizes have those in proportion.
func NewWorkingDay(seed uint64, services int, traffic []Traffic, tasks []Task) WorkingDay {
	r := rand.New(rand.NewPCG(seed, 1))
	pick := func(values ...int) int { return values[r.IntN(len(values))] }
	var day WorkingDay
	for i := range services {
		cpu := pick(100, 250, 500, 750, 1000, 1500, 2000, 3000)
		day.Services = append(day.Services, Service{
			Name: fmt.Sprint("app", i), MilliCPU: cpu, MiB: cpu * pick(1, 2, 3, 4, 6, 8, 12), Hard: i%3 == 0, Soft: i%3 == 1,
			Replicas: traffic[r.IntN(len(traffic))].randomDay(r, pick(6, 8, 12, 20, 30, 45)),
		})
	}
	size := float64(services) / 24
	for range int(math.Round(10 * size)) {
		s := &day.Services[r.IntN(services)]
		s.Rollouts = append(s.Rollouts, 1+r.IntN(Minutes-1))
		slices.Sort(s.Rollouts)
	}
	for share := size / 5; share > 0; share-- {
		day.addJobs(r, tasks, share)
	}
	slices.SortStableFunc(day.Jobs, func(a, b Job) int { return cmp.Compare(a.Start, b.Start) })
	return day
}

// ServicesAlone returns the day without its Jobs and rollouts.
func (d WorkingDay) ServicesAlone() WorkingDay {
	services := slices.Clone(d.Services)
	for i := range services {
		services[i].Rollouts = nil
	}
	return WorkingDay{Services: services}
}

// HeldBy returns the day without the services and Jobs whose pods are too large for a type.
func (d WorkingDay) HeldBy(t Type) WorkingDay {
	milliCPU, mib := t.room()
	return WorkingDay{
		Services: lists.Filter(d.Services, func(s Service) bool { return float64(s.MilliCPU) <= milliCPU && float64(s.MiB) <= mib }),
		Jobs:     lists.Filter(d.Jobs, func(j Job) bool { return float64(j.MilliCPU) <= milliCPU && float64(j.MiB) <= mib }),
	}
}

// randomDay starts at the quietest hour of one of the trace's days, and is scaled to the peak.
func (t Traffic) randomDay(r *rand.Rand, peak int) []int {
	start := Minutes * r.IntN(len(t)/Minutes-1)
	quietest, least := start, math.Inf(1)
	for hour := start; hour < start+Minutes; hour += 60 {
		sum := 0.0
		for _, value := range t[hour : hour+60] {
			sum += value
		}
		if sum < least {
			quietest, least = hour, sum
		}
	}
	day := t[quietest : quietest+Minutes]
	highest := max(slices.Max(day), 1)
	replicas := make([]int, Minutes)
	for i, value := range day {
		replicas[i] = max(int(math.Ceil(float64(peak)*value/highest)), 2)
	}
	return replicas
}

// addJobs takes a share of the batches of one day. The trace starts empty, so its first day is left out.
func (d *WorkingDay) addJobs(r *rand.Rand, tasks []Task, share float64) {
	const day = 24 * time.Hour
	from, taken := time.Duration(1+r.IntN(4))*day, map[int]bool{}
	for _, t := range tasks {
		if t.Created < from || t.Created >= from+day || t.Runs < 10*time.Minute || t.Runs > 6*time.Hour || t.MilliCPU > 8000 {
			continue
		}
		if _, drawn := taken[t.Batch]; !drawn {
			taken[t.Batch] = r.Float64() < share
		}
		if taken[t.Batch] {
			d.Jobs = append(d.Jobs, Job{fmt.Sprint("job", len(d.Jobs)), t.MilliCPU, t.MiB, int((t.Created - from).Minutes()), t.Runs})
		}
	}
}

// Bound is the least that the day can cost: each minute's Bound, with every Job running from its start.
func (d WorkingDay) Bound(types []Type) (bill float64) {
	for minute := range Minutes {
		var wanted []Workload
		for _, s := range d.Services {
			wanted = append(wanted, Workload{Replicas: s.Replicas[minute], MilliCPU: s.MilliCPU, MiB: s.MiB})
		}
		for _, j := range d.Jobs {
			if since := time.Duration(minute-j.Start) * time.Minute; since >= 0 && since < j.Runs {
				wanted = append(wanted, Workload{Replicas: 1, MilliCPU: j.MilliCPU, MiB: j.MiB})
			}
		}
		bill += Bound(types, wanted) / 60
	}
	return bill
}
