// Command standin plays the runtime or the supervisor, by the name it is given, so
// that tests see the fence alone, with no Landlock or seccomp to hide its faults.
package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func main() {
	log.SetFlags(0)
	if filepath.Base(os.Args[0]) == "openshell-supervisor" {
		supervise()
	} else {
		serve()
	}
}

// supervise logs a digest of its input, then exits on SIGUSR1.
func supervise() {
	quit := make(chan os.Signal, 1)
	signal.Notify(quit, syscall.SIGUSR1)
	input := must(io.ReadAll(os.Stdin))
	if len(input) == 0 {
		log.Fatal("no bootstrap")
	}
	log.Printf("input=%x args=%q env=%q cwd=%s", sha256.Sum256(input), os.Args[1:], os.Environ(), must(os.Getwd()))
	<-quit
	log.Fatal("last words")
}

// serve answers each connection with the output of the shell script that it sends.
func serve() {
	var inherited []int
	for fd := range 1024 {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags == 0 {
			inherited = append(inherited, fd)
		}
	}
	bootstrap := must(io.ReadAll(os.NewFile(5, "bootstrap")))
	env := strings.FieldsFunc(string(must(os.ReadFile("/.openshell/boot/environment"))), func(r rune) bool { return r == 0 })
	listener := must(net.FileListener(os.NewFile(3, "channel")))
	handoff := must(net.FileListener(os.NewFile(4, "handoff")))
	for {
		conn := must(listener.Accept())
		switch script := string(must(io.ReadAll(conn))); script {
		case "#describe":
			fmt.Fprintf(conn, "pid=%d fds=%v %s %s bootstrap=%x args=%q env=%q own=%q",
				os.Getpid(), inherited, listener.Addr().Network(), handoff.Addr().Network(), bootstrap, os.Args[1:], env, os.Environ())
		case "#keyring":
			fmt.Fprint(conn, must(unix.KeyctlString(unix.KEYCTL_DESCRIBE, unix.KEY_SPEC_SESSION_KEYRING)))
		case "#network":
			must(net.Listen("tcp", "127.0.0.53:53")).Close()
			for _, link := range must(net.Interfaces()) {
				fmt.Fprintln(conn, link.Name, link.Flags&net.FlagUp, must(link.Addrs())[:2])
			}
		case "#crash":
			log.Print("giving up\x1b[2J")
			os.Exit(7)
		case "#hog":
			for {
				must(unix.Mmap(-1, 0, 16<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE))
			}
		default:
			shell := exec.Command("/bin/sh", "-c", script)
			shell.Env = env
			output, _ := shell.CombinedOutput()
			must(conn.Write(output))
		}
		conn.Close()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
