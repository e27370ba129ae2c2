// Package envelope keeps secrets in SQL. Each is encrypted under a data key of its
// own, and that key is wrapped by one that the database never sees.
package envelope

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/openshell/openshell/credstore/internal/secret"
	"github.com/openshell/openshell/internal/sqlstore"
)

const (
	format   = 1
	keyBytes = 32
	// idLength is short enough to read in a message, and holds 50 bits.
	idLength = 10
	// rotationBatch bounds how many records are in memory while the key is rotated.
	rotationBatch = 256
)

//go:embed migrations
var migrations embed.FS

// Wrapper holds the keys that wrap data keys.
type Wrapper interface {
	// Prepare makes the first key if there is none and no secret needs one. It fails if
	// a key that is in use is missing: a new one would hide the loss, not mend it.
	Prepare(ctx context.Context, inUse []string) error
	Wrap(ctx context.Context, dataKey []byte) (keyID string, wrapped []byte, err error)
	Unwrap(ctx context.Context, keyID string, wrapped []byte) ([]byte, error)
	// Add makes a new key the one that wraps. Older ones still unwrap.
	Add(ctx context.Context) error
	// Prune forgets the older keys.
	Prune(ctx context.Context) error
}

// Store is a [secret.Backend].
type Store struct {
	db      *sqlstore.DB
	id      string
	wrapper Wrapper
}

// Open opens the database at path or, if there is a URL, in PostgreSQL. Replicas may share that one:
// keys are made, used for a new secret and pruned only inside write transactions, which take turns.
func Open(ctx context.Context, path, url string, wrapper Wrapper) (_ *Store, err error) {
	var db *sqlstore.DB
	if url != "" {
		path = "the PostgreSQL database"
		db, err = sqlstore.OpenPostgres(ctx, url, migrations)
	} else {
		db, err = sqlstore.Open(ctx, path, migrations)
	}
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, wrapper: wrapper}
	// Synced, since the gateway is about to record the id.
	err = db.WriteSynced(ctx, func(tx *sqlstore.Tx) error {
		if err := tx.Exec(`INSERT INTO store (only_row, id) VALUES (1, $1) ON CONFLICT DO NOTHING`, strings.ToLower(rand.Text()[:idLength])); err != nil {
			return err
		}
		return tx.Row(`SELECT id FROM store`).Scan(&s.id)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return s, nil
}

// ID is made with the database, and stays with it.
func (s *Store) ID() string { return s.id }

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }

func keysInUse(tx *sqlstore.Tx) (inUse []string, err error) {
	err = tx.Each(func(row sqlstore.Scanner) error {
		inUse = append(inUse, "")
		return row.Scan(&inUse[len(inUse)-1])
	}, `SELECT DISTINCT key_id FROM secrets`)
	return inUse, err
}

func (s *Store) prepare(ctx context.Context, tx *sqlstore.Tx) error {
	inUse, err := keysInUse(tx)
	if err != nil {
		return err
	}
	return s.wrapper.Prepare(ctx, inUse)
}

// Ready fails without the database, or a key that a secret needs.
func (s *Store) Ready(ctx context.Context) error {
	var inUse []string
	err := s.db.Read(ctx, func(tx *sqlstore.Tx) (err error) {
		inUse, err = keysInUse(tx)
		return err
	})
	// Only with no key in use would Prepare make one.
	if err != nil || len(inUse) == 0 {
		return err
	}
	return s.wrapper.Prepare(ctx, inUse)
}

// Create stores a secret.
func (s *Store) Create(ctx context.Context, name secret.Name, value []byte) error {
	return s.db.WriteSynced(ctx, func(tx *sqlstore.Tx) error {
		if err := s.prepare(ctx, tx); err != nil {
			return err
		}
		dataKey := newKey()
		keyID, wrapped, err := s.wrapper.Wrap(ctx, dataKey)
		if err != nil {
			return err
		}
		err = tx.Row(`INSERT INTO secrets (workspace, id, format, key_id, wrapped_key, ciphertext)
			VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING RETURNING id`,
			name.Workspace, name.ID, format, keyID, wrapped, seal(dataKey, value, boundTo(name))).Scan(new(string))
		if errors.Is(err, sql.ErrNoRows) {
			return secret.ErrExists
		}
		return err
	})
}

// Get decrypts a secret.
func (s *Store) Get(ctx context.Context, name secret.Name) ([]byte, error) {
	var failedKey string
	for {
		var layout int
		var keyID string
		var wrapped, ciphertext []byte
		err := s.db.Read(ctx, func(tx *sqlstore.Tx) error {
			return tx.Row(`SELECT format, key_id, wrapped_key, ciphertext FROM secrets WHERE workspace = $1 AND id = $2`,
				name.Workspace, name.ID).Scan(&layout, &keyID, &wrapped, &ciphertext)
		})
		switch {
		case errors.Is(err, sql.ErrNoRows):
			return nil, secret.ErrNotFound
		case err != nil:
			return nil, err
		case layout != format:
			return nil, fmt.Errorf("%w: the secret was written by a newer version; upgrade OpenShell", secret.ErrLocked)
		}
		dataKey, err := s.wrapper.Unwrap(ctx, keyID, wrapped)
		if err == nil {
			return open(dataKey, ciphertext, boundTo(name))
		}
		// A rotation may have pruned the key since the row was read. The row then names another.
		if keyID == failedKey || !errors.Is(err, secret.ErrLocked) {
			return nil, err
		}
		failedKey = keyID
	}
}

// Delete removes a secret.
func (s *Store) Delete(ctx context.Context, name secret.Name) error {
	return s.db.WriteSynced(ctx, func(tx *sqlstore.Tx) error {
		return tx.Exec(`DELETE FROM secrets WHERE workspace = $1 AND id = $2`, name.Workspace, name.ID)
	})
}

// Rotate wraps every data key afresh. The old key goes only once nothing needs it, so an interruption loses nothing.
func (s *Store) Rotate(ctx context.Context) (count int, err error) {
	if err := s.db.Write(ctx, func(tx *sqlstore.Tx) error {
		if err := s.prepare(ctx, tx); err != nil {
			return err
		}
		return s.wrapper.Add(ctx)
	}); err != nil {
		return 0, err
	}
	for after := (secret.Name{}); ; {
		var batch []wrappedKey
		if err := s.db.WriteSynced(ctx, func(tx *sqlstore.Tx) (err error) {
			batch, err = s.rewrapAfter(ctx, tx, after)
			return err
		}); err != nil {
			return count, err
		}
		if count += len(batch); len(batch) < rotationBatch {
			return count, s.db.Write(ctx, func(tx *sqlstore.Tx) error { return s.prune(ctx, tx) })
		}
		after = batch[len(batch)-1].name
	}
}

// prune leaves the older keys to a later rotation, if one has begun and still needs them.
func (s *Store) prune(ctx context.Context, tx *sqlstore.Tx) error {
	inUse, err := keysInUse(tx)
	if err != nil {
		return err
	}
	newest, _, err := s.wrapper.Wrap(ctx, newKey())
	if err != nil || slices.ContainsFunc(inUse, func(id string) bool { return id != newest }) {
		return err
	}
	return s.wrapper.Prune(ctx)
}

type wrappedKey struct {
	name    secret.Name
	keyID   string
	wrapped []byte
}

func (s *Store) rewrapAfter(ctx context.Context, tx *sqlstore.Tx, after secret.Name) (batch []wrappedKey, err error) {
	err = tx.Each(func(row sqlstore.Scanner) error {
		var k wrappedKey
		err := row.Scan(&k.name.Workspace, &k.name.ID, &k.keyID, &k.wrapped)
		batch = append(batch, k)
		return err
	}, `SELECT workspace, id, key_id, wrapped_key FROM secrets WHERE (workspace, id) > ($1, $2) ORDER BY workspace, id LIMIT $3`,
		after.Workspace, after.ID, rotationBatch)
	if err != nil {
		return nil, err
	}
	for _, k := range batch {
		dataKey, err := s.wrapper.Unwrap(ctx, k.keyID, k.wrapped)
		if err != nil {
			return nil, err
		}
		keyID, wrapped, err := s.wrapper.Wrap(ctx, dataKey)
		if err != nil {
			return nil, err
		}
		// One at a time, or the server could take a transaction that waits for Vault for a frozen one.
		if err := tx.Exec(`UPDATE secrets SET key_id = $1, wrapped_key = $2 WHERE workspace = $3 AND id = $4`, keyID, wrapped, k.name.Workspace, k.name.ID); err != nil {
			return nil, err
		}
	}
	return batch, nil
}

// boundTo ties a ciphertext to its row, so that one copied into another's place does not open.
func boundTo(name secret.Name) []byte {
	return fmt.Appendf(nil, "openshell secret %d %s", format, name)
}

func newKey() []byte {
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // it never fails
	return key
}

var errDamaged = fmt.Errorf("%w: a stored secret is damaged or not in its own record; enter it again with `openshell provider update`", secret.ErrLocked)

func newCipher(key []byte) cipher.AEAD {
	// Neither fails for a key of this size.
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func seal(key, plaintext, bound []byte) []byte {
	return newCipher(key).Seal(nil, nil, plaintext, bound)
}

func open(key, ciphertext, bound []byte) ([]byte, error) {
	if len(key) != keyBytes {
		return nil, errDamaged
	}
	plaintext, err := newCipher(key).Open(nil, nil, ciphertext, bound)
	if err != nil {
		return nil, errDamaged
	}
	return plaintext, nil
}
