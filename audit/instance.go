package audit

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// Instance is a [Service] for as long as it is the trail's one writer. On PostgreSQL it
// stands by while another is, and takes over once that one has gone.
type Instance struct {
	auditv1.UnimplementedAuditServiceServer
	config Config
	key    ed25519.PrivateKey
	// seat is taken or being tried for. Only one goroutine at a time uses it.
	seat    *seat
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	tenure *tenure
	// absence says why there is no tenure.
	absence error
}

// tenure is one spell as the writer.
type tenure struct {
	*Service
	ctx context.Context
	end context.CancelFunc
}

// Start fails if the database cannot be opened now. Later outages only interrupt the service.
func Start(ctx context.Context, config Config) (_ *Instance, err error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	i := &Instance{config: config, stop: func() {}}
	if config.DatabaseURL == "" {
		return i, i.begin(ctx)
	}
	if err := config.Check(); err != nil {
		return nil, err
	}
	if i.key, err = config.loadKey(); err != nil {
		return nil, err
	}
	if err := i.try(ctx); errors.Is(err, errStandingBy) {
		i.note(err)
	} else if err != nil {
		return nil, err
	}
	ctx, i.stop = context.WithCancel(context.WithoutCancel(ctx))
	i.running.Go(func() { i.run(ctx) })
	return i, nil
}

func (i *Instance) run(ctx context.Context) {
	for {
		if _, err := i.current(); err == nil {
			lost := i.seat.keep(ctx)
			if ctx.Err() != nil {
				return
			}
			// First, so that nothing of this tenure can still be written.
			i.seat.leave()
			i.note(lost)
			_ = i.resign() // its database has gone
		}
		if !pause(ctx, seatPoll) {
			return
		}
		if err := i.try(ctx); err == nil {
			i.config.Logger.Info("this audit service now writes the trail")
		} else if ctx.Err() == nil {
			i.note(err)
		}
	}
}

func (i *Instance) try(ctx context.Context) (err error) {
	if i.seat == nil {
		if i.seat, err = approachSeat(ctx, i.config.DatabaseURL, i.key); err != nil {
			return err
		}
	}
	if err = i.seat.take(ctx); err == nil {
		err = i.begin(ctx)
	}
	if err != nil && !errors.Is(err, errStandingBy) {
		i.seat.leave()
		i.seat = nil
	}
	return err
}

func (i *Instance) begin(ctx context.Context) error {
	service, err := open(ctx, i.config, i.seat)
	if err != nil {
		return err
	}
	t := &tenure{Service: service}
	t.ctx, t.end = context.WithCancel(context.Background())
	i.mu.Lock()
	defer i.mu.Unlock()
	i.tenure, i.absence = t, nil
	return nil
}

func (i *Instance) resign() (err error) {
	i.mu.Lock()
	t := i.tenure
	i.tenure, i.absence = nil, cmp.Or(i.absence, errSeatLost)
	i.mu.Unlock()
	if t != nil {
		t.end()
		err = t.Close()
	}
	if i.seat != nil {
		i.seat.leave()
		i.seat = nil
	}
	return err
}

// note logs each cause once.
func (i *Instance) note(cause error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.absence == nil || i.absence.Error() != cause.Error() {
		i.config.Logger.Warn("not writing the trail", "cause", cause)
	}
	i.absence = cause
}

func (i *Instance) current() (*tenure, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.absence != nil {
		return nil, status.Error(codes.Unavailable, i.absence.Error())
	}
	return i.tenure, nil
}

// Ready fails while this is not the writer, which it is only while its database answers.
func (i *Instance) Ready(context.Context) error {
	_, err := i.current()
	return err
}

// Close ends the service, and lets a standby take over. Stop the server first.
func (i *Instance) Close() error {
	i.stop()
	i.running.Wait()
	return i.resign()
}

func delegate[Request, Reply any](ctx context.Context, i *Instance, request Request, method func(*Service, context.Context, Request) (*Reply, error)) (*Reply, error) {
	t, err := i.current()
	if err != nil {
		return nil, err
	}
	return method(t.Service, ctx, request)
}

// AppendEvents is [Service.AppendEvents].
func (i *Instance) AppendEvents(ctx context.Context, request *auditv1.AppendEventsRequest) (*auditv1.AppendEventsResponse, error) {
	return delegate(ctx, i, request, (*Service).AppendEvents)
}

// VerifyTrail is [Service.VerifyTrail].
func (i *Instance) VerifyTrail(ctx context.Context, request *auditv1.VerifyTrailRequest) (*auditv1.Verification, error) {
	return delegate(ctx, i, request, (*Service).VerifyTrail)
}

// CreateCheckpoint is [Service.CreateCheckpoint].
func (i *Instance) CreateCheckpoint(ctx context.Context, request *auditv1.CreateCheckpointRequest) (*auditv1.Event, error) {
	return delegate(ctx, i, request, (*Service).CreateCheckpoint)
}

// GetTrailStatus is [Service.GetTrailStatus].
func (i *Instance) GetTrailStatus(ctx context.Context, request *auditv1.GetTrailStatusRequest) (*auditv1.TrailStatus, error) {
	return delegate(ctx, i, request, (*Service).GetTrailStatus)
}

// ReadEvents is [Service.ReadEvents]. It ends with the tenure, after which a follower would hear of nothing.
func (i *Instance) ReadEvents(request *auditv1.ReadEventsRequest, stream auditv1.AuditService_ReadEventsServer) error {
	t, err := i.current()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	if err = t.ReadEvents(request, tenureStream{stream, ctx}); t.ctx.Err() != nil {
		return status.Error(codes.Unavailable, errSeatLost.Error())
	}
	return err
}

type tenureStream struct {
	auditv1.AuditService_ReadEventsServer
	ctx context.Context
}

func (s tenureStream) Context() context.Context { return s.ctx }
