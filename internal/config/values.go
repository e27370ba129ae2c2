package config

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/openshell/openshell/internal/mtls"
)

// Into keeps a value as it is.
func Into(result *string) func(string) error {
	return func(value string) error {
		*result = value
		return nil
	}
}

// Bool takes true or false.
func Bool(result *bool) func(string) error {
	return func(value string) (err error) {
		if *result, err = strconv.ParseBool(value); err != nil {
			return fmt.Errorf("%.40q is neither true nor false", value)
		}
		return nil
	}
}

// Duration takes one that is no shorter than least.
func Duration(least time.Duration, result *time.Duration) func(string) error {
	return func(value string) (err error) {
		if *result, err = time.ParseDuration(value); err != nil || *result < least {
			return fmt.Errorf("%.40q is not a duration of at least %v; write it as 500ms, 10s or 15m", value, least)
		}
		return nil
	}
}

// Number takes a whole one within the bounds.
func Number[N int | int64](least, most N, result *N) func(string) error {
	return func(value string) error {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || n < int64(least) || n > int64(most) {
			return fmt.Errorf("%.40q is not a whole number from %d to %d", value, least, most)
		}
		*result = N(n)
		return nil
	}
}

// HostPort takes an address to listen on, or nothing.
func HostPort(result *string) func(string) error {
	return func(value string) error {
		if *result = value; value == "" {
			return nil
		}
		_, port, _ := net.SplitHostPort(value)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return fmt.Errorf("%.80q is not an address; write HOST:PORT, or :PORT for every address of this machine", value)
		}
		return nil
	}
}

// Database is the option db-url. No message shows its value.
func Database(result *string) Option {
	return Option{Name: "db-url", Kind: Secret, Usage: "the URL of a PostgreSQL database that no other kind of service uses", Parse: func(value string) error {
		// The driver also takes `host=db user=me`.
		scheme, _, isURL := strings.Cut(value, ":")
		if *result = value; value != "" && !strings.Contains(scheme, "=") && (!isURL || scheme != "postgres" && scheme != "postgresql") {
			return fmt.Errorf("it does not name a PostgreSQL database; write %s, or give none to use SQLite", "postgres://USER:PASSWORD@HOST:PORT/DATABASE")
		}
		return nil
	}}
}

// Server gives the options of a service that gateways call. The variables PREFIX_TLS_* are the gateway's, for its own side.
func Server(prefix string, address *string, files *mtls.Files) []Option {
	return []Option{
		{Name: "listen", Usage: "the address to listen on: unix:PATH, or HOST:PORT with mutual TLS", Parse: Into(address)},
		{Name: "tls-cert", Kind: Path, Variable: prefix + "SERVER_CERT", Usage: "PEM file with this service's certificate", Parse: Into(&files.Certificate)},
		{Name: "tls-key", Kind: Path, Variable: prefix + "SERVER_KEY", Usage: "PEM file with its key", Parse: Into(&files.Key)},
		{Name: "tls-client-ca", Kind: Path, Variable: prefix + "SERVER_CLIENT_CA", Usage: "PEM file with the authority that signs gateways' certificates", Parse: Into(&files.Authority)},
	}
}
