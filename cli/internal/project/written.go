package project

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"syscall"
)

const (
	writtenVersion = 1
	// Beyond pruneWrittenAbove, folders that no longer exist are forgotten.
	pruneWrittenAbove = 1024
)

// Written is the file that remembers which folders sandboxes could write. What lies in one
// may be a workload's, long after its run and whichever project the next run is in.
type Written string

type writtenRecord struct {
	Version int      `json:"version"`
	Folders []string `json:"folders"`
}

// Read returns the folders' real paths.
func (w Written) Read() (map[string]bool, error) {
	folders := map[string]bool{}
	file, err := os.Open(string(w))
	if errors.Is(err, fs.ErrNotExist) {
		return folders, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	var record writtenRecord
	if err := json.NewDecoder(bufio.NewReader(file)).Decode(&record); err != nil || record.Version != writtenVersion {
		return nil, fmt.Errorf("%s is damaged, or of a newer OpenShell; upgrade, or remove it to trust the programs in earlier projects again", w)
	}
	for _, folder := range record.Folders {
		folders[folder] = true
	}
	return folders, nil
}

// Add remembers more. The file's folder must exist.
func (w Written) Add(added []string) error {
	lock, err := os.OpenFile(string(w)+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	folders, err := w.Read()
	if err != nil || !slices.ContainsFunc(added, func(folder string) bool { return !folders[folder] }) {
		return err
	}
	if len(folders) > pruneWrittenAbove {
		maps.DeleteFunc(folders, func(folder string, _ bool) bool {
			_, err := os.Lstat(folder)
			return errors.Is(err, fs.ErrNotExist)
		})
	}
	for _, folder := range added {
		folders[folder] = true
	}
	encoded, _ := json.MarshalIndent(writtenRecord{writtenVersion, slices.Sorted(maps.Keys(folders))}, "", "  ")
	if err := os.WriteFile(string(w)+".new", encoded, 0o600); err != nil {
		return err
	}
	return os.Rename(string(w)+".new", string(w))
}
