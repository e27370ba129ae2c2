package memory

import (
	"context"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestParseBound(t *testing.T) {
	for text, want := range map[string]int64{"": 1 << 30, "128Mi": 128 << 20, "4Gi": 4 << 30, "127Mi": 0, "512": 0, "lots": 0, "-1Gi": 0} {
		got, err := ParseBound(text)
		if got != want || (err != nil) != (want == 0) || err != nil && !strings.Contains(err.Error(), "OPENSHELL_SUPERVISOR_MEMORY") {
			t.Errorf("%q gives %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestNewConnectionsAreRefusedBeforeTheNewestAreEnded(t *testing.T) {
	var warnings []string
	k := NewKeeper(800<<20, func(message string) { warnings = append(warnings, message) })
	var open []context.Context
	for range 10 {
		ctx, release := k.Admit(t.Context())
		defer release()
		open = append(open, ctx)
	}
	for _, step := range []struct {
		heldMiB      int64
		admits       bool
		stillOpen    int
		warningsSaid int
	}{{400, true, 10, 0}, {401, false, 10, 1}, {500, false, 10, 1}, {600, false, 6, 1}, {600, false, 6, 1}, {400, true, 6, 2}} {
		k.judge(usage{held: step.heldMiB << 20})
		_, release := k.Admit(t.Context())
		if release != nil {
			release()
		}
		if (release != nil) != step.admits || len(warnings) != step.warningsSaid {
			t.Errorf("%+v: admitted %t, with the warnings %q", step, release != nil, warnings)
		}
		for i, ctx := range open {
			if (ctx.Err() == nil) != (i < step.stillOpen) {
				t.Errorf("%+v: connection %d: %v", step, i, ctx.Err())
			}
		}
	}
	if want := "4 connections were refused and 4 were ended"; !strings.Contains(warnings[1], want) {
		t.Errorf("%q lacks %q", warnings[1], want)
	}
}

func TestAReaderNoticesASurgeByItself(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	k := NewKeeper(64<<20, func(string) {})
	greedy, release := k.Admit(t.Context())
	defer release()
	runtime.GC()
	hoard := make([]byte, 50<<20)
	if k.pace(); greedy.Err() == nil {
		t.Error("the connection goes on")
	}
	runtime.KeepAlive(hoard)
}

func TestRealMemoryIsNoticedAndSoIsItsReturn(t *testing.T) {
	warnings := make(chan string, 2)
	k := NewKeeper(64<<20, func(message string) { warnings <- message })
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var all sync.WaitGroup
	defer all.Wait()
	defer stop()
	all.Go(func() { k.Run(ctx) })

	oldest, release := k.Admit(ctx)
	defer release()
	greedy, release := k.Admit(ctx)
	hoard := make([]byte, 42<<20)
	for greedy.Err() == nil {
		runtime.GC()
		select {
		case <-greedy.Done():
		case <-time.After(recheck):
		}
	}
	runtime.KeepAlive(hoard)
	release()
	for _, want := range []string{"new connections are refused", "1 were ended"} {
		select {
		case got := <-warnings:
			if !strings.Contains(got, want) {
				t.Errorf("%q lacks %q", got, want)
			}
		case <-ctx.Done():
			t.Fatalf("no warning says %q", want)
		}
	}
	if oldest.Err() != nil {
		t.Error("the older connection was ended too")
	}
}
