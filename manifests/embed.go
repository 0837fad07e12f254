// Package manifests embeds the YAML that ships with Headroom, for the sandbox and the tests.
package manifests

import "embed"

// CRDs holds crds/*.yaml: Headroom's own kinds and its copies of the upstream ones.
//
//go:embed crds/*.yaml
var CRDs embed.FS

// Install is the plain install YAML, rendered from the Helm chart.
//
//go:embed install.yaml
var Install []byte
