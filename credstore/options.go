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

	"github.com/openshell/openshell/credstore/internal/envelope"
	"github.com/openshell/openshell/credstore/internal/secret"
	"github.com/openshell/openshell/credstore/internal/vault"
)

const (
	backendSQL     = "sql"
	backendTransit = "sql-transit"
	backendKV      = "vault-kv"

	serviceAccountToken = "/var/run/secrets/kubernetes.io/serviceaccount/token"
)

type options struct {
	backend     string
	vault       vault.Config
	mount, path string
}

func readOptions(getenv func(string) string) (options, error) {
	o := options{backend: cmp.Or(getenv("OPENSHELL_CREDSTORE_BACKEND"), backendSQL)}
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
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	var wrapper envelope.Wrapper = envelope.KeyFile(filepath.Join(dir, "credentials.key"))
	if o.backend == backendTransit {
		wrapper = vault.Transit{Client: client, Mount: o.mount, Key: o.path}
	}
	return envelope.Open(ctx, filepath.Join(dir, "credentials.db"), wrapper)
}
