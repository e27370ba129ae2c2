package mtls

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"sync/atomic"

	"google.golang.org/grpc/credentials"
)

// Peers returns both sides of the connections among gateway replicas. A replica is known by its identity
// and not by its address, which a scheduler chooses after the certificate is made. No plain certificate will do.
func (f Files) Peers() (server, client credentials.TransportCredentials, err error) {
	if err := f.Identify(Gateway); err != nil {
		return nil, nil, err
	}
	config, err := f.server(func(config *tls.Config) {
		config.VerifyConnection = func(state tls.ConnectionState) error { return checkIdentity(state.PeerCertificates[0], Gateway, false) }
	})
	if err != nil {
		return nil, nil, err
	}
	return credentials.NewTLS(config), peerClient{credentials.NewTLS(nil), f}, nil
}

// peerClient reads the files at each handshake, which gRPC's own credentials do not.
type peerClient struct {
	credentials.TransportCredentials
	files Files
}

func (p peerClient) Clone() credentials.TransportCredentials { return p }

func (p peerClient) ClientHandshake(ctx context.Context, address string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config, authority, err := p.files.load()
	if err != nil {
		return nil, nil, err
	}
	// The usual verification cannot do without a host name, so the chain is verified here.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if err := Verify(state.PeerCertificates, authority, ""); err != nil {
			return err
		}
		return checkIdentity(state.PeerCertificates[0], Gateway, false)
	}
	return credentials.NewTLS(config).ClientHandshake(ctx, address, conn)
}

// Verify checks a server's chain and, unless that is empty, its host. A nil authority means the system's roots.
func Verify(chain []*x509.Certificate, authority *x509.CertPool, host string) error {
	options := x509.VerifyOptions{Roots: authority, Intermediates: x509.NewCertPool(), DNSName: host}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(options)
	return err
}

// Public returns the configuration of the port for users and supervisors, and the chain that it shows now.
// A client's certificate is only asked for: whoever serves must verify it.
func Public(certificate, key string, askForCertificate bool) (*tls.Config, []*x509.Certificate, error) {
	first, err := tls.LoadX509KeyPair(certificate, key)
	if err != nil {
		return nil, nil, fmt.Errorf("load the certificate %s and its key %s: %w", certificate, key, err)
	}
	var chain []*x509.Certificate
	for _, encoded := range first.Certificate {
		parsed, err := x509.ParseCertificate(encoded)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", certificate, err)
		}
		chain = append(chain, parsed)
	}
	var current atomic.Pointer[tls.Certificate]
	current.Store(&first)
	config := &tls.Config{MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}, SessionTicketsDisabled: true}
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		// While only one of the two files is renewed, the last pair stands.
		if renewed, err := tls.LoadX509KeyPair(certificate, key); err == nil {
			current.Store(&renewed)
		}
		return current.Load(), nil
	}
	if askForCertificate {
		config.ClientAuth = tls.RequestClientCert
	}
	return config, chain, nil
}
