package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/image"
	it "github.com/openshell/openshell/drivers/internal/image/imagetest"
)

func quiet(string, int64, int64) {}

func open(t *testing.T, config Config) *Cache {
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	c := it.Must(Open(config))
	t.Cleanup(c.Close)
	return c
}

func saying(text string) v1.Image { return it.Image(v1.Config{}, it.Tar(it.File("f", text))) }

func says(found *Image) string { return string(it.Must(os.ReadFile(found.Root + "/f"))) }

func wantEmpty(t *testing.T, c *Cache, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		if entries := it.Must(os.ReadDir(c.path(dir))); len(entries) > 0 {
			t.Errorf("%s holds %v", dir, entries)
		}
	}
}

// onLayer intercepts the downloads of an image's first layer.
func onLayer(r *it.Registry, img v1.Image, intercept func(http.ResponseWriter, *http.Request) bool) {
	digest := it.Must(img.Manifest()).Layers[0].Digest.String()
	r.Intercept.Store(new(func(w http.ResponseWriter, req *http.Request) bool {
		return req.Method == http.MethodGet && strings.HasSuffix(req.URL.Path, digest) && intercept(w, req)
	}))
}

func TestATagIsAskedForOnlyOnceUnlessRefreshed(t *testing.T) {
	it.NoLogins(t)
	r, c := it.NewRegistry(t), open(t, Config{})
	ref, finished := r.Push("app", saying("old")), map[string]bool{}
	old := it.Must(c.Prepare(t.Context(), ref, false, func(activity string, done, total int64) { finished[activity] = done == total }))
	if old.ID != it.Must(saying("old").ConfigName()).String() || !finished["downloading"] || !finished["unpacking"] {
		t.Errorf("got %+v after %v", old, finished)
	}
	r.Push("app", mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: saying("foreign"), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "plan9"}}},
		mutate.IndexAddendum{Add: saying("new"), Descriptor: v1.Descriptor{Platform: new(image.Platform())}}))
	c.Close()
	c = open(t, c.config)
	for _, step := range []struct {
		source  string
		refresh bool
		want    string
	}{{ref + ":latest", false, "old"}, {ref, true, "new"}, {ref, false, "new"}, {old.ID, false, "old"}} {
		if got := says(it.Must(c.Prepare(t.Context(), step.source, step.refresh, quiet))); got != step.want {
			t.Errorf("%+v: got %q", step, got)
		}
	}
	wantEmpty(t, c, tmpDir)
}

func TestAFileIsReadAgainOnlyOnceItChanges(t *testing.T) {
	c, path := open(t, Config{}), t.TempDir()+"/rootfs.tar"
	for _, text := range []string{"one", "two"} {
		it.Must(0, errors.Join(os.WriteFile(path+".new", it.Tar(it.File("f", text)), 0o600), os.Rename(path+".new", path)))
		for _, report := range []Report{quiet, func(activity string, _, _ int64) { t.Error(activity, "again") }} {
			if got := says(it.Must(c.Prepare(t.Context(), path, true, report))); got != text {
				t.Errorf("got %q, want %q", got, text)
			}
		}
	}
}

// savedWith holds an image's configuration and any layer.
func savedWith(t *testing.T, img v1.Image, layer []byte) string {
	path := t.TempDir() + "/saved.tar"
	it.Must(0, os.WriteFile(path, it.Tar(it.File("l", string(layer)), it.File("c", string(it.Must(img.RawConfigFile()))), it.File("manifest.json", `[{"Config":"c","Layers":["l"]}]`)), 0o600))
	return path
}

func TestZstdLayers(t *testing.T) {
	layer := it.Must(zstd.NewWriter(nil)).EncodeAll(it.Tar(it.File("f", "text")), nil)
	if got := says(it.Must(open(t, Config{}).Prepare(t.Context(), savedWith(t, saying("text"), layer), false, quiet))); got != "text" {
		t.Errorf("got %q", got)
	}
}

func TestPullUsesTheUsersLogin(t *testing.T) {
	home, r, c := it.NoLogins(t), it.NewRegistry(t), open(t, Config{})
	ref := r.Push("private/app", saying("private"))
	t.Setenv("DOCKER_CONFIG", home)
	for _, password := range []string{"s3cret", it.Password} {
		it.Must(0, os.WriteFile(home+"/config.json", fmt.Appendf(nil, `{"auths":{%q:{"username":%q,"password":%q}}}`, r.Host, it.User, password), 0o600))
		_, err := c.Prepare(t.Context(), ref, false, quiet)
		if denied := strings.Contains(fmt.Sprint(err), "docker login "+r.Host); denied == (password == it.Password) || denied == (err == nil) || strings.Contains(fmt.Sprint(err), password) {
			t.Errorf("with %s, got %v", password, err)
		}
	}
}

func TestRefusalsLeaveNothing(t *testing.T) {
	it.NoLogins(t)
	r, gone, c := it.NewRegistry(t), it.NewRegistry(t), open(t, Config{ImageBytes: 1 << 20})
	gone.Close()
	swapped := saying("good")
	onLayer(r, swapped, func(w http.ResponseWriter, _ *http.Request) bool {
		layer := it.Must(io.ReadAll(it.Must(it.Must(swapped.Layers())[0].Compressed())))
		it.Must(w.Write(bytes.Repeat([]byte{0}, len(layer))))
		return true
	})
	windows := it.Must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "windows"}))
	for _, refusal := range []struct {
		source string
		code   codes.Code
		want   string
	}{
		{r.Host + "/absent", codes.NotFound, "not found"},
		{gone.Host + "/app", codes.FailedPrecondition, "unreachable"},
		{r.Push("private/app", saying("")), codes.FailedPrecondition, "docker login " + r.Host},
		{r.Push("windows", windows), codes.FailedPrecondition, "--platform"},
		{r.Push("index", mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: windows, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "windows"}}})), codes.FailedPrecondition, "--platform"},
		{r.Push("swapped", swapped), codes.FailedPrecondition, "checksum"},
		{savedWith(t, saying("good"), it.Tar(it.File("f", "evil"))), codes.InvalidArgument, "does not match the digest"},
		{r.Push("bomb", it.Image(v1.Config{}, make([]byte, 2<<20))), codes.InvalidArgument, "limit of 1 MiB"},
		{r.Push("env", it.Image(v1.Config{Env: []string{strings.Repeat("x", maxSettingBytes)}})), codes.InvalidArgument, "ENV"},
		{idPrefix + digest(nil), codes.NotFound, "not in the cache"},
	} {
		if _, err := c.Prepare(t.Context(), refusal.source, false, quiet); image.Code(err) != refusal.code || !strings.Contains(fmt.Sprint(err), refusal.want) {
			t.Errorf("%+v: got %v (%v)", refusal, err, image.Code(err))
		}
	}
	wantEmpty(t, c, imagesDir, namesDir, tmpDir)
}

func TestPlainHTTPIsOnlyForLoopback(t *testing.T) {
	// With no transport inside, nothing can be sent.
	_, err := strictTransport{}.RoundTrip(it.Must(http.NewRequest(http.MethodGet, "http://pkg.example.com/v2/", nil))) //nolint:bodyclose // there is no response
	if !errors.Is(err, errPlainHTTP) {
		t.Errorf("got %v", err)
	}
}

func TestCallersShareOneDownloadAndGiveUpAlone(t *testing.T) {
	it.NoLogins(t)
	r, c, img := it.NewRegistry(t), open(t, Config{}), saying("text")
	refs := []string{r.Push("one", img), r.Push("two", img)}
	var downloads atomic.Int32
	stalled := make(chan struct{})
	onLayer(r, img, func(w http.ResponseWriter, req *http.Request) bool {
		if downloads.Add(1) > 1 {
			return false
		}
		it.Must(w.Write([]byte{0x1f}))
		w.(http.Flusher).Flush()
		close(stalled)
		<-req.Context().Done()
		return true
	})
	ctx, giveUp := context.WithCancel(t.Context())
	var callers, waiting sync.WaitGroup
	callers.Go(func() {
		if _, err := c.Prepare(ctx, refs[0], false, quiet); image.Code(err) != codes.Canceled {
			t.Errorf("the caller who gave up got %v", err)
		}
	})
	<-stalled
	for i := range 4 {
		waiting.Add(1)
		sawProgress := sync.OnceFunc(waiting.Done)
		callers.Go(func() {
			defer sawProgress()
			if found, err := c.Prepare(t.Context(), refs[i%2], false, func(string, int64, int64) { sawProgress() }); err != nil || says(found) != "text" {
				t.Errorf("got %v, %v", found, err)
			}
		})
	}
	waiting.Wait()
	giveUp()
	callers.Wait()
	if got := downloads.Load(); got != 2 {
		t.Errorf("%d downloads, want the cancelled one and one more", got)
	}
	wantEmpty(t, c, tmpDir)
}

func TestAKillLeavesNothingThatPassesForWhole(t *testing.T) {
	c, path, snapshot := open(t, Config{}), it.Save(t, it.Image(v1.Config{}, it.Tar(it.File("a", "")), it.Tar(it.File("f", "text")))), t.TempDir()
	// The folder as a kill would leave it, between the two layers.
	copied := false
	whole := it.Must(c.Prepare(t.Context(), path, false, func(string, int64, int64) {
		if partial, _ := filepath.Glob(c.path(tmpDir, "*/image/root/a")); len(partial) > 0 && !copied {
			copied = os.CopyFS(snapshot, os.DirFS(c.config.Dir)) == nil
		}
	}))
	c = open(t, Config{Dir: snapshot})
	if _, err := c.Get(whole.ID); !copied || image.Code(err) != codes.NotFound {
		t.Errorf("copied: %t; got %v", copied, err)
	}
	again := it.Must(c.Prepare(t.Context(), path, false, quiet))
	it.Must(0, os.WriteFile(again.Root+"/../"+recordFile, []byte("{"), 0o600))
	if got := says(it.Must(c.Prepare(t.Context(), path, false, quiet))); got != "text" {
		t.Errorf("after damage, got %q", got)
	}
	c.Close()
	wantEmpty(t, c, tmpDir)
}

func TestEvictionSparesWhatIsHeldOrRecent(t *testing.T) {
	now, ids := time.Now(), map[string]string{}
	c := open(t, Config{TotalBytes: 3 * 4096, Now: func() time.Time { return now }})
	add := func(text string, after time.Duration, want string) {
		t.Helper()
		now = now.Add(after)
		ids[text] = it.Must(c.Prepare(t.Context(), it.Save(t, saying(text)), false, quiet)).ID
		got := ""
		for _, name := range "abcdefg" {
			if _, err := c.load(ids[string(name)]); err == nil {
				got += string(name)
			}
		}
		if got != want {
			t.Errorf("after %s, the cache holds %q, want %q", text, got, want)
		}
	}
	add("a", 0, "a")
	c.Hold("sandbox", ids["a"])
	add("b", time.Hour, "ab")
	add("c", time.Hour, "abc")
	add("b", time.Hour, "abc")
	add("d", time.Hour, "abd")
	add("e", time.Second, "ade")
	add("f", time.Second, "adef")
	c.Hold("sandbox", "")
	add("g", time.Hour, "efg")
	wantEmpty(t, c, tmpDir)
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	it.Must(0, os.WriteFile(dir+"/format", []byte("2\n"), 0o600))
	if _, err := Open(Config{Dir: dir}); !strings.Contains(fmt.Sprint(err), "newer OpenShell") {
		t.Errorf("got %v", err)
	}
}
