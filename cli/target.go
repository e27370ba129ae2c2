package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/gateways"
	"github.com/openshell/openshell/cli/internal/patient"
	"github.com/openshell/openshell/internal/home"
	openshell "github.com/openshell/openshell/sdk/go"
)

const (
	gatewayVariable    = "OPENSHELL_GATEWAY"
	endpointVariable   = "OPENSHELL_GATEWAY_ENDPOINT"
	authorityVariable  = "OPENSHELL_GATEWAY_CA"
	tokenVariable      = "OPENSHELL_TOKEN"
	secretVariable     = "OPENSHELL_OIDC_CLIENT_SECRET"
	secretFileVariable = "OPENSHELL_OIDC_CLIENT_SECRET_FILE"
	systemDirVariable  = "OPENSHELL_SYSTEM_GATEWAY_DIR"

	systemDir         = "/etc/openshell"
	maxCredentialFile = 1 << 20
)

// target is the gateway that a command is for.
type target struct {
	// name is empty for an endpoint that is not registered.
	name, endpoint string
	registration   *gateways.Registration
	// These are from the environment, and win over the registration's.
	token, authority string
	// calls sees every call of the command.
	calls patient.Waiter
}

func (t *target) local() bool { return t.name == gateways.Local }

func (t *target) String() string { return cmp.Or(t.name, t.endpoint) }

// folder names the place for what is remembered of it.
func (t *target) folder() string {
	return cmp.Or(t.name, fmt.Sprintf("_%.8x", sha256.Sum256([]byte(t.endpoint))))
}

func (a *app) registry() (gateways.Registry, error) {
	if a.gateways.User != "" {
		return a.gateways, nil
	}
	dirs, err := home.Find()
	a.gateways = gateways.Registry{User: dirs.Config, System: systemDir}
	if dir, set := os.LookupEnv(systemDirVariable); filepath.IsAbs(dir) {
		a.gateways.System = dir
	} else if set {
		a.warn(systemDirVariable + " is not an absolute path, and is ignored")
	}
	return a.gateways, err
}

// choice returns the name or the endpoint of the gateway that is meant. Flags win over variables, and those over the selection.
func (a *app) choice() (name, endpoint string, err error) {
	switch {
	case a.endpointFlag != "":
		return "", a.endpointFlag, nil
	case a.gatewayFlag != "":
		return a.gatewayFlag, "", nil
	case os.Getenv(endpointVariable) != "":
		return "", os.Getenv(endpointVariable), nil
	case os.Getenv(gatewayVariable) != "":
		return os.Getenv(gatewayVariable), "", nil
	}
	registry, err := a.registry()
	if err == nil {
		name, err = registry.Selected()
	}
	return name, "", err
}

// aim settles the target, once: a selection that changes meanwhile moves no command that is under way.
func (a *app) aim() (*target, error) {
	if a.target != nil {
		return a.target, nil
	}
	if !workspaceName.MatchString(a.workspace) {
		return nil, usagef("--workspace (or OPENSHELL_WORKSPACE) needs a name of lower-case letters, digits and inner hyphens, not %q", a.workspace)
	}
	name, endpoint, err := a.choice()
	if err == nil {
		err = refuseVariables()
	}
	if err != nil {
		return nil, err
	}
	t := &target{name: name, endpoint: endpoint}
	// Beside an endpoint, these are meant for it, and for no gateway that a flag names instead.
	if name == "" || os.Getenv(endpointVariable) == "" {
		t.token, t.authority = strings.TrimSpace(os.Getenv(tokenVariable)), os.Getenv(authorityVariable)
	}
	registry, err := a.registry()
	switch {
	case t.local() && t.token != "" && a.gatewayFlag == "":
		err = usagef("%s is set, but no shared gateway is chosen; set %s too, or give `--gateway local`", tokenVariable, endpointVariable)
	case t.local():
		local, _ := a.localGateway() // it needs the same folders
		t.endpoint = local.Address()
	case name != "" && err == nil:
		t.registration, err = registry.Get(name)
	case name == "":
		if err == nil {
			t.registration = a.registrationAt(registry, endpoint)
		}
		err = checkEndpoint(endpoint) // it needs no home folder
	}
	if err != nil {
		return nil, err
	}
	if g := t.registration; g != nil {
		t.name, t.endpoint = g.Name, g.Endpoint
	}
	t.calls.Notice = func(error) {
		a.say("openshell: the workspace is over its calls per second; waiting for a turn, for up to %v (`openshell workspace quota get` shows the limit)", patient.Limit)
	}
	a.target = t
	return t, nil
}

// registrationAt lends an endpoint the credentials of its registration: the one that is named, or else the only one.
func (a *app) registrationAt(registry gateways.Registry, endpoint string) *gateways.Registration {
	all, _ := registry.List()
	all = slices.DeleteFunc(all, func(g *gateways.Registration) bool {
		return strings.TrimSuffix(g.Endpoint, "/") != strings.TrimSuffix(endpoint, "/") || a.gatewayFlag != "" && g.Name != a.gatewayFlag
	})
	if len(all) != 1 {
		return nil
	}
	return all[0]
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
func (t *target) trust() openshell.Option {
	if t.authority == "" && t.registration != nil {
		return openshell.WithAuthority(t.registration.File(gateways.AuthorityFile))
	}
	return openshell.WithAuthority(t.authority)
}

// open returns a client of a shared gateway. It shows one credential at most, so that it is clear who calls.
func (t *target) open() (*openshell.Client, error) {
	options := []openshell.Option{t.trust(), t.calls.Option()}
	switch g := t.registration; {
	case t.token != "":
		options = append(options, openshell.WithToken(t.token))
	case g != nil && g.Auth == gateways.ByCertificate:
		certificate, key := g.File(gateways.CertificateFile), g.File(gateways.KeyFile)
		if certificate == "" || key == "" {
			return nil, fmt.Errorf("gateway %s has lost its client certificate; add it again with --certs", g.Name)
		}
		options = append(options, openshell.WithCertificate(certificate, key))
	case g != nil && g.Auth == gateways.ByLogin:
		options = append(options, openshell.WithTokenSource(func(ctx context.Context) (string, error) {
			secret, err := clientSecret()
			if err != nil {
				return "", err
			}
			return g.Token(ctx, secret)
		}))
	}
	return openshell.New(t.endpoint, options...)
}

// handDown returns the flags and variables with which a command that outlives this one finds the same gateway from any folder.
func (t *target) handDown() (flags, env []string) {
	flags = []string{"--gateway", t.name}
	if t.name == "" {
		flags = []string{"--gateway-endpoint", t.endpoint}
	}
	if t.local() {
		return flags, nil
	}
	env = []string{tokenVariable + "=" + t.token, secretVariable + "=" + os.Getenv(secretVariable), systemDirVariable + "=" + cmp.Or(os.Getenv(systemDirVariable), systemDir)}
	for variable, file := range map[string]string{authorityVariable: t.authority, secretFileVariable: os.Getenv(secretFileVariable)} {
		if full, err := filepath.Abs(file); file != "" && err == nil {
			env = append(env, variable+"="+full)
		}
	}
	return flags, env
}

// clientSecret returns "" if none is given. No flag takes one, since others can read a command line.
func clientSecret() (string, error) {
	secret, path := os.Getenv(secretVariable), os.Getenv(secretFileVariable)
	if secret != "" || path == "" {
		return secret, nil
	}
	text, err := readSmall(path)
	if secret = strings.TrimSpace(string(text)); err == nil && secret == "" {
		err = errors.New("the file is empty")
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", secretFileVariable, err)
	}
	return secret, nil
}

func readSmall(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxCredentialFile+1))
	if len(text) > maxCredentialFile {
		return nil, fmt.Errorf("%s is over 1 MiB", path)
	}
	return text, err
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
	byCertificate := t.token == "" && t.registration != nil && t.registration.Auth == gateways.ByCertificate
	switch said := failed.Message; {
	case strings.HasPrefix(said, "cannot reach the gateway: tls:") && strings.Contains(said, "unknown authority"):
		return fmt.Errorf("%w; give its authority's certificate with `openshell gateway add --ca`, or in %s", err, authorityVariable)
	case byCertificate && errors.Is(err, openshell.ErrUnauthenticated) && strings.Contains(said, "`openshell gateway login`"):
		// The gateway cannot know that this registration has nowhere to log in.
		return errors.New(strings.Replace(err.Error(), said, "gateway "+t.name+" does not take your client certificate as a login; "+waysIn(t.registration), 1))
	case errors.Is(err, openshell.ErrUnavailable) && failed.Unwrap() == nil && !t.calls.Answered() && hungUp.MatchString(said):
		return fmt.Errorf("%w. %s hung up before any answer: check that it is the gateway's port for users (`listen`, usually 17670), "+
			"and not one that lets in only services, such as `peer_listen` (usually 17671)", err, t.endpoint)
	}
	return err
}

// hungUp has the forms that a refused certificate takes. Under TLS 1.3 it comes after the handshake, and races with the first call.
var hungUp = regexp.MustCompile(`was lost$|remote error: tls: |broken pipe|connection reset|EOF$`)

// waysIn is for someone whose certificate is no login.
func waysIn(g *gateways.Registration) string {
	again := "openshell gateway add " + g.Endpoint + " --name " + g.Name + " --oidc-issuer URL"
	if g.File(gateways.AuthorityFile) != "" {
		again += " --ca FILE"
	}
	return "for single sign-on, add it again with `" + again + "` and then log in, or have its operator set enable_mtls_auth"
}
