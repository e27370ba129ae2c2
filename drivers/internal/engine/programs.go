package engine

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/openshell/openshell/drivers/internal/image"
)

const (
	runtimeProgram    = "openshell-sandbox"
	supervisorProgram = "openshell-supervisor"
	supervisorImages  = "localhost/openshell-supervisor"
)

// programs remembers which builds of our programs the engine has been given.
type programs struct {
	runtimeMu, supervisorMu sync.Mutex
	// supervisorKey is the key of the file from which supervisorID was made.
	supervisorKey, supervisorID string
}

func (d *Driver) openProgram(name string) (*os.File, error) {
	file, err := os.Open(filepath.Join(d.ProgramDir, name))
	if err != nil {
		return nil, fmt.Errorf("%w; keep all the programs that `make build` makes in one folder", err)
	}
	if err := image.CheckStatic(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (d *Driver) stagedRuntime() string { return d.path(runtimeProgram) }

// stageRuntime keeps a copy that every user can run, at a path that outlasts any upgrade.
func (d *Driver) stageRuntime() error {
	d.programs.runtimeMu.Lock()
	defer d.programs.runtimeMu.Unlock()
	source, err := d.openProgram(runtimeProgram)
	if err != nil {
		return err
	}
	defer source.Close()
	original, err := source.Stat()
	if err != nil {
		return err
	}
	if staged, err := os.Stat(d.stagedRuntime()); err == nil && staged.Size() == original.Size() && staged.ModTime().Equal(original.ModTime()) {
		return nil
	}
	next, err := os.Create(d.stagedRuntime() + ".new")
	if err != nil {
		return err
	}
	_, err = io.Copy(next, source)
	if err := errors.Join(err, next.Chmod(0o755), next.Sync(), next.Close(), os.Chtimes(next.Name(), original.ModTime(), original.ModTime())); err != nil {
		return err
	}
	return os.Rename(next.Name(), d.stagedRuntime())
}

// supervisorImage returns an image that holds the supervisor and nothing else, so that no registry is needed.
func (d *Driver) supervisorImage(ctx context.Context, c *connection, recheck bool) (string, error) {
	p := &d.programs
	p.supervisorMu.Lock()
	defer p.supervisorMu.Unlock()
	program, err := d.openProgram(supervisorProgram)
	if err != nil {
		return "", err
	}
	defer program.Close()
	key, err := image.FileKey(program.Name())
	if err != nil || key == p.supervisorKey && !recheck {
		return p.supervisorID, err
	}
	sum := sha256.New()
	size, err := io.Copy(sum, program)
	if err != nil {
		return "", err
	}
	tag := fmt.Sprintf("%s:%.12x", supervisorImages, sum.Sum(nil))
	id, err := c.imageID(ctx, tag)
	if err == nil && id == "" {
		id, err = d.assemble(ctx, c, tag, io.NewSectionReader(program, 0, size))
	}
	if err != nil {
		return "", fmt.Errorf("make the supervisor's image: %w", err)
	}
	p.supervisorKey, p.supervisorID = key, id
	return id, nil
}

func (d *Driver) assemble(ctx context.Context, c *connection, tag string, program *io.SectionReader) (string, error) {
	root, err := os.Create(d.path("supervisor.tar"))
	if err != nil {
		return "", err
	}
	defer os.Remove(root.Name())
	archive := tar.NewWriter(root)
	err = archive.WriteHeader(&tar.Header{Name: strings.TrimPrefix(supervisorPath, "/"), Mode: 0o555, Size: program.Size()})
	_, errCopy := io.Copy(archive, program)
	if err := errors.Join(err, errCopy, archive.Close(), root.Close()); err != nil {
		return "", err
	}
	return c.load(ctx, tag, root.Name(), d.StateDir, func(string, int64, int64) {})
}
