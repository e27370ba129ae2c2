package sqlstore

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/openshell/openshell/internal/pgtest"
)

func openReplica(t *testing.T, url string) *DB {
	db, err := OpenPostgres(t.Context(), url, schema(3))
	if err != nil {
		t.Error(err)
		return nil
	}
	t.Cleanup(func() { db.Close() })
	return db
}

// listening returns once the process is sure to hear what is broadcast.
func listening(db *DB) *DB {
	connected, stop := db.Listen("anything")
	defer stop()
	db.Broadcast(slog.New(slog.DiscardHandler))
	<-connected
	return db
}

func TestPostgreSQL(t *testing.T) {
	server := pgtest.Start(t, "")
	t.Run("replicas migrate together and lose no update", func(t *testing.T) {
		url := pgtest.NewDatabase(t, server.URL)
		pgtest.Exec(t, url, `ALTER ROLE test SET default_transaction_isolation = 'repeatable read'`)
		var replicas sync.WaitGroup
		for range 6 {
			replicas.Go(func() {
				db := openReplica(t, url)
				for i := 0; db != nil && i < 10; i++ {
					if err := db.Write(t.Context(), func(tx *Tx) error { return tx.Exec(`INSERT INTO t1 SELECT COUNT(*) FROM t1`) }); err != nil {
						t.Error(err)
					}
				}
			})
		}
		replicas.Wait()
		var distinct int
		err := openReplica(t, url).Read(t.Context(), func(tx *Tx) error { return tx.Row(`SELECT COUNT(DISTINCT n) FROM t1`).Scan(&distinct) })
		if err != nil || distinct != 60 {
			t.Errorf("%d of 60 writes saw all earlier ones: %v", distinct, err)
		}
	})
	t.Run("another service's database is refused", func(t *testing.T) {
		url := pgtest.NewDatabase(t, server.URL)
		openReplica(t, url)
		_, err := OpenPostgres(t.Context(), url, fstest.MapFS{"migrations/00001_x.sql": {Data: []byte("-- +goose Up\nCREATE TABLE x (n BIGINT);")}})
		if err == nil || !strings.Contains(err.Error(), "a database each") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("a failure that is ignored does not pass for a commit", func(t *testing.T) {
		db := openReplica(t, pgtest.NewDatabase(t, server.URL))
		if err := db.Write(t.Context(), insert); err != nil {
			t.Fatal(err)
		}
		if err := db.Write(t.Context(), func(tx *Tx) error { _ = tx.Exec(`SELECT 1 / (n - 1) FROM t1`); return nil }); err == nil {
			t.Error("it passed")
		}
		if err := db.Write(t.Context(), func(tx *Tx) error { return tx.Exec(`SELECT $1::text`, "\x00") }); !errors.Is(err, ErrBadText) {
			t.Errorf("a NUL gave %v", err)
		}
	})
	t.Run("topics reach other replicas, however many", func(t *testing.T) {
		url := pgtest.NewDatabase(t, server.URL)
		sender, hearer := listening(openReplica(t, url)), listening(openReplica(t, url))
		topic := func(i int) string { return fmt.Sprintf("topic/%030d", i) }
		var waits []<-chan struct{}
		for i := range 1000 {
			changed, _ := hearer.Listen(topic(i))
			waits = append(waits, changed)
		}
		unmoved, _ := hearer.Listen("rolled back", "local")
		_ = sender.Write(t.Context(), func(tx *Tx) error { tx.Notify("rolled back"); return errClosed })
		if err := sender.Write(t.Context(), func(tx *Tx) error {
			tx.NotifyHere("local")
			for i := range waits {
				tx.Notify(topic(i))
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
		for _, changed := range waits {
			<-changed
		}
		if len(unmoved) > 0 {
			t.Error("a topic that was not broadcast was heard")
		}
	})
	t.Run("an outage is named, and is followed by a catch-up", func(t *testing.T) {
		url := pgtest.NewDatabase(t, server.URL)
		db := listening(openReplica(t, url))
		changed, _ := db.Listen("missed")
		server.Crash(func() {
			_, opening := OpenPostgres(t.Context(), url, schema(3))
			for _, err := range []error{opening, db.Write(t.Context(), insert), db.Read(t.Context(), insert)} {
				if !errors.Is(err, ErrUnavailable) {
					t.Errorf("got %v", err)
				}
			}
		})
		<-changed
		if err := db.Write(t.Context(), func(tx *Tx) error { server.Restart(); return insert(tx) }); !errors.Is(err, ErrUnavailable) {
			t.Errorf("a write that was cut off gave %v", err)
		}
		if err := db.Write(t.Context(), insert); err != nil || count(t, db) != 1 {
			t.Errorf("afterwards: %v, %d rows", err, count(t, db))
		}
	})
}
