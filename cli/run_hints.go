package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/cli/internal/project"
	"github.com/openshell/openshell/cli/internal/render"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// maxShebang is as much of a script as the kernel reads.
const maxShebang = 256

// suggestMount explains a program that the caller has and the sandbox does not.
func (a *app) suggestMount(program string, view *project.View) {
	found, err := exec.LookPath(program)
	if err == nil {
		found, err = parse.RealPath(found)
	}
	if err != nil {
		return
	}
	switch inside, shown := seenAt(found, view); {
	case !shown:
		a.say("hint: the sandbox does not show %s; add --mount %s and call it by that full path",
			render.ShellWord(found), render.ShellWord(project.Installation(found, homeFolders())))
	case a.explainInterpreter(found, view):
	case !strings.Contains(program, "/"):
		a.say("hint: your PATH is not passed on; call it as %s, or add --env PATH", render.ShellWord(inside))
	default:
		if named, err := filepath.Abs(program); err == nil && named != inside {
			a.say("hint: the sandbox shows it as %s", render.ShellWord(inside))
		}
	}
}

// seenAt returns where the sandbox shows a real path of the host, if it does.
func seenAt(path string, view *project.View) (string, bool) {
	if inside, shown := view.Inside(path); shown {
		return inside, true
	}
	return path, strings.HasPrefix(path, "/usr/") || strings.HasPrefix(path, "/opt/")
}

// explainInterpreter reports whether the script's first line is at fault, and then says how.
func (a *app) explainInterpreter(script string, view *project.View) bool {
	interpreter := interpreterOf(script)
	if interpreter == "" {
		return false
	}
	resolved, err := parse.RealPath(interpreter)
	switch _, shown := seenAt(resolved, view); {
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

func interpreterOf(script string) string {
	if info, err := os.Stat(script); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(script)
	if err != nil {
		return ""
	}
	defer file.Close()
	line, _ := bufio.NewReader(io.LimitReader(file, maxShebang)).ReadString('\n')
	line, isScript := strings.CutPrefix(line, "#!")
	// The kernel takes a carriage return as part of the name.
	if words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' }); isScript && len(words) > 0 {
		return words[0]
	}
	return ""
}

// suggestRepository explains a failure that may be git's, in a folder whose repository is not shown.
func (a *app) suggestRepository(command []string, code int, view *project.View) {
	const gitFatal = 128
	runsGit := slices.ContainsFunc(strings.Fields(strings.Join(command, " ")), func(word string) bool { return filepath.Base(word) == "git" })
	folder, err := parse.RealPath(".")
	if err != nil || code != gitFatal && !runsGit {
		return
	}
	if repository := view.HiddenRepository(folder, homeFolders()); repository != "" {
		a.say("hint: this folder's git repository is not shown; to let the command read it, add --mount %s", render.ShellWord(repository))
	}
}

// explainOwnMount keeps the refusal of a mount that run added from blaming a flag.
func explainOwnMount(err error, view *project.View, explicit []*gatewayv1.Mount) error {
	for _, mount := range view.Mounts {
		if err == nil || slices.Contains(explicit, mount) {
			continue
		}
		if _, cause, blamed := strings.Cut(err.Error(), "--mount "+mount.GetHostPath()+": "); blamed {
			return fmt.Errorf("run shows the current folder at its own path, and cannot show %s: %s",
				mount.GetHostPath(), strings.Replace(cause, "--mount HOST:", "--mount .:", 1))
		}
	}
	return err
}
