// Package spool is the format of a supervisor's events on disk, which it writes and a driver may have to read.
//
// A spool is a folder of segments, each one batch, whose names sort in order. A segment is a header
// and frames: a length and a CRC-32C, both 32 bits in big-endian order, and an encoded event.
package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// Header begins every segment, and names the format's version.
	Header = "openshell spool 1\n"
	// A segment ends once it has reached either of these.
	MaxEvents = 1024
	MaxBytes  = 256 << 10

	frameHead = 8
	// maxRead leaves room for a last event of any size that a gateway takes.
	maxRead = MaxBytes + 1<<20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Path names the segment that begins with a sequence number.
func Path(folder string, first uint64) string {
	return filepath.Join(folder, fmt.Sprintf("%020d", first))
}

// AppendFrame fails only for a string that is not UTF-8.
func AppendFrame(to []byte, event *auditv1.Event) ([]byte, error) {
	start := len(to)
	to, err := proto.MarshalOptions{}.MarshalAppend(append(to, make([]byte, frameHead)...), event)
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(to[start:], uint32(len(to)-start-frameHead))
	binary.BigEndian.PutUint32(to[start+4:], crc32.Checksum(to[start+frameHead:], castagnoli))
	return to, nil
}

// A Batch is the events of one segment, still encoded.
type Batch [][]byte

// Split returns a segment's events up to any damage. Their sequence numbers show what that has cost.
func Split(segment []byte) (batch Batch) {
	rest, known := bytes.CutPrefix(segment, []byte(Header))
	for known && len(rest) > frameHead && len(batch) < MaxEvents {
		size, sum := binary.BigEndian.Uint32(rest), binary.BigEndian.Uint32(rest[4:])
		if rest = rest[frameHead:]; size == 0 || uint64(size) > uint64(len(rest)) || crc32.Checksum(rest[:size], castagnoli) != sum {
			break
		}
		batch, rest = append(batch, rest[:size]), rest[size:]
	}
	return batch
}

// Events decodes the batch, up to any frame that holds no event.
func (b Batch) Events() (events []*auditv1.Event) {
	for _, encoded := range b {
		event := &auditv1.Event{}
		if proto.Unmarshal(encoded, event) != nil {
			break
		}
		events = append(events, event)
	}
	return events
}

// Read returns the events of one segment, or none if it is gone.
func Read(path string) (Batch, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	segment := make([]byte, min(info.Size(), maxRead))
	_, err = io.ReadFull(file, segment)
	return Split(segment), err
}

// Each visits the segments of a spool that nobody writes any more.
func Each(folder string, visit func([]*auditv1.Event) error) error {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for i := 0; err == nil && i < len(entries); i++ {
		var batch Batch
		batch, err = Read(filepath.Join(folder, entries[i].Name()))
		if events := batch.Events(); err == nil && len(events) > 0 {
			err = visit(events)
		}
	}
	return err
}
