// Package fleetload is the machines and pods on which the cost of a fleet is measured, live and in memory.
package fleetload

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
)

// What a node keeps from pods, and what the DaemonSet asks for on each.
const (
	ReservedMilliCPU, ReservedMiB = 500, 1536
	DaemonMilliCPU, DaemonMiB     = 200, 256
)

// Zones each have every type.
var Zones = []string{"us-east-1a", "us-east-1b", "us-east-1c"}

// Type is an instance type and its price per hour.
type Type struct {
	Name     string
	CPU, MiB int
	Price    float64
}

var measured = regexp.MustCompile(`^[cmr][67][ai]\.(|2|4|8|12|16)xlarge$`)

// Types reads the c, m and r types of generations 6 and 7, from xlarge to 16xlarge, from a CSV file with the
// columns name, cpu, memory_mib and price_per_hour. With no path it makes up 18 types in those proportions.
func Types(path string) ([]Type, error) {
	var types []Type
	if path == "" {
		for i, family := range []string{"c", "m", "r"} {
			for _, cpu := range []int{4, 8, 16, 32, 48, 64} {
				gib := cpu * 2 << i
				types = append(types, Type{fmt.Sprintf("%s.%dcpu", family, cpu), cpu, gib << 10, 0.03*float64(cpu) + 0.0035*float64(gib)})
			}
		}
		return types, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for line, row := range rows {
		var numbers []float64
		name := slices.Index(rows[0], "name")
		if name < 0 || !measured.MatchString(row[name]) {
			continue
		}
		for _, heading := range []string{"cpu", "memory_mib", "price_per_hour"} {
			column := slices.Index(rows[0], heading)
			if column < 0 {
				return nil, fmt.Errorf("%s has no column %s", path, heading)
			}
			number, err := strconv.ParseFloat(row[column], 64)
			if err != nil {
				return nil, fmt.Errorf("%s:%d: %s: %w", path, line+1, heading, err)
			}
			numbers = append(numbers, number)
		}
		types = append(types, Type{row[name], int(numbers[0]), int(numbers[1]), numbers[2]})
	}
	if len(types) == 0 {
		return nil, fmt.Errorf("%s has no name that matches %s", path, measured)
	}
	return types, nil
}

// Like returns the cheapest type that is at least this large.
func Like(types []Type, cpu, mib int) Type {
	return slices.MinFunc(slices.DeleteFunc(slices.Clone(types), func(t Type) bool { return t.CPU < cpu || t.MiB < mib }),
		func(a, b Type) int { return cmp.Compare(a.Price, b.Price) })
}

// General is the type of a cluster that has only one.
func General(types []Type) Type { return Like(types, 8, 32<<10) }

// room is what a node of the type leaves for pods other than the DaemonSet's.
func (t Type) room() (milliCPU, mib float64) {
	return float64(t.CPU*1000 - ReservedMilliCPU - DaemonMilliCPU), float64(t.MiB - ReservedMiB - DaemonMiB)
}

// Workload is a Deployment.
type Workload struct {
	Name          string
	Replicas      int
	MilliCPU, MiB int
	// Spread is true for a hard spread over zones, with a skew of 1.
	Spread bool
}

// Day returns 30 workloads of 2 to 45 replicas, about 500 pods, of 100m to 3 CPU and 1 to 12 MiB for each millicore.
func Day(seed uint64) []Workload {
	r := rand.New(rand.NewPCG(seed, 0))
	pick := func(values ...int) int { return values[r.IntN(len(values))] }
	workloads := make([]Workload, 30)
	for i := range workloads {
		cpu := pick(100, 250, 500, 750, 1000, 1500, 2000, 3000)
		workloads[i] = Workload{fmt.Sprint("app", i), pick(2, 3, 5, 8, 12, 20, 30, 45), cpu, cpu * pick(1, 2, 3, 4, 6, 8, 12), i%3 == 0}
	}
	return workloads
}

// Night returns the workloads at 35% of their replicas.
func Night(day []Workload) []Workload {
	night := slices.Clone(day)
	for i := range night {
		night[i].Replicas = max(int(math.Round(0.35*float64(night[i].Replicas))), 1)
	}
	return night
}

// Pods counts the replicas.
func Pods(workloads []Workload) (pods int) {
	for _, w := range workloads {
		pods += w.Replicas
	}
	return pods
}

// Bound is the price of the cheapest fractions of nodes that cover the workloads' CPU and memory. No fleet costs less.
func Bound(types []Type, workloads []Workload) float64 {
	var cpu, memory float64
	for _, w := range workloads {
		cpu, memory = cpu+float64(w.Replicas*w.MilliCPU), memory+float64(w.Replicas*w.MiB)
	}
	// With two resources, the cheapest mix has at most two types.
	least := math.Inf(1)
	for _, a := range types {
		aCPU, aMemory := a.room()
		least = min(least, a.Price*max(cpu/aCPU, memory/aMemory))
		for _, b := range types {
			bCPU, bMemory := b.room()
			determinant := aCPU*bMemory - aMemory*bCPU
			if x, y := (cpu*bMemory-memory*bCPU)/determinant, (aCPU*memory-aMemory*cpu)/determinant; determinant != 0 && x >= 0 && y >= 0 {
				least = min(least, x*a.Price+y*b.Price)
			}
		}
	}
	return least
}
