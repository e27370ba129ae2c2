package launch

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/timerslack"
	"github.com/openshell/openshell/sandbox/internal/builtin"
	"github.com/openshell/openshell/sandbox/internal/confine"
)

// The exit codes that shells use.
const (
	CannotRun = 126
	notFound  = 127
)

const (
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
	// maxMessage is well below what a pipe or terminal takes without blocking.
	maxMessage = 1024
)

var errNotFound = errors.New("command not found")

// Run is the launcher. It returns, with an exit code, only if the command could not be run.
func Run(options Options) int {
	// Only this thread is confined, and exec ends the others.
	runtime.LockOSThread()
	control := os.NewFile(controlFD, "control")
	err := become(control, options)
	cause := safetext.Line(safetext.Clip(err.Error(), maxMessage))
	fmt.Fprintf(os.Stderr, "openshell: %s\n", cause)
	_, _ = control.Write(append([]byte{failedByte}, cause...)) // The exit code tells the same.
	if errors.Is(err, errNotFound) {
		return notFound
	}
	return CannotRun
}

func become(control *os.File, options Options) error {
	if err := confineThread(options); err != nil {
		return fmt.Errorf("cannot confine the command: %w", err)
	}
	data, err := io.ReadAll(control)
	if err != nil {
		return err
	}
	request, err := decodeRequest(data)
	if err != nil {
		return err
	}
	if err := unix.Chdir(request.Dir); err != nil {
		return fmt.Errorf("working directory %s: %w", request.Dir, err)
	}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil {
		return err
	}
	timerslack.Restore()
	// This comes last, because Go dies if it cannot start a thread.
	if err := limitProcesses(options.MaxProcesses); err != nil {
		return err
	}
	if command := builtin.Find(request.Argv[0]); command != nil {
		return becomeBuiltin(command, request.Argv, control)
	}
	return fmt.Errorf("%s: %w", request.Argv[0], execute(request))
}

func confineThread(options Options) error {
	if err := errors.Join(
		unix.CloseRange(controlFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		confine.Enforce(baselineFD),
		confine.Enforce(policyFD),
	); err != nil {
		return err
	}
	listener, err := confine.InstallFilter(options.RefuseSetID, options.TieSockets)
	if err != nil {
		return err
	}
	defer unix.Close(listener)
	return unix.Sendmsg(controlFD, []byte{confinedByte}, unix.UnixRights(listener), nil, unix.MSG_NOSIGNAL)
}

// execute searches and runs as execvp does, and returns why it could not.
func execute(request Request) error {
	failure := errNotFound
	for _, path := range candidates(request) {
		if err := unix.Access(path, unix.F_OK); err != nil {
			continue
		}
		err := unix.Exec(path, request.Argv, request.Env)
		if errors.Is(err, unix.ENOEXEC) {
			err = unix.Exec("/bin/sh", append([]string{"sh", path}, request.Argv[1:]...), request.Env)
		}
		switch {
		case errors.Is(err, unix.EACCES):
			failure = fmt.Errorf("%w; it must be executable, and it and its interpreter readable under the file policy", err)
		case errors.Is(err, unix.ENOENT):
			failure = fmt.Errorf("%w: the interpreter of %s is missing", errNotFound, path)
		default:
			return err
		}
	}
	return failure
}

func candidates(request Request) []string {
	name := request.Argv[0]
	if name == "" || strings.Contains(name, "/") {
		return []string{name}
	}
	search := defaultPath
	for _, variable := range request.Env {
		if value, found := strings.CutPrefix(variable, "PATH="); found {
			search = value
		}
	}
	var paths []string
	for folder := range strings.SplitSeq(search, ":") {
		if folder == "" {
			folder = "."
		}
		paths = append(paths, folder+"/"+name)
	}
	return paths
}
