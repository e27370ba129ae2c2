package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/audit"
	"github.com/openshell/openshell/e2e/internal/harness"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// wanted is how many events each query finds, spread evenly through a trail of either size.
const wanted = 50

var trailSizes = [2]int{100_000, 1_000_000}

// countRecorded fails unless every request at the supervisor's full rate has its event.
func countRecorded(ctx context.Context, user *harness.User, clientProgram string) error {
	openshell := contender{"openshell", []string{filepath.Join(user.Bin, "openshell")}}
	if err := provide(ctx, user, clientProgram); err != nil {
		return err
	}
	before, began := served.Load(), time.Now()
	if _, err := openshell.run(ctx, user, slices.Concat([]string{"run"}, inspected, []string{"--", clientProgram, "client", flooding.name})...); err != nil {
		return err
	}
	events, err := openshell.run(ctx, user, "audit", "export", "--class", "http,finding", "--since", began.UTC().Format(time.RFC3339Nano))
	requests, recorded := served.Load()-before, int64(bytes.Count(events, []byte(`"class_uid":4002`)))
	fmt.Printf("At the full rate: %d requests in %v, %d recorded\n\n", requests, loadTime, recorded)
	if err == nil && (recorded != requests || bytes.Contains(events, []byte("openshell.audit."))) {
		return errors.New("events were dropped")
	}
	return err
}

// compareQueries times the whole command on two trails, which take turns.
func compareQueries(ctx context.Context, user *harness.User) (err error) {
	var trails [2]contender
	for i, size := range trailSizes {
		home := filepath.Join(user.Home, fmt.Sprint("trail-", size))
		if err := fillTrail(ctx, home+"/state", size); err != nil {
			return err
		}
		trails[i] = contender{"openshell", []string{"env", "OPENSHELL_HOME=" + home, filepath.Join(user.Bin, "openshell")}}
		defer func() {
			_, stopErr := trails[i].run(ctx, user, "gateway", "stop")
			err = errors.Join(err, stopErr)
		}()
	}
	table := newTable()
	fmt.Fprintf(table, "audit export, %d found (median of %d)\t%d events\t%d events\n", wanted, startRounds, trailSizes[0], trailSizes[1])
	for _, filter := range [][]string{{"--host", "rare.example.com"}, {"--verdict", "denied", "--class", "http", "--actor", "/usr/bin/curl"}} {
		var samples [2][]float64
		for range startRounds + 1 {
			for i, trail := range trails {
				began := time.Now()
				found, err := trail.run(ctx, user, append([]string{"audit", "export"}, filter...)...)
				if n := bytes.Count(found, []byte("\n")); err != nil || n != wanted {
					return errors.Join(err, fmt.Errorf("%v found %d events, not %d", filter, n, wanted))
				}
				samples[i] = append(samples[i], milliseconds(time.Since(began)))
			}
		}
		small, large := median(samples[0][1:]), median(samples[1][1:])
		fmt.Fprintf(table, "%v\t%.0f ms\t%.0f ms (%.2fx)\n", filter, small, large, large/small)
	}
	return table.Flush()
}

// fillTrail stores requests of 20 sandboxes to 100 hosts, in batches of 200.
func fillTrail(ctx context.Context, dir string, size int) error {
	const batch = 200
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	service, err := audit.Open(ctx, audit.Config{Dir: dir})
	if err != nil {
		return err
	}
	defer service.Close()
	for first := 0; first < size && err == nil; first += batch {
		name := fmt.Sprint("box-", first/batch%20)
		delivery := &auditv1.Delivery{Origin: &auditv1.Origin{Workspace: "default", SandboxUid: name, SandboxName: name, Source: auditv1.Source_SOURCE_SANDBOX}}
		for n := first; n < first+batch; n++ {
			request := &auditv1.Http{
				Flow: &auditv1.Flow{Executable: "/usr/bin/curl", Host: fmt.Sprintf("h%d.example.com", (first/batch+n%3)%100), Port: 443}, Method: "GET", Path: fmt.Sprint("/", n),
				Decision: &auditv1.Decision{Verdict: auditv1.Verdict_VERDICT_ALLOWED, Rule: "bench", Engine: "l7"},
			}
			if n%(size/wanted) == 0 {
				request.Flow.Host, request.Decision.Verdict = "rare.example.com", auditv1.Verdict_VERDICT_DENIED
			}
			delivery.Events = append(delivery.Events, &auditv1.Event{Time: timestamppb.Now(), Detail: &auditv1.Event_Http{Http: request}})
		}
		_, err = service.AppendEvents(ctx, &auditv1.AppendEventsRequest{Deliveries: []*auditv1.Delivery{delivery}})
	}
	return err
}
