// Package keyring issues and verifies the tokens of supervisors.
//
// Each gateway process makes its own signing key, keeps it in memory, and publishes the public
// half in the database. Session tokens expire. A run also gets a renewal token, stored as a hash,
// which buys new ones for as long as the run lasts. Nothing here runs in the background: keys are
// replaced and dropped when a token is signed.
package keyring

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"strings"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	defaultTokenLife = time.Hour
	// renewalPrefix gives the format's version, and lets a scanner know a leaked token.
	renewalPrefix = "osr1_"
)

// Config is what a keyring needs.
type Config struct {
	DB *store.DB
	// Address is where supervisors find the gateway.
	Address string
	// Authority, if it is set, returns the PEM certificates that they are to trust there.
	Authority func() ([]byte, error)
	// TokenLife is zero for the default.
	TokenLife time.Duration
	// OldKeyFile, if it is set, is where an earlier version kept the key of its tokens, which do not expire.
	OldKeyFile string
}

// Keyring is safe for concurrent use.
type Keyring struct {
	config Config
	now    func() time.Time
	signer signer
	known  knownKeys
	old    oldTokens
}

// Open returns a keyring, which is of use for as long as the database is open.
func Open(ctx context.Context, config Config) (*Keyring, error) {
	config.TokenLife = cmp.Or(config.TokenLife, defaultTokenLife)
	k := &Keyring{config: config, now: time.Now}
	k.known.changed, _ = config.DB.Listen(store.SigningKeysTopic)
	return k, k.old.load(ctx, config)
}

// Bootstraps returns what a run's two programs need to find and trust each other and the gateway.
// It may be repeated for one run, on any replica: every pair stays good, but two pairs do not mix.
func (k *Keyring) Bootstraps(ctx context.Context, run token.Subject) (*runtimev1.Bootstrap, *sessionv1.Bootstrap, error) {
	supervisor := &sessionv1.Bootstrap{
		SandboxUid: run.SandboxUID, Generation: run.Generation, GatewayAddress: k.config.Address, RenewalToken: renewalPrefix + rand.Text() + rand.Text(),
	}
	// A runtime cannot learn of a new key, so it gets one that signs a single token and is forgotten.
	channelKey, once, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	if supervisor.ChannelToken, err = token.Sign(once, token.Channel, run); err != nil {
		return nil, nil, err
	}
	if k.config.Authority != nil {
		if supervisor.GatewayAuthority, err = k.config.Authority(); err != nil {
			return nil, nil, err
		}
	}
	if supervisor.SessionToken, err = k.SessionToken(ctx, run); err != nil {
		return nil, nil, err
	}
	if err := k.config.DB.Write(ctx, func(tx store.Tx) error { return tx.AddRenewalToken(digest(supervisor.GetRenewalToken()), run) }); err != nil {
		return nil, nil, err
	}
	return &runtimev1.Bootstrap{SandboxUid: run.SandboxUID, Generation: run.Generation, GatewayPublicKey: channelKey}, supervisor, nil
}

// VerifyRenewal is [Keyring.VerifySession] for a renewal token. Its refusal ends a workload.
func (k *Keyring) VerifyRenewal(ctx context.Context, renewal string) (run token.Subject, err error) {
	found := false
	if strings.HasPrefix(renewal, renewalPrefix) {
		err = k.config.DB.Read(ctx, func(tx store.Tx) error {
			run, found, err = tx.RenewedRun(digest(renewal))
			return err
		})
	}
	if err == nil && !found {
		err = fault.Unauthenticated.New("this method needs the renewal token of a sandbox that is running")
	}
	return run, err
}

func digest(renewal string) []byte {
	sum := sha256.Sum256([]byte(renewal))
	return sum[:]
}
