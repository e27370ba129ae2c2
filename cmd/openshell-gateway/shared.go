package main

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/openshell/openshell/internal/quantity"

	"github.com/openshell/openshell/internal/allinone"
	"github.com/openshell/openshell/internal/config"
	"github.com/openshell/openshell/internal/directory"
	"github.com/openshell/openshell/internal/enginesock"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/policy"
)

// sharedArguments are those of a gateway for other people.
type sharedArguments struct {
	allinone.Shared
	clientAuthority string
	// certificateLogin counts only if it was given.
	certificateLogin bool
}

func (s *sharedArguments) options() []config.Option {
	users, oidc, tenants := &s.Users, &s.Users.OIDC, &s.Tenants
	return []config.Option{
		{Name: "listen", Usage: "HOST:PORT on which to serve other people, in place of this user's socket; the usual port is 17670", Parse: config.HostPort(&s.Listen)},
		{Name: "tls-cert", Kind: config.Path, Usage: "PEM file with the certificate to show there; also the default of --service-cert", Parse: config.Into(&s.Certificate)},
		{Name: "tls-key", Kind: config.Path, Usage: "PEM file with the key of --tls-cert", Parse: config.Into(&s.Key)},
		{Name: "tls-client-ca", Kind: config.Path, Usage: "PEM file with the authority that signs users' certificates", Parse: config.Into(&s.clientAuthority)},
		{Name: "enable-mtls-auth", Kind: config.Switch, Usage: "let users in by certificate (default: if there is a --tls-client-ca and no --oidc-issuer)",
			Parse: func(value string) error { return config.Bool(&s.certificateLogin)(cmp.Or(value, "false")) }},
		{Name: "oidc-issuer", Usage: "the https:// URL of a single sign-on provider", Parse: config.Into(&oidc.Issuer)},
		{Name: "oidc-audience", Default: "openshell-cli", Usage: "the audience that a token must have", Parse: config.Into(&oidc.Audience)},
		{Name: "oidc-roles-claim", Default: "realm_access.roles", Usage: "the dotted path of a token's roles", Parse: config.Into(&oidc.RolesClaim)},
		{Name: "oidc-scopes-claim", Usage: "the dotted path of a token's scopes; without it they are not checked", Parse: config.Into(&oidc.ScopesClaim)},
		{Name: "oidc-admin-role", Default: mtls.AdminRole, Usage: "the role, or a certificate's OU, of a platform admin", Parse: config.Into(&users.AdminRole)},
		{Name: "oidc-user-role", Default: mtls.UserRole, Usage: "the role, or OU, that lets a person in; if both are empty, everyone is a platform admin", Parse: config.Into(&users.UserRole)},
		{Name: "oidc-jwks-ttl", Default: "3600", Usage: "how long the provider's keys are kept, in seconds or as a duration", Parse: seconds(&oidc.KeysTTL)},
		{Name: "oidc-ca", Kind: config.Path, Usage: "PEM file with the authority that signs the provider's certificate (default: the system's)", Parse: config.Into(&oidc.Authority)},
		{Name: "supervisor-address", Kind: config.List, Usage: "where supervisors find the gateway: HOST:PORT, or several separated by commas (default: --listen)", Parse: hostPorts(&s.SupervisorAddress)},
		{Name: "supervisor-ca", Kind: config.Path, Parse: config.Into(&s.SupervisorAuthority),
			Usage: "PEM file with the authority that supervisors trust there (default: --service-ca or --tls-client-ca if that signs --tls-cert, or else the system's)"},
		{Name: "peer-listen", Usage: "HOST:PORT for the other replicas, which makes this gateway one; the usual port is 17671", Parse: config.HostPort(&s.PeerListen)},
		{Name: "peer-address", Usage: "the HOST:PORT at which they find it (default: --peer-listen, with this machine's name if that has no host)", Parse: hostPorts(&s.PeerAddress)},
		{Name: "peer-lease", Default: "10s", Usage: "how long a replica may be silent before the others take over", Parse: config.Duration(time.Second, &s.PeerLease)},
		{Name: "preview-domain", Parse: previewDomain(&s.PreviewDomain),
			Usage: "DOMAIN or DOMAIN:PORT under which sandboxes' services get their URLs; use one that shares no cookies with anything else"},
		{Name: "preview-listen", Usage: "HOST:PORT on which to serve them; the usual port is 17672", Parse: config.HostPort(&s.PreviewListen)},
		{Name: "preview-cert", Kind: config.Path, Usage: "PEM file with a certificate for *.DOMAIN", Parse: config.Into(&s.PreviewCertificate)},
		{Name: "preview-key", Kind: config.Path, Usage: "PEM file with the key of --preview-cert", Parse: config.Into(&s.PreviewKey)},
		{Name: "internal-cidrs", Kind: config.List, Usage: "the only internal ranges that tenants may reach, separated by commas", Parse: ranges(&tenants.InternalCIDRs)},
		{Name: "closed-cidrs", Kind: config.List, Usage: "public ranges that count as internal, such as a cluster's own, separated by commas", Parse: ranges(&tenants.ClosedCIDRs)},
		{Name: "operator-images", Kind: config.List, Parse: words(&tenants.OperatorImages),
			Usage: "repositories, or prefixes that end in /, that every tenant may run though they need the operator's login or network, separated by commas"},
		{Name: "allow-driver-config", Kind: config.Switch, Default: "false", Parse: config.Bool(&tenants.AllowDriverConfig),
			Usage: "let workspaces' admins give settings to a driver, such as a pod's runtime class or nodes"},
		{Name: "quota-sandboxes", Default: "0", Usage: "sandboxes of a workspace that has no quota of its own; 0 means no limit", Parse: config.Number(0, math.MaxInt32, &tenants.Sandboxes)},
		{Name: "quota-cpu", Default: "0", Usage: "its cores, such as 16 or 500m", Parse: quota(quantity.CPUQuota, &tenants.CPUMillis)},
		{Name: "quota-memory", Default: "0", Usage: "its memory, such as 64Gi", Parse: quota(quantity.MemoryQuota, &tenants.MemoryBytes)},
		{Name: "quota-rate", Default: "0", Usage: "its calls a second", Parse: config.Number(0, math.MaxInt32, &tenants.CallsPerSecond)},
	}
}

// share settles what follows from --listen, or refuses the options that need it.
func (a *arguments) share() error {
	s := &a.shared
	for _, o := range s.options() {
		needs, _, _ := strings.Cut(o.Name, "-")
		switch {
		case !a.settings.Given(o.Name):
			continue
		case s.Listen == "":
			needs = "listen"
		case needs == "peer" && s.PeerListen == "":
			needs = "peer-listen"
		case needs == "preview" && s.PreviewDomain == "":
			needs = "preview-domain"
		case needs == "oidc" && s.Users.OIDC.Issuer == "" && !strings.HasSuffix(o.Name, "-role"):
			needs = "oidc-issuer"
		default:
			continue
		}
		return fmt.Errorf("%s would have no effect; give --%s too, or drop it", a.settings.Origin(o.Name), needs)
	}
	if s.Listen == "" {
		return nil
	}
	if !a.settings.Given("enable-mtls-auth") {
		s.certificateLogin = s.clientAuthority != "" && s.Users.OIDC.Issuer == ""
	}
	if s.certificateLogin {
		s.Users.ClientAuthority = s.clientAuthority
	}
	a.Shared, s.PeerTLS = &s.Shared, a.identity
	s.Listening = func(address string) { fmt.Println("OPENSHELL_GATEWAY_ENDPOINT=https://" + address) }
	switch {
	case s.Certificate == "" || s.Key == "":
		return errors.New("a gateway on a port never serves without TLS and authentication; give --tls-cert and --tls-key, which `openshell certs init` can make")
	case s.certificateLogin && s.clientAuthority == "":
		return errors.New("--enable-mtls-auth needs --tls-client-ca, the authority that signs users' certificates")
	case a.Options.IdleTimeout != 0:
		return fmt.Errorf("%s is for one user's gateway; drop it, or --listen", a.settings.Origin("idle-timeout"))
	case s.PeerListen != "" && !s.PeerTLS.Complete():
		return errors.New("replicas need mutual TLS; give --service-ca and, unless --tls-cert is the gateway's identity, --service-cert and --service-key")
	case s.PeerListen == s.Listen && !strings.HasSuffix(s.Listen, ":0"):
		return fmt.Errorf("%s is the address of --listen; replicas need a port of their own, such as 17671", a.settings.Origin("peer-listen"))
	case strings.Contains(s.PeerAddress, ","):
		return fmt.Errorf("%s takes one address, this replica's; it finds the others in the database", a.settings.Origin("peer-address"))
	}
	return cmp.Or(a.chooseDrivers(), s.CheckLogin(), s.checkPreviews(), a.checkClusterIsClosed(), a.trustForSupervisors())
}

func (a *arguments) chooseDrivers() error {
	if len(a.Drivers) == 0 && !a.shared.LocalDriver {
		a.Drivers = []allinone.Driver{{Name: enginesock.Docker}}
	}
	if !a.settings.Given("default-driver") {
		first, _, _ := strings.Cut(strings.Trim(a.settings.Getenv("OPENSHELL_DRIVERS"), ", "), ",")
		first, _, _ = strings.Cut(first, "=")
		a.DefaultDriver = cmp.Or(strings.TrimSpace(first), enginesock.Docker)
	}
	offered := slices.ContainsFunc(a.Drivers, func(d allinone.Driver) bool { return d.Name == a.DefaultDriver })
	if !offered && (a.DefaultDriver != localDriver || !a.shared.LocalDriver) {
		return fmt.Errorf("%s: a gateway with --listen offers only the drivers of --drivers; add %s there", a.settings.Origin("default-driver"), a.DefaultDriver)
	}
	return nil
}

// checkClusterIsClosed notices, in a pod, a cluster whose services have public addresses. Any tenant could reach them.
func (a *arguments) checkClusterIsClosed() error {
	api, err := netip.ParseAddr(os.Getenv("KUBERNETES_SERVICE_HOST"))
	listed := slices.ContainsFunc(slices.Concat(a.shared.Tenants.ClosedCIDRs, a.shared.Tenants.InternalCIDRs), func(p netip.Prefix) bool { return p.Contains(api) })
	if err == nil && !listed && policy.Classify(api) == policy.Public {
		return fmt.Errorf("this cluster's services have public addresses, such as %s, so tenants could reach them; list the ranges of its services and pods in --closed-cidrs", api)
	}
	return nil
}

// trustForSupervisors finds now what would otherwise show only when a sandbox fails to start.
func (a *arguments) trustForSupervisors() error {
	s := &a.shared
	_, chain, err := mtls.Public(s.Certificate, s.Key, false)
	if err != nil {
		return err
	}
	if s.SupervisorAddress == "" && allinone.HostOf(s.Listen, "") == "" && slices.ContainsFunc(a.Drivers, allinone.Driver.OnTCP) {
		return errors.New("supervisors may run on another machine, and --listen names no host; give --supervisor-address, the HOST:PORT at which they find the gateway")
	}
	var signer *x509.CertPool
	for _, path := range []string{s.SupervisorAuthority, a.identity.Authority, s.clientAuthority} {
		if path == "" {
			continue
		}
		authority, err := mtls.LoadAuthority(path)
		if err != nil {
			return err
		}
		if signer == nil && (path == s.SupervisorAuthority || mtls.Verify(chain, authority, "") == nil) {
			signer, s.SupervisorAuthority = authority, path
		}
	}
	addresses, _ := directory.ParseAddresses(s.SupervisorAddress) // they have been checked
	if len(addresses) == 0 {
		addresses = []directory.Address{{Host: allinone.HostOf(s.Listen, "localhost")}}
	}
	// With both given, they may describe a proxy that has a certificate of its own.
	if a.settings.Given("supervisor-address") && a.settings.Given("supervisor-ca") {
		return nil
	}
	for _, address := range addresses {
		if err := mtls.Verify(chain, signer, address.Host); err != nil {
			return fmt.Errorf("supervisors would refuse %s at %s (%w); renew it, or give --supervisor-address and --supervisor-ca", s.Certificate, address.Host, err)
		}
	}
	return nil
}

func words(result *[]string) func(string) error {
	return func(value string) error {
		*result = strings.Fields(strings.ReplaceAll(value, ",", " "))
		return nil
	}
}

func hostPorts(result *string) func(string) error {
	return func(value string) error {
		if err := serviceAddresses(result)(value); err != nil || strings.Contains(value, "unix:") {
			return fmt.Errorf("%.80q is not an address; write HOST:PORT", value)
		}
		return nil
	}
}

func seconds(result *time.Duration) func(string) error {
	return func(value string) error {
		if _, err := strconv.Atoi(value); err == nil {
			value += "s"
		}
		return config.Duration(time.Second, result)(value)
	}
}

// quota takes 0 for no limit.
func quota(parse func(string) (int64, error), result *int64) func(string) error {
	return func(value string) (err error) {
		if value != "0" {
			*result, err = parse(value)
		}
		return err
	}
}
