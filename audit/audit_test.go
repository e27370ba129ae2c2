package audit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/openshell/openshell/internal/pgtest"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

func TestRetriesAreSkippedAndGapsRecorded(t *testing.T) {
	inBothDatabases(t, func(t *testing.T, config Config) {
		f := start(t, config)
		f.add(from("a", "a/1"), counting(1, 2, 0))
		f.Close()
		f = start(t, f.config)
		f.add(from("a", "a/1"), counting(1, 3, 0))
		f.add(from("a", "a/1"), counting(7, 7, 0))
		foreign := from("a", "other")
		foreign.Workspace = "other"
		f.add(foreign, counting(1, 1, 0))
		f.add(from("b", "b/1"), []*auditv1.Event{{Sequence: 1, Message: "goodbye", EndsStream: true}})
		for _, gone := range []string{"a", "a", "b"} {
			f.deliver(&auditv1.Delivery{Origin: from(gone, gone+"/1"), SenderGone: true})
		}
		const gaps = "3 events were dropped before they could be stored %sThe supervisor ended abruptly, so its last events may be missing"
		f.want("a", nil, "1 2 3 "+fmt.Sprintf(gaps, "7 "))
		f.want("a", &auditv1.Query{Filter: &auditv1.Filter{DeniedOnly: true}}, fmt.Sprintf(gaps, ""))
		f.want("b", nil, "goodbye")
	})
}

func TestPostgreSQLMayRestart(t *testing.T) {
	server := pgtest.Start(t, "")
	f := start(t, Config{DatabaseURL: server.URL})
	f.add(from("a", "1"), counting(1, 1, 0))
	f.want("a", nil, "1")
	server.Restart()
	f.add(from("a", "1"), counting(2, 2, 0))
	f.want("a", nil, "1 2")
}

// The model is a list, filtered by what each event was made to be.
func TestQueriesAgreeWithAList(t *testing.T) { inBothDatabases(t, queriesAgreeWithAList) }

func queriesAgreeWithAList(t *testing.T, config Config) {
	f := start(t, config)
	rapid.Check(t, func(t *rapid.T) {
		filter := &auditv1.Filter{
			Since: &timestamppb.Timestamp{Seconds: rapid.Int64Range(0, 3).Draw(t, "since")}, DeniedOnly: rapid.Bool().Draw(t, "denied"),
			Level:   auditv1.Level(rapid.IntRange(0, 5).Draw(t, "level")),
			Sources: rapid.SampledFrom([][]auditv1.Source{nil, {1}, {2}, {1, 2}}).Draw(t, "sources"),
			Hosts:   rapid.SampledFrom([][]string{nil, nil, {"a"}, {"a", "b"}}).Draw(t, "hosts"), Actors: rapid.SampledFrom([][]string{nil, nil, {"/x"}}).Draw(t, "actors"),
		}
		sandbox, n := uuid.NewString(), 0

		grow := func() (added []string) {
			for range rapid.IntRange(0, 4).Draw(t, "batches") {
				origin := from(sandbox, "")
				origin.Source = auditv1.Source(rapid.IntRange(1, 2).Draw(t, "source"))
				events := counting(n+1, n+rapid.IntRange(1, 4).Draw(t, "events"), rapid.SampledFrom([]int{0, 0, 0, 0, 0, 0, 0, pageBytes / 3}).Draw(t, "padding"))
				n += len(events)
				for _, event := range events {
					event.Time = &timestamppb.Timestamp{Seconds: rapid.Int64Range(0, 3).Draw(t, "time")}
					level, verdict := auditv1.Level_LEVEL_INFO, auditv1.Verdict(rapid.IntRange(0, 3).Draw(t, "verdict"))
					event.GetHttp().Flow = &auditv1.Flow{Host: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "host"), Executable: rapid.SampledFrom([]string{"/x", "/y"}).Draw(t, "program")}
					if event.GetHttp().Decision = (&auditv1.Decision{Verdict: verdict}); verdict == 0 {
						level = auditv1.Level(rapid.IntRange(1, 5).Draw(t, "diagnostic"))
						event.Detail = &auditv1.Event_Diagnostic{Diagnostic: &auditv1.Diagnostic{Level: level}}
					}
					if event.Time.Seconds >= filter.Since.Seconds && (filter.Level == 0 || level <= filter.Level) &&
						(filter.Hosts == nil || slices.Contains(filter.Hosts, event.GetHttp().GetFlow().GetHost())) && (filter.Actors == nil || event.GetHttp().GetFlow().GetExecutable() == "/x") &&
						(!filter.DeniedOnly || verdict == auditv1.Verdict_VERDICT_DENIED) && (len(filter.Sources) != 1 || filter.Sources[0] == origin.Source) {
						added = append(added, event.Message)
					}
				}
				f.add(origin, events)
			}
			return added
		}
		all := grow()
		last := rapid.IntRange(0, 6).Draw(t, "last")
		if last > 0 {
			all = all[max(0, len(all)-last):]
		}
		got, cursor := f.read(sandbox, &auditv1.Query{Filter: filter, Last: uint32(last)})
		if !slices.Equal(got, all) {
			t.Fatalf("got %v, want %v", got, all)
		}
		added := grow()
		if got, _ = f.read(sandbox, &auditv1.Query{Filter: filter, Cursor: cursor}); !slices.Equal(got, added) {
			t.Fatalf("after the cursor: got %v, want %v", got, added)
		}
	})
}

func TestFollowerMissesNothingAndDelaysNoWriter(t *testing.T) {
	f := start(t, Config{})
	f.add(from("a", "1"), counting(1, 2, 0))
	follower := f.open("a", &auditv1.Query{Last: 1, Follow: true})
	const total = 400
	for next := uint64(2); next <= total; {
		batch, err := follower.Recv()
		if err != nil {
			t.Fatal(err)
		}
		for _, event := range batch.GetEvents() {
			if event.GetSequence() != next || event.GetOrigin().GetStream() != "1" {
				t.Fatalf("got event %d from %v, want %d", event.GetSequence(), event.GetOrigin(), next)
			}
			next++
		}
		// More than the windows hold is written while the follower reads nothing.
		for n := 3; next == 3 && len(batch.GetEvents()) > 0 && n <= total; n++ {
			f.add(from("a", "1"), counting(n, n, 50<<10))
		}
	}
}

func TestRetentionTakesFromTheFloodAndStillVerifies(t *testing.T) {
	inBothDatabases(t, func(t *testing.T, config Config) {
		f := start(t, config, "retention: {sandbox_size: 35KB, total_size: 60KB, sandbox_age: 1h, control_age: 2h}")
		const trimmed = " older events were trimmed to keep the log within its limits of size and age"
		sweep := func(later time.Duration, wantTrimmed int64) {
			t.Helper()
			must(t, f.sweep(t.Context(), time.Now().Add(later)))
			if result := f.verify(); result.GetFirstBreak() != nil || result.GetTrimmed() != wantTrimmed {
				t.Errorf("got %v, want %d trimmed", result, wantTrimmed)
			}
		}
		fill := func(sandbox string, last int) {
			for _, event := range counting(1, last, 10_000) {
				f.add(from(sandbox, sandbox), []*auditv1.Event{event})
			}
		}
		fill("quiet", 2)
		early := f.checkpoint()
		f.add(&auditv1.Origin{Workspace: "default", SandboxUid: "noisy", Source: auditv1.Source_SOURCE_GATEWAY}, []*auditv1.Event{{Message: "created"}})
		fill("noisy", 9)
		sweep(0, 6)
		f.want("noisy", nil, "6"+trimmed+" created 7 8 9")
		f.want("noisy", &auditv1.Query{Filter: &auditv1.Filter{DeniedOnly: true}}, "6"+trimmed)
		f.want("noisy", &auditv1.Query{Last: 3}, "7 8 9")
		fill("third", 1)
		sweep(0, 7)
		f.want("quiet", nil, "1 2")
		sweep(90*time.Minute, 12)
		f.want("noisy", nil, "9"+trimmed+" created")
		sweep(3*time.Hour, 15)
		f.want("noisy", nil, "")
		if result := f.verify(early); result.GetFirstBreak() != nil || result.GetCheckpointsTrimmed() != 1 {
			t.Errorf("got %v", result)
		}
	})
}

func TestBadRequests(t *testing.T) {
	f := start(t, Config{})
	for _, delivery := range []*auditv1.Delivery{
		{Events: counting(1, 1, 0)}, {Origin: from("a", "1"), Events: counting(1, 1025, 0)}, {Origin: from("a", "1"), Events: counting(-1, -1, 0)}, {Origin: from("a", "1"), Events: counting(0, 0, 0)},
	} {
		if _, err := f.client.AppendEvents(t.Context(), &auditv1.AppendEventsRequest{Deliveries: []*auditv1.Delivery{delivery}}); status.Code(err) != codes.InvalidArgument {
			t.Errorf("got %v", err)
		}
	}
	for cursor, code := range map[string]codes.Code{"nonsense": codes.InvalidArgument, fmt.Sprintf(cursorFormat, 5): codes.OutOfRange} {
		if _, err := f.open("a", &auditv1.Query{Cursor: cursor}).Recv(); status.Code(err) != code {
			t.Errorf("%s: got %v, want %v", cursor, err, code)
		}
	}
}

func FuzzParseCursor(f *testing.F) {
	f.Add("v1.000000000000002a")
	f.Add("v1.-00000000000002a")
	f.Fuzz(func(t *testing.T, cursor string) {
		if position, ok := parseCursor(cursor); ok {
			if wanted, err := strconv.ParseUint(strings.TrimPrefix(cursor, "v1."), 16, 63); err != nil || int64(wanted) != position {
				t.Fatalf("%q was read as %d", cursor, position)
			}
		}
	})
}
