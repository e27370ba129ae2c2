package journal

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// Report stores a supervisor's events.
func (j *Journal) Report(ctx context.Context, run token.Subject, events []*auditv1.Event) error {
	var delivery *auditv1.Delivery
	err := j.db.Read(ctx, func(tx store.Tx) (err error) {
		delivery, err = j.vouch(tx, run, events)
		return err
	})
	if err != nil {
		return err
	}
	return j.ship(ctx, delivery)
}

// KeepLeftovers takes over events from the spool of a supervisor that has ended, so that its sandbox need not wait for the audit service.
func (j *Journal) KeepLeftovers(ctx context.Context, run token.Subject, events []*auditv1.Event) error {
	// A batch that the audit service refuses would hold up the outbox for good. What is left out here shows as a gap.
	events = slices.DeleteFunc(events[:min(len(events), maxShippedEvents)], func(event *auditv1.Event) bool {
		return event.GetSequence() == 0 || event.GetSequence() > math.MaxInt64
	})
	return j.db.WriteSynced(ctx, func(tx store.Tx) error {
		delivery, err := j.vouch(tx, run, events)
		if err != nil {
			return err
		}
		return post(tx, delivery, maxLeftoverBytes)
	})
}

// NoteGone says that a supervisor will send no more. Unless it is known to have run, only its events show that it did.
func (j *Journal) NoteGone(tx store.Tx, run token.Subject, knownToHaveRun bool) error {
	delivery, err := j.vouch(tx, run, nil)
	if err != nil {
		return err
	}
	delivery.SenderGone, delivery.SenderUnconfirmed = true, !knownToHaveRun
	return post(tx, delivery, maxOutboxBytes)
}

// vouch adds what only the gateway knows, and takes away what only the gateway may say.
func (j *Journal) vouch(tx store.Tx, run token.Subject, events []*auditv1.Event) (*auditv1.Delivery, error) {
	sandbox, err := tx.Sandbox(run.SandboxUID)
	if err != nil {
		return nil, err
	} else if sandbox == nil {
		return nil, authz.RunOver(run)
	}
	origin, err := j.origin(tx, sandbox, auditv1.Source_SOURCE_SANDBOX)
	if err != nil {
		return nil, err
	}
	origin.Stream = fmt.Sprintf("%s/%d", run.SandboxUID, run.Generation)
	authors := authors{tx, sandbox, map[scopedAtom]string{}}
	for _, event := range events {
		if event.GetAccess() != nil || event.GetCheckpoint() != nil {
			event.Detail = nil
		} else if config := event.GetConfig(); config != nil {
			config.Actor, config.AutoApproval, config.Changes = "", nil, nil
		} else if life := event.GetLifecycle(); life != nil {
			life.Actor = ""
		} else if err := authors.fillIn(event); err != nil {
			return nil, err
		}
		tidy(event)
	}
	return &auditv1.Delivery{Origin: origin, Events: events}, nil
}

type scopedAtom struct {
	store.Scope
	store.Atom
}

// authors finds who wrote the grants of one batch. A supervisor is told only of those that no user simply wrote.
type authors struct {
	tx      store.Tx
	sandbox *store.Sandbox
	known   map[scopedAtom]string
}

func (a authors) fillIn(event *auditv1.Event) (err error) {
	decision := cmp.Or(event.GetHttp().GetDecision(), event.GetNetwork().GetDecision())
	switch grant := decision.GetGrant(); grant.GetOrigin() {
	case "owner":
		grant.Author = a.sandbox.Resource.GetCreator()
	case string(policy.OriginUser):
		port := cmp.Or(event.GetHttp().GetFlow(), event.GetNetwork().GetFlow()).GetPort()
		key := scopedAtom{a.sandbox.Scope(), store.Atom{Binary: grant.GetBinary(), Host: grant.GetHost(), Port: port, Request: grant.GetRequest()}}
		if decision.GetGlobal() {
			key.Scope = store.Global
		}
		if _, seen := a.known[key]; !seen {
			a.known[key], err = a.tx.GrantAuthor(key.Scope, key.Atom)
		}
		grant.Author = a.known[key]
	}
	return err
}
