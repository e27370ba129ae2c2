package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/openshell/openshell/drivers/internal/contract"
	"github.com/openshell/openshell/internal/durable"
)

const (
	recordVersion = 1
	recordFile    = "state.json"
)

// stage is how far a generation has got.
type stage string

const (
	// starting is on record before the engine is asked for anything.
	starting stage = "starting"
	running  stage = "running"
	over     stage = "over"
)

// record is what the driver must know to find a sandbox again. It holds no secret.
type record struct {
	Version    int   `json:"version"`
	Generation int64 `json:"generation"`
	Stage      stage `json:"stage"`
	// Engine is the address of the one that has the containers. Its Store tells it from another.
	Engine string `json:"engine"`
	Store  string `json:"store"`
	// Container is the workload's, once it is complete, and Shape sums up its user and mounts.
	Container string `json:"container,omitempty"`
	Shape     string `json:"shape,omitempty"`
	// Sources maps the host path of each mount to the real path that it first had.
	Sources  map[string]string `json:"sources,omitempty"`
	Limits   limits            `json:"limits"`
	Evidence []string          `json:"evidence,omitempty"`
	Warnings []string          `json:"warnings,omitempty"`
	Details  map[string]string `json:"details,omitempty"`
	// Message says why the generation ended by itself.
	Message  string `json:"message,omitempty"`
	Deleting bool   `json:"deleting,omitempty"`
	// Damaged means that the record was lost, so the containers can be removed but not trusted.
	Damaged bool `json:"damaged,omitempty"`
}

type limits struct {
	CPUMillis   int64 `json:"cpu_millis,omitempty"`
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
	Processes   int64 `json:"processes,omitempty"`
}

func (d *Driver) loadRecords() error {
	entries, err := os.ReadDir(d.path(sandboxesDir))
	for _, entry := range entries {
		if err == nil && entry.IsDir() && contract.CheckUID(entry.Name()) == nil {
			s := d.sandboxes.acquire(d, entry.Name())
			err = s.load()
			d.sandboxes.release(s)
		}
	}
	return err
}

func (s *sandbox) load() error {
	text, err := os.ReadFile(s.path(recordFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.record = record{Stage: over}
	case err != nil:
		return err
	case json.Unmarshal(text, &s.record) == nil && s.record.Version == recordVersion:
	case s.record.Version > recordVersion:
		return fmt.Errorf("%s was written by a newer OpenShell (format %d); use that version", s.path(recordFile), s.record.Version)
	default:
		s.record = record{Stage: starting, Damaged: true}
	}
	s.stored = true
	s.driver.feed.Publish(s.uid, s.instance())
	return nil
}

// save syncs, since containers outlast the machine and only the record tells them from orphans.
func (s *sandbox) save() error {
	s.record.Version = recordVersion
	return durable.WriteJSON(s.path(recordFile), s.record)
}
