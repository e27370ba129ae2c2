package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/netip"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/openshell/openshell/gateway"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/proverpool"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/services/allinone"
)

const (
	noDescriptor = -1
	// minPollInterval keeps a slip of units from making supervisors spin.
	minPollInterval = 10 * time.Millisecond
)

type arguments struct {
	options            gateway.Options
	credentialStore    string
	audit              allinone.Apart
	provers            proverpool.Replicas
	drivers            []allinone.Driver
	driverTLS          mtls.Files
	defaultDriver      string
	proxyResolvesNames bool
	readyFD            int
	version            bool
}

// option comes from its flag, else from the variable of the same name, else from its default.
type option struct {
	flag, fallback, usage string
	parse                 func(string) error
}

func (o option) variable() string {
	return "OPENSHELL_" + strings.ToUpper(strings.ReplaceAll(o.flag, "-", "_"))
}

func parseArguments(words []string, getenv func(string) string, help io.Writer) (arguments, error) {
	var args arguments
	var poll bool
	options := []option{
		{"config-delivery-mode", "push", "how supervisors learn of changes: push or poll", choice("push", "poll", &poll)},
		{"poll-interval", "10s", "how often supervisors ask in poll mode", duration(minPollInterval, &args.options.PollInterval)},
		{"policy-validation-failure-mode", "fail_closed", "what a sandbox does with a policy that it cannot load: fail_closed or retain_last_valid",
			choice("fail_closed", "retain_last_valid", &args.options.RetainLastValid)},
		{"public-cidrs", "", "internal ranges to treat as public, separated by commas", ranges(&args.options.PublicCIDRs)},
		{"credential-lease", "5m", "how long a sandbox that is cut off from the gateway keeps its keys", duration(time.Second, &args.options.CredentialLease)},
		{"credstore-address", "", "unix:PATH of an openshell-credstore to use in place of the built-in one", socketPath(&args.credentialStore)},
		{"audit-address", "", "unix:PATH or HOST:PORT of an openshell-audit to use in place of the built-in one", serviceAddress(&args.audit.Address)},
		{"audit-tls-cert", "", "PEM file with the certificate to show to it", filePath(&args.audit.TLS.Certificate)},
		{"audit-tls-key", "", "PEM file with its key", filePath(&args.audit.TLS.Key)},
		{"audit-tls-ca", "", "PEM file with the authority that signs the audit service's certificate", filePath(&args.audit.TLS.Authority)},
		{"prover-address", "", "provers to use in place of a child, separated by commas: unix:PATH, or HOST:PORT for every address of HOST", proverAddresses(&args.provers.Addresses)},
		{"prover-tls-cert", "", "PEM file with the certificate to show to provers", filePath(&args.provers.TLS.Certificate)},
		{"prover-tls-key", "", "PEM file with its key", filePath(&args.provers.TLS.Key)},
		{"prover-tls-ca", "", "PEM file with the authority that signs provers' certificates", filePath(&args.provers.TLS.Authority)},
		{"drivers", "", "further drivers, separated by commas: NAME to start openshell-driver-NAME, or NAME=unix:PATH or NAME=HOST:PORT to dial it", driverList(&args.drivers)},
		{"default-driver", "local", "the driver of a sandbox that names none", driverName(&args.defaultDriver)},
		{"driver-tls-cert", "", "PEM file with the certificate to show to drivers", filePath(&args.driverTLS.Certificate)},
		{"driver-tls-key", "", "PEM file with its key", filePath(&args.driverTLS.Key)},
		{"driver-tls-ca", "", "PEM file with the authority that signs drivers' certificates", filePath(&args.driverTLS.Authority)},
		{"proxy-resolves-names", "false", "leave every address check to the proxy in HTTPS_PROXY: true or false", choice("false", "true", &args.proxyResolvesNames)},
		{"idle-timeout", "0", "exit after this long with no call and no running sandbox; 0 means never", duration(0, &args.options.IdleTimeout)},
	}
	flags := flag.NewFlagSet("openshell-gateway", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.IntVar(&args.readyFD, "ready-fd", noDescriptor, "write one byte to this descriptor, and close it, once listening")
	flags.BoolVar(&args.version, "version", false, "print the version")
	for _, o := range options {
		flags.String(o.flag, cmp.Or(getenv(o.variable()), o.fallback), o.usage+" ($"+o.variable()+")")
	}
	switch err := flags.Parse(words); {
	case errors.Is(err, flag.ErrHelp):
		flags.SetOutput(help)
		flags.Usage()
		return args, err
	case err != nil:
		return args, fmt.Errorf("%w; see --help", err)
	case flags.NArg() > 0:
		return args, fmt.Errorf("unexpected argument %q; see --help", flags.Arg(0))
	case args.version:
		return args, nil
	case getenv("OPENSHELL_DB_URL") != "":
		// The value is not shown: it may hold a password.
		return args, errors.New("OPENSHELL_DB_URL is not supported yet; unset it to use SQLite in the state folder")
	}
	for _, o := range options {
		if err := o.parse(flags.Lookup(o.flag).Value.String()); err != nil {
			return args, fmt.Errorf("--%s (%s): %w", o.flag, o.variable(), err)
		}
	}
	if !poll {
		args.options.PollInterval = 0
	}
	if address := args.audit.Address; address != "" && !strings.HasPrefix(address, "unix:") && !args.audit.TLS.Complete() {
		return args, errors.New("an audit service on TCP needs mutual TLS; set OPENSHELL_AUDIT_TLS_CERT, OPENSHELL_AUDIT_TLS_KEY and OPENSHELL_AUDIT_TLS_CA")
	}
	return args, cmp.Or(args.secureDrivers(), args.provers.Validate())
}

func choice(usual, other string, isOther *bool) func(string) error {
	return func(value string) error {
		if *isOther = value == other; value != usual && value != other {
			return fmt.Errorf("%q is not a mode; use %s or %s", value, usual, other)
		}
		return nil
	}
}

func duration(least time.Duration, result *time.Duration) func(string) error {
	return func(value string) (err error) {
		if *result, err = time.ParseDuration(value); err != nil || *result < least {
			return fmt.Errorf("%q is not a duration of at least %v; write it as 500ms, 10s or 15m", value, least)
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
		*result, err = proverpool.ParseAddresses(value)
		return err
	}
}

func serviceAddress(result *string) func(string) error {
	return func(value string) error {
		switch addresses, err := proverpool.ParseAddresses(value); {
		case err != nil || len(addresses) > 1:
			return fmt.Errorf("%q is not an address; write unix:/path/to/audit.sock or HOST:PORT", value)
		case len(addresses) == 1:
			*result = addresses[0].String()
		}
		return nil
	}
}

func filePath(result *string) func(string) error {
	return func(value string) (err error) {
		if value != "" {
			*result, err = filepath.Abs(value)
		}
		return err
	}
}

func socketPath(result *string) func(string) error {
	return func(value string) error {
		path, ok := strings.CutPrefix(value, "unix:")
		if value != "" && (!ok || !filepath.IsAbs(path)) {
			return fmt.Errorf("%q is not an address; write unix:/path/to/credstore.sock", value)
		}
		if ok {
			*result = filepath.Clean(path)
		}
		return nil
	}
}
