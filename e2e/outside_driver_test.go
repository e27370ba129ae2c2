package e2e

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/mtls/mtlstest"
)

func TestDriverThatIsDialled(t *testing.T) {
	w := newWorld(t)
	const address = "127.0.0.1:7443"
	authority := mtlstest.NewAuthority(t)
	server, client := authority.Server("127.0.0.1"), authority.Client()
	start := func() (stop func()) {
		driver := w.Command(w.ctx, filepath.Join(binDir, "openshell-driver-local"), "--state-dir", filepath.Join(w.Home, "driver"), "--hide", w.State,
			"--listen", address, "--tls-cert", server.Certificate, "--tls-key", server.Key, "--tls-client-ca", server.Authority)
		driver.Stderr = t.Output()
		check(t, driver.Start())
		w.eventually("the driver listens", func() bool {
			conn, err := net.Dial("tcp", address)
			return err == nil && conn.Close() == nil
		})
		return func() {
			check(t, driver.Process.Signal(os.Interrupt))
			check(t, driver.Wait())
		}
	}
	usual := w.Env
	w.Env = append(w.Env, "OPENSHELL_DRIVERS=apart="+address+",absent")
	w.openshell("gateway", "start").fails().says("mutual TLS")
	w.Env = append(w.Env, "OPENSHELL_DRIVER_TLS_CERT="+client.Certificate, "OPENSHELL_DRIVER_TLS_KEY="+client.Key, "OPENSHELL_DRIVER_TLS_CA="+client.Authority)
	w.openshell("run", "--driver", "absent", "true").fails().says("openshell-driver-absent is missing")
	w.openshell("status").says("Drivers: local, apart, absent")

	stop := start()
	box := w.sandbox("", "--driver", "apart")
	w.openshell("sandbox", "get", "box").says("Driver: apart")
	w.openshell("run", "--driver", "apart", "--mount", filepath.Dir(server.Key)+":/keys", "true").fails().says("no sandbox may see")
	lost := w.sandbox("", "--driver", "apart", "--name", "lost")
	lostID, lostRuntime := lost.get().ID, lost.pid("runtime")

	// A sandbox serves on without its driver, even under a gateway that has never heard from it.
	stop()
	w.openshell("gateway", "stop").ok()
	box.awaitPhase("Ready")
	box.sh("echo works").prints("works")
	w.openshell("run", "--driver", "apart", "true").fails().says("the apart driver does not answer at " + address)

	withDriver := w.Env
	w.Env = append(slices.Clip(usual), "OPENSHELL_LIFECYCLE_TIMEOUT=1")
	w.openshell("gateway", "stop").ok()
	w.openshell("sandbox", "delete", "box").fails()
	w.eventually("it says why", func() bool { return strings.Contains(w.openshell("sandbox", "get", "box").stdout, "OPENSHELL_DRIVERS") })
	w.finish(w.Command(w.ctx, "env", "OPENSHELL_LIFECYCLE_TIMEOUT=200", "openshell", "sandbox", "delete", "--force", "lost")).ok()
	w.eventually("the forgotten workload has ended", func() bool { return !isAlive(lostRuntime) })

	w.Env = withDriver
	w.openshell("gateway", "stop").ok()
	defer start()()
	w.eventually("the delete is finished", func() bool { return w.openshell("sandbox", "get", "box").code != 0 })
	w.host("ls ~/driver/sandboxes").prints(lostID)
}
