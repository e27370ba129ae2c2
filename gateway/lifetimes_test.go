package gateway

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// shortIdleTimeout leaves a busy machine time to note a use.
var shortIdleTimeout = durationpb.New(2 * time.Second)

func (w *world) wantOneEvent(name, uid, label string) {
	w.t.Helper()
	labels, _ := w.events(name, uid)
	if len(slices.DeleteFunc(slices.Clone(labels), func(l string) bool { return l != label })) != 1 {
		w.t.Errorf("%v should have %s once", labels, label)
	}
}

func TestATTLOutlastsAStopARestartAndTheGatewaysIdleness(t *testing.T) {
	w := newWorld(t)
	lab := w.create("lab", &gatewayv1.SandboxSpec{Ttl: durationpb.New(2 * time.Second)}, "")
	w.create("other", nil, "")
	for _, name := range []string{"lab", "other"} {
		w.stop(name)
		w.reaches(name, stopped)
	}
	w.config.IdleTimeout = 4 * brief
	w.restart()
	<-w.served
	w.want([]any{w.ctx.Err(), time.Now().After(lab.GetExpireTime().AsTime())}, "[<nil> true]")
	w.config.IdleTimeout = 0
	w.restart()
	w.vanishes("lab")
	w.wantOneEvent("lab", lab.GetUid(), "EXPIRED")
	w.want(w.get("other").GetStatus().GetPhase(), stopped)
}

func TestOnlyAnIdleSandboxIsStopped(t *testing.T) {
	w := newWorld(t)
	spec := &gatewayv1.SandboxSpec{IdleTimeout: shortIdleTimeout}
	w.create("attended", spec, "")
	stream := w.exec(w.ctx, "attended", startFrame)
	must(stream.Recv())
	talker := w.running("talker", spec, "")
	w.want(talker.configured(func(*sessionv1.Config) bool { return true }).GetTrafficInterval().AsDuration(), "500ms")
	var client sessionv1.SessionServiceClient
	talker.do(func() { client = talker.client })

	// It is the youngest, so it would stop last if the others were not in use.
	uid := w.running("quiet", spec, "").uid()
	traffic := time.NewTicker(brief)
	defer traffic.Stop()
	for w.get("quiet").GetStatus().GetPhase() != stopped {
		<-traffic.C
		talker.note(&auditv1.Event{Detail: &auditv1.Event_Network{Network: &auditv1.Network{}}})
		talker.flush(client)
	}
	w.wantOneEvent("quiet", uid, "IDLE")
	w.start("quiet")
	w.want([]any{w.get("attended").GetStatus().GetPhase(), w.get("talker").GetStatus().GetPhase()}, []any{ready, ready})
	w.finish(stream)
	w.reaches("attended", stopped)
	w.reaches("talker", stopped)
	w.want(w.reaches("quiet", stopped).GetStatus().GetIdleGeneration(), 2)
}

func TestAnIdleSandboxThatIsNotToBeKeptIsDeleted(t *testing.T) {
	w := newWorld(t)
	w.running("lab", &gatewayv1.SandboxSpec{IdleTimeout: durationpb.New(time.Second), Lifetime: gatewayv1.Lifetime_LIFETIME_MAIN_PROCESS}, "")
	w.restart()
	w.vanishes("lab")
}

func TestLifetimesHaveBounds(t *testing.T) {
	w := newWorld(t)
	for flag, spec := range map[string]*gatewayv1.SandboxSpec{
		"--ttl": {Ttl: durationpb.New(-time.Hour)}, "--idle-timeout": {IdleTimeout: &durationpb.Duration{Seconds: 1 << 60}},
	} {
		_, err := w.CreateSandbox(w.ctx, &gatewayv1.CreateSandboxRequest{Parent: parent, Spec: spec})
		w.wantError(err, codes.InvalidArgument, flag, "365 days")
	}
}
