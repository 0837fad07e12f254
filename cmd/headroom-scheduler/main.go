// Command headroom-scheduler schedules pods, plans capacity and resizes node groups.
package main

import (
	"os"
	_ "time/tzdata" // Disruption budgets name time zones, and the image has no zoneinfo.

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // Client and work queue metrics.
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"headroom.dev/headroom/pkg/scheduler"
)

func main() {
	log.SetLogger(klog.Background()) // Without one, controller-runtime's client prints a stack trace.
	os.Exit(cli.Run(scheduler.NewCommand()))
}
