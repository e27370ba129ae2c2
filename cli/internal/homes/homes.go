// Package homes keeps a private home folder for each project, between runs.
//
// What a home holds is the workload's, so nothing here reads or writes inside one.
package homes

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/openshell/openshell/internal/rmtree"
)

const (
	formatVersion = 1
	recordFile    = "project.json"
	homeFolder    = "home"
	// maxAttempts is for a home that is deleted while it is being taken.
	maxAttempts = 8
)

// Store is the folder that holds them.
type Store string

// Home is one project's.
type Home struct {
	Project, Path string
	LastUsed      time.Time
	InUse         bool
}

type record struct {
	Version int    `json:"version"`
	Project string `json:"project"`
}

func (s Store) place(project string) string {
	return filepath.Join(string(s), fmt.Sprintf("%.12x", sha256.Sum256([]byte(project))))
}

// Take returns the real path of a project's home, which cannot be deleted until release is called. Runs can share one.
func (s Store) Take(project string) (path string, release func(), err error) {
	place := s.place(project)
	for range maxAttempts {
		if err := os.MkdirAll(place, 0o700); err != nil {
			return "", nil, err
		}
		held, err := lock(place, syscall.LOCK_SH)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return "", nil, err
		}
		if path, err = prepare(place, project); err != nil {
			held.Close()
			return "", nil, err
		}
		return path, func() { held.Close() }, nil
	}
	return "", nil, fmt.Errorf("%s keeps being deleted", place)
}

func prepare(place, project string) (string, error) {
	switch found, err := read(place); {
	case found.Version > formatVersion:
		return "", fmt.Errorf("%s was made by a newer OpenShell, and is left as it is; upgrade", place)
	case err != nil:
		encoded, _ := json.Marshal(record{formatVersion, project})
		if err := os.WriteFile(filepath.Join(place, recordFile), encoded, 0o600); err != nil {
			return "", err
		}
	}
	home := filepath.Join(place, homeFolder)
	// The last workload may have locked itself out.
	if err := errors.Join(os.MkdirAll(home, 0o700), os.Chmod(home, 0o700), os.Chtimes(filepath.Join(place, recordFile), time.Time{}, time.Now())); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(home)
}

func read(place string) (found record, err error) {
	encoded, err := os.ReadFile(filepath.Join(place, recordFile))
	if err == nil {
		err = json.Unmarshal(encoded, &found)
	}
	return found, err
}

// lock fails with [fs.ErrNotExist] if the folder was removed while it waited.
func lock(place string, how int) (*os.File, error) {
	held, err := os.Open(place)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(held.Fd()), how); err == nil {
		locked, _ := held.Stat()
		if now, _ := os.Stat(place); os.SameFile(locked, now) {
			return held, nil
		}
		err = fs.ErrNotExist
	}
	held.Close()
	return nil, err
}

// List returns the homes by project. One whose record is lost has none.
func (s Store) List() (homes []Home, err error) {
	entries, err := os.ReadDir(string(s))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		place := filepath.Join(string(s), entry.Name())
		if !entry.IsDir() {
			continue
		}
		found, _ := read(place)
		home := Home{Project: found.Project, Path: filepath.Join(place, homeFolder)}
		if info, err := os.Stat(filepath.Join(place, recordFile)); err == nil {
			home.LastUsed = info.ModTime()
		}
		held, err := lock(place, syscall.LOCK_EX|syscall.LOCK_NB)
		home.InUse = errors.Is(err, syscall.EWOULDBLOCK)
		held.Close()
		homes = append(homes, home)
	}
	slices.SortFunc(homes, func(a, b Home) int { return cmp.Compare(a.Project, b.Project) })
	return homes, err
}

// Delete removes a home with all that it holds, unless a run has it.
func (h Home) Delete() error {
	place := filepath.Dir(h.Path)
	held, err := lock(place, syscall.LOCK_EX|syscall.LOCK_NB)
	switch {
	case errors.Is(err, syscall.EWOULDBLOCK):
		return errors.New("a run is using it; end that first")
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	defer held.Close()
	// The record goes last, so that what is left after a failure is still listed under its project.
	if err := rmtree.Remove(h.Path); err != nil {
		return err
	}
	return os.RemoveAll(place)
}
