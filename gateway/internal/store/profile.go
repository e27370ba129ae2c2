package store

import "github.com/openshell/openshell/internal/sqlstore"

// Profile is a stored profile file. Its workspace is [AllWorkspaces] if it is global.
type Profile struct {
	Workspace, ID string
	Version       int64
	Document      string
}

// Profiles returns those that a workspace sees, by id; one of its own hides a global one.
// An id, if it is not empty, picks just that one.
func (tx Tx) Profiles(workspace, id string) (profiles []Profile, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		var p Profile
		err := row.Scan(&p.Workspace, &p.ID, &p.Version, &p.Document)
		if n := len(profiles); n == 0 || profiles[n-1].ID != p.ID {
			profiles = append(profiles, p)
		}
		return err
	}, `SELECT workspace, id, version, document FROM profiles WHERE workspace IN ($1, $2) AND $3 IN (id, '')
		ORDER BY id, CASE workspace WHEN $1 THEN 0 ELSE 1 END`, workspace, AllWorkspaces, id)
	return profiles, err
}

// Profile returns the one of that id that a workspace sees, or nil.
func (tx Tx) Profile(workspace, id string) (*Profile, error) {
	profiles, err := tx.Profiles(workspace, id)
	if err != nil || id == "" || len(profiles) == 0 {
		return nil, err
	}
	return &profiles[0], nil
}

// CountProfiles counts a workspace's own.
func (tx Tx) CountProfiles(workspace string) (count int, err error) {
	err = tx.sql.Row(`SELECT COUNT(*) FROM profiles WHERE workspace = $1`, workspace).Scan(&count)
	return count, err
}

// PutProfile stores a new or changed profile.
func (tx Tx) PutProfile(p Profile) error {
	return tx.sql.Exec(`INSERT INTO profiles (workspace, id, version, document) VALUES ($1, $2, $3, $4)
		ON CONFLICT (workspace, id) DO UPDATE SET version = excluded.version, document = excluded.document`, p.Workspace, p.ID, p.Version, p.Document)
}

// DeleteProfile removes a profile.
func (tx Tx) DeleteProfile(p Profile) error {
	return tx.sql.Exec(`DELETE FROM profiles WHERE workspace = $1 AND id = $2`, p.Workspace, p.ID)
}
