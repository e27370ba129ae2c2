// Command probe is the Go workload of the whole-system tests.
package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"golang.org/x/sync/errgroup"
)

var commands = map[string]func(args []string) error{
	"get":              get,
	"count":            count,
	"health":           health,
	"roam":             roam,
	"echo":             echo,
	"grpc":             callGRPC,
	"websocket":        callWebSocket,
	"mcp":              callMCP,
	"interfaces":       interfaces,
	"without-landlock": withoutLandlock,
}

func main() {
	if err := commands[os.Args[1]](os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// get URL prints the body.
func get(args []string) error {
	response, err := http.Get(args[0])
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

// echo ADDRESS N holds N connections open at once, and has each echo its number.
func echo(args []string) error {
	count, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	conns := make([]net.Conn, count)
	var group errgroup.Group
	group.SetLimit(200)
	for i := range conns {
		group.Go(func() (err error) {
			conns[i], err = net.Dial("tcp", args[0])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, conn := range conns {
		group.Go(func() error {
			fmt.Fprintln(conn, i)
			var got int
			if _, err := fmt.Fscanln(conn, &got); err != nil || got != i {
				return errors.Join(fmt.Errorf("connection %d echoed %d", i, got), err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Println(count, "echoed")
	return nil
}

func interfaces([]string) error {
	list, err := net.Interfaces()
	for _, device := range list {
		fmt.Println(device.Name)
	}
	return err
}

// withoutLandlock PROGRAM... runs a program as on a kernel that has no Landlock.
func withoutLandlock(argv []string) error {
	err := seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Flag: seccomp.FilterFlagTSync, Policy: seccomp.Policy{
		DefaultAction: seccomp.ActionAllow,
		Syscalls: []seccomp.SyscallGroup{{
			Action: seccomp.ActionErrno | seccomp.Action(syscall.ENOSYS), Names: []string{"landlock_create_ruleset"},
		}},
	}})
	if err != nil {
		return err
	}
	return syscall.Exec(argv[0], argv, os.Environ())
}
