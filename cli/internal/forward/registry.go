package forward

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/openshell/openshell/internal/safetext"
)

// The states of a forward.
const (
	Running = "running"
	// Waiting listens, but cannot reach the sandbox just now.
	Waiting = "waiting"
	// Dead was killed, and left its record behind.
	Dead = "dead"
)

const (
	formatVersion = 1
	// The log is moved aside beyond maxLogBytes, and one old one is kept.
	maxLogBytes    = 1 << 20
	maxReasonBytes = 512
)

// Registry is the folder in which forwards record themselves. Each holds a lock for as long as it runs,
// so no record outlives its process unnoticed, and no other process is ever taken for it.
type Registry string

// Record describes a forward.
type Record struct {
	Version     int    `json:"version"`
	Workspace   string `json:"workspace"`
	Sandbox     string `json:"sandbox"`
	BindAddress string `json:"bind_address"`
	Port        uint16 `json:"port"`
	PID         int    `json:"pid"`
	// Shared means that the process does more than this, as `run` does.
	Shared bool   `json:"shared"`
	Status string `json:"status"`
	// Reason is why it is not running, and LastDrop why a connection last failed.
	Reason   string `json:"reason"`
	LastDrop string `json:"last_drop"`
}

// stem is unique while the forward runs, since only one listener can have the address.
func (r Registry) stem(record Record) string {
	return filepath.Join(string(r), fmt.Sprintf("%d-%s", record.Port, record.BindAddress))
}

// Log is where forwards say what happened to them.
func (r Registry) Log() string { return filepath.Join(string(r), "forwards.log") }

// An Entry is the record of a forward of this process. It is safe for concurrent use.
type Entry struct {
	Port uint16
	// Echo, if it is set before first use, gets each line of the log too.
	Echo io.Writer

	registry Registry
	held     *os.File
	mu       sync.Mutex
	record   Record
}

// Enter records a forward whose listener this process holds.
func (r Registry) Enter(workspace, sandbox string, address netip.AddrPort, shared bool) (*Entry, error) {
	e := &Entry{Port: address.Port(), registry: r, record: Record{
		Version: formatVersion, Workspace: workspace, Sandbox: sandbox, BindAddress: address.Addr().String(), Port: address.Port(),
		PID: os.Getpid(), Shared: shared, Status: Running,
	}}
	err := os.MkdirAll(string(r), 0o700)
	if err != nil {
		return nil, err
	}
	// The record comes first, so that the lock never vouches for an older one.
	if err := e.save(); err != nil {
		return nil, err
	}
	if e.held, err = r.lock(e.record, syscall.LOCK_EX); err != nil {
		return nil, err
	}
	e.log("started")
	return e, e.save()
}

func (r Registry) lock(record Record, how int) (*os.File, error) {
	held, err := os.OpenFile(r.stem(record)+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(held.Fd()), how)
	}
	if err != nil {
		held.Close()
		return nil, err
	}
	return held, nil
}

func (e *Entry) save() error {
	encoded, _ := json.Marshal(e.record)
	stem := e.registry.stem(e.record)
	return cmp.Or(os.WriteFile(stem+".new", encoded, 0o600), os.Rename(stem+".new", stem+".json"))
}

// log and the saves after the first ignore failure: a full disk is no reason to stop forwarding.
func (e *Entry) log(what string) {
	line := safetext.Line(fmt.Sprintf("%s port %d of %s: %s", time.Now().UTC().Format(time.RFC3339), e.Port, e.record.Sandbox, what)) + "\n"
	if e.Echo != nil {
		_, _ = io.WriteString(e.Echo, line)
	}
	if info, err := os.Stat(e.registry.Log()); err == nil && info.Size() > maxLogBytes {
		_ = os.Rename(e.registry.Log(), e.registry.Log()+".1")
	}
	if file, err := os.OpenFile(e.registry.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		_, _ = file.WriteString(line)
		file.Close()
	}
}

// SetState records a state, if it is a new one.
func (e *Entry) SetState(state, reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.record.Status != state || e.record.Reason != reason {
		e.record.Status, e.record.Reason = state, reason
		e.log(cmp.Or(reason, "running again"))
		_ = e.save()
	}
}

// Dropped records that a connection failed.
func (e *Entry) Dropped(reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	reason = safetext.Clip(reason, maxReasonBytes)
	e.record.LastDrop = time.Now().UTC().Format(time.DateTime) + " " + reason
	e.log("a connection was dropped: " + reason)
	_ = e.save()
}

// Close removes the record.
func (e *Entry) Close(reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.log("ended: " + reason)
	os.Remove(e.registry.stem(e.record) + ".json")
	e.held.Close()
}

// List returns the forwards by port.
func (r Registry) List() (records []Record) {
	entries, _ := os.ReadDir(string(r))
	for _, entry := range entries {
		var record Record
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		if encoded, err := os.ReadFile(filepath.Join(string(r), entry.Name())); err != nil || json.Unmarshal(encoded, &record) != nil {
			continue
		}
		if !r.alive(record) {
			record.Status, record.Reason = Dead, "its process was killed"
		}
		records = append(records, record)
	}
	slices.SortStableFunc(records, func(a, b Record) int { return cmp.Compare(a.Port, b.Port) })
	return records
}

func (r Registry) alive(record Record) bool {
	held, err := r.lock(record, syscall.LOCK_SH|syscall.LOCK_NB)
	held.Close()
	return errors.Is(err, syscall.EWOULDBLOCK)
}

// Stop returns once the forward has let go of its port, and forgets one that is dead.
func (r Registry) Stop(ctx context.Context, record Record) error {
	if r.alive(record) {
		if record.Shared {
			return fmt.Errorf("port %d is forwarded by a run (process %d), and ends with that", record.Port, record.PID)
		}
		// One that was suspended must wake to hear it.
		if err := errors.Join(syscall.Kill(record.PID, syscall.SIGTERM), syscall.Kill(record.PID, syscall.SIGCONT)); err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
	}
	for tick := time.Tick(10 * time.Millisecond); r.alive(record); {
		select {
		case <-tick:
		case <-ctx.Done():
			return fmt.Errorf("process %d does not end; kill it", record.PID)
		}
	}
	os.Remove(r.stem(record) + ".json")
	return nil
}
