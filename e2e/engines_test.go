package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/openshell/openshell/e2e/internal/testbed"
)

func removedBehindTheGatewaysBack(w bedWorld) {
	image := w.rootfs("base.tgz", w.busybox())
	box, _ := w.create("box", image)
	box.inImage("echo kept >~/note").ok()
	removals := []func(){
		func() { check(w.t, syscall.Kill(box.pid("runtime"), syscall.SIGKILL)) },
		func() { check(w.t, syscall.Kill(box.pid("supervisor"), syscall.SIGKILL)) },
	}
	for _, half := range []string{"supervisor", "workload"} {
		if w.engine != nil {
			removals = append(removals, func() { w.docker("rm", "--force", box.get().DriverDetails[half+"_container"]).ok() })
		}
	}
	for _, remove := range removals {
		halves := []int{box.pid("runtime"), box.pid("supervisor")}
		remove()
		box.awaitPhase("Error")
		w.eventually("both halves are gone", func() bool { return !slices.ContainsFunc(halves, isAlive) })
		w.openshell("sandbox", "get", "box").matches(`Detail: .*(runtime|supervisor|workload)`)
		w.openshell("sandbox", "start", "box").ok()
		box.inImage("cat ~/note").prints("kept")
	}

	if w.engine != nil {
		w.openshell("sandbox", "get", "box").says("its files are the image's again")
		w.openshell("sandbox", "stop", "box").ok()
		w.docker("rm", "openshell-"+box.get().ID+"-workload").ok()
		w.docker("volume", "rm", "openshell-"+box.get().ID+"-home").ok()
		w.openshell("sandbox", "start", "box").ok().says("its files are lost, /sandbox too")
	}

	// Once more while there is no gateway to see it.
	halves := []int{box.pid("runtime"), box.pid("supervisor")}
	w.openshell("gateway", "stop").ok()
	check(w.t, syscall.Kill(halves[0], syscall.SIGKILL))
	box.awaitPhase("Error")
	w.openshell("sandbox", "delete", "box").ok()
	w.holdsNothing()
	box, _ = w.create("box", image)
	box.inImage("test ! -e ~/note").ok()
}

func isAlive(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && !strings.Contains(string(status), "(zombie)")
}

// holdsNothing waits, since an engine finishes a request whose sender has died.
func (w bedWorld) holdsNothing() {
	w.t.Helper()
	w.eventually("nothing is left of any sandbox", func() bool { return len(w.held()) == 0 })
}

func gatewayKilledMidway(w bedWorld) {
	image := w.rootfs("base.tgz", w.busybox())
	w.create("box", image)
	w.openshell("sandbox", "delete", "box").ok()
	// killWhen spins on the driver's record, since a local start takes a few milliseconds.
	killWhen := func(recordSays string, args ...string) {
		var gateway struct{ PID int }
		check(w.t, json.Unmarshal([]byte(w.openshell("status", "-o", "json").ok().stdout), &gateway))
		cmd, ended := w.OpenShell(w.ctx, args...), make(chan struct{})
		check(w.t, cmd.Start())
		go func() {
			_ = cmd.Wait()
			close(ended)
		}()
		for reached := false; !reached; {
			select {
			case <-ended:
				reached = true
			case <-time.After(100 * time.Microsecond):
				records, _ := filepath.Glob(filepath.Join(w.State, "local/sandboxes/*/state.json"))
				others, _ := filepath.Glob(filepath.Join(w.State, "drivers/*/sandboxes/*/state.json"))
				reached = slices.ContainsFunc(append(records, others...), func(record string) bool {
					text, _ := os.ReadFile(record)
					return strings.Contains(string(text), recordSays)
				})
			}
		}
		check(w.t, syscall.Kill(gateway.PID, syscall.SIGKILL))
		<-ended
	}
	box := sandbox{w.world, "box"}
	killWhen("generation", w.createArgs("box", image)...)
	box.awaitPhase("Ready")
	box.inImage("echo works").prints("works")

	killWhen("deleting", "sandbox", "delete", "box")
	w.eventually("it is no longer listed", func() bool { return w.openshell("sandbox", "get", "box").code != 0 })
	w.holdsNothing()
	w.create("box", image)
}

func engineIsFound(w bedWorld) {
	once := func(args ...string) result {
		return w.openshell(slices.Concat([]string{"sandbox", "create", "--no-keep"}, args, []string{"--", "cat", "/etc/passwd"})...)
	}
	once("--driver", "dokcer").fails().says(`no driver "dokcer"`, "local, "+w.driver)
	w.openshell("status").says("Drivers: local, " + w.driver + "\n")
	once("--driver", w.driver).fails().says("ubuntu:24.04", "default image", "--from")
	w.openshell("doctor").says(w.engine.Version)

	w.openshell("gateway", "stop").ok()
	check(w.t, w.engine.ImportBase(w.ctx))
	usual := w.Env
	w.Env = append(slices.Clip(usual), "OPENSHELL_DEFAULT_DRIVER="+w.driver, "OPENSHELL_DEFAULT_IMAGE="+testbed.BaseImage)
	once().ok().says("nobody:x:65534:65534::/:/bin/false")

	w.openshell("gateway", "stop").ok()
	variable, _, _ := strings.Cut(w.engine.Env[0], "=")
	w.Env = append(slices.Clip(usual), variable+"=unix://"+w.Home+"/absent.sock")
	once("--driver", w.driver).fails().says("absent.sock", variable)
	w.openshell("status").says("Drivers: local\n")
	once().ok()
}

func containersAreConfined(w bedWorld) {
	image := w.saved("checked.tar", w.image(v1.Config{
		Healthcheck: &v1.HealthConfig{Test: []string{"CMD", "/bin/touch", "/sandbox/checked"}, Interval: time.Second},
	}, w.busybox()))
	if w.kind == testbed.PodmanRootless {
		settings := filepath.Join(filepath.Dir(strings.TrimPrefix(w.engine.Host, "unix://")), ".config/containers")
		w.host("mkdir -p keys " + settings + "; touch keys/subscription; echo $PWD/keys:/run/secrets >" + settings + "/mounts.conf")
		defer os.Remove(settings + "/mounts.conf")
		check(w.t, w.engine.ImportBase(w.ctx))
		w.docker("run", "--rm", "--network", "none", testbed.BaseImage, "ls", "/run/secrets").prints("subscription")
		w.run(image, "ls", "/run/secrets").prints("")
	}
	box, _ := w.create("box", image)
	details := box.get().DriverDetails
	workload, supervisor := details["workload_container"], details["supervisor_container"]
	w.docker("inspect", "--format", "{{.HostConfig.NetworkMode}} {{.Config.User}} {{.Config.Healthcheck.Test}}", workload).prints("none 1000:1000 [NONE]")
	// A token is a JWT.
	w.docker("inspect", workload, supervisor).ok().omits("eyJ", "unconfined")
	w.host("! grep -rqs eyJhbGci " + w.State + "/drivers/*/sandboxes")
	for _, half := range []string{"runtime", "supervisor"} {
		// The one filter is the engine's: the runtime puts its own on the workload alone.
		status := w.contents(fmt.Sprintf("/proc/%d/status", box.pid(half)))
		for _, line := range []string{"CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"} {
			if !strings.Contains(status, line) {
				w.t.Errorf("the %s lacks %q:\n%s", half, line, status)
			}
		}
	}
	w.openshell("sandbox", "get", "box", "-o", "json").says("network mode none", "runtime: interfaces up: lo;")

	if w.driver == "docker" {
		w.openshell("sandbox", "stop", "box").ok()
		w.docker("network", "disconnect", "none", workload).ok()
		w.docker("network", "connect", "bridge", workload).ok()
		w.openshell("sandbox", "start", "box").fails().says("a network, so it was not started")
	}
}

func mountsLeadNowhereElse(w bedWorld) {
	image := w.rootfs("base.tgz", w.busybox())
	w.host("mkdir -m 777 in out; echo data >in/file; chmod 755 ~")
	w.openshell("gateway", "start").ok()
	engineHome := filepath.Dir(strings.TrimPrefix(w.engine.Host, "unix://"))
	box, _ := w.create("box", image, "--mount", "in:/in", "--mount", "out:/out:rw", "--mount", w.Home+":/home:rw", "--mount", engineHome+":/engine")
	box.inImage("cat /in/file; echo made >/out/file").prints("data")
	w.host("cat out/file").prints("made")
	box.inImage("grep ' /in ' /proc/mounts").matches(` ro[, ]`)
	box.inImage("echo x >/in/other").fails()
	box.inImage("grep ' /home/.local/state/openshell ' /proc/mounts").matches(` ro[, ]`)
	box.inImage("test ! -e /home/.local/state/openshell/gateway.db; test -e /engine/engine.sock; test ! -S /engine/engine.sock").ok()
	box.inImage("grep -c -e ' /home/.local ' -e ' /home/.local/state ' /proc/mounts").prints("2")
	w.openshell(w.createArgs("other", image, "--mount", w.State+":/state")...).fails().says("OpenShell's own state")

	w.openshell("sandbox", "stop", "box").ok()
	w.host("mv in real; ln -s /etc in")
	w.openshell("sandbox", "start", "box").fails().says("a symlink has taken the place")
}

func symlinksMoveNoMount(w bedWorld) {
	const impostor = "#!/bin/sh\ntouch /out/ran\n"
	w.host("mkdir -m 777 out out/data own; mkdir -m 700 out/private; echo host >out/data/file")
	with := func(name string, config v1.Config, more tree) string {
		return w.saved(name+".tar", w.image(config, w.busybox(), more))
	}
	volume := func(path string) map[string]struct{} { return map[string]struct{}{path: {}} }

	// An image's volume, led onto the runtime.
	w.openshell(w.createArgs("image", with("impostor", v1.Config{Volumes: volume("/a/b/c/d/e")},
		tree{"/a/b/c/d/e": "-> /.openshell/bin", "/.openshell/bin/openshell-sandbox": impostor}), "--mount", "out:/out:rw")...).fails()

	// What the driver adds to an image, led into a mount.
	into := with("into", v1.Config{WorkingDir: "/x/private"}, tree{"/x": "-> /out", "/var": "-> /out", "/out/": ""})
	w.create("into", into, "--mount", "out:/out:rw", "--workdir", "/sandbox")
	w.openshell(w.createArgs("linked", into, "--mount", "out:/x")...).fails().says("/x leads to /out")
	w.host("test -O out/private; stat -c %a out/private; ls out").prints("700\ndata\nprivate")

	// An ordinary volume hides nothing of a mount.
	plain, _ := w.create("plain", with("plain", v1.Config{Volumes: volume("/out/data")}, tree{}), "--mount", "out:/out:rw")
	plain.inImage("cat /out/data/file; touch /out/data/made").prints("host")
	w.host("test -e out/data/made")

	// A workload's own files, led onto the runtime for its next start.
	image := with("app", v1.Config{User: "1234", WorkingDir: "/app"}, tree{"/app/": ""})
	for name, top := range map[string]string{"layer": "/app", "home": "/sandbox"} {
		for _, plant := range []string{"mkdir /tmp/via; ln -s $runtime /tmp/via/data; ln -s /tmp/via sub", "mkdir sub; ln -s $runtime sub/data"} {
			w.host("rm -rf own; mkdir -m 777 own")
			mounted := top + "/sub/data"
			box, _ := w.create(name, image, "--mount", "out:/out:rw", "--mount", "own:"+mounted+":rw")
			w.write("own/openshell-sandbox", impostor)
			check(w.t, os.Chmod(filepath.Join(w.Project, "own/openshell-sandbox"), 0o755))
			box.inImage(`runtime=$(dirname $(grep -o '/.openshell/bin/[^ ]*' /proc/mounts)); cd ` + top + "; mv sub old; " + plant).ok()
			w.openshell("sandbox", "stop", name).ok()
			if started := w.openshell("sandbox", "start", name); started.code == 0 {
				box.inImage("test ! -L " + mounted + "; test ! -L " + top + "/sub; test -e " + mounted + "/openshell-sandbox").ok()
			} else {
				started.says("a symlink has taken the place")
			}
			w.openshell("sandbox", "delete", name).ok()
		}
	}
	w.host("test ! -e out/ran")
}

func supervisorNetworks(w bedWorld) {
	w.serve(api, nil)
	serve := func(address string) string {
		listener, err := net.Listen("tcp4", address)
		check(w.t, err)
		w.t.Cleanup(func() { listener.Close() })
		go http.Serve(listener, http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprintln(rw, "the host") })) //nolint:errcheck // it ends with the listener
		return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	}
	open, closed, loopback := serve(":0"), serve(":0"), serve("127.0.0.1:0")
	files := w.busybox()
	files["/usr/bin/probe"] = w.contents(filepath.Join(toolsDir, "probe"))
	image := w.rootfs("probe.tgz", files)
	policy := w.write("policy.yaml", rules(anyBinary, readAPI,
		"host: host.openshell.internal, ports: ["+open+", "+loopback+"]", "host: host.docker.internal, port: "+open))
	for _, network := range []string{"host", "bridge"} {
		w.openshell("gateway", "stop").ok()
		w.Env = append(w.Env, "OPENSHELL_SUPERVISOR_NETWORK="+network)
		box, _ := w.create(network, image, "--policy", policy)
		w.docker("inspect", "--format", "{{.HostConfig.NetworkMode}}", box.get().DriverDetails["supervisor_container"]).prints(network)
		box.inImage("probe get " + apiURL).prints("hello")
		box.inImage("probe get http://host.openshell.internal:" + open).prints("the host")
		box.inImage("probe get http://host.docker.internal:" + open).prints("the host")
		for _, port := range []string{closed, loopback} {
			box.inImage("probe get http://host.openshell.internal:" + port).omits("the host\n")
		}
		passed := w.run(image, "--host-port", loopback, "probe", "get", "http://127.0.0.1:"+loopback)
		if network == "host" {
			passed.prints("the host")
		} else {
			passed.fails().says("--host-port", "host.openshell.internal")
		}
	}

	w.openshell("gateway", "stop").ok()
	w.Env = append(w.Env, "OPENSHELL_SUPERVISOR_NETWORK=suite")
	w.run(image, "true").fails().says("OPENSHELL_SUPERVISOR_NETWORK", "network ls")
	w.docker("network", "create", "suite").ok()
	box, _ := w.create("named", image, "--policy", policy)
	w.docker("inspect", "--format", "{{range $name, $_ := .NetworkSettings.Networks}}{{$name}}{{end}}", box.get().DriverDetails["supervisor_container"]).prints("suite")
	box.inImage("probe get " + apiURL).prints("hello")
	box.inImage("probe get http://host.openshell.internal:" + open).omits("the host\n")
	w.openshell("sandbox", "delete", "named").ok()
	w.docker("network", "rm", "suite").ok()
}

func orphansAreCollected(w bedWorld) {
	image := w.rootfs("base.tgz", w.busybox())
	kept, _ := w.create("kept", image)
	before := w.held()
	check(w.t, w.engine.ImportBase(w.ctx))
	w.openshell("gateway", "stop").ok()
	plant := func(uid, owner string) {
		labels := []string{"--label", "openshell.owner=" + owner, "--label", "openshell.sandbox.uid=" + uid}
		w.docker(slices.Concat([]string{"volume", "create"}, labels, []string{"openshell-" + uid + "-home"})...).ok()
		w.docker(slices.Concat([]string{"create", "--name", "openshell-" + uid + "-workload"}, labels, []string{testbed.BaseImage, "true"})...).ok()
	}
	plant("lost", filepath.Join(w.State, "drivers", w.driver))
	plant("foreign", "/another/drivers/state")
	kept.awaitPhase("Ready")
	w.eventually("the orphan is gone", func() bool { return len(w.held()) == len(before)+2 })
	w.docker("rm", "openshell-foreign-workload").ok()
	w.docker("volume", "rm", "openshell-foreign-home").ok()
	if after := w.held(); !slices.Equal(before, after) {
		w.t.Errorf("there was %q, and is %q", before, after)
	}
}

func engineRestarts(w bedWorld) {
	box, _ := w.create("box", w.rootfs("base.tgz", w.busybox()))
	box.inImage("echo kept >~/note").ok()
	check(w.t, w.engine.Restart())
	// Podman's containers outlive its service.
	if w.driver == "podman" {
		box.inImage("true").ok()
		check(w.t, syscall.Kill(box.pid("runtime"), syscall.SIGKILL))
	}
	box.awaitPhase("Error")
	w.openshell("sandbox", "start", "box").ok()
	box.inImage("cat ~/note").prints("kept")
}
