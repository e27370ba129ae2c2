package e2e

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/openshell/openshell/e2e/internal/greedy"
	"github.com/openshell/openshell/internal/kernelcheck"
	"github.com/openshell/openshell/internal/testenv"
)

// street is a greedy sandbox and its neighbour, on one gateway.
type street struct {
	hog, neighbour sandbox
	pids           [3]int
}

func newStreet(w *world, flags ...string) street {
	need(w.t, "python3")
	check(w.t, greedy.Serve(w.Network))
	w.serve(api, func(rw http.ResponseWriter, r *http.Request) { _, _ = rw.Write([]byte(r.Method)) })
	s := street{hog: w.sandbox(greedy.Policy, append(flags, "--name", "hog")...), neighbour: w.sandbox(rules(anyBinary, readAPI))}
	s.pids = s.processes()
	return s
}

func (s street) processes() [3]int {
	return [3]int{s.hog.gatewayPID(), s.hog.pid("supervisor"), s.neighbour.pid("supervisor")}
}

// flood returns its outcomes. The neighbour and the gateway must work both while it rises and while it is held.
func (s street) flood(kind string, count int) (outcomes map[string]int) {
	t := s.hog.t
	t.Helper()
	began := time.Now()
	flood := s.hog.start(s.hog.execArgs(greedy.Command(kind, count)...)...)
	s.neighbour.setPolicy(rules(anyBinary, readAPI, "host: "+strings.ReplaceAll(kind, "_", "-")+".example.com, port: 443")).ok()
	if !flood.lines.Scan() {
		t.Fatalf("the flood of %s ended without a word", kind)
	}
	check(t, json.Unmarshal(flood.lines.Bytes(), &outcomes))
	t.Log(kind, outcomes, time.Since(began).Round(time.Millisecond))
	s.neighbour.exec("/tools/probe", "get", apiURL).prints("GET")
	flood.stdin.Close()
	flood.exits(0)
	return outcomes
}

func (s street) isIntact() {
	s.hog.t.Helper()
	equal(s.hog.t, s.processes(), s.pids)
	s.hog.sh("echo alive").prints("alive")
	s.hog.openshell("audit", "verify").ok()
}

func TestFloodsOfProcessesAndMemoryStayInTheirSandbox(t *testing.T) {
	for _, controller := range []string{"pids", "memory"} {
		if _, lack := kernelcheck.FindCgroup(controller); lack != nil {
			testenv.Unavailable(t, "%v", lack)
		}
	}
	s := newStreet(newWorld(t), "--pids-limit", "64", "--memory", "96Mi")
	if got := s.flood("forks", 300); got["ok"] == 0 || got["ok"] >= 64 || got["ok"]+got["EAGAIN"] != 300 {
		t.Errorf("under a limit of 64 processes: %v", got)
	}
	equal(t, s.flood("memory", 3)["killed"], 3)
	if got := s.flood("files", 200); got["ok"] == 0 || got["ok"] > 48 || got["ok"]+got["ENOSPC"] != 200 {
		t.Errorf("mebibytes in /tmp under a limit of 96: %v", got)
	}
	s.isIntact()
}

func TestStormsOfDenialsNamesAndProposalsStayInTheirSandbox(t *testing.T) {
	s := newStreet(newWorld(t))
	s.hog.set(advisorKey, "true")
	equal(t, s.flood("denials", 1000)["EACCES"], 1000)
	equal(t, len(s.hog.export("hog", "--verdict", "denied").fields()), 1000)
	s.hog.eventually("the drafts have reached their limit", func() bool {
		return strings.Contains(s.hog.rule("get").stderr, "128 drafts are pending, which is the limit")
	})

	proposed := s.flood("proposals", 70)
	equal(t, proposed["ok"], 64)
	equal(t, proposed["64 proposals are pending, which is the limit; wait until a person has decided some"], 6)
	equal(t, len(s.hog.proposals("--status", "pending")), 128+64)

	// The benchmark goes on to the limit, which takes longer.
	equal(t, s.flood("names", 3000)["ok"], 3000)
	equal(t, slices.ContainsFunc(s.hog.Network.Queries(), func(name string) bool { return name != api }), false)

	s.neighbour.exec("/tools/probe", "get", "https://new.example.com").fails()
	s.neighbour.approve(s.neighbour.pending()).ok()
	s.isIntact()
}

func TestStalledRequestsCannotOutgrowTheSupervisor(t *testing.T) {
	w := newWorld(t)
	w.Env = append(w.Env, "OPENSHELL_SUPERVISOR_MEMORY=lots")
	w.openshell("run", "true").fails().says("OPENSHELL_SUPERVISOR_MEMORY", "768Mi")
	w.openshell("gateway", "stop").ok()

	w.Env = append(w.Env, "OPENSHELL_SUPERVISOR_MEMORY=128Mi")
	s := newStreet(w)
	for _, kind := range []string{"slow_heads", "endless_uploads", "unread_downloads"} {
		equal(t, s.flood(kind, 50)["ok"], 50)
	}
	s.hog.logs().omits("new connections are refused")
	equal(t, s.flood("sudden_heads", 350)["the newest was ended"], 1)
	ended := regexp.MustCompile(`has memory again.* [1-9]\d* were ended`)
	w.eventually("connections were ended, and memory came back", func() bool { return ended.MatchString(s.hog.logs().stdout) })
	s.hog.logs().says("of its supervisor's 128 MiB")
	w.eventually("it can connect again", func() bool { return s.flood("slow_heads", 1)["ok"] == 1 })
	s.neighbour.logs().omits("memory")
	s.isIntact()
}
