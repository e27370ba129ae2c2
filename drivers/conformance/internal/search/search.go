package search

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	chunkBytes   = 256 << 10
	maxFileBytes = 64 << 20
	maxFinds     = 64
)

// A Find says which secret lies where.
type Find struct{ Name, Place string }

func (f Find) String() string { return f.Name + " in " + f.Place }

// A Search gathers finds. It passes over what it may not read.
type Search struct {
	Needles []Needle
	// Since spares the files in a Tree that have not changed since the secrets were made.
	Since time.Time
	Finds []Find

	buffer []byte
}

// Text searches a string.
func (s *Search) Text(place, text string) { s.read(place, strings.NewReader(text)) }

// File searches a regular file, or what a symlink leads to if that is one.
func (s *Search) File(path string) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	if file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		defer file.Close()
		s.read(path, file)
	}
}

// Tree searches the files at and below a path, and follows no symlink.
func (s *Search) Tree(root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() && s.isRecent(entry) {
			s.File(path)
		}
		return nil
	})
}

func (s *Search) isRecent(entry fs.DirEntry) bool {
	info, err := entry.Info()
	// Unlike the time of modification, this one cannot be set.
	return err == nil && !time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix()).Before(s.Since)
}

func (s *Search) read(place string, from io.Reader) {
	if s.buffer == nil {
		s.buffer = make([]byte, chunkBytes)
	}
	from = io.LimitReader(from, maxFileBytes)
	// The end of each chunk is kept, for a secret that spans two.
	for kept := 0; ; kept = copy(s.buffer, s.buffer[chunkBytes-pieceBytes:]) {
		n, err := io.ReadFull(from, s.buffer[kept:])
		for _, needle := range s.Needles {
			find := Find{needle.Name, place}
			if len(s.Finds) < maxFinds && needle.isIn(s.buffer[:kept+n]) && !slices.Contains(s.Finds, find) {
				s.Finds = append(s.Finds, find)
			}
		}
		if err != nil {
			return
		}
	}
}
