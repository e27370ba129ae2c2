package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/openshell/openshell/policy"
)

// readDocument stops one byte past the largest policy, which a parser then refuses.
func readDocument(kind, path string) ([]byte, error) {
	file, err := os.Open(path)
	var data []byte
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, policy.MaxDocumentBytes+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read the %s file %s: %w", kind, path, failure.Err)
	}
	return data, err
}

// loadPolicy parses a file here, so that errors and warnings carry its name and lines.
func (a *app) loadPolicy(path string) (*policy.Policy, error) {
	data, err := readDocument("policy", path)
	if err != nil {
		return nil, err
	}
	parsed, warnings, err := policy.Parse(path, data)
	for _, warning := range warnings {
		a.warn(warning.String())
	}
	return parsed, err
}

// policyText returns a file's policy in the form that the gateway is sent.
func (a *app) policyText(path string) (string, error) {
	parsed, err := a.loadPolicy(path)
	if err != nil {
		return "", err
	}
	return string(parsed.YAML()), nil
}
