package keyring

import (
	"context"
	"regexp"
	"sync"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
)

const (
	// maxKnownKeys is far more than replicas have in use. Only published keys are remembered.
	maxKnownKeys = 256
	// maxKeyAge bounds how long a replica that missed the notice accepts a revoked key.
	maxKeyAge = 2 * time.Second
)

var (
	keyID = regexp.MustCompile(`^[A-Z2-7]{26,64}$`)

	errNoSession = fault.Unauthenticated.New("this method needs a session token from this gateway that has neither expired nor been revoked")
)

// VerifySession returns a session token's run, which may be over. A failure of the database is never a refusal.
func (k *Keyring) VerifySession(ctx context.Context, signed string) (token.Subject, error) {
	id, err := token.KeyID(signed)
	if err == nil && id == "" {
		return k.old.verify(signed)
	}
	if !keyID.MatchString(id) {
		return token.Subject{}, errNoSession
	}
	now := k.now()
	key, epoch := k.known.get(id, now)
	if key == nil {
		if key, err = k.published(ctx, id); err != nil {
			return token.Subject{}, err
		}
		k.known.put(key, epoch)
	}
	if key == nil || now.After(key.RetireTime.Add(key.TokenLife)) {
		return token.Subject{}, errNoSession
	}
	run, err := token.VerifySession(key.Public, signed, now)
	if err != nil {
		return token.Subject{}, errNoSession
	}
	return run, nil
}

// published returns nil if the database has no such key.
func (k *Keyring) published(ctx context.Context, id string) (key *store.SigningKey, err error) {
	err = k.config.DB.Read(ctx, func(tx store.Tx) error {
		key, err = tx.SigningKey(id)
		return err
	})
	return key, err
}

// knownKeys spares most calls a query.
type knownKeys struct {
	changed <-chan struct{}

	mu   sync.Mutex
	byID map[string]*store.SigningKey
	// epoch counts the times that byID was emptied, and since is the last.
	epoch uint64
	since time.Time
}

// get returns nil for a key that has to be read, and the epoch to put it with.
func (c *knownKeys) get(id string, now time.Time) (*store.SigningKey, uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stale := now.Sub(c.since) > maxKeyAge
	select {
	case <-c.changed:
		stale = true
	default:
	}
	if stale {
		c.byID, c.since = map[string]*store.SigningKey{}, now
		c.epoch++
	}
	return c.byID[id], c.epoch
}

// put ignores a key that may have been read before a revocation.
func (c *knownKeys) put(key *store.SigningKey, epoch uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if key != nil && epoch == c.epoch && len(c.byID) < maxKnownKeys {
		c.byID[key.ID] = key
	}
}
