package sqlstore

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlitecodes "modernc.org/sqlite/lib"
)

var (
	// ErrFull means that a transaction found no room, and changed nothing.
	ErrFull = errors.New("the database's disk is full")
	// ErrUnavailable means that the server could not be reached, or went away. A write may have been committed all the same.
	ErrUnavailable = errors.New("the database does not answer")
	// ErrBadText means that PostgreSQL refused a string, and nothing changed.
	ErrBadText = errors.New("text cannot hold a NUL character")
)

// outage is an [ErrUnavailable] in the words of its cause.
type outage struct{ error }

func (o outage) Unwrap() []error { return []error{o.error, ErrUnavailable} }

// isOutage is false of a server that is up and refuses, say, the password.
func isOutage(connecting error) bool {
	refusal, answered := errors.AsType[*pgconn.PgError](connecting)
	// The classes are operator intervention and insufficient resources.
	return !answered || strings.HasPrefix(refusal.Code, "57") || strings.HasPrefix(refusal.Code, "53")
}

func explain(err error) error {
	const diskFull, badCharacter = "53100", "22021"
	local, isLocal := errors.AsType[*sqlite.Error](err)
	remote, isRemote := errors.AsType[*pgconn.PgError](err)
	switch {
	case isLocal && (local.Code() == sqlitecodes.SQLITE_FULL || local.Code() == sqlitecodes.SQLITE_IOERR_SHMSIZE), isRemote && remote.Code == diskFull:
		return fmt.Errorf("%w; free some space there", ErrFull)
	case isRemote && remote.Code == badCharacter:
		return ErrBadText
	}
	return err
}
