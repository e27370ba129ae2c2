// Package vaulttest starts a real Vault, in development mode, on loopback.
package vaulttest

import (
	"bufio"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/vault/api"

	"github.com/openshell/openshell/internal/testenv"
)

// Server is logged in as root. It has a key-value engine at secret/ and a transit one at transit/.
type Server struct {
	*api.Client
	// TokenFile holds the root token.
	TokenFile string

	t         testing.TB
	unsealKey string
}

// Start starts a server that ends with the test.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, TokenFile: filepath.Join(t.TempDir(), "token")}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	free.Close()
	address := free.Addr().String()

	cmd := exec.Command(testenv.Program(t, "vault"), "server", "-dev", "-dev-root-token-id=root", "-dev-no-store-token", "-dev-listen-address="+address)
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=/usr/bin:/bin"}
	output, err := cmd.StdoutPipe()
	s.check(err)
	s.check(cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	for lines := bufio.NewScanner(output); s.unsealKey == ""; {
		if !lines.Scan() {
			t.Fatal("vault ended before it was ready")
		}
		if _, key, found := strings.Cut(lines.Text(), "Unseal Key: "); found {
			s.unsealKey = key
		}
	}
	go io.Copy(io.Discard, output) //nolint:errcheck // it ends with the process

	s.Client, err = api.NewClient(&api.Config{Address: "http://" + address})
	s.check(err)
	s.SetToken("root")
	s.check(os.WriteFile(s.TokenFile, []byte("root\n"), 0o600))
	s.Write("sys/mounts/transit", "type", "transit")
	return s
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Write is `vault write PATH KEY VALUE...`.
func (s *Server) Write(path string, pairs ...string) *api.Secret {
	s.t.Helper()
	data := map[string]any{}
	for i := 0; i < len(pairs); i += 2 {
		data[pairs[i]] = pairs[i+1]
	}
	reply, err := s.Logical().Write(path, data)
	s.check(err)
	return reply
}

// Seal seals the server, and returns what unseals it.
func (s *Server) Seal() (unseal func()) {
	s.check(s.Sys().Seal())
	return func() {
		_, err := s.Sys().Unseal(s.unsealKey)
		s.check(err)
	}
}
