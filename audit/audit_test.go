package audit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/openshell/openshell/internal/inproc"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	testing.TB
	*Service
	client auditv1.AuditServiceClient
}

func start(t testing.TB, config Config) fixture {
	config.Path = cmp.Or(config.Path, filepath.Join(t.TempDir(), "audit.db"))
	service, err := Open(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	conn, stop, err := inproc.Serve(func(r grpc.ServiceRegistrar) { auditv1.RegisterAuditServiceServer(r, service) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stop()
		service.Close()
	})
	return fixture{t, service, auditv1.NewAuditServiceClient(conn)}
}

func from(sandbox, stream string) *auditv1.Origin {
	return &auditv1.Origin{Workspace: "default", SandboxUid: sandbox, Source: auditv1.Source_SOURCE_SANDBOX, Stream: stream}
}

func numbered(first, last, padding int) (events []*auditv1.Event) {
	for n := first; n <= last; n++ {
		events = append(events, &auditv1.Event{Sequence: uint64(n), Message: strconv.Itoa(n), Detail: &auditv1.Event_Http{Http: &auditv1.Http{Path: strings.Repeat("/", padding)}}})
	}
	return events
}

func (f fixture) add(origin *auditv1.Origin, events []*auditv1.Event) {
	if _, err := f.client.AppendEvents(f.Context(), &auditv1.AppendEventsRequest{Origin: origin, Events: events}); err != nil {
		f.Fatal(err)
	}
}

func (f fixture) open(sandbox string, query *auditv1.Query) auditv1.AuditService_ReadEventsClient {
	stream, err := f.client.ReadEvents(f.Context(), &auditv1.ReadEventsRequest{Workspace: "default", SandboxUid: sandbox, Query: query})
	if err != nil {
		f.Fatal(err)
	}
	return stream
}

func (f fixture) read(sandbox string, query *auditv1.Query) (messages []string, cursor string) {
	for stream := f.open(sandbox, query); ; {
		batch, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return messages, cursor
		} else if err != nil {
			f.Fatal(err)
		}
		for _, event := range batch.GetEvents() {
			messages, cursor = append(messages, event.GetMessage()), batch.GetCursor()
		}
	}
}

func (f fixture) want(sandbox string, query *auditv1.Query, wanted string) {
	f.Helper()
	if got, _ := f.read(sandbox, query); strings.Join(got, " ") != wanted {
		f.Errorf("got %q, want %q", got, wanted)
	}
}

func TestRetriesAreSkippedAndLogsKeptApart(t *testing.T) {
	config := Config{Path: filepath.Join(t.TempDir(), "audit.db")}
	f := start(t, config)
	f.add(from("a", "1"), numbered(1, 2, 0))
	f.Close()
	f = start(t, config)
	f.add(from("a", "1"), numbered(1, 3, 0))
	f.add(from("a", "2"), numbered(1, 1, 0))
	f.add(from("b", ""), numbered(7, 7, 0))
	f.add(from("b", ""), numbered(7, 7, 0))
	foreign := from("a", "1")
	foreign.Workspace = "other"
	f.add(foreign, numbered(9, 9, 0))
	f.want("a", nil, "1 2 3 1")
	f.want("b", nil, "7 7")
}

// The model is a list, filtered by what each event was made to be.
func TestQueriesAgreeWithAList(t *testing.T) {
	f := start(t, Config{})
	rapid.Check(t, func(t *rapid.T) {
		filter := &auditv1.Filter{
			Since: &timestamppb.Timestamp{Seconds: rapid.Int64Range(0, 3).Draw(t, "since")}, DeniedOnly: rapid.Bool().Draw(t, "denied"),
			Level:   auditv1.Level(rapid.IntRange(0, 5).Draw(t, "level")),
			Sources: rapid.SampledFrom([][]auditv1.Source{nil, {1}, {2}, {1, 2}}).Draw(t, "sources"),
		}
		sandbox, n := uuid.NewString(), 0

		grow := func() (added []string) {
			for range rapid.IntRange(0, 4).Draw(t, "batches") {
				origin := from(sandbox, "")
				origin.Source = auditv1.Source(rapid.IntRange(1, 2).Draw(t, "source"))
				events := numbered(n+1, n+rapid.IntRange(1, 4).Draw(t, "events"), rapid.SampledFrom([]int{0, 0, 0, 0, pageBytes / 3}).Draw(t, "padding"))
				n += len(events)
				for _, event := range events {
					event.Time = &timestamppb.Timestamp{Seconds: rapid.Int64Range(0, 3).Draw(t, "time")}
					level, verdict := auditv1.Level_LEVEL_INFO, auditv1.Verdict(rapid.IntRange(0, 3).Draw(t, "verdict"))
					if event.GetHttp().Decision = (&auditv1.Decision{Verdict: verdict}); verdict == 0 {
						level = auditv1.Level(rapid.IntRange(1, 5).Draw(t, "diagnostic"))
						event.Detail = &auditv1.Event_Diagnostic{Diagnostic: &auditv1.Diagnostic{Level: level}}
					}
					if event.Time.Seconds >= filter.Since.Seconds && (filter.Level == 0 || level <= filter.Level) &&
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
	f.add(from("a", "1"), numbered(1, 2, 0))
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
		for n := 3; next == 3 && n <= total; n++ {
			f.add(from("a", "1"), numbered(n, n, 50<<10))
		}
	}
}

func TestRetention(t *testing.T) {
	f := start(t, Config{MaxLogBytes: 35_000, MaxTotalBytes: 55_000, MaxAge: time.Hour})
	const trimmed = " older events were trimmed to keep the log within its limits of size and age"
	sweep := func(later time.Duration) {
		if err := f.sweep(t.Context(), time.Now().Add(later)); err != nil {
			t.Fatal(err)
		}
	}
	fill := func(sandbox string, first, last int) {
		for _, event := range numbered(first, last, 10_000) {
			f.add(from(sandbox, "1"), []*auditv1.Event{event})
		}
	}
	fill("quiet", 1, 2)
	fill("noisy", 1, 9)
	f.want("quiet", nil, "1 2")
	f.want("noisy", &auditv1.Query{Last: 5}, "6"+trimmed+" 7 8 9")
	f.want("noisy", &auditv1.Query{Filter: &auditv1.Filter{DeniedOnly: true}}, "6"+trimmed)
	f.want("noisy", &auditv1.Query{Last: 3}, "7 8 9")

	follower := f.open("quiet", &auditv1.Query{Follow: true})
	fill("third", 1, 1)
	for {
		// The sweep in the background is what must do this.
		if got, _ := f.read("quiet", nil); got[0] != "1" {
			break
		}
	}
	f.want("quiet", nil, "1"+trimmed+" 2")
	f.want("third", nil, "1")
	if _, err := follower.Recv(); err != nil {
		t.Error(err)
	}
	sweep(90 * time.Minute)
	f.want("noisy", nil, "9"+trimmed)
	sweep(3 * time.Hour)
	f.want("noisy", nil, "")
}

func TestBadRequests(t *testing.T) {
	f := start(t, Config{})
	for _, request := range []*auditv1.AppendEventsRequest{
		{Events: numbered(1, 1, 0)}, {Origin: from("a", "1"), Events: numbered(1, 1025, 0)}, {Origin: from("a", "1"), Events: numbered(-1, -1, 0)},
	} {
		if _, err := f.client.AppendEvents(t.Context(), request); status.Code(err) != codes.InvalidArgument {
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

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{1, 100} {
		b.Run(fmt.Sprintf("batch=%d", size), func(b *testing.B) {
			f, n := start(b, Config{}), 0
			for ; b.Loop(); n += size {
				f.add(from("a", "1"), numbered(n+1, n+size, 150))
			}
			b.ReportMetric(float64(n)/b.Elapsed().Seconds(), "events/s")
		})
	}
}

func TestAQueryForDenialsHidesNoLoss(t *testing.T) {
	f := start(t, Config{})
	for _, event := range []*auditv1.Event{
		{Message: "dropped", Detail: &auditv1.Event_Finding{Finding: &auditv1.Finding{Type: "openshell.audit.events_dropped"}}},
		{Message: "other", Detail: &auditv1.Event_Finding{Finding: &auditv1.Finding{Type: "other"}}},
		{Message: "failed", Detail: &auditv1.Event_Network{Network: &auditv1.Network{Activity: auditv1.Network_ACTIVITY_FAIL}}},
	} {
		f.add(from("a", ""), []*auditv1.Event{event})
	}
	f.want("a", &auditv1.Query{Filter: &auditv1.Filter{DeniedOnly: true}}, "dropped")
	f.want("a", &auditv1.Query{Filter: &auditv1.Filter{DeniedOnly: true, WithFailures: true}}, "dropped failed")
}
