package e2e

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// leakSlack is how many more of a kind an idle service may hold at one time than at another.
	leakSlack = 2
	// settling is how long something may outlast its use before it counts as leaked.
	settling = 45 * time.Second
)

// settled returns as soon as nothing is found, or else with what still is after a while.
func settled(find func() []string) []string {
	for deadline := time.Now().Add(settling); ; time.Sleep(100 * time.Millisecond) {
		if found := find(); len(found) == 0 || time.Now().After(deadline) {
			return found
		}
	}
}

// A footprint counts descriptors and goroutines, by their process and their kind.
type footprint map[string]int

func (f footprint) beyond(idle footprint) (leaks []string) {
	for _, kind := range slices.Sorted(maps.Keys(f)) {
		slack := leakSlack
		if strings.Contains(kind, ".db") {
			slack = 5 // a database's pool of connections fills as it is needed
		}
		if f[kind] > idle[kind]+slack {
			leaks = append(leaks, fmt.Sprintf("leaked by the %s: %d, and %d when idle", kind, f[kind], idle[kind]))
		}
	}
	return leaks
}

func (f footprint) addDescriptors(process string, pid int) {
	folder := fmt.Sprint("/proc/", pid, "/fd")
	entries, err := os.ReadDir(folder)
	// Only root may list a supervisor's, but the folder's size is their number.
	if info, statErr := os.Stat(folder); err != nil && statErr == nil {
		f[process+": descriptors"] = int(info.Size())
	}
	for _, entry := range entries {
		if target, err := os.Readlink(filepath.Join(folder, entry.Name())); err == nil {
			f[process+": descriptors of "+particulars.ReplaceAllString(target, "N")]++
		}
	}
}

var creators = regexp.MustCompile(`(?m)^created by (\S+)`)

// addGoroutines ends a process, which then lists its goroutines in its log.
func (s *soak) addGoroutines(f footprint, process string, pid int, log string) {
	before, err := os.ReadFile(log)
	check(s.t, err)
	check(s.t, syscall.Kill(pid, syscall.SIGQUIT))
	check(s.t, syscall.Kill(pid, syscall.SIGCONT))
	s.eventually("the "+process+" has ended", func() bool { return !isAlive(pid) })
	after, err := os.ReadFile(log)
	check(s.t, err)
	check(s.t, os.Truncate(log, int64(len(before))))
	found := creators.FindAllSubmatch(after[len(before):], -1)
	if len(found) == 0 {
		s.t.Fatalf("the %s listed no goroutines", process)
	}
	for _, creator := range found {
		if name := string(creator[1]); !strings.HasPrefix(name, "runtime.") {
			f[process+": goroutines of "+name]++
		}
	}
}

// endServices measures the gateway, its driver and the steady sandbox, and thereby ends them. Given a measure
// of idleness, it first lets them settle. A runtime is deaf to signals, so only its descriptors are counted.
func (s *soak) endServices(idle *footprint) footprint {
	defer s.hangUp()()
	log := filepath.Join(s.State, "local/sandboxes", sandbox{s.world, steadyName}.get().ID, "supervisor.log")
	pids := map[string]int{"supervisor": s.spared[0], "runtime": s.spared[1]}
	for _, service := range services {
		if found := service.find(); len(found) > 0 {
			pids[service.kind] = found[0]
		}
	}
	var f footprint
	settled(func() []string {
		f = footprint{}
		for process, pid := range pids {
			f.addDescriptors(process, pid)
		}
		if idle == nil {
			return nil
		}
		return f.beyond(*idle)
	})
	s.checkLogs()
	// Held still, none reacts to the end of another.
	for _, pid := range pids {
		check(s.t, syscall.Kill(pid, syscall.SIGSTOP))
	}
	for _, process := range []string{"supervisor", "driver", "gateway"} {
		if pids[process] != 0 {
			s.addGoroutines(f, process, pids[process], log)
		}
		log = filepath.Join(s.State, "gateway.log")
	}
	_ = syscall.Kill(pids["runtime"], syscall.SIGCONT) // it may have been killed by now
	return f
}

// A census is what there is in the test's namespaces and in the user's home.
type census map[string]bool

// comesAndGoes has the files that a service makes only once it needs them.
var comesAndGoes = regexp.MustCompile(`\.(sock|lock|db-wal|db-shm)$`)

func (s *soak) census() census {
	all, found := census{}, map[string]bool{}
	running := processes()
	for pid, command := range running {
		kinds := []victim{gatewayVictim, driverVictim, proverVictim}
		if at := slices.IndexFunc(kinds, func(v victim) bool { return v.pattern.MatchString(command) }); at >= 0 && !found[kinds[at].kind] {
			found[kinds[at].kind] = true
		} else {
			all[fmt.Sprintf("process: %d %q", pid, command)] = true
		}
	}
	for _, pid := range append(slices.Collect(maps.Keys(running)), os.Getpid()) {
		mounts, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/mountinfo"))
		for mount := range strings.Lines(string(mounts)) {
			all["mount: "+strings.TrimSpace(mount)] = true
		}
	}
	_ = filepath.WalkDir(s.Home, func(path string, _ fs.DirEntry, _ error) error {
		if !comesAndGoes.MatchString(path) {
			all["file: "+path] = true
		}
		return nil
	})
	return all
}

// beyond also looks for cgroups. Those are the whole machine's, so it goes by the sandboxes that the trail names.
func (now census) beyond(empty census, events trail) (leaks []string) {
	for _, thing := range slices.Sorted(maps.Keys(now)) {
		if !empty[thing] {
			leaks = append(leaks, "leaked "+thing)
		}
	}
	ours := map[string]bool{}
	for _, e := range events {
		ours[e.Device.Container.UID] = true
	}
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && ours[uuids.FindString(entry.Name())] && uuids.MatchString(entry.Name()) {
			leaks = append(leaks, "leaked cgroup: "+path)
		}
		return nil
	})
	return leaks
}

var uuids = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}`)

func (s *soak) leftovers(empty census, events trail) []string {
	return settled(func() []string { return s.census().beyond(empty, events) })
}
