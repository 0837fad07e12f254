// Package version tells which build of Headroom is running.
package version

import "runtime/debug"

// release is set by the Makefile through the linker.
var release string

// String returns the version that every program prints for --version: the release
// that the build was stamped with, else the version that the Go tool recorded.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "v0.0.0-dev"
}
