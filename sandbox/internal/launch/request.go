// Package launch starts confined processes. The runtime ([Spawner]) runs its own
// binary again as the launcher ([Run]), which confines itself and becomes the command.
//
// The launcher reads the command from a socket: nothing of the workload's is in its
// arguments or environment, where it could take effect before the confinement does.
package launch

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Subcommand selects the launcher.
const Subcommand = "launch"

// The launcher's descriptors beyond the standard three.
const (
	controlFD = 3 + iota
	baselineFD
	policyFD
)

// What the launcher says on the control socket. A successful exec then closes it.
const (
	confinedByte = 'c'
	failedByte   = 'f'
)

// A Request is a program to run. None of its strings may hold a NUL, and Argv must not be empty.
type Request struct {
	Dir  string
	Argv []string
	Env  []string
}

// encode gives both counts, so that a request that was cut short cannot pass for another.
func (r Request) encode() []byte {
	fields := slices.Concat([]string{strconv.Itoa(len(r.Argv)), strconv.Itoa(len(r.Env)), r.Dir}, r.Argv, r.Env)
	return []byte(strings.Join(fields, "\x00") + "\x00")
}

func decodeRequest(data []byte) (Request, error) {
	const header = 3
	if fields := strings.Split(string(data), "\x00"); len(fields) > header {
		rest := fields[header : len(fields)-1]
		count, err := strconv.Atoi(fields[0])
		if err == nil && count > 0 && count <= len(rest) && fields[1] == strconv.Itoa(len(rest)-count) {
			return Request{Dir: fields[2], Argv: rest[:count], Env: rest[count:]}, nil
		}
	}
	return Request{}, errors.New("malformed launch request")
}
