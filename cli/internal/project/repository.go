package project

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/openshell/openshell/cli/internal/hostpath"
	"github.com/openshell/openshell/cli/internal/render"
)

// maxGitFile bounds each of git's small files that is read, and holds thousands of submodules.
const maxGitFile = 1 << 20

// gitControls are the entries of a git folder that decide what git runs, or where it looks for that.
var gitControls = []string{"config", "config.worktree", "hooks", "commondir", "gitdir", "modules", "worktrees"}

// Repository holds real paths.
type Repository struct {
	// Top is the top of the working tree.
	Top string
	// GitDir is the working tree's own git folder, and Common the one that all worktrees share.
	// Both are empty if .git names a folder that does not name it in turn.
	GitDir, Common string
}

// FindRepository returns the one that a folder is in, or nil. It never takes a home folder for one, nor another user's.
func FindRepository(folder string, homes []string) *Repository {
	for top := folder; top == folder || !hostpath.HoldsHome(top, homes); top = filepath.Dir(top) {
		if info, err := os.Lstat(top + "/.git"); err == nil {
			if stat, ok := info.Sys().(*syscall.Stat_t); top != folder && (!ok || int(stat.Uid) != os.Geteuid() && os.Geteuid() != 0) {
				break
			}
			r := &Repository{Top: top}
			if info.IsDir() {
				r.GitDir, r.Common = top+"/.git", top+"/.git"
			} else {
				r.followGitFile(homes)
			}
			return r
		}
		if top == "/" {
			break
		}
	}
	return nil
}

// followGitFile trusts only what points back: an earlier workload may have written the file, to be shown another repository.
func (r *Repository) followGitFile(homes []string) {
	gitDir, err := filepath.EvalSymlinks(gitDirOf(r.Top + "/.git"))
	if err != nil || !filepath.IsAbs(gitDir) {
		return
	}
	common := filepath.Dir(filepath.Dir(gitDir))
	linked := filepath.Base(filepath.Dir(gitDir)) == "worktrees" && hostpath.SameFile(pathIn(gitDir, "commondir"), common) &&
		hostpath.SameFile(filepath.Dir(pathIn(gitDir, "gitdir")), r.Top)
	if !linked {
		// A submodule's folder names its working tree in its settings.
		common = gitDir
		config, _ := readGitFile(gitDir + "/config")
		if !hostpath.Within(r.Top, gitDir) && !slices.ContainsFunc(configValues(config, "worktree"), func(top string) bool { return hostpath.SameFile(from(gitDir, top), r.Top) }) {
			return
		}
	}
	if _, err := os.Stat(common + "/objects"); err == nil && !hostpath.HoldsHome(common, homes) {
		r.GitDir, r.Common = gitDir, common
	}
}

func (v *View) addRepository(request Request, folderNamed bool) error {
	r, folder := request.Repository, request.Folder
	switch {
	case r == nil && request.GitWrite:
		return errors.New("--git-write: this folder is in no git repository; run `git init` first")
	case r == nil:
		return nil
	case r.GitDir == "" && request.GitWrite:
		return fmt.Errorf("--git-write: %s/.git does not lead to a git folder that names this working tree; try `git worktree repair`", r.Top)
	case r.GitDir == "" && gitDirOf(r.Top+"/.git") != "":
		v.Warnings = append(v.Warnings, r.Top+"/.git names a git folder that does not name this working tree in turn, so that is not shown; "+
			"if it was moved, run `git worktree repair`, and if it is really yours, --mount it")
	}
	// Git takes a file that it cannot see for one that was deleted.
	if v.Workdir == folder && v.show(r.Top, false) {
		v.Shown = append(v.Shown, Shown{"the rest of the repository", r.Top})
	}
	if r.Common != "" && !hostpath.Within(r.Top, r.Common) && v.show(r.Common, request.GitWrite) && !request.GitWrite {
		v.Shown = append(v.Shown, Shown{"its git folder", r.Common})
	}
	if config, _ := readGitFile(r.Common + "/config"); r.Common != "" && holdsLogin(config) {
		v.Warnings = append(v.Warnings, r.Common+"/config holds a password or token, which the sandbox can read; keep it in a credential helper or a provider")
	}
	if request.GitWrite {
		if err := v.openGit(r); err != nil {
			return err
		}
	}
	return v.protectGit(r.Top, folder, folderNamed)
}

// openGit makes git's data writable, and its controls read-only.
func (v *View) openGit(r *Repository) error {
	// Only what exists can be made read-only.
	if err := os.Mkdir(r.Common+"/hooks", 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("--git-write: %w", err)
	}
	for _, folder := range slices.Compact([]string{r.Common, r.GitDir}) {
		v.open(folder)
		for _, name := range gitControls {
			if control, err := filepath.EvalSymlinks(filepath.Join(folder, name)); err == nil {
				v.protect(control)
			}
		}
	}
	return nil
}

// protectGit keeps the workload from planting hooks and settings that git runs on the host.
func (v *View) protectGit(repository, folder string, folderNamed bool) error {
	git := filepath.Join(repository, ".git")
	paths := []string{git}
	if gitDir := gitDirOf(git); gitDir != "" {
		paths = append(paths, gitDir)
	}
	// Or one run could strike a submodule from the list, and the next would leave it open.
	if info, err := os.Lstat(filepath.Join(repository, modulesFile)); err == nil && info.Mode().IsRegular() {
		paths = append(paths, filepath.Join(repository, modulesFile))
	}
	for _, path := range paths {
		if link := v.replaceableLink(path); link != "" {
			risk := link + " is a symlink, which no mount can hold in place, so the command could point git at other files"
			if !folderNamed {
				return fmt.Errorf("%s; make .git a file with the line `gitdir: REAL-PATH`, or accept that with --mount %s", risk, render.ShellWord(folder+":rw"))
			}
			v.Warnings = append(v.Warnings, risk)
		}
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			v.protect(resolved)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot make %s read-only: %w", path, err)
		}
	}
	return nil
}

// gitDirOf returns where a .git file, as of a worktree or submodule, points.
func gitDirOf(git string) string {
	text, _ := readGitFile(git)
	if path, ok := strings.CutPrefix(strings.TrimRight(text, "\r\n"), "gitdir: "); ok {
		return from(filepath.Dir(git), path)
	}
	return ""
}

// pathIn returns the path that one of a git folder's files holds, or "".
func pathIn(gitDir, name string) string {
	if text, _ := readGitFile(filepath.Join(gitDir, name)); text != "" {
		return from(gitDir, strings.TrimRight(text, "\r\n"))
	}
	return ""
}

// from does not clean the path, since ".." after a symlink is not the folder before it.
func from(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return folder + "/" + path
}

func readGitFile(name string) (string, error) {
	if info, err := os.Stat(name); err != nil {
		return "", err
	} else if !info.Mode().IsRegular() || info.Size() > maxGitFile {
		return "", fmt.Errorf("%s is not an ordinary file of at most %d bytes", name, maxGitFile)
	}
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxGitFile))
	return string(text), err
}
