package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/internal/ocsf"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (a *app) auditExportCommand() *cobra.Command {
	filter := &auditv1.Filter{}
	request := &gatewayv1.ExportEventsRequest{Query: &auditv1.Query{Filter: filter}}
	cmd := &cobra.Command{
		Use: "export [SANDBOX] [flags]", Short: "Print events as OCSF, one object a line", Args: atMost(1), ValidArgsFunction: a.completeSandbox,
		Long: `Print all events, oldest first, or those of every sandbox that has had that name or id.
With --workspace, or for anyone but a platform admin, only one workspace's are printed.
An event must pass every flag. A flag that is repeated takes any of its values.`,
		Example: "  openshell audit export work --since 2h --class http --host api.example.com\n  openshell audit export --class config --actor alice",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if slices.Contains(filter.GetActors(), "") {
				return usageError{errors.New("--actor is empty; give a person's name or a program's full path")}
			}
			if filter.GetSince() != nil && filter.GetUntil() != nil && !filter.GetSince().AsTime().Before(filter.GetUntil().AsTime()) {
				return usageError{errors.New("--since is not before --until, so no event can match; swap them")}
			}
			if err = a.connect(); err == nil && len(args) > 0 {
				request.Sandbox, err = a.resourceName(args[0])
			}
			if err != nil {
				return err
			}
			if len(args) == 0 && (cmd.Flags().Changed("workspace") || a.workspace != defaultWorkspace || a.isOnlyAMember(cmd.Context())) {
				request.Workspace = a.parent()
			}
			return a.exportEvents(cmd.Context(), request)
		},
	}
	parsedFlag(cmd, &filter.Since, "since", "AGE|TIME", "only events from then on, such as 2h, 2026-01-31 or 2026-01-31T09:00:00Z", parseMoment)
	parsedFlag(cmd, &filter.Until, "until", "AGE|TIME", "only events before then", parseMoment)
	listFlag(cmd, &filter.Classes, "class", "CLASS", "only "+strings.Join(classNames(), ", ")+", or a class_uid", parseClass)
	listFlag(cmd, &filter.Verdicts, "verdict", "allowed|denied|audited", "only that verdict", func(text string) (auditv1.Verdict, error) {
		if verdict := auditv1.Verdict_value["VERDICT_"+strings.ToUpper(text)]; verdict != 0 {
			return auditv1.Verdict(verdict), nil
		}
		return 0, errors.New("choose one of allowed, denied, audited")
	})
	listFlag(cmd, &filter.Hosts, "host", "HOST", "only traffic to exactly that name or address", func(text string) (string, error) {
		if host, err := policy.NormalizeHost(text); err == nil && !strings.Contains(text, "*") {
			return host, nil
		}
		return "", errors.New("give one name or address, with no scheme, port or wildcard")
	})
	flags := cmd.Flags()
	flags.StringArrayVar(&filter.Actors, "actor", nil, "only what a person did, created or allowed, or what a program did: `NAME|PATH` (repeatable)")
	flags.StringVar(&request.Query.Cursor, "cursor", "", "start after the event that had this `CURSOR` in unmapped.cursor")
	flags.BoolVar(&request.Query.Follow, "tail", false, "keep printing events as they happen")
	return cmd
}

// isOnlyAMember leaves a failure to the call that follows.
func (a *app) isOnlyAMember(ctx context.Context) bool {
	who, err := a.client.Gateway.GetIdentity(ctx, &gatewayv1.GetIdentityRequest{})
	return err == nil && !who.GetPlatformAdmin()
}

func listFlag[T any](cmd *cobra.Command, target *[]T, name, kind, usage string, parse func(string) (T, error)) {
	parsedFlag(cmd, target, name, kind, usage+" (repeatable)", func(list string) ([]T, error) {
		values := *target
		for text := range strings.SplitSeq(list, ",") {
			value, err := parse(strings.TrimSpace(text))
			if err != nil {
				return nil, err
			}
			values = append(values, value)
		}
		return values, nil
	})
}

func parseMoment(text string) (*timestamppb.Timestamp, error) {
	if age, err := parse.Age(text); err == nil {
		return timestamppb.New(time.Now().Add(-age)), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if moment, err := time.Parse(layout, text); err == nil {
			return timestamppb.New(moment), nil
		}
	}
	return nil, errors.New("give an age such as 30s, 5m, 2h or 1d, a day in UTC such as 2026-01-31, or a time such as 2026-01-31T09:00:00Z")
}

func classNames() (names []string) {
	for class := range maps.Values(ocsf.Classes) {
		names = append(names, class.Short)
	}
	return slices.Sorted(slices.Values(names))
}

func parseClass(text string) (uint32, error) {
	text = cmp.Or(map[string]string{"network": "net", "process": "proc", "authentication": "auth"}[strings.ToLower(text)], text)
	for uid, class := range ocsf.Classes {
		if strings.EqualFold(text, class.Short) || strings.EqualFold(text, class.Name) || text == strconv.Itoa(int(uid)) {
			return uid, nil
		}
	}
	return 0, fmt.Errorf("choose one of %s", strings.Join(classNames(), ", "))
}

func (a *app) exportEvents(ctx context.Context, request *gatewayv1.ExportEventsRequest) error {
	out, count := bufio.NewWriter(a.stdout), 0
	err := a.streamEvents(ctx, request.GetQuery(), func() (eventStream, error) { return a.client.Trail.ExportEvents(ctx, request) }, func(events []*auditv1.Event) error {
		for _, event := range events {
			if event.GetRecord() == nil {
				a.warn(event.GetMessage())
				continue
			}
			count++
			fmt.Fprintf(out, "%s\n", ocsf.Marshal(event))
		}
		return out.Flush()
	})
	if err == nil && count == 0 {
		a.say("No event matches.")
	}
	return err
}
