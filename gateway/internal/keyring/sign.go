package keyring

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"sync"
	"time"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
)

// livesPerKey is for how many lives of a token one key signs: a day, by default.
const livesPerKey = 24

type signingKey struct {
	store.SigningKey
	private ed25519.PrivateKey
}

type signer struct {
	mu sync.Mutex
	// key is nil until the first token.
	key *signingKey
}

// SessionToken returns a new session token for a run.
func (k *Keyring) SessionToken(ctx context.Context, run token.Subject) (string, error) {
	k.signer.mu.Lock()
	key := k.signer.key
	k.signer.mu.Unlock()
	usable, err := k.maySign(ctx, key)
	if err == nil && !usable {
		key, err = k.replace(ctx, key)
	}
	if err != nil {
		return "", err
	}
	return token.SignSession(key.private, key.ID, run, k.now(), k.config.TokenLife)
}

// maySign asks the database, where another replica may have retired the key, or a restore lost it.
func (k *Keyring) maySign(ctx context.Context, key *signingKey) (bool, error) {
	if key == nil || !k.now().Before(key.RetireTime) {
		return false, nil
	}
	published, err := k.published(ctx, key.ID)
	// Any change counts, whatever the clock of the replica that made it.
	return published != nil && published.RetireTime.Equal(key.RetireTime), err
}

// replace makes and publishes a key, unless another call has replaced the spent one already.
func (k *Keyring) replace(ctx context.Context, spent *signingKey) (*signingKey, error) {
	k.signer.mu.Lock()
	defer k.signer.mu.Unlock()
	if k.signer.key != spent {
		return k.signer.key, nil
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	now := k.now().Round(0)
	key := &signingKey{private: private, SigningKey: store.SigningKey{
		// A token's expiry is rounded up to a second.
		ID: rand.Text(), Public: public, RetireTime: now.Add(livesPerKey * k.config.TokenLife), TokenLife: k.config.TokenLife + time.Second,
	}}
	if err := k.config.DB.Write(ctx, func(tx store.Tx) error {
		if err := tx.DeleteSpentKeys(now); err != nil {
			return err
		}
		return tx.AddSigningKey(key.SigningKey)
	}); err != nil {
		return nil, err
	}
	k.signer.key = key
	return key, nil
}

// Rotate has every replica sign with a new key. With revoke, earlier session tokens are refused too.
func (k *Keyring) Rotate(tx store.Tx, revoke bool) error {
	if !revoke {
		return tx.RetireSigningKeys(k.now())
	}
	if err := k.old.refuseRevocation(tx); err != nil {
		return err
	}
	return tx.DeleteSigningKeys()
}
