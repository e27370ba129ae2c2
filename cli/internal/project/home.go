package project

import (
	"os"
	"path/filepath"
)

// holdsHome reports whether the folder is the root, one of the homes, or above one.
func holdsHome(folder string, homes []string) bool {
	info, err := os.Stat(folder)
	if err != nil || folder == "/" {
		return true
	}
	for _, home := range homes {
		resolved, _ := filepath.EvalSymlinks(home)
		for _, path := range []string{home, resolved} {
			// Compared as files, which also sees through bind mounts.
			for ; filepath.IsAbs(path) && path != "/"; path = filepath.Dir(path) {
				if above, err := os.Stat(path); err == nil && os.SameFile(info, above) {
					return true
				}
			}
		}
	}
	return false
}

// Installation returns what to mount so that a program outside the system folders runs:
// the folder above its bin, which has its libraries, unless that is or lies directly in
// a home folder. Such folders, like ~/.cargo and ~/.local, also hold credentials.
func Installation(program string, homes []string) string {
	folder := filepath.Dir(program)
	switch prefix := filepath.Dir(folder); {
	case holdsHome(folder, homes):
		return program
	case filepath.Base(folder) == "bin" && !holdsHome(filepath.Dir(prefix), homes):
		return prefix
	}
	return folder
}
