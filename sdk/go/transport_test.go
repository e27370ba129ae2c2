package openshell_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

// selfSigned writes a certificate for loopback, and its key, to one file.
func selfSigned(t *testing.T, name string) string {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	public, private, _ := ed25519.GenerateKey(nil)
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	file := filepath.Join(t.TempDir(), "both.pem")
	must(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	return file
}

// mirror answers with what the caller has shown.
type mirror struct {
	gatewayv1.UnimplementedGatewayServiceServer
}

func (mirror) GetStatus(ctx context.Context, _ *gatewayv1.GetStatusRequest) (*gatewayv1.GatewayStatus, error) {
	shown := append(metadata.ValueFromIncomingContext(ctx, ":authority"), metadata.ValueFromIncomingContext(ctx, "authorization")...)
	caller, _ := peer.FromContext(ctx)
	for _, certificate := range caller.AuthInfo.(credentials.TLSInfo).State.PeerCertificates {
		shown = append(shown, certificate.Subject.CommonName)
	}
	return &gatewayv1.GatewayStatus{Subject: "https://" + strings.Join(shown, " ")}, nil
}

func replica(t *testing.T, file string) (address string, stop func()) {
	pair, err := tls.LoadX509KeyPair(file, file)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequestClientCert})))
	gatewayv1.RegisterGatewayServiceServer(server, mirror{})
	go server.Serve(listener) //nolint:errcheck // ends with Stop
	t.Cleanup(server.Stop)
	return "https://" + listener.Addr().String(), server.Stop
}

func caller(t *testing.T, address string, with ...openshell.Option) func() (string, error) {
	client, err := openshell.New(address, with...)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return func() (string, error) {
		status, err := client.Gateway.GetStatus(t.Context(), new(gatewayv1.GetStatusRequest))
		return status.GetSubject(), err
	}
}

func TestAClientMovesOnToTheNextReplicaWithItsCredentials(t *testing.T) {
	server, alice := selfSigned(t, "gateway"), selfSigned(t, "alice")
	first, stop := replica(t, server)
	second, _ := replica(t, server)
	call := caller(t, first+","+second, openshell.WithAuthority(server), openshell.WithCertificate(alice, alice), openshell.WithToken("key"))
	shown, err := call()
	must(t, err)
	// On a slow machine the second may have won the race to connect.
	if shown != first+" Bearer key alice" && shown != second+" Bearer key alice" {
		t.Errorf("it shows %q", shown)
	}
	must(t, os.Rename(selfSigned(t, "renewed"), alice))
	want := second + " Bearer key renewed"
	if !strings.HasPrefix(shown, first+" ") {
		want = shown
	}
	stop()
	for deadline := time.Now().Add(time.Minute); ; {
		if shown, err = call(); !errors.Is(err, openshell.ErrUnavailable) || time.Now().After(deadline) {
			break
		}
	}
	if shown != want {
		t.Errorf("it then shows %q, %v", shown, err)
	}
}

func TestATokenGoesOnlyToAVerifiedGateway(t *testing.T) {
	address, _ := replica(t, selfSigned(t, "impostor"))
	_, err := caller(t, address, openshell.WithAuthority(selfSigned(t, "gateway")), openshell.WithToken("key"))()
	if !errors.Is(err, openshell.ErrUnavailable) || !strings.HasPrefix(err.Error(), "cannot reach the gateway: tls: failed to verify") {
		t.Errorf("to an impostor: %v", err)
	}
	for _, address := range []string{"unix:///unused", "http://127.0.0.1:1", address + ",http://127.0.0.1:1", "127.0.0.1:1"} {
		if _, err := openshell.New(address, openshell.WithToken("key")); err == nil {
			t.Errorf("%s is accepted", address)
		}
	}
}

func TestATokenSourcesErrorIsKept(t *testing.T) {
	for want, cause := range map[error]error{openshell.ErrUnauthenticated: errors.New("log in"), openshell.ErrUnavailable: fmt.Errorf("away: %w", openshell.ErrUnavailable)} {
		_, err := caller(t, "https://127.0.0.1:1", openshell.WithTokenSource(func(context.Context) (string, error) { return "", cause }))()
		if !errors.Is(err, want) || !errors.Is(err, cause) || err.Error() != cause.Error() {
			t.Errorf("%v becomes %v", cause, err)
		}
	}
}

func TestTheEnvironmentNamesAGateway(t *testing.T) {
	server := selfSigned(t, "gateway")
	address, _ := replica(t, server)
	t.Setenv("OPENSHELL_GATEWAY_ENDPOINT", address)
	t.Setenv("OPENSHELL_GATEWAY_CA", server)
	t.Setenv("OPENSHELL_TOKEN", "key\n")
	client, err := openshell.FromEnvironment()
	must(t, err)
	defer client.Close()
	if status, err := client.Gateway.GetStatus(t.Context(), new(gatewayv1.GetStatusRequest)); status.GetSubject() != address+" Bearer key" {
		t.Errorf("it shows %v, %v", status, err)
	}
}

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"https://a", "https://[::1]:1/, b:2", "https://a:0", "https://a/b", "https://u:hunter2@a", "https://a,", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		client, err := openshell.New(address, openshell.WithToken("key")) // it dials nothing yet
		if err != nil {
			return
		}
		client.Close()
		if !strings.HasPrefix(strings.ToLower(strings.TrimSpace(address)), "https://") || strings.ContainsAny(address, "@?#") {
			t.Errorf("%q is accepted", address)
		}
	})
}
