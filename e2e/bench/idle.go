package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

var idleSandboxes, idleTime = 50, 30 * time.Second

// settleTime lets the last sandbox send the events of its start.
const settleTime = 2 * time.Second

// usage is the sum over some processes.
type usage struct {
	processes, pssKiB, wakeups int
	cpu                        time.Duration
}

// measureIdle reads what the processes of sandboxes that do nothing hold, and what they spend.
func measureIdle(ctx context.Context, s *site) (err error) {
	defer func() { err = errors.Join(err, s.deleteAll(ctx)) }()
	for i := range idleSandboxes {
		if _, err := s.cli("create").run(ctx, s.User, "sandbox", "create", "--name", fmt.Sprint("idle-", i), "--detach", "--policy", "inspect.yaml"); err != nil {
			return err
		}
	}
	programs := []string{"openshell-supervisor", "openshell-sandbox"}
	time.Sleep(settleTime)
	before, err := usageOf(programs)
	if errors.Is(err, fs.ErrPermission) {
		fmt.Print("Idle sandboxes: not measured, since only root may read these processes' memory\n\n")
		return nil
	} else if err != nil {
		return err
	}
	time.Sleep(idleTime)
	after, err := usageOf(programs)
	if err != nil {
		return err
	}
	table, each := newTable(), float64(idleSandboxes)
	fmt.Fprintf(table, "Each of %d idle sandboxes\tPSS\tCPU in %v\tWake-ups\n", idleSandboxes, idleTime)
	row := func(name string, u usage) {
		fmt.Fprintf(table, "%s\t%.1f MiB\t%.2f ms (%.4f%%)\t%.1f\n", name,
			float64(u.pssKiB)/1024/each, milliseconds(u.cpu)/each, 100*float64(u.cpu)/float64(idleTime)/each, float64(u.wakeups)/each)
	}
	var total usage
	for i, program := range programs {
		if after[i].processes < idleSandboxes {
			return fmt.Errorf("found %d processes of %s for %d sandboxes", after[i].processes, program, idleSandboxes)
		}
		spent := usage{pssKiB: after[i].pssKiB, wakeups: after[i].wakeups - before[i].wakeups, cpu: after[i].cpu - before[i].cpu}
		row(program, spent)
		total = usage{pssKiB: total.pssKiB + spent.pssKiB, wakeups: total.wakeups + spent.wakeups, cpu: total.cpu + spent.cpu}
	}
	row("together", total)
	fmt.Fprintln(table)
	return table.Flush()
}

// usageOf sums up, for each program, its processes in this PID namespace and those below.
func usageOf(programs []string) ([]usage, error) {
	sums := make([]usage, len(programs))
	processes, err := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		command, _ := os.ReadFile(dir + "/cmdline") // one that has ended is none of ours
		first, _, _ := strings.Cut(string(command), "\x00")
		for i, program := range programs {
			if filepath.Base(first) == program {
				err = errors.Join(err, sums[i].add(dir))
			}
		}
	}
	return sums, err
}

func (u *usage) add(process string) error {
	memory, err := os.ReadFile(process + "/smaps_rollup")
	if err != nil {
		return err
	}
	var pss int
	_, line, _ := strings.Cut(string(memory), "\nPss:")
	if _, err := fmt.Sscan(line, &pss); err != nil {
		return fmt.Errorf("%s/smaps_rollup: %w", process, err)
	}
	u.processes, u.pssKiB = u.processes+1, u.pssKiB+pss
	threads, err := filepath.Glob(process + "/task/*/schedstat")
	if len(threads) == 0 {
		return errors.Join(err, errors.New("this kernel has no schedstat in /proc"))
	}
	for _, file := range threads {
		text, err := os.ReadFile(file)
		var running, waiting, slices int
		if err == nil {
			_, err = fmt.Sscan(string(text), &running, &waiting, &slices)
		}
		if err != nil {
			return err
		}
		u.cpu, u.wakeups = u.cpu+time.Duration(running), u.wakeups+slices
	}
	return nil
}
