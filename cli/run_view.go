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
	"github.com/openshell/openshell/internal/client/home"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	// gitLimit ends a git that an earlier workload has left a pipe to read.
	gitLimit             = 2 * time.Second
	maxGitValue          = 4096
	gitIgnores, gitHooks = "core.excludesfile", "core.hookspath"
	// gitTrusted lets git work in a repository of another user's.
	gitTrusted = "safe.directory"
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
	// git delivers the answer to [whereabouts.askGit].
	git chan map[string]string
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
	untrusted, err := writtenIn(w.dirs).Read()
	if err != nil {
		return nil, err
	}
	data, _ := filepath.EvalSymlinks(w.dirs.Data)
	for _, folder := range slices.Concat(project.RepositoriesAbove(folder), writableOf(explicit), []string{folder, data}) {
		untrusted[folder] = !hostpath.HoldsHome(folder, w.homes)
	}
	w.kit = tools.NewKit(tools.Host{Getenv: os.Getenv, Homes: w.homes, Untrusted: untrusted})
	return w, nil
}

func writtenIn(dirs home.Dirs) project.Written {
	return project.Written(filepath.Join(dirs.State, "written.json"))
}

// writableOf leaves out a home folder: whoever mounts that has no programs left to trust, and still needs them.
func writableOf(mounts []*gatewayv1.Mount) (folders []string) {
	for _, mount := range mounts {
		host := mount.GetHostPath()
		if mount.GetWritable() && !slices.ContainsFunc(folders, func(folder string) bool { return hostpath.Within(folder, host) }) && !hostpath.HoldsHome(host, homeFolders()) {
			folders = append(folders, host)
		}
	}
	return folders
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

// askGit has git read its settings while the gateway is asked. Only the first call does anything.
func (w *whereabouts) askGit(ctx context.Context) {
	if w.git == nil {
		w.git = make(chan map[string]string, 1)
		program := cmp.Or(w.kit.LookUp("/usr/bin/git"), w.kit.LookUp("git"))
		go func() { w.git <- gitSettings(ctx, program) }()
	}
}

// gitSettings asks the caller's git, which knows their conditional includes. Reading settings runs nothing.
func gitSettings(ctx context.Context, git string) map[string]string {
	settings := map[string]string{}
	if git == "" {
		return settings
	}
	ctx, cancel := context.WithTimeout(ctx, gitLimit)
	defer cancel()
	listed, _ := exec.CommandContext(ctx, git, "config", "-z", "--show-scope", "--get-regexp", `^(user\.(name|email)|core\.(hookspath|excludesfile))$`).Output() // it fails if none is set
	settings[gitIgnores] = cmp.Or(os.Getenv("XDG_CONFIG_HOME"), "~/.config") + "/git/ignore"
	for fields := strings.Split(string(listed), "\x00"); len(fields) > 1; fields = fields[2:] {
		key, value, _ := strings.Cut(fields[1], "\n")
		if key == gitIgnores && fields[0] != "global" && fields[0] != "system" {
			// A repository's settings may be a workload's, and must not get a file shown.
			delete(settings, key)
		} else if value != "" && len(value) <= maxGitValue && utf8.ValidString(value) {
			settings[key] = value
		}
	}
	for _, key := range []string{gitIgnores, gitHooks} {
		if below, inHome := strings.CutPrefix(settings[key], "~/"); inHome {
			settings[key] = filepath.Join(os.Getenv("HOME"), below)
		}
	}
	return settings
}

// plan fills in what the sandbox sees. The home that it takes must be released.
func (w *whereabouts) plan(ctx context.Context, f *runFlags, spec *gatewayv1.SandboxSpec) (view *project.View, release func(), err error) {
	w.askGit(ctx)
	git := <-w.git
	// Without it, `git add -A` would take the files that the user keeps out of every repository.
	git[gitIgnores] = w.kit.AddFile("git's ignore list", git[gitIgnores])
	request := project.Request{
		Folder: w.folder, Homes: w.homes, PolicyFile: f.policyFile, Explicit: spec.GetMounts(), Tools: w.kit,
		Repository: w.repository, GitWrite: f.gitWrite, Hooks: git[gitHooks], AgentSettings: agents.Settings(os.Getenv, w.homes),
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
	if !f.inImage {
		defaults["PATH"], _ = view.SearchPath(w.kit.Path())
	}
	if _, theirs := spec.GetEnv()["GIT_CONFIG_COUNT"]; !theirs {
		if f.asOther && w.repository != nil {
			git[gitTrusted] = "*"
		}
		addGitSettings(defaults, git)
	}
	spec.Env = object(spec.GetEnv())
	for name, value := range defaults {
		if _, given := spec.GetEnv()[name]; !given {
			spec.Env[name] = value
		}
	}
	return view, release, nil
}

func addGitSettings(env, git map[string]string) {
	count := 0
	for _, key := range []string{"user.name", "user.email", gitIgnores, gitTrusted} {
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
