package authz

import (
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/openshell/openshell/internal/peer"
)

// peerInfo is what the kernel said of a connection's other end.
type peerInfo struct {
	credentials.CommonAuthInfo
	// refusal is why it is not the owner, or empty if it is.
	refusal string
}

func (peerInfo) AuthType() string { return "unix-peer" }

type peerCredentials struct {
	credentials.TransportCredentials
}

// PeerCredentials asks the kernel who made each connection, for [Door.Admit] to judge.
func PeerCredentials() credentials.TransportCredentials {
	return peerCredentials{insecure.NewCredentials()}
}

func (c peerCredentials) Clone() credentials.TransportCredentials { return c }

func (peerCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	info := peerInfo{CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}}
	if err := peer.CheckOwner(conn); err != nil {
		info.refusal = err.Error()
	}
	return conn, info, nil
}
