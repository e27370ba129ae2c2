// Package dnsrelay is the sandbox's name server. It passes messages to the supervisor
// and back without looking inside them.
package dnsrelay

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/net/netutil"
)

const (
	address = "127.0.0.53:53"
	// maxMessage is the channel's limit. Longer queries are dropped.
	maxMessage = 4096
	// maxDatagrams bounds the UDP queries in flight. More wait in the socket's buffer.
	maxDatagrams = 256
	// maxConnections bounds the TCP clients, each with one query in flight. More wait in the backlog.
	maxConnections = 64
	idleTimeout    = 10 * time.Second
	// retryDelay keeps a passing shortage of descriptors or memory from spinning a loop.
	retryDelay = 50 * time.Millisecond
)

// A Resolver returns the answer to a query, or nothing if the query is to be dropped.
type Resolver func(query []byte) []byte

// Start serves UDP and TCP for as long as the process runs.
func Start(resolve Resolver) error {
	at := netip.MustParseAddrPort(address)
	udp, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(at))
	if err != nil {
		return fmt.Errorf("serve DNS: %w; the driver must set net.ipv4.ip_unprivileged_port_start to 0", err)
	}
	tcp, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(at))
	if err != nil {
		udp.Close()
		return fmt.Errorf("serve DNS: %w", err)
	}
	go serveUDP(udp, resolve)
	go serveTCP(netutil.LimitListener(tcp, maxConnections), resolve)
	return nil
}

func serveUDP(conn *net.UDPConn, resolve Resolver) {
	inFlight := make(chan struct{}, maxDatagrams)
	buffer := make([]byte, maxMessage+1)
	for {
		n, client, err := conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			time.Sleep(retryDelay)
			continue
		}
		if n == 0 || n > maxMessage {
			continue
		}
		query := slices.Clone(buffer[:n])
		inFlight <- struct{}{}
		go func() {
			defer func() { <-inFlight }()
			if answer := resolve(query); len(answer) > 0 {
				_, _ = conn.WriteToUDPAddrPort(answer, client) // The client retries.
			}
		}()
	}
}

func serveTCP(listener net.Listener, resolve Resolver) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			time.Sleep(retryDelay)
			continue
		}
		go func() {
			defer conn.Close()
			for conn.SetDeadline(time.Now().Add(idleTimeout)) == nil && exchange(conn, resolve) {
			}
		}()
	}
}

// exchange answers one length-prefixed query, and reports whether another may follow.
func exchange(conn io.ReadWriter, resolve Resolver) bool {
	var length uint16
	if binary.Read(conn, binary.BigEndian, &length) != nil || length == 0 || length > maxMessage {
		return false
	}
	query := make([]byte, length)
	if _, err := io.ReadFull(conn, query); err != nil {
		return false
	}
	answer := resolve(query)
	if len(answer) == 0 || len(answer) > maxMessage {
		return false
	}
	_, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
	return err == nil
}
