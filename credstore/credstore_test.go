package credstore

import (
	"bytes"
	"cmp"
	"database/sql"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/inproc"
	"github.com/openshell/openshell/internal/vaulttest"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
)

const value = "hunter2-\x00\xff-hunter2"

// store is the service as the gateway sees it. Names are WORKSPACE/ID.
type store struct {
	t      *testing.T
	dir    string
	env    map[string]string
	client credstorev1.CredentialStoreServiceClient
	ready  func() error
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, dir string, env map[string]string) store {
	t.Helper()
	service, err := New(dir, func(name string) string { return env[strings.TrimPrefix(name, "OPENSHELL_")] })
	check(t, err)
	conn, stop, err := inproc.Serve(func(r grpc.ServiceRegistrar) { credstorev1.RegisterCredentialStoreServiceServer(r, service) })
	check(t, err)
	t.Cleanup(func() {
		stop()
		check(t, service.Close())
	})
	return store{t, dir, env, credstorev1.NewCredentialStoreServiceClient(conn), func() error { return service.Ready(t.Context()) }}
}

func onVault(server *vaulttest.Server, backend string) map[string]string {
	return map[string]string{"CREDSTORE_BACKEND": backend, "VAULT_ADDR": server.Address(), "VAULT_SECRET_FILE": server.TokenFile}
}

func named(name string) *credstorev1.SecretName {
	workspace, id, _ := strings.Cut(name, "/")
	return &credstorev1.SecretName{Workspace: workspace, Id: id}
}

func (s store) create(name, value string) error {
	_, err := s.client.CreateSecret(s.t.Context(), &credstorev1.CreateSecretRequest{Name: named(name), Value: []byte(value)})
	return err
}

func (s store) get(name string) error {
	response, err := s.client.GetSecret(s.t.Context(), &credstorev1.GetSecretRequest{Name: named(name)})
	if err == nil && string(response.GetValue()) != value {
		return fmt.Errorf("%s is %q", name, response.GetValue())
	}
	return err
}

func (s store) delete(name string) error {
	_, err := s.client.DeleteSecret(s.t.Context(), &credstorev1.DeleteSecretRequest{Name: named(name)})
	return err
}

func (s store) rotate() (int64, error) {
	response, err := s.client.RotateKey(s.t.Context(), &credstorev1.RotateKeyRequest{})
	return response.GetSecrets(), err
}

func (s store) sql(statement string) (first string) {
	db, err := sql.Open("sqlite", filepath.Join(s.dir, "credentials.db"))
	check(s.t, err)
	defer db.Close()
	check(s.t, db.QueryRow(statement).Scan(&first))
	return first
}

func fails(t *testing.T, err error, code codes.Code, says string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(fmt.Sprint(err), says) || strings.Contains(fmt.Sprint(err), "hunter2") {
		t.Fatalf("got %v, want %v with %q", err, code, says)
	}
}

func eachBackend(t *testing.T, backends []string, test func(*testing.T, store, *vaulttest.Server)) {
	for _, backend := range backends {
		t.Run(backend, func(t *testing.T) {
			if backend == backendSQL {
				test(t, start(t, t.TempDir(), nil), nil)
				return
			}
			server := vaulttest.Start(t)
			test(t, start(t, t.TempDir(), onVault(server, backend)), server)
		})
	}
}

func TestContract(t *testing.T) {
	eachBackend(t, []string{backendSQL, backendTransit, backendKV}, func(t *testing.T, s store, _ *vaulttest.Server) {
		fails(t, s.get("a/1"), codes.NotFound, "")
		check(t, s.create("a/1", value))
		fails(t, s.create("a/1", "other"), codes.AlreadyExists, "")
		fails(t, s.get("b/1"), codes.NotFound, "")
		check(t, s.delete("b/1"))
		check(t, start(t, s.dir, s.env).get("a/1"))

		fails(t, s.get("a/../a/1"), codes.InvalidArgument, "")
		fails(t, s.create("a/2", strings.Repeat("x", maxValueBytes+1)), codes.InvalidArgument, "")
		files, _ := filepath.Glob(s.dir + "/*")
		for _, path := range files {
			content, _ := os.ReadFile(path)
			info, _ := os.Stat(path)
			if bytes.Contains(content, []byte("hunter2")) || bytes.Contains(content, []byte(base64.StdEncoding.EncodeToString([]byte(value)))) || info.Mode().Perm() != 0o600 {
				t.Errorf("%s (%v) is open to others, or holds the value in clear", path, info.Mode())
			}
		}

		check(t, s.delete("a/1"))
		fails(t, s.get("a/1"), codes.NotFound, "")
	})
}

func TestLocationFollowsTheDatabase(t *testing.T) {
	eachBackend(t, []string{backendSQL, backendTransit}, func(t *testing.T, s store, _ *vaulttest.Server) {
		locationOf := func(dir string) string {
			response, err := start(t, dir, s.env).client.GetLocation(t.Context(), &credstorev1.GetLocationRequest{})
			check(t, err)
			return response.GetLocation()
		}
		location, restored := locationOf(s.dir), t.TempDir()
		if other := locationOf(t.TempDir()); other == location {
			t.Errorf("two stores are both %q", location)
		}
		check(t, os.CopyFS(restored, os.DirFS(s.dir)))
		if got := locationOf(restored); got != location {
			t.Errorf("%q became %q in another folder", location, got)
		}
		// The CLI compares the first word with OPENSHELL_CREDSTORE_BACKEND.
		if backend, _, _ := strings.Cut(location, " "); backend != cmp.Or(s.env["CREDSTORE_BACKEND"], backendSQL) {
			t.Errorf("%q does not start with its back end", location)
		}
	})
}

func TestCiphertextIsBoundToItsRecord(t *testing.T) {
	eachBackend(t, []string{backendSQL, backendTransit}, func(t *testing.T, s store, _ *vaulttest.Server) {
		check(t, s.create("victim/1", value))
		s.sql(`UPDATE secrets SET workspace = 'thief' RETURNING id`)
		fails(t, s.get("thief/1"), codes.FailedPrecondition, "not in its own record")
	})
}

func TestRotation(t *testing.T) {
	eachBackend(t, []string{backendSQL, backendTransit}, func(t *testing.T, s store, server *vaulttest.Server) {
		const count = 300 // more than one batch
		for i := range count {
			check(t, s.create(fmt.Sprint("a/", i), value))
		}
		oldKeyFile, _ := os.ReadFile(s.dir + "/credentials.key")
		if moved, err := s.rotate(); err != nil || moved != count {
			t.Fatalf("moved %d: %v", moved, err)
		}
		if server != nil {
			server.Write("transit/keys/openshell/config", "min_decryption_version", "2")
		}
		for i := range count {
			check(t, s.get(fmt.Sprint("a/", i)))
		}
		if server == nil {
			check(t, os.WriteFile(s.dir+"/credentials.key", oldKeyFile, 0o600))
			fails(t, s.get("a/0"), codes.FailedPrecondition, "restore that file")
		}
	})
}

func TestLostKeyFileOverwritesNothing(t *testing.T) {
	s := start(t, t.TempDir(), nil)
	path := s.dir + "/credentials.key"
	check(t, s.create("a/1", value))
	saved, err := os.ReadFile(path)
	check(t, err)
	for _, left := range []string{"", `{"version": 1, "ke`} {
		if check(t, os.RemoveAll(path)); left != "" {
			check(t, os.WriteFile(path, []byte(left), 0o600))
		}
		_, rotateErr := s.rotate()
		for _, err := range []error{s.get("a/1"), s.create("a/2", value), rotateErr, s.ready()} {
			fails(t, err, codes.FailedPrecondition, path)
		}
		if now, _ := os.ReadFile(path); string(now) != left {
			t.Fatal("the key file was written")
		}
	}
	check(t, os.WriteFile(path, saved, 0o600))
	check(t, s.get("a/1"))
	check(t, s.ready())

	// The other way out: give up the secrets.
	check(t, os.Remove(path))
	check(t, s.delete("a/1"))
	check(t, s.create("a/2", value))
}

func TestLostTransitKeyIsNotMadeAnew(t *testing.T) {
	eachBackend(t, []string{backendTransit}, func(t *testing.T, s store, server *vaulttest.Server) {
		check(t, s.create("a/1", value))
		fails(t, start(t, s.dir, nil).create("a/2", value), codes.FailedPrecondition, "sql-transit")
		server.Write("transit/keys/openshell/config", "deletion_allowed", "true")
		_, err := server.Logical().Delete("transit/keys/openshell")
		check(t, err)
		fails(t, s.create("a/2", value), codes.FailedPrecondition, "missing from Vault")
	})
}

func TestSealedVault(t *testing.T) {
	eachBackend(t, []string{backendTransit, backendKV}, func(t *testing.T, s store, server *vaulttest.Server) {
		check(t, s.create("a/1", value))
		unseal := server.Seal()
		fails(t, s.get("a/1"), codes.Unavailable, "sealed")
		fails(t, start(t, s.dir, s.env).create("a/2", value), codes.Unavailable, "sealed")
		unseal()
		eventually(t, func() bool { return s.get("a/1") == nil })
		fails(t, s.get("a/2"), codes.NotFound, "")
	})
}

func TestSettingsThatWouldMisleadAreRefused(t *testing.T) {
	for want, env := range map[string]map[string]string{
		"would not be used": {"VAULT_ADDR": "https://vault.example.com"},
		"only on loopback":  {"CREDSTORE_BACKEND": backendKV, "VAULT_ADDR": "http://vault.example.com"},
		"not a back end":    {"CREDSTORE_BACKEND": "vault"},
	} {
		_, err := readOptions(func(name string) string { return env[strings.TrimPrefix(name, "OPENSHELL_")] })
		fails(t, err, codes.Unknown, want)
	}
}
