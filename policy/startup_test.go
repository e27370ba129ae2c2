package policy_test

import (
	"testing"

	"github.com/openshell/openshell/policy"
)

func TestAbsentFileSectionIsNotAnEmptyOne(t *testing.T) {
	absent, empty := parse(t, "version: 1"), parse(t, "version: 1\nfilesystem_policy: {}")
	wantSame(t, *policy.Default().Filesystem, absent.Files())
	wantSame(t, policy.Default(), absent.WithStartupDefaults())
	wantSame(t, policy.Filesystem{}, empty.WithStartupDefaults().Files())
	wantRoundTrip(t, empty)
}

func TestBaselineNeedsARuleAndNeverWidensAListedPath(t *testing.T) {
	files := "filesystem_policy: {read_only: [/tmp/, /usr], read_write: [/etc]}\n"
	wantSame(t, policy.Filesystem{}, parse(t, "version: 1\n"+files).BaselinePaths())
	wantSame(t, policy.Filesystem{ReadOnly: []string{"/lib", "/app", "/var/log", "/proc", "/dev/urandom"}, ReadWrite: []string{"/dev/null"}},
		parse(t, canonical+files).BaselinePaths())
}

func TestSucceed(t *testing.T) {
	const startup = "filesystem_policy: {read_only: [/usr, /etc]}\nprocess: {run_as_user: sandbox}\n"
	current := parse(t, "version: 1\n"+startup)

	got, warnings, err := policy.Succeed(current, parse(t, canonical))
	wantSame(t, []any{parse(t, canonical+startup), 0, nil}, []any{got, len(warnings), err})

	_, warnings, err = policy.Succeed(current, parse(t, canonical+"landlock: {}\nfilesystem_policy: {read_only: [/etc/, /usr, /srv]}"))
	wantSame(t, nil, err)
	wantSame(t, []string{`filesystem_policy.read_only: the added paths ["/srv"] apply from the next start; stop and start the sandbox to use them`}, warnings)

	for section, want := range map[string]string{
		"filesystem_policy: {read_only: [/usr], read_write: [/etc]}":          `read_only: cannot change from ["/usr", "/etc"] to ["/usr"]`,
		"filesystem_policy: {read_only: [/usr, /etc], include_workdir: true}": "include_workdir: cannot change from false to true",
		"landlock: {compatibility: hard_requirement}":                         "landlock.compatibility: cannot change from best_effort to hard_requirement",
		"process: {run_as_user: 7}":                                           "process.run_as_user: cannot change from sandbox to 7",
		"process: {run_as_user: sandbox, run_as_group: 7}":                    "process.run_as_group: cannot change from unset to 7",
	} {
		_, _, err := policy.Succeed(current, parse(t, canonical+section))
		wantError(t, err, want)
	}
}
