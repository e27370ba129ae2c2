// Package journal takes events to the audit service. The gateway's own go through an outbox in its
// database, so each commits with its change. A supervisor's go straight on, under what its token proves.
package journal

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/gateway/internal/store"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// What may wait in the outbox. The less urgent stop sooner, so that a permission can still be taken away.
const (
	maxAccessBytes   = 32 << 20
	maxLeftoverBytes = 384 << 20
	maxOutboxBytes   = 512 << 20
)

// Journal is safe for concurrent use.
type Journal struct {
	Audit    auditv1.AuditServiceClient
	db       *store.DB
	logger   *slog.Logger
	hostname string
	access   accessLimits

	// turn is held by whoever ships the outbox.
	turn chan struct{}
	// shipped is the id of the last delivery that the audit service has.
	shipped  atomic.Int64
	stop     func()
	shipping sync.WaitGroup
}

// Open starts to ship the outbox.
func Open(ctx context.Context, db *store.DB, audit auditv1.AuditServiceClient, logger *slog.Logger) (*Journal, error) {
	if err := db.Write(ctx, func(tx store.Tx) error { return tx.BeginStream("gateway/" + uuid.NewString()) }); err != nil {
		return nil, err
	}
	j := &Journal{Audit: audit, db: db, logger: logger, turn: make(chan struct{}, 1), access: accessLimits{refusals: rate.NewLimiter(refusalsPerSecond, refusalBurst)}}
	j.hostname, _ = os.Hostname() // an event can do without
	ctx, j.stop = context.WithCancel(context.WithoutCancel(ctx))
	j.shipping.Go(func() { j.keepShipping(ctx) })
	return j, nil
}

// Close ships what it can in a moment. The rest waits for the next start.
func (j *Journal) Close() {
	j.stop()
	j.shipping.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), lastShipWait)
	defer cancel()
	_ = j.Flush(ctx)
}

// origin is for an event about a sandbox or, if that is nil, the gateway as a whole.
func (j *Journal) origin(tx store.Tx, about *store.Sandbox, source auditv1.Source) (*auditv1.Origin, error) {
	origin, scope := &auditv1.Origin{Workspace: store.AllWorkspaces, Source: source, Hostname: j.hostname}, store.Global
	if about != nil {
		origin.Workspace, origin.SandboxUid, origin.SandboxName, scope = about.Workspace, about.UID(), about.Name, about.Scope()
		origin.Creator, origin.Labels = about.Resource.GetCreator(), about.Resource.GetLabels()
	}
	toFiles, err := settings.Lookup(tx, scope, settings.JSONEnabled)
	origin.ToFiles = toFiles.GetValue() == "true"
	return origin, err
}

// RecordOnCommit makes an event part of a transaction, which fails if the event cannot be kept.
func (j *Journal) RecordOnCommit(tx store.Tx, about *store.Sandbox, event *auditv1.Event) {
	tx.BeforeCommit(func() error { return j.add(tx, about, event, maxOutboxBytes) })
}

// RecordNow is for a transaction that goes on to remove the sandbox's settings.
func (j *Journal) RecordNow(tx store.Tx, about *store.Sandbox, event *auditv1.Event) error {
	return j.add(tx, about, event, maxOutboxBytes)
}

func (j *Journal) add(tx store.Tx, about *store.Sandbox, event *auditv1.Event, limit int64) error {
	origin, err := j.origin(tx, about, auditv1.Source_SOURCE_GATEWAY)
	if err != nil {
		return err
	}
	return addFrom(tx, origin, event, limit)
}

func addFrom(tx store.Tx, origin *auditv1.Origin, event *auditv1.Event, limit int64) (err error) {
	event = proto.CloneOf(event)
	if origin.Stream, event.Sequence, err = tx.NextSequence(); err != nil {
		return err
	}
	tidy(event)
	return post(tx, &auditv1.Delivery{Origin: origin, Events: []*auditv1.Event{event}}, limit)
}

func post(tx store.Tx, delivery *auditv1.Delivery, limit int64) error {
	waiting, err := tx.AddToOutbox(delivery)
	if err == nil && waiting > limit {
		return fault.ServiceFailed.New("%d MiB of events wait for the audit service, and nothing changes without its event; see `openshell audit status`", waiting>>20)
	}
	return err
}
