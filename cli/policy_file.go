package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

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
	return a.parsePolicy(path, data)
}

func (a *app) parsePolicy(path string, data []byte) (*policy.Policy, error) {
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

// watchPolicy returns a function that warns if the file no longer holds the data. A read-only
// mount does not survive its file being replaced on the host, as editors and git do.
func (a *app) watchPolicy(path string, data []byte) (warnIfChanged func()) {
	isFile := func() bool {
		info, err := os.Stat(path)
		return err == nil && info.Mode().IsRegular()
	}
	if !isFile() || strings.HasPrefix(path, "/dev/") {
		return func() {}
	}
	return func() {
		if isFile() {
			if now, err := readDocument("policy", path); err == nil && bytes.Equal(now, data) {
				return
			}
		}
		a.warn(path + " changed during the run, which kept the policy that it began with. " +
			"Once that file is replaced from outside, the command can write to it too: read it before you use it again")
	}
}
