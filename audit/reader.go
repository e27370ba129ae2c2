package audit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/audit/internal/chain"
	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// pageBytes bounds what one read transaction takes in, beyond its first batch.
	pageBytes = 512 << 10
	// stepCost is what a look at the index counts for in a page.
	stepCost = 1 << 10
)

// A direction is the query for a term's nearest batch.
type direction struct {
	nearest string
	step    int64
}

var (
	forward  = direction{`SELECT last_position FROM terms WHERE term = $1 AND last_position >= $2 ORDER BY last_position LIMIT 1`, +1}
	backward = direction{`SELECT last_position FROM terms WHERE term = $1 AND last_position <= $2 ORDER BY last_position DESC LIMIT 1`, -1}
)

// seek moves on to the first batch that every condition may hold in, skipping whatever any one of them rules out.
// It returns zero if there is none. Unless the conditions agreed on that batch, it must be asked again from there.
func (s *search) seek(tx *sqlstore.Tx, from int64, way direction) (at int64, agreed bool, err error) {
	at, agreed = from, true
	for i, anyOf := range s.conditions {
		var nearest int64
		for _, t := range anyOf {
			var found int64
			if err := unlessAbsent(tx.Row(way.nearest, t.hash(), at).Scan(&found)); err != nil {
				return 0, false, err
			}
			if found != 0 && (nearest == 0 || (nearest-found)*way.step > 0) {
				nearest = found
			}
		}
		if nearest == 0 {
			return 0, false, nil
		}
		at, agreed = nearest, agreed && (i == 0 || nearest == at)
	}
	return at, agreed, nil
}

// scan gives visit one batch after another while it returns true, up to a page. It returns where to go on, or zero at the end.
func (s *search) scan(tx *sqlstore.Tx, from int64, way direction, visit func(*chain.Row) (bool, error)) (next int64, err error) {
	for size, more := 0, true; more && size < pageBytes && from != 0; size += stepCost {
		var agreed bool
		if from, agreed, err = s.seek(tx, from, way); err != nil {
			return 0, err
		} else if !agreed {
			continue
		}
		r, err := oneRow(tx, selectRows+`WHERE last_position = $1`, from)
		if err == nil && !r.IsTrimmed() {
			more, err = visit(r)
		}
		if from, size = from+way.step, size+len(r.Body); err != nil {
			return 0, err
		}
	}
	return from, nil
}

// last returns the nth matching event from the end, or nil if there are fewer.
func (s *search) last(ctx context.Context, db *sqlstore.DB, n int, end int64) (found *auditv1.Event, err error) {
	for from := end; from != 0 && found == nil && err == nil; {
		err = db.Read(ctx, func(tx *sqlstore.Tx) (err error) {
			tooOld := false
			from, err = s.scan(tx, from, backward, func(r *chain.Row) (bool, error) {
				events, err := eventsOf(r, 0, s.matches)
				if n -= len(events); n <= 0 {
					found = events[-n]
				}
				tooOld = r.StoreTime < s.since()
				return found == nil && !tooOld, err
			})
			if tooOld {
				from = 0
			}
			return err
		})
	}
	return found, err
}

func (s *search) since() int64 {
	if since := s.filter.GetSince(); since != nil && since.GetSeconds() > 0 {
		return time.Unix(min(since.GetSeconds(), 1<<33), int64(since.GetNanos())).UnixNano()
	}
	return 0
}

// A reader walks the trail. It holds no transaction between pages, so it delays nobody.
type reader struct {
	*search
	db *sqlstore.DB
	// position is that of the last event that has been dealt with. No batch that ends before from is of interest.
	position, from int64
	// warned is how far the reader has been told of trimmed events.
	warned int64
	// quiet leaves those notices out.
	quiet bool
}

// page returns the next events, and whether it has reached the end of the trail.
func (r *reader) page(ctx context.Context) (page []*auditv1.Event, atEnd bool, err error) {
	next := *r
	err = r.db.Read(ctx, func(tx *sqlstore.Tx) error {
		notice, err := next.trimNotice(tx)
		if page = notice; err != nil {
			return err
		}
		if next.from == 0 {
			err := tx.Row(`SELECT last_position FROM batches WHERE store_time >= $1 ORDER BY store_time LIMIT 1`, r.since()).Scan(&next.from)
			if err = unlessAbsent(err); err != nil {
				return err
			}
		}
		if next.from != 0 {
			next.from, err = r.scan(tx, max(next.from, r.position+1), forward, func(row *chain.Row) (bool, error) {
				events, err := eventsOf(row, r.position, r.matches)
				// What comes before the damage is delivered first.
				if err != nil && next.position != r.position {
					return false, sqlstore.ErrEnough
				}
				page, next.position = append(page, events...), row.Last
				return true, err
			})
		}
		if errors.Is(err, sqlstore.ErrEnough) {
			next.from = next.position + 1
			return nil
		}
		if atEnd = next.from == 0; err == nil && atEnd {
			var last *chain.Row
			last, err = head(tx)
			next.position, next.from = last.Last, last.Last+1
		}
		return err
	})
	if errors.Is(err, errDamaged) {
		// Whoever goes on, goes on after it.
		r.position, r.from = next.position, next.position+1
	} else if err == nil {
		*r = next
	}
	return page, atEnd, err
}

// trimNotice stands in for the trimmed events that the reader has yet to pass. They may have been of any
// source or verdict, so it passes a filter on those.
func (r *reader) trimNotice(tx *sqlstore.Tx) ([]*auditv1.Event, error) {
	if r.quiet || r.filter.GetLevel() == auditv1.Level_LEVEL_ERROR {
		return nil, nil
	}
	var count, position, at int64
	after := max(r.position, r.warned)
	err := tx.Row(`SELECT COALESCE(SUM(trimmed), 0), COALESCE(MAX(trimmed_position), 0), COALESCE(MAX(trimmed_time), 0) FROM logs
		WHERE trimmed_position > $1 AND trimmed_time >= $2 AND $3 IN ('', workspace) AND $4 IN ('', log, name)`,
		after, r.since(), r.workspace, r.sandbox).Scan(&count, &position, &at)
	if err != nil || count == 0 {
		return nil, err
	}
	which := fmt.Sprintf("some events between records %d and %d", after+1, position)
	if r.warned = position; after == 0 {
		which = fmt.Sprintf("%d older events", count)
	}
	return []*auditv1.Event{notice(time.Unix(0, at), which+" were trimmed to keep the log within its limits of size and age")}, nil
}

// notice makes a warning for a reader, which is not part of the trail.
func notice(at time.Time, message string) *auditv1.Event {
	return &auditv1.Event{
		Time: timestamppb.New(at), Severity: auditv1.Severity_SEVERITY_LOW, Message: message, Origin: &auditv1.Origin{Source: auditv1.Source_SOURCE_GATEWAY},
		Detail: &auditv1.Event_Diagnostic{Diagnostic: &auditv1.Diagnostic{Level: auditv1.Level_LEVEL_WARN, Target: "audit"}},
	}
}
