package testnet

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/miekg/dns"
)

// Network serves names and hands out addresses. There can be one at a time.
type Network struct {
	CA *CA

	server  *dns.Server
	stopped chan error

	mu      sync.Mutex
	last    netip.Addr
	names   map[string][]netip.Addr
	queries []string
	closers []io.Closer
}

// Start brings the name server up. The process must be inside [Enter].
func Start() (*Network, error) {
	if Outside() {
		return nil, errors.New("testnet.Start outside the private network")
	}
	ca, err := NewCA()
	if err != nil {
		return nil, err
	}
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(nameServer, 53)))
	if err != nil {
		return nil, err
	}
	n := &Network{CA: ca, last: Public.Addr().Next(), names: map[string][]netip.Addr{}, stopped: make(chan error, 1)}
	started := make(chan struct{})
	n.server = &dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(n.answer), NotifyStartedFunc: func() { close(started) }}
	go func() { n.stopped <- n.server.ActivateAndServe() }()
	select {
	case <-started:
		return n, nil
	case err := <-n.stopped:
		return nil, err
	}
}

// Close stops the name server and everything that was started on the network.
func (n *Network) Close() {
	// The server closes its socket too, and Shutdown does not wait for that. The next network needs the port.
	if n.server.Shutdown() == nil {
		<-n.stopped
	}
	for _, closer := range n.closers {
		closer.Close()
	}
}

func (n *Network) answer(w dns.ResponseWriter, query *dns.Msg) {
	question, reply := query.Question[0], new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	name := strings.TrimSuffix(strings.ToLower(question.Name), ".")
	n.mu.Lock()
	n.queries = append(n.queries, name)
	addrs, known := n.names[name]
	n.mu.Unlock()
	if !known {
		reply.Rcode = dns.RcodeNameError
	}
	if question.Qtype == dns.TypeA {
		for _, addr := range addrs {
			reply.Answer = append(reply.Answer, &dns.A{
				Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: addr.AsSlice(),
			})
		}
	}
	_ = w.WriteMsg(reply)
}

// Queries returns every name that the name server has been asked about.
func (n *Network) Queries() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.queries)
}

// Point makes a name resolve to the given addresses.
func (n *Network) Point(name string, addrs ...netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.names[name] = addrs
}

// Address returns a name's first address, giving it a new public one if it has none.
func (n *Network) Address(name string) netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.names[name]) == 0 {
		n.last = n.last.Next()
		n.names[name] = []netip.Addr{n.last}
	}
	return n.names[name][0]
}

// Listen listens on a port of the name's address.
func (n *Network) Listen(name string, port uint16) (net.Listener, error) {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(n.Address(name), port).String())
	if err == nil {
		n.closeLater(listener)
	}
	return listener, err
}

// Serve serves HTTP on port 80 of a name, and HTTPS on port 443.
func (n *Network) Serve(name string, handler http.Handler) error {
	certificate, err := n.CA.Issue(name)
	if err != nil {
		return err
	}
	plain, err := n.Listen(name, 80)
	if err != nil {
		return err
	}
	secure, err := n.Listen(name, 443)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	n.closeLater(server)
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}
	for _, listener := range []net.Listener{plain, tls.NewListener(secure, config)} {
		n.closeLater(listener)    // The server may not have taken it up by then.
		go server.Serve(listener) //nolint:errcheck // it ends only by Close
	}
	return nil
}

func (n *Network) closeLater(closer io.Closer) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closers = append(n.closers, closer)
}
