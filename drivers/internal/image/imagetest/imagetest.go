// Package imagetest builds small images for tests, and serves them on loopback.
// It panics where it cannot.
package imagetest

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/openshell/openshell/drivers/internal/image"
)

// Modified is every entry's time.
var Modified = time.Unix(1_600_000_000, 0)

// Entry is one of a tar's. Text is a file's contents or a link's target.
type Entry struct {
	Kind       byte
	Name, Text string
	Mode       int64
}

// File is a regular file.
func File(name, text string) Entry { return Entry{tar.TypeReg, name, text, 0o644} }

// Folder is a folder.
func Folder(name string) Entry { return Entry{tar.TypeDir, name, "", 0o755} }

// Symlink is a symlink.
func Symlink(name, target string) Entry { return Entry{tar.TypeSymlink, name, target, 0o777} }

// HardLink is another name for an earlier entry.
func HardLink(name, target string) Entry { return Entry{tar.TypeLink, name, target, 0o777} }

// With changes the mode.
func (e Entry) With(mode int64) Entry {
	e.Mode = mode
	return e
}

// Must is for steps that are not what a test is about.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Tar is a layer, or a root filesystem.
func Tar(entries ...Entry) []byte {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	for _, e := range entries {
		header := &tar.Header{Typeflag: e.Kind, Name: e.Name, Mode: e.Mode, ModTime: Modified, Linkname: e.Text}
		if e.Kind == tar.TypeReg {
			header.Linkname, header.Size = "", int64(len(e.Text))
		}
		Must(0, writer.WriteHeader(header))
		Must(io.WriteString(writer, e.Text[:header.Size]))
	}
	Must(0, writer.Close())
	return buffer.Bytes()
}

// Image is for this platform.
func Image(config v1.Config, layers ...[]byte) v1.Image {
	img := Must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: image.Platform().Architecture, Config: config, RootFS: v1.RootFS{Type: "layers"}}))
	for _, layer := range layers {
		img = Must(mutate.AppendLayers(img, Must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(layer)), nil }))))
	}
	return img
}

// Save writes an image as `docker save` does, and returns the file's path.
func Save(t testing.TB, img v1.Image) string {
	path := filepath.Join(t.TempDir(), "saved.tar")
	Must(0, tarball.WriteToFile(path, Must(name.NewTag("pkg.example.com/saved")), img))
	return path
}

// NoLogins hides those of whoever runs the tests, and returns the home that it gave them.
func NoLogins(t *testing.T) string {
	home := t.TempDir()
	for variable, value := range map[string]string{"HOME": home, "XDG_RUNTIME_DIR": home + "/run", "XDG_CONFIG_HOME": "", "DOCKER_CONFIG": "", "REGISTRY_AUTH_FILE": ""} {
		t.Setenv(variable, value)
	}
	return home
}

// The login that a Registry wants for the repositories under private/.
const (
	User     = "puller"
	Password = "open-sesame"
)

// Registry is one on loopback.
type Registry struct {
	*httptest.Server
	Host string
	// Intercept, if set, sees each request first, and reports whether it has answered.
	Intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

// NewRegistry runs until the test ends.
func NewRegistry(t testing.TB) *Registry {
	r, inner := &Registry{}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if intercept := r.Intercept.Load(); intercept != nil && (*intercept)(w, req) {
			return
		}
		user, password, _ := req.BasicAuth()
		if (req.URL.Path == "/v2/" || strings.HasPrefix(req.URL.Path, "/v2/private/")) && (user != User || password != Password) {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "not with "+password, http.StatusUnauthorized)
			return
		}
		inner.ServeHTTP(w, req)
	}))
	t.Cleanup(r.Close)
	r.Host = r.Listener.Addr().String()
	return r
}

// Push takes an image or an index, and returns its reference.
func (r *Registry) Push(repository string, what remote.Taggable) string {
	ref := r.Host + "/" + repository
	Must(0, remote.Push(Must(name.ParseReference(ref)), what, remote.WithAuth(&authn.Basic{Username: User, Password: Password})))
	return ref
}
