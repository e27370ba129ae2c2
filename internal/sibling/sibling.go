// Package sibling finds our other programs. They are looked for beside the running
// one and never on PATH, which a project folder could otherwise supply.
package sibling

import (
	"fmt"
	"os"
	"path/filepath"
)

// Dir is the folder of the running program, with symlinks resolved.
func Dir() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(filepath.Dir(self))
}

// Path returns the path of the program with that name.
func Path(name string) (string, error) {
	dir, err := Dir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s is missing from %s; keep all the programs that `make build` makes in one folder", name, dir)
	}
	return path, nil
}
