package replicas

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	replicav1 "github.com/openshell/openshell/proto/openshell/replica/v1"
)

// WindowBytes is how much of a forwarded stream is held for a reader that has fallen behind.
const WindowBytes = 1 << 20

// ErrGone means that there is no such replica, or no longer.
var ErrGone = errors.New("that replica has gone")

// peers holds one connection to each live replica that has been needed.
type peers struct {
	mu   sync.Mutex
	byID map[string]*grpc.ClientConn
}

// Peer returns a client of another replica.
func (m *Member) Peer(ctx context.Context, id string) (replicav1.ReplicaServiceClient, error) {
	m.peers.mu.Lock()
	conn := m.peers.byID[id]
	m.peers.mu.Unlock()
	if conn != nil {
		return replicav1.NewReplicaServiceClient(conn), nil
	}
	var address string
	var found bool
	err := m.config.DB.Read(ctx, func(tx store.Tx) (err error) {
		address, found, err = tx.ReplicaAddress(id)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case !found:
		return nil, ErrGone
	case address == "" || m.config.Credentials == nil:
		return nil, fault.ServiceFailed.New("another gateway on this database holds the sandbox, and the two cannot reach each other; their operator must give each a peer address")
	}
	conn, err = grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(m.config.Credentials), grpc.WithNoProxy(),
		grpc.WithStaticStreamWindowSize(WindowBytes), grpc.WithStaticConnWindowSize(4*WindowBytes),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second}, MinConnectTimeout: 10 * time.Second,
		}))
	if err != nil {
		return nil, err
	}
	return replicav1.NewReplicaServiceClient(m.peers.add(id, conn)), nil
}

// add returns the connection to use, which is another if somebody was quicker.
func (p *peers) add(id string, conn *grpc.ClientConn) *grpc.ClientConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if earlier := p.byID[id]; earlier != nil {
		conn.Close()
		return earlier
	}
	if p.byID == nil {
		p.byID = map[string]*grpc.ClientConn{}
	}
	p.byID[id] = conn
	return conn
}

func (p *peers) keepOnly(live map[string]int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, conn := range p.byID {
		if _, lives := live[id]; !lives {
			conn.Close()
			delete(p.byID, id)
		}
	}
}
