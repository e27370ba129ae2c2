package authz

import (
	"cmp"
	"context"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
)

const (
	// recheckEvery bounds how long a revocation goes unseen if its notice is lost.
	recheckEvery = 15 * time.Second
	// doubtLasts lets a call outlive a restart of the database, but not go on unchecked.
	doubtLasts = time.Minute
)

// Watch waits until an authorised caller's credential expires, or their membership, token or certificate's authority is revoked, and says which.
// It returns nil when ctx ends, and at once for a caller who has nothing to lose.
func (d *Door) Watch(ctx context.Context) error {
	caller := Caller(ctx)
	var expiry <-chan time.Time
	if !caller.User.Expires.IsZero() {
		expiry = time.After(time.Until(caller.User.Expires))
	}
	revocable := caller.Workspace != "" && !caller.User.Admin
	if !revocable && expiry == nil {
		return nil
	}
	changed, stop := d.DB.Listen(store.AccessTopic(caller.Workspace))
	defer stop()
	for confirmed := time.Now(); ; {
		err := cmp.Or(expired(caller.User.Expires), d.recheckCertificate(ctx))
		if err == nil && revocable {
			err = d.recheck(ctx, caller)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			confirmed = time.Now()
		case fault.Refusal(err) != "":
			return err
		case time.Since(confirmed) > doubtLasts:
			return fault.ServiceFailed.New("the gateway cannot reach its database, or read its certificate authority, to confirm your access; try again")
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-expiry:
		case <-time.After(recheckEvery):
		}
	}
}

// recheckCertificate sees that the authority was replaced, which is the only way to revoke a platform admin's certificate.
func (d *Door) recheckCertificate(ctx context.Context) error {
	if Caller(ctx).User.Provider != byCertificate {
		return nil
	}
	_, err := d.verifier.FromCertificate(peerOf(ctx).chain)
	return err
}

func (d *Door) recheck(ctx context.Context, caller Principal) error {
	ctx, cancel := context.WithTimeout(ctx, recheckEvery)
	defer cancel()
	return d.DB.Read(ctx, func(tx store.Tx) error {
		role, err := caller.RoleNow(tx)
		if err == nil && role < caller.Role {
			err = fault.RoleNeeded.New("your role in workspace %q has changed; try again", caller.Workspace)
		}
		return err
	})
}
