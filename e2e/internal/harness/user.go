// Package harness plays a new user of the built programs on a [testnet.Network].
// The whole-system tests, the demo and the benchmarks share it.
package harness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/openshell/openshell/e2e/internal/testnet"
)

// SystemPath leaves out whatever the developer has installed at home.
const SystemPath = "/usr/bin:/bin"

// User has an empty home folder with a project folder in it, and no gateway yet.
type User struct {
	Network *testnet.Network
	// Home holds Project and State.
	Home, Project, State string
	// Bin is the folder of the programs.
	Bin string
	// Env is the whole environment of the user's commands.
	Env []string
	// Credential, if it is set, is who runs them. See [User.Become].
	Credential *syscall.Credential
}

// NewUser starts a network and makes a user on it. Close undoes both.
func NewUser(bin string) (*User, error) {
	network, err := testnet.Start()
	if err != nil {
		return nil, err
	}
	home, err := os.MkdirTemp("", "openshell-user")
	if err != nil {
		return nil, err
	}
	u := &User{
		Network: network, Bin: bin, Home: home,
		Project: filepath.Join(home, "project"), State: filepath.Join(home, ".local/state/openshell"),
	}
	roots := filepath.Join(home, "roots.pem")
	u.Env = []string{
		"HOME=" + home, "PATH=" + bin + ":" + SystemPath, "LANG=C.UTF-8",
		"SSL_CERT_FILE=" + roots, "OPENSHELL_PUBLIC_CIDRS=" + testnet.Public.String(),
		// The machine's own engines are not for tests.
		"DOCKER_HOST=unix://" + home + "/no-docker", "CONTAINER_HOST=unix://" + home + "/no-engine",
	}
	return u, errors.Join(os.WriteFile(roots, network.CA.PEM(), 0o644), os.Mkdir(u.Project, 0o755))
}

// Command prepares a program to run in the project folder.
func (u *User) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Dir = u.Env[:len(u.Env):len(u.Env)], u.Project
	if u.Credential != nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: u.Credential}
	}
	return cmd
}

// Become lets root hand the home folder and all later commands to another user.
func (u *User) Become(credential *syscall.Credential) error {
	u.Credential = credential
	return filepath.WalkDir(u.Home, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, int(credential.Uid), int(credential.Gid)))
	})
}

// OpenShell prepares the CLI.
func (u *User) OpenShell(ctx context.Context, args ...string) *exec.Cmd {
	return u.Command(ctx, filepath.Join(u.Bin, "openshell"), args...)
}

// Close deletes the user's sandboxes, stops their gateway and removes their files.
func (u *User) Close(ctx context.Context) error {
	defer u.Network.Close()
	var problems []error
	if _, err := os.Stat(u.State); err == nil {
		for _, args := range [][]string{{"sandbox", "delete", "--all"}, {"gateway", "stop"}} {
			if out, err := u.OpenShell(ctx, args...).CombinedOutput(); err != nil {
				problems = append(problems, fmt.Errorf("openshell %v: %w: %s", args, err, out))
			}
		}
	}
	return errors.Join(append(problems, os.RemoveAll(u.Home))...)
}
