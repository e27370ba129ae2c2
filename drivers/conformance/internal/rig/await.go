package rig

import (
	"context"
	"time"
)

const (
	// Patience is how long anything may take that should happen at once.
	Patience = 30 * time.Second

	firstPoll, slowestPoll = 2 * time.Millisecond, 200 * time.Millisecond
)

// Await is [AwaitFor] with the usual patience.
func Await(ctx context.Context, objection func() error) error {
	return AwaitFor(ctx, Patience, objection)
}

// AwaitFor returns nil once there is no objection, or else the last one.
func AwaitFor(ctx context.Context, patience time.Duration, objection func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for pause := firstPoll; ; pause = min(pause*3/2, slowestPoll) {
		err := objection()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}
