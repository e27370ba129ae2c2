// Package greedy is a workload that takes all it can get, and the servers that help it to.
// Each flood stops at a count that it is given, so a limit that fails does not endanger the machine.
package greedy

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"

	"github.com/openshell/openshell/e2e/internal/testnet"
)

// Program is greedy.py.
//
//go:embed greedy.py
var Program string

// Policy allows the servers, and nothing else.
const Policy = `version: 1
network_policies:
  greedy:
    binaries: [{path: "/**"}]
    endpoints:
      - {host: silent.example.com, port: 80, protocol: rest, enforcement: enforce, access: full}
      - {host: gushing.example.com, port: 80, protocol: rest, enforcement: enforce, access: full}
      - {host: wordy.example.com, port: 80, protocol: rest, enforcement: enforce, access: full}
`

// Command floods in one of the ways that greedy.py has, prints a line on how that went, and holds on until its input ends.
func Command(flood string, count int) []string {
	return []string{"/usr/bin/python3", "-uc", Program, flood, strconv.Itoa(count)}
}

const endless = "HTTP/1.1 200 OK\r\nContent-Length: 1000000000000\r\n"

// Serve starts a server that never answers, one that never finishes, and one that adds 25,000 fields to that.
func Serve(network *testnet.Network) error {
	// It is enough to fill a small window and the supervisor's buffer. More would only fill the machine's.
	burst, wordy := append([]byte(endless+"\r\n"), make([]byte, 192<<10)...), []byte(endless)
	for n := range 25_000 {
		wordy = fmt.Appendf(wordy, "%x:\r\n", n)
	}
	return errors.Join(serve(network, "silent.example.com", nil), serve(network, "gushing.example.com", burst), serve(network, "wordy.example.com", append(wordy, "\r\n"...)))
}

func serve(network *testnet.Network, host string, reply []byte) error {
	listener, err := network.Listen(host, 80)
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func(conn net.Conn) {
				defer conn.Close()
				if _, err := conn.Read(make([]byte, 1)); err == nil {
					_, _ = conn.Write(reply) // the next read finds out
					_, _ = io.Copy(io.Discard, conn)
				}
			}(conn)
		}
	}()
	return nil
}
