package providers

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	// leaseAttempts covers a key that is replaced, and its old value deleted, between the two reads.
	leaseAttempts = 3
	// mintWait is how long a lease waits for a key that ran out while the gateway was away.
	mintWait = 3 * time.Second
)

// LeaseTo returns the values of the keys that a sandbox's supervisor may hold.
func (k *Keeper) LeaseTo(ctx context.Context, uid string) (lease *sessionv1.CredentialLease, err error) {
	k.awaitOverdueKeys(ctx, uid)
	for range leaseAttempts {
		if lease, err = k.lease(ctx, uid); lease.GetError() == "" {
			break
		}
	}
	return lease, err
}

type leasedKey struct {
	*store.Key
	provider *store.Provider
	entry    string
}

func (k *Keeper) keysOf(tx store.Tx, uid string) (store.Scope, map[string]leasedKey, error) {
	sandbox, err := tx.Sandbox(uid)
	if err != nil || sandbox == nil {
		return store.Scope{}, nil, err
	}
	attached, base, err := policies.AttachedUnder(tx, sandbox)
	keys := map[string]leasedKey{}
	for _, a := range attached {
		for _, credential := range a.Credentials(base) {
			keys[credential.GetPlaceholder()] = leasedKey{a.Record.Keys[credential.GetVariable()], a.Record, credential.GetEntry()}
		}
	}
	return sandbox.Scope(), keys, err
}

func (k *Keeper) lease(ctx context.Context, uid string) (*sessionv1.CredentialLease, error) {
	var keys map[string]leasedKey
	// A write, so that a detach either comes first or knows when this lease ends.
	err := k.DB.Write(ctx, func(tx store.Tx) (err error) {
		var scope store.Scope
		if scope, keys, err = k.keysOf(tx, uid); err != nil {
			return err
		}
		return tx.ExtendLease(scope, time.Now().Add(k.Lease))
	})
	if err != nil {
		return nil, err
	}
	lease := &sessionv1.CredentialLease{Duration: durationpb.New(k.Lease), Keys: map[string]*sessionv1.LeasedKey{}}
	for placeholder, key := range keys {
		if key.SecretID == "" {
			continue
		}
		value, err := k.secret(ctx, key.provider.Workspace, key.SecretID)
		switch err = fault.Within("provider "+key.provider.Name, err); {
		case fault.ServiceFailed.Is(err):
			// This may pass, so the supervisor keeps what it has until its lease ends.
			return nil, err
		case err != nil:
			lease.Error = err.Error()
			continue
		}
		lease.Keys[placeholder] = &sessionv1.LeasedKey{Value: value, ExpireTime: Timestamp(key.Expires), Entry: key.entry}
	}
	return lease, nil
}

func (k *Keeper) awaitOverdueKeys(ctx context.Context, uid string) {
	changed, stop := k.DB.Listen(store.ProvidersTopic)
	defer stop()
	for timeout := time.After(mintWait); ; {
		overdue := false
		_ = k.DB.Read(ctx, func(tx store.Tx) error { // the lease itself reports a failure
			_, keys, err := k.keysOf(tx, uid)
			for _, key := range keys {
				overdue = overdue || isDue(key.Key) && time.Now().After(key.Expires)
			}
			return err
		})
		if !overdue {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			return
		}
	}
}

// Timestamp is nil for the zero time.
func Timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
