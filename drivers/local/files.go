package local

import (
	"os"

	"github.com/openshell/openshell/internal/unixsock"
)

// logFlags start a log afresh with each generation.
const logFlags = os.O_WRONLY | os.O_CREATE | os.O_TRUNC | os.O_APPEND

// files gathers a child's descriptors in order, and keeps the first error.
type files struct {
	list []*os.File
	err  error
}

// add returns the number that the file will have in the child.
func (f *files) add(file *os.File, err error) int {
	if f.err == nil {
		f.err = err
	}
	f.list = append(f.list, file)
	return len(f.list) - 1
}

func (f *files) open(path string, flags int) int { return f.add(os.OpenFile(path, flags, 0o600)) }

func (f *files) listen(network, path string) {
	// Only a killed driver leaves one. If it cannot be removed, listening says so.
	_ = os.Remove(path)
	listener, err := unixsock.Listen(network, path)
	if err != nil {
		f.add(nil, err)
		return
	}
	defer listener.Close()
	f.add(listener.File())
}

// pipeFrom adds a pipe for the child to read, and returns the other end, which ours will close.
func (f *files) pipeFrom(ours *files) *os.File {
	r, w, err := os.Pipe()
	f.add(r, err)
	ours.add(w, err)
	return w
}

// pipeTo is pipeFrom for a pipe that the child writes.
func (f *files) pipeTo(ours *files) *os.File {
	r, w, err := os.Pipe()
	f.add(w, err)
	ours.add(r, err)
	return r
}

func (f *files) close() {
	for _, file := range f.list {
		file.Close()
	}
}
