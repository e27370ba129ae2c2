package cli

import (
	"github.com/spf13/cobra"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (a *app) policyUpdateCommand() *cobra.Command {
	var f changeFlags
	request := new(gatewayv1.UpdatePolicyRequest)
	cmd := &cobra.Command{
		Use:   "update [SANDBOX] [flags]",
		Short: "Add and remove network rules, as one revision",
		Example: `  openshell policy update work --binary /usr/bin/curl --add-endpoint pkg.example.com:443:read-only:rest:enforce --wait
  openshell policy update work --remove-endpoint pkg.example.com:443 --dry-run`,
		Args:              atMost(1),
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(request.AddEndpoints)+len(request.AddAllow)+len(request.AddDeny)+len(request.RemoveEndpoints)+len(request.RemoveRules) == 0 {
				return usagef("nothing to change; give --add-endpoint, --add-allow, --add-deny, --remove-endpoint or --remove-rule")
			}
			if request.Scope, err = a.connectTo(args); err != nil {
				return err
			}
			change, err := a.client.Policies.UpdatePolicy(cmd.Context(), request)
			if err != nil {
				return err
			}
			if !request.GetValidateOnly() {
				return a.followChange(cmd.Context(), request.GetScope(), change, f)
			}
			a.warn(change.GetWarnings()...)
			return a.output(f.format, policyDocument(change.GetPolicy()), func() error { return a.printPolicy(change.GetPolicy()) })
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&request.AddEndpoints, "add-endpoint", nil, "allow an `ENDPOINT`: host:port[:access[:protocol[:enforcement[:options]]]] (repeatable)")
	flags.StringArrayVar(&request.Binaries, "binary", nil, "real `PATH` of a program that the change is for (repeatable)")
	flags.StringVar(&request.RuleName, "rule-name", "", "`KEY` of the rule to add or change")
	flags.StringArrayVar(&request.AddAllow, "add-allow", nil, "allow a `REQUEST`: host:port[,port...]:METHOD:path (repeatable)")
	flags.StringArrayVar(&request.AddDeny, "add-deny", nil, "deny a `REQUEST`, written the same way (repeatable)")
	flags.BoolVar(&request.AnyBinary, "any-binary", false, "change the rule without listing its programs")
	parsedFlag(cmd, &request.EndpointPath, "endpoint-path", "PATH", "pick among endpoints that share host and port", func(text string) (*string, error) {
		return &text, nil
	})
	flags.StringArrayVar(&request.RemoveEndpoints, "remove-endpoint", nil, "take `HOST:PORT` out of every rule (repeatable)")
	flags.StringArrayVar(&request.RemoveRules, "remove-rule", nil, "delete the rule with this `KEY` (repeatable)")
	flags.BoolVar(&request.ValidateOnly, "dry-run", false, "print the resulting policy and store nothing")
	f.register(cmd)
	exclusive(cmd, "dry-run", "wait")
	exclusive(cmd, "binary", "any-binary")
	return cmd
}
