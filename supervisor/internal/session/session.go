// Package session is the supervisor's link to the gateway. The link may be down for
// any length of time: nothing that enforces policy waits on it.
package session

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/spool"
	"github.com/openshell/openshell/internal/uplink"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const callTimeout = 30 * time.Second

// ErrOver means that the gateway no longer knows this run of the sandbox.
var ErrOver = uplink.ErrOver

// Handler acts on what the gateway sends.
type Handler interface {
	// Welcome starts every session. Like Configure, it is never called concurrently.
	Welcome(context.Context, *sessionv1.Welcome)
	Configure(context.Context, *sessionv1.Config)
	// PrepareCommand may add to the environment of a process that is about to start.
	PrepareCommand(*processv1.Command)
	Exec(context.Context) (grpc.BidiStreamingClient[processv1.Input, processv1.Output], error)
	// Forwarded is told of a connection into the sandbox when it is made, and with a cause if it fails or is dropped.
	Forwarded(port uint32, failure string)
	FlushEvents(context.Context) error
	Shutdown(grace time.Duration)
}

// Session is safe for concurrent use.
type Session struct {
	client *uplink.Link

	configuring sync.Mutex

	mu       sync.Mutex
	status   *sessionv1.Status
	attached int // relays to the main process
	resumeBy time.Time
	stream   sessionv1.SessionService_OpenSessionClient
	ended    chan struct{} // closed when stream ends
	leaving  bool
}

// New prepares a session with the gateway that a bootstrap names. If that is on a network,
// unreachable is told once for each outage why it cannot be reached.
func New(bootstrap *sessionv1.Bootstrap, unreachable func(error)) (*Session, error) {
	link, err := uplink.New(bootstrap, unreachable)
	if err != nil {
		return nil, err
	}
	return &Session{client: link, status: &sessionv1.Status{}}, nil
}

// Run keeps a session open until ctx ends, the session is closed, or the gateway answers [ErrOver].
func (s *Session) Run(ctx context.Context, handler Handler) error {
	for failures := 0; ; failures++ {
		welcomed, err := s.serve(ctx, handler)
		if status.Code(err) == codes.Unauthenticated {
			if err = s.client.Renew(ctx); errors.Is(err, ErrOver) {
				return err
			}
		}
		s.mu.Lock()
		leaving := s.leaving
		s.mu.Unlock()
		switch {
		case leaving:
			return nil
		case welcomed:
			failures = 0
		case err != nil:
			// This replica may have lost its database, and another not.
			s.client.Move()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(s.client.Pause(failures)):
		}
	}
}

func (s *Session) serve(ctx context.Context, handler Handler) (welcomed bool, err error) {
	streamCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.client.OpenSession(streamCtx)
	if err != nil {
		return false, err
	}
	ended := make(chan struct{})
	defer close(ended)
	s.mu.Lock()
	s.stream, s.ended = stream, ended
	s.sendStatus()
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		s.stream = nil
		s.mu.Unlock()
	}()

	for {
		received, err := stream.Recv()
		if err != nil {
			return welcomed, err
		}
		switch message := received.GetMessage().(type) {
		case *sessionv1.GatewayMessage_Welcome:
			s.inTurn(func() { handler.Welcome(ctx, message.Welcome) })
			if interval := message.Welcome.GetPollInterval().AsDuration(); interval > 0 && !welcomed {
				go s.poll(streamCtx, interval, func(config *sessionv1.Config) { handler.Configure(ctx, config) })
			}
			welcomed = true
		case *sessionv1.GatewayMessage_Config:
			s.inTurn(func() { handler.Configure(ctx, message.Config) })
		case *sessionv1.GatewayMessage_OpenRelay:
			go s.relay(ctx, streamCtx.Done(), message.OpenRelay.GetId(), handler)
		case *sessionv1.GatewayMessage_FlushEvents:
			go s.flush(streamCtx, message.FlushEvents, handler)
		case *sessionv1.GatewayMessage_Shutdown:
			handler.Shutdown(message.Shutdown.GetGrace().AsDuration())
		}
	}
}

func (s *Session) inTurn(configure func()) {
	s.configuring.Lock()
	defer s.configuring.Unlock()
	configure()
}

func (s *Session) poll(ctx context.Context, interval time.Duration, configure func(*sessionv1.Config)) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		s.inTurn(func() {
			call, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			if config, err := s.client.GetConfig(call, &sessionv1.GetConfigRequest{}); err == nil {
				configure(config)
			}
		})
	}
}

func (s *Session) flush(ctx context.Context, id uint64, handler Handler) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if handler.FlushEvents(ctx) == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.send(&sessionv1.SupervisorMessage{Message: &sessionv1.SupervisorMessage_Flushed{Flushed: id}})
	}
}

// Update changes the status and tells the gateway, now or when it is back.
func (s *Session) Update(change func(*sessionv1.Status)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s.status)
	s.sendStatus()
}

func (s *Session) sendStatus() {
	current := proto.CloneOf(s.status)
	// The gateway tears the sandbox down on this news, so it waits until clients have all the output.
	if (s.attached > 0 || time.Now().Before(s.resumeBy)) && !s.leaving {
		current.MainExit = nil
	}
	s.send(&sessionv1.SupervisorMessage{Message: &sessionv1.SupervisorMessage_Status{Status: current}})
}

// send ignores failure: the stream's reader learns of it, and the next session repeats the status.
func (s *Session) send(message *sessionv1.SupervisorMessage) {
	if s.stream != nil {
		_ = s.stream.Send(message)
	}
}

// LeaseCredentials fetches the values of the sandbox's keys.
func (s *Session) LeaseCredentials(ctx context.Context) (*sessionv1.CredentialLease, error) {
	return s.client.LeaseCredentials(ctx, &sessionv1.LeaseCredentialsRequest{})
}

// StoreEvents returns once the gateway has stored the events.
func (s *Session) StoreEvents(ctx context.Context, batch spool.Batch) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := s.client.ReportEvents(ctx, reportOf(batch))
	return err
}

// reportOf spares the events another decoding and encoding: a message's unknown bytes are sent as they are.
func reportOf(batch spool.Batch) *sessionv1.ReportEventsRequest {
	request := &sessionv1.ReportEventsRequest{}
	field, size := request.ProtoReflect().Descriptor().Fields().ByName("events").Number(), 0
	for _, event := range batch {
		size += protowire.SizeTag(field) + protowire.SizeBytes(len(event))
	}
	encoded := make([]byte, 0, size)
	for _, event := range batch {
		encoded = protowire.AppendBytes(protowire.AppendTag(encoded, field, protowire.BytesType), event)
	}
	request.ProtoReflect().SetUnknown(encoded)
	return request
}

// ReportDrafts returns once the gateway has dealt with the drafts.
func (s *Session) ReportDrafts(ctx context.Context, drafts []*sessionv1.Draft) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := s.client.ReportDrafts(ctx, &sessionv1.ReportDraftsRequest{Drafts: drafts})
	return err
}

// SubmitProposals fails at once if the gateway is away, since an agent is waiting for the answer.
func (s *Session) SubmitProposals(ctx context.Context, request *sessionv1.SubmitProposalsRequest) (*sessionv1.SubmitProposalsResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.client.SubmitProposals(ctx, request, grpc.WaitForReady(false))
}

// GetProposal waits for the gateway only if it is to wait for a decision too.
func (s *Session) GetProposal(ctx context.Context, request *sessionv1.GetProposalRequest) (*gatewayv1.Proposal, error) {
	return s.client.GetProposal(ctx, request, grpc.WaitForReady(request.GetWait()))
}

// Close ends the session once the gateway has read the last status, or ctx ends.
func (s *Session) Close(ctx context.Context) {
	s.mu.Lock()
	s.leaving = true
	s.sendStatus()
	stream, ended := s.stream, s.ended
	if stream != nil {
		_ = stream.CloseSend()
		s.stream = nil
	}
	s.mu.Unlock()
	if stream != nil {
		select {
		case <-ended:
		case <-ctx.Done():
		}
	}
	s.client.Close()
}
