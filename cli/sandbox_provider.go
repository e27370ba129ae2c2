package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/cli/internal/render"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

type attachmentRecord struct {
	Sandbox     string `json:"sandbox"`
	Provider    string `json:"provider"`
	Attached    bool   `json:"attached"`
	ReceiptID   string `json:"receipt_id"`
	State       string `json:"state"`
	Message     string `json:"message,omitempty"`
	LeaseEndsAt string `json:"lease_ends_at,omitempty"`
	WaitOutcome string `json:"wait_outcome,omitempty"`
}

type waitFlags struct {
	wait    bool
	timeout time.Duration
	format  string
}

func (f *waitFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.wait, "wait", false, "return once the sandbox has applied the change")
	f.timeout = 30 * time.Second
	parsedFlag(cmd, &f.timeout, "timeout", "SECONDS", "how long to wait", func(text string) (time.Duration, error) {
		if timeout, err := parse.Seconds(text); err == nil && timeout >= time.Second && timeout <= time.Hour {
			return timeout, nil
		}
		return 0, errors.New("choose 1 to 3600 seconds")
	}).DefValue = "30"
	outputFlag(cmd, &f.format)
}

// attachmentCall makes one call about a provider in a sandbox.
type attachmentCall func(ctx context.Context, sandbox, provider string) (*gatewayv1.Attachment, error)

func (a *app) sandboxProviderCommand() *cobra.Command {
	var receipt string
	status := a.attachmentCommand("status", "Show whether the latest change is in force", func(ctx context.Context, sandbox, provider string) (*gatewayv1.Attachment, error) {
		return a.client.Providers.GetAttachment(ctx, &gatewayv1.GetAttachmentRequest{Sandbox: sandbox, Provider: provider, ReceiptId: receipt})
	})
	status.Flags().StringVar(&receipt, "receipt", "", "ask about the change that had this `ID`")
	return group("provider", "", "Give a sandbox the use of keys, or take it away", "  openshell sandbox provider attach work gh --wait",
		a.attachmentCommand("attach", "Attach a provider; new processes get its placeholders", func(ctx context.Context, sandbox, provider string) (*gatewayv1.Attachment, error) {
			return a.client.Providers.AttachProvider(ctx, &gatewayv1.AttachProviderRequest{Sandbox: sandbox, Provider: provider})
		}),
		a.attachmentCommand("detach", "Revoke a provider's keys and rule; this always waits", func(ctx context.Context, sandbox, provider string) (*gatewayv1.Attachment, error) {
			return a.client.Providers.DetachProvider(ctx, &gatewayv1.DetachProviderRequest{Sandbox: sandbox, Provider: provider})
		}),
		a.sandboxProviderListCommand(), status)
}

func (a *app) attachmentCommand(verb, short string, call attachmentCall) *cobra.Command {
	var f waitFlags
	cmd := &cobra.Command{
		Use: verb + " SANDBOX PROVIDER [flags]", Short: short, Example: "  openshell sandbox provider " + verb + " work gh",
		Args: exactly("the sandbox", "the provider"), ValidArgsFunction: a.completeSandboxes,
		RunE: func(cmd *cobra.Command, args []string) error {
			sandbox, err := a.connectTo(args)
			if err != nil {
				return err
			}
			attachment, err := call(cmd.Context(), sandbox, args[1])
			if err != nil {
				return err
			}
			f.wait = f.wait || verb == "detach"
			records, outcome := a.settle(cmd.Context(), f, attachment)
			return cmp.Or(a.output(f.format, records[0], func() error { return a.printAttachments(records) }), outcome)
		},
	}
	f.register(cmd)
	return cmd
}

// settle waits, if asked to, until each change is in force. The error says of each one that is not, why.
func (a *app) settle(ctx context.Context, f waitFlags, attachments ...*gatewayv1.Attachment) (records []attachmentRecord, outcome error) {
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	records = []attachmentRecord{}
	for _, attachment := range attachments {
		var waitErr error
		if f.wait && attachment.GetState() == gatewayv1.Attachment_STATE_PENDING {
			var settled *gatewayv1.Attachment
			settled, waitErr = a.client.Providers.GetAttachment(ctx, &gatewayv1.GetAttachmentRequest{
				Sandbox: attachment.GetSandbox(), Provider: attachment.GetProvider(), ReceiptId: attachment.GetReceiptId(), Wait: true,
			})
			attachment = cmp.Or(settled, attachment)
		}
		record := attachmentRecord{
			Sandbox: shortName(attachment.GetSandbox()), Provider: attachment.GetProvider(), Attached: attachment.GetAttached(),
			ReceiptID: attachment.GetReceiptId(), State: strings.ToLower(strings.TrimPrefix(attachment.GetState().String(), "STATE_")),
			Message: attachment.GetMessage(),
		}
		if end := attachment.GetLeaseEndTime(); end != nil {
			// Rounded up, so that it is true.
			record.LeaseEndsAt = end.AsTime().Add(time.Second).Format(time.RFC3339)
		}
		if f.wait {
			outcome = errors.Join(outcome, record.conclude(waitErr))
		}
		records = append(records, record)
	}
	return records, outcome
}

func (r *attachmentRecord) conclude(waitErr error) error {
	r.WaitOutcome = "failed"
	switch {
	case waitErr != nil:
		if errors.Is(waitErr, context.DeadlineExceeded) {
			r.WaitOutcome, waitErr = "timed_out", errors.New("timed out")
		}
		if r.LeaseEndsAt != "" {
			return fmt.Errorf("sandbox %s has not confirmed the detach (%w). It may use the keys until its lease ends at %s; `openshell sandbox stop %[1]s` ends that now",
				r.Sandbox, waitErr, r.LeaseEndsAt)
		}
		return fmt.Errorf("sandbox %s has not confirmed the change (%w); the change stands, see `openshell sandbox provider status %[1]s %[3]s`", r.Sandbox, waitErr, r.Provider)
	case r.State == "failed", r.State == "withheld", r.State == "superseded":
		return fmt.Errorf("provider %s is not usable in sandbox %s as this change has it: %s", r.Provider, r.Sandbox, r.Message)
	}
	r.WaitOutcome = "complete"
	return nil
}

func (a *app) printAttachments(records []attachmentRecord) error {
	if len(records) == 0 {
		return nil
	}
	rows := [][]string{{"SANDBOX", "PROVIDER", "STATE", "RECEIPT", "MESSAGE"}}
	for _, r := range records {
		rows = append(rows, []string{r.Sandbox, r.Provider, r.State, cmp.Or(r.ReceiptID, "-"), cmp.Or(r.Message, "-")})
	}
	return render.Table(a.stdout, rows)
}

func (a *app) sandboxProviderListCommand() *cobra.Command {
	var f providerListFlags
	cmd := &cobra.Command{
		Use: "list [SANDBOX] [flags]", Short: "List a sandbox's providers", Example: "  openshell sandbox provider list work",
		Args: atMost(1), ValidArgsFunction: a.completeSandboxes,
		RunE: func(cmd *cobra.Command, args []string) error {
			sandbox, err := a.connectTo(args)
			if err != nil {
				return err
			}
			listed, err := a.client.Providers.ListSandboxProviders(cmd.Context(), &gatewayv1.ListSandboxProvidersRequest{Sandbox: sandbox})
			if err != nil {
				return err
			}
			// They all come at once, so a page is cut here; its token is the last name on it.
			listed.Providers = slices.DeleteFunc(listed.Providers, func(p *gatewayv1.Provider) bool { return shortName(p.GetName()) <= f.page.token })
			if size := int(f.page.size); len(listed.Providers) > size {
				listed.Providers, listed.NextPageToken = listed.Providers[:size], shortName(listed.Providers[size-1].GetName())
			}
			return a.printProviders(f, listed)
		},
	}
	f.register(cmd)
	return cmd
}
