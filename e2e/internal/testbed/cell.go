package testbed

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

//go:embed cell.sh
var furnish string

// cell is where an engine lives: cgroups below the caller's, and mount and cgroup namespaces in
// which those are the root. It outlasts the daemon, as a machine does.
type cell struct {
	groups cgroups
	holder *daemon
}

func newCell(s *scratch, kind Kind, tools string) (*cell, error) {
	groups, err := childCgroups(filepath.Base(s.dir))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(keepCovers(s.dir), s.record(groups), groups.create()); err != nil {
		return nil, err
	}
	c := &cell{groups: groups}
	cmd := c.inCgroups("unshare", "--mount", "--cgroup", "--propagation", "slave", "sh", "-c", furnish, "cell.sh", s.dir, string(kind), tools)
	c.holder, err = startDaemon(cmd, filepath.Join(s.dir, "cell.log"), func(context.Context) error {
		_, err := os.Stat(filepath.Join(s.dir, "furnished"))
		return err
	})
	return c, err
}

// inCgroups prepares a program that joins the cgroups before it can start another.
func (c *cell) inCgroups(argv ...string) *exec.Cmd {
	const join = `for group in $0; do echo $$ >"$group/cgroup.procs" || exit; done; exec "$@"`
	cmd := exec.Command("/bin/sh", slices.Concat([]string{"-c", join, strings.Join(c.groups, " ")}, argv)...)
	cmd.Env = []string{"PATH=" + systemPath}
	return cmd
}

// command prepares a program to run in the cell, as root if user is nil.
func (c *cell) command(user *syscall.Credential, argv ...string) *exec.Cmd {
	enter := []string{"nsenter", fmt.Sprint("--target=", c.holder.process.Pid), "--mount", "--cgroup"}
	if user != nil {
		enter = append(enter, fmt.Sprint("--setuid=", user.Uid), fmt.Sprint("--setgid=", user.Gid))
	}
	return c.inCgroups(slices.Concat(enter, []string{"--"}, argv)...)
}

// close ends every process in the cell. The mounts go with the last of them.
func (c *cell) close() error {
	return await(context.Background(), func(context.Context) error {
		if c.groups.kill() {
			return errors.New("the engine's processes will not end")
		}
		return c.groups.remove()
	})
}
