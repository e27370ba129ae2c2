package vault

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/hashicorp/vault/api"

	"github.com/openshell/openshell/credstore/internal/secret"
)

// Transit wraps data keys with one key of a transit engine, which never leaves Vault.
type Transit struct {
	*Client
	Mount, Key string
}

func (t Transit) id() string { return "transit:" + t.Mount + "/" + t.Key }

func (t Transit) checkID(id string) error {
	if id != t.id() {
		return fmt.Errorf("%w: its secrets are under the key %s, not %s; restore the earlier OPENSHELL_CREDSTORE_BACKEND and OPENSHELL_VAULT_* settings",
			secret.ErrLocked, id, t.id())
	}
	return nil
}

// write returns one field of the reply.
func (t Transit) write(ctx context.Context, path string, data map[string]any, field string) (value string, err error) {
	err = t.do(ctx, func(client *api.Client) error {
		reply, err := client.Logical().WriteWithContext(ctx, t.Mount+"/"+path, data)
		if reply != nil {
			value, _ = reply.Data[field].(string)
		}
		return err
	})
	if err == nil && field != "" && value == "" {
		err = fmt.Errorf("%w: %s is not a transit engine; check OPENSHELL_VAULT_MOUNT", secret.ErrLocked, t.Mount)
	}
	return value, err
}

// Prepare makes the key on first use. It looks first, because Vault would make a
// lost key anew at the next encryption without a word.
func (t Transit) Prepare(ctx context.Context, inUse []string) error {
	if i := slices.IndexFunc(inUse, func(id string) bool { return id != t.id() }); i >= 0 {
		return t.checkID(inUse[i])
	}
	var key *api.Secret
	err := t.do(ctx, func(client *api.Client) (err error) {
		key, err = client.Logical().ReadWithContext(ctx, t.Mount+"/keys/"+t.Key)
		return err
	})
	switch {
	case err != nil, key != nil:
		return err
	case len(inUse) > 0:
		return fmt.Errorf("%w: the key %s is missing from Vault; restore it, or delete every provider and create them again. Nothing was overwritten",
			secret.ErrLocked, t.id())
	}
	_, err = t.write(ctx, "keys/"+t.Key, nil, "")
	return err
}

// Wrap encrypts a data key.
func (t Transit) Wrap(ctx context.Context, dataKey []byte) (string, []byte, error) {
	wrapped, err := t.write(ctx, "encrypt/"+t.Key, map[string]any{"plaintext": base64.StdEncoding.EncodeToString(dataKey)}, "ciphertext")
	return t.id(), []byte(wrapped), err
}

// Unwrap decrypts one.
func (t Transit) Unwrap(ctx context.Context, keyID string, wrapped []byte) ([]byte, error) {
	if err := t.checkID(keyID); err != nil {
		return nil, err
	}
	encoded, err := t.write(ctx, "decrypt/"+t.Key, map[string]any{"ciphertext": string(wrapped)}, "plaintext")
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(encoded)
}

// Add makes a new version of the key.
func (t Transit) Add(ctx context.Context) error {
	_, err := t.write(ctx, "keys/"+t.Key+"/rotate", nil, "")
	return err
}

// Prune leaves old versions to Vault's operator, who knows which backups still need them.
func (Transit) Prune(context.Context) error { return nil }
