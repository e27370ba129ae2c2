package rulefile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
)

const lockTries, lockPause = 20, 50 * time.Millisecond

// File is the policy file that a run began with.
type File struct {
	// Name is as the user gave it.
	Name string
	// real is where that led at the start. The workload may be able to change a link since.
	real string
	// known is what it holds unless someone else has written to it.
	known []byte
}

// Keep returns nil unless the document came from a regular file.
func Keep(name string, document []byte) *File {
	resolved, err := filepath.EvalSymlinks(name)
	if err != nil || strings.HasPrefix(name, "/dev/") || !isRegular(name) {
		return nil
	}
	return &File{name, resolved, document}
}

func isRegular(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

// Changed reports whether anything but [File.Add] has changed what the name stands for.
func (f *File) Changed() bool {
	if !isRegular(f.Name) {
		return true
	}
	file, err := os.Open(f.Name)
	if err != nil {
		return true
	}
	defer file.Close()
	now, err := readAll(file)
	return err != nil || !bytes.Equal(now, f.known)
}

func readAll(file *os.File) ([]byte, error) {
	return io.ReadAll(io.LimitReader(file, policy.MaxDocumentBytes+1))
}

// Add puts a rule into the file as that is now, and returns the rule's key. It writes in place: a sandbox's
// read-only mount of the file would not survive its being replaced.
func (f *File) Add(rule proposal.Rule) (key string, err error) {
	if now, err := filepath.EvalSymlinks(f.real); err != nil {
		return "", err
	} else if now != f.real || !isRegular(now) {
		return "", errors.New("it is no longer the regular file that it was")
	}
	file, err := os.OpenFile(f.real, os.O_RDWR|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	// Another run may be saving too.
	if err := lock(file); err != nil {
		return "", err
	}
	before, err := readAll(file)
	if err != nil {
		return "", err
	}
	after, key, err := Insert(f.Name, before, rule)
	if err == nil {
		err = overwrite(file, before, after)
	}
	if err == nil && bytes.Equal(before, f.known) {
		f.known = after
	}
	return key, err
}

// overwrite first takes the room that it needs, with blank lines, so that a full disk leaves the file as it was.
func overwrite(file *os.File, before, after []byte) error {
	_, err := file.WriteAt(bytes.Repeat([]byte("\n"), max(len(after)-len(before), 0)), int64(len(before)))
	if err = cmp.Or(err, file.Sync()); err != nil {
		return errors.Join(err, file.Truncate(int64(len(before))))
	}
	if _, err = file.WriteAt(after, 0); err != nil {
		_, undone := file.WriteAt(before, 0)
		return errors.Join(err, undone, file.Truncate(int64(len(before))))
	}
	return cmp.Or(file.Truncate(int64(len(after))), file.Sync())
}

// lock does not wait for long, since a workload can lock the file too.
func lock(file *os.File) error {
	for range lockTries {
		if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil // a file system without locks is no reason not to save
		}
		time.Sleep(lockPause)
	}
	return fmt.Errorf("another program has kept it locked for %v", lockTries*lockPause)
}
