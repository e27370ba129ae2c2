package policies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// notCompared is the reason of a sandbox that a new boundary has yet to be put to.
const notCompared = "it has not been compared with the boundary yet"

// The pauses between surveys that leave some sandbox unsettled.
const firstSurveyPause, longestSurveyPause = time.Second, 5 * time.Minute

// mark stores a sandbox's standing, and returns nil if that is within its boundaries.
func (k *Keeper) mark(tx store.Tx, sandbox *store.Sandbox, old *store.Outsider, s standing) (*store.Outsider, error) {
	found, was := cmp.Or(s.widens, s.outside, s.lingering), cmp.Or(old, &store.Outsider{Reason: notCompared})
	// Supervisors are told of a stop, and of its end.
	var touched error
	if was.Stopped != (s.widens != nil) {
		touched = tx.Touch(sandbox.Scope())
	}
	if found == nil {
		if old == nil {
			return nil, nil
		}
		if was.Reason != notCompared {
			k.Journal.RecordOnCommit(tx, sandbox, journal.Config("BOUNDARY_WITHIN", "", nil, "the sandbox is no longer outside a boundary"))
		}
		return nil, errors.Join(touched, tx.DeleteOutsider(sandbox.Scope()))
	}
	next := &store.Outsider{
		Scope: sandbox.Scope(), Held: s.now, Lasting: s.lasting,
		Reason: found.String(), Stopped: s.widens != nil, Unsettled: s.unsettled,
	}
	// What a revocation has left is not the sandbox's to keep.
	if next.Stopped {
		next.Held, next.Lasting = was.Held, was.Lasting
	}
	if next.Stopped != was.Stopped || next.Reason != was.Reason && !next.Unsettled {
		event := journal.Config("BOUNDARY_OUTSIDE", "", nil, warning(sandbox, next))
		if event.Severity = auditv1.Severity_SEVERITY_MEDIUM; next.Stopped {
			event.GetConfig().State, event.Severity = "BOUNDARY_STOPPED", auditv1.Severity_SEVERITY_HIGH
		}
		k.Journal.RecordOnCommit(tx, sandbox, event)
	}
	return next, errors.Join(touched, tx.PutOutsider(next))
}

func warning(sandbox *store.Sandbox, mark *store.Outsider) string {
	if mark.Stopped {
		return fmt.Sprintf("all traffic of sandbox %s is denied until its policy is within the boundary: %s", sandbox.Name, mark.Reason)
	}
	return fmt.Sprintf("sandbox %s is outside a boundary: %s", sandbox.Name, mark.Reason)
}

// WarnIfOutside says why a sandbox is outside a boundary, if it is.
func WarnIfOutside(tx store.Tx, sandbox *store.Sandbox) (warnings []string, err error) {
	mark, err := tx.Outsider(sandbox.Scope())
	if mark != nil {
		warnings = []string{warning(sandbox, mark)}
	}
	return warnings, err
}

// bound puts into a supervisor's configuration what the boundaries demand of it.
func bound(tx store.Tx, sandbox *store.Sandbox, config *sessionv1.Config) error {
	if bounded, err := tx.IsBounded(sandbox.Workspace); err != nil || !bounded {
		return err
	}
	// The last valid policy may be from before the boundary.
	config.RetainLastValid = false
	mark, err := tx.Outsider(sandbox.Scope())
	if mark != nil && mark.Stopped {
		config.PolicyError = "the policy is outside a boundary: " + mark.Reason
	}
	return err
}

// Survey puts the unsettled sandboxes of a workspace, or of [store.AllWorkspaces], to the prover, each in
// a transaction of its own. It reports whether all are settled now.
func (k *Keeper) Survey(ctx context.Context, db *store.DB, workspace string) (settled bool, err error) {
	var uids []string
	err = db.Read(ctx, func(tx store.Tx) error {
		return tx.Outsiders(workspace, func(_ string, o store.Outsider) {
			if o.Unsettled {
				uids = append(uids, o.ID)
			}
		})
	})
	settled = true
	for i := 0; i < len(uids) && err == nil; i++ {
		var mark *store.Outsider
		err = db.Write(ctx, func(tx store.Tx) (err error) {
			mark, err = k.resurvey(tx, uids[i])
			return err
		})
		settled = settled && (mark == nil || !mark.Unsettled)
	}
	return settled && err == nil, err
}

func (k *Keeper) resurvey(tx store.Tx, uid string) (*store.Outsider, error) {
	sandbox, err := tx.Sandbox(uid)
	if err != nil || sandbox == nil {
		return nil, err
	}
	mark, err := tx.Outsider(sandbox.Scope())
	if err != nil || mark == nil || !mark.Unsettled {
		return mark, err
	}
	p, err := prospectOf(tx, sandbox)
	if err != nil {
		return nil, err
	}
	s, err := k.assess(tx, p, mark, proofTime)
	if err != nil {
		return nil, err
	}
	// Nothing has changed, so the prover's silence alone is no reason to stop traffic.
	if s.unsettled && !mark.Stopped {
		s.widens = nil
	}
	return k.mark(tx, sandbox, mark, s)
}

// KeepSurveying settles, until ctx ends, the sandboxes that the prover has left unanswered. Traffic that was stopped for want of a proof then goes on.
func (k *Keeper) KeepSurveying(ctx context.Context, db *store.DB, logger *slog.Logger) {
	asked, stop := db.Listen(store.SurveyTopic)
	defer stop()
	for pause := firstSurveyPause; ; {
		settled, err := k.Survey(ctx, db, store.AllWorkspaces)
		if err != nil && ctx.Err() == nil && !errors.Is(err, sqlstore.ErrUnavailable) {
			logger.Warn("cannot compare sandboxes with their boundaries; retrying", "error", err)
		}
		var again <-chan time.Time
		if !settled {
			again, pause = time.After(pause), min(2*pause, longestSurveyPause)
		}
		select {
		case <-ctx.Done():
			return
		case <-asked:
			pause = firstSurveyPause
		case <-again:
		}
	}
}
