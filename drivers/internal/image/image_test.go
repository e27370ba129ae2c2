package image_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/image"
	it "github.com/openshell/openshell/drivers/internal/image/imagetest"
	imagev1 "github.com/openshell/openshell/proto/openshell/image/v1"
)

func write(path string, data []byte) string {
	it.Must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o700)))
	return path
}

func gzipped(data []byte) []byte {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	it.Must(writer.Write(data))
	it.Must(0, writer.Close())
	return buffer.Bytes()
}

// ociLayout lists the image once for each platform, behind a second index.
func ociLayout(img v1.Image, platforms ...v1.Platform) []byte {
	entries := []it.Entry{it.File("oci-layout", "{}")}
	blob := func(data []byte) v1.Descriptor {
		digest, size, _ := v1.SHA256(bytes.NewReader(data))
		entries = append(entries, it.File("blobs/sha256/"+digest.Hex, string(data)))
		return v1.Descriptor{Digest: digest, Size: size}
	}
	for _, layer := range it.Must(img.Layers()) {
		blob(it.Must(io.ReadAll(it.Must(layer.Compressed()))))
	}
	blob(it.Must(img.RawConfigFile()))
	var inner v1.IndexManifest
	for _, platform := range platforms {
		d := blob(it.Must(img.RawManifest()))
		d.Platform = &platform
		inner.Manifests = append(inner.Manifests, d)
	}
	outer := v1.IndexManifest{Manifests: []v1.Descriptor{blob(it.Must(json.Marshal(inner)))}}
	return it.Tar(append(entries, it.File("index.json", string(it.Must(json.Marshal(outer)))))...)
}

var foreign = v1.Platform{OS: "plan9", Architecture: "mips"}

func TestOpenFileReadsEachFormat(t *testing.T) {
	layer := it.Tar(it.File("manifest.json", `{"name":"a web page"}`))
	img := it.Image(v1.Config{User: "app"}, layer)
	old := it.Tar(it.File("1/layer.tar", string(layer)), it.Symlink("2/layer.tar", "../1/layer.tar"),
		it.File("c.json", string(it.Must(img.RawConfigFile()))), it.File("manifest.json", `[{"Config":"c.json","Layers":["2/layer.tar"]}]`))
	for format, data := range map[string][]byte{"rootfs": layer, "old": old, "saved": it.Must(os.ReadFile(it.Save(t, img))), "oci": ociLayout(img, foreign, image.Platform())} {
		for _, data := range [][]byte{data, gzipped(data)} {
			opened, err := openFile(t, write(t.TempDir()+"/f", data))
			if err != nil {
				t.Fatalf("%s: %v", format, err)
			}
			config, layers := it.Must(opened.ConfigFile()), it.Must(opened.Layers())
			if (config.Config.User == "") != (format == "rootfs") || config.Architecture != image.Platform().Architecture || config.RootFS.DiffIDs[0] != it.Must(img.ConfigFile()).RootFS.DiffIDs[0] {
				t.Errorf("%s: got %+v", format, config)
			}
			if len(layers) != 1 || !bytes.Equal(it.Must(io.ReadAll(it.Must(layers[0].Uncompressed()))), layer) {
				t.Errorf("%s: the layer is not the one that was saved", format)
			}
		}
	}
}

func TestOpenFileRefusals(t *testing.T) {
	dir, layer := t.TempDir(), it.Tar(it.File("a", strings.Repeat("x", 2000)))
	it.Must(0, errors.Join(unix.Mkfifo(dir+"/pipe", 0o600), os.Truncate(write(dir+"/huge", nil), 10<<30+1)))
	for path, want := range map[string]string{
		dir + "/absent":        "does not exist",
		dir:                    "not a regular file",
		dir + "/pipe":          "not a regular file",
		dir + "/huge":          "10 GiB",
		write(dir+"/nil", nil): "empty",
		write(dir+"/text", []byte("FROM scratch")):                                                     "docker save",
		write(dir+"/cut", layer[:1000]):                                                                "unexpected EOF",
		write(dir+"/foreign", ociLayout(it.Image(v1.Config{}), foreign)):                               "--platform",
		write(dir+"/two", it.Tar(it.File("manifest.json", `[{"Config":"a"},{"Config":"b"}]`))):         "2 images",
		write(dir+"/part", it.Tar(it.File("manifest.json", `[{"Config":"a"}]`), it.Symlink("a", "a"))): "missing",
	} {
		if _, err := openFile(t, path); !strings.Contains(fmt.Sprint(err), want) || image.Code(err) == codes.FailedPrecondition {
			t.Errorf("%s: got %v (%v), want %q", path, err, image.Code(err), want)
		}
	}
}

func TestAChangedFileIsNoticed(t *testing.T) {
	path := write(t.TempDir()+"/f", it.Tar(it.File("a", "1")))
	key, opened := it.Must(image.FileKey(path)), it.Must(openFile(t, path))
	if it.Must(image.FileKey(path)) != key {
		t.Error("reading changed the key")
	}
	it.Must(0, os.Rename(write(path+".new", it.Tar(it.File("a", "2"))), path))
	if it.Must(image.FileKey(path)) == key {
		t.Error("the key is the same")
	}
	if _, err := io.ReadAll(it.Must(it.Must(opened.Layers())[0].Compressed())); !strings.Contains(fmt.Sprint(err), "changed") {
		t.Errorf("got %v", err)
	}
}

func TestAGzippedFileIsReadOnce(t *testing.T) {
	layers := [][]byte{it.Tar(it.File("a", "1")), it.Tar(it.File("b", strings.Repeat("2", 1<<20))), it.Tar(it.File("c", "3"))}
	path, scratch := write(t.TempDir()+"/f", gzipped(it.Must(os.ReadFile(it.Save(t, it.Image(v1.Config{}, layers...)))))), t.TempDir()
	open := func(scratch string) (*image.File, error) {
		return image.OpenFile(t.Context(), path, scratch, func(int64, int64) {})
	}
	if _, err := open(scratch + "/absent"); image.Code(err) != codes.FailedPrecondition || !strings.Contains(fmt.Sprint(err), scratch) {
		t.Errorf("with nowhere to decompress it, got %v", err)
	}
	opened := it.Must(open(scratch))
	it.Must(0, os.Remove(path))
	for i, layer := range it.Must(opened.Layers()) {
		if !bytes.Equal(it.Must(io.ReadAll(it.Must(layer.Uncompressed()))), layers[i]) {
			t.Errorf("layer %d is not the one that was saved", i)
		}
	}
	if left := it.Must(os.ReadDir(scratch)); len(left) > 0 {
		t.Errorf("a killed process would leave %v", left)
	}
	opened.Close()
	if _, err := io.ReadAll(it.Must(it.Must(opened.Layers())[0].Compressed())); !errors.Is(err, os.ErrClosed) {
		t.Errorf("after Close, got %v", err)
	}
}

func TestParseReferenceRefusals(t *testing.T) {
	for _, text := range []string{"", "Upper", "a b", "./file.tar", "/file", "https://pkg.example.com/a", "me:s3cret@pkg.example.com/a", "a@sha256:0"} {
		if _, err := image.ParseReference(text); image.Code(err) != codes.InvalidArgument || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestLogin(t *testing.T) {
	const ref, docker, podman = "pkg.example.com/team/app", ".docker/config.json", "run/containers/auth.json"
	auth := func(key, login string) string {
		return fmt.Sprintf(`%q:{"auth":%q}`, key, base64.StdEncoding.EncodeToString([]byte(login)))
	}
	auths := func(entries ...string) string { return `{"auths":{` + strings.Join(entries, ",") + `}}` }
	helper := func(script string) map[string]string {
		return map[string]string{docker: `{"credsStore":"absent","credHelpers":{"pkg.example.com":"own"}}`, "bin/docker-credential-own": "#!/bin/sh\n" + script}
	}
	for title, c := range map[string]struct {
		ref   string
		files map[string]string
		want  string
	}{
		"none":             {ref, map[string]string{docker: auths(auth("other.example.com", "a:b"))}, "none"},
		"Docker's":         {ref, map[string]string{docker: auths(auth("https://pkg.example.com/v1/", "a:b")), podman: auths(auth("pkg.example.com", "c:d"))}, "a:b"},
		"Podman's":         {ref, map[string]string{docker: "{}", podman: auths(auth("pkg.example.com", "a:b"), auth("pkg.example.com/team", "c:d"))}, "c:d"},
		"default registry": {"app", map[string]string{docker: auths(auth(authn.DefaultAuthKey, "a:b"))}, "a:b"},
		"helper":           {ref, helper(`read host; echo "{\"Username\":\"$host\",\"Secret\":\"b\"}"`), "pkg.example.com:b"},
		"helper has none":  {ref, helper(`echo credentials not found in native keychain; exit 1`), "none"},
		"helper fails":     {ref, helper(`echo s3cret; exit 1`), "docker-credential-own failed"},
		"damaged login":    {ref, map[string]string{docker: auths(auth("pkg.example.com", "s3cret"))}, "docker login pkg.example.com"},
		"damaged file":     {ref, map[string]string{docker: "s3cret"}, "JSON"},
	} {
		t.Run(title, func(t *testing.T) {
			home := it.NoLogins(t)
			t.Setenv("PATH", home+"/bin")
			for file, text := range c.files {
				write(home+"/"+file, []byte(text))
			}
			got := "none"
			if login, err := image.Login(t.Context(), it.Must(name.ParseReference(c.ref))); err != nil {
				got = err.Error()
			} else if login != nil {
				got = login.Username + ":" + login.Password
			}
			if !strings.Contains(got, c.want) || strings.Contains(got, "s3cret") {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestReporterSendsTenASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := 0
		reporter := image.NewReporter(func(*imagev1.Preparation) error {
			sent++
			return nil
		})
		ticks := time.Tick(time.Millisecond)
		for range 1000 {
			var callers sync.WaitGroup
			for range 2 {
				callers.Go(func() { reporter.Report("downloading", 1, 2) })
			}
			callers.Wait()
			<-ticks
		}
		if sent != 10 {
			t.Errorf("sent %d messages in a second", sent)
		}
	})
}

func openFile(t *testing.T, path string) (*image.File, error) {
	return image.OpenFile(t.Context(), path, t.TempDir(), func(int64, int64) {})
}
