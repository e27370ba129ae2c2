package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/openshell/openshell/e2e/internal/harness"
	"github.com/openshell/openshell/e2e/internal/testbed"
)

// compareDrivers measures the Docker driver beside Docker alone and the local driver, and an image beside none.
func compareDrivers(ctx context.Context, bin string) (err error) {
	engine, err := testbed.Start(testbed.Docker)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()
	user, err := harness.NewUser(bin)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, user.Close(ctx)) }()
	user.Env = slices.Concat(user.Env, engine.Env, []string{"OPENSHELL_DEFAULT_IMAGE=" + testbed.BaseImage})
	clientProgram, err := furnish(user)
	// The project is root's, and under Docker the workload is 1000.
	if err := errors.Join(err, engine.ImportBase(ctx), os.Chmod(user.Project, 0o777)); err != nil {
		return err
	}
	saved := filepath.Join(user.Home, "base.tar")
	if out, err := engine.Docker(ctx, "save", "--output", saved, testbed.BaseImage).CombinedOutput(); err != nil {
		return fmt.Errorf("docker save: %w: %s", err, out)
	}

	run := func(flags ...string) []string {
		return slices.Concat([]string{filepath.Join(bin, "openshell"), "run"}, flags, []string{"--"})
	}
	fmt.Printf("Docker %s\n\n", engine.Version)
	for _, starts := range [][]contender{{
		{"docker run --rm --network none", []string{engine.Docker(ctx).Path, "run", "--rm", "--network", "none", testbed.BaseImage}},
		{"openshell run --driver docker", run("--driver", "docker")},
	}, {
		{"openshell run", run()},
		{"openshell run --from, cached", run("--from", saved)},
	}} {
		if _, err := compareStart(ctx, user, starts); err != nil {
			return err
		}
	}
	for _, mode := range [][2]string{{"inspected", "inspect.yaml"}, {"tls: skip", "skip.yaml"}} {
		if err := compareTraffic(ctx, user, clientProgram, closeRounds, []contender{
			{"local, " + mode[0], run("--policy", mode[1])},
			{"docker, " + mode[0], run("--driver", "docker", "--policy", mode[1])},
		}); err != nil {
			return err
		}
		fmt.Println()
	}
	return nil
}
