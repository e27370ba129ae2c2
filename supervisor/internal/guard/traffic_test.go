package guard

import (
	"context"
	"slices"
	"testing"

	"github.com/openshell/openshell/internal/spool"
	"github.com/openshell/openshell/policy/gate"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

func TestOnlyAConnectionInUseCountsAsTraffic(t *testing.T) {
	g, count := newGuard(private), 0
	go g.journal.Ship(t.Context(), func(_ context.Context, batch spool.Batch) error {
		count += len(slices.DeleteFunc(batch.Events(), func(e *auditv1.Event) bool { return e.GetNetwork().GetActivity() != auditv1.Network_ACTIVITY_TRAFFIC }))
		return nil
	})
	want := func(when string, events int) {
		t.Helper()
		g.RecordTraffic()
		if err := g.journal.Flush(t.Context()); err != nil || count != events {
			t.Errorf("%s: %d events (%v), want %d", when, count, err, events)
		}
	}
	g.Load(t.Context(), Revision{Version: 1, Engine: engine(t, inspected)})
	pass, _ := g.Admit(t.Context(), flow)
	want("just open", 0)
	pass.Tally().Received.Add(1)
	want("a byte came", 1)
	want("silent again", 1)
	exchange, _ := pass.Begin(Request{Request: gate.Request{Method: "GET", Target: "/"}}, func() {})
	want("a request is under way", 2)
	exchange.End()
	want("it has ended", 2)
}
