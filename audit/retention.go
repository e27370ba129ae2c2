package audit

import (
	"context"
	"time"

	"github.com/openshell/openshell/internal/sqlstore"
)

const (
	// A log is trimmed to 1/slackShare below its limit, and the total is checked after it has
	// grown by that share, so that neither happens on every append.
	slackShare = 64
	// sweepRows bounds one transaction of a sweep, which appends wait for.
	sweepRows = 256
	// sweepEvery is how late an event may be removed for its age.
	sweepEvery = 6 * time.Hour
)

// shrink frees excess bytes from the start of the log, but spares the batch that ends at newest.
func (id logID) shrink(tx *sqlstore.Tx, excess, newest int64) error {
	var until int64
	err := tx.Each(func(row sqlstore.Scanner) error {
		var size int64
		if err := row.Scan(&until, &size); err != nil {
			return err
		}
		if excess -= size; excess <= 0 {
			return sqlstore.ErrEnough
		}
		return nil
	}, `SELECT next_position, size FROM batches WHERE workspace = $1 AND sandbox_uid = $2 AND next_position < $3
		ORDER BY next_position`, id.workspace, id.sandbox, newest)
	if err != nil || until == 0 {
		return err
	}
	_, err = id.trim(tx, until)
	return err
}

// trim removes the events before a position, which must be the end of a batch, and records that it did.
func (id logID) trim(tx *sqlstore.Tx, until int64) (freed int64, err error) {
	const trimmed = ` FROM batches WHERE workspace = $1 AND sandbox_uid = $2 AND next_position <= $3`
	var newest int64
	if err := tx.Row(`SELECT SUM(size), MAX(store_time)`+trimmed, id.workspace, id.sandbox, until).Scan(&freed, &newest); err != nil {
		return 0, err
	}
	if err := tx.Exec(`DELETE`+trimmed, id.workspace, id.sandbox, until); err != nil {
		return 0, err
	}
	return freed, tx.Exec(`UPDATE logs SET first_position = $3, size = size - $4, trimmed_until = $5
		WHERE workspace = $1 AND sandbox_uid = $2`, id.workspace, id.sandbox, until, freed, newest)
}

func (s *Service) noteGrowth(size int64) {
	if s.unswept.Add(size) > s.config.MaxTotalBytes/slackShare {
		select {
		case s.sweepSoon <- struct{}{}:
		default:
		}
	}
}

func (s *Service) keepSweeping(ctx context.Context) {
	for {
		s.unswept.Store(0)
		if err := s.sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			s.config.Logger.Error("cannot trim old events", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.sweepSoon:
		case <-time.After(sweepEvery):
		}
	}
}

// sweep removes the oldest events of all logs until the limits on age and total size hold.
func (s *Service) sweep(ctx context.Context, now time.Time) error {
	var excess int64
	err := s.db.Read(ctx, func(tx *sqlstore.Tx) error {
		return tx.Row(`SELECT COALESCE(SUM(size), 0) - $1 FROM logs`, s.config.MaxTotalBytes).Scan(&excess)
	})
	expiry := now.Add(-s.config.MaxAge)
	for more := true; more && err == nil; {
		err = s.db.Write(ctx, func(tx *sqlstore.Tx) error {
			freed, err := trimOldest(tx, excess, expiry)
			excess, more = excess-freed, freed > 0
			return err
		})
	}
	if err != nil {
		return err
	}
	// An emptied log is remembered for as long again, to tell readers what became of it.
	return s.db.Write(ctx, func(tx *sqlstore.Tx) error {
		const forgotten = ` FROM logs WHERE append_time < $1 AND size = 0`
		before := expiry.Add(-s.config.MaxAge).UnixNano()
		err := tx.Exec(`DELETE FROM streams WHERE (workspace, sandbox_uid) IN (SELECT workspace, sandbox_uid`+forgotten+`)`, before)
		if err != nil {
			return err
		}
		return tx.Exec(`DELETE`+forgotten, before)
	})
}

func trimOldest(tx *sqlstore.Tx, excess int64, expiry time.Time) (freed int64, err error) {
	until := map[logID]int64{}
	err = tx.Each(func(row sqlstore.Scanner) error {
		var id logID
		var next, stored, size int64
		if err := row.Scan(&id.workspace, &id.sandbox, &next, &stored, &size); err != nil {
			return err
		}
		if excess <= 0 && stored >= expiry.UnixNano() {
			return sqlstore.ErrEnough
		}
		until[id], excess = max(until[id], next), excess-size
		return nil
	}, `SELECT workspace, sandbox_uid, next_position, store_time, size FROM batches ORDER BY store_time LIMIT $1`, sweepRows)
	if err != nil {
		return 0, err
	}
	for id, position := range until {
		size, err := id.trim(tx, position)
		if err != nil {
			return 0, err
		}
		freed += size
	}
	return freed, nil
}
