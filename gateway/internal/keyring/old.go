package keyring

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/signing"
	"github.com/openshell/openshell/internal/token"
)

// maxNamed bounds the sandboxes that an error lists.
const maxNamed = 10

// oldTokens accepts the tokens of the version whose supervisors could not renew. They name no key
// and do not expire, so they are good only for the runs that were under way at the upgrade.
type oldTokens struct {
	key  ed25519.PublicKey
	runs map[token.Subject]string
}

func (o *oldTokens) load(ctx context.Context, config Config) error {
	if config.OldKeyFile == "" {
		return nil
	}
	err := config.DB.Read(ctx, func(tx store.Tx) (err error) {
		o.runs, err = tx.UnrenewableRuns()
		return err
	})
	if err != nil || len(o.runs) == 0 {
		return err
	}
	key, err := signing.Read(config.OldKeyFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, signing.ErrDamaged):
		return fmt.Errorf("%w, which ends the sandboxes that an earlier version started", err)
	case err == nil:
		o.key = key.Public().(ed25519.PublicKey)
	}
	return err
}

func (o *oldTokens) verify(signed string) (token.Subject, error) {
	run, err := token.Verify(o.key, token.Session, signed)
	if _, listed := o.runs[run]; err != nil || !listed {
		return token.Subject{}, errNoSession
	}
	return run, nil
}

// refuseRevocation keeps a revocation from either ending sandboxes or leaving tokens out.
func (o *oldTokens) refuseRevocation(tx store.Tx) error {
	runs, err := tx.UnrenewableRuns()
	if err != nil || o.key == nil || len(runs) == 0 {
		return err
	}
	names := slices.Sorted(maps.Values(runs))
	return fault.InUse.New("nothing was revoked: %d sandbox(es) that an earlier version started cannot renew their tokens (%s); "+
		"run `openshell sandbox stop` on each, and try again", len(names), strings.Join(names[:min(len(names), maxNamed)], ", "))
}
