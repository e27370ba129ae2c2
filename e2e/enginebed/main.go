// Command enginebed runs a command beside a real container engine, on the test network:
//
//	enginebed docker|podman|podman-rootless -- COMMAND [ARG...]
//
// The command gets the engine's variables, an empty home folder, a docker client that talks to the
// engine, and the image localhost/base:1. Run it as root, after scripts/install-engines.sh.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/openshell/openshell/e2e/internal/testbed"
	"github.com/openshell/openshell/e2e/internal/testnet"
)

func main() {
	if len(os.Args) < 4 || os.Args[2] != "--" {
		fmt.Fprintln(os.Stderr, "usage: enginebed docker|podman|podman-rootless -- COMMAND [ARG...]")
		os.Exit(2)
	}
	if self, err := os.Executable(); err == nil && os.Getenv(testbed.ToolsVariable) == "" {
		os.Setenv(testbed.ToolsVariable, filepath.Join(filepath.Dir(self), "../engines"))
	}
	// Ctrl-C reaches the command itself. Staying alive lets the clean-up run.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	if inside, status := testnet.Enter(); !inside {
		os.Exit(status)
	}
	status, err := run(context.Background(), testbed.Kind(os.Args[1]), os.Args[3:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "enginebed:", err)
		status = max(status, 1)
	}
	os.Exit(status)
}

func run(ctx context.Context, kind testbed.Kind, argv []string) (status int, err error) {
	network, err := testnet.Start()
	if err != nil {
		return 0, err
	}
	defer network.Close()
	engine, err := testbed.Start(kind)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()
	if err := engine.ImportBase(ctx); err != nil {
		return 0, err
	}
	home, err := engine.TempDir()
	if err != nil {
		return 0, err
	}
	// A wrapper, so that Podman's users need not have DOCKER_HOST, which a driver might pick up.
	bin := filepath.Join(home, "bin")
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return 0, err
	}
	wrapper := fmt.Sprintf("#!/bin/sh\nDOCKER_HOST='%s' exec '%s' \"$@\"\n", engine.Host, engine.Docker(ctx).Path)
	if err := os.WriteFile(filepath.Join(bin, "docker"), []byte(wrapper), 0o755); err != nil {
		return 0, err
	}

	// env looks the command up on the new PATH.
	cmd := exec.CommandContext(ctx, "/usr/bin/env", argv...)
	cmd.Env = slices.Concat(inherited(), engine.Env, []string{"HOME=" + home, "PATH=" + bin + ":" + os.Getenv("PATH")})
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: engine.Credential}
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if wait := exit.Sys().(syscall.WaitStatus); wait.Signaled() {
			return 128 + int(wait.Signal()), nil
		}
		return exit.ExitCode(), nil
	}
	return 0, err
}

// inherited is the caller's environment, less what would lead to their own engine or home folder.
func inherited() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "DOCKER_") || strings.HasPrefix(entry, "CONTAINER_") || strings.HasPrefix(entry, "XDG_")
	})
}
