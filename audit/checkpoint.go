package audit

import (
	"context"
	"fmt"
	"time"

	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// CreateCheckpoint signs the trail's end, and adds that to the trail so that every sink gets it.
func (s *Service) CreateCheckpoint(ctx context.Context, _ *auditv1.CreateCheckpointRequest) (event *auditv1.Event, err error) {
	origin := ownOrigin()
	origin.ToFiles = s.unsealedFiles.Swap(false)
	err = s.writeSynced(ctx, func(tx *sqlstore.Tx) error {
		last, err := head(tx)
		if err != nil {
			return err
		}
		event = &auditv1.Event{
			Severity: auditv1.Severity_SEVERITY_INFO, Message: fmt.Sprintf("checkpoint at record %d", last.Last),
			Detail: &auditv1.Event_Checkpoint{Checkpoint: &auditv1.Checkpoint{Position: last.Last, Token: last.Token(s.key)}},
		}
		r, err := s.appendRow(tx, checkpointLog, origin, []*auditv1.Event{event})
		if err == nil {
			event.Origin, event.Record = origin, recordOf(r, r.Last)
		}
		return err
	})
	if err != nil {
		s.unsealedFiles.CompareAndSwap(false, origin.GetToFiles())
	}
	return event, storeFailure(ctx, err)
}

// keepSealing lets no event go longer than the interval without a checkpoint after it. An idle trail gets none.
func (s *Service) keepSealing(ctx context.Context) {
	for {
		select {
		case <-s.unsealed:
		case <-ctx.Done():
			if len(s.unsealed) == 0 {
				return
			}
		}
		select {
		case <-time.After(s.checkpointEvery):
		case <-ctx.Done():
		}
		select {
		case <-s.unsealed:
		default:
		}
		if _, err := s.CreateCheckpoint(context.WithoutCancel(ctx), nil); err != nil && ctx.Err() == nil {
			nudge(s.unsealed)
		}
	}
}
