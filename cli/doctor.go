package cli

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/internal/client/localgw"
	"github.com/openshell/openshell/internal/enginesock"
	"github.com/openshell/openshell/internal/kernelcheck"
	"github.com/openshell/openshell/internal/sibling"
	"github.com/openshell/openshell/internal/version"
)

// companions are the programs without which no sandbox starts.
var companions = []string{"openshell-gateway", "openshell-supervisor", "openshell-sandbox"}

// probeLimit keeps a prover that hangs from hanging the diagnosis.
const probeLimit = 20 * time.Second

type checkRecord struct {
	Name     string `json:"name"`
	OK       bool   `json:"ok"`
	Required bool   `json:"required"`
	Detail   string `json:"detail"`
	Remedy   string `json:"remedy,omitempty"`
}

type diagnosis struct {
	OK     bool          `json:"ok"`
	Checks []checkRecord `json:"checks"`
}

func (a *app) doctorCommand() *cobra.Command {
	command := func(name string) *cobra.Command {
		var format string
		cmd := &cobra.Command{
			Use:   name + " [flags]",
			Short: "Check that this machine can run sandboxes",
			Long: `Try each kernel feature that sandboxes use, the prover's Z3, any Docker or Podman, a cluster if OPENSHELL_DRIVERS has kubernetes, and what virtual machines need, and say how to get any that is missing.
The exit status is 1 if a required feature, or one of OpenShell's programs, is missing.`,
			Example: "  openshell doctor -o json",
			Args:    atMost(0),
			RunE: func(cmd *cobra.Command, _ []string) error {
				if err := a.noteLocal("doctor"); err != nil {
					return err
				}
				return a.showDiagnosis(diagnose(cmd.Context()), format)
			},
		}
		outputFlag(cmd, &format)
		return cmd
	}
	doctor := command("doctor")
	doctor.Aliases = []string{"dr"}
	doctor.AddCommand(command("check"), a.installAppArmorCommand())
	return doctor
}

func diagnose(ctx context.Context) diagnosis {
	found := diagnosis{OK: true}
	for _, result := range kernelcheck.Run() {
		found.Checks = append(found.Checks, checkRecord(result))
	}
	for _, name := range companions {
		path, err := sibling.Path(name)
		check := checkRecord{Name: name, OK: err == nil, Required: true, Detail: path}
		if err != nil {
			check.Detail, check.Remedy = "not found", err.Error()
		}
		found.Checks = append(found.Checks, check)
	}
	found.Checks = append(found.Checks, diagnoseProver(ctx), diagnoseToolchain())
	for _, engine := range []string{enginesock.Docker, enginesock.Podman} {
		if enginesock.Present(engine) {
			found.Checks = append(found.Checks, diagnoseDriver(ctx, engine))
		}
	}
	if runtime.GOOS == "linux" {
		found.Checks = append(found.Checks, diagnoseDriver(ctx, "vm"))
	}
	// A kubeconfig alone is no wish to have its cluster asked.
	if strings.Contains(os.Getenv("OPENSHELL_DRIVERS"), "kubernetes") {
		found.Checks = append(found.Checks, diagnoseDriver(ctx, "kubernetes"))
	}
	for _, check := range found.Checks {
		found.OK = found.OK && (check.OK || !check.Required)
	}
	return found
}

func diagnoseToolchain() checkRecord {
	check := checkRecord{Name: "Go", OK: true, Detail: "built with " + runtime.Version()}
	if patched := version.PatchedGo(runtime.Version()); patched != "" {
		check.OK, check.Detail = false, check.Detail+", whose HTTP and TLS code has published flaws that a workload can reach"
		check.Remedy = "build again with " + patched + " or later; `GOTOOLCHAIN=auto make install` fetches it"
	}
	return check
}

// diagnoseProver asks the prover itself, which alone can load Z3. Sandboxes run without it.
func diagnoseProver(ctx context.Context) checkRecord {
	const name = "openshell-prover"
	failed := func(cause, remedy string) checkRecord {
		return checkRecord{Name: name, Detail: cause + ", so proposed rules cannot be checked here", Remedy: remedy}
	}
	path, err := sibling.Path(name)
	if err != nil {
		return failed("not found", err.Error())
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	probe := exec.CommandContext(ctx, path, "serve", "--probe")
	said, err := probe.CombinedOutput()
	if pool := localgw.Variable(localgw.ProverAddress); err == nil && os.Getenv(pool) != "" {
		return checkRecord{Name: name, Detail: "the provers in " + pool + " are used instead, and are not checked here", Remedy: "`openshell rule get` says if none answers"}
	} else if err == nil {
		return checkRecord{Name: name, OK: true, Detail: path + ", with Z3"}
	}
	if refusal, ok := strings.CutPrefix(strings.TrimSpace(string(said)), name+": "); ok {
		return failed("it cannot load Z3", refusal)
	}
	return failed("it does not run", err.Error()+"; it needs glibc, and must be built for this machine")
}

// diagnoseDriver asks an optional driver, which answers with a line for each thing that it lacks.
func diagnoseDriver(ctx context.Context, driver string) checkRecord {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	var said []byte
	path, err := sibling.Path("openshell-driver-" + driver)
	if err == nil {
		said, err = exec.CommandContext(ctx, path, "--probe").Output()
	}
	answer := strings.TrimSpace(string(said))
	if err != nil {
		return checkRecord{Name: driver, Detail: "--driver " + driver + " cannot be used", Remedy: cmp.Or(answer, err.Error())}
	}
	return checkRecord{Name: driver, OK: true, Detail: answer}
}

func (a *app) showDiagnosis(found diagnosis, format string) error {
	err := a.output(format, found, func() (err error) {
		for _, check := range found.Checks {
			switch {
			case check.OK:
				err = cmp.Or(err, a.print("✓ %s: %s", check.Name, check.Detail))
			case check.Required:
				err = cmp.Or(err, a.print("✗ %s: %s", check.Name, check.Detail), a.print("    %s", check.Remedy))
			default:
				err = cmp.Or(err, a.print("⚠ %s (optional): %s", check.Name, check.Detail))
				for line := range strings.SplitSeq(check.Remedy, "\n") {
					err = cmp.Or(err, a.print("    %s", line))
				}
			}
		}
		if found.OK {
			return cmp.Or(err, a.print("This machine can run sandboxes."))
		}
		return cmp.Or(err, a.print("No sandbox can start until everything marked ✗ is put right."))
	})
	if err == nil && !found.OK {
		return exitStatus(exitFailure)
	}
	return err
}
