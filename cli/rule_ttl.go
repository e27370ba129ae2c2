package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/cli/internal/parse"
)

// approvalLife is the --ttl of an approval. The zero value leaves it to the settings.
type approvalLife struct {
	ttl       *durationpb.Duration
	permanent bool
}

func approvalLifeFlag(cmd *cobra.Command, target *approvalLife) {
	usage := "end the approval after this `TIME`, such as 30m, or never (default: the setting approval_default_ttl)"
	parsedFlag(cmd, target, "ttl", "TIME", usage, parseApprovalLife)
}

func parseApprovalLife(text string) (approvalLife, error) {
	if text == "never" {
		return approvalLife{permanent: true}, nil
	}
	length, err := parse.Age(text)
	if err != nil || length == 0 || length > 365*24*time.Hour {
		return approvalLife{}, errors.New("write a whole number and s, m, h or d, from 1s to 365d, such as 30m; or never, for an approval that lasts")
	}
	return approvalLife{ttl: durationpb.New(length)}, nil
}

// reportEnd says when an approval expires. A gateway from before --ttl ignores it, which must not pass for success.
func (a *app) reportEnd(asked approvalLife, end *timestamppb.Timestamp) error {
	switch {
	case end != nil:
		a.say("· Expires at %s, in %s", localTime(end.AsTime()), max(time.Until(end.AsTime()), 0).Round(time.Second))
	case asked.ttl != nil:
		return errors.New("the gateway is too old for --ttl, so the approval lasts; withdraw it with `openshell rule reject`, and upgrade the gateway")
	}
	return nil
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime + " MST") }
