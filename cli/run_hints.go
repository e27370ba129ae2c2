package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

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
func (a *app) explainFailure(command []string, result relay.Result, gitWrite bool, view *project.View) {
	runsGit := slices.ContainsFunc(strings.Fields(strings.Join(command, " ")), func(word string) bool { return filepath.Base(word) == "git" })
	switch {
	case result.Code == exitNotFound && result.NotLaunched:
		a.suggestMount(command[0], view)
	case result.Code == exitNotFound:
		_, unseen := view.SearchPath(filepath.SplitList(os.Getenv("PATH")))
		for _, folder := range unseen[:min(len(unseen), maxHintedFolders)] {
			a.say("hint: if the missing command is in %s, add --mount %[1]s", render.ShellWord(folder))
		}
	case result.Code == gitFatal && runsGit && !gitWrite && result.Interrupt == nil:
		a.say("hint: the repository is read-only; if git needs to change it, add --git-write")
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
