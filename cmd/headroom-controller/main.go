// headroom-controller turns declared demand into VirtualPodSets and mirrors their status back.
package main

import (
	"os"

	"k8s.io/component-base/cli"

	"headroom.dev/headroom/pkg/controller"
)

func main() { os.Exit(cli.Run(controller.NewCommand())) }
