package audit

import (
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/audit/internal/chain"
	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	headColumns = `first_position, last_position, workspace, log, store_time, size, previous, hash, signature, tags, terms`
	selectRows  = `SELECT ` + headColumns + `, body FROM batches `
	// selectHeads leaves the bodies on disk.
	selectHeads = `SELECT ` + headColumns + `, NULL FROM batches `
	// cursorFormat is of fixed width, so that cursors compare as strings.
	cursorFormat = "v1.%016x"
)

var errDamaged = errors.New("the trail is damaged")

func scanRow(from sqlstore.Scanner) (*chain.Row, error) {
	r := &chain.Row{}
	return r, from.Scan(&r.First, &r.Last, &r.Workspace, &r.Log, &r.StoreTime, &r.Size, &r.Previous, &r.Hash, &r.Signature, &r.Tags, &r.Terms, &r.Body)
}

// oneRow returns the zero row if the query finds none.
func oneRow(tx *sqlstore.Tx, query string, args ...any) (*chain.Row, error) {
	r, err := scanRow(tx.Row(query, args...))
	return r, unlessAbsent(err)
}

func unlessAbsent(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}

func head(tx *sqlstore.Tx) (*chain.Row, error) {
	return oneRow(tx, selectHeads+`ORDER BY last_position DESC LIMIT 1`)
}

func insertRow(tx *sqlstore.Tx, r *chain.Row) error {
	notNull := func(column []byte) []byte {
		if column == nil {
			return []byte{}
		}
		return column
	}
	err := tx.Exec(`INSERT INTO batches (`+headColumns+`, body) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`,
		r.First, r.Last, r.Workspace, r.Log, r.StoreTime, r.Size, notNull(r.Previous), notNull(r.Hash), notNull(r.Signature), notNull(r.Tags), notNull(r.Terms), notNull(r.Body))
	if err != nil {
		return err
	}
	return tx.ExecAll(`INSERT INTO terms (term, last_position) VALUES ($1, $2) ON CONFLICT DO NOTHING`, termRows(r))
}

func deleteRow(tx *sqlstore.Tx, r *chain.Row) error {
	if err := tx.Exec(`DELETE FROM batches WHERE last_position = $1`, r.Last); err != nil {
		return err
	}
	return tx.ExecAll(`DELETE FROM terms WHERE term = $1 AND last_position = $2`, termRows(r))
}

// eventsOf decodes a row, and keeps the events after a position that pass the filter.
func eventsOf(r *chain.Row, after int64, keep func(*auditv1.Event) bool) (events []*auditv1.Event, err error) {
	var batch auditv1.StoredBatch
	err = proto.Unmarshal(r.Body, &batch)
	for i := 0; err == nil && i < len(batch.GetEvents()); i++ {
		if position, event := r.First+int64(i), new(auditv1.Event); position > after {
			err = proto.Unmarshal(batch.GetEvents()[i], event)
			if event.Origin = batch.GetOrigin(); keep(event) {
				event.Record = recordOf(r, position)
				events = append(events, event)
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w within records %d to %d; see `openshell audit verify`, and read on with --cursor "+cursorFormat, errDamaged, r.First, r.Last, r.Last)
	}
	return events, nil
}

func recordOf(r *chain.Row, position int64) *auditv1.Record {
	return &auditv1.Record{
		Position: position, Cursor: fmt.Sprintf(cursorFormat, position), StoreTime: timestamppb.New(time.Unix(0, r.StoreTime)),
		Uid: uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%x %d", r.Hash, position)).String(),
	}
}

func parseCursor(cursor string) (position int64, ok bool) {
	_, err := fmt.Sscanf(cursor, cursorFormat, &position)
	return position, err == nil && position >= 0 && fmt.Sprintf(cursorFormat, position) == cursor
}
