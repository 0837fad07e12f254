// Package contain keeps the autoscaler's faults from ending the process, which also schedules pods.
package contain

import (
	"context"
	"fmt"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Panic runs work, and turns a panic into an error after logging its stack.
func Panic(ctx context.Context, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			for _, handle := range utilruntime.PanicHandlers {
				handle(ctx, cause)
			}
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return work()
}
