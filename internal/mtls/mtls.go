// Package mtls sets up mutual TLS between services from PEM files. The files are read
// at every handshake, so a renewed certificate or authority needs no restart.
//
// A certificate may name a service, by the URI spiffe://openshell/service/NAME. A side whose
// own certificate does so demands the same of the other. One with a plain certificate also takes
// a plain one, unless that is a user's, and so needs an authority that signs for nobody else.
package mtls

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// Files are one side's identity, and whom it trusts. The system's roots are never trusted.
type Files struct {
	Certificate, Key string
	// Authority signs the other side's certificates.
	Authority string
}

// Complete reports whether all three are named.
func (f Files) Complete() bool { return f.Certificate != "" && f.Key != "" && f.Authority != "" }

// Client returns the configuration for one connection to the server with that name or address.
func (f Files) Client(server string) (*tls.Config, error) {
	config, authority, err := f.load()
	if err != nil {
		return nil, err
	}
	config.RootCAs, config.ServerName = authority, server
	return config, nil
}

// Server returns a configuration that demands a client certificate.
func (f Files) Server() (*tls.Config, error) { return f.server(func(*tls.Config) {}) }

func (f Files) server(restrict func(*tls.Config)) (*tls.Config, error) {
	current := func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config, authority, err := f.load()
		if err != nil {
			return nil, err
		}
		restrict(config)
		config.ClientCAs, config.ClientAuth = authority, tls.RequireAndVerifyClientCert
		// A resumed session would outlive a change of authority.
		config.SessionTicketsDisabled = true
		return config, nil
	}
	config, err := current(nil)
	if err != nil {
		return nil, err
	}
	config.GetConfigForClient = current
	return config, nil
}

func (f Files) load() (*tls.Config, *x509.CertPool, error) {
	identity, err := tls.LoadX509KeyPair(f.Certificate, f.Key)
	if err != nil {
		return nil, nil, fmt.Errorf("load the certificate %s and its key %s: %w", f.Certificate, f.Key, err)
	}
	authority, err := LoadAuthority(f.Authority)
	if err != nil {
		return nil, nil, err
	}
	return &tls.Config{Certificates: []tls.Certificate{identity}, MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}}, authority, nil
}

// LoadAuthority reads a PEM file with one or more certificates.
func LoadAuthority(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("load the certificate authority: %w", err)
	}
	authority := x509.NewCertPool()
	if !authority.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate; give the certificate authority's", path)
	}
	return authority, nil
}
