package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/internal/ocsf"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

func (a *app) auditCommand() *cobra.Command {
	return group("audit", "", "Search, export and verify the trail of all events",
		"  openshell audit export --since 1h --verdict denied\n  openshell audit verify",
		a.auditExportCommand(), a.auditVerifyCommand(), a.auditCheckpointCommand(), a.auditStatusCommand())
}

func (a *app) auditCheckpointCommand() *cobra.Command {
	return &cobra.Command{
		Use: "checkpoint", Short: "Print a signed checkpoint of the trail so far, to keep elsewhere", Args: atMost(0),
		Example: "  openshell audit checkpoint >>checkpoints.jsonl",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			event, err := a.client.Trail.CreateCheckpoint(cmd.Context(), &auditv1.CreateCheckpointRequest{})
			if err == nil {
				_, err = fmt.Fprintf(a.stdout, "%s\n", ocsf.Marshal(event))
			}
			return err
		},
	}
}

type sinkRecord struct {
	Name         string `json:"name"`
	Type         string `json:"type"`
	Behind       int64  `json:"behind"`
	Error        string `json:"error"`
	FailingSince string `json:"failing_since"`
	Rejection    string `json:"rejection"`
}

func (a *app) auditStatusCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use: "status [flags]", Short: "Show the trail's size and how far each sink has got; fail if anything is failing", Args: atMost(0),
		Example: "  openshell audit status",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			trail, err := a.client.Trail.GetTrailStatus(cmd.Context(), &auditv1.GetTrailStatusRequest{})
			if err != nil {
				return err
			}
			return a.showTrail(format, trail)
		},
	}
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) showTrail(format string, trail *auditv1.TrailStatus) error {
	sinks, rows, failing := []sinkRecord{}, [][]string{{"SINK", "TYPE", "BEHIND", "STATE"}}, trail.GetStoreError() != ""
	for _, sink := range trail.GetSinks() {
		record, state := sinkRecord{sink.GetName(), sink.GetType(), max(trail.GetLastPosition()-sink.GetPosition(), 0), sink.GetError(), "", sink.GetRejection()}, "ok"
		if record.Error != "" {
			record.FailingSince, failing = sink.GetFailingSince().AsTime().Format(time.DateTime), true
			state = "failing since " + record.FailingSince + " UTC: " + record.Error
		} else if record.Rejection != "" {
			state = "ok, but for " + record.Rejection
		}
		sinks, rows = append(sinks, record), append(rows, []string{record.Name, record.Type, strconv.FormatInt(record.Behind, 10), state})
	}
	record := map[string]any{
		"records": trail.GetLastPosition(), "bytes": trail.GetBytes(), "public_key": trail.GetPublicKey(), "error": trail.GetStoreError(), "sinks": sinks,
		"store": trail.GetStore(), "settings_file": trail.GetSettingsFile(),
	}
	err := a.output(format, record, func() error {
		if cause := trail.GetStoreError(); cause != "" {
			a.warn("new events are not being stored: " + cause)
		}
		return cmp.Or(a.print("%d records so far, %.1f MiB kept, signed by %s", trail.GetLastPosition(), float64(trail.GetBytes())/(1<<20), trail.GetPublicKey()),
			a.print("Store: %s", trail.GetStore()), a.print("Settings: %s", trail.GetSettingsFile()), render.Table(a.stdout, rows))
	})
	if err == nil && failing {
		return exitStatus(exitFailure)
	}
	return err
}
