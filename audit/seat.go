package audit

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/openshell/openshell/internal/sqlstore"
)

const (
	// seatLock is arbitrary. With the schema, it names the advisory lock of the one writer.
	seatLock = 1634034036
	// seatPoll is how often the writer checks that it still is, and the others whether there is one.
	seatPoll = 250 * time.Millisecond
	// seatSilence is how long a writer that is frozen or cut off keeps the lock.
	seatSilence = 10 * time.Second
)

var (
	errStandingBy = errors.New("this audit service is standing by, since another writes the trail")
	errOtherKey   = errors.New("the audit service that writes this trail signs with another key; give every instance the same --key-file")
	errSeatLost   = errors.New("this audit service is no longer the trail's writer")
)

// seat is the right to write a trail in PostgreSQL. It is a pair of locks of one database session, and ends with that.
type seat struct {
	conn *pgx.Conn
	// proof is a lock that no other session would take, so whoever finds it taken knows that this session lives.
	proof int64
}

func approachSeat(ctx context.Context, url string, key ed25519.PrivateKey) (*seat, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, errBadURL
	}
	// Every user of the server can read this name, which tells a standby whether it has the writer's key.
	config.RuntimeParams["application_name"] = fmt.Sprintf("openshell-audit %.16x", key.Public())
	ctx, cancel := context.WithTimeout(ctx, seatSilence)
	defer cancel()
	s := &seat{proof: rand.Int64()}
	if s.conn, err = pgx.ConnectConfig(ctx, config); err != nil {
		return nil, fmt.Errorf("open the PostgreSQL database %s: %w; check that it runs, and the URL", config.Database, err)
	}
	// A server before version 14 lacks the setting, and waits for TCP to give up instead.
	_, _ = s.conn.Exec(ctx, fmt.Sprintf(`SET idle_session_timeout = %d`, seatSilence.Milliseconds()))
	if _, err := s.conn.Exec(ctx, `SELECT pg_advisory_lock($1)`, s.proof); err != nil {
		s.leave()
		return nil, err
	}
	return s, nil
}

// The driver's own error would quote the URL, which may hold a password.
var errBadURL = errors.New("the database's URL is not valid, or a file that it names is missing; write postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=verify-full")

func (s *seat) take(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, seatSilence)
	defer cancel()
	var taken, otherKey bool
	err := s.conn.QueryRow(ctx, `SELECT pg_try_advisory_lock($1::int, schema), EXISTS (
			SELECT FROM pg_locks l JOIN pg_stat_activity a USING (pid)
			WHERE l.locktype = 'advisory' AND l.classid = $1::int::oid AND l.objid = schema::oid AND l.objsubid = 2
			AND a.datname = current_database() AND a.application_name <> current_setting('application_name'))
		FROM (SELECT hashtext(COALESCE(current_schema(), '')) & 2147483647 AS schema) AS trail`, seatLock).Scan(&taken, &otherKey)
	switch {
	case err != nil, taken:
		return err
	case otherKey:
		return errOtherKey
	}
	return errStandingBy
}

// keep returns once the seat is lost, or ctx has ended.
func (s *seat) keep(ctx context.Context) error {
	for pause(ctx, seatPoll) {
		// A ping that is cancelled would end the session before the last checkpoint is written.
		ping, cancel := context.WithTimeout(context.WithoutCancel(ctx), seatSilence/2)
		err := s.conn.Ping(ping)
		if cancel(); err != nil {
			return fmt.Errorf("%w: %w", errSeatLost, err)
		}
	}
	return ctx.Err()
}

func (s *seat) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.conn.Close(ctx) // the locks end with the connection, however it ends
}

// guard makes a transaction fail unless the seat is still held. Transactions take turns,
// so one that passes has ended before the next writer's first begins.
func (s *seat) guard(fn func(*sqlstore.Tx) error) func(*sqlstore.Tx) error {
	if s == nil {
		return fn
	}
	return func(tx *sqlstore.Tx) error {
		var free bool
		if err := tx.Row(`SELECT pg_try_advisory_xact_lock_shared($1)`, s.proof).Scan(&free); err != nil {
			return err
		}
		if free {
			return errSeatLost
		}
		return fn(tx)
	}
}

func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}
