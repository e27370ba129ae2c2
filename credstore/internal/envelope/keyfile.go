package envelope

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/openshell/openshell/credstore/internal/secret"
	"github.com/openshell/openshell/internal/durable"
)

const (
	keyFileVersion = 1
	fileKeyPrefix  = "file-"
)

// KeyFile is a [Wrapper] whose keys are in the file at that path. The file is read at
// each use, so restoring a lost one needs no restart.
type KeyFile string

type keyFileContent struct {
	Version int `json:"version"`
	// The last one wraps. There are others only while a rotation is unfinished.
	Keys []fileKey `json:"keys"`
}

type fileKey struct {
	ID  string `json:"id"`
	Key []byte `json:"key"`
}

func (f KeyFile) read() ([]fileKey, error) {
	data, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", secret.ErrLocked, err)
	}
	var content keyFileContent
	switch err := json.Unmarshal(data, &content); {
	case err == nil && content.Version > keyFileVersion:
		return nil, fmt.Errorf("%w: %s was written by a newer version; upgrade OpenShell", secret.ErrLocked, f)
	case err != nil, len(content.Keys) == 0, slices.ContainsFunc(content.Keys, func(k fileKey) bool { return len(k.Key) != keyBytes }):
		return nil, fmt.Errorf("%w: the key file %s is damaged; restore it from a backup", secret.ErrLocked, f)
	}
	return content.Keys, nil
}

// write replaces the file in one step, and durably: a secret is about to depend on it.
func (f KeyFile) write(keys []fileKey) error {
	return durable.WriteJSON(string(f), keyFileContent{keyFileVersion, keys})
}

func (f KeyFile) find(keys []fileKey, id string) ([]byte, error) {
	if i := slices.IndexFunc(keys, func(k fileKey) bool { return k.ID == id }); i >= 0 {
		return keys[i].Key, nil
	}
	if !strings.HasPrefix(id, fileKeyPrefix) {
		return nil, fmt.Errorf("%w: its secrets are under a key in Vault; set OPENSHELL_CREDSTORE_BACKEND=sql-transit again", secret.ErrLocked)
	}
	return nil, fmt.Errorf("%w: the key of its secrets is missing from %s; restore that file from a backup, "+
		"or delete every provider and create them again. Nothing was overwritten", secret.ErrLocked, f)
}

// Prepare is as [Wrapper] says.
func (f KeyFile) Prepare(ctx context.Context, inUse []string) error {
	keys, err := f.read()
	for _, id := range inUse {
		if err == nil {
			_, err = f.find(keys, id)
		}
	}
	if err != nil || len(keys) > 0 {
		return err
	}
	return f.Add(ctx)
}

// Wrap is as [Wrapper] says.
func (f KeyFile) Wrap(_ context.Context, dataKey []byte) (string, []byte, error) {
	keys, err := f.readSome()
	if err != nil {
		return "", nil, err
	}
	newest := keys[len(keys)-1]
	return newest.ID, seal(newest.Key, dataKey, []byte(newest.ID)), nil
}

func (f KeyFile) readSome() ([]fileKey, error) {
	keys, err := f.read()
	if err == nil && len(keys) == 0 {
		_, err = f.find(nil, fileKeyPrefix)
	}
	return keys, err
}

// Unwrap is as [Wrapper] says.
func (f KeyFile) Unwrap(_ context.Context, keyID string, wrapped []byte) ([]byte, error) {
	keys, err := f.read()
	if err != nil {
		return nil, err
	}
	key, err := f.find(keys, keyID)
	if err != nil {
		return nil, err
	}
	return open(key, wrapped, []byte(keyID))
}

// Add is as [Wrapper] says.
func (f KeyFile) Add(context.Context) error {
	keys, err := f.read()
	if err != nil {
		return err
	}
	return f.write(append(keys, fileKey{fileKeyPrefix + strings.ToLower(rand.Text()), newKey()}))
}

// Prune is as [Wrapper] says.
func (f KeyFile) Prune(context.Context) error {
	keys, err := f.readSome()
	if err != nil {
		return err
	}
	return f.write(keys[len(keys)-1:])
}
