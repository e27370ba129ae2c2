package sessions

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/replicas"
	replicav1 "github.com/openshell/openshell/proto/openshell/replica/v1"
)

// sandboxHeader has the uid that a forwarded relay's supervisor has proved.
const sandboxHeader = "openshell-sandbox"

// ForPeers returns what the hub does for other replicas. It trusts its callers.
func (h *Hub) ForPeers() replicav1.ReplicaServiceServer { return peerService{hub: h} }

type peerService struct {
	replicav1.UnimplementedReplicaServiceServer
	hub *Hub
}

func (p peerService) Tell(ctx context.Context, request *replicav1.TellRequest) (*replicav1.TellResponse, error) {
	return &replicav1.TellResponse{}, p.withHeld(request.GetSessionId(), func(s *session) error { return s.tell(ctx, request.GetMessage()) })
}

func (p peerService) Flush(ctx context.Context, request *replicav1.FlushRequest) (*replicav1.FlushResponse, error) {
	return &replicav1.FlushResponse{}, p.withHeld(request.GetSessionId(), func(s *session) error { return s.flush(ctx) })
}

func (p peerService) withHeld(id string, use func(*session) error) error {
	err := p.hub.withHeld(id, use)
	if errors.Is(err, ErrEnded) {
		return status.Error(codes.Aborted, err.Error())
	}
	return err
}

func (p peerService) ForwardRelay(stream RelayStream) error {
	ctx := stream.Context()
	shown, _ := fault.Status(ctx, p.hub.answer(stream, header(ctx, relayHeader), header(ctx, sandboxHeader)))
	return shown.Err()
}

// forward passes one frame at a time each way, so each end is slowed by the other.
func (h *Hub) forward(supervisor RelayStream, asker, id, sandbox string) error {
	ctx, cancel := context.WithCancel(supervisor.Context())
	defer cancel()
	peer, err := h.config.Replica.Peer(ctx, asker)
	if errors.Is(err, replicas.ErrGone) {
		return errNoRelay()
	} else if err != nil {
		return err
	}
	onward, err := peer.ForwardRelay(metadata.AppendToOutgoingContext(ctx, relayHeader, id, sandboxHeader, sandbox))
	if err != nil {
		h.config.Logger.Warn("cannot reach another replica", "replica", asker, "error", err)
		return lostPeer()
	}
	go func() {
		for {
			output, err := supervisor.Recv()
			if errors.Is(err, io.EOF) {
				_ = onward.CloseSend() // a failure shows in Recv
			}
			if err != nil || onward.Send(output) != nil {
				return
			}
		}
	}()
	for {
		input, err := onward.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case status.Code(err) == codes.NotFound:
			return errNoRelay()
		case err != nil:
			return lostPeer()
		}
		if err := supervisor.Send(input); err != nil {
			return lostPeer()
		}
	}
}

func lostPeer() error {
	return fault.ServiceFailed.New("the link to the replica with the client broke")
}
