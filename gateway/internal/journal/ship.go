package journal

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// A call ends once it has reached either of these.
	maxShippedEvents = 1024
	maxShippedBytes  = 1 << 20

	// gather lets the events of one command travel together. Readers do not notice it, since they flush.
	gather        = 100 * time.Millisecond
	retryDelay    = time.Second
	appendTimeout = 30 * time.Second
	lastShipWait  = time.Second
)

func (j *Journal) keepShipping(ctx context.Context) {
	changed, stop := j.db.Listen(store.OutboxTopic)
	defer stop()
	for failing := false; ; {
		err, delay := j.Flush(ctx), retryDelay
		if err != nil && !failing && ctx.Err() == nil {
			j.logger.Warn("events wait for the audit service", "error", err)
		}
		if failing = err != nil; !failing {
			select {
			case <-ctx.Done():
			case <-changed:
				delay = gather
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

// Flush returns once the audit service has all that was in the outbox.
func (j *Journal) Flush(ctx context.Context) error { return j.ship(ctx, nil) }

// ship sends the outbox and then, if it is not nil, a supervisor's events, so that a cause comes before its effect.
func (j *Journal) ship(ctx context.Context, then *auditv1.Delivery) error {
	var target int64
	err := j.db.Read(ctx, func(tx store.Tx) error {
		last, waiting, err := tx.OutboxState()
		if waiting > 0 {
			target = last
		}
		return err
	})
	for err == nil && j.shipped.Load() < target {
		then, err = j.shipSome(ctx, target, then)
	}
	if err != nil || then == nil {
		return err
	}
	return j.send(ctx, then)
}

// shipSome returns then unless it went along.
func (j *Journal) shipSome(ctx context.Context, target int64, then *auditv1.Delivery) (*auditv1.Delivery, error) {
	select {
	case j.turn <- struct{}{}:
		defer func() { <-j.turn }()
	case <-ctx.Done():
		return then, ctx.Err()
	}
	var deliveries []*auditv1.Delivery
	last, events, bytes := j.shipped.Load(), 0, 0
	err := j.db.Read(ctx, func(tx store.Tx) error {
		return tx.Outbox(last, func(id int64, next *auditv1.Delivery, size int) bool {
			if n := len(deliveries) - 1; n >= 0 && len(next.GetEvents()) == 1 && proto.Equal(deliveries[n].GetOrigin(), next.GetOrigin()) {
				deliveries[n].Events = append(deliveries[n].Events, next.GetEvents()...)
			} else {
				deliveries = append(deliveries, next)
			}
			last, events, bytes = id, events+max(len(next.GetEvents()), 1), bytes+size
			return events < maxShippedEvents && bytes < maxShippedBytes
		})
	})
	if len(deliveries) == 0 {
		last = max(last, target)
	}
	if last >= target && then != nil {
		deliveries, then = append(deliveries, then), nil
	}
	if err == nil && len(deliveries) > 0 {
		err = j.send(ctx, deliveries...)
	}
	if err == nil {
		j.shipped.Store(last)
		// If this fails they go with the next, or are sent again after a restart and skipped.
		_ = j.db.Write(context.WithoutCancel(ctx), func(tx store.Tx) error { return tx.ClearOutbox(last) })
	}
	return then, err
}

func (j *Journal) send(ctx context.Context, deliveries ...*auditv1.Delivery) error {
	ctx, cancel := context.WithTimeout(ctx, appendTimeout)
	defer cancel()
	_, err := j.Audit.AppendEvents(ctx, &auditv1.AppendEventsRequest{Deliveries: deliveries})
	return fault.Passed("EVENTS_REFUSED", err)
}
