package local

import (
	"context"

	"github.com/openshell/openshell/drivers/internal/program"
)

// Main serves the driver apart from a gateway, under the flags of the driver contract. It returns an exit status.
func Main(args []string) int {
	return program.Main("local", args, func(_ context.Context, s program.Settings) (program.Driver, error) {
		return New(Config{StateDir: s.StateDir, ProgramDir: s.ProgramDir, Hidden: s.Hidden, SupervisorEnv: s.SupervisorEnv, Logger: s.Logger})
	})
}
