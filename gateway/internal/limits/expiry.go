package limits

import (
	"context"
	"errors"
	"time"

	"github.com/openshell/openshell/gateway/internal/store"
)

// keepExpiries records each expiry of a grant when it is due. It does not keep the gateway up:
// supervisors end grants by themselves, and the next gateway catches up.
func (w *Warden) keepExpiries(ctx context.Context) {
	changed, stop := w.config.DB.Listen(store.ExpiryTopic)
	defer stop()
	for {
		next, err := w.meetExpiries(ctx)
		if err != nil && ctx.Err() == nil {
			w.config.Logger.Warn("cannot record the expiry of grants; retrying", "error", err)
			next = time.Now().Add(retryDelay)
		}
		var alarm <-chan time.Time
		if !next.IsZero() {
			// Short sleeps, since timers do not count a suspension, and until the expiry is recorded the rule cannot be drafted again.
			alarm = time.After(min(time.Until(next), longestExpirySleep))
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-alarm:
		}
	}
}

const longestExpirySleep = 5 * time.Second

// meetExpiries returns when to look again, or zero if no grant is to expire.
func (w *Warden) meetExpiries(ctx context.Context) (next time.Time, err error) {
	var first []store.Expiry
	err = w.config.DB.Read(ctx, func(tx store.Tx) (err error) {
		first, err = tx.FirstExpiries(deadlinesAtOnce)
		return err
	})
	if err != nil || len(first) == 0 {
		return time.Time{}, err
	}
	for _, expiry := range first {
		if expiry.Due.After(time.Now()) {
			break
		}
		// One sandbox at a time, so that none can hold up the others.
		err = errors.Join(err, w.config.DB.WriteSynced(ctx, func(tx store.Tx) error { return w.meetExpiry(tx, expiry.Scope) }))
	}
	return first[0].Due, err
}

func (w *Warden) meetExpiry(tx store.Tx, scope store.Scope) error {
	// Another replica may have been first.
	if due, err := tx.TakeExpiry(scope, time.Now()); err != nil || !due {
		return err
	}
	sandbox, err := tx.Sandbox(scope.ID)
	if err != nil || sandbox == nil || sandbox.Desired == store.Deleted {
		return err
	}
	return w.config.Expire(tx, sandbox)
}
