package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/openshell/openshell/e2e/internal/greedy"
)

// supervisorBoundMiB is what docs/limits.md promises.
const supervisorBoundMiB = 1024

// floodScale divides the size of each flood.
var floodScale = 1

// Each is past its limit, but for those whose bytes would fill the kernel's buffers for the whole machine.
var floods = []struct {
	kind  string
	count int
}{
	{"denials", 20_000}, {"names", 33_000}, {"slow_heads", 8300}, {"heavy_heads", 8300}, {"sudden_heads", 8000},
	{"heavy_replies", 500}, {"endless_uploads", 4000}, {"unread_downloads", 2000},
}

// measureGreed gives each flood a new sandbox, and times a neighbour's command before it and while it is held.
func measureGreed(ctx context.Context, s *site) (err error) {
	defer func() { err = errors.Join(err, s.deleteAll(ctx)) }()
	if err := errors.Join(s.serveGreedy(), os.WriteFile(s.Project+"/greedy.yaml", []byte(greedy.Policy), 0o644)); err != nil {
		return err
	}
	if _, err := s.cli("create").run(ctx, s.User, "sandbox", "create", "--name", "neighbour", "--detach"); err != nil {
		return err
	}
	table := newTable()
	fmt.Fprintln(table, "A greedy workload\tOutcomes\tSupervisor's peak\tA neighbour's exec")
	for _, f := range floods {
		row, err := s.flood(ctx, f.kind, f.count/floodScale)
		if err != nil {
			return fmt.Errorf("%s: %w", f.kind, err)
		}
		fmt.Fprintf(table, "%s\t%s\n", f.kind, row)
	}
	fmt.Fprintln(table)
	return table.Flush()
}

// serveGreedy may be called by each part that needs the servers.
func (s *site) serveGreedy() error {
	if err := greedy.Serve(s.Network); !errors.Is(err, syscall.EADDRINUSE) {
		return err
	}
	return nil
}

func (s *site) flood(ctx context.Context, kind string, count int) (row string, err error) {
	var hog struct {
		Details map[string]string `json:"driver_details"`
	}
	created, err := s.cli("create").run(ctx, s.User, "sandbox", "create", "--name", "hog", "--policy", "greedy.yaml", "-o", "json")
	if err := errors.Join(err, json.Unmarshal(created, &hog)); err != nil {
		return "", err
	}
	calm, err := s.timeNeighbour(ctx)
	if err != nil {
		return "", err
	}
	workload := s.OpenShell(ctx, slices.Concat([]string{"sandbox", "exec", "hog", "--no-login-shell", "--"}, greedy.Command(kind, count))...)
	workload.Stderr = os.Stderr
	input, errIn := workload.StdinPipe()
	output, errOut := workload.StdoutPipe()
	if err := errors.Join(errIn, errOut, workload.Start()); err != nil {
		return "", err
	}
	outcomes, errRead := bufio.NewReader(output).ReadString('\n')
	beside, errBeside := s.timeNeighbour(ctx)
	errEnd := errors.Join(input.Close(), workload.Wait())
	peak, errPeak := peakMiB(hog.Details["supervisor_pid"])
	_, err = s.cli("delete").run(ctx, s.User, "sandbox", "delete", "hog")
	if peak > supervisorBoundMiB {
		err = fmt.Errorf("the supervisor took %d MiB", peak)
	}
	return fmt.Sprintf("%s\t%d MiB\t%.0f ms (%.2fx)", strings.TrimSpace(outcomes), peak, beside, beside/calm), errors.Join(errRead, errBeside, errEnd, errPeak, err)
}

func (s *site) timeNeighbour(ctx context.Context) (float64, error) {
	var samples []float64
	for range closeRounds {
		took, err := s.cli("exec").timed(ctx, s.User, "sandbox", "exec", "neighbour", "--no-login-shell", "--", "true").once(0)
		if err != nil {
			return 0, err
		}
		samples = append(samples, took)
	}
	return median(samples), nil
}

func peakMiB(pid string) (int, error) {
	status, err := os.ReadFile("/proc/" + pid + "/status")
	if err != nil {
		return 0, err
	}
	var peak int
	_, line, _ := strings.Cut(string(status), "\nVmHWM:")
	_, err = fmt.Sscan(line, &peak)
	return peak >> 10, err
}
