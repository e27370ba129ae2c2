package store

import (
	"database/sql"
	"errors"

	"github.com/openshell/openshell/internal/sqlstore"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// LocksTopic is notified when a lock is let go.
const LocksTopic = "locks"

// Beat adds a replica, or shows that it lives. It reports whether the replica was missing.
func (tx Tx) Beat(replica *gatewayv1.Replica) (added bool, err error) {
	err = tx.sql.Row(`INSERT INTO replicas (id, address, version, start_time, beats) VALUES ($1, $2, $3, $4, 0)
		ON CONFLICT (id) DO UPDATE SET beats = replicas.beats + 1 RETURNING beats = 0`,
		replica.GetId(), replica.GetAddress(), replica.GetVersion(), toNanos(replica.GetStartTime())).Scan(&added)
	return added, err
}

// Beats returns every replica's count, by its id.
func (tx Tx) Beats() (map[string]int64, error) {
	counts := map[string]int64{}
	return counts, tx.sql.Each(func(row sqlstore.Scanner) error {
		var id string
		var beats int64
		err := row.Scan(&id, &beats)
		counts[id] = beats
		return err
	}, `SELECT id, beats FROM replicas`)
}

// RemoveReplica frees all that a replica held, unless it has had more than that many beats.
func (tx Tx) RemoveReplica(id string, beats int64) (removed bool, err error) {
	err = tx.sql.Row(`DELETE FROM replicas WHERE id = $1 AND beats <= $2 RETURNING TRUE`, id, beats).Scan(&removed)
	if removed {
		// Anybody may have been waiting for it, or for a notice that it took with it.
		tx.sql.Notify(sqlstore.Everything)
	}
	return removed, noRowIsFine(err)
}

// Replicas lists them, oldest first.
func (tx Tx) Replicas() (all []*gatewayv1.Replica, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		replica, started := &gatewayv1.Replica{}, int64(0)
		err := row.Scan(&replica.Id, &replica.Address, &replica.Version, &started, &replica.Sessions, &replica.Sandboxes)
		replica.StartTime = fromNanos(started)
		all = append(all, replica)
		return err
	}, `SELECT id, address, version, start_time, (SELECT COUNT(*) FROM sessions WHERE replica = replicas.id),
		(SELECT COUNT(*) FROM claims WHERE replica = replicas.id) FROM replicas ORDER BY start_time`)
	return all, err
}

// ReplicaAddress returns where a replica listens to the others, if there is such a replica.
func (tx Tx) ReplicaAddress(id string) (address string, found bool, err error) {
	err = tx.sql.Row(`SELECT address, TRUE FROM replicas WHERE id = $1`, id).Scan(&address, &found)
	return address, found, noRowIsFine(err)
}

// Lock reports whether the replica holds the lock afterwards. It may have held it before.
func (tx Tx) Lock(name, replica string) (held bool, err error) {
	err = tx.sql.Row(`INSERT INTO locks (name, replica) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET replica = locks.replica RETURNING replica = $2`,
		name, replica).Scan(&held)
	return held, err
}

// Unlock lets go of a lock, if the replica holds it.
func (tx Tx) Unlock(name, replica string) error {
	tx.sql.Notify(LocksTopic)
	return tx.sql.Exec(`DELETE FROM locks WHERE name = $1 AND replica = $2`, name, replica)
}

func noRowIsFine(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}
