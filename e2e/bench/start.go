package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/openshell/openshell/e2e/internal/harness"
)

var coldRounds = 11

func compareStart(ctx context.Context, user *harness.User, contenders []contender) ([]bar, error) {
	var trials []trial
	for _, c := range contenders {
		trials = append(trials, c.timed(ctx, user, "true"))
	}
	return takeTurns("Run `true`", startRounds, trials...)
}

func (s *site) cli(name string, args ...string) contender {
	return contender{name, append([]string{s.openshell}, args...)}
}

func compareStarts(ctx context.Context, s *site) error {
	ratios, err := compareStart(ctx, s.User, []contender{
		{"bubblewrap", []string{"bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"}},
		s.cli("openshell run", "run", "--"),
		s.srt,
	})
	headline("Time to start and run true (shorter is better)", ratios...)
	return err
}

// compareColdStarts has the command start a gateway: on the state that an earlier one left, and on none at all.
func compareColdStarts(ctx context.Context, s *site) error {
	cold := func(name string, home func(round int) string) trial {
		return trial{name, func(round int) (float64, error) {
			cli := contender{name, []string{"env", "OPENSHELL_HOME=" + filepath.Join(s.Home, home(round)), s.openshell}}
			took, err := cli.timed(ctx, s.User, "run", "--", "true").once(round)
			_, stopErr := cli.run(ctx, s.User, "gateway", "stop")
			return took, errors.Join(err, stopErr)
		}}
	}
	_, err := takeTurns("Run `true` with no gateway running", coldRounds,
		s.srt.timed(ctx, s.User, "true"),
		cold("openshell run", func(int) string { return "cold" }),
		cold("openshell run, first use", func(round int) string { return fmt.Sprint("new-", round) }))
	return err
}

// compareCommands measures what acts on a running sandbox beside a command that only asks the gateway.
func compareCommands(ctx context.Context, s *site) (err error) {
	if _, err := s.cli("create").run(ctx, s.User, "sandbox", "create", "--name", "box", "--detach"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.deleteAll(ctx)) }()
	set := s.cli("openshell policy set --wait").timed(ctx, s.User, "policy", "set", "box", "--wait", "--policy", "next.yaml")
	_, err = takeTurns("Commands", startRounds,
		s.cli("openshell status").timed(ctx, s.User, "status"),
		trial{set.name, func(round int) (float64, error) {
			// Each round's policy is one that the sandbox has never had.
			rule := fmt.Sprintf("protocol: rest, enforcement: enforce, rules: [{allow: {method: GET, path: /%d}}]", round)
			if err := os.WriteFile(filepath.Join(s.Project, "next.yaml"), fmt.Appendf(nil, policyTemplate, rule, "/usr/bin/curl"), 0o644); err != nil {
				return 0, err
			}
			return set.once(round)
		}},
		s.cli("openshell sandbox exec -- true").timed(ctx, s.User, "sandbox", "exec", "box", "--", "true"))
	return err
}

func (s *site) deleteAll(ctx context.Context) error {
	_, err := s.cli("delete").run(ctx, s.User, "sandbox", "delete", "--all")
	return err
}
