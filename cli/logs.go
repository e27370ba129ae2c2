package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/internal/eventtext"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

var logSources = map[string][]auditv1.Source{
	"gateway": {auditv1.Source_SOURCE_GATEWAY},
	"sandbox": {auditv1.Source_SOURCE_SANDBOX},
	"all":     {auditv1.Source_SOURCE_GATEWAY, auditv1.Source_SOURCE_SANDBOX},
}

func (a *app) logsCommand() *cobra.Command {
	var level, format string
	query := &auditv1.Query{Filter: new(auditv1.Filter)}
	cmd := &cobra.Command{
		Use:               "logs [SANDBOX] [flags]",
		Aliases:           []string{"lg"},
		Short:             "Show what a sandbox was allowed and denied",
		Long:              "Show a sandbox's events, also after it was deleted. Its programs' own output is not among them.",
		Example:           "  openshell logs work --since 5m --source sandbox\n  openshell logs work --tail -o json",
		Args:              atMost(1),
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := a.connectTo(args)
			if err != nil {
				return err
			}
			query.Filter.Level = auditv1.Level(auditv1.Level_value["LEVEL_"+strings.ToUpper(level)])
			out := bufio.NewWriter(a.stdout)
			return a.readEvents(cmd.Context(), &gatewayv1.ReadSandboxEventsRequest{Name: name, Query: query}, func(events []*auditv1.Event) error {
				for _, event := range events {
					if err := printEvent(out, event, format); err != nil {
						return err
					}
				}
				return out.Flush()
			})
		},
	}
	flags := cmd.Flags()
	flags.Uint32VarP(&query.Last, "lines", "n", 200, "show the last `N` events; 0 shows all")
	flags.BoolVar(&query.Follow, "tail", false, "keep printing events as they happen")
	flags.StringVar(&query.Cursor, "cursor", "", "start after the event that had this `CURSOR` in -o json")
	parsedFlag(cmd, &query.Filter.Since, "since", "AGE|TIME", "show only events from then on, such as 5m, 1d or 2026-01-31", parseMoment)
	parsedFlag(cmd, &query.Filter.Sources, "source", "gateway|sandbox|all", "show only this source (repeatable)", func(text string) ([]auditv1.Source, error) {
		if logSources[text] == nil {
			return nil, errors.New("choose one of gateway, sandbox, all")
		}
		return append(query.Filter.Sources, logSources[text]...), nil
	})
	choiceFlag(cmd, flags, &level, "level", "", "least serious level to show; all events count as info, denials and findings too", "", "error", "warn", "info", "debug", "trace")
	choiceFlag(cmd, flags, &format, "output", "o", "output format; json gives one object per line", asTable, asJSON)
	return cmd
}

func printEvent(w io.Writer, event *auditv1.Event, format string) error {
	entry := eventtext.Render(event)
	if format != asJSON {
		_, err := fmt.Fprintln(w, entry)
		return err
	}
	typed, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(event)
	if err != nil {
		return err
	}
	return render.JSONLine(w, struct {
		eventtext.Entry
		Cursor string          `json:"cursor,omitempty"`
		Event  json.RawMessage `json:"event"`
	}{entry, event.GetRecord().GetCursor(), typed})
}
