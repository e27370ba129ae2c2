package vault

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashicorp/vault/api"

	"github.com/openshell/openshell/credstore/internal/secret"
)

// kvFormat says that "value" is the secret in base64.
const kvFormat = "1"

// KV is a [secret.Backend] in a version 2 key-value engine, below one path.
type KV struct {
	*Client
	Mount, Path string
}

func (kv KV) path(name secret.Name) string { return kv.Path + "/" + name.String() }

// Create stores a secret. Check-and-set makes sure that it replaces none.
func (kv KV) Create(ctx context.Context, name secret.Name, value []byte) error {
	return kv.do(ctx, func(client *api.Client) error {
		data := map[string]any{"format": kvFormat, "value": base64.StdEncoding.EncodeToString(value)}
		_, err := client.KVv2(kv.Mount).Put(ctx, kv.path(name), data, api.WithCheckAndSet(0))
		if statusOf(err) == http.StatusBadRequest && strings.Contains(err.Error(), "check-and-set") {
			return secret.ErrExists
		}
		return err
	})
}

// Get reads a secret.
func (kv KV) Get(ctx context.Context, name secret.Name) (value []byte, err error) {
	err = kv.do(ctx, func(client *api.Client) error {
		stored, err := client.KVv2(kv.Mount).Get(ctx, kv.path(name))
		if errors.Is(err, api.ErrSecretNotFound) || err == nil && stored.Data == nil {
			return secret.ErrNotFound
		}
		if err != nil {
			return err
		}
		encoded, _ := stored.Data["value"].(string)
		if value, err = base64.StdEncoding.DecodeString(encoded); err != nil || stored.Data["format"] != kvFormat {
			return fmt.Errorf("%w: %s in Vault was changed by hand or written by a newer version", secret.ErrLocked, kv.path(name))
		}
		return nil
	})
	return value, err
}

// Delete removes a secret with its history.
func (kv KV) Delete(ctx context.Context, name secret.Name) error {
	return kv.do(ctx, func(client *api.Client) error { return client.KVv2(kv.Mount).DeleteMetadata(ctx, kv.path(name)) })
}

// Rotate refuses: the key is Vault's own.
func (KV) Rotate(context.Context) (int, error) {
	return 0, fmt.Errorf("%w: with vault-kv the key is Vault's own; run `vault operator rotate`", errors.ErrUnsupported)
}

// Ready reads a secret that is not there, which takes Vault and a login.
func (kv KV) Ready(ctx context.Context) error {
	if _, err := kv.Get(ctx, secret.Name{Workspace: "-", ID: "readiness"}); !errors.Is(err, secret.ErrNotFound) {
		return err
	}
	return nil
}
