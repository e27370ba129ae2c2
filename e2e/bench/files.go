package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/openshell/openshell/e2e/internal/harness"
)

var trackedFiles, sourceFiles = 20_000, 4

// ordinaryID is not 1000, which is what a workload is called anyway.
const ordinaryID = 4242

const sourceTemplate = `#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
int %s(void) { return printf("%%zu\n", strlen(getenv("HOME"))) < 0; }
`

// stopwatch prints the median milliseconds of a command, so that a sandbox's own start is off the clock.
func stopwatch(argv []string) error {
	var samples []float64
	for range 3 {
		began := time.Now()
		out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
		if err != nil || len(out) > 0 {
			return fmt.Errorf("%v should succeed in silence: %w", argv, errors.Join(err, errors.New(string(out))))
		}
		samples = append(samples, milliseconds(time.Since(began)))
	}
	fmt.Print(median(samples))
	return nil
}

// compareFileWork measures work that is mostly opens, stats and new processes. Root's
// workload has other ids than its files had when git indexed them, so it is measured apart.
func compareFileWork(ctx context.Context, s *site) error {
	if os.Geteuid() != 0 {
		return compareFileWorkAs(ctx, s, nil, "")
	}
	if err := compareFileWorkAs(ctx, s, &syscall.Credential{Uid: ordinaryID, Gid: ordinaryID}, ", as an ordinary user"); err != nil {
		return err
	}
	return compareFileWorkAs(ctx, s, nil, ", as root")
}

func compareFileWorkAs(ctx context.Context, s *site, who *syscall.Credential, suffix string) (err error) {
	home, err := os.MkdirTemp("", "openshell-files")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	user := &harness.User{Home: home, Project: home + "/project", Bin: home + "/bin", Env: []string{"HOME=" + home, "PATH=" + harness.SystemPath}}
	if err := writeSources(user.Project); err != nil {
		return err
	}
	shell := contender{"sh", []string{"/bin/sh", "-ec"}}
	// The programs may be where only root can reach them. Git reads a file again while the index is no newer.
	const furnish = `cp "$0" bench; mkdir ../bin; cd "$1"
cp openshell openshell-gateway openshell-supervisor openshell-sandbox openshell-driver-local ~/bin
find ~/project -type f -exec touch -d yesterday {} +`
	if _, err = shell.run(ctx, user, furnish, s.client, s.Bin); err == nil && who != nil {
		err = user.Become(who)
	}
	if err == nil {
		_, err = shell.run(ctx, user, "git init -q; git add -A; git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.com commit -qm files")
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, user.OpenShell(ctx, "gateway", "stop").Run()) }()
	for _, job := range [][2]string{
		{fmt.Sprintf("`git status` on %d files", trackedFiles), "git status --porcelain"},
		{fmt.Sprintf("Compile and link %d C files", sourceFiles), "cc -O1 -o out src/*.c && rm out"},
	} {
		var trials []trial
		for _, c := range []contender{{"no sandbox", []string{"env"}}, {"openshell run", []string{user.Bin + "/openshell", "run", "--"}}} {
			trials = append(trials, trial{c.name, func(int) (float64, error) {
				out, err := c.run(ctx, user, "./bench", "stopwatch", "/bin/sh", "-c", job[1])
				if err != nil {
					return 0, err
				}
				return strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
			}})
		}
		if _, err := takeTurns(job[0]+suffix, closeRounds, trials...); err != nil {
			return err
		}
	}
	return nil
}

func writeSources(project string) (err error) {
	write := func(name, content string) {
		path := filepath.Join(project, name)
		if err == nil {
			err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
		}
	}
	for i := range trackedFiles {
		write(fmt.Sprintf("tree/%d/%d/%d.txt", i/400, i/20, i), strconv.Itoa(i%20))
	}
	write("src/main.c", fmt.Sprintf(sourceTemplate, "main"))
	for i := 1; i < sourceFiles; i++ {
		write(fmt.Sprintf("src/part%d.c", i), fmt.Sprintf(sourceTemplate, fmt.Sprint("part", i)))
	}
	return err
}
