package mtls_test

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/mtls/mtlstest"
	"github.com/openshell/openshell/internal/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// holders makes certificates that all trust each other's authorities, so that only identities tell them apart.
func holders(t *testing.T) map[string]mtls.Files {
	dir, until, plain := t.TempDir(), time.Now().Add(time.Hour), mtlstest.NewAuthority(t)
	authority := must(pki.Create(dir))
	all := map[string]mtls.Files{"plain client": plain.Client(), "plain server": plain.Server("localhost"), "user": pki.In(dir + "/user")}
	err := authority.User(dir+"/user", mtls.Gateway, mtls.AdminRole, until)
	for _, name := range pki.Services {
		all[name], err = pki.In(filepath.Join(dir, name)), errors.Join(err, authority.Server(filepath.Join(dir, name), name, nil, until))
	}
	both := append(must(os.ReadFile(dir+"/ca.crt")), must(os.ReadFile(all["plain client"].Authority))...)
	must(0, errors.Join(err, os.WriteFile(dir+"/both.crt", both, 0o600)))
	for name, files := range all {
		files.Authority = dir + "/both.crt"
		all[name] = files
	}
	return all
}

// meet returns the server's refusal and the client's.
func meet(t *testing.T, server, client credentials.TransportCredentials) error {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	ours, theirs := must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
	defer ours.Close()
	defer theirs.Close()
	refused := make(chan error)
	go func() {
		_, _, err := server.ServerHandshake(theirs)
		refused <- err
	}()
	_, _, err := client.ClientHandshake(t.Context(), "localhost", ours)
	return errors.Join(err, <-refused)
}

func TestOnlyAGatewayGetsIn(t *testing.T) {
	all := holders(t)
	peers, _, err := all[mtls.Gateway].Peers()
	for port, c := range map[string]struct {
		server credentials.TransportCredentials
		plain  bool
	}{
		"a service's": {credentials.NewTLS(must(all[mtls.Credstore].ServerForGateways())), false},
		"a replica's": {must(peers, err), false},
		"a plain one": {credentials.NewTLS(must(all["plain server"].ServerForGateways())), true},
	} {
		for name, files := range all {
			err := meet(t, c.server, credentials.NewTLS(must(files.Client("localhost"))))
			if want := name == mtls.Gateway || c.plain && name == "plain client"; want != (err == nil) {
				t.Errorf("%s at %s port: got %v", name, port, err)
			}
		}
	}
}

func TestAGatewayChecksWhomItDialled(t *testing.T) {
	all := holders(t)
	_, peer, err := all[mtls.Gateway].Peers()
	for wanted, client := range map[string]credentials.TransportCredentials{
		mtls.Audit: credentials.NewTLS(must(all[mtls.Gateway].ClientOf(mtls.Audit, "localhost"))), mtls.Gateway: must(peer, err),
	} {
		for name, files := range all {
			if err := meet(t, credentials.NewTLS(must(files.Server())), client); (name == wanted) != (err == nil) {
				t.Errorf("%s in place of %s: got %v", name, wanted, err)
			}
		}
	}
	stranger := holders(t)[mtls.Gateway]
	stranger.Authority = all[mtls.Gateway].Authority
	if meet(t, credentials.NewTLS(must(stranger.Server())), peer) == nil {
		t.Error("another authority's gateway was taken for a replica")
	}
}

func TestAGatewaysFilesAreRenewedLive(t *testing.T) {
	old, renewed := holders(t)[mtls.Gateway], holders(t)[mtls.Gateway]
	server, client, err := old.Peers()
	public, _, publicErr := mtls.Public(old.Certificate, old.Key, false)
	must(0, errors.Join(err, publicErr))
	shown := func() string { return must(public.GetCertificate(new(tls.ClientHelloInfo))).Leaf.SerialNumber.String() }
	replace := func(to, from string) { must(0, os.WriteFile(to, must(os.ReadFile(from)), 0o600)) }
	before := shown()
	if replace(old.Certificate, renewed.Certificate); shown() != before {
		t.Error("a certificate was shown before its key came")
	}
	if replace(old.Key, renewed.Key); shown() == before {
		t.Error("the old certificate is still shown")
	}
	newServer, newClient, err := renewed.Peers()
	if must(0, err); meet(t, server, newClient) == nil {
		t.Error("the new authority was trusted too soon")
	}
	replace(old.Authority, renewed.Authority)
	if err := errors.Join(meet(t, server, newClient), meet(t, newServer, client)); err != nil {
		t.Error(err)
	}
}
