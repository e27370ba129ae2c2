package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/openshell/openshell/e2e/internal/greedy"
)

var growthRounds, growthFactor = 3, 10

// A job is work that grows with $N, in two shell scripts. Only the second is measured, and it fails unless all of the work was done.
type job struct {
	name          string
	usual         int
	prepare, work string
}

// jobTools precedes each script. Its `flood KIND COUNT` runs the greedy workload in the sandbox named box.
const jobTools = `
box() { openshell sandbox create --name box --detach "$@"; }
flood() { openshell sandbox exec box --no-login-shell -- /usr/bin/python3 -c "$GREEDY" "$@" </dev/null; }
each() { seq "$N" | sed "s|.*|$1|"; }
rules() { printf 'version: 1\nnetwork_policies:\n'; each "  r&: {binaries: [/usr/bin/curl], endpoints: [{host: $1, port: 443}]}"; }
endpoints() { printf 'version: 1\nnetwork_policies:\n  r:\n    binaries: [/usr/bin/curl]\n    endpoints:\n'; each "    - {$1}"; }
counts() { test "$(grep -c "$1")" = "$N"; }
profiles() { for n in "$@"; do
	echo "{id: p$n, display_name: P, binaries: [/usr/bin/curl], credentials: [{name: key, env_vars: [KEY$n]}], endpoints: [{host: p$n.example.com, port: 443, protocol: rest, access: full}]}" >p.yaml
	openshell profile import -f p.yaml
done; }
`

const setPolicy = `openshell policy set box --policy policy.yaml --wait; openshell policy get box --base | counts 'host:'`

var jobs = []job{
	{"Rules: set and get", 100, `box; rules h\&.example.com >policy.yaml`, setPolicy},
	{"Rules with wildcards", 100, `box; rules '"*.h&.example.com"' >policy.yaml`, setPolicy},
	{"Endpoints of one rule", 200, `box; endpoints 'host: h&.example.com, port: 443, protocol: rest, access: read-only' >policy.yaml`, setPolicy},
	{"Endpoints on one host", 100, `box; endpoints 'host: example.com, port: 443, path: /v&/**, protocol: rest, access: read-only' >policy.yaml`, setPolicy},
	{"Rules around one approval", 100, `rules h\&.example.com >policy.yaml; box --policy policy.yaml`,
		`flood denials 1; openshell rule approve-all box; openshell policy get box --base | grep -q d0.example.com`},
	{"Proposals: draft, list, approve", 12, `box`,
		`flood denials "$N"; openshell rule get box -o json | counts rule_name; openshell rule approve-all box; openshell policy get box --base | counts 'host:'`},
	{"Sandboxes: create, list", 5, `openshell run true`,
		`for n in $(seq "$N"); do openshell sandbox create --name "s$n" --detach; done; openshell sandbox list | counts Ready`},
	{"Providers: create, list", 20, `profiles 0`,
		`for n in $(seq "$N"); do KEY0=secret-$n openshell provider create --name "p$n" --type p0 --from-existing; done; openshell provider list --names --page-size 1000 | counts p`},
	{"Providers of one sandbox", 3, `profiles $(seq "$N"); for n in $(seq "$N"); do env "KEY$n=secret-$n" openshell provider create --name "p$n" --type "p$n" --from-existing; done`,
		`box $(each '--provider p&'); openshell sandbox exec box -- env | counts '^KEY'`},
	{"Events: record, export, verify", 1000, `box`, `flood denials "$N"; openshell audit export box --verdict denied | counts Denied; openshell audit verify`},
	{"Names", 3000, `box`, `flood names "$N" | grep -q "{.ok.: $N}"`},
	{"Open requests", 200, `printf %s "$GREEDY_POLICY" >policy.yaml; box --policy policy.yaml`, `flood unread_downloads "$N" | grep -q "{.ok.: $N}"`},
	{"Files: upload, download, run", 2000, `box; mkdir tree; cd tree; each 'd&' | sed 's/.$//' | sort -u | xargs mkdir; each 'd&' | sed 's|.$|/&|' | xargs touch`,
		`openshell sandbox upload --no-git-ignore box tree in; openshell sandbox download box in out; cd out; openshell run -- find . -type f | counts /d`},
}

// cost is what a job took: its time, the CPU of all its processes, and the memory that the lasting ones gained.
type cost struct{ milliseconds, cpu, mebibytes float64 }

// compareGrowth does each job at its usual size and at ten times that, by turns, each time on a new gateway.
// Fixed costs would hide faster growth, so it also takes off the CPU of the job at size 1.
func compareGrowth(ctx context.Context, s *site) error {
	if err := s.serveGreedy(); err != nil {
		return err
	}
	table := newTable()
	fmt.Fprintf(table, "At %d times the work (median of %d)\tSize\tTime, ms\tCPU, ms\tMemory gained, MiB\tCPU beyond size 1\n", growthFactor, growthRounds)
	for _, j := range jobs {
		var samples [3][3][]float64
		for range growthRounds {
			for i, size := range []int{j.usual, j.usual * growthFactor, 1} {
				c, err := j.take(ctx, s, size)
				if errors.Is(err, fs.ErrPermission) {
					fmt.Print("Growth: not measured, since only root may read a supervisor's memory\n\n")
					return nil
				} else if err != nil {
					return fmt.Errorf("%s, at %d: %w", j.name, size, err)
				}
				for m, value := range []float64{c.milliseconds, c.cpu, c.mebibytes} {
					samples[i][m] = append(samples[i][m], value)
				}
			}
		}
		fmt.Fprintf(table, "%s\t%d to %d", j.name, j.usual, j.usual*growthFactor)
		for m := range samples[0] {
			small, large := median(samples[0][m]), median(samples[1][m])
			fmt.Fprintf(table, "\t%.0f to %.0f (%.1fx)", small, large, large/max(small, 1))
		}
		fixed := median(samples[2][1])
		if small := median(samples[0][1]) - fixed; small > fixed/10 {
			fmt.Fprintf(table, "\t%.1fx\n", (median(samples[1][1])-fixed)/small)
		} else {
			fmt.Fprintln(table, "\ttoo little to tell")
		}
	}
	fmt.Fprintln(table)
	return table.Flush()
}

func (j job) take(ctx context.Context, s *site, size int) (_ cost, err error) {
	dir, err := os.MkdirTemp(s.Home, "job")
	if err != nil {
		return cost{}, err
	}
	shell := contender{"sh", []string{
		"env", "OPENSHELL_HOME=" + dir + "/state", fmt.Sprint("N=", size), "GREEDY=" + greedy.Program, "GREEDY_POLICY=" + greedy.Policy, "/bin/sh", "-ec",
	}}
	run := func(script string) error {
		_, err := shell.run(ctx, s.User, jobTools+`mkdir -p "$0"; cd "$0"; `+script, filepath.Join(dir, "work"))
		return err
	}
	defer func() {
		err = errors.Join(err, run("openshell sandbox delete --all; openshell gateway stop"), os.RemoveAll(dir))
	}()
	if err := run(j.prepare); err != nil {
		return cost{}, err
	}
	before, err := spentSoFar()
	if err == nil {
		err = run(j.work)
	}
	if err != nil {
		return cost{}, err
	}
	after, err := spentSoFar()
	return cost{after.milliseconds - before.milliseconds, after.cpu - before.cpu, after.mebibytes - before.mebibytes}, err
}

func spentSoFar() (cost, error) {
	var commands syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_CHILDREN, &commands); err != nil {
		return cost{}, err
	}
	sum := cost{milliseconds: float64(time.Now().UnixMicro()) / 1000, cpu: milliseconds(time.Duration(commands.Utime.Nano() + commands.Stime.Nano()))}
	lasting, err := usageOf([]string{"openshell-gateway", "openshell-prover", "openshell-supervisor", "openshell-sandbox"})
	for _, u := range lasting {
		sum.cpu, sum.mebibytes = sum.cpu+milliseconds(u.cpu), sum.mebibytes+float64(u.pssKiB)/1024
	}
	// The processes of a sandbox that has just been deleted may go while they are read.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
		return spentSoFar()
	}
	return sum, err
}
