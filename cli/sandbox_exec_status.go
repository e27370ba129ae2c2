package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/render"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

// execRecord is the JSON form of a command's status.
type execRecord struct {
	ID          string `json:"id"`
	State       string `json:"state"`
	PID         int32  `json:"pid"`
	ExitCode    *int32 `json:"exit_code"`
	TimedOut    bool   `json:"timed_out"`
	HungUp      bool   `json:"hung_up"`
	Detached    bool   `json:"detached"`
	Attached    bool   `json:"attached"`
	OutputStart uint64 `json:"output_start"`
	OutputEnd   uint64 `json:"output_end"`
}

func newExecRecord(status *processv1.Status) execRecord {
	record := execRecord{
		ID: status.GetId(), State: "running", PID: status.GetPid(), HungUp: status.GetHungUp(), Detached: status.GetDetached(),
		Attached: status.GetAttached(), OutputStart: status.GetOutputStart(), OutputEnd: status.GetOutputEnd(),
	}
	if exit := status.GetExit(); exit != nil {
		record.State, record.ExitCode, record.TimedOut = "exited", new(exit.GetCode()), exit.GetTimedOut()
	}
	return record
}

func (a *app) sandboxExecStatusCommand() *cobra.Command {
	var id, format string
	cmd := &cobra.Command{
		Use:               "exec-status [SANDBOX] --id ID [flags]",
		Short:             "Show whether a command that `sandbox exec` started has ended, and how",
		Example:           "  openshell sandbox exec-status work --id build -o json",
		Args:              atMost(1),
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := a.connectTo(args)
			if err != nil {
				return err
			}
			status, err := a.client.ExecStatus(cmd.Context(), name, id)
			if err != nil {
				return err
			}
			record := newExecRecord(status)
			return a.output(format, record, func() error { return a.printExec(record) })
		},
	}
	parsedFlag(cmd, &id, "id", "ID", "the command's id", parseExecID)
	required(cmd, "id")
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) printExec(record execRecord) error {
	state, exitCode, client := record.State, "", "none"
	if record.TimedOut {
		state += ", timed out"
	} else if record.HungUp {
		state += ", hung up"
	}
	if record.ExitCode != nil {
		exitCode = fmt.Sprint(*record.ExitCode)
	}
	if record.Attached {
		client = "attached"
	}
	return render.Fields(a.stdout, "",
		[2]string{"Id", record.ID},
		[2]string{"State", state},
		[2]string{"Exit code", exitCode},
		[2]string{"Process", fmt.Sprint(record.PID)},
		[2]string{"Client", client},
		[2]string{"Output", fmt.Sprintf("%d bytes, kept from offset %d", record.OutputEnd, record.OutputStart)})
}
