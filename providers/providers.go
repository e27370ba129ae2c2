// Package providers holds the provider profiles that are built into the CLI. A gateway has none until they are imported.
package providers

import "embed"

// Files has one profile in each file, named after its id.
//
//go:embed *.yaml
var Files embed.FS
