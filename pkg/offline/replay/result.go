package replay

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/nodegroup"
	"headroom.dev/headroom/pkg/offline/text"
)

// Report is the outcome of a replay, as -o json prints it.
type Report struct {
	Start     time.Time `json:"start"`
	End       time.Time `json:"end"`
	Workloads []string  `json:"workloads"`
	Groups    []Group   `json:"groups"`
	Results   []*Result `json:"results"`
	// WarmUpSeconds after Start are in no figure.
	WarmUpSeconds float64 `json:"warmUpSeconds,omitempty"`
	Target        *Target `json:"target,omitempty"`
}

// Group is what a replay assumed about a node group.
type Group struct {
	Group        string  `json:"group"`
	BootSeconds  float64 `json:"bootSeconds"`
	PricePerHour float64 `json:"pricePerHour"`
	// Priced is false where the price is a weighting of the machine's size.
	Priced bool `json:"priced"`
}

// Result is how one policy did.
type Result struct {
	Policy string `json:"policy"`
	// Pods is how many the trace created, and Waited how many of them found no room at once.
	Pods   int `json:"pods"`
	Waited int `json:"waited"`
	// NeverRan is how many were deleted, or met the end of the trace, while they waited.
	NeverRan        int     `json:"neverRan"`
	WaitMeanSeconds float64 `json:"waitMeanSeconds"`
	WaitP50Seconds  float64 `json:"waitP50Seconds"`
	WaitP99Seconds  float64 `json:"waitP99Seconds"`
	NodeHours       float64 `json:"nodeHours"`
	Cost            float64 `json:"cost"`
	Evictions       int     `json:"evictions"`
	// NodeHoursByType has those of the groups that name their instance type.
	NodeHoursByType map[string]float64 `json:"nodeHoursByType,omitempty"`
	// UnusedCommitments is the part of Cost that paid for capacity which no node took.
	UnusedCommitments float64 `json:"unusedCommitments,omitempty"`
	// Machines is how many were ordered.
	Machines int `json:"machines"`
	// IdleNodeHours is the part of NodeHours that no real pod requested.
	IdleNodeHours float64 `json:"idleNodeHours"`
	// RoomCost is the part of Cost that is for the share of nodes that spare room takes.
	RoomCost float64 `json:"roomCost,omitempty"`
	// Met says whether the result meets the report's target, if it has one.
	Met *bool `json:"met,omitempty"`

	// uncapped is true of a waitTarget whose default cap was lifted.
	swept, uncapped bool
	// made are the objects of a policy that the replay made up, and seeded the same with what they learned.
	made, seeded []client.Object
	waits        map[time.Duration]int
	timeline     []point
}

// timelinePoints is about the width of a chart, so that memory does not grow with the trace.
const timelinePoints = 700

// point holds the highest values in its share of the trace.
type point struct{ replicas, nodes, waiting int }

func (r *Result) recordWait(wait time.Duration) {
	if r.waits == nil {
		r.waits = map[time.Duration]int{}
	}
	r.waits[wait]++
	r.Pods++
	if wait > 0 {
		r.Waited++
	}
}

// recordLevel notes values that held from one share of the trace, 0 to 1, until another.
func (r *Result) recordLevel(from, to float64, p point) {
	for i := int(from * timelinePoints); i < min(int(math.Ceil(to*timelinePoints)), timelinePoints); i++ {
		at := &r.timeline[i]
		*at = point{max(at.replicas, p.replicas), max(at.nodes, p.nodes), max(at.waiting, p.waiting)}
	}
}

func (r *Result) recordMachines(g *nodegroup.Group, hours float64) {
	if g.Replicas == 0 || g.Template == nil || g.Template.Node.Labels[corev1.LabelInstanceTypeStable] == "" {
		return
	}
	if r.NodeHoursByType == nil {
		r.NodeHoursByType = map[string]float64{}
	}
	r.NodeHoursByType[g.Template.Node.Labels[corev1.LabelInstanceTypeStable]] += float64(g.Replicas) * hours
}

// summarize takes percentiles by nearest rank.
func (r *Result) summarize() {
	seen := 0
	for _, wait := range slices.Sorted(maps.Keys(r.waits)) {
		if seen*100 < r.Pods*50 {
			r.WaitP50Seconds = wait.Seconds()
		}
		if seen*100 < r.Pods*99 {
			r.WaitP99Seconds = wait.Seconds()
		}
		seen += r.waits[wait]
		r.WaitMeanSeconds += wait.Seconds() * float64(r.waits[wait]) / float64(r.Pods)
	}
	// Sums of many small steps gather noise far below this.
	for _, figure := range []*float64{&r.WaitMeanSeconds, &r.NodeHours, &r.IdleNodeHours, &r.Cost, &r.RoomCost, &r.UnusedCommitments} {
		*figure = math.Round(*figure*1e4) / 1e4
	}
	for name, hours := range r.NodeHoursByType {
		r.NodeHoursByType[name] = math.Round(hours*1e4) / 1e4
	}
}

// Table is the comparison as people read it, one row a result.
func (r *Report) Table() (header []string, rows [][]string) {
	seconds := func(s float64) string { return time.Duration(s * float64(time.Second)).Round(time.Second).String() }
	for _, result := range r.Results {
		extra := "-"
		if base := r.Results[0]; result != base && base.Cost > 0 {
			extra = fmt.Sprintf("%+.1f%%", 100*(result.Cost/base.Cost-1))
		}
		rows = append(rows, []string{
			result.Policy, fmt.Sprintf("%d/%d", result.Waited, result.Pods),
			seconds(result.WaitMeanSeconds), seconds(result.WaitP50Seconds), seconds(result.WaitP99Seconds),
			fmt.Sprintf("%.1f", result.NodeHours), fmt.Sprintf("%.2f", result.Cost), extra, fmt.Sprint(result.Evictions),
		})
	}
	header = []string{"Policy", "Waited", "Mean", "P50", "P99", "Node-hours", "Cost", "Extra", "Evictions"}
	if r.Target == nil {
		return header, rows
	}
	for i, result := range r.Results {
		verdict := "missed"
		if *result.Met {
			verdict = "met"
		}
		// Rounded down, so that a miss never shows the target's own figure.
		share := math.Floor(1e4*float64(max(result.Pods, 1)-result.Waited)/float64(max(result.Pods, 1))) / 100
		rows[i] = append(rows[i], fmt.Sprintf("%.1f", result.IdleNodeHours), fmt.Sprintf("%.2f%% %s", share, verdict))
	}
	return append(header, "Idle", "Target"), rows
}

// Caveats are what a reader must know to trust the figures.
func (r *Report) Caveats() (caveats []string) {
	var unpriced, starved, unused []string
	for _, g := range r.Groups {
		if !g.Priced {
			unpriced = append(unpriced, g.Group)
		}
	}
	for _, result := range r.Results {
		if result.UnusedCommitments > 0 {
			unused = append(unused, fmt.Sprintf("%.2f with %s", result.UnusedCommitments, result.Policy))
		}
		if result.NeverRan > 0 {
			starved = append(starved, fmt.Sprintf("%d with %s", result.NeverRan, result.Policy))
		}
	}
	if r.WarmUpSeconds > 0 {
		from := r.Start.Add(time.Duration(r.WarmUpSeconds * float64(time.Second)))
		caveats = append(caveats, fmt.Sprintf("The figures leave out the warm-up, until %s.", from.Format(time.RFC3339)))
	}
	if len(unpriced) > 0 {
		caveats = append(caveats, fmt.Sprintf("Cost is estimated from machine size for %s. Annotate groups with %s for real figures.",
			text.Some(unpriced, 3), v1alpha1.PriceAnnotation))
	}
	if len(unused) > 0 {
		caveats = append(caveats, fmt.Sprintf("Cost includes commitments that no node used (%s).", text.Some(unused, 3)))
	}
	if len(starved) > 0 {
		caveats = append(caveats, fmt.Sprintf("Some pods were deleted, or met the end of the trace, before they ran (%s). Their wait counts until then.", text.Some(starved, 3)))
	}
	return caveats
}
