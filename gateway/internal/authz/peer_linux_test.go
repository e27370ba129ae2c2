package authz

import (
	"crypto/tls"
	"net"
	"testing"
	"testing/synctest"

	"github.com/openshell/openshell/internal/mtls/mtlstest"
)

func TestHandshakeNeedsHTTP2AndKeepsTheCertificate(t *testing.T) {
	authority := mtlstest.NewAuthority(t)
	server, err := authority.Server("gateway.example.com").Server()
	if err != nil {
		t.Fatal(err)
	}
	client, err := authority.Person("alice").Client("gateway.example.com")
	if err != nil {
		t.Fatal(err)
	}
	for _, protocols := range [][]string{{"h2"}, {"http/1.1"}, nil} {
		ours, theirs := net.Pipe()
		config := client.Clone()
		config.NextProtos = protocols
		go func() { _, _ = tls.Client(theirs, config).Read(make([]byte, 1)) }()
		_, info, err := PeerCredentials().ServerHandshake(tls.Server(ours, forGRPC(server)))
		if wanted := len(protocols) == 1 && protocols[0] == "h2"; wanted != (err == nil) {
			t.Errorf("with %q: %v", protocols, err)
		} else if peer, _ := info.(peerInfo); wanted && (peer.refusal == "" || peer.chain[0].Subject.CommonName != "alice") {
			t.Errorf("the peer is %+v", peer)
		}
		theirs.Close()
	}
}

func TestSilentClientLosesItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		defer theirs.Close()
		if _, _, err := PeerCredentials().ServerHandshake(tls.Server(ours, forGRPC(&tls.Config{}))); err == nil {
			t.Error("the handshake passed")
		}
	})
}
