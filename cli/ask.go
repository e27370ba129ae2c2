package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/internal/proposal"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// defaultAskTimeout is less than pip's tries take together, so that it ends on the denial and not on a timeout of its own.
const defaultAskTimeout = time.Minute

type askFlags struct {
	on      bool
	timeout time.Duration
}

func (f *askFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.on, "ask", false, "have traffic that no rule covers wait for your answer, rather than fail")
	parsedFlag(cmd, &f.timeout, "ask-timeout", "TIME", "how long it waits, up to 1h; implies --ask", func(text string) (time.Duration, error) {
		length, err := parse.Age(text)
		if err == nil && (length == 0 || length > proposal.LongestWait) {
			err = errors.New("give between 1s and 1h")
		}
		return length, err
	}).DefValue = "1m"
}

// wait returns nil if nothing is to wait.
func (f *askFlags) wait(cmd *cobra.Command) (*durationpb.Duration, error) {
	switch {
	case f.timeout != 0 && !f.on && cmd.Flags().Changed("ask"):
		return nil, usagef("--ask-timeout and --ask=false exclude each other; keep one")
	case f.timeout != 0:
		return durationpb.New(f.timeout), nil
	case f.on:
		return durationpb.New(defaultAskTimeout), nil
	}
	return nil, nil
}

// sayWhoAnswers is for a sandbox whose questions do not come to this terminal.
func (a *app) sayWhoAnswers(sandbox *gatewayv1.Sandbox) {
	if timeout := sandbox.GetSpec().GetAskTimeout(); timeout != nil {
		a.say("Traffic that no rule covers waits up to %v. Answer in `openshell term`, or see `openshell rule get %s`.", timeout.AsDuration(), shortName(sandbox.GetName()))
	}
}

// waitOf is empty unless traffic waits for the proposal.
func waitOf(p *gatewayv1.Proposal) string {
	if p.GetWaitEndTime() == nil {
		return ""
	}
	end := p.GetWaitEndTime().AsTime()
	return fmt.Sprintf("traffic is held for this until %s (%v more)", end.Local().Format(time.TimeOnly), max(time.Until(end), 0).Round(time.Second))
}
