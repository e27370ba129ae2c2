package allinone

import (
	"os"
	"path/filepath"

	"github.com/openshell/openshell/internal/home"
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

// proverFolders lists those through which a sandbox could reach a prover.
func proverFolders(provers proverpool.Replicas) (folders []string) {
	paths := []string{provers.TLS.Key}
	for _, address := range provers.Addresses {
		paths = append(paths, address.Socket)
	}
	for _, path := range paths {
		if path != "" {
			folders = append(folders, filepath.Dir(path))
		}
	}
	return folders
}
