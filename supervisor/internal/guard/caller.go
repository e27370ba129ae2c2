package guard

import (
	"crypto/sha256"
	"fmt"
	"sync"

	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
)

const (
	maxPins      = 4096
	maxPathBytes = 4096
	// maxChain is a caller and its 64 ancestors.
	maxChain = 65
)

// Caller is the process behind a connection, as the runtime named it.
type Caller struct {
	Executable string
	Ancestors  []string
	PID        int32
	// distrust says why this identity cannot be relied on. Such a caller reaches nothing.
	distrust string
}

// pins remembers what each executable was when it first took part in a connection.
type pins struct {
	mu     sync.Mutex
	byPath map[string]pin
}

type pin struct {
	path string // shared by every Caller, so that connections do not each hold a copy
	sum  [sha256.Size]byte
}

// Identify checks a caller's executables against their pins, and pins new ones: all or none.
func (g *Guard) Identify(attempt *runtimev1.ConnectAttempt) Caller {
	caller := Caller{PID: attempt.GetPid(), Executable: "-"}
	chain := attempt.GetExecutables()
	if len(chain) > 0 && len(chain[0].GetPath()) <= maxPathBytes {
		caller.Executable = string(chain[0].GetPath())
	}
	if cause := attempt.GetIdentityError(); cause != "" {
		caller.distrust = "the calling program could not be identified: " + cause
		return caller
	}
	paths, err := g.pins.check(chain)
	if err != nil {
		caller.distrust = err.Error()
		return caller
	}
	caller.Executable, caller.Ancestors = paths[0], paths[1:]
	return caller
}

func (p *pins) check(chain []*runtimev1.Executable) ([]string, error) {
	if len(chain) == 0 || len(chain) > maxChain {
		return nil, fmt.Errorf("the calling program could not be identified: it has %d executables", len(chain))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	paths, fresh := make([]string, len(chain)), map[string]pin{}
	for i, executable := range chain {
		path, sum := executable.GetPath(), executable.GetSha256()
		if len(sum) != sha256.Size || len(path) == 0 || len(path) > maxPathBytes {
			return nil, fmt.Errorf("the calling program could not be identified: executable %d is malformed", i)
		}
		pinned, known := p.byPath[string(path)]
		if !known {
			if pinned, known = fresh[string(path)]; !known {
				pinned = pin{string(path), [sha256.Size]byte(sum)}
				fresh[pinned.path] = pinned
			}
		}
		if pinned.sum != [sha256.Size]byte(sum) {
			return nil, fmt.Errorf("binary '%s' changed since its first connection (SHA-256 mismatch); restart the sandbox to accept the new file", path)
		}
		paths[i] = pinned.path
	}
	if len(p.byPath)+len(fresh) > maxPins {
		return nil, fmt.Errorf("%d different programs have connected, which is the limit; restart the sandbox", maxPins)
	}
	if p.byPath == nil {
		p.byPath = map[string]pin{}
	}
	for path, pinned := range fresh {
		p.byPath[path] = pinned
	}
	return paths, nil
}
