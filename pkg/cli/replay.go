package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/intstr"

	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/offline/replay"
	"headroom.dev/headroom/pkg/offline/text"
)

type replayFlags struct {
	files, policies, sweep, bootTimes []string
	trace, zone, report               string
	target, warmUp, savePolicy        string
}

func (a *app) replayCommand() *cobra.Command {
	var f replayFlags
	var output format
	cmd := &cobra.Command{
		Use:   "replay -f FILE|DIR --trace FILE",
		Short: "Replay past demand to find how much buffer is worth paying for",
		Long: `Replay past demand against Headroom's planner on a virtual clock, and compare no buffer, the buffers in
the files, each --policy and a sweep of sizes. No cluster is contacted.

The trace is CSV with the columns time, workload and replicas (or time and a column per workload), or
the JSON of a Prometheus range query.`,
		Example: `  kubectl headroom replay -f cluster.yaml --trace week.csv --boot-time 4m
  kubectl headroom replay -f cluster/ --trace query.json --policy mornings.yaml --sweep 5,10,20
  kubectl headroom replay -f cluster.yaml --trace month.csv --target 99% --warm-up 7d`,
		Args: filesByFlag,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.target != "" && !cmd.Flags().Changed("sweep") {
				f.sweep = nil
			}
			report, err := a.replay(cmd.Context(), f)
			if err != nil {
				return err
			}
			// The table comes first, so that a report that cannot be written does not lose the result.
			if err := output.print(a.Out, report, func(page *text.Page) { drawReplay(page, report) }); err != nil {
				return err
			}
			if output == "" && report.Target != nil && report.Target.Manifest != "" {
				if _, err := io.WriteString(a.Out, "\n---\n"+report.Target.Manifest); err != nil {
					return err
				}
			}
			return errors.Join(a.savePolicy(f, report), a.writeReport(f, report))
		},
	}
	addFilesFlag(cmd, &f.files, "File or folder with the groups and workloads, or - for standard input; may be repeated")
	flags := cmd.Flags()
	flags.StringVar(&f.trace, "trace", "", "CSV or Prometheus JSON file with replicas over time, or - for standard input")
	flags.StringArrayVar(&f.policies, "policy", nil, "File or folder with buffers or pause pods to compare; may be repeated")
	flags.StringSliceVar(&f.sweep, "sweep", []string{"10%", "25%", "50%"}, "Buffer sizes to try for each workload, in chunks or percent of its replicas; empty for none")
	flags.StringSliceVar(&f.bootTimes, "boot-time", nil, "Time from order to Ready node, as 4m or GROUP=4m (default: as measured in a NodeGroup, else 5m)")
	flags.StringVar(&f.target, "target", "", "Share of new pods that should not wait, such as 99%: tries waitTarget beside the smallest pool of pause pods that meets it")
	flags.StringVar(&f.warmUp, "warm-up", "", "Start of the trace to play but leave out of the figures, such as 7d or 12h")
	flags.StringVar(&f.savePolicy, "save-policy", "", "With --target, where to write the waitTarget, seeded with what it learned from the trace")
	flags.StringVar(&f.zone, "time-zone", "UTC", "Zone of the trace's times that name none, and of --target's waitTarget")
	flags.StringVar(&f.report, "report", "headroom-replay.html", "Where to write the HTML report; empty for none")
	flags.Bool("offline", true, "A replay is always offline")
	_ = errors.Join(flags.MarkHidden("offline"), cmd.MarkFlagRequired("filename"), cmd.MarkFlagRequired("trace"))
	output.addTo(cmd)
	return cmd
}

func (a *app) replay(ctx context.Context, f replayFlags) (*replay.Report, error) {
	inputs := slices.Concat(f.files, f.policies, []string{f.trace})
	if i := slices.Index(inputs, "-"); i >= 0 && slices.Contains(inputs[i+1:], "-") {
		return nil, errors.New("only one input can come from standard input")
	}
	if err := errors.Join(checkOutputPath("--report", f.report, inputs), checkOutputPath("--save-policy", f.savePolicy, inputs)); err != nil {
		return nil, err
	}
	// A replay keeps little and makes much garbage, so a larger heap saves a tenth of its time.
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(300))
	}
	opts := replay.Options{Progress: a.replayProgress(), Placeholders: a.placeholders}
	err := f.readTarget(&opts)
	if err != nil {
		return nil, err
	}
	if opts.Sweep, err = parseSweep(f.sweep); err != nil {
		return nil, err
	}
	if opts.BootTimes, err = parseBootTimes(f.bootTimes); err != nil {
		return nil, err
	}
	a.progress.doing("Reading the trace")
	if opts.Trace, err = a.readTrace(f.trace, f.zone); err != nil {
		return nil, err
	}
	s, namespace, err := a.load(ctx, source{files: f.files, offline: true})
	if err != nil {
		return nil, err
	}
	for _, path := range f.policies {
		opts.Policies = append(opts.Policies, replay.Policy{
			Name: policyName(path, f.policies),
			Add:  func(objects *manifest.Objects) error { return a.readFiles(objects, namespace, path) },
		})
	}
	return replay.Run(ctx, s, opts)
}

func checkOutputPath(flag, output string, inputs []string) error {
	if output == "" {
		return nil
	}
	if _, err := os.Stat(filepath.Dir(output)); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	existing, _ := os.Stat(output)
	for _, input := range inputs {
		if info, _ := os.Stat(input); existing != nil && os.SameFile(existing, info) {
			return fmt.Errorf("%s %s would overwrite an input", flag, output)
		}
	}
	return nil
}

// policyName is the file's name, or its path where two files have the same name.
func policyName(path string, all []string) string {
	short := func(p string) string { return strings.TrimSuffix(filepath.Base(p), filepath.Ext(p)) }
	if slices.ContainsFunc(all, func(other string) bool { return other != path && short(other) == short(path) }) {
		return path
	}
	return short(path)
}

func parseSweep(sizes []string) (sweep []intstr.IntOrString, err error) {
	for _, size := range sizes {
		digits, percent := strings.CutSuffix(strings.TrimSpace(size), "%")
		n, err := strconv.ParseUint(digits, 10, 16)
		switch {
		case err != nil:
			return nil, fmt.Errorf("--sweep: %q is not a size such as 10 or 25%%, up to 65535", size)
		case n == 0: // No buffer is always compared.
		case percent:
			sweep = append(sweep, intstr.FromString(digits+"%"))
		default:
			sweep = append(sweep, intstr.FromInt32(int32(n)))
		}
	}
	return sweep, nil
}

func parseBootTimes(values []string) (map[string]time.Duration, error) {
	times := map[string]time.Duration{}
	for _, value := range values {
		group, duration, named := strings.Cut(value, "=")
		if !named {
			group, duration = "", value
		}
		d, err := time.ParseDuration(duration)
		if err != nil || d <= 0 {
			return nil, fmt.Errorf("--boot-time: %q is not a time above zero such as 4m or 90s", value)
		}
		times[group] = d
	}
	return times, nil
}

func (a *app) readTrace(path, zoneName string) (*replay.Trace, error) {
	zone, err := time.LoadLocation(zoneName)
	if err != nil {
		return nil, fmt.Errorf("--time-zone: %w", err)
	}
	in := a.In
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		in = file
	}
	t, err := replay.ReadTrace(in, zone)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, warning := range t.Warnings {
		a.warn(path + ": " + warning)
	}
	return t, nil
}

func drawReplay(page *text.Page, report *replay.Report) {
	header, cells := report.Table()
	var rows []text.Row
	for _, values := range cells {
		row := text.Row{}
		for _, value := range values {
			row.Cells = append(row.Cells, text.Styled(text.Plain, value))
		}
		rows = append(rows, row)
	}
	for i := range header {
		header[i] = strings.ToUpper(header[i])
	}
	page.Table(header, rows)
	for _, caveat := range report.Caveats() {
		page.Gap()
		page.Line(text.Plain, caveat)
	}
	if report.Target != nil {
		page.Gap()
		page.Line(text.Plain, report.Target.Verdict())
	}
}

func (a *app) writeReport(f replayFlags, report *replay.Report) error {
	if f.report == "" {
		return nil
	}
	var page bytes.Buffer
	if err := report.WriteHTML(&page, filepath.Base(f.trace)); err != nil {
		return err
	}
	return a.saveReport(f.report, page.Bytes())
}

func (a *app) saveReport(path string, page []byte) error {
	if err := os.WriteFile(path, page, 0o644); err != nil {
		return err
	}
	a.say("The report is in " + path)
	return nil
}
