package project

import (
	"os"
	"path/filepath"
	"strings"
)

// HiddenRepository returns what to mount for git to work in a subfolder or a linked
// worktree, or "". It never names a home folder, nor anything but a repository.
func (v *View) HiddenRepository(folder string, homes []string) string {
	for ; !holdsHome(folder, homes); folder = filepath.Dir(folder) {
		git := filepath.Join(folder, ".git")
		if _, err := os.Lstat(git); err != nil {
			continue
		}
		if _, shown := v.Inside(git); !shown {
			return folder
		}
		main, _, linked := strings.Cut(filepath.Clean(gitDirOf(git)), "/.git/")
		main, err := filepath.EvalSymlinks(main + "/.git")
		if _, shown := v.Inside(main); linked && err == nil && !shown && filepath.Base(main) == ".git" {
			return main
		}
		break
	}
	return ""
}
