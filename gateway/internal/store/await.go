package store

import (
	"context"
	"errors"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/internal/sqlstore"
)

// maxRuns bounds how often one transaction is begun. Of several that change one thing at once, one commits in each round.
const maxRuns = 64

// ErrAwaiting ends a transaction that needs an answer from outside the database. It is rolled
// back whatever it returns, and its function runs again with the answer at hand.
var ErrAwaiting = errors.New("the transaction awaits an answer")

// An Errand fetches an answer while no transaction is open. If it reports that its source
// has failed, the transaction's other errands get a context that has ended.
type Errand[Answer any] func(context.Context) (answer Answer, failed bool)

// errands are shared by all the runs of one transaction.
type errands struct {
	answers map[any]any
	waiting []func(context.Context) (failed bool)
}

// Await returns the answer to a question, or [ErrAwaiting] if the errand has yet to fetch it. The
// question must hold all that the answer depends on: then no run can get one that is out of date.
func Await[Question comparable, Answer any](tx Tx, question Question, fetch Errand[Answer]) (answer Answer, err error) {
	e := tx.errands
	known, asked := e.answers[question]
	if answer, answered := known.(Answer); answered {
		return answer, nil
	}
	if !asked {
		if e.answers == nil {
			e.answers = map[any]any{}
		}
		e.answers[question] = nil
		e.waiting = append(e.waiting, func(ctx context.Context) (failed bool) {
			e.answers[question], failed = fetch(ctx)
			return failed
		})
	}
	return answer, ErrAwaiting
}

func run(ctx context.Context, transact func(context.Context, func(*sqlstore.Tx) error) error, fn func(Tx) error) error {
	var e errands
	var sourceFailed bool
	for range maxRuns {
		err := transact(ctx, func(tx *sqlstore.Tx) error {
			if err := fn(Tx{tx, &e}); len(e.waiting) == 0 {
				return err
			}
			return ErrAwaiting
		})
		if !errors.Is(err, ErrAwaiting) {
			return err
		}
		if sourceFailed = e.fetch(ctx, sourceFailed); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return fault.StaleVersion.New("the policy keeps changing while it is compared with the boundary; try again")
}

func (e *errands) fetch(ctx context.Context, failed bool) bool {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	for _, errand := range e.waiting {
		if failed {
			giveUp()
		}
		failed = errand(ctx) || failed
	}
	e.waiting = nil
	return failed
}

type conditionKey struct{}

// Provided returns a context under which [DB.Write] and [DB.WriteSynced] first check a condition, in the same transaction.
func Provided(ctx context.Context, condition func(Tx) error) context.Context {
	return context.WithValue(ctx, conditionKey{}, condition)
}

func provided(ctx context.Context, fn func(Tx) error) func(Tx) error {
	condition, conditional := ctx.Value(conditionKey{}).(func(Tx) error)
	if !conditional {
		return fn
	}
	return func(tx Tx) error {
		if err := condition(tx); err != nil {
			return err
		}
		return fn(tx)
	}
}
