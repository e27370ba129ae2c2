package audit

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	maxAppendEvents = 1024
	// rowOverhead is charged for each batch, so that tiny ones cannot outgrow the limits.
	rowOverhead = 192
)

// AppendEvents stores the events that are new, as one row.
func (s *Service) AppendEvents(ctx context.Context, request *auditv1.AppendEventsRequest) (*auditv1.AppendEventsResponse, error) {
	origin := request.GetOrigin()
	if origin.GetWorkspace() == "" || origin.GetSource() == auditv1.Source_SOURCE_UNSPECIFIED {
		return nil, status.Error(codes.InvalidArgument, "the origin needs a workspace and a source")
	}
	if n := len(request.GetEvents()); n > maxAppendEvents {
		return nil, status.Errorf(codes.InvalidArgument, "%d events in one call; send at most %d", n, maxAppendEvents)
	}
	for _, event := range request.GetEvents() {
		if event.GetSequence() > math.MaxInt64 {
			return nil, status.Errorf(codes.InvalidArgument, "sequence number %d is out of range; count from 1", event.GetSequence())
		}
	}
	err := s.db.Write(ctx, func(tx *sqlstore.Tx) error {
		id := logID{origin.GetWorkspace(), origin.GetSandboxUid()}
		events, err := id.unseen(tx, origin.GetStream(), request.GetEvents())
		if err != nil || len(events) == 0 {
			return err
		}
		return s.appendBatch(tx, id, &auditv1.AppendEventsRequest{Origin: origin, Events: events})
	})
	if err != nil {
		return nil, storeFailure(ctx, err)
	}
	return &auditv1.AppendEventsResponse{}, nil
}

// unseen drops the events that the stream has already delivered, and notes the others.
func (id logID) unseen(tx *sqlstore.Tx, stream string, events []*auditv1.Event) ([]*auditv1.Event, error) {
	if stream == "" {
		return events, nil
	}
	var last uint64
	err := tx.Row(`SELECT last_sequence FROM streams WHERE workspace = $1 AND sandbox_uid = $2 AND stream = $3`,
		id.workspace, id.sandbox, stream).Scan(&last)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, err
	}
	fresh := make([]*auditv1.Event, 0, len(events))
	for _, event := range events {
		if sequence := event.GetSequence(); sequence == 0 || sequence > last {
			fresh, last = append(fresh, event), max(last, sequence)
		}
	}
	if len(fresh) == 0 {
		return nil, nil
	}
	return fresh, tx.Exec(`INSERT INTO streams (workspace, sandbox_uid, stream, last_sequence) VALUES ($1, $2, $3, $4)
		ON CONFLICT (workspace, sandbox_uid, stream) DO UPDATE SET last_sequence = excluded.last_sequence`,
		id.workspace, id.sandbox, stream, int64(last))
}

func (s *Service) appendBatch(tx *sqlstore.Tx, id logID, batch *auditv1.AppendEventsRequest) error {
	body, err := proto.Marshal(batch)
	if err != nil {
		return err
	}
	denials := 0 // and whatever else a query for them may want
	for _, event := range batch.GetEvents() {
		if denied(event) || admitsLoss(event) || failed(event) {
			denials++
		}
	}
	size, now := int64(len(body)+rowOverhead), time.Now().UnixNano()
	var next, logSize int64
	err = tx.Row(`INSERT INTO logs (workspace, sandbox_uid, first_position, next_position, size, trimmed_until, append_time)
		VALUES ($1, $2, 0, $3, $4, 0, $5)
		ON CONFLICT (workspace, sandbox_uid) DO UPDATE SET next_position = logs.next_position + excluded.next_position,
			size = logs.size + excluded.size, append_time = excluded.append_time
		RETURNING next_position, size`, id.workspace, id.sandbox, len(batch.GetEvents()), size, now).Scan(&next, &logSize)
	if err != nil {
		return err
	}
	err = tx.Exec(`INSERT INTO batches (workspace, sandbox_uid, next_position, store_time, size, denials, body)
		VALUES ($1, $2, $3, $4, $5, $6, $7)`, id.workspace, id.sandbox, next, now, size, denials, body)
	if err != nil {
		return err
	}
	tx.Notify(id.topic())
	tx.AfterCommit(func() { s.noteGrowth(size) })
	if logSize > s.config.MaxLogBytes {
		return id.shrink(tx, logSize-s.config.MaxLogBytes+s.config.MaxLogBytes/slackShare, next)
	}
	return nil
}
