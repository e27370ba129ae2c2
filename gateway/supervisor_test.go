package gateway

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/token"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// unloadable makes a scripted supervisor refuse a policy that names it.
const unloadable = "unloadable.example.com"

// flood is far more frames than every window on the way can hold.
const flood = 4096

// scriptedSupervisor follows the session contract. Its processes echo their input.
type scriptedSupervisor struct {
	*scriptedDriver
	request *driverv1.StartSandboxRequest
	alive   context.Context
	kill    func()

	client   sessionv1.SessionServiceClient
	stream   sessionv1.SessionService_OpenSessionClient
	status   *sessionv1.Status
	welcomes []*sessionv1.Welcome
	config   *sessionv1.Config
	pushed   int
	graces   []time.Duration
	unsent   []*auditv1.Event
	sequence uint64
	// offers collects relay ids instead of answering them, while it is not nil.
	offers []string
	// relays counts the open ones.
	relays int
	// flooded counts the frames that the program "yes" has got rid of.
	flooded atomic.Int64
}

func startSupervisor(d *scriptedDriver, request *driverv1.StartSandboxRequest) *scriptedSupervisor {
	s := &scriptedSupervisor{scriptedDriver: d, request: request, status: &sessionv1.Status{}}
	s.alive, s.kill = context.WithCancel(token.Attach(d.ctx, request.GetSupervisor().GetSessionToken()))
	d.running.Go(func() {
		for s.awaitWithin(s.alive, func() bool { return !s.away }) == nil && s.alive.Err() == nil {
			if err := s.session(); errors.Is(err, io.EOF) || status.Code(err) == codes.Unauthenticated {
				s.do(func() {
					if s.alive.Err() == nil {
						s.end(s.uid(), "the supervisor exited")
					}
				})
			}
			time.Sleep(2 * time.Millisecond)
		}
	})
	return s
}

func (s *scriptedSupervisor) uid() string { return s.request.GetSpec().GetUid() }

func (s *scriptedSupervisor) session() error {
	var address string
	s.do(func() { address = s.request.GetSupervisor().GetGatewayAddress() })
	conn := s.dialGateway(address)
	defer conn.Close()
	client := sessionv1.NewSessionServiceClient(conn)
	stream, err := client.OpenSession(s.alive)
	if err != nil {
		return err
	}
	s.report(func(*sessionv1.Status) { s.client, s.stream = client, stream })
	for {
		received, err := stream.Recv()
		if err != nil {
			return err
		}
		switch message := received.GetMessage().(type) {
		case *sessionv1.GatewayMessage_Welcome:
			s.do(func() { s.welcomes = append(s.welcomes, message.Welcome) })
			s.load(message.Welcome.GetConfig())
		case *sessionv1.GatewayMessage_Config:
			s.do(func() { s.pushed++ })
			s.load(message.Config)
		case *sessionv1.GatewayMessage_OpenRelay:
			s.running.Go(func() { s.relay(client, message.OpenRelay.GetId()) })
		case *sessionv1.GatewayMessage_FlushEvents:
			if s.flush(client) {
				s.do(func() {
					_ = stream.Send(&sessionv1.SupervisorMessage{Message: &sessionv1.SupervisorMessage_Flushed{Flushed: message.FlushEvents}})
				})
			}
		case *sessionv1.GatewayMessage_Shutdown:
			s.do(func() { s.graces = append(s.graces, message.Shutdown.GetGrace().AsDuration()) })
			if s.flush(client) {
				s.do(func() { s.stream, _ = nil, stream.CloseSend() })
			}
		}
	}
}

func (s *scriptedSupervisor) report(change func(*sessionv1.Status)) {
	s.do(func() {
		change(s.status)
		if s.stream != nil {
			_ = s.stream.Send(&sessionv1.SupervisorMessage{Message: &sessionv1.SupervisorMessage_Status{Status: s.status}})
		}
	})
}

func (s *scriptedSupervisor) load(config *sessionv1.Config) {
	s.report(func(current *sessionv1.Status) {
		if s.config, current.Failure = config, s.failure; s.failure != "" {
			return
		}
		current.Confinement = &runtimev1.Confinement{LandlockAbi: 3, Applied: s.welcomes[0].GetWorkload().GetFiles().GetPaths()}
		if s.slow {
			return
		}
		current.ConfigRevision, current.ConfigError = config.GetRevision(), ""
		if _, _, err := policy.Parse("", []byte(config.GetPolicy())); err == nil && !strings.Contains(config.GetPolicy(), unloadable) {
			current.PolicyVersion, current.PolicyGlobal = config.GetPolicyVersion(), config.GetPolicyGlobal()
		} else if current.ConfigError = "it will not load"; !config.GetRetainLastValid() {
			current.PolicyVersion = 0
		}
	})
}

// configured waits for a configuration that meets the condition.
func (s *scriptedSupervisor) configured(condition func(*sessionv1.Config) bool) (config *sessionv1.Config) {
	s.await(func() bool { config = s.config; return config != nil && condition(config) })
	return config
}

func (s *scriptedSupervisor) workload() (workload *runtimev1.Workload) {
	s.do(func() { workload = s.welcomes[len(s.welcomes)-1].GetWorkload() })
	return workload
}

func (s *scriptedSupervisor) shutdowns() (graces []time.Duration) {
	s.do(func() { graces = slices.Clone(s.graces) })
	return graces
}

// note holds an event until it is asked for.
func (s *scriptedSupervisor) note(event *auditv1.Event) {
	s.do(func() {
		s.sequence++
		event.Sequence, s.unsent = s.sequence, append(s.unsent, event)
	})
}

func (s *scriptedSupervisor) flush(client sessionv1.SessionServiceClient) bool {
	var events []*auditv1.Event
	var deaf bool
	// Events are sent again each time, which the store must not mind.
	s.do(func() { events, deaf = slices.Clone(s.unsent), s.deaf })
	if deaf {
		return false
	}
	_, err := client.ReportEvents(s.alive, &sessionv1.ReportEventsRequest{Events: events})
	return err == nil
}

func answer(ctx context.Context, client sessionv1.SessionServiceClient, id string) (sessionv1.SessionService_RelayExecClient, error) {
	return client.RelayExec(metadata.AppendToOutgoingContext(ctx, "openshell-relay", id))
}

func (s *scriptedSupervisor) relay(client sessionv1.SessionServiceClient, id string) {
	held := false
	s.do(func() {
		if s.relays++; s.offers != nil {
			s.offers, held = append(s.offers, id), true
		}
	})
	defer s.do(func() { s.relays-- })
	if held {
		return
	}
	stream, err := answer(s.alive, client, id)
	for err == nil {
		var input *processv1.Input
		if input, err = stream.Recv(); err != nil {
			return
		}
		output := &processv1.Output{Frame: &processv1.Output_Started{Started: &processv1.Started{Pid: 2}}}
		relayed := &sessionv1.RelayedOutput{Frame: &sessionv1.RelayedOutput_Output{Output: output}}
		switch frame := input.GetFrame().(type) {
		case *processv1.Input_Start:
			if slices.Contains(frame.Start.GetArgv(), "yes") {
				output.Frame = &processv1.Output_Stdout{Stdout: make([]byte, 64<<10)}
				s.running.Go(func() {
					for s.flooded.Load() < flood && stream.Send(relayed) == nil {
						s.flooded.Add(1)
					}
				})
				continue
			}
		case *processv1.Input_Stdin:
			output.Frame = &processv1.Output_Stdout{Stdout: frame.Stdin}
		case *processv1.Input_CloseStdin:
			output.Frame = &processv1.Output_Exit{Exit: &processv1.Exit{Code: 7}}
		case *processv1.Input_Signal:
			relayed.Frame = &sessionv1.RelayedOutput_Error{Error: &sessionv1.RelayError{Code: uint32(frame.Signal), Message: "from the runtime"}}
		}
		err = stream.Send(relayed)
	}
}
