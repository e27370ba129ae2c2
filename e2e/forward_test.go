package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"syscall"
	"testing"
)

type forwardRecord struct {
	Sandbox, Status, Reason string
	LastDrop                string `json:"last_drop"`
	Port, PID               int
	Alive                   bool
}

func (w *world) forwards() (all []forwardRecord) {
	w.t.Helper()
	check(w.t, json.Unmarshal([]byte(w.openshell("forward", "list", "-o", "json").ok().stdout), &all))
	return all
}

func (w *world) awaitForward(status string) {
	w.t.Helper()
	w.eventually("the forward is "+status, func() bool { return w.forwards()[0].Status == status })
}

// echoServer listens on ::1 alone, as Vite does, and answers only once its client has finished.
const echoServer = `
import socket, socketserver
class Echo(socketserver.StreamRequestHandler):
    def handle(self): self.wfile.write(b"ready"); self.wfile.write(self.rfile.read())
class Server(socketserver.ThreadingTCPServer): address_family, request_queue_size = socket.AF_INET6, 64
with Server(("::1", 3000), Echo) as server: open("listening", "w"); server.serve_forever()`

func dialEcho() (*net.TCPConn, error) {
	conn, err := net.Dial("tcp", "127.0.0.1:3000")
	if err != nil {
		return nil, err
	}
	_, err = io.ReadFull(conn, make([]byte, len("ready")))
	return conn.(*net.TCPConn), err
}

func echoes(t *testing.T, size int) {
	conn, err := dialEcho()
	if err != nil {
		t.Error(err)
		return
	}
	defer conn.Close()
	sent := make([]byte, size)
	_, _ = rand.Read(sent)
	_, _ = conn.Write(sent)
	_ = conn.CloseWrite()
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes came back: %v", len(got), size, err)
	}
}

func TestW28ForwardOutlastsTheGateway(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("", "--forward", "3000", "--", need(t, "python3"), "-c", echoServer)
	box.sh("until test -e listening; do sleep 0.02; done").ok()
	var clients sync.WaitGroup
	for i := range 20 {
		clients.Go(func() { echoes(t, i*i*20_000) })
	}
	clients.Wait()
	w.openshell("forward", "start", "3000", "box", "-d").exits(1).says("in use")
	w.openshell("forward", "list").matches(`^box +127.0.0.1 +3000 +\d+ +running`)

	open, err := dialEcho()
	check(t, err)
	defer open.Close()
	w.openshell("gateway", "stop").ok()
	if _, err := io.ReadAll(open); err == nil {
		t.Error("a dropped connection ended cleanly")
	}
	w.awaitForward("waiting")
	w.openshell("status").says("isconnected")
	echoes(t, 10)
	w.awaitForward("running")
	w.openshell("forward", "list").says("last drop: ")
	box.logs().says("ALLOWED localhost:3000 [policy:forward engine:owner]", "dropped, because the gateway went away")

	check(t, syscall.Kill(w.forwards()[0].PID, syscall.SIGKILL))
	w.awaitForward("dead")
	w.openshell("forward", "start", "3000", "-d").ok().says("http://127.0.0.1:3000/")
	echoes(t, 10)
	w.openshell("forward", "stop", "3000").ok()
	w.openshell("forward", "start", "3001", "-d").ok()
	w.host("! curl -sS http://127.0.0.1:3000/ && ! curl -sS http://127.0.0.1:3001/")
	w.eventually("the drop is listed", func() bool { return w.forwards()[0].LastDrop != "" })
	w.openshell("forward", "list").says("nothing answers on port 3001").omits(" 3000 ")

	w.openshell("sandbox", "stop", "box").ok()
	w.eventually("the forward has ended", func() bool { return len(w.forwards()) == 0 })
	w.host("cat " + w.State + "/forwards/forwards.log").says("port 3001 of box: ended: the sandbox has stopped")
	w.openshell("forward", "start", "3000", "-d").exits(1).says("not running")
}

func TestRunForwardsItsServer(t *testing.T) {
	w := newWorld(t)
	w.write("index.html", "from inside")
	run := w.start("run", "--forward", "3000", "--", "sh", "-c", need(t, "python3")+" -m http.server 3000 >/dev/null 2>&1 & echo started; read line")
	run.expect("started")
	w.host("until curl -s http://localhost:3000/; do sleep 0.02; done").prints("from inside")
	w.openshell("run", "--forward", "3000", "--", "true").exits(1).says("in use")
	w.openshell("forward", "stop", "3000").exits(1).says("ends with that")
	run.send("")
	run.exits(0)
	equal(t, len(w.forwards()), 0)
}

func serveLoopback(t *testing.T) (port string, seen *arrivals) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	seen = &arrivals{}
	server := &http.Server{Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		seen.add(r.URL.Path)
		fmt.Fprint(rw, "from the host")
	})}
	go server.Serve(listener) //nolint:errcheck // it ends only by Close
	t.Cleanup(func() { server.Close() })
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), seen
}

func TestHostPortOpensOnePortAndNothingElseDoes(t *testing.T) {
	w := newWorld(t)
	open, reached := serveLoopback(t)
	closed, unreached := serveLoopback(t)
	box := w.sandbox("", "--host-port", open, "--approval-mode", "auto")
	box.curl("http://localhost:" + open + "/name").prints("from the host")
	box.python(`import socket, sys
s = socket.create_connection(("127.0.0.1", sys.argv[1])); print(s.getpeername()[0])`, open).prints("127.0.0.1")
	box.curl("http://127.0.0.2:" + open).fails()
	box.curl("http://127.0.0.1:" + closed).fails()
	box.curl("--noproxy", "", "http://127.0.0.1:"+closed).says("denied")
	box.logs().matches(`NET:OPEN \[INFO\] ALLOWED /usr/bin/curl\(\d+\) -> 127.0.0.1:` + open + ` \[policy:host-port engine:owner\]`)
	w.openshell("sandbox", "get", "box").says("Host ports: " + open)
	equal(t, len(box.proposals()), 0)

	box.setPolicy(rules(anyBinary, "host: 127.0.0.1, port: "+closed))
	box.curl("http://127.0.0.1:" + closed).fails()
	box.curl("--noproxy", "", "http://127.0.0.1:"+closed).omits("from the host")
	w.sandbox("", "--name", "other").curl("http://127.0.0.1:" + open).fails()
	reached.are(t, "/name")
	unreached.are(t)

	w.openshell("run", "--host-port", "5", "--", "curl", "-sS", "http://localhost:5").exits(7).says("nothing answers on the host")
	w.openshell("run", "--host-port", "6443", "--", "true").exits(1).says("Kubernetes")
	w.openshell("run", "--host-port", "5", "--forward", "5", "--", "true").exits(2).says("keep one")
}
