package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/cli/internal/recorded"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// notRecorded is what no conclusion from a trail can take into account.
const notRecorded = "queries, headers, bodies, the requests of uninspected connections, and the use of files"

func sinceFlag(cmd *cobra.Command, since **timestamppb.Timestamp, usage string) {
	parsedFlag(cmd, since, "since", "AGE|TIME", usage+", such as 2h, 7d or 2026-01-31", func(text string) (*timestamppb.Timestamp, error) {
		moment, err := parseMoment(text)
		if err == nil && moment.AsTime().After(time.Now()) {
			// No traffic would count, so every rule would seem unused and every change harmless.
			return nil, errors.New("that is in the future; give an earlier time, or an age such as 7d")
		}
		return moment, err
	})
}

// A trailRecord says how much a sandbox's recorded traffic can be relied on.
type trailRecord struct {
	Sandbox     string `json:"sandbox"`
	FromMS      int64  `json:"from_ms"`
	UntilMS     int64  `json:"until_ms"`
	Connections int    `json:"connections"`
	Requests    int    `json:"requests"`
	// Gaps are the known holes in it.
	Gaps []string `json:"gaps"`
}

// readTraffic returns all that the trail still has of a sandbox, from a moment that may be nil.
func (a *app) readTraffic(ctx context.Context, name string, since *timestamppb.Timestamp) (*recorded.Traffic, trailRecord, error) {
	traffic := new(recorded.Traffic)
	request := &gatewayv1.ReadSandboxEventsRequest{Name: name, Query: &auditv1.Query{Filter: &auditv1.Filter{Since: since}}}
	err := a.readEvents(ctx, request, func(events []*auditv1.Event) error {
		for _, event := range events {
			traffic.Add(event)
		}
		return nil
	})
	record := trailRecord{Sandbox: shortName(name), Gaps: append([]string{}, traffic.Gaps...)}
	if !traffic.From.IsZero() {
		record.FromMS, record.UntilMS = traffic.From.UnixMilli(), traffic.Until.UnixMilli()
	}
	if traffic.Overflow > 0 {
		record.Gaps = append(record.Gaps, fmt.Sprintf("%d events were left out, since there is too much distinct traffic to hold; choose a shorter period with --since", traffic.Overflow))
	}
	for _, flow := range traffic.Flows {
		record.Connections += tries(flow.Count)
		for _, r := range flow.Requests {
			record.Requests += tries(r.Count)
		}
	}
	return traffic, record, err
}

func tries(c recorded.Count) int { return c.Passed() + c.Denied }

func (r trailRecord) String() string {
	if r.FromMS == 0 {
		return "no events"
	}
	moment := func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339) }
	return fmt.Sprintf("%d connection(s) and %d request(s) from %s to %s", r.Connections, r.Requests, moment(r.FromMS), moment(r.UntilMS))
}

func provenanceOf(grants []*gatewayv1.Grant) map[policy.Grant]policy.Provenance {
	provenance := map[policy.Grant]policy.Provenance{}
	for _, g := range grants {
		from := policy.Provenance{Origin: policy.Origin(g.GetOrigin()), Author: g.GetAuthor()}
		if g.GetExpireTime() != nil {
			from.Expires = g.GetExpireTime().AsTime()
		}
		provenance[policy.Grant{Binary: g.GetBinary(), Host: g.GetHost(), Port: uint16(g.GetPort()), Request: g.GetRequest()}] = from
	}
	return provenance
}
