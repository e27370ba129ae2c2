package project

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/cli/internal/hostpath"
)

// maxSurveyed bounds the entries of one look through the project, nearest first. One with a long path counts as several.
const maxSurveyed = 1_000_000

// hostRun are the names of what shells, editors, agents and git act on without being asked.
var hostRun = []string{
	".git", ".envrc", ".mcp.json", ".vscode", ".devcontainer", ".husky", ".githooks", ".pre-commit-config.yaml", "lefthook.yml", "mise.toml", ".mise.toml",
	".claude", ".codex", ".agents", ".opencode", "opencode.json", "opencode.jsonc", ".cursor", ".gemini",
}

var (
	// built folders are watched, but nothing in them is made read-only: that would keep them from being removed.
	built = []string{"build", "dist", "target", "vendor", "_deps", ".venv", "venv", ".tox", ".cache", ".terraform"}
	// packaged folders hold other people's settings by the hundred, so only a repository in them counts.
	packaged = []string{"node_modules", "site-packages"}
	// gitData change with every commit and run nothing.
	gitData = []string{
		"objects", "refs", "logs", "reftable", "lfs", "rr-cache", "index", "packed-refs", "shallow", "description", "opencode",
		"HEAD", "AUTO_MERGE", "COMMIT_EDITMSG", "MERGE_MSG", "MERGE_MODE", "MERGE_RR", "SQUASH_MSG",
	}
)

// A Watch knows how the files that the host may run were when the sandbox started.
type Watch struct {
	folder string
	// extra are watched whatever their names.
	extra  []place
	before survey
}

// A place is somewhere that a survey has yet to look.
type place struct {
	path string
	// root is the watched file or folder that this is, or lies in.
	root                 string
	git, built, packaged bool
}

// A stamp differs after any change. A workload cannot set the time of one.
type stamp struct {
	root    string
	inode   uint64
	changed unix.Timespec
}

type survey struct {
	// lockable are the watched files and folders that should be read-only, nearest first.
	lockable []string
	stamps   map[string]stamp
	// closed could not be looked into.
	closed    map[string]unix.Timespec
	truncated bool
}

// guard makes what the host may run read-only, as far as mounts are left, and starts to watch it.
func (v *View) guard(request Request) {
	w := &Watch{folder: request.Folder}
	named := []string{request.Hooks}
	if r := request.Repository; r != nil {
		named = append(named, includedBy(r.Common+"/config")...)
		// These lie outside, but may be links to something inside.
		if r.Common != "" && r.Common != w.folder+"/.git" {
			w.extra = append(w.extra, place{path: r.Common, root: r.Common, git: true})
		}
		for above := w.folder; above != r.Top; {
			above = filepath.Dir(above)
			for _, name := range hostRun[1:] {
				w.extra = append(w.extra, place{path: above + "/" + name, root: above + "/" + name})
			}
		}
	}
	for _, path := range named {
		// One that does not exist yet is watched too.
		route, _ := hostpath.Follow(path)
		resolved, _ := filepath.EvalSymlinks(path)
		for _, path := range append(route.Links, cmp.Or(resolved, filepath.Clean(path))) {
			if w.holds(path) {
				w.extra = append(w.extra, place{path: path, root: path})
			}
		}
	}
	w.before, v.Watch = w.survey(), w
	unprotected := 0
	for _, path := range w.before.lockable {
		if !w.holds(path) {
			continue
		}
		if !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) || !v.fits(func() { v.protect(path) }) {
			unprotected++
		}
	}
	if unprotected > 0 {
		v.Warnings = append(v.Warnings, fmt.Sprintf("%d files that your machine may run, such as .envrc or .git, stay writable, since their names are odd or a sandbox takes only %d mounts; "+
			"changes to them are listed at exit", unprotected, maxMounts))
	}
}

func (w *Watch) holds(path string) bool { return path != w.folder && hostpath.Within(w.folder, path) }

func (w *Watch) survey() survey {
	s := survey{stamps: map[string]stamp{}, closed: map[string]unix.Timespec{}}
	queue, followed, budget := append([]place{{path: w.folder}}, w.extra...), map[string]bool{}, maxSurveyed
	for ; len(queue) > 0 && budget > 0; queue = queue[1:] {
		at := queue[0]
		var stat unix.Stat_t
		if at.root != "" && unix.Lstat(at.path, &stat) != nil {
			continue
		}
		kind := stat.Mode & unix.S_IFMT
		if at.root == at.path && !at.built && (kind == unix.S_IFDIR || kind == unix.S_IFREG) {
			s.lockable = append(s.lockable, at.path)
		}
		if at.root != "" && kind != unix.S_IFDIR {
			s.stamps[at.path] = stamp{at.root, stat.Ino, stat.Ctim}
			if kind != unix.S_IFLNK {
				continue
			}
			// What a link leads to is run under the link's name, and so is whatever a link on the way leads to.
			route, err := hostpath.Follow(at.path)
			for _, target := range append(route.Links, route.Real) {
				if w.holds(target) && !followed[target] && !hostpath.Within(target, at.path) && (err == nil || target != route.Real) {
					followed[target], queue = true, append(queue, place{path: target, root: target, git: at.git, built: at.built || isBuilt(target[len(w.folder):])})
				}
			}
			continue
		}
		entries, err := os.ReadDir(at.path)
		if err != nil {
			_ = unix.Lstat(at.path, &stat) // if even that fails, a folder above is closed too
			s.closed[at.path] = stat.Ctim
		}
		if budget -= len(entries) * (1 + len(at.path)/256); budget <= 0 {
			break
		}
		queue = append(queue, at.below(entries, at.path == w.folder)...)
	}
	s.truncated = len(queue) > 0
	return s
}

func isBuilt(path string) bool {
	return slices.ContainsFunc(strings.Split(path, "/"), func(name string) bool { return slices.Contains(built, name) || slices.Contains(packaged, name) })
}

// below returns the entries of a folder that are watched, or may hold something that is.
func (at place) below(entries []fs.DirEntry, top bool) (places []place) {
	has := func(name string) bool {
		_, found := slices.BinarySearchFunc(entries, name, func(e fs.DirEntry, name string) int { return cmp.Compare(e.Name(), name) })
		return found
	}
	// Git takes any folder with these for a repository, whatever its name.
	isGitDir := has("HEAD") && (has("objects") && has("refs") || has("commondir"))
	for _, entry := range entries {
		name, next := entry.Name(), at
		next.path = at.path + "/" + name
		switch {
		case at.git && (isGitDir && (slices.Contains(gitData, name) || strings.HasSuffix(name, "_HEAD")) || strings.HasSuffix(name, ".sample") || strings.HasSuffix(next.path, "/.git/info/exclude")):
			continue
		case at.root == at.path && !at.git && (name == "worktrees" || slices.Contains(packaged, name)):
			// An agent's checkouts and packages are projects of their own.
			next.root, next.built, next.packaged = "", true, name != "worktrees"
		case !at.git && (name == ".git" || !at.packaged && slices.Contains(hostRun, name)):
			next.root, next.git = next.path, name == ".git"
		case at.root != "":
		case isGitDir && !top && slices.Contains(gitControls, name), isGitDir && name == "config":
			next.root, next.git, next.built = at.path, true, true
		default:
			next.packaged = at.packaged || slices.Contains(packaged, name)
			next.built = at.built || next.packaged || slices.Contains(built, name)
		}
		if next.root != "" || entry.IsDir() {
			places = append(places, next)
		}
	}
	return places
}

// A Change is to one file. Its paths are relative to the folder.
type Change struct {
	// Root is the watched file or folder that Path is or lies in.
	Root, Path string
	// What is "created", "changed" or "unreadable".
	What string
}

// Changes returns what has become of the files, nearest first, and whether all of the folder was looked at.
func (w *Watch) Changes() (changes []Change, complete bool) {
	after := w.survey()
	note := func(root, path, what string) {
		root, _ = filepath.Rel(w.folder, root)
		path, _ = filepath.Rel(w.folder, path)
		changes = append(changes, Change{root, path, what})
	}
	for _, path := range slices.Sorted(maps.Keys(after.stamps)) {
		if old, existed := w.before.stamps[path]; !existed {
			note(after.stamps[path].root, path, "created")
		} else if now := after.stamps[path]; old.inode != now.inode || old.changed != now.changed {
			note(now.root, path, "changed")
		}
	}
	for path, changed := range after.closed {
		if before, was := w.before.closed[path]; !was || before != changed {
			note(path, path, "unreadable")
		}
	}
	slices.SortStableFunc(changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(strings.Count(a.Root, "/"), strings.Count(b.Root, "/")), cmp.Compare(a.Root, b.Root))
	})
	return changes, !after.truncated && !w.before.truncated
}
