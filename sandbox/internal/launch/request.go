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

const (
	// Subcommand selects the launcher.
	Subcommand = "launch"
	// RefuseSetIDFlag is the one option of both the runtime and the launcher.
	RefuseSetIDFlag = "--refuse-setid"
)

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

func (r Request) encode() []byte {
	return []byte(strings.Join(slices.Concat([]string{r.Dir, strconv.Itoa(len(r.Argv))}, r.Argv, r.Env), "\x00") + "\x00\x00")
}

// decodeRequest refuses a request that was cut short, which could mean another command.
func decodeRequest(data []byte) (Request, error) {
	text, whole := strings.CutSuffix(string(data), "\x00\x00")
	if fields := strings.Split(text, "\x00"); whole && len(fields) > 2 {
		rest := fields[2:]
		if count, err := strconv.Atoi(fields[1]); err == nil && count > 0 && count <= len(rest) {
			return Request{Dir: fields[0], Argv: rest[:count], Env: rest[count:]}, nil
		}
	}
	return Request{}, errors.New("malformed launch request")
}
