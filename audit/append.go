package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/audit/internal/chain"
	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	maxDeliveryEvents = 1024
	maxAppendEvents   = 4096
	// These are charged for a row and for each of its terms, so that tiny batches cannot outgrow the limits.
	rowOverhead, termOverhead = 384, 56
)

// The kinds of log. Each but the first is also the name of its log.
const (
	sandboxLog    = "sandbox"
	controlLog    = "control"
	loginLog      = "login"
	refusalLog    = "refusal"
	checkpointLog = "checkpoint"
)

// AppendEvents stores the events that are new, all or none.
func (s *Service) AppendEvents(ctx context.Context, request *auditv1.AppendEventsRequest) (*auditv1.AppendEventsResponse, error) {
	if err := checkDeliveries(request.GetDeliveries()); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	err := s.writeSynced(ctx, func(tx *sqlstore.Tx) error {
		for _, delivery := range request.GetDeliveries() {
			events, err := s.unseen(tx, delivery)
			if err == nil {
				err = s.appendByLog(tx, delivery.GetOrigin(), events)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if ctx.Err() == nil {
		s.noteOutcome(err)
	}
	return &auditv1.AppendEventsResponse{}, storeFailure(ctx, err)
}

// noteOutcome logs a failure once, however often senders try again.
func (s *Service) noteOutcome(err error) {
	cause := ""
	if err != nil {
		cause = err.Error()
	}
	if before := s.storeError.Swap(cause); cause != "" && before != cause {
		s.logger.Error("cannot store events; they wait with their senders", "error", err)
	}
}

func checkDeliveries(deliveries []*auditv1.Delivery) error {
	total := 0
	for _, delivery := range deliveries {
		origin, n := delivery.GetOrigin(), len(delivery.GetEvents())
		if origin.GetWorkspace() == "" || origin.GetSource() != auditv1.Source_SOURCE_GATEWAY && origin.GetSandboxUid() == "" {
			return errors.New("the origin needs a workspace and, unless its source is the gateway, a sandbox")
		}
		if total += max(n, 1); n > maxDeliveryEvents || total > maxAppendEvents {
			return fmt.Errorf("too many events; send at most %d in a delivery and %d in a call", maxDeliveryEvents, maxAppendEvents)
		}
		for _, event := range delivery.GetEvents() {
			if n := event.GetSequence(); n > math.MaxInt64 || n == 0 && origin.GetStream() != "" {
				return fmt.Errorf("sequence number %d is out of range; count from 1", n)
			}
		}
	}
	return nil
}

func kindOf(origin *auditv1.Origin, event *auditv1.Event) string {
	switch {
	case origin.GetSource() != auditv1.Source_SOURCE_GATEWAY:
		return sandboxLog
	case event.GetAccess().GetDenied():
		return refusalLog
	case event.GetAccess() != nil:
		return loginLog
	}
	return controlLog
}

// appendByLog makes a row of each run of events that retention treats alike.
func (s *Service) appendByLog(tx *sqlstore.Tx, origin *auditv1.Origin, events []*auditv1.Event) error {
	for len(events) > 0 {
		kind, n := kindOf(origin, events[0]), 1
		for n < len(events) && kindOf(origin, events[n]) == kind {
			n++
		}
		if _, err := s.appendRow(tx, kind, origin, events[:n]); err != nil {
			return err
		}
		events = events[n:]
		tx.AfterCommit(func() {
			s.unsealedFiles.CompareAndSwap(false, origin.GetToFiles())
			nudge(s.unsealed)
		})
	}
	return nil
}

func (s *Service) appendRow(tx *sqlstore.Tx, kind string, origin *auditv1.Origin, events []*auditv1.Event) (*chain.Row, error) {
	before, err := head(tx)
	if err != nil {
		return nil, err
	}
	r := &chain.Row{Workspace: origin.GetWorkspace(), Log: kind, StoreTime: max(time.Now().UnixNano(), before.StoreTime+1), Terms: indexOf(origin, events)}
	name, limit := "", s.control
	if kind == sandboxLog {
		r.Log, name, limit = origin.GetSandboxUid(), origin.GetSandboxName(), s.sandbox
	}
	// No event is later than its row, so a search by time can skip the rows before.
	for stored, i := timestamppb.New(time.Unix(0, r.StoreTime)), len(events)-1; i >= 0; i-- {
		events[i].Origin, events[i].Record = nil, nil
		if at := cmp.Or(events[i].GetTime(), stored); at.AsTime().Before(stored.AsTime()) {
			continue
		}
		events[i].Time = stored
	}
	if err := r.Follow(before, origin, events); err != nil {
		return nil, err
	}
	r.Size = int64(len(r.Body) + len(r.Tags) + rowOverhead + len(r.Terms)/termBytes*termOverhead)
	r.Sign(s.key)
	if err := insertRow(tx, r); err != nil {
		return nil, err
	}
	var size int64
	err = tx.Row(`INSERT INTO logs (workspace, log, name, size, oldest_time) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (workspace, log) DO UPDATE SET size = logs.size + excluded.size RETURNING size`, r.Workspace, r.Log, name, r.Size, r.StoreTime).Scan(&size)
	if err == nil && size > limit.size {
		_, err = s.trim(tx, logID{r.Workspace, r.Log}, size-limit.size+limit.size/slackShare, 0)
	}
	tx.Notify(appended)
	tx.AfterCommit(func() {
		s.noteGrowth(r.Size)
		s.meters.count(events)
	})
	return r, err
}
