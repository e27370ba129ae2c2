package store

import (
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// OutboxTopic is notified when the outbox grows, in the replica that added to it.
const OutboxTopic = "outbox"

// BeginStream starts the numbering of the gateway's events afresh.
func (tx Tx) BeginStream(stream string) error {
	return tx.sql.Exec(`UPDATE outbox_state SET stream = $1, last_sequence = 0`, stream)
}

// NextSequence numbers one of the gateway's events.
func (tx Tx) NextSequence() (stream string, sequence uint64, err error) {
	err = tx.sql.Row(`UPDATE outbox_state SET last_sequence = last_sequence + 1 RETURNING stream, last_sequence`).Scan(&stream, &sequence)
	return stream, sequence, err
}

// AddToOutbox returns how many bytes it then holds.
func (tx Tx) AddToOutbox(delivery *auditv1.Delivery) (bytes int64, err error) {
	encoded, err := proto.Marshal(delivery)
	if err != nil {
		return 0, err
	}
	var id int64
	if err := tx.sql.Row(`UPDATE outbox_state SET last_id = last_id + 1, bytes = bytes + $1 RETURNING last_id, bytes`, len(encoded)).Scan(&id, &bytes); err != nil {
		return 0, err
	}
	tx.sql.NotifyHere(OutboxTopic)
	return bytes, tx.sql.Exec(`INSERT INTO outbox (id, delivery) VALUES ($1, $2)`, id, encoded)
}

// OutboxState returns the id of the last delivery that was added, and the size of those that wait.
func (tx Tx) OutboxState() (lastID, bytes int64, err error) {
	err = tx.sql.Row(`SELECT last_id, bytes FROM outbox_state`).Scan(&lastID, &bytes)
	return lastID, bytes, err
}

// Outbox visits the deliveries after an id, oldest first, while visit returns true.
func (tx Tx) Outbox(after int64, visit func(id int64, delivery *auditv1.Delivery, size int) bool) error {
	return tx.sql.Each(func(row sqlstore.Scanner) error {
		var id int64
		var encoded []byte
		delivery := &auditv1.Delivery{}
		if err := row.Scan(&id, &encoded); err != nil {
			return err
		}
		if err := proto.Unmarshal(encoded, delivery); err != nil || visit(id, delivery, len(encoded)) {
			return err
		}
		return sqlstore.ErrEnough
	}, `SELECT id, delivery FROM outbox WHERE id > $1 ORDER BY id`, after)
}

// ClearOutbox removes the deliveries up to an id.
func (tx Tx) ClearOutbox(last int64) error {
	if err := tx.sql.Exec(`UPDATE outbox_state SET bytes = bytes - (SELECT COALESCE(SUM(LENGTH(delivery)), 0) FROM outbox WHERE id <= $1)`, last); err != nil {
		return err
	}
	return tx.sql.Exec(`DELETE FROM outbox WHERE id <= $1`, last)
}
