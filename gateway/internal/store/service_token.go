package store

import (
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/openshell/openshell/internal/sqlstore"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// ServiceToken holds only a digest of its secret.
type ServiceToken struct {
	Workspace, Name, Digest string
	Role                    gatewayv1.WorkspaceRole
	Scopes                  []string
	// Creator is an account.
	Creator          string
	Created, Expires time.Time
}

const selectServiceTokens = `SELECT workspace, name, digest, role, scopes, creator, create_time, expire_time FROM service_tokens `

func scanServiceToken(row sqlstore.Scanner) (*ServiceToken, error) {
	t := &ServiceToken{}
	var scopes string
	var created, expires int64
	switch err := row.Scan(&t.Workspace, &t.Name, &t.Digest, &t.Role, &scopes, &t.Creator, &created, &expires); {
	case errors.Is(err, sql.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, err
	}
	t.Scopes, t.Created, t.Expires = strings.Fields(scopes), time.Unix(0, created), time.Unix(0, expires)
	return t, nil
}

// ServiceToken returns nil if there is none.
func (tx Tx) ServiceToken(workspace, name string) (*ServiceToken, error) {
	return scanServiceToken(tx.sql.Row(selectServiceTokens+`WHERE workspace = $1 AND name = $2`, workspace, name))
}

// ServiceTokenWith returns the one with that digest, or nil.
func (tx Tx) ServiceTokenWith(digest string) (*ServiceToken, error) {
	return scanServiceToken(tx.sql.Row(selectServiceTokens+`WHERE digest = $1`, digest))
}

// ServiceTokens returns a workspace's tokens that sort after a name: those of one creator or, for "", all.
func (tx Tx) ServiceTokens(workspace, creator, after string, limit int) (tokens []*ServiceToken, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		t, err := scanServiceToken(row)
		tokens = append(tokens, t)
		return err
	}, selectServiceTokens+`WHERE workspace = $1 AND $2 IN ('', creator) AND name > $3 ORDER BY name LIMIT $4`, workspace, creator, after, limit)
	return tokens, err
}

// AddServiceToken stores a new one.
func (tx Tx) AddServiceToken(t *ServiceToken) error {
	return tx.sql.Exec(`INSERT INTO service_tokens (workspace, name, digest, role, scopes, creator, create_time, expire_time) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		t.Workspace, t.Name, t.Digest, int32(t.Role), strings.Join(t.Scopes, " "), t.Creator, t.Created.UnixNano(), t.Expires.UnixNano())
}

// DeleteServiceToken revokes one.
func (tx Tx) DeleteServiceToken(t *ServiceToken) error {
	tx.sql.Notify(AccessTopic(t.Workspace))
	return tx.sql.Exec(`DELETE FROM service_tokens WHERE digest = $1`, t.Digest)
}

// DeleteExpiredServiceTokens frees their names.
func (tx Tx) DeleteExpiredServiceTokens(workspace string, now time.Time) error {
	return tx.sql.Exec(`DELETE FROM service_tokens WHERE workspace = $1 AND expire_time <= $2`, workspace, now.UnixNano())
}
