package lifecycle

import (
	"context"
	"maps"
	"slices"

	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func livesForItsClient(sandbox *store.Sandbox) bool {
	return sandbox.Resource.GetSpec().GetLifetime() == gatewayv1.Lifetime_LIFETIME_CLIENT
}

// Attend notes a client of a sandbox's main process. When the client leaves for good, a
// sandbox that lives only for its client is deleted; a later client only looks on.
func (r *Reconciler) Attend(uid string) (leave func(forGood bool)) {
	first := r.countClient(uid, +1)
	return func(forGood bool) {
		defer r.countClient(uid, -1)
		if !first || !forGood || r.ctx.Err() != nil {
			return
		}
		err := r.change(r.ctx, uid, func(_ store.Tx, sandbox *store.Sandbox) error {
			if livesForItsClient(sandbox) {
				Delete(sandbox, "its client has gone")
			}
			return nil
		})
		if err != nil && r.ctx.Err() == nil {
			r.Logger.Error("cannot delete a sandbox whose client has gone", "uid", uid, "error", err)
		}
	}
}

// countClient reports whether the sandbox is then known to have just one.
func (r *Reconciler) countClient(uid string, change int) (alone bool) {
	r.mu.Lock()
	count := r.clients[uid] + change
	if r.clients[uid] = count; count == 0 {
		delete(r.clients, uid)
	}
	r.mu.Unlock()
	r.DB.Notify(store.SandboxTopic(uid))
	if r.Replica == nil {
		return count == 1
	}
	var elsewhere bool
	// If this fails, syncAttendance makes up for it.
	err := r.DB.Write(r.ctx, func(tx store.Tx) (err error) {
		if elsewhere, err = tx.AttendedElsewhere(uid, r.Replica.ID); err != nil {
			return err
		}
		return tx.SetAttendance(uid, r.Replica.ID, r.attendedHere(uid))
	})
	return count == 1 && err == nil && !elsewhere
}

func (r *Reconciler) attendedHere(uid string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clients[uid] > 0
}

func (r *Reconciler) isAttended(tx store.Tx, uid string) (bool, error) {
	if here := r.attendedHere(uid); here || r.Replica == nil {
		return here, nil
	}
	return tx.AttendedElsewhere(uid, r.Replica.ID)
}

// syncAttendance corrects what the database says of this replica's clients.
func (r *Reconciler) syncAttendance(ctx context.Context) error {
	var recorded []string
	if err := r.DB.Read(ctx, func(tx store.Tx) (err error) {
		recorded, err = tx.Attended(r.Replica.ID)
		return err
	}); err != nil {
		return err
	}
	r.mu.Lock()
	missing := maps.Clone(r.clients)
	r.mu.Unlock()
	stale := slices.DeleteFunc(recorded, func(uid string) bool {
		_, present := missing[uid]
		delete(missing, uid)
		return present
	})
	for _, uid := range slices.AppendSeq(stale, maps.Keys(missing)) {
		if err := r.DB.Write(ctx, func(tx store.Tx) error { return tx.SetAttendance(uid, r.Replica.ID, r.attendedHere(uid)) }); err != nil {
			return err
		}
	}
	return nil
}
