package allinone

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/openshell/openshell/credstore"
	"github.com/openshell/openshell/gateway"
	"github.com/openshell/openshell/internal/client/home"
	"github.com/openshell/openshell/internal/mtls"
)

// Shared makes a gateway one for other people, on a port.
type Shared struct {
	// Listen is HOST:PORT, where the gateway shows Certificate.
	Listen, Certificate, Key string
	Users                    gateway.Users
	Tenants                  gateway.Tenants
	// SupervisorAddress is by default the one that the gateway listens on.
	SupervisorAddress, SupervisorAuthority string
	// LocalDriver lets tenants' sandboxes run beside the gateway.
	LocalDriver bool
	// PeerListen, if it is set, makes the gateway one of several replicas, which find it at PeerAddress.
	PeerListen, PeerAddress string
	PeerTLS                 mtls.Files
	PeerLease               time.Duration
	// PreviewDomain, if it is set, gives services URLs under it, which are served at PreviewListen.
	PreviewDomain, PreviewListen, PreviewCertificate, PreviewKey string
	// Listening, if it is set, is called with the address, once that takes calls.
	Listening func(address string)
}

// Check fails if the parts do not go together, or a file that they name is not valid. It dials and writes nothing.
func (c Config) Check() error {
	dirs, err := c.dirs()
	if err != nil {
		return err
	}
	for service, address := range map[string]string{"AUDIT": c.Audit.Address, "CREDSTORE": c.secrets().Address} {
		if variable := "OPENSHELL_" + service + "_DB_URL"; address == "" && os.Getenv(variable+"_FILE") != "" {
			return fmt.Errorf("%s_FILE is for a service that runs apart; set %[1]s for the built-in one, or OPENSHELL_%s_ADDRESS", variable, service)
		}
	}
	if c.Audit.Address == "" {
		if err := c.builtInAudit(dirs).Check(); err != nil {
			return err
		}
	}
	secretsShared := c.secrets().Address != ""
	if !secretsShared {
		builtIn, err := credstore.New(dirs.State, os.Getenv)
		if err != nil {
			return err
		}
		defer builtIn.Close()
		secretsShared = builtIn.Shared()
	}
	switch {
	case c.Shared == nil:
		return nil
	case c.Shared.PeerListen == "":
		return c.Shared.CheckLogin()
	case c.DatabaseURL == "":
		return errors.New("replicas share one PostgreSQL database; set OPENSHELL_DB_URL, or drop --peer-listen")
	case c.Audit.Address == "":
		return errors.New("replicas cannot share the built-in audit service; run openshell-audit, and give --audit-address")
	case !secretsShared:
		return errors.New("replicas cannot share the built-in credential store's files; run openshell-credstore, and give --credstore-address")
	case c.Shared.LocalDriver || slices.ContainsFunc(c.Drivers, func(d Driver) bool { return d.Address == "" }):
		return errors.New("replicas cannot share a driver that one of them runs; start openshell-driver-NAME with --listen, and give each replica --drivers NAME=ADDRESS")
	}
	return cmp.Or(c.Shared.CheckLogin(), c.Shared.PeerTLS.Identify(mtls.Gateway))
}

// CheckLogin fails unless users have a valid way to prove who they are.
func (s *Shared) CheckLogin() error {
	if s.Users.OIDC.Issuer == "" && s.Users.ClientAuthority == "" {
		return errors.New("a gateway on a port never serves without authentication; give --oidc-issuer, or --tls-client-ca for users' certificates")
	}
	return gateway.CheckUsers(s.Users)
}

func (c Config) dirs() (home.Dirs, error) {
	if c.Home != "" {
		return home.At(c.Home)
	}
	return home.Find()
}

// port is what a shared gateway listens on.
type port struct {
	listener net.Listener
	tls      *tls.Config
	config   gateway.Shared
}

// open listens before the gateway opens, which must know the ports that were chosen.
func (s *Shared) open() (_ *port, err error) {
	p := &port{config: gateway.Shared{Users: s.Users, Tenants: s.Tenants, SupervisorAddress: s.SupervisorAddress, SupervisorAuthority: s.SupervisorAuthority}}
	if p.tls, _, err = mtls.Public(s.Certificate, s.Key, s.Users.ClientAuthority != ""); err != nil {
		return nil, err
	}
	if p.listener, err = net.Listen("tcp", s.Listen); err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if p.config.SupervisorAddress == "" {
		p.config.SupervisorAddress = reachable(s.Listen, p.listener, "localhost")
	}
	if s.PeerListen != "" {
		if p.config.Peers, err = s.openPeers(); err != nil {
			return nil, errors.Join(err, p.listener.Close())
		}
	}
	if s.PreviewDomain != "" {
		if p.config.Previews, err = s.openPreviews(); err != nil {
			p.close()
			return nil, err
		}
	}
	return p, nil
}

func (s *Shared) openPreviews() (*gateway.Previews, error) {
	config, _, err := mtls.Public(s.PreviewCertificate, s.PreviewKey, false)
	if err != nil {
		return nil, err
	}
	config.NextProtos = []string{"http/1.1"} // the router speaks no other
	listener, err := net.Listen("tcp", s.PreviewListen)
	if err != nil {
		return nil, fmt.Errorf("--preview-listen: %w", err)
	}
	return &gateway.Previews{Listener: tls.NewListener(listener, config), Domain: s.PreviewDomain}, nil
}

func (s *Shared) openPeers() (_ *gateway.Peers, err error) {
	peers := &gateway.Peers{Address: s.PeerAddress, Lease: s.PeerLease}
	if peers.Server, peers.Client, err = s.PeerTLS.Peers(); err != nil {
		return nil, err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	if peers.Listener, err = net.Listen("tcp", s.PeerListen); err != nil {
		return nil, fmt.Errorf("--peer-listen: %w", err)
	}
	if peers.Address == "" {
		peers.Address = reachable(s.PeerListen, peers.Listener, hostname)
	}
	return peers, nil
}

// HostOf returns the host of an address to listen on, or fallback if that stands for every address.
func HostOf(address, fallback string) string {
	if host, _, _ := net.SplitHostPort(address); host != "" && !net.ParseIP(host).IsUnspecified() {
		return host
	}
	return fallback
}

func reachable(asked string, listener net.Listener, fallback string) string {
	chosen := listener.Addr().String()
	return net.JoinHostPort(HostOf(asked, fallback), chosen[strings.LastIndex(chosen, ":")+1:])
}

func (p *port) close() {
	p.listener.Close()
	if p.config.Previews != nil {
		p.config.Previews.Listener.Close()
	}
	if p.config.Peers != nil {
		p.config.Peers.Listener.Close()
	}
}

func (p *port) serve(ctx context.Context, g *gateway.Gateway, config Config) error {
	if config.Shared.Listening != nil {
		config.Shared.Listening(reachable(config.Shared.Listen, p.listener, "localhost"))
	}
	if config.Ready != nil {
		config.Ready()
	}
	return g.ServeTLS(ctx, p.listener, p.tls)
}
