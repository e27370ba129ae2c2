package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/openshell/openshell/cli/internal/hostpath"
	"github.com/openshell/openshell/cli/internal/render"
)

const modulesFile = ".gitmodules"

// protectSubmodules covers each submodule that is checked out, however deep: `git status`
// on the host enters them all, and runs what their settings name.
func (v *View) protectSubmodules(folder string, folderNamed bool) error {
	giveUp := func(cause error) error {
		risk := fmt.Sprintf("not every submodule's .git can be made read-only (%v), so the command could plant settings that git runs on this machine", cause)
		if !folderNamed {
			return fmt.Errorf("%s; accept that with --mount %s", risk, render.ShellWord(folder+":rw"))
		}
		v.Warnings = append(v.Warnings, risk)
		return nil
	}
	seen := map[string]bool{folder: true}
	for queue := append(RepositoriesAbove(folder), folder); len(queue) > 0; queue = queue[1:] {
		paths, err := submodulePaths(queue[0])
		if err != nil {
			return giveUp(err)
		}
		for _, path := range paths {
			module := filepath.Join(queue[0], path)
			if !hostpath.Within(folder, module) || seen[module] || !hasGit(module) {
				continue
			}
			seen[module], queue = true, append(queue, module)
			before := len(v.Mounts)
			if err := v.protectGit(module, folder, folderNamed); err != nil {
				return err
			}
			if len(v.Mounts) > maxMounts || len(seen) > maxMounts {
				v.Mounts = v.Mounts[:before]
				return giveUp(fmt.Errorf("they take more than %d mounts", maxMounts))
			}
		}
	}
	return nil
}

// RepositoriesAbove does not stop at the nearest, or a .git that one run planted would hide the real list from the next.
func RepositoriesAbove(folder string) (repositories []string) {
	for folder != filepath.Dir(folder) {
		if folder = filepath.Dir(folder); hasGit(folder) {
			repositories = append(repositories, folder)
		}
	}
	return repositories
}

func hasGit(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, ".git"))
	return err == nil
}

// submodulePaths reads the list itself, since git would obey the repository's settings.
func submodulePaths(repository string) (paths []string, err error) {
	name := filepath.Join(repository, modulesFile)
	if info, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil && info.Mode().Type() == fs.ModeSymlink {
		return nil, fmt.Errorf("%s is not an ordinary file", name)
	}
	text, err := readGitFile(name)
	return listedPaths(text), err
}

// listedPaths returns the value of each `path` key that lies below the repository.
func listedPaths(config string) []string {
	return slices.DeleteFunc(configValues(config, "path"), func(path string) bool { return !filepath.IsLocal(path) })
}
