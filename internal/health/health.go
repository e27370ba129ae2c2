// Package health tells schedulers and clients whether a service is ready, over gRPC and over plain HTTP.
// Anyone may ask over HTTP, so the cause of a failure goes only to the log.
package health

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

const (
	// answerLimit is how long an asker waits for a check, which may hang with its database.
	answerLimit = 2 * time.Second
	// freshFor bounds the checks that askers can cause.
	freshFor = 100 * time.Millisecond
)

// Monitor runs one check at a time, and only when it is asked. A nil Monitor is always ready.
type Monitor struct {
	serving context.Context
	check   func(context.Context) error
	logger  *slog.Logger

	mu     sync.Mutex
	latest *outcome
	logged string
}

type outcome struct {
	done chan struct{}
	at   time.Time
	err  error
}

// NewMonitor is ready while check succeeds, until serving ends.
func NewMonitor(serving context.Context, check func(context.Context) error, logger *slog.Logger) *Monitor {
	return &Monitor{serving: serving, check: check, logger: logger}
}

// Ready returns why the service cannot take calls, or nil.
func (m *Monitor) Ready(ctx context.Context) error {
	if m == nil {
		return nil
	}
	if m.serving.Err() != nil {
		return errors.New("it is stopping")
	}
	m.mu.Lock()
	if m.latest == nil || !m.latest.at.IsZero() && time.Since(m.latest.at) > freshFor {
		m.latest = &outcome{done: make(chan struct{})}
		go m.run(m.latest)
	}
	latest := m.latest
	m.mu.Unlock()
	select {
	case <-latest.done:
		return latest.err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(answerLimit):
		return errors.New("its store does not answer")
	}
}

func (m *Monitor) run(o *outcome) {
	defer close(o.done)
	err := m.check(m.serving)
	m.mu.Lock()
	defer m.mu.Unlock()
	o.at, o.err = time.Now(), err
	switch {
	case m.serving.Err() != nil:
	case err != nil && err.Error() != m.logged:
		m.logged = err.Error()
		m.logger.Warn("not ready", "cause", err)
	case err == nil && m.logged != "":
		m.logged = ""
		m.logger.Info("ready")
	}
}
