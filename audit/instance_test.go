package audit

import (
	"errors"
	"testing"
	"time"

	"github.com/openshell/openshell/internal/pgtest"
	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

func TestAStandbyTakesOverAndTheTrailHasOneWriter(t *testing.T) {
	server := pgtest.Start(t, "")
	config := Config{DatabaseURL: server.URL, KeyFile: t.TempDir() + "/key.json"}
	launch := func() *Instance {
		config.Dir = t.TempDir()
		instance, err := Start(t.Context(), config)
		must(t, err)
		t.Cleanup(func() { instance.Close() })
		return instance
	}
	event := func(n int) *auditv1.AppendEventsRequest {
		return &auditv1.AppendEventsRequest{Deliveries: []*auditv1.Delivery{{Origin: from("a", "s"), Events: counting(n, n, 0)}}}
	}
	// store returns the instance that took the event, and the other.
	store := func(n int, a, b *Instance) (writer, standby *Instance) {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); a, b = b, a {
			if _, err := a.AppendEvents(t.Context(), event(n)); err == nil {
				return a, b
			}
			pause(t.Context(), 10*time.Millisecond)
		}
		t.Fatalf("nobody stored event %d: %v, %v", n, a.Ready(t.Context()), b.Ready(t.Context()))
		return nil, nil
	}
	first, second := launch(), launch()
	if writer, _ := store(1, second, first); writer != first || second.Ready(t.Context()) == nil {
		t.Fatal("the second instance does not stand by")
	}
	if _, err := Start(t.Context(), Config{Dir: t.TempDir(), DatabaseURL: server.URL}); !errors.Is(err, errOtherKey) {
		t.Errorf("a standby with another key: got %v", err)
	}

	// A writer that has not yet noticed the loss of its seat has a working database, and must still be refused.
	held, err := first.current()
	must(t, err)
	stale, err := open(t.Context(), config, held.seat)
	must(t, err)
	defer stale.Close()
	server.Restart()
	writer, standby := store(2, first, second)
	if _, err := stale.AppendEvents(t.Context(), event(3)); err == nil {
		t.Error("a deposed writer stored an event")
	}
	must(t, writer.Close())
	store(3, standby, standby)
	held, err = standby.current()
	must(t, err)
	verified, err := standby.VerifyTrail(t.Context(), &auditv1.VerifyTrailRequest{})
	if must(t, err); verified.GetFirstBreak() != nil {
		t.Errorf("got %v", verified)
	}
	var stored int
	must(t, held.db.Read(t.Context(), func(tx *sqlstore.Tx) error {
		return tx.Row(`SELECT COUNT(*) FROM batches WHERE log = 'a'`).Scan(&stored)
	}))
	if stored != 3 {
		t.Errorf("%d events are stored", stored)
	}
}
