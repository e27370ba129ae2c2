package allinone

import (
	"os"
	"path/filepath"

	"github.com/openshell/openshell/internal/client/home"
	"github.com/openshell/openshell/internal/proverpool"
	"github.com/openshell/openshell/internal/sibling"
)

func openProvers(dirs home.Dirs, config Config) (*proverpool.Pool, error) {
	if len(config.Provers.Addresses) > 0 {
		return proverpool.Dial(config.Provers, config.Logger)
	}
	return proverpool.Spawn(proverpool.Child{
		Program: func() (string, error) { return sibling.Path("openshell-prover") },
		Socket:  filepath.Join(dirs.State, "prover.sock"), Stderr: os.Stderr,
	}, config.Logger), nil
}
