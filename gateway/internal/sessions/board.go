package sessions

import (
	"context"
	"sync"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// board is where sessions are posted. Its methods are those of [store.Tx], and notify the same topics.
type board interface {
	read(store.Tx, token.Subject) (store.Session, error)
	look(context.Context, token.Subject) (store.Session, error)
	begin(context.Context, token.Subject, store.Session) error
	update(ctx context.Context, run token.Subject, id string, status *sessionv1.Status, ended bool) error
	forget(store.Tx, token.Subject) error
}

// sharedBoard is for replicas.
type sharedBoard struct{ db *store.DB }

func (sharedBoard) read(tx store.Tx, run token.Subject) (store.Session, error) {
	return tx.Session(run)
}

func (b sharedBoard) look(ctx context.Context, run token.Subject) (found store.Session, err error) {
	err = b.db.Read(ctx, func(tx store.Tx) (err error) {
		found, err = tx.Session(run)
		return err
	})
	return found, err
}

func (b sharedBoard) begin(ctx context.Context, run token.Subject, s store.Session) error {
	return b.db.WriteApart(ctx, func(tx store.Tx) error { return tx.BeginSession(run, s) })
}

func (b sharedBoard) update(ctx context.Context, run token.Subject, id string, status *sessionv1.Status, ended bool) error {
	return b.db.WriteApart(ctx, func(tx store.Tx) error { return tx.UpdateSession(run, id, status, ended) })
}

func (sharedBoard) forget(tx store.Tx, run token.Subject) error { return tx.ForgetSession(run) }

// memoryBoard spares a gateway that is alone the writes, and works while its disk is full.
type memoryBoard struct {
	db       *store.DB
	mu       sync.Mutex
	sessions map[token.Subject]store.Session
}

func (b *memoryBoard) read(_ store.Tx, run token.Subject) (store.Session, error) {
	return b.look(context.Background(), run)
}

func (b *memoryBoard) look(_ context.Context, run token.Subject) (store.Session, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.sessions[run], nil
}

func (b *memoryBoard) begin(_ context.Context, run token.Subject, s store.Session) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.Status = b.sessions[run].Status
	b.sessions[run] = s
	b.db.Notify(store.SandboxTopic(run.SandboxUID), store.SessionTopic(run.SandboxUID))
	return nil
}

func (b *memoryBoard) update(_ context.Context, run token.Subject, id string, status *sessionv1.Status, ended bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.sessions[run]
	if s.ID != id {
		return nil
	}
	if status != nil {
		s.Status = status
	}
	if ended {
		s.ID, s.Replica = "", ""
	}
	// Nothing would forget a session that began just after its run was forgotten.
	if b.sessions[run] = s; ended && s.Status == nil {
		delete(b.sessions, run)
	}
	b.db.Notify(store.SandboxTopic(run.SandboxUID))
	return nil
}

func (b *memoryBoard) forget(tx store.Tx, run token.Subject) error {
	tx.AfterCommit(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.sessions, run)
		b.db.Notify(store.SessionTopic(run.SandboxUID))
	})
	return nil
}
