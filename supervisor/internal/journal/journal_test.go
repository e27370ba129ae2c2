package journal

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// drain ships everything through a store that fails at first.
func drain(t *testing.T, j *Journal, failures int) (stored []*auditv1.Event) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go j.Ship(ctx, func(_ context.Context, batch []*auditv1.Event) error {
		if failures--; failures >= 0 {
			return errors.New("away")
		}
		if len(batch) > maxBatchEvents {
			t.Errorf("a batch of %d", len(batch))
		}
		stored = append(stored, batch...)
		return nil
	})
	if err := j.Flush(ctx); err != nil {
		t.Fatal(err)
	}
	for i, event := range stored {
		if event.GetSequence() != uint64(i+1) {
			t.Fatalf("event %d has sequence number %d", i+1, event.GetSequence())
		}
	}
	return stored
}

func TestEventsSurviveAnOutageInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := New()
		for i := range 3000 {
			j.Warn("test", strconv.Itoa(i))
		}
		if stored := drain(t, j, 3); len(stored) != 3000 || stored[2999].GetMessage() != "2999" {
			t.Fatalf("%d events stored", len(stored))
		}
	})
}

func TestFloodIsBoundedCountedAndSparesDenials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const flood = 20_000
		j := New()
		for range flood {
			j.Record(&auditv1.Event{Severity: auditv1.Severity_SEVERITY_INFO, Message: strings.Repeat("x", 1000)})
		}
		j.Record(&auditv1.Event{Severity: auditv1.Severity_SEVERITY_MEDIUM, Message: strings.Repeat("d", 1000)})

		stored := drain(t, j, 0)
		routine, denial, gap := stored[:len(stored)-2], stored[len(stored)-2], stored[len(stored)-1]
		if len(routine)*1000 > maxRoutineBytes || denial.GetSeverity() != auditv1.Severity_SEVERITY_MEDIUM {
			t.Errorf("%d routine events, then %v", len(routine), denial.GetSeverity())
		}
		if got := gap.GetFinding().GetEvidence()["count"]; got != strconv.Itoa(flood-len(routine)) {
			t.Errorf("%d of %d are stored, and the log says that %s were dropped", len(routine), flood, got)
		}
	})
}
