package store

import (
	"crypto/ed25519"
	"database/sql"
	"errors"
	"time"

	"github.com/openshell/openshell/internal/sqlstore"
	"github.com/openshell/openshell/internal/token"
)

// SigningKeysTopic is notified when keys are retired early or revoked.
const SigningKeysTopic = "signing-keys"

// SigningKey is the public half of a key that signs session tokens.
type SigningKey struct {
	ID     string
	Public ed25519.PublicKey
	// RetireTime is when it stops signing. It verifies for TokenLife longer.
	RetireTime time.Time
	TokenLife  time.Duration
}

// SigningKey returns nil if there is none with that id.
func (tx Tx) SigningKey(id string) (*SigningKey, error) {
	var public []byte
	var retireTime, tokenLife int64
	err := tx.sql.Row(`SELECT public_key, retire_time, token_life FROM signing_keys WHERE id = $1`, id).Scan(&public, &retireTime, &tokenLife)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &SigningKey{ID: id, Public: public, RetireTime: time.Unix(0, retireTime), TokenLife: time.Duration(tokenLife)}, nil
}

// AddSigningKey publishes a key.
func (tx Tx) AddSigningKey(key SigningKey) error {
	return tx.sql.Exec(`INSERT INTO signing_keys (id, public_key, retire_time, token_life) VALUES ($1, $2, $3, $4)`,
		key.ID, []byte(key.Public), key.RetireTime.UnixNano(), int64(key.TokenLife))
}

// RetireSigningKeys has every key stop signing.
func (tx Tx) RetireSigningKeys(now time.Time) error {
	tx.sql.Notify(SigningKeysTopic)
	return tx.sql.Exec(`UPDATE signing_keys SET retire_time = $1 WHERE retire_time > $1`, now.UnixNano())
}

// DeleteSigningKeys removes every key.
func (tx Tx) DeleteSigningKeys() error {
	tx.sql.Notify(SigningKeysTopic)
	return tx.sql.Exec(`DELETE FROM signing_keys`)
}

// DeleteSpentKeys removes the signing keys whose last token has expired, and the renewal tokens of runs that are over.
func (tx Tx) DeleteSpentKeys(now time.Time) error {
	if err := tx.sql.Exec(`DELETE FROM signing_keys WHERE retire_time + token_life < $1`, now.UnixNano()); err != nil {
		return err
	}
	return tx.sql.Exec(`DELETE FROM renewal_tokens WHERE NOT EXISTS (SELECT 1 FROM sandboxes s
		WHERE s.uid = renewal_tokens.sandbox_uid AND s.generation = renewal_tokens.generation AND s.stage <> $1)`, Over)
}

// AddRenewalToken gives a run one more, and removes those of its sandbox's earlier runs.
func (tx Tx) AddRenewalToken(digest []byte, run token.Subject) error {
	if err := tx.sql.Exec(`DELETE FROM renewal_tokens WHERE sandbox_uid = $1 AND generation < $2`, run.SandboxUID, run.Generation); err != nil {
		return err
	}
	return tx.sql.Exec(`INSERT INTO renewal_tokens (digest, workspace, sandbox_uid, generation) VALUES ($1, $2, $3, $4)`,
		digest, run.Workspace, run.SandboxUID, run.Generation)
}

// RenewedRun returns the run that a renewal token was made for, which may be over.
func (tx Tx) RenewedRun(digest []byte) (run token.Subject, found bool, err error) {
	err = tx.sql.Row(`SELECT workspace, sandbox_uid, generation FROM renewal_tokens WHERE digest = $1`, digest).
		Scan(&run.Workspace, &run.SandboxUID, &run.Generation)
	if errors.Is(err, sql.ErrNoRows) {
		return run, false, nil
	}
	return run, err == nil, err
}

// UnrenewableRuns returns the runs that began before session tokens expired and are not over, with their sandboxes' names.
func (tx Tx) UnrenewableRuns() (map[token.Subject]string, error) {
	runs := map[token.Subject]string{}
	return runs, tx.sql.Each(func(row sqlstore.Scanner) error {
		var run token.Subject
		var name string
		err := row.Scan(&run.Workspace, &run.SandboxUID, &run.Generation, &name)
		runs[run] = name
		return err
	}, `SELECT s.workspace, s.uid, s.generation, s.name FROM unrenewable_runs u
		JOIN sandboxes s ON s.uid = u.sandbox_uid AND s.generation = u.generation WHERE s.stage <> $1`, Over)
}
