// Package sink delivers events as OCSF to other systems, each by its own protocol.
package sink

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// The types of sink.
const (
	File   = "file"
	OTLP   = "otlp"
	Splunk = "splunk_hec"
	Syslog = "syslog"
)

var (
	// ErrTooLarge means that the sink may take fewer events at once.
	ErrTooLarge = errors.New("the sink finds the request too large")
	// ErrRejected means that the sink has kept what it wants of a delivery, and must not get it again.
	ErrRejected = errors.New("the sink rejected events")
)

// Sink is for one goroutine.
type Sink interface {
	// Send returns nil once the events are as safe as the protocol can tell.
	Send(context.Context, []*auditv1.Event) error
	Close()
}

// Config is one entry under `sinks` in an audit.yaml.
type Config struct {
	Name, Type string

	Folder    string
	Files     int
	FileBytes int64 `yaml:"-"`

	URL       string
	Plaintext bool   `yaml:"allow_plaintext"`
	CAFile    string `yaml:"ca_file"`
	CertFile  string `yaml:"cert_file"`
	KeyFile   string `yaml:"key_file"`

	TokenFile   string `yaml:"token_file"`
	TokenHeader string `yaml:"token_header"`
	Index       string
}

// Open checks the configuration and the files that it names. It connects to nothing.
func Open(c Config) (Sink, error) {
	open, known := map[string]func(Config) (Sink, error){File: openFiles, OTLP: openOTLP, Splunk: openSplunk, Syslog: openSyslog}[c.Type]
	if !known {
		return nil, fmt.Errorf("type %.40q is not one of %s, %s, %s and %s", c.Type, File, OTLP, Splunk, Syslog)
	}
	local, web := c.Type == File, c.Type == OTLP || c.Type == Splunk
	stray := map[string]bool{
		"folder": c.Folder != "" && !local, "files": c.Files != 0 && !local, "file_size": c.FileBytes != 0 && !local,
		"url": c.URL != "" && local, "allow_plaintext": c.Plaintext && local, "ca_file": c.CAFile != "" && local, "cert_file": c.CertFile+c.KeyFile != "" && local,
		"token_file": c.TokenFile != "" && !web, "token_header": c.TokenHeader != "" && c.Type != OTLP, "index": c.Index != "" && c.Type != Splunk,
	}
	for _, key := range slices.Sorted(maps.Keys(stray)) {
		if stray[key] {
			return nil, fmt.Errorf("%s has no meaning for type %s; remove it", key, c.Type)
		}
	}
	return open(c)
}

// address checks the URL, which is never quoted: people put tokens there.
func (c Config) address(secure, plain string) (*url.URL, error) {
	address, err := url.Parse(c.URL)
	switch {
	case err != nil || address.Hostname() == "" || address.Scheme != secure && address.Scheme != plain:
		return nil, fmt.Errorf("url must be %s://HOST:PORT, or %s://HOST:PORT without TLS", secure, plain)
	case address.User != nil:
		return nil, errors.New("url must not hold a login; use token_file or a client certificate")
	case address.Scheme == secure:
	case c.CAFile+c.CertFile+c.KeyFile != "":
		return nil, fmt.Errorf("certificates need a url that begins with %s://", secure)
	case !c.Plaintext && address.Hostname() != "localhost" && !net.ParseIP(address.Hostname()).IsLoopback():
		return nil, fmt.Errorf("%s:// would send events over the network in clear; use %s://, or add `allow_plaintext: true`", plain, secure)
	}
	_, err = c.tls(address.Hostname())
	return address, err
}

// tls reads the files for each connection, so that a renewed certificate needs no restart.
func (c Config) tls(server string) (*tls.Config, error) {
	config := &tls.Config{ServerName: server, MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		text, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", c.CAFile)
		}
	}
	if c.CertFile+c.KeyFile != "" {
		identity, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file must be a PEM certificate and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return config, nil
}

func (c Config) dialTLS(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	config, err := c.tls(host)
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: answerTimeout}, Config: config}).DialContext(ctx, network, address)
}
