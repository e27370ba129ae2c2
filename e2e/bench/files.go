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
	"time"
)

var trackedFiles, sourceFiles = 20_000, 12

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

// stopwatch runs a command and prints its milliseconds, so that a sandbox's own start is off the clock.
func stopwatch(argv []string) error {
	began := time.Now()
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	took := time.Since(began)
	if err != nil || len(out) > 0 {
		return fmt.Errorf("%v should succeed in silence: %w", argv, errors.Join(err, errors.New(string(out))))
	}
	fmt.Print(milliseconds(took))
	return nil
}

// compareFileWork measures work that is mostly opens, stats and new processes, in a repository that is the project.
func compareFileWork(ctx context.Context, s *site) error {
	repository := *s.User
	repository.Project = filepath.Join(s.Home, "repository")
	defer os.RemoveAll(repository.Project)
	if err := writeSources(repository.Project); err != nil {
		return err
	}
	// Git reads each file again while the index is no newer than it, so the files are made older.
	const commit = `cp "$0" bench; find . -type f -exec touch -d yesterday {} +; git init -q; git add -A
git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.com commit -qm files`
	if _, err := (contender{"git", []string{"/bin/sh", "-ec"}}).run(ctx, &repository, commit, s.client); err != nil {
		return err
	}
	for _, job := range [][2]string{
		{fmt.Sprintf("`git status` on %d files", trackedFiles), "git status --porcelain"},
		{fmt.Sprintf("Compile and link %d C files", sourceFiles), "cc -O1 -o out src/*.c && rm out"},
	} {
		var trials []trial
		for _, c := range []contender{{"no sandbox", []string{"env"}}, s.cli("openshell run", "run", "--")} {
			trials = append(trials, trial{c.name, func(int) (float64, error) {
				out, err := c.run(ctx, &repository, "./bench", "stopwatch", "/bin/sh", "-c", job[1])
				if err != nil {
					return 0, err
				}
				return strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
			}})
		}
		if _, err := takeTurns(job[0], startRounds, trials...); err != nil {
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
