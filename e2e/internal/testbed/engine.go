// Package testbed runs real container engines, and a real registry, for tests.
//
// Unpack them with scripts/install-engines.sh and name the folder in [ToolsVariable]. Then call
// [Start] as root inside [testnet.Enter], so that an engine's "host" network is the test network
// and the process IDs it reports are the caller's. Engines of different kinds can run side by side.
//
// An engine sees the caller's files, except for /run, /var/lib, /opt and /dev/shm, where it has
// empty folders of its own; [Expose] gets round that. The machine must have cgroup v1 controllers,
// with which rootless Podman ignores resource limits.
package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Kind is an engine and the way it is run.
type Kind string

// The kinds that [Start] knows.
const (
	Docker         Kind = "docker"
	Podman         Kind = "podman"
	PodmanRootless Kind = "podman-rootless"
)

// Engine is a running container engine. It starts with no images.
type Engine struct {
	Kind Kind
	// Driver is "docker" or "podman".
	Driver string
	// Host is the unix:// address of the API.
	Host string
	// Env is what a user of this engine has in their environment.
	Env []string
	// Credential is the user who owns a rootless engine, and as whom clients must run. Otherwise nil.
	Credential *syscall.Credential
	// Version is what the engine says of itself.
	Version string

	tools, dir string
	cell       *cell
	// argv and environ start the daemon.
	argv, environ []string
	daemon        *daemon
	undo          []func() error
}

// Start returns once the engine answers.
func Start(kind Kind) (*Engine, error) {
	e := &Engine{Kind: kind}
	if err := e.start(); err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", kind, err), e.Close())
	}
	return e, nil
}

func (e *Engine) start() (err error) {
	var configure func() error
	var program string
	switch e.Kind {
	case Docker:
		configure, program = e.configureDocker, "usr/sbin/dockerd"
	case Podman, PodmanRootless:
		configure, program = e.configurePodman, "usr/bin/podman"
	default:
		return fmt.Errorf("no such engine: choose %s, %s or %s", Docker, Podman, PodmanRootless)
	}
	if e.tools, err = exposeTools(program); err != nil {
		return err
	}
	scratch, err := newScratch()
	if err != nil {
		return err
	}
	e.dir, e.undo = scratch.dir, append(e.undo, scratch.remove)
	// All that the daemon writes is in one folder, which a rootless one must own.
	if err := os.Mkdir(e.home(), 0o755); err != nil {
		return err
	}
	e.Host = "unix://" + filepath.Join(e.home(), "engine.sock")
	libraries, _ := filepath.Glob(filepath.Join(e.tools, "usr/lib/*/xtables"))
	e.environ = []string{
		"HOME=" + e.home(), "XTABLES_LIBDIR=" + strings.Join(libraries, ":"),
		"PATH=" + e.tools + "/usr/bin:" + e.tools + "/usr/sbin:" + systemPath,
	}
	if err := configure(); err != nil {
		return err
	}
	if e.cell, err = newCell(scratch, e.Kind, e.tools); err != nil {
		return err
	}
	e.undo = append(e.undo, e.cell.close)
	return e.startDaemon()
}

func (e *Engine) home() string { return filepath.Join(e.dir, "home") }

func (e *Engine) startDaemon() (err error) {
	cmd := e.cell.command(e.Credential, e.argv...)
	cmd.Env = e.environ
	e.daemon, err = startDaemon(cmd, filepath.Join(e.dir, "engine.log"), func(ctx context.Context) error {
		version, err := e.ask(ctx, "version", "--format", "{{.Server.Version}}")
		e.Version = strings.Join(version, " ")
		return err
	})
	return err
}

// Docker prepares the real docker client, pointed at this engine and run as its owner.
func (e *Engine) Docker(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(e.tools, "usr/bin/docker"), args...)
	cmd.Env = []string{"DOCKER_HOST=" + e.Host, "DOCKER_CONFIG=" + filepath.Join(e.home(), "client"), "PATH=" + systemPath}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: e.Credential}
	return cmd
}

// TempDir makes an empty folder that belongs to the engine's owner and goes at [Engine.Close].
func (e *Engine) TempDir() (string, error) {
	dir, err := os.MkdirTemp(e.dir, "")
	if err != nil || e.Credential == nil {
		return dir, err
	}
	return dir, os.Chown(dir, int(e.Credential.Uid), int(e.Credential.Gid))
}

// ask returns the words that the client prints.
func (e *Engine) ask(ctx context.Context, args ...string) ([]string, error) {
	var complaint strings.Builder
	cmd := e.Docker(ctx, args...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("docker %s: %w: %s", strings.Join(args, " "), err, &complaint)
	}
	return strings.Fields(string(out)), nil
}

// Holdings lists what could leak, sorted: "container NAME", "network NAME" and "volume NAME".
// The networks that come with the engine are left out.
func (e *Engine) Holdings(ctx context.Context) ([]string, error) {
	var held []string
	for sort, args := range map[string][]string{
		"container": {"ps", "--all", "--format", "{{.Names}}"},
		"network":   {"network", "ls", "--format", "{{.Name}}"},
		"volume":    {"volume", "ls", "--quiet"},
	} {
		names, err := e.ask(ctx, args...)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if sort != "network" || !slices.Contains([]string{"bridge", "host", "none", "podman"}, name) {
				held = append(held, sort+" "+name)
			}
		}
	}
	slices.Sort(held)
	return held, nil
}

// Restart stops the daemon and starts it with the same data. As on a user's machine,
// Docker stops its containers and Podman leaves them running.
func (e *Engine) Restart() error {
	e.daemon.stop()
	return e.startDaemon()
}

// Close ends the engine and its containers, and removes their files and cgroups.
func (e *Engine) Close() error {
	var err error
	for _, undo := range slices.Backward(e.undo) {
		err = errors.Join(err, undo())
	}
	e.undo = nil
	return err
}
