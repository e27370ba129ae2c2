package gateway

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

var (
	startFrame  = &processv1.Input{Frame: &processv1.Input_Start{Start: &processv1.Command{Argv: []string{"cat"}}}}
	attachFrame = &processv1.Input{Frame: &processv1.Input_Attach{Attach: &processv1.Attach{}}}
)

type execClient = gatewayv1.SandboxService_ExecSandboxClient

func stdinFrame(data []byte) *processv1.Input {
	return &processv1.Input{Frame: &processv1.Input_Stdin{Stdin: data}}
}

// tell leaves any failure to show in the output.
func tell(stream execClient, input *processv1.Input) {
	_ = stream.Send(&gatewayv1.ExecSandboxRequest{Input: input})
}

func (w *world) exec(ctx context.Context, name string, first *processv1.Input) execClient {
	stream := must(w.ExecSandbox(ctx))
	_ = stream.Send(&gatewayv1.ExecSandboxRequest{Name: named(name), Input: first})
	return stream
}

// finish ends a process, and returns once the gateway has ended the call.
func (w *world) finish(stream execClient) {
	w.t.Helper()
	tell(stream, &processv1.Input{Frame: &processv1.Input_CloseStdin{CloseStdin: &processv1.CloseStdin{}}})
	_ = stream.CloseSend()
	w.want(must(stream.Recv()).GetExit().GetCode(), 7)
	_, err := stream.Recv()
	w.want(err, io.EOF)
}

func TestExecCopiesBothWays(t *testing.T) {
	w := newWorld(t)
	uid := w.create("lab", nil, "").GetUid()
	stream := w.exec(w.ctx, "lab", startFrame)
	must(stream.Recv())
	const frames = 200
	var sending sync.WaitGroup
	sending.Go(func() {
		for i := range frames {
			tell(stream, stdinFrame(bytes.Repeat([]byte{byte(i)}, 64<<10)))
		}
	})
	for i := range frames {
		if !bytes.Equal(must(stream.Recv()).GetStdout(), bytes.Repeat([]byte{byte(i)}, 64<<10)) {
			t.Fatalf("frame %d came back changed", i)
		}
	}
	sending.Wait()
	w.finish(stream)
	s := w.driver.supervisor(uid)
	s.await(func() bool { return s.relays == 0 })
}

func TestClientThatDoesNotReadIsSlowedAndDelaysNobody(t *testing.T) {
	w := newWorld(t)
	s := w.running("lab", nil, "")
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	must(w.exec(ctx, "lab", &processv1.Input{Frame: &processv1.Input_Start{Start: &processv1.Command{Argv: []string{"yes"}}}}).Recv())
	for before := int64(-1); before != s.flooded.Load(); {
		before = s.flooded.Load()
		other := w.exec(w.ctx, "lab", startFrame)
		must(other.Recv())
		w.finish(other)
	}
	if s.flooded.Load() == flood {
		t.Error("the gateway took 256 MiB that nobody read")
	}
	cancel()
	s.await(func() bool { return s.relays == 0 })
}

func TestExecRefusals(t *testing.T) {
	w := newWorld(t, func(config *Config) { config.timing.Patience = 10 * time.Second })
	s := w.running("lab", nil, "")
	reserved := &processv1.Input{Frame: &processv1.Input_Start{Start: &processv1.Command{Env: map[string]string{"OPENSHELL_X": ""}}}}
	for part, first := range map[string]*processv1.Input{"start, attach or connect": stdinFrame(nil), "reserved prefix": reserved} {
		_, err := w.exec(w.ctx, "lab", first).Recv()
		w.wantError(err, codes.InvalidArgument, part)
	}
	after := func(act func(execClient)) error {
		stream := w.exec(w.ctx, "lab", startFrame)
		must(stream.Recv())
		act(stream)
		_, err := stream.Recv()
		return err
	}
	telling := func(input *processv1.Input) error { return after(func(stream execClient) { tell(stream, input) }) }
	failing := func(code codes.Code) error {
		return telling(&processv1.Input{Frame: &processv1.Input_Signal{Signal: int32(code)}})
	}
	w.wantError(telling(startFrame), codes.InvalidArgument, "after the first")
	w.wantError(telling(stdinFrame(make([]byte, 64<<10+1))), codes.InvalidArgument, "at most 65536")
	w.wantError(failing(codes.ResourceExhausted), codes.ResourceExhausted, "from the runtime")
	// A sandbox cannot make a stream look finished.
	w.wantError(failing(codes.OK), codes.Unavailable, "from the runtime")
	w.wantError(after(func(execClient) { s.do(func() { s.end(s.uid(), "out of memory") }) }), codes.FailedPrecondition, "out of memory")

	w.stop("lab")
	w.reaches("lab", stopped)
	_, err := w.exec(w.ctx, "lab", startFrame).Recv()
	w.wantError(err, codes.FailedPrecondition, "Stopped", "openshell sandbox start lab")
}

func TestRelayIsSingleUseAndBoundToItsSandbox(t *testing.T) {
	w := newWorld(t)
	own, other := w.running("own", nil, ""), w.running("other", nil, "")
	own.do(func() { own.offers = []string{} })
	w.exec(w.ctx, "own", startFrame)
	var id string
	own.await(func() bool { id = strings.Join(own.offers, ""); return id != "" })
	try := func(s *scriptedSupervisor, id string) error {
		_, err := must(answer(s.alive, sessionv1.NewSessionServiceClient(w.conn), id)).Recv()
		return err
	}
	w.wantError(try(other, id), codes.NotFound)
	w.wantError(try(own, "made-up"), codes.NotFound)
	w.want(try(own, id), nil)
	w.wantError(try(own, id), codes.NotFound)
}

func TestRelaysAreBoundedPerSandbox(t *testing.T) {
	w := newWorld(t)
	w.running("full", nil, "")
	w.running("other", nil, "")
	var last execClient
	for range 256 {
		last = w.exec(w.ctx, "full", startFrame)
		must(last.Recv())
	}
	_, err := w.exec(w.ctx, "full", startFrame).Recv()
	w.wantError(err, codes.ResourceExhausted, "256")
	must(w.exec(w.ctx, "other", startFrame).Recv())
	w.finish(last)
	must(w.exec(w.ctx, "full", startFrame).Recv())
}

func TestWaitsForASilentSupervisorAreBounded(t *testing.T) {
	w := newWorld(t, func(config *Config) { config.timing.Patience = brief })
	s := w.running("lab", nil, "")
	s.do(func() { s.offers, s.deaf = []string{}, true })
	_, err := w.exec(w.ctx, "lab", startFrame).Recv()
	w.wantError(err, codes.Unavailable, "does not answer")
	labels, _ := w.events("lab", "")
	w.wantText(labels, "INSTALL")
}

func TestEventsAreFlushedStampedAndClipped(t *testing.T) {
	w := newWorld(t)
	s, victim := w.running("lab", nil, ""), w.running("victim", nil, "")
	s.note(&auditv1.Event{
		Message: "forged", Origin: &auditv1.Origin{Workspace: "default", SandboxUid: victim.uid(), Source: auditv1.Source_SOURCE_GATEWAY},
		Detail: &auditv1.Event_Http{Http: &auditv1.Http{Flow: &auditv1.Flow{Host: strings.Repeat("é", 1<<19)}}},
	})
	s.note(&auditv1.Event{Detail: &auditv1.Event_Config{Config: &auditv1.Config{State: "APPROVED", Actor: "admin"}}})
	s.note(&auditv1.Event{Detail: &auditv1.Event_Access{Access: &auditv1.Access{Login: true, Subject: "admin"}}})
	w.events("lab", "")
	labels, events := w.events("lab", "")
	w.want(strings.Contains(fmt.Sprint(events), "admin"), false)
	w.want(strings.Count(fmt.Sprint(labels), "forged"), 1)
	event := events[slices.Index(labels, "forged")]
	wanted := &auditv1.Origin{Workspace: "default", SandboxUid: s.uid(), SandboxName: "lab", Source: auditv1.Source_SOURCE_SANDBOX, Stream: s.uid() + "/1", Creator: "owner", Hostname: must(os.Hostname())}
	if !proto.Equal(event.GetOrigin(), wanted) || proto.Size(event) > 5000 || event.GetTime() == nil {
		t.Errorf("stored %d bytes from %v at %v", proto.Size(event), event.GetOrigin(), event.GetTime())
	}
	if labels, _ = w.events("victim", ""); slices.Contains(labels, "forged") {
		t.Error("one sandbox wrote to another's log")
	}
	_, err := must(w.ReadSandboxEvents(w.ctx, &gatewayv1.ReadSandboxEventsRequest{Name: "workspaces/other/sandboxes/lab", Uid: s.uid()})).Recv()
	w.wantError(err, codes.NotFound, "workspace")
}

func TestARelayThatBreaksInTheSandboxIsNotTheClientLeaving(t *testing.T) {
	w := newWorld(t)
	w.running("run", forClient, "")
	broken := w.exec(w.ctx, "run", attachFrame)
	must(broken.Recv())
	tell(broken, &processv1.Input{Frame: &processv1.Input_Signal{Signal: int32(codes.Unavailable)}})
	_, err := broken.Recv()
	w.wantError(err, codes.Unavailable)
	w.want(w.get("run").GetStatus().GetPhase(), ready)

	ctx, leave := context.WithCancel(w.ctx)
	must(w.exec(ctx, "run", attachFrame).Recv())
	leave()
	w.vanishes("run")
}

func TestAChangeFailsWithItsEvent(t *testing.T) {
	w := newWorld(t)
	if err := w.gateway.db.DB.Write(w.ctx, func(tx *sqlstore.Tx) error { return tx.Exec(`UPDATE outbox_state SET bytes = bytes + 1000000000`) }); err != nil {
		t.Fatal(err)
	}
	_, err := w.SetSetting(w.ctx, &gatewayv1.SetSettingRequest{Scope: "global", Key: "proposal_approval_mode", Value: "auto"})
	w.wantError(err, codes.Unavailable, "nothing changes without its event")
	w.want(must(w.GetSettings(w.ctx, &gatewayv1.GetSettingsRequest{Scope: "global"})).GetValues()["proposal_approval_mode"].GetValue(), "")
}
