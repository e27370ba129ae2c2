package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/openshell/openshell/internal/allinone"
	"github.com/openshell/openshell/internal/config"
	"github.com/openshell/openshell/internal/directory"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/proverpool"
	"github.com/openshell/openshell/policy"
)

const (
	noDescriptor = -1
	// minPollInterval keeps a slip of units from making supervisors spin.
	minPollInterval = 10 * time.Millisecond
)

type arguments struct {
	allinone.Config
	settings *config.Set
	shared   sharedArguments
	// identity is what the gateway shows to other services, unless one has files of its own.
	identity, driverTLS mtls.Files
	poll                bool
	readyFD             int
	version             bool
}

func (a *arguments) options() []config.Option {
	o := &a.Options
	return slices.Concat([]config.Option{
		{Name: "home", Kind: config.Path, Usage: "the folder for its state (default: the XDG folders)", Parse: config.Into(&a.Home)},
		config.Database(&a.DatabaseURL),
		{Name: "config-delivery-mode", Default: "push", Usage: "how supervisors learn of changes: push or poll", Parse: choice("push", "poll", &a.poll)},
		{Name: "poll-interval", Default: "10s", Usage: "how often supervisors ask in poll mode", Parse: config.Duration(minPollInterval, &o.PollInterval)},
		{Name: "policy-validation-failure-mode", Default: "fail_closed", Parse: choice("fail_closed", "retain_last_valid", &o.RetainLastValid),
			Usage: "what a sandbox does with a policy that it cannot load: fail_closed or retain_last_valid"},
		{Name: "public-cidrs", Kind: config.List, Usage: "internal ranges to treat as public, separated by commas", Parse: ranges(&o.PublicCIDRs)},
		{Name: "credential-lease", Default: "5m", Usage: "how long a sandbox that is cut off from the gateway keeps its keys", Parse: config.Duration(time.Second, &o.CredentialLease)},
		{Name: "token-life", Default: "1h", Usage: "how long a supervisor's session token lasts", Parse: config.Duration(time.Second, &o.TokenLife)},
		{Name: "proxy-resolves-names", Default: "false", Usage: "leave every address check to the proxy in HTTPS_PROXY: true or false", Parse: config.Bool(&a.ProxyResolvesNames)},
		{Name: "idle-timeout", Default: "0", Usage: "exit after this long with no call and no running sandbox; 0 means never", Parse: config.Duration(0, &o.IdleTimeout)},
		{Name: "credstore-address", Kind: config.List, Parse: serviceAddresses(&a.Secrets.Address),
			Usage: "credential stores to use in place of the built-in one, separated by commas: unix:PATH, or HOST:PORT for every address of HOST"},
		{Name: "audit-address", Kind: config.List, Usage: "the audit service and its standbys, to use in place of the built-in one, written as --credstore-address", Parse: serviceAddresses(&a.Audit.Address)},
		{Name: "prover-address", Kind: config.List, Usage: "provers to use in place of a child, written as --credstore-address", Parse: proverAddresses(&a.Provers.Addresses)},
		{Name: "drivers", Kind: config.List, Parse: driverList(&a.Drivers, &a.shared.LocalDriver),
			Usage: "drivers, separated by commas: NAME to start openshell-driver-NAME, or NAME=unix:PATH or NAME=HOST:PORT to dial it. With --listen there are no others, and the default is docker"},
		{Name: "default-driver", Default: localDriver, Usage: "the driver of a sandbox that names none; with --listen, the first of --drivers", Parse: driverName(&a.DefaultDriver)},
	},
		clientFiles("service", "other services and replicas", &a.identity),
		clientFiles("audit-tls", "the audit service", &a.Audit.TLS),
		clientFiles("prover-tls", "provers", &a.Provers.TLS),
		clientFiles("driver-tls", "drivers", &a.driverTLS),
		a.shared.options())
}

func clientFiles(stem, whom string, files *mtls.Files) []config.Option {
	return []config.Option{
		{Name: stem + "-cert", Kind: config.Path, Usage: "PEM file with the certificate to show to " + whom, Parse: config.Into(&files.Certificate)},
		{Name: stem + "-key", Kind: config.Path, Usage: "PEM file with the key of --" + stem + "-cert", Parse: config.Into(&files.Key)},
		{Name: stem + "-ca", Kind: config.Path, Usage: "PEM file with the authority that signs for " + whom, Parse: config.Into(&files.Authority)},
	}
}

func parseArguments(words []string, getenv func(string) string, help io.Writer) (*arguments, error) {
	args := new(arguments)
	flags := flag.NewFlagSet("openshell-gateway", flag.ContinueOnError)
	flags.IntVar(&args.readyFD, "ready-fd", noDescriptor, "write one byte to this descriptor, and close it, once listening")
	flags.BoolVar(&args.version, "version", false, "print the version")
	args.settings = config.New(flags, mtls.Gateway, "OPENSHELL_", args.options()...)
	if err := config.Parse(flags, words, "openshell-gateway --config openshell.yaml", help); err != nil || args.version {
		return args, err
	}
	if err := args.settings.Load(getenv); err != nil || args.settings.HealthCheck {
		return args, err
	}
	if !args.poll {
		args.Options.PollInterval = 0
	}
	args.HealthAddress, args.TrailFile = args.settings.HealthAddress, args.settings.TrailFile()
	if args.identity.Certificate == "" && args.identity.Key == "" {
		args.identity.Certificate, args.identity.Key = args.shared.Certificate, args.shared.Key
	}
	return args, cmp.Or(args.share(), args.secure(), args.checkSections())
}

// secure gives each service on TCP the files to reach it with.
func (a *arguments) secure() error {
	var failures []error
	choose := func(what, stem string, files *mtls.Files) {
		if *files == (mtls.Files{}) {
			*files = a.identity
		}
		if files.Complete() {
			failures = append(failures, files.Suit(mtls.Gateway))
		} else {
			failures = append(failures, fmt.Errorf("%s on TCP needs mutual TLS; set OPENSHELL_SERVICE_CERT, OPENSHELL_SERVICE_KEY and OPENSHELL_SERVICE_CA%s", what, stem))
		}
	}
	own := func(name string) string {
		return fmt.Sprintf(", or OPENSHELL_%s_TLS_CERT, OPENSHELL_%[1]s_TLS_KEY and OPENSHELL_%[1]s_TLS_CA", name)
	}
	if a.Secrets.OnTCP() {
		choose("a credential store", "", &a.Secrets.TLS)
		failures = append(failures, a.Secrets.TLS.Identify(mtls.Gateway))
	}
	if a.Audit.OnTCP() {
		choose("an audit service", own("AUDIT"), &a.Audit.TLS)
	}
	for i, driver := range a.Drivers {
		if driver.OnTCP() {
			a.Drivers[i].TLS = a.driverTLS
			choose("a driver", own("DRIVER"), &a.Drivers[i].TLS)
		}
	}
	if a.Provers.TLS == (mtls.Files{}) && slices.ContainsFunc(a.Provers.Addresses, func(at proverpool.Address) bool { return at.Socket == "" }) {
		a.Provers.TLS = a.identity
	}
	return cmp.Or(append(failures, a.Provers.Validate())...)
}

// checkSections keeps the gateway from using a built-in service while the file describes another.
func (a *arguments) checkSections() error {
	for _, service := range []string{mtls.Credstore, mtls.Audit, mtls.Prover} {
		if a.settings.Describes(service) && !a.settings.Given(service+"-address") {
			return fmt.Errorf("%s has a section for openshell-%s, but the gateway would use its own; give it %[2]s_address, or remove the section", a.settings.File(), service)
		}
	}
	return nil
}

func choice(usual, other string, isOther *bool) func(string) error {
	return func(value string) error {
		if *isOther = value == other; value != usual && value != other {
			return fmt.Errorf("%q is not a mode; use %s or %s", value, usual, other)
		}
		return nil
	}
}

func ranges(result *[]netip.Prefix) func(string) error {
	return func(value string) error {
		for entry := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
			prefix, err := policy.ParseAllowedIP(entry)
			if err != nil {
				return fmt.Errorf("%q: %w", entry, err)
			}
			*result = append(*result, prefix)
		}
		return nil
	}
}

func proverAddresses(result *[]proverpool.Address) func(string) error {
	return func(value string) (err error) {
		*result, err = directory.ParseAddresses(value)
		return err
	}
}

func serviceAddresses(result *string) func(string) error {
	return func(value string) error {
		addresses, err := directory.ParseAddresses(value)
		var texts []string
		for _, address := range addresses {
			texts = append(texts, address.String())
		}
		*result = strings.Join(texts, ",")
		return err
	}
}
