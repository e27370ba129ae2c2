package sqlstore

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	channel = "openshell"
	// maxNoticeBytes is under PostgreSQL's limit of 8,000.
	maxNoticeBytes = 7900
	// quietTime is how long the listener hears nothing before it checks its connection, and then how long that may take.
	quietTime = 5 * time.Second
	// relistenDelay paces a listener whose server is away.
	relistenDelay = 250 * time.Millisecond
)

// broadcast carries topics between processes. A notice is lines: the sender, and then topics.
type broadcast struct {
	sender string
	stop   func()
	ended  chan struct{}
}

// Broadcast makes the topics of transactions reach every process that has called it on the same
// PostgreSQL database. Notices are lost while the connection is down, so each new one wakes every
// listener. It must come before any other use of db.
func (db *DB) Broadcast(logger *slog.Logger) {
	ctx, stop := context.WithCancel(context.Background())
	db.broadcast = &broadcast{sender: rand.Text(), stop: stop, ended: make(chan struct{})}
	go func() {
		defer close(db.broadcast.ended)
		for {
			if heard, err := db.hear(ctx); heard && ctx.Err() == nil {
				logger.Warn("lost the database's notices; will catch up when it is back", "error", err)
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(relistenDelay):
			}
		}
	}()
}

func (db *DB) hear(ctx context.Context) (heard bool, err error) {
	conn, err := pgx.ConnectConfig(ctx, db.server)
	if err != nil {
		return false, err
	}
	defer conn.Close(ctx)
	// Saying it again is harmless, and shows that the server is still there.
	listen := func() error {
		ctx, cancel := context.WithTimeout(ctx, quietTime)
		defer cancel()
		_, err := conn.Exec(ctx, `LISTEN `+channel)
		return err
	}
	if err := listen(); err != nil {
		return false, err
	}
	db.Notify(Everything)
	for {
		waiting, cancel := context.WithTimeout(ctx, quietTime)
		notice, err := conn.WaitForNotification(waiting)
		cancel()
		if err != nil {
			if err := listen(); err != nil {
				return true, err
			}
		} else if lines := strings.Split(notice.Payload, "\n"); lines[0] != db.broadcast.sender {
			db.Notify(lines[1:]...)
		}
	}
}

// send has PostgreSQL deliver the transaction's topics if it commits.
func (b *broadcast) send(tx *Tx) error {
	slices.Sort(tx.topics)
	tx.topics = slices.Compact(tx.topics)
	for rest := tx.topics; len(rest) > 0; {
		notice := []byte(b.sender)
		for ; len(rest) > 0 && (len(notice) == len(b.sender) || len(notice)+len(rest[0]) < maxNoticeBytes); rest = rest[1:] {
			notice = append(append(notice, '\n'), rest[0]...)
		}
		if err := tx.Exec(`SELECT pg_notify($1, $2)`, channel, string(notice)); err != nil {
			return err
		}
	}
	return nil
}
