package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"sync"
)

var errClosed = errors.New("the database is closed")

// pool lends connections that keep their prepared statements, since parsing a statement
// costs SQLite more than running it.
type pool struct {
	db    *sql.DB
	slots chan struct{}

	mu     sync.Mutex
	idle   []*link // last in, first out, so that light use stays on one connection
	closed bool
}

// link is one connection. Its statements are bounded by the program's text.
type link struct {
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

func newPool(db *sql.DB, size int) *pool {
	return &pool{db: db, slots: make(chan struct{}, size)}
}

func (p *pool) borrow(ctx context.Context) (l *link, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case p.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l, err = p.takeIdle(); l == nil && err == nil {
		l = &link{statements: map[string]*sql.Stmt{}}
		l.conn, err = p.db.Conn(ctx)
	}
	if err != nil {
		<-p.slots
		return nil, err
	}
	return l, nil
}

func (p *pool) takeIdle() (l *link, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	if last := len(p.idle) - 1; last >= 0 {
		l, p.idle = p.idle[last], p.idle[:last]
	}
	return l, nil
}

// giveBack closes a link that is not sound.
func (p *pool) giveBack(l *link, sound bool) {
	defer func() { <-p.slots }()
	if !sound {
		_ = l.close() // its failure has been reported
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, l)
}

func (l *link) close() (err error) {
	for _, statement := range l.statements {
		err = errors.Join(err, statement.Close())
	}
	return errors.Join(err, l.conn.Close())
}

// close waits for every connection to come back.
func (p *pool) close() error {
	p.mu.Lock()
	again := p.closed
	p.closed = true
	p.mu.Unlock()
	if again {
		return nil
	}
	for range cap(p.slots) {
		p.slots <- struct{}{}
	}
	var errs []error
	for _, l := range p.idle {
		errs = append(errs, l.close())
	}
	for range cap(p.slots) {
		<-p.slots
	}
	return errors.Join(append(errs, p.db.Close())...)
}

func (l *link) prepared(ctx context.Context, text string) (statement *sql.Stmt, err error) {
	if statement = l.statements[text]; statement == nil {
		if statement, err = l.conn.PrepareContext(ctx, text); err == nil {
			l.statements[text] = statement
		}
	}
	return statement, err
}
