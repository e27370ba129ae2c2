package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/internal/sqlstore"
)

// Atom is what a grant permits.
type Atom struct {
	Binary, Host string
	Port         uint32
	Request      string
}

// Provenance is where a grant came from.
type Provenance struct {
	Origin, Author string
	// Created is nil for a grant from before such times were kept, and Expiry for one that lasts.
	Created, Expiry *timestamppb.Timestamp
}

func (a Atom) digest() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %q", a.Binary, a.Host, a.Port, a.Request))
	return hex.EncodeToString(sum[:])
}

// Grants returns every grant that the scope has ever had and not forgotten.
func (tx Tx) Grants(scope Scope) (map[Atom]Provenance, error) {
	return tx.GrantsOtherThan(scope, "")
}

// GrantsOtherThan is [Tx.Grants] without the lasting grants of one origin.
func (tx Tx) GrantsOtherThan(scope Scope, origin string) (map[Atom]Provenance, error) {
	grants := map[Atom]Provenance{}
	return grants, tx.sql.Each(func(row sqlstore.Scanner) error {
		var atom Atom
		var from Provenance
		var created, expiry int64
		err := row.Scan(&atom.Binary, &atom.Host, &atom.Port, &atom.Request, &from.Origin, &from.Author, &created, &expiry)
		from.Created, from.Expiry = fromNanos(created), fromNanos(expiry)
		grants[atom] = from
		return err
	}, `SELECT binary_path, host, port, request, origin, author, create_time, expire_time FROM grants
		WHERE workspace = $1 AND scope = $2 AND (origin <> $3 OR expire_time <> 0)`, scope.Workspace, scope.ID, origin)
}

// CountGrants counts those of one origin in [Tx.Grants].
func (tx Tx) CountGrants(scope Scope, origin string) (count int, err error) {
	err = tx.sql.Row(`SELECT COUNT(*) FROM grants WHERE workspace = $1 AND scope = $2 AND origin = $3`, scope.Workspace, scope.ID, origin).Scan(&count)
	return count, err
}

// GrantAuthor returns "" for a grant that is not known.
func (tx Tx) GrantAuthor(scope Scope, atom Atom) (author string, err error) {
	err = tx.sql.Row(`SELECT COALESCE(MAX(author), '') FROM grants WHERE workspace = $1 AND scope = $2 AND digest = $3`, scope.Workspace, scope.ID, atom.digest()).Scan(&author)
	return author, err
}

// AddGrants records where grants came from. One that is known already keeps its provenance.
func (tx Tx) AddGrants(scope Scope, atoms []Atom, from Provenance) error {
	rows := make([][]any, len(atoms))
	for i, a := range atoms {
		rows[i] = []any{scope.Workspace, scope.ID, a.digest(), a.Binary, a.Host, a.Port, a.Request, from.Origin, from.Author, toNanos(from.Created), toNanos(from.Expiry)}
	}
	return tx.sql.ExecAll(`INSERT INTO grants (workspace, scope, digest, binary_path, host, port, request, origin, author, create_time, expire_time)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING`, rows)
}

// ForgetGrants removes grants' provenance.
func (tx Tx) ForgetGrants(scope Scope, atoms []Atom) error {
	rows := make([][]any, len(atoms))
	for i, a := range atoms {
		rows[i] = []any{scope.Workspace, scope.ID, a.digest()}
	}
	return tx.sql.ExecAll(`DELETE FROM grants WHERE workspace = $1 AND scope = $2 AND digest = $3`, rows)
}
