package authz

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/openshell/openshell/internal/peer"
)

const (
	// handshakeLimit keeps a silent client from holding a connection.
	handshakeLimit = 10 * time.Second
	http2          = "h2"
	notOnSocket    = "the caller is not on the gateway's Unix socket"
)

// peerInfo is what the kernel or TLS said of a connection's other end.
type peerInfo struct {
	credentials.CommonAuthInfo
	// refusal is why it is not the owner, or empty if it is.
	refusal string
	// chain is not verified, but the client has proved that it holds the first one's key.
	chain []*x509.Certificate
}

func (peerInfo) AuthType() string { return "peer" }

type peerCredentials struct {
	credentials.TransportCredentials
}

// PeerCredentials learns who made each connection, on a Unix socket or from [ListenTLS], for [Door.Admit] to judge.
func PeerCredentials() credentials.TransportCredentials {
	return peerCredentials{insecure.NewCredentials()}
}

func (c peerCredentials) Clone() credentials.TransportCredentials { return c }

func (peerCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	info := peerInfo{CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}}
	secured, isTLS := conn.(*tls.Conn)
	if !isTLS {
		if err := peer.CheckOwner(conn); err != nil {
			info.refusal = err.Error()
		}
		return conn, info, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), handshakeLimit)
	defer cancel()
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	state := secured.ConnectionState()
	if state.NegotiatedProtocol != http2 {
		return nil, nil, errors.Join(errors.New("the client did not ask for HTTP/2"), conn.Close())
	}
	info.refusal, info.chain = notOnSocket, state.PeerCertificates
	return conn, info, nil
}

// ListenTLS returns a listener for a server with [PeerCredentials].
func ListenTLS(listener net.Listener, config *tls.Config) net.Listener {
	return tls.NewListener(listener, forGRPC(config))
}

func forGRPC(config *tls.Config) *tls.Config {
	if config == nil {
		return nil
	}
	config = config.Clone()
	config.NextProtos, config.MinVersion = []string{http2}, max(config.MinVersion, tls.VersionTLS12)
	if choose := config.GetConfigForClient; choose != nil {
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := choose(hello)
			return forGRPC(chosen), err
		}
	}
	return config
}
