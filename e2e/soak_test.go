package e2e

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	// soakVariable is the least that the soak lasts. It goes on until it has also done enough of everything.
	soakVariable = "OPENSHELL_TEST_SOAK"
	defaultSoak  = "12s"
	soakLanes    = 2
	// secondDriver is the local driver once more, as a child of the gateway.
	secondDriver = "second"
	steadyName   = "steady"
)

// soak is a user who keeps a gateway busy while its processes are killed. The seed
// fixes each lane's moves and the order of the kills, but not how they interleave.
type soak struct {
	*world
	*witness
	seed uint64
	// spared has the processes of the steady sandbox, which lives through it all so that its leaks add up.
	spared []int

	mu sync.Mutex
	// done counts what has succeeded, failed what has not, and faults has what must never happen.
	done, failed map[string]int
	faults       []string
	// promised has, for each acknowledged change, the sandbox and the state of an event that the trail must hold.
	promised map[string]int
}

func newSoak(t *testing.T, length time.Duration) *soak {
	w := newWorld(t)
	var cancel context.CancelFunc
	w.ctx, cancel = context.WithTimeout(context.Background(), length+2*patience)
	t.Cleanup(cancel)
	w.eventually("the last test's gateway has gone", func() bool { return len(gatewayVictim.find()) == 0 })
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("RAPID_SEED"), "1"), 10, 64)
	check(t, err)
	// A gateway looks for a driver beside itself.
	w.host(fmt.Sprintf("cp -al %[1]s ~/bin || { rm -rf ~/bin; cp -r %[1]s ~/bin; }; ln -s openshell-driver-local ~/bin/openshell-driver-%s", binDir, secondDriver))
	w.Bin, w.Env = filepath.Join(w.Home, "bin"), append(w.Env, "OPENSHELL_DRIVERS="+secondDriver, "OPENSHELL_DEFAULT_DRIVER=local")
	s := &soak{
		world: w, witness: newWitness(w), seed: seed,
		done: map[string]int{}, failed: map[string]int{}, promised: map[string]int{},
	}
	w.write("closed.yaml", "version: 1\n")
	w.openshell("profile", "import", "-f", w.write("profile.yaml", profile(inAuthorization, readAPI))).ok()
	w.withKey(soakKey(0), "provider", "create", "--name", "api", "--type", "api", "--from-existing").ok()
	return s
}

func (s *soak) random(stream int) *rand.Rand { return rand.New(rand.NewPCG(s.seed, uint64(stream))) }

func (s *soak) count(table map[string]int, what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	table[what]++
}

func (s *soak) fault(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, fmt.Sprintf(format, args...))
}

// awaitEach returns once each of those things has been done again.
func (s *soak) awaitEach(things ...string) {
	counts := func() map[string]int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return maps.Clone(s.done)
	}
	before := counts()
	for _, what := range things {
		s.eventually(what+" has been done", func() bool { return counts()[what] > before[what] })
	}
}

// startSteady returns the lane of a sandbox that is never killed or stopped.
func (s *soak) startSteady() *lane {
	l := &lane{soak: s, name: steadyName, Rand: s.random(0)}
	s.openshell(l.createArgs("local")...).ok()
	box := sandbox{s.world, steadyName}
	s.spared = []int{box.pid("supervisor"), box.pid("runtime")}
	return l
}

// measureIdle makes each move once with nothing killed, for a measure of what idle services hold.
func (s *soak) measureIdle() footprint {
	steady := s.startSteady()
	for _, driver := range []string{"local", secondDriver} {
		l := &lane{soak: s, name: "first-" + driver, Rand: s.random(0)}
		s.openshell(l.createArgs(driver)...).ok()
		s.eventually("a draft is approved", l.approve)
		l.visit()
		l.revoke()
		l.remove()
	}
	steady.visit()
	steady.runOnce()
	s.updateKey()
	return s.endServices(nil)
}

func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv(soakVariable), defaultSoak))
	if err != nil || length <= 0 {
		t.Fatalf("%s needs a time such as 10m: %v", soakVariable, err)
	}
	s := newSoak(t, length)
	idle := s.measureIdle()
	s.openshell("sandbox", "delete", steadyName).ok()
	empty := s.census()

	steady, began := s.startSteady(), time.Now()
	var over atomic.Bool
	var load sync.WaitGroup
	stopLoad := func() { over.Store(true); load.Wait() }
	defer stopLoad()
	going := func() bool { return !over.Load() && s.ctx.Err() == nil }
	for n := range soakLanes {
		load.Go(func() {
			random := s.random(1 + n)
			for life := 0; going(); life++ {
				(&lane{soak: s, name: fmt.Sprintf("l%d-%d", n, life), Rand: random}).live(going)
			}
		})
	}
	load.Go(func() {
		for going() {
			steady.play(steady.approve, steady.visit, s.updateKey, steady.revoke, steady.runOnce)
		}
	})
	// A killed service takes its leaks with it. So the last of each lives through the second half.
	random := s.random(1 + soakLanes)
	s.killEach(random, began.Add(length/2), slices.Concat(services, others))
	s.killEach(random, began.Add(length), others)
	s.awaitEach("create", "visit", "approval", "revocation", "key update", "run", "restart", "delete")
	stopLoad()

	s.eventually("every `run` has lost its sandbox", func() bool {
		left := slices.DeleteFunc(strings.Fields(s.openshell("sandbox", "list", "--names").ok().stdout), func(name string) bool { return name == steadyName })
		// The gateway keeps one for a minute if its client never attached, which only a long soak waits for.
		if len(left) > 0 && length < time.Minute {
			s.openshell(append([]string{"sandbox", "delete"}, left...)...).ok()
		}
		return len(left) == 0
	})
	steady.inspect()
	s.eventually("the steady sandbox still has its key", steady.visit)
	equal(t, sandbox{s.world, steadyName}.pid("supervisor"), s.spared[0])
	leaks := s.endServices(&idle).beyond(idle)
	s.openshell("sandbox", "delete", steadyName).ok()
	trail := s.trail()
	leaks = append(leaks, s.leftovers(empty, trail)...)

	t.Logf("seed %d, %v\ndone: %v\nthe servers saw: %v\nthe trail has: %v", s.seed, time.Since(began).Round(time.Second), s.done, s.tally(), trail.tally())
	for _, failure := range slices.Sorted(maps.Keys(s.failed)) {
		t.Logf("failed %d times: %.200s", s.failed[failure], failure)
	}
	for _, fault := range slices.Concat(s.faults, s.breaches(), s.gaps(trail), s.verify(), leaks) {
		t.Error(fault)
	}
	seen, recorded := s.tally(), trail.tally()
	for what, count := range map[string]int{
		"a request with the first key": seen["first key"], "one with a later key": seen["later key"], "one that was approved": seen["approved"],
		"a denial of a host": recorded["denied "+forbiddenHost], "one of an address": recorded["denied "+s.Network.Address(forbiddenHost).String()],
		"one of a request": recorded["denied "+api], "one that an approval lifts": recorded["denied "+gatedHost],
		"a supervisor's unclean end": recorded[uncleanEnd], "a masked echo in a sandbox": s.done["masked echo"],
	} {
		if count == 0 {
			t.Errorf("the run proves too little: it lacks %s", what)
		}
	}
}

// TestSoakChecksCanFail has a sandbox that does all that none may, and that is left behind.
func TestSoakChecksCanFail(t *testing.T) {
	s := newSoak(t, 0)
	finds := func(found []string, wanted ...string) {
		t.Helper()
		result{t: t, stdout: strings.Join(found, "\n")}.says(wanted...)
	}
	idle := s.measureIdle()
	s.openshell("sandbox", "delete", steadyName).ok()
	empty := s.census()
	steady := s.startSteady()
	s.updateKey()

	// The witness is told of neither this policy nor the return of the first key.
	s.withKey(soakKey(0), "provider", "update", "api", "--from-existing", "--wait").ok()
	s.serveEcho("echo.example.com", 7, "")
	box := sandbox{s.world, steadyName}
	box.setPolicy(rules(anyBinary, writeAPI, "host: "+gatedHost+", port: 443", "host: "+forbiddenHost+", port: 443", "host: echo.example.com, port: 7, protocol: tcp")).ok()
	steady.visit()
	finds(s.breaches(), "reached "+forbiddenHost, "POST", "without an approval", "a replaced key")

	box.sh("echo " + soakKey(0) + " >file").ok()
	// Each of these holds a stream through the gateway, and a connection through the supervisor.
	for range 3 * leakSlack {
		holder := s.start(box.execArgs("bash", "-c", "exec 3<>/dev/tcp/echo.example.com/7; read -r secret; echo held; read -r")...)
		holder.send(soakKey(0))
		holder.expect("held")
	}
	steady.inspect()
	finds(s.faults, "key in the file /sandbox/file", "key in the memory of")

	trail := s.trail()
	finds(s.census().beyond(empty, trail), "process: ", "mount: ", "file: ")
	if os.Geteuid() == 0 {
		finds(s.census().beyond(empty, trail), "cgroup: ")
	}
	finds(s.endServices(nil).beyond(idle), "gateway: descriptors", "supervisor: descriptors", "runtime: descriptors", "gateway: goroutines", "supervisor: goroutines")

	s.openshell("sandbox", "delete", steadyName).ok()
	trail = s.trail()
	if gaps := s.gaps(trail); len(gaps) > 0 {
		t.Fatalf("the whole trail has gaps: %q", gaps)
	}
	without := func(drop func(trailEvent) bool) []string { return s.gaps(slices.DeleteFunc(slices.Clone(trail), drop)) }
	finds(without(func(e trailEvent) bool { return e.Request.Method == http.MethodPost }), "skips from", "has no event")
	finds(without(func(e trailEvent) bool { return e.Finding.UID == uncleanEnd }), "has no end")
	finds(without(func(e trailEvent) bool { return e.State == "APPROVED" }), "acknowledged")
	s.openshell("gateway", "stop").ok()
	s.host(need(t, "python3") + ` -c 'import sqlite3; db = sqlite3.connect("` + s.State + `/audit.db"); db.execute("DELETE FROM batches WHERE rowid = (SELECT rowid FROM batches ORDER BY rowid LIMIT 1 OFFSET 3)"); db.commit()'`)
	finds(s.verify(), "audit verify")
}
