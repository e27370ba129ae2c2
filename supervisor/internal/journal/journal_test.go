package journal

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openshell/openshell/internal/spool"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// drain ships everything through a store that fails at first.
func drain(t *testing.T, j *Journal, failures int) (stored []*auditv1.Event) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go j.Ship(ctx, func(_ context.Context, batch spool.Batch) error {
		if failures--; failures >= 0 {
			return errors.New("away")
		}
		stored = append(stored, batch.Events()...)
		return nil
	})
	j.End(false)
	if err := j.Flush(ctx); err != nil {
		t.Fatal(err)
	}
	return stored
}

func TestEventsSurviveAnOutageInOrder(t *testing.T) {
	for name, folder := range map[string]string{"on disk": t.TempDir(), "in memory": "", "on a disk that fails": "/proc/absent"} {
		synctest.Test(t, func(t *testing.T) {
			j, onDisk := New(folder), 0
			for i := range 3000 {
				j.Warn("test", strconv.Itoa(i))
			}
			_ = spool.Each(folder, func(events []*auditv1.Event) error { onDisk += len(events); return nil })
			stored := drain(t, j, 3)
			if len(stored) != 3001 || !stored[3000].GetEndsStream() || (onDisk == 3000) != (name == "on disk") {
				t.Fatalf("%s: %d events stored, and %d were on disk", name, len(stored), onDisk)
			}
			for i, event := range stored[:3000] {
				if event.GetSequence() != uint64(i+1) || event.GetMessage() != strconv.Itoa(i) {
					t.Fatalf("%s: event %d is %v", name, i+1, event)
				}
			}
			if left, _ := os.ReadDir(folder); len(left) > 0 {
				t.Errorf("%s: %v are left", name, left)
			}
		})
	}
}

func TestWhatComesDuringACallWaitsForMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, calls := New(""), 0
		go j.Ship(t.Context(), func(context.Context, spool.Batch) error {
			calls++
			time.Sleep(5 * time.Millisecond)
			return nil
		})
		for range 1000 {
			j.Warn("test", "steady")
			time.Sleep(time.Millisecond)
		}
		if err := j.Flush(t.Context()); err != nil || calls > int(time.Second/gather)+1 {
			t.Errorf("a second of events took %d calls (%v)", calls, err)
		}
	})
}

func padded(severity auditv1.Severity) *auditv1.Event {
	return &auditv1.Event{Severity: severity, Message: strings.Repeat("x", 1000)}
}

func TestAFloodSkipsNumbersAndSparesDenials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const flood = 2000
		j := New(t.TempDir())
		j.Configure(1<<20, false)
		for range flood {
			j.Record(padded(auditv1.Severity_SEVERITY_INFO))
		}
		j.Record(padded(auditv1.Severity_SEVERITY_MEDIUM))
		refused, stored := j.Refuses(), drain(t, j, 0)
		routine, denial := stored[:len(stored)-3], stored[len(stored)-3]
		if refused || len(routine) > 800 || routine[len(routine)-1].GetSequence() != uint64(len(routine)) || denial.GetSequence() != flood+1 {
			t.Errorf("refused: %v; %d routine events, then number %d", refused, len(routine), denial.GetSequence())
		}
	})
}

func TestBlockingStopsTrafficBeforeAnyEventIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, n := New(t.TempDir()), 0
		for j.Configure(1<<20, true); !j.Refuses() && n < 2000; n++ {
			j.Record(padded(auditv1.Severity_SEVERITY_INFO))
		}
		j.Record(padded(auditv1.Severity_SEVERITY_INFO)) // of a request that was under way
		stored := drain(t, j, 1)
		if len(stored) != n+3 || stored[n+2].GetSequence() != uint64(n+3) || !strings.Contains(stored[n+1].GetMessage(), "1 connections and requests were refused") || j.Refuses() {
			t.Errorf("%d were recorded and %d stored, ending in %v", n, len(stored), stored[len(stored)-2:])
		}
	})
}
