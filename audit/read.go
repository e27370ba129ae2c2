package audit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// pageBytes bounds what one read transaction takes in, beyond its first batch, and what
	// one message to the reader holds, beyond its first event.
	pageBytes = 512 << 10
	// cursorFormat is of fixed width, so that cursors compare as strings.
	cursorFormat = "v1.%016x"
)

// entry is an event and its position in the log.
type entry struct {
	position int64
	event    *auditv1.Event
}

// reader walks one log. It holds no transaction while it waits for its client.
type reader struct {
	db     *sqlstore.DB
	id     logID
	filter *auditv1.Filter
}

// ReadEvents sends the events that the query asks for.
func (s *Service) ReadEvents(request *auditv1.ReadEventsRequest, stream grpc.ServerStreamingServer[auditv1.EventBatch]) error {
	if request.GetWorkspace() == "" {
		return status.Error(codes.InvalidArgument, "name the workspace whose events to read")
	}
	ctx, query := stream.Context(), request.GetQuery()
	r := reader{s.db, logID{request.GetWorkspace(), request.GetSandboxUid()}, query.GetFilter()}
	changed, stop := s.db.Listen(r.id.topic())
	defer stop()
	position, end, err := r.span(ctx, query)
	if err != nil {
		return err
	}
	// A read that does not follow ends where the log ended when it began, however fast that grows.
	for query.GetFollow() || position < end {
		entries, next, err := r.after(ctx, position)
		if err != nil {
			return storeFailure(ctx, err)
		}
		if !query.GetFollow() {
			entries = slices.DeleteFunc(entries, func(e entry) bool { return e.position >= end })
		}
		if err := send(stream, entries); err != nil {
			return err
		}
		if next != position {
			position = next
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
	return nil
}

func send(stream grpc.ServerStreamingServer[auditv1.EventBatch], entries []entry) error {
	batch, size := &auditv1.EventBatch{}, 0
	for i, e := range entries {
		batch.Events, size = append(batch.Events, e.event), size+proto.Size(e.event)
		if size >= pageBytes || i == len(entries)-1 {
			batch.Cursor = fmt.Sprintf(cursorFormat, e.position+1)
			if err := stream.Send(batch); err != nil {
				return err
			}
			batch, size = &auditv1.EventBatch{}, 0
		}
	}
	return nil
}

func parseCursor(cursor string) (position int64, ok bool) {
	_, err := fmt.Sscanf(cursor, cursorFormat, &position)
	return position, err == nil && position >= 0 && fmt.Sprintf(cursorFormat, position) == cursor
}

// span returns where the query starts and where the log now ends.
func (r reader) span(ctx context.Context, query *auditv1.Query) (start, end int64, err error) {
	err = r.db.Read(ctx, func(tx *sqlstore.Tx) error {
		log, err := r.id.state(tx)
		end = log.next
		return err
	})
	if err == nil && query.GetCursor() == "" && query.GetLast() > 0 {
		start, err = r.startOfLast(ctx, int(query.GetLast()), end)
	}
	if err != nil {
		return 0, 0, storeFailure(ctx, err)
	}
	if query.GetCursor() == "" {
		return start, end, nil
	}
	start, ok := parseCursor(query.GetCursor())
	if !ok {
		return 0, 0, status.Error(codes.InvalidArgument, "the cursor is malformed; pass one from an earlier batch, unchanged")
	}
	if start > end {
		return 0, 0, status.Error(codes.OutOfRange, "the cursor is not from this log; read again without one")
	}
	return start, end, nil
}

// startOfLast returns the position of the nth matching event before end, or 0 if there are fewer.
func (r reader) startOfLast(ctx context.Context, n int, end int64) (start int64, err error) {
	for more := true; more && n > 0 && err == nil; {
		err = r.db.Read(ctx, func(tx *sqlstore.Tx) error {
			var err error
			more, err = r.scan(tx, `next_position <= $4 ORDER BY next_position DESC`, end, func(entries []entry) bool {
				for _, e := range slices.Backward(entries) {
					if end = e.position; matches(r.filter, e.event) {
						if n--; n == 0 {
							start = e.position
							return false
						}
					}
				}
				return true
			})
			return err
		})
	}
	return start, err
}

// after returns a page of matching events from position on, and where the next page starts.
func (r reader) after(ctx context.Context, position int64) (page []entry, next int64, err error) {
	err = r.db.Read(ctx, func(tx *sqlstore.Tx) error {
		log, err := r.id.state(tx)
		if err != nil {
			return err
		}
		if position > log.next {
			position = 0 // the log expired altogether and has begun again
		}
		if position < log.first {
			page = r.trimNotice(log, position)
		}
		more, err := r.scan(tx, `next_position > $4 ORDER BY next_position`, position, func(entries []entry) bool {
			for _, e := range entries {
				if next = e.position + 1; e.position >= position && matches(r.filter, e.event) {
					page = append(page, e)
				}
			}
			return true
		})
		if !more {
			next = log.next
		}
		return err
	})
	return page, next, err
}

// trimNotice stands in for the trimmed events from position on. They may have been of any
// source or verdict, so it passes a filter on those.
func (r reader) trimNotice(log logState, position int64) []entry {
	notice := &auditv1.Event{
		Time:     timestamppb.New(time.Unix(0, log.trimmedUntil)),
		Severity: auditv1.Severity_SEVERITY_LOW,
		Message:  fmt.Sprintf("%d older events were trimmed to keep the log within its limits of size and age", log.first-position),
		Origin:   &auditv1.Origin{Workspace: r.id.workspace, SandboxUid: r.id.sandbox, Source: auditv1.Source_SOURCE_GATEWAY},
		Detail:   &auditv1.Event_Diagnostic{Diagnostic: &auditv1.Diagnostic{Level: auditv1.Level_LEVEL_WARN, Target: "audit"}},
	}
	if !matches(&auditv1.Filter{Since: r.filter.GetSince(), Level: r.filter.GetLevel()}, notice) {
		return nil
	}
	return []entry{{log.first - 1, notice}}
}

// scan gives visit one batch after another while it returns true, up to a page. It reports whether it stopped early.
func (r reader) scan(tx *sqlstore.Tx, order string, position int64, visit func([]entry) bool) (more bool, err error) {
	leastDenials, size := 0, 0
	if r.filter.GetDeniedOnly() {
		leastDenials = 1
	}
	err = tx.Each(func(row sqlstore.Scanner) error {
		var next int64
		var body []byte
		if err := row.Scan(&next, &body); err != nil {
			return err
		}
		var batch auditv1.AppendEventsRequest
		if err := proto.Unmarshal(body, &batch); err != nil {
			return err
		}
		entries := make([]entry, len(batch.GetEvents()))
		for i, event := range batch.GetEvents() {
			event.Origin = batch.GetOrigin()
			entries[i] = entry{next - int64(len(entries)-i), event}
		}
		size += len(body) + rowOverhead
		if more = !visit(entries) || size >= pageBytes; more {
			return sqlstore.ErrEnough
		}
		return nil
	}, `SELECT next_position, body FROM batches WHERE workspace = $1 AND sandbox_uid = $2 AND denials >= $3 AND `+order,
		r.id.workspace, r.id.sandbox, leastDenials, position)
	return more, err
}
