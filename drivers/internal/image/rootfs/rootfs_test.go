package rootfs_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	it "github.com/openshell/openshell/drivers/internal/image/imagetest"
	"github.com/openshell/openshell/drivers/internal/image/rootfs"
	"github.com/openshell/openshell/internal/rmtree"
)

var ample = rootfs.Limits{Bytes: 8 << 20, Entries: 1000}

func unpack(root string, limits rootfs.Limits, layers ...[]byte) (err error) {
	unpacker := rootfs.NewUnpacker(root, limits)
	for i := 0; i < len(layers) && err == nil; i++ {
		err = unpacker.Apply(bytes.NewReader(layers[i]))
	}
	return err
}

// list describes each entry below dir, but for those that describe has nothing to say of.
func list(dir string, describe func(path string, info fs.FileInfo) string) string {
	var lines []string
	it.Must(0, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		if text := describe(path, info); text != "" {
			lines = append(lines, strings.TrimPrefix(path, dir+"/")+text)
		}
		return nil
	}))
	return strings.Join(lines, " ")
}

func contents(path string, info fs.FileInfo) string {
	switch info.Mode().Type() {
	case fs.ModeDir:
		return "/"
	case fs.ModeSymlink:
		return ">" + it.Must(os.Readlink(path))
	case 0:
		return "=" + string(it.Must(os.ReadFile(path)))
	}
	return "?"
}

func TestLayersAreFlattened(t *testing.T) {
	type layer = []it.Entry
	device := it.Entry{Kind: tar.TypeChar, Name: "null"}
	for name, c := range map[string]struct {
		lower, upper layer
		want         string
	}{
		"whiteout":                  {layer{it.File("a/b", ""), it.File("c", "")}, layer{it.File(".wh.a", ""), it.File("c/.wh.x", ""), it.File("no/.wh.x", "")}, "c="},
		"whiteout of its own layer": {layer{it.File("a/old", "")}, layer{it.File("a/new", ""), it.File(".wh.a", "")}, "a/ a/new="},
		"opaque first":              {layer{it.File("a/b/old", "")}, layer{it.File("a/.wh..wh..opq", ""), it.File("a/b/new", "")}, "a/ a/b/ a/b/new="},
		"opaque last":               {layer{it.File("a/b/old", ""), it.File("a/c", "")}, layer{it.File("a/b/new", ""), it.File("a/.wh..wh..opq", "")}, "a/ a/b/ a/b/new="},
		"through a link":            {layer{it.File("usr/lib/old", ""), it.Symlink("lib", "/usr/lib")}, layer{it.File("lib/new", "1"), it.File("lib/.wh.old", "")}, "lib>/usr/lib usr/ usr/lib/ usr/lib/new=1"},
		"kinds change":              {layer{it.File("a/x", ""), it.File("b", ""), it.Symlink("c", "b"), it.File("d", "")}, layer{it.File("a", "1"), it.Symlink("b", "a"), it.Folder("c"), it.File("d/x", "")}, "a=1 b>a c/ d/ d/x="},
		"one name is replaced":      {layer{it.File("a", "1"), it.HardLink("b", "a")}, layer{it.HardLink("c", "/b"), it.File("a", "2"), it.HardLink("c", "c")}, "a=2 b=1 c=1"},
		"read-only folder":          {layer{it.Folder("a").With(0o500), it.File("a/x", "1").With(0)}, layer{it.File("a/y", "2")}, "a/ a/x=1 a/y=2"},
		"devices":                   {layer{it.File("null", "")}, layer{device, it.HardLink("same", "null"), {Kind: tar.TypeFifo, Name: "pipe"}}, ""},
		"dots stop at the root":     {layer{it.Symlink("up", "../../..")}, layer{it.File("../../a", "1"), it.File("up/b", "2")}, "a=1 b=2 up>../../.."},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			if err := unpack(root, ample, it.Tar(c.lower...), it.Tar(c.upper...)); err != nil {
				t.Fatal(err)
			}
			if got := list(root, contents); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestModesAndTimes(t *testing.T) {
	root := t.TempDir()
	defer unix.Umask(unix.Umask(0o077))
	it.Must(0, unpack(root, ample, it.Tar(it.Folder("a").With(0o3555), it.File("a/su", "").With(0o6755), it.File("a/x", "").With(0o011), it.Symlink("l", "a"))))
	got := list(root, func(_ string, info fs.FileInfo) string {
		return fmt.Sprintf(":%v,%t", info.Mode(), info.ModTime().Equal(it.Modified))
	})
	if want := "a:dtrwxr-xr-x,true a/su:-rwxr-xr-x,true a/x:-r-x--x--x,true l:Lrwxrwxrwx,true"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadLayersAreRefused(t *testing.T) {
	for want, layer := range map[string][]byte{
		"limit of 5 files":        it.Tar(it.File("a/b/c/d/e/f", "")),
		"limit of 1 MiB":          it.Tar(it.File("a", strings.Repeat("x", 1<<20))),
		"symbolic links":          it.Tar(it.Symlink("a", "a"), it.File("a/b", "")),
		"too long":                it.Tar(it.File(strings.Repeat("a/", 2000)+"a", "")),
		"must name an entry":      it.Tar(it.File(".wh...", "")),
		"not a file of the image": it.Tar(it.HardLink("a", "../../../../etc/passwd")),
		"unexpected EOF":          it.Tar(it.File("a", "text"))[:514],
	} {
		if err := unpack(t.TempDir(), rootfs.Limits{Bytes: 1 << 20, Entries: 5}, layer); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReadFileStaysInside(t *testing.T) {
	top := t.TempDir()
	root := top + "/root"
	it.Must(0, errors.Join(os.Mkdir(root, 0o700), os.WriteFile(top+"/outside", nil, 0o600), unix.Mkfifo(root+"/pipe", 0o600)))
	it.Must(0, unpack(root, ample, it.Tar(it.File("real", "text"), it.File("big", "12345"), it.Symlink("in", "/real"), it.Symlink("up", "../outside"), it.Symlink("out", top+"/outside"))))
	for name, want := range map[string]string{"in": "text<nil>", "up": "not exist", "out": "not exist", "real/x": "not exist", "pipe": "not a regular file", "big": "limit"} {
		if text, err := rootfs.ReadFile(root, "/"+name, 4); !strings.Contains(fmt.Sprintf("%s%v", text, err), want) {
			t.Errorf("%s: got %q, %v, want %q", name, text, err, want)
		}
	}
}

// checkContained unpacks beside a folder of bait. The layers may be refused, but must not reach it.
func checkContained(fail func(string, ...any), top string, layers ...[]byte) {
	root, bait := top+"/root", top+"/bait"
	it.Must(0, errors.Join(rmtree.Remove(root), os.Mkdir(root, 0o700), os.MkdirAll(bait, 0o700), os.WriteFile(bait+"/a", []byte("bait"), 0o600)))
	outside := func() string {
		return list(top, func(path string, info fs.FileInfo) string {
			if strings.HasPrefix(path+"/", root+"/") {
				return ""
			}
			stat := info.Sys().(*syscall.Stat_t)
			return fmt.Sprint(contents(path, info), stat.Ino, stat.Mode, stat.Nlink, stat.Mtim, stat.Ctim)
		})
	}
	before := outside()
	err := unpack(root, ample, layers...)
	if after := outside(); after != before {
		fail("outside the root, %s became %s (%v)", before, after, err)
	}
	if odd := list(root, func(_ string, info fs.FileInfo) string {
		if info.Mode()&^(fs.ModePerm|fs.ModeDir|fs.ModeSymlink|fs.ModeSticky) == 0 {
			return ""
		}
		return info.Mode().String()
	}); odd != "" {
		fail("the root holds %s", odd)
	}
}

func TestNothingLeadsOutOfTheRoot(t *testing.T) {
	top := t.TempDir()
	paths := rapid.Custom(func(t *rapid.T) string {
		parts := rapid.SampledFrom([]string{"a", "a", "b", "b", "..", "../bait", "../bait/a", top + "/bait", ".wh.a", ".wh.bait", ".wh..wh..opq"})
		return strings.Join(rapid.SliceOfN(parts, 1, 2).Draw(t, "parts"), "/")
	})
	entries := rapid.Custom(func(t *rapid.T) it.Entry {
		kinds := rapid.SampledFrom([]byte{tar.TypeSymlink, tar.TypeReg, tar.TypeDir, tar.TypeLink, tar.TypeChar, tar.TypeFifo})
		return it.Entry{Kind: kinds.Draw(t, "kind"), Name: paths.Draw(t, "name"), Text: paths.Draw(t, "text"), Mode: rapid.Int64Range(0, 0o7777).Draw(t, "mode")}
	})
	rapid.Check(t, func(t *rapid.T) {
		layer := rapid.SliceOfN(entries, 4, 16)
		checkContained(t.Fatalf, top, it.Tar(layer.Draw(t, "lower")...), it.Tar(layer.Draw(t, "upper")...))
	})
}

func FuzzUnpack(f *testing.F) {
	links := it.Tar(it.Symlink("a", "../bait"), it.Symlink("b", "../bait/a"))
	f.Add(links, it.Tar(it.File("a/a", "x"), it.File("b", "x"), it.File("a/.wh.a", "")))
	f.Add(links, it.Tar(it.HardLink("c", "b"), it.Folder("a").With(0o7777), it.HardLink("d", "a/a")))
	f.Add(links, it.Tar(it.File("a/.wh..wh..opq", ""), it.File("../.wh.bait", "")))
	f.Fuzz(func(t *testing.T, lower, upper []byte) { checkContained(t.Fatalf, t.TempDir(), lower, upper) })
}
