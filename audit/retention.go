package audit

import (
	"context"
	"time"

	"github.com/openshell/openshell/audit/internal/chain"
	"github.com/openshell/openshell/internal/sqlstore"
)

const (
	// A log is trimmed to 1/slackShare below its limit, and the total is checked after it has
	// grown by that share, so that neither happens on every append.
	slackShare = 64
	// trimRows bounds the rows that one transaction trims, since appends wait for it, and the logs that one pass looks at.
	trimRows = 256
	// sweepEvery is how late an event may be removed for its age.
	sweepEvery = time.Hour

	ofSandbox = `log NOT IN ('` + controlLog + `', '` + loginLog + `', '` + refusalLog + `', '` + checkpointLog + `')`
)

type logID struct{ workspace, log string }

// trim removes a log's oldest rows, until it has freed excess bytes and none is older than expiry.
func (s *Service) trim(tx *sqlstore.Tx, id logID, excess, expiry int64) (freed int64, err error) {
	// The log's own count is not signed, and must not be enough to have events removed.
	var counted, size int64
	err = tx.Row(`SELECT (SELECT COALESCE(SUM(size), 0) FROM logs WHERE workspace = $1 AND log = $2),
		(SELECT COALESCE(SUM(size), 0) FROM batches WHERE workspace = $1 AND log = $2)`, id.workspace, id.log).Scan(&counted, &size)
	if err == nil && counted != size {
		excess, err = 0, tx.Exec(`UPDATE logs SET size = $3 WHERE workspace = $1 AND log = $2`, id.workspace, id.log, size)
	}
	if err != nil {
		return 0, err
	}
	for rows := 0; ; rows++ {
		r, err := oneRow(tx, selectHeads+`WHERE workspace = $1 AND log = $2 ORDER BY last_position LIMIT 1`, id.workspace, id.log)
		switch {
		case err != nil:
			return 0, err
		case r.Last == 0:
			return freed, tx.Exec(`UPDATE logs SET size = 0 WHERE workspace = $1 AND log = $2`, id.workspace, id.log)
		case rows == trimRows || freed >= excess && r.StoreTime >= expiry:
			return freed, tx.Exec(`UPDATE logs SET oldest_time = $3 WHERE workspace = $1 AND log = $2`, id.workspace, id.log, r.StoreTime)
		}
		if err := s.replace(tx, r); err != nil {
			return 0, err
		}
		freed += r.Size
		err = tx.Exec(`UPDATE logs SET size = size - $3, trimmed = trimmed + $4, trimmed_position = $5, trimmed_time = $6 WHERE workspace = $1 AND log = $2`,
			id.workspace, id.log, r.Size, r.Last-r.First+1, r.Last, r.StoreTime)
		if err != nil {
			return 0, err
		}
	}
}

// replace puts a stand-in in a row's place, joined with any on either side.
func (s *Service) replace(tx *sqlstore.Tx, r *chain.Row) error {
	if err := deleteRow(tx, r); err != nil {
		return err
	}
	standIn := r.StandIn()
	// Signing it would hide that the row was tampered with.
	if !r.IsSigned(s.key) {
		return insertRow(tx, standIn)
	}
	for _, query := range []string{
		selectHeads + `WHERE last_position < $1 ORDER BY last_position DESC LIMIT 1`,
		selectHeads + `WHERE last_position > $1 ORDER BY last_position LIMIT 1`,
	} {
		next, err := oneRow(tx, query, r.Last)
		switch {
		case err != nil:
			return err
		case !next.IsTrimmed() || !next.IsSigned(s.key):
			continue
		case next.Leads(standIn):
			standIn.First, standIn.Previous = next.First, next.Previous
		case standIn.Leads(next):
			standIn.Last, standIn.Hash, standIn.StoreTime = next.Last, next.Hash, next.StoreTime
		default:
			continue
		}
		if err := deleteRow(tx, next); err != nil {
			return err
		}
	}
	standIn.Sign(s.key)
	return insertRow(tx, standIn)
}

func (s *Service) noteGrowth(size int64) {
	if s.unswept.Add(size) > s.totalSize/slackShare {
		nudge(s.sweepSoon)
	}
}

func (s *Service) keepSweeping(ctx context.Context) {
	for {
		s.unswept.Store(0)
		if err := s.sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			s.logger.Error("cannot trim old events", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.sweepSoon:
		case <-time.After(sweepEvery):
		}
	}
}

// A cut is what one log is to lose.
type cut struct {
	logID
	excess, expiry int64
}

// sweep trims until every limit holds.
func (s *Service) sweep(ctx context.Context, now time.Time) error {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	for _, plan := range []func(*sqlstore.Tx, time.Time) ([]cut, error){s.planOwnLimits, s.planTotal} {
		for more := true; more; {
			var cuts []cut
			err := s.db.Read(ctx, func(tx *sqlstore.Tx) (err error) {
				cuts, err = plan(tx, now)
				return err
			})
			for i := 0; err == nil && i < len(cuts); i++ {
				err = s.write(ctx, func(tx *sqlstore.Tx) error {
					_, err := s.trim(tx, cuts[i].logID, cuts[i].excess, cuts[i].expiry)
					return err
				})
			}
			if more = len(cuts) > 0; err != nil {
				return err
			}
		}
	}
	// An emptied log is remembered for as long as the sandbox's other events, to tell readers what became of it.
	return s.write(ctx, func(tx *sqlstore.Tx) error {
		forgotten := now.Add(-max(s.control.age, s.sandbox.age)).UnixNano()
		if err := tx.Exec(`DELETE FROM streams WHERE ended AND append_time < $1`, forgotten); err != nil {
			return err
		}
		return tx.Exec(`DELETE FROM logs WHERE size = 0 AND trimmed_time < $1`, forgotten)
	})
}

func (s *Service) planOwnLimits(tx *sqlstore.Tx, now time.Time) (cuts []cut, err error) {
	for isSandbox, limit := range map[bool]limit{true: s.sandbox, false: s.control} {
		expiry := now.Add(-limit.age).UnixNano()
		err = tx.Each(func(row sqlstore.Scanner) error {
			c := cut{expiry: expiry}
			err := row.Scan(&c.workspace, &c.log, &c.excess)
			c.excess -= limit.size
			cuts = append(cuts, c)
			return err
		}, `SELECT workspace, log, size FROM logs WHERE (`+ofSandbox+`) = $1 AND size > 0 AND (oldest_time < $2 OR size > $3) LIMIT $4`,
			isSandbox, expiry, limit.size, trimRows)
		if err != nil {
			return nil, err
		}
	}
	return cuts, nil
}

// planTotal takes from the largest logs, so that a flood pays for itself.
func (s *Service) planTotal(tx *sqlstore.Tx, _ time.Time) (cuts []cut, err error) {
	var excess, largest int64
	if err := tx.Row(`SELECT COALESCE(SUM(size), 0), COALESCE(MAX(size), 0) FROM logs WHERE `+ofSandbox).Scan(&excess, &largest); err != nil {
		return nil, err
	}
	level := largest - largest/8 - 1
	excess -= s.totalSize
	err = tx.Each(func(row sqlstore.Scanner) error {
		var c cut
		if err := row.Scan(&c.workspace, &c.log, &c.excess); err != nil {
			return err
		} else if excess <= 0 {
			return sqlstore.ErrEnough
		}
		c.excess = min(c.excess-level, excess)
		cuts, excess = append(cuts, c), excess-c.excess
		return nil
	}, `SELECT workspace, log, size FROM logs WHERE `+ofSandbox+` AND size > $1 ORDER BY size DESC, oldest_time LIMIT $2`, level, trimRows)
	return cuts, err
}
