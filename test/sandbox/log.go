package sandbox

import (
	"context"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// OpenShift's controllers use the global logger, so all sandboxes of a process share it: it writes to the newest.
var (
	globalLog    logSwitch
	globalLogger = textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&globalLog)))
	redirectKlog = sync.OnceFunc(func() { klog.SetLogger(globalLogger) })
)

// Without a logger, controller-runtime prints a stack trace after 30 seconds.
func init() { ctrllog.SetLogger(globalLogger) }

type logSwitch struct{ file atomic.Pointer[os.File] }

func (l *logSwitch) Write(line []byte) (int, error) {
	if f := l.file.Load(); f != nil {
		return f.Write(line)
	}
	return io.Discard.Write(line)
}

func (s *Sandbox) captureLogs(context.Context) error {
	f, err := os.Create(s.LogPath("machines"))
	if err != nil {
		return err
	}
	globalLog.file.Store(f)
	redirectKlog()
	s.OnStop(func() {
		globalLog.file.CompareAndSwap(f, nil)
		_ = f.Close()
	})
	return nil
}
