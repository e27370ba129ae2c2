package e2e

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/openshell/openshell/e2e/internal/testnet"
	"github.com/openshell/openshell/internal/pgtest"
)

func TestPipIsDeniedThenAllowedWithoutARestart(t *testing.T) {
	w := newWorld(t)
	python := need(t, "python3")
	need(t, "pip")
	seen := w.serve(api, testnet.PackageIndex().ServeHTTP)
	box := w.sandbox("", "--env", "PIP_INDEX_URL="+apiURL+"/simple", "--env", "PIP_RETRIES=1", "--env", "PIP_DISABLE_PIP_VERSION_CHECK=1")
	install := []string{"pip", "install", "--target", "lib", "demo"}

	box.exec(install...).fails().says("403")
	box.logs().matches(`\[sandbox\] \[OCSF \] \[ocsf\] NET:OPEN \[MED\] DENIED ` + regexp.QuoteMeta(python) + `\(\d+\) -> api.example.com:443 \[policy:- engine:opa\]`)
	seen.are(t)

	runtime := box.pid("runtime")
	box.setPolicy(rules("/usr/bin/*", readAPI)).ok().says("Policy version 2 loaded")
	box.exec(install...).ok()
	box.sh(`PYTHONPATH=lib python3 -c 'import demo; print(demo.GREETING)'`).prints("hello from demo")
	if box.pid("runtime") != runtime {
		t.Error("the sandbox was restarted")
	}

	box.curl("-i", "-X", "POST", apiURL+"/").says("403 Forbidden", `"error":"policy_denied"`, `"policy":"test"`, `"rule":"POST /"`)
	box.logs().matches(`HTTP:POST \[MED\] DENIED .*\[policy:test engine:l7\]`)
	seen.are(t, "GET /simple/demo/", "GET /files/demo-1.0-py3-none-any.whl")
}

func TestW01NodeFetch(t *testing.T) {
	w := newWorld(t)
	node := need(t, "node")
	w.serve(api, nil)
	box := w.sandbox(rules(node, readAPI))
	box.exec(node, "-e", `fetch("`+apiURL+`").then(r => r.text()).then(console.log)`).prints("hello")
	box.logs().matches(`NET:OPEN \[INFO\] ALLOWED ` + regexp.QuoteMeta(node) + `\(\d+\) -> api.example.com:443 \[policy:test engine:opa\]`)
}

func TestW02EmptyEnvironment(t *testing.T) {
	w := newWorld(t)
	curl := need(t, "curl")
	w.serve(api, nil)
	other := w.serve("other.example.com", nil)
	box := w.sandbox(rules(curl, readAPI))
	box.exec("env", "-i", curl, "-sS", apiURL).prints("hello")
	box.exec("env", "-i", curl, "-sSv", "https://other.example.com").fails().says("Permission denied")
	box.logs().matches(`DENIED /usr/bin/curl\(\d+\) -> other.example.com:443`)
	other.are(t)
}

func TestW03PostgreSQL(t *testing.T) {
	w := newWorld(t)
	bin := pgtest.Start(t, w.Network.Address("db.example.com").String()).Bin
	box := w.sandbox(rules(bin+"/psql", "host: db.example.com, port: 5432, protocol: tcp"))
	box.exec(bin+"/psql", "-h", "db.example.com", "-U", "test", "-Atc", "select 6 * 7", "postgres").prints("42")
}

func TestW03ServerSpeaksFirst(t *testing.T) {
	w := newWorld(t)
	w.serveEcho("mail.example.com", 25, "220 ready\n")
	w.serveEcho("mail.example.com", 26, "220 ready\n")
	box := w.sandbox(rules(anyBinary, "host: mail.example.com, port: 25, protocol: tcp", "host: mail.example.com, port: 26"))
	for _, port := range []string{"25", "26"} {
		box.python(`
import socket, sys
s = socket.create_connection(("mail.example.com", int(sys.argv[1])))
reader = s.makefile("rb")
print(reader.readline().decode().strip())
sent = b"\x16\x03\x01" + bytes(range(256)) * 100
s.sendall(sent)
s.shutdown(socket.SHUT_WR)
print(reader.read() == sent)`, port).prints("220 ready\nTrue")
	}
}

func TestW04MuslAsksForBothFamilies(t *testing.T) {
	w := newWorld(t)
	w.write("client.c", `
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
	struct addrinfo want = {.ai_socktype = SOCK_STREAM}, *found;
	int failure = getaddrinfo("mail.example.com", "25", &want, &found);
	if (failure) return puts(gai_strerror(failure)), 1;
	int fd = socket(found->ai_family, SOCK_STREAM, 0);
	if (connect(fd, found->ai_addr, found->ai_addrlen)) return perror("connect"), 1;
	char greeting[64];
	return write(1, greeting, read(fd, greeting, sizeof greeting)) < 1;
}`)
	w.host(need(t, "musl-gcc") + " -static -o client client.c")
	w.serveEcho("mail.example.com", 25, "220 ready\n")
	box := w.sandbox(rules("/project/client", "host: mail.example.com, port: 25, protocol: tcp"), "--mount", w.Project+":/project")
	box.exec("/project/client").prints("220 ready")
	box.python(`
import socket
s = socket.socket(type=socket.SOCK_DGRAM)
s.sendto(b"\0\7\1\0\0\1\0\0\0\0\0\0\4mail\7example\3com\0\0\x1c\0\1", ("127.0.0.53", 53))
reply = s.recv(512)
print("rcode", reply[3] & 15, "answers", reply[7])`).prints("rcode 0 answers 0")
}

func TestW05LoopbackStaysInside(t *testing.T) {
	box := newWorld(t).sandbox("")
	need(t, "curl")
	box.python(`
import http.server, subprocess, threading
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for host in ("localhost", "127.0.0.1"):
    subprocess.run(["curl", "-sSo/dev/null", "-w%{http_code} ", f"http://{host}:{server.server_port}/"], check=True)`).prints("200 200")
	box.logs().omits("NET:")
}

func TestW12LargeExecutableIsHashedOnce(t *testing.T) {
	const padding = 100 << 20
	w := newWorld(t)
	w.host(fmt.Sprintf("cp %s/probe big && truncate -s +%d big", toolsDir, padding))
	w.serveEcho("echo.example.com", 7, "")
	box := w.sandbox(rules("/project/big", "host: echo.example.com, port: 7, protocol: tcp"), "--mount", w.Project+":/project")
	for range 2 {
		box.exec("/project/big", "echo", "echo.example.com:7", "50").prints("50 echoed")
	}
	t.Run("bytes read", func(t *testing.T) {
		if os.Geteuid() != 0 {
			t.Skip("only root may read the runtime's counters")
		}
		counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", box.pid("runtime")))
		check(t, err)
		read, err := strconv.Atoi(strings.Fields(string(counters))[1])
		check(t, err)
		if read < padding || read >= 2*padding {
			t.Errorf("the runtime read %d bytes for an executable of about %d", read, padding)
		}
	})
}

func TestThousandsOfConnections(t *testing.T) {
	w := newWorld(t)
	w.serveEcho("echo.example.com", 7, "")
	box := w.sandbox(rules("/tools/probe", "host: echo.example.com, port: 7, protocol: tcp"))
	box.exec("/tools/probe", "echo", "echo.example.com:7", "2000").prints("2000 echoed")
}

func TestNextAddressIsTriedWhenOneFails(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	w.Network.Point(api, w.Network.Address("dead.example.com"), w.Network.Address(api))
	w.sandbox(rules(anyBinary, readAPI)).curl(apiURL).prints("hello")
}

func TestUnreachableServerIsNamed(t *testing.T) {
	w := newWorld(t)
	addr := w.Network.Address(api)
	box := w.sandbox(rules(anyBinary, readAPI, "host: gone.example.com, port: 80"))
	box.curl("-i", apiURL).says("502", "upstream_unreachable", "connection refused")
	box.curl("-i", "http://gone.example.com").says("502", "DNS resolution failed for gone.example.com:80")
	box.logs().says("NET:FAIL", net.JoinHostPort(addr.String(), "443")).omits("DENIED")
}

func TestW20InterfacesCanBeListed(t *testing.T) {
	box := newWorld(t).sandbox("")
	box.exec(need(t, "node"), "-p", "Object.keys(os.networkInterfaces()).join()").prints("lo")
	box.python("import socket; print(*(name for _, name in socket.if_nameindex()))").matches(`\blo\b`)
	box.exec("/tools/probe", "interfaces").ok().matches(`^lo$`)
}
