package audit

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// ReadEvents sends the events that the query asks for.
func (s *Service) ReadEvents(request *auditv1.ReadEventsRequest, stream grpc.ServerStreamingServer[auditv1.EventBatch]) error {
	ctx, follow := stream.Context(), request.GetQuery().GetFollow()
	changed, stop := s.db.Listen(appended)
	defer stop()
	r, end, err := s.startReading(ctx, request)
	if err != nil {
		return err
	}
	// A follower can then resume, though it has had no event yet.
	if follow {
		if err := stream.Send(&auditv1.EventBatch{Cursor: fmt.Sprintf(cursorFormat, r.position)}); err != nil {
			return err
		}
	}
	// A read that does not follow ends where the trail ended when it began, however fast that grows.
	for follow || r.position < end && r.from <= end {
		before := r.position
		events, atEnd, err := r.page(ctx)
		if err != nil {
			return storeFailure(ctx, err)
		}
		events = slices.DeleteFunc(events, func(event *auditv1.Event) bool { return !follow && event.GetRecord().GetPosition() > end })
		if err := send(stream, events, fmt.Sprintf(cursorFormat, before)); err != nil || atEnd && !follow {
			return err
		}
		if atEnd {
			select {
			case <-changed:
			case <-ctx.Done():
				return status.FromContextError(ctx.Err()).Err()
			}
		}
	}
	return nil
}

func send(stream grpc.ServerStreamingServer[auditv1.EventBatch], events []*auditv1.Event, cursor string) error {
	for len(events) > 0 {
		n := 0
		for size := 0; n < len(events) && size < pageBytes; n++ {
			size, cursor = size+proto.Size(events[n]), max(cursor, events[n].GetRecord().GetCursor())
		}
		if err := stream.Send(&auditv1.EventBatch{Events: events[:n], Cursor: cursor}); err != nil {
			return err
		}
		events = events[n:]
	}
	return nil
}

// startReading returns a reader at the query's start, and where the trail now ends.
func (s *Service) startReading(ctx context.Context, request *auditv1.ReadEventsRequest) (r *reader, end int64, err error) {
	query, sandbox := request.GetQuery(), request.GetSandbox()
	filter := query.GetFilter()
	if max(len(filter.GetClasses()), len(filter.GetVerdicts()), len(filter.GetHosts()), len(filter.GetActors()), len(filter.GetSources())) > maxChoices {
		return nil, 0, status.Errorf(codes.InvalidArgument, "a filter takes at most %d values of each kind; split the query", maxChoices)
	}
	if end, err = s.end(ctx); err != nil {
		return nil, 0, storeFailure(ctx, err)
	}
	if request.GetLatest() {
		last, err := newSearch(request.GetWorkspace(), sandbox, nil).last(ctx, s.db, 1, end)
		if err != nil {
			return nil, 0, storeFailure(ctx, err)
		} else if last == nil {
			return nil, 0, status.Errorf(codes.NotFound, "the trail has no event of a sandbox %.80q", sandbox)
		}
		sandbox = last.GetOrigin().GetSandboxUid()
	}
	r = &reader{search: newSearch(request.GetWorkspace(), sandbox, filter), db: s.db}
	if query.GetCursor() != "" {
		var ok bool
		if r.position, ok = parseCursor(query.GetCursor()); !ok {
			return nil, 0, status.Error(codes.InvalidArgument, "the cursor is malformed; pass one from an earlier event, unchanged")
		} else if r.position > end {
			return nil, 0, status.Error(codes.OutOfRange, "the cursor is beyond the end of this trail; read again without one")
		}
	} else if query.GetLast() > 0 {
		first, err := r.last(ctx, s.db, int(query.GetLast()), end)
		if r.position = max(first.GetRecord().GetPosition()-1, 0); err != nil {
			return nil, 0, storeFailure(ctx, err)
		}
	}
	return r, end, nil
}

func (s *Service) end(ctx context.Context) (position int64, err error) {
	err = s.db.Read(ctx, func(tx *sqlstore.Tx) error {
		return tx.Row(`SELECT COALESCE(MAX(last_position), 0) FROM batches`).Scan(&position)
	})
	return position, err
}
