package cli

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/openshell/openshell/cli/internal/agents"
	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/cli/internal/project"
	"github.com/openshell/openshell/cli/internal/relay"
	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/cli/internal/tools"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	gitFatal = 128
	// maxHintedFolders keeps a long PATH from filling the screen.
	maxHintedFolders = 5
)

// explainFailure gives a hint if the sandbox's view may be what the command failed on.
func (a *app) explainFailure(command []string, result relay.Result, f *runFlags, view *project.View) {
	runsGit := slices.ContainsFunc(strings.Fields(strings.Join(command, " ")), func(word string) bool { return filepath.Base(word) == "git" })
	switch {
	case result.Code == exitNotFound && f.inImage:
		a.say("hint: the sandbox has only the image's programs; choose one that has the command with --from")
	case result.Code == exitNotFound && result.NotLaunched && agents.Find(command[0]) != nil:
		a.say("hint: to run that agent, use --agent %s", agents.Find(command[0]).Name)
	case result.Code == exitNotFound && result.NotLaunched:
		a.suggestMount(command[0], view)
	case result.Code == exitNotFound && f.noToolchains:
		a.say("hint: if the missing command belongs to a toolchain, leave out --no-toolchains; any other needs a --mount of its folder")
	case result.Code == exitNotFound:
		_, unseen := view.SearchPath(filepath.SplitList(os.Getenv("PATH")))
		for _, folder := range unseen[:min(len(unseen), maxHintedFolders)] {
			a.say("hint: if the missing command is in %s, add --mount %[1]s", render.ShellWord(folder))
		}
	case result.Code == gitFatal && runsGit && !f.gitWrite && result.Interrupt == nil:
		a.say("hint: the repository is read-only; if git needs to change it, add --git-write")
	}
}

// sayGitLimits comes at the start, since an agent's git fails out of sight, and may do so halfway.
func (a *app) sayGitLimits(f *runFlags, here *whereabouts) {
	switch {
	case here.repository == nil:
	case f.gitWrite && here.folder != here.repository.Top:
		a.say("openshell: git cannot change files outside this folder, so a checkout, stash or rebase may stop halfway; for those, run in %s",
			render.ShellWord(tilde(here.repository.Top)))
	case !f.gitWrite && f.agent != nil:
		a.say("openshell: git is read-only; --git-write lets the agent commit")
	}
}

// suggestHostPort replaces the refusal of an --allow that names this machine.
func suggestHostPort(err error, allow []string) error {
	for _, value := range allow {
		host, port, _ := net.SplitHostPort(value)
		if strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback() {
			return fmt.Errorf("--allow %s: no rule opens this machine's own ports; use --host-port %s", value, port)
		}
	}
	return err
}

// suggestDash explains a flag that is probably an agent's own.
func suggestDash(forAgent func() bool) func(*cobra.Command, error) error {
	return func(cmd *cobra.Command, err error) error {
		if errors.As(err, new(*pflag.NotExistError)) && forAgent() {
			err = fmt.Errorf("%w; put the agent's own flags after --", err)
		}
		return cmd.Root().FlagErrorFunc()(cmd, err)
	}
}

// suggestMount explains a program that the caller has and the sandbox does not.
func (a *app) suggestMount(program string, view *project.View) {
	found, err := exec.LookPath(program)
	if err == nil {
		found, err = parse.RealPath(found)
	}
	if err != nil {
		return
	}
	switch inside, shown := view.Inside(found); {
	case !shown:
		a.say("hint: the sandbox does not show %s; add --mount %s and call it by that full path",
			render.ShellWord(found), render.ShellWord(project.Installation(found, homeFolders())))
	case a.explainInterpreter(found, view):
	case !strings.Contains(program, "/"):
		a.say("hint: it is not on the sandbox's PATH; call it as %s", render.ShellWord(inside))
	default:
		if named, err := filepath.Abs(program); err == nil && named != inside {
			a.say("hint: the sandbox shows it as %s", render.ShellWord(inside))
		}
	}
}

// explainInterpreter reports whether the script's first line is at fault, and then says how.
func (a *app) explainInterpreter(script string, view *project.View) bool {
	interpreter := tools.Interpreter(script, false)
	if interpreter == "" {
		return false
	}
	resolved, err := parse.RealPath(interpreter)
	switch _, shown := view.Inside(resolved); {
	case strings.HasSuffix(interpreter, "\r"):
		a.say("hint: %s has Windows line ends (CRLF), which spoil the name of its interpreter; convert it to LF", render.ShellWord(script))
	case err != nil:
		a.say("hint: its interpreter %s does not exist on this machine either", render.ShellWord(interpreter))
	case !shown:
		// The script may be the workload's own, so it must not get a secret file suggested.
		if _, err := exec.LookPath(resolved); err != nil {
			return false
		}
		a.say("hint: the sandbox does not show its interpreter %s; add --mount %s",
			render.ShellWord(resolved), render.ShellWord(project.Installation(resolved, homeFolders())))
	default:
		return false
	}
	return true
}

// explainOwnMount keeps the refusal of a mount that run added from blaming a flag.
func explainOwnMount(err error, view *project.View, explicit []*gatewayv1.Mount) error {
	for _, mount := range view.Mounts {
		if err == nil || slices.Contains(explicit, mount) {
			continue
		}
		if _, cause, blamed := strings.Cut(err.Error(), "--mount "+mount.GetHostPath()+": "); blamed {
			return fmt.Errorf("run shows the current folder and your tools at their own paths, and cannot show %s: %s",
				mount.GetHostPath(), strings.Replace(cause, "--mount HOST:", "--mount .:", 1))
		}
	}
	return err
}
