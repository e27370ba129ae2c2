// Package podman runs sandboxes on Podman, each as two containers. docs/drivers.md has its settings.
package podman

import (
	"github.com/openshell/openshell/drivers/internal/engine"
	"github.com/openshell/openshell/internal/enginesock"
)

// Main serves the driver under the flags of the driver contract, and returns an exit status.
func Main(args []string) int { return engine.Main(enginesock.Podman, args) }
