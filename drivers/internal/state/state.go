// Package state keeps what the driver must know to find a sandbox again. It holds no secret.
package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/openshell/openshell/drivers/internal/cgroup"
	"github.com/openshell/openshell/drivers/internal/process"
)

const (
	version  = 1
	fileName = "state.json"
	// imagePrefix and the image's id name an empty file, which has no contents to lose.
	imagePrefix = "image-"
)

// Record describes a sandbox's latest generation.
type Record struct {
	Version    int   `json:"version"`
	Generation int64 `json:"generation"`
	// Image is the id of the image that the stored files are changes to.
	Image string `json:"image,omitempty"`
	// Sources maps the host path of each mount to the real path that it first had.
	Sources map[string]string `json:"sources,omitempty"`
	Limits  cgroup.Limits     `json:"limits"`
	// Cgroups are recorded before they are made, and the processes before they may act.
	Cgroups    []string   `json:"cgroups,omitempty"`
	Runtime    process.ID `json:"runtime,omitzero"`
	Supervisor process.ID `json:"supervisor,omitzero"`
	// Evidence is what the kernel said of the runtime's fence.
	Evidence []string `json:"evidence,omitempty"`
	// Message says why the generation ended by itself.
	Message  string `json:"message,omitempty"`
	Deleting bool   `json:"deleting,omitempty"`
	// Damaged means that an earlier record, and with it Sources, was lost.
	Damaged bool `json:"damaged,omitempty"`
}

// Running reports whether processes are on record.
func (r Record) Running() bool { return r.Runtime.PID != 0 }

// Load reads the record in a sandbox's folder. One that was never written is empty,
// but for the image that [KeepImage] was given.
func Load(dir string) (Record, error) {
	r, err := read(dir)
	if err != nil || r.Image != "" {
		return r, err
	}
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	for _, entry := range entries {
		if id, found := strings.CutPrefix(entry.Name(), imagePrefix); found {
			r.Image = id
		}
	}
	return r, err
}

// KeepImage records a sandbox's image so that it outlasts a power cut, as the
// stored files that depend on it do. Only the first call waits for the disk.
func KeepImage(dir, id string) error {
	if id == "" {
		return nil
	}
	path := filepath.Join(dir, imagePrefix+id)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := errors.Join(file.Close(), syncFolder(dir), syncFolder(filepath.Dir(dir))); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func syncFolder(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

func read(dir string) (Record, error) {
	path := filepath.Join(dir, fileName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Record{}, nil
	}
	if err != nil {
		return Record{}, err
	}
	var r Record
	err = json.Unmarshal(text, &r)
	if r.Version > version {
		return Record{}, fmt.Errorf("%s was written by a newer OpenShell (format %d); use that version", path, r.Version)
	}
	if err != nil || r.Version != version {
		r = Record{Damaged: true, Message: "the driver's record of this sandbox was damaged"}
	}
	return r, nil
}

// Save replaces the record in one step. It does not sync: only the loss of the
// machine could undo it, and no process survives that.
func Save(dir string, r Record) error {
	r.Version = version
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, fileName)
	if !r.Running() && overwrite(path, text) {
		return nil
	}
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// overwrite is for a record that has shrunk, as at a sandbox's end. A rename over a file makes ext4 start
// writing it, and whatever replaces or removes it next waits for the disk. One write within one page
// is as whole as a rename, whenever we are killed.
func overwrite(path string, text []byte) (done bool) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() < int64(len(text)) || info.Size() > int64(os.Getpagesize()) {
		return false
	}
	_, err = file.Write(append(text, bytes.Repeat([]byte{' '}, int(info.Size())-len(text))...))
	return err == nil
}
