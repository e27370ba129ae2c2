package cli

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/openshell/openshell/internal/client/gateways"
	"github.com/openshell/openshell/internal/client/patient"
	"github.com/openshell/openshell/internal/lazyregexp"
	openshell "github.com/openshell/openshell/sdk/go"
)

const (
	gatewayVariable   = gateways.NameVariable
	endpointVariable  = gateways.EndpointVariable
	authorityVariable = gateways.AuthorityVariable
	tokenVariable     = gateways.TokenVariable
)

// target is the gateway that a command is for.
type target struct {
	gateways.Target
	// endpoint is set for the local gateway too.
	endpoint string
	// calls sees every call of the command.
	calls patient.Waiter
}

func (t *target) local() bool { return t.Name == gateways.Local }

func (t *target) String() string { return cmp.Or(t.Name, t.endpoint) }

// folder names the place for what is remembered of it.
func (t *target) folder() string {
	return cmp.Or(t.Name, fmt.Sprintf("_%.8x", sha256.Sum256([]byte(t.endpoint))))
}

func (a *app) registry() (gateways.Registry, error) {
	if a.gateways.User != "" {
		return a.gateways, nil
	}
	var err error
	a.gateways, err = gateways.Find()
	if dir, set := os.LookupEnv(gateways.SystemDirVariable); set && dir != a.gateways.System {
		a.warn(gateways.SystemDirVariable + " is not an absolute path, and is ignored")
	}
	return a.gateways, err
}

func (a *app) wish() gateways.Wish {
	return gateways.Wish{Name: a.gatewayFlag, Endpoint: a.endpointFlag}
}

// choice returns the name or the endpoint of the gateway that is meant. Flags win over variables, and those over the selection.
func (a *app) choice() (name, endpoint string, err error) { return a.wish().Choice() }

// aim settles the target, once: a selection that changes meanwhile moves no command that is under way.
func (a *app) aim() (*target, error) {
	if a.target != nil {
		return a.target, nil
	}
	if !workspaceName.MatchString(a.workspace) {
		return nil, usagef("--workspace (or OPENSHELL_WORKSPACE) needs a name of lower-case letters, digits and inner hyphens, not %q", a.workspace)
	}
	if err := refuseVariables(); err != nil {
		return nil, err
	}
	_, _ = a.registry() // for what is remembered; Target fails if it needs the folders too
	found, err := a.wish().Target()
	t := &target{Target: found, endpoint: found.Endpoint}
	switch {
	case errors.Is(err, gateways.ErrStrayToken):
		err = usagef("%w, or give `--gateway local`", err)
	case err != nil:
	case t.local():
		local, _ := a.localGateway() // it needs the same folders
		t.endpoint = local.Address()
	case t.Registration == nil:
		err = checkEndpoint(t.endpoint)
	}
	if err != nil {
		return nil, err
	}
	t.calls.Notice = func(error) {
		a.say("openshell: the workspace is over its calls per second; waiting for a turn, for up to %v (`openshell workspace quota get` shows the limit)", patient.Limit)
	}
	a.target = t
	return t, nil
}

func checkEndpoint(endpoint string) error {
	switch scheme, _, _ := strings.Cut(endpoint, "://"); scheme {
	case "http":
		return &refusal{"a plaintext http:// gateway", "a gateway on a TCP port always has TLS, so use https://"}
	case "ssh":
		return &refusal{"an ssh:// gateway", noTunnels}
	case "unix":
		return usagef("a shared gateway's address is https://HOST:PORT; for the local one, give `--gateway local`")
	}
	client, err := openshell.New(endpoint)
	if err != nil {
		return usageError{err}
	}
	return client.Close()
}

// trust says who signs a shared gateway's certificate.
func (t *target) trust() openshell.Option { return openshell.WithAuthority(t.AuthorityFile()) }

func (t *target) patience() openshell.Option {
	return openshell.WithInterceptors(t.calls.Invoke, t.calls.NewStream)
}

// open returns a client of a shared gateway.
func (t *target) open() (*openshell.Client, error) {
	shown, err := t.Credential()
	if err != nil {
		return nil, err
	}
	return openshell.New(t.Endpoint, t.trust(), t.patience(), openshell.WithCertificate(shown.CertificateFile, shown.KeyFile), openshell.WithTokenSource(shown.Token))
}

// handDown returns the flags and variables with which a command that outlives this one finds the same gateway from any folder.
func (t *target) handDown() (flags, env []string) {
	flags = []string{"--gateway", t.Name}
	if t.Name == "" {
		flags = []string{"--gateway-endpoint", t.endpoint}
	}
	if t.local() {
		return flags, nil
	}
	env = []string{
		tokenVariable + "=" + t.Token, gateways.SecretVariable + "=" + os.Getenv(gateways.SecretVariable),
		gateways.SystemDirVariable + "=" + cmp.Or(os.Getenv(gateways.SystemDirVariable), gateways.SystemDir),
	}
	for variable, file := range map[string]string{authorityVariable: t.Authority, gateways.SecretFileVariable: os.Getenv(gateways.SecretFileVariable)} {
		if full, err := filepath.Abs(file); file != "" && err == nil {
			env = append(env, variable+"="+full)
		}
	}
	return flags, env
}

// onlyHere refuses something that needs the gateway to be on this machine.
func (a *app) onlyHere(what, instead string) error {
	t, err := a.aim()
	if err != nil || t.local() {
		return err
	}
	return usagef("%s needs the local gateway, but %s is chosen; %s, or give `--gateway local`", what, t, instead)
}

// noteLocal is for a command that is about this machine whichever gateway is selected. A flag that names another is a mistake.
func (a *app) noteLocal(command string) error {
	name, _, err := a.choice()
	switch {
	case err != nil || name == gateways.Local:
	case a.endpointFlag != "" || a.gatewayFlag != "":
		return usagef("`%s` is only about this machine and its local gateway; leave out --gateway and --gateway-endpoint", command)
	default:
		a.warn(fmt.Sprintf("`%s` is about this machine and its local gateway, but other commands use %s", command, cmp.Or(name, endpointVariable)))
	}
	return nil //nolint:nilerr // a broken selection must not stop a command that does not use it
}

// withRemedy adds what only this side knows about a failed call of a shared gateway.
func (t *target) withRemedy(err error) error {
	failed, ok := errors.AsType[*openshell.Error](err)
	if !ok || t == nil || t.local() {
		return err
	}
	byCertificate := t.Token == "" && t.Registration != nil && t.Registration.Auth == gateways.ByCertificate
	switch said := failed.Message; {
	case strings.HasPrefix(said, "cannot reach the gateway: tls:") && strings.Contains(said, "unknown authority"):
		return fmt.Errorf("%w; give its authority's certificate with `openshell gateway add --ca`, or in %s", err, authorityVariable)
	case byCertificate && errors.Is(err, openshell.ErrUnauthenticated) && strings.Contains(said, "`openshell gateway login`"):
		// The gateway cannot know that this registration has nowhere to log in.
		return errors.New(strings.Replace(err.Error(), said, "gateway "+t.Name+" does not take your client certificate as a login; "+waysIn(t.Registration), 1))
	case errors.Is(err, openshell.ErrUnavailable) && failed.Unwrap() == nil && !t.calls.Answered() && hungUp.MatchString(said):
		return fmt.Errorf("%w. %s hung up before any answer: check that it is the gateway's port for users (`listen`, usually 17670), "+
			"and not one that lets in only services, such as `peer_listen` (usually 17671)", err, t.endpoint)
	}
	return err
}

// hungUp has the forms that a refused certificate takes. Under TLS 1.3 it comes after the handshake, and races with the first call.
var hungUp = lazyregexp.New(`was lost$|remote error: tls: |broken pipe|connection reset|EOF$`)

// waysIn is for someone whose certificate is no login.
func waysIn(g *gateways.Registration) string {
	again := "openshell gateway add " + g.Endpoint + " --name " + g.Name + " --oidc-issuer URL"
	if g.File(gateways.AuthorityFile) != "" {
		again += " --ca FILE"
	}
	return "for single sign-on, add it again with `" + again + "` and then log in, or have its operator set enable_mtls_auth"
}
