// Command bench measures OpenShell beside its peers, which take turns within one run on a private
// network. Only the ratios mean anything.
//
//	bench FOLDER-OF-THE-PROGRAMS SRT [PART...]
//
// takes the named parts, or all of them, and draws the headline ratios in the SVG file that
// OPENSHELL_BENCH_CHART names. `bench prover` measures the boundary check beside Z3's string theory,
// `bench drivers` Docker and images beside the local driver, `bench fleet` a gateway with many
// supervisors beside one with few, and `bench copy` upload, download and exec beside tar and a pipe.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/openshell/openshell/e2e/internal/harness"
	"github.com/openshell/openshell/e2e/internal/testnet"
)

const (
	host = "bench.example.com"

	policyTemplate = `version: 1
network_policies:
  bench:
    endpoints: [{host: ` + host + `, port: 443, %s}]
    binaries: [{path: %q}]
`
	// srt refuses its own machine's addresses unless they are listed.
	srtTemplate = `{"network": {"allowedDomains": ["` + host + `", "%s"], "deniedDomains": []},
"filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}`
)

// closeRounds is for contenders that differ by less than one round does from the next.
var startRounds, trafficRounds, closeRounds = 21, 5, 11

// shrink does just enough of each measure to show that it works.
func shrink() {
	startRounds, trafficRounds, closeRounds, ruleCounts, trailSizes = 1, 1, 1, ruleCounts[:1], [2]int{1000, 10_000}
	fleetSizes, changeRounds = [2]int{2, 20}, 3
	copyRounds, bigBytes, treeFiles = 1, 4<<20, 100
	coldRounds, trackedFiles, sourceFiles, idleSandboxes, idleTime = 1, 100, 2, 2, time.Second
	growthRounds, growthFactor, floodScale = 1, 2, 100
}

// contender is one way of running a command. The first of a list is the yardstick.
type contender struct {
	name   string
	prefix []string
}

func main() {
	var err error
	if os.Getenv("OPENSHELL_BENCH_QUICK") != "" {
		shrink()
	}
	switch {
	case len(os.Args) == 3 && os.Args[1] == "client":
		err = client(context.Background(), os.Args[2])
	case len(os.Args) > 2 && os.Args[1] == "stopwatch":
		err = stopwatch(os.Args[2:])
	case len(os.Args) == 3 && os.Args[1] == "prover":
		err = compareProver(context.Background(), os.Args[2])
	case len(os.Args) == 3 && os.Args[1] == "drivers":
		if inside, status := testnet.Enter(); !inside {
			os.Exit(status)
		}
		err = compareDrivers(context.Background(), os.Args[2])
	case len(os.Args) == 3 && os.Args[1] == "fleet":
		if inside, status := testnet.Enter(); !inside {
			os.Exit(status)
		}
		err = compareFleets(context.Background(), os.Args[2])
	case len(os.Args) == 3 && os.Args[1] == "copy":
		if inside, status := testnet.Enter(); !inside {
			os.Exit(status)
		}
		err = compareCopies(context.Background(), os.Args[2])
	case len(os.Args) >= 3:
		if inside, status := testnet.Enter(); !inside {
			os.Exit(status)
		}
		err = bench(context.Background(), os.Args[1], os.Args[2], os.Args[3:])
	default:
		err = errors.New("usage: bench FOLDER-OF-THE-PROGRAMS SRT [PART...], or bench prover|drivers|fleet|copy FOLDER-OF-THE-PROGRAMS (or run `make bench`)")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// site is where the parts are measured: one user, with a server and a client for it.
type site struct {
	*harness.User
	// openshell and client are the paths of programs.
	openshell, client string
	srt               contender
}

// A part can be taken alone, and leaves no sandbox behind.
type part struct {
	name string
	take func(context.Context, *site) error
}

var parts = []part{
	{"start", compareStarts},
	{"cold", compareColdStarts},
	{"commands", compareCommands},
	{"files", compareFileWork},
	{"idle", measureIdle},
	{connecting.name, connecting.compareWithPeers},
	{requesting.name, requesting.compareWithPeers},
	{flooding.name, flooding.compareWithPeers},
	{downloading.name, downloading.compareWithPeers},
	{crowding.name, crowding.compareWithPeers},
	{"decision", compareDecisions},
	{"recorded", func(ctx context.Context, s *site) error { return countRecorded(ctx, s.User, s.client) }},
	{"queries", func(ctx context.Context, s *site) error { return compareQueries(ctx, s.User) }},
	{"growth", compareGrowth},
	{"greed", measureGreed},
}

func chooseParts(names []string) ([]part, error) {
	var known []string
	for _, p := range parts {
		known = append(known, p.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no part is named %q; there are %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return len(names) > 0 && !slices.Contains(names, p.name) }), nil
}

func bench(ctx context.Context, bin, srtProgram string, names []string) (err error) {
	chosen, err := chooseParts(names)
	if err != nil {
		return err
	}
	user, err := harness.NewUser(bin)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, user.Close(ctx)) }()
	s := &site{User: user, openshell: filepath.Join(bin, "openshell"), srt: contender{"srt", []string{srtProgram, "--settings", "srt.json"}}}
	if s.client, err = furnish(user); err != nil {
		return err
	}
	fmt.Printf("%s/%s, %d cores, uid %d\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), os.Geteuid())
	for _, p := range chosen {
		if err := p.take(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	if file := os.Getenv("OPENSHELL_BENCH_CHART"); file != "" {
		return os.WriteFile(file, drawChart(headlines), 0o644)
	}
	return nil
}

// furnish starts the server, and puts the client and its policies in the project.
func furnish(user *harness.User) (clientProgram string, err error) {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return "", err
	}
	clientProgram = filepath.Join(user.Project, "bench")
	write := func(name, content string) error {
		return os.WriteFile(filepath.Join(user.Project, name), []byte(content), 0o644)
	}
	return clientProgram, errors.Join(
		user.Network.Serve(host, server()),
		os.WriteFile(clientProgram, self, 0o755),
		write("inspect.yaml", fmt.Sprintf(policyTemplate, "protocol: rest, enforcement: enforce, access: read-only", clientProgram)),
		write("skip.yaml", fmt.Sprintf(policyTemplate, "tls: skip", clientProgram)),
		write("srt.json", fmt.Sprintf(srtTemplate, user.Network.Address(host))),
	)
}

func (c contender) run(ctx context.Context, user *harness.User, argv ...string) ([]byte, error) {
	out, err := user.Command(ctx, c.prefix[0], slices.Concat(c.prefix[1:], argv)...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("%s: %w: %s", c.name, err, exit.Stderr)
	}
	return out, err
}

func newTable() *tabwriter.Writer { return tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0) }

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
