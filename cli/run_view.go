package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/openshell/openshell/cli/internal/agents"
	"github.com/openshell/openshell/cli/internal/homes"
	"github.com/openshell/openshell/cli/internal/hostpath"
	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/cli/internal/project"
	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/cli/internal/tools"
	"github.com/openshell/openshell/internal/home"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	// gitLimit ends a git that an earlier workload has left a pipe to read.
	gitLimit    = 2 * time.Second
	maxGitValue = 4096
	// These bound the list at exit. Each watched file or folder has its own share, so a flood in one hides no other.
	maxListedRoots, maxListedChanges = 200, 10
)

// whereabouts is where a command was typed.
type whereabouts struct {
	folder string
	homes  []string
	dirs   home.Dirs
	// repository may be nil.
	repository *project.Repository
	kit        *tools.Kit
}

func locate(explicit []*gatewayv1.Mount) (*whereabouts, error) {
	folder, err := parse.RealPath(".")
	if err != nil {
		return nil, err
	}
	w := &whereabouts{folder: folder, homes: homeFolders()}
	if w.dirs, err = home.Find(); err != nil {
		return nil, err
	}
	w.repository = project.FindRepository(folder, w.homes)
	var untrusted []string
	if !hostpath.HoldsHome(w.project(), w.homes) {
		untrusted = append(untrusted, w.project())
	}
	if data, err := filepath.EvalSymlinks(w.dirs.Data); err == nil {
		untrusted = append(untrusted, data)
	}
	for _, mount := range explicit {
		if mount.GetWritable() {
			untrusted = append(untrusted, mount.GetHostPath())
		}
	}
	w.kit = tools.NewKit(tools.Host{Getenv: os.Getenv, Homes: w.homes, Untrusted: untrusted})
	return w, nil
}

// project is the folder whose home a run gets.
func (w *whereabouts) project() string {
	if w.repository != nil {
		return w.repository.Top
	}
	return w.folder
}

func homeStore() (homes.Store, error) {
	dirs, err := home.Find()
	if err != nil || dirs.Data == "" {
		return "", cmp.Or(err, errors.New("HOME is not an absolute path; set OPENSHELL_HOME to a folder for OpenShell's files"))
	}
	return homes.Store(filepath.Join(dirs.Data, "homes")), nil
}

// homeFolders returns the account's too, since HOME is often pointed elsewhere.
func homeFolders() []string {
	homes := []string{os.Getenv("HOME")}
	if account, err := user.Current(); err == nil {
		homes = append(homes, account.HomeDir)
	}
	return homes
}

// gitSettings asks the caller's git, which knows their conditional includes. Reading settings runs nothing.
func (w *whereabouts) gitSettings(ctx context.Context) map[string]string {
	settings, git := map[string]string{}, w.kit.LookUp("git")
	if git == "" {
		return settings
	}
	ctx, cancel := context.WithTimeout(ctx, gitLimit)
	defer cancel()
	listed, _ := exec.CommandContext(ctx, git, "config", "-z", "--get-regexp", `^(user\.(name|email)|core\.hookspath)$`).Output() // it fails if none is set
	for entry := range strings.SplitSeq(string(listed), "\x00") {
		if key, value, _ := strings.Cut(entry, "\n"); value != "" && len(value) <= maxGitValue && utf8.ValidString(value) {
			settings[key] = value
		}
	}
	return settings
}

// plan fills in what the sandbox sees. The home that it takes must be released.
func (w *whereabouts) plan(ctx context.Context, f *runFlags, spec *gatewayv1.SandboxSpec) (view *project.View, release func(), err error) {
	git := w.gitSettings(ctx)
	request := project.Request{
		Folder: w.folder, Homes: w.homes, PolicyFile: f.policyFile, Explicit: spec.GetMounts(), Tools: w.kit,
		Repository: w.repository, GitWrite: f.gitWrite, Hooks: git["core.hookspath"], AgentSettings: agents.Settings(os.Getenv, w.homes),
	}
	if f.policyFile != "" && !filepath.IsAbs(f.policyFile) {
		request.PolicyFile = w.folder + "/" + f.policyFile
	}
	if request.Hooks != "" && !filepath.IsAbs(request.Hooks) {
		request.Hooks = w.project() + "/" + request.Hooks
	}
	store, err := homeStore()
	if release = func() {}; err == nil && !f.fresh && !hostpath.HoldsHome(w.folder, w.homes) {
		request.Home, release, err = store.Take(w.project())
	}
	if err != nil && !f.fresh {
		return nil, nil, fmt.Errorf("this project's home: %w, or add --fresh to run without one", err)
	}
	if store != "" {
		request.AllHomes, _ = filepath.EvalSymlinks(string(store))
	}
	if view, err = project.Plan(request); err != nil {
		release()
		return nil, nil, err
	}
	spec.Workdir, spec.Mounts, spec.Symlinks, spec.HiddenPaths = view.Workdir, view.Mounts, view.Symlinks, view.Hidden
	defaults := w.kit.Env
	defaults["PATH"], _ = view.SearchPath(w.kit.Path())
	if _, theirs := spec.GetEnv()["GIT_CONFIG_COUNT"]; !theirs {
		addGitIdentity(defaults, git)
	}
	spec.Env = object(spec.GetEnv())
	for name, value := range defaults {
		if _, given := spec.GetEnv()[name]; !given {
			spec.Env[name] = value
		}
	}
	return view, release, nil
}

func addGitIdentity(env, git map[string]string) {
	count := 0
	for _, key := range []string{"user.name", "user.email"} {
		if value := git[key]; value != "" {
			n := strconv.Itoa(count)
			count++
			env["GIT_CONFIG_KEY_"+n], env["GIT_CONFIG_VALUE_"+n], env["GIT_CONFIG_COUNT"] = key, value, strconv.Itoa(count)
		}
	}
}

func (a *app) sayShown(view *project.View) {
	var names []string
	for _, shown := range view.Shown {
		names = append(names, fmt.Sprintf("%s (%s)", shown.Name, tilde(shown.Path)))
	}
	if len(names) > 0 {
		a.say("openshell: also showing, read-only: %s", strings.Join(names, ", "))
	}
}

func tilde(path string) string {
	if home := filepath.Clean(os.Getenv("HOME")); len(home) > 1 && hostpath.Within(home, path) {
		return "~" + path[len(home):]
	}
	return path
}

// listChanges comes after the deletion, when no process is left to add to them.
func (a *app) listChanges(watch *project.Watch) {
	changes, complete := watch.Changes()
	if len(changes) > 0 {
		a.say("openshell: look at these before you open or enter this folder, since your machine may run them:")
	}
	for roots := 0; len(changes) > 0; roots++ {
		if roots == maxListedRoots {
			a.say("  and %d more, in deeper folders", len(changes))
			break
		}
		root := changes[0].Root
		n := slices.IndexFunc(append(changes, project.Change{}), func(c project.Change) bool { return c.Root != root })
		for _, change := range changes[:min(n, maxListedChanges)] {
			a.say("  %s %s", change.What, render.ShellWord(change.Path))
		}
		if n > maxListedChanges {
			a.say("  and %d more in %s", n-maxListedChanges, render.ShellWord(root))
		}
		changes = changes[n:]
	}
	if !complete {
		a.warn("this folder is too large to look through, so changes to files that your machine may run, deep inside it, are not listed")
	}
}
