package e2e

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// hang is longer than any command waits by design.
	hang = 150 * time.Second
	// thinking is the most that a lane rests between moves, which keeps the rate modest.
	thinking = 200 * time.Millisecond
	// betweenKills is the most that passes until the next victim is looked for.
	betweenKills = 500 * time.Millisecond
)

// particulars are left out of a failure, so that those of a kind are counted together.
var particulars = regexp.MustCompile(`[0-9a-f-]{36}|[0-9a-f]{12}|sb-\w+|\d+`)

// try runs a command that a kill may spoil. Any may fail, but none may hang or crash.
func (s *soak) try(what string, env []string, args ...string) (stdout string, ok bool) {
	ctx, cancel := context.WithTimeout(s.ctx, hang)
	defer cancel()
	var out, errs strings.Builder
	cmd := s.OpenShell(ctx, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, env...), &out, &errs
	err := cmd.Run()
	switch said := out.String() + errs.String(); {
	case ctx.Err() != nil, crashed.MatchString(said), strings.Contains(said, soakKeyStem):
		s.fault("openshell %q hung, crashed or printed a key: %v\n%s", args, err, said)
	case err != nil:
		s.count(s.failed, what+": "+err.Error()+": "+particulars.ReplaceAllString(strings.Join(strings.Fields(errs.String()), " "), "N"))
	default:
		s.count(s.done, what)
	}
	return out.String(), err == nil
}

// updateKey is for one goroutine, so that the keys have an order.
func (s *soak) updateKey() bool {
	version := s.nextKey()
	_, ok := s.try("key update", []string{"API_KEY=" + soakKey(version)}, "provider", "update", "api", "--from-existing", "--wait")
	if ok {
		s.keyInForce(version)
	}
	return ok
}

// A lane is the only one to act on its sandbox. Each move reports whether it succeeded.
type lane struct {
	*soak
	*rand.Rand
	name string
}

// live takes a sandbox from its creation to its deletion.
func (l *lane) live(going func() bool) {
	args := l.createArgs([]string{"local", secondDriver}[l.IntN(2)], "--restart-policy", []string{"never", "always"}[l.IntN(2)])
	if _, ok := l.try("create", nil, args...); ok {
		l.count(l.promised, l.name+" Install")
		for rounds := 1 + l.IntN(2); rounds > 0 && going(); rounds-- {
			l.play(l.visit, l.approve, l.revoke, l.restart, l.inspect)
		}
	}
	l.remove()
}

func (l *lane) play(moves ...func() bool) {
	for _, i := range l.Perm(len(moves)) {
		moves[i]()
		time.Sleep(time.Duration(l.Int64N(int64(thinking))))
	}
}

func (l *lane) workload(rounds int) []string {
	return []string{"/tools/probe", "roam", l.name, strconv.Itoa(rounds), l.Network.Address(forbiddenHost).String() + ":443"}
}

func (l *lane) createArgs(driver string, flags ...string) []string {
	main := l.workload(1 << 30)
	if l.name == steadyName {
		// It can then be idle when it is measured.
		main = []string{"sleep", "infinity"}
	}
	return slices.Concat([]string{"sandbox", "create", "--detach", "--name", l.name, "--driver", driver, "--provider", "api", "--policy", "closed.yaml", "--mount", toolsDir + ":/tools"},
		flags, []string{"--"}, main)
}

func (l *lane) visit() bool {
	_, ok := l.try("visit", nil, sandbox{l.world, l.name}.execArgs(l.workload(4)...)...)
	return ok
}

// runOnce makes a sandbox that the gateway must delete, even if the command is killed.
func (l *lane) runOnce() bool {
	once := lane{soak: l.soak, name: "run"}
	_, ok := l.try("run", nil, append([]string{"run", "--provider", "api", "--mount", toolsDir + ":/tools", "--"}, once.workload(2)...)...)
	return ok
}

func (l *lane) approve() bool {
	var listed struct{ Proposals []proposal }
	out, ok := l.try("list of proposals", nil, "rule", "get", l.name, "--status", "pending", "-o", "json")
	if !ok || json.Unmarshal([]byte(out), &listed) != nil {
		return false
	}
	at := slices.IndexFunc(listed.Proposals, func(p proposal) bool { return strings.Contains(string(p.Rule), gatedHost) })
	if at < 0 {
		return false
	}
	acknowledged := l.opening(l.name)
	if _, ok = l.try("approval", nil, "rule", "approve", l.name, "--chunk-id", listed.Proposals[at].ID); ok {
		acknowledged()
		l.count(l.promised, l.name+" APPROVED")
	}
	return ok
}

func (l *lane) revoke() bool {
	_, ok := l.try("revocation", nil, "policy", "set", l.name, "--policy", "closed.yaml", "--wait")
	if ok {
		l.closed(l.name)
	}
	return ok
}

// restart also brings back a sandbox that was killed.
func (l *lane) restart() bool {
	l.try("stop", nil, "sandbox", "stop", l.name)
	l.checkLogs()
	_, ok := l.try("restart", nil, "sandbox", "start", l.name)
	return ok
}

func (l *lane) remove() {
	l.checkLogs()
	for l.ctx.Err() == nil {
		if _, ok := l.try("delete", nil, "sandbox", "delete", l.name); ok {
			return
		}
		time.Sleep(thinking)
	}
}

// checkLogs comes before whatever removes a sandbox's logs.
func (s *soak) checkLogs() {
	for _, pattern := range []string{"/local/sandboxes/*/*.log", "/drivers/*/sandboxes/*/*.log"} {
		paths, _ := filepath.Glob(s.State + pattern)
		for _, path := range paths {
			if text, _ := os.ReadFile(path); crashed.Match(text) {
				s.fault("%s:\n%s", path, text)
			}
		}
	}
}

// A victim is a kind of process, known by its command line.
type victim struct {
	kind    string
	pattern *regexp.Regexp
}

var (
	gatewayVictim = victim{"gateway", regexp.MustCompile(`^\S*/openshell-gateway --`)}
	driverVictim  = victim{"driver", regexp.MustCompile(`^\S*/openshell-driver-`)}
	proverVictim  = victim{"prover", regexp.MustCompile(`^\S*/openshell-prover `)}
	runVictim     = victim{"CLI of a run", regexp.MustCompile(`^\S*/openshell run `)}

	services = []victim{gatewayVictim, driverVictim}
	others   = []victim{
		proverVictim,
		{"supervisor", regexp.MustCompile(`^\S*/openshell-supervisor`)},
		{"runtime", regexp.MustCompile(`^openshell-sandbox serve`)},
		{"fence builder", regexp.MustCompile(`^\S+ fence`)},
		{"launcher", regexp.MustCompile(`^openshell-sandbox launch`)},
		{"workload", regexp.MustCompile(`^/tools/probe `)},
		{"CLI", regexp.MustCompile(`^\S*/openshell `)},
		runVictim,
	}
)

// processes has the command line of each in the test's own PID namespace, which holds only what the test started.
func processes() map[int]string {
	found := map[int]string{}
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		pid, _ := strconv.Atoi(filepath.Base(path))
		if raw, err := os.ReadFile(path + "/cmdline"); err == nil && pid != 1 && pid != os.Getpid() {
			found[pid] = strings.ReplaceAll(string(raw), "\x00", " ")
		}
	}
	return found
}

func (v victim) find(spared ...int) (pids []int) {
	for pid, command := range processes() {
		if v.pattern.MatchString(command) && !slices.Contains(spared, pid) {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// kill reports whether there was one. A run gets a while, or it would always die before it had made its sandbox.
func (v victim) kill(choice int, spared []int) bool {
	pids := v.find(spared...)
	if len(pids) > 0 && v == runVictim {
		time.Sleep(time.Duration(choice) % thinking)
		pids = v.find()
	}
	return len(pids) > 0 && syscall.Kill(pids[choice%len(pids)], syscall.SIGKILL) == nil
}

// killEach kills one of each kind, in a random order, and goes on so until the end.
func (s *soak) killEach(random *rand.Rand, end time.Time, victims []victim) {
	for round := 0; round == 0 || time.Now().Before(end); round++ {
		for _, i := range random.Perm(len(victims)) {
			if round > 0 && time.Now().After(end) {
				return
			}
			time.Sleep(time.Duration(random.Int64N(int64(betweenKills))))
			// Some live for milliseconds.
			for choice := random.Int(); !victims[i].kill(choice, s.spared); time.Sleep(4 * time.Millisecond) {
				if s.ctx.Err() != nil {
					s.t.Fatalf("no %s came to be killed; failures: %v", victims[i].kind, s.failed)
				}
			}
			s.count(s.done, "kill of a "+victims[i].kind)
		}
	}
}
