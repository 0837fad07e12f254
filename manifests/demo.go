package manifests

import "embed"

// Demo holds examples/demo/*.yaml, which the demo applies.
//
//go:embed examples/demo/*.yaml
var Demo embed.FS
