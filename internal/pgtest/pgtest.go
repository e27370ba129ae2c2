// Package pgtest runs a real PostgreSQL for a test.
package pgtest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/openshell/openshell/internal/testenv"
)

// Server has the user test, who needs no password.
type Server struct {
	// Bin is the folder of its programs, and URL leads to its Unix socket.
	Bin, URL string

	t    testing.TB
	data string
}

var errMissing = errors.New("PostgreSQL is missing; `make test` installs it")

// Start runs one until the test ends. Unless address is empty, it listens there too.
func Start(t testing.TB, address string) *Server {
	t.Helper()
	// The tests crash the server, never the machine.
	s, err := Launch("-c fsync=off -c listen_addresses=" + address)
	if errors.Is(err, errMissing) {
		testenv.Unavailable(t, "%v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	s.t = t
	t.Cleanup(s.Stop)
	return s
}

// Launch runs one until Stop, for a program that is no test.
func Launch(options string) (*Server, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		return nil, errMissing
	}
	data, err := os.MkdirTemp("", "postgres")
	if err != nil {
		return nil, err
	}
	s := &Server{Bin: filepath.Dir(found[0]), URL: "postgres://test@/postgres?host=" + data, data: data}
	if err = s.try("initdb", "-A", "trust", "-U", "test", "-N", "-E", "UTF8"); err == nil {
		err = os.WriteFile(filepath.Join(data, "pg_hba.conf"), []byte("local all all trust\nhost all all all trust\n"), 0o600)
	}
	if err == nil {
		err = s.try("pg_ctl", "start", "-w", "-l", data+"/log", "-o", "-k "+data+" -c max_connections=300 "+options)
	}
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Stop ends the server and removes its files.
func (s *Server) Stop() {
	_ = s.try("pg_ctl", "stop", "-m", "immediate") // it may not be running
	os.RemoveAll(s.data)
}

// Restart drops every connection.
func (s *Server) Restart() { s.run("pg_ctl", "restart", "-w", "-m", "fast", "-l", s.data+"/log") }

// Crash ends the server without a checkpoint, calls meanwhile, and has it recover.
func (s *Server) Crash(meanwhile func()) {
	s.run("pg_ctl", "stop", "-w", "-m", "immediate")
	// Unlike a start, this takes the options of last time.
	defer s.Restart()
	meanwhile()
}

// NewDatabase makes an empty database on the server at url, and returns its URL.
func NewDatabase(t testing.TB, url string) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	Exec(t, url, `CREATE DATABASE `+name)
	return strings.Replace(url, "/postgres?", "/"+name+"?", 1)
}

// Exec runs a statement on a connection of its own.
func Exec(t testing.TB, url, statement string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err == nil {
		defer conn.Close(t.Context())
		_, err = conn.Exec(t.Context(), statement)
	}
	if err != nil {
		t.Fatalf("%s: %v", statement, err)
	}
}

func (s *Server) run(program string, args ...string) {
	s.t.Helper()
	if err := s.try(program, args...); err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) try(program string, args ...string) error {
	cmd := exec.Command(filepath.Join(s.Bin, program), append([]string{"-D", s.data}, args...)...)
	cmd.Dir, cmd.Env = "/", []string{}
	if os.Geteuid() == 0 {
		const nobody = 65534
		_ = os.Chown(s.data, nobody, nobody) // the program says if it failed
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}
