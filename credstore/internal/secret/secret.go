// Package secret is the contract between the credential store and its back ends.
package secret

import (
	"context"
	"errors"
)

// Name identifies a secret. Its parts hold no slash.
type Name struct{ Workspace, ID string }

func (n Name) String() string { return n.Workspace + "/" + n.ID }

// Errors wrap one of these where it applies. None ever holds a value.
var (
	ErrNotFound = errors.New("no such secret")
	ErrExists   = errors.New("the secret exists already")
	// ErrUnavailable may pass by itself; ErrLocked needs an operator.
	ErrUnavailable = errors.New("the credential store is unavailable")
	ErrLocked      = errors.New("the credential store is locked")
)

// Backend stores secrets, each of which is written once.
type Backend interface {
	// Create returns once the secret is durable.
	Create(ctx context.Context, name Name, value []byte) error
	Get(ctx context.Context, name Name) ([]byte, error)
	// Delete succeeds if the secret is gone, even if it never existed.
	Delete(ctx context.Context, name Name) error
	// Rotate puts every secret under a new key, and says how many there were.
	Rotate(ctx context.Context) (int, error)
	// Ready fails if it could not read its secrets just now.
	Ready(ctx context.Context) error
	Close() error
}
