package gateway

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/openshell/openshell/gateway/internal/keyring"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/uplink"
)

const (
	// maxAuthorityBytes holds a system's whole bundle, and fits in a supervisor's bootstrap.
	maxAuthorityBytes = 512 << 10
	maxTokenLife      = 30 * 24 * time.Hour
)

func openKeyring(ctx context.Context, db *store.DB, config Config) (*keyring.Keyring, error) {
	if life := config.TokenLife; life != 0 && (life < time.Second || life > maxTokenLife) {
		return nil, fmt.Errorf("a session token's life cannot be %v; give from 1s to %v", life, maxTokenLife)
	}
	keys := keyring.Config{DB: db, Address: "unix:" + config.SocketPath, TokenLife: config.TokenLife}
	switch shared := config.Shared; {
	case shared == nil && config.StateDir != "":
		keys.OldKeyFile = filepath.Join(config.StateDir, "signing-key.json")
	case shared != nil && shared.SupervisorAddress != "":
		keys.Address = strings.TrimSpace(shared.SupervisorAddress)
		if _, err := uplink.ParseAddresses(keys.Address); err != nil {
			return nil, fmt.Errorf("the address for supervisors: %w", err)
		}
		if path := shared.SupervisorAuthority; path != "" {
			// Each start reads it anew, so that a new authority needs no restart of the gateway.
			keys.Authority = func() ([]byte, error) { return readAuthority(path) }
			if _, err := keys.Authority(); err != nil {
				return nil, err
			}
		}
	case shared != nil && config.SocketPath == "":
		return nil, errors.New("a shared gateway needs an address for supervisors: the HOST:PORT at which they reach it")
	}
	return keyring.Open(ctx, keys)
}

// readAuthority returns a PEM file's certificates alone, since it may hold a private key too.
func readAuthority(path string) (certificates []byte, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("the authority for supervisors: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxAuthorityBytes+1))
	if err != nil {
		return nil, fmt.Errorf("the authority for supervisors: %w", err)
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})...)
		}
	}
	if len(certificates) == 0 || len(text) > maxAuthorityBytes {
		return nil, fmt.Errorf("the authority for supervisors, %s, is not a PEM file of certificates of at most %d KiB; "+
			"name the one that signs the gateway's certificate", path, maxAuthorityBytes>>10)
	}
	return certificates, nil
}
