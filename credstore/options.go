package credstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/openshell/openshell/credstore/internal/envelope"
	"github.com/openshell/openshell/credstore/internal/secret"
	"github.com/openshell/openshell/credstore/internal/vault"
	"github.com/openshell/openshell/internal/config"
)

const (
	backendSQL     = "sql"
	backendTransit = "sql-transit"
	backendKV      = "vault-kv"

	serviceAccountToken = "/var/run/secrets/kubernetes.io/serviceaccount/token"
)

type options struct {
	backend              string
	databaseURL, keyFile string
	vault                vault.Config
	mount, path          string
}

func readOptions(getenv func(string) string) (options, error) {
	o := options{backend: cmp.Or(getenv("OPENSHELL_CREDSTORE_BACKEND"), backendSQL)}
	if err := o.readPlaces(getenv); err != nil {
		return o, err
	}
	setting := func(name, fallback string) string { return cmp.Or(getenv("OPENSHELL_VAULT_"+name), fallback) }
	switch o.backend {
	case backendSQL:
		if setting("ADDR", "") != "" {
			return o, errors.New("OPENSHELL_VAULT_ADDR is set but would not be used; set OPENSHELL_CREDSTORE_BACKEND to vault-kv or sql-transit, or unset it")
		}
		return o, nil
	case backendTransit:
		o.mount = setting("MOUNT", "transit")
	case backendKV:
		o.mount = setting("MOUNT", "secret")
	default:
		return o, fmt.Errorf("OPENSHELL_CREDSTORE_BACKEND: %q is not a back end; use sql, sql-transit or vault-kv", o.backend)
	}
	o.path = setting("PATH", "openshell")
	auth := setting("AUTH", vault.AuthToken)
	o.vault = vault.Config{
		Address: setting("ADDR", ""), Namespace: setting("NAMESPACE", ""), CACert: setting("CACERT", ""),
		Auth: auth, AuthMount: setting("AUTH_MOUNT", auth), Role: setting("ROLE", ""), SecretFile: setting("SECRET_FILE", ""),
	}
	if auth == vault.AuthKubernetes {
		o.vault.SecretFile = cmp.Or(o.vault.SecretFile, serviceAccountToken)
	}
	switch {
	case !safeAddress(o.vault.Address):
		return o, errors.New("OPENSHELL_VAULT_ADDR must be Vault's https:// URL; http:// will do only on loopback")
	case !slices.Contains([]string{vault.AuthToken, vault.AuthAppRole, vault.AuthKubernetes}, auth):
		return o, fmt.Errorf("OPENSHELL_VAULT_AUTH: %q is not a way to log in; use token, approle or kubernetes", auth)
	case !filepath.IsAbs(o.vault.SecretFile):
		return o, errors.New("OPENSHELL_VAULT_SECRET_FILE must be the absolute path of a file that holds the token or the secret id")
	case auth != vault.AuthToken && o.vault.Role == "":
		return o, fmt.Errorf("%s login needs OPENSHELL_VAULT_ROLE", auth)
	}
	return o, nil
}

func (o *options) readPlaces(getenv func(string) string) error {
	o.databaseURL, o.keyFile = getenv("OPENSHELL_CREDSTORE_DB_URL"), getenv("OPENSHELL_CREDSTORE_KEY_FILE")
	switch {
	case o.databaseURL != "" && o.backend == backendKV:
		return errors.New("vault-kv needs no database; unset OPENSHELL_CREDSTORE_DB_URL, or set OPENSHELL_CREDSTORE_BACKEND to sql-transit")
	case o.keyFile != "" && o.backend != backendSQL:
		return errors.New("only the back end sql has a key file; unset OPENSHELL_CREDSTORE_KEY_FILE")
	case o.databaseURL != "" && o.backend == backendSQL && o.keyFile == "":
		return errors.New("with PostgreSQL, OPENSHELL_CREDSTORE_KEY_FILE (--key-file) must name the key's file, in a folder that every replica shares; it is made on first use")
	case o.keyFile != "" && !filepath.IsAbs(o.keyFile):
		return errors.New("OPENSHELL_CREDSTORE_KEY_FILE must be an absolute path")
	}
	return nil
}

// shared reports whether another process with the same settings finds the same secrets.
func (o options) shared() bool { return o.backend == backendKV || o.databaseURL != "" }

func safeAddress(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.User != nil {
		return false
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (addr.IsLoopback() || u.Hostname() == "localhost")
}

func (o options) open(ctx context.Context, dir string, client *vault.Client) (secret.Backend, error) {
	if o.backend == backendKV {
		return vault.KV{Client: client, Mount: o.mount, Path: o.path}, nil
	}
	keyFile := cmp.Or(o.keyFile, filepath.Join(dir, "credentials.key"))
	if o.databaseURL == "" {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	var wrapper envelope.Wrapper = vault.Transit{Client: client, Mount: o.mount, Key: o.path}
	if o.backend == backendSQL {
		if err := os.MkdirAll(filepath.Dir(keyFile), 0o700); err != nil {
			return nil, err
		}
		wrapper = envelope.KeyFile(keyFile)
	}
	return envelope.Open(ctx, filepath.Join(dir, "credentials.db"), o.databaseURL, wrapper)
}

// Options are the store's own settings. Their variables are what [New] asks for.
func Options() []config.Option {
	ofVault := func(name string, kind config.Kind, usage string) config.Option {
		return config.Option{Name: "vault-" + name, Kind: kind, Usage: usage, Variable: "OPENSHELL_VAULT_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))}
	}
	return []config.Option{
		{Name: "backend", Default: backendSQL, Usage: "where secrets are kept: sql, sql-transit or vault-kv"},
		config.Database(new(string)),
		{Name: "key-file", Kind: config.Path, Usage: "the file with the key of the back end sql, which replicas share (default: credentials.key in the folder)"},
		ofVault("addr", config.Text, "Vault's https:// URL"),
		ofVault("cacert", config.Path, "PEM file with the authority that signs Vault's certificate"),
		ofVault("namespace", config.Text, "Vault's namespace"),
		ofVault("mount", config.Text, "where its engine is mounted (default: secret, or transit)"),
		ofVault("path", config.Text, "the path of the secrets, or the name of the transit key (default: openshell)"),
		ofVault("auth", config.Text, "how to log in: token, approle or kubernetes (default: token)"),
		ofVault("auth-mount", config.Text, "where that method is mounted (default: its name)"),
		ofVault("role", config.Text, "the role, or role id, to log in with"),
		ofVault("secret-file", config.Path, "the file with the token or the secret id"),
	}
}
