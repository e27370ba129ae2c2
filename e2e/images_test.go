package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/openshell/openshell/e2e/internal/testbed"
)

// tree is an image's files. A text that starts with "-> " is a symlink's target, and a path that ends in / is a folder.
type tree map[string]string

// pack gives /app to the user app, and the rest to root.
func (files tree) pack(w *world) []byte {
	all := maps.Clone(files)
	for file := range files {
		for dir := path.Dir(strings.TrimSuffix(file, "/")); dir != "/"; dir = path.Dir(dir) {
			all[dir+"/"] = ""
		}
	}
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, file := range slices.Sorted(maps.Keys(all)) {
		header, text := tar.Header{Name: file[1:], Mode: 0o755}, all[file]
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			header.Typeflag, header.Linkname, text = tar.TypeSymlink, target, ""
		}
		if strings.HasPrefix(file, "/app/") {
			header.Uid, header.Gid = 1234, 1235
		} else if file == "/tmp/" {
			header.Mode = 0o1777
		}
		header.Size = int64(len(text))
		check(w.t, archive.WriteHeader(&header))
		_, err := io.WriteString(archive, text)
		check(w.t, err)
	}
	check(w.t, archive.Close())
	return packed.Bytes()
}

func (w *world) contents(file string) string {
	w.t.Helper()
	text, err := os.ReadFile(file)
	check(w.t, err)
	return string(text)
}

// busybox is laid out as Alpine is, absolute symlinks included.
func (w *world) busybox() tree {
	program, err := testbed.Busybox()
	check(w.t, err)
	files := tree{
		"/tmp/": "", "/run/": "", "/var/run": "-> /run", "/etc/passwd": "root:x:0:0:root:/root:/bin/sh\n", "/etc/group": "root:x:0:\n",
		"/etc/ssl/certs/ca-certificates.crt": "", "/etc/ssl/cert.pem": "-> certs/ca-certificates.crt",
	}
	for applet := range strings.FieldsSeq(w.host(program + " --list").stdout) {
		files["/bin/"+applet] = "-> /bin/busybox"
	}
	files["/bin/busybox"] = w.contents(program)
	return files
}

// withLibraries adds a dynamic program of this machine's, its loader and its libraries.
func (files tree) withLibraries(w *world, program, at, lister string) tree {
	files[at] = w.contents(program)
	for _, library := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(w.host(lister+" "+program).stdout, -1) {
		real, err := filepath.EvalSymlinks(library[1])
		check(w.t, err)
		files[library[1]] = "-> " + real
		files[real] = w.contents(real)
	}
	return files
}

const fetchSource = `#include <netdb.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *to;
	char reply[4096];
	if (getaddrinfo(argv[1], "80", &hints, &to)) return 2;
	int s = socket(to->ai_family, SOCK_STREAM, 0);
	if (connect(s, to->ai_addr, to->ai_addrlen)) return perror("connect"), 1;
	dprintf(s, "GET /musl HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", argv[1]);
	for (int n; (n = read(s, reply, sizeof reply)) > 0;) write(1, reply, n);
}
`

// alpine stands in for the real one, which no test may fetch: busybox, and a program linked to musl.
func (w *world) alpine() tree {
	w.host(need(w.t, "musl-gcc") + " -w -o fetch " + w.write("fetch.c", fetchSource))
	return w.busybox().withLibraries(w, filepath.Join(w.Project, "fetch"), "/usr/bin/fetch", "/lib/ld-musl-*.so.1 --list")
}

func (w *world) image(config v1.Config, layers ...tree) v1.Image {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	check(w.t, err)
	for _, files := range layers {
		packed := files.pack(w)
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil },
			tarball.WithCompressionLevel(gzip.NoCompression))
		check(w.t, err)
		image, err = mutate.AppendLayers(image, layer)
		check(w.t, err)
	}
	return image
}

// saved writes what `docker save` would.
func (w *world) saved(file string, image v1.Image) string {
	var packed bytes.Buffer
	check(w.t, tarball.Write(name.MustParseReference("localhost/saved:1"), image, &packed))
	return w.write("../"+file, packed.String())
}

func (w *world) rootfs(file string, files tree) string {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	_, err := zipped.Write(files.pack(w))
	check(w.t, err)
	check(w.t, zipped.Close())
	return w.write("../"+file, packed.String())
}

func imagesRunUnmodified(w bedWorld) {
	seen := w.serve(api, nil)
	policy := w.write("policy.yaml", rules(anyBinary, readAPI, strings.Replace(readAPI, "443", "80", 1)))

	alpine, created := w.create("alpine", w.rootfs("alpine.tar.gz", w.alpine()), "--policy", policy)
	created.omits("warning")
	alpine.inImage(`id -u; id -g; whoami; pwd; echo $HOME; touch /tmp/x ~/x`).prints("1000\n1000\nsandbox\n/sandbox\n/sandbox")
	alpine.inImage("fetch " + api).ok().says("hello")
	alpine.inImage("fetch other.example.com").fails().says("Permission denied")
	alpine.inImage("cmp /etc/ssl/cert.pem /run/openshell/ca-bundle.crt; test -s /etc/ssl/cert.pem").ok()
	alpine.inImage("echo x >/bin/planted").fails()
	alpine.exec("no-such-command").exits(127).says("no-such-command: command not found")

	base := w.busybox().withLibraries(w.world, need(w.t, "curl"), "/usr/bin/curl", "ldd")
	base["/etc/gone"] = "x"
	own := w.saved("app.tar", w.image(v1.Config{
		User: "app", WorkingDir: "/app", Env: []string{"PATH=/app/bin:/usr/bin:/bin", "GREETING=hello there", "GOMEMLIMIT=512M"},
		Entrypoint: []string{"/bin/false"}, Cmd: []string{"ignored"}, Volumes: map[string]struct{}{"/data": {}},
	}, base, tree{
		"/etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:1234:1235::/app:/bin/sh\n", "/etc/.wh.gone": "",
		"/app/bin/greet": "#!/bin/sh\necho $GREETING\n",
	}))
	app, _ := w.create("app", own, "--policy", policy)
	app.inImage(`id -u; id -g; whoami; pwd; greet; test ! -e /etc/gone; test $GOMEMLIMIT = 512M; echo kept >note`).prints("1234\n1235\napp\n/app\nhello there")
	app.inImage("unset CURL_CA_BUNDLE SSL_CERT_FILE HTTPS_PROXY https_proxy; curl -sS " + apiURL + "/glibc").prints("hello")
	w.openshell("sandbox", "stop", "app").ok()
	w.openshell("sandbox", "start", "app").ok()
	app.inImage("cat note").prints("kept")
	w.openshell("sandbox", "get", "app").says("Driver: "+w.driver, "Image: "+own)

	once := func(image string, flags ...string) result {
		return w.openshell(append([]string{"sandbox", "create", "--driver", w.driver, "--no-keep", "--from", image}, flags...)...)
	}
	once(own, "--", "sh", "-c", "ls note").fails().says("No such file")
	once(own, "--policy", w.write("user.yaml", "version: 1\nprocess: {run_as_user: '4321', run_as_group: '4322'}\n"), "--env", "GREETING=mine", "--",
		"sh", "-c", "id -u; id -g; greet").prints("4321\n4322\nmine")
	once(w.saved("root.tar", w.image(v1.Config{User: "root", WorkingDir: "/made/later"}, w.busybox())), "--", "sh", "-c", "id -u; pwd; touch x").
		prints("1000\n/made/later").says("the image's USER is root")

	forRoot := w.saved("for-root.tar", w.image(v1.Config{WorkingDir: "/srv", Env: []string{"HOME=/root"}}, w.busybox(), tree{"/srv/": ""}))
	once(forRoot, "--mount", "policy.yaml:/sandbox/.config/tool/file", "--", "sh", "-ec", "touch x ~/x; mkdir ~/.config/other").ok()

	bare := w.rootfs("bare.tgz", tree{"/probe": w.contents(filepath.Join(toolsDir, "probe"))})
	once(bare, "--policy", policy, "--", "/probe", "get", apiURL+"/static").prints("hello")
	once(bare, "--", "python3").exits(127).says("python3: command not found")
	once(w.write("../text.tar", "not an archive")).fails().says("text.tar")
	seen.are(w.t, "GET /musl", "GET /glibc", "GET /static")
}

func imageBringsItsPolicy(w bedWorld) {
	w.serve(api, nil)
	files := w.busybox()
	files["/usr/bin/probe"], files["/etc/openshell/policy.yaml"] = w.contents(filepath.Join(toolsDir, "probe")), rules("/usr/bin/probe", readAPI)
	image := w.rootfs("with-policy.tgz", files)
	box, created := w.create("box", image)
	created.says("the image's own /etc/openshell/policy.yaml")
	box.inImage("probe get " + apiURL).prints("hello")
	w.run(image, "probe", "get", apiURL).prints("hello").says("the image's own policy")

	none := w.write("none.yaml", "version: 1\n")
	other, _ := w.create("other", image, "--policy", none)
	other.inImage("probe get " + apiURL).fails()

	files = w.busybox()
	files["/etc/openshell/policy.yaml"] = "version: 1\nnetwrk_policies: {}\n"
	broken := w.rootfs("broken.tgz", files)
	w.openshell(w.createArgs("broken", broken)...).fails().says("policy.yaml:2:1", "--policy")
	w.run(broken, "true").fails().says("policy.yaml:2:1")
	w.run(broken, "--policy", none, "true").ok()
	w.openshell("sandbox", "list").omits("broken")
}

func runInAnImage(w bedWorld) {
	image := w.rootfs("base.tgz", w.busybox())
	if w.engine != nil && w.user == nil {
		w.run(image, "touch", "made").fails().says("the sandbox's user, 1000, cannot write to")
		// A rootful engine is mostly used by an ordinary user in its group.
		w.openshell("gateway", "stop").ok()
		socket := strings.TrimPrefix(w.engine.Host, "unix://")
		check(w.t, os.Chown(socket, int(nobody.Uid), 0))
		w.t.Cleanup(func() { check(w.t, os.Chown(socket, 0, 0)) })
		check(w.t, w.Become(nobody))
	}
	w.host("git init -q . && echo 'export A=1' >.envrc")
	w.run(image, "sh", "-ec", "pwd; echo one >made; echo two >~/remembered").prints(w.Project).omits("warning")
	w.host("test -O made && cat made").prints("one")
	w.run(image, "sh", "-ec", "cat ~/remembered; exit 7").exits(7).says("two")
	for _, script := range []string{"touch .git/hooks/pre-commit", "mv .git moved", "echo x >>.envrc", "ls /usr/bin/git"} {
		w.run(image, "sh", "-ec", script).exits(1)
	}
	w.run(image, "git", "status").exits(127).says("git: command not found", "only the image's programs")
}

func pullWithLogin(w bedWorld) {
	const user, password = "reader", "a-registry-password"
	registry, err := testbed.StartRegistry(user, password)
	check(w.t, err)
	defer registry.Close()
	image := registry.Address + "/team/tool:1"
	push := func(version string) {
		reference, err := name.ParseReference(image)
		check(w.t, err)
		check(w.t, remote.Write(reference, w.image(v1.Config{}, w.busybox(), tree{"/etc/version": version}),
			remote.WithAuth(&authn.Basic{Username: user, Password: password})))
	}
	logIn := func(password string) {
		w.write("../.docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry.Address, base64.StdEncoding.EncodeToString([]byte(user+":"+password))))
	}
	version := func(image string, flags ...string) result {
		return w.openshell(slices.Concat([]string{"sandbox", "create", "--driver", w.driver, "--no-keep", "--from", image}, flags, []string{"--", "cat", "/etc/version"})...)
	}
	push("first")
	version(image).fails().says("docker login " + registry.Address)
	logIn("a-wrong-password")
	version(image).fails().says("docker login " + registry.Address).omits("a-wrong-password")
	logIn(password)
	version(registry.Address + "/team/tool:absent").fails().says("team/tool:absent").matches("not found|has no image")
	version(image).prints("first").matches(`openshell: \w+ing ` + regexp.QuoteMeta(image))
	pinned, _ := w.create("pinned", image)

	push("second")
	version(image).prints("first").omits("openshell: ")
	version(image, "--pull").prints("second")
	check(w.t, registry.Close())
	version(image).prints("second")
	w.openshell("sandbox", "stop", "pinned").ok()
	w.openshell("sandbox", "start", "pinned").ok()
	pinned.inImage("cat /etc/version").prints("first")
	w.host("! grep -rqs " + password + " " + w.State)
}
