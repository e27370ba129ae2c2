package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/sqlstore"
	"github.com/openshell/openshell/internal/token"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// claimBatch keeps one claim short, and lets the survivors of a replica each get some of its sandboxes.
const claimBatch = 100

// keepShare reconciles this replica's sandboxes, and takes on those that have nobody, for one term.
func (r *Reconciler) keepShare(term context.Context) {
	r.mu.Lock()
	r.term = term
	r.mu.Unlock()
	// The departure of a replica wakes every listener.
	departed, stop := r.DB.Listen(sqlstore.Everything)
	defer stop()
	for {
		err := errors.Join(r.syncAttendance(term), r.takeShare(term))
		if err != nil && term.Err() == nil && !errors.Is(err, sqlstore.ErrUnavailable) {
			r.Logger.Warn("cannot take up sandboxes; retrying", "error", err)
		}
		select {
		case <-term.Done():
			return
		case <-departed:
		case <-time.After(r.Replica.Pace):
		}
	}
}

// takeShare goes by the database, since a claim may have been committed without this replica hearing of it.
func (r *Reconciler) takeShare(term context.Context) error {
	for had := -1; ; {
		var own, free []string
		err := r.DB.Read(term, func(tx store.Tx) (err error) {
			if own, err = tx.Claimed(r.Replica.ID); err == nil {
				free, err = tx.Unclaimed(claimBatch)
			}
			return err
		})
		if err != nil {
			return err
		}
		for _, uid := range own {
			r.startWorker(uid, true)
		}
		if len(free) == 0 || len(own) == had {
			return nil
		}
		had = len(own)
		if err := r.DB.Write(term, func(tx store.Tx) (err error) {
			if free, err = tx.Unclaimed(claimBatch); err != nil {
				return err
			}
			return tx.Claim(r.Replica.ID, free...)
		}); err != nil {
			return err
		}
	}
}

// holds reports whether the sandbox is still this gateway's to reconcile.
func (w *worker) holds(tx store.Tx) (bool, error) {
	if w.Replica == nil {
		return true, nil
	}
	return tx.HasClaim(w.uid, w.Replica.ID)
}

// confirmAbsence asks the driver before a missing instance is taken for one that has ended.
// Another replica may have started it, and this one's watch may be behind.
func (w *worker) confirmAbsence(run token.Subject) error {
	if w.Replica == nil || w.driver.instances.of(run) != nil || w.driver.instances.mayRun(run) {
		return nil
	}
	ctx, cancel := context.WithTimeout(w.ctx, driverTimeout)
	defer cancel()
	held, err := w.driver.ListSandboxes(ctx, &driverv1.ListSandboxesRequest{})
	for _, instance := range held.GetInstances() {
		if instance.GetUid() == w.uid {
			w.driver.instances.noteStart(instance)
		}
	}
	return err
}
