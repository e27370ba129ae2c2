package process

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/sandbox/internal/launch"
)

// A recipe turns commands into launch requests.
type recipe struct {
	driverEnv []string
	workload  *runtimev1.Workload
	// shell is empty if the image has none.
	shell string
}

func findShell() string {
	for _, path := range []string{"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh"} {
		if unix.Access(path, unix.X_OK) == nil {
			return path
		}
	}
	return ""
}

// validate refuses what execve could not carry.
func (r recipe) validate(command *processv1.Command) error {
	texts := append([]string{r.workload.GetWorkdir(), command.GetWorkdir(), command.GetTerminal().GetType()}, command.GetArgv()...)
	for _, env := range []map[string]string{r.workload.GetEnv(), command.GetEnv()} {
		for name, value := range env {
			if name == "" || strings.ContainsAny(name, "=\x00") {
				return fmt.Errorf("%.64q is not the name of an environment variable", name)
			}
			texts = append(texts, value)
		}
	}
	if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, "\x00") }) {
		return errors.New("the command's arguments, environment or working directory hold a NUL character")
	}
	if timeout := command.GetTimeout(); timeout != nil && (!timeout.IsValid() || timeout.AsDuration() < 0) {
		return errors.New("the command's timeout is negative or out of range")
	}
	return nil
}

func (r recipe) request(command *processv1.Command) launch.Request {
	env := map[string]string{}
	for _, variable := range r.driverEnv {
		if name, value, found := strings.Cut(variable, "="); found && name != "" {
			env[name] = value
		}
	}
	home := env["HOME"]
	env["OPENSHELL_SANDBOX"], env["TERM"] = "1", "dumb"
	if r.shell != "" {
		env["SHELL"] = r.shell
	}
	if terminal := command.GetTerminal(); terminal != nil {
		env["TERM"] = cmp.Or(terminal.GetType(), "xterm-256color")
	}
	given := map[string]string{}
	maps.Copy(given, r.workload.GetEnv())
	maps.Copy(given, command.GetEnv())
	maps.Copy(env, given)

	request := launch.Request{Dir: command.GetWorkdir(), Argv: r.argv(command, given)}
	if !filepath.IsAbs(request.Dir) {
		request.Dir = filepath.Join(cmp.Or(r.workload.GetWorkdir(), home, "/"), request.Dir)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		request.Env = append(request.Env, name+"="+env[name])
	}
	return request
}

// argv passes the command to a login shell as positional parameters, which no shell parses.
func (r recipe) argv(command *processv1.Command, given map[string]string) []string {
	argv := command.GetArgv()
	path, pathGiven := given["PATH"]
	switch {
	case len(argv) > 0 && (!command.GetLoginShell() || r.shell == ""):
		return argv
	case len(argv) == 0 && (!pathGiven || r.shell == ""):
		return []string{cmp.Or(r.shell, "sh"), "-l"}
	case len(argv) == 0:
		argv = []string{r.shell}
	}
	script := `exec "$@"`
	if filepath.Base(r.shell) == "bash" {
		script = `exec -- "$@"` // Only bash would read options here, and only bash accepts the "--".
	}
	if pathGiven {
		// Many an /etc/profile overwrites PATH.
		script, argv = `export PATH="$1"; shift; `+script, append([]string{path}, argv...)
	}
	return append([]string{r.shell, "-lc", script, filepath.Base(r.shell)}, argv...)
}
