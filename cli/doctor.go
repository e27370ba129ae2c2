package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/internal/kernelcheck"
	"github.com/openshell/openshell/internal/sibling"
)

// companions are the programs without which no sandbox starts.
var companions = []string{"openshell-gateway", "openshell-supervisor", "openshell-sandbox"}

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
			Long: `Try each kernel feature that sandboxes use, and say how to get any that is missing.
The exit status is 1 if a required feature, or one of OpenShell's programs, is missing.`,
			Example: "  openshell doctor -o json",
			Args:    atMost(0),
			RunE:    func(*cobra.Command, []string) error { return a.showDiagnosis(diagnose(), format) },
		}
		outputFlag(cmd, &format)
		return cmd
	}
	doctor := command("doctor")
	doctor.Aliases = []string{"dr"}
	doctor.AddCommand(command("check"))
	return doctor
}

func diagnose() diagnosis {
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
	for _, check := range found.Checks {
		found.OK = found.OK && (check.OK || !check.Required)
	}
	return found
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
				err = cmp.Or(err, a.print("⚠ %s (optional): %s", check.Name, check.Detail), a.print("    %s", check.Remedy))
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
