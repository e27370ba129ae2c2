package sink

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/openshell/openshell/internal/ocsf"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	defaultFiles     = 8
	defaultFileBytes = 64 << 20
	// maxLineBytes is above any event.
	maxLineBytes = 4 << 20
)

// A file is never renamed, so that a shipper can follow it. Names sort by age.
var fileName = regexp.MustCompile(`^openshell-ocsf\.(\d{4}-\d\d-\d\d)\.(\d{6})\.jsonl$`)

// files writes one object a line, to a new file each day and whenever one is full.
type files struct{ Config }

func openFiles(c Config) (Sink, error) {
	if c.Folder == "" || c.Files < 0 {
		return nil, errors.New("folder is required, and files must be 1 or more")
	}
	c.Files, c.FileBytes = cmp.Or(c.Files, defaultFiles), cmp.Or(c.FileBytes, defaultFileBytes)
	return files{c}, nil
}

func (f files) Send(_ context.Context, events []*auditv1.Event) error {
	var lines []byte
	for _, event := range events {
		lines = append(append(lines, ocsf.Marshal(event)...), '\n')
	}
	if err := os.MkdirAll(f.Folder, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(f.Folder)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return !fileName.MatchString(entry.Name()) })
	date, number := time.Now().UTC().Format(time.DateOnly), 1
	if n := len(entries); n > 0 {
		parts := fileName.FindStringSubmatch(entries[n-1].Name())
		size, err := mend(filepath.Join(f.Folder, parts[0]))
		if err != nil {
			return err
		}
		if parts[1] >= date {
			date = parts[1]
			if number, _ = strconv.Atoi(parts[2]); size > 0 && size+int64(len(lines)) > f.FileBytes {
				number++
			} else {
				entries = entries[:n-1]
			}
		}
	}
	file, err := os.OpenFile(filepath.Join(f.Folder, fmt.Sprintf("openshell-ocsf.%s.%06d.jsonl", date, number)), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	for _, old := range entries[:max(len(entries)+1-f.Files, 0)] {
		_ = os.Remove(filepath.Join(f.Folder, old.Name())) // the events are safe, and the next batch tries again
	}
	return nil
}

// mend cuts off a line that a crash or a full disk left unfinished, and returns the file's size.
func mend(path string) (int64, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	size := info.Size()
	for _, reach := range []int64{1, maxLineBytes} {
		tail := make([]byte, min(reach, size))
		if _, err := file.ReadAt(tail, size-int64(len(tail))); err != nil {
			return 0, err
		}
		if torn := int64(len(tail) - 1 - bytes.LastIndexByte(tail, '\n')); torn == 0 {
			break
		} else if reach > 1 {
			return size - torn, file.Truncate(size - torn)
		}
	}
	return size, nil
}

func (files) Close() {}
