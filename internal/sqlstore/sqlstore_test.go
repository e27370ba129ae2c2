package sqlstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func schema(versions int) fs.FS {
	files := fstest.MapFS{}
	for v := 1; v <= versions; v++ {
		files[fmt.Sprintf("migrations/%05d_t.sql", v)] = &fstest.MapFile{Data: fmt.Appendf(nil, "-- +goose Up\nCREATE TABLE t%d (n BIGINT);", v)}
	}
	return files
}

func open(t *testing.T, file string, versions int) *DB {
	t.Helper()
	db, err := Open(t.Context(), file, schema(versions))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

func count(t *testing.T, db *DB) (n int) {
	t.Helper()
	if err := db.Read(t.Context(), func(tx *Tx) error { return tx.Row(`SELECT COUNT(*) FROM t1`).Scan(&n) }); err != nil {
		t.Fatal(err)
	}
	return n
}

func insert(tx *Tx) error { return tx.Exec(`INSERT INTO t1 VALUES ($1)`, 1) }

func TestFilesArePrivateAndMigrationKeepsRows(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "odd ?#% name")
	db := open(t, file, 1)
	if err := db.WriteSynced(t.Context(), insert); err != nil {
		t.Fatal(err)
	}
	entries, _ := os.ReadDir(dir)
	if len(entries) != 3 {
		t.Errorf("got %v, want the database, its log and the log's index", entries)
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s: %v, %v", entry.Name(), info.Mode(), err)
		}
	}
	db.Close()
	db = open(t, file, 2)
	if err := db.Write(t.Context(), func(tx *Tx) error { return tx.Exec(`DELETE FROM t2`) }); err != nil || count(t, db) != 1 {
		t.Errorf("after migrating: %v, %d rows", err, count(t, db))
	}
}

func TestNewerOrDamagedDatabaseIsRefusedUntouched(t *testing.T) {
	newer, damaged := filepath.Join(t.TempDir(), "db"), filepath.Join(t.TempDir(), "db")
	open(t, newer, 2).Close()
	if err := os.WriteFile(damaged, bytes.Repeat([]byte("junk"), 1000), 0o600); err != nil {
		t.Fatal(err)
	}
	for file, remedy := range map[string]string{newer: "upgrade", damaged: "backup"} {
		before, _ := os.ReadFile(file)
		_, err := Open(t.Context(), file, schema(1))
		if after, _ := os.ReadFile(file); err == nil || !strings.Contains(err.Error(), remedy) || !bytes.Equal(before, after) {
			t.Errorf("got %v; unchanged: %v", err, bytes.Equal(before, after))
		}
	}
}

func TestConnectionOutlivesFailuresAndUnfinishedQueries(t *testing.T) {
	db := open(t, filepath.Join(t.TempDir(), "db"), 1)
	for rows := 1; rows <= 3; rows++ {
		if db.Write(t.Context(), func(tx *Tx) error { return errors.Join(insert(tx), tx.Row(`SELECT nothing`).Scan()) }) == nil {
			t.Error("a bad query passed")
		}
		if err := db.Write(t.Context(), insert); err != nil || count(t, db) != rows {
			t.Fatalf("%v; a reader sees %d rows of %d", err, count(t, db), rows)
		}
		if err := db.Read(t.Context(), func(tx *Tx) error {
			return tx.Each(func(Scanner) error { return ErrEnough }, `SELECT n FROM t1`)
		}); err != nil {
			t.Error(err)
		}
	}
}

func TestOnlyACommitIsSeenAndAnnounced(t *testing.T) {
	db := open(t, filepath.Join(t.TempDir(), "db"), 1)
	changed, stop := db.Listen("topic")
	defer stop()
	for wanted, outcome := range []error{io.ErrUnexpectedEOF, nil} {
		after := 0
		err := db.Write(t.Context(), func(tx *Tx) error {
			tx.Notify("topic")
			tx.AfterCommit(func() { after++ })
			if err := insert(tx); err != nil || count(t, db) != 0 {
				t.Errorf("a reader saw an open transaction, or: %v", err)
			}
			return outcome
		})
		if !errors.Is(err, outcome) || count(t, db) != wanted || len(changed) != wanted || after != wanted {
			t.Errorf("%v: %d rows, %d notices, %d actions", err, count(t, db), len(changed), after)
		}
	}
	if db.Read(t.Context(), insert) == nil {
		t.Error("a read transaction wrote")
	}
}
