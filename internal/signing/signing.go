// Package signing keeps a service's signing key in a file.
package signing

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/openshell/openshell/internal/durable"
)

const formatVersion = 1

// ErrDamaged means that the file holds no key.
var ErrDamaged = errors.New("damaged")

// keyFile lists keys newest first, which leaves room for rotation.
type keyFile struct {
	Version int      `json:"version"`
	Seeds   [][]byte `json:"ed25519_seeds"`
}

// Load returns the key in the file at path, making one if there is no file. A file that
// cannot be read is never replaced, since a new key voids all that the old one signed.
func Load(path string) (ed25519.PrivateKey, error) {
	key, err := Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return create(path)
	}
	return key, err
}

// Read is [Load] for a key that must not be made anew.
func Read(path string) (ed25519.PrivateKey, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file keyFile
	// The decoder's error could quote the key.
	parsed := json.Unmarshal(data, &file) == nil
	if file.Version > formatVersion {
		return nil, fmt.Errorf("%s was written by a newer version of OpenShell (format %d); upgrade OpenShell", path, file.Version)
	}
	if !parsed || file.Version != formatVersion || len(file.Seeds) == 0 || len(file.Seeds[0]) != ed25519.SeedSize {
		return nil, fmt.Errorf("the signing key in %s is %w; restore it, or remove it to get a new one", path, ErrDamaged)
	}
	return ed25519.NewKeyFromSeed(file.Seeds[0]), os.Chmod(path, 0o600)
}

func create(path string) (ed25519.PrivateKey, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	return key, durable.WriteJSON(path, keyFile{Version: formatVersion, Seeds: [][]byte{key.Seed()}})
}
