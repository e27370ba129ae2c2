package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

const resumeEvery = 250 * time.Millisecond

type eventStream = grpc.ServerStreamingClient[auditv1.EventBatch]

func (a *app) readEvents(ctx context.Context, request *gatewayv1.ReadSandboxEventsRequest, each func([]*auditv1.Event) error) error {
	open := func() (eventStream, error) { return a.client.Sandboxes.ReadSandboxEvents(ctx, request) }
	return a.streamEvents(ctx, request.GetQuery(), open, func(events []*auditv1.Event) error {
		// By the time it resumes, the name may be another sandbox's.
		for _, event := range events {
			request.Uid = cmp.Or(request.GetUid(), event.GetOrigin().GetSandboxUid())
		}
		return each(events)
	})
}

// streamEvents opens a stream that follows again, at its cursor, whenever the gateway is back. It starts none: someone may have stopped it.
func (a *app) streamEvents(ctx context.Context, query *auditv1.Query, open func() (eventStream, error), each func([]*auditv1.Event) error) error {
	for began, away := false, false; ; time.Sleep(resumeEvery) {
		stream, err := open()
		for err == nil {
			var batch *auditv1.EventBatch
			if batch, err = stream.Recv(); err == nil {
				query.Cursor = cmp.Or(batch.GetCursor(), query.GetCursor())
				began, away, err = began || batch.GetCursor() != "", away && batch.GetCursor() == "", each(batch.GetEvents())
			}
		}
		if began && errors.Is(err, openshell.ErrUnauthenticated) {
			// A stream ends with the token that opened it. The login may have a new one.
			if _, err = a.client.Gateway.GetIdentity(ctx, new(gatewayv1.GetIdentityRequest)); err == nil {
				continue
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case !began || !query.GetFollow() || !errors.Is(err, openshell.ErrUnavailable) || ctx.Err() != nil:
			return err
		case !away:
			away = true
			a.say("openshell: the gateway or its audit service is away; waiting to resume with --cursor %s", query.GetCursor())
			a.client.Close()
			if _, err := a.connectIfRunning(); err != nil {
				return err
			}
		}
	}
}
