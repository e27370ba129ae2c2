package store

import (
	"io/fs"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/openshell/openshell/internal/sqlstore"
)

func TestDatabaseFromBeforeWorkspacesHasTheDefaultOne(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	names, err := fs.Glob(migrations, "migrations/0000[1-4]_*")
	check(err)
	earlier, path := fstest.MapFS{}, filepath.Join(t.TempDir(), "gateway.db")
	for _, name := range names {
		text, err := migrations.ReadFile(name)
		check(err)
		earlier[name] = &fstest.MapFile{Data: text}
	}
	old, err := sqlstore.Open(t.Context(), path, earlier)
	check(err)
	check(old.Write(t.Context(), func(tx *sqlstore.Tx) error { return tx.Exec(`INSERT INTO profiles VALUES ('default', 'api', 1, '')`) }))
	check(old.Close())

	db, err := Open(t.Context(), path)
	check(err)
	defer db.Close()
	var uids [2]string
	for i := range uids {
		check(db.Write(t.Context(), func(tx Tx) error {
			check(tx.CompleteDefaultWorkspace())
			found, err := tx.Workspace(DefaultWorkspace)
			check(err)
			uids[i] = found.UID
			_, _, profiles, err := tx.Contents(DefaultWorkspace)
			if profiles != 1 {
				t.Errorf("it holds %d profiles", profiles)
			}
			return err
		}))
	}
	if uids[0] == "" || uids[0] != uids[1] {
		t.Errorf("at two starts, its uid was %q", uids)
	}
}
