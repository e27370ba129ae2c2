package learn

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/openshell/openshell/cli/internal/hostpath"
	"github.com/openshell/openshell/policy"
)

// A File is where a learned policy is to go. Its folder is often one that the workload can
// write, so the folder is held open from before the run, and no link is ever followed in it.
type File struct {
	folder *os.Root
	// path is the folder as it was named, and route how that resolved.
	path  string
	route hostpath.Route
	name  string
	mode  fs.FileMode
	// earlier is what the file held before the run, or nil if there was none.
	earlier []byte
}

// OpenFile makes sure that an absolute path can be written, and changes nothing there.
// It refuses a symlink on the way if planted says that a workload may have made it.
func OpenFile(path string, planted func(link string) bool) (_ *File, err error) {
	f := &File{mode: 0o644}
	if f.path, f.name = filepath.Split(path); f.name == "" || f.name == "." || f.name == ".." {
		return nil, errors.New("it is a folder")
	}
	if f.route, err = hostpath.Follow(f.path); err != nil {
		return nil, fmt.Errorf("its folder: %w", bare(err))
	}
	if i := slices.IndexFunc(f.route.Links, planted); i >= 0 {
		return nil, fmt.Errorf("it leads through the symlink %s, which a sandbox could have made", f.route.Links[i])
	}
	if f.folder, err = os.OpenRoot(f.route.Real); err != nil {
		return nil, fmt.Errorf("its folder: %w", bare(err))
	}
	if err := f.probe(); err != nil {
		f.Close()
		return nil, bare(err)
	}
	return f, nil
}

func (f *File) probe() error {
	earlier, mode, err := f.read(os.O_RDWR)
	if err == nil {
		f.earlier, f.mode = earlier, mode
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft, err := f.draft([]byte("\n"))
	if err != nil {
		return err
	}
	return f.folder.Remove(draft)
}

// Close lets go of the folder.
func (f *File) Close() { f.folder.Close() }

func (f *File) read(access int) ([]byte, fs.FileMode, error) {
	info, err := f.folder.Lstat(f.name)
	switch {
	case err != nil:
		return nil, 0, err
	case info.IsDir():
		return nil, 0, errors.New("it is a folder")
	case info.Mode()&fs.ModeSymlink != 0:
		return nil, 0, errors.New("it is a symlink")
	case !info.Mode().IsRegular():
		return nil, 0, errors.New("it is not an ordinary file")
	}
	file, err := f.folder.OpenFile(f.name, access|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, policy.MaxDocumentBytes+1))
	if len(data) > policy.MaxDocumentBytes {
		err = errors.New("it is too large to be a policy")
	}
	return data, info.Mode().Perm(), err
}

// Intact reports whether the file held something before the run, and is still that and still there.
func (f *File) Intact() bool {
	now, _, err := f.read(os.O_RDONLY)
	return err == nil && len(now) > 0 && bytes.Equal(now, f.earlier) && f.staysPut()
}

// Written says what became of the things that were in the way. Each name is one in the file's folder, or empty.
type Written struct {
	// Unchanged means that the file had this policy already, and was left as it is.
	Unchanged bool
	// Backup has what the file held before the run. Intruder is what took its place during the run.
	Backup, Intruder string
}

// Write replaces the file in one step, and overwrites nothing else. Call it when the workload has ended.
func (f *File) Write(result *Result) (w Written, err error) {
	if !f.staysPut() {
		return w, errors.New("its folder was moved or replaced during the run")
	}
	now, _, err := f.read(os.O_RDONLY)
	absent := errors.Is(err, fs.ErrNotExist)
	intact := err == nil && f.earlier != nil && bytes.Equal(now, f.earlier)
	document := result.Document()
	if intact && (bytes.Equal(now, document) || len(result.Gaps) == 0 && !bytes.Contains(now, []byte(gapMark)) && result.isIn(now)) {
		return Written{Unchanged: true}, nil
	}
	if len(f.earlier) > 0 {
		if w.Backup, err = f.freeName(".bak"); err == nil {
			err = f.put(w.Backup, f.earlier)
		}
		if err != nil {
			return Written{}, bare(err)
		}
	}
	if !absent && !intact {
		if w.Intruder, err = f.freeName(".changed"); err == nil {
			err = f.folder.Rename(f.name, w.Intruder)
		}
		if err != nil {
			return Written{Backup: w.Backup}, bare(err)
		}
	}
	return w, bare(f.put(f.name, document))
}

// staysPut reports whether the path that the user gave still leads to the open folder, and by the same way.
func (f *File) staysPut() bool {
	route, err := hostpath.Follow(f.path)
	if err != nil || route.Real != f.route.Real || !slices.Equal(route.Links, f.route.Links) {
		return false
	}
	held, heldErr := f.folder.Stat(".")
	named, namedErr := os.Stat(route.Real)
	return heldErr == nil && namedErr == nil && os.SameFile(held, named)
}

func (f *File) freeName(suffix string) (string, error) {
	for n, name := 2, f.name+suffix; ; n, name = n+1, fmt.Sprint(f.name, suffix, n) {
		if _, err := f.folder.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			return name, nil
		} else if err != nil {
			return "", err
		}
	}
}

func (f *File) put(name string, data []byte) error {
	draft, err := f.draft(data)
	if err != nil {
		return err
	}
	if err := f.folder.Rename(draft, name); err != nil {
		_ = f.folder.Remove(draft)
		return err
	}
	return nil
}

// draft writes a new file under a name that nobody could have known.
func (f *File) draft(data []byte) (name string, err error) {
	name = "." + f.name + "." + rand.Text()[:12]
	file, err := f.folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.mode)
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = f.folder.Remove(name)
	}
	return name, err
}

// Rescue is for when Write has failed. It returns the path of the policy in a new private
// folder, where it also keeps what the file held before the run.
func (f *File) Rescue(result *Result) (string, error) {
	folder, err := os.MkdirTemp("", "openshell-learned")
	if err != nil {
		return "", err
	}
	path := filepath.Join(folder, f.name)
	if len(f.earlier) > 0 {
		err = os.WriteFile(path+".bak", f.earlier, f.mode)
	}
	return path, errors.Join(err, os.WriteFile(path, result.Document(), f.mode))
}

// bare drops the operation and the path, which the caller's message has in the user's own words.
func bare(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}
