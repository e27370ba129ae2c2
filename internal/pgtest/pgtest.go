// Package pgtest runs a real PostgreSQL for a test.
package pgtest

import (
	"crypto/rand"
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

// Start runs one until the test ends. Unless address is empty, it listens there too.
func Start(t testing.TB, address string) *Server {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		testenv.Unavailable(t, "PostgreSQL is missing; `make test` installs it")
	}
	data, err := os.MkdirTemp("", "postgres")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(data) })
	s := &Server{Bin: filepath.Dir(found[0]), URL: "postgres://test@/postgres?host=" + data, t: t, data: data}
	s.run("initdb", "-A", "trust", "-U", "test", "-N")
	if err := os.WriteFile(filepath.Join(data, "pg_hba.conf"), []byte("local all all trust\nhost all all all trust\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.run("pg_ctl", "start", "-w", "-l", data+"/log", "-o", "-k "+data+" -c fsync=off -c max_connections=300 -c listen_addresses="+address)
	t.Cleanup(func() { s.run("pg_ctl", "stop", "-m", "immediate") })
	return s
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
	cmd := exec.Command(filepath.Join(s.Bin, program), append([]string{"-D", s.data}, args...)...)
	cmd.Dir, cmd.Env = "/", []string{}
	if os.Geteuid() == 0 {
		const nobody = 65534
		_ = os.Chown(s.data, nobody, nobody) // the program says if it failed
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", program, err, out)
	}
}
