package trust

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	// dir is where the runtime puts the files.
	dir = "/run/openshell/"

	bundleFile = "ca-bundle.crt"
	extraFile  = "ca.crt"
	javaFile   = "truststore.p12"

	// maxRootsBytes is four times a distribution's bundle.
	maxRootsBytes = 1 << 20
)

// systemBundles are the usual places of a distribution's roots.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
}

// Files returns the trust stores for the runtime to write. They keep the host's
// roots, and those in operatorRoots if it is set, for endpoints that are not inspected.
func (a *Authority) Files(operatorRoots string) (map[string][]byte, error) {
	var system [][]byte
	for _, path := range systemBundles {
		if roots, err := readCertificates(path); err == nil {
			system = roots
			break
		}
	}
	extra := [][]byte{a.certificate.Raw}
	if operatorRoots != "" && !slices.Contains(systemBundles, operatorRoots) {
		roots, err := readCertificates(operatorRoots)
		if err != nil {
			return nil, fmt.Errorf("SSL_CERT_FILE: %w; correct or unset it, then run `openshell gateway stop`", err)
		}
		for _, root := range roots {
			if !slices.ContainsFunc(system, func(known []byte) bool { return slices.Equal(known, root) }) {
				extra = append(extra, root)
			}
		}
	}
	all := slices.Concat(extra, system)
	java, err := encodeForJava(all)
	if err != nil {
		return nil, fmt.Errorf("make the Java trust store: %w", err)
	}
	return map[string][]byte{bundleFile: encodePEM(all), extraFile: encodePEM(extra), javaFile: java}, nil
}

// AddEnv points clients at [Authority.Files]. A value that the user set stays.
func AddEnv(env map[string]string) {
	for file, names := range map[string][]string{
		bundleFile: {
			"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
			"AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
		},
		// These add to the client's built-in roots.
		extraFile: {"NODE_EXTRA_CA_CERTS", "DENO_CERT"},
	} {
		for _, name := range names {
			if _, set := env[name]; !set {
				env[name] = dir + file
			}
		}
	}
	// The user's options come last, where they win.
	java := "-Djavax.net.ssl.trustStore=" + dir + javaFile
	if own := env["JAVA_TOOL_OPTIONS"]; own != "" {
		java += " " + own
	}
	env["JAVA_TOOL_OPTIONS"] = java
}

// readCertificates returns only certificates: a PEM file may hold a private key as well.
func readCertificates(path string) ([][]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var text bytes.Buffer
	if info, err := file.Stat(); err == nil {
		text.Grow(int(min(info.Size(), maxRootsBytes)) + bytes.MinRead)
	}
	if _, err := text.ReadFrom(io.LimitReader(file, maxRootsBytes+1)); err != nil {
		return nil, err
	}
	data := text.Bytes()
	if len(data) > maxRootsBytes {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, maxRootsBytes)
	}
	var certificates [][]byte
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, block.Bytes)
		}
	}
	if len(certificates) == 0 {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return certificates, nil
}
