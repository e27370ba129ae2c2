package store

import "github.com/openshell/openshell/internal/sqlstore"

// Claim gives a replica sandboxes that nobody reconciles. Should it have been removed, they are left for the others.
func (tx Tx) Claim(replica string, uids ...string) (err error) {
	for i := 0; err == nil && i < len(uids); i++ {
		err = tx.sql.Exec(`INSERT INTO claims (uid, replica) SELECT $1, id FROM replicas WHERE id = $2`, uids[i], replica)
	}
	return err
}

// HasClaim reports whether it is this replica that reconciles a sandbox.
func (tx Tx) HasClaim(uid, replica string) (held bool, err error) {
	err = tx.sql.Row(`SELECT EXISTS (SELECT 1 FROM claims WHERE uid = $1 AND replica = $2)`, uid, replica).Scan(&held)
	return held, err
}

// Claimed lists the uids of a replica's sandboxes.
func (tx Tx) Claimed(replica string) ([]string, error) {
	return tx.texts(`SELECT uid FROM claims WHERE replica = $1`, replica)
}

// Unclaimed lists the uids of some sandboxes that nobody reconciles.
func (tx Tx) Unclaimed(limit int) ([]string, error) {
	return tx.texts(`SELECT uid FROM sandboxes WHERE NOT EXISTS (SELECT 1 FROM claims WHERE claims.uid = sandboxes.uid) LIMIT $1`, limit)
}

// SetAttendance records whether a client is attached to a sandbox's main process through a replica.
func (tx Tx) SetAttendance(uid, replica string, attended bool) error {
	tx.sql.Notify(SandboxTopic(uid))
	if !attended {
		return tx.sql.Exec(`DELETE FROM attendance WHERE uid = $1 AND replica = $2`, uid, replica)
	}
	return tx.sql.Exec(`INSERT INTO attendance (uid, replica) SELECT uid, $2 FROM sandboxes WHERE uid = $1 ON CONFLICT DO NOTHING`, uid, replica)
}

// AttendedElsewhere reports whether a sandbox has such a client through some other replica.
func (tx Tx) AttendedElsewhere(uid, replica string) (attended bool, err error) {
	err = tx.sql.Row(`SELECT EXISTS (SELECT 1 FROM attendance WHERE uid = $1 AND replica <> $2)`, uid, replica).Scan(&attended)
	return attended, err
}

// Attended lists the uids that a replica has recorded a client for.
func (tx Tx) Attended(replica string) ([]string, error) {
	return tx.texts(`SELECT uid FROM attendance WHERE replica = $1`, replica)
}

func (tx Tx) texts(query string, args ...any) (texts []string, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		texts = append(texts, "")
		return row.Scan(&texts[len(texts)-1])
	}, query, args...)
	return texts, err
}
