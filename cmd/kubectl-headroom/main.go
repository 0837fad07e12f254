// Command kubectl-headroom is Headroom's kubectl plugin.
package main

import (
	"context"
	"os"
	_ "time/tzdata" // Schedules name time zones, and not every workstation has their rules.

	"github.com/go-logr/logr"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"headroom.dev/headroom/pkg/cli"
)

func main() {
	// The scheduler's plugins log for a daemon's operator. What a user needs is in the output.
	klog.SetLogger(logr.Discard())
	log.SetLogger(logr.Discard())
	os.Exit(cli.Run(context.Background(), os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
