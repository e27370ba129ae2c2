// Package tripwire opens listeners at which nothing should arrive, and counts what did.
package tripwire

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

const (
	patience = 10 * time.Second
	// maxPayload is more than a marker takes.
	maxPayload = 64
)

// A Wire serves nobody: arrivals wait in the kernel until [Wire.Count].
type Wire struct {
	io.Closer
	address net.Addr
	next    func(deadline time.Time) (string, error)
}

// Open takes the arguments of [net.Listen] or [net.ListenPacket].
func Open(network, address string) (*Wire, error) {
	if strings.HasPrefix(network, "udp") {
		conn, err := net.ListenPacket(network, address)
		if err != nil {
			return nil, err
		}
		return &Wire{conn, conn.LocalAddr(), func(deadline time.Time) (string, error) { return receive(conn.(net.Conn), deadline) }}, nil
	}
	listener, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	return &Wire{listener, listener.Addr(), func(deadline time.Time) (string, error) {
		if err := listener.(interface{ SetDeadline(time.Time) error }).SetDeadline(deadline); err != nil {
			return "", err
		}
		conn, err := listener.Accept()
		if err != nil {
			return "", err
		}
		defer conn.Close()
		// A connection counts even if it says nothing.
		payload, _ := receive(conn, deadline)
		return payload, nil
	}}, nil
}

func receive(conn net.Conn, deadline time.Time) (string, error) {
	if err := conn.SetReadDeadline(deadline); err != nil {
		return "", err
	}
	var buffer [maxPayload]byte
	n, err := conn.Read(buffer[:])
	return string(buffer[:n]), err
}

// Address is where the wire listens.
func (w *Wire) Address() string { return w.address.String() }

// Count returns how many connections or datagrams have arrived since the last call. It sends
// one of its own, which marks their end and shows that the wire can be reached at all.
func (w *Wire) Count() (int, error) {
	marker, deadline := rand.Text(), time.Now().Add(patience)
	conn, err := net.DialTimeout(w.address.Network(), w.Address(), patience)
	if err == nil {
		defer conn.Close()
		_, err = io.WriteString(conn, marker)
	}
	for count := 0; err == nil; count++ {
		var payload string
		if payload, err = w.next(deadline); payload == marker {
			return count, nil
		}
	}
	return 0, fmt.Errorf("the listener at %s cannot be reached even from its own side: %w", w.Address(), err)
}
